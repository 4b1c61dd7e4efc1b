"""What the tests of --where need to know of one column's cells, and what they make of it."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import narwhals as nw
import numpy as np

from fairsect._core.dates import DATE_LENGTH, ISO_DATE
from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import RenameMatch
from fairsect._core.text import TRUTH_VALUES, as_text, counted, fold, listing, quote, suggestion
from fairsect.sources.expressions import Field
from fairsect.sources.layout import Layout, RowTest, is_date
from fairsect.sources.number_parsing import number_in, parse_number
from fairsect.sources.plan import MAX_COUNT, Plan
from fairsect.sources.scan import run_checks
from fairsect.sources.source import FILE, Fetched, MustBeReadAloneError, Source

# MERGED from sources.filters.tested_column:
# What the tests of --where need to know of one column's cells, and what they make of it.


# What comparing a cell with a bound finds. A cell such as 65+ or $1,200 is unreadable.
FAILS, PASSES, NO_VALUE, UNREADABLE = range(4)
_COMPARE: dict[str, Any] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# Which rows hold one of these values in the survey's column of that name.
Among = Callable[[str, Collection[object]], Any]


class TestedColumn:
    """The tests on one column. `keys` are the few things that they need to know of each cell."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.source, self.layout, self.field = plan.source, plan.layout, plan.field(name)
        layout, self.alias = self.layout, self.field.alias

        def is_own(column: str) -> bool:
            return plan.field(column).alias == self.alias

        self.tests = [test for test in layout.where if is_own(test.column)]
        self.orderings = [test for test in self.tests if test.is_ordering]
        self.attribute = next(filter(is_own, layout.attributes), None)
        self.is_binned = self.attribute in layout.bins
        unknown = layout.level_rules.unknown_values(self.attribute) if self.attribute else ()
        self.unknown = self._as_read(unknown)
        tested = self._as_read(t.value for t in self.tests if t.value and not t.is_ordering)
        values = [*tested, *self.unknown]
        # Long IDs are not exact as floats.
        self.by_number = self.field.is_numeric and not (
            self.field.dtype.is_integer()
            and any(abs(self._number(value) or 0) >= MAX_COUNT for value in values)
        )
        self.spellings: dict[str, set[object]] = {value: set() for value in values}

        self.missing, self.spelling = f"{self.alias}missing", f"{self.alias}spelling"
        missing = is_vacant(self.field)
        if any(not test.value for test in self.tests):
            as_words = self.attribute and not self.is_binned
            missing = self.field.is_empty if as_words else self.field.is_missing
            if not self.field.is_numeric:  # Spares most cells the trimming.
                is_figure = _string(self.field).str.contains("^[0-9]")
                missing = nw.when(is_figure).then(False).otherwise(missing)
        self.keys = {
            self.missing: missing.cast(nw.Int32),
            self.spelling: self._possible_spelling(values),
            **{self._state(test): self._compared(test) for test in self.orderings},
        }

    def _as_read(self, values: Iterable[str]) -> list[str]:
        """The cells' values that these stand for, since --map may have given them new names."""
        if self.attribute is None or self.is_binned:
            return list(values)
        old_names = self.layout.level_rules.raw_values
        return [old for value in values for old in old_names(self.attribute, value)]

    def _state(self, test: RowTest) -> str:
        return f"{self.alias}state{self.orderings.index(test)}"

    def _number(self, value: str) -> float | None:
        """The value as this column would store it."""
        number = parse_number(value, self.layout.decimal)
        number = number_in(fold(value)) if number is None else number
        return float(np.float32(number)) if number and self.field.dtype == nw.Float32 else number

    def _possible_spelling(self, values: Sequence[str]) -> nw.Expr:
        """The cell, unless it surely is none of the values. Most cells then share one key."""
        if self.by_number:
            numbers = [number for number in map(self._number, values) if number is not None]
            number = self.field.number
            if numbers:
                return nw.when(number.is_in(numbers).fill_null(False)).then(number)
        if self.by_number or not values:
            return self.field.raw.is_null().cast(nw.Int32) * 0
        # One pattern, since trimming and lowering every cell would take many times as long.
        wanted = {spelling for value in values for spelling in (fold(value), value)}
        wanted |= {word for word, number in TRUTH_VALUES.items() if number in wanted}
        words = "|".join(_literal(each) for each in sorted(wanted) if each.isascii())
        days = [each[:DATE_LENGTH] for each in sorted(wanted) if re.match(ISO_DATE, each)]
        pattern = "|".join([f"(?i)^ *(?:{words})(?:[.]0+)? *$|[^ -~]", *days])
        text = _string(self.field)
        spelling = nw.when(text.str.contains(pattern)).then(text).otherwise(nw.lit(""))
        for day in filter(is_date, values):  # A date stands for its whole day.
            on_day = text.str.contains(f"^ *{day}[ T]")
            spelling = nw.when(on_day).then(nw.lit(day)).otherwise(spelling)
        return spelling

    def _compared(self, test: RowTest) -> nw.Expr:
        text, compare = self.field.text, _COMPARE[test.operator]
        if is_date(test.value):
            readable = text.str.contains(ISO_DATE)
            passes = compare(text.str.slice(0, DATE_LENGTH), test.value)
        else:
            readable = ~self.field.number.is_null()
            passes = compare(self.field.number, self._number(test.value))
        no_value = self.field.is_missing
        if not self.field.is_numeric:
            no_value = no_value | ~text.str.contains("[0-9]")
        otherwise = nw.when(no_value).then(NO_VALUE).otherwise(UNREADABLE)
        return nw.when(readable).then(passes.fill_null(False).cast(nw.Int64)).otherwise(otherwise)

    def learn_spellings(self, survey: Mapping[str, Sequence[object]]) -> None:
        def meaning(value: Any) -> object:
            return self.layout.level_rules.fold(value)

        seen: dict[object, set[object]] = {}
        for key in set(survey[self.spelling]):
            if isinstance(key, float) or (isinstance(key, str) and key):
                seen.setdefault(key if self.by_number else meaning(key), set()).add(key)
        for value, spellings in self.spellings.items():
            spellings |= seen.get(self._number(value) if self.by_number else meaning(value), set())

    def _holds(self, among: Among, values: Iterable[str]) -> Any:
        return among(self.spelling, {each for value in values for each in self.spellings[value]})

    def _is_any(self, among: Among, values: Collection[str]) -> Any:
        """Where the cell has one of the tests' values, of which an empty one is the missing."""
        named = self._as_read(filter(None, values))
        if "" in values:
            return self._holds(among, [*named, *self.unknown]) | among(self.missing, {1})
        return self._holds(among, named)

    def finds(self, among: Among, test: RowTest, *states: int) -> Any:
        """Where a comparison ends in one of the states. An unknown value has none to compare."""
        found, unknown = among(self._state(test), states), self._holds(among, self.unknown)
        return found | unknown if NO_VALUE in states else found & ~unknown

    def passing(self, among: Among, states: Sequence[int]) -> Any:
        """The same logic serves the survey's arrays and the engine's expressions."""
        wanted, unwanted = ([t.value for t in self.tests if t.operator == o] for o in ("=", "!="))
        passes = ~self._is_any(among, unwanted)
        if wanted:
            passes = passes & self._is_any(among, wanted)
        return reduce(
            operator.and_, (self.finds(among, t, *states) for t in self.orderings), passes
        )

    def matched(self, surveyed: Among, occupied: Any) -> Iterator[RowTest]:
        for test in self.tests:
            if not test.is_ordering and self._is_any(surveyed, [test.value])[occupied].any():
                yield test

    def unknown_matches(self) -> set[RenameMatch]:
        found = [value for value in self.unknown if self.spellings[value]]
        return self.layout.level_rules.matches(self.attribute or "", found)

    def blanked(self) -> dict[str, nw.Expr]:
        """A binned attribute without its unknown values, which must not fall into a band."""
        if not (self.is_binned and any(self.spellings[value] for value in self.unknown)):
            return {}
        known = ~self._holds(in_engine, self.unknown)
        aliases = filter(None, (self.alias, self.field.cast_alias))
        return {alias: nw.when(known).then(nw.col(alias)) for alias in aliases}

    def examples(self, frame: Any) -> list[list[str]]:
        """Some of the cells in each of the source's parts."""
        source = self.source
        cells = frame.select(*source.by, cell=self.field.text).head(100_000 * source.parts)
        found = source.split(source.fetch(cells.unique().head(1000 * source.parts)))
        return [sorted(filter(None, map(as_text, own["cell"]))) for own in found]


def in_engine(name: str, values: Collection[object]) -> nw.Expr:
    column = nw.col(name)
    if not values:
        return column.is_null() & ~column.is_null()
    return column.is_in(list(values)).fill_null(False)


def _string(field: Field) -> nw.Expr:
    return field.raw.cast(nw.String).fill_null("")


def is_vacant(field: Field) -> nw.Expr:
    """A quick test, which passes over cells of spaces."""
    return field.is_empty if field.is_numeric else field.raw.is_null() | (_string(field) == "")


def _literal(text: str) -> str:
    """A pattern for ASCII text, in the one escape that every engine knows."""
    return "".join(f"\\x{ord(character):02x}" for character in text)


# MERGED from sources.filters.where:
# Choosing rows with --where, inside the engine.
#
# No engine folds text as attributes are folded. So one query counts the rows by the spellings that
# may be a test's value, Python says which of them are, and the filter lists those.


MAX_SPELLINGS = 1_000_000


@dataclass(frozen=True)
class Selection:
    """What the tests did to one source."""

    rows_kept: int = 0
    rows_removed: int = 0
    # The tests whose value a row has.
    matched: frozenset[RowTest] = frozenset()
    # The values of --unknown that a tested column has, since the table may never see them.
    unknown: frozenset[RenameMatch] = frozenset()
    # By column, the rows that were removed only for want of a number or a date.
    undecided: Counter[str] = field(default_factory=Counter)
    # Some values of the columns where an `=` found nothing.
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def keeps_none(self) -> bool:
        return bool(self.rows_removed and not self.rows_kept)


def select_rows(source: Source, layout: Layout) -> list[Selection]:
    """Narrow the source to the rows that pass, and blank --unknown in binned attributes.

    There is a selection for each of the source's parts.
    """
    names = [
        *(test.column for test in layout.where),
        *filter(layout.level_rules.unknown_values, layout.bins),
    ]
    if not names:
        return [Selection()] * source.parts
    plan = Plan(source, layout)
    columns = {c.alias: c for c in (TestedColumn(plan, name) for name in names)}
    keys = {name: key for column in columns.values() for name, key in column.keys.items()}
    keys["unlabelled"] = is_vacant(plan.field(layout.attributes[0])).cast(nw.Int32)
    keyed = source.frame.with_columns(**keys)
    survey = _survey(plan, keys)
    rows = np.array(survey["rows"], np.int64)
    for column in columns.values():
        column.learn_spellings(survey)

    def surveyed(name: str, values: Collection[object]) -> Any:
        return np.array([value in values for value in survey[name]], bool)

    def passing(among: Among, *states: int) -> Any:
        return reduce(operator.and_, (c.passing(among, states) for c in columns.values()))

    keep = passing(in_engine, PASSES)
    # Blank rows are no one's, so the tests leave them to be skipped as usual.
    flags = ["unlabelled", *(column.missing for column in columns.values())]
    missing = np.all([surveyed(flag, {1}) for flag in flags], axis=0)
    if blank_rows := source.count_blank_rows() if missing.any() else 0:
        if source.by:
            raise MustBeReadAloneError
        rows[missing.argmax()] -= blank_rows
        keep = keep | source.is_blank

    part_of = np.array(survey[FILE] if source.by else np.zeros(len(rows)), np.intp)

    def by_part(chosen: Any) -> list[int]:
        return [int(n) for n in np.bincount(part_of[chosen], rows[chosen], source.parts)]

    undecided = {}
    for column in columns.values():
        for test in column.orderings:
            states = (PASSES, NO_VALUE, UNREADABLE)
            if (passing(surveyed, *states) & column.finds(surveyed, test, UNREADABLE)).any():
                unreadable = passing(in_engine, *states) & column.finds(in_engine, test, UNREADABLE)
                raise _unreadable(source, test, column.examples(keyed.filter(unreadable))[0])
            lacking = passing(surveyed, *states) & column.finds(surveyed, test, NO_VALUE)
            undecided[test.column] = by_part(lacking)

    matched = frozenset(each for c in columns.values() for each in c.matched(surveyed, rows > 0))
    unknown = frozenset(match for c in columns.values() for match in c.unknown_matches())
    examples = {
        test.column: column.examples(source.frame)
        for column in columns.values()
        for test in column.tests
        if test.operator == "=" and test not in matched
    }
    blanked = {name: cell for c in columns.values() for name, cell in c.blanked().items()}
    kept, removed = (by_part(passing(surveyed, PASSES) == side) for side in (True, False))
    source.narrow(
        keyed.filter(keep).with_columns(**blanked).drop(*keys)
        if blanked
        else keyed.filter(keep).drop(*keys)
    )
    return [
        Selection(
            kept[part],
            removed[part],
            matched,
            unknown,
            +Counter({name: counts[part] for name, counts in undecided.items()}),
            {name: values[part] for name, values in examples.items()},
        )
        for part in range(source.parts)
    ]


def _survey(plan: Plan, keys: Mapping[str, nw.Expr]) -> Fetched:
    """How many rows have each combination of the keys."""
    compared = {t.column for t in plan.layout.where if t.is_ordering and not is_date(t.value)}
    checks = {c.name: c for column in sorted(compared) for c in plan.decimal_checks(column)}
    by = plan.source.by
    rows = plan.parsed().select(*by, **keys, **{name: c.summand for name, c in checks.items()})
    groups = rows.group_by(*by, *keys).agg(
        nw.len().alias("rows"), *(nw.col(c).sum() for c in checks)
    )
    survey = plan.source.fetch(groups.head(MAX_SPELLINGS + 1))
    if len(survey["rows"]) > MAX_SPELLINGS:
        raise FairsectError(
            f"{option_name('where')} would have to compare more than {MAX_SPELLINGS:,} spellings, "
            "the limit.",
            "test a column with fewer values.",
        )
    plan.source.check_complete(int(np.array(survey["rows"]).sum()))
    for own in plan.source.split(survey):
        run_checks(plan, checks.values(), own)
    return survey


def check_selections(selections: Sequence[Selection], layout: Layout) -> list[str]:
    """Refuse tests that cannot have been meant, over all sources. The rest are notes."""
    matched = {each for selection in selections for each in selection.matched}
    removed = sum(selection.rows_removed for selection in selections)
    kept = sum(selection.rows_kept for selection in selections)
    notes = []
    for test in layout.where if kept or removed else ():
        if test.is_ordering or test in matched:
            continue
        if test.operator == "=":
            held = [value for each in selections for value in each.examples.get(test.column, ())]
            raise FairsectError(
                f"{option_name('where')} {quote(str(test))} matches no row.",
                suggestion(test.value, held) if held else "every cell of that column is empty.",
            )
        if test.value:
            notes.append(
                f"--where {quote(str(test))} matched none of {counted(kept + removed, 'row')}."
            )
    if removed and not kept:
        raise FairsectError(
            f"{option_name('where')} {listing(map(str, layout.where))} keeps none of "
            f"{counted(removed, 'row')}.",
            "loosen a test. All must hold together, but for several = on one column.",
        )
    undecided = sum((selection.undecided for selection in selections), Counter[str]())
    return notes + [
        f"--where removed {counted(rows, 'row')} with nothing to compare in {quote(column)}."
        for column, rows in undecided.items()
    ]


def _kind(test: RowTest) -> str:
    return "date" if is_date(test.value) else "number"


def _unreadable(source: Source, test: RowTest, examples: Sequence[str]) -> FairsectError:
    form = "dates as 2026-03-01" if is_date(test.value) else "plain numbers"
    return FairsectError(
        f"{option_name('where')} {quote(str(test))} cannot be decided: column {quote(test.column)} "
        "of "
        f"{source.name} holds {listing(examples, most=3)}, which is no {_kind(test)}.",
        f"write {form}, or choose among such values with = or !=.",
    )
