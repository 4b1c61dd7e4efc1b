"""What a sampling model must say, and the one that can say nothing."""

from abc import ABC, abstractmethod

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference import draws
from fairsect.inference.counts import Ends, is_significant
from fairsect.inference.draws import Stream
from fairsect.inference.subgroup_tests import SubgroupTests
from fairsect.meta.box import Box
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values

# MERGED from inference.sampling.model:
# What a sampling model must say, and the one that can say nothing.


class SamplingModel(ABC):
    """The noise in one set of rates. Unless it says otherwise, of the subgroups that take part.

    Draws are shaped (draw, subgroup, ...), and are fixed by the rates and the seed alone.
    """

    def __init__(self, rates: Disaggregated) -> None:
        self.rates = rates

    @property
    def approximation(self) -> str | None:
        """What makes its intervals approximate, if anything does."""
        return None

    @property
    def unavailable_reason(self) -> str | None:
        """Why nothing can be said of the noise, if so."""
        return self.rates.clustering.too_few if self.rates.clustering else None

    @property
    def independent(self) -> bool:
        """Whether the subgroups vary independently, as its draws do. The `box` holds either way."""
        return not (self.rates.clustering and self.rates.clustering.is_shared)

    @property
    def pooled_inflation(self) -> float:
        """How many times the pooled rate's variance is what independent subgroups would give."""
        return self.rates.clustering.pooled_inflation if self.rates.clustering else 1.0

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        """None if `drawing` is allowed, and `null_shares` then makes an exact test."""
        return Why.NO_EXACT_TEST(kind=self.rates.metric.name)

    @abstractmethod
    def subgroup_intervals(self, alpha: float) -> Ends:
        """Each subgroup's own interval, whether or not it takes part."""

    @abstractmethod
    def box(self, alpha: float) -> Box:
        """Intervals that all hold at once, but for a chance of `alpha`."""

    @abstractmethod
    def null_shares(self, seed: int) -> Floats:
        """Draws of the profile's shares under the null hypothesis that all subgroups are equal."""

    @abstractmethod
    def plausible_rates(self, seed: int) -> Floats:
        """Draws of the true rates that could lie behind the observed ones."""

    @abstractmethod
    def sampling_errors(self, seed: int) -> Floats:
        """Draws of how far a rate falls from the truth."""

    @abstractmethod
    def variance_stabilised(self) -> Ends:
        """The rates and their standard errors, on a scale where the noise is close to normal."""

    @abstractmethod
    def rejects_equality(self) -> bool:
        """A test of equality that needs no draws. Being approximate, it is held to the 1% level."""

    @abstractmethod
    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Each subgroup tested against the rest. Without a seed, nothing is drawn."""

    def clear_disparity(self) -> tuple[float, float]:
        """A range of rates that is clearly a disparity, for telling what is a wide interval."""
        return 0.4, 0.6


class NoStandardErrors(SamplingModel):
    """For values without a standard error: no bounds, no draws, and no test that rejects."""

    rates: Values

    @property
    def unavailable_reason(self) -> str:
        return super().unavailable_reason or self.rates.metric.why_no_errors

    def subgroup_intervals(self, alpha: float) -> Ends:
        margins = np.full(len(self.rates.subgroups), np.inf)
        return -margins, margins

    def box(self, alpha: float) -> Box:
        margins = np.full((len(self.rates.included), 1), np.inf)
        return Box(-margins, margins, -margins[0], margins[0])

    def null_shares(self, seed: int) -> Floats:
        return np.empty((0, len(self.rates.included), 1))

    def plausible_rates(self, seed: int) -> Floats:
        return np.empty((0, len(self.rates.included)))

    sampling_errors = plausible_rates

    def variance_stabilised(self) -> Ends:
        return self.rates.profile.rates, np.full(len(self.rates.included), np.inf)

    def rejects_equality(self) -> bool:
        return False

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        profile = self.rates.profile
        excess = profile.rates - profile.pooled(profile.shares)[0]
        # Proportional to a z score if all rows have one variance, so a tiny subgroup does not lead.
        strength = excess * np.sqrt(self.rates.people[self.rates.included])
        return SubgroupTests(strength, np.zeros(len(profile), bool), profile.rates, profile.rates)


# MERGED from inference.sampling.normal_means:
# The sampling model for values that have a standard error: Student's t.


class NormalMeans(SamplingModel):
    def __init__(self, rates: Values) -> None:
        super().__init__(rates)
        assert rates.errors is not None
        assert rates.df is not None
        # Of every subgroup, whether or not it takes part.
        self._values, self._errors, self._freedom = rates.values, rates.errors, rates.df
        self._drawn: dict[int, Floats] = {}

    @property
    def approximation(self) -> str:
        return f"{self.rates.metric.name} is taken to be normally distributed"

    def subgroup_intervals(self, alpha: float) -> Ends:
        margins = self._margins(np.arange(len(self._values)), alpha)
        return self._clip(self._values - margins), self._clip(self._values + margins)

    def box(self, alpha: float) -> Box:
        profile = self.rates.profile
        margins = self._margins(self.rates.included, alpha / (len(profile) + 1))
        pooled_margin = np.sqrt(np.sum((margins * profile.population_shares) ** 2, keepdims=True))
        pooled_margin *= np.sqrt(self.pooled_inflation)
        own = (profile.shares + sign * margins[:, None] for sign in (-1, 1))
        pooled = (self._pooled + sign * pooled_margin for sign in (-1, 1))
        return Box(*map(self._clip, (*own, *pooled)))

    def null_shares(self, seed: int) -> Floats:
        return self._clip(self._pooled + self.sampling_errors(seed))[..., None]

    def plausible_rates(self, seed: int) -> Floats:
        return self._clip(self.rates.profile.rates + self.sampling_errors(seed))

    def sampling_errors(self, seed: int) -> Floats:
        if seed not in self._drawn:
            part = self.rates.included
            shape = (draws.affordable_draws(len(part)), len(part))
            t = Stream.STUDENT(seed).standard_t(self._freedom[part], shape)
            self._drawn[seed] = t * self._errors[part]
        return self._drawn[seed]

    def variance_stabilised(self) -> Ends:
        values, errors = self._values[self.rates.included], self._errors[self.rates.included]
        return values, np.maximum(errors, 1e-9 * (np.abs(values).max() or 1))

    def rejects_equality(self) -> bool:
        """Cochran's Q."""
        values, errors = self.variance_stabilised()
        centre = np.average(values, weights=errors**-2)
        statistic = np.sum(((values - centre) / errors) ** 2)
        return self.independent and is_significant(statistic, len(values) - 1)

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        from scipy.special import stdtr  # Slow to import.

        values, errors = self.variance_stabilised()
        shares = self.rates.profile.population_shares
        rest = (self._pooled - shares * values) / (1 - shares)
        parts = (shares * errors) ** 2
        others = (parts.sum() * self.pooled_inflation - parts) / (1 - shares) ** 2
        t = divide(values - rest, np.sqrt(errors**2 + others))
        p_values = 2 * len(t) * stdtr(self._freedom[self.rates.included], -np.abs(t))
        return SubgroupTests(t, p_values <= alpha, values - 2 * errors, values + 2 * errors)

    def clear_disparity(self) -> tuple[float, float]:
        variances = (self._errors**2 * self.rates.people)[self.rates.included]
        deviation = np.sqrt(self.rates.profile.population_shares @ variances)
        low, high = self._clip(self._pooled + np.array([-0.2, 0.2]) * deviation)
        return low, high

    @property
    def _pooled(self) -> float:
        return float(self.rates.profile.population_shares @ self.rates.profile.rates)

    def _margins(self, subgroups: Indices, error: float) -> Floats:
        from scipy.special import stdtrit  # Slow to import.

        margins: Floats = -stdtrit(self._freedom[subgroups], error / 2) * self._errors[subgroups]
        return margins

    def _clip(self, values: Floats) -> Floats:
        return np.clip(values, *self.rates.metric.span)
