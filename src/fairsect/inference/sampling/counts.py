"""Binomial and multinomial sampling models, for base metrics that are shares of people.

`CountModel` does all the inference from *effective counts*: the counts of independent, unweighted
people that would be as precise as the data. Its subclasses define those counts. The inference is
exact for `PlainCounts`, and approximate for weights, clusters and soft counts.

Sums are shaped (measure, subgroup, outcome), and counts are shaped (subgroup, outcome).
"""

from abc import abstractmethod
from functools import cached_property, partial

import numpy as np

from fairsect._core.arrays import STABLE_DIGITS, divide, round_significant
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference import draws
from fairsect.inference.counts import (
    Ends,
    clopper_pearson,
    design_effects,
    effective_counts,
    is_significant,
    simultaneous_box,
)
from fairsect.inference.draws import (
    DRAWS,
    Sampler,
    Stream,
    SubgroupTests,
    max_t_tests,
    signed_g_statistics,
)
from fairsect.inference.hierarchical import rate_draws
from fairsect.inference.sampling.model import SamplingModel
from fairsect.meta import MutualInformation, Profile
from fairsect.meta.box import Box
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT, WEIGHT


class CountModel(SamplingModel):
    """Clopper–Pearson intervals, G tests and random draws, all from effective counts.

    A subclass implements `counts_of` and `pooled_counts`.

    Attributes:
        sums: The sums of the included subgroups.
        kind: What makes the counts inexact, in words that complete "there is no exact test for".
            It is None for plain counts.
    """

    kind: str | None = None

    def __init__(self, rates: Disaggregated) -> None:
        super().__init__(rates)
        self.sums = rates.sums[:, rates.included]
        self._null_counts: dict[int, Floats] = {}

    @abstractmethod
    def counts_of(self, sums: Floats) -> Floats:
        """Convert the sums of subgroups, or of coarser groups, to effective counts."""

    @abstractmethod
    def pooled_counts(self, sums: Floats) -> Floats:
        """Return the effective counts of these subgroups' pooled rate, shaped (outcome,)."""

    def null_sampler(self, sums: Floats) -> Sampler:
        """Return the sampler of these subgroups' counts under the hypothesis of equal rates."""
        return partial(draws.parametric_bootstrap, pooled=self.pooled_counts(sums))

    @cached_property
    def counts(self) -> Floats:
        """The effective counts of the included subgroups."""
        return self.counts_of(self.sums)

    @property
    def paired_sizes(self) -> Floats | None:
        """An upper limit on each subgroup's effective size when two models are paired.

        It is None if models cannot be paired under this sampling model.
        """
        sizes: Floats = self.counts.sum(axis=1)
        return sizes

    @property
    def two_sample_counts(self) -> Floats:
        """The effective counts for a test that treats two subgroups as independent samples.

        If subgroups share clusters, two of them may be negatively correlated, which at most doubles
        the variance of their gap. `counts` allows only for the average correlation. With more than
        two subgroups, that allowance is replaced by the factor of 2.
        """
        clustering = self.rates.clustering
        if clustering is None or self.independent or len(self.rates.subgroups) == 2:
            return self.counts
        return self.counts * clustering.gap_inflation / 2

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        if not drawing:
            return Why.NO_UNCERTAINTY()
        return Why.NO_EXACT_TEST(kind=self.kind) if self.kind else None

    def subgroup_intervals(self, alpha: float) -> Ends:
        """Return Clopper–Pearson intervals for the share of outcome 0."""
        low, high = clopper_pearson(self.counts_of(self.rates.sums), alpha)
        return low[:, 0], high[:, 0]

    def box(self, alpha: float) -> Box:
        return simultaneous_box(self.counts, self.pooled_counts(self.sums), alpha)

    def null_counts(self, seed: int) -> Floats:
        """Draw counts under the hypothesis of equal rates, shaped (draw, subgroup, outcome)."""
        if seed not in self._null_counts:
            sampler = self.null_sampler(self.sums)
            n_draws = draws.affordable_draws(self.counts.size)
            self._null_counts[seed] = draws.draw(sampler, self.counts, Stream.NULL(seed), n_draws)
        return self._null_counts[seed]

    def null_shares(self, seed: int) -> Floats:
        counts = self.null_counts(seed)
        numerators = counts if self.rates.all_classes else counts[..., :1]
        shares: Floats = numerators / counts[0].sum(axis=-1, keepdims=True)
        return shares

    def plausible_rates(self, seed: int) -> Floats:
        n_draws = DRAWS if len(self.counts) <= draws.MAX_SIMULATED_SUBGROUPS else draws.MIN_DRAWS
        return draws.draw(draws.plausible_rates, self.counts, Stream.PLAUSIBLE(seed), n_draws)

    def posterior_shares(self, seed: int) -> Floats | None:
        """Use a binomial likelihood of the effective counts.

        For all classes at once, each class is drawn against the rest, and each draw's shares are
        rescaled to sum to 1.
        """
        # NumPy's samplers branch on ties, which rounding errors must not decide.
        counts, rng = round_significant(self.counts, STABLE_DIGITS), Stream.POSTERIOR(seed)
        sizes = counts.sum(axis=1)
        if not self.rates.all_classes:
            # Drawing the rarer outcome gives a rate and its complement the same draws.
            rarer = counts.sum(axis=0).argmin()
            drawn = self._draw_posterior(rate_draws, rng, counts[:, rarer], sizes)
            return drawn if drawn is None or rarer == 0 else 1 - drawn
        by_class = []
        for hits in counts.T:
            drawn = self._draw_posterior(rate_draws, rng, hits, sizes)
            if drawn is None:
                return None
            by_class.append(drawn)
        shares = np.concatenate(by_class, axis=-1)
        return divide(shares, shares.sum(axis=-1, keepdims=True))

    def sampling_errors(self, seed: int) -> Floats:
        return draws.draw(draws.sampling_errors, self.counts, Stream.ERRORS(seed), DRAWS)

    def variance_stabilised(self) -> Ends:
        """Apply Anscombe's transform, arcsin √((k + 3/8) / (n + 3/4)), of variance 1 / (4n + 2)."""
        hits, sizes = self.counts[:, 0], self.counts.sum(axis=1)
        return np.arcsin(np.sqrt((hits + 3 / 8) / (sizes + 3 / 4))), 1 / np.sqrt(4 * sizes + 2)

    def rejects_equality(self) -> bool:
        """Apply the G test of homogeneity, with a Williams-type correction for small subgroups.

        G is 2N times the mutual information. It is divided by 1 + Σ(1/n)(Σ(1/p) − 1) / (6·df), or
        by 1.5 if that is less. Here n runs over the sizes, and p over the outcomes' pooled shares.
        """
        sizes, pooled = self.counts.sum(axis=1), self.counts.sum(axis=0) / self.counts.sum()
        if not pooled.all() or not self.independent:
            return False
        df = len(sizes) - 1
        profile = Profile(self.counts[:, :1] / sizes[:, None], sizes)
        statistic = 2 * sizes.sum() * MutualInformation().evaluate(profile)
        correction = min(np.sum(1 / sizes) * (np.sum(1 / pooled) - 1) / (6 * df), 0.5)
        return is_significant(statistic / (1 + correction), df)

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        """Apply G tests with the single-step max-T correction: see `max_t_tests`."""
        total_sums = self.sums.sum(axis=1, keepdims=True)
        total_sums[SQUARED_WEIGHT] *= self.pooled_inflation
        signed = signed_g_statistics(self.counts_of, self.sums, total_sums)
        null = None if seed is None else self.null_counts(seed)
        return max_t_tests(self.counts, signed, null, alpha)


class PlainCounts(CountModel):
    """Independent, equally weighted people. The intervals and permutation tests are exact."""

    def counts_of(self, sums: Floats) -> Floats:
        return np.asarray(sums[PEOPLE])

    def pooled_counts(self, sums: Floats) -> Floats:
        return self.counts_of(sums.sum(axis=1))

    def null_sampler(self, sums: Floats) -> Sampler:
        return draws.permute

    @property
    def paired_sizes(self) -> Floats:
        return self.rates.people[self.rates.included]


class WeightedCounts(CountModel):
    """People with unequal sample weights, at the effective sample sizes of `effective_counts`."""

    kind = "sample weights"
    approximation = "sample weights are replaced by effective sizes"

    def counts_of(self, sums: Floats) -> Floats:
        return effective_counts(sums, self._design_effects)

    def pooled_counts(self, sums: Floats) -> Floats:
        """Use the size 1 / Σ(s² / n), where a subgroup has weight share s and effective size n."""
        shares = sums[WEIGHT] / sums[WEIGHT].sum()
        size = 1 / divide(shares.sum(axis=1) ** 2, self.counts_of(sums).sum(axis=1)).sum()
        pooled: Floats = shares.sum(axis=0) * size
        return pooled

    @cached_property
    def _design_effects(self) -> Floats:
        return design_effects(self.rates.sums)


class ClusteredCounts(CountModel):
    """Rows that come in clusters, at the effective sample sizes of Korn and Graubard (1998).

    `Clustering` has already folded the clusters' design effect into Σw². Kish's formula,
    (Σw)² / Σw², therefore gives the effective sample size.
    """

    kind = "clusters"

    @property
    def approximation(self) -> str | None:
        if self.unavailable_reason:
            return None
        if self.rates.weighted:
            return "clusters and sample weights are replaced by effective sizes"
        return "clusters are replaced by effective sizes"

    def counts_of(self, sums: Floats) -> Floats:
        total_weight = sums[WEIGHT].sum(axis=-1, keepdims=True)
        total_squares = sums[SQUARED_WEIGHT].sum(axis=-1, keepdims=True)
        counts: Floats = sums[WEIGHT] * divide(total_weight, total_squares)
        return counts

    def pooled_counts(self, sums: Floats) -> Floats:
        return self.counts_of(sums.sum(axis=1)) / self.pooled_inflation

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        """Allow the parametric bootstrap test, unless the subgroups share clusters."""
        if not drawing:
            return Why.NO_UNCERTAINTY()
        if reason := self.unavailable_reason:
            return reason
        return None if self.independent else Why.SHARED_CLUSTERS()


class SoftCounts(CountModel):
    """Sums of probabilities, treated as if they were counts of people.

    A probability varies no more than a 0/1 outcome with the same mean, so this overstates the
    variance. `hard` is the model that the same rows would have with 0/1 outcomes.
    """

    kind = "soft counts"
    approximation = "soft counts are treated as counts of people"
    paired_sizes = None

    def __init__(self, hard: CountModel) -> None:
        super().__init__(hard.rates)
        self._hard = hard

    def counts_of(self, sums: Floats) -> Floats:
        return self._hard.counts_of(sums)

    def pooled_counts(self, sums: Floats) -> Floats:
        return self._hard.pooled_counts(sums)
