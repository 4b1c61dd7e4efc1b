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
