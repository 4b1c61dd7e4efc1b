"""Tests of each subgroup's rate against the rate of everyone else.

The test statistic is the likelihood-ratio (G) statistic of the 2 × 2 table of subgroup against
outcome. `max_t_tests` controls the family-wise error rate over all subgroups.
`unadjusted_p_values` leaves the correction to its caller.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats
from fairsect.inference.counts import g_statistic
from fairsect.inference.draws import monte_carlo_p_values

# The normal quantile of a 95% Wilson interval.
_WILSON_Z = 1.96
# The χ² approximation needs every expected count to be at least this.
_MIN_EXPECTED_COUNT = 5


@dataclass(frozen=True, eq=False)
class SubgroupTests:
    """Each included subgroup tested against the rest. Every array is shaped (subgroup,).

    Attributes:
        signed_statistic: The test statistic, positive where the subgroup is above the rest.
        significant: Whether the test rejects, after correcting for the number of subgroups.
        lows: A rough lower bound on the subgroup's rate, or on its effect if rates are adjusted.
            The bounds serve only to order the significant subgroups.
        highs: The matching upper bound.
    """

    signed_statistic: Floats
    significant: NDArray[np.bool_]
    lows: Floats
    highs: Floats


def max_t_tests(
    counts: Floats, signed: Floats, null_counts: Floats | None, alpha: float
) -> SubgroupTests:
    """Test each of g subgroups against the rest, at a family-wise error rate of `alpha`.

    The adjusted p-value is the smaller of two:

    - Single-step max-T (Westfall and Young, 1993), which compares G with the null distribution of
      the largest G of any subgroup.
    - Chernoff's bound with a Bonferroni correction, 2g · exp(−G / 2). This is more conservative,
      but it needs no draws, and it can be smaller than one over the number of draws.

    Args:
        counts: Shaped (subgroup, outcome).
        signed: The result of `signed_g_statistics`, shaped (subgroup,).
        null_counts: Null draws shaped (draw, subgroup, outcome), or None to use the bound alone.
        alpha: The family-wise error rate.
    """
    p_values = 2 * len(signed) * np.exp(-np.abs(signed) / 2)
    if null_counts is not None:
        hits, sizes = null_counts[..., 0], null_counts[0].sum(axis=-1)
        null = max_g_statistics(hits, sizes, hits.sum(axis=1), sizes.sum())
        p_values = np.minimum(p_values, monte_carlo_p_values(np.abs(signed), null))
    lows, highs = _wilson_intervals(counts[:, 0], counts.sum(axis=1))
    return SubgroupTests(signed, p_values <= alpha, lows, highs)


def signed_g_statistics(
    counts_of: Callable[[Floats], Floats], group_sums: Floats, total_sums: Floats
) -> Floats:
    """Return each group's G statistic against the rest, with the sign of the difference in rates.

    Args:
        counts_of: The sampling model's conversion of sums to effective counts.
        group_sums: Shaped (measure, group, outcome).
        total_sums: The sums of each group and its rest together. They broadcast to that shape.
    """
    group = counts_of(group_sums)
    rest = counts_of(np.maximum(total_sums - group_sums, 0))
    k, n = group[..., 0], group.sum(axis=-1)
    rest_k, rest_n = rest[..., 0], rest.sum(axis=-1)
    signed: Floats = g_statistic(k, n, rest_k, rest_n) * np.sign(k * rest_n - rest_k * n)
    return signed


def unadjusted_p_values(signed: Floats, counts: Floats, total_counts: Floats) -> Floats:
    """Return the p-value of each group's G statistic, with no correction for multiplicity.

    The p-value comes from the χ² distribution with one degree of freedom. If an expected count is
    below 5, it is Chernoff's bound, 2 exp(−G / 2), which is conservative.

    Args:
        signed: The result of `signed_g_statistics`, shaped (group,).
        counts: Shaped (group, outcome).
        total_counts: The counts of each group and its rest together.
    """
    sizes, total = counts.sum(axis=-1), total_counts.sum(axis=-1)
    min_expected = np.minimum(sizes, total - sizes) * divide(total_counts.min(axis=-1), total)
    by_chi_squared = np.array([math.erfc(math.sqrt(abs(g) / 2)) for g in signed.tolist()])
    by_chernoff = 2 * np.exp(-np.abs(signed) / 2)
    return np.where(min_expected >= _MIN_EXPECTED_COUNT, by_chi_squared, by_chernoff)


def max_g_statistics(hits: Floats, sizes: Floats, total_hits: Floats, total_size: float) -> Floats:
    """Return, for each draw, the largest G statistic of any group against the rest.

    `hits` is shaped (draw, group), `sizes` is shaped (group,) and `total_hits` is shaped (draw,).
    The groups may overlap.
    """
    statistics = g_statistic(hits, sizes, total_hits[:, None] - hits, total_size - sizes)
    largest: Floats = statistics.max(axis=1, initial=0)
    return largest


def _wilson_intervals(k: Floats, n: Floats) -> tuple[Floats, Floats]:
    """Return 95% Wilson score intervals for k of n. Unlike Clopper–Pearson, they need no SciPy."""
    z = _WILSON_Z
    centre = (k + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(divide(k * (n - k), n) + z**2 / 4) / (n + z**2)
    return centre - margin, centre + margin
