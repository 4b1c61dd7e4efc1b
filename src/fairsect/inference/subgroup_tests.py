"""The random draws behind intervals and tests. Each is shaped (draw, subgroup, ...)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats
from fairsect.inference.counts import g_statistic
from fairsect.inference.draws import monte_carlo_p_values

# MERGED from inference.standouts:
# Which subgroups differ from everyone else by more than chance would give the most extreme.


_Z = 1.96


@dataclass(frozen=True, eq=False)
class SubgroupTests:
    """For each subgroup that takes part."""

    # Positive where its rate is above everyone else's.
    signed_statistic: Floats
    significant: NDArray[np.bool_]
    # Wilson's bounds, which need no SciPy: how far its rate can be trusted to go.
    lows: Floats
    highs: Floats


def signed_g_statistics(
    counts_of: Callable[[Floats], Floats], part: Floats, whole: Floats
) -> Floats:
    """The G statistic of each part against the rest of a whole, with the sign of the difference.

    Both are sums shaped (measure, part, outcome).
    """
    own, rest = (counts_of(sums) for sums in (part, np.maximum(whole - part, 0)))
    k, n, rest_k, rest_n = own[..., 0], own.sum(axis=-1), rest[..., 0], rest.sum(axis=-1)
    signed: Floats = g_statistic(k, n, rest_k, rest_n) * np.sign(k * rest_n - rest_k * n)
    return signed


def unadjusted_p_values(signed: Floats, counts: Floats, everyone: Floats) -> Floats:
    """Of each part's G statistic alone: by χ², or by Chernoff's bound where counts are small."""
    sizes, whole = counts.sum(axis=-1), everyone.sum(axis=-1)
    least_expected = np.minimum(sizes, whole - sizes) * divide(everyone.min(axis=-1), whole)
    chi_squared = np.array([math.erfc(math.sqrt(abs(each) / 2)) for each in signed.tolist()])
    return np.where(least_expected >= 5, chi_squared, 2 * np.exp(-np.abs(signed) / 2))


def max_g_statistics(hits: Floats, sizes: Floats, all_hits: Floats, everyone: float) -> Floats:
    """For each draw of hits shaped (draw, group), the largest G of any group against the rest."""
    statistics = g_statistic(hits, sizes, all_hits[:, None] - hits, everyone - sizes)
    largest: Floats = statistics.max(axis=1, initial=0)
    return largest


def max_t_tests(
    counts: Floats, signed: Floats, null_counts: Floats | None, alpha: float
) -> SubgroupTests:
    # Chernoff's bound needs no draws. It is the stricter test, but reaches further into the tail.
    p_values = 2 * len(signed) * np.exp(-np.abs(signed) / 2)
    if null_counts is not None:
        hits, sizes = null_counts[..., 0], null_counts[0].sum(axis=-1)
        null = max_g_statistics(hits, sizes, hits.sum(axis=1), sizes.sum())
        p_values = np.minimum(p_values, monte_carlo_p_values(np.abs(signed), null))
    k, n = counts[:, 0], counts.sum(axis=1)
    centre = (k + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * np.sqrt(divide(k * (n - k), n) + _Z**2 / 4) / (n + _Z**2)
    return SubgroupTests(signed, p_values <= alpha, centre - margin, centre + margin)
