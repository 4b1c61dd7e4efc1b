"""Rebuild the demo's count table from ProPublica's compas-scores-two-years.csv.

python scripts/make_compas_counts.py compas-scores-two-years.csv
"""

import sys
from pathlib import Path

import pandas as pd

COLUMNS = ["sex", "race", "age_cat", "decile_score", "two_year_recid"]
TARGET = Path(__file__).parent.parent / "src" / "fairsect" / "data" / "compas.csv"


def main(source: str) -> None:
    counts = pd.read_csv(source).groupby(COLUMNS).size().rename("people").reset_index()
    counts.to_csv(TARGET, index=False, lineterminator="\n")
    print(f"Wrote {len(counts)} lines for {counts['people'].sum():,} people to {TARGET}.")


if __name__ == "__main__":
    main(sys.argv[1])
