"""The audit of the bundled data, as the command that a user would type."""

import shlex
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"

CREDIT = (
    "The data: ProPublica's COMPAS risk scores for 7,214 defendants in Broward County, Florida "
    "(Angwin, Larson, Mattu and Kirchner, 2016). Positive means rated medium or high risk, and "
    "the label says who was charged again within two years."
)

# One line of the printed command each.
COMMAND = (
    ("audit", str(DATA / "compas.csv")),
    ("--count", "people", "--sensitive", "sex", "--sensitive", "race", "--sensitive", "age_cat"),
    ("--label", "two_year_recid", "--score", "decile_score", "--threshold", "5", "--adverse"),
    ("--metric", "fpr", "--metric", "selection_rate"),
)


def printed_command() -> str:
    return "fairsect " + " \\\n  ".join(map(shlex.join, COMMAND))
