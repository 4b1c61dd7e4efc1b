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
    # The command that it runs.
    name: str = "audit"

    @property
    def arguments(self) -> list[str]:
        return [self.name, str(DATA / self.file), *chain(*map(shlex.split, self.options))]

    @property
    def command(self) -> str:
        return " \\\n  ".join([f"fairsect {shlex.join(self.arguments[:2])}", *self.options])


DEMOS = {
    "compas": Demo(
        "compas.csv",
        (
            "--count people --sensitive sex --sensitive race --sensitive age_cat",
            "--label two_year_recid --score decile_score --threshold 5 --adverse",
            "--metric fpr --metric selection_rate --title 'The COMPAS risk scores'",
            "--people defendants --decision-means 'were rated medium or high risk'",
            "--label-means 'were charged again within two years'",
        ),
        "Data: ProPublica (Angwin et al., 2016).",
    ),
    "adult": Demo(
        "adult.csv",
        (
            "--count people --sensitive sex --sensitive race --label high_income",
            "--prediction rbf --prediction linear --prediction poly --prediction dct",
            "--prediction bag --prediction rf --prediction boost --metric selection_rate",
            "--metric tpr --favourable --title 'Seven models that predict a high income'",
            "--decision-means 'were rated high earners' --label-means 'were high earners'",
        ),
        "The data is UCI Adult's test file (Becker and Kohavi, 1996), with the models of Monnier "
        "et al. (2026).",
    ),
    "hiring": Demo(
        "applicants.csv",
        (
            "--sex gender --race race_ethnicity --job job --score score",
            "--stage screen --stage interview --stage offer",
            "--positive Passed --positive Hired --where 'status!=Withdrew'",
            "--title 'A bias audit of made-up applicants'",
            "--data-source 'Made up by a script: no real people, employer or tool'",
        ),
        "The applicants are made up, with a bias put into their scores.",
        name="hiring",
    ),
}
