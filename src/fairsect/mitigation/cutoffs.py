"""The search for one cut-off in each subgroup: the most useful whose score is within a limit.

A meta-metric may have any shape, so the search tries families of choices that hold the rates near
a common level, and then improves the best of them one subgroup at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairsect.meta import MetaMetric, Profile
from fairsect.meta.arrays import ROUNDING
from fairsect.subgroups import Floats, Indices, Subgroups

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
        """For choices shaped (try, subgroup). Emptying a denominator is no way to be fair."""
        places = np.arange(len(self.members)), choices[:, self.members]
        rates, sizes = self.rates[places], self.sizes[places]
        profile = Profile(
            rates[..., None], np.where(sizes > 0, sizes, 1), self.subgroups, self.reference
        )
        scores = meta.evaluate(profile)
        return np.where((sizes > 0).all(axis=1) & ~np.isnan(scores), scores, np.inf)


@dataclass(frozen=True, eq=False)
class Search:
    """`utility` is shaped (subgroup, cut-off). There are two `curves` for equalized odds."""

    utility: Floats
    curves: list[Curves]
    meta: MetaMetric
    limit: float

    def best(self) -> tuple[Indices, float]:
        """Each subgroup's cut-off, and the score: the lowest found, if none is within the limit."""
        tries = np.unique(np.concatenate(list(self._families())), axis=0)
        order, _ = self._ranked(tries)
        polished = np.array([self._polish(start) for start in tries[order[:STARTS]]])
        order, scores = self._ranked(polished)
        return polished[order[0]], float(scores[order[0]])

    def is_within(self, scores: Floats | float) -> Floats:
        return np.asarray(scores <= self.limit + ROUNDING)

    def _ranked(self, tries: Indices) -> tuple[Indices, Floats]:
        """Those within the limit by utility, then the others by score."""
        scores = np.max([curves.scores(self.meta, tries) for curves in self.curves], axis=0)
        utilities = self.utility[np.arange(len(self.utility)), tries].sum(axis=1)
        return np.lexsort((-utilities, np.where(self.is_within(scores), 0, scores))), scores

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

    def _polish(self, choice: Indices) -> Indices:
        cutoffs = np.arange(self.utility.shape[1])
        for _ in range(MAX_SWEEPS):
            before = choice
            for subgroup in range(len(choice)):
                tries = np.tile(choice, (len(cutoffs), 1))
                tries[:, subgroup] = cutoffs
                choice = tries[self._ranked(tries)[0][0]]
            if np.array_equal(choice, before):
                break
        return choice
