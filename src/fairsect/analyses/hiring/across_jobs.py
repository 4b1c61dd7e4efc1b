"""Compare the categories within the same jobs, by Mantel–Haenszel methods.

If categories apply for different jobs, and the jobs have different selection rates, the overall
table can show a gap that no job has, or hide a gap that every job has (Simpson's paradox). So each
job is treated as a stratum, and `compare_across_jobs` gives:

- the generalised Cochran–Mantel–Haenszel (CMH) test that all categories have the same rate within
  each job;
- for each category against the reference, the Mantel–Haenszel risk ratio (its impact ratio) and
  odds ratio, the CMH test, and the Breslow–Day test of a common odds ratio;
- the jobs that show adverse impact by themselves, since opposite gaps can cancel out.

The formulas are in `fairsect.inference.mantel_haenszel`. Arrays of counts are shaped
(job, category, 2), where the last axis is the people who were selected and those who were not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.analyses.hiring.impact_tables import Significance, gap_to_report, guideline_reading
from fairsect.analyses.hiring.results import (
    AcrossJobs,
    Category,
    ClearGap,
    ImpactTable,
    JobComparison,
)
from fairsect.auditing.impact import is_below_four_fifths
from fairsect.inference import mantel_haenszel


def compare_across_jobs(
    overall: ImpactTable,
    counts: Floats,
    job_tables: Sequence[ImpactTable],
    significance: Significance,
) -> AcrossJobs:
    """Return the analysis of one table, stratified by job.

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
        gaps = _clear_gaps(categories, counts, position, comparators, level)
        comparisons.append(replace(comparison, clear_gap=gap_to_report(gaps, reference_key)))

    return replace(
        result,
        reference=reference_key,
        chi_squared=test.statistic,
        freedom=test.df,
        p_value=test.p_value,
        categories=tuple(comparisons),
        jobs_standing_out=tuple(_jobs_with_adverse_impact(job_tables, significance)),
    )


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
        reading=guideline_reading(ratio, is_significant=deciding_p_value <= alpha),
        permutation_p_value=permutation_p_value,
    )


def _clear_gaps(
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
