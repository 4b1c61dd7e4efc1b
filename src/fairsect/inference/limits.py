"""What more rows like these would show, and how many of them would settle a verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairsect._core.arrays import z_above
from fairsect._core.subgroups import Floats
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.verdict import Verdict, exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.box import Box
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values

# MERGED from inference.limits.many_cases:
# What a fail allows for the number of cases. A pass must hold in all, and allows nothing.


def fail_alpha(alpha: float, chances: int) -> float:
    """The α of the interval that decides a fail, where there are so many `chances` to fail.

    One end of it decides, and that end errs half as often as the whole interval.
    """
    return min(alpha, 2 * alpha / chances)


def strict_lower_end(
    evidence: Evidence, meta: MetaMetric, value: float, low: float, alpha: float
) -> float:
    """A score's lower end at a smaller α than the evidence's own, at which it is `low`."""
    if alpha >= evidence.alpha:
        return low
    strict = evidence.estimate(meta, value, alpha)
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


# MERGED from inference.limits.more_rows:
# What more rows like these would show, and how many of them would settle a verdict.


MOST_GROWTH = 1000.0
# The search stops once it knows the growth to within this factor.
_PRECISION = 1.12
# A guess that lies at the limit by chance needs endless rows, so it counts for at most this many
# times the other.
_MOST_CAUTION = 3
# The new rows bring noise of their own.
_HEADROOM = 1.25
_MIN_SIZES = (10, 30, 100)
# The share of the people that a remedy may leave unjudged.
_MOST_SET_ASIDE = 0.02


def growth_needed(evidence: Evidence, verdict_on: Callable[[Evidence], Verdict]) -> float | None:
    """How many times today's rows would settle it, if up to MOST_GROWTH times would.

    A subgroup that is under `min_size` today takes part once those rows have taken it past that.
    """
    rates = evidence.rates
    while growth := _for_these_subgroups(evidence, verdict_on):
        grown = replace(rates, min_size=math.ceil(rates.min_size / (_HEADROOM * growth)))
        if rates.min_size <= 1 or len(grown.included) <= len(evidence.rates.included):
            break
        evidence = evidence.of(grown)
    return growth


def _for_these_subgroups(
    evidence: Evidence, verdict_on: Callable[[Evidence], Verdict]
) -> float | None:
    """That depends on the true rates, so it takes the more demanding of two guesses.

    One is that the differences stay as they are, and one that their noise fades as noise does.
    """
    if evidence.sampling.unavailable_reason:
        return None
    seen, likely = evidence.rates.shares[evidence.rates.included], _shrunk(evidence)

    def verdict_at(growth: float, truth: Floats) -> Verdict:
        return verdict_on(_grown(evidence, growth, truth + (seen - truth) / math.sqrt(growth)))

    def needed(truth: Floats) -> float:
        return least_growth(lambda growth: verdict_at(growth, truth) != "inconclusive") or math.inf

    least, most = sorted([needed(likely), needed(seen)])
    if math.isinf(least):
        return None
    # The rows that would fail a rule on noise alone say nothing of those that a pass needs.
    if most > _MOST_CAUTION * least and verdict_at(MOST_GROWTH, likely) == "pass":
        least = max(
            least, min(needed(evidence.rates.profile.population_shares @ seen), MOST_GROWTH)
        )
    return min(most, _MOST_CAUTION * least)


def least_growth(is_enough: Callable[[float], bool]) -> float | None:
    """By bisection. None if MOST_GROWTH is not enough."""
    low, high = 1.0, MOST_GROWTH
    if not is_enough(high):
        return None
    while high > _PRECISION * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def further_rows(growth: float | None, rows: float) -> int | None:
    """Rounded up to two digits, which is all that such a guess is worth."""
    if growth is None:
        return None
    more = (_HEADROOM * growth - 1) * rows
    unit = 10 ** max(math.floor(math.log10(more)) - 1, 0)
    return int(math.ceil(more / unit) * unit)


def min_sizes_to_try(every_rates: Sequence[Disaggregated]) -> list[int]:
    """Values of `min_size` that would each set a few more people aside, the fewest first."""
    people = np.concatenate([rates.people + rates.people_left_out for rates in every_rates])
    people = people[(people > 0) & ~every_rates[0].is_too_small(people)]
    by_people_set_aside = {float(people[people < size].sum()): size for size in _MIN_SIZES}
    most = _MOST_SET_ASIDE * people.sum()
    return [size for set_aside, size in by_people_set_aside.items() if 0 < set_aside < most]


def with_counts(rates: Disaggregated, counts: Floats) -> Rates:
    """The subgroups that take part, had they these counts of independent people."""
    shares = rates.denominators[rates.included] / rates.denominators[rates.included].sum()
    # The people of a subgroup share its weight equally, so it counts as it did.
    weight = (shares * counts.sum() / counts.sum(axis=1))[:, None]
    is_weighted = not np.allclose(weight, 1)
    sums = np.stack([counts * weight**power if is_weighted else counts for power in range(3)])
    return Rates(**_same_topic(rates), sums=sums, weighted=is_weighted, soft=rates.soft)


def _grown(evidence: Evidence, growth: float, shares: Floats) -> Evidence:
    rates, sampling = evidence.rates, evidence.sampling
    if isinstance(sampling, CountModel):
        sizes = np.ceil(growth * sampling.counts.sum(axis=1, keepdims=True))
        return evidence.of(with_counts(rates, shares * sizes))
    if rates.metric.is_rate:  # Adjusted rates, as the counts that would be as precise.
        shares = np.clip(shares, 0, 1)
        variances = np.maximum(shares.prod(axis=1), 1 / (rates.people[rates.included] + 4))
        sizes = np.ceil(growth * variances / sampling.variance_stabilised()[1] ** 2)[:, None]
        return evidence.of(with_counts(rates, shares * sizes))
    values = Values(
        **_same_topic(rates),
        sums=growth * rates.sums[:, rates.included].sum(axis=-1, keepdims=True),
        weighted=rates.weighted,
        values=shares[:, 0],
        errors=sampling.variance_stabilised()[1] / math.sqrt(growth),
        freedom=np.maximum(growth * rates.people[rates.included] - 1, 1),
        undefined=(None,) * len(shares),
    )
    return evidence.of(values)


def _same_topic(rates: Disaggregated) -> dict[str, Any]:
    kept = ("model", "metric", "stratum", "class_", "all_classes", "outcomes", "reference")
    own = {"subgroups": rates.subgroups.take(rates.included), "min_size": 1}
    return {name: getattr(rates, name) for name in kept} | own


def _shrunk(evidence: Evidence) -> Floats:
    """Empirical Bayes: each subgroup drawn toward the pooled rate, as far as noise explains it."""
    rates = evidence.rates
    seen = rates.shares[rates.included]
    values, errors = evidence.sampling.variance_stabilised()
    precision = errors**-2
    squared_z = precision * (values - np.average(values, weights=precision)) ** 2
    # DerSimonian and Laird's variance between the subgroups.
    scale = precision.sum() - (precision**2).sum() / precision.sum()
    between = max(squared_z.sum() - (len(values) - 1), 0) / max(scale, 1e-300)
    # One that stands out alone keeps its distance, which that common variance would understate.
    alone = 1 - 2 * math.log(len(values)) / np.maximum(squared_z, 1e-12)
    kept = np.maximum(between / (between + errors**2), alone)
    pooled = rates.profile.population_shares @ seen
    shrunk: Floats = pooled + kept[:, None] * (seen - pooled)
    return shrunk
