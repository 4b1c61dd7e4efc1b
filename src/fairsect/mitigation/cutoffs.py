"""The search behind `FairThresholds`: one cut-off per subgroup, under a limit on the score.

The problem is to choose each subgroup's cut-off from a shared grid, so as to maximise the total
utility (correct decisions) subject to meta-metric ≤ limit. A meta-metric can have any shape, so the
search is a heuristic, and need not find the optimum:

1. Generate starting points that bring the subgroups' rates near a common target rate, for many
   targets.
2. Improve the best few by coordinate ascent, which re-optimises one subgroup's cut-off at a time.

A *choice* is an array shaped (subgroup,) of indices into the grid of cut-offs.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect._core.text import counted
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.metrics.rates import RateMetric
from fairsect.mitigation.goal import Goal, People

# The number of quantiles of the scores that make up the grid of cut-offs.
GRID_SIZE = 512
# The largest problem that is searched, in subgroups × terms in the score.
MAX_SEARCH_TERMS = 1_000_000
# The number of target rates that starting points are generated for.
N_TARGETS = 200
# Coordinate ascent runs from this many starting points, for at most this many passes.
N_STARTS = 3
MAX_SWEEPS = 5


def cutoff_grid(scores: Floats) -> Floats:
    """Return the sorted cut-offs to try: midpoints between adjacent distinct scores, and ±∞.

    With more than GRID_SIZE distinct scores, only midpoints at evenly spaced quantiles are kept.
    """
    distinct = np.unique(scores)
    if len(distinct) <= GRID_SIZE:
        above = np.arange(1, len(distinct))
    else:
        quantiles = np.quantile(scores, np.linspace(0, 1, GRID_SIZE), method="higher")
        above = np.searchsorted(distinct, quantiles)
        above = np.unique(above[above > 0])
    return np.concatenate([[-np.inf], (distinct[above - 1] + distinct[above]) / 2, [np.inf]])


def confusions_at(people: People, scores: Floats, cutoffs: Floats, weights: Floats) -> Floats:
    """Return the weighted confusion matrices, shaped (subgroup, cut-off, label, decision).

    A row is selected if its score is at least the cut-off. The matrices are the cumulative sums of
    one histogram of the scores, so the rows are read only once.
    """
    first_rejecting = np.searchsorted(cutoffs, scores, side="right")
    shape = (len(people.subgroups), 2, len(cutoffs))
    bins = people.cell_of * len(cutoffs) + first_rejecting
    rejected = np.bincount(bins, weights, np.prod(shape)).reshape(shape).cumsum(axis=2)
    selected = rejected[..., -1:] - rejected
    confusions: Floats = np.stack([rejected, selected], axis=-1).swapaxes(1, 2)
    return confusions


@dataclass(frozen=True, eq=False)
class RateCurves:
    """One base metric at every cut-off, for the subgroups large enough to count toward the limit.

    Attributes:
        members: The indices of those subgroups, among all the subgroups.
        rates: Their rates, shaped (member, cut-off).
        sizes: The rates' denominators in people, shaped likewise. 0 marks one that is too small.
        subgroups: The members' keys.
        reference: The index of the reference subgroup among the members, if there is one.
    """

    members: Indices
    rates: Floats
    sizes: Floats
    subgroups: Subgroups
    reference: int | None

    @classmethod
    def of(
        cls,
        goal: Goal,
        metric: RateMetric,
        people: People,
        weighted: Floats,
        counts: Floats,
        min_size: int,
    ) -> Self:
        """Build the curves from the `weighted` and the unweighted results of `confusions_at`."""
        numerators, rest = metric.sides(weighted)
        denominators = numerators + rest
        headcounts = np.add(*metric.sides(counts))
        is_large = headcounts.max(axis=1) >= max(min_size, 1)
        members = np.flatnonzero(is_large & denominators.any(axis=1))
        subgroups = people.subgroups.take(members)
        key = goal.reference_in(people.subgroups)
        if len(members) < 2 or (goal.meta.needs_reference and key not in subgroups.keys):
            raise FairsectError(
                f"too few subgroups have {counted(min_size, 'person', 'people')} for a score.",
                "lower min_size, or give more rows.",
            )
        reference = subgroups.keys.index(key) if key in subgroups.keys else None
        profile = Profile(np.zeros((len(members), 1)), np.ones(len(members)), subgroups, reference)
        if len(people.subgroups) * goal.meta.count_terms(profile) > MAX_SEARCH_TERMS:
            raise FairsectError(
                f"{len(people.subgroups):,} subgroups are too many to search under "
                f"{goal.meta.name}.",
                "use fewer attributes, or compare with one-vs-mean.",
            )
        # As in an audit, the weights are rescaled so that the sizes add up to the number of people.
        rescaling = divide(headcounts[members].sum(axis=0), denominators[members].sum(axis=0))
        sizes = denominators[members] * rescaling
        # The denominator of a rate such as precision depends on the cut-off.
        sizes[headcounts[members] < min_size] = 0
        return cls(members, divide(numerators, denominators)[members], sizes, subgroups, reference)

    def scores(self, meta: MetaMetric, choices: Indices) -> Floats:
        """Return the score of each choice, for choices shaped (candidate, subgroup).

        The score is infinite if it is undefined, or if the choice makes a member's denominator too
        small. Otherwise the search could meet the limit by removing a subgroup from the score.
        """
        chosen = np.arange(len(self.members)), choices[:, self.members]
        rates, sizes = self.rates[chosen], self.sizes[chosen]
        profile = Profile(
            rates[..., None], np.where(sizes > 0, sizes, 1), self.subgroups, self.reference
        )
        scores = meta.evaluate(profile)
        return np.where((sizes > 0).all(axis=1) & ~np.isnan(scores), scores, np.inf)


@dataclass(frozen=True, eq=False)
class CutoffSearch:
    """A multi-start coordinate ascent over the subgroups' cut-offs.

    Attributes:
        utility: What each cut-off is worth to each subgroup, shaped (subgroup, cut-off).
        curves: The rates under each base metric. Equalized odds takes the larger of two scores.
        meta: The meta-metric.
        limit: The highest score that is allowed.
    """

    utility: Floats
    curves: list[RateCurves]
    meta: MetaMetric
    limit: float

    def best(self) -> tuple[Indices, float]:
        """Return the best choice found and its score, which may be over the limit if all were."""
        starts = np.unique(np.concatenate(list(self._starting_points())), axis=0)
        order, _ = self._rank(starts)
        improved = np.array([self._coordinate_ascent(start) for start in starts[order[:N_STARTS]]])
        order, scores = self._rank(improved)
        return improved[order[0]], float(scores[order[0]])

    def _rank(self, choices: Indices) -> tuple[Indices, Floats]:
        """Return the order of the choices from best to worst, and their scores.

        Choices within the limit come first, by descending utility. The rest follow, by score.
        """
        scores = np.max([curves.scores(self.meta, choices) for curves in self.curves], axis=0)
        utilities = self.utility[np.arange(len(self.utility)), choices].sum(axis=1)
        # `exceeds` takes one number at a time, so the boundary is found by bisection.
        ordered = np.sort(scores)
        n_within = bisect_left(ordered, True, key=lambda score: exceeds(score, self.limit))
        lowest_over_limit = ordered[n_within] if n_within < len(ordered) else np.inf
        violations = np.where(scores < lowest_over_limit, 0, scores)
        return np.lexsort((-utilities, violations)), scores

    def _starting_points(self) -> Iterator[Indices]:
        """Yield batches of choices, each shaped (candidate, subgroup)."""
        n_subgroups, n_cutoffs = self.utility.shape
        # Every cut-off that is common to all subgroups, and then the unconstrained optimum.
        yield np.repeat(np.arange(n_cutoffs)[:, None], n_subgroups, axis=1)
        yield self.utility.argmax(axis=1)[None]

        scale = np.ptp(self.utility, axis=1, keepdims=True) + 1
        limit = min(self.limit, 1)
        half_widths = np.array([limit / 2, limit, 0, *np.geomspace(0.005, 0.3, 8)])[:, None, None]
        penalty_weights = np.geomspace(0.1, 100, 8)[:, None, None]
        for common_cutoff in np.linspace(0, n_cutoffs - 1, N_TARGETS).round().astype(int):
            distance = self._distance_from_pooled_rate(common_cutoff)
            # Hard constraint: each subgroup takes its best cut-off within a band around the
            # target rate, or the cut-off nearest to the band if none is within it.
            outside_band = np.maximum(distance - half_widths, 0)
            yield (self.utility - 1e9 * scale * outside_band).argmax(axis=2)
            # Soft constraint: a quadratic penalty on the distance from the target rate.
            yield (self.utility - penalty_weights * scale * distance**2).argmax(axis=2)

    def _distance_from_pooled_rate(self, common_cutoff: int) -> Floats:
        """Return |rate − target|, shaped (subgroup, cut-off), and the larger over two metrics.

        The target is the pooled rate when all subgroups use `common_cutoff`. Subgroups that do not
        count toward the limit have a distance of 0.
        """
        distance = np.zeros(self.utility.shape)
        for curves in self.curves:
            sizes = curves.sizes[:, common_cutoff]
            target = curves.rates[:, common_cutoff] @ sizes / (sizes.sum() or 1)
            # 2 is further than any real rate can be, which rules out too small a denominator.
            gaps = np.where(curves.sizes > 0, np.abs(curves.rates - target), 2)
            distance[curves.members] = np.maximum(distance[curves.members], gaps)
        return distance

    def _coordinate_ascent(self, choice: Indices) -> Indices:
        """Give each subgroup in turn its best cut-off, until a whole pass changes nothing."""
        cutoffs = np.arange(self.utility.shape[1])
        for _ in range(MAX_SWEEPS):
            previous = choice
            for subgroup in range(len(choice)):
                neighbours = np.tile(choice, (len(cutoffs), 1))
                neighbours[:, subgroup] = cutoffs
                order, _ = self._rank(neighbours)
                choice = neighbours[order[0]]
            if np.array_equal(choice, previous):
                break
        return choice
