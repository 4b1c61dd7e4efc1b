"""The cost of intervals and of the search, beside a bare group-by of the same rows.

python benchmarks/inference_speed.py
"""

import numpy as np
import pandas as pd
from common import decisions, machine, peak_megabytes, seconds

import fairsect

PLANTED = {"a1": "v0", "a4": "v2", "a6": "v3"}


def gerrymandered(rows: int, seed: int = 0) -> pd.DataFrame:
    """Eight attributes of four values. One group of three is off, and every margin is even."""
    rng = np.random.default_rng(seed)
    values = np.array([f"v{level}" for level in range(4)])
    frame = pd.DataFrame({f"a{i}": values[rng.integers(4, size=rows)] for i in range(8)})
    # Each factor averages 0, so no group that leaves one of the three free feels the product.
    factors = [np.where(frame[name] == value, 1, -1 / 3) for name, value in PLANTED.items()]
    frame["p"] = (rng.random(rows) < 0.4 - 0.04 * np.prod(factors, axis=0)).astype(int)
    return frame


def intervals() -> None:
    levels = {"sex": 2, "race": 10, "age": 5}
    columns = {"sensitive": list(levels), "label": "y", "prediction": "p"}
    print("The default audit of 100 subgroups: 3 base metrics, the panel, every subset")
    for rows in (10_000, 1_000_000):
        frame = decisions(rows, levels)
        table = fairsect.tabulate(frame, **columns)
        whole = seconds(lambda frame=frame: fairsect.audit(frame, **columns))
        bare = seconds(lambda frame=frame: frame.groupby([*levels, "y", "p"]).size())
        print(f"  {rows:>13,} rows: {whole:.2f} s, {whole / bare:.0f} times a bare group-by")
    for _ in range(10):
        table += table
    summed = seconds(lambda: fairsect.audit(table))
    print(f"  {table.intake.rows:>13,} rows, as a table: {summed:.2f} s")


def search() -> None:
    frame = gerrymandered(1_000_000)
    attributes, found = list(frame.columns[:-1]), []
    ours = seconds(
        lambda: found.append(fairsect.search(frame, sensitive=attributes, prediction="p")), 1
    )
    bare = seconds(lambda: frame.groupby(list(frame.columns)).size(), 3)
    [report] = found
    print(f"A search of {report.searched[0].tried:,} groups in 1,000,000 rows")
    print(f"  {ours:.1f} s, {ours / bare:.0f} times a bare group-by")
    print(f"  {peak_megabytes():.0f} MB at the process's peak, the frame included")
    print(f"  the planted group comes first: {report.groups[0].key == PLANTED}")
    print(f"  broader groups flagged: {sum(len(group.key) < 3 for group in report.groups)}")


if __name__ == "__main__":
    print(machine("numpy", "pandas"))
    search()
    intervals()
