"""Sampling models for shares of people. Each says what plain counts its sums are worth."""

from abc import abstractmethod
from functools import cached_property, partial

import numpy as np

from fairsect._core.arrays import divide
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
from fairsect.inference.draws import DRAWS, Sampler, Stream
from fairsect.inference.sampling.model import SamplingModel
from fairsect.inference.subgroup_tests import SubgroupTests, max_t_tests, signed_g_statistics
from fairsect.meta import MutualInformation, Profile
from fairsect.meta.box import Box
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT, WEIGHT

# MERGED from inference.sampling.count_models:
# Sampling models for shares of people. Each says what plain counts its sums are worth.


class CountModel(SamplingModel):
    """Binomial noise in effective counts. A subclass writes `counts_of` and `pooled_counts`."""

    # What these sums are, as in "there is no exact test for …". None for counts of people.
    kind: str | None = None

    def __init__(self, rates: Disaggregated) -> None:
        super().__init__(rates)
        self.sums = rates.sums[:, rates.included]
        self._null_counts: dict[int, Floats] = {}

    @abstractmethod
    def counts_of(self, sums: Floats) -> Floats:
        """The counts that stand for the sums of some subgroups, or of groups of them."""

    @abstractmethod
    def pooled_counts(self, sums: Floats) -> Floats:
        """The counts, by outcome, that are as precise as these subgroups' pooled rate."""

    def null_sampler(self, sums: Floats) -> Sampler:
        """How to draw, from the counts of these subgroups, those that a fair model could give."""
        return partial(draws.parametric_bootstrap, pooled=self.pooled_counts(sums))

    @cached_property
    def counts(self) -> Floats:
        """Shaped (subgroup, outcome)."""
        return self.counts_of(self.sums)

    @property
    def paired_sizes(self) -> Floats | None:
        """The most independent people that each subgroup is worth in a pairing, if known."""
        return None

    @property
    def two_sample_counts(self) -> Floats:
        """For a test of one subgroup against another, which takes the two to be independent.

        Among several that share clusters, any two may move in opposite ways, which at most doubles
        the variance of their gap. Only the average of that is known, and is already in `counts`.
        """
        clustering = self.rates.clustering
        if clustering is None or self.independent or len(self.rates.subgroups) == 2:
            return self.counts
        return self.counts * clustering.gap_inflation / 2

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        if not drawing:
            return Why.NO_UNCERTAINTY()
        return self.kind and Why.NO_EXACT_TEST(kind=self.kind)

    def subgroup_intervals(self, alpha: float) -> Ends:
        low, high = clopper_pearson(self.counts_of(self.rates.sums), alpha)
        return low[:, 0], high[:, 0]

    def box(self, alpha: float) -> Box:
        return simultaneous_box(self.counts, self.pooled_counts(self.sums), alpha)

    def null_counts(self, seed: int) -> Floats:
        """Counts that a fair model could give, shaped (draw, subgroup, outcome)."""
        if seed not in self._null_counts:
            sampler, count = self.null_sampler(self.sums), draws.affordable_draws(self.counts.size)
            self._null_counts[seed] = draws.draw(sampler, self.counts, Stream.NULL(seed), count)
        return self._null_counts[seed]

    def null_shares(self, seed: int) -> Floats:
        counts = self.null_counts(seed)
        shown = counts if self.rates.all_classes else counts[..., :1]
        shares: Floats = shown / counts[0].sum(axis=-1, keepdims=True)
        return shares

    def plausible_rates(self, seed: int) -> Floats:
        count = DRAWS if len(self.counts) <= draws.MAX_SIMULATED_SUBGROUPS else draws.MIN_DRAWS
        return draws.draw(draws.plausible_rates, self.counts, Stream.PLAUSIBLE(seed), count)

    def sampling_errors(self, seed: int) -> Floats:
        return draws.draw(draws.sampling_errors, self.counts, Stream.ERRORS(seed), DRAWS)

    def variance_stabilised(self) -> Ends:
        """Anscombe's scale, where the noise depends on the size alone."""
        hits, sizes = self.counts[:, 0], self.counts.sum(axis=1)
        return np.arcsin(np.sqrt((hits + 3 / 8) / (sizes + 3 / 4))), 1 / np.sqrt(4 * sizes + 2)

    def rejects_equality(self) -> bool:
        """The G-test."""
        sizes, pooled = self.counts.sum(axis=1), self.counts.sum(axis=0) / self.counts.sum()
        if not pooled.all() or not self.independent:
            return False
        profile, df = Profile(self.counts[:, :1] / sizes[:, None], sizes), len(sizes) - 1
        statistic = 2 * sizes.sum() * MutualInformation().evaluate(profile)
        # Williams's correction for small subgroups.
        excess = min(np.sum(1 / sizes) * (np.sum(1 / pooled) - 1) / (6 * df), 0.5)
        return is_significant(statistic / (1 + excess), df)

    def subgroup_tests(self, seed: int | None, alpha: float) -> SubgroupTests:
        everyone = self.sums.sum(axis=1, keepdims=True)
        everyone[SQUARED_WEIGHT] *= self.pooled_inflation
        signed = signed_g_statistics(self.counts_of, self.sums, everyone)
        null = None if seed is None else self.null_counts(seed)
        return max_t_tests(self.counts, signed, null, alpha)


class PlainCounts(CountModel):
    """Each person counts once, so Clopper–Pearson intervals and permutation tests are exact."""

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
    """Unequal sample weights, which make a subgroup worth fewer people than it has."""

    kind = "sample weights"
    approximation = "sample weights are replaced by effective sizes"

    def counts_of(self, sums: Floats) -> Floats:
        return effective_counts(sums, self._design_effects)

    def pooled_counts(self, sums: Floats) -> Floats:
        shares = sums[WEIGHT] / sums[WEIGHT].sum()
        size = 1 / divide(shares.sum(axis=1) ** 2, self.counts_of(sums).sum(axis=1)).sum()
        pooled: Floats = shares.sum(axis=0) * size
        return pooled

    @property
    def paired_sizes(self) -> Floats:
        sizes: Floats = self.counts.sum(axis=1)
        return sizes

    @cached_property
    def _design_effects(self) -> Floats:
        return design_effects(self.rates.sums)


class SoftCounts(CountModel):
    """Sums of probabilities, which vary no more than the `hard` counts of the same people."""

    kind = "soft counts"
    approximation = "soft counts are treated as counts of people"

    def __init__(self, hard: CountModel) -> None:
        super().__init__(hard.rates)
        self._hard = hard

    def counts_of(self, sums: Floats) -> Floats:
        return self._hard.counts_of(sums)

    def pooled_counts(self, sums: Floats) -> Floats:
        return self._hard.pooled_counts(sums)


# MERGED from inference.sampling.clustered_counts:
# The sampling model for rates whose rows come in clusters.


class ClusteredCounts(CountModel):
    """The sums already hold the design effects, so that Kish's size is the effective one."""

    kind = "clusters"

    @property
    def approximation(self) -> str | None:
        causes = "clusters and sample weights" if self.rates.weighted else "clusters"
        return None if self.unavailable_reason else f"{causes} are replaced by effective sizes"

    def counts_of(self, sums: Floats) -> Floats:
        totals, squares = (sums[m].sum(axis=-1, keepdims=True) for m in (WEIGHT, SQUARED_WEIGHT))
        counts: Floats = sums[WEIGHT] * divide(totals, squares)
        return counts

    def pooled_counts(self, sums: Floats) -> Floats:
        return self.counts_of(sums.sum(axis=1)) / self.pooled_inflation

    @property
    def paired_sizes(self) -> Floats:
        sizes: Floats = self.counts.sum(axis=1)
        return sizes

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        if not drawing:
            return Why.NO_UNCERTAINTY()
        return self.unavailable_reason or (None if self.independent else Why.SHARED_CLUSTERS())
