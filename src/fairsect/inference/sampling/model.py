"""The interface of a sampling model, and the two models for values that are not counts.

`SamplingModel` lists what `Evidence` needs: intervals, random draws and tests. `NormalMeans`
provides them approximately, by Student's t, for values with a standard error, such as means and
ROC AUCs. `NoStandardErrors` is for values without one, and provides no inference.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from fairsect._core.arrays import STABLE_DIGITS, divide, round_significant
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference import draws
from fairsect.inference.counts import Ends, is_significant
from fairsect.inference.draws import Stream, SubgroupTests
from fairsect.inference.hierarchical import MAX_SUBGROUPS, NoPosterior, mean_draws
from fairsect.meta.box import Box
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.values import MeanMetric, Values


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

    @property
    def why_no_posterior(self) -> str | None:
        """Why the hierarchical model does not apply to these rates, or None if it does."""
        rates = self.rates
        if reason := self.unavailable_reason:
            return reason
        if not (rates.metric.is_rate or isinstance(rates.metric, MeanMetric)):
            return Why.NOT_VALIDATED(what=rates.metric.name)
        if rates.soft:
            # Their variance is overstated, which is safe for an interval but biases an estimate.
            return Why.NOT_VALIDATED(what="soft counts")
        if not self.independent:
            return Why.SHARED_CLUSTERS()
        if rates.profile.shares.size > MAX_SUBGROUPS:
            what = "combinations of subgroup and class" if rates.all_classes else "subgroups"
            return Why.TOO_MANY_TO_ESTIMATE(limit=MAX_SUBGROUPS, what=what)
        return None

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
    def posterior_shares(self, seed: int) -> Floats | None:
        """Draw the true rates from the hierarchical model, or return None if it cannot be fitted.

        The draws have the same axes as `null_shares`. Check `why_no_posterior` first.
        """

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

    def clear_disparity(self) -> tuple[float, float]:
        """Return a range of rates that would be an obvious disparity, as a benchmark of width."""
        return 0.4, 0.6

    def _draw_posterior(
        self, sampler: Callable[..., Floats | NoPosterior], rng: Generator, *statistics: Floats
    ) -> Floats | None:
        """Call `rate_draws` or `mean_draws`, and return its draws shaped (draw, subgroup, 1).

        `statistics` are the sampler's leading arguments, each shaped (subgroup,). The sampler gets
        the subgroups in an order that depends on their data, and not on their names.
        """
        levels = self.rates.subgroups.take(self.rates.included).codes
        order, attribute_order = _canonical_order(np.array(statistics), levels)
        sorted_statistics = [statistic[order] for statistic in statistics]
        drawn = sampler(*sorted_statistics, levels[np.ix_(order, attribute_order)], rng)
        if isinstance(drawn, NoPosterior):
            return None
        return drawn[:, np.argsort(order), None]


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

    def posterior_shares(self, seed: int) -> Floats | None:
        """Use a normal likelihood with the values' standard errors."""
        values, errors, people = (
            figure[self.rates.included]
            for figure in (self._values, self._errors, self.rates.people)
        )
        drawn = self._draw_posterior(mean_draws, Stream.POSTERIOR(seed), values, errors, people)
        return None if drawn is None else self._clip(drawn)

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

    def posterior_shares(self, seed: int) -> None:
        return None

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


def _canonical_order(statistics: Floats, levels: Indices) -> tuple[Indices, Indices]:
    """Return an order of the subgroups and one of the attributes that do not depend on names.

    Random numbers are assigned by position, so without this, renaming a group would change the
    estimates by their Monte Carlo error. Subgroups are sorted by their statistics. Those that tie
    are sorted by the totals of their levels, such as the total of all women.

    Args:
        statistics: The subgroups' data, shaped (statistic, subgroup).
        levels: The codes of their levels, shaped (subgroup, attribute).
    """
    # Rounding errors must not decide ties.
    statistics = round_significant(statistics, STABLE_DIGITS)
    by_statistics = np.lexsort(statistics[::-1])
    is_new = np.diff(statistics[:, by_statistics], prepend=np.nan).any(axis=0)
    ranks = np.empty(len(levels))
    ranks[by_statistics] = is_new.cumsum()
    # A level's total is the sum of its subgroups' cubed ranks, which is exact and seldom ties.
    totals = np.array([np.bincount(codes, ranks**3)[codes] for codes in levels.T])
    attribute_order = np.lexsort(np.sort(totals).T)
    return np.lexsort([*totals[attribute_order], ranks]), attribute_order
