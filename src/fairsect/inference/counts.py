"""Inference for counts of people: exact intervals, effective sample sizes and the G statistic.

Clopper–Pearson intervals are exact for whole counts of independent people: their coverage is at
least the nominal level at any sample size. Weighted sums are first converted to *effective
counts*, the unweighted counts that would be equally precise. The same intervals then apply
approximately.

Counts are shaped (..., outcome). Sums are shaped (measure, ..., outcome), where the three measures
are the number of people, Σw and Σw².
"""

import math

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats
from fairsect.meta.box import Box
from fairsect.table.statistics import MEASURES, PEOPLE, SQUARED_WEIGHT, WEIGHT

# Two arrays of the same shape: usually the lower and the upper ends of some intervals.
Ends = tuple[Floats, Floats]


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
