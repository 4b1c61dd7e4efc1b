"""How much evidence some sums hold, as counts of people."""

import math

import numpy as np

from fairsect.subgroups import Floats
from fairsect.table import SQUARED_WEIGHT, WEIGHT

# One minus the confidence of every interval, and the level of every test.
ALPHA = 0.05

Ends = tuple[Floats, Floats]


def effective_counts(sums: Floats) -> Floats:
    """The plain counts, shaped (..., outcome), that are as precise as these weighted sums.

    The effective size is Kish's, or less where the heavy weights sit on a rare outcome.
    """
    weights, squares = sums[WEIGHT], sums[SQUARED_WEIGHT]
    total, all_squares = (each.sum(axis=-1, keepdims=True) for each in (weights, squares))
    shares = divide(weights, total)
    kish = divide(total**2, all_squares)
    variance = divide(squares * (1 - shares) ** 2 + (all_squares - squares) * shares**2, total**2)
    varies = (shares > 0) & (shares < 1) & (variance > 0)
    by_variance = np.where(varies, divide(shares * (1 - shares), variance), np.inf)
    counts: Floats = shares * np.minimum(kish, by_variance.min(axis=-1, keepdims=True))
    return counts


def clopper_pearson(counts: Floats, error: float) -> Ends:
    """The exact two-sided interval for each outcome's share of counts shaped (..., outcome)."""
    from scipy.special import betainccinv, betaincinv  # Slow to import.

    rest = counts.sum(axis=-1, keepdims=True) - counts
    low = betaincinv(np.where(counts > 0, counts, 1), rest + 1, error / 2)
    high = betainccinv(counts + 1, np.where(rest > 0, rest, 1), error / 2)
    return np.where(counts > 0, low, 0.0), np.where(rest > 0, high, 1.0)


def g_statistic(k: Floats, n: Floats, rest_k: Floats, rest_n: Floats) -> Floats:
    """The likelihood-ratio statistic for k of n against rest_k of rest_n."""
    pooled = divide(k + rest_k, n + rest_n)
    statistic = np.zeros(np.broadcast_shapes(k.shape, pooled.shape))
    for hits, size in ((k, n), (rest_k, rest_n)):
        for observed, expected in ((hits, size * pooled), (size - hits, size * (1 - pooled))):
            ratio = divide(observed, expected)
            statistic += 2 * observed * np.log(np.where(ratio > 0, ratio, 1))
    return np.maximum(statistic, 0)


def chi_squared_limit(freedom: int) -> float:
    """The 99th percentile of χ², by Wilson and Hilferty's formula, which needs no SciPy."""
    return freedom * (1 - 2 / (9 * freedom) + 2.326 * math.sqrt(2 / (9 * freedom))) ** 3


def divide(numerators: Floats, denominators: Floats) -> Floats:
    """Ratios, with 0 for an empty denominator."""
    ratios: Floats = numerators / np.where(denominators > 0, denominators, np.inf)
    return ratios
