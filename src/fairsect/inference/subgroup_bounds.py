"""Confidence bounds for individual subgroups: their scores, their gaps and their values.

- `subgroup_scores` lets a gate judge each subgroup separately, if the score is a maximum over the
  subgroups, such as the largest gap from the overall rate.
- `gaps_from_overall` and `value_intervals` bound each subgroup's signed gap and its value.
- `gap_bounds` says how large a gap an audit could have missed, if it found none significant.

A subgroup is compared with a *benchmark*, w × the subgroup's rate + (1 − w) × the rest's rate,
where w is the subgroup's weight in it. The subgroup and the rest are independent, so the method of
variance estimates recovery (MOVER) bounds their difference (Zou and Donner, 2008) or their ratio
(Donner and Zou, 2012), and the gap follows from that. MOVER adds the two margins in quadrature, and
is approximate. The "exact" method simply adds them, which is conservative under any correlation.
Rates that are adjusted for controls get Wald intervals.

In this module, an `error` is one-sided: it is the probability that one end of an interval is wrong.
An `alpha` is two-sided, except in `subgroup_scores`. Arrays are shaped (subgroup,) and cover the
included subgroups, unless stated otherwise.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import Ends, clopper_pearson, mover_ratio_lower_bound
from fairsect.inference.evidence import Evidence
from fairsect.inference.missing_data import possible_shifts
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.sampling.counts import CountModel
from fairsect.meta import MetaMetric, meta_metric
from fairsect.meta.box import Interval
from fairsect.meta.composed import SubgroupDecomposition, decompose_by_subgroup
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.calibration import ObservedOverExpected
from fairsect.metrics.values import Values
from fairsect.table.statistics import SQUARED_WEIGHT, WEIGHT

# An outcome is rare if less than this share of the people have it. A small difference can then be
# a large ratio, so the ratio is bounded too.
RARE = 0.05


@dataclass(frozen=True, eq=False)
class SubgroupScores:
    """Each subgroup's term of a maximum score: its weighted, unsigned gap from the benchmark.

    Attributes:
        values: The observed terms.
        lows: Lower bounds that hold simultaneously, to decide a fail.
        highs: Separate upper bounds, to decide a pass. They include the worst case for left-out
            rows, where that can be bounded.
    """

    values: Floats
    lows: Floats
    highs: Floats


@dataclass(frozen=True)
class GapBounds:
    """The most extreme gaps that the intervals allow.

    Attributes:
        difference: The largest absolute difference between a subgroup and the rest.
        ratio: The range of a rare outcome's rate in a subgroup, divided by its rate in the rest.
            It is None if neither outcome is rare.
    """

    difference: float
    ratio: Interval | None


@dataclass(frozen=True, eq=False)
class _Intervals:
    """Rates or means, with the lower and the upper ends of their intervals."""

    rates: Floats
    lows: Floats
    highs: Floats

    def take(self, places: Indices) -> "_Intervals":
        return _Intervals(self.rates[places], self.lows[places], self.highs[places])


# The intervals of each subgroup, and those of each subgroup's rest.
_SubgroupAndRest = tuple[_Intervals, _Intervals]


def subgroup_scores(
    evidence: Evidence, meta: MetaMetric, fail_alpha: float
) -> SubgroupScores | None:
    """Return each subgroup's term of the score with its bounds, or None if there are no such terms.

    Each upper bound has the evidence's α as its error. The lower bounds are Bonferroni-corrected to
    a family-wise error of `fail_alpha`. A ratio of adjusted rates also gives None.
    """
    rates = evidence.rates
    terms = decompose_by_subgroup(meta, rates.profile)
    if terms is None:
        return None
    observed = rates.profile.rates
    benchmark = np.full(len(observed), terms.shares @ observed)
    values = terms.factors * terms.gap(observed, benchmark)
    if isinstance(evidence.sampling, AdjustedRatesModel):
        return None if meta.is_relative else _adjusted_scores(evidence, terms, values, fail_alpha)

    exact = evidence.method != "auto"
    corrected = _subgroup_and_rest(evidence, terms, fail_alpha / len(observed))
    signed_lows, signed_highs = _signed_bounds(meta, terms, corrected, corrected, exact)
    lows = np.maximum(np.maximum(signed_lows, -signed_highs), 0)

    if rates.left_out:
        # A rate is lowest if none of its left-out rows were hits, and highest if all were.
        lowest = _if_left_out_rows_had(1, evidence, meta)
        highest = _if_left_out_rows_had(0, evidence, meta)
    else:
        lowest = highest = _subgroup_and_rest(evidence, terms, evidence.alpha)
    if rates.left_out and terms.is_pooled:
        # A subgroup's gap is widest where its weight in the benchmark is smallest, which is when
        # all the left-out rows count toward the rest.
        left_out_weight = rates.left_out.totals[WEIGHT].sum()
        weights = rates.denominators[rates.included]
        terms = replace(terms, shares=weights / (weights.sum() + left_out_weight))
    signed_lows, signed_highs = _signed_bounds(meta, terms, lowest, highest, exact)
    highs = np.maximum(signed_highs, -signed_lows)
    return SubgroupScores(values, np.minimum(lows, values), np.maximum(highs, values))


def gaps_from_overall(evidence: Evidence, error: float) -> Floats:
    """Return each subgroup's rate minus the overall rate, with bounds of this one-sided error.

    The result is shaped (3, subgroup): the lower end, the gap and the upper end.
    """
    meta, profile = meta_metric("max:one-vs-mean"), evidence.rates.profile
    terms = decompose_by_subgroup(meta, profile)
    assert terms is not None
    gaps = profile.rates - terms.shares @ profile.rates
    if isinstance(evidence.sampling, AdjustedRatesModel):
        below, above = _adjusted_margins(evidence.sampling, terms.shares, error)
        return np.stack([gaps - below, gaps, gaps + above])
    intervals = _subgroup_and_rest(evidence, terms, error)
    lows, highs = _signed_bounds(meta, terms, intervals, intervals, exact=evidence.method != "auto")
    return np.stack([np.minimum(lows, gaps), gaps, np.maximum(highs, gaps)])


def value_intervals(evidence: Evidence, alpha: float) -> Ends:
    """Return each subgroup's two-sided 1 − alpha interval, or its value twice for method "none"."""
    lows, highs = _intervals_of_all_subgroups(evidence, alpha)
    return lows[evidence.rates.included], highs[evidence.rates.included]


def worst_case_value_intervals(evidence: Evidence) -> Ends | None:
    """Return the `value_intervals`, widened to cover any values of the left-out rows.

    These are worst-case (Manski) bounds. The result is None if the rows' values have no bound.
    """
    rates, alpha = evidence.rates, evidence.alpha
    lows, highs = value_intervals(evidence, alpha)
    if rates.left_out is None:
        return lows, highs
    if isinstance(rates, Values) and rates.risks and isinstance(rates.metric, ObservedOverExpected):
        # At worst, a left-out row adds its whole weight to E and none to O, or the reverse.
        left_out = divide(rates.left_out.totals[WEIGHT], rates.risks.totals.expected)[
            rates.included
        ]
        return lows / (1 + left_out), highs + left_out
    if rates.left_out.possible is None:
        return None
    if isinstance(rates, Adjusted):
        shifts = possible_shifts(rates)
        lows, highs = np.clip([lows + shifts.low[:, 0], highs + shifts.high[:, 0]], *rates.span)
        return lows, highs
    # A rate is lowest if none of its left-out rows were hits, and highest if all were.
    lowest = _intervals_of_all_subgroups(evidence.for_rates(rates.with_left_out_as(1)), alpha)[0]
    highest = _intervals_of_all_subgroups(evidence.for_rates(rates.with_left_out_as(0)), alpha)[1]
    return np.minimum(lows, lowest[rates.included]), np.maximum(highs, highest[rates.included])


def gap_bounds(evidence: Evidence, places: Indices) -> GapBounds:
    """Bound the largest gap from the rest, among the subgroups at these positions in the profile.

    Each gap gets a two-sided interval, Bonferroni-corrected for the number of subgroups, and the
    most extreme ends are returned.
    """
    sampling = evidence.sampling
    # Two subgroups have only one gap between them, and so need no correction.
    alpha = evidence.alpha / (len(places) if len(evidence.rates.included) > 2 else 1)
    if isinstance(sampling, AdjustedRatesModel):
        return _adjusted_gap_bounds(sampling, places, alpha)
    if isinstance(sampling, CountModel):
        subgroups, rest = _count_intervals(sampling, places, alpha)
    else:
        subgroups, rest = _mean_intervals(evidence, places, alpha)

    exact = evidence.method == "exact"
    lows = _difference_lower_bound(subgroups, rest, exact)
    highs = -_difference_lower_bound(rest, subgroups, exact)
    min_value, max_value = evidence.rates.metric.span
    difference = min(float(np.abs([lows, highs]).max()), max_value - min_value)

    rare = _rare_outcome(evidence)
    if rare is None:
        return GapBounds(difference, None)
    lowest_ratio = float(_ratio_lower_bound(subgroups, rest, exact)[:, rare].min())
    lowest_reciprocal = float(_ratio_lower_bound(rest, subgroups, exact)[:, rare].min())
    highest_ratio = 1 / lowest_reciprocal if lowest_reciprocal else np.inf
    return GapBounds(difference, (lowest_ratio, highest_ratio))


def _intervals_of_all_subgroups(evidence: Evidence, alpha: float) -> Ends:
    """Return an interval for every subgroup, included or not. An undefined end is infinite."""
    values: Floats = evidence.rates.shares[:, 0]
    if evidence.method == "none":
        return values, values
    lows, highs = evidence.sampling.subgroup_intervals(alpha)
    return np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)


def _subgroup_and_rest(
    evidence: Evidence, terms: SubgroupDecomposition, error: float
) -> _SubgroupAndRest:
    """Return intervals for each subgroup's rate, and for the weighted mean of the other rates."""
    rates, sampling, shares = evidence.rates.profile.rates, evidence.sampling, terms.shares

    def mean_of_others(values: Floats) -> Floats:
        return divide(shares @ values - shares * values, 1 - shares)

    def margin_of_others(margins: Floats) -> Floats:
        squares = (shares * margins) ** 2
        return divide(np.sqrt(np.maximum(squares.sum() - squares, 0)), 1 - shares)

    rest = mean_of_others(rates)
    if evidence.method == "none":
        return _Intervals(rates, rates, rates), _Intervals(rest, rest, rest)
    if evidence.method == "exact":
        box = evidence.box(min(evidence.alpha, error * len(rates)))
        lows, highs = box.low[:, 0], box.high[:, 0]
        rest_lows, rest_highs = mean_of_others(lows), mean_of_others(highs)
        return _Intervals(rates, lows, highs), _Intervals(rest, rest_lows, rest_highs)

    lows, highs = (end[evidence.rates.included] for end in sampling.subgroup_intervals(2 * error))
    if terms.is_pooled and isinstance(sampling, CountModel):
        # The margins of tiny subgroups combine poorly, so the rest's counts are pooled instead.
        rest_sums = np.maximum(sampling.sums.sum(axis=1, keepdims=True) - sampling.sums, 0)
        low, high = clopper_pearson(sampling.counts_of(rest_sums), 2 * error)
        rest_lows, rest_highs = low[:, 0], high[:, 0]
    else:
        rest_lows = rest - margin_of_others(rates - lows)
        rest_highs = rest + margin_of_others(highs - rates)
    return _Intervals(rates, lows, highs), _Intervals(rest, rest_lows, rest_highs)


def _if_left_out_rows_had(outcome: int, evidence: Evidence, meta: MetaMetric) -> _SubgroupAndRest:
    """Return `_subgroup_and_rest` as it would be if every left-out row had this outcome.

    Those rows may bring further subgroups above `min_size`. Such subgroups count toward the rest,
    but the result covers only the subgroups that are included in `evidence`.
    """
    completed = evidence.for_rates(evidence.rates.with_left_out_as(outcome))
    terms = decompose_by_subgroup(meta, completed.rates.profile)
    assert terms is not None
    places = np.searchsorted(completed.rates.included, evidence.rates.included)
    subgroup, rest = _subgroup_and_rest(completed, terms, evidence.alpha)
    return subgroup.take(places), rest.take(places)


def _signed_bounds(
    meta: MetaMetric,
    terms: SubgroupDecomposition,
    lowest: _SubgroupAndRest,
    highest: _SubgroupAndRest,
    exact: bool,
) -> Ends:
    """Bound each subgroup's term, with a negative sign where the subgroup is below the rest.

    `lowest` and `highest` are the intervals at the two extremes of the left-out rows. They are the
    same if no rows were left out.
    """
    subgroup_low, rest_low = lowest
    subgroup_high, rest_high = highest
    if not meta.is_relative:
        # rate − benchmark = (1 − w) × (rate − rest).
        scale = terms.factors * (1 - terms.shares)
        lows = scale * _difference_lower_bound(subgroup_low, rest_high, exact)
        highs = -scale * _difference_lower_bound(rest_low, subgroup_high, exact)
        return lows, highs

    def signed_term(rate: Floats, rest: Floats) -> Floats:
        benchmark = terms.shares * rate + (1 - terms.shares) * rest
        gaps = np.where(terms.factors > 0, terms.gap(rate, benchmark), 0)
        return np.asarray(terms.factors * np.copysign(gaps, rate - benchmark))

    # A relative gap depends only on rate / rest, so one of the two can be set to 1.
    ones = np.ones(len(terms.shares))
    lows = signed_term(_ratio_lower_bound(subgroup_low, rest_high, exact), ones)
    highs = signed_term(ones, _ratio_lower_bound(rest_low, subgroup_high, exact))
    return lows, highs


def _difference_lower_bound(first: _Intervals, second: _Intervals, exact: bool) -> Floats:
    """Return the MOVER lower bound on first − second. If `exact`, the margins are simply added."""
    combine = np.add if exact else np.hypot
    margin = combine(first.rates - first.lows, second.highs - second.rates)
    bound: Floats = first.rates - second.rates - margin
    return bound


def _ratio_lower_bound(first: _Intervals, second: _Intervals, exact: bool) -> Floats:
    """Return the MOVER lower bound on first / second."""
    numerator = first.rates, np.maximum(first.lows, 0)
    return mover_ratio_lower_bound(numerator, (second.rates, second.highs), exact)


def _adjusted_scores(
    evidence: Evidence, terms: SubgroupDecomposition, values: Floats, fail_alpha: float
) -> SubgroupScores:
    """Return `subgroup_scores` for adjusted rates, using the wider of each gap's two margins."""
    model = evidence.sampling
    assert isinstance(model, AdjustedRatesModel)
    rates, shares = model.rates, terms.shares

    def margins(error: float) -> Floats:
        if evidence.method == "none":
            return np.zeros(len(values))
        wider: Floats = _adjusted_margins(model, shares, error).max(axis=0)
        return wider

    above = margins(evidence.alpha)
    if rates.left_out and rates.left_out.possible is not None:
        shifts = possible_shifts(rates)
        max_shifts = np.maximum(shifts.high, -shifts.low)[:, 0]
        # The gap moves by (1 − w) × the subgroup's shift, plus the others' weighted shifts.
        above = above + (1 - 2 * shares) * max_shifts + shares @ max_shifts
    lows = np.maximum(values - terms.factors * margins(fail_alpha / len(values)), 0)
    return SubgroupScores(values, lows, values + terms.factors * above)


def _adjusted_margins(model: AdjustedRatesModel, shares: Floats, error: float) -> Floats:
    """Return the Wald margins below and above each adjusted rate's gap, shaped (2, subgroup)."""
    rates = model.rates
    # A tiny subgroup's own interval is asymmetric and wider than a normal one, so it sets a floor.
    ends = np.stack(model.subgroup_intervals(2 * error))[:, rates.included]
    floors = np.abs(ends - rates.profile.rates) * (1 - shares)
    margins: Floats = np.maximum(model.effect_margins(2 * error, shares), floors)
    return margins


def _rare_outcome(evidence: Evidence) -> int | None:
    """Return 0 if few people are in a rate's numerator, 1 if few are outside it, or else None."""
    rates = evidence.rates
    if not rates.metric.is_rate or rates.all_classes or rates.overall is None:
        return None
    if rates.overall < RARE:
        return 0
    return 1 if rates.overall > 1 - RARE else None


def _count_intervals(sampling: CountModel, places: Indices, alpha: float) -> _SubgroupAndRest:
    """Return Clopper–Pearson intervals for each subgroup and its rest, shaped (place, outcome)."""
    subgroup_sums = sampling.sums[:, places]
    rest_sums = np.maximum(sampling.rates.sums.sum(axis=1, keepdims=True) - subgroup_sums, 0)
    rest_sums[SQUARED_WEIGHT] *= max(sampling.pooled_inflation, 1)

    def intervals(sums: Floats) -> _Intervals:
        counts = sampling.counts_of(sums)
        shares = divide(counts, counts.sum(axis=-1, keepdims=True))
        return _Intervals(shares, *clopper_pearson(counts, alpha))

    return intervals(subgroup_sums), intervals(rest_sums)


def _mean_intervals(evidence: Evidence, places: Indices, alpha: float) -> _SubgroupAndRest:
    """Return intervals for each subgroup's value, and for the size-weighted mean of the others.

    The other subgroups' weighted margins are added in quadrature, or simply added if "exact". The
    arrays are shaped (place, 1).
    """
    rates = evidence.rates
    values, shares = rates.profile.rates, rates.profile.population_shares
    lows, highs = (ends[rates.included] for ends in evidence.sampling.subgroup_intervals(alpha))
    weights = np.tile(shares, (len(places), 1))
    weights[np.arange(len(places)), places] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    norm = 1 if evidence.method == "exact" else 2
    below = np.linalg.norm(weights * (values - lows), norm, axis=1)
    above = np.linalg.norm(weights * (highs - values), norm, axis=1)
    rest = weights @ values
    return (
        _Intervals(values[places, None], lows[places, None], highs[places, None]),
        _Intervals(rest[:, None], (rest - below)[:, None], (rest + above)[:, None]),
    )


def _adjusted_gap_bounds(model: AdjustedRatesModel, places: Indices, alpha: float) -> GapBounds:
    """Bound the gaps of adjusted rates by Wald intervals, since those rates are correlated.

    A subgroup's gap from the rest is its effect divided by the rest's share of the population.
    """
    rates, fit = model.rates, model.rates.fit
    values, rest_shares = rates.profile.rates[places], 1 - fit.shares[places]
    gaps = fit.effects[places] / rest_shares
    wald = model.effect_margins(alpha)[places] / rest_shares
    # Near 0 or 1, a subgroup's own interval is asymmetric and wider than a normal one.
    value_lows, value_highs = (
        ends[rates.included][places] for ends in model.subgroup_intervals(alpha)
    )
    lows = gaps - np.maximum(wald, values - value_lows)
    highs = gaps + np.maximum(wald, value_highs - values)
    difference = float(np.maximum(-lows, highs).max())
    if not rates.metric.is_rate:
        return GapBounds(difference, None)
    if RARE <= fit.overall <= 1 - RARE:
        return GapBounds(min(difference, 1), None)

    overall, ends = fit.overall, np.stack([lows, highs])
    if overall > RARE:  # The rare outcome is the complement of the rate.
        overall, ends = 1 - overall, -ends[::-1]
    # The overall rate is held fixed, so a gap of g puts the rest at overall − share × g.
    subgroup = np.maximum(overall + rest_shares * ends, 0)
    rest = overall - (1 - rest_shares) * ends
    ratios = np.where(rest > 0, divide(subgroup, rest), np.inf)
    return GapBounds(min(difference, 1), (float(ratios[0].min()), float(ratios[1].max())))
