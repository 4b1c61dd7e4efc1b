"""Each subgroup's own gap and its bounds, for a score that splits among the subgroups.

The rate that a subgroup is set against is w × its own + (1 − w) × the others'. Those two are
independent, so MOVER (Zou and Donner) bounds their difference or their ratio.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.missing_data import possible_shifts
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.two_proportions import mover_ratio_lower_bound
from fairsect.meta import MetaMetric, meta_metric
from fairsect.meta.composed import SubgroupDecomposition, decompose_by_subgroup
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.calibration import ObservedOverExpected
from fairsect.metrics.values import Values
from fairsect.table.statistics import WEIGHT

# MERGED from inference.limits.own_gaps:
# Each subgroup's own gap and its bounds, for a score that splits among the subgroups.


@dataclass(frozen=True, eq=False)
class SubgroupScores:
    """For the subgroups that take part. The upper ends hold whatever left-out rows held."""

    values: Floats
    lows: Floats
    highs: Floats


@dataclass(frozen=True, eq=False)
class _Bounded:
    rates: Floats
    lows: Floats
    highs: Floats

    def at(self, places: Indices) -> "_Bounded":
        return _Bounded(self.rates[places], self.lows[places], self.highs[places])


def subgroup_scores(
    evidence: Evidence, meta: MetaMetric, fail_alpha: float
) -> SubgroupScores | None:
    """An upper end errs by the evidence's α, and all the lower ends together by `fail_alpha`."""
    rates = evidence.rates
    split = decompose_by_subgroup(meta, rates.profile)
    if split is None:
        return None
    exact, seen = evidence.method != "auto", rates.profile.rates
    values = split.factors * split.gap(seen, np.full(len(seen), split.shares @ seen))
    if isinstance(evidence.sampling, AdjustedRatesModel):
        return None if meta.is_relative else _adjusted_gaps(evidence, split, values, fail_alpha)
    strict = _sides(evidence, split, fail_alpha / len(seen))
    below, above = _gaps(meta, split, strict, strict, exact)
    lows = np.maximum(np.maximum(below, -above), 0)

    if rates.left_out:
        # A rate is lowest where its left-out rows all had the second outcome.
        extremes = (evidence.for_rates(rates.completed(outcome)) for outcome in (1, 0))
        lowest, highest = (_of_seen(evidence, each, meta) for each in extremes)
    else:
        lowest = highest = _sides(evidence, split, evidence.alpha)
    if rates.left_out and split.is_pooled:
        # A subgroup's share is least, and so its gap widest, if only the others' rows count.
        lost = rates.left_out.totals[WEIGHT].sum()
        own = rates.denominators[rates.included]
        split = replace(split, shares=own / (own.sum() + lost))
    below, above = _gaps(meta, split, lowest, highest, exact)
    return SubgroupScores(
        values, np.minimum(lows, values), np.maximum(np.maximum(above, -below), values)
    )


def gaps_from_overall(evidence: Evidence, error: float) -> Floats:
    """Each subgroup's rate minus the overall one, between ends that each err by `error`.

    It is shaped (3, subgroup): the lower end, the gap and the upper end.
    """
    meta, profile = meta_metric("max:one-vs-mean"), evidence.rates.profile
    split = decompose_by_subgroup(meta, profile)
    assert split is not None
    gaps = profile.rates - split.shares @ profile.rates
    if isinstance(evidence.sampling, AdjustedRatesModel):
        below, above = _adjusted_margins(evidence.sampling, split.shares, error)
        return np.stack([gaps - below, gaps, gaps + above])
    sides = _sides(evidence, split, error)
    lows, highs = _gaps(meta, split, sides, sides, evidence.method != "auto")
    return np.stack([np.minimum(lows, gaps), gaps, np.maximum(highs, gaps)])


def _adjusted_margins(noise: AdjustedRatesModel, shares: Floats, error: float) -> Floats:
    """Below and above each gap. Adjusted rates are correlated, so Wald's replace MOVER's."""
    rates = noise.rates
    # A tiny subgroup's own interval is lopsided, and wider than a normal one.
    ends = np.stack(noise.subgroup_intervals(2 * error))[:, rates.included]
    own = np.abs(ends - rates.profile.rates) * (1 - shares)
    margins: Floats = np.maximum(noise.effect_margins(2 * error, shares), own)
    return margins


def _adjusted_gaps(
    evidence: Evidence, split: SubgroupDecomposition, values: Floats, fail_alpha: float
) -> SubgroupScores:
    noise = evidence.sampling
    assert isinstance(noise, AdjustedRatesModel)
    rates, shares = noise.rates, split.shares

    def margins(error: float) -> Floats:
        if evidence.method == "none":
            return np.zeros(len(values))
        widest: Floats = _adjusted_margins(noise, shares, error).max(axis=0)
        return widest

    reach = margins(evidence.alpha)
    if rates.left_out and rates.left_out.possible is not None:
        shifts = possible_shifts(rates)
        most = np.maximum(shifts.high, -shifts.low)[:, 0]
        reach = reach + (1 - 2 * shares) * most + shares @ most
    lows = np.maximum(values - split.factors * margins(fail_alpha / len(values)), 0)
    return SubgroupScores(values, lows, values + split.factors * reach)


def _of_seen(seen: Evidence, completed: Evidence, meta: MetaMetric) -> tuple[_Bounded, _Bounded]:
    """The sides of the subgroups that were seen, among whoever takes part once `completed`."""
    split = decompose_by_subgroup(meta, completed.rates.profile)
    assert split is not None
    places = np.searchsorted(completed.rates.included, seen.rates.included)
    own, others = _sides(completed, split, seen.alpha)
    return own.at(places), others.at(places)


def _sides(
    evidence: Evidence, split: SubgroupDecomposition, error: float
) -> tuple[_Bounded, _Bounded]:
    """Each subgroup's rate and the others', whose ends each err by `error`."""
    rates, sampling, shares = evidence.rates.profile.rates, evidence.sampling, split.shares

    def of_others(terms: Floats) -> Floats:
        return divide(shares @ terms - shares * terms, 1 - shares)

    def margin_of_others(margins: Floats) -> Floats:
        squares = (shares * margins) ** 2
        return divide(np.sqrt(np.maximum(squares.sum() - squares, 0)), 1 - shares)

    rest = of_others(rates)
    if evidence.method == "none":
        return _Bounded(rates, rates, rates), _Bounded(rest, rest, rest)
    if evidence.method == "exact":
        box = evidence.box(min(evidence.alpha, error * len(rates)))
        lows, highs = box.low[:, 0], box.high[:, 0]
        return _Bounded(rates, lows, highs), _Bounded(rest, of_others(lows), of_others(highs))
    lows, highs = (end[evidence.rates.included] for end in sampling.subgroup_intervals(2 * error))
    ends: Ends = rest - margin_of_others(rates - lows), rest + margin_of_others(highs - rates)
    if split.is_pooled and isinstance(sampling, CountModel):
        # Tiny subgroups' margins do not add up well, and their counts do.
        sums = np.maximum(sampling.sums.sum(axis=1, keepdims=True) - sampling.sums, 0)
        low, high = clopper_pearson(sampling.counts_of(sums), 2 * error)
        ends = low[:, 0], high[:, 0]
    return _Bounded(rates, lows, highs), _Bounded(rest, *ends)


def _gaps(
    meta: MetaMetric,
    split: SubgroupDecomposition,
    lowest: tuple[_Bounded, _Bounded],
    highest: tuple[_Bounded, _Bounded],
    exact: bool,
) -> Ends:
    """The ends of each own score, which is negative for a rate below the others'."""
    (own_low, others_low), (own_high, others_high) = lowest, highest
    if not meta.is_relative:
        scale = split.factors * (1 - split.shares)
        below = _least_difference(own_low, others_high, exact)
        return scale * below, -scale * _least_difference(others_low, own_high, exact)

    def signed(own: Floats, others: Floats) -> Floats:
        against = split.shares * own + (1 - split.shares) * others
        gaps = np.where(split.factors > 0, split.gap(own, against), 0)
        return np.asarray(split.factors * np.copysign(gaps, own - against))

    def least(top: _Bounded, bottom: _Bounded) -> Floats:
        ends = (top.rates, np.maximum(top.lows, 0)), (bottom.rates, bottom.highs)
        return mover_ratio_lower_bound(*ends, exact)

    one = np.ones(len(split.shares))
    return signed(least(own_low, others_high), one), signed(one, least(others_low, own_high))


def _least_difference(first: _Bounded, second: _Bounded, exact: bool) -> Floats:
    margins = first.rates - first.lows, second.highs - second.rates
    least: Floats = first.rates - second.rates - (np.add if exact else np.hypot)(*margins)
    return least


# MERGED from inference.limits.own_values:
# The bounds on each subgroup's own value, and how far its left-out rows could move them.


def value_intervals(evidence: Evidence, alpha: float) -> Ends:
    """Of the subgroups that take part. Without uncertainty, both ends are the value."""
    lows, highs = _ends_of_all(evidence, alpha)
    return lows[evidence.rates.included], highs[evidence.rates.included]


def worst_case_value_intervals(evidence: Evidence) -> Ends | None:
    """The same, whatever the left-out rows held. None if nothing bounds those."""
    rates, alpha = evidence.rates, evidence.alpha
    lows, highs = value_intervals(evidence, alpha)
    if rates.left_out is None:
        return lows, highs
    if isinstance(rates, Values) and rates.risks and isinstance(rates.metric, ObservedOverExpected):
        # Each could be an outcome that nobody expected, or an expected one that did not come.
        lost = divide(rates.left_out.totals[WEIGHT], rates.risks.whole.expected)[rates.included]
        return lows / (1 + lost), highs + lost
    if rates.left_out.possible is None:
        return None
    if isinstance(rates, Adjusted):
        shifts = possible_shifts(rates)
        lows, highs = np.clip([lows + shifts.low[:, 0], highs + shifts.high[:, 0]], *rates.span)
        return lows, highs
    # A rate is lowest where its left-out rows all had the second outcome.
    lowest = _ends_of_all(evidence.for_rates(rates.completed(1)), alpha)[0]
    highest = _ends_of_all(evidence.for_rates(rates.completed(0)), alpha)[1]
    return np.minimum(lows, lowest[rates.included]), np.maximum(highs, highest[rates.included])


def _ends_of_all(evidence: Evidence, alpha: float) -> Ends:
    values: Floats = evidence.rates.shares[:, 0]
    if evidence.method == "none":
        return values, values
    lows, highs = evidence.sampling.subgroup_intervals(alpha)
    return np.where(np.isnan(lows), -np.inf, lows), np.where(np.isnan(highs), np.inf, highs)
