"""`fairsect.hiring_audit`, the report that it returns, and that report's frames and workbook.

The report has two audiences. Its text, JSON, frames, workbook and page of findings are for the
auditor. Its HTML and Markdown are the summary that the employer publishes. The package's docstring
maps the steps from the export to both.

The frames keep the data's own spellings of the categories, so that users can join on them. The
workbook is meant to be read, so it has the names of the EEO-1 categories.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from fairsect._core.saving import StrPath, write_atomically
from fairsect._core.subgroups import NamedKey, describe
from fairsect.analyses.hiring import public_summary
from fairsect.analyses.hiring.answer import hiring_answer
from fairsect.analyses.hiring.cell_suppression import for_the_public
from fairsect.analyses.hiring.options import HiringCall
from fairsect.analyses.hiring.phrases import official_key, table_name
from fairsect.analyses.hiring.reading import audit_export, check_options
from fairsect.analyses.hiring.results import AcrossJobs, HiringAudit, ImpactTable
from fairsect.analyses.hiring.sections import OUTLINE, findings_heading
from fairsect.analyses.hiring.suppression import without_small_categories
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.blocks import Heading, Words, spans
from fairsect.render.exports import Columns, Frame, LongTable, Row, figures_of, wide_columns
from fairsect.render.markdown import render_markdown
from fairsect.render.outline import FULL_TEXT
from fairsect.reporting.documents import Audience, Outputs, Shareable
from fairsect.sources.inputs import as_parts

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


@dataclass(frozen=True, repr=False)
class HiringReport(Shareable, HiringAudit):
    """The result of `fairsect.hiring_audit`.

    Its frames have rows of "categories", "jobs" or "across_jobs". `to_html` and `to_markdown` give
    the summary to publish, which leaves out categories outside EEO-1 of fewer than 5 people. Its
    other forms are for the auditor, and withhold nothing unless `hide_below` was given.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "race": ["Asian"] * 4, "hired": [1, 0, 1, 1]}
        >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", prediction="hired")
        >>> report.draft, report.missing[0]
        (True, 'auditor')
    """

    _outline = OUTLINE

    def to_findings(self, path: StrPath | None = None) -> str:
        """Return the auditor's HTML page, with the findings, the tests and each job's tables.

        Args:
            path: A file to write it to as well. The write is atomic.

        Returns:
            The page, as text.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": list("FFMM"), "race": ["Asian"] * 4, "hired": [1, 0, 1, 1]}
            >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", prediction="hired")
            >>> "too few to tell" in report.to_findings()
            True
        """
        page = self._page(Audience.CALLER)
        if path is not None:
            write_atomically(path, page)
        return page

    def to_xlsx(self, path: StrPath | None = None) -> bytes:
        """Return an Excel workbook with the summary's items and all the tables.

        Text from the data is always stored as text, and never as a formula.

        Args:
            path: A file to write it to as well. The write is atomic.

        Returns:
            The workbook's bytes.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": list("FFMM"), "race": ["Asian"] * 4, "hired": [1, 0, 1, 1]}
            >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", prediction="hired")
            >>> report.to_xlsx()[:2]
            b'PK'
        """
        from fairsect.render.spreadsheet import write_sheets

        content = io.BytesIO()
        write_sheets(_workbook_sheets(self), content)
        if path is not None:
            write_atomically(path, content.getvalue())
        return content.getvalue()

    def _content(self, audience: Audience) -> HiringAudit:
        return for_the_public(self) if audience is Audience.PUBLIC else self

    def _page(self, audience: Audience) -> str:
        """Return the summary to publish or, for the caller, the auditor's page."""
        from fairsect.render.html import render_page

        if audience is Audience.CALLER:
            return super()._page(audience)
        public = self._content(audience)
        return render_page(
            *public_summary.summary_heading(public), public_summary.summary_blocks(public)
        )

    def _markdown(self) -> str:
        """Return the summary to publish, as Markdown."""
        public = self._content(Audience.PUBLIC)
        title, _ = public_summary.summary_heading(public)
        return render_markdown([Heading(title), *public_summary.summary_blocks(public)])

    def _heading(self, content: HiringAudit) -> tuple[str, Words]:
        return findings_heading(content)

    def _long_table(self) -> LongTable:
        return _hiring_long_table(self)


@takes(HiringCall)
def hiring_audit(call: HiringCall, given: Given) -> HiringReport:
    """Run the bias audit of New York City's Local Law 144, with the Uniform Guidelines' tests.

    Each category gets its selection rate, its impact ratio to the EEO-1 category with the highest
    rate, and Fisher's exact test against that category. With `job`, the categories are also
    compared within jobs (Mantel–Haenszel). fairsect computes figures, and gives no legal advice.

    Returns:
        The report. Its `tables` are by sex, by race or ethnicity, and by both, for each score,
        decision, class and stage in turn.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        The median is 3, and only a score above it counts.

        >>> import fairsect
        >>> rows = {"sex": list("MMMFFF"), "race": ["Asian"] * 6, "score": [4, 3, 2] * 2}
        >>> rows["n"] = [400, 400, 200, 200, 600, 200]
        >>> report = fairsect.hiring_audit(rows, sex="sex", race="race", score="score", count="n")
        >>> [(row.rate, row.impact_ratio) for row in report.tables[0].categories]
        [(0.4, 1.0), (0.2, 0.5)]
    """
    check_options(call)
    parts = as_parts(call.data)
    other_paths = {"findings": call.findings, "xlsx": call.xlsx}
    # The paths are checked before the data is read, so that a mistake in one fails early.
    outputs = Outputs(call.json, call.html, inputs=parts, others=other_paths)
    audit = without_small_categories(audit_export(parts, call, given))
    return outputs.write(HiringReport(**vars(audit)))


def _hiring_long_table(audit: HiringAudit, naming: _Naming = dict) -> LongTable:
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


def _workbook_sheets(audit: HiringAudit) -> dict[str, Columns]:
    """Return the columns of each sheet of the workbook, by the sheet's title."""
    table = _hiring_long_table(audit, partial(official_key, audit))
    sheets = {"Summary": _summary_sheet(audit), "Tables": wide_columns(table, "categories")}
    if audit.job:
        sheets["Jobs"] = wide_columns(table, "jobs")
        sheets["Across jobs"] = wide_columns(table, "across_jobs")
    return sheets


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
