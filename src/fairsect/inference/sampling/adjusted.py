"""The sampling model for rates pooled over strata. Their errors are correlated."""

from functools import cached_property

import numpy as np

from fairsect._core.arrays import divide, korn_graubard_factor, z_above
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends, clopper_pearson, effective_counts, is_significant
from fairsect.inference.draws import Stream
from fairsect.inference.mantel_haenszel import ChiSquared, whitening
from fairsect.inference.sampling.model import SamplingModel
from fairsect.inference.subgroup_tests import SubgroupTests
from fairsect.meta.box import Box
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.means import SMALL_SAMPLE_SIZE
from fairsect.table.statistics import SQUARED_WEIGHT, WEIGHT

# MERGED from inference.across_strata.design_effects:
# How much weights and clusters add to a subgroup's variance, beyond what its cells show.


LEAST_FREEDOM = 5


def moments_of(rates: Disaggregated) -> Floats:
    """Σw², Σw²v and Σw²v², where a cluster's rows in one cell are one observation."""
    moments = rates.clustering.moments[-1, :, 0, 1:].T if rates.clustering else rates.moments
    assert moments is not None
    return moments


def squared_residuals(moments: Floats, centres: Floats) -> Floats:
    squares, cross, second = moments
    residuals: Floats = np.maximum(second - 2 * centres * cross + centres**2 * squares, 0)
    return residuals


def of_unseen_weights(rates: Adjusted) -> Floats:
    """Kish's size over the effective one. The heaviest weights may be on an outcome nobody has."""
    if rates.clustering or not (rates.metric.is_rate and rates.unequal_weights):
        return np.ones(len(rates.included))
    sums = rates.sums[:, rates.included]
    kish = sums[WEIGHT].sum(axis=1) ** 2 / sums[SQUARED_WEIGHT].sum(axis=1)
    effects: Floats = kish / effective_counts(sums).sum(axis=1)
    return effects


def of_shared_clusters(rates: Adjusted) -> float:
    """The variance of a difference is at most twice the sum of the two variances."""
    return 2.0 if rates.clustering and rates.clustering.is_shared else 1.0


def of_clusters(rates: Adjusted, residuals: Floats, squares: Floats) -> Floats:
    """A cluster may be in several strata, and then ties their cells together.

    `residuals` and `squares` are each subgroup's sums over its cells. Whole clusters vary around
    the raw rate no less than they do around the fit, so that bounds what the ties add.
    """
    if rates.clustering is None:
        return np.ones(len(squares))
    whole, clusters = moments_of(rates)[:, rates.included], rates.people[rates.included]
    # What the variance would gain if each cluster did the same in all its strata.
    most = np.maximum(whole[0] / squares - 1, 0) * residuals
    around_raw = squared_residuals(whole, rates.raw_values[rates.included])
    gained = np.clip(around_raw * divide(clusters, clusters - 1) - residuals, 0, most)
    # A small subgroup cannot tell its own correlation, so all of them have a say.
    shared = gained.sum() / most.sum() if most.any() else 1
    correlation = np.where(clusters > LEAST_FREEDOM, np.maximum(divide(gained, most), shared), 1)
    df = np.maximum(clusters - 1, LEAST_FREEDOM)
    effects = 1 + correlation * np.maximum(whole[0] / squares - 1, 0)
    inflation: Floats = effects / korn_graubard_factor(df, rates.clustering.alpha)
    return inflation


# MERGED from inference.across_strata.cell_noise:
# The variance of each cell's weighted sum, from its residuals. A cell may hold one person.


def pulled_inward(variance: Floats, size: Floats) -> Floats:
    """p(1 − p), once two people with each outcome are added, as by Agresti and Coull."""
    pulled: Floats = (size**2 * variance + 2 * size + 4) / (size + 4) ** 2
    return pulled


class CellNoise:
    """Its arrays of cells are shaped like those of the fit.

    A cell's variance is that of one person in it, times its `exposure`.
    """

    def __init__(self, rates: Adjusted) -> None:
        self.fit, self.is_rate = rates.fit, rates.metric.is_rate
        self._moments = rates.fitted_cells(moments_of)
        self.squares = self._moments[0]
        # The weight of a typical row, which is what a cell's leverage is due to.
        self._unit = divide(self.squares, self.fit.weights)
        self._residual = self.scatter(self.fit.fitted, self.fit.leverage)
        self.sharing = of_shared_clusters(rates)
        totals = (each.sum(axis=0) for each in (self._residual, self.squares))
        ties = of_clusters(rates, *totals) * self.sharing
        self.unseen = of_unseen_weights(rates)
        # Σw², with each subgroup's design effect.
        self.exposure = self.squares * ties * self.unseen

    def scatter(self, centres: Floats, leverage: Floats) -> Floats:
        """Σ w²(v − centre)², raised by what fitting the centres took from it (HC2)."""
        # The last term allows for rounding where the values are far larger than their spread.
        scatter = squared_residuals(self._moments, centres) + 1e-14 * self._moments[2]
        free = 1 - self._unit * leverage
        return divide(scatter, free * (free > 1e-9))

    def of_one_person(self, cells: Floats) -> Floats:
        """By subgroup, the variance of one person that these cells' variances come to."""
        variances: Floats = (self.fit.self_influence**2 * cells).sum(axis=0) * self.sizes
        return variances

    @cached_property
    def sizes(self) -> Floats:
        """Each subgroup's effective size, with its people weighted as in its adjusted rate."""
        sizes: Floats = 1 / (self.fit.self_influence**2 * self.exposure).sum(axis=0)
        return sizes

    @cached_property
    def df(self) -> float:
        """What the fit leaves of the data, to show how the values vary."""
        people = divide(self.fit.weights, self._unit).sum()
        return float(people - sum(self.squares.shape) + 1)

    @cached_property
    def shared(self) -> float:
        """The variance of one person around the fit."""
        return float(self._residual.sum() / (self.squares[self._residual > 0].sum() or 1))

    @cached_property
    def variances(self) -> Floats:
        """A few people who all agree do not prove that everyone would."""
        # The residuals already show the heavy weights that were seen.
        each, sizes = divide(self._residual, self.squares * self.unseen), self.sizes
        if self.is_rate:
            each = pulled_inward(each, sizes)
        else:
            most = np.maximum(self.shared, self.of_one_person(self.if_equal))
            least = np.select(
                [sizes < 2, sizes < SMALL_SAMPLE_SIZE], [most, self.shared], most / sizes
            )
            each = each + np.maximum(least - self.of_one_person(each * self.exposure), 0)
        variances: Floats = each * self.exposure
        return variances

    @cached_property
    def within_strata(self) -> Floats:
        """The variance of one person around each stratum's mean, shaped (stratum, 1)."""
        leverage = 1 / self.fit.weights.sum(axis=1, keepdims=True)
        scatter = self.scatter(self.fit.stratum_means[:, None], leverage)
        variances: Floats = (scatter.sum(axis=1) / self.squares.sum(axis=1))[:, None]
        return variances

    @cached_property
    def if_equal(self) -> Floats:
        """The variances if the subgroups are alike within each stratum."""
        variances: Floats = self.within_strata * self.exposure / self.unseen
        return variances

    @cached_property
    def for_tests(self) -> Floats:
        """The larger of the two: 0 of 8 varies little by itself, and 1 of 8 much if it is rare."""
        own, equal = map(self.of_one_person, (self.variances, self.if_equal))
        return np.where(own > equal, self.variances, self.if_equal)

    @property
    def of_the_mix(self) -> float:
        """The overall rate's variance from how many people happen to be in each stratum."""
        spread = self.squares.sum(axis=1) @ (self.fit.stratum_means - self.fit.overall) ** 2
        return float(spread / self.fit.total**2)


# MERGED from inference.sampling.adjusted_noise:
# The sampling model for rates pooled over strata. Their errors are correlated.


# Plausible rates are drawn so as to have the intervals' ends at this many standard errors.
_MATCHED_AT = 2.5


class AdjustedRatesModel(SamplingModel):
    """An adjusted rate is a weighted mean of its own people, plus a correction from the others."""

    rates: Adjusted

    @cached_property
    def cells(self) -> CellNoise:
        return CellNoise(self.rates)

    @property
    def approximation(self) -> str:
        return "pooled rates come from a linear model"

    @property
    def unavailable_reason(self) -> str | None:
        if not len(self.rates.included):
            return self.rates.too_few
        if reason := super().unavailable_reason:
            return reason
        is_known = self.rates.metric.is_rate or self.cells.df >= 1
        return None if is_known else Why.NO_RESIDUALS()

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        """With shared clusters, each gap's variance is bounded, but not that of all at once."""
        if reason := self.unavailable_reason:
            return reason
        if not drawing:
            return Why.NO_UNCERTAINTY()
        return None if self.independent or len(self._values) == 2 else Why.SHARED_CLUSTERS()

    def subgroup_intervals(self, alpha: float) -> Ends:
        ends = np.full((2, len(self.rates.subgroups)), np.nan)
        ends[:, self.rates.included] = self._ends(alpha)
        return ends[0], ends[1]

    def box(self, alpha: float) -> Box:
        error, fit = alpha / (len(self._values) + 1), self.rates.fit
        variance = fit.shares @ self._covariance @ fit.shares * self.pooled_inflation
        margin = z_above(error / 2) * np.sqrt(variance)
        pooled = self._clip(fit.overall + np.array([[-margin], [margin]]))
        if self.rates.clipped:  # Clipping the subgroups' rates moves their mean.
            pooled = self._clip(pooled + fit.shares @ (self._clip(self._values) - self._values))
        own = self._ends(error)[..., None]
        if self.rates.metric.is_rate:
            own, pooled = (np.concatenate([ends, 1 - ends[::-1]], -1) for ends in (own, pooled))
        return Box(*own, *pooled)

    def null_shares(self, seed: int) -> Floats:
        errors = _draw(self.rates.fit.covariance(self.cells.if_equal), Stream.NULL(seed))
        return self._clip(self.rates.fit.overall + errors)[..., None]

    def plausible_rates(self, seed: int) -> Floats:
        from scipy.special import ndtr  # Slow to import.

        errors = divide(_draw(self._covariance, Stream.PLAUSIBLE(seed)), self._errors)
        below, above = self._margins(2 * ndtr(-_MATCHED_AT)) / _MATCHED_AT
        return self._clip(self._values + errors * np.where(errors < 0, below, above))

    def sampling_errors(self, seed: int) -> Floats:
        return _draw(self._covariance, Stream.ERRORS(seed))

    def variance_stabilised(self) -> Ends:
        """With the errors that independent subgroups would need, to give gaps as unsure."""
        shares, variances = self.rates.fit.shares, self._errors**2
        if_independent = shares @ ((1 - shares) * variances)
        scale = shares @ self.rates.fit.covariance(self.cells.variances).diagonal() / if_independent
        return self._values, np.sqrt(variances * scale)

    def wald_test(self) -> ChiSquared:
        """That no subgroup has an effect."""
        standard = self.rates.fit.effects @ whitening(self._tested)
        return ChiSquared(float(standard @ standard), len(standard))

    def rejects_equality(self) -> bool:
        test = self.wald_test()
        return is_significant(test.statistic, test.df)

    def effect_margins(self, alpha: float, against: Floats | None = None) -> Floats:
        """How far each subgroup's distance from everyone, or from this mean of them, may be off."""
        against = self.rates.fit.shares if against is None else against
        crossed = self._tested @ against
        variances = self._tested.diagonal() - 2 * crossed + against @ crossed
        margins: Floats = self._quantiles(alpha) * np.sqrt(np.maximum(variances, 0))
        return margins

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        effects, count = self.rates.fit.effects, len(self._values)
        # Of two subgroups, one is above exactly where the other is below.
        margins = self.effect_margins(alpha / (count if count > 2 else 1))
        if self.rates.metric.is_rate and count > 2:  # The continuity correction.
            margins = margins + (1 - self.rates.fit.shares) / (2 * self.cells.sizes)
        clear = (np.abs(effects) > margins) & (self.unavailable_reason is None)
        sure = self.effect_margins(alpha)
        return SubgroupTests(divide(effects, sure), clear, effects - sure, effects + sure)

    def clear_disparity(self) -> tuple[float, float]:
        if self.rates.metric.is_rate:
            return super().clear_disparity()
        reach = 0.2 * np.sqrt(self.cells.shared)
        low, high = self._clip(self.rates.fit.overall + np.array([-reach, reach]))
        return low, high

    @cached_property
    def _values(self) -> Floats:
        return self.rates.fit.overall + self.rates.fit.effects

    @cached_property
    def _covariance(self) -> Floats:
        within = self.rates.fit.covariance(self.cells.variances, with_overall=True)
        return within + self.cells.of_the_mix

    @cached_property
    def _errors(self) -> Floats:
        return np.sqrt(np.maximum(self._covariance.diagonal(), 0))

    @cached_property
    def _tested(self) -> Floats:
        return self.rates.fit.covariance(self.cells.for_tests)

    def _ends(self, alpha: float) -> Floats:
        below, above = self._margins(alpha)
        return self._clip(np.stack([self._values - below, self._values + above]))

    def _margins(self, alpha: float) -> Floats:
        """Below and above. A rate's own part is as lopsided as Clopper and Pearson's interval."""
        if not self.rates.metric.is_rate:
            return np.tile(self._quantiles(alpha) * self._errors, (2, 1))
        fit, sizes = self.rates.fit, self.cells.sizes
        # 0 of 2 may be adjusted to 15%, and must not then be sure to be no lower.
        rates = np.clip(
            [(fit.self_influence * fit.weights * fit.values).sum(axis=0), self._values], 0, 1
        )
        ends = clopper_pearson(np.stack([rates, 1 - rates], axis=-1) * sizes[:, None], alpha)
        standard = (np.stack(ends)[..., 0] - rates) ** 2 / pulled_inward(rates * (1 - rates), sizes)
        variance = self.cells.of_one_person(self.cells.variances)
        others = np.maximum(self._errors**2 - variance / sizes, 0)
        margins: Floats = np.sqrt(
            standard.max(axis=1) * variance + z_above(alpha / 2) ** 2 * others
        )
        return margins

    def _quantiles(self, alpha: float) -> Floats:
        from scipy.special import stdtrit  # Slow to import.

        if self.rates.metric.is_rate:
            return np.full(len(self._values), z_above(alpha / 2))
        df = np.maximum(self.cells.sizes - 1, LEAST_FREEDOM)
        quantiles: Floats = -stdtrit(np.minimum(df, max(self.cells.df, 1)), alpha / 2)
        return quantiles

    def _clip(self, values: Floats) -> Floats:
        return np.clip(values, *self.rates.span)


def _draw(covariance: Floats, rng: np.random.Generator) -> Floats:
    """The symmetric root is unique, so the draws do not depend on how LAPACK signs the axes."""
    variances, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
    errors: Floats = rng.standard_normal((draws.DRAWS, len(root))) @ root
    return errors
