"""The audits of the bundled data, as the commands that a user would type."""

import shlex
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"


@dataclass(frozen=True)
class Demo:
    file: str
    # One line of the printed command each.
    options: tuple[str, ...]
    credit: str

    @property
    def arguments(self) -> list[str]:
        return ["audit", str(DATA / self.file), *chain(*map(str.split, self.options))]

    @property
    def command(self) -> str:
        return " \\\n  ".join([f"fairsect {shlex.join(self.arguments[:2])}", *self.options])


DEMOS = {
    "compas": Demo(
        "compas.csv",
        (
            "--count people --sensitive sex --sensitive race --sensitive age_cat",
            "--label two_year_recid --score decile_score --threshold 5 --adverse",
            "--metric fpr --metric selection_rate",
        ),
        "The data: ProPublica's COMPAS risk scores for 7,214 defendants in Broward County, Florida "
        "(Angwin, Larson, Mattu and Kirchner, 2016). Positive means rated medium or high risk, and "
        "the label says who was charged again within two years.",
    ),
    "adult": Demo(
        "adult.csv",
        (
            "--count people --sensitive sex --sensitive race --label high_income",
            "--prediction rbf --prediction linear --prediction poly --prediction dct",
            "--prediction bag --prediction rf --prediction boost",
            "--metric selection_rate --metric tpr",
        ),
        "The data: the 16,281 people in the test file of UCI Adult (Becker and Kohavi, 1996). "
        "Seven scikit-learn models, those of Monnier et al. (2026), predict who has a high income.",
    ),
}
