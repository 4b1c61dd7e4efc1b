"""Subgroups: the observed combinations of some attributes' values."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_ordered_tuple, as_text, as_tuple, find, fold, matching

H = TypeVar("H", bound=Hashable)
Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Key = tuple[str | None, ...]
NamedKey = dict[str, str | None]

_KEPT_PARTITIONS = 16
# Not NA or None, which may be North America and no disability.
_NOT_KNOWN = re.compile(
    r"[(<\[]?(?:\?|\.|\\n|null|nan|#?n/a|<na>|#(?:value|ref|null|num|div/0)!"
    r"|missing|blank|unknown|unspecified|undisclosed|refused"
    r"|undeclared|unanswered|unidentified|unreported|no (?:answer|response)|opt(?:ed)?[ -]out"
    r"|(?:(?:information|race|sex|gender|ethnicity) )?not (?:known|stated|specified|disclosed"
    r"|provided|reported|recorded|available|answered|declared|given|(?:self.)?identified)\b.*"
    r"|unknown ?(?:/|or) ?(?:declined?|not)\b.*"
    r"|(?:i(?:.d| would)? |would )?(?:decline[ds]?|(?:prefer(?:s|red)?|choo?ses?|rather) not"
    r"|do(?:es)?(?: not|n.t) (?:wish|want)|refused? to"
    r"|did(?: not|n.t) (?:wish|answer|disclose|respond|say|specify|provide|(?:self.)?identify))"
    r"\b.*)[)>\]]?"
)


def factorize(values: Sequence[H]) -> tuple[Indices, list[H]]:
    """A code for each value, and the distinct values in order of first appearance."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), list(codes)


def combine(columns: Iterable[Indices], length: int) -> tuple[Indices, Indices]:
    """A code for each row of these codes, in the rows' sorted order, and one row with each."""
    codes, span = np.zeros(length, np.intp), 1
    for column in columns:
        levels = int(column.max(initial=0)) + 1
        if span * levels >= 2**62:
            codes, span = np.unique(codes, return_inverse=True)[1], length
        codes, span = codes * levels + column, span * levels
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return codes, first


def totals(bins: Indices, amounts: Floats, size: int) -> Floats:
    """Amounts added up by bin, from the smallest, so that their order cannot change a digit."""
    order = np.argsort(amounts)
    return np.bincount(bins[order], amounts[order], size).astype(np.float64, copy=False)


@lru_cache(maxsize=4096)
def is_unknown(value: str | None) -> bool:
    """Whether an attribute's value is missing, or says in the usual words that it is not known."""
    return value is None or bool(_NOT_KNOWN.fullmatch(fold(value).replace("_", " ")))


def may_be_unknown(value: str | None) -> bool:
    """Whether it is unknown, or else a mark such as R's NA, which may also be a real code."""
    return is_unknown(value) or fold(value or "") in ("na", "n.a.", "n.a", "#na", "-", "--")


def describe(key: Iterable[str | None]) -> str:
    """A key's values for people to read. One that could be misread is in quotes."""

    def shown(value: str | None) -> str:
        if value is None:
            return "(missing)"
        return f'"{value}"' if " / " in value or value == "(missing)" else value

    return " / ".join(map(shown, key))


@dataclass(frozen=True)
class Subgroups:
    """One key for each subgroup, with a value for each attribute. None is the missing value."""

    attributes: tuple[str, ...]
    keys: tuple[Key, ...]

    @classmethod
    def from_keys(cls, keys: Iterable[object], attributes: Sequence[str] | None = None) -> Self:
        """Read keys given as single values, tuples, or mappings from attribute to value."""
        names = None if attributes is None else as_ordered_tuple(attributes, "attributes")
        rows = []
        for key in as_ordered_tuple(keys, "keys"):
            if isinstance(key, Mapping):
                names = names or tuple(key)
                key = [key[name] for name in names if name in key]
            rows.append(tuple(map(as_text, (None,) if key is None else as_tuple(key))))
        names = names or tuple(str(position) for position in range(len(rows[0]) if rows else 0))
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
        """The keys as small integers, shaped (subgroup, attribute)."""
        codes = np.empty((len(self), len(self.attributes)), np.intp)
        for position, values in enumerate(zip(*self.keys, strict=True)):
            codes[:, position] = factorize(values)[0]
        return codes

    def position(self, attribute: str) -> int:
        return find(attribute, self.attributes, "sensitive attribute")

    def named(self, index: int, positions: Iterable[int] | None = None) -> NamedKey:
        """One subgroup's key by attribute, or only the part of it at `positions`."""
        if positions is None:
            return dict(zip(self.attributes, self.keys[index], strict=True))
        return {self.attributes[position]: self.keys[index][position] for position in positions}

    def take(self, indices: Iterable[int]) -> "Subgroups":
        keys = tuple(self.keys[index] for index in indices)
        return self if keys == self.keys else Subgroups(self.attributes, keys)

    def partition(self, positions: Iterable[int]) -> tuple[Indices, Indices]:
        """Group by the attributes at `positions`: each subgroup's group, and a member of each."""
        positions = tuple(positions)
        if (found := self._partitions.get(positions)) is None:
            found = combine([self.codes[:, position] for position in positions], len(self))
            if len(self._partitions) < _KEPT_PARTITIONS:
                self._partitions[positions] = found
        return found

    @cached_property
    def _partitions(self) -> dict[tuple[int, ...], tuple[Indices, Indices]]:
        """Every metric and draw asks for the same ones."""
        return {}

    def where(self, values: Mapping[str, str | None]) -> NDArray[np.bool_]:
        """Which subgroups have all these values."""
        selected = np.ones(len(self), bool)
        for attribute, value in values.items():
            position = self.position(attribute)
            found = matching(value or "", self._levels(position))
            selected &= np.isin(self.codes[:, position], found)
        return selected

    def require(self, values: Mapping[str, str | None]) -> None:
        """Refuse a value that no subgroup has, which is most likely a typing mistake."""
        for attribute, value in values.items():
            levels = self._levels(self.position(attribute))
            find(value or "", levels, f"subgroup whose {attribute} is")

    def _levels(self, position: int) -> list[str]:
        """One attribute's values in the order of their codes, the missing one as empty."""
        return list(dict.fromkeys(key[position] or "" for key in self.keys))
