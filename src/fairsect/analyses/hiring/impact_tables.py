"""One table of a hiring audit: each category's rate and impact ratio, and the customary tests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import z_above
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Category,
    ClearGap,
    Compared,
    GuidelineReading,
    ImpactTable,
    JobComparison,
)
from fairsect.auditing.conclusion import large_subgroups
from fairsect.auditing.impact import MIN_SHARE, is_below_four_fifths
from fairsect.auditing.results import plain_number
from fairsect.inference import mantel_haenszel as mh
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.two_proportions import fisher_p_values, pooled_z, ratio_lower_bounds
from fairsect.meta.aggregators import tie_indicator

# MERGED from auditing.hiring.impact_tables:
# One table of a hiring audit: each category's rate and impact ratio, and the customary tests.


@dataclass(frozen=True)
class Conventions:
    """What the auditor has chosen."""

    exclude_small: bool
    alpha: float
    # How many different tables the audit has, apart from the jobs'.
    tables: int

    def among_all(self, categories: int) -> float:
        """The level once every table is allowed for, and every pair, since any could be highest."""
        return self.alpha / self.tables / (categories * (categories - 1) / 2)


def reading_of(*, below: bool, significant: bool) -> GuidelineReading:
    if below:
        return "below_and_significant" if significant else "too_few_to_tell"
    return "significant_only" if significant else "not_below"


def clearest(gaps: Iterable[ClearGap], reference: NamedKey) -> ClearGap | None:
    """The gap to the reference comes first, and then any that is below four-fifths."""
    return min(
        gaps,
        key=lambda gap: (
            gap.against != reference,
            not is_below_four_fifths(gap.impact_ratio),
            gap.p_value,
        ),
        default=None,
    )


def uncompared(
    key: NamedKey, counts: Floats, assessed: float, chosen: Conventions, *, may_be_reference: bool
) -> Category:
    """A category's own figures, from those selected and not, and everyone `assessed`."""
    selected, people = int(counts[0]), int(counts.sum())
    is_small = people < round(MIN_SHARE * float(assessed), 6)
    return Category(
        key,
        people,
        selected,
        selected / people,
        is_small,
        excluded=Why.UNDER_TWO_PERCENT() if is_small and chosen.exclude_small else None,
        may_be_reference=may_be_reference,
    )


def withheld(key: NamedKey, below: int, *, may_be_reference: bool) -> Category:
    reason = Why.CATEGORY_WITHHELD(below=below)
    return Category(
        key, None, None, None, excluded=reason, may_be_reference=may_be_reference, withheld=True
    )


def compare_categories(
    lines: Sequence[Category], chosen: Conventions, none_selected: str
) -> tuple[Compared, Compared | None]:
    """The table as the rule defines it and, if its reference is tiny, the table without that.

    `none_selected` is the reason to give if nobody was.
    """
    table = _compared(lines, chosen, none_selected)
    if table.reference is None:
        return table, None
    taking_part = [line for line in lines if not line.excluded]
    # Where hardly any category has enough people, one under 2% could still hide a real gap.
    for large in (
        [line for line in taking_part if not line.is_tiny],
        [line for line in taking_part if not line.small],
    ):
        rates = [line.rate or 0 for line in large if line.may_be_reference]
        if len(large) < 2 or not rates:
            continue
        higher = [c for c in taking_part if c.may_be_reference and (c.rate or 0) > max(rates)]
        if not higher:
            break
        aside = [replace(c, excluded=Why.TINY_AND_HIGHER()) if c in higher else c for c in lines]
        return table, _compared(aside, chosen, none_selected)
    return table, None


def _compared(lines: Sequence[Category], chosen: Conventions, none_selected: str) -> Compared:
    places = [place for place, line in enumerate(lines) if not line.excluded]
    if reason := _why_no_ratios(lines, none_selected):
        return Compared(
            tuple(replace(line, excluded=line.excluded or reason) for line in lines), None, reason
        )
    counts = _counts([lines[place] for place in places])
    people = counts.sum(axis=1)
    rates, eligible = counts[:, 0] / people, [lines[place].may_be_reference for place in places]
    # Of categories that tie, the largest is the surest.
    top = int((tie_indicator(rates, rates[eligible].max()) * people * eligible).argmax())
    z_values, p_values = pooled_z(counts, counts[top]), fisher_p_values(counts, counts[top])[1]
    compared, reference = list(lines), lines[places[top]].key
    gaps: list[list[ClearGap]] = [[] for _ in places]
    for index, gap in _clear_gaps([lines[place] for place in places], top, chosen):
        gaps[index].append(gap)
    for index, place in enumerate(places):
        ratio, p_value = float(rates[index] / rates[top]), float(p_values[index])
        shortfall = max(float(people[index] * (rates[top] - rates[index])), 0)
        line = replace(
            lines[place],
            impact_ratio=ratio,
            below_four_fifths=is_below_four_fifths(ratio),
            shortfall=plain_number(round(shortfall, 6)),
            reading="reference",
        )
        if index != top:
            significant = p_value <= chosen.alpha
            line = replace(
                line,
                z=z_values[index],
                p_value=p_value,
                significant=significant,
                significant_among_all=p_value <= chosen.among_all(len(places)),
                reading=reading_of(
                    below=is_below_four_fifths(ratio), significant=significant and ratio < 1
                ),
                clear_gap=clearest(gaps[index], reference),
            )
        compared[place] = line
    return Compared(tuple(compared), reference, None)


def _clear_gaps(
    lines: Sequence[Category], top: int, chosen: Conventions
) -> Iterator[tuple[int, ClearGap]]:
    """Each line's place, with its gap to the `top` one or to any larger EEO-1 category.

    The highest category is often a small one that is high by luck, and no gap to it can be clear.
    The level allows for every pair, so the others can be tried at no further cost.
    """
    counts, level = _counts(lines), chosen.among_all(len(lines))
    # Fisher's test is slow, and this spares it the pairs that are far from the level.
    least_z = z_above(level) / 2
    for place, higher in enumerate(lines):
        if not higher.rate or (place != top and (higher.is_tiny or not higher.may_be_reference)):
            continue
        z_values = pooled_z(counts, counts[place])
        lower = [index for index, z in enumerate(z_values) if z and z < -max(least_z, 0)]
        p_values = fisher_p_values(counts[lower], counts[place])[1].tolist() if lower else []
        for index, p_value in zip(lower, p_values, strict=True):
            if p_value <= level:
                yield index, ClearGap(higher.key, (lines[index].rate or 0) / higher.rate, p_value)


def _why_no_ratios(lines: Sequence[Category], none_selected: str) -> str | None:
    taking_part = [line for line in lines if not line.excluded]
    candidates = [line for line in taking_part if line.may_be_reference]
    if len(taking_part) < 2:
        return Why.ONE_CATEGORY() if lines else Why.NOBODY_ASSESSED()
    if not any(line.selected for line in taking_part):
        is_everyone = len(taking_part) == len(lines)
        return none_selected if is_everyone else Why.NONE_SELECTED_AMONG_COMPARED()
    return None if any(line.selected for line in candidates) else Why.NO_ELIGIBLE_REFERENCE()


def is_clearly_lower(counts: Floats, others: Floats, chosen: Conventions) -> bool:
    """Under four-fifths of the others' rate, and by Fisher's test corrected for the tables."""
    if not (counts.sum() and others[0]):
        return False
    if not is_below_four_fifths(float(counts[0] / counts.sum() / (others[0] / others.sum()))):
        return False
    return bool(fisher_p_values(counts[None], others)[1][0] <= chosen.among_all(2))


def judged(table: Compared) -> list[Category]:
    """The categories of which `ratio_allowed` speaks. Their rates have no say."""
    lines = [line for line in table.categories if line.impact_ratio is not None]
    people = np.array([line.applicants for line in lines], float)
    everyone = sum(line.applicants or 0 for line in table.categories)
    return [lines[place] for place in large_subgroups(people, everyone)]


def ratio_allowed(table: Compared, alpha: float) -> float | None:
    """The lowest end of the judged categories' intervals, each against any that could be highest.

    The intervals are Donner and Zou's MOVER, from Clopper–Pearson ends. The true lowest ratio is
    that of one pair, so the number of pairs needs no correction.
    """
    lines = judged(table)
    candidates = np.flatnonzero([line.may_be_reference for line in lines])
    if len(lines) < 2 or not len(candidates):
        return None
    counts = _counts(lines)
    rates, (low, high) = counts[:, 0] / counts.sum(axis=1), clopper_pearson(counts, alpha)
    ends = ratio_lower_bounds((rates, low[:, 0]), (rates, high[:, 0]), candidates, exact=False)
    return float(ends.min())


def _counts(lines: Sequence[Category]) -> Floats:
    """Shaped (category, 2): the people selected, and those not."""
    return np.array([(c.selected, (c.applicants or 0) - (c.selected or 0)) for c in lines], float)


# MERGED from auditing.hiring.across_jobs:
# One answer over all the jobs, which compares people only with others for the same job.


def across_jobs(
    table: ImpactTable, counts: Floats, jobs: Sequence[ImpactTable], chosen: Conventions
) -> AcrossJobs:
    """`counts` is shaped (job, category, 2), with the categories of the whole `table`."""
    answer = AcrossJobs(table.assessment, table.attributes, None, table.undefined)
    places = [place for place, each in enumerate(table.categories) if not each.excluded]
    if table.undefined:
        return answer
    test = mh.cochran_mantel_haenszel(counts[:, places])
    if not test.df:
        return replace(answer, undefined=Why.NO_SHARED_JOB())
    reference = _highest(table, counts)
    key, level = table.categories[reference].key, chosen.among_all(len(places))
    larger = [
        place
        for place, each in enumerate(table.categories)
        if place == reference or (each.may_be_reference and not each.excluded and not each.is_tiny)
    ]
    comparisons = (
        replace(
            _comparison(
                table.categories[place].key, counts[:, [place, reference]], chosen, len(places)
            ),
            clear_gap=clearest(_clear_gaps_across_jobs(table, counts, place, larger, level), key),
        )
        for place in places
        if place != reference
    )
    return replace(
        answer,
        reference=key,
        chi_squared=test.statistic,
        freedom=test.df,
        p_value=test.p_value,
        categories=tuple(comparisons),
        jobs_standing_out=tuple(
            job
            for each in jobs
            if _stands_out(each, replace(chosen, tables=chosen.tables * len(jobs)))
            for job in (each.job or {}).values()
        ),
    )


def _highest(table: ImpactTable, counts: Floats) -> int:
    """The EEO-1 category with the highest rate within jobs. It need not be the highest overall."""
    steady = table.steady if table.steady.reference else table
    first = [each.reading for each in steady.categories].index("reference")
    ratios = {first: 1.0} | {
        place: mh.rate_ratio(counts[:, [place, first]]) or 0
        for place, each in enumerate(steady.categories)
        if place != first and each.may_be_reference and not each.excluded and not each.is_tiny
    }
    return max(ratios, key=ratios.__getitem__)


def _comparison(
    key: NamedKey, counts: Floats, chosen: Conventions, categories: int
) -> JobComparison:
    ratio, test = mh.rate_ratio(counts), mh.cochran_mantel_haenszel(counts)
    if ratio is None:
        return JobComparison(key, *[None] * 9)
    alpha, p_value, permuted = chosen.alpha, test.p_value, None
    if p_value <= alpha and not mh.suits_chi_squared(counts):
        p_value = permuted = mh.permutation_p_value(counts, np.random.default_rng(0))
    unlike, differ = mh.breslow_day(counts), None
    if unlike and mh.has_large_strata(counts):
        differ = unlike.p_value <= alpha / (categories - 1)
    return JobComparison(
        key,
        ratio,
        *mh.odds_ratio(counts, alpha),
        chi_squared=test.statistic,
        p_value=test.p_value,
        breslow_day_p_value=unlike.p_value if unlike else None,
        jobs_differ=differ,
        significant_among_all=p_value <= chosen.among_all(categories),
        reading=reading_of(
            below=is_below_four_fifths(ratio), significant=p_value <= alpha and ratio < 1
        ),
        permutation_p_value=permuted,
    )


def _clear_gaps_across_jobs(
    table: ImpactTable, counts: Floats, place: int, others: Sequence[int], level: float
) -> Iterator[ClearGap]:
    """Of the category at `place`, to each of the `others` that is higher within the same jobs."""
    for other in others:
        pair = counts[:, [place, other]]
        if (ratio := mh.rate_ratio(pair)) is None or ratio >= 1:
            continue
        p_value = mh.cochran_mantel_haenszel(pair).p_value
        if p_value <= level and not mh.suits_chi_squared(pair):
            p_value = mh.permutation_p_value(pair, np.random.default_rng(0))
        if p_value <= level:
            yield ClearGap(table.categories[other].key, ratio, p_value)


def _stands_out(job: ImpactTable, chosen: Conventions) -> bool:
    lines = [each for each in job.steady.categories if each.reading]
    gaps = (each.clear_gap for each in lines if each.clear_gap)
    return any(
        is_below_four_fifths(gap.impact_ratio) and gap.p_value <= chosen.among_all(len(lines))
        for gap in gaps
    )
