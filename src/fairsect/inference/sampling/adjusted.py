"""The sampling model for rates that are adjusted for controls.

Adjusted rates come from a linear model with two-way fixed effects, value = stratum effect +
subgroup effect, fitted by weighted least squares (`TwoWayFit`). The rates are linear in the
weighted sums of the *cells*, where a cell is one subgroup in one stratum. Inference has two steps:

1. `CellVariances` estimates the variance of each cell's sum from its residuals, by the HC2
   estimator (MacKinnon and White, 1985). It adds floors for small samples, and design effects for
   weights and clusters. Those additions are fairsect's own.
2. `AdjustedRatesModel` turns these variances into the sandwich covariance of the adjusted rates,
   and derives intervals, Wald tests and correlated normal draws from it.

All the results are approximate. Arrays of cells are shaped (stratum, subgroup). A row has the
weight w and the value v.
"""

from functools import cached_property

import numpy as np

from fairsect._core.arrays import divide, korn_graubard_factor, z_critical
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends, clopper_pearson, effective_counts, is_significant
from fairsect.inference.draws import Stream, SubgroupTests
from fairsect.inference.hierarchical import mean_draws
from fairsect.inference.mantel_haenszel import ChiSquared, whitening
from fairsect.inference.sampling.model import SamplingModel
from fairsect.meta.box import Box
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import SMALL_SAMPLE_SIZE
from fairsect.table.statistics import SQUARED_WEIGHT, WEIGHT

# A small subgroup borrows variance information from the others, so it has at least these degrees
# of freedom.
MIN_DF = 5
# Plausible rates are scaled so that a draw at this many standard errors lands on an interval's end.
_MATCHED_Z = 2.5


class AdjustedRatesModel(SamplingModel):
    """Adjusted rates, whose errors are correlated because the subgroups share stratum effects.

    An adjusted rate is a weighted mean of the subgroup's own people, plus a correction that comes
    from the other subgroups in the same strata.
    """

    rates: Adjusted

    @cached_property
    def cells(self) -> "CellVariances":
        """The variances of the cells' sums, from which every covariance is computed."""
        return CellVariances(self.rates)

    @property
    def approximation(self) -> str:
        return "adjusted rates come from a linear model"

    @property
    def unavailable_reason(self) -> str | None:
        if not len(self.rates.included):
            return self.rates.too_few_subgroups_reason
        if reason := super().unavailable_reason:
            return reason
        variance_is_estimable = self.rates.metric.is_rate or self.cells.residual_df >= 1
        return None if variance_is_estimable else Why.NO_RESIDUALS()

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        if reason := self.unavailable_reason:
            return reason
        if not drawing:
            return Why.NO_UNCERTAINTY()
        # With shared clusters, the variance of one gap can be bounded, but the joint distribution
        # of several gaps is unknown.
        return None if self.independent or len(self._values) == 2 else Why.SHARED_CLUSTERS()

    def subgroup_intervals(self, alpha: float) -> Ends:
        """Return the intervals of `_margins`, and NaN for a subgroup that is not in the fit."""
        ends = np.full((2, len(self.rates.subgroups)), np.nan)
        ends[:, self.rates.included] = self._intervals(alpha)
        return ends[0], ends[1]

    def box(self, alpha: float) -> Box:
        """Return Bonferroni-corrected intervals, with a Wald interval for the overall rate."""
        fit = self.rates.fit
        error = alpha / (len(self._values) + 1)
        variance = fit.shares @ self._covariance @ fit.shares * self.pooled_inflation
        margin = z_critical(error / 2) * np.sqrt(variance)
        pooled = self._clip(fit.overall + np.array([[-margin], [margin]]))
        if self.rates.clipped:  # Clipping the subgroups' rates moves their mean.
            pooled = self._clip(pooled + fit.shares @ (self._clip(self._values) - self._values))
        subgroups = self._intervals(error)[..., None]
        if self.rates.metric.is_rate:
            subgroups, pooled = _with_complement(subgroups), _with_complement(pooled)
        return Box(*subgroups, *pooled)

    def null_shares(self, seed: int) -> Floats:
        covariance = self.rates.fit.covariance(self.cells.null_variances)
        errors = _draw_normal(covariance, Stream.NULL(seed))
        return self._clip(self.rates.fit.overall + errors)[..., None]

    def plausible_rates(self, seed: int) -> Floats:
        """Draw correlated normal errors, and scale each side to match the asymmetric intervals."""
        from scipy.special import ndtr  # Slow to import.

        z = divide(_draw_normal(self._covariance, Stream.PLAUSIBLE(seed)), self._errors)
        scale_below, scale_above = self._margins(2 * ndtr(-_MATCHED_Z)) / _MATCHED_Z
        return self._clip(self._values + z * np.where(z < 0, scale_below, scale_above))

    def posterior_shares(self, seed: int) -> Floats | None:
        """Use a normal likelihood, with the standard errors of `variance_stabilised`."""
        values, errors = self._values, self._errors
        if errors.any():  # The errors of a column of zeros are 0, and cannot be rescaled.
            values, errors = self.variance_stabilised()
        rng = Stream.POSTERIOR(seed)
        drawn = self._draw_posterior(mean_draws, rng, values, errors, self.cells.sizes)
        return None if drawn is None else self._clip(drawn)

    def sampling_errors(self, seed: int) -> Floats:
        return _draw_normal(self._covariance, Stream.ERRORS(seed))

    def variance_stabilised(self) -> Ends:
        """Return the untransformed rates, with standard errors that may be treated as independent.

        The errors are rescaled so that independent rates would give the subgroup effects the same
        size-weighted mean variance that they have in the fit.
        """
        fit, variances = self.rates.fit, self._errors**2
        if_independent = fit.shares @ ((1 - fit.shares) * variances)
        scale = fit.shares @ fit.covariance(self.cells.variances).diagonal() / if_independent
        return self._values, np.sqrt(variances * scale)

    def wald_test(self) -> ChiSquared:
        """Return the Wald test that all the subgroup effects b are 0, with the statistic bᵀV⁻b."""
        standardised = self.rates.fit.effects @ whitening(self._test_covariance)
        return ChiSquared(float(standardised @ standardised), len(standardised))

    def rejects_equality(self) -> bool:
        test = self.wald_test()
        return is_significant(test.statistic, test.df)

    def effect_margins(self, alpha: float, against: Floats | None = None) -> Floats:
        """Return the two-sided Wald margin of each subgroup's rate minus a mean of all the rates.

        `against` holds that mean's weights, shaped (subgroup,). By default they are the subgroups'
        shares of the population, so the difference is the subgroup's effect.
        """
        against = self.rates.fit.shares if against is None else against
        with_mean = self._test_covariance @ against
        variances = self._test_covariance.diagonal() - 2 * with_mean + against @ with_mean
        margins: Floats = self._critical_values(alpha) * np.sqrt(np.maximum(variances, 0))
        return margins

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Apply a Bonferroni-corrected Wald test to each subgroup's effect."""
        effects, n_subgroups = self.rates.fit.effects, len(self._values)
        # The tests of two subgroups mirror each other, and so count as one.
        corrected = self.effect_margins(alpha / (n_subgroups if n_subgroups > 2 else 1))
        if self.rates.metric.is_rate and n_subgroups > 2:  # The continuity correction.
            corrected = corrected + (1 - self.rates.fit.shares) / (2 * self.cells.sizes)
        significant = (np.abs(effects) > corrected) & (self.unavailable_reason is None)
        margins = self.effect_margins(alpha)
        return SubgroupTests(
            divide(effects, margins), significant, effects - margins, effects + margins
        )

    def clear_disparity(self) -> tuple[float, float]:
        """For a mean, return the overall value ± 0.2 residual standard deviations."""
        if self.rates.metric.is_rate:
            return super().clear_disparity()
        half_width = 0.2 * np.sqrt(self.cells.pooled_variance)
        low, high = self._clip(self.rates.fit.overall + np.array([-half_width, half_width]))
        return low, high

    @cached_property
    def _values(self) -> Floats:
        """The adjusted rates, without clipping."""
        return self.rates.fit.overall + self.rates.fit.effects

    @cached_property
    def _covariance(self) -> Floats:
        """The covariance of the adjusted rates, shaped (subgroup, subgroup)."""
        within = self.rates.fit.covariance(self.cells.variances, with_overall=True)
        return within + self.cells.between_strata_variance

    @cached_property
    def _errors(self) -> Floats:
        """The standard errors of the adjusted rates."""
        return np.sqrt(np.maximum(self._covariance.diagonal(), 0))

    @cached_property
    def _test_covariance(self) -> Floats:
        """The conservative covariance of the subgroup effects that the Wald tests use."""
        return self.rates.fit.covariance(self.cells.test_variances)

    def _intervals(self, alpha: float) -> Floats:
        """Return the lower and the upper ends, shaped (2, subgroup)."""
        below, above = self._margins(alpha)
        return self._clip(np.stack([self._values - below, self._values + above]))

    def _margins(self, alpha: float) -> Floats:
        """Return the margins below and above each adjusted rate, shaped (2, subgroup).

        A mean has a t interval. For a rate, two margins are added in quadrature, as in MOVER. The
        error due to the subgroup's own people has the asymmetric shape of a Clopper–Pearson
        interval at the subgroup's effective size. The remaining error is normal.
        """
        if not self.rates.metric.is_rate:
            return np.tile(self._critical_values(alpha) * self._errors, (2, 1))
        fit, sizes = self.rates.fit, self.cells.sizes
        # The shape is computed at two rates, and the wider is used. For example, 0 of 2 may be
        # adjusted to 15%, but is still no evidence that the true rate is above 0.
        own_people_rates = (fit.self_influence * fit.weights * fit.values).sum(axis=0)
        rates = np.clip([own_people_rates, self._values], 0, 1)
        ends = clopper_pearson(np.stack([rates, 1 - rates], axis=-1) * sizes[:, None], alpha)
        # Shaped (end, choice of rate, subgroup).
        squared_margins = (np.stack(ends)[..., 0] - rates) ** 2
        per_unit_variance = squared_margins / agresti_coull_variance(rates * (1 - rates), sizes)
        variance = self.cells.per_person(self.cells.variances)
        remaining = np.maximum(self._errors**2 - variance / sizes, 0)
        margins: Floats = np.sqrt(
            per_unit_variance.max(axis=1) * variance + z_critical(alpha / 2) ** 2 * remaining
        )
        return margins

    def _critical_values(self, alpha: float) -> Floats:
        """Return each subgroup's two-sided critical value: normal for a rate, and t for a mean."""
        from scipy.special import stdtrit  # Slow to import.

        if self.rates.metric.is_rate:
            return np.full(len(self._values), z_critical(alpha / 2))
        df = np.maximum(self.cells.sizes - 1, MIN_DF)
        df = np.minimum(df, max(self.cells.residual_df, 1))
        quantiles: Floats = -stdtrit(df, alpha / 2)
        return quantiles

    def _clip(self, values: Floats) -> Floats:
        return np.clip(values, *self.rates.span)


class CellVariances:
    """Estimates of the variance of each cell's weighted sum Σwv, even for a cell of one person.

    A cell's variance is the variance of one person in it, times its `inflated_squares`.

    Attributes:
        squares: Each cell's Σw².
        weight_effects: The design effect of weights beyond Kish's, shaped (subgroup,).
        shared_cluster_effect: 2 if subgroups share clusters, and 1 otherwise. Under any
            correlation, the variance of a difference is at most twice the sum of the variances.
        inflated_squares: Each cell's Σw², times all of its subgroup's design effects.
    """

    def __init__(self, rates: Adjusted) -> None:
        self.fit, self.is_rate = rates.fit, rates.metric.is_rate
        self._moments = rates.fitted_cells(_weighted_moments)
        self.squares = self._moments[0]
        # Σw² / Σw, which converts the fit's leverage per unit of weight to the leverage of a row.
        self._typical_weight = divide(self.squares, self.fit.weights)
        self._residuals = self.hc2_residuals(self.fit.fitted, self.fit.leverage)
        shares_clusters = rates.clustering and rates.clustering.is_shared
        self.shared_cluster_effect = 2.0 if shares_clusters else 1.0
        across_strata = _cross_strata_cluster_effects(
            rates, self._residuals.sum(axis=0), self.squares.sum(axis=0)
        )
        cluster_effects = across_strata * self.shared_cluster_effect
        self.weight_effects = _rare_outcome_weight_effects(rates)
        self.inflated_squares = self.squares * cluster_effects * self.weight_effects

    def hc2_residuals(self, centres: Floats, leverage: Floats) -> Floats:
        """Return each cell's Σw²(v − centre)² / (1 − h), where h is the leverage of a row.

        `leverage` is per unit of weight. The result is 0 for a cell that is fitted perfectly
        because h = 1.
        """
        # The last term allows for rounding where the values are far larger than their spread.
        residuals = _squared_residuals(self._moments, centres) + 1e-14 * self._moments[2]
        one_minus_h = 1 - self._typical_weight * leverage
        return divide(residuals, one_minus_h * (one_minus_h > 1e-9))

    def per_person(self, cell_variances: Floats) -> Floats:
        """Convert the cells' variances to the variance of one person, shaped (subgroup,)."""
        variances: Floats = (self.fit.self_influence**2 * cell_variances).sum(axis=0) * self.sizes
        return variances

    @cached_property
    def sizes(self) -> Floats:
        """Each subgroup's effective sample size, with people weighted as in its adjusted rate."""
        sizes: Floats = 1 / (self.fit.self_influence**2 * self.inflated_squares).sum(axis=0)
        return sizes

    @cached_property
    def residual_df(self) -> float:
        """The residual degrees of freedom: effective people − strata − subgroups + 1."""
        people = divide(self.fit.weights, self._typical_weight).sum()
        return float(people - sum(self.squares.shape) + 1)

    @cached_property
    def pooled_variance(self) -> float:
        """The residual variance of one person, pooled over all the cells."""
        return float(self._residuals.sum() / (self.squares[self._residuals > 0].sum() or 1))

    @cached_property
    def variances(self) -> Floats:
        """The HC2 variances, raised so that a few identical values do not give a variance of 0.

        A rate gets the Agresti–Coull adjustment. For a mean, the variance of one person has a
        floor that depends on the subgroup's effective size n. With M the larger of the pooled and
        the null variance, the floor is M if n < 2, the pooled variance if n is small, and M / n
        otherwise.
        """
        # The residuals already reflect the heavy weights that were observed, so the weights' design
        # effect is divided out here to avoid counting it twice.
        of_one = divide(self._residuals, self.squares * self.weight_effects)
        sizes = self.sizes
        if self.is_rate:
            of_one = agresti_coull_variance(of_one, sizes)
        else:
            larger = np.maximum(self.pooled_variance, self.per_person(self.null_variances))
            floor = np.select(
                [sizes < 2, sizes < SMALL_SAMPLE_SIZE],
                [larger, self.pooled_variance],
                default=larger / sizes,
            )
            observed = self.per_person(of_one * self.inflated_squares)
            of_one = of_one + np.maximum(floor - observed, 0)
        variances: Floats = of_one * self.inflated_squares
        return variances

    @cached_property
    def stratum_variances(self) -> Floats:
        """The variance of one person around the mean of each stratum, shaped (stratum, 1)."""
        leverage = 1 / self.fit.weights.sum(axis=1, keepdims=True)
        residuals = self.hc2_residuals(self.fit.stratum_means[:, None], leverage)
        variances: Floats = (residuals.sum(axis=1) / self.squares.sum(axis=1))[:, None]
        return variances

    @cached_property
    def null_variances(self) -> Floats:
        """The cells' variances under the hypothesis that subgroups are equal in every stratum."""
        variances: Floats = self.stratum_variances * self.inflated_squares / self.weight_effects
        return variances

    @cached_property
    def test_variances(self) -> Floats:
        """For each subgroup, the larger of `variances` and `null_variances`.

        Either alone can be too small. A subgroup with 0 hits of 8 has little observed variance,
        and one with 1 hit of 8 has far more than the null variance if hits are rare.
        """
        observed, null = self.per_person(self.variances), self.per_person(self.null_variances)
        return np.where(observed > null, self.variances, self.null_variances)

    @property
    def between_strata_variance(self) -> float:
        """The variance that the random sizes of the strata add to the overall rate."""
        spread = self.squares.sum(axis=1) @ (self.fit.stratum_means - self.fit.overall) ** 2
        return float(spread / self.fit.total**2)


def agresti_coull_variance(variance: Floats, size: Floats) -> Floats:
    """Convert p(1 − p) to p̃(1 − p̃), where p̃ = (np + 2) / (n + 4) and n is the `size`."""
    adjusted: Floats = (size**2 * variance + 2 * size + 4) / (size + 4) ** 2
    return adjusted


def _weighted_moments(rates: Disaggregated) -> Floats:
    """Return Σw², Σw²v and Σw²v², shaped (3, subgroup).

    With clusters, all the rows of a cluster in one subgroup count as a single observation.
    """
    moments = rates.clustering.moments[-1, :, 0, 1:].T if rates.clustering else rates.moments
    assert moments is not None
    return moments


def _squared_residuals(moments: Floats, centres: Floats) -> Floats:
    """Return Σw²(v − centre)² from the `_weighted_moments`."""
    zeroth, first, second = moments
    residuals: Floats = np.maximum(second - 2 * centres * first + centres**2 * zeroth, 0)
    return residuals


def _rare_outcome_weight_effects(rates: Adjusted) -> Floats:
    """Return Kish's size divided by the size from `effective_counts`, shaped (subgroup,).

    The ratio exceeds 1 where the heaviest weights fall on an outcome that the sample may lack.
    """
    if rates.clustering or not (rates.metric.is_rate and rates.unequal_weights):
        return np.ones(len(rates.included))
    sums = rates.sums[:, rates.included]
    kish_sizes = sums[WEIGHT].sum(axis=1) ** 2 / sums[SQUARED_WEIGHT].sum(axis=1)
    effects: Floats = kish_sizes / effective_counts(sums).sum(axis=1)
    return effects


def _cross_strata_cluster_effects(rates: Adjusted, residuals: Floats, squares: Floats) -> Floats:
    """Return the design effect of clusters that span strata, shaped (subgroup,).

    Such a cluster correlates the cells that it is in. The design effect has Kish's form,
    1 + ρ(b − 1), and includes the Korn–Graubard correction for few clusters. Here b is Σw² over
    whole clusters divided by Σw² over their parts in single strata. ρ is estimated from the
    variance of whole clusters around the unadjusted rate, which tends to overstate it.

    Args:
        rates: The adjusted rates.
        residuals: Each subgroup's HC2 squared residuals, summed over its cells.
        squares: Each subgroup's Σw², summed over its cells.
    """
    if rates.clustering is None:
        return np.ones(len(squares))
    moments = _weighted_moments(rates)[:, rates.included]
    clusters = rates.people[rates.included]
    b_minus_one = np.maximum(moments[0] / squares - 1, 0)
    max_increase = b_minus_one * residuals  # The increase in the variance if ρ were 1.
    around_raw = _squared_residuals(moments, rates.raw_values[rates.included])
    increase = np.clip(around_raw * divide(clusters, clusters - 1) - residuals, 0, max_increase)
    # A small subgroup estimates its own ρ poorly, so the pooled estimate is a floor. With very few
    # clusters, ρ is taken to be 1.
    pooled_rho = increase.sum() / max_increase.sum() if max_increase.any() else 1
    rho = np.where(clusters > MIN_DF, np.maximum(divide(increase, max_increase), pooled_rho), 1)
    df = np.maximum(clusters - 1, MIN_DF)
    effects: Floats = (1 + rho * b_minus_one) / korn_graubard_factor(df, rates.clustering.alpha)
    return effects


def _with_complement(ends: Floats) -> Floats:
    """Extend a rate's ends, shaped (2, ..., 1), with those of 1 − rate, to shape (2, ..., 2)."""
    return np.concatenate([ends, 1 - ends[::-1]], axis=-1)


def _draw_normal(covariance: Floats, rng: np.random.Generator) -> Floats:
    """Draw from a multivariate normal distribution with mean 0, shaped (draw, subgroup)."""
    # The symmetric square root is unique, so the draws do not depend on the signs that LAPACK gives
    # to the eigenvectors.
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    errors: Floats = rng.standard_normal((draws.DRAWS, len(root))) @ root
    return errors
