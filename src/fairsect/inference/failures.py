"""What more rows like these would show, and how many of them would settle a verdict."""

import math
from dataclasses import replace

import numpy as np

from fairsect._core.arrays import z_above
from fairsect._core.subgroups import Floats
from fairsect.inference.evidence import Evidence
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.box import Box

# MERGED from inference.limits.many_cases:
# What a fail allows for the number of cases. A pass must hold in all, and allows nothing.


def fail_alpha(alpha: float, chances: int) -> float:
    """The α of the interval that decides a fail, where there are so many `chances` to fail.

    One end of it decides, and that end errs half as often as the whole interval.
    """
    return min(alpha, 2 * alpha / chances)


def corrected_lower_bound(
    evidence: Evidence, meta: MetaMetric, value: float, low: float, alpha: float
) -> float:
    """A score's lower end at a smaller α than the evidence's own, at which it is `low`."""
    if alpha >= evidence.alpha:
        return low
    strict = evidence.score_bounds(meta, value, alpha)
    end = strict.interval[0] if strict.interval else 0
    if evidence.method != "exact" and meta.can_tighten and meta.unsmoothed()[0] is meta:
        end = max(end, _stretched(meta, value, low, evidence.alpha, alpha))
    return min(end, low)


def _stretched(meta: MetaMetric, value: float, low: float, usual: float, strict: float) -> float:
    """The draws do not reach far into the tails, and the exact bound of a mean is far too low.

    The tail of any seminorm of normal errors is no heavier than that of one such error (the
    S-inequality of Latała and Oleszkiewicz), so its quantiles grow no faster.
    """
    if not math.isfinite(value) or not (meta.is_seminorm or meta.is_quadratic):
        return 0
    power = 1 if meta.is_seminorm else 2
    value, low = value ** (1 / power), low ** (1 / power)
    # The lower end rests on the errors' quantile at α / 4, which has two tails.
    reach = (value - low) * z_above(strict / 8) / z_above(usual / 8)
    return float(max(value - reach, 0) ** power)


# MERGED from inference.limits.blame:
# Whose evidence puts a score above a limit. The most extreme rates are mostly of too few.


_MOST_TRIED = 20
# Past this many terms in a score, its bounds are too costly to take for each subgroup.
_MAX_TERMS = 1_000_000
_MOST_SHARING = 3


def failing_subgroups(
    evidence: Evidence, meta: MetaMetric, limit: float, *, on_estimate: bool
) -> list[int]:
    """Their places in the profile, the surest first.

    They are those whose intervals break the limit alone or in a pair. Failing that, they are those
    who add most to the score once each rate is moved as near to the others as its interval allows.
    There are none if no subgroup can be told from the rest by itself.
    """
    profile = evidence.rates.profile
    if on_estimate:
        shares = profile.outcomes if meta.direct else profile.shares
        boxes = [Box(shares, shares, *[profile.population_shares @ shares] * 2)]
    else:
        # The second holds for each subgroup alone, and so tells more of them apart.
        boxes = [evidence.box(), evidence.box(min(evidence.alpha * (len(profile) + 1), 0.5))]
    for box in boxes:
        own = slice(profile.shares.shape[-1])
        centre = profile.population_shares @ profile.shares
        if meta.needs_reference and profile.reference is not None:
            centre = profile.shares[profile.reference]
        nearest = np.clip(centre, box.low[:, own], box.high[:, own])
        distance = np.abs(nearest - centre).max(axis=1)
        if distance.any():
            order = np.argsort(-distance, kind="stable")[:_MOST_TRIED]
            tried = order[distance[order] > 0].tolist()
            found = _breaking(meta, profile, box, limit, tried)
            return found or _adding_most(meta, replace(profile, shares=nearest), distance)
    return []


def _breaking(
    meta: MetaMetric, profile: Profile, box: Box, limit: float, tried: list[int]
) -> list[int]:
    if not meta.has_exact_bounds or meta.count_terms(profile) > _MAX_TERMS:
        return []
    if meta.span[0] == 0 and (box.low < 0).any():
        return []
    reference = [profile.reference or 0] if meta.needs_reference else []

    def breaks(*places: int) -> bool:
        """Whether they do so whatever everyone else's rates are."""
        known = np.isin(np.arange(len(profile)), [*places, *reference])[:, None]
        low = np.where(known, box.low, box.low.min(axis=0))
        high = np.where(known, box.high, box.high.max(axis=0))
        return exceeds(meta.exact_bounds(profile, replace(box, low=low, high=high))[0], limit)

    if alone := [place for place in tried if breaks(place)]:
        return alone
    ends = dict.fromkeys([int(box.high[:, 0].argmin()), int(box.low[:, 0].argmax())])
    pairs = [(place, end) for place in tried for end in ends if breaks(place, end)]
    return list(dict.fromkeys(place for pair in pairs for place in pair))


def _adding_most(meta: MetaMetric, nearest: Profile, distance: Floats) -> list[int]:
    parts = np.nan_to_num(meta.contributions(nearest)) * (distance > 0)
    parts = parts if parts.any() else distance
    order = np.argsort(-parts, kind="stable")[:_MOST_SHARING]
    return [int(place) for place in order if parts[place] >= parts.max() / 4]
