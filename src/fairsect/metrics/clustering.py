"""Design effects and effective sample sizes for rows that come in clusters.

Rows of one cluster, such as one person's repeated applications, are correlated, so they carry less
information than independent rows. In each cluster, let y be the sum of the metric's numerator and m
the sum of its denominator. A subgroup's value is then the ratio estimate p = Σy / Σm, and its
cluster-robust variance comes from the residuals y − p·m. Those need only Σm², Σym and Σy², which
the table stores.

For a rate, `Clustering.effective_sizes` turns that variance into an effective sample size, with the
degrees-of-freedom correction of Korn and Graubard (1998). The usual binomial intervals are then
applied at that size. See "Clusters" in docs/method.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairsect._core.arrays import ALPHA, divide, korn_graubard_factor
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.table.design import Design, levels_for
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT, WEIGHT

# With fewer clusters, the variance between them is too poorly estimated for an interval.
MIN_CLUSTERS = 20
# Subgroups are treated as independent unless shared clusters add more than this fraction to Σm².
MAX_SHARED_FRACTION = 0.1
# With too few clusters, this effective sample size makes every interval as wide as possible.
_NEGLIGIBLE_SIZE = 1e-6
# A subgroup needs more effective clusters than this to inform the intra-class correlation.
_MIN_CLUSTERS_FOR_CORRELATION = 1.5
# A subgroup's sample variance is trusted up to this design effect of unequal weights.
_MILD_DESIGN_EFFECT = 1.5
# For each unit of design effect beyond that, the pooled variance counts as this many observations.
_PRIOR_SIZE_PER_UNIT = 100

# The first axis of `Clustering.moments`: all subgroups taken together, or each subgroup separately.
_COARSEST, _FINEST = 0, -1
# The last axis of `Clustering.moments` starts with the number of clusters and Σm².
_COUNT, _SUM_MM = 0, 1


@dataclass(frozen=True, eq=False)
class Clustering:
    """The sums over clusters for one base metric in one stratum.

    The "ratio" axis has length 1, except for a multiclass distribution, which has one ratio for
    each class. `fairsect.table.design` explains the "level" axis.

    Attributes:
        varying: The sensitive attributes that take several values within some cluster.
        moments: The number of clusters, Σm², Σym and Σy², shaped (level, subgroup, ratio, 4).
        numerators: Σy, shaped (subgroup, ratio).
        row_sums: The sums over rows, ignoring clusters, shaped (measure, subgroup, outcome).
        alpha: The significance level for the Korn–Graubard correction.
    """

    varying: tuple[str, ...]
    moments: Floats
    numerators: Floats
    row_sums: Floats
    alpha: float

    @classmethod
    def within_stratum(
        cls,
        design: Design,
        members: Indices,
        moments: Floats,
        numerators: Floats,
        row_sums: Floats,
        alpha: float = ALPHA,
    ) -> "Clustering":
        """Return the cluster sums of the stratum whose subgroups have the indices `members`.

        `moments` covers the whole table, but `numerators` and `row_sums` cover only the stratum.
        """
        varying = tuple(name for name in design.varying if name in design.sensitive)
        levels = levels_for(design.varying, varying, apart=design.control)
        return cls(varying, moments[:, members][levels], numerators, row_sums, alpha)

    def rolled_up(
        self, attributes: Sequence[str], add_up: Callable[[Floats], Floats]
    ) -> "Clustering":
        """Return the cluster sums of the coarser groups defined by these attributes.

        `add_up` adds the subgroups into the groups, along the second axis of an array.
        """
        varying = tuple(name for name in self.varying if name in attributes)
        return replace(
            self,
            varying=varying,
            moments=add_up(self.moments[levels_for(self.varying, varying)]),
            numerators=add_up(self.numerators[None])[0],
            row_sums=add_up(self.row_sums),
        )

    # Counts of rows and clusters.

    @cached_property
    def rows(self) -> Floats:
        """The number of rows in each denominator. A row with a count stands for that many rows."""
        rows: Floats = self.row_sums[PEOPLE].sum(axis=-1).round(6)
        return rows

    @cached_property
    def people(self) -> Floats:
        """The number of clusters in each denominator, which reports give as people."""
        # The stored count is 0 if all weights are 0, and it can exceed a soft count of the rows.
        clusters = self.moments[_FINEST, :, 0, _COUNT]
        people: Floats = np.minimum(np.maximum(clusters, 1), self.rows)
        return people

    @property
    def everyone(self) -> float:
        """The number of distinct clusters in all the denominators together."""
        return float(min(self.moments[_COARSEST, :, 0, _COUNT].sum(), self.people.sum()))

    @property
    def too_few_clusters_reason(self) -> str | None:
        """The reason why no interval can be given if there are too few clusters, or else None."""
        return Why.TOO_FEW_CLUSTERS(least=MIN_CLUSTERS) if self.everyone < MIN_CLUSTERS else None

    # Dependence between subgroups that share clusters.

    @cached_property
    def is_shared(self) -> bool:
        """Whether the subgroups share so many clusters that they cannot be taken as independent."""
        together, apart = self.moments[[_COARSEST, _FINEST], :, 0, _SUM_MM].sum(axis=1)
        return bool(together > (1 + MAX_SHARED_FRACTION) * apart)

    @property
    def pooled_inflation(self) -> float:
        """The factor, at least 1, by which shared clusters raise the overall value's variance."""
        if_independent = self._squared_residuals.sum(axis=0)
        return float(np.max(1 + divide(self._cross_products, if_independent), initial=1))

    @property
    def gap_inflation(self) -> float:
        """The factor, from 1 to 2, by which shared clusters raise the variance of a gap.

        The factor is 1 − r, where r is the average correlation between different subgroups'
        residuals. It exceeds 1 when, for example, some sites favour men and others favour women.
        """
        squares = self._squared_residuals
        if_perfectly_correlated = np.sqrt(squares).sum(axis=0) ** 2 - squares.sum(axis=0)
        correlation = divide(self._cross_products, if_perfectly_correlated).min()
        return float(np.clip(1 - correlation, 1, 2))

    # Effective sample sizes, each shaped (subgroup,).

    @cached_property
    def row_kish_sizes(self) -> Floats:
        """Kish's size of the rows, (Σw)² / Σw²: the effective size if all rows are independent."""
        return divide(self._denominators**2, self.row_sums[SQUARED_WEIGHT].sum(axis=-1))

    @cached_property
    def cluster_kish_sizes(self) -> Floats:
        """Kish's size of the clusters, (Σm)² / Σm²: the size if each cluster's rows agree."""
        sizes = divide(self._denominators**2, self.moments[_FINEST, :, 0, _SUM_MM])
        return np.minimum(sizes, self.row_kish_sizes)

    @cached_property
    def effective_sizes(self) -> Floats:
        """The number of independent rows that would estimate each subgroup's rate as precisely.

        With K and K_c the Kish sizes of the rows and of the clusters:

        1. The cluster-robust variance of the rate p is v = Σ(y − pm)² / (Σm)² · K_c / (K_c − 1).
        2. The size is the smaller of p(1 − p) / v and K divided by a pooled design effect. A small
           subgroup cannot estimate its design effect alone.
        3. The size is multiplied by (z / t)² (Korn and Graubard, 1998), but not to below K_c.

        A multiclass distribution gets the smallest size over its classes.
        """
        if self.too_few_clusters_reason:
            return np.full(len(self.rows), _NEGLIGIBLE_SIZE)
        row_sizes = self.row_kish_sizes[:, None]
        cluster_sizes = self.cluster_kish_sizes[:, None]
        rates = divide(self.numerators, self._denominators[:, None])
        bernoulli_variances = np.maximum(rates * (1 - rates), 0)
        variances = divide(self._squared_residuals, self._denominators[:, None] ** 2)
        variances *= divide(cluster_sizes, (cluster_sizes - 1).round(9)) * self.gap_inflation

        is_estimable = variances * bernoulli_variances > 0
        direct_sizes = np.where(is_estimable, divide(bernoulli_variances, variances), np.inf)
        pooled_sizes = row_sizes / _pooled_design_effects(
            variances, bernoulli_variances, row_sizes, cluster_sizes
        )
        # A class whose rate is 0 or 1 in every subgroup is ignored, unless all classes are so.
        informative = bernoulli_variances.any(axis=0) | ~bernoulli_variances.any()
        sizes = np.minimum(direct_sizes, pooled_sizes)[:, informative].min(axis=1)

        corrected = sizes * korn_graubard_factor(self._degrees_of_freedom(sizes), self.alpha)
        floored: Floats = np.maximum(corrected, np.minimum(self.cluster_kish_sizes, sizes))
        return floored

    @cached_property
    def counted_sums(self) -> Floats:
        """`row_sums`, with the PEOPLE measure rescaled to count clusters."""
        sums = self.row_sums.copy()
        sums[PEOPLE] *= divide(self.people, self.rows)[:, None]
        return sums

    @cached_property
    def effective_sums(self) -> Floats:
        """`counted_sums`, with squared weights chosen so that Kish's size is the effective size.

        Code that handles sample weights then handles clusters too.
        """
        sums = self.counted_sums.copy()
        weight_per_person = divide(self._denominators, self.effective_sizes)
        sums[SQUARED_WEIGHT] = sums[WEIGHT] * weight_per_person[:, None]
        return sums

    def _degrees_of_freedom(self, sizes: Floats) -> Floats:
        """Return the degrees of freedom of each subgroup's cluster-robust variance.

        For C clusters, this is the smaller of C − 1 and the Satterthwaite-type value
        (H − 1) / (1 − n/K)². Here n is `sizes` and K is Kish's size of the rows. H = (Σy)² / Σy² is
        the effective number of clusters that contain an outcome, for the outcome with the least H.
        """
        _, mm, ym, yy = np.moveaxis(self.moments[_FINEST], -1, 0)
        rest = self._denominators[:, None] - self.numerators
        clusters_by_outcome = np.hstack(
            [divide(self.numerators**2, yy), divide(rest**2, mm - 2 * ym + yy)]
        )
        # An outcome that never occurs has H = 0, and is ignored.
        fewest = np.where(clusters_by_outcome > 0.5, clusters_by_outcome, np.inf).min(axis=1)
        # Only the share of the variance that is due to clustering has to be estimated.
        estimated_share = np.maximum(1 - divide(sizes, self.row_kish_sizes), 1e-6)
        df = np.minimum(self.people - 1, np.maximum(fewest - 1, 1) / estimated_share**2)
        at_least_one: Floats = np.maximum(df, 1)
        return at_least_one

    @cached_property
    def _denominators(self) -> Floats:
        """Σm, shaped (subgroup,)."""
        denominators: Floats = self.row_sums[WEIGHT].sum(axis=-1)
        return denominators

    @cached_property
    def _squared_residuals(self) -> Floats:
        """Σ(y − pm)² around each subgroup's value p, shaped (subgroup, ratio)."""
        values = divide(self.numerators, self._denominators[:, None])
        return _residual_sum_of_squares(self.moments[_FINEST], values)

    @cached_property
    def _cross_products(self) -> Floats:
        """The products of different subgroups' residuals, summed over clusters, shaped (ratio,).

        They are estimated as the residual sum of squares of the whole clusters minus those of the
        subgroups. They are 0 if the subgroups are treated as independent.
        """
        overall = divide(self.numerators.sum(axis=0), self._denominators.sum(keepdims=True))
        together = _residual_sum_of_squares(self.moments[_COARSEST].sum(axis=0), overall)
        products: Floats = (together - self._squared_residuals.sum(axis=0)) * self.is_shared
        return products


def moderate_variances(
    variances: Floats, pooled: Floats | float, counts: Floats, sizes: Floats
) -> Floats:
    """Raise each subgroup's variance toward the pooled variance if its weights are very unequal.

    `counts` is the number of clusters or weighted people, and `sizes` is their Kish size. A
    variance below `pooled` moves toward it by the fraction prior / (prior + size), where
    prior = max(0, 100·(count / size − 1.5)). All arrays are shaped (subgroup,).

    With very unequal weights, a few heavy observations make up most of the variance. If none of
    them happens to have a rare value, the mean is wrong and its variance is too small at the same
    time. Reducing the degrees of freedom does not correct that.
    """
    prior_size = _PRIOR_SIZE_PER_UNIT * np.maximum(divide(counts, sizes) - _MILD_DESIGN_EFFECT, 0)
    shortfall = np.maximum(pooled - variances, 0)
    moderated: Floats = variances + shortfall * divide(prior_size, prior_size + sizes)
    return moderated


def _residual_sum_of_squares(moments: Floats, values: Floats) -> Floats:
    """Return Σ(y − value·m)² over the clusters. `moments` has one more axis than `values`."""
    _, mm, ym, yy = np.moveaxis(moments, -1, 0)
    squares = yy - 2 * values * ym + values**2 * mm
    rounding_error = 1e-12 * mm * values**2
    return np.where(squares > rounding_error, squares, 0)


def _pooled_design_effects(
    variances: Floats, bernoulli_variances: Floats, row_sizes: Floats, cluster_sizes: Floats
) -> Floats:
    """Return Kish's design effects 1 + ρ(b − 1), with a pooled intra-class correlation ρ.

    The mean cluster size is b = K / K_c, the ratio of the Kish sizes of the rows and the clusters.
    With v the cluster-robust variance of the rate p, the moment estimate over the subgroups is

        ρ = ΣK_c·(vK − p(1 − p)) / ΣK_c·p(1 − p)(b − 1).

    It is clipped to [0, 1], and is 1 if it is undefined. The variances and the result are shaped
    (subgroup, ratio), and the sizes are shaped (subgroup, 1).
    """
    extra_rows = np.maximum(divide(row_sizes, cluster_sizes) - 1, 0)
    weights = np.where(cluster_sizes > _MIN_CLUSTERS_FOR_CORRELATION, cluster_sizes, 0)
    observed = (weights * (variances * row_sizes)).sum(axis=0)
    if_independent = (weights * bernoulli_variances).sum(axis=0)
    max_excess = (weights * (bernoulli_variances * extra_rows)).sum(axis=0)
    correlation = np.where(
        max_excess > 0, np.clip(divide(observed - if_independent, max_excess), 0, 1), 1
    )
    # Heavy weights on a rare outcome can make a rate vary more than even ρ = 1 explains.
    unexplained = np.maximum(divide(observed, if_independent + max_excess), 1)
    effects: Floats = (1 + correlation * extra_rows) * unexplained
    return effects
