"""What follows a verdict against a limit: who causes a fail, and what would settle a doubt.

**Fails.** A policy passes only if all its cases pass. That is an intersection–union test (Berger,
1982), and needs no correction. One failing case is enough to fail, so fails are
Bonferroni-corrected: `fail_alpha` gives the corrected level, and `corrected_lower_bound` gives a
score's lower bound at that level. `failing_subgroups` then attributes a fail to subgroups. This
heuristic goes by their intervals, because the most extreme rates usually belong to the smallest
subgroups.

**Inconclusive verdicts.** `growth_needed` projects the sample size that would settle one. The
*growth* is the factor by which the sample is multiplied. For a given growth, it builds the data
that would be expected under assumed true rates, and applies the usual verdict to them. Bisection
finds the smallest growth that gives a pass or a fail. Two assumptions are tried: the observed
rates, and their empirical Bayes estimates. This is fairsect's own heuristic, and not a power
calculation with a guaranteed power.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairsect._core.arrays import z_critical
from fairsect._core.subgroups import Floats
from fairsect.inference.evidence import Evidence
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.verdict import Verdict, exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.box import Box
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values

# At most this many subgroups are tried as the cause of a fail.
_MAX_CANDIDATES = 20
# With more terms than this, a score is too costly to bound once for each candidate.
_MAX_TERMS = 1_000_000
# At most this many subgroups are named as the largest contributors to a score.
_MAX_CONTRIBUTORS = 3

# The largest growth that is tried.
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


def _extrapolated_lower_bound(
    meta: MetaMetric, value: float, low: float, alpha: float, corrected_alpha: float
) -> float:
    """Scale a simulated margin to a smaller α, by the ratio of the two normal quantiles.

    The draws do not reach far into the tails, and the exact bound on a mean of gaps is far too low.
    The quantiles of any seminorm of normal errors grow no faster than those of one absolute normal
    error (the S-inequality of Latała and Oleszkiewicz), so this scaling is conservative for normal
    errors. A quadratic score is scaled on the square-root scale.
    """
    if not math.isfinite(value) or not (meta.is_seminorm or meta.is_quadratic):
        return 0
    power = 1 if meta.is_seminorm else 2
    value, low = value ** (1 / power), low ** (1 / power)
    # The margin is the 1 − α/4 quantile of an absolute error, which leaves α/8 in each tail.
    margin = (value - low) * z_critical(corrected_alpha / 8) / z_critical(alpha / 8)
    return float(max(value - margin, 0) ** power)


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
