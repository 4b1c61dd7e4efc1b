"""--bin cuts dates into periods, and a column of many dates asks for it."""

from datetime import date, datetime, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from test_every_source import source  # noqa: F401

import fairsect
from fairsect import FairsectError

DAYS = [date(2026, 10, 1), date(2025, 12, 29), None, date(2026, 2, 28), date(2027, 1, 3)]
NAMES = {
    "day": ["2025-12-29", "2026-02-28", "2026-10-01", "2027-01-03"],
    # ISO 8601: a week belongs to the year of its Thursday.
    "week": ["2026-W01", "2026-W09", "2026-W40", "2026-W53"],
    "month": ["2025-12", "2026-02", "2026-10", "2027-01"],
    "quarter": ["2025-Q4", "2026-Q1", "2026-Q4", "2027-Q1"],
    "year": ["2025", "2026", "2027"],
}


def tabulate(cells, period, **options):
    data = {"at": cells, "p": [1] * len(cells)} if isinstance(cells, list) else cells
    return fairsect.tabulate(data, sensitive="at", prediction="p", bin=f"at={period}", **options)


def periods(*given, **options):
    return [name for [name] in tabulate(*given, **options).subgroups.keys]


def test_dates_timestamps_and_text_on_every_engine(source):  # noqa: F811
    late = [day and datetime(day.year, day.month, day.day, 23, 59) for day in DAYS]
    text = [day and f" {day}T23:30:00-05:00" for day in DAYS]
    table = fairsect.tabulate(
        source(a=DAYS, b=late, c=text, d=text, p=[1] * 5),
        sensitive=list("abcd"),
        prediction="p",
        bin={"a": "week", "b": "month", "c": "day", "d": "quarter"},
    )
    expected = zip(*(NAMES[each] for each in ("week", "month", "day", "quarter")), strict=True)
    assert table.subgroups.keys == (*expected, (None,) * 4)


@pytest.mark.parametrize("period", NAMES)
def test_periods_are_named_in_order_of_time(period):
    assert periods(DAYS, period) == [*NAMES[period], None]


def test_every_day_of_the_calendar_is_read():
    days = [date(1999, 1, 1) + timedelta(n) for n in range(2200)]
    assert periods([str(day) for day in days], "day") == [str(day) for day in days]


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_timestamp_keeps_its_own_time_zone_as_in_where(engine):
    at = pd.to_datetime(["2026-03-31 23:30", "2026-04-01 00:30"]).tz_localize("America/New_York")
    frame = engine(pd.DataFrame({"at": at, "p": [1, 0]}))
    assert periods(frame, "month") == ["2026-03", "2026-04"]
    assert periods(frame, "month", where="at<2026-04-01") == ["2026-03"]


def test_missing_dates_and_whole_months():
    cells = ["2026-03", "2026-02-01", "NaT", "", "1900-01-01", "0000-00-00"]
    table = tabulate(cells, "Quarter", unknown=["1900-01-01", "0000-00-00"])
    assert (table.subgroups.keys, table.people.tolist()) == ((("2026-Q1",), (None,)), [2, 4])


@pytest.mark.parametrize(
    ("cell", "period", "message"),
    [
        ("03/04/2026", "month", "may have the day or the month first, such as '03/04/2026'"),
        ("2026-02-29", "month", "not a date of the form 2026-03-04, such as '2026-02-29'"),
        ("2026/02/16", "month", "not a date of the form 2026-03-04"),
        ("2100-02-29", "week", "not a date"),
        ("2026-04-31", "day", "not a date"),
        ("2026-03", "week", "cannot be cut by week"),
        ("46082", "year", "format the cells as dates"),
        ("2026-03-01", "monthly", "cannot be 'monthly'.*'quarter'"),
    ],
)
def test_what_cannot_be_cut_is_refused(cell, period, message):
    with pytest.raises(FairsectError, match=f"(?s){message}"):
        tabulate(["2026-03-01", cell], period)


@pytest.mark.parametrize(
    ("count", "step", "form"),
    [
        (336, "D", None),
        (100_001, "s", None),
        *((40, "D", form) for form in ("%d/%m/%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y")),
    ],
)
def test_a_column_of_many_dates_asks_for_periods(count, step, form):
    at = pd.date_range("2026-01-01", periods=count, freq=step)
    frame = pd.DataFrame({"at": at.strftime(form) if form else at, "g": "a", "p": 1})
    with pytest.raises(FairsectError, match="bin='at=month'"):
        fairsect.tabulate(frame, sensitive="g", control="at", prediction="p")


@pytest.mark.parametrize("kind", [datetime.date, lambda at: at], ids=["date", "timestamp"])
def test_dates_as_a_control_are_refused_on_every_engine(source, kind):  # noqa: F811
    days = [kind(datetime(2026, 1, 1, 9) + timedelta(n)) for n in range(60)]
    rows = source(at=days, g=["a", "b"] * 30, p=[1, 0, 0] * 20)
    with pytest.raises(FairsectError, match=r"(?s)holds 60 dates.*bin='at=month'"):
        fairsect.tabulate(rows, sensitive="g", control="at", prediction="p")


def test_a_saved_table_keeps_its_period(tmp_path):
    table = tabulate(DAYS, "month")
    fairsect.save_table(table, path := tmp_path / "table.json")
    assert fairsect.load_table(path) == table
    assert fairsect.audit(path, bin={"at": "month"}, uncertainty="none").results
    with pytest.raises(FairsectError, match="not read with bin"):
        fairsect.audit(path, bin={"at": "year"})
    with pytest.raises(FairsectError, match="do not match"):
        table + tabulate(DAYS, "year")
