"""The classical tests and estimate for counts in strata.

Counts are shaped (stratum, subgroup, 2): those with the outcome, and those without.
"""

import math
from dataclasses import dataclass

import numpy as np

from fairsect._core.arrays import ALPHA, divide, z_above
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import laplacian


@dataclass(frozen=True)
class ChiSquared:
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        from scipy.special import chdtrc  # Slow to import.

        return float(chdtrc(self.df, self.statistic)) if self.df else 1.0


def whitening(covariance: Floats) -> Floats:
    """The matrix that turns errors into independent standard ones, a column for each freedom."""
    scale = divide(np.ones(len(covariance)), np.sqrt(np.maximum(covariance.diagonal(), 0)))
    variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
    kept = variances > 1e-9
    matrix: Floats = scale[:, None] * axes[:, kept] / np.sqrt(variances[kept])
    return matrix


def excess_and_covariance(counts: Floats) -> tuple[Floats, Floats]:
    """Each subgroup's hits less those expected at its strata's rates, and their covariance."""
    sizes = counts.sum(axis=2)
    hits, misses = counts.sum(axis=1).T
    everyone = hits + misses
    excess = counts[..., 0].sum(axis=0) - divide(hits, everyone) @ sizes
    return excess, laplacian(sizes, divide(hits * misses, everyone * (everyone - 1)))


def cochran_mantel_haenszel(counts: Floats) -> ChiSquared:
    """The test that any number of subgroups fare alike within each stratum.

    It has no continuity correction.

    Examples:
        >>> jobs = np.tile([[10, 10], [7, 13]], (30, 1, 1))
        >>> round(cochran_mantel_haenszel(jobs).statistic, 2)
        26.93
    """
    excess, covariance = excess_and_covariance(np.asarray(counts, float))
    standard = excess @ whitening(covariance)
    return ChiSquared(float(standard @ standard), len(standard))


def permutation_p_value(counts: Floats, rng: np.random.Generator) -> float:
    """The same test, held against shuffles of the outcomes within each stratum."""
    excess, covariance = excess_and_covariance(counts)
    sizes = counts.sum(axis=2).astype(np.int64)
    hits = counts[..., 0].sum(axis=1).astype(np.int64)
    count = draws.affordable_draws(int(np.count_nonzero(sizes)))
    hits_left, people_left = np.tile(hits, (count, 1)), sizes.sum(axis=1)
    drawn = np.empty((count, len(excess)))
    for subgroup in np.lexsort(counts.sum(axis=0).T):
        own = np.flatnonzero(sizes[:, subgroup])
        left, size = hits_left[:, own], sizes[own, subgroup]
        taken = rng.hypergeometric(left, people_left[own] - left, size)
        hits_left[:, own] -= taken
        people_left[own] -= size
        drawn[:, subgroup] = taken.sum(axis=1)
    shuffled = drawn - counts[..., 0].sum(axis=0) + excess
    statistics = ((np.vstack([excess, shuffled]) @ whitening(covariance)) ** 2).sum(axis=1)
    return float(draws.monte_carlo_p_values(statistics[0], statistics[1:]))


def odds_ratio(counts: Floats, alpha: float = ALPHA) -> tuple[float | None, Interval | None]:
    """Mantel and Haenszel's ratio of the first subgroup's odds to the second's.

    Its interval is that of Robins, Breslow and Greenland, and needs a ratio that is finite and
    above 0. The ratio is None where no stratum has both subgroups and both outcomes.

    Examples:
        >>> round(odds_ratio(np.tile([[10, 10], [7, 13]], (30, 1, 1)))[0], 3)  # 13 / 7
        1.857
    """
    a, b, c, d = _informative(counts)
    everyone = a + b + c + d
    above, below, agreeing = a * d / everyone, b * c / everyone, (a + d) / everyone
    top, bottom = float(above.sum()), float(below.sum())
    if not (top and bottom):
        return (math.inf if top else 0.0 if bottom else None), None
    parts = (above / top + below / bottom) @ (agreeing / top + (1 - agreeing) / bottom)
    factor = math.exp(z_above(alpha / 2) * math.sqrt(parts / 2))
    return top / bottom, (top / bottom / factor, top / bottom * factor)


def rate_ratio(counts: Floats) -> float | None:
    """Mantel and Haenszel's ratio of the first subgroup's rate to the second's.

    It is None where no stratum has both subgroups and anyone with the outcome.

    Examples:
        >>> round(rate_ratio(np.tile([[7, 13], [10, 10]], (30, 1, 1))), 3)
        0.7
    """
    sizes = counts.sum(axis=2)
    top, bottom = divide(counts[..., 0] * sizes[:, ::-1], sizes.sum(axis=1)[:, None]).sum(axis=0)
    return float(top / bottom) if bottom else math.inf if top else None


def suits_chi_squared(counts: Floats) -> bool:
    """Mantel and Fleiss's criterion: a subgroup's count could lie 5 from the expected, each way."""
    a, b, c, d = _informative(counts)
    expected = ((a + b) * (a + c) / (a + b + c + d)).sum()
    least, most = (a - np.minimum(a, d)).sum(), (a + np.minimum(b, c)).sum()
    return bool(min(expected - least, most - expected) >= 5)


def has_large_strata(counts: Floats) -> bool:
    """The usual rule for Breslow and Day's test: four cells in five are expected to hold 5."""
    a, b, c, d = _informative(counts)
    expected = np.array([a + b, c + d])[:, None] * np.array([a + c, b + d]) / (a + b + c + d)
    return bool(len(a) and (expected >= 5).mean() >= 0.8)


def breslow_day(counts: Floats) -> ChiSquared | None:
    """The test that two subgroups have one odds ratio in all strata. It needs large strata.

    It is None without two strata that vary, or where the common ratio is 0 or infinite.

    Examples:
        >>> round(breslow_day(np.tile([[10, 10], [7, 13]], (30, 1, 1))).p_value, 6)
        1.0
    """
    a, b, c, d = _informative(counts)
    ratio, _ = odds_ratio(counts)
    if len(a) < 2 or not ratio or math.isinf(ratio):
        return None
    first, hits = a + b, a + c
    # The root of x(d − a + x) = ratio · (first − x)(hits − x), in a form that holds at 1 too.
    linear, constant = d - a + ratio * (first + hits), ratio * first * hits
    expected = 2 * constant / (linear + np.sqrt(linear**2 + 4 * (1 - ratio) * constant))
    excess = a - expected
    variances = 1 / (1 / expected + 1 / (b + excess) + 1 / (c + excess) + 1 / (d - excess))
    return ChiSquared(max(float((excess**2 / variances).sum()), 0), len(a) - 1)


def _informative(counts: Floats) -> Floats:
    """The four cells of the strata with no empty margin."""
    counts = np.asarray(counts, float)
    if counts.shape[1:] != (2, 2):
        raise ValueError("an odds ratio needs counts shaped (stratum, 2, 2)")
    varies = counts.sum(axis=1).all(axis=1) & counts.sum(axis=2).all(axis=1)
    cells: Floats = counts[varies].reshape(-1, 4).T
    return cells
