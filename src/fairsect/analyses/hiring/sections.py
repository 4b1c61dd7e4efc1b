"""Lay out the auditor's report, for the terminal and for the page of findings.

`OUTLINE` lists the sections: the answer, an overview of the assessments, each assessment's tables,
and the method. Each job's tables come last, among the details. The tables have the same figures and
footnotes as the public summary's, and add the tests, which the public summary leaves out.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from fairsect._core.subgroups import describe
from fairsect._core.text import listing
from fairsect.analyses.hiring import findings, public_summary
from fairsect.analyses.hiring.answer import hiring_answer
from fairsect.analyses.hiring.phrases import (
    NO_LEGAL_ADVICE,
    READING_NAMES,
    assessment_title,
    category_name,
    describe_assessment,
    format_ratio,
    list_unclear_statuses,
    p_value_cell,
    p_value_phrase,
    table_name,
)
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Assessment,
    Category,
    HiringAudit,
    ImpactTable,
)
from fairsect.render.answer import interval_header, join_sentences, sentence, with_full_stop
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Card,
    Fold,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import (
    format_count,
    format_number,
    format_percent,
    format_score_interval,
)
from fairsect.render.outline import Outline, RenderOptions, section

# The limit on jobs × assessments in a page's appendix.
MAX_JOBS_ON_A_PAGE = 200
# In the short text, a table by sex and race with more rows than this is cut to a few gaps.
MAX_ROWS_IN_SUMMARY = 6
GAPS_IN_SUMMARY = 2


def findings_heading(audit: HiringAudit) -> tuple[str, Words]:
    """Return the title and the subtitle of the auditor's page."""
    title = f"Findings: {audit.words.title}" if audit.words.title else "Findings of a bias audit"
    subtitle = [
        with_full_stop(audit.words.purpose),
        "This page is for the auditor. It is not the summary to publish.",
        public_summary.prepared_by(audit),
    ]
    return title, join_sentences(subtitle)


@section()
def answer_section(audit: HiringAudit, options: RenderOptions) -> Blocks:
    """Show the answer, after a warning about any unclear statuses, on which all figures depend."""
    if audit.words.title and not options.is_page:
        yield Heading(audit.words.title)
    if statuses := list_unclear_statuses(audit):
        warning = (
            f"Neither named as selected nor plainly a refusal: {statuses}. Below they count as not "
            "selected, and the summary is a draft until each is settled: name it with --positive "
            "or --not-selected, or leave it out with --where, as is usual for those who withdrew."
        )
        yield Card("Check these statuses first.", [Paragraph(warning)], "inconclusive")
    yield hiring_answer(audit, options).card()


@section("Each assessment")
def overview_section(audit: HiringAudit, options: RenderOptions) -> Blocks:
    """If there are several assessments, show each one's rate and count its disparities."""
    if len(audit.assessments) < 2:
        return
    favourable = findings.favourable_assessments(audit)
    rows = []
    for assessment in audit.assessments:
        if all(table.undefined for table in audit.tables_of(assessment)):
            counts = ["no ratios"]
        elif assessment not in favourable:
            counts = ["sounds like a harm"]
        else:
            gaps = findings.overall_disparities(audit, assessment)
            readings = [gap.category.reading for gap in gaps]
            counts = [str(readings.count(reading)) for reading in READING_NAMES]
        title, assessed = assessment_title(audit, assessment), format_count(assessment.assessed)
        rows.append(TextRow([title, assessed, _overall_rate(assessment), *counts]))
    count_headers = ["below, significant", "only significant", "too few"]
    yield TextTable(["assessment", "assessed", "rate", *count_headers], rows)
    yield Paragraph(Span("The last three columns count categories.", "soft"), attached=True)


@section("The tables")
def tables_section(audit: HiringAudit, options: RenderOptions) -> Blocks:
    """Show each assessment's tables. The short text has only the headline's assessment."""
    leading = findings.conclude(audit).assessment
    assessments = [leading] if options.is_text_summary else audit.assessments
    for assessment in assessments:
        blocks = [
            Paragraph(join_sentences(describe_assessment(audit, assessment))),
            *_impact_tables(audit, assessment, audit.tables_of(assessment), options),
        ]
        if not options.is_text_summary:
            for analysis in findings.across_jobs_of(audit, assessment):
                blocks += _across_jobs_table(audit, analysis)
        title = assessment_title(audit, assessment)
        yield Fold(title, blocks, open=assessment is leading, major=True)


@section("Method and data")
def method_section(audit: HiringAudit, options: RenderOptions) -> Blocks:
    """Describe the data and, except in the short text, the tests and the method."""
    data = list(public_summary.describe_people(audit))
    if not options.is_text_summary:
        data += public_summary.describe_unknowns(audit)
        method = [*_describe_tests(audit), *public_summary.describe_method(audit)]
        yield Bullets([join_sentences(data), *audit.notes, *method])
        return
    unknown = dict.fromkeys(value for column in audit.values for value in column.unknown if value)
    if unknown:
        data.append(f"Taken as unknown: {listing(unknown, 30)}.")
    if any(column.ticked for column in audit.values):
        data.append(public_summary.SEVERAL_RACES_RULE)
    hint = f"{options.elsewhere} adds every table and test. --html writes the summary to publish."
    yield Paragraph(join_sentences([*data, *audit.notes, hint, NO_LEGAL_ADVICE]))


@section("Each job")
def jobs_section(audit: HiringAudit, options: RenderOptions) -> Blocks:
    """Show the three tables of each assessment in each job."""
    grouped = groupby(audit.job_tables, lambda table: (table.assessment, table.job))
    jobs = [(name, job or {}, list(tables)) for (name, job), tables in grouped]
    shown = jobs[: options.row_limit(appendix=MAX_JOBS_ON_A_PAGE)]
    for name, job, tables in shown:
        assessment = audit.assessment(name)
        title = f"{describe(job.values())}. {assessment_title(audit, assessment)}"
        yield Fold(title, list(_impact_tables(audit, assessment, tables, options)), major=True)
    yield from map(Paragraph, options.more(shown, jobs))


OUTLINE = Outline(
    summary=[answer_section, overview_section, tables_section, method_section],
    details=[jobs_section],
)


def _overall_rate(assessment: Assessment) -> str:
    if assessment.selected is None:
        return "withheld"
    rate = assessment.selected / assessment.assessed if assessment.assessed else None
    return format_percent(rate)


def _impact_tables(
    audit: HiringAudit,
    assessment: Assessment,
    tables: Sequence[ImpactTable],
    options: RenderOptions,
) -> Blocks:
    """Yield the tables with their footnotes.

    A page has columns for the tests. The full text gives them in a note under each row, and the
    short text leaves them out.
    """
    if options.is_page:
        headers = [*public_summary.figure_headers(assessment), "z", "p", "shortfall"]
    else:
        headers = ["people", "selected", "rate", "ratio", "without tiny"]
    for table in tables:
        shown = _rows_for_summary(audit, table) if options.is_text_summary else table.categories
        rows = [_category_row(audit, table, category, options) for category in shown]
        rows += options.more_rows(shown, table.categories)
        if rows:
            first_header = f"by {table_name(audit, table.attributes)}"
            yield TextTable([first_header, *headers], rows, stacked=[2, 5, 7])
        notes = list(public_summary.footnotes(audit, table))
        if not options.is_text_summary:
            notes += public_summary.tiny_reference_notes(audit, table)
        elif table is tables[-1]:
            notes.append(public_summary.explain_dashes(tables))
        yield Paragraph(Span(join_sentences(notes), "soft"), attached=True)


def _rows_for_summary(audit: HiringAudit, table: ImpactTable) -> Sequence[Category]:
    """Return the rows that the short text shows.

    If the audit has several assessments, a long table by sex and race keeps only its reference and
    its most significant gaps. Any other table is shown whole.
    """
    ratios = table.for_findings
    is_long = len(table.attributes) > 1 and len(table.categories) > MAX_ROWS_IN_SUMMARY
    if not is_long or len(audit.assessments) < 2 or not ratios.reference:
        return table.categories
    tested = [row for row in ratios.categories if row.p_value is not None]
    tested.sort(key=lambda row: (row.reading not in READING_NAMES, row.p_value))
    keys = [ratios.reference, *(row.key for row in tested[:GAPS_IN_SUMMARY])]
    return [row for row in table.categories if row.key in keys]


def _category_row(
    audit: HiringAudit, table: ImpactTable, category: Category, options: RenderOptions
) -> TextRow:
    cells = [category_name(audit, category.key), *public_summary.figure_cells(table, category)]
    if options.is_text_summary:
        return TextRow(cells)
    if options.is_page and category.p_value is not None:
        z = "undefined" if category.z is None else f"{category.z:.2f}"
        cells += [z, p_value_cell(category.p_value), f"{category.shortfall:,.1f}"]

    reading = _describe_reading(category, options, with_tests=not options.is_page)
    notes = []
    if table.without_tiny_reference:
        if reading and (category.significant or options.is_full_text):
            notes.append(f"Against the tiny reference: {reading}.")
        recompared = table.without_tiny_reference.category(category.key)
        if other_reading := _describe_reading(recompared, options, with_tests=True):
            notes.append(f"Without the tiny reference: {other_reading}.")
    elif reading:
        notes.append(sentence(reading))
    return TextRow(cells, join_sentences(notes))


def _describe_reading(category: Category, options: RenderOptions, *, with_tests: bool) -> str:
    """Return a phrase for a row's reading, or "" if there is nothing to say.

    Only the full text mentions a row that is neither below four-fifths nor significant.
    """
    is_notable = category.reading in READING_NAMES
    if category.p_value is None or not (is_notable or options.is_full_text):
        return ""
    reading = READING_NAMES.get(category.reading, "not below four-fifths")
    if not with_tests:
        return reading
    tests = [] if category.z is None else [f"z = {category.z:.2f}"]
    tests += [p_value_phrase(category.p_value), f"shortfall {category.shortfall:,.0f}"]
    return f"{reading} ({', '.join(tests)})"


def _across_jobs_table(audit: HiringAudit, analysis: AcrossJobs) -> Blocks:
    """Yield the Cochran–Mantel–Haenszel test, and a table of the Mantel–Haenszel ratios."""
    title = f"Within the same jobs, by {table_name(audit, analysis.attributes)}"
    if analysis.undefined:
        yield Paragraph(f"{title}, there is no answer: {analysis.undefined}.")
        return
    sentences = [f"The reference is {category_name(audit, analysis.reference)}."]
    if analysis.p_value is not None:
        sentences.append(
            f"The test of equal rates within each job gives χ² = "
            f"{format_number(analysis.chi_squared)} (df {analysis.freedom}), "
            f"{p_value_phrase(analysis.p_value)}."
        )
    yield Paragraph([Span(f"{title}. ", "strong"), join_sentences(sentences)])

    rows = []
    for comparison in analysis.categories:
        has_breslow_day = comparison.jobs_differ is not None
        cells = [
            category_name(audit, comparison.key),
            format_ratio(comparison.impact_ratio) or "undefined",
            format_number(comparison.odds_ratio),
            format_score_interval(comparison.odds_ratio_interval),
            p_value_cell(comparison.permutation_p_value or comparison.p_value),
            p_value_cell(comparison.breslow_day_p_value) if has_breslow_day else "",
        ]
        reading = READING_NAMES.get(comparison.reading)
        rows.append(TextRow(cells, sentence(reading) if reading else ""))
    headers = ["category", "ratio", "odds ratio", interval_header(audit), "p", "Breslow–Day p"]
    yield TextTable(headers, rows)


def _describe_tests(audit: HiringAudit) -> Iterator[str]:
    """Yield the paragraphs that explain the tests, which only the auditor's report has."""
    yield (
        "Under the Uniform Guidelines (29 CFR 1607.4D), a ratio below four-fifths is generally "
        "evidence of adverse impact. A smaller gap may count if it is significant, and a larger "
        "one may not if it rests on small numbers and is not significant."
    )
    yield (
        "Each category is tested against the reference. z is the pooled two-sample statistic, p is "
        "Fisher's exact two-sided test, and significant means that p is at most "
        f"{1 - audit.confidence:.3g}. As is customary, neither is corrected for multiple "
        "comparisons. The headline reports evidence only where a gap, to the reference or to "
        "another of the larger EEO-1 categories, is still significant after a Bonferroni "
        "correction. The shortfall is how many more would have been selected at the reference's "
        "rate."
    )
    yield (
        "The lowest ratio that remains possible is the lower end of a "
        f"{100 * audit.confidence:g}% interval (Donner and Zou's MOVER), among the categories with "
        "at least 5% of a table's people, or else its three largest."
    )
    if audit.job:
        yield (
            "Within jobs, the ratios and tests are Mantel–Haenszel, with no continuity "
            "correction. A small Breslow–Day p means that the odds ratio differs between jobs. It "
            "is left blank where the jobs are too small for that test."
        )
