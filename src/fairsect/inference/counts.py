"""Intervals and tests for counts of people: for one rate, and for two rates compared.

For one rate, Clopper–Pearson intervals are exact for whole counts of independent people: their
coverage is at least the nominal level at any sample size. Weighted sums are first converted to
*effective counts*, the unweighted counts that would be equally precise. The same intervals then
apply approximately.

Two rates are compared by the likelihood-ratio (G) statistic, Fisher's exact test or the pooled z
statistic. Their ratio, as in the four-fifths rule, is bounded by the method of variance estimates
recovery (MOVER; Donner and Zou, 2012). MOVER combines the two rates' separate intervals, and is
approximate. With `exact=True` the intervals' ends are simply divided, which is conservative under
any dependence between the rates.

Counts are shaped (..., outcome). Sums are shaped (measure, ..., outcome), where the three measures
are the number of people, Σw and Σw².
"""

import math
from collections.abc import Iterator

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.box import Box
from fairsect.table.statistics import MEASURES, PEOPLE, SQUARED_WEIGHT, WEIGHT

# Two arrays of the same shape: usually the lower and the upper ends of some intervals.
Ends = tuple[Floats, Floats]
# Rates, and one end of the confidence interval of each. Both arrays have the same shape.
RatesAndEnds = tuple[Floats, Floats]

# Beyond this many possible references, neighbours are merged conservatively, so that the time
# stays linear in the number of subgroups.
MAX_CONTENDERS = 200
# Above this standard deviation of a cell, the normal approximation replaces the hypergeometric sum.
_NORMAL_FROM = 1000


def clopper_pearson(counts: Floats, error: float) -> Ends:
    """Return the two-sided Clopper–Pearson interval for each outcome's share of the people.

    For k of n people, the lower end is the error/2 quantile of Beta(k, n − k + 1), or 0 if k = 0.
    The upper end is the 1 − error/2 quantile of Beta(k + 1, n − k), or 1 if k = n.

    Args:
        counts: Shaped (..., outcome). They may be fractional.
        error: One minus the confidence level of each interval.

    Returns:
        The lower and the upper ends, each shaped like `counts`.
    """
    from scipy.special import betainccinv, betaincinv  # Slow to import.

    rest = counts.sum(axis=-1, keepdims=True) - counts
    low = betaincinv(np.where(counts > 0, counts, 1), rest + 1, error / 2)
    high = betainccinv(counts + 1, np.where(rest > 0, rest, 1), error / 2)
    return np.where(counts > 0, low, 0.0), np.where(rest > 0, high, 1.0)


def simultaneous_box(counts: Floats, pooled: Floats, alpha: float) -> Box:
    """Return Bonferroni-corrected Clopper–Pearson intervals for the subgroups and the pooled rate.

    All the intervals hold together with probability at least 1 − alpha. `counts` is shaped
    (subgroup, outcome), and `pooled` is shaped (outcome,).
    """
    n_subgroups, n_outcomes = counts.shape
    # The intervals of two outcomes mirror each other, and so count as one.
    intervals_per_subgroup = n_outcomes if n_outcomes > 2 else 1
    error = alpha / (n_subgroups + 1) / intervals_per_subgroup
    return Box(*clopper_pearson(counts, error), *clopper_pearson(pooled, error))


def effective_counts(sums: Floats, effects: Floats | None = None) -> Floats:
    """Convert weighted sums to the unweighted counts that would be equally precise.

    An outcome with the weighted share p gets the count p·n. The effective sample size n is the
    smallest of these values, over all outcomes:

    1. Kish's effective sample size, K = (Σw)² / Σw² (Kish, 1965).
    2. p(1 − p) divided by the linearised variance of p, Σw²(y − p)² / (Σw)². This is below K
       when heavy weights fall on a rare outcome.
    3. The number of people divided by the design effect (1 − p̃)κ₁ + p̃κ₀, where
       p̃ = (pK + 2) / (K + 4), and κ₁ and κ₀ come from `design_effects`. This cap is fairsect's
       addition. It protects a small subgroup whose sample contains none of the heavy weights.

    Args:
        sums: Shaped (measure, ..., outcome).
        effects: The result of `design_effects`. By default it is estimated from `sums`.

    Returns:
        Counts shaped (..., outcome).
    """
    weights, squares = sums[WEIGHT], sums[SQUARED_WEIGHT]
    people = sums[PEOPLE].sum(axis=-1, keepdims=True)
    total_weight = weights.sum(axis=-1, keepdims=True)
    total_squares = squares.sum(axis=-1, keepdims=True)
    shares = divide(weights, total_weight)
    kish_size = divide(total_weight**2, total_squares)

    squared_residuals = squares * (1 - shares) ** 2 + (total_squares - squares) * shares**2
    variance = divide(squared_residuals, total_weight**2)
    varies = (shares > 0) & (shares < 1) & (variance > 0)
    size_by_variance = np.where(varies, divide(shares * (1 - shares), variance), np.inf)

    with_outcome, without_outcome = design_effects(sums) if effects is None else effects
    smoothed = (shares * kish_size + 2) / (kish_size + 4)
    size_by_design = people / ((1 - smoothed) * with_outcome + smoothed * without_outcome)

    cap = np.minimum(size_by_variance, size_by_design).min(axis=-1, keepdims=True)
    counts: Floats = shares * np.minimum(kish_size, cap)
    return counts


def design_effects(sums: Floats) -> Floats:
    """Estimate the weights' design effect among the people with, and without, each outcome.

    The design effect is κ = Σw² / Σw, which is the mean weight times Kish's factor
    mean(w²) / mean(w)². Each weight is divided by its subgroup's mean weight, so equal weights
    give 1. The subgroups are then pooled.

    Args:
        sums: Shaped (measure, ..., outcome).

    Returns:
        An array shaped (2, outcome): κ₁ for the people with the outcome, and κ₀ for the rest.
    """
    sums = sums.reshape(len(sums), -1, sums.shape[-1])
    scale = divide(sums[PEOPLE].sum(axis=-1), sums[WEIGHT].sum(axis=-1))
    # A measure's index is also its power of the weight: the measures are Σw⁰, Σw¹ and Σw².
    with_outcome = np.stack([scale**power @ sums[power] for power in MEASURES])
    without_outcome = with_outcome.sum(axis=1, keepdims=True) - with_outcome
    people, weights, squares = np.stack([with_outcome, without_outcome], axis=1)
    mean_weight = divide(weights, people)
    kish_factor = divide(people * squares, weights**2)
    # The few people with a rare outcome seldom include its heaviest weights, so their factor is
    # raised to at least the average over all people.
    average_factor = divide((people * kish_factor).sum(axis=0), people.sum(axis=0))
    return np.where(kish_factor > 0, mean_weight * np.maximum(kish_factor, average_factor), 1)


def g_statistic(k: Floats, n: Floats, rest_k: Floats, rest_n: Floats) -> Floats:
    """Return the likelihood-ratio (G) statistic for k of n against rest_k of rest_n.

    G = 2 Σ O ln(O / E) over the four cells, where O is the observed count and E is the count
    expected at the pooled rate. The arguments broadcast against each other.
    """
    pooled = divide(k + rest_k, n + rest_n)
    statistic = np.zeros(np.broadcast_shapes(k.shape, pooled.shape))
    for hits, size in ((k, n), (rest_k, rest_n)):
        for observed, expected in ((hits, size * pooled), (size - hits, size * (1 - pooled))):
            ratio = divide(observed, expected)
            statistic += 2 * observed * np.log(np.where(ratio > 0, ratio, 1))
    return np.maximum(statistic, 0)


def is_significant(chi_squared: float, df: int) -> bool:
    """Return whether a χ² statistic with `df` degrees of freedom is significant at the 1% level."""
    # The critical value lies between the mean, df, and the tail bound of Laurent and Massart
    # (2000). Most statistics fall outside that range, and are decided without importing SciPy.
    tail = -math.log(0.01)
    upper_bound = df + 2 * math.sqrt(df * tail) + 2 * tail
    if not df < chi_squared < upper_bound:
        return bool(chi_squared > df)
    from scipy.special import chdtri

    return bool(chi_squared > chdtri(df, 0.01))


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
    one_sided, two_sided = weights[: observed + 1].sum(), weights[no_more_likely].sum()
    return one_sided / weights.sum(), two_sided / weights.sum()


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
