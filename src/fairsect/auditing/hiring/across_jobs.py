"""One answer over all the jobs, which compares people only with others for the same job."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, NamedKey
from fairsect.auditing.hiring.hiring_results import AcrossJobs, ClearGap, ImpactTable, JobComparison
from fairsect.auditing.hiring.impact_tables import Conventions, clearest, reading_of
from fairsect.auditing.impact import is_below
from fairsect.inference import mantel_haenszel as mh


def across_jobs(
    table: ImpactTable, counts: Floats, jobs: Sequence[ImpactTable], chosen: Conventions
) -> AcrossJobs:
    """`counts` is shaped (job, category, 2), with the categories of the whole `table`."""
    answer = AcrossJobs(table.assessment, table.attributes, None, table.undefined)
    places = [place for place, each in enumerate(table.categories) if not each.excluded]
    if table.undefined:
        return answer
    test = mh.cochran_mantel_haenszel(counts[:, places])
    if not test.freedom:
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
            clear_gap=clearest(_clear_gaps(table, counts, place, larger, level), key),
        )
        for place in places
        if place != reference
    )
    return replace(
        answer,
        reference=key,
        chi_squared=test.statistic,
        freedom=test.freedom,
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
        reading=reading_of(below=is_below(ratio), significant=p_value <= alpha and ratio < 1),
        permutation_p_value=permuted,
    )


def _clear_gaps(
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
        is_below(gap.impact_ratio) and gap.p_value <= chosen.among_all(len(lines)) for gap in gaps
    )
