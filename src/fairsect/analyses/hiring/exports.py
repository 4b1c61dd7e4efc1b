"""A hiring audit's long table, and the sheets of its workbook.

The frames keep the data's own spellings of the categories, so that users can join on them. The
workbook is meant to be read, so it has the names of the EEO-1 categories.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fairsect._core.subgroups import NamedKey, describe
from fairsect.analyses.hiring import public_summary
from fairsect.analyses.hiring.answer import hiring_answer
from fairsect.analyses.hiring.phrases import official_key, table_name
from fairsect.analyses.hiring.results import AcrossJobs, HiringAudit, ImpactTable
from fairsect.render.blocks import spans
from fairsect.render.exports import Columns, Frame, LongTable, Row, figures_of, wide_columns
from fairsect.render.outline import FULL_TEXT

# A function from a category's key to the same key with the names to show.
_Naming = Callable[[NamedKey], NamedKey]

_LABELS = ("assessment", "table", "sex", "race")
_JOB_LABELS = ("assessment", "job", "table", "sex", "race")
_CATEGORY_FIGURES = (
    "applicants",
    "selected",
    "rate",
    "impact_ratio",
    "excluded",
    "z",
    "p_value",
    "shortfall",
    "reading",
    "significant_among_all",
    "reference",
    "unknown",
    "ratio_without_tiny_reference",
    "reading_without_tiny_reference",
)
_ACROSS_JOBS_FIGURES = (
    "reference",
    "impact_ratio",
    "odds_ratio",
    "low",
    "high",
    "chi_squared",
    "p_value",
    "permutation_p_value",
    "reading",
    "significant_among_all",
    "breslow_day_p_value",
    "jobs_differ",
)


def hiring_long_table(audit: HiringAudit, naming: _Naming = dict) -> LongTable:
    """Return all of a hiring audit's figures, as "categories", "jobs" and "across_jobs"."""
    rows: list[Row] = []
    for table in (*audit.tables, *audit.job_tables):
        rows += _category_rows(audit, table, naming)
    for analysis in audit.across_jobs:
        rows += _across_jobs_rows(audit, analysis, naming)

    has_jobs = any(row.kind == "jobs" for row in rows)
    frames = {
        "categories": Frame(labels=_LABELS, figures=_CATEGORY_FIGURES),
        "jobs": Frame(labels=_JOB_LABELS if has_jobs else _LABELS, figures=_CATEGORY_FIGURES),
        "across_jobs": Frame(labels=_LABELS, figures=_ACROSS_JOBS_FIGURES),
    }
    return LongTable(frames, rows)


def workbook_sheets(audit: HiringAudit) -> dict[str, Columns]:
    """Return the columns of each sheet of the workbook, by the sheet's title."""
    table = hiring_long_table(audit, partial(official_key, audit))
    by_title = {"Summary": _summary_sheet(audit), "Tables": wide_columns(table, "categories")}
    if audit.job:
        by_title["Jobs"] = wide_columns(table, "jobs")
        by_title["Across jobs"] = wide_columns(table, "across_jobs")
    return by_title


def _category_rows(audit: HiringAudit, table: ImpactTable, naming: _Naming) -> Iterator[Row]:
    """Yield a row for each category of an overall table or of a job's table."""
    shared = _table_labels(audit, table, naming) | {"unknown": table.unknown}
    if table.job and audit.job:
        shared["job"] = table.job[audit.job]
    for position, category in enumerate(table.categories):
        figures = figures_of(category, **shared, **_category_labels(audit, naming(category.key)))
        if table.without_tiny_reference:
            other = table.without_tiny_reference.categories[position]
            figures["ratio_without_tiny_reference"] = other.impact_ratio
            figures["reading_without_tiny_reference"] = other.reading
        yield Row("jobs" if table.job else "categories", figures)


def _across_jobs_rows(audit: HiringAudit, analysis: AcrossJobs, naming: _Naming) -> Iterator[Row]:
    """Yield a row for each Mantel–Haenszel comparison with the reference."""
    shared = _table_labels(audit, analysis, naming)
    for category in analysis.categories:
        low, high = category.odds_ratio_interval or (None, None)
        labels = shared | _category_labels(audit, naming(category.key))
        yield Row("across_jobs", figures_of(category, low=low, high=high, **labels))


def _table_labels(
    audit: HiringAudit, table: ImpactTable | AcrossJobs, naming: _Naming
) -> dict[str, Any]:
    return {
        "assessment": table.assessment,
        "table": table_name(audit, table.attributes),
        "reference": describe(naming(table.reference).values()) if table.reference else None,
    }


def _category_labels(audit: HiringAudit, key: NamedKey) -> dict[str, str | None]:
    return {"sex": key.get(audit.sex), "race": key.get(audit.race)}


def _summary_sheet(audit: HiringAudit) -> Columns:
    """Return the items of the published summary, the finding, the method and the notes."""
    answer = hiring_answer(audit, FULL_TEXT)
    items = [
        *public_summary.disclosed_items(audit).items(),
        ("Finding", answer.headline),
        *((point.label, point.text) for point in answer.points),
        *(("Method", line) for line in public_summary.describe_method(audit)),
        *(("Note", note) for note in audit.notes),
    ]
    return {
        "item": [name for name, _ in items],
        "text": ["".join(span.text for span in spans(words)) for _, words in items],
    }
