"""The summary to publish, with the items of 6 RCNY 5-303. It gives figures, and no verdict."""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted, listing, split_renaming
from fairsect._core.version import VERSION
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.analyses.hiring.findings import lowest_of_the_larger
from fairsect.analyses.hiring.phrases import (
    NO_ADVICE,
    account,
    better_side,
    blank_effect,
    day_in_words,
    eeo_name,
    group,
    impact,
    people_words,
    rows_kept,
    short_name,
    table_name,
    tiny_references,
    title_of,
    unclear_statuses,
    unsettled_values,
)
from fairsect.analyses.hiring.results import Category, HiringAudit, ImpactTable
from fairsect.analyses.hiring.suppression import public_minimum
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.render.answer import join_sentences, with_full_stop
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Card,
    Definitions,
    Heading,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Words,
)
from fairsect.render.notation import count_people, format_count, format_percent, join_words

TICKED = (
    "Anyone who ticked several races counts as Two or More Races, and Hispanic or Latino comes "
    "before any race."
)
_ITEMS = {
    "tool": "Tool",
    "employer": "Employer",
    "auditor": "Independent auditor",
    "audit_date": "Date of the bias audit",
    "distribution_date": "Distribution date of the tool",
    "data_source": "Source of the data",
    "data_explanation": "Explanation of the data",
    "justification": "Justification for excluding categories under 2%",
}


def heading(audit: HiringAudit) -> tuple[str, Words]:
    title = audit.words.title or "Summary of a bias audit"
    law = "An automated employment decision tool, under New York City's Local Law 144 of 2021."
    return "Draft: " * audit.draft + title, join_sentences(
        [with_full_stop(audit.words.purpose), law, _author(audit)]
    )


def heading_of_findings(audit: HiringAudit) -> tuple[str, Words]:
    title = f"Findings: {audit.words.title}" if audit.words.title else "Findings of a bias audit"
    whose = "This page is for the auditor. It is not the summary to publish."
    return title, join_sentences([with_full_stop(audit.words.purpose), whose, _author(audit)])


def _author(audit: HiringAudit) -> str:
    return with_full_stop(audit.words.prepared_by and f"Prepared by {audit.words.prepared_by}")


def blocks(audit: HiringAudit) -> Blocks:
    if audit.draft:
        yield Card(
            "This is a draft, and is not ready to publish.", [Bullets(_lacking(audit))], "alert"
        )
    yield Card("In short", [Bullets(list(_in_short(audit)))])
    yield Heading("The audit and its data")
    yield Definitions(items(audit))
    for each in audit.assessments:
        yield Heading(title_of(audit, each))
        yield Paragraph(join_sentences(account(audit, each)))
        for table in audit.tables_of(each):
            yield Heading(f"By {table_name(audit, table.attributes)}", minor=True)
            yield from figures(audit, each, table)
    yield Heading("Method and data")
    yield Bullets(list(method(audit)))


def _lacking(audit: HiringAudit) -> list[str]:
    names = [_ITEMS[name][0].lower() + _ITEMS[name][1:] for name in audit.missing]
    lacking = [f"Missing: the {join_words(names)}."] if names else []
    if statuses := unclear_statuses(audit):
        lacking.append(f"Counted as not selected, though not confirmed as refusals: {statuses}.")
    lacking += (
        f"Not settled: what a blank means. {blank_effect(audit, effect)}"
        for effect in audit.blank_effects
    )
    lacking += (unsettled_values(column) for column in audit.values if column.keeps_a_draft)
    return lacking or ["The auditor's findings say what is not yet settled."]


def _in_short(audit: HiringAudit) -> Iterator[Words]:
    yield (
        "An impact ratio is a category's rate over the highest rate in its table, so 1 is level "
        "with the highest. That category is called the reference. The law sets no pass mark."
    )
    if any(not line.may_be_reference for table in audit.tables for line in table.categories):
        yield (
            "Only a category of the federal EEO-1 report can be the reference. Any other is "
            "compared with it, so its ratio may be above 1."
        )
    if audit.left_out_of_summary:
        yield (
            Span("Withheld. ", "strong"),
            f"The results of {count_people(audit.left_out_of_summary)} are withheld: they are in groups "
            f"of fewer than {public_minimum(audit.hide_below)} that the law does not ask for. They "
            "are left out of the law's categories too, so that no subtraction gives them.",
        )
    yield (
        "A rate that rests on few people can move far by chance. A category is called tiny here if "
        f"it has under 2% of those assessed, or fewer than {MIN_PEOPLE} people. The rest are the "
        "larger categories."
    )
    if tiny := [table for table in audit.tables if table.without_tiny_reference]:
        words = f"In {counted(len(tiny), 'table')}, the highest rate is that of a tiny category."
        if len(audit.assessments) == 1:
            words = f"The highest rate is that of {tiny_references(audit, tiny)}."
        also = "One person's result could move all those ratios, so they are also shown without it."
        yield Span("Tiny reference. ", "strong"), f"{words} {also}"
    for each in audit.assessments:
        tables = audit.tables_of(each)
        lowest = [(table, line) for table in tables if (line := lowest_of_the_larger(table))]
        if len(audit.assessments) > 1:
            lowest = sorted(lowest, key=lambda found: found[1].impact_ratio or 0)[:1]
        ratios = [_ratio(audit, *found) for found in lowest]
        hides = audit.hide_below and any(c.withheld for t in tables for c in t.categories)
        among = "the larger categories that are shown" if hides else "the larger categories"
        words = f"Of {among}, the lowest ratio is {join_words(ratios)}."
        if all(table.undefined for table in tables):
            words = f"There are no impact ratios: {tables[0].undefined}."
        elif not lowest:
            words = "Too few categories are large enough to name here."
        yield Span(f"{title_of(audit, each)}. ", "strong"), words


def _ratio(audit: HiringAudit, table: ImpactTable, line: Category) -> str:
    other = table.steady.category(line.key).impact_ratio if table.without_tiny_reference else None
    without = "" if other is None else f" ({impact(other)} without the tiny reference)"
    return f"{impact(line.impact_ratio)} for {group(audit, line.key)}{without}"


def items(audit: HiringAudit) -> dict[str, Words]:
    found: dict[str, Words] = {}
    for name, term in _ITEMS.items():
        if name in audit.missing:
            found[term] = Span("Missing", "flag")
        elif text := getattr(audit.summary, name):
            found[term] = day_in_words(text) if name.endswith("_date") else text
    found["People in the data"] = join_sentences(who_was_read(audit))
    found["People in an unknown category"] = join_sentences(unknowns(audit))
    return found


def who_was_read(audit: HiringAudit) -> Iterator[str]:
    yield f"The data has {people_words(audit).count(audit.people.read)}."
    if audit.where:
        removed = counted(audit.where.rows_removed, "row")
        yield f"Only rows where {rows_kept(audit.where.tests)} were kept, which removed {removed}."


def unknowns(audit: HiringAudit) -> Iterator[str]:
    """Every count is of the same people, so that they add up."""
    largest = audit.largest
    by_sex, by_race, either = (table.unknown for table in audit.tables_of(largest))
    differ = len({each.assessed for each in audit.assessments}) > 1
    yield (
        f"{format_count(either)} of the {format_count(largest.assessed)} assessed have an unknown sex or an "
        f"unknown race or ethnicity: {format_count(by_sex)} for sex, and {format_count(by_race)} for race or "
        f"ethnicity, with {format_count(by_sex + by_race - either)} in both counts."
    )
    terms = {audit.sex: "Taken as unknown sex", audit.race: "Taken as unknown race or ethnicity"}
    for each in audit.values:
        values = [
            f"{listing([value]) if value else 'a blank'} ({format_count(people)})"
            for value, people in each.unknown_assessed.items()
            if people
        ]
        if values:
            term = terms.get(each.column, "No answer on ethnicity, so counted by race alone")
            yield f"{term}: {join_words(values)}."
    if audit.left_out_of_summary and not audit.public:
        yield "These counts do not include those whose results are withheld."
    if differ:
        title = title_of(audit, largest)
        yield f"Each table gives its own count. These are where most were assessed ({title})."


def spellings(audit: HiringAudit) -> Iterator[str]:
    lines = (line for table in audit.tables for line in table.categories)
    keys = dict.fromkeys(item for line in lines for item in line.key.items())
    if audit.map:
        yield f"Renamed before anything else: {join_words([_renaming(text) for text in audit.map])}."
    for each in audit.values:
        own_keys = {value: value for column, value in keys if column == each.column and value}
        others: dict[str, list[str]] = {}
        for spelling, key in {**own_keys, **each.merged}.items():
            if spelling != (name := eeo_name(audit, each.column, key)):
                others.setdefault(name, []).append(spelling)
        if merged := [f"{listing(own)} as {listing([shown])}" for shown, own in others.items()]:
            yield f"Read in {each.column}: {'; '.join(merged)}."
        if each.ticked:
            yield TICKED
        if each.outside_eeo1:
            yield (
                f"Not among the categories of the federal EEO-1 report, and kept as categories of "
                f"{each.column}: {listing(each.outside_eeo1, 20)}."
            )
    if audit.ethnicity:
        yield (
            f"Anyone who is Hispanic or Latino by {audit.ethnicity} is in that category, whatever "
            "their race. Everyone else goes by their race."
        )


def _renaming(text: str) -> str:
    """As in "'1' in sex as 'Male'"."""
    column_and_old, new = split_renaming(text)
    column, _, old = column_and_old.partition(":")
    return f"{listing([old])} in {column} as {listing([new]) if new else 'unknown'}"


def figures(audit: HiringAudit, assessment: Assessment, table: ImpactTable) -> Blocks:
    if table.categories:
        rows = [
            TextRow([short_name(audit, each.key), *cells(table, each)]) for each in table.categories
        ]
        yield TextTable(["category", *headers(assessment)], rows)
    yield Paragraph(
        Span(join_sentences([*footnotes(audit, table), *reference_notes(audit, table)]), "soft")
    )


def headers(assessment: Assessment) -> list[str]:
    counts = {
        "median": [f"{better_side(assessment)} the median", "scoring rate"],
        "class": ["in the class", "selection rate"],
    }.get(assessment.kind, ["selected", "selection rate"])
    return ["applicants", *counts, "impact ratio", "without tiny reference"]


def cells(table: ImpactTable, line: Category) -> list[Words]:
    if line.withheld:
        return ["withheld", "", "", "", ""]
    steady = table.without_tiny_reference
    other = steady and steady.category(line.key)
    return [
        format_count(line.applicants),
        format_count(line.selected),
        format_percent(line.rate),
        impact(line.impact_ratio)
        or ("undefined" if line.excluded == table.undefined else "excluded"),
        (impact(other.impact_ratio) or "–") if other else "",
    ]


def footnotes(audit: HiringAudit, table: ImpactTable) -> Iterator[str]:
    unknown = table_name(audit, table.attributes).replace("sex and", "sex,")
    yield f"Not in this table: {count_people(table.unknown)} of unknown {unknown}."
    if any(line.withheld for line in table.categories):
        yield "A row is withheld where it would reveal the results of too few people."
    reasons = (line.excluded for line in table.categories if not line.withheld)
    for reason in dict.fromkeys(filter(None, reasons)):
        if reason != table.undefined:
            yield f"Excluded from the ratios: each category that has {reason}."
    if table.undefined:
        yield f"There are no impact ratios: {table.undefined}."


def reference_notes(audit: HiringAudit, table: ImpactTable) -> Iterator[str]:
    if table.reference and (own := table.category(table.reference)).is_tiny:
        yield f"The reference, {short_name(audit, own.key)}, has only {count_people(own.applicants)}."
    if not (steady := table.without_tiny_reference):
        return
    if steady.reference:
        yield f"Without it and any like it, the reference is {short_name(audit, steady.reference)}."
        if steady.category(steady.reference).is_tiny:
            yield (
                f"That is tiny too: fewer than two categories here have {MIN_PEOPLE} people, so "
                "only those under 2% are set aside."
            )
    yield dashes([table])


def dashes(tables: Sequence[ImpactTable]) -> str:
    """What a dash means, if these tables have one."""
    own = [table for table in tables if table.without_tiny_reference]
    if any(table.steady.undefined for table in own):
        return "A dash (–) means that there is no ratio without the tiny reference."
    excluded = any(c.excluded and not c.withheld for table in own for c in table.categories)
    what = "a tiny category that is set aside for its higher rate" + ", or is excluded" * excluded
    return f"A dash (–) marks {what}." if own else ""


def method(audit: HiringAudit) -> Iterator[str]:
    kinds = {each.kind for each in audit.assessments}
    if kinds - {"median"}:
        yield "A selection rate is those of a category who were selected, over those assessed."
    if score := next((each for each in audit.assessments if each.kind == "median"), None):
        yield (
            f"A scoring rate is the share of a category that scored {better_side(score)} the "
            "median of everyone with a score, including those of an unknown category."
        )
    if score and score.lower_is_better:
        yield "A lower score is better here, so below the median stands for the rule's above it."
    if audit.leave_out_blanks and any(each.no_result for each in audit.assessments):
        yield "The auditor states that those with no result or score were not assessed."
    if "funnel" in kinds:
        yield (
            "A stage's rate is of those who reached it. For all the stages together, it is those "
            "who passed the last, over everyone with a final result."
        )
    yield (
        "Each ratio divides by the highest rate among its table's EEO-1 categories (6 RCNY 5-300), "
        "or among all the values of a column that has none. People of an unknown category are left "
        "out table by table, so someone of unknown sex still counts by race. A category that is "
        "not listed had nobody in it."
    )
    if audit.exclude_small:
        yield (
            "A category under 2% of everyone assessed, unknowns included, is excluded from the "
            "ratios (5-301(d)), and is never the reference."
        )
    yield (
        f"A tiny category has under 2% of those assessed, or fewer than {MIN_PEOPLE} people. Where "
        "fewer than two in a table are larger, only one under 2% is set aside as its reference."
    )
    if audit.left_out_of_summary and not audit.public:
        minimum = public_minimum(audit.hide_below)
        yield (
            f"A combination of sex and race or ethnicity that is outside EEO-1 is withheld where "
            f"fewer than {minimum} people were assessed, and at any later stage. Its people count "
            "in no EEO-1 category's row. They count in their own category's row only where "
            f"together they are {minimum} or more."
        )
        if score:
            yield "Those who count in no row are left out of the median too."
    if audit.hide_below:
        yield (
            f"The figures of any category of fewer than {count_people(audit.hide_below)} are withheld "
            "at the auditor's request. So that no ratio changes, the people of a withheld EEO-1 "
            "category still count in the other tables. So other rows are withheld too, where "
            "subtraction would give the results of so few."
        )
    yield from spellings(audit)
    yield f"Computed by fairsect {VERSION}. {NO_ADVICE}"
