"""Worst-case bounds for rows that were left out because a value is missing.

Nothing is assumed about the missing values. A subgroup's rate may lie anywhere between two
extremes: none of its left-out rows are hits, or all of them are. These are worst-case bounds in the
sense of Manski (1989). The module has three parts:

- Checks of how much is missing, for metrics whose missing values have no bound.
- `worst_case_score` and `best_case_score`, which bound a score over the possible rates.
- `possible_shifts`, which bounds how far the left-out rows could move rates that are adjusted for
  controls.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fairsect._core.arrays import ALPHA
from fairsect._core.errors import FairsectError
from fairsect._core.levels import may_be_unknown
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import fold
from fairsect.inference.counts import simultaneous_box
from fairsect.inference.sampling import count_model, sampling_model
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.box import Box, Interval
from fairsect.metrics.adjusted import Adjusted, TwoWayFit, left_out_totals, possible_sums
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE, ROWS, WEIGHT

# The share of a subgroup that may be left out, where the missing values have no bound.
MAX_MISSING_SHARE = 0.01
# The number of cut points that `_profiles_at_possible_sizes` tries.
_SIZE_STEPS = 8


@dataclass(frozen=True, eq=False)
class _Completions:
    """What the data could be if the left-out rows were filled in.

    Attributes:
        profiles: The subgroups at several sizes that they could then have.
        rates: The range of each rate.
        intervals: The range of each rate's simultaneous confidence interval.
    """

    profiles: list[Profile]
    rates: Box
    intervals: Box


def subgroups_with_missing_rows(rates: Disaggregated) -> Indices:
    """Return the subgroups that have left-out people and would reach `min_size` with them.

    The subgroup with the largest missing share comes first.
    """
    missing, everyone = rates.people_left_out, rates.people + rates.people_left_out
    places = np.flatnonzero((missing > 0) & ~rates.is_too_small(everyone))
    return places[np.lexsort((-missing[places], -missing[places] / everyone[places]))]


def too_many_missing(rates: Disaggregated) -> bool:
    """Return whether a subgroup is missing over `MAX_MISSING_SHARE` of its people or its weight."""
    if rates.left_out is None:
        return False
    if isinstance(rates, Adjusted) and _largest_missing_share(rates) > MAX_MISSING_SHARE:
        return True
    places = subgroups_with_missing_rows(rates)
    missing = rates.left_out.totals[[PEOPLE, WEIGHT]][:, places]
    observed = np.stack([rates.people, rates.denominators])[:, places]
    by_people, by_weight = missing > MAX_MISSING_SHARE * (observed + missing)
    if rates.clustering:  # A cluster that lost one row of many is still observed.
        return bool(by_weight.any())
    return bool(by_people.any() or by_weight.any())


def mostly_unknown_attribute(
    rates: Disaggregated, is_unknown: Callable[[str | None], bool] = may_be_unknown
) -> str | None:
    """Return the first attribute that is unknown for at least half of the people, if there is one.

    By default, a value such as "NA" counts as unknown, although it may be a real code.
    """
    people = rates.people + rates.people_left_out
    # If "None" is an attribute's only value in the whole table, it is a program's word for missing.
    placeholders = set() if rates.stratum else {"none"}
    values_by_attribute = zip(*rates.subgroups.keys, strict=True)
    for name, values in zip(rates.subgroups.attributes, values_by_attribute, strict=True):
        unknown = np.array([is_unknown(value) for value in values])
        known_values = {fold(value or "") for value in compress(values, ~unknown)}
        if known_values <= placeholders or 2 * people[unknown].sum() >= people.sum():
            return name
    return None


def worst_case_score(
    rates: Disaggregated, meta: MetaMetric, value: float, upper_end: float | None, alpha: float
) -> float | None:
    """Return the highest that the left-out rows could make a score, or its interval's `upper_end`.

    Both the score and its exact upper bound are maximised over the possible rates. A simulated
    upper end lies between those two, so it is raised by the larger of their two increases, but not
    beyond the maximised exact bound. The result is None if the missing values have no bound.
    """
    possible = _completions(rates, meta, alpha)
    if possible is None:
        return None
    try:
        max_score = max(_upper_bound(meta, p, possible.rates) for p in possible.profiles)
    except FairsectError:  # OWA weights fit only one number of subgroups.
        return math.inf
    if upper_end is None:
        return max(max_score, value)
    max_bound = max(_upper_bound(meta, p, possible.intervals) for p in possible.profiles)
    observed_bound = _upper_bound(meta, rates.profile, sampling_model(rates).box(alpha))
    bound_increase = max_bound - observed_bound if math.isfinite(observed_bound) else 0
    increase = max(max_score - value, bound_increase)
    return max(upper_end, min(upper_end + increase, max_bound))


def best_case_score(rates: Disaggregated, meta: MetaMetric, value: float) -> float | None:
    """Return the lowest that the left-out rows could make a score, or None if that has no bound."""
    possible = _completions(rates, meta, ALPHA)
    if possible is None:
        return None
    try:
        lows = [_score_range(meta, profile, possible.rates)[0] for profile in possible.profiles]
    except FairsectError:  # OWA weights fit only one number of subgroups.
        return 0
    return min(value, *(0 if math.isnan(low) else low for low in lows))


def cannot_exceed_one(rates: Disaggregated, meta: MetaMetric) -> bool:
    """Return whether a score is at most 1 for any rates, so that a higher limit tests nothing."""
    if not rates.metric.is_rate or not meta.has_exact_bounds:
        return False
    zeros = np.zeros((len(rates.included), rates.sums.shape[-1]))
    any_rates = Box(zeros, zeros + 1, zeros[0], zeros[0] + 1)
    return not exceeds(_upper_bound(meta, rates.profile, any_rates), 1)


def possible_shifts(rates: Adjusted) -> Box:
    """Return the least and the most that the left-out rows could add to each adjusted rate.

    Rows that are added to a least-squares fit move an estimate by their residuals in the old fit,
    times their influence in the new fit. For each rate in turn, every cell's left-out rows are
    given the outcome that moves that rate furthest. This is exact if the rows are sure to be in the
    denominator. Otherwise, the worse of two designs is used: with all of the rows, and with none.

    The box's pooled ends are the shifts of the overall rate.
    """
    full_fit, missing, strata = _fit_with_left_out_rows(rates)
    fit, is_fitted = rates.fit, np.isin(strata, rates.fitted_strata)
    predicted = np.tile(fit.overall + fit.effects, (len(strata), 1))
    predicted[is_fitted] = fit.fitted
    hits, misses = rates.cells(lambda stratum: possible_sums(stratum)[WEIGHT].T)[:, strata]
    rows, columns = np.nonzero(missing)
    # Shaped (possible outcome, cell with left-out rows).
    residuals = np.stack([hits * (1 - predicted), misses * -predicted])[:, rows, columns]

    designs = [(full_fit, full_fit.stratum_influence)]
    surely_in_denominator = rates.metric.is_distribution and np.allclose(hits, misses)
    if not surely_in_denominator:
        # A row outside the denominator moves nothing, and leaves the other rows more influence.
        mix = full_fit.mix.copy()
        mix[is_fitted] = fit.mix
        designs.append((fit, mix @ fit.subgroup_influence.T))
        residuals = np.vstack([residuals, np.zeros(len(rows))])

    n_subgroups = len(fit.effects)
    shifts = np.empty((2, n_subgroups + 1))  # The last column is for the overall rate.
    for place in range(n_subgroups + 1):
        moves_by_design = []
        for design, stratum_influence in designs:
            influence = np.full(len(rows), 1 / design.total)
            if place < n_subgroups:
                influence += (
                    design.subgroup_influence[place, columns] - stratum_influence[rows, place]
                )
            moves_by_design.append(influence * residuals)
        moves = np.concatenate(moves_by_design)
        shifts[:, place] = moves.min(axis=0).sum(), moves.max(axis=0).sum()
    # Outcome 1 is the complement of the rate, and so moves the opposite way.
    low, high = np.stack([shifts, -shifts[::-1]], axis=-1)
    return Box(low[:-1], high[:-1], low[-1], high[-1])


def _fit_with_left_out_rows(rates: Adjusted) -> tuple[TwoWayFit, Floats, Indices]:
    """Return the design of the fit if every left-out row were in the denominator.

    Returns:
        A fit whose values are all 0, the left-out weight shaped (stratum, subgroup), and the
        positions of the strata that both cover.
    """
    missing = rates.cells(lambda stratum: left_out_totals(stratum)[WEIGHT])
    weights = rates.cells(lambda stratum: stratum.denominators) + missing
    strata = np.flatnonzero(weights.any(axis=1))
    return TwoWayFit(weights[strata], np.zeros_like(weights[strata])), missing[strata], strata


def _largest_missing_share(rates: Adjusted) -> float:
    """Return the largest missing share of any subgroup, in the strata where it can be compared.

    Each cell is weighted by the share of its stratum that belongs to other subgroups.
    """
    if not len(rates.included):
        return 0
    fit, missing, _ = _fit_with_left_out_rows(rates)
    others = 1 - fit.mix
    return float(((others * missing).sum(axis=0) / (others * fit.weights).sum(axis=0)).max())


def _completions(rates: Disaggregated, meta: MetaMetric, alpha: float) -> _Completions | None:
    """Return the ranges that the left-out rows allow, or None if they cannot be bounded."""
    left_out = rates.left_out
    if left_out is None or left_out.possible is None:
        return None
    if rates.all_classes and not meta.has_exact_bounds:
        return None
    n_outcomes = rates.sums.shape[-1]
    # Only the sizes of `full` matter, so the left-out rows are spread evenly over the outcomes.
    full = replace(rates, sums=rates.sums + left_out.totals[:ROWS, :, None] / n_outcomes)
    if isinstance(rates, Adjusted):
        rate_ranges, interval_ranges = _adjusted_ranges(rates, sampling_model(rates).box(alpha))
        growth = full.denominators[rates.included] / rates.denominators[rates.included]
        profile = replace(rates.profile, sizes=rates.profile.sizes * growth)
        observed_shares = 1 / growth
    else:
        extremes = [
            _rates_and_intervals(rates.with_left_out_as(outcome), full.included, alpha)
            for outcome in range(n_outcomes)
        ]
        rate_ranges = _envelope([points for points, _ in extremes])
        interval_ranges = _envelope([intervals for _, intervals in extremes])
        profile = full.profile
        observed_shares = rates.denominators[full.included] / full.denominators[full.included]
    profiles = list(_profiles_at_possible_sizes(profile, observed_shares, rate_ranges, meta))
    return _Completions(profiles, rate_ranges, interval_ranges)


def _adjusted_ranges(rates: Adjusted, intervals: Box) -> tuple[Box, Box]:
    """Return the adjusted rates and their `intervals`, each widened by the `possible_shifts`."""
    shifts, fit = possible_shifts(rates), rates.fit

    def widen(box: Box) -> Box:
        return Box(
            np.clip(box.low + shifts.low, *rates.span),
            np.clip(box.high + shifts.high, *rates.span),
            np.clip(box.pooled_low + shifts.pooled_low, *rates.span),
            np.clip(box.pooled_high + shifts.pooled_high, *rates.span),
        )

    values = np.append(fit.overall + fit.effects, fit.overall)
    by_outcome = np.column_stack([values, 1 - values])
    subgroups, overall = by_outcome[:-1], by_outcome[-1]
    return widen(Box(subgroups, subgroups, overall, overall)), widen(intervals)


def _rates_and_intervals(rates: Disaggregated, places: Indices, alpha: float) -> tuple[Box, Box]:
    """Return these subgroups' rates as a box of zero width, and their simultaneous intervals.

    Both are NaN for a subgroup with nobody in its denominator.
    """
    sums, sampling = rates.sums[:, places], count_model(rates)
    shares, pooled = rates.shares[places], sums[WEIGHT].sum(axis=0) / sums[WEIGHT].sum()
    box = simultaneous_box(sampling.counts_of(sums), sampling.pooled_counts(sums), alpha)
    low, high = (np.where(np.isnan(shares), np.nan, end) for end in (box.low, box.high))
    return Box(shares, shares, pooled, pooled), replace(box, low=low, high=high)


def _envelope(boxes: Sequence[Box]) -> Box:
    """Return the smallest box that contains all the boxes, ignoring NaN."""
    return Box(
        np.fmin.reduce([box.low for box in boxes]),
        np.fmax.reduce([box.high for box in boxes]),
        np.fmin.reduce([box.pooled_low for box in boxes]),
        np.fmax.reduce([box.pooled_high for box in boxes]),
    )


def _profiles_at_possible_sizes(
    profile: Profile, observed_shares: Floats, box: Box, meta: MetaMetric
) -> Iterator[Profile]:
    """Yield the profile at its full sizes, and at other sizes that could raise a weighted score.

    A left-out row may be outside the denominator, so each size lies between its observed and its
    full value. A size-weighted score is highest if only the most extreme subgroups have their full
    sizes. An inverse-size-weighted score is highest if only the other subgroups do. Both are tried,
    at a few cut points in the order of extremity, so this search is not exhaustive.
    """
    yield profile
    if not meta.is_weighted:
        return
    smallest = np.maximum(observed_shares, 1e-6)
    extremity = np.maximum(box.high - box.pooled_low, box.pooled_high - box.low).max(axis=1)
    ranks = np.argsort(np.argsort(-extremity))
    for cut in np.unique(np.geomspace(1, len(profile), _SIZE_STEPS).round()):
        for is_full in (ranks < cut, ranks >= cut):
            yield replace(profile, sizes=profile.sizes * np.where(is_full, 1, smallest))


def _upper_bound(meta: MetaMetric, profile: Profile, box: Box) -> float:
    """Return the highest score over a box of rates, or infinity if that is undefined."""
    high = _score_range(meta, profile, box)[1]
    return math.inf if math.isnan(high) else high


def _score_range(meta: MetaMetric, profile: Profile, box: Box) -> Interval:
    """Bound a score over a box of rates: exactly, or by search for a custom meta-metric."""
    if meta.has_exact_bounds:
        return meta.exact_bounds(profile, box)
    return meta.explored_bounds(profile, box, profile.rates[None])
