"""A hiring audit as its auditor reads it: the answer, the tables with their tests, and the jobs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from types import SimpleNamespace
from typing import Any

from fairsect._core.subgroups import NamedKey, describe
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
    eeo_names,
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
    spans,
)
from fairsect.render.exports import Columns, Kinds
from fairsect.render.notation import (
    format_count,
    format_number,
    format_percent,
    format_score_interval,
)
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting.long_table import figure_of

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
