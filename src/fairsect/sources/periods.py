"""Cutting a column of dates into days, ISO weeks, months, quarters or years.

The engine groups the rows by day or by month (`date_key`), and Python names the period of the few
keys that come back (`period_names`). As in `where`, a timestamp falls on the date that its cell
shows, in the cell's own time zone.
"""

from collections.abc import Iterator, Sequence
from datetime import date

import narwhals as nw

from fairsect._core.dates import DATE_LENGTH, YEAR_LAST, Period
from fairsect._core.errors import option_name
from fairsect._core.subgroups import factorize
from fairsect.sources.expressions import Field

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


def date_key(field: Field, period: Period) -> nw.Expr:
    """The key that the engine groups by: the day, or the month if that is fine enough.

    A typed date gives an integer such as 20260301, since writing timestamps as text is slow. Text
    gives "2026-03-01" or "2026-03". A cell that is not a date gives 0 or "".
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
