"""Totals and pivot tables are refused, and data that only looks like them is read."""

import io

import pandas as pd
import pytest
from samples import audit, by_key, result, tallies

from fairsect import FairsectError

COUNTS = "g,p,n/F,1,40/F,0,60/M,1,70/M,0,50"
SALARIES = "name,g,pay/Al,M,510/Bo,M,620/Cy,F,430/Di,F,540/Ed,,350"
PIVOT = "sex,g,p,n/F,B,1,40/,,0,60/,W,1,50/,,0,50/M,B,1,60/,,0,40/,W,1,80/,,0,20"


@pytest.fixture
def read(write):
    def read(text, **options):
        usual = {"prediction": None, "metric": "mean=pay"} if "pay" in text else {"count": "n"}
        return audit(write(text.replace("/", "\n") + "\n"), label=None, **usual | options)

    return read


@pytest.mark.parametrize(
    ("text", "options", "row"),
    [
        (COUNTS + "/Total,1,110/Total,0,110", {}, "Total,[01]"),
        (COUNTS + "/Grand Total,,220", {}, "Grand Total,"),
        (COUNTS + "/Gesamt,,225", {}, "Gesamt"),
        (COUNTS + "/All,1,110/All,0,110", {}, "All"),
        (COUNTS + "/Both sexes,1,110/Both sexes,0,110", {}, "Both sexes"),
        (COUNTS + "/F Total,,100", {}, "F Total"),
        (COUNTS + "/F,Total,100/M,Total,120", {"positive": 1}, "[FM],Total"),
        (COUNTS + "/,1,110/,0,110", {}, ",[01]"),
        (COUNTS + "/F,,100/M,,120/,,220", {}, ","),
        (COUNTS + "/,1,7/,,227", {}, ",,227"),
        ("h,g,p,n/x,F,1,4/x,M,1,5/x,Total,1,9/y,F,1,80/y,M,0,9", {"control": "h"}, "x,Total"),
        ("g,pay/F,400/F,500/M,600/M,700/Total,2200", {}, "Total"),
        ("g,pay/F,400/F,500/M,600/M,700/Average,550", {}, "Average"),
        ("g,pay/F,4/M,6/Subtotal,10/F,5/M,8/Subtotal,13", {}, "Subtotal"),
        (SALARIES + "/Total,,9", {}, "Total,,9"),
        (SALARIES + "/,,2450", {}, ",,2450"),
    ],
)
def test_totals_are_refused(read, text, options, row):
    with pytest.raises(FairsectError, match=f"row of totals.*: '{row}"):
        read(text, **options)


def test_totals_in_a_file_of_their_own(write):
    files = [write(COUNTS.replace("/", "\n")), write("g,p,n\nTotal,1,110\nTotal,0,110", "all.csv")]
    with pytest.raises(FairsectError, match="row of totals"):
        audit(files, label=None, count="n")


def test_both_remedies_work(read):
    text = COUNTS + "/Total,1,110/Total,0,110"
    assert read(text, where="g!=Total").people.read == 220
    assert read(text, where="g=Total").people.read == 220
    assert tallies(result(read(text, categorical="g")))["Total"] == (110, 220)
    assert by_key(read(SALARIES + "/,,2450", where="g!=").results[0]) == {"F": 485, "M": 565}
    assert tallies(result(read(PIVOT, categorical="g")))[None] == (0, 170)


@pytest.mark.parametrize(
    ("text", "people"),
    [
        (COUNTS + "/Total,1,30/Total,0,20", 270),
        (COUNTS + "/All,1,300/All,0,200", 720),
        (COUNTS + "/All others,1,90/Total Rewards,0,200", 510),
        (COUNTS + "/,1,35/,0,15", 270),
        (COUNTS + "/,1,120/,0,100", 440),
        ("g,p,n/M,1,5/F,1,6/,1,7/M,0,8/F,0,9/,0,1", 36),
        ("g,y,p,n/M,1,1,800/M,,0,200/F,1,1,400/F,,0,600", 2000),
        ("g,pay/Total,4/Total,5/Total,7/Partial,6/Partial,8/All,3/All,1", 7),
        (SALARIES, 5),
        ("g,p,n/F,T,50/F,F,49/M,T,50/M,F,50/M,,1", 200),
        ("g,pay/Thai,4/Thai,5/Dim Sum,7/T,3", 4),
    ],
)
def test_what_only_looks_like_a_summary_is_read(read, text, people):
    assert read(text).people.read == people


@pytest.mark.parametrize(
    "options", [{"sensitive": ["sex", "g"]}, {"sensitive": "g"}, {"where": "sex=F"}]
)
def test_a_pivot_table_is_refused(read, options):
    with pytest.raises(FairsectError, match=r"(?s)pivot table.*Repeat All Item Labels"):
        read(PIVOT, **options)


def test_people_listed_under_headings_are_refused(read):
    with pytest.raises(FairsectError, match="pivot table"):
        read("g,pay/F,4/,5/,5/M,6/,8")
    assert read("g,pay/F,4/M,6/,5/,5/,8").people.read == 5


def test_a_pivot_table_in_a_workbook_or_a_frame(tmp_path):
    frame = pd.read_csv(io.StringIO(PIVOT.replace("/", "\n")))
    frame.to_excel(tmp_path / "pivot.xlsx", index=False)
    options = {"sensitive": ["sex", "g"], "label": None, "count": "n", "subsets": "none"}
    for data in (frame, tmp_path / "pivot.xlsx"):
        with pytest.raises(FairsectError, match="pivot table"):
            audit(data, **options)
    assert by_key(result(audit(frame.ffill(), **options)))["F", "B"] == 0.4


def test_a_column_of_figures_with_a_gap_is_no_outline():
    data = {"pay": [10.5, None, 30.5, 40.5], "g": list("abab"), "p": [1, 1, 0, 0], "n": [2] * 4}
    report = audit(data, label=None, count="n", metric=["selection_rate", "mean=pay"])
    assert by_key(result(report, "mean=pay")) == {"a": 20.5, "b": 40.5}


def test_a_total_that_holds_the_sum_of_a_binned_attribute(write):
    people = "Al,M,30,1,1\nBo,M,50,0,2\nCy,F,35,1,1\nDi,F,60,0,3\nEd,,20,1,1\n"
    options = {"sensitive": ["age", "g"], "bin": "age=40", "label": None, "weight": "w"}
    assert audit(write(f"name,g,age,p,w\n{people}"), **options).rows.used == 5
    with pytest.raises(FairsectError, match="row of totals, whose 'g' is blank"):
        audit(write(f"name,g,age,p,w\n{people}Total,,195,3,8\n"), **options)
