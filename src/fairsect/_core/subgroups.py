"""Subgroups and their keys, with the integer coding that grouping relies on.

A *subgroup* is an observed combination of the values of some attributes, and its *key* is the tuple
of those values, such as ("Female", "Asian"). `Subgroups` holds the keys in a fixed order, which is
the order of the subgroup axis in every array of sums or rates.

The module also turns values into integer codes, sums by code, and writes a key as text.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.text import (
    as_ordered_tuple,
    as_text,
    as_tuple,
    find_position,
    matching_positions,
)

H = TypeVar("H", bound=Hashable)
Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
# A subgroup's value for each attribute, by position or by the attribute's name.
Key = tuple[str | None, ...]
NamedKey = dict[str, str | None]

_MAX_CACHED_PARTITIONS = 16


def factorize(values: Sequence[H]) -> tuple[Indices, list[H]]:
    """Return an integer code for each value, and the distinct values in order of appearance."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), list(codes)


def factorize_rows(columns: Iterable[Indices], length: int) -> tuple[Indices, Indices]:
    """Give each distinct row of some integer columns a single integer code.

    Args:
        columns: Arrays of non-negative codes, each shaped (length,).
        length: The number of rows.

    Returns:
        The code of each row, shaped (length,), and the index of the first row with each code.
        The codes are consecutive, and follow the lexicographic order of the rows.
    """
    # A row is read as the digits of a mixed-radix number, which is always below `bound`.
    codes = np.zeros(length, np.intp)
    bound = 1
    for column in columns:
        levels = int(column.max(initial=0)) + 1
        if bound * levels >= 2**62:
            # Renumber the rows consecutively, so that the next digit cannot overflow.
            _, codes = np.unique(codes, return_inverse=True)
            bound = length
        codes = codes * levels + column
        bound *= levels
    _, first_rows, codes = np.unique(codes, return_index=True, return_inverse=True)
    return codes, first_rows


def sum_by_bin(bins: Indices, amounts: Floats, size: int) -> Floats:
    """Sum `amounts` by their codes in `bins`, giving an array shaped (size,).

    The amounts are added in ascending order, so that the order of the rows cannot change a digit.
    """
    order = np.argsort(amounts)
    return np.bincount(bins[order], amounts[order], size).astype(np.float64, copy=False)


def describe(key: Iterable[str | None]) -> str:
    """Write a key for display, as in "Female / (missing)". Ambiguous values are quoted."""
    texts = []
    for value in key:
        if value is None:
            texts.append("(missing)")
        elif " / " in value or value == "(missing)":
            texts.append(f'"{value}"')
        else:
            texts.append(value)
    return " / ".join(texts)


@dataclass(frozen=True)
class Subgroups:
    """An ordered collection of subgroups.

    Attributes:
        attributes: The names of the attributes that define the subgroups.
        keys: For each subgroup, a tuple with one value per attribute. None is the missing value.
    """

    attributes: tuple[str, ...]
    keys: tuple[Key, ...]

    @classmethod
    def from_keys(cls, keys: Iterable[object], attributes: Sequence[str] | None = None) -> Self:
        """Build subgroups from keys that are single values, tuples or mappings.

        Without `attributes`, the names come from the first mapping, or else are "0", "1" and so on.
        """
        names = None if attributes is None else as_ordered_tuple(attributes, "attributes")
        rows = []
        for key in as_ordered_tuple(keys, "keys"):
            if isinstance(key, Mapping):
                names = names or tuple(key)
                key = [key[name] for name in names if name in key]
            values = (None,) if key is None else as_tuple(key)
            rows.append(tuple(map(as_text, values)))
        if not names:
            width = len(rows[0]) if rows else 0
            names = tuple(str(position) for position in range(width))
        if any(len(row) != len(names) for row in rows):
            raise FairsectError(
                "the keys do not all have the same attributes.",
                "give each key one value for each attribute.",
            )
        return cls(names, tuple(rows))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def codes(self) -> Indices:
        """The keys as integer codes, shaped (subgroup, attribute)."""
        codes = np.empty((len(self), len(self.attributes)), np.intp)
        for position, values in enumerate(zip(*self.keys, strict=True)):
            codes[:, position] = factorize(values)[0]
        return codes

    def position(self, attribute: str) -> int:
        """Return the position of an attribute, or raise an error if there is no such attribute."""
        return find_position(attribute, self.attributes, "sensitive attribute")

    def named(self, index: int, positions: Iterable[int] | None = None) -> NamedKey:
        """Return a subgroup's key as a dict, optionally for the attributes at `positions` only."""
        if positions is None:
            return dict(zip(self.attributes, self.keys[index], strict=True))
        return {self.attributes[position]: self.keys[index][position] for position in positions}

    def take(self, indices: Iterable[int]) -> "Subgroups":
        """Return the subgroups at `indices`. Taking all of them in order keeps the caches."""
        keys = tuple(self.keys[index] for index in indices)
        return self if keys == self.keys else Subgroups(self.attributes, keys)

    def partition(self, positions: Iterable[int]) -> tuple[Indices, Indices]:
        """Group the subgroups by their values of the attributes at `positions`.

        Returns:
            The group of each subgroup, shaped (subgroup,), and the index of the first subgroup in
            each group, shaped (group,).
        """
        positions = tuple(positions)
        partition = self._partitions.get(positions)
        if partition is None:
            partition = factorize_rows(
                [self.codes[:, position] for position in positions], len(self)
            )
            if len(self._partitions) < _MAX_CACHED_PARTITIONS:
                self._partitions[positions] = partition
        return partition

    @cached_property
    def _partitions(self) -> dict[tuple[int, ...], tuple[Indices, Indices]]:
        """The cache of `partition`, since every metric and simulation needs the same partitions."""
        return {}

    def where(self, values: Mapping[str, str | None]) -> Mask:
        """Return a mask of the subgroups that have all these attribute values, in any spelling."""
        selected = np.ones(len(self), bool)
        for attribute, value in values.items():
            position = self.position(attribute)
            wanted_codes = matching_positions(value or "", self._levels(position))
            selected &= np.isin(self.codes[:, position], wanted_codes)
        return selected

    def require(self, values: Mapping[str, str | None]) -> None:
        """Raise an error if no subgroup has one of these values, which is probably a typo."""
        for attribute, value in values.items():
            levels = self._levels(self.position(attribute))
            find_position(value or "", levels, f"subgroup whose {attribute} is")

    def _levels(self, position: int) -> list[str]:
        """Return an attribute's values in the order of their codes, with "" for a missing value."""
        return list(dict.fromkeys(key[position] or "" for key in self.keys))
