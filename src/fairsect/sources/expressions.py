"""How one column's cells are read inside a query, in the same way by every engine.

A `Field` wraps a column and gives Narwhals expressions for its cells: as trimmed text, as numbers,
as missing or not, and as cluster identifiers. Engines disagree about nulls, NaN, white space and
casts, and this module hides those differences.

Many expressions start with a cheap test for the commonest cells. A streaming engine evaluates the
other branch of a `when` only for the remaining rows, which skips most of the regular expressions.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from fairsect._core.levels import LevelRules
from fairsect._core.text import SPACES
from fairsect.sources.missing_values import MISSING_WORDS
from fairsect.sources.number_parsing import (
    AMBIGUOUS_PATTERN,
    MINUS,
    NUMBER_PATTERNS,
    PADDING_PATTERNS,
    MarkUse,
)

# Above this, a float no longer holds every whole number.
MAX_EXACT_INTEGER = 2.0**53

# Most cells of a file with decimal commas, which need not go through the whole grammar.
_SIMPLE_DECIMAL_COMMA = "^-?[0-9]*,[0-9]+$"
# An identifier like this is no word for missing, and needs no trimming.
_SIMPLE_IDENTIFIER = "^[A-Za-z0_-]*[1-9][A-Za-z0-9_-]*$"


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
        is_missing_word = self.text.str.to_lowercase().is_in(sorted(self.missing_words))
        is_missing = self.raw.is_null() | is_missing_word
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
        rules keep it. Merging two people only widens an interval, whereas splitting one person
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
        """The engine's version of `number_parsing.parse_number`."""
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
    """Whether each cell is one of the values. It is never null, and the values may be none."""
    if not values:
        return column.is_null() & ~column.is_null()
    return column.is_in(values).fill_null(False)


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
