"""The rules that turn a raw value into a level of an attribute.

A *level* is one category of an attribute, such as "Female". Many raw values may stand for it:

1. **Folding.** Spellings that differ only in surrounding spaces, Unicode form, letter case or the
   way a program wrote them ("1" and "1.0") are one value. `keep_case` keeps letter case apart.
2. **Unknown values.** A value that `unknown` names becomes the missing value, None.
3. **Renaming.** `map` gives values new names, and values with the same new name become one level.
4. **Display.** A level is shown in its commonest spelling.

`LevelRules` owns these steps. Audits, filters, clusters, saved tables, hiring, explanations and
training all ask it, so that they cannot disagree about who is in which subgroup.

    rules = LevelRules.from_options(("sex",), unknown=["sex=9"], mappings=["sex:1=Male"])
    rules.rename("sex", "1.0")  # "Male"
    rules.rename("sex", "9")  # None
    rules.same("MALE", " male")  # True

A level such as "Prefer not to say" stays a level unless `unknown` names it. `is_unknown` recognises
such phrases for the reports, which treat that level with more caution.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Indices, Key, factorize, factorize_rows
from fairsect._core.text import (
    SPACES,
    as_text,
    as_tuple,
    fold,
    lookalike_form,
    matching_positions,
    natural_order,
    quote,
    split_renaming,
    suggestion,
)

# The usual ways of writing "not known". The pattern leaves out "NA" and "None", which may be real
# values: North America, or no disability.
_UNKNOWN_PATTERN = re.compile(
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
# Markers that often mean a missing value, as NA does in R, but that may also be real codes.
_AMBIGUOUS_MARKERS = ("na", "n.a.", "n.a", "#na", "-", "--")


class Rename(NamedTuple):
    """One value of the option `unknown` or `map`.

    Attributes:
        option: "unknown" or "map".
        text: The value as the user wrote it, such as "sex:1=Male".
        attribute: The attribute that it applies to, or None for every attribute.
        old: The raw value.
        new: The new name, or None for the missing value.
    """

    option: str
    text: str
    attribute: str | None
    old: str
    new: str | None

    def __str__(self) -> str:
        return f"{option_name(self.option)} {quote(self.text)}"


class RenameMatch(NamedTuple):
    """A record that a `Rename` applied to some value of an attribute."""

    rename: Rename
    attribute: str


@dataclass(frozen=True)
class LevelRules:
    """How raw values become levels: folding, unknown values and renaming.

    All the renames apply at once, so two values can swap names. A value is missing if `unknown`
    names it by either its old or its new name.
    """

    attributes: tuple[str, ...] = ()
    renames: tuple[Rename, ...] = ()
    keep_case: bool = False

    @classmethod
    def from_options(
        cls,
        attributes: tuple[str, ...],
        *,
        unknown: Iterable[str] = (),
        mappings: Iterable[str] = (),
        keep_case: bool = False,
    ) -> Self:
        """Build the rules from the options' texts, refusing two new names for one value."""
        renames = [parse_unknown(text, attributes) for text in unknown]
        first_mappings: dict[tuple[str | None, str], Rename] = {}
        for text in mappings:
            rename = parse_mapping(text, attributes)
            value = rename.attribute, fold(rename.old, keep_case=keep_case)
            first = first_mappings.setdefault(value, rename)
            if first.new != rename.new:
                raise FairsectError(
                    f"{first} and {quote(rename.text)} give one value two names.", "keep one."
                )
            renames.append(rename)
        return cls(attributes, tuple(renames), keep_case)

    def fold(self, value: str) -> str:
        """The canonical form that all the spellings of a value share."""
        return fold(value, keep_case=self.keep_case)

    def fold_key(self, key: Key) -> Key:
        """A subgroup's key with every value folded. A missing value stays None."""
        return tuple(self.fold(value) if value else value for value in key)

    def same(self, first: str, second: str) -> bool:
        """Whether two texts are spellings of one value."""
        return self.fold(first) == self.fold(second)

    def lookalike_form(self, value: str) -> str:
        """A coarser form than `fold`, which "high risk" and "high_risk." share.

        An audit uses it only to warn of likely typing mistakes. A hiring audit also merges the
        spellings of a category outside EEO-1 by it.
        """
        return lookalike_form(value, keep_case=self.keep_case)

    def display_spellings(self, counts: Mapping[str, float]) -> dict[str, str]:
        """Map each spelling to the commonest spelling of its value. Ties go to the first sorted."""
        commonest: dict[str, str] = {}
        display = {}
        for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
            display[spelling] = commonest.setdefault(self.fold(spelling), spelling)
        return display

    def distinct_keys(
        self, keys: Sequence[Key], spellings: Sequence[Mapping[str, float]]
    ) -> tuple[Indices, tuple[Key, ...]]:
        """Merge the keys that are spellings of one subgroup.

        Args:
            keys: Subgroup keys, after any renaming.
            spellings: For each attribute, the number of people with each spelling.

        Returns:
            The index of each given key among the distinct keys, and the distinct keys, which are
            in their display spellings and in natural order.
        """
        ranks = np.empty((len(keys), len(spellings)), np.intp)
        levels_by_attribute = []
        for position, counts in enumerate(spellings):
            display = self.display_spellings(counts)
            codes, values = factorize([key[position] for key in keys])
            shown = [display[value] if value else value for value in values]
            levels = sorted(set(shown), key=natural_order)
            rank_of = {level: rank for rank, level in enumerate(levels)}
            ranks[:, position] = np.array([rank_of[value] for value in shown], np.intp)[codes]
            levels_by_attribute.append(levels)
        indices, first_rows = factorize_rows(ranks.T, len(keys))
        distinct = tuple(
            tuple(levels[rank] for levels, rank in zip(levels_by_attribute, row, strict=True))
            for row in ranks[first_rows].tolist()
        )
        return indices, distinct

    def rename(self, attribute: str, value: str | None) -> str | None:
        """A raw value's name after `map` and `unknown`. None is the missing value."""
        if value is None:
            return None
        if any(rename.new is None for rename in self._renames_of(attribute, value)):
            return None
        return self._mapped(attribute, value)

    def rename_keys(self, keys: Sequence[Key]) -> list[Key]:
        """Apply `rename` to every value of these subgroup keys."""
        if not self.renames:
            return list(keys)
        rename = cache(self.rename)
        return [tuple(map(rename, self.attributes, key)) for key in keys]

    def raw_values(self, attribute: str, name: str) -> list[str]:
        """The raw values that a name stands for, which is the inverse of `rename`.

        With "sex:1=Male", the name "Male" stands for the raw values "1" and "Male". If "Male" is
        itself renamed as well, the name stands for "1" alone.
        """
        mappings = [r for r in self.renames if r.new and r.attribute == attribute]
        raw = [mapping.old for mapping in mappings if self.same(mapping.new or "", name)]
        is_renamed = any(self.same(mapping.old, name) for mapping in mappings)
        return raw if raw and is_renamed else [*raw, name]

    def unknown_values(self, attribute: str) -> list[str]:
        """The values that the user has named as missing in this attribute."""
        return [r.old for r in self.renames if r.new is None and r.attribute in (attribute, None)]

    def matches(self, attribute: str, values: Iterable[str]) -> set[RenameMatch]:
        """The renames that apply to at least one of these raw values."""
        return {
            RenameMatch(rename, attribute)
            for value in values
            for rename in self._renames_of(attribute, value)
        }

    def _renames_of(self, attribute: str, value: str) -> list[Rename]:
        """The renames that name this raw value, and those that make its new name missing."""
        by_old_name = self._by_old_value.get((attribute, self.fold(value)), [])
        new_name = self._mapped(attribute, value)
        by_new_name = self._by_old_value.get((attribute, self.fold(new_name)), [])
        return [*by_old_name, *(rename for rename in by_new_name if rename.new is None)]

    def _mapped(self, attribute: str, value: str) -> str:
        return self._new_names.get((attribute, self.fold(value)), value)

    @cached_property
    def _by_old_value(self) -> dict[tuple[str, str], list[Rename]]:
        """The renames, by attribute and folded old value."""
        renames = defaultdict(list)
        for rename in self.renames:
            for attribute in as_tuple(rename.attribute) or self.attributes:
                renames[attribute, self.fold(rename.old)].append(rename)
        return renames

    @cached_property
    def _new_names(self) -> dict[tuple[str | None, str], str]:
        """The new names, by attribute and folded value. Other spellings of a new name take it."""
        mappings = [(r.attribute, r.old, r.new) for r in self.renames if r.new]
        by_new = {(attribute, self.fold(new)): new for attribute, _, new in mappings}
        by_old = {(attribute, self.fold(old)): new for attribute, old, new in mappings}
        return by_new | by_old


# The rules of an audit with no options. Training and explanations have no such options.
DEFAULT_RULES = LevelRules()
CASE_SENSITIVE_RULES = LevelRules(keep_case=True)


@lru_cache(maxsize=4096)
def is_unknown(value: str | None) -> bool:
    """Whether a value is missing, or is a usual phrase for that, such as "Prefer not to say"."""
    return value is None or bool(_UNKNOWN_PATTERN.fullmatch(fold(value).replace("_", " ")))


def may_be_unknown(value: str | None) -> bool:
    """Whether a value is unknown, or is an ambiguous marker such as "NA" or "-"."""
    return is_unknown(value) or fold(value or "") in _AMBIGUOUS_MARKERS


def parse_unknown(text: str, attributes: Sequence[str]) -> Rename:
    """Parse "COL=VALUE". Text that starts with no attribute's name, like "<=50K", is a value."""
    attribute, value = split_at_attribute(text, "=", attributes) or (None, text)
    return Rename("unknown", text, attribute, _required_value(value, "unknown", text), None)


def parse_mapping(text: str, attributes: Sequence[str]) -> Rename:
    """Parse "COL:OLD=NEW". An empty new name is the missing value."""
    column_and_old, new = split_renaming(text)
    parts = split_at_attribute(column_and_old, ":", attributes)
    if parts is None:
        raise not_an_attribute_error("map", text.partition(":")[0], attributes)
    attribute, old = parts
    return Rename("map", text, attribute, _required_value(old, "map", text), as_text(new))


def split_at_attribute(
    text: str, separator: str, attributes: Sequence[str]
) -> tuple[str, str] | None:
    """Split text into an attribute and the rest, or return None if it starts with no attribute.

    Both a name and a value may contain the separator, so the longest name is tried first.
    """
    positions = [index for index, character in enumerate(text) if character == separator]
    for position in reversed(positions):
        if indices := matching_positions(text[:position].strip(SPACES), attributes):
            return attributes[indices[0]], text[position + 1 :]
    return None


def not_an_attribute_error(option: str, column: str, attributes: Sequence[str]) -> FairsectError:
    """The error for `unknown` or `map` on a column that is neither sensitive nor a control."""
    return FairsectError(
        f"{option_name(option)} names {quote(column)}, which is not an attribute of this audit.",
        suggestion(column, attributes),
    )


def _required_value(value: str, option: str, text: str) -> str:
    cleaned = as_text(value)
    if not cleaned:
        raise FairsectError(
            f"{option_name(option)} {quote(text)} names no value.",
            "name one that the column holds. An empty cell is always missing.",
        )
    return cleaned
