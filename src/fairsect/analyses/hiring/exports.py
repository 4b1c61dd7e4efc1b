"""A hiring audit as its auditor reads it: the answer, the tables with their tests, and the jobs."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from fairsect._core.subgroups import NamedKey, describe
from fairsect.analyses.hiring import answer as hiring_answer
from fairsect.analyses.hiring import public_summary
from fairsect.analyses.hiring.phrases import eeo_names, table_name
from fairsect.analyses.hiring.results import HiringAudit, ImpactTable
from fairsect.render.blocks import (
    spans,
)
from fairsect.render.exports import Columns, Kinds
from fairsect.reporting.long_table import figure_of

# MERGED from render.exports.hiring_records:
# A hiring audit as columns, for data frames and for the workbook.


_FIGURES = (
    *("applicants", "selected", "rate", "impact_ratio", "excluded", "z", "p_value", "shortfall"),
    *("reading", "significant_among_all", "reference", "unknown"),
    *("ratio_without_tiny_reference", "reading_without_tiny_reference"),
)
_ACROSS_JOBS = (
    *("reference", "impact_ratio", "odds_ratio", "low", "high", "chi_squared", "p_value"),
    *("permutation_p_value", "reading", "significant_among_all"),
    *("breslow_day_p_value", "jobs_differ"),
)
# A table, a category's key, and the objects that its figures are fields of.
_Row = tuple[Any, NamedKey, Sequence[object]]
# Frames keep the export's spellings, to be joined on. The workbook is read, so it has EEO-1's.
_Naming = Callable[[NamedKey], NamedKey]


def _categories(
    audit: HiringAudit, tables: Iterable[ImpactTable], named: _Naming = dict
) -> Columns:
    rows: list[_Row] = []
    for table in tables:
        steady = table.without_tiny_reference
        for place, each in enumerate(table.categories):
            other = steady and steady.categories[place]
            more = SimpleNamespace(
                reference=table.reference and describe(named(table.reference).values()),
                ratio_without_tiny_reference=other and other.impact_ratio,
                reading_without_tiny_reference=other and other.reading,
            )
            rows.append((table, named(each.key), [each, more, table]))
    return _columns(audit, rows, _FIGURES)


def _across_jobs_hiring_records(audit: HiringAudit, named: _Naming = dict) -> Columns:
    rows: list[_Row] = [
        (
            pooled,
            named(each.key),
            [SimpleNamespace(reference=name, interval=each.odds_ratio_interval), each],
        )
        for pooled in audit.across_jobs
        for name in [describe(named(pooled.reference or {}).values())]
        for each in pooled.categories
    ]
    return _columns(audit, rows, _ACROSS_JOBS)


def _columns(audit: HiringAudit, rows: Sequence[_Row], figures: Sequence[str]) -> Columns:
    columns: Columns = {"assessment": [table.assessment for table, _, _ in rows]}
    if rows and getattr(rows[0][0], "job", None):
        columns["job"] = [table.job[audit.job] for table, _, _ in rows]
    columns["table"] = [table_name(audit, table.attributes) for table, _, _ in rows]
    for name, column in (("sex", audit.sex), ("race", audit.race)):
        columns[name] = [key.get(column) for _, key, _ in rows]
    return columns | {name: [figure_of(name, row[2]) for row in rows] for name in figures}


KINDS: Kinds = {
    "categories": lambda audit: _categories(audit, audit.tables),
    "jobs": lambda audit: _categories(audit, audit.job_tables),
    "across_jobs": _across_jobs_hiring_records,
}


def sheets(audit: HiringAudit) -> dict[str, Columns]:
    answer = hiring_answer.answer(audit, hiring_answer.IN_FULL)
    items = [
        *public_summary.items(audit).items(),
        ("Finding", answer.headline),
        *((point.label, point.text) for point in answer.points),
        *(("Method", line) for line in public_summary.method(audit)),
        *(("Note", note) for note in audit.notes),
    ]
    texts = ["".join(span.text for span in spans(words)) for _, words in items]
    named = partial(eeo_names, audit)
    found: dict[str, Columns] = {
        "Summary": {"item": [name for name, _ in items], "text": texts},
        "Tables": _categories(audit, audit.tables, named),
    }
    if audit.job:
        found["Jobs"] = _categories(audit, audit.job_tables, named)
        found["Across jobs"] = _across_jobs_hiring_records(audit, named)
    return found
