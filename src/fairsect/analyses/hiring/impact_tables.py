"""The impact ratios and significance tests of one table of a hiring audit, overall and by job.

A category's impact ratio is its selection rate divided by the highest rate among the EEO-1
categories (6 RCNY 5-300). Under the Uniform Guidelines' four-fifths rule (29 CFR 1607.4D), a ratio
below 0.8 is generally evidence of adverse impact. `compare_categories` applies two tests:

- The customary test against the reference, with no correction for multiple comparisons: Fisher's
  exact two-sided test, reported with the pooled two-sample z statistic.
- Fisher's test at a Bonferroni-corrected level, against the reference and every larger EEO-1
  category. Only a gap that passes this test, a `ClearGap`, can be headlined as evidence.

`lowest_ratio_bound` gives a lower confidence bound on the lowest ratio, so that a report which
finds nothing can say how large a gap remains possible. `compare_across_jobs` repeats the
comparisons with each job as a stratum, by Mantel–Haenszel methods.

Arrays of counts are shaped (category, 2), or (job, category, 2). The last axis holds the people who
were selected, and those who were not.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import z_critical
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Category,
    ClearGap,
    GuidelineReading,
    ImpactTable,
    JobComparison,
    RatioTable,
)
from fairsect.auditing.evaluation import large_subgroups
from fairsect.auditing.impact import MIN_SHARE, is_below_four_fifths
from fairsect.auditing.results import plain_number
from fairsect.inference import mantel_haenszel
from fairsect.inference.counts import clopper_pearson, fisher_p_values, pooled_z, ratio_lower_bounds
from fairsect.meta.aggregators import tie_indicator


@dataclass(frozen=True)
class Significance:
    """The significance level, and the number of tables that the Bonferroni correction covers."""

    alpha: float
    n_tables: int

    def corrected_level(self, n_categories: int) -> float:
        """Return α / (tables × pairs), the Bonferroni level for a table of this many categories.

        The correction counts every pair, because the data decides which category is the reference.
        """
        n_pairs = n_categories * (n_categories - 1) / 2
        return self.alpha / self.n_tables / n_pairs


def new_category(
    key: NamedKey, counts: Floats, n_assessed: float, *, exclude_small: bool, may_be_reference: bool
) -> Category:
    """Return a category's row with its counts and rate, before any comparison.

    `counts` is shaped (2,). The category is small if it has under 2% of `n_assessed`, which
    includes the people of unknown category.
    """
    selected, applicants = int(counts[0]), int(counts.sum())
    is_small = applicants < round(MIN_SHARE * float(n_assessed), 6)
    return Category(
        key,
        applicants,
        selected,
        rate=selected / applicants,
        small=is_small,
        excluded=Why.UNDER_TWO_PERCENT() if is_small and exclude_small else None,
        may_be_reference=may_be_reference,
    )


def withheld_category(key: NamedKey, minimum: int, *, may_be_reference: bool) -> Category:
    """Return a row with no figures, for a category of fewer than `minimum` people."""
    return Category(
        key,
        applicants=None,
        selected=None,
        rate=None,
        excluded=Why.CATEGORY_WITHHELD(below=minimum),
        may_be_reference=may_be_reference,
        withheld=True,
    )


def compare_categories(
    categories: Sequence[Category], significance: Significance, why_none_selected: str
) -> RatioTable:
    """Choose the reference, and add each category's impact ratio, shortfall and tests.

    Args:
        categories: The rows. Those that are marked as excluded stay as they are.
        significance: The levels of the tests.
        why_none_selected: The reason to give for having no ratios, if nobody was selected.
    """
    if reason := _why_no_ratios(categories, why_none_selected):
        rows = tuple(replace(row, excluded=row.excluded or reason) for row in categories)
        return RatioTable(rows, reference=None, undefined=reason)

    positions = [position for position, row in enumerate(categories) if not row.excluded]
    included = [categories[position] for position in positions]
    counts = _counts_of(included)
    people = counts.sum(axis=1)
    rates = counts[:, 0] / people
    is_eligible = [row.may_be_reference for row in included]
    # Of the categories that tie for the highest rate, the largest gives the most powerful tests.
    is_highest = tie_indicator(rates, rates[is_eligible].max())
    reference = int((is_highest * people * is_eligible).argmax())
    reference_key = included[reference].key

    z_values = pooled_z(counts, counts[reference])
    _, p_values = fisher_p_values(counts, counts[reference])
    corrected_level = significance.corrected_level(len(included))
    clear_gaps = _clear_gaps(included, reference, corrected_level)

    compared = list(categories)
    for index, position in enumerate(positions):
        ratio = float(rates[index] / rates[reference])
        shortfall = max(float(people[index] * (rates[reference] - rates[index])), 0)
        row = replace(
            included[index],
            impact_ratio=ratio,
            below_four_fifths=is_below_four_fifths(ratio),
            shortfall=plain_number(round(shortfall, 6)),
            reading="reference",
        )
        if index != reference:
            p_value = float(p_values[index])
            is_significant = p_value <= significance.alpha
            row = replace(
                row,
                z=z_values[index],
                p_value=p_value,
                significant=is_significant,
                significant_among_all=p_value <= corrected_level,
                reading=_guideline_reading(ratio, is_significant=is_significant),
                clear_gap=_gap_to_report(clear_gaps[index], reference_key),
            )
        compared[position] = row
    return RatioTable(tuple(compared), reference_key, undefined=None)


def compare_without_tiny_reference(
    categories: Sequence[Category], significance: Significance, why_none_selected: str
) -> RatioTable | None:
    """Compare the categories again, without the tiny ones whose rate is above every larger one's.

    The arguments are those of `compare_categories`. The result is None if there is no such tiny
    category, or if too few categories are large enough to make a table without it.
    """
    included = [row for row in categories if not row.excluded]
    larger = [row for row in included if not row.is_tiny]
    if not _can_be_compared(larger):
        # Hardly any category has 30 people, but a reference under 2% could still hide a real gap.
        larger = [row for row in included if not row.small]
    if not _can_be_compared(larger):
        return None
    highest_rate = max(row.rate or 0 for row in larger if row.may_be_reference)
    set_aside = [row for row in included if row.may_be_reference and (row.rate or 0) > highest_rate]
    if not set_aside:
        return None
    rows = [
        replace(row, excluded=Why.TINY_AND_HIGHER()) if row in set_aside else row
        for row in categories
    ]
    return compare_categories(rows, significance, why_none_selected)


def compare_across_jobs(
    overall: ImpactTable,
    counts: Floats,
    job_tables: Sequence[ImpactTable],
    significance: Significance,
) -> AcrossJobs:
    """Return the analysis of one table, stratified by job.

    If categories apply for different jobs, and the jobs have different selection rates, the overall
    table can show a gap that no job has, or hide a gap that every job has (Simpson's paradox). So
    this gives, by the formulas in `fairsect.inference.mantel_haenszel`:

    - the generalised Cochran–Mantel–Haenszel (CMH) test that all categories have the same rate
      within each job;
    - for each category against the reference, the Mantel–Haenszel risk ratio (its impact ratio) and
      odds ratio, the CMH test, and the Breslow–Day test of a common odds ratio;
    - the jobs that show adverse impact by themselves, since opposite gaps can cancel out.

    Args:
        overall: The table of all the jobs together.
        counts: The counts by job, with the same categories as `overall`.
        job_tables: The same table for each job.
        significance: The levels of the tests.
    """
    result = AcrossJobs(
        overall.assessment, overall.attributes, reference=None, undefined=overall.undefined
    )
    if overall.undefined:
        return result
    categories = overall.categories
    included = [position for position, row in enumerate(categories) if not row.excluded]
    test = mantel_haenszel.cochran_mantel_haenszel(counts[:, included])
    if not test.df:
        return replace(result, undefined=Why.NO_SHARED_JOB())

    reference = _reference_within_jobs(overall, counts)
    reference_key = categories[reference].key
    comparators = [
        position
        for position, row in enumerate(categories)
        if position == reference or _is_larger_eeo1(row)
    ]
    level = significance.corrected_level(len(included))
    comparisons = []
    for position in included:
        if position == reference:
            continue
        pair = counts[:, [position, reference]]
        comparison = _compare_pair(categories[position].key, pair, significance, len(included))
        gaps = _clear_gaps_across_jobs(categories, counts, position, comparators, level)
        comparisons.append(replace(comparison, clear_gap=_gap_to_report(gaps, reference_key)))

    return replace(
        result,
        reference=reference_key,
        chi_squared=test.statistic,
        freedom=test.df,
        p_value=test.p_value,
        categories=tuple(comparisons),
        jobs_standing_out=tuple(_jobs_with_adverse_impact(job_tables, significance)),
    )


def has_adverse_impact(counts: Floats, others: Floats, significance: Significance) -> bool:
    """Return whether one group's rate is below four-fifths of another's, and significantly lower.

    Both arrays are shaped (2,). The test is Fisher's, Bonferroni-corrected for the tables.
    """
    if not counts.sum() or not others[0]:
        return False
    rate, other_rate = counts[0] / counts.sum(), others[0] / others.sum()
    if not is_below_four_fifths(float(rate / other_rate)):
        return False
    _, p_values = fisher_p_values(counts[None], others)
    return bool(p_values[0] <= significance.corrected_level(2))


def lowest_ratio_bound(table: RatioTable, alpha: float) -> float | None:
    """Return a lower confidence bound on the lowest true ratio among `covered_categories`.

    Each category's ratio to each possible reference gets a MOVER interval (method of variance
    estimates recovery; Donner and Zou), built from the rates' Clopper–Pearson limits. The bound is
    the lowest of the lower limits. The true lowest ratio belongs to one pair, so the number of
    pairs needs no correction. The result is None if there is no pair to compare.
    """
    categories = covered_categories(table)
    candidates = np.flatnonzero([row.may_be_reference for row in categories])
    if len(categories) < 2 or not len(candidates):
        return None
    counts = _counts_of(categories)
    rates = counts[:, 0] / counts.sum(axis=1)
    low, high = clopper_pearson(counts, alpha)
    bounds = ratio_lower_bounds((rates, low[:, 0]), (rates, high[:, 0]), candidates, exact=False)
    return float(bounds.min())


def covered_categories(table: RatioTable) -> list[Category]:
    """Return the categories that `lowest_ratio_bound` covers.

    These have a ratio and at least 5% of the table's people. If fewer than two do, they are the
    three largest. The choice never depends on the rates, which would bias the bound.
    """
    compared = [row for row in table.categories if row.impact_ratio is not None]
    people = np.array([row.applicants for row in compared], float)
    n_people = sum(row.applicants or 0 for row in table.categories)
    return [compared[position] for position in large_subgroups(people, n_people)]


def _guideline_reading(ratio: float, *, is_significant: bool) -> GuidelineReading:
    """Classify an impact ratio and its two-sided test, as the Uniform Guidelines do."""
    if is_below_four_fifths(ratio):
        return "below_and_significant" if is_significant else "too_few_to_tell"
    # A category outside EEO-1 can be significantly above the reference, which is no finding.
    return "significant_only" if is_significant and ratio < 1 else "not_below"


def _gap_to_report(gaps: Iterable[ClearGap], reference: NamedKey) -> ClearGap | None:
    """Choose one of a category's clear gaps, or return None if it has none.

    The gap to the reference is preferred, then a gap below four-fifths, then the smallest p-value.
    """
    return min(
        gaps,
        key=lambda gap: (
            gap.against != reference,
            not is_below_four_fifths(gap.impact_ratio),
            gap.p_value,
        ),
        default=None,
    )


def _clear_gaps(
    categories: Sequence[Category], reference: int, level: float
) -> list[list[ClearGap]]:
    """Return, for each category, its gaps for which Fisher's p-value is at most `level`.

    A category is compared with the reference and with every larger EEO-1 category. The reference is
    often a small category that is high by chance, so that no gap to it can be significant. The
    level is already corrected for every pair, so the other comparisons cost nothing more.
    """
    counts = _counts_of(categories)
    # Fisher's test is slow, so it is skipped where z is under half of the critical value.
    screening_z = max(z_critical(level) / 2, 0)
    gaps: list[list[ClearGap]] = [[] for _ in categories]
    for position, higher in enumerate(categories):
        if not higher.rate or not (position == reference or _is_larger_eeo1(higher)):
            continue
        z_values = pooled_z(counts, counts[position])
        lower = [index for index, z in enumerate(z_values) if z is not None and z < -screening_z]
        if not lower:
            continue
        _, p_values = fisher_p_values(counts[lower], counts[position])
        for index, p_value in zip(lower, p_values.tolist(), strict=True):
            if p_value <= level:
                ratio = (categories[index].rate or 0) / higher.rate
                gaps[index].append(ClearGap(higher.key, ratio, p_value))
    return gaps


def _why_no_ratios(categories: Sequence[Category], why_none_selected: str) -> str | None:
    """Return the reason that a table has no impact ratios, or None if it has them."""
    included = [row for row in categories if not row.excluded]
    if not categories:
        return Why.NOBODY_ASSESSED()
    if len(included) < 2:
        return Why.ONE_CATEGORY()
    if not any(row.selected for row in included):
        if len(included) == len(categories):
            return why_none_selected
        return Why.NONE_SELECTED_AMONG_COMPARED()
    if not any(row.selected for row in included if row.may_be_reference):
        return Why.NO_ELIGIBLE_REFERENCE()
    return None


def _can_be_compared(categories: Sequence[Category]) -> bool:
    return len(categories) >= 2 and any(row.may_be_reference for row in categories)


def _counts_of(categories: Sequence[Category]) -> Floats:
    pairs = [(row.selected, (row.applicants or 0) - (row.selected or 0)) for row in categories]
    return np.array(pairs, float)


def _reference_within_jobs(overall: ImpactTable, counts: Floats) -> int:
    """Return the position of the EEO-1 category that has the highest rate within jobs.

    The larger categories are ranked by their Mantel–Haenszel risk ratio to the overall reference,
    which need not come first.
    """
    table = overall.for_findings if overall.for_findings.reference else overall
    overall_reference = [row.reading for row in table.categories].index("reference")
    ratios = {overall_reference: 1.0}
    for position, row in enumerate(table.categories):
        if position != overall_reference and _is_larger_eeo1(row):
            pair = counts[:, [position, overall_reference]]
            ratios[position] = mantel_haenszel.rate_ratio(pair) or 0
    return max(ratios, key=lambda position: ratios[position])


def _compare_pair(
    key: NamedKey, pair: Floats, significance: Significance, n_categories: int
) -> JobComparison:
    """Compare a category with the reference. `pair` is shaped (job, 2, 2), with the reference last.

    `n_categories` is the number of categories in the table, for the Bonferroni corrections.
    """
    ratio = mantel_haenszel.rate_ratio(pair)
    if ratio is None:
        return JobComparison(key)
    alpha = significance.alpha
    test = mantel_haenszel.cochran_mantel_haenszel(pair)
    permutation_p_value = _recheck_by_permutation(pair, test.p_value, alpha)
    deciding_p_value = test.p_value if permutation_p_value is None else permutation_p_value

    homogeneity = mantel_haenszel.breslow_day(pair)
    jobs_differ = None
    if homogeneity and mantel_haenszel.has_large_strata(pair):
        jobs_differ = homogeneity.p_value <= alpha / (n_categories - 1)

    odds_ratio, odds_ratio_interval = mantel_haenszel.odds_ratio(pair, alpha)
    return JobComparison(
        key,
        impact_ratio=ratio,
        odds_ratio=odds_ratio,
        odds_ratio_interval=odds_ratio_interval,
        chi_squared=test.statistic,
        p_value=test.p_value,
        breslow_day_p_value=homogeneity.p_value if homogeneity else None,
        jobs_differ=jobs_differ,
        significant_among_all=deciding_p_value <= significance.corrected_level(n_categories),
        reading=_guideline_reading(ratio, is_significant=deciding_p_value <= alpha),
        permutation_p_value=permutation_p_value,
    )


def _clear_gaps_across_jobs(
    categories: Sequence[Category],
    counts: Floats,
    position: int,
    comparators: Sequence[int],
    level: float,
) -> Iterator[ClearGap]:
    """Yield one category's gaps to higher `comparators` for which the CMH p is at most `level`."""
    for comparator in comparators:
        pair = counts[:, [position, comparator]]
        ratio = mantel_haenszel.rate_ratio(pair)
        if ratio is None or ratio >= 1:
            continue
        p_value = mantel_haenszel.cochran_mantel_haenszel(pair).p_value
        permutation_p_value = _recheck_by_permutation(pair, p_value, level)
        if permutation_p_value is not None:
            p_value = permutation_p_value
        if p_value <= level:
            yield ClearGap(categories[comparator].key, ratio, p_value)


def _recheck_by_permutation(pair: Floats, p_value: float, level: float) -> float | None:
    """Return a permutation p-value if the χ² test is significant but unreliable, or else None.

    The χ² approximation is unreliable if the counts fail the Mantel–Fleiss criterion. The seed is
    fixed, so that an audit can be reproduced.
    """
    if p_value <= level and not mantel_haenszel.suits_chi_squared(pair):
        return mantel_haenszel.permutation_p_value(pair, np.random.default_rng(0))
    return None


def _jobs_with_adverse_impact(
    job_tables: Sequence[ImpactTable], significance: Significance
) -> Iterator[str | None]:
    """Yield the jobs that have a clear gap below four-fifths, also corrected for the jobs."""
    over_jobs = replace(significance, n_tables=significance.n_tables * len(job_tables))
    for table in job_tables:
        compared = [row for row in table.for_findings.categories if row.reading]
        gaps = [row.clear_gap for row in compared if row.clear_gap]
        if any(
            is_below_four_fifths(gap.impact_ratio)
            and gap.p_value <= over_jobs.corrected_level(len(compared))
            for gap in gaps
        ):
            yield from (table.job or {}).values()


def _is_larger_eeo1(category: Category) -> bool:
    return category.may_be_reference and not category.excluded and not category.is_tiny
