"""Exports with known figures, for the tests of a hiring audit."""

import pandas as pd

import fairsect
from fairsect.analyses.hiring.answer import hiring_answer
from fairsect.render.outline import FULL_TEXT

ITEMS = {"auditor": "A firm", "data_source": "The tracking system", "data_explanation": "All"}
ITEMS |= {"audit_date": "2026-03-01", "distribution_date": "2024-07-05"}


def export(cells, column="status"):
    """A row for each person, from the people with each result by race, or by sex and race.

    Those of a race alone are men and women in turn.
    """
    rows = [
        (*(key if isinstance(key, tuple) else (("Male", "Female")[i % 2], key)), result)
        for key, results in cells.items()
        for result, people in results.items()
        for i in range(people)
    ]
    return pd.DataFrame(rows, columns=["sex", "race", column])


def hired(cells):
    """The same from (selected, applicants), with a column `hired` of 1 and 0."""
    return export({key: {1: k, 0: n - k} for key, (k, n) in cells.items()}, "hired")


def audit(frame, **options):
    """With every item that the summary needs."""
    return fairsect.hiring_audit(frame, sex="sex", race="race", **ITEMS | options)


def figures(table, field="impact_ratio"):
    return {" ".join(line.key.values()): getattr(line, field) for line in table.categories}


def headline(report):
    return report.to_text(width=2000).splitlines()[0]


def key_points(report):
    """The text of each key point of the auditor's answer, by its label."""
    return {point.label: point.text for point in hiring_answer(report, FULL_TEXT).points}


def summary(report):
    return " ".join(report.to_markdown().replace("\\", "").split())
