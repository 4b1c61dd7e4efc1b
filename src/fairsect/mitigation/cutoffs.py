"""The search for one cut-off in each subgroup: the most useful whose score is within a limit.

A meta-metric may have any shape, so the search tries families of choices that hold the rates near
a common level, and then improves the best of them by coordinate ascent.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices, Subgroups
from fairsect._core.text import counted
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric, Profile
from fairsect.metrics.rates import RateMetric
from fairsect.mitigation.goal import Goal, People

CUTOFFS = 512
# Subgroups × the terms of one score.
MAX_SEARCH_TERMS = 1_000_000
LEVELS = 200
STARTS = 3
MAX_SWEEPS = 5


@dataclass(frozen=True, eq=False)
class Curves:
    """One base metric at each cut-off, for the subgroups that take part: (subgroup, cut-off)."""

    members: Indices
    rates: Floats
    sizes: Floats
    subgroups: Subgroups
    reference: int | None

    def scores(self, meta: MetaMetric, choices: Indices) -> Floats:
        """For choices shaped (candidate, subgroup). Emptying a denominator is no way to be fair."""
        places = np.arange(len(self.members)), choices[:, self.members]
        rates, sizes = self.rates[places], self.sizes[places]
        profile = Profile(
            rates[..., None], np.where(sizes > 0, sizes, 1), self.subgroups, self.reference
        )
        scores = meta.evaluate(profile)
        return np.where((sizes > 0).all(axis=1) & ~np.isnan(scores), scores, np.inf)


@dataclass(frozen=True, eq=False)
class CutoffSearch:
    """`utility` is shaped (subgroup, cut-off). There are two `curves` for equalized odds."""

    utility: Floats
    curves: list[Curves]
    meta: MetaMetric
    limit: float

    def best(self) -> tuple[Indices, float]:
        """Each subgroup's cut-off, and the score: the lowest found, if none is within the limit."""
        candidates = np.unique(np.concatenate(list(self._families())), axis=0)
        order, _ = self._ranked(candidates)
        improved = np.array(
            [self._coordinate_ascent(start) for start in candidates[order[:STARTS]]]
        )
        order, scores = self._ranked(improved)
        return improved[order[0]], float(scores[order[0]])

    def _ranked(self, candidates: Indices) -> tuple[Indices, Floats]:
        """Those within the limit by utility, then the others by score."""
        scores = np.max([curves.scores(self.meta, candidates) for curves in self.curves], axis=0)
        utilities = self.utility[np.arange(len(self.utility)), candidates].sum(axis=1)
        ordered = np.append(np.sort(scores), np.inf)
        within = bisect_left(ordered[:-1], True, key=lambda score: exceeds(score, self.limit))
        return np.lexsort((-utilities, np.where(scores < ordered[within], 0, scores))), scores

    def _families(self) -> Iterator[Indices]:
        subgroups, cutoffs = self.utility.shape
        yield np.repeat(np.arange(cutoffs)[:, None], subgroups, axis=1)
        yield self.utility.argmax(axis=1)[None]
        scale = np.ptp(self.utility, axis=1, keepdims=True) + 1
        widths = np.array(
            [min(self.limit, 1) / 2, min(self.limit, 1), 0, *np.geomspace(0.005, 0.3, 8)]
        )
        pulls = np.geomspace(0.1, 100, 8)
        for level in np.linspace(0, cutoffs - 1, LEVELS).round().astype(int):
            distance = self._distances(level)
            # The best within a band around the level, or else the nearest to it.
            outside = np.maximum(distance - widths[:, None, None], 0)
            yield (self.utility - 1e9 * scale * outside).argmax(axis=2)
            yield (self.utility - pulls[:, None, None] * scale * distance**2).argmax(axis=2)

    def _distances(self, level: int) -> Floats:
        """How far each choice's rates are from the pooled ones under one cut-off for all."""
        distance = np.zeros(self.utility.shape)
        for each in self.curves:
            sizes = each.sizes[:, level]
            pooled = each.rates[:, level] @ sizes / (sizes.sum() or 1)
            own = np.where(each.sizes > 0, np.abs(each.rates - pooled), 2)
            distance[each.members] = np.maximum(distance[each.members], own)
        return distance

    def _coordinate_ascent(self, choice: Indices) -> Indices:
        cutoffs = np.arange(self.utility.shape[1])
        for _ in range(MAX_SWEEPS):
            before = choice
            for subgroup in range(len(choice)):
                candidates = np.tile(choice, (len(cutoffs), 1))
                candidates[:, subgroup] = cutoffs
                choice = candidates[self._ranked(candidates)[0][0]]
            if np.array_equal(choice, before):
                break
        return choice


def candidate_cutoffs(scores: Floats) -> Floats:
    """Points between neighbouring scores, evenly spread over the rows, and the two infinities."""
    distinct = np.unique(scores)
    above = np.searchsorted(
        distinct, np.quantile(scores, np.linspace(0, 1, CUTOFFS), method="higher")
    )
    above = np.arange(1, len(distinct)) if len(distinct) <= CUTOFFS else np.unique(above[above > 0])
    return np.concatenate([[-np.inf], (distinct[above - 1] + distinct[above]) / 2, [np.inf]])


def confusions_at(people: People, scores: Floats, cutoffs: Floats, weights: Floats) -> Floats:
    """Shaped (subgroup, cut-off, label, prediction)."""
    passed = np.searchsorted(cutoffs, scores, side="right")
    shape = (len(people.subgroups), 2, len(cutoffs))
    counts = np.bincount(people.cell_of * shape[2] + passed, weights, np.prod(shape)).reshape(shape)
    below = counts.cumsum(axis=2)
    confusions: Floats = np.stack([below, below[..., -1:] - below], axis=-1).swapaxes(1, 2)
    return confusions


def curves_of(
    goal: Goal, metric: RateMetric, people: People, confusion: Floats, counts: Floats, min_size: int
) -> Curves:
    hits, rest = metric.sides(confusion)
    sizes, persons = hits + rest, np.add(*metric.sides(counts))
    members = np.flatnonzero((persons.max(axis=1) >= max(min_size, 1)) & sizes.any(axis=1))
    subgroups, key = people.subgroups.take(members), goal.reference_in(people.subgroups)
    if len(members) < 2 or (goal.meta.needs_reference and key not in subgroups.keys):
        raise FairsectError(
            f"too few subgroups have {counted(min_size, 'person', 'people')} for a score.",
            "lower min_size, or give more rows.",
        )
    reference = subgroups.keys.index(key) if key in subgroups.keys else None
    profile = Profile(np.zeros((len(members), 1)), np.ones(len(members)), subgroups, reference)
    if len(people.subgroups) * goal.meta.count_terms(profile) > MAX_SEARCH_TERMS:
        raise FairsectError(
            f"{len(people.subgroups):,} subgroups are too many to search under {goal.meta.name}.",
            "use fewer attributes, or compare with one-vs-mean.",
        )
    # As in an audit, sizes are in people whatever the weights' unit.
    in_people = sizes[members] * divide(persons[members].sum(axis=0), sizes[members].sum(axis=0))
    # A predictive value's denominator shrinks with the cut-off, and must not shrink out of sight.
    in_people[persons[members] < min_size] = 0
    return Curves(members, divide(hits, sizes)[members], in_people, subgroups, reference)
