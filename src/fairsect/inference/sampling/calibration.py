"""How far a subgroup's outcomes can stray from its probabilities by chance."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from fairsect._core.arrays import ALPHA, divide, korn_graubard_factor, round_half_stably, z_above
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.draws import Stream
from fairsect.inference.sampling.model import NormalMeans
from fairsect.inference.subgroup_tests import SubgroupTests
from fairsect.meta.box import Box
from fairsect.metrics.calibration import MIN_MEAN_SCORE, ObservedOverExpected
from fairsect.metrics.clustering import Clustering, moderate_variances
from fairsect.metrics.risk_sums import RangeSums
from fairsect.metrics.values import Values

# MERGED from inference.miscalibration:
# How far a subgroup's outcomes can stray from its probabilities by chance.


# The people of unexplained outcome that every subgroup is taken to have, so that a few who all
# match their scores prove little.
_PSEUDO_PEOPLE = 2
# The rows of a cluster that could well be one person with one outcome.
_SMALL_CLUSTER = 10
# The part of a person by which each range is given the benefit of the doubt, for counts are whole.
_CONTINUITY = 0.25


def effective_outcome_counts(
    risks: RangeSums, alpha: float, clustering: Clustering | None = None
) -> Floats:
    """The plain counts of either outcome that are as precise as `observed` is beside `expected`.

    Scores that tell people apart leave less to chance than a binomial has. The variance is the
    larger of the one that they claim, Σs(1 − s), and the one that is seen.
    """
    rates, scores, squares = risks.observed_rates, risks.mean_scores, risks.squared_weight
    claimed = divide(risks.variance, squares * scores * (1 - scores))
    pseudo = _PSEUDO_PEOPLE * divide(squares, risks.people)
    sizes = _seen_sizes(risks.weight, squares, risks.scatter, pseudo, rates)
    sizes = np.minimum(sizes, divide(risks.weight**2, squares * np.maximum(claimed, 1e-9)))
    if clustering:
        clusters, mm = clustering.moments[-1, :, 0, :2].T
        scatter, pseudo = _cluster_scatter(risks, clustering)
        # What the scores claim if a cluster's rows were alike, scaled to what all subgroups show.
        alike = risks.variance * divide(mm, squares)
        shared = alike * divide(scatter.sum(keepdims=True), alike.sum(keepdims=True))
        scatter = moderate_variances(scatter, shared, clusters, clustering.cluster_kish_sizes)
        scatter *= clustering.gap_inflation * divide(clusters, clusters - 1)
        allowance = korn_graubard_factor(np.maximum(clusters - 1, 1), alpha)
        by_cluster = _seen_sizes(risks.weight, mm, scatter, pseudo, rates) * allowance
        sizes = np.minimum(sizes, np.maximum(by_cluster, clustering.cluster_kish_sizes))
    return np.stack([rates * sizes, (1 - rates) * sizes], axis=-1)


def _seen_sizes(
    weight: Floats, squares: Floats, scatter: Floats, pseudo: Floats, rates: Floats
) -> Floats:
    left_to_chance = divide(np.maximum(scatter, 0) + pseudo, squares * rates * (1 - rates) + pseudo)
    return divide(weight**2, squares * left_to_chance)


def _cluster_scatter(whole: RangeSums, clustering: Clustering) -> tuple[Floats, Floats]:
    """The sum of the clusters' squared residuals, and what the pseudo-clusters add to it.

    A pseudo-cluster's rows all have the outcome. Two such hospitals would swamp the evidence of
    forty real ones, so a large one shrinks as outcomes are seen to be spread over many clusters.
    """
    clusters, mm, ym, yy = clustering.moments[-1, :, 0].T
    scatter = np.maximum(yy - 2 * whole.gaps * ym + whole.gaps**2 * mm, 0)
    rarer = np.minimum(whole.observed, whole.weight - whole.observed)
    holders = np.minimum(
        divide(rarer**2, scatter), divide(rarer * whole.weight, whole.squared_weight)
    )
    typical = divide(mm, clusters)
    small = _SMALL_CLUSTER**2 * divide(whole.squared_weight, whole.people)
    shrunk = np.maximum(typical * np.exp(-holders / _SMALL_CLUSTER), np.minimum(typical, small))
    return scatter, _PSEUDO_PEOPLE * shrunk


def bin_design_effects(risks: RangeSums, clustering: Clustering) -> Floats:
    """The most that clusters plausibly multiply each range's variance by: Kish's 1 + ρ(b − 1).

    A table keeps no sums by cluster and range. So ρ is an upper limit of the residuals' intra-class
    correlation in the whole subgroup, and b is as large as the clusters' sizes allow.
    """
    from scipy.special import chdtri  # Slow to import.

    whole, (clusters, mm) = risks.whole, clustering.moments[-1, :, 0, :2].T
    between, pseudo = _cluster_scatter(whole, clustering)
    between *= clusters / chdtri(np.maximum(clusters - 1, 1), 1 - ALPHA)
    # The pseudo-clusters pull ρ toward 1 where outcomes are few.
    mean_sizes = divide(mm, whole.squared_weight)
    seen = divide(between + pseudo, whole.scatter + divide(pseudo, mean_sizes))
    correlation = np.clip(divide(seen - 1, mean_sizes - 1), 0, 1)
    sizes = divide(max_cluster_squared_weights(risks, clustering), risks.squared_weight)
    effects: Floats = 1 + correlation[:, None] * np.maximum(sizes - 1, 0)
    return effects


def max_cluster_squared_weights(risks: RangeSums, clustering: Clustering) -> Floats:
    """A bound on x = Σmᵣ², where mᵣ is the part of a cluster's weight m that is in one range.

    As mᵣ ≤ m, Cauchy–Schwarz gives x ≤ m̄Σmᵣ + √(xΣ(m − m̄)²). Nor can a range hold more of the
    pairs of rows that share a cluster than there are.
    """
    clusters, mm = clustering.moments[-1, :, 0, :2].T[..., None]
    mean = divide(risks.whole.weight[:, None], clusters)
    spread = np.maximum(mm - clusters * mean**2, 0)
    by_spread = (np.sqrt(spread) + np.sqrt(spread + 4 * mean * risks.weight)) ** 2 / 4
    by_pairs = risks.squared_weight + np.maximum(mm - risks.whole.squared_weight[:, None], 0)
    bound: Floats = np.minimum(np.minimum(by_spread, by_pairs), risks.weight**2)
    return bound


def calibration_error_intervals(
    risks: RangeSums, alpha: float, clustering: Clustering | None = None
) -> Ends:
    """Of each subgroup's calibration error θ.

    The squared gaps of its ranges add up to θ², the noise that calibrated scores would have, and a
    cross term whose deviation is at most 2θ√λ. That noise is taken to be a gamma with the mean and
    variance that binomial outcomes give it. Draws would not reach far enough into its tail. With
    clusters, it lies between that of independent rows and that of `bin_design_effects`.
    """
    from scipy.special import gammainccinv, gammaincinv  # Slow to import.

    noisiest = risks.inflated(bin_design_effects(risks, clustering)) if clustering else risks
    whole = noisiest.whole
    shares = divide(risks.weight, whole.weight[:, None])
    sizes = divide(risks.weight**2, noisiest.squared_weight)
    gaps = np.abs(risks.gaps)
    seen = (shares * gaps**2).sum(axis=1)
    surely = (shares * np.maximum(gaps - divide(np.array(_CONTINUITY), sizes), 0) ** 2).sum(axis=1)
    rates = (risks.observed_rates * sizes + 1) / (sizes + 2)
    of_outcomes = divide(shares * rates * (1 - rates), sizes).max(axis=1)
    # Another sample would also put other shares of the people in the ranges.
    of_shares = divide((shares * gaps**4).sum(axis=1), seen) - seen
    lambda_ = of_outcomes + np.maximum(of_shares, 0) * divide(
        whole.squared_weight, 4 * whole.weight**2
    )
    reach = z_above(alpha / 2) * np.sqrt(lambda_)
    shape, scale = _noise_gamma(noisiest)
    least = np.maximum(surely - scale * gammainccinv(shape, alpha / 2), 0)
    shape, scale = _noise_gamma(risks)
    most = np.maximum(seen - scale * gammaincinv(shape, alpha / 2), 0)
    low = np.where(least > 0, np.sqrt(reach**2 + least) - reach, 0)
    value = np.sqrt(np.maximum(risks.squared_error, 0))
    return np.minimum(low, value), np.clip(np.sqrt(reach**2 + most) + reach, value, 1)


def _noise_gamma(risks: RangeSums) -> tuple[Floats, Floats]:
    """The shape and scale of the mean squared gap, if the scores are calibrated."""
    shares = divide(risks.weight, risks.whole.weight[:, None])
    sizes = divide(risks.weight**2, risks.squared_weight)
    noise, scores = divide(risks.variance, risks.weight**2), risks.mean_scores
    fourth_cumulant = divide(noise * (1 - 6 * scores * (1 - scores)), sizes**2)
    mean = (shares * noise).sum(axis=1)
    variance = (shares**2 * (2 * noise**2 + fourth_cumulant)).sum(axis=1)
    scale = divide(np.maximum(variance, 1e-6 * mean**2), mean)
    return np.maximum(divide(mean, scale), 1e-300), scale


# MERGED from inference.sampling.calibration_noise:
# The sampling models for calibration, whose noise is that of counts and seldom normal.


_LEAST_FREEDOM = 10


def _with_errors(rates: Values, errors: Floats) -> Values:
    return replace(rates, errors=errors, df=np.maximum(rates.people - 1, _LEAST_FREEDOM))


def calibration_model(rates: Values) -> NormalMeans:
    if isinstance(rates.metric, ObservedOverExpected):
        return RatioNoise(rates)
    return GapNoise(rates) if rates.metric.is_average else ErrorNoise(rates)


class OutcomeNoise(NormalMeans):
    """The mean score is taken as given, and the share with the outcome as a count."""

    rates: Values
    approximation = "outcomes are taken to be binomial"

    def __init__(self, rates: Values) -> None:
        assert rates.risks is not None
        self._risks = rates.risks.whole
        self._counts = effective_outcome_counts(self._risks, ALPHA, rates.clustering)
        self._intercepts, self._slopes = self._line(self._risks.mean_scores)
        # Agresti and Coull's, so that nobody with the outcome is not taken for certainty.
        sizes = self._counts.sum(axis=1)
        shares = (self._counts[:, 0] + 2) / (sizes + 4)
        errors = np.sqrt(shares * (1 - shares) / (sizes + 1)) * np.abs(self._slopes)
        super().__init__(_with_errors(rates, errors))
        self.rates = rates

    @abstractmethod
    def _line(self, mean_scores: Floats) -> tuple[Floats, Floats]:
        """The intercept and slope of each subgroup's value in its share with the outcome."""

    def subgroup_intervals(self, alpha: float) -> Ends:
        counts = effective_outcome_counts(self._risks, alpha, self.rates.clustering)
        shares = np.stack(clopper_pearson(counts, alpha))[..., 0]
        low, high = np.sort(self._intercepts + self._slopes * shares, axis=0)
        return low, high

    def box(self, alpha: float) -> Box:
        part = self.rates.included
        low, high = (end[part, None] for end in self.subgroup_intervals(alpha / (len(part) + 1)))
        return replace(super().box(alpha), low=low, high=high)

    def null_shares(self, seed: int) -> Floats:
        part = self.rates.included
        sizes, slopes = draws.rounded_sizes(self._counts[part]), self._slopes[part]
        truth = np.clip((self._pooled - self._intercepts[part]) / slopes, 0, 1)
        hits = Stream.NULL(seed).binomial(
            sizes, truth, (draws.affordable_draws(len(part)), len(part))
        )
        values: Floats = self._pooled + slopes * (hits / sizes - truth)
        return values[..., None]

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """A score test: each variance is at least that of the share which equality would give.

        A subgroup that happens to show few outcomes also shows too small a variance.
        """
        null_shares = np.clip((self._pooled - self._intercepts) / self._slopes, 0, 1)
        variances = null_shares * (1 - null_shares) / (self._counts.sum(axis=1) + 1)
        errors = np.maximum(self._errors, np.sqrt(variances) * np.abs(self._slopes))
        return NormalMeans(_with_errors(self.rates, errors)).subgroup_tests(seed, alpha)


class GapNoise(OutcomeNoise):
    def _line(self, mean_scores: Floats) -> tuple[Floats, Floats]:
        return mean_scores, -np.ones_like(mean_scores)


class RatioNoise(OutcomeNoise):
    """A ratio to few expected outcomes is far from normal, so only its intervals bound a score."""

    independent = False

    def _line(self, mean_scores: Floats) -> tuple[Floats, Floats]:
        return np.zeros_like(mean_scores), 1 / np.maximum(mean_scores, MIN_MEAN_SCORE)


class ErrorNoise(NormalMeans):
    """A root of squares piles up at 0, so only its own intervals bound a score of it."""

    approximation = OutcomeNoise.approximation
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
        part, shares = self.rates.included, self.rates.profile.population_shares
        low, high = (end[part, None] for end in self.subgroup_intervals(alpha / len(part)))
        return Box(low, high, shares @ low, shares @ high)

    def null_shares(self, seed: int) -> Floats:
        """Binomial draws at each range's mean score, with the error that all have in common."""
        risks = self._risks.take(self.rates.included)
        common = np.sqrt(max(self.rates.profile.population_shares @ risks.squared_error, 0))
        scores = risks.mean_scores
        sizes = np.maximum(round_half_stably(divide(risks.weight**2, risks.squared_weight)), 1)
        shape = (draws.affordable_draws(sizes.size), *sizes.shape)
        rates = Stream.NULL(seed).binomial(sizes.astype(np.int64), scores, shape) / sizes
        squares = (scores - rates + common) ** 2 - scores * (1 - scores) / sizes
        shares = divide(risks.weight, risks.whole.weight[:, None])
        errors: Floats = np.sqrt(np.maximum((shares * squares).sum(axis=-1, keepdims=True), 0))
        return errors

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        part, profile = self.rates.included, self.rates.profile
        shares = profile.population_shares
        low, high = (end[part] for end in self.subgroup_intervals(alpha / len(part)))
        rest_low, rest_high = (
            (shares @ end[part] - shares * end[part]) / (1 - shares)
            for end in self.subgroup_intervals(alpha)
        )
        signed = divide(profile.rates - self._pooled, self._errors[part])
        return SubgroupTests(signed, (low > rest_high) | (high < rest_low), low, high)
