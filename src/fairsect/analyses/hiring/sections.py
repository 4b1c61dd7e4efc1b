"""A hiring audit as its auditor reads it: the answer, the tables with their tests, and the jobs."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from fairsect._core.subgroups import describe
from fairsect._core.text import listing
from fairsect.analyses.hiring import answer as hiring_answer
from fairsect.analyses.hiring import public_summary
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.analyses.hiring.findings import conclude, disparities, sought_after
from fairsect.analyses.hiring.phrases import (
    NO_ADVICE,
    READINGS,
    account,
    chance,
    impact,
    short_name,
    table_name,
    title_of,
    with_p,
)
from fairsect.analyses.hiring.results import AcrossJobs, Category, HiringAudit, ImpactTable
from fairsect.render.answer import capitalised, interval_header, join_sentences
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
)
from fairsect.render.notation import (
    format_count,
    format_number,
    format_percent,
    format_score_interval,
)
from fairsect.render.outline import RenderOptions, section

# MERGED from render.sections.hiring_tables:
# A hiring audit as its auditor reads it: the answer, the tables with their tests, and the jobs.


# Jobs × assessments. Past this, a page points to the workbook.
MOST_JOBS_ON_A_PAGE = 200
MOST_ROWS_AT_FIRST = 6
GAPS_AT_FIRST = 2


@section()
def hiring_in_short(audit: HiringAudit, options: RenderOptions) -> Blocks:
    if audit.words.title and not options.is_page:
        yield Heading(audit.words.title)
    if unclear := hiring_answer.unclear(audit):
        yield Card("Check these statuses first.", [Paragraph(unclear)], "inconclusive")
    answer = hiring_answer.answer(audit, options)
    points = Bullets([point.words for point in answer.points])
    yield Card(answer.headline, [points], "alert" if answer.is_alarming else None)


@section("Each assessment")
def each_assessment(audit: HiringAudit, options: RenderOptions) -> Blocks:
    if len(audit.assessments) < 2:
        return
    rows = []
    for each in audit.assessments:
        readings = [found.line.reading for found in disparities(audit, each)]
        counts = [str(readings.count(reading)) for reading in READINGS]
        if all(table.undefined for table in audit.tables_of(each)):
            counts = ["no ratios"]
        elif each not in sought_after(audit):
            counts = ["sounds like a harm"]
        rate = (each.selected or 0) / each.assessed if each.assessed else None
        shown_rate = "withheld" if each.selected is None else format_percent(rate)
        rows.append(
            TextRow([title_of(audit, each), format_count(each.assessed), shown_rate, *counts])
        )
    headers = ["below, significant", "only significant", "too few"]
    yield TextTable(["assessment", "assessed", "rate", *headers], rows)
    yield Paragraph(Span("The last three columns count categories.", "soft"), attached=True)


@section("The tables")
def three_tables(audit: HiringAudit, options: RenderOptions) -> Blocks:
    leading = conclude(audit).about
    for each in [leading] if options.is_text_summary else audit.assessments:
        blocks = [
            Paragraph(join_sentences(account(audit, each))),
            *_tables(audit, each, audit.tables_of(each), options),
        ]
        if not options.is_text_summary:
            for pooled in (p for p in audit.across_jobs if p.assessment == each.name):
                blocks += _across_jobs(audit, pooled)
        yield Fold(title_of(audit, each), blocks, open=each is leading, major=True)


@section("Method and data")
def hiring_method(audit: HiringAudit, options: RenderOptions) -> Blocks:
    read = list(public_summary.who_was_read(audit))
    if options.is_text_summary:
        if unknown := dict.fromkeys(v for each in audit.values for v in each.unknown if v):
            read.append(f"Taken as unknown: {listing(unknown, 30)}.")
        if any(column.ticked for column in audit.values):
            read.append(public_summary.TICKED)
        rest = (
            f"{options.elsewhere} adds every table and test. --html writes the summary to publish."
        )
        yield Paragraph(join_sentences([*read, *audit.notes, rest, NO_ADVICE]))
    else:
        read += public_summary.unknowns(audit)
        yield Bullets(
            [join_sentences(read), *audit.notes, *_tests(audit), *public_summary.method(audit)]
        )


@section("Each job")
def each_job(audit: HiringAudit, options: RenderOptions) -> Blocks:
    assessments = {each.name: each for each in audit.assessments}
    runs = groupby(audit.job_tables, lambda table: (table.assessment, table.job))
    jobs = [(name, job or {}, list(tables)) for (name, job), tables in runs]
    shown = jobs[: options.row_limit(appendix=MOST_JOBS_ON_A_PAGE)]
    for name, job, tables in shown:
        title = f"{describe(job.values())}. {title_of(audit, assessments[name])}"
        yield Fold(title, list(_tables(audit, assessments[name], tables, options)), major=True)
    yield from map(Paragraph, options.more(shown, jobs))


def _tables(
    audit: HiringAudit,
    assessment: Assessment,
    tables: Sequence[ImpactTable],
    options: RenderOptions,
) -> Blocks:
    """A page has room for the tests in columns, and a first screen for none of them."""
    tests = ["z", "p", "shortfall"] * options.is_page
    for table in tables:
        by = f"by {table_name(audit, table.attributes)}"
        lines = _worth_a_first_screen(audit, table) if options.is_text_summary else table.categories
        rows = [_row(audit, table, line, options) for line in lines]
        rows += options.more_rows(lines, table.categories)
        headers = public_summary.headers(assessment)
        if not options.is_page:
            headers = ["people", "selected", "rate", "ratio", "without tiny"]
        if rows:
            yield TextTable([by, *headers, *tests], rows, stacked=[2, 5, 7])
        notes = list(public_summary.footnotes(audit, table))
        if not options.is_text_summary:
            notes += public_summary.reference_notes(audit, table)
        elif table is tables[-1]:
            notes.append(public_summary.dashes(tables))
        yield Paragraph(Span(join_sentences(notes), "soft"), attached=True)


def _worth_a_first_screen(audit: HiringAudit, table: ImpactTable) -> Sequence[Category]:
    """Beside other assessments, a long table of both keeps its reference and its clearest gaps."""
    lines, steady = table.categories, table.steady
    is_long = len(table.attributes) > 1 and len(lines) > MOST_ROWS_AT_FIRST
    if not is_long or len(audit.assessments) < 2 or not steady.reference:
        return lines
    tested = [each for each in steady.categories if each.p_value is not None]
    clearest = sorted(tested, key=lambda each: (each.reading not in READINGS, each.p_value))
    keys = [steady.reference, *(each.key for each in clearest[:GAPS_AT_FIRST])]
    return [each for each in lines if each.key in keys]


def _row(audit: HiringAudit, table: ImpactTable, line: Category, options: RenderOptions) -> TextRow:
    cells = [short_name(audit, line.key), *public_summary.cells(table, line)]
    if options.is_text_summary:
        return TextRow(cells)
    words = []
    if options.is_page and line.p_value is not None:
        z = "undefined" if line.z is None else f"{line.z:.2f}"
        cells += [z, chance(line.p_value), f"{line.shortfall:,.1f}"]
    steady = table.steady.category(line.key)
    if not table.without_tiny_reference:
        words.append(_reading(line, "", options, in_columns=options.is_page))
    else:
        if line.significant or options.is_full_text:
            words.append(
                _reading(line, "Against the tiny reference: ", options, in_columns=options.is_page)
            )
        words.append(_reading(steady, "Without the tiny reference: ", options, in_columns=False))
    return TextRow(cells, join_sentences(words))


def _reading(line: Category, lead: str, options: RenderOptions, *, in_columns: bool) -> str:
    reading = READINGS.get(line.reading, "")
    if line.p_value is None or not (reading or options.is_full_text):
        return ""
    tests = [f"z = {line.z:.2f}"] if line.z is not None else []
    tests += [with_p(line.p_value), f"shortfall {line.shortfall:,.0f}"]
    words = lead + (reading or "not below four-fifths")
    return capitalised(words if in_columns else f"{words} ({', '.join(tests)})") + "."


def _across_jobs(audit: HiringAudit, pooled: AcrossJobs) -> Blocks:
    by = f"Within the same jobs, by {table_name(audit, pooled.attributes)}"
    if pooled.undefined:
        yield Paragraph(f"{by}, there is no answer: {pooled.undefined}.")
        return
    sentences = [f"The reference is {short_name(audit, pooled.reference)}."]
    if pooled.p_value is not None:
        sentences.append(
            f"That all fare alike in each job has χ² = {format_number(pooled.chi_squared)} "
            f"(df {pooled.freedom}), {with_p(pooled.p_value)}."
        )
    yield Paragraph([Span(f"{by}. ", "strong"), join_sentences(sentences)])
    rows = [
        TextRow(
            [
                short_name(audit, each.key),
                impact(each.impact_ratio) or "undefined",
                format_number(each.odds_ratio),
                format_score_interval(each.odds_ratio_interval),
                chance(each.permutation_p_value or each.p_value),
                chance(each.breslow_day_p_value) if each.jobs_differ is not None else "",
            ],
            f"{capitalised(READINGS[each.reading])}." if each.reading in READINGS else "",
        )
        for each in pooled.categories
    ]
    level = interval_header(audit)
    yield TextTable(["category", "ratio", "odds ratio", level, "p", "Breslow–Day p"], rows)


def _tests(audit: HiringAudit) -> Iterator[str]:
    yield (
        "Under the Uniform Guidelines (29 CFR 1607.4D), a ratio below four-fifths is generally "
        "evidence of adverse impact. A smaller gap may count if it is significant, and a larger "
        "one may not if it rests on small numbers and is not significant."
    )
    yield (
        "Each category is tested against the reference. z is the pooled two-sample statistic, p is "
        "Fisher's exact two-sided test, and significant means that p is at most "
        f"{1 - audit.confidence:.3g}. As is customary, neither allows for the number of "
        "comparisons. The headline speaks of evidence only where a gap, to the reference or to "
        "another of the larger EEO-1 categories, outlasts Bonferroni's correction for them all. "
        "The shortfall is how many more would have been selected at the reference's rate."
    )
    yield (
        "The lowest ratio that remains possible is the lower end of a "
        f"{100 * audit.confidence:g}% interval (Donner and Zou's MOVER), among the categories with "
        "at least 5% of a table's people, or else its three largest."
    )
    if audit.job:
        yield (
            "Within jobs, the ratios and tests are Mantel and Haenszel's, with no continuity "
            "correction. A small Breslow–Day p says that one answer does not fit all the jobs. It "
            "is left blank where the jobs are too small for it."
        )
