"""The CPU time of reading probabilities with a label and thresholds, which sums them by band.

python benchmarks/band_speed.py [ROWS]
"""

import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from scipy.special import expit

import fairsect

KEYS = ["sex", "race", "y"]
READINGS = {
    "1 score": {"score": "a", "threshold": 0.5},
    "2 scores": {"score": ["a", "b"], "threshold": 0.5},
    "9 thresholds": {"score": "a", "threshold": [tenths / 10 for tenths in range(1, 10)]},
}


def people(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    a, b = expit(rng.normal(-0.5, 1.5, (2, rows))).round(6)
    sex = pl.Series(["F", "M"])[rng.integers(2, size=rows)]
    race = pl.Series(["White", "Black", "Asian", "Hispanic", "Other"])[rng.integers(5, size=rows)]
    return pl.DataFrame({"sex": sex, "race": race, "a": a, "b": b, "y": 1 * (rng.random(rows) < a)})


def cpu_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))


def group_file(path: Path) -> object:
    query = f"SELECT {', '.join(KEYS)}, a >= 0.5, count(*) FROM '{path}' GROUP BY ALL"
    return duckdb.sql(query).fetchall()


if __name__ == "__main__":
    in_polars = people(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
    in_pandas = in_polars.to_pandas()
    with tempfile.TemporaryDirectory() as folder:
        in_polars.write_csv(csv := Path(folder, "a.csv"))
        in_polars.write_parquet(parquet := Path(folder, "a.parquet"))
        sources = {
            "pandas": (in_pandas, lambda: in_pandas.groupby([*KEYS, in_pandas.a >= 0.5]).size()),
            "Polars": (in_polars, lambda: in_polars.group_by(*KEYS, pl.col("a") >= 0.5).len()),
            "CSV": (csv, partial(group_file, csv)),
            "Parquet": (parquet, partial(group_file, parquet)),
        }
        print("source", "a bare group-by", *READINGS, sep=" | ")
        for name, (data, group_by) in sources.items():
            read = partial(fairsect.tabulate, data, sensitive=["sex", "race"], label="y")
            works = [group_by, *(partial(read, **options) for options in READINGS.values())]
            print(name, *(f"{cpu_seconds(work):.2f} s" for work in works), sep=" | ")
