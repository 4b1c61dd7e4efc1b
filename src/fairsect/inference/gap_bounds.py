"""How large a gap the data still allow, between any of some subgroups and everyone else.

An audit that finds no significant gap uses these bounds to say what it could have missed. Each
subgroup's gap from the rest gets a two-sided interval, Bonferroni-corrected for the number of
subgroups, and `gap_bounds` returns the most extreme ends.

A subgroup's interval and the rest's are combined by the method of variance estimates recovery
(MOVER; Zou and Donner, 2008), which adds their margins in quadrature and is approximate. With the
"exact" method the margins are simply added, which is conservative under any correlation. Rates that
are adjusted for controls get Wald intervals instead.
"""

from dataclasses import dataclass

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.adjusted import AdjustedRatesModel
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.two_proportions import mover_ratio_lower_bound
from fairsect.meta.box import Interval
from fairsect.table.statistics import SQUARED_WEIGHT

# An outcome is rare if less than this share of the people have it. A small difference can then be
# a large ratio, so the ratio is bounded too.
RARE = 0.05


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
class _Estimates:
    """Values with the ends of their intervals, each shaped (subgroup, outcome)."""

    values: Floats
    lows: Floats
    highs: Floats


def gap_bounds(evidence: Evidence, places: Indices) -> GapBounds:
    """Return simultaneous bounds on the gaps of the subgroups at these positions in the profile."""
    sampling = evidence.sampling
    # Two subgroups have only one gap between them, and so need no correction.
    error = evidence.alpha / (len(places) if len(evidence.rates.included) > 2 else 1)
    if isinstance(sampling, AdjustedRatesModel):
        return _adjusted_bounds(sampling, places, error)
    if isinstance(sampling, CountModel):
        subgroups, rest = _rate_estimates(sampling, places, error)
    else:
        subgroups, rest = _mean_estimates(evidence, places, error)

    exact = evidence.method == "exact"
    combine = np.add if exact else np.hypot
    gaps = subgroups.values - rest.values
    lows = gaps - combine(subgroups.values - subgroups.lows, rest.highs - rest.values)
    highs = gaps + combine(subgroups.highs - subgroups.values, rest.values - rest.lows)
    min_value, max_value = evidence.rates.metric.span
    difference = min(float(np.maximum(-lows, highs).max()), max_value - min_value)

    rare = _rare_outcome(evidence)
    if rare is None:
        return GapBounds(difference, None)
    lowest_ratio = _lowest_ratio(subgroups, rest, rare, exact)
    lowest_reciprocal = _lowest_ratio(rest, subgroups, rare, exact)
    highest_ratio = 1 / lowest_reciprocal if lowest_reciprocal else np.inf
    return GapBounds(difference, (lowest_ratio, highest_ratio))


def _rare_outcome(evidence: Evidence) -> int | None:
    """Return 0 if few people are in a rate's numerator, 1 if few are outside it, or else None."""
    rates = evidence.rates
    if not rates.metric.is_rate or rates.all_classes or rates.overall is None:
        return None
    if rates.overall < RARE:
        return 0
    return 1 if rates.overall > 1 - RARE else None


def _lowest_ratio(
    numerator: _Estimates, denominator: _Estimates, outcome: int, exact: bool
) -> float:
    """Return the smallest lower bound, over the subgroups, on the ratio of one outcome's rates."""
    bounds = mover_ratio_lower_bound(
        (numerator.values, numerator.lows), (denominator.values, denominator.highs), exact
    )
    return float(bounds[:, outcome].min())


def _rate_estimates(
    sampling: CountModel, places: Indices, error: float
) -> tuple[_Estimates, _Estimates]:
    """Return Clopper–Pearson intervals for each subgroup and its rest, from effective counts."""
    subgroup_sums = sampling.sums[:, places]
    rest_sums = np.maximum(sampling.rates.sums.sum(axis=1, keepdims=True) - subgroup_sums, 0)
    rest_sums[SQUARED_WEIGHT] *= max(sampling.pooled_inflation, 1)

    def estimates(sums: Floats) -> _Estimates:
        counts = sampling.counts_of(sums)
        shares = divide(counts, counts.sum(axis=-1, keepdims=True))
        return _Estimates(shares, *clopper_pearson(counts, error))

    return estimates(subgroup_sums), estimates(rest_sums)


def _mean_estimates(
    evidence: Evidence, places: Indices, error: float
) -> tuple[_Estimates, _Estimates]:
    """Return intervals for each subgroup's value, and for the size-weighted mean of the others.

    The other subgroups' weighted margins are added in quadrature, or simply added if "exact".
    """
    rates = evidence.rates
    values, shares = rates.profile.rates, rates.profile.population_shares
    lows, highs = (ends[rates.included] for ends in evidence.sampling.subgroup_intervals(error))
    weights = np.tile(shares, (len(places), 1))
    weights[np.arange(len(places)), places] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    norm = 1 if evidence.method == "exact" else 2
    below = np.linalg.norm(weights * (values - lows), norm, axis=1)
    above = np.linalg.norm(weights * (highs - values), norm, axis=1)
    rest = weights @ values
    return (
        _Estimates(values[places, None], lows[places, None], highs[places, None]),
        _Estimates(rest[:, None], (rest - below)[:, None], (rest + above)[:, None]),
    )


def _adjusted_bounds(model: AdjustedRatesModel, places: Indices, error: float) -> GapBounds:
    """Bound the gaps of adjusted rates by Wald intervals, since those rates are correlated.

    A subgroup's gap from the rest is its effect divided by the rest's share of the population.
    """
    rates, fit = model.rates, model.rates.fit
    values, rest_shares = rates.profile.rates[places], 1 - fit.shares[places]
    gaps = fit.effects[places] / rest_shares
    wald = model.effect_margins(error)[places] / rest_shares
    # Near 0 or 1, a subgroup's own interval is asymmetric and wider than a normal one.
    value_lows, value_highs = (
        ends[rates.included][places] for ends in model.subgroup_intervals(error)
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
