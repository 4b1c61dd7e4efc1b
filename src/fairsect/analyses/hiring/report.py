"""`fairsect.hiring_audit`, and the report that it returns.

The report has two audiences. Its text, JSON, frames, workbook and page of findings are for the
auditor. Its HTML and Markdown are the summary that the employer publishes. The package's docstring
maps the steps from the export to both.
"""

import io
from dataclasses import dataclass

from fairsect._core.saving import StrPath, write_atomically
from fairsect.analyses.hiring.exports import hiring_long_table, workbook_sheets
from fairsect.analyses.hiring.options import HiringCall
from fairsect.analyses.hiring.public_summary import summary_blocks, summary_heading
from fairsect.analyses.hiring.reading import audit_export, check_options
from fairsect.analyses.hiring.results import HiringAudit
from fairsect.analyses.hiring.sections import OUTLINE, findings_heading
from fairsect.analyses.hiring.summary_suppression import for_the_public
from fairsect.analyses.hiring.suppression import without_small_categories
from fairsect.options.mechanism import Given
from fairsect.options.signatures import takes
from fairsect.render.blocks import Heading, Words
from fairsect.render.exports import LongTable
from fairsect.render.markdown import render_markdown
from fairsect.reporting.documents import Audience, Outputs, Shareable
from fairsect.sources.inputs import as_parts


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
        write_sheets(workbook_sheets(self), content)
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
        return render_page(*summary_heading(public), summary_blocks(public))

    def _markdown(self) -> str:
        """Return the summary to publish, as Markdown."""
        public = self._content(Audience.PUBLIC)
        title, _ = summary_heading(public)
        return render_markdown([Heading(title), *summary_blocks(public)])

    def _heading(self, content: HiringAudit) -> tuple[str, Words]:
        return findings_heading(content)

    def _long_table(self) -> LongTable:
        return hiring_long_table(self)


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
