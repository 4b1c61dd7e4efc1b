"""Keeping the rows that pass the conditions of `where`, inside the engine.

A condition such as "sex=female" must match "Female " and every other spelling that `LevelRules`
folds into that level. No engine can fold text in that way, so filtering takes three steps:

1. A *survey* query counts the rows by a few keys of each tested column: whether the cell is
   missing, its spelling if that may be a wanted value, and the state of each comparison.
2. Python decides which of those spellings really are the wanted values.
3. The source is narrowed by a filter that lists exactly those spellings.

The logic of the conditions is written once, against a function `Among`. It is evaluated on the
survey's arrays to count the rows that are kept, and on the engine's columns to make the filter.

Several = conditions on one column are alternatives. All other conditions must hold together.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import RenameMatch
from fairsect._core.text import (
    DATE_LENGTH,
    ISO_DATE,
    TRUTH_VALUES,
    as_text,
    counted,
    fold,
    listing,
    quote,
    suggestion,
)
from fairsect.sources.expressions import MAX_EXACT_INTEGER, Field, is_among
from fairsect.sources.layout import Layout, RowCondition, is_date
from fairsect.sources.outcomes import finite_number, parse_number
from fairsect.sources.plan import Plan
from fairsect.sources.scan import raise_if_flagged
from fairsect.sources.source import FILE, Frame, MustBeReadAloneError, Source

MAX_SPELLINGS = 1_000_000

# The states of comparing a cell with a bound. A cell such as "65+" or "$1,200" is unreadable.
FAILS, PASSES, NO_VALUE, UNREADABLE = range(4)
_NOT_FAILED = (PASSES, NO_VALUE, UNREADABLE)
_COMPARISONS: dict[str, Any] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# The survey's key for rows whose first attribute is empty.
_UNLABELLED = "unlabelled"

# Given a key of the survey and some of its values, a mask of the rows that hold one of them. The
# mask is a NumPy array for the survey, and an expression for the engine.
Among = Callable[[str, Collection[object]], Any]


@dataclass(frozen=True)
class Selection:
    """What the conditions did to one source.

    Attributes:
        rows_kept: The number of rows that passed.
        rows_removed: The number of rows that did not.
        matched: The = and != conditions whose value some row holds.
        unknown_matches: The values of `unknown` seen in the tested columns. The table may never
            hold them.
        undecided: By column, the rows removed only because they had no number or date to compare.
        examples: Some values of each column where an = condition matched nothing.
    """

    rows_kept: int = 0
    rows_removed: int = 0
    matched: frozenset[RowCondition] = frozenset()
    unknown_matches: frozenset[RenameMatch] = frozenset()
    undecided: Counter[str] = field(default_factory=Counter)
    examples: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def keeps_none(self) -> bool:
        """Whether the source had rows, and all were removed."""
        return bool(self.rows_removed and not self.rows_kept)


def select_rows(source: Source, layout: Layout) -> list[Selection]:
    """Narrow the source to the rows that pass, and return a `Selection` for each of its parts.

    This also blanks the `unknown` values of binned attributes, such as an age of 999, which would
    otherwise fall into a bin.
    """
    names = [condition.column for condition in layout.where]
    names += [name for name in layout.bins if layout.level_rules.unknown_values(name)]
    if not names:
        return [Selection()] * source.part_count
    plan = Plan(source, layout)
    by_alias = {plan.field(name).alias: _TestedColumn(plan, name) for name in names}
    columns = list(by_alias.values())
    keys = {name: key for column in columns for name, key in column.keys.items()}
    keys[_UNLABELLED] = _is_plainly_empty(plan.field(layout.attributes[0])).cast(nw.Int32)
    keyed_rows = source.frame.with_columns(**keys)
    survey = _Survey(plan, keys)
    for column in columns:
        column.learn_spellings(survey.result[column.spelling_key])

    keep = _passes_all(columns, _in_engine, [PASSES])
    # Blank rows pass the filter, so that they are reported as blank and not as removed.
    if survey.discount_blank_rows([_UNLABELLED, *(column.missing_key for column in columns)]):
        keep = keep | source.is_blank
    undecided = _count_undecided(columns, survey, keyed_rows)
    matched = frozenset(c for column in columns for c in column.matched_conditions(survey))
    unknown_matches = frozenset(match for column in columns for match in column.unknown_matches())
    examples = {
        condition.column: column.example_values(source.frame)
        for column in columns
        for condition in column.conditions
        if condition.operator == "=" and condition not in matched
    }

    kept_rows = keyed_rows.filter(keep)
    blanked = {name: cells for column in columns for name, cells in column.blanked().items()}
    if blanked:
        kept_rows = kept_rows.with_columns(**blanked)
    source.narrow(kept_rows.drop(*keys))

    passes = _passes_all(columns, survey.among, [PASSES])
    kept, removed = survey.rows_by_part(passes), survey.rows_by_part(~passes)
    return [
        Selection(
            rows_kept=kept[part],
            rows_removed=removed[part],
            matched=matched,
            unknown_matches=unknown_matches,
            undecided=Counter({name: rows[part] for name, rows in undecided.items() if rows[part]}),
            examples={name: values[part] for name, values in examples.items()},
        )
        for part in range(source.part_count)
    ]


def check_selections(selections: Sequence[Selection], layout: Layout) -> list[str]:
    """Check the conditions against all the sources together, and return notes for the report.

    An = condition that matches no row is refused, and so are conditions that keep no row. A !=
    condition that matches no row gives a note.
    """
    matched = {condition for selection in selections for condition in selection.matched}
    removed = sum(selection.rows_removed for selection in selections)
    kept = sum(selection.rows_kept for selection in selections)
    notes = []
    for condition in layout.where:
        if condition.is_ordering or condition in matched or kept + removed == 0:
            continue
        if condition.operator == "=":
            held = [value for s in selections for value in s.examples.get(condition.column, ())]
            problem = f"{option_name('where')} {quote(str(condition))} matches no row."
            if not held:
                raise FairsectError(problem, "every cell of that column is empty.")
            raise FairsectError(problem, suggestion(condition.value, held))
        if condition.value:
            rows = counted(kept + removed, "row")
            notes.append(f"--where {quote(str(condition))} matched none of {rows}.")
    if removed and not kept:
        raise FairsectError(
            f"{option_name('where')} {listing(map(str, layout.where))} keeps none of "
            f"{counted(removed, 'row')}.",
            "loosen a condition. A row must pass all of them, except that several = conditions "
            "on one column are alternatives.",
        )
    undecided = sum((selection.undecided for selection in selections), Counter[str]())
    for column, count in undecided.items():
        rows = counted(count, "row")
        notes.append(f"--where removed {rows} with nothing to compare in {quote(column)}.")
    return notes


class _Survey:
    """The number of rows with each combination of the tested columns' keys."""

    def __init__(self, plan: Plan, keys: Mapping[str, nw.Expr]) -> None:
        """Run the query. It also checks the decimal mark of columns compared with numbers."""
        source = plan.source
        compared = {c.column for c in plan.layout.where if c.is_ordering and not is_date(c.value)}
        checks = {c.name: c for name in sorted(compared) for c in plan.decimal_mark_checks(name)}
        flags = {name: check.summand for name, check in checks.items()}
        rows = plan.parsed().select(*source.part_columns, **keys, **flags)
        groups = rows.group_by(*source.part_columns, *keys).agg(
            nw.len().alias("rows"), *(nw.col(name).sum() for name in flags)
        )
        self.source = source
        self.result = source.fetch(groups.head(MAX_SPELLINGS + 1))
        self.rows = np.array(self.result["rows"], np.int64)
        if len(self.rows) > MAX_SPELLINGS:
            raise FairsectError(
                f"{option_name('where')} would have to compare more than {MAX_SPELLINGS:,} "
                "spellings, the limit.",
                "test a column with fewer values.",
            )
        source.check_complete(int(self.rows.sum()))
        for counts in source.split_by_part(self.result):
            raise_if_flagged(plan, checks.values(), counts)
        self._parts = np.array(self.result.get(FILE, np.zeros(len(self.rows))), np.intp)

    def among(self, key: str, values: Collection[object]) -> NDArray[np.bool_]:
        """The `Among` function for the survey's groups."""
        return np.array([value in values for value in self.result[key]], bool)

    def rows_by_part(self, mask: NDArray[np.bool_]) -> list[int]:
        """The number of rows in the masked groups, for each part of the source."""
        counts = np.bincount(self._parts[mask], self.rows[mask], self.source.part_count)
        return [int(count) for count in counts]

    def discount_blank_rows(self, missing_keys: Sequence[str]) -> int:
        """Take the blank rows out of the group where all these keys are 1, and count them."""
        lacks_everything = np.all([self.among(key, {1}) for key in missing_keys], axis=0)
        blank_rows = self.source.count_blank_rows() if lacks_everything.any() else 0
        if blank_rows:
            if self.source.part_columns:
                raise MustBeReadAloneError
            self.rows[lacks_everything.argmax()] -= blank_rows
        return blank_rows


class _TestedColumn:
    """The conditions on one column, and the keys that the survey needs to evaluate them.

    Attributes:
        conditions: All the conditions on the column.
        orderings: Those with <, <=, > or >=.
        keys: The survey's keys: `missing_key`, `spelling_key`, and a state for each ordering.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        layout = plan.layout
        self._source, self._decimal, self._rules = plan.source, layout.decimal, layout.level_rules
        self._field = plan.field(name)
        alias = self._field.alias
        self.conditions = [c for c in layout.where if plan.field(c.column).alias == alias]
        self.orderings = [condition for condition in self.conditions if condition.is_ordering]
        self._attribute = next((a for a in layout.attributes if plan.field(a).alias == alias), None)
        self._is_binned = self._attribute in layout.bins

        unknown = self._rules.unknown_values(self._attribute) if self._attribute else []
        self._unknown = self._raw_values(unknown)
        named = [c.value for c in self.conditions if c.value and not c.is_ordering]
        values = [*self._raw_values(named), *self._unknown]
        # Long identifiers are compared as text, since a float would round them.
        has_long_integers = self._field.dtype.is_integer() and any(
            abs(self._as_stored_number(value) or 0) >= MAX_EXACT_INTEGER for value in values
        )
        self._matches_numbers = self._field.is_numeric and not has_long_integers
        # For each wanted value, the cells that the survey shows to be spellings of it.
        self._spellings: dict[str, set[object]] = {value: set() for value in values}

        self.missing_key, self.spelling_key = f"{alias}missing", f"{alias}spelling"
        self.keys = {
            self.missing_key: self._is_missing().cast(nw.Int32),
            self.spelling_key: self._candidate_spelling(values),
        }
        for condition in self.orderings:
            self.keys[self._state_key(condition)] = self._comparison_state(condition)

    def learn_spellings(self, candidates: Iterable[object]) -> None:
        """Decide which of the survey's candidates are spellings of each wanted value."""
        by_value: dict[object, set[object]] = {}
        for cell in set(candidates):
            if isinstance(cell, float):
                by_value.setdefault(cell, set()).add(cell)
            elif isinstance(cell, str) and cell:
                by_value.setdefault(self._rules.fold(cell), set()).add(cell)
        for value, spellings in self._spellings.items():
            if self._matches_numbers:
                spellings |= by_value.get(self._as_stored_number(value), set())
            else:
                spellings |= by_value.get(self._rules.fold(value), set())

    def passes(self, among: Among, accepted_states: Sequence[int]) -> Any:
        """A mask of the rows that pass = and !=, and whose comparisons end in these states."""
        wanted = [c.value for c in self.conditions if c.operator == "="]
        unwanted = [c.value for c in self.conditions if c.operator == "!="]
        passes = ~self._equals_any(among, unwanted)
        if wanted:
            passes = passes & self._equals_any(among, wanted)
        for condition in self.orderings:
            passes = passes & self.has_state(among, condition, accepted_states)
        return passes

    def has_state(self, among: Among, condition: RowCondition, states: Sequence[int]) -> Any:
        """A mask of the rows whose comparison ends in these states. Unknown means `NO_VALUE`."""
        has_state = among(self._state_key(condition), states)
        is_unknown = self._holds_any(among, self._unknown)
        return has_state | is_unknown if NO_VALUE in states else has_state & ~is_unknown

    def matched_conditions(self, survey: _Survey) -> Iterator[RowCondition]:
        """The = and != conditions whose value some row holds."""
        for condition in self.conditions:
            if condition.is_ordering:
                continue
            if self._equals_any(survey.among, [condition.value])[survey.rows > 0].any():
                yield condition

    def unknown_matches(self) -> set[RenameMatch]:
        """The values of `unknown` that some row of this column holds."""
        present = [value for value in self._unknown if self._spellings[value]]
        return self._rules.matches(self._attribute or "", present)

    def blanked(self) -> dict[str, nw.Expr]:
        """Replacement columns for a binned attribute, with null in place of its unknown values."""
        if not (self._is_binned and any(self._spellings[value] for value in self._unknown)):
            return {}
        is_known = ~self._holds_any(_in_engine, self._unknown)
        aliases = filter(None, (self._field.alias, self._field.cast_alias))
        return {alias: nw.when(is_known).then(nw.col(alias)) for alias in aliases}

    def example_values(self, frame: Frame) -> list[list[str]]:
        """Some distinct values of this column in `frame`, for each part of the source."""
        source = self._source
        cells = frame.select(*source.part_columns, cell=self._field.text)
        cells = cells.filter(nw.col("cell") != "")
        distinct = cells.head(100_000 * source.part_count).unique().head(1000 * source.part_count)
        parts = source.split_by_part(source.fetch(distinct))
        return [sorted(filter(None, map(as_text, part["cell"]))) for part in parts]

    def _holds_any(self, among: Among, raw_values: Iterable[str]) -> Any:
        spellings = {cell for value in raw_values for cell in self._spellings[value]}
        return among(self.spelling_key, spellings)

    def _equals_any(self, among: Among, values: Collection[str]) -> Any:
        """A mask of the rows with one of the conditions' values. "" is the missing value."""
        raw_values = self._raw_values(value for value in values if value)
        if "" not in values:
            return self._holds_any(among, raw_values)
        return self._holds_any(among, [*raw_values, *self._unknown]) | among(self.missing_key, {1})

    def _raw_values(self, names: Iterable[str]) -> list[str]:
        """The values in the cells that these names stand for, since `map` may have renamed them."""
        if self._attribute is None or self._is_binned:
            return list(names)
        return [raw for name in names for raw in self._rules.raw_values(self._attribute, name)]

    def _as_stored_number(self, value: str) -> float | None:
        """A value as this column would store it, or None if the value is not a number."""
        number = parse_number(value, self._decimal)
        if number is None:
            number = finite_number(fold(value))
        if number and self._field.dtype == nw.Float32:
            return float(np.float32(number))
        return number

    def _state_key(self, condition: RowCondition) -> str:
        return f"{self._field.alias}state{self.orderings.index(condition)}"

    def _is_missing(self) -> nw.Expr:
        """Whether a cell is missing. The test is exact only if some condition asks about that."""
        field = self._field
        if all(condition.value for condition in self.conditions):
            return _is_plainly_empty(field)
        # In an attribute, a word such as "NA" is a value like any other.
        is_category = self._attribute and not self._is_binned
        is_missing = field.is_empty if is_category else field.is_missing
        if field.is_numeric:
            return is_missing
        starts_with_digit = field.untrimmed_text.str.contains("^[0-9]")  # These need no trimming.
        return nw.when(starts_with_digit).then(False).otherwise(is_missing)

    def _candidate_spelling(self, values: Sequence[str]) -> nw.Expr:
        """The cell if it may be a spelling of one of the values, and otherwise a constant.

        Most cells therefore share one key, which keeps the survey small.
        """
        constant = self._field.raw.is_null().cast(nw.Int32) * 0
        if self._matches_numbers:
            numbers = [n for n in map(self._as_stored_number, values) if n is not None]
            number = self._field.number
            return nw.when(is_among(number, numbers)).then(number) if numbers else constant
        if not values:
            return constant
        text = self._field.untrimmed_text
        is_candidate = text.str.contains(_candidate_pattern(values))
        spelling = nw.when(is_candidate).then(text).otherwise(nw.lit(""))
        for day in filter(is_date, values):  # A date stands for every time on that day.
            is_on_day = text.str.contains(f"^ *{day}[ T]")
            spelling = nw.when(is_on_day).then(nw.lit(day)).otherwise(spelling)
        return spelling

    def _comparison_state(self, condition: RowCondition) -> nw.Expr:
        """`FAILS`, `PASSES`, `NO_VALUE` or `UNREADABLE`. A word with no digit has no value."""
        field, compare = self._field, _COMPARISONS[condition.operator]
        if is_date(condition.value):
            is_readable = field.text.str.contains(ISO_DATE)
            passes = compare(field.text.str.slice(0, DATE_LENGTH), condition.value)
        else:
            is_readable = ~field.number.is_null()
            passes = compare(field.number, self._as_stored_number(condition.value))
        has_no_value = field.is_missing
        if not field.is_numeric:
            has_no_value = has_no_value | ~field.text.str.contains("[0-9]")
        if_unread = nw.when(has_no_value).then(NO_VALUE).otherwise(UNREADABLE)
        return (
            nw.when(is_readable).then(passes.fill_null(False).cast(nw.Int64)).otherwise(if_unread)
        )


def _in_engine(key: str, values: Collection[object]) -> nw.Expr:
    """The `Among` function for the engine's rows."""
    return is_among(nw.col(key), list(values))


def _passes_all(columns: Sequence[_TestedColumn], among: Among, states: Sequence[int]) -> Any:
    return reduce(operator.and_, (column.passes(among, states) for column in columns))


def _count_undecided(
    columns: Sequence[_TestedColumn], survey: _Survey, keyed_rows: Frame
) -> dict[str, list[int]]:
    """By column and part, the rows that fail no condition but have nothing to compare.

    An unreadable cell such as "65+" is refused, unless another condition removes its row anyway.
    """
    undecided = {}
    for column in columns:
        for condition in column.orderings:
            fails_nothing = _passes_all(columns, survey.among, _NOT_FAILED)
            if (fails_nothing & column.has_state(survey.among, condition, [UNREADABLE])).any():
                is_unreadable = column.has_state(_in_engine, condition, [UNREADABLE])
                rows = keyed_rows.filter(
                    _passes_all(columns, _in_engine, _NOT_FAILED) & is_unreadable
                )
                raise _unreadable_error(survey.source, condition, column.example_values(rows)[0])
            has_no_value = column.has_state(survey.among, condition, [NO_VALUE])
            undecided[condition.column] = survey.rows_by_part(fails_nothing & has_no_value)
    return undecided


def _candidate_pattern(values: Sequence[str]) -> str:
    """A pattern that matches every cell that could fold to one of these values, and some others.

    It matches the values in any letter case, any cell that is not plain ASCII, and any cell that
    holds the day of a wanted timestamp. That is much quicker than trimming and lowering each cell.
    """
    spellings = {spelling for value in values for spelling in (fold(value), value)}
    spellings |= {word for word, number in TRUTH_VALUES.items() if number in spellings}
    words = "|".join(_escape(text) for text in sorted(spellings) if text.isascii())
    days = [text[:DATE_LENGTH] for text in sorted(spellings) if re.match(ISO_DATE, text)]
    return "|".join([f"(?i)^ *(?:{words})(?:[.]0+)? *$|[^ -~]", *days])


def _escape(text: str) -> str:
    """Escape ASCII text for a pattern, in the only way that every engine understands."""
    return "".join(f"\\x{ord(character):02x}" for character in text)


def _is_plainly_empty(field: Field) -> nw.Expr:
    """A quicker `Field.is_empty`, which misses cells that hold only spaces."""
    if field.is_numeric:
        return field.is_empty
    return field.raw.is_null() | (field.untrimmed_text == "")


def _unreadable_error(
    source: Source, condition: RowCondition, examples: Sequence[str]
) -> FairsectError:
    if is_date(condition.value):
        kind, form = "date", "dates as 2026-03-01"
    else:
        kind, form = "number", "plain numbers"
    return FairsectError(
        f"{option_name('where')} {quote(str(condition))} cannot be decided: "
        f"column {quote(condition.column)} of {source.name} holds {listing(examples, most=3)}, "
        f"which is not a {kind}.",
        f"write {form}, or choose among such values with = or !=.",
    )
