"""The sampling models for calibration, whose noise is that of counts and seldom normal."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from fairsect._core.arithmetic import ALPHA, divide, nearest_whole
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.draws import Stream
from fairsect.inference.miscalibration import error_intervals, outcome_counts
from fairsect.inference.sampling.normal_means import NormalMeans
from fairsect.inference.standouts import Standouts
from fairsect.meta.box import Box
from fairsect.metrics.calibration import LEAST_EXPECTED, ObservedOverExpected
from fairsect.metrics.values import Values

_LEAST_FREEDOM = 10


def _with_errors(rates: Values, errors: Floats) -> Values:
    return replace(rates, errors=errors, freedom=np.maximum(rates.people - 1, _LEAST_FREEDOM))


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
        self._counts = outcome_counts(self._risks, ALPHA, rates.clustering)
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
        counts = outcome_counts(self._risks, alpha, self.rates.clustering)
        shares = np.stack(clopper_pearson(counts, alpha))[..., 0]
        low, high = np.sort(self._intercepts + self._slopes * shares, axis=0)
        return low, high

    def box(self, alpha: float) -> Box:
        part = self.rates.included
        low, high = (end[part, None] for end in self.subgroup_intervals(alpha / (len(part) + 1)))
        return replace(super().box(alpha), low=low, high=high)

    def null_shares(self, seed: int) -> Floats:
        part = self.rates.included
        sizes, slopes = draws.whole_sizes(self._counts[part]), self._slopes[part]
        truth = np.clip((self._pooled - self._intercepts[part]) / slopes, 0, 1)
        hits = Stream.NULL(seed).binomial(sizes, truth, (draws.affordable(len(part)), len(part)))
        values: Floats = self._pooled + slopes * (hits / sizes - truth)
        return values[..., None]

    def standouts(self, seed: int | None, alpha: float) -> Standouts:
        """A score test: each variance is at least that of the share which equality would give.

        A subgroup that happens to show few outcomes also shows too small a variance.
        """
        null_shares = np.clip((self._pooled - self._intercepts) / self._slopes, 0, 1)
        variances = null_shares * (1 - null_shares) / (self._counts.sum(axis=1) + 1)
        errors = np.maximum(self._errors, np.sqrt(variances) * np.abs(self._slopes))
        return NormalMeans(_with_errors(self.rates, errors)).standouts(seed, alpha)


class GapNoise(OutcomeNoise):
    def _line(self, mean_scores: Floats) -> tuple[Floats, Floats]:
        return mean_scores, -np.ones_like(mean_scores)


class RatioNoise(OutcomeNoise):
    """A ratio to few expected outcomes is far from normal, so only its intervals bound a score."""

    independent = False

    def _line(self, mean_scores: Floats) -> tuple[Floats, Floats]:
        return np.zeros_like(mean_scores), 1 / np.maximum(mean_scores, LEAST_EXPECTED)


class ErrorNoise(NormalMeans):
    """A root of squares piles up at 0, so only its own intervals bound a score of it."""

    approximation = OutcomeNoise.approximation
    independent = False

    def __init__(self, rates: Values) -> None:
        assert rates.risks is not None
        self._risks = rates.risks
        low, high = error_intervals(self._risks, ALPHA)
        super().__init__(_with_errors(rates, (high - low) / 4))
        self.rates = rates

    def subgroup_intervals(self, alpha: float) -> Ends:
        return error_intervals(self._risks, alpha)

    def box(self, alpha: float) -> Box:
        part, shares = self.rates.included, self.rates.profile.population_shares
        low, high = (end[part, None] for end in self.subgroup_intervals(alpha / len(part)))
        return Box(low, high, shares @ low, shares @ high)

    def null_shares(self, seed: int) -> Floats:
        """Binomial draws at each range's mean score, with the error that all have in common."""
        risks = self._risks.take(self.rates.included)
        common = np.sqrt(max(self.rates.profile.population_shares @ risks.squared_error, 0))
        scores = risks.mean_scores
        sizes = np.maximum(nearest_whole(divide(risks.weight**2, risks.squared_weight)), 1)
        shape = (draws.affordable(sizes.size), *sizes.shape)
        rates = Stream.NULL(seed).binomial(sizes.astype(np.int64), scores, shape) / sizes
        squares = (scores - rates + common) ** 2 - scores * (1 - scores) / sizes
        shares = divide(risks.weight, risks.whole.weight[:, None])
        errors: Floats = np.sqrt(np.maximum((shares * squares).sum(axis=-1, keepdims=True), 0))
        return errors

    def standouts(self, seed: int | None, alpha: float) -> Standouts:
        part, profile = self.rates.included, self.rates.profile
        shares = profile.population_shares
        low, high = (end[part] for end in self.subgroup_intervals(alpha / len(part)))
        rest_low, rest_high = (
            (shares @ end[part] - shares * end[part]) / (1 - shares)
            for end in self.subgroup_intervals(alpha)
        )
        signed = divide(profile.rates - self._pooled, self._errors[part])
        return Standouts(signed, (low > rest_high) | (high < rest_low), low, high)
