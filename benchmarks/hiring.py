"""Time a hiring audit of a workbook, and of a large Parquet file beside a plain audit.

python benchmarks/hiring.py [--rows N] [--rounds N]

The exit status is 1 if the export takes 10 s or more, or if a hiring audit of the Parquet file
takes more than 3 times as long as a plain audit of the same columns.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import machine
from large_data import FAIRSECT, in_turns, python, run

SCRIPTS = Path(__file__).parent.parent / "scripts"
MOST_SECONDS, MOST_TIMES = 10, 3
STAGES = ["screen", "interview", "offer"]
JOBS = [f"job {n}" for n in range(30)]


def whole_export(folder: Path, rounds: int) -> float:
    """6,000 applicants over 30 jobs in a workbook, with three stages and a score."""
    path = folder / "export.xlsx"
    made = f"make_applicants.applicants(6000, {JOBS}).to_excel({str(path)!r}, startrow=2)"
    run(python(f"import sys; sys.path.append({str(SCRIPTS)!r}); import make_applicants; {made}"), 1)
    command = [*FAIRSECT, "hiring", path, "--sex=gender", "--race=race_ethnicity", "--job=job"]
    command += ["--score=score", *(f"--stage={stage}" for stage in STAGES)]
    command += ["--positive=Passed", "--positive=Hired", "--where=status!=Withdrew"]
    command += [f"--html={folder / 'summary.html'}"]
    others = [f"--{form}={folder / form}" for form in ("json", "xlsx", "findings")]
    seconds, with_all = (run(each, rounds)[0] for each in (command, command + others))
    print(f"6,000 applicants: {seconds:.1f} s to the summary, {with_all:.1f} s with every output")
    return with_all


def write(path: Path, rows: int) -> Path:
    levels = {"sex": 3, "race": 8, "job": len(JOBS)}
    columns = [f"'{name} ' || hash(i, '{name}') % {n} AS {name}" for name, n in levels.items()]
    columns += ["hash(i, 's') / 2e19 AS s", "(hash(i, 'p') % 5 < 2)::INT AS p"]
    query = f"COPY (SELECT {', '.join(columns)} FROM range({rows}) t(i)) TO '{path}'"
    run(python(f"import duckdb; duckdb.sql({query!r})"), repeats=1)
    return path


def large(folder: Path, rows: int, rounds: int) -> float:
    path, worst = write(folder / "applicants.parquet", rows), 0.0
    hiring = [*FAIRSECT, "hiring", path, "--sex=sex", "--race=race"]
    audit = [*FAIRSECT, "audit", path, "--sensitive=sex", "--sensitive=race"]
    cut = ["--score=s", "--threshold=0.5"]
    for name, own, plain in (
        ("a decision", ["--prediction=p"], ["--prediction=p"]),
        ("a score", ["--score=s"], cut),
        ("both, by job", ["--score=s", "--prediction=p", "--job=job"], [*cut, "--prediction=p"]),
    ):
        (ours, theirs), (peak, _) = in_turns([hiring + own, audit + plain], rounds)
        print(
            f"{rows:,} rows, {name}: {ours:.2f} s in {peak:.0f} MB, which is "
            f"{ours / theirs:.2f} times a plain audit's {theirs:.2f} s"
        )
        worst = max(worst, ours / theirs)
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    print(machine("numpy", "duckdb"))
    with tempfile.TemporaryDirectory() as folder:
        seconds = whole_export(Path(folder), asked.rounds)
        times = large(Path(folder), asked.rows, asked.rounds)
    sys.exit(1 if seconds >= MOST_SECONDS or times > MOST_TIMES else 0)
