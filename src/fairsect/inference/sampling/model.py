"""The interface of a sampling model, and the two models for values that are not counts.

`SamplingModel` lists what `Evidence` needs: intervals, random draws and tests. `NormalMeans`
provides them approximately, by Student's t, for values with a standard error, such as means and
ROC AUCs. `NoStandardErrors` is for values without one, and provides no inference.
"""

from abc import ABC, abstractmethod

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference import draws
from fairsect.inference.counts import Ends, is_significant
from fairsect.inference.draws import Stream, SubgroupTests
from fairsect.meta.box import Box
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import Values


class SamplingModel(ABC):
    """The sampling distribution of one set of rates.

    Arrays cover only the included subgroups, except in `subgroup_intervals`. Draws depend only on
    the rates and the seed.
    """

    def __init__(self, rates: Disaggregated) -> None:
        self.rates = rates

    @property
    def approximation(self) -> str | None:
        """The assumption that makes the intervals approximate, or None if they are exact."""
        return None

    @property
    def unavailable_reason(self) -> str | None:
        """Why the sampling error cannot be estimated, or None if it can."""
        return self.rates.clustering.too_few_clusters_reason if self.rates.clustering else None

    @property
    def independent(self) -> bool:
        """Whether the draws can be trusted, which is false if subgroups share clusters.

        The intervals of `box` hold either way.
        """
        return not (self.rates.clustering and self.rates.clustering.is_shared)

    @property
    def pooled_inflation(self) -> float:
        """The pooled rate's variance, divided by its variance for independent subgroups."""
        return self.rates.clustering.pooled_inflation if self.rates.clustering else 1.0

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        """Return why there is no p-value for the equality of all subgroups, or None if there is.

        `drawing` is whether random draws are allowed, which is false for `uncertainty="none"`.
        """
        return Why.NO_EXACT_TEST(kind=self.rates.metric.name)

    @abstractmethod
    def subgroup_intervals(self, alpha: float) -> Ends:
        """Return a separate 1 − alpha interval for every subgroup, whether included or not."""

    @abstractmethod
    def box(self, alpha: float) -> Box:
        """Return simultaneous 1 − alpha intervals for the subgroups' rates and the pooled rate."""

    @abstractmethod
    def null_shares(self, seed: int) -> Floats:
        """Draw rates under the null hypothesis of equality, shaped (draw, subgroup, outcome).

        The last axis matches that of the profile: it has length 1 unless all classes are compared.
        """

    @abstractmethod
    def plausible_rates(self, seed: int) -> Floats:
        """Draw true rates that are consistent with the data, shaped (draw, subgroup)."""

    @abstractmethod
    def sampling_errors(self, seed: int) -> Floats:
        """Draw the observed rates minus the true rates, shaped (draw, subgroup)."""

    @abstractmethod
    def variance_stabilised(self) -> tuple[Floats, Floats]:
        """Return the rates and their standard errors, on a scale where errors are near normal."""

    @abstractmethod
    def rejects_equality(self) -> bool:
        """Return whether an asymptotic χ² test rejects the equality of all subgroups.

        The test needs no draws. It is approximate, so it uses the stricter level of 1%.
        """

    @abstractmethod
    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Test each subgroup against the rest, at a family-wise error rate of `alpha`.

        If `seed` is None, the tests use no random draws.
        """

    def posterior_shares(self, seed: int) -> Floats | str:
        """Draw the true rates from the hierarchical model, or return why that cannot be done.

        The draws are shaped (draw, subgroup, outcome), with the same last axis as the profile.
        """
        return Why.NO_ESTIMATE_FOR(what=self.rates.metric.name)

    def clear_disparity(self) -> tuple[float, float]:
        """Return a range of rates that would be an obvious disparity, as a benchmark of width."""
        return 0.4, 0.6


class NormalMeans(SamplingModel):
    """Values with standard errors, whose standardised errors are taken to follow Student's t."""

    def __init__(self, rates: Values) -> None:
        super().__init__(rates)
        assert rates.errors is not None
        assert rates.df is not None
        # These three cover every subgroup, whether included or not.
        self._values, self._errors, self._df = rates.values, rates.errors, rates.df
        self._errors_by_seed: dict[int, Floats] = {}

    @property
    def approximation(self) -> str:
        return f"{self.rates.metric.name} is taken to be normally distributed"

    def subgroup_intervals(self, alpha: float) -> Ends:
        """Return Student's t intervals, clipped to the range of the metric."""
        margins = self._t_margins(np.arange(len(self._values)), alpha)
        return self._clip(self._values - margins), self._clip(self._values + margins)

    def box(self, alpha: float) -> Box:
        """Return Bonferroni-corrected t intervals.

        The pooled value's margin is the root sum of squares of the size-weighted margins.
        """
        profile = self.rates.profile
        margins = self._t_margins(self.rates.included, alpha / (len(profile) + 1))
        pooled_margin = np.sqrt(np.sum((margins * profile.population_shares) ** 2, keepdims=True))
        pooled_margin *= np.sqrt(self.pooled_inflation)
        return Box(
            self._clip(profile.shares - margins[:, None]),
            self._clip(profile.shares + margins[:, None]),
            self._clip(self._pooled - pooled_margin),
            self._clip(self._pooled + pooled_margin),
        )

    def null_shares(self, seed: int) -> Floats:
        return self._clip(self._pooled + self.sampling_errors(seed))[..., None]

    def plausible_rates(self, seed: int) -> Floats:
        return self._clip(self.rates.profile.rates + self.sampling_errors(seed))

    def sampling_errors(self, seed: int) -> Floats:
        """Draw independent t variates, each times its subgroup's standard error."""
        if seed not in self._errors_by_seed:
            included = self.rates.included
            shape = (draws.affordable_draws(len(included)), len(included))
            t = Stream.STUDENT(seed).standard_t(self._df[included], shape)
            self._errors_by_seed[seed] = t * self._errors[included]
        return self._errors_by_seed[seed]

    def variance_stabilised(self) -> tuple[Floats, Floats]:
        """Return the untransformed values, with standard errors that are kept above 0."""
        values, errors = self._values[self.rates.included], self._errors[self.rates.included]
        return values, np.maximum(errors, 1e-9 * (np.abs(values).max() or 1))

    def rejects_equality(self) -> bool:
        """Apply Cochran's Q test at the 1% level, or return False if subgroups share clusters.

        Q = Σ((value − inverse-variance mean) / standard error)².
        """
        values, errors = self.variance_stabilised()
        centre = np.average(values, weights=errors**-2)
        statistic = np.sum(((values - centre) / errors) ** 2)
        return self.independent and is_significant(statistic, len(values) - 1)

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Apply Bonferroni-corrected Welch-type t tests: t = (value − rest) / √(se² + se_rest²).

        The rest's value is the size-weighted mean of the other subgroups. Each test uses the
        degrees of freedom of the subgroup alone.
        """
        from scipy.special import stdtr  # Slow to import.

        values, errors = self.variance_stabilised()
        weights = self.rates.profile.population_shares
        rest = (self._pooled - weights * values) / (1 - weights)
        terms = (weights * errors) ** 2
        rest_variances = (terms.sum() * self.pooled_inflation - terms) / (1 - weights) ** 2
        t = divide(values - rest, np.sqrt(errors**2 + rest_variances))
        p_values = 2 * len(t) * stdtr(self._df[self.rates.included], -np.abs(t))
        return SubgroupTests(t, p_values <= alpha, values - 2 * errors, values + 2 * errors)

    def clear_disparity(self) -> tuple[float, float]:
        """Return the pooled value ± 0.2 within-subgroup standard deviations (Cohen's small d)."""
        variances = (self._errors**2 * self.rates.people)[self.rates.included]
        deviation = np.sqrt(self.rates.profile.population_shares @ variances)
        low, high = self._clip(self._pooled + np.array([-0.2, 0.2]) * deviation)
        return low, high

    @property
    def _pooled(self) -> float:
        return float(self.rates.profile.population_shares @ self.rates.profile.rates)

    def _t_margins(self, subgroups: Indices, alpha: float) -> Floats:
        """Return the half-widths of these subgroups' two-sided 1 − alpha intervals."""
        from scipy.special import stdtrit  # Slow to import.

        margins: Floats = -stdtrit(self._df[subgroups], alpha / 2) * self._errors[subgroups]
        return margins

    def _clip(self, values: Floats) -> Floats:
        return np.clip(values, *self.rates.metric.span)


class NoStandardErrors(SamplingModel):
    """Values without standard errors: intervals are infinite, draws are empty, no test rejects."""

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

    def sampling_errors(self, seed: int) -> Floats:
        return np.empty((0, len(self.rates.included)))

    def variance_stabilised(self) -> tuple[Floats, Floats]:
        return self.rates.profile.rates, np.full(len(self.rates.included), np.inf)

    def rejects_equality(self) -> bool:
        return False

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Order the subgroups by (value − pooled value) · √n, and call none of them significant.

        If all rows have the same variance, this is proportional to a z score. A tiny subgroup
        therefore does not come first by noise alone.
        """
        profile = self.rates.profile
        excess = profile.rates - profile.pooled(profile.shares)[0]
        statistics = excess * np.sqrt(self.rates.people[self.rates.included])
        return SubgroupTests(statistics, np.zeros(len(profile), bool), profile.rates, profile.rates)
