"""The views of a long table: columns, CSV and a flat dict."""

import pytest

from fairsect import FairsectError
from fairsect.render.exports import (
    LONGEST_KEY,
    Frame,
    LongTable,
    Row,
    as_csv,
    flat_numbers,
    wide_columns,
)

TABLE = LongTable(
    frames={
        "rates": Frame(labels=["model"], attributes=["sex", "value"], figures=["value", "note"]),
        "empty": Frame(figures=["value"]),
    },
    rows=[
        Row("totals", {"people": 30}, tracked=["people"]),
        Row(
            "rates",
            {"model": "s>=1", "value": 0.5, "unlisted": 7},
            key={"sex": "F", "value": "=high"},
            path=("s>=1", "sex F"),
            tracked=["value"],
        ),
        Row(
            "rates",
            {"model": "s>=1", "value": None, "note": "nobody"},
            key={"sex": "M"},
            path=("s>=1", "sex M"),
            tracked=["value"],
        ),
    ],
)


def test_a_frame_has_the_listed_columns_of_its_own_kind_of_row():
    assert list(wide_columns(TABLE).items()) == [
        ("model", ["s>=1", "s>=1"]),
        ("sex", ["F", "M"]),
        ("value_", ["=high", None]),
        ("value", [0.5, None]),
        ("note", [None, "nobody"]),
    ]
    assert wide_columns(TABLE, "empty") == {"value": []}
    with pytest.raises(FairsectError, match="totals"):
        wide_columns(TABLE, "totals")


def test_csv_has_no_formula():
    assert as_csv(wide_columns(TABLE)).splitlines() == [
        "model,sex,value_,value,note",
        "s>=1,F,'=high,0.5,",
        "s>=1,M,,,nobody",
    ]


def test_the_flat_dict_has_only_the_tracked_figures_that_are_defined():
    assert flat_numbers(TABLE) == {"people": 30, "s_ge_1/sex_F/value": 0.5}


def test_keys_that_would_clash_or_be_too_long_stay_distinct():
    names = ["a b", "a/b", "x" * 300 + "1", "x" * 300 + "2"]
    rows = [Row("any", {"n": n}, path=(name,), tracked=["n"]) for n, name in enumerate(names)]
    numbers = flat_numbers(LongTable({}, rows))
    assert list(numbers.values()) == [0, 1, 2, 3]
    assert max(map(len, numbers)) == LONGEST_KEY
