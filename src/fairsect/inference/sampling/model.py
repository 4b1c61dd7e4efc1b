"""What a sampling model must say, and the one that can say nothing."""

from abc import ABC, abstractmethod

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference.counts import Ends
from fairsect.inference.standouts import Standouts
from fairsect.meta.box import Box
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values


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
    def on_even_scale(self) -> Ends:
        """The rates and their standard errors, on a scale where the noise is close to normal."""

    @abstractmethod
    def looks_unequal(self) -> bool:
        """A test of equality that needs no draws. Being approximate, it is held to the 1% level."""

    @abstractmethod
    def standouts(self, seed: int | None, alpha: float) -> Standouts:
        """Each subgroup tested against the rest. Without a seed, nothing is drawn."""

    def clear_disparity(self) -> tuple[float, float]:
        """A range of rates that is clearly a disparity, for telling what is a wide interval."""
        return 0.4, 0.6


class NothingKnown(SamplingModel):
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

    def on_even_scale(self) -> Ends:
        return self.rates.profile.rates, np.full(len(self.rates.included), np.inf)

    def looks_unequal(self) -> bool:
        return False

    def standouts(self, seed: int | None, alpha: float) -> Standouts:
        profile = self.rates.profile
        excess = profile.rates - profile.pooled(profile.shares)[0]
        # Proportional to a z score if all rows have one variance, so a tiny subgroup does not lead.
        strength = excess * np.sqrt(self.rates.people[self.rates.included])
        return Standouts(strength, np.zeros(len(profile), bool), profile.rates, profile.rates)
