"""Sums by narrow bin of a score, from which calibration, ROC AUC and thresholds are computed.

The code calls these score bins *bands*. They do not depend on the data, so tables can be added. A
band starts at a round decimal, its *edge*, and extends up to the next edge. Bands get narrower
toward 0 and toward 1:

    … 0.0011  0.0012 … 0.099  0.1  0.11 … 0.9  0.901 … 0.99  0.9901 … 1  1.01 … 849  850 …

Most combinations of subgroup and band are empty, so `Bands` is a sparse list of cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices, factorize_rows, sum_by_bin
from fairsect.table.statistics import MISSING, PEOPLE, ROWS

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

    def take(self, cells: NDArray[np.bool_] | slice) -> "Bands":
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
    def has_score(self) -> NDArray[np.bool_]:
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
