"""Cutting a column of dates into days, weeks, months, quarters or years.

The engine groups by the day or the month, and the few that come back are named here. As in
--where, a timestamp falls on the date that its cell shows, in the cell's own time zone.
"""

from collections.abc import Iterator, Sequence
from datetime import date

import narwhals as nw

from fairsect._core.dates import DATE_LENGTH, YEAR_LAST, Period
from fairsect._core.option_names import option_name
from fairsect._core.subgroups import factorize
from fairsect.sources.expressions import Field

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
