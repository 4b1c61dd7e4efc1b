"""Observed and expected outcomes by range of a probability, which all calibration rests on."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices, totals
from fairsect.table.bands import OFFSET, Bands
from fairsect.table.statistics import PEOPLE, SQUARED_WEIGHT, WEIGHT

_TENTHS = np.arange(10) / 10
# n people support about ∛n ranges, as for a histogram, up to this many.
_MOST_RANGES = 30
# The usual least expected count for a χ² test. A tenth is not cut into parts that have less.
_LEAST_EXPECTED = 5


@dataclass(frozen=True, eq=False)
class RangeSums:
    """With s a score, y its label and w its weight. Each is shaped (subgroup, range).

    Each subgroup has its own ranges, from the lowest scores up, and then empty ones.
    """

    people: Floats
    weight: Floats
    squared_weight: Floats
    # Σwy and Σws.
    observed: Floats
    expected: Floats
    # Σw²s(1 − s): the variance of `observed`, if the scores are the true risks.
    variance: Floats
    # Σw²(s − y) and Σw²(s − y)².
    errors: Floats
    squared_errors: Floats

    def regrouped(self, places: Indices) -> "RangeSums":
        """With each subgroup's ranges moved to these places, and added up there."""
        bins = (places + places.shape[1] * np.arange(len(places))[:, None]).ravel()
        return self._map(lambda sums: totals(bins, sums.ravel(), sums.size).reshape(sums.shape))

    def take(self, chosen: Indices | NDArray[np.bool_]) -> "RangeSums":
        return self._map(lambda sums: sums[chosen])

    def inflated(self, design_effects: Floats) -> "RangeSums":
        """With the same rates, from fewer independent people."""
        return RangeSums(
            people=self.people / design_effects,
            weight=self.weight,
            squared_weight=self.squared_weight * design_effects,
            observed=self.observed,
            expected=self.expected,
            variance=self.variance * design_effects,
            errors=self.errors * design_effects,
            squared_errors=self.squared_errors * design_effects,
        )

    @cached_property
    def whole(self) -> "RangeSums":
        """Over all the ranges, and so shaped (subgroup,)."""
        return self._map(lambda sums: sums.sum(axis=1))

    @property
    def observed_rates(self) -> Floats:
        return np.minimum(divide(self.observed, self.weight), 1)

    @property
    def mean_scores(self) -> Floats:
        return np.minimum(divide(self.expected, self.weight), 1)

    @property
    def gaps(self) -> Floats:
        """The mean of score − label. What rounding leaves of none is 0."""
        gaps = self.mean_scores - self.observed_rates
        return np.where(np.abs(gaps) > 1e-12 * self.mean_scores, gaps, 0)

    @property
    def scatter(self) -> Floats:
        """Σw²(s − y − gap)²."""
        return (
            self.squared_errors - 2 * self.gaps * self.errors + self.gaps**2 * self.squared_weight
        )

    @property
    def squared_error(self) -> Floats:
        """Over the ranges, less what noise adds to it. It averages 0 for calibrated scores."""
        excess = self.weight * self.gaps**2 - divide(self.variance, self.weight)
        return divide(excess.sum(axis=1), self.whole.weight)

    def _map(self, change: Callable[[Floats], Floats]) -> "RangeSums":
        return RangeSums(*(change(getattr(self, field.name)) for field in fields(RangeSums)))


@dataclass(frozen=True, eq=False)
class RiskSums(RangeSums):
    """Those of one stratum's subgroups, and of `everyone` in it as one subgroup."""

    everyone: RangeSums

    @classmethod
    def of(cls, cells: Bands, count: int) -> "RiskSums":
        together = Bands.of(*replace(cells, subgroups=np.zeros_like(cells.subgroups)).arrays)
        return cls(**vars(_range_sums(cells, count)), everyone=_range_sums(together, 1))


def _range_sums(cells: Bands, count: int) -> RangeSums:
    """A band is so narrow that its mean score stands for all its scores in the squares."""
    weight, squared, y = cells.sums[WEIGHT], cells.sums[SQUARED_WEIGHT], cells.labels
    s = np.minimum(cells.edges + divide(cells.sums[OFFSET], weight), 1)
    ranges = _ranges_of(cells)
    width = int(ranges.max(initial=0)) + 1
    amounts = (cells.sums[PEOPLE], weight, squared, weight * y, weight * s)
    squares = (squared * s * (1 - s), squared * (s - y), squared * (s - y) ** 2)
    bins = cells.subgroups * width + ranges
    sums = (np.bincount(bins, terms, count * width) for terms in (*amounts, *squares))
    return RangeSums(*(flat.reshape(count, width).astype(float) for flat in sums))


def _ranges_of(cells: Bands) -> Indices:
    """Each cell's range within its subgroup: the tenths, with a crowded one cut at its quantiles.

    Errors cancel within a range, and a rare outcome has all its scores in one tenth. The quantiles
    are of the people and of the outcomes that they expect, in equal parts, since the few highest
    scores of a rare outcome expect most of it. The labels have no say.
    """
    subgroup = _runs(cells.subgroups)
    tenth = _runs(subgroup, np.searchsorted(_TENTHS, cells.edges, "right"))
    band = _runs(subgroup, cells.edges)

    def total(run: Indices, amounts: Floats) -> Floats:
        return np.bincount(run, amounts)[run].astype(float)

    people = cells.sums[PEOPLE]
    variance = people * cells.edges * (1 - cells.edges)
    mass = (people / total(subgroup, people) + divide(variance, total(subgroup, variance))) / 2
    supported = np.minimum(np.cbrt(total(subgroup, people)), _MOST_RANGES) * total(tenth, mass)
    parts = np.minimum(supported, total(tenth, variance) / _LEAST_EXPECTED)
    before = np.cumsum(mass) - mass
    middle = before[_starts(band)] - before[_starts(tenth)] + total(band, mass) / 2
    # Rounded, so that the order in which tables were added cannot move a band across a cut.
    part = np.floor((np.floor(parts.round(6)) * middle / total(tenth, mass)).round(6))
    ranges = _runs(tenth, part)
    within_subgroup: Indices = ranges - ranges[_starts(subgroup)]
    return within_subgroup


def _runs(*columns: Indices | Floats) -> Indices:
    """Numbers the runs over which all the columns stay the same."""
    changes = np.any([np.diff(column, prepend=column[:1]) != 0 for column in columns], axis=0)
    return np.cumsum(changes)


def _starts(runs: Indices) -> Indices:
    """For each place, where its run starts."""
    return np.searchsorted(runs, runs)
