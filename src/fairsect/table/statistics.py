"""The statistics that a table of sums holds. Each is declared once, here.

A row is *complete* if it has every label, prediction and number that the table reads. The others
are summed apart, so that each base metric can take those of them that hold what it needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices, combine, totals

# MERGED from table.statistics:
# The statistics that a table of sums holds. Each is declared once, here.


# The first axis of most statistics. Those of incomplete rows have ROWS as well.
PEOPLE, WEIGHT, SQUARED_WEIGHT = MEASURES = range(3)
ROWS = 3
# The first axis of the moments: the sums of w·v, w²·v and w²·v².
MOMENTS = 3
# The places of a label or a prediction in a confusion matrix.
NEGATIVE, POSITIVE, MISSING = range(3)
# After NEGATIVE and POSITIVE, in the sums of two models' disagreements.
ANY_LABEL = 2

# The clusters that are counted, by the rows that they have.
WITH_ANY_ROW, WITH_COMPLETE_ROW, WITH_INCOMPLETE_ROW = range(3)

Axis = Literal["model", "pair", "mean", "score", "subgroup", "class", "level"]


@dataclass(frozen=True)
class Statistic:
    """Sums over rows, by subgroup. After a "class" axis come the label and the prediction."""

    name: str
    axes: tuple[Axis | int, ...]
    signed: bool = False
    of_incomplete_rows: bool = False

    @property
    def by_level(self) -> bool:
        """Whether it is a sum over clusters, as `cluster_levels` describes."""
        return "level" in self.axes

    def shape(self, lengths: Mapping[Axis, int]) -> tuple[int, ...]:
        return tuple(axis if isinstance(axis, int) else lengths[axis] for axis in self.axes)

    def by_subgroup(self, values: Floats) -> Floats:
        """A view with the subgroups first."""
        return np.moveaxis(values, self.axes.index("subgroup"), 0)

    def for_classes(self, values: Floats, own: Sequence[str], wanted: Sequence[str]) -> Floats:
        """By the `wanted` classes. For a class that a table never saw, nobody is positive."""
        if "class" not in self.axes or tuple(own) == tuple(wanted):
            return values
        unseen = values[..., :1, :, :].copy()
        for side in (unseen, unseen.swapaxes(-2, -1)):
            side[..., NEGATIVE] += side[..., POSITIVE]
            side[..., POSITIVE] = 0
        places = [own.index(name) if name in own else len(own) for name in wanted]
        return np.concatenate([values, unseen], axis=-3)[..., places, :, :]


# By name. A table holds those that its rows called for, and any other is all zeros.
STATISTICS: dict[str, Statistic] = {}


def _declare(
    name: str, *axes: Axis | int, signed: bool = False, partial: bool = False
) -> Statistic:
    return STATISTICS.setdefault(name, Statistic(name, axes, signed, partial))


TOTALS = _declare("totals", len(MEASURES), "subgroup")
CONFUSION = _declare("confusion", len(MEASURES), "model", "subgroup", "class", 2, 2)
MEAN_MOMENTS = _declare("moments", MOMENTS, "mean", "subgroup", signed=True)
# How many rows are incomplete, and how many people they stand for.
INCOMPLETE = _declare("incomplete", "subgroup", 2)

PARTIAL_TOTALS = _declare("partial_totals", ROWS + 1, "subgroup", partial=True)
PARTIAL_CONFUSION = _declare(
    "partial_confusion", ROWS + 1, "model", "subgroup", "class", 3, 3, partial=True
)
# The last axis is those who have the mean's value, and those who lack it.
PARTIAL_MEANS = _declare("partial_means", ROWS + 1, "mean", "subgroup", 2, partial=True)
PARTIAL_MOMENTS = _declare(
    "partial_moments", MOMENTS, "mean", "subgroup", signed=True, partial=True
)

CLUSTER_PEOPLE = _declare("cluster_people", "level", "subgroup", 3)
# With y and m a cluster's numerator and denominator, the last axis is the number of clusters with
# any m, Σm², Σym and Σy². The one before it follows `metrics.rates.CLUSTERED_RATES`.
CLUSTER_RATES = _declare("cluster_rates", "level", "subgroup", "model", "class", 7, 4)
# The same moments where y and m both count the rows on which two models disagree, by label.
CLUSTER_DISAGREEMENTS = _declare("cluster_disagreements", "level", "subgroup", "pair", 3, 4)
CLUSTER_MEANS = _declare("cluster_means", "level", "subgroup", "mean", 4, signed=True)
# Those of score − label, for the scores in `Design.calibrated`.
CLUSTER_RESIDUALS = _declare("cluster_residuals", "level", "subgroup", "score", 4, signed=True)


# MERGED from table.joint:
# Several models' decisions on the same people, which resampling them together needs.


# With more models, the combinations of their decisions would grow with the rows.
MAX_JOINT_MODELS = 8


def model_pairs(models: Sequence[str]) -> list[tuple[str, str]]:
    """Those that a table may keep sums of, in their order there."""
    return list(combinations(models, 2)) if len(models) <= MAX_JOINT_MODELS else []


@dataclass(frozen=True, eq=False)
class Joint:
    """The weight of each combination of subgroup, label and decisions that occurs.

    `codes` is shaped (combination, 2 + model): the subgroup, the label, then each decision. Labels
    and decisions are 1 for positive and 0 for negative, or else the place of their class. One
    that is missing is −1.
    """

    codes: Indices
    weights: Floats

    @classmethod
    def of(cls, codes: Indices, weights: Floats) -> Self:
        """With repeated combinations added up, and in sorted order."""
        codes, weights = codes[weights > 0], weights[weights > 0]
        combination, first = combine(codes.T + 1, len(codes))
        return cls(codes[first], totals(combination, weights, len(first)))

    @classmethod
    def add(cls, parts: Sequence["Joint"]) -> Self:
        codes = np.concatenate([part.codes for part in parts])
        return cls.of(codes, np.concatenate([part.weights for part in parts]))

    def within(self, members: Indices) -> "Joint":
        """The combinations of these subgroups, given in ascending order."""
        start, stop = np.searchsorted(self._subgroups, [members[0], members[-1] + 1])
        own = start + np.flatnonzero(np.isin(self._subgroups[start:stop], members))
        return Joint(self.codes[own], self.weights[own])

    @cached_property
    def _subgroups(self) -> Indices:
        return np.ascontiguousarray(self.codes[:, 0])

    def renumbered(self, subgroups: Indices, classes: Sequence[int]) -> "Joint":
        outcomes = np.array([*classes, -1])[self.codes[:, 1:]]
        return Joint(np.column_stack([subgroups[self.codes[:, 0]], outcomes]), self.weights)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Joint)
            and np.array_equal(self.codes, other.codes)
            and np.allclose(self.weights, other.weights, rtol=1e-10, atol=0)
        )


# MERGED from table.bands:
# Sums by band of a score. The bands do not depend on the data, so that tables add.
#
# A band runs from one round decimal, its edge, up to the next. They narrow toward 0 and toward 1:
#
#     … 0.0011  0.0012 … 0.099  0.1  0.11 … 0.9  0.901 … 0.99  0.9901 … 1  1.01 … 849  850 …


# After the measures and ROWS: the weighted sum of the scores' distances above the band's edge.
OFFSET = ROWS + 1

# Scores beyond it count as it does, and the band of a missing score lies under them all.
LARGEST_SCORE = 1e40
NO_SCORE = -1e41
# Nearer to 0 or to 1 than these, the bands get no finer.
FINEST_NEAR_0, FINEST_NEAR_1 = 2e-300, 2e-15
# A distance that reaches each of these powers of ten has one more significant digit. Finer
# bands of probabilities would no longer be summed in twice the time of a plain audit.
MORE_DIGITS_FROM = (-9, 0)
# Scores are taken for faulty probabilities if they are only so far outside 0 to 1, or if only so
# many are for each one that is between.
_ROUNDING, _FEW_STRAYS = 0.01, 0.25


def band_widths(edges: Floats) -> Floats:
    distinct, place = np.unique(edges, return_inverse=True)
    near_one = (distinct >= 0.5) & (distinct < 1)
    distance = np.where(near_one, np.minimum(distinct - 1, -FINEST_NEAR_1), distinct)
    # An edge that is a power of ten belongs with the numbers just above it.
    inside = np.abs(distance) * (1 + 0.0001 * np.sign(distance) - 0.05 * near_one)
    powers = np.floor(np.log10(np.maximum(inside, FINEST_NEAR_0)))
    widths: Floats = 10.0 ** (powers - np.searchsorted(MORE_DIGITS_FROM, powers, "right"))
    return widths[place]


@dataclass(frozen=True, eq=False)
class Bands:
    """One score's sums for each subgroup, band and label that occurs, in that order.

    A label is NEGATIVE, POSITIVE or MISSING. `sums` is shaped (measure or OFFSET, cell).
    """

    subgroups: Indices
    edges: Floats
    labels: Indices
    sums: Floats

    @classmethod
    def of(cls, subgroups: Indices, edges: Floats, labels: Indices, sums: Floats) -> Self:
        """With repeated cells added up, and without those that hold nobody."""
        ranks = np.unique(edges, return_inverse=True)[1]
        cell, first = combine([subgroups, ranks, labels], len(edges))
        if len(first) == len(cell):
            sums = sums[:, first]
        else:
            sums = np.stack([totals(cell, amounts, len(first)) for amounts in sums])
        kept = first[sums[PEOPLE] > 0]
        return cls(subgroups[kept], edges[kept], labels[kept], sums[:, sums[PEOPLE] > 0])

    @classmethod
    def add(cls, parts: Sequence["Bands"]) -> Self:
        columns = zip(*(each.arrays for each in parts), strict=True)
        return cls.of(*(np.concatenate(own, axis=-1) for own in columns))

    @property
    def arrays(self) -> tuple[Indices, Floats, Indices, Floats]:
        return self.subgroups, self.edges, self.labels, self.sums

    def renumbered(self, subgroups: Indices) -> "Bands":
        return Bands(subgroups[self.subgroups], self.edges, self.labels, self.sums)

    def take(self, cells: NDArray[np.bool_] | slice) -> "Bands":
        return Bands(
            self.subgroups[cells], self.edges[cells], self.labels[cells], self.sums[:, cells]
        )

    @property
    def has_score(self) -> NDArray[np.bool_]:
        return self.edges > NO_SCORE

    @cached_property
    def scored(self) -> "Bands":
        """The cells that have a score."""
        return self.take(self.has_score)

    @cached_property
    def labelled(self) -> "Bands":
        """The cells that have a score and a label."""
        return self.scored.take(self.scored.labels != MISSING)

    @cached_property
    def are_probabilities(self) -> bool:
        edges, offsets = self.scored.edges, self.scored.sums[OFFSET]
        return not ((edges < 0) | (edges > 1) | ((edges == 1) & (offsets > 0))).any()

    @cached_property
    def are_stray_probabilities(self) -> bool:
        """Whether they are probabilities but for rounding or a few codes, and so are no points."""
        edges, people = self.scored.edges, self.scored.sums[PEOPLE]
        if self.are_probabilities:
            return False
        is_just_outside = edges.min() >= -_ROUNDING and edges.max() < 1 + _ROUNDING
        is_fraction, is_outside = (edges > 0) & (edges < 1), (edges < 0) | (edges > 1)
        are_few = people[is_outside].sum() <= _FEW_STRAYS * people[is_fraction].sum()
        return bool(is_just_outside or are_few)

    def by_subgroup(self, count: int) -> Floats:
        """Shaped (measure, subgroup), with ROWS as the last measure."""
        sums = [np.bincount(self.subgroups, each, count) for each in self.sums[:OFFSET]]
        return np.array(sums, float)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Bands)
            and np.array_equal(self.subgroups, other.subgroups)
            and np.array_equal(self.edges, other.edges)
            and np.array_equal(self.labels, other.labels)
            # A row that counts 0 is among the ROWS only if its part had someone in that band.
            and np.allclose(
                np.delete(self.sums, ROWS, 0), np.delete(other.sums, ROWS, 0), rtol=1e-10, atol=0
            )
        )


# MERGED from table.rows:
# The rows that travel with a table, for the base metrics that no sums can give.


_BY_ROW = ("subgroups", "labels", "positive", "weights", "counts", "complete")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that have a label, in order of subgroup, for one audit with a metric of the rows."""

    subgroups: Indices
    labels: NDArray[Any]
    positive: NDArray[np.bool_]
    weights: Floats
    weighted: bool
    counts: Indices
    complete: NDArray[np.bool_]
    # By column: which rows have that model's output, and the output in those rows.
    known: Mapping[str, NDArray[np.bool_]]
    outputs: Mapping[str, NDArray[Any]]

    def of(self, model: str) -> "Rows":
        """Those that have this model's output."""
        known = self.known[model]
        return replace(self, **{name: getattr(self, name)[known] for name in _BY_ROW})

    def take(self, kept: NDArray[np.bool_]) -> "Rows":
        """Only these rows, with every model's outputs for them."""
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in _BY_ROW},
            known={model: known[kept] for model, known in self.known.items()},
            outputs={model: self.outputs[model][kept[has]] for model, has in self.known.items()},
        )
