"""How one column's cells are read inside a query, in the same way by every engine.

A `Field` wraps a column and gives Narwhals expressions for its cells: as trimmed text, as numbers,
as missing or not, and as cluster identifiers. Engines disagree about nulls, NaN, white space and
casts, and this module hides those differences. Many expressions start with a cheap test for the
commonest cells. A streaming engine evaluates the other branch of a `when` only for the remaining
rows, which skips most of the regular expressions.

Two readings are finished in Python, on the few values that the group-by returns:

- Words such as "NA" and "#N/A" stand for a missing label, prediction or number (`read_classes`).
- Dates are grouped by day or by month (`date_key`), and are then named as days, ISO weeks, months,
  quarters or years (`period_names`).
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import factorize
from fairsect._core.text import DATE_LENGTH, SPACES, YEAR_LAST, Period, listing, quote
from fairsect.sources.layout import Layout
from fairsect.sources.outcomes import (
    AMBIGUOUS_PATTERN,
    MINUS,
    NUMBER_PATTERNS,
    PADDING_PATTERNS,
    MarkUse,
    parse_number,
)

# In lower case. They do not apply to an attribute, where "NA" may be North America. Its values are
# missing only if they are empty or `unknown` names them.
MISSING_WORDS = frozenset(
    {
        *("", "?", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "none", "<nil>"),
        *("null", "(null)", "<null>", "[null]", "\\n", "undefined", "missing", "(blank)"),
        # Spreadsheets' errors, in English and then in other common languages.
        *("#n/a", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
        *("#error!", "#nv", "#wert!", "#bezug!", "#valeur!", "#n/d", "#¡valor!", "#valor!", "#n/b"),
    }
)
# Among numbers a dash may be an accountant's zero, so a dash is missing only among classes.
_DASHES = frozenset({"-", "--", "\u2013", "\u2014"})
# The words that usually mean missing, but may also be the name of a class.
_POSSIBLE_CLASSES = _DASHES | {"none", "missing", "undefined"}
_USUAL_POSITIVES = frozenset({"1", "true", "yes", "y"})

# Above this, a float no longer holds every whole number.
MAX_EXACT_INTEGER = 2.0**53

# Most cells of a file with decimal commas, which need not go through the whole grammar.
_SIMPLE_DECIMAL_COMMA = "^-?[0-9]*,[0-9]+$"
# An identifier like this is no word for missing, and needs no trimming.
_SIMPLE_IDENTIFIER = "^[A-Za-z0_-]*[1-9][A-Za-z0-9_-]*$"

# These patterns match only the days that the calendar has, since the engine does not parse them.
_YEAR = "[1-9][0-9]{3}"
_MONTH = "(?:0[1-9]|1[0-2])"
_MONTH_AND_DAY = (
    f"{_MONTH}-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_MULTIPLE_OF_FOUR = "(?:0[48]|[2468][048]|[13579][26])"
_LEAP_YEAR = f"[1-9][0-9]{_MULTIPLE_OF_FOUR}|(?:[2468][048]|[13579][26])00"
_REAL_DAY = f"^(?:{_YEAR}-(?:{_MONTH_AND_DAY})|(?:{_LEAP_YEAR})-02-29)(?:$|[ T])"
_WHOLE_MONTH = f"^{_YEAR}-{_MONTH}$"

_NAME_FORMATS: dict[Period, str] = {
    "day": "{day:%Y-%m-%d}",
    "week": "{day:%G-W%V}",
    "month": "{day:%Y-%m}",
    "quarter": "{day:%Y}-Q{quarter}",
    "year": "{day:%Y}",
}


@dataclass(frozen=True)
class Field:
    """One column of a source, with what is known of its engine and its format.

    Attributes:
        alias: The column's name in queries.
        dtype: The column's type in the engine.
        can_strip: Whether the engine can strip a given set of characters. Ibis cannot.
        has_nan: Whether the engine has NaN and a test for it. SQLite has neither.
        cast_alias: A companion column in which DuckDB has already parsed the simple numbers.
        casts_text: Whether that column was parsed from text, and is not a workbook's true numbers.
        decimal: The decimal mark, if the user gave it.
        expects_points: Whether a point is a decimal mark unless the column shows otherwise, as in
            a file whose cells are separated by commas.
        missing_words: The words that mean missing in this column, in lower case.
    """

    alias: str
    dtype: DType
    can_strip: bool = True
    has_nan: bool = True
    cast_alias: str | None = None
    casts_text: bool = False
    decimal: str | None = None
    expects_points: bool = False
    missing_words: frozenset[str] = MISSING_WORDS

    @property
    def is_numeric(self) -> bool:
        """Whether the engine holds the column as numbers or Booleans."""
        return self.dtype.is_numeric() or self.dtype == nw.Boolean

    @property
    def raw(self) -> nw.Expr:
        """The cells as they are stored."""
        return nw.col(self.alias)

    @property
    def untrimmed_text(self) -> nw.Expr:
        """The cells as text, with null as empty."""
        return _as_string(self.raw)

    @property
    def text(self) -> nw.Expr:
        """The cells as trimmed text, with null and NaN as empty."""
        cells = self._nan_to_null(self.raw) if self.dtype.is_float() else self.raw
        if self.can_strip:
            return _as_string(cells).str.strip_chars(SPACES)
        return _as_string(cells).str.replace_all(f"^[{SPACES}]+|[{SPACES}]+$", "")

    @property
    def is_empty(self) -> nw.Expr:
        """Whether each cell is null, NaN or only spaces."""
        if self.dtype.is_float():
            return self._nan_to_null(self.raw).is_null()
        if self.dtype in (nw.String, nw.Object, nw.Categorical, nw.Enum):
            return self.raw.is_null() | (self.text == "")
        return self.raw.is_null()

    @property
    def is_missing(self) -> nw.Expr:
        """Whether each cell is empty or holds a word for missing, such as "NA"."""
        if self.is_numeric:
            return self.is_empty
        says_missing = self.text.str.to_lowercase().is_in(sorted(self.missing_words))
        is_missing = self.raw.is_null() | says_missing
        if self.dtype != nw.String:
            return is_missing
        return _if_else(self.raw.is_in(["0", "1"]).fill_null(False), False, is_missing)

    @property
    def number(self) -> nw.Expr:
        """The cells as floats, with null where a cell is missing or is not a number.

        With no `decimal`, the mark in an ambiguous cell such as "12.000" is read as a decimal mark.
        `mark_use` then shows whether the rest of the column supports that.
        """
        if self.is_numeric:
            return self._nan_to_null(self.raw.cast(nw.Float64))
        parsed = self._parsed_by_grammar()
        if not self.cast_alias:
            return parsed
        if self.decimal != ".":
            with_point = self.raw.str.replace_all(",", ".", literal=True).cast(nw.Float64)
            parsed = _if_else(self._matches(_SIMPLE_DECIMAL_COMMA), with_point, parsed)
        cast = nw.col(self.cast_alias)
        if self.decimal == "," and self.casts_text:  # DuckDB took any point for a decimal mark.
            cast = nw.when(~self._contains(".")).then(cast)
        return _if_else(cast.is_null(), parsed, cast)

    def mark_use(self, number: nw.Expr) -> nw.Expr:
        """Each cell's `MarkUse` as an integer, or 0 if the cell shows nothing about the mark.

        `number` is a column that holds this field's `number`.
        """
        may_be_ambiguous = number.abs().is_between(1, 1000)
        is_ambiguous = _if_else(may_be_ambiguous, self._matches(AMBIGUOUS_PATTERN), False)
        point = _if_else(is_ambiguous, MarkUse.AMBIGUOUS_POINT.value, MarkUse.POINT.value)
        comma = _if_else(is_ambiguous, MarkUse.AMBIGUOUS_COMMA.value, MarkUse.COMMA.value)
        uses_point = self._matches(NUMBER_PATTERNS["."]) & ~(self._contains(",") & is_ambiguous)
        has_mark = ~number.is_null() & (self._contains(".") | self._contains(","))
        use = _if_else(has_mark, _if_else(uses_point, point, comma), 0)
        if not self.cast_alias:
            return use
        use = _if_else(self._matches(_SIMPLE_DECIMAL_COMMA), comma, use)
        use_if_cast: nw.Expr | int = 0
        if self.casts_text:
            use_of_point = MarkUse.POINT.value if self.expects_points else point
            use_if_cast = _if_else(self._contains("."), use_of_point, 0)
        return _if_else(nw.col(self.cast_alias).is_null(), use, use_if_cast)

    def edges_reached(
        self, number: nw.Expr, edges: Iterable[float], exact: Container[float] = ()
    ) -> nw.Expr:
        """How many of the edges each number is at or above, or −1 where the number is missing.

        In single precision 0.7 is 0.69999999, which must still reach an edge of 0.7. So the edges
        are rounded to the column's precision, except the `exact` ones, which came from the data.
        """
        if self.dtype == nw.Float32:
            edges = [edge if edge in exact else float(np.float32(edge)) for edge in edges]
        reached = _balanced_sum([(number >= edge).cast(nw.Int32) for edge in edges])
        return _if_else(number.is_null(), nw.lit(-1, nw.Int32), reached)

    @property
    def lacks_identifier(self) -> nw.Expr:
        """The same as `is_missing`, but quicker for a column of identifiers."""
        if self.dtype != nw.String:
            return self.is_missing
        return _if_else(self._is_simple_identifier, False, self.is_missing)

    def identifier(self, rules: LevelRules, *, as_text: bool) -> nw.Expr:
        """The cells as cluster identifiers, which are equal for the rows of one cluster.

        There are too many identifiers to fold in Python, so the engine does the main part of
        `LevelRules.fold`: it trims spaces, reads 17.0 as 17, and ignores letter case unless the
        rules keep it. Merging two people usually widens an interval, whereas splitting one person
        would narrow it falsely.

        Use `as_text` to compare the identifiers of sources whose columns may differ in type.
        """
        if self.is_numeric and not as_text:
            return self.raw
        if self.dtype.is_integer():
            return self.raw.cast(nw.String)
        if self.dtype.is_float():  # Each engine writes large floats in its own way.
            clipped = self.number.fill_null(0.0).clip(-MAX_EXACT_INTEGER, MAX_EXACT_INTEGER)
            whole = clipped.round().cast(nw.Int64)
            return _if_else(self.number == whole, whole.cast(nw.String), self.text)
        text = self.text
        is_whole_with_point = text.str.contains(r"^-?[0-9]+\.0+$")
        tidy = _if_else(is_whole_with_point, text.str.replace_all(r"\.0+$", ""), text)
        if self.dtype == nw.String:
            tidy = _if_else(self._is_simple_identifier, self.raw, tidy)
        return tidy if rules.keep_case else tidy.str.to_lowercase()

    @property
    def _is_simple_identifier(self) -> nw.Expr:
        return self.raw.str.contains(_SIMPLE_IDENTIFIER).fill_null(False)

    def _parsed_by_grammar(self) -> nw.Expr:
        """The engine's version of `outcomes.parse_number`."""
        digits = nw.lit("nan" if self.has_nan else None, nw.String)
        for mark in self.decimal or ",.":
            is_number = self._matches(NUMBER_PATTERNS[mark])
            if mark == "." and not self.decimal:
                is_number = is_number & ~(self._contains(",") & self._matches(AMBIGUOUS_PATTERN))
            unpadded = self.untrimmed_text.str.replace_all(PADDING_PATTERNS[mark], "")
            digits = _if_else(is_number, unpadded.str.replace_all(",", "."), digits)
        parsed = digits.str.replace_all(MINUS, "-").str.to_lowercase().cast(nw.Float64)
        return self._nan_to_null(parsed)

    def _nan_to_null(self, numbers: nw.Expr) -> nw.Expr:
        return numbers.fill_nan(None) if self.has_nan else numbers

    def _contains(self, mark: str) -> nw.Expr:
        return self.untrimmed_text.str.contains(mark, literal=True)

    def _matches(self, pattern: str) -> nw.Expr:
        return self.untrimmed_text.str.contains(pattern)


def is_among(column: nw.Expr, values: Sequence[object]) -> nw.Expr:
    """Whether each cell is one of the values. It is never null, and `values` may be empty."""
    if not values:
        return column.is_null() & ~column.is_null()
    return column.is_in(values).fill_null(False)


def is_missing_word(value: str | None, words: frozenset[str] = MISSING_WORDS) -> bool:
    """Whether a value is None, empty, or one of the words for missing, in any letter case."""
    return (value or "").lower() in words


def missing_words_for_classes(layout: Layout) -> frozenset[str]:
    """The words that mean missing in a column of labels or predictions.

    A word is a class instead if the user named it as positive, if it is a dash and "+" is the
    positive value, or if it is like "None" beside "Mild" and "Severe" in a multiclass audit.
    """
    positives = _named_positives(layout)
    words = (MISSING_WORDS | _DASHES) - positives
    if layout.multiclass:
        words -= _POSSIBLE_CLASSES
    elif "+" in positives:
        words -= _DASHES
    return words | {""}


def read_classes(column: str, values: Sequence[str | None], layout: Layout) -> list[str | None]:
    """The values of a label or prediction column, with None in place of the missing words."""
    distinct, words = set(values), missing_words_for_classes(layout)
    missing = {value for value in distinct if is_missing_word(value, words)}
    if any(missing):
        _check_negative_class_is_not_lost(column, distinct, layout)
    return [None if value in missing else value for value in values]


def date_key(field: Field, period: Period) -> nw.Expr:
    """The key that the engine groups by: the day, or the month if that is fine enough.

    A typed date gives an integer such as 20260301, since writing timestamps as text is slow. Text
    gives "2026-03-01" or "2026-03". A cell that is not a date gives 0 or "". As in `where`, a
    timestamp falls on the date that its cell shows, in the cell's own time zone.
    """
    is_date = _is_date(field, period)
    if _has_date_type(field):
        parts = field.raw.dt.year(), field.raw.dt.month(), field.raw.dt.day()
        year, month, day = (part.fill_null(0).cast(nw.Int64) for part in parts)
        key = year * 10_000 + month * 100 + (day if _needs_days(period) else 1)
        return nw.when(is_date).then(key).otherwise(0)
    length = DATE_LENGTH if _needs_days(period) else len("2026-03")
    return nw.when(is_date).then(field.text.str.slice(0, length)).otherwise(nw.lit(""))


def period_names(keys: Sequence[object], period: Period) -> list[str | None]:
    """The name of the period of each `date_key`, such as "2026-Q1". Names sort in time order."""
    codes, distinct = factorize(keys)
    names = [_period_name(key, period) for key in distinct]
    return [names[code] for code in codes.tolist()]


def date_checks(field: Field, period: Period) -> Iterator[tuple[nw.Expr, str, str]]:
    """For each kind of cell that cannot be cut: a flag for its rows, the problem and the hint."""

    def unless_date(flag: nw.Expr) -> nw.Expr:
        return nw.when(_is_date(field, period)).then(False).otherwise(flag)

    if _has_date_type(field):
        has_value = ~field.raw.is_null()
    else:
        has_value = ~field.is_missing
        yield (
            unless_date(field.text.str.contains(YEAR_LAST)),
            "holds a date in a form that may have the day or the month first, such as {example},",
            "write the dates with the year first, as in 2026-03-04, or parse them in a data frame.",
        )
    yield (
        unless_date(has_value),
        f"cannot be cut by {period}: it holds a value that is not a date of the form "
        "2026-03-04, such as {example},",
        "write the dates as in 2026-03-04; in a spreadsheet, format the cells as dates. "
        f"If the value means that the date is not known, name it with {option_name('unknown')}.",
    )


def _check_negative_class_is_not_lost(
    column: str, values: Iterable[str | None], layout: Layout
) -> None:
    """Refuse a column of only "Flagged" and "None", where "None" may be negative or missing."""
    missing_words = missing_words_for_classes(layout)
    spelling_of = {value.lower(): value for value in values if value}
    classes = spelling_of.keys() - missing_words
    suspects = spelling_of.keys() & missing_words & _POSSIBLE_CLASSES
    if all(value in _USUAL_POSITIVES or parse_number(value) is not None for value in classes):
        suspects &= _DASHES  # Beside 1 or True, "None" is a program's word for missing.
    if suspects and classes and classes <= (_named_positives(layout) or _USUAL_POSITIVES):
        word = quote(spelling_of[min(suspects)])
        positives = sorted(spelling_of[name] for name in classes)
        raise FairsectError(
            f"column {quote(column)} holds no class but the positive {listing(positives)}, "
            f"so {word} may mean negative or missing.",
            f"write 'no' in place of {word} if it is negative, or else leave those cells empty.",
        )


def _named_positives(layout: Layout) -> set[str]:
    """The values that the user named as positive, in lower case."""
    return {value.lower() for value in layout.positive + layout.label_positive}


def _as_string(cells: nw.Expr) -> nw.Expr:
    return cells.cast(nw.String).fill_null("")


def _if_else(condition: nw.Expr, then: nw.Expr | int, otherwise: nw.Expr | int) -> nw.Expr:
    return nw.when(condition).then(then).otherwise(otherwise)


def _balanced_sum(terms: Sequence[nw.Expr]) -> nw.Expr:
    """Add the terms as a balanced tree. `sum_horizontal` is slower, and nests hundreds too deep."""
    if len(terms) <= 1:
        return terms[0]
    half = len(terms) // 2
    return _balanced_sum(terms[:half]) + _balanced_sum(terms[half:])


def _period_name(key: object, period: Period) -> str | None:
    if not key:
        return None
    digits = str(key).replace("-", "")[: len("20260301")]
    if len(digits) == len("202603"):
        digits += "01"
    day = date.fromisoformat(digits)
    return _NAME_FORMATS[period].format(day=day, quarter=(day.month + 2) // 3)


def _needs_days(period: Period) -> bool:
    return period in ("day", "week")


def _has_date_type(field: Field) -> bool:
    return field.dtype in (nw.Date, nw.Datetime)


def _is_date(field: Field, period: Period) -> nw.Expr:
    if _has_date_type(field):
        return field.raw.dt.year().fill_null(0).is_between(1000, 9999)
    pattern = _REAL_DAY if _needs_days(period) else f"{_REAL_DAY}|{_WHOLE_MONTH}"
    return field.text.str.contains(pattern)
