"""The Mantel–Haenszel family of tests and estimates, for counts in strata.

- `cochran_mantel_haenszel` tests that any number of subgroups are equal within every stratum, and
  `permutation_p_value` is its exact Monte Carlo version for sparse data.
- `odds_ratio` and `rate_ratio` estimate the common ratio between two subgroups.
- `breslow_day` tests that the odds ratio is the same in all strata.
- `suits_chi_squared` and `has_large_strata` check whether the χ² approximations are adequate.

Counts are shaped (stratum, subgroup, 2): the people with the outcome (hits), and those without.
For two subgroups, a stratum is the table [[a, b], [c, d]] with the total N.
"""

import math
from dataclasses import dataclass

import numpy as np

from fairsect._core.arrays import ALPHA, divide, z_critical
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import laplacian


@dataclass(frozen=True)
class ChiSquared:
    """A χ² statistic and its degrees of freedom."""

    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        """The upper-tail probability, or 1 if there are no degrees of freedom."""
        from scipy.special import chdtrc  # Slow to import.

        return float(chdtrc(self.df, self.statistic)) if self.df else 1.0


def cochran_mantel_haenszel(counts: Floats) -> ChiSquared:
    """Return the generalised Cochran–Mantel–Haenszel test, without a continuity correction.

    The statistic is eᵀV⁻e, where e and V come from `excess_and_covariance`. Its degrees of freedom
    are the rank of V.

    Examples:
        >>> jobs = np.tile([[10, 10], [7, 13]], (30, 1, 1))
        >>> round(cochran_mantel_haenszel(jobs).statistic, 2)
        26.93
    """
    excess, covariance = excess_and_covariance(np.asarray(counts, float))
    standardised = excess @ whitening(covariance)
    return ChiSquared(float(standardised @ standardised), len(standardised))


def permutation_p_value(counts: Floats, rng: np.random.Generator) -> float:
    """Return the Monte Carlo p-value of the Cochran–Mantel–Haenszel statistic.

    The outcomes are permuted within each stratum: each subgroup in turn takes a hypergeometric
    draw from the hits that remain.
    """
    excess, covariance = excess_and_covariance(counts)
    sizes = counts.sum(axis=2).astype(np.int64)
    hits = counts[..., 0].sum(axis=1).astype(np.int64)
    n_draws = draws.affordable_draws(int(np.count_nonzero(sizes)))
    hits_left, people_left = np.tile(hits, (n_draws, 1)), sizes.sum(axis=1)
    drawn_hits = np.empty((n_draws, len(excess)))
    # The subgroups go in order of their counts, so that their names do not affect the result.
    for subgroup in np.lexsort(counts.sum(axis=0).T):
        strata = np.flatnonzero(sizes[:, subgroup])
        available, size = hits_left[:, strata], sizes[strata, subgroup]
        taken = rng.hypergeometric(available, people_left[strata] - available, size)
        hits_left[:, strata] -= taken
        people_left[strata] -= size
        drawn_hits[:, subgroup] = taken.sum(axis=1)
    drawn_excess = drawn_hits - counts[..., 0].sum(axis=0) + excess
    statistics = ((np.vstack([excess, drawn_excess]) @ whitening(covariance)) ** 2).sum(axis=1)
    return float(draws.monte_carlo_p_values(statistics[0], statistics[1:]))


def odds_ratio(counts: Floats, alpha: float = ALPHA) -> tuple[float | None, Interval | None]:
    """Return the Mantel–Haenszel odds ratio of two subgroups, Σ(ad/N) / Σ(bc/N), and its interval.

    The interval uses the Robins–Breslow–Greenland variance of the log odds ratio. There is no
    interval if the ratio is 0 or infinite. The ratio is None if no stratum has both subgroups and
    both outcomes.

    Examples:
        >>> round(odds_ratio(np.tile([[10, 10], [7, 13]], (30, 1, 1)))[0], 3)  # 13 / 7
        1.857
    """
    a, b, c, d = _informative_strata(counts)
    totals = a + b + c + d
    # R, S and P in the notation of Robins, Breslow and Greenland (1986).
    r, s, p = a * d / totals, b * c / totals, (a + d) / totals
    sum_r, sum_s = float(r.sum()), float(s.sum())
    if not sum_s:
        return (math.inf if sum_r else None), None
    if not sum_r:
        return 0.0, None
    log_variance = (r / sum_r + s / sum_s) @ (p / sum_r + (1 - p) / sum_s) / 2
    factor = math.exp(z_critical(alpha / 2) * math.sqrt(log_variance))
    ratio = sum_r / sum_s
    return ratio, (ratio / factor, ratio * factor)


def rate_ratio(counts: Floats) -> float | None:
    """Return the Mantel–Haenszel risk ratio of two subgroups, Σ(a(c + d)/N) / Σ(c(a + b)/N).

    It is None if no stratum has both subgroups and anyone with the outcome.

    Examples:
        >>> round(rate_ratio(np.tile([[7, 13], [10, 10]], (30, 1, 1))), 3)
        0.7
    """
    sizes = counts.sum(axis=2)
    terms = divide(counts[..., 0] * sizes[:, ::-1], sizes.sum(axis=1)[:, None])
    numerator, denominator = terms.sum(axis=0)
    if denominator:
        return float(numerator / denominator)
    return math.inf if numerator else None


def breslow_day(counts: Floats) -> ChiSquared | None:
    """Return the Breslow–Day test that two subgroups have the same odds ratio in all strata.

    The statistic is Σ(a − x)² / Var(a), where x is the value of a that is expected under the
    Mantel–Haenszel odds ratio. Tarone's correction is not applied. The test needs large strata:
    see `has_large_strata`. It is None with fewer than two informative strata, or if the common
    ratio is 0 or infinite.

    Examples:
        >>> round(breslow_day(np.tile([[10, 10], [7, 13]], (30, 1, 1))).p_value, 6)
        1.0
    """
    a, b, c, d = _informative_strata(counts)
    ratio, _ = odds_ratio(counts)
    if len(a) < 2 or not ratio or math.isinf(ratio):
        return None
    first_size, hits = a + b, a + c
    # Solve x(d − a + x) = ratio · (first_size − x)(hits − x), in a form that holds at ratio 1 too.
    linear, constant = d - a + ratio * (first_size + hits), ratio * first_size * hits
    expected = 2 * constant / (linear + np.sqrt(linear**2 + 4 * (1 - ratio) * constant))
    excess = a - expected
    variances = 1 / (1 / expected + 1 / (b + excess) + 1 / (c + excess) + 1 / (d - excess))
    return ChiSquared(max(float((excess**2 / variances).sum()), 0), len(a) - 1)


def suits_chi_squared(counts: Floats) -> bool:
    """Return whether two subgroups' counts meet the Mantel–Fleiss criterion for the χ² test.

    Given the margins, Σa must be able to fall at least 5 below and 5 above its expected value.
    """
    a, b, c, d = _informative_strata(counts)
    expected = ((a + b) * (a + c) / (a + b + c + d)).sum()
    smallest, largest = (a - np.minimum(a, d)).sum(), (a + np.minimum(b, c)).sum()
    return bool(min(expected - smallest, largest - expected) >= 5)


def has_large_strata(counts: Floats) -> bool:
    """Return whether 80% of the expected cell counts are at least 5, as Breslow–Day requires."""
    a, b, c, d = _informative_strata(counts)
    expected = np.array([a + b, c + d])[:, None] * np.array([a + c, b + d]) / (a + b + c + d)
    return bool(len(a) and (expected >= 5).mean() >= 0.8)


def excess_and_covariance(counts: Floats) -> tuple[Floats, Floats]:
    """Return each subgroup's observed minus expected hits, and the null covariance of those.

    The expected hits are at each stratum's own rate. The covariance is multivariate hypergeometric,
    summed over the strata. The shapes are (subgroup,) and (subgroup, subgroup).
    """
    sizes = counts.sum(axis=2)
    hits, misses = counts.sum(axis=1).T
    totals = hits + misses
    excess = counts[..., 0].sum(axis=0) - divide(hits, totals) @ sizes
    return excess, laplacian(sizes, divide(hits * misses, totals * (totals - 1)))


def whitening(covariance: Floats) -> Floats:
    """Return a whitening matrix W, shaped (variable, rank), for a possibly singular covariance V.

    If x has covariance V, then x @ W has the identity covariance, and |x @ W|² = xᵀV⁻x. The rank
    is determined from the correlation matrix, so that it does not depend on the variables' scales.
    """
    scale = divide(np.ones(len(covariance)), np.sqrt(np.maximum(covariance.diagonal(), 0)))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance * scale * scale[:, None])
    nonzero = eigenvalues > 1e-9
    matrix: Floats = scale[:, None] * eigenvectors[:, nonzero] / np.sqrt(eigenvalues[nonzero])
    return matrix


def _informative_strata(counts: Floats) -> Floats:
    """Return a, b, c and d, shaped (4, stratum), for the strata that have no empty margin."""
    counts = np.asarray(counts, float)
    if counts.shape[1:] != (2, 2):
        raise ValueError("an odds ratio needs counts shaped (stratum, 2, 2)")
    is_informative = counts.sum(axis=1).all(axis=1) & counts.sum(axis=2).all(axis=1)
    cells: Floats = counts[is_informative].reshape(-1, 4).T
    return cells
