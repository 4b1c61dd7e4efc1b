"""Write the summary of results that the employer must publish (6 RCNY 5-303).

The summary gives the audit's date, the source of the data, the number of people of unknown
category, and each category's applicants, rate and impact ratio. The law sets no pass mark, so the
summary has no verdict and no tests. It is marked as a draft while an item is missing or something
in the data is unsettled.

This is a legal document: change its wording with care. `summary_blocks` expects the audit that
`cell_suppression.for_the_public` returns. The auditor's report and the workbook reuse the cells,
footnotes and description of the method, with the full audit.
"""

from collections.abc import Iterator, Sequence

from fairsect._core.text import counted, listing, split_renaming
from fairsect._core.version import VERSION
from fairsect.analyses.hiring.cell_suppression import public_minimum
from fairsect.analyses.hiring.phrases import (
    NO_LEGAL_ADVICE,
    assessment_title,
    better_side,
    category_name,
    category_people,
    count_applicants,
    describe_assessment,
    describe_blank_effect,
    describe_conditions,
    describe_unsettled_values,
    format_iso_date,
    format_ratio,
    list_references,
    list_unclear_statuses,
    official_name,
    table_name,
)
from fairsect.analyses.hiring.results import (
    Assessment,
    Category,
    CategoryValues,
    HiringAudit,
    ImpactTable,
)
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.render.answer import capitalised, join_sentences, with_full_stop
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

SEVERAL_RACES_RULE = (
    "Anyone who ticked several races counts as Two or More Races, and Hispanic or Latino comes "
    "before any race."
)
# From each field of `Disclosures` to its name in the summary.
_ITEM_NAMES = {
    "tool": "tool",
    "employer": "employer",
    "auditor": "independent auditor",
    "audit_date": "date of the bias audit",
    "distribution_date": "distribution date of the tool",
    "data_source": "source of the data",
    "data_explanation": "explanation of the data",
    "justification": "justification for excluding categories under 2%",
}
_DATE_ITEMS = ("audit_date", "distribution_date")


def summary_heading(audit: HiringAudit) -> tuple[str, Words]:
    """Return the summary's title and subtitle."""
    title = audit.words.title or "Summary of a bias audit"
    if audit.draft:
        title = f"Draft: {title}"
    subtitle = [
        with_full_stop(audit.words.purpose),
        "An automated employment decision tool, under New York City's Local Law 144 of 2021.",
        prepared_by(audit),
    ]
    return title, join_sentences(subtitle)


def summary_blocks(audit: HiringAudit) -> Blocks:
    """Yield the body of the summary."""
    if audit.draft:
        reasons = Bullets(_reasons_for_draft(audit))
        yield Card("This is a draft, and is not ready to publish.", [reasons], "alert")
    yield Card("In short", [Bullets(list(_overview(audit)))])
    yield Heading("The audit and its data")
    yield Definitions(disclosed_items(audit))
    for assessment in audit.assessments:
        yield Heading(assessment_title(audit, assessment))
        yield Paragraph(join_sentences(describe_assessment(audit, assessment)))
        for table in audit.tables_of(assessment):
            yield Heading(f"By {table_name(audit, table.attributes)}", minor=True)
            yield from _table_blocks(audit, assessment, table)
    yield Heading("Method and data")
    yield Bullets(list(describe_method(audit)))


def prepared_by(audit: HiringAudit) -> str:
    """Return the sentence that names the author, or "" if the user named none."""
    author = audit.words.prepared_by
    return with_full_stop(f"Prepared by {author}") if author else ""


# The opening cards.


def _reasons_for_draft(audit: HiringAudit) -> list[str]:
    reasons = []
    if audit.missing:
        reasons.append(f"Missing: the {join_words([_ITEM_NAMES[name] for name in audit.missing])}.")
    if statuses := list_unclear_statuses(audit):
        reasons.append(f"Counted as not selected, though not confirmed as refusals: {statuses}.")
    for effect in audit.blank_effects:
        reasons.append(f"Not settled: what a blank means. {describe_blank_effect(audit, effect)}")
    for column in audit.values:
        if column.needs_mapping:
            reasons.append(describe_unsettled_values(column))
    # The reason may concern only people whom the summary leaves out.
    return reasons or ["The auditor's findings say what is not yet settled."]


def _overview(audit: HiringAudit) -> Iterator[Words]:
    """Yield the bullets that define the summary's terms and give each assessment's lowest ratio."""
    yield (
        "An impact ratio is a category's rate over the highest rate in its table, so 1 is level "
        "with the highest. That category is called the reference. The law sets no pass mark."
    )
    if any(not row.may_be_reference for table in audit.tables for row in table.categories):
        yield (
            "Only a category of the federal EEO-1 report can be the reference. Any other is "
            "compared with it, so its ratio may be above 1."
        )
    if audit.left_out_of_summary:
        explanation = (
            f"The results of {count_people(audit.left_out_of_summary)} are withheld: they are in "
            f"groups of fewer than {public_minimum(audit.hide_below)} that the law does not ask "
            "for. They are left out of the law's categories too, so that no subtraction gives them."
        )
        yield Span("Withheld. ", "strong"), explanation
    yield (
        "A rate that rests on few people can move far by chance. A category is called tiny here if "
        f"it has under 2% of those assessed, or fewer than {MIN_PEOPLE} people. The rest are the "
        "larger categories."
    )
    if tables := [table for table in audit.tables if table.without_tiny_reference]:
        if len(audit.assessments) == 1:
            fact = f"The highest rate is that of {list_references(audit, tables)}."
        else:
            fact = (
                f"In {counted(len(tables), 'table')}, the highest rate is that of a tiny category."
            )
        consequence = (
            "One person's result could move all those ratios, so they are also shown without it."
        )
        yield Span("Tiny reference. ", "strong"), f"{fact} {consequence}"
    for assessment in audit.assessments:
        title = assessment_title(audit, assessment)
        yield Span(f"{title}. ", "strong"), _lowest_ratio_sentence(audit, assessment)


def _lowest_ratio_sentence(audit: HiringAudit, assessment: Assessment) -> str:
    """Return the lowest ratio among the larger categories of each of an assessment's tables.

    If the audit has several assessments, only the lowest of the three is given.
    """
    tables = audit.tables_of(assessment)
    if all(table.undefined for table in tables):
        return f"There are no impact ratios: {tables[0].undefined}."
    lowest: list[tuple[ImpactTable, Category]] = []
    for table in tables:
        compared = [row for row in table.categories if row.impact_ratio is not None]
        larger = [row for row in compared if not row.is_tiny]
        if len(larger) >= 2:
            lowest.append((table, min(larger, key=lambda row: row.impact_ratio or 0)))
    if not lowest:
        return "Too few categories are large enough to name here."
    if len(audit.assessments) > 1:
        lowest = [min(lowest, key=lambda pair: pair[1].impact_ratio or 0)]

    ratios = join_words([_ratio_phrase(audit, table, row) for table, row in lowest])
    if audit.hide_below and any(row.withheld for table in tables for row in table.categories):
        return f"Of the larger categories that are shown, the lowest ratio is {ratios}."
    return f"Of the larger categories, the lowest ratio is {ratios}."


def _ratio_phrase(audit: HiringAudit, table: ImpactTable, category: Category) -> str:
    phrase = f"{format_ratio(category.impact_ratio)} for {category_people(audit, category.key)}"
    if table.without_tiny_reference:
        other_ratio = table.without_tiny_reference.category(category.key).impact_ratio
        if other_ratio is not None:
            return f"{phrase} ({format_ratio(other_ratio)} without the tiny reference)"
    return phrase


# The audit and its data.


def disclosed_items(audit: HiringAudit) -> dict[str, Words]:
    """Return the items that the summary discloses, by their labels. A missing one is flagged."""
    items: dict[str, Words] = {}
    for field, name in _ITEM_NAMES.items():
        if field in audit.missing:
            items[capitalised(name)] = Span("Missing", "flag")
        elif text := getattr(audit.summary, field):
            items[capitalised(name)] = format_iso_date(text) if field in _DATE_ITEMS else text
    items["People in the data"] = join_sentences(describe_people(audit))
    items["People in an unknown category"] = join_sentences(describe_unknowns(audit))
    return items


def describe_people(audit: HiringAudit) -> Iterator[str]:
    """Yield sentences on how many people the data has, and which rows were filtered out."""
    yield f"The data has {count_applicants(audit, audit.people.read)}."
    if audit.where:
        conditions = describe_conditions(audit.where.tests)
        removed = counted(audit.where.rows_removed, "row")
        yield f"Only rows where {conditions} were kept, which removed {removed}."


def describe_unknowns(audit: HiringAudit) -> Iterator[str]:
    """Yield sentences on the people of unknown category, whose number the rule asks for.

    All the counts are of the largest assessment, so that they add up.
    """
    largest = audit.largest
    by_sex, by_race, either = (table.unknown for table in audit.tables_of(largest))
    both = by_sex + by_race - either
    yield (
        f"{format_count(either)} of the {format_count(largest.assessed)} assessed have an unknown "
        f"sex or an unknown race or ethnicity: {format_count(by_sex)} for sex, and "
        f"{format_count(by_race)} for race or ethnicity, with {format_count(both)} in both counts."
    )
    for column in audit.values:
        values = []
        for value, people in column.unknown_assessed.items():
            if people:
                name = listing([value]) if value else "a blank"
                values.append(f"{name} ({format_count(people)})")
        if not values:
            continue
        if column.column == audit.sex:
            yield f"Taken as unknown sex: {join_words(values)}."
        elif column.column == audit.race:
            yield f"Taken as unknown race or ethnicity: {join_words(values)}."
        else:
            yield f"No answer on ethnicity, so counted by race alone: {join_words(values)}."
    if _leaves_people_out(audit):
        yield "These counts do not include those whose results are withheld."
    if len({assessment.assessed for assessment in audit.assessments}) > 1:
        title = assessment_title(audit, largest)
        yield f"Each table gives its own count. These are where most were assessed ({title})."


def _leaves_people_out(audit: HiringAudit) -> bool:
    """Return whether this is a public version that lacks some people, and not the full audit."""
    return audit.left_out_of_summary > 0 and audit.public is None


# The tables.


def _table_blocks(audit: HiringAudit, assessment: Assessment, table: ImpactTable) -> Blocks:
    if table.categories:
        rows = [
            TextRow([category_name(audit, category.key), *figure_cells(table, category)])
            for category in table.categories
        ]
        yield TextTable(["category", *figure_headers(assessment)], rows)
    notes = [*footnotes(audit, table), *tiny_reference_notes(audit, table)]
    yield Paragraph(Span(join_sentences(notes), "soft"))


def figure_headers(assessment: Assessment) -> list[str]:
    """Return the headers of `figure_cells`, in the rule's terms."""
    if assessment.kind == "median":
        count, rate = f"{better_side(assessment)} the median", "scoring rate"
    elif assessment.kind == "class":
        count, rate = "in the class", "selection rate"
    else:
        count, rate = "selected", "selection rate"
    return ["applicants", count, rate, "impact ratio", "without tiny reference"]


def figure_cells(table: ImpactTable, category: Category) -> list[Words]:
    """Return a row's applicants, selected, rate, ratio, and ratio without a tiny reference."""
    if category.withheld:
        return ["withheld", "", "", "", ""]
    ratio = format_ratio(category.impact_ratio)
    if not ratio:
        ratio = "undefined" if category.excluded == table.undefined else "excluded"
    other_ratio = ""
    if table.without_tiny_reference:
        recompared = table.without_tiny_reference.category(category.key)
        other_ratio = format_ratio(recompared.impact_ratio) or "–"
    return [
        format_count(category.applicants),
        format_count(category.selected),
        format_percent(category.rate),
        ratio,
        other_ratio,
    ]


def footnotes(audit: HiringAudit, table: ImpactTable) -> Iterator[str]:
    """Yield sentences on who is missing from a table, and why any row has no ratio."""
    is_intersection = len(table.attributes) > 1
    traits = "sex, race or ethnicity" if is_intersection else table_name(audit, table.attributes)
    yield f"Not in this table: {count_people(table.unknown)} of unknown {traits}."
    if any(row.withheld for row in table.categories):
        yield "A row is withheld where it would reveal the results of too few people."
    for reason in dict.fromkeys(row.excluded for row in table.categories if not row.withheld):
        if reason and reason != table.undefined:
            yield f"Excluded from the ratios: each category that has {reason}."
    if table.undefined:
        yield f"There are no impact ratios: {table.undefined}."


def tiny_reference_notes(audit: HiringAudit, table: ImpactTable) -> Iterator[str]:
    """Yield sentences on a table's reference if it is tiny, and on its replacement."""
    if table.reference:
        reference = table.category(table.reference)
        if reference.is_tiny:
            name, size = category_name(audit, reference.key), count_people(reference.applicants)
            yield f"The reference, {name}, has only {size}."
    without_tiny = table.without_tiny_reference
    if without_tiny is None:
        return
    if without_tiny.reference:
        name = category_name(audit, without_tiny.reference)
        yield f"Without it and any like it, the reference is {name}."
        if without_tiny.category(without_tiny.reference).is_tiny:
            yield (
                f"That is tiny too: fewer than two categories here have {MIN_PEOPLE} people, so "
                "only those under 2% are set aside."
            )
    yield explain_dashes([table])


def explain_dashes(tables: Sequence[ImpactTable]) -> str:
    """Return a sentence on what a dash means in these tables, or "" if they have none."""
    affected = [table for table in tables if table.without_tiny_reference]
    if not affected:
        return ""
    if any(table.for_findings.undefined for table in affected):
        return "A dash (–) means that there is no ratio without the tiny reference."
    if any(row.excluded and not row.withheld for table in affected for row in table.categories):
        return (
            "A dash (–) marks a tiny category that is set aside for its higher rate, or is "
            "excluded."
        )
    return "A dash (–) marks a tiny category that is set aside for its higher rate."


# The method.


def describe_method(audit: HiringAudit) -> Iterator[str]:
    """Yield the paragraphs on the method, including the choices that the rule leaves open."""
    yield from _describe_rates(audit)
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
    yield from _describe_suppression(audit)
    yield from _describe_categories(audit)
    yield f"Computed by fairsect {VERSION}. {NO_LEGAL_ADVICE}"


def _describe_rates(audit: HiringAudit) -> Iterator[str]:
    kinds = {assessment.kind for assessment in audit.assessments}
    if kinds - {"median"}:
        yield "A selection rate is those of a category who were selected, over those assessed."
    # All the scores of one audit have the same direction.
    if scores := [assessment for assessment in audit.assessments if assessment.kind == "median"]:
        yield (
            f"A scoring rate is the share of a category that scored {better_side(scores[0])} the "
            "median of everyone with a score, including those of an unknown category."
        )
        if scores[0].lower_is_better:
            yield (
                "A lower score is better here, so below the median stands for the rule's above it."
            )
    if audit.leave_out_blanks and any(item.no_result != 0 for item in audit.assessments):
        yield "The auditor states that those with no result or score were not assessed."
    if "funnel" in kinds:
        yield (
            "A stage's rate is of those who reached it. For all the stages together, it is those "
            "who passed the last, over everyone with a final result."
        )


def _describe_suppression(audit: HiringAudit) -> Iterator[str]:
    if _leaves_people_out(audit):
        minimum = public_minimum(audit.hide_below)
        yield (
            "A combination of sex and race or ethnicity that is outside EEO-1 is withheld where "
            f"fewer than {minimum} people were assessed, and at any later stage. Its people count "
            "in no EEO-1 category's row. They count in their own category's row only where "
            f"together they are {minimum} or more."
        )
        if any(assessment.kind == "median" for assessment in audit.assessments):
            yield "Those who count in no row are left out of the median too."
    if audit.hide_below:
        yield (
            f"The figures of any category of fewer than {count_people(audit.hide_below)} are "
            "withheld at the auditor's request. So that no ratio changes, the people of a withheld "
            "EEO-1 category still count in the other tables. So other rows are withheld too, where "
            "subtraction would give the results of so few."
        )


def _describe_categories(audit: HiringAudit) -> Iterator[str]:
    """Yield sentences on how the export's values were turned into categories."""
    if audit.map:
        renamings = join_words([_renaming_phrase(renaming) for renaming in audit.map])
        yield f"Renamed before anything else: {renamings}."
    for column in audit.values:
        if phrases := _spelling_phrases(audit, column):
            yield f"Read in {column.column}: {'; '.join(phrases)}."
        if column.ticked:
            yield SEVERAL_RACES_RULE
        if column.outside_eeo1:
            yield (
                "Not among the categories of the federal EEO-1 report, and kept as categories of "
                f"{column.column}: {listing(column.outside_eeo1, 20)}."
            )
    if audit.ethnicity:
        yield (
            f"Anyone who is Hispanic or Latino by {audit.ethnicity} is in that category, whatever "
            "their race. Everyone else goes by their race."
        )


def _spelling_phrases(audit: HiringAudit, column: CategoryValues) -> list[str]:
    """Return a phrase such as "'F' as 'Female'" for each category with unofficial spellings."""
    key_by_spelling: dict[str, str] = {}
    for table in audit.tables:
        for row in table.categories:
            if key := row.key.get(column.column):
                key_by_spelling[key] = key
    key_by_spelling.update(column.merged)

    spellings_by_name: dict[str, list[str]] = {}
    for spelling, key in key_by_spelling.items():
        name = official_name(audit, column.column, key)
        if spelling != name:
            spellings_by_name.setdefault(name, []).append(spelling)
    return [
        f"{listing(spellings)} as {listing([name])}"
        for name, spellings in spellings_by_name.items()
    ]


def _renaming_phrase(renaming: str) -> str:
    """Return "'1' in sex as 'Male'" for the option value "sex:1=Male"."""
    column_and_old, new = split_renaming(renaming)
    column, _, old = column_and_old.partition(":")
    new_name = listing([new]) if new else "unknown"
    return f"{listing([old])} in {column} as {new_name}"
