"""Simultaneous confidence bounds on the gap between some subgroups and everyone else."""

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

# An outcome is rare if under this share of the people have it.
RARE = 0.05


@dataclass(frozen=True)
class GapBounds:
    # The largest absolute difference that any of the intervals allows.
    difference: float
    # For a rare outcome: the range of its rate in a subgroup, over its rate for everyone else.
    ratio: Interval | None


@dataclass(frozen=True, eq=False)
class _Estimates:
    """Values with the ends of their intervals, each shaped (subgroup, outcome)."""

    values: Floats
    lows: Floats
    highs: Floats


def gap_bounds(evidence: Evidence, places: Indices) -> GapBounds:
    """For the subgroups at these places in the profile, Bonferroni-corrected for their number.

    A subgroup's interval and everyone else's are combined by MOVER (Zou and Donner, 2008). Where
    the two may be dependent, their margins are added, which holds under any correlation.
    """
    sampling = evidence.sampling
    # Two subgroups have only one gap between them.
    error = evidence.alpha / (len(places) if len(evidence.rates.included) > 2 else 1)
    if isinstance(sampling, AdjustedRatesModel):
        return _adjusted_bounds(sampling, places, error)
    if isinstance(sampling, CountModel):
        subgroups, others = _rates(sampling, places, error)
    else:
        subgroups, others = _means(evidence, places, error)
    add_margins = evidence.method == "exact"
    combine = np.add if add_margins else np.hypot
    gaps = subgroups.values - others.values
    lows = gaps - combine(subgroups.values - subgroups.lows, others.highs - others.values)
    highs = gaps + combine(subgroups.highs - subgroups.values, others.values - others.lows)
    least_value, greatest_value = evidence.rates.metric.span
    difference = min(float(np.maximum(-lows, highs).max()), greatest_value - least_value)
    if (rare := _rare_outcome(evidence)) is None:
        return GapBounds(difference, None)

    def least(top: _Estimates, bottom: _Estimates) -> float:
        ratios = mover_ratio_lower_bound(
            (top.values, top.lows), (bottom.values, bottom.highs), add_margins
        )
        return float(ratios[:, rare].min())

    inverse = least(others, subgroups)
    return GapBounds(difference, (least(subgroups, others), 1 / inverse if inverse else np.inf))


def _rare_outcome(evidence: Evidence) -> int | None:
    """0 if few people are in a rate's numerator, and 1 if few are outside it."""
    rates = evidence.rates
    if not rates.metric.is_rate or rates.all_classes or rates.overall is None:
        return None
    if rates.overall < RARE:
        return 0
    return 1 if rates.overall > 1 - RARE else None


def _rates(sampling: CountModel, places: Indices, error: float) -> tuple[_Estimates, _Estimates]:
    """Clopper–Pearson intervals on the effective counts of each subgroup, and of the rest."""
    subgroup_sums = sampling.sums[:, places]
    rest_sums = np.maximum(sampling.rates.sums.sum(axis=1, keepdims=True) - subgroup_sums, 0)
    rest_sums[SQUARED_WEIGHT] *= max(sampling.pooled_inflation, 1)

    def estimates(sums: Floats) -> _Estimates:
        counts = sampling.counts_of(sums)
        shares = divide(counts, counts.sum(axis=-1, keepdims=True))
        return _Estimates(shares, *clopper_pearson(counts, error))

    return estimates(subgroup_sums), estimates(rest_sums)


def _means(evidence: Evidence, places: Indices, error: float) -> tuple[_Estimates, _Estimates]:
    """The rest's value is the mean of the other subgroups' values, weighted by their sizes."""
    rates = evidence.rates
    values, shares = rates.profile.rates, rates.profile.population_shares
    lows, highs = (ends[rates.included] for ends in evidence.sampling.subgroup_intervals(error))
    weights = np.tile(shares, (len(places), 1))
    weights[np.arange(len(places)), places] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    norm = 1 if evidence.method == "exact" else 2
    below, above = (
        np.linalg.norm(weights * margins, norm, axis=1)
        for margins in (values - lows, highs - values)
    )
    rest = weights @ values
    return (
        _Estimates(values[places, None], lows[places, None], highs[places, None]),
        _Estimates(rest[:, None], (rest - below)[:, None], (rest + above)[:, None]),
    )


def _adjusted_bounds(noise: AdjustedRatesModel, places: Indices, error: float) -> GapBounds:
    """Adjusted rates are correlated, so each gap has its own Wald interval in place of MOVER's."""
    rates, fit = noise.rates, noise.rates.fit
    values, rest_shares = rates.profile.rates[places], 1 - fit.shares[places]
    gaps = fit.effects[places] / rest_shares
    wald = noise.effect_margins(error)[places] / rest_shares
    # Near 0 or 1, a subgroup's own interval is asymmetric and wider than a normal one.
    value_lows, value_highs = (
        ends[rates.included][places] for ends in noise.subgroup_intervals(error)
    )
    lows = gaps - np.maximum(wald, values - value_lows)
    highs = gaps + np.maximum(wald, value_highs - values)
    difference = float(np.maximum(-lows, highs).max())
    if not rates.metric.is_rate:
        return GapBounds(difference, None)
    if RARE <= fit.overall <= 1 - RARE:
        return GapBounds(min(difference, 1), None)
    # The overall rate is held fixed, so a gap of g puts the rest at overall − share × g.
    overall, ends = fit.overall, np.stack([lows, highs])
    if overall > RARE:
        overall, ends = 1 - overall, -ends[::-1]
    subgroup = np.maximum(overall + rest_shares * ends, 0)
    rest = overall - (1 - rest_shares) * ends
    ratios = np.where(rest > 0, divide(subgroup, rest), np.inf)
    return GapBounds(min(difference, 1), (float(ratios[0].min()), float(ratios[1].max())))
