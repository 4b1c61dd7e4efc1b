"""Two tests for rates that are adjusted for controls.

`pooled_test` asks whether the subgroups are equal within every stratum. It uses the generalised
Cochran–Mantel–Haenszel test, a permutation version of that test, or a Wald test.

`heterogeneity` asks whether the gaps between subgroups differ from one stratum to the next, which
is a subgroup × stratum interaction. It combines Cochran's Q with the largest standardised residual.

The permutation test is exact. The others rely on large-sample approximations.
"""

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
from fairsect.inference.sampling.adjusted import (
    AdjustedRatesModel,
    CellVariances,
    agresti_coull_variance,
)
from fairsect.inference.sampling.counts import PlainCounts
from fairsect.metrics.adjusted import TwoWayFit, largest_connected_subgroups
from fairsect.metrics.values import SMALL_SAMPLE_SIZE
from fairsect.table.statistics import PEOPLE

# The χ² approximation is poor if a subgroup's count of hits has a smaller null variance than this.
_MIN_COUNT_VARIANCE = 5
# A cell with a smaller effective size is too far from normal for the test of heterogeneity.
MIN_CELL_SIZE = 5


@dataclass(frozen=True)
class PooledTest:
    """The test of equality that was applied. The field names are keys in the JSON.

    Attributes:
        name: The test. "permutation" uses the Cochran–Mantel–Haenszel statistic, with a p-value
            from permutations within the strata.
        statistic: The χ² statistic.
        freedom: The degrees of freedom.
    """

    name: Literal["cochran-mantel-haenszel", "permutation", "wald"]
    statistic: float
    freedom: int


@dataclass(frozen=True)
class Heterogeneity:
    """The result of the test that the gaps are the same in all strata.

    Attributes:
        p_value: The combined p-value.
        outliers: The (stratum, subgroup) positions in the fit of the cells with a significant
            residual. There is at most one per stratum, and the most significant comes first.
    """

    p_value: float
    outliers: tuple[tuple[int, int], ...]


def pooled_test(model: AdjustedRatesModel, seed: int) -> tuple[PooledTest, float]:
    """Test that the subgroups are equal within every stratum. Return the test and its p-value.

    Plain counts get the Cochran–Mantel–Haenszel test, by permutation if they are sparse. Weights,
    clusters, soft counts and means get the Wald test.
    """
    rates = model.rates
    # Both conditions are needed: weights can be equal within each stratum, yet differ between them.
    if rates.unequal_weights or not isinstance(sampling_model(rates.strata[0]), PlainCounts):
        wald = model.wald_test()
        return PooledTest("wald", wald.statistic, wald.df), wald.p_value
    by_outcome = rates.fitted_cells(lambda stratum: stratum.sums[PEOPLE].T)
    counts = np.moveaxis(by_outcome, 0, -1).round()  # Shaped (stratum, subgroup, 2).
    test = cochran_mantel_haenszel(counts)
    variances = excess_and_covariance(counts)[1].diagonal()
    is_sparse = ((variances > 0) & (variances < _MIN_COUNT_VARIANCE)).any()
    if is_sparse and counts.sum() < HYPERGEOMETRIC_LIMIT:
        p_value = permutation_p_value(counts, Stream.NULL(seed))
        return PooledTest("permutation", test.statistic, test.df), p_value
    return PooledTest("cochran-mantel-haenszel", test.statistic, test.df), test.p_value


def heterogeneity(cells: CellVariances, alpha: float) -> Heterogeneity | None:
    """Test whether the gaps differ between strata. Return None if too few cells are large enough.

    The additive model, stratum effect + subgroup effect, is refitted with inverse-variance weights.
    Two tests of its residuals are then combined by a Bonferroni correction:

    - Cochran's Q, the weighted sum of squared residuals, detects diffuse heterogeneity.
    - The largest standardised residual, Bonferroni-corrected over the cells, detects one odd cell.
    """
    from scipy.special import ndtr  # Slow to import.

    precisions = _cell_precisions(cells)
    subgroups = largest_connected_subgroups(precisions, precisions.sum(axis=0))
    strata = np.flatnonzero((precisions[:, subgroups] > 0).sum(axis=1) > 1)
    tested = np.ix_(strata, subgroups)
    df = int(np.count_nonzero(precisions[tested])) - len(strata) - len(subgroups) + 1
    if not len(strata) or df < 1:
        return None

    fit = TwoWayFit(precisions[tested], cells.fit.values[tested])
    squared_residuals = fit.weights * (fit.values - fit.fitted) ** 2
    q_p_value = ChiSquared(float(squared_residuals.sum()), df).p_value

    one_minus_h = 1 - fit.weights * fit.leverage
    z = np.sqrt(divide(squared_residuals, one_minus_h * (one_minus_h > 1e-9)))
    max_z = z.max(axis=1)
    # In a stratum of two cells, the two residuals mirror each other, and so count as one test.
    cells_per_stratum = (fit.weights > 0).sum(axis=1)
    n_tests = np.where(cells_per_stratum > 2, cells_per_stratum, 1).sum()
    stratum_p_values = 2 * ndtr(-max_z) * n_tests
    p_value = min(1, 2 * q_p_value, 2 * stratum_p_values.min())

    # If two cells tie, the smaller cell is named as the outlier.
    most_extreme = np.argmax(z * (1 - 1e-6 * cells.fit.mix[tested]), axis=1)
    outliers = tuple(
        (int(strata[row]), int(subgroups[most_extreme[row]]))
        for row in np.argsort(-max_z, kind="stable")
        if 2 * stratum_p_values[row] <= alpha
    )
    return Heterogeneity(float(p_value), outliers)


def _cell_precisions(cells: CellVariances) -> Floats:
    """Return the inverse variance of each cell's mean, shaped (stratum, subgroup).

    It is 0 for a cell below `MIN_CELL_SIZE`. Each variance is estimated around the cell's own mean,
    with floors from the variance in its stratum, so that a uniform cell does not look certain.
    """
    fit = cells.fit
    squares = cells.squares * cells.weight_effects
    sizes = divide(fit.weights**2, squares)
    residuals = cells.hc2_residuals(fit.values, divide(np.ones_like(sizes), fit.weights))
    in_cell, in_stratum = divide(residuals, squares), cells.stratum_variances
    if cells.is_rate:
        variances = np.maximum(agresti_coull_variance(in_cell, sizes), in_stratum)
    else:
        small_cell_floor = np.maximum(in_stratum, cells.pooled_variance)
        variances = np.maximum(in_cell, np.where(sizes < SMALL_SAMPLE_SIZE, small_cell_floor, 0))
        variances = np.maximum(variances, divide(in_stratum, sizes))
    is_large_enough = sizes.round(9) >= MIN_CELL_SIZE
    return divide(sizes * is_large_enough, variances * cells.shared_cluster_effect)
