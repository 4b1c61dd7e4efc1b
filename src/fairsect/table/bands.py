"""The statistics that a table of sums holds. Each is declared once, here.

A row is *complete* if it has every label, prediction and number that the table reads. The others
are summed apart, so that each base metric can take those of them that hold what it needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices, combine, totals
from fairsect.table.statistics import MISSING, PEOPLE, ROWS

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
