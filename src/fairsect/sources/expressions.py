"""How one column's cells are read inside a query, in the same way by every engine."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from fairsect._core.dates import DATE_LENGTH, YEAR_LAST, Period
from fairsect._core.errors import option_name
from fairsect._core.levels import LevelRules
from fairsect._core.subgroups import factorize
from fairsect._core.text import SPACES
from fairsect.sources.missing_values import MISSING_WORDS
from fairsect.sources.number_parsing import GRAMMAR, IN_DOUBT, MINUS, PADDING, Form

# MERGED from sources.expressions:
# How one column's cells are read inside a query, in the same way by every engine.


# Most cells of a file with decimal commas, which need not go through the whole grammar.
_PLAIN_COMMA = "^-?[0-9]*,[0-9]+$"


@dataclass(frozen=True)
class Field:
    """One column of a source."""

    alias: str
    dtype: DType
    # Ibis strips only its own choice of characters.
    can_strip: bool = True
    # SQLite, for one, has no NaN and no test for it.
    has_nan: bool = True
    # A column where DuckDB has already read some of the cells as numbers.
    cast_alias: str | None = None
    # Whether those were plain digits with a point, and not true numbers as a workbook has.
    casts_text: bool = False
    # The decimal mark, if the user gave it.
    decimal: str | None = None
    # Where commas separate the cells, a point is a decimal one unless the column shows otherwise.
    expects_points: bool = False
    missing_words: frozenset[str] = MISSING_WORDS

    @property
    def is_numeric(self) -> bool:
        return self.dtype.is_numeric() or self.dtype == nw.Boolean

    @property
    def raw(self) -> nw.Expr:
        return nw.col(self.alias)

    @property
    def text(self) -> nw.Expr:
        """The cells as trimmed text, with null as empty."""
        cells = self._without_nan(self.raw) if self.dtype.is_float() else self.raw
        text = _as_string(cells).str
        return (
            text.strip_chars(SPACES)
            if self.can_strip
            else text.replace_all(f"^[{SPACES}]+|[{SPACES}]+$", "")
        )

    @property
    def is_empty(self) -> nw.Expr:
        if self.dtype.is_float():
            return self._without_nan(self.raw).is_null()
        if self.dtype in (nw.String, nw.Object, nw.Categorical, nw.Enum):
            return self.raw.is_null() | (self.text == "")
        return self.raw.is_null()

    @property
    def is_missing(self) -> nw.Expr:
        if self.is_numeric:
            return self.is_empty
        missing = self.raw.is_null() | self.text.str.to_lowercase().is_in(
            sorted(self.missing_words)
        )
        if self.dtype != nw.String:
            return missing
        # A streaming engine then skips the work on text for the commonest values.
        return nw.when(self.raw.is_in(["0", "1"]).fill_null(False)).then(False).otherwise(missing)

    @property
    def number(self) -> nw.Expr:
        """The cells as floats. Null where a cell is missing or is no number.

        With no `decimal`, the mark of a cell in doubt is read as a decimal one. The column's
        `form`s then show whether that was right.
        """
        if self.is_numeric:
            return self._without_nan(self.raw.cast(nw.Float64))
        digits = nw.lit("nan" if self.has_nan else None, nw.String)
        for mark in self.decimal or ",.":
            fits = self._matches(GRAMMAR[mark])
            if mark == "." and not self.decimal:
                fits = fits & ~(self._holds(",") & self._matches(IN_DOUBT))
            bare = self._string.str.replace_all(PADDING[mark], "")
            digits = nw.when(fits).then(bare.str.replace_all(",", ".")).otherwise(digits)
        parsed = digits.str.replace_all(MINUS, "-").str.to_lowercase().cast(nw.Float64)
        parsed = self._without_nan(parsed)
        if not self.cast_alias:
            return parsed
        if self.decimal != ".":
            plain = self.raw.str.replace_all(",", ".", literal=True).cast(nw.Float64)
            parsed = _choose(self._matches(_PLAIN_COMMA), plain, parsed)
        cast = nw.col(self.cast_alias)
        if self.decimal == "," and self.casts_text:
            cast = nw.when(~self._holds(".")).then(cast)
        return _choose(cast.is_null(), parsed, cast)

    def form(self, number: nw.Expr) -> nw.Expr:
        """The `Form` of each cell that this field's `number` has read from text, or else 0."""
        # Each `when` spares most cells the patterns, in an engine that streams them.
        in_doubt = _choose(number.abs().is_between(1, 1000), self._matches(IN_DOUBT), False)
        point = _choose(in_doubt, +Form.POINT_IN_DOUBT, +Form.POINT)
        comma = _choose(in_doubt, +Form.COMMA_IN_DOUBT, +Form.COMMA)
        is_point = self._matches(GRAMMAR["."]) & ~(self._holds(",") & in_doubt)
        is_marked = ~number.is_null() & (self._holds(".") | self._holds(","))
        form = _choose(is_marked, _choose(is_point, point, comma), 0)
        if not self.cast_alias:
            return form
        plain = _choose(self._holds("."), +Form.POINT if self.expects_points else point, 0)
        form = _choose(self._matches(_PLAIN_COMMA), comma, form)
        return _choose(nw.col(self.cast_alias).is_null(), form, plain if self.casts_text else 0)

    @property
    def _string(self) -> nw.Expr:
        return _as_string(self.raw)

    def _without_nan(self, numbers: nw.Expr) -> nw.Expr:
        return numbers.fill_nan(None) if self.has_nan else numbers

    def _holds(self, mark: str) -> nw.Expr:
        return self._string.str.contains(mark, literal=True)

    def _matches(self, pattern: str) -> nw.Expr:
        return self._string.str.contains(pattern)

    def band(
        self, number: nw.Expr, edges: Iterable[float], exact: Container[float] = ()
    ) -> nw.Expr:
        """How many of the edges this field's `number` reaches, or −1 where it is missing.

        The `exact` ones were found in the data, and not typed.
        """
        if self.dtype == nw.Float32:
            # In single precision 0.7 is 0.69999999, which must still reach an edge of 0.7.
            edges = [edge if edge in exact else float(np.float32(edge)) for edge in edges]
        reached = _total([(number >= edge).cast(nw.Int32) for edge in edges])
        return nw.when(number.is_null()).then(nw.lit(-1, nw.Int32)).otherwise(reached)


def _as_string(cells: nw.Expr) -> nw.Expr:
    return cells.cast(nw.String).fill_null("")


def _choose(condition: nw.Expr, then: nw.Expr | int, otherwise: nw.Expr | int) -> nw.Expr:
    return nw.when(condition).then(then).otherwise(otherwise)


def _total(terms: Sequence[nw.Expr]) -> nw.Expr:
    """Added in halves. `sum_horizontal` is slower, and nests too deep for hundreds of terms."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


# MERGED from sources.periods:
# Cutting a column of dates into days, weeks, months, quarters or years.
#
# The engine groups by the day or the month, and the few that come back are named here. As in
# --where, a timestamp falls on the date that its cell shows, in the cell's own time zone.


_YEAR = "[1-9][0-9]{3}"
_MONTH = "(?:0[1-9]|1[0-2])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY_OF_YEAR = (
    f"{_MONTH}-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_LEAP_YEAR = f"[1-9][0-9]{_FOURTH}|(?:[2468][048]|[13579][26])00"
# Only the days that the calendar has.
_REAL_DAY = f"^(?:{_YEAR}-(?:{_DAY_OF_YEAR})|(?:{_LEAP_YEAR})-02-29)(?:$|[ T])"
_WHOLE_MONTH = f"^{_YEAR}-{_MONTH}$"

_NAMES: dict[Period, str] = {
    "day": "{0:%Y-%m-%d}",
    "week": "{0:%G-W%V}",
    "month": "{0:%Y-%m}",
    "quarter": "{0:%Y}-Q{1}",
    "year": "{0:%Y}",
}


def date_key(field: Field, period: Period) -> nw.Expr:
    """What the engine groups by: 20260301 for a typed date, and for text 2026-03-01 or 2026-03."""
    by_day = _needs_days(period)
    if _is_typed(field):  # Writing a timestamp as text would take many times as long.
        year, month, day = (part.fill_null(0).cast(nw.Int64) for part in _parts(field))
        key = year * 10_000 + month * 100 + (day if by_day else 1)
        return nw.when(_is_date(field, period)).then(key).otherwise(0)
    start = field.text.str.slice(0, DATE_LENGTH if by_day else len("2026-03"))
    return nw.when(_is_date(field, period)).then(start).otherwise(nw.lit(""))


def period_names(keys: Sequence[object], period: Period) -> list[str | None]:
    """The period of each `date_key`. Their names sort in order of time."""

    def name(key: object) -> str | None:
        if not key:
            return None
        day = date.fromisoformat((str(key).replace("-", "") + "01")[: len("20260301")])
        return _NAMES[period].format(day, (day.month + 2) // 3)

    codes, distinct = factorize(keys)
    names = [*map(name, distinct)]
    return [names[code] for code in codes.tolist()]


def date_faults(field: Field, period: Period) -> Iterator[tuple[nw.Expr, str, str]]:
    """The cells that cannot be cut, with the problem and the hint."""

    def unless_date(flag: nw.Expr) -> nw.Expr:
        return nw.when(_is_date(field, period)).then(False).otherwise(flag)

    if not _is_typed(field):
        yield (
            unless_date(field.text.str.contains(YEAR_LAST)),
            "holds a date in a form that may have the day or the month first, such as {example},",
            "write the dates with the year first, as in 2026-03-04, or parse them in a data frame.",
        )
    yield (
        unless_date(~field.raw.is_null() if _is_typed(field) else ~field.is_missing),
        f"cannot be cut by {period}: it holds a value that is no date of the form 2026-03-04, "
        "such as {example},",
        "write the dates as in 2026-03-04; in a spreadsheet, format the cells as dates. "
        f"If the value stands for no date, name it with {option_name('unknown')}.",
    )


def _needs_days(period: Period) -> bool:
    return period in ("day", "week")


def _is_typed(field: Field) -> bool:
    return field.dtype in (nw.Date, nw.Datetime)


def _parts(field: Field) -> tuple[nw.Expr, nw.Expr, nw.Expr]:
    return field.raw.dt.year(), field.raw.dt.month(), field.raw.dt.day()


def _is_date(field: Field, period: Period) -> nw.Expr:
    if _is_typed(field):
        return field.raw.dt.year().fill_null(0).is_between(1000, 9999)
    return field.text.str.contains(
        _REAL_DAY if _needs_days(period) else f"{_REAL_DAY}|{_WHOLE_MONTH}"
    )


# MERGED from sources.clusters.identifiers:
# Which rows are of one cluster.


_EXACT = 2.0**53
# Text like this is no word for missing, and needs no tidying. It spares most cells that work.
_PLAIN = "^[A-Za-z0_-]*[1-9][A-Za-z0-9_-]*$"


def lacks_identifier(field: Field) -> nw.Expr:
    if field.dtype != nw.String:
        return field.is_missing
    return nw.when(_is_plain(field)).then(False).otherwise(field.is_missing)


def identifier(field: Field, *, as_text: bool, rules: LevelRules) -> nw.Expr:
    """Spaces around it do not count, and 17.0 is 17.

    Nor does letter case: two people taken for one only widen an interval, and one taken for two
    narrows it falsely.

    Sources whose columns may be of different types are compared `as_text`.
    """
    if field.is_numeric and not as_text:
        return field.raw
    if field.dtype.is_integer():
        return field.raw.cast(nw.String)
    if field.dtype.is_float():  # Each engine writes large floats in its own way.
        whole = field.number.fill_null(0.0).clip(-_EXACT, _EXACT).round().cast(nw.Int64)
        return nw.when(field.number == whole).then(whole.cast(nw.String)).otherwise(field.text)
    text = field.text
    bare = text.str.replace_all(r"\.0+$", "")
    tidy = nw.when(text.str.contains(r"^-?[0-9]+\.0+$")).then(bare).otherwise(text)
    if field.dtype == nw.String:
        tidy = nw.when(_is_plain(field)).then(field.raw).otherwise(tidy)
    return tidy if rules.keep_case else tidy.str.to_lowercase()


def _is_plain(field: Field) -> nw.Expr:
    return field.raw.str.contains(_PLAIN).fill_null(False)
