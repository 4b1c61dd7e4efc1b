"""What rows are worth where they come in clusters: design effects, and effective sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairsect._core.arrays import ALPHA, divide, korn_graubard_factor
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.table.design import Design, levels_for
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT, WEIGHT

# With fewer, the variation among clusters is too poorly known to rest an interval on.
MIN_CLUSTERS = 20
# Subgroups count as independent while the clusters that they share add less than this to Σm².
MAX_SHARED_FRACTION = 0.1
# The effective size where nothing can be said, which makes every interval as wide as it can be.
_NO_EVIDENCE = 1e-6
# Up to this design effect of unequal weights, a subgroup's own variance is trusted. For each unit
# beyond it, the variance that all the subgroups share counts for so many observations.
_MILDLY_UNEQUAL, _SHARED_SAY = 1.5, 100


@dataclass(frozen=True, eq=False)
class Clustering:
    """The clusters behind one base metric in one stratum.

    In a cluster, y is the sum of the metric's numerator and m that of its denominator.
    """

    # The attributes of the subgroups that vary within some cluster.
    varying: tuple[str, ...]
    # The number of clusters, Σm², Σym and Σy², shaped (level, subgroup, ratio, moment). There is
    # one ratio, or one for each class of a distribution.
    moments: Floats
    # Σy, shaped (subgroup, ratio).
    numerators: Floats
    # The plain sums of the rows, shaped (measure, subgroup, outcome).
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
        """From the `moments` of the whole table."""
        varying = tuple(name for name in design.varying if name in design.sensitive)
        places = levels_for(design.varying, varying, apart=design.control)
        return cls(varying, moments[:, members][places], numerators, row_sums, alpha)

    def rolled_up(
        self, attributes: Sequence[str], add_up: Callable[[Floats], Floats]
    ) -> "Clustering":
        """For the groups that fix only these attributes. `add_up` sums over its second axis."""
        varying = tuple(name for name in self.varying if name in attributes)
        return replace(
            self,
            varying=varying,
            moments=add_up(self.moments[levels_for(self.varying, varying)]),
            numerators=add_up(self.numerators[None])[0],
            row_sums=add_up(self.row_sums),
        )

    @cached_property
    def rows(self) -> Floats:
        """How many rows each denominator holds. One with a count stands for that many."""
        rows: Floats = self.row_sums[PEOPLE].sum(axis=-1).round(6)
        return rows

    @cached_property
    def people(self) -> Floats:
        """How many clusters each denominator holds."""
        # Soft counts may add up to fewer, and the weights of all may be 0.
        people: Floats = np.minimum(np.maximum(self.moments[-1, :, 0, 0], 1), self.rows)
        return people

    @property
    def everyone(self) -> float:
        """The same for all the subgroups together, where no cluster counts twice."""
        return float(min(self.moments[0, :, 0, 0].sum(), self.people.sum()))

    @property
    def too_few(self) -> str | None:
        """Why nothing can be said of the noise, if so."""
        return Why.TOO_FEW_CLUSTERS(least=MIN_CLUSTERS) if self.everyone < MIN_CLUSTERS else None

    @cached_property
    def is_shared(self) -> bool:
        """Whether the subgroups have so many clusters in common that they vary together."""
        together, apart = self.moments[[0, -1], :, 0, 1].sum(axis=1)
        return bool(together > (1 + MAX_SHARED_FRACTION) * apart)

    @property
    def pooled_inflation(self) -> float:
        """How many times the pooled value's variance is what independent subgroups would give."""
        apart = self._squared_residuals.sum(axis=0)
        return float(np.max(1 + divide(self._covariance, apart), initial=1))

    @property
    def gap_inflation(self) -> float:
        """The same for a gap, where a cluster that favours one subgroup does so at others' cost."""
        own = self._squared_residuals
        most = np.sqrt(own).sum(axis=0) ** 2 - own.sum(axis=0)
        return float(np.clip(1 - divide(self._covariance, most).min(), 1, 2))

    @cached_property
    def cluster_kish_sizes(self) -> Floats:
        """The effective sizes if all the rows of a cluster were alike: Kish's, of the clusters."""
        return np.minimum(divide(self._totals**2, self.moments[-1, :, 0, 1]), self.row_kish_sizes)

    @cached_property
    def row_kish_sizes(self) -> Floats:
        """The effective sizes if the rows were independent: Kish's, of the rows."""
        return divide(self._totals**2, self.row_sums[SQUARED_WEIGHT].sum(axis=-1))

    @cached_property
    def effective_sizes(self) -> Floats:
        """For a rate: how many independent rows would be as precise as each subgroup's."""
        if self.too_few:
            return np.full(len(self.rows), _NO_EVIDENCE)
        most, least = self.row_kish_sizes[:, None], self.cluster_kish_sizes[:, None]
        rates = divide(self.numerators, self._totals[:, None])
        binomial = np.maximum(rates * (1 - rates), 0)
        variances = divide(self._squared_residuals, self._totals[:, None] ** 2)
        variances *= divide(least, (least - 1).round(9)) * self.gap_inflation
        own = np.where(variances * binomial > 0, divide(binomial, variances), np.inf)
        # A small subgroup cannot estimate its own design effect, so all of them have a say.
        pooled = most / _design_effects(variances, binomial, most, least)
        varies = binomial.any(axis=0) | ~binomial.any()
        own, pooled = (each[:, varies].min(axis=1) for each in (own, pooled))
        sizes = np.minimum(own, pooled)
        allowance = korn_graubard_factor(self._freedom(sizes), self.alpha)
        allowed: Floats = np.maximum(sizes * allowance, np.minimum(self.cluster_kish_sizes, sizes))
        return allowed

    @cached_property
    def counted_sums(self) -> Floats:
        """The rows' sums, with clusters for people."""
        sums = self.row_sums.copy()
        sums[PEOPLE] *= divide(self.people, self.rows)[:, None]
        return sums

    @cached_property
    def effective_sums(self) -> Floats:
        """The same, with the squared weights that make Kish's size the effective size."""
        sums = self.counted_sums.copy()
        sums[SQUARED_WEIGHT] = sums[WEIGHT] * divide(self._totals, self.effective_sizes)[:, None]
        return sums

    def _freedom(self, sizes: Floats) -> Floats:
        """Fewer than the clusters where a few of them hold most of an outcome (Satterthwaite)."""
        _, mm, ym, yy = np.moveaxis(self.moments[-1], -1, 0)
        sides = (self.numerators, yy), (self._totals[:, None] - self.numerators, mm - 2 * ym + yy)
        holders = np.hstack([divide(total**2, squares) for total, squares in sides])
        fewest = np.where(holders > 0.5, holders, np.inf).min(axis=1)
        # Only the part of the variance that is due to clustering is estimated.
        estimated = np.maximum(1 - divide(sizes, self.row_kish_sizes), 1e-6)
        df = np.minimum(self.people - 1, np.maximum(fewest - 1, 1) / estimated**2)
        at_least_one: Floats = np.maximum(df, 1)
        return at_least_one

    @cached_property
    def _totals(self) -> Floats:
        totals: Floats = self.row_sums[WEIGHT].sum(axis=-1)
        return totals

    @cached_property
    def _squared_residuals(self) -> Floats:
        """Shaped (subgroup, ratio)."""
        return _residuals(self.moments[-1], divide(self.numerators, self._totals[:, None]))

    @cached_property
    def _covariance(self) -> Floats:
        """By ratio, the sum over clusters of the products of different subgroups' residuals."""
        pooled = divide(self.numerators.sum(axis=0), self._totals.sum(keepdims=True))
        together = _residuals(self.moments[0].sum(axis=0), pooled)
        covariance: Floats = (together - self._squared_residuals.sum(axis=0)) * self.is_shared
        return covariance


def moderate_variances(own: Floats, shared: Floats | float, count: Floats, sizes: Floats) -> Floats:
    """Each subgroup's variance, raised toward the shared one as far as its weights are unequal.

    Of a `count` of clusters or weighted people, whose Kish's size is `sizes`, the few heaviest make
    most of the variance. Where none of them happens to have a rare value, the mean is off and its
    own variance is far too small, both at once. Fewer degrees of freedom do not make up for that.
    """
    say = _SHARED_SAY * np.maximum(divide(count, sizes) - _MILDLY_UNEQUAL, 0)
    raised: Floats = own + np.maximum(shared - own, 0) * divide(say, say + sizes)
    return raised


def _residuals(moments: Floats, values: Floats) -> Floats:
    """Σ(y − value · m)² over the clusters."""
    _, mm, ym, yy = np.moveaxis(moments, -1, 0)
    squares = yy - 2 * values * ym + values**2 * mm
    return np.where(squares > 1e-12 * mm * values**2, squares, 0)  # Any less is rounding.


def _design_effects(variances: Floats, binomial: Floats, most: Floats, least: Floats) -> Floats:
    """Kish's 1 + ρ(b − 1) for clusters of b rows, with one intra-class correlation ρ for all."""
    others = np.maximum(divide(most, least) - 1, 0)
    say = np.where(least > 1.5, least, 0)
    seen, expected, reach = (
        (say * each).sum(axis=0) for each in (variances * most, binomial, binomial * others)
    )
    correlation = np.where(reach > 0, np.clip(divide(seen - expected, reach), 0, 1), 1)
    # Heavy weights on a rare outcome can make a rate vary more than any correlation would.
    effects: Floats = (1 + correlation * others) * np.maximum(divide(seen, expected + reach), 1)
    return effects
