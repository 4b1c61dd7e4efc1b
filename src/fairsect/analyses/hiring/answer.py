"""Word the auditor's answer: a headline, followed by labelled key points.

findings.py has already decided the conclusion. The headline states its verdict, with any caveat
that limits it. The key points then give, in this order: what is unsettled in the data, the gaps
that were found, what the audit does not cover, and what to check before publishing the summary.
"""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairsect._core.errors import as_flag
from fairsect._core.subgroups import describe
from fairsect._core.text import counted, listing, number_text, snap_to_decimal
from fairsect.analyses.hiring import findings
from fairsect.analyses.hiring.findings import Disparity, HiringConclusion, Verdict
from fairsect.analyses.hiring.phrases import (
    READING_NAMES,
    assessment_name,
    category_name,
    category_people,
    describe_blank_effect,
    describe_unsettled_values,
    format_ratio,
    list_references,
    outcome_phrase,
    p_value_phrase,
    table_name,
)
from fairsect.analyses.hiring.results import (
    FLAGGED_READINGS,
    Assessment,
    Category,
    HiringAudit,
    ImpactTable,
    JobComparison,
)
from fairsect.auditing.impact import is_below_four_fifths
from fairsect.options.declarations import PAGE_HIDE_BELOW
from fairsect.render.answer import Answer, KeyPoint, capitalised, join_sentences, sentence
from fairsect.render.notation import (
    count_people,
    format_count,
    format_number,
    format_percent,
    join_words,
)
from fairsect.render.outline import RenderOptions
from fairsect.reporting.sentences import ratio_as_percent

MAX_NAMES_IN_HEADLINE = 3
MAX_VALUES_OUTSIDE_EEO1 = 10


def hiring_answer(audit: HiringAudit, options: RenderOptions) -> Answer:
    """Return the answer that opens the auditor's report."""
    conclusion = findings.conclude(audit)
    assessment = conclusion.assessment
    if options.name_limit:  # EEO-1's names are long, so a sentence lists half as many as usual.
        options = replace(options, name_limit=options.name_limit // 2)
    points = [
        *_blanks_point(audit),
        *_tied_median_points(audit),
        *_outside_eeo1_point(audit, assessment, options),
        *_unmapped_values_points(audit),
        *_tiny_reference_point(audit, assessment),
        *_disparity_points(audit, assessment, options),
        *_other_assessments_point(audit, assessment),
        *_unknown_category_point(audit, options),
        *_within_jobs_point(audit, assessment, options),
    ]
    if not conclusion.is_alarming:
        points += _limitation_points(audit, conclusion, options)
    points += _publication_points(audit, options)
    headline = _headline(audit, conclusion, replace(options, name_limit=MAX_NAMES_IN_HEADLINE))
    return Answer(headline, points, tone="alert" if conclusion.is_alarming else None)


# The headline.


def _headline(audit: HiringAudit, conclusion: HiringConclusion, options: RenderOptions) -> str:
    """Return the verdict with its caveats.

    Evidence of adverse impact always comes first. Any other verdict could be mistaken for an
    all-clear, so whatever is unsettled comes before it.
    """
    verdict = list(_verdict_sentences(audit, conclusion, options))
    blanks = ""
    if conclusion.blank_effect:
        blanks = describe_blank_effect(audit, conclusion.blank_effect)
    if conclusion.is_alarming:
        return join_sentences([*verdict, blanks])

    sentences = []
    if blanks:
        sentences += ["Blanks could change a finding.", blanks, "What follows leaves them out."]
    if conclusion.unsettled_reference:
        sentences.append(
            f"There is no full answer yet: {listing([conclusion.unsettled_reference])} cannot be "
            "the reference until its category is named, so a gap to it would be missed."
        )
    # Once the value is named, a clear gap would remain, but the absence of a gap might not.
    if conclusion.clear_lead or not conclusion.unsettled_reference:
        sentences += verdict
    if conclusion.lowest_bound_table:
        sentences.append(_lowest_ratio_sentence(audit, conclusion.lowest_bound_table))
    return join_sentences(sentences)


def _verdict_sentences(
    audit: HiringAudit, conclusion: HiringConclusion, options: RenderOptions
) -> Iterator[str]:
    verdict = conclusion.verdict
    if verdict is Verdict.ADVERSE_IN_SOME_JOBS:
        jobs = _list_adverse_jobs(audit, conclusion.assessment, options)
        yield f"There is evidence of adverse impact in some jobs: {jobs}."
    elif verdict is Verdict.UNDEFINED:
        by_sex, _, _ = audit.tables_of(findings.favourable_assessments(audit)[0])
        if all(table.undefined for table in audit.tables):
            yield f"There are no impact ratios: {by_sex.undefined}."
        else:  # Only a class that sounds like a harm has ratios.
            yield f"There are no impact ratios in “{by_sex.assessment}”: {by_sex.undefined}."
    elif conclusion.clear_lead and verdict is not Verdict.ONLY_AGAINST_TINY:
        yield from _clear_gap_sentences(audit, verdict, conclusion.clear_lead)
    else:
        yield from _no_clear_gap_sentences(audit, conclusion, options)
        yield from _against_tiny_sentences(audit, conclusion.against_tiny)


def _clear_gap_sentences(audit: HiringAudit, verdict: Verdict, lead: Disparity) -> Iterator[str]:
    """Yield the sentences for a verdict that rests on a Bonferroni-significant gap."""
    comparison = _comparison(audit, lead)
    if isinstance(lead.category, JobComparison) and verdict is not Verdict.ADVERSE_WITHIN_JOBS:
        comparison = f"{comparison} for the same jobs"

    if lead.assessment.kind == "class":
        # A class may not be a benefit, so its gap is not called adverse impact.
        yield sentence(comparison)
        if lead.is_clear_and_below:
            yield "That is below four-fifths and significant."
        else:
            yield "That is significant, but not below four-fifths."
    elif verdict is Verdict.ADVERSE_IMPACT:
        yield f"There is evidence of adverse impact: {comparison}."
    elif verdict is Verdict.ADVERSE_WITHIN_JOBS:
        yield f"There is evidence of adverse impact within the same jobs: {comparison}."
    elif verdict is Verdict.SIGNIFICANT_GAP:
        yield f"A gap is significant, though not below four-fifths: {comparison}."
    else:  # Verdict.NOT_WITHIN_JOBS
        yield sentence(comparison, "but within the same jobs no such gap is clear")
        within_jobs = findings.disparities_within_jobs(audit, lead.assessment)
        if any(gap.is_flagged and gap.category.key == lead.category.key for gap in within_jobs):
            yield "The customary uncorrected test still flags it there."
        if findings.jobs_with_adverse_impact(audit, lead.assessment):
            yield "Some jobs show adverse impact by themselves."

    clear_gap, ratio = lead.category.clear_gap, lead.category.impact_ratio
    if clear_gap and clear_gap.against != lead.reference and ratio is not None:
        yield (
            f"Against the reference, {category_people(audit, lead.reference)}, their ratio is "
            f"{format_ratio(ratio)}, but that comparison is less certain."
        )


def _no_clear_gap_sentences(
    audit: HiringAudit, conclusion: HiringConclusion, options: RenderOptions
) -> Iterator[str]:
    """Yield the sentences for a verdict with no clear gap, once tiny references are set aside."""
    verdict, lead = conclusion.verdict, conclusion.lead
    if verdict is Verdict.FLAGGED_UNCORRECTED:
        # This sentence denies only clear gaps, so only a clear gap would contradict it.
        needs_qualifier = any(gap.is_clear for gap in conclusion.against_tiny)
    else:
        needs_qualifier = bool(conclusion.against_tiny)
    qualifier = "tiny references aside" if needs_qualifier else ""

    if verdict is Verdict.FLAGGED_UNCORRECTED:
        yield sentence(qualifier, "no gap is more than chance explains among this many categories")
        yield _uncorrected_flags_sentence(audit, conclusion.assessment, options)
    elif verdict is Verdict.TOO_FEW_TO_TELL and lead and isinstance(lead.category, Category):
        yield sentence(
            qualifier,
            "no gap is significant, but for some there are too few people to tell: "
            f"{_comparison(audit, lead)}",
        )
        yield f"That rests on {count_people(lead.category.applicants)}."
    else:
        rows = [row for table in audit.tables for row in table.categories]
        if any(row.withheld for row in rows):
            subject = "no category whose ratio is shown"
        elif any(table.undefined for table in audit.tables) or any(row.excluded for row in rows):
            subject = "no category that could be compared"
        else:
            subject = "no category"
        yield sentence(
            qualifier, f"{subject} is below four-fifths of the reference, or significantly below it"
        )


def _uncorrected_flags_sentence(
    audit: HiringAudit, leading: Assessment, options: RenderOptions
) -> str:
    others = [other for other in findings.favourable_assessments(audit) if other is not leading]
    flagged = options.listed(_flagged_people(audit, leading))
    if others:
        flagged = f"{flagged} ({assessment_name(audit, leading)})"
    if any(_flagged_people(audit, other) for other in others):
        flagged = f"{flagged}, and more in other assessments"
    return f"The customary uncorrected test flags {flagged}, which an agency may still raise."


def _flagged_people(audit: HiringAudit, assessment: Assessment) -> list[str]:
    """Name the categories that the uncorrected test flags, overall or within jobs."""
    gaps = [
        *findings.overall_disparities(audit, assessment),
        *findings.disparities_within_jobs(audit, assessment),
    ]
    names = [category_people(audit, gap.category.key) for gap in gaps if gap.is_flagged]
    return list(dict.fromkeys(names))


def _against_tiny_sentences(audit: HiringAudit, gaps: Sequence[Disparity]) -> Iterator[str]:
    """Yield what the rule's own ratios show in the tables whose reference is tiny."""
    n_below = sum(is_below_four_fifths(gap.category.impact_ratio or 0) for gap in gaps)
    if n_below:
        n_significant = sum(gap.is_flagged_and_below for gap in gaps)
        verb = "is" if n_below == 1 else "are"
        yield (
            f"Against a tiny reference, {n_below:,} of the rule's own ratios {verb} below "
            f"four-fifths ({n_significant or 'none'} significantly)."
        )
    if clear := [gap for gap in gaps if gap.is_clear]:
        lead = next((gap for gap in clear if gap.is_clear_and_below), clear[0])
        comparison = _comparison(audit, lead)
        if lead.is_clear_and_below and lead.assessment.kind != "class":
            yield f"Tiny as the reference is, there is evidence of adverse impact: {comparison}."
        else:
            yield f"Tiny as the reference is, there is a clear gap: {comparison}."


def _lowest_ratio_sentence(audit: HiringAudit, table: ImpactTable) -> str:
    # The bound is rounded down, so that the sentence never rules out more than the data does.
    lowest = math.floor(100 * (table.ratio_allowed or 0)) / 100
    place = f"by {table_name(audit, table.attributes)}"
    if len(audit.assessments) > 1:
        place = f"{place}, in “{table.assessment}”"
    return (
        f"Among the larger categories, a true ratio as low as {lowest:.2f} remains possible "
        f"({place})."
    )


def _comparison(audit: HiringAudit, gap: Disparity) -> str:
    """Return a clause such as "Female applicants were selected 70% as often as Male applicants"."""
    clear_gap = gap.category.clear_gap
    lower = category_people(audit, gap.category.key)
    higher = category_people(audit, clear_gap.against if clear_gap else gap.reference)
    percent = ratio_as_percent((clear_gap or gap.category).impact_ratio)
    return f"{lower} {outcome_phrase(audit, gap.assessment)} {percent} as often as {higher}"


# Key points on what is unsettled in the data.


def _blanks_point(audit: HiringAudit) -> Iterator[KeyPoint]:
    """Yield how to settle the blanks that could change a finding."""
    affected = [audit.assessment(effect.assessment) for effect in audit.blank_effects]
    if not affected:
        return
    columns = list(dict.fromkeys(f"“{item.column or item.name}”" for item in affected))
    sentences = [f"The summary is a draft until those in {join_words(columns)} are settled."]
    if any(item.is_of_scores for item in affected):
        sentences.append("Give anyone who was rejected without a score the worst score.")
    if any(item.kind in ("decision", "stage") and not item.is_of_scores for item in affected):
        sentences.append("If a blank result means not selected, add --not-selected ''.")
    sentences.append("If those people were never assessed, add --leave-out-blanks.")
    yield KeyPoint("Blanks", join_sentences(sentences))


def _tied_median_points(audit: HiringAudit) -> Iterator[KeyPoint]:
    """Suggest a pass mark for a score whose median is its best value, which nobody can beat."""
    with_pass_mark = {item.column for item in audit.assessments if item.pass_mark is not None}
    for score in audit.assessments:
        if score.median is not None and score.selected == 0 and score.column not in with_pass_mark:
            yield KeyPoint(
                "Not compared",
                f"Half or more have the best score in “{score.column}”, so the median hides any "
                "gap. To compare them with anyone who has a worse one, add --threshold "
                f"{number_text(snap_to_decimal(score.median))}.",
            )


def _outside_eeo1_point(
    audit: HiringAudit, assessment: Assessment, options: RenderOptions
) -> Iterator[KeyPoint]:
    """List the categories outside EEO-1, for the auditor to check.

    An unrecognised way of declining to answer would otherwise be published as a category.
    """
    by_sex, by_race, _ = audit.tables_of(audit.largest)
    rows = [*by_sex.categories, *by_race.categories]
    sizes = {item: row.applicants for row in rows for item in row.key.items()}
    longer_lists = options
    if options.name_limit:
        longer_lists = replace(options, name_limit=MAX_VALUES_OUTSIDE_EEO1)

    columns = []
    for column in audit.values:
        if not (column.outside_eeo1 and column.has_eeo1):
            continue
        names = []
        for value in column.outside_eeo1:
            size = sizes.get((column.column, value))
            names.append(f"{listing([value])} ({count_people(size)})" if size else listing([value]))
        columns.append(f"{longer_lists.listed(names, ', ')} in {column.column}")
    if not columns:
        return

    sentences = [
        f"{'; '.join(columns)}.",
        "Each is a category of its own, unless --unknown or --map names it, but never the "
        "reference.",
    ]
    if above := findings.above_the_reference(audit, assessment):
        sentences.append(
            f"Significantly above the reference: {_list_ratios(audit, above, options)}."
        )
    yield KeyPoint("Not in EEO-1", join_sentences(sentences))


def _unmapped_values_points(audit: HiringAudit) -> Iterator[KeyPoint]:
    """Yield how to settle each column whose values keep the summary a draft."""
    for column in audit.values:
        if not column.needs_mapping:
            continue
        sentences = [describe_unsettled_values(column)]
        if column.unsettled:
            category = "Female" if column.column == audit.sex else "Asian"
            example = shlex.quote(f"{column.column}:VALUE={category}")
            sentences.append(
                f"The summary is a draft until --map gives each its category, as in "
                f"--map {example}, or --unknown names it."
            )
        if column.unsettled and column.has_eeo1:
            sentences.append("Map any that is truly outside EEO-1 to Other, or to a fuller name.")
        yield KeyPoint("Unnamed categories", join_sentences(sentences))


# Key points on the gaps that were found.


def _tiny_reference_point(audit: HiringAudit, assessment: Assessment) -> Iterator[KeyPoint]:
    """Explain why the findings use a different reference from the rule's tables."""
    affected = [table for table in audit.tables if table.without_tiny_reference]
    tables = [table for table in affected if table.assessment == assessment.name]
    if tables:
        references = [table.for_findings.reference for table in tables]
        names = [category_name(audit, key) for key in references if key]
        if names:
            consequence = f"So these findings compare with {join_words(names)} instead."
        else:
            consequence = "Nobody was selected in a larger category that could be the reference."
        yield KeyPoint(
            "Tiny reference",
            "The rule compares with the highest rate, which here rests on few people: "
            f"{list_references(audit, tables)}. {consequence}",
        )
    elif affected:
        yield KeyPoint(
            "Tiny reference",
            f"In {counted(len(affected), 'table')} of other assessments, the highest rate rests on "
            "few people. So their findings compare with the highest of the larger categories "
            "instead.",
        )


def _disparity_points(
    audit: HiringAudit, assessment: Assessment, options: RenderOptions
) -> Iterator[KeyPoint]:
    """List an assessment's disparities by reading, and then its tables that have no ratios."""
    gaps = findings.overall_disparities(audit, assessment)
    for reading, name in READING_NAMES.items():
        if rows := [gap.category for gap in gaps if gap.category.reading == reading]:
            ratios = f"{_list_ratios(audit, rows, options)}."
            yield KeyPoint(capitalised(name), join_sentences([ratios, _shortfall_sentence(rows)]))
    if unflagged := _unflagged_clear_gaps_sentence(audit, gaps, options):
        yield KeyPoint("More than chance", unflagged)
    for table in audit.tables_of(assessment):
        # If every table has the same reason, the headline has given it.
        if table.undefined and any(other.undefined != table.undefined for other in audit.tables):
            label = f"No ratios by {table_name(audit, table.attributes)}"
            yield KeyPoint(label, sentence(table.undefined))
    if assessment.kind == "class":
        yield KeyPoint("Classes", "A lower rate harms people only where the class is a good one.")


def _shortfall_sentence(rows: Sequence[Category | JobComparison]) -> str:
    """Return the shortfall of the first row, or "" if it is not flagged or rounds to nobody."""
    first = rows[0]
    if not isinstance(first, Category) or not first.is_flagged:
        return ""
    shortfall = round(first.shortfall or 0)
    if not shortfall:
        return ""
    whose = "The first's" if len(rows) > 1 else "Its"
    return f"{whose} shortfall is {count_people(shortfall)} ({p_value_phrase(first.p_value or 0)})."


def _unflagged_clear_gaps_sentence(
    audit: HiringAudit, gaps: Sequence[Disparity], options: RenderOptions
) -> str:
    """List the clear gaps that the customary test against the reference misses, or return ""."""
    ratios = []
    for gap in gaps:
        clear_gap = gap.category.clear_gap
        if clear_gap and not gap.is_flagged:
            lower = category_name(audit, gap.category.key)
            higher = category_name(audit, clear_gap.against)
            ratios.append(f"{lower} {format_ratio(clear_gap.impact_ratio)} of {higher}")
    if not ratios:
        return ""
    return f"Clearly below a category other than the reference: {options.listed(ratios)}."


def _other_assessments_point(audit: HiringAudit, leading: Assessment) -> Iterator[KeyPoint]:
    """Name the other assessments that have a significant ratio below four-fifths."""
    clear, flagged_only = [], []
    for assessment in findings.favourable_assessments(audit):
        if assessment is leading:
            continue
        gaps = findings.overall_disparities(audit, assessment)
        if any(gap.is_clear_and_below for gap in gaps):
            clear.append(f"“{assessment.name}”")
        elif any(gap.is_flagged_and_below for gap in gaps):
            flagged_only.append(f"“{assessment.name}”")

    sentences = []
    if clear:
        sentences.append(f"Some are below four-fifths and significant in {join_words(clear)}.")
    if clear and flagged_only:
        sentences.append(f"In {join_words(flagged_only)} some are too, but that may be chance.")
    elif flagged_only:
        sentences.append(
            f"In {join_words(flagged_only)} some are below four-fifths and significant, but that "
            "may be chance."
        )
    if sentences:
        yield KeyPoint("Elsewhere", join_sentences(sentences))


def _unknown_category_point(audit: HiringAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    """Warn if the people of unknown sex or race were selected much less often than the rest."""
    comparisons = [
        _unknown_comparison(audit, assessment, table)
        for assessment in findings.favourable_assessments(audit)
        for table in audit.tables_of(assessment)
        if table.unknown_is_lower
    ]
    if comparisons:
        yield KeyPoint(
            "Unknown categories",
            f"{sentence(options.listed(comparisons))} No ratio counts them under their true "
            "category, so a gap could be hidden. Check why those values are missing.",
        )


def _unknown_comparison(audit: HiringAudit, assessment: Assessment, table: ImpactTable) -> str:
    comparison = (
        f"people of unknown {table_name(audit, table.attributes)} "
        f"{outcome_phrase(audit, assessment)} significantly less often than the rest"
    )
    # The rates would reveal withheld rows by subtraction, or would be those of too few people.
    if assessment.selected is None or table.unknown < (audit.hide_below or 0):
        return comparison
    known_selected = sum(row.selected or 0 for row in table.categories)
    known_people = sum(row.applicants or 0 for row in table.categories)
    known_rate = format_percent(known_selected / known_people)
    unknown_rate = format_percent((assessment.selected - known_selected) / table.unknown)
    return f"{comparison} ({unknown_rate} of {format_count(table.unknown)}, against {known_rate})"


def _within_jobs_point(
    audit: HiringAudit, assessment: Assessment, options: RenderOptions
) -> Iterator[KeyPoint]:
    """Summarise an assessment's Mantel–Haenszel analyses."""
    analyses = findings.across_jobs_of(audit, assessment)
    if not analyses or all(table.undefined for table in audit.tables_of(assessment)):
        return
    if all(analysis.undefined for analysis in analyses):
        sentences = [f"There is no answer: {analyses[0].undefined}."]
    else:
        sentences = _gaps_within_jobs_sentences(audit, assessment, options)
    comparisons = [comparison for analysis in analyses for comparison in analysis.categories]
    if varying := [category_name(audit, row.key) for row in comparisons if row.jobs_differ]:
        sentences.append(f"The gap differs by job for {options.listed(varying)}.")
    if jobs := _list_adverse_jobs(audit, assessment, options):
        sentences.append(f"Some jobs show adverse impact by themselves: {jobs}.")
    yield KeyPoint("Within the same jobs", join_sentences(sentences))


def _gaps_within_jobs_sentences(
    audit: HiringAudit, assessment: Assessment, options: RenderOptions
) -> list[str]:
    gaps = findings.disparities_within_jobs(audit, assessment)
    sentences = []
    for reading in FLAGGED_READINGS:
        if rows := [gap.category for gap in gaps if gap.category.reading == reading]:
            name = capitalised(READING_NAMES[reading])
            sentences.append(f"{name}: {_list_ratios(audit, rows, options)}.")
    if unflagged := _unflagged_clear_gaps_sentence(audit, gaps, options):
        sentences.append(unflagged)
    if sentences:
        return sentences

    sentences.append("No category is significantly below the reference.")
    lowest = findings.lowest_possible_odds_ratio(audit, assessment)
    if lowest is not None:
        sentences.append(
            f"For the larger ones, odds ratios as low as {format_number(lowest)} remain possible."
        )
    return sentences


def _list_ratios(
    audit: HiringAudit, rows: Sequence[Category | JobComparison], options: RenderOptions
) -> str:
    return options.listed(
        [f"{category_name(audit, row.key)} {format_ratio(row.impact_ratio)}" for row in rows]
    )


def _list_adverse_jobs(audit: HiringAudit, assessment: Assessment, options: RenderOptions) -> str:
    jobs = findings.jobs_with_adverse_impact(audit, assessment)
    return options.listed([describe([job]) for job in jobs])


# Key points on the audit's limits, and on publishing the summary.


def _limitation_points(
    audit: HiringAudit, conclusion: HiringConclusion, options: RenderOptions
) -> Iterator[KeyPoint]:
    """Yield whom the headline's lower bound does not cover, and what the audit did not check."""
    assessment = conclusion.assessment
    by_sex, by_race, by_both = audit.tables_of(assessment)
    uncovered = []
    if rows := findings.uncovered_categories(by_sex) + findings.uncovered_categories(by_race):
        names = [
            f"{category_name(audit, row.key)} ({format_count(row.applicants)})" for row in rows
        ]
        uncovered.append(options.listed(names))
    if rows := findings.uncovered_categories(by_both):
        uncovered.append(f"{counted(len(rows), 'combination')} of sex and race or ethnicity")
    if by_both.unknown:
        uncovered.append(f"{count_people(by_both.unknown)} of an unknown category")
    if assessment.no_result is None:
        uncovered.append("anyone with no result")
    elif assessment.no_result:
        uncovered.append(f"{count_people(assessment.no_result)} with no result")
    if uncovered and conclusion.lowest_bound_table:
        yield KeyPoint("Not covered", f"That bound says nothing of {'; '.join(uncovered)}.")

    unchecked = ["age, disability and other traits", "whether the tool suits the job"]
    if not audit.job:
        unchecked.insert(0, f"gaps within single jobs{options.hint('--job')}")
    yield KeyPoint("Not checked", sentence("; ".join(unchecked)))


def _publication_points(audit: HiringAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    """Yield what the auditor should know before publishing the summary."""
    names = []
    for assessment, row in findings.identifiable_categories(audit, PAGE_HIDE_BELOW):
        name = category_name(audit, row.key)
        if assessment == audit.largest.name:
            names.append(f"{name} ({row.applicants})")
        else:
            names.append(f"{name} ({row.applicants} in “{assessment}”)")
    if names:
        yield KeyPoint(
            "Could identify someone",
            f"Some of the summary's rows have under {PAGE_HIDE_BELOW} people: "
            f"{options.listed(names)}.",
        )
    if audit.left_out_of_summary:
        yield KeyPoint(
            "Left out of the summary",
            f"{count_people(audit.left_out_of_summary)} in small groups outside EEO-1, whose "
            "results it would reveal. Everyone counts here, so its figures can differ from these.",
        )
    if any(row.withheld for table in audit.tables for row in table.categories):
        yield KeyPoint(
            "Withheld",
            "The rule asks for every EEO-1 category's figures. Beside the small ones, any row is "
            "withheld whose subtraction would give their results.",
        )
    if audit.missing:
        flags = join_words([as_flag(name) for name in audit.missing])
        yield KeyPoint("Draft", f"The summary to publish still needs {flags}.")
