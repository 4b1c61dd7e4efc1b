"""Observed and expected outcomes by range of the predicted probability: a calibration table.

A table of sums stores very narrow, fixed score bins (`Bands`), so that tables can be added. This
module joins those bins into a few wider *ranges* that suit each subgroup's size and scores. Every
calibration metric, interval and curve is computed from the sums by range.

In the formulas, s is a person's predicted probability, y is the label and w is the sample weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fairsect._core.arrays import divide
from fairsect._core.subgroups import Floats, Indices, Mask, sum_by_bin
from fairsect.table.statistics import OFFSET, PEOPLE, SQUARED_WEIGHT, WEIGHT, Bands

# The lower edges of the ranges before any is split.
_TENTHS = np.arange(10) / 10
# As in a histogram, n people get about ∛n ranges, up to this many.
_MAX_RANGES = 30
# The usual smallest expected count for a χ² test, which limits how finely a tenth is split.
_MIN_EXPECTED_COUNT = 5


@dataclass(frozen=True, eq=False)
class RangeSums:
    """Sums over people by subgroup and range of the probability, each shaped (subgroup, range).

    The ranges differ between subgroups. A subgroup's row starts with its lowest scores, and is
    padded at the end with empty ranges.

    Attributes:
        people: The number of people.
        weight: Σw.
        squared_weight: Σw².
        observed: Σwy, the observed number of outcomes O.
        expected: Σws, the expected number of outcomes E.
        variance: Σw²s(1 − s), the variance V of `observed` under perfect calibration.
        errors: Σw²(s − y).
        squared_errors: Σw²(s − y)².
    """

    people: Floats
    weight: Floats
    squared_weight: Floats
    observed: Floats
    expected: Floats
    variance: Floats
    errors: Floats
    squared_errors: Floats

    @cached_property
    def totals(self) -> "RangeSums":
        """The totals over all the ranges, in which each array is shaped (subgroup,)."""
        return self._map(lambda sums: sums.sum(axis=1))

    @property
    def observed_rates(self) -> Floats:
        """O / Σw, or 0 for an empty range."""
        return np.minimum(divide(self.observed, self.weight), 1)

    @property
    def mean_scores(self) -> Floats:
        """E / Σw, or 0 for an empty range."""
        return np.minimum(divide(self.expected, self.weight), 1)

    @property
    def gaps(self) -> Floats:
        """The calibration gaps (E − O) / Σw. A gap that is only rounding error is set to 0."""
        gaps = self.mean_scores - self.observed_rates
        return np.where(np.abs(gaps) > 1e-12 * self.mean_scores, gaps, 0)

    @property
    def scatter(self) -> Floats:
        """Σw²(s − y − gap)²: the sum of squares of the residuals about their mean."""
        return (
            self.squared_errors - 2 * self.gaps * self.errors + self.gaps**2 * self.squared_weight
        )

    @property
    def squared_error(self) -> Floats:
        """The debiased binned estimate of the squared calibration error, shaped (subgroup,).

        It is (1/N)·Σ((O − E)² − V) / n over the ranges, where a range has n of the total weight N.
        Subtracting V removes the bias from sampling noise. The estimate therefore has a mean of 0
        for calibrated scores, and it can be negative.
        """
        terms = self.weight * self.gaps**2 - divide(self.variance, self.weight)
        return divide(terms.sum(axis=1), self.totals.weight)

    def regrouped(self, places: Indices) -> "RangeSums":
        """Return the sums with ranges joined. `places[g, r]` is the new index of g's range r."""
        subgroup_count, range_count = places.shape
        flat_places = (places + range_count * np.arange(subgroup_count)[:, None]).ravel()
        return self._map(
            lambda sums: sum_by_bin(flat_places, sums.ravel(), sums.size).reshape(sums.shape)
        )

    def take(self, subgroups: Indices | Mask) -> "RangeSums":
        """Return the sums of these subgroups only."""
        return self._map(lambda sums: sums[subgroups])

    def inflated(self, design_effects: Floats) -> "RangeSums":
        """Return sums with the same rates, and with variances multiplied by the design effects."""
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

    def _map(self, function: Callable[[Floats], Floats]) -> "RangeSums":
        return RangeSums(*(function(getattr(self, field.name)) for field in fields(RangeSums)))


@dataclass(frozen=True, eq=False)
class RiskSums(RangeSums):
    """The sums of one stratum's subgroups. `everyone` has the whole stratum as one subgroup."""

    everyone: RangeSums

    @classmethod
    def of(cls, cells: Bands, subgroup_count: int) -> "RiskSums":
        """Return the sums by range from one stratum's labelled cells."""
        pooled = Bands.of(np.zeros_like(cells.subgroups), cells.edges, cells.labels, cells.sums)
        return cls(**vars(_range_sums(cells, subgroup_count)), everyone=_range_sums(pooled, 1))


def _range_sums(cells: Bands, subgroup_count: int) -> RangeSums:
    """Add up the cells by subgroup and range.

    A score bin is so narrow that its mean score can stand for all its scores in the squared terms.
    """
    weight, squared_weight = cells.sums[WEIGHT], cells.sums[SQUARED_WEIGHT]
    scores = np.minimum(cells.edges + divide(cells.sums[OFFSET], weight), 1)
    residuals = scores - cells.labels
    ranges = _assign_ranges(cells)
    range_count = int(ranges.max(initial=0)) + 1
    flat_places = cells.subgroups * range_count + ranges

    def add_up(terms: Floats) -> Floats:
        sums = np.bincount(flat_places, terms, subgroup_count * range_count)
        return sums.reshape(subgroup_count, range_count).astype(float)

    return RangeSums(
        people=add_up(cells.sums[PEOPLE]),
        weight=add_up(weight),
        squared_weight=add_up(squared_weight),
        observed=add_up(weight * cells.labels),
        expected=add_up(weight * scores),
        variance=add_up(squared_weight * scores * (1 - scores)),
        errors=add_up(squared_weight * residuals),
        squared_errors=add_up(squared_weight * residuals**2),
    )


def _assign_ranges(cells: Bands) -> Indices:
    """Return the index of each cell's range within its subgroup.

    The ranges start as the tenths of 0 to 1, and a crowded tenth is split at its quantiles. Without
    splitting, a rare outcome would have all its scores in one range, where errors would cancel.

    The quantiles are those of a mass that is half people and half variance, s(1 − s). For a rare
    outcome the variance is about the expected count, most of which lies in the few highest scores.
    The labels do not affect the ranges.
    """
    # The cells are sorted by subgroup and score, so each of these numbers consecutive cells.
    subgroup = _run_numbers(cells.subgroups)
    tenth = _run_numbers(subgroup, np.searchsorted(_TENTHS, cells.edges, "right"))
    band = _run_numbers(subgroup, cells.edges)

    people = cells.sums[PEOPLE]
    variance = people * cells.edges * (1 - cells.edges)
    subgroup_size = _run_totals(subgroup, people)
    mass = (people / subgroup_size + divide(variance, _run_totals(subgroup, variance))) / 2
    tenth_mass = _run_totals(tenth, mass)

    # A tenth gets its share of the subgroup's ranges, as far as its expected count allows. The
    # rounding keeps the order in which tables were added from moving a bin across a boundary.
    parts_by_size = np.minimum(np.cbrt(subgroup_size), _MAX_RANGES) * tenth_mass
    parts_by_count = _run_totals(tenth, variance) / _MIN_EXPECTED_COUNT
    part_count = np.floor(np.minimum(parts_by_size, parts_by_count).round(6))

    # A bin belongs to the part of its tenth that contains the midpoint of its mass.
    mass_before = np.cumsum(mass) - mass
    mass_before_band = mass_before[_run_starts(band)] - mass_before[_run_starts(tenth)]
    midpoint = mass_before_band + _run_totals(band, mass) / 2
    part = np.floor((part_count * midpoint / tenth_mass).round(6))

    ranges = _run_numbers(tenth, part)
    within_subgroup: Indices = ranges - ranges[_run_starts(subgroup)]
    return within_subgroup


def _run_numbers(*columns: Indices | Floats) -> Indices:
    """Number the runs over which no column changes: [5, 5, 7, 5] gives [0, 0, 1, 2]."""
    changes = np.any([np.diff(column, prepend=column[:1]) != 0 for column in columns], axis=0)
    return np.cumsum(changes)


def _run_starts(runs: Indices) -> Indices:
    """Return, for each position, the position at which its run starts."""
    return np.searchsorted(runs, runs)


def _run_totals(runs: Indices, amounts: Floats) -> Floats:
    """Return, for each position, the total of the amounts in its run."""
    return np.bincount(runs, amounts)[runs].astype(float)
