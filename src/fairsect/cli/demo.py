"""The examples of `fairsect demo`: audits of the bundled data, as a user would type them."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from fairsect.analyses.audit.options import COMMAND as AUDIT
from fairsect.analyses.hiring.options import COMMAND as HIRING
from fairsect.options.mechanism import Command

DATA = Path(__file__).parent.parent / "data"


@dataclass(frozen=True)
class Demo:
    """One example.

    Attributes:
        file: The name of the bundled data file.
        option_lines: The options, as the lines of the command that is printed.
        credit: A sentence on where the data comes from.
        command: The command that the example runs.
    """

    file: str
    option_lines: tuple[str, ...]
    credit: str
    command: Command = AUDIT

    @property
    def arguments(self) -> list[str]:
        """The words that follow `fairsect`."""
        options = [word for line in self.option_lines for word in shlex.split(line)]
        return [self.command.name, str(DATA / self.file), *options]

    @property
    def command_line(self) -> str:
        """The command to paste into a shell, over several lines."""
        first_line = shlex.join(["fairsect", self.command.name, str(DATA / self.file)])
        return " \\\n  ".join([first_line, *self.option_lines])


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
        command=HIRING,
    ),
}
