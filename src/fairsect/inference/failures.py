"""Failing a limit: the correction for multiple comparisons, and the subgroups that cause a fail.

A policy passes only if all its cases pass. That is an intersection–union test (Berger, 1982), and
needs no correction. One failing case is enough to fail, so fails are Bonferroni-corrected:
`fail_alpha` gives the corrected level, and `corrected_lower_bound` a score's lower bound at it.

`failing_subgroups` then attributes a fail to subgroups. It goes by their intervals, because the
most extreme rates usually belong to the smallest subgroups. This attribution is a heuristic.
"""

import math
from dataclasses import replace

import numpy as np

from fairsect._core.arrays import z_critical
from fairsect._core.subgroups import Floats
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.box import Box

# At most this many subgroups are tried as the cause of a fail.
_MAX_CANDIDATES = 20
# With more terms than this, a score is too costly to bound once for each candidate.
_MAX_TERMS = 1_000_000
# At most this many subgroups are named as the largest contributors to a score.
_MAX_CONTRIBUTORS = 3


def fail_alpha(alpha: float, chances: int) -> float:
    """Return the two-sided α of the interval that decides a fail, if `chances` cases could fail.

    Only one end of an interval decides a fail, and that end is wrong with probability α / 2. The
    Bonferroni correction is therefore 2α / chances, capped at α.
    """
    return min(alpha, 2 * alpha / chances)


def corrected_lower_bound(
    evidence: Evidence, meta: MetaMetric, value: float, low: float, alpha: float
) -> float:
    """Return a score's lower bound at a Bonferroni-corrected `alpha`.

    `low` is the lower bound at the evidence's own α, and the result never exceeds it.
    """
    if alpha >= evidence.alpha:
        return low
    interval = evidence.score_bounds(meta, value, alpha).interval
    bound = interval[0] if interval else 0
    if evidence.method != "exact" and meta.can_tighten and meta.unsmoothed()[0] is meta:
        bound = max(bound, _extrapolated_lower_bound(meta, value, low, evidence.alpha, alpha))
    return min(bound, low)


def _extrapolated_lower_bound(
    meta: MetaMetric, value: float, low: float, alpha: float, corrected_alpha: float
) -> float:
    """Scale a simulated margin to a smaller α, by the ratio of the two normal quantiles.

    The draws do not reach far into the tails, and the exact bound on a mean of gaps is far too low.
    The quantiles of any seminorm of normal errors grow no faster than those of one absolute normal
    error (the S-inequality; Latała and Oleszkiewicz, 1999), so this scaling is conservative for
    normal errors. A quadratic score is scaled on the square-root scale.
    """
    if not math.isfinite(value) or not (meta.is_seminorm or meta.is_quadratic):
        return 0
    power = 1 if meta.is_seminorm else 2
    value, low = value ** (1 / power), low ** (1 / power)
    # The margin is the 1 − α/4 quantile of an absolute error, which leaves α/8 in each tail.
    margin = (value - low) * z_critical(corrected_alpha / 8) / z_critical(alpha / 8)
    return float(max(value - margin, 0) ** power)


def failing_subgroups(
    evidence: Evidence, meta: MetaMetric, limit: float, *, on_estimate: bool
) -> list[int]:
    """Return the profile positions of the subgroups that put a score above a limit, surest first.

    1. Move each rate as close to the benchmark (the pooled rate, or the reference's) as its
       interval allows. The subgroups that still differ from the benchmark are the candidates.
    2. Name the candidates whose intervals break the limit alone, or else in a pair.
    3. If there are none, name those that contribute most to the score of the moved rates.

    The list is empty if every interval contains the benchmark. If `on_estimate`, the rates are
    taken to be exact.
    """
    profile = evidence.rates.profile
    if on_estimate:
        shares = profile.outcomes if meta.direct else profile.shares
        pooled = profile.population_shares @ shares
        boxes = [Box(shares, shares, pooled, pooled)]
    else:
        # The second box undoes the Bonferroni correction, and so tells more subgroups apart.
        boxes = [evidence.box(), evidence.box(min(evidence.alpha * (len(profile) + 1), 0.5))]
    if meta.needs_reference and profile.reference is not None:
        benchmark = profile.shares[profile.reference]
    else:
        benchmark = profile.population_shares @ profile.shares
    n_outcomes = profile.shares.shape[-1]
    for box in boxes:
        nearest = np.clip(benchmark, box.low[:, :n_outcomes], box.high[:, :n_outcomes])
        distances = np.abs(nearest - benchmark).max(axis=1)
        if not distances.any():
            continue
        furthest = np.argsort(-distances, kind="stable")[:_MAX_CANDIDATES]
        candidates = furthest[distances[furthest] > 0].tolist()
        if sufficient := _sufficient_to_fail(meta, profile, box, limit, candidates):
            return sufficient
        return _largest_contributors(meta, replace(profile, shares=nearest), distances)
    return []


def _sufficient_to_fail(
    meta: MetaMetric, profile: Profile, box: Box, limit: float, candidates: list[int]
) -> list[int]:
    """Return the candidates that break the limit alone, or else the pairs that break it together.

    A candidate's partner in a pair is the subgroup with the lowest upper end or the highest lower
    end.
    """
    if not meta.has_exact_bounds or meta.count_terms(profile) > _MAX_TERMS:
        return []
    if meta.span[0] == 0 and (box.low < 0).any():
        return []
    reference = [profile.reference or 0] if meta.needs_reference else []

    def break_limit(*places: int) -> bool:
        # The other subgroups' rates may lie anywhere in the range of all the intervals.
        is_known = np.isin(np.arange(len(profile)), [*places, *reference])[:, None]
        low = np.where(is_known, box.low, box.low.min(axis=0))
        high = np.where(is_known, box.high, box.high.max(axis=0))
        return exceeds(meta.exact_bounds(profile, replace(box, low=low, high=high))[0], limit)

    if alone := [place for place in candidates if break_limit(place)]:
        return alone
    partners = dict.fromkeys([int(box.high[:, 0].argmin()), int(box.low[:, 0].argmax())])
    in_pairs = []
    for place in candidates:
        for partner in partners:
            if break_limit(place, partner):
                in_pairs += [place, partner]
    return list(dict.fromkeys(in_pairs))


def _largest_contributors(meta: MetaMetric, nearest: Profile, distances: Floats) -> list[int]:
    """Return the few candidates that contribute at least a quarter as much as the largest does."""
    contributions = np.nan_to_num(meta.contributions(nearest)) * (distances > 0)
    if not contributions.any():
        contributions = distances
    largest = np.argsort(-contributions, kind="stable")[:_MAX_CONTRIBUTORS]
    return [int(place) for place in largest if contributions[place] >= contributions.max() / 4]
