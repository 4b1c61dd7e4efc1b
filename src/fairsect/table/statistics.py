"""The sums that a table holds: the name, the axes and the index constants of each array.

A `Statistic` declares one dense array of sums by subgroup. Adding, rolling up, hashing and saving a
table all work from these declarations, so a new statistic needs only its line here and the code
that fills it. The names and the order of the declarations are part of the file format and hashes.

A row is *complete* if it has every label, prediction and number that the table reads. Incomplete
rows are summed separately, in the PARTIAL statistics, so that a base metric can still use those of
them that have the values which it needs.

Three kinds of data do not fit a dense array, and have a class each:

- `Joint` holds the joint counts of several models' decisions.
- `Rows` holds the rows themselves, for a metric that needs more than sums.
- `Bands` holds the sums by narrow bin of a score, from which calibration, ROC AUC and the decisions
  at any threshold are computed. Most bins of a subgroup are empty, so the storage is sparse.

The code calls those score bins *bands*. They do not depend on the data, so tables can be added. A
band starts at a round decimal, its *edge*, and extends up to the next edge. Bands get narrower
toward 0 and toward 1:

    … 0.0011  0.0012 … 0.099  0.1  0.11 … 0.9  0.901 … 0.99  0.9901 … 1  1.01 … 849  850 …
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices, Mask, factorize_rows, sum_by_bin

# The "measure" axis, which comes first in most statistics: the number of people, Σw and Σw². Each
# index is also the power of the sample weight w that is summed.
MEASURES = range(3)
PEOPLE, WEIGHT, SQUARED_WEIGHT = MEASURES
# Statistics of incomplete rows have a fourth measure, the number of rows. It differs from the
# number of people if a row has a count.
ROWS = 3
# The length of the first axis of a mean's moments: Σwv, Σw²v and Σw²v², for a row's value v.
MOMENTS = 3
# The indices of a label or a prediction in a confusion matrix.
NEGATIVE, POSITIVE, MISSING = range(3)
# In CLUSTER_DISAGREEMENTS, the index after NEGATIVE and POSITIVE is for rows with any label.
ANY_LABEL = 2
# The last axis of CLUSTER_PEOPLE, which counts the clusters that have such a row.
WITH_ANY_ROW, WITH_COMPLETE_ROW, WITH_INCOMPLETE_ROW = range(3)

# With more models, the number of combinations of their decisions would grow with the rows.
MAX_JOINT_MODELS = 8

# The last row of `Bands.sums`: Σw·(score − edge), which gives the mean score within a band.
OFFSET = ROWS + 1

# Scores are clipped to plus or minus this value.
LARGEST_SCORE = 1e40
# The edge of the band for missing scores, which sorts before all the others.
NO_SCORE = -1e41
# Bands stop getting narrower at these distances from 0 and from 1.
FINEST_NEAR_0 = 2e-300
FINEST_NEAR_1 = 2e-15
# An edge's distance from 0 or 1 has one significant digit, and gains another at each of these
# powers of ten. With finer bands, summing them would take over twice as long as a plain audit.
MORE_DIGITS_FROM = (-9, 0)

# Scores count as faulty probabilities if none is further outside 0 to 1 than this…
_ROUNDING_MARGIN = 0.01
# …or if at most this many are outside for every score that is strictly between 0 and 1.
_MAX_STRAY_RATIO = 0.25

# The axes whose lengths depend on the table. See `fairsect.table.design.axis_lengths`.
Axis = Literal["model", "pair", "mean", "score", "subgroup", "class", "level"]


@dataclass(frozen=True)
class Statistic:
    """The declaration of one array of sums.

    Attributes:
        name: The array's key in a saved table.
        axes: The name or the fixed length of each axis. One axis is "subgroup".
        signed: Whether the sums can be negative.
        of_incomplete_rows: Whether the sums are over incomplete rows, which have a separate hash.
    """

    name: str
    axes: tuple[Axis | int, ...]
    signed: bool = False
    of_incomplete_rows: bool = False

    @property
    def by_level(self) -> bool:
        """Whether the sums are over clusters, and so are kept at several levels (see `design`)."""
        return "level" in self.axes

    def shape(self, lengths: Mapping[Axis, int]) -> tuple[int, ...]:
        """Return the array's shape, given the lengths of the named axes."""
        return tuple(axis if isinstance(axis, int) else lengths[axis] for axis in self.axes)

    def by_subgroup(self, values: Floats) -> Floats:
        """Return a view of the array with the subgroup axis first."""
        return np.moveaxis(values, self.axes.index("subgroup"), 0)

    def for_classes(self, values: Floats, classes: Sequence[str], wanted: Sequence[str]) -> Floats:
        """Return the array with its class axis changed from `classes` to `wanted`.

        The last three axes must be (class, label, prediction). A class that is not in `classes`
        gets a confusion matrix in which every known label and prediction is negative.
        """
        if "class" not in self.axes or tuple(classes) == tuple(wanted):
            return values
        unseen = values[..., :1, :, :].copy()
        # Move the positives to the negatives, first for the predictions and then for the labels.
        for view in (unseen, unseen.swapaxes(-2, -1)):
            view[..., NEGATIVE] += view[..., POSITIVE]
            view[..., POSITIVE] = 0
        indices = [classes.index(name) if name in classes else len(classes) for name in wanted]
        return np.concatenate([values, unseen], axis=-3)[..., indices, :, :]


# Every statistic, by name. A table stores only those that its data needs, and the others are zero.
STATISTICS: dict[str, Statistic] = {}


def _declare(
    name: str, *axes: Axis | int, signed: bool = False, partial: bool = False
) -> Statistic:
    statistic = Statistic(name, axes, signed, of_incomplete_rows=partial)
    STATISTICS[name] = statistic
    return statistic


# Sums over the complete rows. A confusion matrix's last two axes are the label and the prediction.
TOTALS = _declare("totals", len(MEASURES), "subgroup")
CONFUSION = _declare("confusion", len(MEASURES), "model", "subgroup", "class", 2, 2)
MEAN_MOMENTS = _declare("moments", MOMENTS, "mean", "subgroup", signed=True)
# The number of incomplete rows, and the number of people that they stand for.
INCOMPLETE = _declare("incomplete", "subgroup", 2)

# Sums over the incomplete rows. Their labels and predictions can also be MISSING.
PARTIAL_TOTALS = _declare("partial_totals", ROWS + 1, "subgroup", partial=True)
PARTIAL_CONFUSION = _declare(
    "partial_confusion", ROWS + 1, "model", "subgroup", "class", 3, 3, partial=True
)
# The last axis separates the rows that have the mean's value from the rows that lack it.
PARTIAL_MEANS = _declare("partial_means", ROWS + 1, "mean", "subgroup", 2, partial=True)
PARTIAL_MOMENTS = _declare(
    "partial_moments", MOMENTS, "mean", "subgroup", signed=True, partial=True
)

# Sums over clusters. In each cluster, y is a ratio's numerator and m is its denominator. A last
# axis of length 4 holds the number of clusters with m > 0, Σm², Σym and Σy².
CLUSTER_PEOPLE = _declare("cluster_people", "level", "subgroup", 3)
# The axis of length 7 follows `fairsect.metrics.rates.CLUSTERED_RATES`.
CLUSTER_RATES = _declare("cluster_rates", "level", "subgroup", "model", "class", 7, 4)
# Here y and m both count the rows on which two models disagree. The axis of length 3 is the label.
CLUSTER_DISAGREEMENTS = _declare("cluster_disagreements", "level", "subgroup", "pair", 3, 4)
CLUSTER_MEANS = _declare("cluster_means", "level", "subgroup", "mean", 4, signed=True)
# Here y is the sum of score − label, for the scores in `Design.calibrated`.
CLUSTER_RESIDUALS = _declare("cluster_residuals", "level", "subgroup", "score", 4, signed=True)


def model_pairs(models: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of models along the "pair" axis. With too many models, there are none."""
    return list(combinations(models, 2)) if len(models) <= MAX_JOINT_MODELS else []


@dataclass(frozen=True, eq=False)
class Joint:
    """A sparse contingency table of subgroup, label and every model's decision.

    Paired comparisons of models, and the bootstrap of their ranking, need these joint counts.

    Attributes:
        codes: Shaped (combination, 2 + models), and sorted. The columns are the subgroup's index,
            the label and each model's decision. A label or decision is 1 for positive, 0 for
            negative and −1 for missing. In a multiclass problem, it is the class's index or −1.
        weights: The total weight of each combination.
    """

    codes: Indices
    weights: Floats

    @classmethod
    def of(cls, codes: Indices, weights: Floats) -> Self:
        """Build from unsorted combinations: sort them, add up duplicates and drop weights of 0."""
        has_weight = weights > 0
        codes, weights = codes[has_weight], weights[has_weight]
        combination_of, first = factorize_rows(codes.T + 1, len(codes))
        return cls(codes[first], sum_by_bin(combination_of, weights, len(first)))

    @classmethod
    def add(cls, parts: Sequence["Joint"]) -> Self:
        """Return the sum of several parts that number their subgroups and classes alike."""
        codes = np.concatenate([part.codes for part in parts])
        return cls.of(codes, np.concatenate([part.weights for part in parts]))

    def within(self, members: Indices) -> "Joint":
        """Return the combinations of these subgroups, whose indices must be in ascending order."""
        start, stop = np.searchsorted(self._subgroups, [members[0], members[-1] + 1])
        selected = start + np.flatnonzero(np.isin(self._subgroups[start:stop], members))
        return Joint(self.codes[selected], self.weights[selected])

    def renumbered(self, subgroups: Indices, classes: Sequence[int]) -> "Joint":
        """Return the counts with subgroup i renumbered `subgroups[i]`, and class j `classes[j]`."""
        # The code −1 selects the last item, so a missing value stays −1.
        outcomes = np.array([*classes, -1])[self.codes[:, 1:]]
        return Joint(np.column_stack([subgroups[self.codes[:, 0]], outcomes]), self.weights)

    @cached_property
    def _subgroups(self) -> Indices:
        """The first column as a contiguous array, which is faster to search."""
        return np.ascontiguousarray(self.codes[:, 0])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Joint)
            and np.array_equal(self.codes, other.codes)
            and np.allclose(self.weights, other.weights, rtol=1e-10, atol=0)
        )


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that have a label, sorted by subgroup, for a metric that needs more than sums.

    A user's function and the exact ROC AUC read them. They are kept for one audit only: saving,
    adding or rolling up a table drops them.

    Attributes:
        subgroups: Each row's subgroup index.
        labels: Each row's label, as it is in the data.
        positive: Whether each row's label is positive.
        weights: Each row's sample weight.
        weighted: Whether the data has sample weights.
        counts: The number of people that each row stands for.
        complete: Whether each row has every value that the table reads.
        known: For each model, a mask of the rows that have its output.
        outputs: For each model, its outputs in those rows only.
    """

    subgroups: Indices
    labels: NDArray[Any]
    positive: Mask
    weights: Floats
    weighted: bool
    counts: Indices
    complete: Mask
    known: Mapping[str, Mask]
    outputs: Mapping[str, NDArray[Any]]

    def of(self, model: str) -> "Rows":
        """Return the rows that have this model's output, which line up with `outputs[model]`."""
        return self._masked(self.known[model])

    def take(self, mask: Mask) -> "Rows":
        """Return only these rows, with every model's outputs for them."""
        return replace(
            self._masked(mask),
            known={model: known[mask] for model, known in self.known.items()},
            outputs={
                model: self.outputs[model][mask[known]] for model, known in self.known.items()
            },
        )

    def _masked(self, mask: Mask) -> "Rows":
        """Apply a mask to every array except `known` and `outputs`."""
        return replace(
            self,
            subgroups=self.subgroups[mask],
            labels=self.labels[mask],
            positive=self.positive[mask],
            weights=self.weights[mask],
            counts=self.counts[mask],
            complete=self.complete[mask],
        )


@dataclass(frozen=True, eq=False)
class Bands:
    """One score's sums for every combination of subgroup, band and label that occurs.

    Such a combination is a cell. The cells are sorted by subgroup, then edge, then label.

    Attributes:
        subgroups: Each cell's subgroup index.
        edges: The lower edge of each cell's band, or NO_SCORE.
        labels: Each cell's label: NEGATIVE, POSITIVE or MISSING.
        sums: Shaped (5, cell). The rows are PEOPLE, WEIGHT, SQUARED_WEIGHT, ROWS and OFFSET.
    """

    subgroups: Indices
    edges: Floats
    labels: Indices
    sums: Floats

    @classmethod
    def of(cls, subgroups: Indices, edges: Floats, labels: Indices, sums: Floats) -> Self:
        """Build from unsorted cells: sort them, add up duplicates and drop cells without people."""
        ranks = np.unique(edges, return_inverse=True)[1]
        cell_of, first = factorize_rows([subgroups, ranks, labels], len(edges))
        if len(first) == len(cell_of):
            sums = sums[:, first]
        else:
            sums = np.stack([sum_by_bin(cell_of, amounts, len(first)) for amounts in sums])
        has_people = sums[PEOPLE] > 0
        kept = first[has_people]
        return cls(subgroups[kept], edges[kept], labels[kept], sums[:, has_people])

    @classmethod
    def add(cls, parts: Sequence["Bands"]) -> Self:
        """Return the sum of several parts that number their subgroups in the same way."""
        return cls.of(
            np.concatenate([part.subgroups for part in parts]),
            np.concatenate([part.edges for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.sums for part in parts], axis=1),
        )

    @property
    def arrays(self) -> tuple[Indices, Floats, Indices, Floats]:
        """The four fields, in the order in which they are hashed."""
        return self.subgroups, self.edges, self.labels, self.sums

    def renumbered(self, subgroups: Indices) -> "Bands":
        """Return the cells with each subgroup index i replaced by `subgroups[i]`, unsorted."""
        return Bands(subgroups[self.subgroups], self.edges, self.labels, self.sums)

    def take(self, cells: Mask | slice) -> "Bands":
        """Return only these cells."""
        return Bands(
            self.subgroups[cells], self.edges[cells], self.labels[cells], self.sums[:, cells]
        )

    def within(self, members: Indices) -> "Bands":
        """Return one stratum's cells, with the subgroups renumbered by their index in `members`."""
        start, stop = np.searchsorted(self.subgroups, [members[0], members[-1] + 1])
        cells = self.take(slice(start, stop))
        return Bands(
            np.searchsorted(members, cells.subgroups), cells.edges, cells.labels, cells.sums
        )

    def by_subgroup(self, count: int) -> Floats:
        """Return the totals of `count` subgroups, shaped (measure, subgroup), with ROWS last."""
        sums = [np.bincount(self.subgroups, amounts, count) for amounts in self.sums[:OFFSET]]
        return np.array(sums, float)

    @property
    def has_score(self) -> Mask:
        """A mask of the cells whose score is not missing."""
        return self.edges > NO_SCORE

    @cached_property
    def scored(self) -> "Bands":
        """The cells that have a score."""
        return self.take(self.has_score)

    @cached_property
    def labelled(self) -> "Bands":
        """The cells that have both a score and a label."""
        return self.scored.take(self.scored.labels != MISSING)

    @cached_property
    def are_probabilities(self) -> bool:
        """Whether every score is from 0 to 1."""
        edges, offsets = self.scored.edges, self.scored.sums[OFFSET]
        return not ((edges < 0) | (edges > 1) | ((edges == 1) & (offsets > 0))).any()

    @cached_property
    def are_stray_probabilities(self) -> bool:
        """Whether the scores look like probabilities, but some are outside 0 to 1.

        The usual causes are rounding, and codes such as −999 for a missing score. Such a column
        should be repaired, and not audited as points on another scale.
        """
        if self.are_probabilities:
            return False
        edges, people = self.scored.edges, self.scored.sums[PEOPLE]
        if edges.min() >= -_ROUNDING_MARGIN and edges.max() < 1 + _ROUNDING_MARGIN:
            return True
        inside = people[(edges > 0) & (edges < 1)].sum()
        outside = people[(edges < 0) | (edges > 1)].sum()
        return bool(outside <= _MAX_STRAY_RATIO * inside)

    def __eq__(self, other: object) -> bool:
        # ROWS is ignored. A row with a count of 0 is included in ROWS only if the part of the data
        # that it was read with has people in the same cell.
        return (
            isinstance(other, Bands)
            and np.array_equal(self.subgroups, other.subgroups)
            and np.array_equal(self.edges, other.edges)
            and np.array_equal(self.labels, other.labels)
            and np.allclose(
                np.delete(self.sums, ROWS, 0), np.delete(other.sums, ROWS, 0), rtol=1e-10, atol=0
            )
        )


def band_widths(edges: Floats) -> Floats:
    """Return the width of the band that starts at each edge.

    The width follows from the order of magnitude of the edge's distance from 0, or from 1 for an
    edge in [0.5, 1). For example, the bands at 0.11, 0.901 and 849 have widths 0.01, 0.001 and 1.
    """
    distinct, inverse = np.unique(edges, return_inverse=True)
    near_one = (distinct >= 0.5) & (distinct < 1)
    signed_distance = np.where(near_one, np.minimum(distinct - 1, -FINEST_NEAR_1), distinct)
    # Step slightly into the band, so that a distance of exactly a power of ten gets the order of
    # magnitude of the band's scores. Near 1 the step is larger, since floats are coarse there.
    distance = np.abs(signed_distance) * (1 + 0.0001 * np.sign(signed_distance) - 0.05 * near_one)
    powers = np.floor(np.log10(np.maximum(distance, FINEST_NEAR_0)))
    extra_digits = np.searchsorted(MORE_DIGITS_FROM, powers, "right")
    widths: Floats = 10.0 ** (powers - extra_digits)
    return widths[inverse]
