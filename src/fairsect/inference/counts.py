"""How much evidence some sums hold, as counts of people."""

import math

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats
from fairsect.meta.box import Box
from fairsect.table.statistics import MEASURES, PEOPLE, SQUARED_WEIGHT, WEIGHT

# MERGED from inference.counts:
# How much evidence some sums hold, as counts of people.


Ends = tuple[Floats, Floats]


def effective_counts(sums: Floats, effects: Floats | None = None) -> Floats:
    """The plain counts, shaped (..., outcome), that are as precise as these weighted sums.

    The effective size is Kish's, or less where the heavy weights sit on a rare outcome. A small
    subgroup may show nobody with that outcome, so the `design_effects` of all of them cap it too.
    """
    weights, squares = sums[WEIGHT], sums[SQUARED_WEIGHT]
    people, total, all_squares = (
        each.sum(axis=-1, keepdims=True) for each in (sums[PEOPLE], weights, squares)
    )
    shares = divide(weights, total)
    kish = divide(total**2, all_squares)
    variance = divide(squares * (1 - shares) ** 2 + (all_squares - squares) * shares**2, total**2)
    varies = (shares > 0) & (shares < 1) & (variance > 0)
    by_variance = np.where(varies, divide(shares * (1 - shares), variance), np.inf)
    own, others = design_effects(sums) if effects is None else effects
    smoothed = (shares * kish + 2) / (kish + 4)
    by_design = people / ((1 - smoothed) * own + smoothed * others)
    size = np.minimum(kish, np.minimum(by_variance, by_design).min(axis=-1, keepdims=True))
    counts: Floats = shares * size
    return counts


def design_effects(sums: Floats) -> Floats:
    """Σw² / Σw within each outcome, and then outside it, pooled over the subgroups.

    Each weight is taken relative to its subgroup's mean, so equal weights give 1.
    """
    sums = sums.reshape(len(sums), -1, sums.shape[-1])
    scale = divide(sums[PEOPLE].sum(axis=-1), sums[WEIGHT].sum(axis=-1))
    within = np.stack([scale**power @ sums[power] for power in MEASURES])
    people, weights, squares = np.stack([within, within.sum(axis=1, keepdims=True) - within], 1)
    mean, spread = divide(weights, people), divide(people * squares, weights**2)
    # The few people with a rare outcome seldom include its heaviest weights. So theirs are taken
    # to be no less spread out than everyone's.
    usual = divide((people * spread).sum(axis=0), people.sum(axis=0))
    return np.where(spread > 0, mean * np.maximum(spread, usual), 1)


def clopper_pearson(counts: Floats, error: float) -> Ends:
    """The exact two-sided interval for each outcome's share of counts shaped (..., outcome)."""
    from scipy.special import betainccinv, betaincinv  # Slow to import.

    rest = counts.sum(axis=-1, keepdims=True) - counts
    low = betaincinv(np.where(counts > 0, counts, 1), rest + 1, error / 2)
    high = betainccinv(counts + 1, np.where(rest > 0, rest, 1), error / 2)
    return np.where(counts > 0, low, 0.0), np.where(rest > 0, high, 1.0)


def simultaneous_box(counts: Floats, pooled: Floats, alpha: float) -> Box:
    """Exact intervals for counts shaped (subgroup, outcome), with Bonferroni's correction."""
    subgroups, outcomes = counts.shape
    # With two outcomes, one's interval is the other's.
    error = alpha / (subgroups + 1) / (outcomes if outcomes > 2 else 1)
    return Box(*clopper_pearson(counts, error), *clopper_pearson(pooled, error))


def g_statistic(k: Floats, n: Floats, rest_k: Floats, rest_n: Floats) -> Floats:
    """The likelihood-ratio statistic for k of n against rest_k of rest_n."""
    pooled = divide(k + rest_k, n + rest_n)
    statistic = np.zeros(np.broadcast_shapes(k.shape, pooled.shape))
    for hits, size in ((k, n), (rest_k, rest_n)):
        for observed, expected in ((hits, size * pooled), (size - hits, size * (1 - pooled))):
            ratio = divide(observed, expected)
            statistic += 2 * observed * np.log(np.where(ratio > 0, ratio, 1))
    return np.maximum(statistic, 0)


def is_significant(chi_squared: float, df: int) -> bool:
    """At the 1% level."""
    # The 99th percentile lies between the mean and Laurent and Massart's bound. Most statistics
    # are outside those, which spares an audit without intervals the import of SciPy.
    tail = -math.log(0.01)
    if not df < chi_squared < df + 2 * math.sqrt(df * tail) + 2 * tail:
        return bool(chi_squared > df)
    from scipy.special import chdtri

    return bool(chi_squared > chdtri(df, 0.01))
