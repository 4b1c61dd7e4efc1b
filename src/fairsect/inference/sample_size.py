"""Sample-size projection: how many more rows would settle an inconclusive verdict.

The *growth* is the factor by which the sample is multiplied. For a given growth, this module builds
the data that would be expected under an assumed set of true rates, and applies the usual verdict to
them. Bisection finds the smallest growth at which the verdict is no longer inconclusive.

The true rates are unknown, so two assumptions are tried: the observed rates, and their empirical
Bayes estimates. The procedure is fairsect's own heuristic. It is a rough guide, and not a power
calculation with a guaranteed power.
"""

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

MAX_GROWTH = 1000.0
# The bisection stops once it knows the growth to within this factor.
_TOLERANCE = 1.12
# Assumed rates that happen to lie at the limit would need endless rows. So the larger of the two
# projections is capped at this many times the smaller.
_MAX_PROJECTION_RATIO = 3
# A safety factor on the growth, because the new rows bring noise of their own.
_HEADROOM = 1.25
# The values of `min_size` that may be suggested instead of more rows, and the share of the people
# that such a suggestion may exclude.
_MIN_SIZES = (10, 30, 100)
_MAX_EXCLUDED_SHARE = 0.02


def growth_needed(evidence: Evidence, verdict_on: Callable[[Evidence], Verdict]) -> float | None:
    """Return the growth that would settle a verdict, or None if `MAX_GROWTH` would not.

    Growth can lift further subgroups above `min_size`. The projection is then repeated with those
    subgroups included.
    """
    rates = evidence.rates
    while growth := _growth_for_included(evidence, verdict_on):
        # Growing every subgroup includes the same subgroups as dividing `min_size` would.
        enlarged = replace(rates, min_size=math.ceil(rates.min_size / (_HEADROOM * growth)))
        if rates.min_size <= 1 or len(enlarged.included) <= len(evidence.rates.included):
            break
        evidence = evidence.for_rates(enlarged)
    return growth


def least_growth(is_enough: Callable[[float], bool]) -> float | None:
    """Find the smallest sufficient growth by bisection on the log scale, up to `MAX_GROWTH`."""
    low, high = 1.0, MAX_GROWTH
    if not is_enough(high):
        return None
    while high > _TOLERANCE * low:
        middle = math.sqrt(low * high)
        if is_enough(middle):
            high = middle
        else:
            low = middle
    return high


def further_rows(growth: float | None, rows: float) -> int | None:
    """Convert a growth to additional rows, with headroom, rounded up to two significant digits."""
    if growth is None:
        return None
    additional = (_HEADROOM * growth - 1) * rows
    unit = 10 ** max(math.floor(math.log10(additional)) - 1, 0)
    return int(math.ceil(additional / unit) * unit)


def min_sizes_to_try(every_rates: Sequence[Disaggregated]) -> list[int]:
    """Return values of `min_size` that would exclude some, but under 2%, of the people.

    The values are in increasing order. If several exclude the same people, the largest is kept.
    """
    people = np.concatenate([rates.people + rates.people_left_out for rates in every_rates])
    people = people[(people > 0) & ~every_rates[0].is_too_small(people)]
    size_by_excluded = {float(people[people < size].sum()): size for size in _MIN_SIZES}
    max_excluded = _MAX_EXCLUDED_SHARE * people.sum()
    return [size for excluded, size in size_by_excluded.items() if 0 < excluded < max_excluded]


def rates_from_counts(rates: Disaggregated, counts: Floats) -> Rates:
    """Return hypothetical rates in which the included subgroups have these counts.

    `counts` is shaped (subgroup, outcome), and stands for independent people. Each subgroup keeps
    its share of the population: if its size changed, all its people get the same weight to restore
    that share.
    """
    shares = rates.denominators[rates.included] / rates.denominators[rates.included].sum()
    weight = (shares * counts.sum() / counts.sum(axis=1))[:, None]
    is_weighted = not np.allclose(weight, 1)
    # The three measures are the people, Σw and Σw².
    sums = np.stack([counts * weight**power if is_weighted else counts for power in range(3)])
    return Rates(**_descriptive_fields(rates), sums=sums, weighted=is_weighted, soft=rates.soft)


def _growth_for_included(
    evidence: Evidence, verdict_on: Callable[[Evidence], Verdict]
) -> float | None:
    """Return the more demanding of two projections for the subgroups that are now included.

    One projection assumes that the observed rates are true, and the other that the empirical Bayes
    estimates are. The observed deviation from the assumed truth shrinks as 1 / √growth.
    """
    if evidence.sampling.unavailable_reason:
        return None
    observed = evidence.rates.shares[evidence.rates.included]
    shrunk = _empirical_bayes_rates(evidence)

    def verdict_at(growth: float, truth: Floats) -> Verdict:
        shares = truth + (observed - truth) / math.sqrt(growth)
        return verdict_on(_projected_evidence(evidence, growth, shares))

    def growth_under(truth: Floats) -> float:
        return least_growth(lambda growth: verdict_at(growth, truth) != "inconclusive") or math.inf

    smaller, larger = sorted([growth_under(shrunk), growth_under(observed)])
    if math.isinf(smaller):
        return None
    # The smaller projection may be for a fail that is due to noise alone. If a pass is the likely
    # end, the cap must leave room for at least the growth that a perfectly fair model would need.
    if larger > _MAX_PROJECTION_RATIO * smaller and verdict_at(MAX_GROWTH, shrunk) == "pass":
        pooled = evidence.rates.profile.population_shares @ observed
        smaller = max(smaller, min(growth_under(pooled), MAX_GROWTH))
    return min(larger, _MAX_PROJECTION_RATIO * smaller)


def _projected_evidence(evidence: Evidence, growth: float, shares: Floats) -> Evidence:
    """Return the evidence of `growth` times the sample, with these (subgroup, outcome) rates."""
    rates, sampling = evidence.rates, evidence.sampling
    if isinstance(sampling, CountModel):
        sizes = np.ceil(growth * sampling.counts.sum(axis=1, keepdims=True))
        return evidence.for_rates(rates_from_counts(rates, shares * sizes))
    errors = sampling.variance_stabilised()[1]
    if rates.metric.is_rate:  # Adjusted rates become counts with the size p(1 − p) / error².
        shares = np.clip(shares, 0, 1)
        variances = np.maximum(shares.prod(axis=1), 1 / (rates.people[rates.included] + 4))
        sizes = np.ceil(growth * variances / errors**2)[:, None]
        return evidence.for_rates(rates_from_counts(rates, shares * sizes))
    values = Values(
        **_descriptive_fields(rates),
        sums=growth * rates.sums[:, rates.included].sum(axis=-1, keepdims=True),
        weighted=rates.weighted,
        values=shares[:, 0],
        errors=errors / math.sqrt(growth),
        df=np.maximum(growth * rates.people[rates.included] - 1, 1),
        undefined=(None,) * len(shares),
    )
    return evidence.for_rates(values)


def _descriptive_fields(rates: Disaggregated) -> dict[str, Any]:
    """Return the fields that hypothetical rates of the included subgroups share with `rates`."""
    names = ("model", "metric", "stratum", "class_", "all_classes", "outcomes", "reference")
    fields = {name: getattr(rates, name) for name in names}
    return fields | {"subgroups": rates.subgroups.take(rates.included), "min_size": 1}


def _empirical_bayes_rates(evidence: Evidence) -> Floats:
    """Shrink the rates toward the pooled rate, and return them shaped (subgroup, outcome).

    A subgroup keeps the fraction τ² / (τ² + error²) of its distance from the pooled rate. τ² is the
    DerSimonian–Laird estimate of the variance between subgroups, on the variance-stabilised scale.
    A common τ² would shrink a lone outlier too far, so each of g subgroups keeps at least the
    fraction 1 − 2 ln(g) / z².
    """
    rates = evidence.rates
    observed = rates.shares[rates.included]
    values, errors = evidence.sampling.variance_stabilised()
    precisions = errors**-2
    squared_z = precisions * (values - np.average(values, weights=precisions)) ** 2
    scale = precisions.sum() - (precisions**2).sum() / precisions.sum()
    tau_squared = max(squared_z.sum() - (len(values) - 1), 0) / max(scale, 1e-300)
    outlier_floor = 1 - 2 * math.log(len(values)) / np.maximum(squared_z, 1e-12)
    fractions = np.maximum(tau_squared / (tau_squared + errors**2), outlier_floor)
    pooled = rates.profile.population_shares @ observed
    shrunk: Floats = pooled + fractions[:, None] * (observed - pooled)
    return shrunk
