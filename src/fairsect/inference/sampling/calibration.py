"""Sampling models and intervals for the calibration of predicted probabilities.

A row has the predicted probability (score) s, the outcome y and the weight w. The scores are
treated as fixed, and the outcomes as binomial. There are two kinds of metric:

- Calibration in the large compares the observed outcomes O = Σwy with the expected E = Σws. The
  calibration gap and the ratio O/E are both linear in the outcome rate. Their intervals are
  therefore transformed Clopper–Pearson intervals, from `effective_outcome_counts`.
- The calibration error is the root mean square of the gaps in the score bins. Its distribution
  piles up at 0, so `calibration_error_intervals` uses a gamma approximation instead of a normal.

All the intervals are approximate. The small-sample and cluster adjustments are fairsect's own, and
their coverage is measured rather than proven. In a cluster, m is the total weight of its rows.
"""

from dataclasses import replace

import numpy as np

from fairsect._core.arrays import ALPHA, divide, korn_graubard_factor, round_half_stably, z_critical
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.draws import Stream, SubgroupTests
from fairsect.inference.sampling.model import NormalMeans
from fairsect.meta.box import Box
from fairsect.metrics.calibration import MIN_MEAN_SCORE, ObservedOverExpected
from fairsect.metrics.clustering import Clustering, moderate_variances
from fairsect.metrics.risk_sums import RangeSums
from fairsect.metrics.values import Values

# This many pseudo-observations with a residual of 1 are added to each subgroup's variance, so that
# a few people who all match their scores do not give a narrow interval.
_PSEUDO_OBSERVATIONS = 2
# A cluster of up to this many rows could be one person, with the same outcome in every row.
_SMALL_CLUSTER = 10
# The continuity correction of each bin's gap, in people.
_CONTINUITY = 0.25
# The fewest degrees of freedom of the t approximations that these models inherit.
_MIN_DF = 10


def calibration_model(rates: Values) -> NormalMeans:
    """Return the sampling model for a calibration metric."""
    if isinstance(rates.metric, ObservedOverExpected) or rates.metric.is_average:
        return OutcomeRateModel(rates)
    return CalibrationErrorModel(rates)


class OutcomeRateModel(NormalMeans):
    """A metric of the form intercept + slope × outcome rate, where the outcome rate is binomial.

    The calibration gap is the mean score minus the outcome rate, and O/E is the outcome rate
    divided by the mean score.

    The subgroups' intervals and the null draws are binomial. The rest is inherited from
    `NormalMeans`, with Agresti–Coull standard errors.
    """

    rates: Values
    approximation = "outcomes are taken to be binomial"

    def __init__(self, rates: Values) -> None:
        assert rates.risks is not None
        self._risks = rates.risks.totals
        self._counts = effective_outcome_counts(self._risks, ALPHA, rates.clustering)
        self._is_ratio = isinstance(rates.metric, ObservedOverExpected)
        scores = self._risks.mean_scores
        self._intercepts, self._slopes = scores, -np.ones_like(scores)
        if self._is_ratio:
            self._intercepts = np.zeros_like(scores)
            self._slopes = 1 / np.maximum(scores, MIN_MEAN_SCORE)
        # Two pseudo-observations of each outcome keep the error above 0 if nobody has the outcome.
        sizes = self._counts.sum(axis=1)
        smoothed = (self._counts[:, 0] + 2) / (sizes + 4)
        errors = np.sqrt(smoothed * (1 - smoothed) / (sizes + 1)) * np.abs(self._slopes)
        super().__init__(_with_errors(rates, errors))
        self.rates = rates

    @property
    def independent(self) -> bool:
        # With few expected outcomes O/E is far from normal, so its scores keep their exact bounds.
        return super().independent and not self._is_ratio

    def subgroup_intervals(self, alpha: float) -> Ends:
        """Return the Clopper–Pearson intervals of the outcome rates, on the metric's scale."""
        counts = effective_outcome_counts(self._risks, alpha, self.rates.clustering)
        rate_ends = np.stack(clopper_pearson(counts, alpha))[..., 0]
        low, high = np.sort(self._intercepts + self._slopes * rate_ends, axis=0)
        return low, high

    def box(self, alpha: float) -> Box:
        included = self.rates.included
        low, high = self.subgroup_intervals(alpha / (len(included) + 1))
        return replace(super().box(alpha), low=low[included, None], high=high[included, None])

    def null_shares(self, seed: int) -> Floats:
        """Draw binomial outcomes at the rates that would give every subgroup the pooled value."""
        included = self.rates.included
        sizes, slopes = draws.rounded_sizes(self._counts[included]), self._slopes[included]
        null_rates = np.clip((self._pooled - self._intercepts[included]) / slopes, 0, 1)
        shape = (draws.affordable_draws(len(included)), len(included))
        hits = Stream.NULL(seed).binomial(sizes, null_rates, shape)
        values: Floats = self._pooled + slopes * (hits / sizes - null_rates)
        return values[..., None]

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Apply the t tests, with each variance at least its null variance, as in a score test.

        A subgroup that happens to have few outcomes would otherwise get too small a variance.
        """
        null_rates = np.clip((self._pooled - self._intercepts) / self._slopes, 0, 1)
        null_variances = null_rates * (1 - null_rates) / (self._counts.sum(axis=1) + 1)
        errors = np.maximum(self._errors, np.sqrt(null_variances) * np.abs(self._slopes))
        return NormalMeans(_with_errors(self.rates, errors)).subgroup_tests(seed, alpha)


class CalibrationErrorModel(NormalMeans):
    """The binned calibration error, with the intervals of `calibration_error_intervals`.

    Where an inherited method needs a standard error, it gets a quarter of the 95% interval's width.
    """

    approximation = OutcomeRateModel.approximation
    # The error is far from normal near 0, so scores keep their exact bounds.
    independent = False

    def __init__(self, rates: Values) -> None:
        assert rates.risks is not None
        self._risks = rates.risks
        low, high = calibration_error_intervals(self._risks, ALPHA)
        super().__init__(_with_errors(rates, (high - low) / 4))
        self.rates = rates

    def subgroup_intervals(self, alpha: float) -> Ends:
        return calibration_error_intervals(self._risks, alpha)

    def box(self, alpha: float) -> Box:
        """Return Bonferroni-corrected intervals, and their weighted mean for the pooled value."""
        included, shares = self.rates.included, self.rates.profile.population_shares
        low, high = self.subgroup_intervals(alpha / len(included))
        low, high = low[included, None], high[included, None]
        return Box(low, high, shares @ low, shares @ high)

    def null_shares(self, seed: int) -> Floats:
        """Draw binomial outcomes at each bin's mean score, and add the pooled error to each gap."""
        risks = self._risks.take(self.rates.included)
        pooled_error = np.sqrt(max(self.rates.profile.population_shares @ risks.squared_error, 0))
        scores = risks.mean_scores
        sizes = np.maximum(round_half_stably(divide(risks.weight**2, risks.squared_weight)), 1)
        shape = (draws.affordable_draws(sizes.size), *sizes.shape)
        rates = Stream.NULL(seed).binomial(sizes.astype(np.int64), scores, shape) / sizes
        debiased = (scores - rates + pooled_error) ** 2 - scores * (1 - scores) / sizes
        bin_shares = divide(risks.weight, risks.totals.weight[:, None])
        errors: Floats = np.sqrt(np.maximum((bin_shares * debiased).sum(axis=-1, keepdims=True), 0))
        return errors

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Call a subgroup significant if its Bonferroni-corrected interval misses the rest's.

        The rest's interval is the size-weighted mean of the other subgroups' intervals.
        """
        included, profile = self.rates.included, self.rates.profile
        shares = profile.population_shares
        low, high = (end[included] for end in self.subgroup_intervals(alpha / len(included)))
        rest_low, rest_high = (
            (shares @ end[included] - shares * end[included]) / (1 - shares)
            for end in self.subgroup_intervals(alpha)
        )
        signed = divide(profile.rates - self._pooled, self._errors[included])
        return SubgroupTests(signed, (low > rest_high) | (high < rest_low), low, high)


def effective_outcome_counts(
    risks: RangeSums, alpha: float, clustering: Clustering | None = None
) -> Floats:
    """Return binomial counts, shaped (..., 2), whose rate is as precise as O is relative to E.

    Informative scores leave less variance than a binomial at the overall rate has, so the effective
    size can exceed the number of people. The size corresponds to the larger of two variances: the
    one that the scores imply, Σw²s(1 − s), and the observed variance of the residuals.

    With clusters, a cluster-robust variance with the Korn–Graubard correction at level `alpha` can
    lower the size further, but not below Kish's effective number of clusters.
    """
    rates, scores, squares = risks.observed_rates, risks.mean_scores, risks.squared_weight
    implied_effect = divide(risks.variance, squares * scores * (1 - scores))
    implied_sizes = divide(risks.weight**2, squares * np.maximum(implied_effect, 1e-9))
    pseudo = _PSEUDO_OBSERVATIONS * divide(squares, risks.people)
    observed_sizes = _sizes_from_residuals(risks.weight, squares, risks.scatter, pseudo, rates)
    sizes = np.minimum(observed_sizes, implied_sizes)
    if clustering:
        clusters, sum_mm = clustering.moments[-1, :, 0, :2].T
        residuals, pseudo = _cluster_residuals(risks, clustering)
        # A variance is moderated toward what the scores imply for clusters of identical rows,
        # rescaled to match the residuals of all the subgroups together.
        implied = risks.variance * divide(sum_mm, squares)
        target = implied * divide(residuals.sum(keepdims=True), implied.sum(keepdims=True))
        residuals = moderate_variances(residuals, target, clusters, clustering.cluster_kish_sizes)
        residuals *= clustering.gap_inflation * divide(clusters, clusters - 1)
        correction = korn_graubard_factor(np.maximum(clusters - 1, 1), alpha)
        robust = _sizes_from_residuals(risks.weight, sum_mm, residuals, pseudo, rates) * correction
        sizes = np.minimum(sizes, np.maximum(robust, clustering.cluster_kish_sizes))
    return np.stack([rates * sizes, (1 - rates) * sizes], axis=-1)


def calibration_error_intervals(
    risks: RangeSums, alpha: float, clustering: Clustering | None = None
) -> Ends:
    """Return an interval for each subgroup's calibration error θ, from (subgroup, bin) sums.

    The observed mean squared gap over the bins is the sum of three terms: θ², the noise that
    calibrated scores would have, and a cross term with a standard deviation of at most 2θ√λ.

    1. The noise is approximated by the gamma distribution of `_null_gamma`. Monte Carlo draws
       would not reach far enough into its tails.
    2. Subtracting the gamma's upper or lower α/2 quantile leaves a remainder R.
    3. With r = z·√λ, the equation R = θ² ± 2θr gives the ends θ = √(r² + R) ∓ r.

    The lower end uses gaps with a continuity correction. With clusters, λ and the lower end's noise
    are inflated by `bin_design_effects`. The upper end subtracts only the noise of independent
    rows, which is the cautious choice there.
    """
    from scipy.special import gammainccinv, gammaincinv  # Slow to import.

    inflated = risks.inflated(bin_design_effects(risks, clustering)) if clustering else risks
    whole = inflated.totals
    shares = divide(risks.weight, whole.weight[:, None])
    sizes = divide(risks.weight**2, inflated.squared_weight)
    gaps = np.abs(risks.gaps)
    mean_square = (shares * gaps**2).sum(axis=1)
    corrected_gaps = np.maximum(gaps - divide(np.array(_CONTINUITY), sizes), 0)
    corrected_mean_square = (shares * corrected_gaps**2).sum(axis=1)

    # λ has one part from the outcomes, and one from the bins' shares, which also vary by sample.
    rates = (risks.observed_rates * sizes + 1) / (sizes + 2)
    from_outcomes = divide(shares * rates * (1 - rates), sizes).max(axis=1)
    gap_spread = divide((shares * gaps**4).sum(axis=1), mean_square) - mean_square
    from_shares = np.maximum(gap_spread, 0) * divide(whole.squared_weight, 4 * whole.weight**2)
    r = z_critical(alpha / 2) * np.sqrt(from_outcomes + from_shares)

    shape, scale = _null_gamma(inflated)
    low_remainder = np.maximum(corrected_mean_square - scale * gammainccinv(shape, alpha / 2), 0)
    shape, scale = _null_gamma(risks)
    high_remainder = np.maximum(mean_square - scale * gammaincinv(shape, alpha / 2), 0)
    low = np.where(low_remainder > 0, np.sqrt(r**2 + low_remainder) - r, 0)
    high = np.sqrt(r**2 + high_remainder) + r
    value = np.sqrt(np.maximum(risks.squared_error, 0))
    return np.minimum(low, value), np.clip(high, value, 1)


def bin_design_effects(risks: RangeSums, clustering: Clustering) -> Floats:
    """Return a conservative design effect of the clusters in each bin, shaped (subgroup, bin).

    It is Kish's 1 + ρ(b − 1). A table keeps no sums by cluster and bin, so both factors are upper
    limits. ρ is a χ² upper confidence limit on the intra-class correlation of the residuals in the
    whole subgroup. The mean cluster size b comes from `max_cluster_squared_weights`.
    """
    from scipy.special import chdtri  # Slow to import.

    whole = risks.totals
    clusters, sum_mm = clustering.moments[-1, :, 0, :2].T
    between, pseudo = _cluster_residuals(whole, clustering)
    between *= clusters / chdtri(np.maximum(clusters - 1, 1), 1 - ALPHA)
    mean_sizes = divide(sum_mm, whole.squared_weight)
    # The pseudo-clusters pull ρ toward 1 where outcomes are few.
    subgroup_effects = divide(between + pseudo, whole.scatter + divide(pseudo, mean_sizes))
    rho = np.clip(divide(subgroup_effects - 1, mean_sizes - 1), 0, 1)
    sizes_in_bins = divide(max_cluster_squared_weights(risks, clustering), risks.squared_weight)
    effects: Floats = 1 + rho[:, None] * np.maximum(sizes_in_bins - 1, 0)
    return effects


def max_cluster_squared_weights(risks: RangeSums, clustering: Clustering) -> Floats:
    """Return an upper bound on x = Σmᵣ², where mᵣ is the part of a cluster's weight in bin r.

    The result is shaped (subgroup, bin), and is the smallest of three bounds:

    - Since mᵣ ≤ m, the Cauchy–Schwarz inequality gives x ≤ m̄Σmᵣ + √(xΣ(m − m̄)²).
    - A bin cannot hold more pairs of rows from the same cluster than the whole subgroup does.
    - x ≤ (Σmᵣ)².
    """
    clusters, sum_mm = clustering.moments[-1, :, 0, :2].T[..., None]
    mean = divide(risks.totals.weight[:, None], clusters)
    spread = np.maximum(sum_mm - clusters * mean**2, 0)
    by_spread = (np.sqrt(spread) + np.sqrt(spread + 4 * mean * risks.weight)) ** 2 / 4
    by_pairs = risks.squared_weight + np.maximum(sum_mm - risks.totals.squared_weight[:, None], 0)
    bound: Floats = np.minimum(np.minimum(by_spread, by_pairs), risks.weight**2)
    return bound


def _with_errors(rates: Values, errors: Floats) -> Values:
    """Return the values with the standard errors and degrees of freedom that t methods need."""
    return replace(rates, errors=errors, df=np.maximum(rates.people - 1, _MIN_DF))


def _sizes_from_residuals(
    weight: Floats, squares: Floats, residuals: Floats, pseudo: Floats, rates: Floats
) -> Floats:
    """Return Kish's size, weight² / squares, divided by the design effect that the residuals show.

    That effect is the sum of squared residuals over its binomial value, squares · p(1 − p). The
    `pseudo` term is added to both sums, and so pulls the effect toward 1.
    """
    effect = divide(np.maximum(residuals, 0) + pseudo, squares * rates * (1 - rates) + pseudo)
    return divide(weight**2, squares * effect)


def _cluster_residuals(whole: RangeSums, clustering: Clustering) -> tuple[Floats, Floats]:
    """Return each subgroup's sum of squared cluster residuals, and its pseudo-clusters' sum.

    A pseudo-cluster has a typical size and a residual of 1 in every row. Two such hospitals would
    swamp the evidence of forty real ones. So a large pseudo-cluster is shrunk exponentially in the
    effective number of clusters that contain the rarer outcome, down to `_SMALL_CLUSTER` rows.
    """
    # Here y is a cluster's sum of w × (score − outcome).
    clusters, sum_mm, sum_ym, sum_yy = clustering.moments[-1, :, 0].T
    residuals = np.maximum(sum_yy - 2 * whole.gaps * sum_ym + whole.gaps**2 * sum_mm, 0)
    rarer = np.minimum(whole.observed, whole.weight - whole.observed)
    clusters_with_rarer = np.minimum(
        divide(rarer**2, residuals), divide(rarer * whole.weight, whole.squared_weight)
    )
    typical_square = divide(sum_mm, clusters)
    small_square = _SMALL_CLUSTER**2 * divide(whole.squared_weight, whole.people)
    shrunk = typical_square * np.exp(-clusters_with_rarer / _SMALL_CLUSTER)
    pseudo_square = np.maximum(shrunk, np.minimum(typical_square, small_square))
    return residuals, _PSEUDO_OBSERVATIONS * pseudo_square


def _null_gamma(risks: RangeSums) -> tuple[Floats, Floats]:
    """Return the gamma shape and scale of the mean squared gap, if the scores are calibrated.

    The gamma matches the first two moments under binomial outcomes (a Satterthwaite-type
    approximation). A bin whose gap has variance v and fourth cumulant κ₄ has a squared gap with
    mean v and variance 2v² + κ₄.
    """
    shares = divide(risks.weight, risks.totals.weight[:, None])
    sizes = divide(risks.weight**2, risks.squared_weight)
    gap_variances, scores = divide(risks.variance, risks.weight**2), risks.mean_scores
    fourth_cumulants = divide(gap_variances * (1 - 6 * scores * (1 - scores)), sizes**2)
    mean = (shares * gap_variances).sum(axis=1)
    variance = (shares**2 * (2 * gap_variances**2 + fourth_cumulants)).sum(axis=1)
    scale = divide(np.maximum(variance, 1e-6 * mean**2), mean)
    return np.maximum(divide(mean, scale), 1e-300), scale
