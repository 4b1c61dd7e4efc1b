"""What a hiring audit comes to, for the auditor. `hiring_findings` has decided it."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairsect._core.errors import as_flag
from fairsect._core.subgroups import describe
from fairsect._core.text import counted, listing, number_text, snap_to_decimal
from fairsect.analyses.hiring.assessments import Assessment
from fairsect.analyses.hiring.findings import (
    Disparity,
    HiringConclusion,
    above_the_reference,
    against_tiny,
    barred_as_reference,
    conclude,
    disparities,
    identifiable,
    least_ruled_out,
    not_judged,
    sought_after,
)
from fairsect.analyses.hiring.phrases import (
    READINGS,
    blank_effect,
    group,
    impact,
    outcome,
    short_name,
    table_name,
    tiny_references,
    title_of,
    unclear_statuses,
    unsettled_values,
    with_p,
)
from fairsect.analyses.hiring.results import AcrossJobs, HiringAudit, ImpactTable, JobComparison
from fairsect.auditing.impact import is_below_four_fifths
from fairsect.options.declarations import PAGE_HIDE_BELOW
from fairsect.render.answer import KeyPoint, capitalised, join_sentences
from fairsect.render.notation import (
    count_people,
    format_count,
    format_number,
    format_percent,
    join_words,
)
from fairsect.render.outline import (
    FULL_TEXT,
    RenderOptions,
)
from fairsect.reporting.sentences import ratio_as_percent

IN_FULL = FULL_TEXT
MOST_IN_A_HEADLINE = 3
MOST_OUTSIDE_EEO1 = 10


@dataclass(frozen=True)
class HiringAnswer:
    headline: str
    points: Sequence[KeyPoint]
    is_alarming: bool


def answer(audit: HiringAudit, options: RenderOptions) -> HiringAnswer:
    found = conclude(audit)
    options = replace(
        options, name_limit=options.name_limit and options.name_limit // 2
    )  # The names are long.
    points = [
        *_blanks(audit),
        *_no_spread(audit),
        *_outside_eeo1(audit, found.about, options),
        *_unnamed_categories(audit),
        *_tiny_references(audit, found.about),
        *_readings(audit, found.about, options),
        *_elsewhere(audit, found.about),
        *_unknown_categories(audit, options),
        *_jobs(audit, found.about, options),
        *(() if found.is_alarming else _not_judged(audit, found.about, options)),
        *_for_the_summary(audit, options),
    ]
    sentences = [_headline(audit, found, options)]
    if not found.is_alarming:
        sentences += _still_possible(audit)
        if barred := barred_as_reference(audit):
            standing = sentences if found.lead and found.lead.stands else []
            opening = (
                f"There is no full answer yet: {listing(barred[:1])} cannot be the reference until "
                "its category is named, so a gap to it would be missed."
            )
            sentences = [opening, *standing]
    if audit.blank_effects:
        effect = next(
            (each for each in audit.blank_effects if each.assessment == found.about.name),
            audit.blank_effects[0],
        )
        if found.is_alarming:
            sentences.append(blank_effect(audit, effect))
        else:
            opening = "Blanks could change a reading."
            rest = "The rest of this leaves them out."
            sentences = [opening, blank_effect(audit, effect), rest, *sentences]
    return HiringAnswer(join_sentences(sentences), points, found.is_alarming)


def unclear(audit: HiringAudit) -> str:
    if not (statuses := unclear_statuses(audit)):
        return ""
    return (
        f"Neither named as selected nor plainly a refusal: {statuses}. Below they count as not "
        "selected, and the summary is a draft until each is settled: name it with --positive or "
        "--not-selected, or leave it out with --where, as is usual for those who withdrew."
    )


def _headline(audit: HiringAudit, found: HiringConclusion, options: RenderOptions) -> str:
    if found.verdict == "in_some_jobs":
        jobs = replace(options, name_limit=MOST_IN_A_HEADLINE).listed(
            _standing_out(audit, found.about)
        )
        return f"There is evidence of adverse impact in some jobs: {jobs}."
    if found.verdict == "undefined":
        return f"There are no impact ratios: {audit.tables[0].undefined}."
    if found.lead and found.lead.stands and found.verdict != "against_tiny":
        return _a_gap(audit, found, found.lead)
    # The findings are read without tiny references, so their answer comes before the rule's.
    by_rule = [
        (about, each) for about in sought_after(audit) for each in against_tiny(audit, about)
    ]
    words = _no_clear_gap(audit, found, options)
    if any(gap.stands or found.verdict != "perhaps" for _, gap in by_rule):
        words = f"tiny references aside, {words}"
    return join_sentences([capitalised(words), *_by_the_rule(audit, by_rule)])


def _gap(audit: HiringAudit, about: Assessment, gap: Disparity) -> str:
    clear = gap.line.clear_gap
    higher = clear.against if clear else gap.reference
    return (
        f"{group(audit, gap.line.key)} {outcome(audit, about)} "
        f"{ratio_as_percent((clear or gap.line).impact_ratio)} as often as {group(audit, higher)}"
    )


def _standing_out(audit: HiringAudit, about: Assessment) -> list[str]:
    pooled = (each for each in audit.across_jobs if each.assessment == about.name)
    return list(dict.fromkeys(describe([job]) for p in pooled for job in p.jobs_standing_out))


def _a_gap(audit: HiringAudit, found: HiringConclusion, lead: Disparity) -> str:
    gap = _gap(audit, found.about, lead)
    if isinstance(lead.line, JobComparison) and found.verdict != "within_jobs":
        gap += " for the same jobs"
    if found.about.kind == "class":
        reading = READINGS["below_and_significant" if lead.is_sure else "significant_only"]
        sentences = [f"{capitalised(gap)}. That is {reading}."]
    elif found.verdict == "not_within_jobs":
        sentences = [f"{capitalised(gap)}, but within the same jobs no such gap is clear."]
        within = disparities(audit, found.about, within_jobs=True)
        if any(each.is_flagged and each.line.key == lead.line.key for each in within):
            sentences.append("The customary uncorrected test still flags it there.")
        if _standing_out(audit, found.about):
            sentences.append("Some jobs show adverse impact by themselves.")
    else:
        opening = {
            "adverse": "There is evidence of adverse impact",
            "within_jobs": "There is evidence of adverse impact within the same jobs",
            "significant": "A gap is significant, though not below four-fifths",
        }[found.verdict]
        sentences = [f"{opening}: {gap}."]
    clear, ratio = lead.line.clear_gap, lead.line.impact_ratio
    if clear and clear.against != lead.reference and ratio is not None:
        sentences.append(
            f"Against the reference, {group(audit, lead.reference)}, their ratio is "
            f"{impact(ratio)}, but that comparison is less certain."
        )
    return join_sentences(sentences)


def _no_clear_gap(audit: HiringAudit, found: HiringConclusion, options: RenderOptions) -> str:
    if found.verdict == "perhaps":
        flagged = {each.name: _flagged(audit, each) for each in sought_after(audit)}
        names = replace(options, name_limit=MOST_IN_A_HEADLINE).listed(
            flagged.pop(found.about.name)
        )
        title = title_of(audit, found.about)
        place = f" ({title[0].lower()}{title[1:]})" if flagged else ""
        more = ", and more in other assessments" * any(flagged.values())
        return (
            f"no gap is beyond what chance gives among this many categories. The customary "
            f"uncorrected test flags {names}{place}{more}, which an agency may still raise."
        )
    if found.verdict == "too_few" and found.lead:
        gap = _gap(audit, found.about, found.lead)
        lines = (line for table in audit.tables_of(found.about) for line in table.categories)
        people = next(line.applicants for line in lines if line.key == found.lead.line.key)
        return (
            f"no gap is significant, but for some there are too few people to tell: {gap}. That "
            f"rests on {count_people(people)}."
        )
    some_not = any(t.undefined or any(c.excluded for c in t.categories) for t in audit.tables)
    among = " that could be compared" if some_not else ""
    if any(line.withheld for table in audit.tables for line in table.categories):
        among = " whose ratio is shown"
    return f"no category{among} is below four-fifths of the reference, or significantly below it."


def _still_possible(audit: HiringAudit) -> Iterator[str]:
    if table := least_ruled_out(audit):
        # Rounded down, since the data does not rule out the bound itself.
        lowest = math.floor(100 * (table.ratio_allowed or 0)) / 100
        place = f"by {table_name(audit, table.attributes)}"
        if len(audit.assessments) > 1:
            place += f", in “{table.assessment}”"
        yield (
            f"Among the larger categories, a true ratio as low as {lowest:.2f} remains possible "
            f"({place})."
        )


def _not_judged(
    audit: HiringAudit, about: Assessment, options: RenderOptions
) -> Iterator[KeyPoint]:
    """Whom the lowest possible ratio does not cover, and what no hiring audit looks at."""
    by_sex, by_race, by_both = audit.tables_of(about)
    names = [
        f"{short_name(audit, line.key)} ({format_count(line.applicants)})"
        for table in (by_sex, by_race)
        for line in not_judged(table)
    ]
    whom = [options.listed(names)] if names else []
    if small := not_judged(by_both):
        whom.append(f"{counted(len(small), 'combination')} of sex and race or ethnicity")
    if by_both.unknown:
        whom.append(f"{count_people(by_both.unknown)} of an unknown category")
    if about.no_result:
        whom.append(f"{count_people(about.no_result)} with no result")
    if whom and least_ruled_out(audit):
        yield KeyPoint("Not covered", f"That bound says nothing of {'; '.join(whom)}.")
    unchecked = ["age, disability and other traits", "whether the tool suits the job"]
    if not audit.job:
        unchecked.insert(0, f"gaps within single jobs{options.hint('--job')}")
    yield KeyPoint("Not checked", f"{capitalised('; '.join(unchecked))}.")


def _blanks(audit: HiringAudit) -> Iterator[KeyPoint]:
    if not audit.blank_effects:
        return
    affected = [audit.assessment(effect.assessment) for effect in audit.blank_effects]
    names = join_words([*dict.fromkeys(f"“{about.column or about.name}”" for about in affected)])
    sentences = [f"The summary is a draft until those in {names} are settled."]
    if any(about.kind == "median" or about.pass_mark is not None for about in affected):
        sentences.append("Give anyone who was refused without a score the worst score.")
    if any(about.kind in ("decision", "stage") and about.pass_mark is None for about in affected):
        sentences.append("If a blank result means not selected, add --not-selected ''.")
    sentences.append("If those people were never assessed, add --leave-out-blanks.")
    yield KeyPoint("Blanks", join_sentences(sentences))


def _flagged(audit: HiringAudit, about: Assessment) -> list[str]:
    found = [*disparities(audit, about), *disparities(audit, about, within_jobs=True)]
    return list(dict.fromkeys(group(audit, d.line.key) for d in found if d.is_flagged))


def _by_the_rule(
    audit: HiringAudit, found: Sequence[tuple[Assessment, Disparity]]
) -> Iterator[str]:
    if below := sum(is_below_four_fifths(each.line.impact_ratio or 0) for _, each in found):
        flagged = sum(each.is_adverse for _, each in found)
        yield (
            f"Against a tiny reference, {below:,} of the rule's own ratios "
            f"{'is' if below == 1 else 'are'} below four-fifths "
            f"({flagged or 'none'} significantly)."
        )
    if standing := [(about, each) for about, each in found if each.stands]:
        about, lead = min(standing, key=lambda each: not each[1].is_sure)
        is_harm = lead.is_sure and about.kind != "class"
        what = "evidence of adverse impact" if is_harm else "a clear gap"
        yield f"Tiny as the reference is, there is {what}: {_gap(audit, about, lead)}."


def _outside_eeo1(
    audit: HiringAudit, about: Assessment, options: RenderOptions
) -> Iterator[KeyPoint]:
    """A way of declining that is not known would be published as a category, so all are named."""
    lines = [line for table in audit.tables_of(audit.largest)[:2] for line in table.categories]
    people = {item: line.applicants for line in lines for item in line.key.items()}
    most = replace(options, name_limit=options.name_limit and MOST_OUTSIDE_EEO1)
    columns = []
    for column in (c for c in audit.values if c.outside_eeo1 and c.has_eeo1):
        sizes = {value: people.get((column.column, value)) for value in column.outside_eeo1}
        values = [listing([v]) + f" ({count_people(n)})" * bool(n) for v, n in sizes.items()]
        columns.append(f"{most.listed(values, ', ')} in {column.column}")
    if columns:
        sentences = [
            f"{'; '.join(columns)}.",
            "Each is a category of its own, unless --unknown or --map names it, but never the "
            "reference.",
        ]
        if above := above_the_reference(audit, about):
            ratios = [
                f"{short_name(audit, line.key)} {impact(line.impact_ratio)}" for line in above
            ]
            sentences.append(f"Significantly above the reference: {options.listed(ratios)}.")
        yield KeyPoint("Not in EEO-1", join_sentences(sentences))


def _unnamed_categories(audit: HiringAudit) -> Iterator[KeyPoint]:
    for values in (column for column in audit.values if column.keeps_a_draft):
        sentences = [unsettled_values(values)]
        if values.unsettled:
            example = "Female" if values.column == audit.sex else "Asian"
            sentences.append(
                "The summary is a draft until --map gives each its category, as in "
                f"--map {shlex.quote(f'{values.column}:VALUE={example}')}, or --unknown names it."
            )
            if values.has_eeo1:
                sentences.append(
                    "Map any that is truly outside EEO-1 to Other, or to a fuller name."
                )
        yield KeyPoint("Unnamed categories", join_sentences(sentences))


def _tiny_references(audit: HiringAudit, about: Assessment) -> Iterator[KeyPoint]:
    tiny = [table for table in audit.tables if table.without_tiny_reference]
    if own := [table for table in tiny if table.assessment == about.name]:
        larger = [short_name(audit, t.steady.reference) for t in own if t.steady.reference]
        instead = f"So these findings compare with {join_words(larger)} instead."
        yield KeyPoint(
            "Tiny reference",
            "The rule compares with the highest rate, which here rests on few people: "
            f"{tiny_references(audit, own)}. "
            + (instead if larger else "Nobody in a larger category was selected."),
        )
    elif tiny:
        yield KeyPoint(
            "Tiny reference",
            f"In {counted(len(tiny), 'table')} of other assessments, the highest rate rests on few "
            "people. So their findings compare with the highest of the larger categories instead.",
        )


def _listed(audit: HiringAudit, found: Sequence[Disparity], options: RenderOptions) -> str:
    return options.listed(
        [f"{short_name(audit, d.line.key)} {impact(d.line.impact_ratio)}" for d in found]
    )


def _clear_against_others(
    audit: HiringAudit, found: Sequence[Disparity], options: RenderOptions
) -> Iterator[str]:
    """The gaps that stand, although the customary test against the reference misses them."""
    gaps = [
        f"{short_name(audit, gap.line.key)} {impact(clear.impact_ratio)} of "
        f"{short_name(audit, clear.against)}"
        for gap in found
        if (clear := gap.line.clear_gap) and not gap.is_flagged
    ]
    if gaps:
        yield f"Clearly below a category other than the reference: {options.listed(gaps)}."


def _no_spread(audit: HiringAudit) -> Iterator[KeyPoint]:
    """Where half or more have the best score, the rule's ratios cannot show who has a worse one."""
    marked = {about.column for about in audit.assessments if about.pass_mark is not None}
    for about in audit.assessments:
        if about.median is not None and about.selected == 0 and about.column not in marked:
            yield KeyPoint(
                "Not compared",
                f"Half or more have the best score in “{about.column}”, so the median hides any "
                "gap. To compare them with anyone who has a worse one, add --threshold "
                f"{number_text(snap_to_decimal(about.median))}.",
            )


def _readings(audit: HiringAudit, about: Assessment, options: RenderOptions) -> Iterator[KeyPoint]:
    found = disparities(audit, about)
    for reading, words in READINGS.items():
        if own := [each for each in found if each.line.reading == reading]:
            text = f"{_listed(audit, own, options)}."
            shortfall = round(getattr(own[0].line, "shortfall", 0))
            if reading != "too_few_to_tell" and shortfall:
                whose = "The first's" if own[1:] else "Its"
                text += f" {whose} shortfall is {count_people(shortfall)} ({with_p(own[0].line.p_value)})."
            yield KeyPoint(capitalised(words), text)
    for words in _clear_against_others(audit, found, options):
        yield KeyPoint("Beyond chance", words)
    for table in audit.tables_of(about):
        if table.undefined and not all(each.undefined == table.undefined for each in audit.tables):
            by = table_name(audit, table.attributes)
            yield KeyPoint(f"No ratios by {by}", f"{capitalised(table.undefined)}.")
    if about.kind == "class":
        yield KeyPoint("Classes", "A lower rate harms people only where the class is a good one.")


def _elsewhere(audit: HiringAudit, about: Assessment) -> Iterator[KeyPoint]:
    found = {
        f"“{each.name}”": [gap for gap in disparities(audit, each) if gap.is_adverse or gap.is_sure]
        for each in sought_after(audit)
        if each is not about
    }
    sure = [name for name, own in found.items() if any(gap.is_sure for gap in own)]
    words = [f"Some are below four-fifths and significant in {join_words(sure)}."] if sure else []
    if others := join_words([name for name, own in found.items() if own and name not in sure]):
        what = "too" if sure else "below four-fifths and significant"
        words.append(f"In {others} some are {what}, but that may be chance.")
    if words:
        yield KeyPoint("Elsewhere", join_sentences(words))


def _unknown_categories(audit: HiringAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    tables = [t for about in sought_after(audit) for t in audit.tables_of(about)]
    if gaps := [_unknown_gap(audit, table) for table in tables if table.unknown_is_lower]:
        yield KeyPoint(
            "Unknown categories",
            f"{capitalised(options.listed(gaps))}. No ratio counts them under their true category, "
            "so a gap could be hidden. Check why those values are missing.",
        )


def _unknown_gap(audit: HiringAudit, table: ImpactTable) -> str:
    about = audit.assessment(table.assessment)
    words = (
        f"people of unknown {table_name(audit, table.attributes)} {outcome(audit, about)} "
        "significantly less often than the rest"
    )
    # Their rate would give the withheld rows by subtraction.
    if about.selected is None or table.unknown < (audit.hide_below or 0):
        return words
    selected = sum(line.selected or 0 for line in table.categories)
    known = sum(line.applicants or 0 for line in table.categories)
    rate = (about.selected - selected) / table.unknown
    return f"{words} ({format_percent(rate)} of {format_count(table.unknown)}, against {format_percent(selected / known)})"


def _jobs(audit: HiringAudit, about: Assessment, options: RenderOptions) -> Iterator[KeyPoint]:
    pooled = [each for each in audit.across_jobs if each.assessment == about.name]
    if not pooled or all(table.undefined for table in audit.tables_of(about)):
        return
    found, words = disparities(audit, about, within_jobs=True), []
    for reading in ("below_and_significant", "significant_only"):
        if own := [each for each in found if each.line.reading == reading]:
            words.append(f"{capitalised(READINGS[reading])}: {_listed(audit, own, options)}.")
    words += _clear_against_others(audit, found, options)
    if all(each.undefined for each in pooled):
        words = [f"There is no answer: {pooled[0].undefined}."]
    if not words:
        words.append("No category is significantly below the reference.")
        words += _odds_still_possible(audit, about, pooled)
    if unlike := [
        short_name(audit, c.key) for each in pooled for c in each.categories if c.jobs_differ
    ]:
        words.append(f"The gap differs by job for {options.listed(unlike)}.")
    if jobs := _standing_out(audit, about):
        words.append(f"Some jobs show adverse impact by themselves: {options.listed(jobs)}.")
    yield KeyPoint("Within the same jobs", join_sentences(words))


def _odds_still_possible(
    audit: HiringAudit, about: Assessment, pooled: Sequence[AcrossJobs]
) -> Iterator[str]:
    uncovered = [line.key for table in audit.tables_of(about) for line in not_judged(table)]
    lows = [
        line.odds_ratio_interval[0] if line.odds_ratio_interval else 0.0
        for answer in pooled
        for line in answer.categories
        if line.key not in uncovered
    ]
    if lows:
        yield f"For the larger ones, odds ratios as low as {format_number(min(lows))} remain possible."


def _for_the_summary(audit: HiringAudit, options: RenderOptions) -> Iterator[KeyPoint]:
    if few := identifiable(audit, PAGE_HIDE_BELOW):
        names = []
        for assessment, line in few:
            where = "" if assessment == audit.largest.name else f" in “{assessment}”"
            names.append(f"{short_name(audit, line.key)} ({line.applicants}{where})")
        yield KeyPoint(
            "Could identify someone",
            f"Some of the summary's rows have under {PAGE_HIDE_BELOW} people: {options.listed(names)}.",
        )
    if audit.left_out_of_summary:
        yield KeyPoint(
            "Left out of the summary",
            f"{count_people(audit.left_out_of_summary)} in small groups outside EEO-1, whose results it "
            "would reveal. Everyone counts here, so its figures can differ from these.",
        )
    if any(each.withheld for table in audit.tables for each in table.categories):
        yield KeyPoint(
            "Withheld",
            "The rule asks for every EEO-1 category's figures. Beside the small ones, any row is "
            "withheld whose subtraction would give their results.",
        )
    if audit.missing:
        flags = join_words([as_flag(name) for name in audit.missing])
        yield KeyPoint("Draft", f"The summary to publish still needs {flags}.")
