"""Tests and confidence bounds that compare a subgroup's rate with a reference rate.

These are the methods behind impact ratios and the four-fifths rule:

- Fisher's exact test and the pooled two-sample z statistic, for many subgroups at once.
- Bounds on the ratio of two rates, by the method of variance estimates recovery (MOVER; Zou and
  Donner, 2008). MOVER combines two separate intervals, and is approximate. With `exact=True` the
  intervals' ends are simply divided, which is conservative under any dependence between the rates.
- Bounds on each rate divided by the highest rate, when it is uncertain which rate is highest.
"""

import math
from collections.abc import Iterator

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import Ends

# Beyond this many possible references, neighbours are merged conservatively, so that the time
# stays linear in the number of subgroups.
MAX_CONTENDERS = 200
# Above this standard deviation of a cell, the normal approximation replaces the hypergeometric sum.
_NORMAL_FROM = 1000

# Rates, and one end of the confidence interval of each. Both arrays have the same shape.
RatesAndEnds = tuple[Floats, Floats]


def fisher_p_values(counts: Floats, reference: Floats) -> Ends:
    """Return the p-values of Fisher's exact test of each subgroup against the reference.

    Args:
        counts: Whole counts, shaped (subgroup, 2).
        reference: The reference's whole counts, shaped (2,).

    Returns:
        Two arrays shaped (subgroup,). The first is the one-sided p-value, for the alternative
        that the subgroup has a lower share of outcome 0. The second is the two-sided p-value: the
        total probability of the tables that are no more likely than the observed table.
    """
    distinct, places = np.unique(counts, axis=0, return_inverse=True)
    p_values = np.array([_fisher_test(*row, *reference.tolist()) for row in distinct.tolist()])
    one_sided, two_sided = np.minimum(p_values[places.ravel()], 1).T
    return one_sided, two_sided


def pooled_z(counts: Floats, reference: Floats) -> list[float | None]:
    """Return the pooled two-sample z statistic of each subgroup against the reference.

    z = (p₁ − p₂) / √(p(1 − p)(1/n₁ + 1/n₂)), where p is the rate of both samples together. It is
    None where p is 0 or 1. `counts` is shaped (subgroup, 2), and `reference` is shaped (2,).
    """
    sizes, reference_size = counts.sum(axis=1), reference.sum()
    pooled = (counts[:, 0] + reference[0]) / (sizes + reference_size)
    errors = np.sqrt(pooled * (1 - pooled) * (1 / sizes + 1 / reference_size)).tolist()
    gaps = (counts[:, 0] / sizes - reference[0] / reference_size).tolist()
    return [gap / error if error else None for gap, error in zip(gaps, errors, strict=True)]


def ratio_lower_bounds(
    numerators: RatesAndEnds, denominators: RatesAndEnds, candidates: Indices, *, exact: bool
) -> Floats:
    """Return a lower bound on each subgroup's rate divided by the highest candidate's rate.

    Any candidate could have the highest true rate, so the bound is the smallest MOVER bound
    against any of them. A subgroup's ratio to itself is 1.

    Args:
        numerators: Every subgroup's rate and its lower end, each shaped (subgroup,).
        denominators: Every subgroup's rate and its upper end.
        candidates: The positions of the subgroups that may serve as the reference.
        exact: Whether to divide the ends instead of using MOVER.
    """
    smallest = np.full(len(numerators[0]), np.inf)
    for members, reference in _contenders(denominators, candidates, np.maximum):
        bounds = mover_ratio_lower_bound(numerators, reference, exact)
        if len(members) == 1:
            bounds[members] = 1
        smallest = np.minimum(smallest, bounds)
    smallest[candidates] = np.minimum(smallest[candidates], 1)
    return smallest


def ratio_upper_bounds(
    numerators: RatesAndEnds, denominators: RatesAndEnds, candidates: Indices, *, exact: bool
) -> Floats:
    """Return an upper bound on each subgroup's rate divided by the highest candidate's rate.

    This is the reciprocal of the largest lower bound on a candidate's rate divided by the
    subgroup's rate. The arguments are those of `ratio_lower_bounds`, except that `numerators`
    holds upper ends and `denominators` holds lower ends.
    """
    reciprocal = np.zeros(len(numerators[0]))
    reciprocal[candidates] = 1
    for _, reference in _contenders(denominators, candidates, np.minimum):
        reciprocal = np.maximum(reciprocal, mover_ratio_lower_bound(reference, numerators, exact))
    return np.where(reciprocal > 0, divide(np.ones_like(reciprocal), reciprocal), np.inf)


def mover_ratio_lower_bound(
    numerator: RatesAndEnds, denominator: RatesAndEnds, exact: bool
) -> Floats:
    """Return the MOVER lower bound on p / q, from p's lower end l and q's upper end u.

    The bound is the θ that solves p − θq = √((p − l)² + θ²(u − q)²). If `exact`, it is l / u.
    The arrays broadcast against each other.
    """
    p, low = numerator
    q, high = denominator
    if exact:
        return divide(low, high)
    # θ is a root of quadratic·θ² − 2pq·θ + constant. This form also holds if `quadratic` is 0.
    constant, quadratic = low * (2 * p - low), high * (2 * q - high)
    discriminant = np.maximum((p * q) ** 2 - constant * quadratic, 0)
    return divide(constant, p * q + np.sqrt(discriminant))


def _fisher_test(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """Return Fisher's one-sided and two-sided p-values for the table [[a, b], [c, d]].

    The tables with the same margins are [[a + s, b − s], [c − s, d + s]] for whole shifts s. The
    hypergeometric probabilities are summed over the shifts that have any appreciable probability.
    """
    total = a + b + c + d
    mean_shift = (b * c - a * d) / total
    deviation = math.sqrt((a + b) * (c + d) * (a + c) * (b + d) / (total - 1)) / total
    if abs(mean_shift) > 40 * deviation + 200:  # The tail probability would underflow.
        return float(mean_shift < 0), 0.0
    if deviation > _NORMAL_FROM:  # The normal approximation, with a continuity correction.
        scale = deviation * math.sqrt(2)
        return math.erfc((mean_shift - 0.5) / scale) / 2, math.erfc((abs(mean_shift) - 0.5) / scale)

    radius = 2 * abs(mean_shift) + 10 * deviation + 20
    first_shift = int(max(-min(a, d), mean_shift - radius))
    s = np.arange(first_shift, int(min(b, c, mean_shift + radius)), dtype=float)
    # Each probability is a ratio times the previous one, so no large factorial loses precision.
    log_weights = np.zeros(len(s) + 1)
    np.log((b - s) * (c - s) / ((a + 1 + s) * (d + 1 + s))).cumsum(out=log_weights[1:])
    weights = np.exp(log_weights - log_weights.max())
    observed = -first_shift  # The position of s = 0.
    no_more_likely = log_weights <= log_weights[observed] + 1e-9
    total_weight = weights.sum()
    return weights[: observed + 1].sum() / total_weight, weights[
        no_more_likely
    ].sum() / total_weight


def _contenders(
    rates_and_ends: RatesAndEnds, candidates: Indices, merge: np.ufunc
) -> Iterator[tuple[Indices, RatesAndEnds]]:
    """Yield the candidates that could set a bound, as their positions and their (rate, end).

    A candidate cannot set a bound if another has a rate and an end that are both at least as high.
    That leaves the Pareto front. The second front is kept too, because a subgroup on the first is
    not compared with itself. Beyond `MAX_CONTENDERS`, neighbours are combined by `merge`.
    """
    rates, ends = rates_and_ends
    order = candidates[np.lexsort((-ends[candidates], -rates[candidates]))]
    on_a_front = np.zeros(len(order), bool)
    for _ in range(2):
        remaining = np.where(on_a_front, -1, ends[order])
        on_a_front |= remaining > np.maximum.accumulate(np.append(-1, remaining[:-1]))
    for members in np.array_split(order[on_a_front], min(on_a_front.sum(), MAX_CONTENDERS)):
        yield members, (merge.reduce(rates[members]), merge.reduce(ends[members]))
