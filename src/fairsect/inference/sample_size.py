"""What more rows like these would show, and how many of them would settle a verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.verdict import Verdict
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values

# MERGED from inference.limits.more_rows:
# What more rows like these would show, and how many of them would settle a verdict.


MAX_GROWTH = 1000.0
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
        evidence = evidence.for_rates(grown)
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
    if most > _MOST_CAUTION * least and verdict_at(MAX_GROWTH, likely) == "pass":
        least = max(least, min(needed(evidence.rates.profile.population_shares @ seen), MAX_GROWTH))
    return min(most, _MOST_CAUTION * least)


def least_growth(is_enough: Callable[[float], bool]) -> float | None:
    """By bisection. None if MOST_GROWTH is not enough."""
    low, high = 1.0, MAX_GROWTH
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


def rates_from_counts(rates: Disaggregated, counts: Floats) -> Rates:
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
        return evidence.for_rates(rates_from_counts(rates, shares * sizes))
    if rates.metric.is_rate:  # Adjusted rates, as the counts that would be as precise.
        shares = np.clip(shares, 0, 1)
        variances = np.maximum(shares.prod(axis=1), 1 / (rates.people[rates.included] + 4))
        sizes = np.ceil(growth * variances / sampling.variance_stabilised()[1] ** 2)[:, None]
        return evidence.for_rates(rates_from_counts(rates, shares * sizes))
    values = Values(
        **_same_topic(rates),
        sums=growth * rates.sums[:, rates.included].sum(axis=-1, keepdims=True),
        weighted=rates.weighted,
        values=shares[:, 0],
        errors=sampling.variance_stabilised()[1] / math.sqrt(growth),
        df=np.maximum(growth * rates.people[rates.included] - 1, 1),
        undefined=(None,) * len(shares),
    )
    return evidence.for_rates(values)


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
