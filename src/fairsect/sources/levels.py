"""New names for the attributes' values: those of --map, and the missing value for --unknown."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

from fairsect._core.dates import looks_like_date
from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import Key, Subgroups
from fairsect._core.text import (
    SPACES,
    as_text,
    as_tuple,
    counted,
    fold,
    listing,
    matching,
    natural_order,
    quote,
    split_renaming,
    suggestion,
)
from fairsect.sources.outcomes import number_in
from fairsect.table.design import Design
from fairsect.table.sums import Table, merge

# How many renamed values a note lists.
MOST_LISTED = 20


class Rename(NamedTuple):
    """One value of --unknown or --map."""

    option: str
    # As the user wrote it.
    text: str
    # None for every attribute.
    attribute: str | None
    old: str
    # None is the missing value.
    new: str | None

    def __str__(self) -> str:
        return f"{option_name(self.option)} {quote(self.text)}"


class Match(NamedTuple):
    """An attribute that holds the value of a `Rename`."""

    rename: Rename
    attribute: str


@dataclass(frozen=True)
class Renaming:
    """All the renames, which apply at once. A value is missing if either name of it is unknown."""

    attributes: tuple[str, ...] = ()
    renames: tuple[Rename, ...] = ()
    keep_case: bool = False

    @classmethod
    def read(
        cls,
        attributes: tuple[str, ...],
        *,
        unknown: Iterable[str] = (),
        mappings: Iterable[str] = (),
        keep_case: bool = False,
    ) -> Self:
        renames = [_read_unknown(text, attributes) for text in unknown]
        new_names: dict[tuple[str | None, str], Rename] = {}
        for rename in (_read_mapping(text, attributes) for text in mappings):
            value = rename.attribute, fold(rename.old, keep_case=keep_case)
            if (first := new_names.setdefault(value, rename)).new != rename.new:
                raise FairsectError(
                    f"{first} and {quote(rename.text)} give one value two names.", "keep one."
                )
            renames.append(rename)
        return cls(attributes, tuple(renames), keep_case)

    def unknown_in(self, attribute: str) -> list[Rename]:
        return [r for r in self.renames if r.new is None and r.attribute in (attribute, None)]

    def name(self, attribute: str, value: str | None) -> str | None:
        """What a value is called from now on. None is the missing value."""
        if value is None or any(rename.new is None for rename in self._applying(attribute, value)):
            return None
        return self._mapped(attribute, value)

    def keys(self, keys: Sequence[Key]) -> list[Key]:
        if not self.renames:
            return list(keys)
        name = cache(self.name)
        return [tuple(map(name, self.attributes, key)) for key in keys]

    def old_names(self, attribute: str, value: str) -> list[str]:
        """The values as read that `value` stands for. As a new name, it hides an old one."""
        mappings = [r for r in self.renames if r.new and r.attribute == attribute]
        wanted = self._fold(value)
        olds = [rename.old for rename in mappings if self._fold(rename.new or "") == wanted]
        is_renamed = any(self._fold(rename.old) == wanted for rename in mappings)
        return olds if olds and is_renamed else [*olds, value]

    def matches(self, attribute: str, values: Iterable[str]) -> set[Match]:
        """The renames that apply to some of these values."""
        return {Match(r, attribute) for value in values for r in self._applying(attribute, value)}

    def unmatched(self, matches: Collection[Match]) -> list[Rename]:
        """The renames that found no value. It refuses those that cannot have been meant."""
        unmatched = []
        for rename in self.renames:
            holders = [name for name in self.attributes if Match(rename, name) in matches]
            if len(holders) > 1 and number_in(rename.old) is not None:
                choices = (option_with("unknown", f"{name}={rename.old}") for name in holders)
                raise FairsectError(
                    f"{rename} is a value of several attributes, {listing(holders)}, and may mean "
                    "something else in each.",
                    f"say where it means not known: {' or '.join(choices)}.",
                )
            if holders:
                continue
            column, equals, _ = rename.old.partition("=")
            if rename.attribute is None and equals and column.strip("<>"):
                raise _no_such_attribute(rename.option, column, self.attributes)
            unmatched.append(rename)
        return unmatched

    def _applying(self, attribute: str, value: str) -> list[Rename]:
        by_old, by_new = (
            self._by_old_name.get((attribute, self._fold(name)), [])
            for name in (value, self._mapped(attribute, value))
        )
        return [*by_old, *(rename for rename in by_new if rename.new is None)]

    def _mapped(self, attribute: str, value: str) -> str:
        return self._new_names.get((attribute, self._fold(value)), value)

    @cached_property
    def _by_old_name(self) -> dict[tuple[str, str], list[Rename]]:
        found = defaultdict(list)
        for rename in self.renames:
            for attribute in as_tuple(rename.attribute) or self.attributes:
                found[attribute, self._fold(rename.old)].append(rename)
        return found

    @cached_property
    def _new_names(self) -> dict[tuple[str | None, str], str]:
        """A value that is another spelling of a new name takes that name too."""
        mappings = [(r.attribute, r.old, r.new) for r in self.renames if r.new]
        respelled = {(attribute, self._fold(new)): new for attribute, _, new in mappings}
        return respelled | {(attribute, self._fold(old)): new for attribute, old, new in mappings}

    def _fold(self, value: str) -> str:
        return fold(value, keep_case=self.keep_case)


def _read_unknown(text: str, attributes: Sequence[str]) -> Rename:
    """Text that starts with no attribute's name is a bare value, as `<=50K` is."""
    attribute, value = _split_at_attribute(text, "=", attributes) or (None, text)
    return Rename("unknown", text, attribute, _value(value, "unknown", text), None)


def _read_mapping(text: str, attributes: Sequence[str]) -> Rename:
    column_and_old, new = split_renaming(text)
    found = _split_at_attribute(column_and_old, ":", attributes)
    if found is None:
        raise _no_such_attribute("map", text.partition(":")[0], attributes)
    attribute, old = found
    return Rename("map", text, attribute, _value(old, "map", text), as_text(new))


def _split_at_attribute(text: str, mark: str, attributes: Sequence[str]) -> tuple[str, str] | None:
    """An attribute and the text after its `mark`. A name and a value may both hold the mark."""
    for place in reversed([place for place, character in enumerate(text) if character == mark]):
        if found := matching(text[:place].strip(SPACES), attributes):
            return attributes[found[0]], text[place + 1 :]
    return None


def _value(value: str, option: str, text: str) -> str:
    if not (cleaned := as_text(value)):
        raise FairsectError(
            f"{option_name(option)} {quote(text)} names no value.",
            "name one that the column holds. An empty cell is always missing.",
        )
    return cleaned


def _no_such_attribute(option: str, column: str, attributes: Sequence[str]) -> FairsectError:
    return FairsectError(
        f"{option_name(option)} names {quote(column)}, which is not an attribute of this audit.",
        suggestion(column, attributes),
    )


def renamed(table: Table, renaming: Renaming, matched: Iterable[Match] = ()) -> Table:
    """The table with the new names. `matched` are those that the filters found in the rows."""
    if not renaming.renames:
        return table
    intake, matches = table.intake, set(matched)
    spellings, notes = {}, list[str]()
    for attribute, people in intake.spellings.items():
        matches |= renaming.matches(attribute, people)
        names = {value: renaming.name(attribute, value) for value in people}
        _check_clusters_allow(table.design, attribute, names, table.subgroups)
        spellings[attribute] = Counter[str]()
        for value, name in names.items():
            if name is not None:
                spellings[attribute][name] += people[value]
        notes += _renaming_note(attribute, names)
    unmatched = renaming.unmatched(matches)
    for rename in (rename for rename in unmatched if rename.new):
        _check_not_in_a_band(rename, table.design)
    notes += _bare_number_notes(renaming, matches)
    options = dict(intake.options)
    for option in ("unknown", "map"):
        if absent := [rename.text for rename in unmatched if rename.option == option]:
            rows = counted(intake.rows, "row")
            notes.append(f"--{option} {listing(absent, MOST_LISTED)} matched none of {rows}.")
        texts = (rename.text for rename in renaming.renames if rename.option == option)
        options[option] = tuple(sorted({*as_tuple(options.get(option)), *texts}))
    intake = replace(intake, spellings=spellings, options=options, notes=(*intake.notes, *notes))
    subgroups = Subgroups(table.design.attributes, tuple(renaming.keys(table.subgroups.keys)))
    return merge([replace(table, subgroups=subgroups, intake=intake)])


def renamed_further(table: Table, unknown: Sequence[str], mappings: Sequence[str]) -> Table:
    """A saved table, with those of these renames that it was not read with."""
    design, recorded = table.design, table.intake.options
    folded = cache(partial(fold, keep_case=design.keep_case))

    def same(first: str, second: str) -> bool:
        return folded(first) == folded(second)

    def unapplied(option: str, texts: Iterable[str]) -> list[str]:
        applied = set(map(folded, as_tuple(recorded.get(option))))
        return [text for text in texts if folded(text) not in applied]

    further = Renaming.read(
        design.attributes,
        unknown=unapplied("unknown", unknown),
        mappings=unapplied("map", mappings),
        keep_case=design.keep_case,
    )
    if not further.renames:
        return table
    earlier = [_read_unknown(text, design.attributes) for text in as_tuple(recorded.get("unknown"))]
    earlier += [
        _read_mapping(text, design.attributes)
        for text in as_tuple(recorded.get("map"))
        if _split_at_attribute(text, ":", design.attributes)  # Or it was rolled up.
    ]

    def clash(first: Rename, later: Rename) -> bool:
        """Whether the two give another result in turn than they would at once."""
        if first.attribute and later.attribute and first.attribute != later.attribute:
            return False
        if first.new is None:
            return later.new is not None and same(later.new, first.old)
        is_chain = later.new is not None and same(first.new, later.old) and first.text in mappings
        return is_chain or same(first.old, later.old)

    for later in further.renames:
        _check_not_in_a_band(later, design)
        if clashing := [first for first in earlier if clash(first, later)]:
            raise FairsectError(
                f"the table of sums was read with {clashing[0]}, so it is too late for {later}.",
                "tabulate the rows again with the names that you want.",
            )
    # A value that is missing already was found, though the table no longer holds it.
    matched = [
        Match(later, attribute)
        for later in further.renames
        for first in earlier
        if first.new is None and same(first.old, later.old)
        if (attribute := later.attribute or first.attribute)
        if first.attribute in (attribute, None)
    ]
    return renamed(table, further, matched)


def _check_not_in_a_band(rename: Rename, design: Design) -> None:
    """A table knows only the band of each number or date."""
    for attribute, cut in design.bins.items():
        if rename.attribute not in (attribute, None):
            continue
        if isinstance(cut, str):
            is_in_a_band = cut != "day" and looks_like_date(rename.old)
        else:
            is_in_a_band = number_in(rename.old) is not None
        if is_in_a_band:
            raise FairsectError(
                f"{rename} cannot take a value out of the bands of {quote(attribute)}.",
                f"name a whole band or, if the value means not known, read the rows with "
                f"{option_with('unknown', f'{attribute}={rename.old}')}.",
            )


def _check_clusters_allow(
    design: Design, attribute: str, names: dict[str, str | None], subgroups: Subgroups
) -> None:
    """The sums of a cluster that has rows under two values cannot be added afterwards."""
    if attribute not in design.varying:
        return
    position = design.attributes.index(attribute)
    before = {key[position] for key in subgroups.keys}
    after = {fold(names.get(value or "") or "", keep_case=design.keep_case) for value in before}
    if len(after) < len(before):
        raise FairsectError(
            f"this table's clusters span subgroups of {quote(attribute)}, so two of its values "
            "cannot become one.",
            f"tabulate the rows again with {option_name('unknown')} or {option_name('map')}.",
        )


def _bare_number_notes(renaming: Renaming, matches: Collection[Match]) -> list[str]:
    """The one attribute that holds the number may not be the one that the user had in mind."""
    return sorted(
        f"--unknown {quote(rename.text)} was found only in {quote(attribute)}."
        for rename, attribute in matches
        if rename.attribute is None and number_in(rename.old) is not None
        if len(renaming.attributes) > 1
    )


def _renaming_note(attribute: str, names: dict[str, str | None]) -> Iterator[str]:
    changes = [
        f"{quote(value, 60)} to {quote(name, 60)}"
        for value in sorted(names, key=natural_order)
        if (name := names[value]) and name != value
    ]
    if changes:
        more = f" and {len(changes) - MOST_LISTED:,} more" if len(changes) > MOST_LISTED else ""
        yield f"In {quote(attribute)}, renamed {', '.join(changes[:MOST_LISTED])}{more}."
