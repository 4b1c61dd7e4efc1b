"""Whether the gaps differ from one stratum to the next by more than chance, and where."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats
from fairsect.inference.draws import HYPERGEOMETRIC_LIMIT, Stream
from fairsect.inference.mantel_haenszel import (
    ChiSquared,
    cochran_mantel_haenszel,
    excess_and_covariance,
    permutation_p_value,
)
from fairsect.inference.sampling import sampling_model
from fairsect.inference.sampling.adjusted import AdjustedRatesModel, CellNoise, pulled_inward
from fairsect.inference.sampling.counts import PlainCounts
from fairsect.metrics.adjusted import TwoWayFit, largest_connected_subgroups
from fairsect.metrics.means import SMALL_SAMPLE_SIZE
from fairsect.table.statistics import PEOPLE

# MERGED from inference.across_strata.equality:
# The one test that the subgroups fare alike within every stratum.


# Where a subgroup's count has less variance than this, χ² does not describe it.
_LEAST_VARIANCE = 5


@dataclass(frozen=True)
class PooledTest:
    """A "permutation" test shuffles within strata, and has the statistic of the first kind."""

    name: Literal["cochran-mantel-haenszel", "permutation", "wald"]
    statistic: float
    freedom: int


def pooled_test(noise: AdjustedRatesModel, seed: int) -> tuple[PooledTest, float]:
    """The test that suits the data, and its p-value."""
    rates = noise.rates
    # Each stratum's weights could be equal among themselves, and still differ from another's.
    if rates.unequal_weights or not isinstance(sampling_model(rates.strata[0]), PlainCounts):
        wald = noise.wald_test()
        return PooledTest("wald", wald.statistic, wald.df), wald.p_value
    counts = np.moveaxis(rates.fitted_cells(lambda each: each.sums[PEOPLE].T), 0, -1).round()
    test, variances = cochran_mantel_haenszel(counts), excess_and_covariance(counts)[1].diagonal()
    is_sparse = ((variances > 0) & (variances < _LEAST_VARIANCE)).any()
    if is_sparse and counts.sum() < HYPERGEOMETRIC_LIMIT:
        p_value = permutation_p_value(counts, Stream.NULL(seed))
        return PooledTest("permutation", test.statistic, test.df), p_value
    return PooledTest("cochran-mantel-haenszel", test.statistic, test.df), test.p_value


# MERGED from inference.across_strata.heterogeneity:
# Whether the gaps differ from one stratum to the next by more than chance, and where.


# A smaller cell is too far from normal to be tested by itself.
LEAST_PEOPLE = 5


@dataclass(frozen=True)
class Heterogeneity:
    p_value: float
    # The (stratum, subgroup) of the fit that are clearly out of line: one a stratum, surest first.
    outliers: tuple[tuple[int, int], ...]


def heterogeneity(noise: CellNoise, alpha: float) -> Heterogeneity | None:
    """Cochran's Q and the largest residual share α. None if too few cells are large enough."""
    from scipy.special import ndtr  # Slow to import.

    precision = _precisions(noise)
    columns = largest_connected_subgroups(precision, precision.sum(axis=0))
    rows = np.flatnonzero((precision[:, columns] > 0).sum(axis=1) > 1)
    cells = np.ix_(rows, columns)
    df = int(np.count_nonzero(precision[cells])) - len(rows) - len(columns) + 1
    if not len(rows) or df < 1:
        return None
    fit = TwoWayFit(precision[cells], noise.fit.values[cells])
    squares, free = fit.weights * (fit.values - fit.fitted) ** 2, 1 - fit.weights * fit.leverage
    scores = np.sqrt(divide(squares, free * (free > 1e-9)))
    # The two cells of a stratum that has no more are one and the same test.
    by_stratum = (fit.weights > 0).sum(axis=1)
    p_values = 2 * ndtr(-scores.max(axis=1)) * np.where(by_stratum > 2, by_stratum, 1).sum()
    p_value = min(1, 2 * ChiSquared(float(squares.sum()), df).p_value, 2 * p_values.min())
    # Of two that tie, the smaller is the one that is off.
    surest = np.argmax(scores * (1 - 1e-6 * noise.fit.mix[cells]), axis=1)
    outliers = (
        (int(rows[row]), int(columns[surest[row]]))
        for row in np.argsort(-scores.max(axis=1), kind="stable")
        if 2 * p_values[row] <= alpha
    )
    return Heterogeneity(float(p_value), tuple(outliers))


def _precisions(noise: CellNoise) -> Floats:
    """One over the variance of each cell's value, or 0 for a cell that is too small."""
    fit = noise.fit
    sizes = divide(fit.weights**2, noise.squares * noise.unseen)
    own = noise.scatter(fit.values, divide(np.ones_like(sizes), fit.weights))
    own, usual = divide(own, noise.squares * noise.unseen), noise.within_strata
    if noise.is_rate:
        variances = np.maximum(pulled_inward(own, sizes), usual)
    else:
        variances = np.maximum(
            own, np.where(sizes < SMALL_SAMPLE_SIZE, np.maximum(usual, noise.shared), 0)
        )
        variances = np.maximum(variances, divide(usual, sizes))
    return divide(sizes * (sizes.round(9) >= LEAST_PEOPLE), variances * noise.sharing)
