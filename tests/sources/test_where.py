"""Choosing rows, and values that mean not known."""

import pandas as pd
import pytest
from notes import mentions
from samples import audit, result, tallies

import fairsect
from fairsect import FairsectError

LOANS = """\
id,g,action,rate,band,pay>50K,at,y,p
9007199254740992,F,1,3.5,<30,1,2026-03-01 09:30:00,1,1
9007199254740993,F,2,Exempt,>=30,0,2026-03-01 00:00:00,NA,0
3,M,4,6,<30,1,2026-03-02 00:00:00,,1
4,NA,5,,a=b,0,,0,1
5,Decline,1,7,65+,0,2026-02-28 23:59:59,1,0
,,,,,,,,
"""


@pytest.fixture(params=["file", "frame"])
def loans(request, write):
    path = write(LOANS)
    if request.param == "file":
        return path
    return pd.read_csv(
        path, keep_default_na=False, na_values="", dtype={"id": "Int64"}, parse_dates=["at"]
    )


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["action=1", "action = 2.0"], {"F": 2, "Decline": 1}),
        (["action!=4", "action!=5", "rate!=exempt"], {"F": 1, "Decline": 1}),
        (["action>1", "action<=4"], {"F": 1, "M": 1}),
        ("y!=", {"F": 1, "NA": 1, "Decline": 1}),
        (["y=", "y=0"], {"F": 1, "M": 1, "NA": 1}),
        ("g!=", {"F": 2, "M": 1, "NA": 1, "Decline": 1}),
        (["band=>=30", "band=a=b"], {"F": 1, "NA": 1}),
        ("pay>50K=true", {"F": 1, "M": 1}),
        ("id=9007199254740993", {"F": 1}),
        ("at=2026-03-01", {"F": 2}),
        ("at=2026-03-01T09:30", {"F": 1}),
        ("at<=2026-03-01", {"F": 2, "Decline": 1}),
    ],
)
def test_what_is_kept(loans, where, kept):
    table = fairsect.tabulate(loans, sensitive="g", label="y", prediction="p", where=where)
    assert dict(zip((key for [key] in table.subgroups.keys), table.people, strict=True)) == kept
    assert (table.intake.rows_removed, table.intake.blank_rows) == (5 - sum(kept.values()), 1)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("action", "cannot take 'action'"),
        ("action>high", "cannot take"),
        ("action<>4", "cannot take"),
        ("at<2026-02-30", "cannot take"),
        ({"action": 1}, "cannot take"),
        ("acton=1", "no column 'acton'.*did you mean 'action'"),
        (["g=F", "g=Declin"], "'g=Declin' matches no row.*did you mean 'Decline'"),
        ("g=.*", "matches no row"),
        (["g=M", "action=1"], "keeps none of 5 rows"),
        (["band>20", "action=1"], r"cannot be decided.* holds '65\+', '<30'"),
        ("action>2026-01-01", "not a date"),
    ],
)
def test_what_is_refused(write, where, message):
    with pytest.raises(FairsectError, match=f"(?s){message}"):
        audit(write(LOANS), where=where)


def test_nothing_goes_unreported(loans):
    report = audit(loans, label=None, where=["rate<10", "action!=9"], unknown="Refused")
    assert mentions(report.notes, "--where", "2 rows", "'rate'")
    assert mentions(report.notes, "--where", "'action!=9'", "none", "5 rows")
    assert mentions(report.notes, "--unknown", "'Refused'", "none", "3 rows")


def test_rows_are_chosen_before_other_columns_are_checked(loans):
    options = {"label": None, "prediction": None, "score": "rate", "threshold": 5}
    with pytest.raises(FairsectError, match="'Exempt'"):
        audit(loans, **options)
    report = audit(loans, where=["rate!=Exempt", "rate!=", "g!="], unknown="Decline", **options)
    assert tallies(result(report)) == {"F": (0, 1), "M": (1, 1)}


def test_a_comparison_reads_numbers_as_other_columns_do(write):
    path = write("g;income;p\na;12.000;1\na;900;0\nb;8.000;1\n")
    with pytest.raises(FairsectError, match="decimal mark in doubt"):
        audit(path, label=None, where="income>1000")
    for where in ("income>9000", "income>9.000", "income>8999,5"):
        report = audit(path, label=None, where=where, decimal=",")
        assert tallies(result(report)) == {"a": (1, 1)}


def test_an_unknown_number_is_not_compared():
    data = {"g": [20, 40, 999], "p": [1, 0, 1]}
    assert tallies(result(audit(data, label=None, unknown=999, where="g>30"))) == {"40": (0, 1)}


def test_unknown_values_in_a_metric_of_the_rows():
    data = {"g": ["a", "a", "X", None], "y": [1, 0, 1, 0], "p": [0.9, 0.1, 0.2, 0.8]}
    [auc] = audit(data, metric="auc", unknown="x").results
    assert [(each.key["g"], each.value) for each in auc.subgroups] == [("a", 1), (None, 0)]


def test_a_test_may_leave_some_files_no_rows(write, tmp_path):
    write("g,p\na,1\nb,0\n", "year=2025/0.csv")
    write("g,p\na,0\nb,1\nb,1\n", "year=2026/0.csv")
    report = audit(tmp_path, label=None, where="year=2026")
    assert (tallies(result(report)), report.where.rows_removed) == ({"a": (0, 1), "b": (2, 2)}, 2)


def test_rows_inside_a_stray_quotation_are_found_though_they_fail(write):
    path = write('g,y,p,z\na,1,1,"hi\nb,1,1,\nb,1,1,bye"\nb,0,0,\n')
    with pytest.raises(FairsectError, match="what look like whole rows"):
        audit(path, where="g=b")


def test_a_saved_table(write, tmp_path):
    options = {"sensitive": "g", "prediction": "p", "where": ["action!=4", "action!=5"]}
    fairsect.save_table(fairsect.tabulate(write(LOANS), **options), saved := tmp_path / "table")
    report = audit(saved, label=None, where=options["where"][::-1], unknown="decline")
    assert (tallies(result(report)), report.where.rows_removed) == ({"F": (1, 2), None: (0, 1)}, 2)
    with pytest.raises(FairsectError, match="not read with where"):
        audit(saved, label=None, where="action!=4")
    binned = fairsect.tabulate(write(LOANS), sensitive="action", prediction="p", bin="action=3")
    with pytest.raises(FairsectError, match="out of the bands of 'action'"):
        fairsect.audit(binned, unknown=5)


def test_on_the_command_line_and_in_a_policy(run, write):
    rows = "M,1,1,5000\nM,1,0,5000\nF,1,1,4900\nF,1,0,5100\nX,1,1,3500\nX,1,0,1500\nF,4,0,9000\n"
    data = write("g,action,p,n\n" + rows)
    options = "--sensitive g --prediction p --count n --where action!=4 --unknown X --json -"
    [rates] = run("audit", data, options).json["results"]
    assert [(each["key"]["g"], each["value"]) for each in rates["subgroups"]] == [
        ("F", 0.49),
        ("M", 0.5),
        (None, 0.7),
    ]
    rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.1, "rationale": "."}
    policy = {"sensitive": "g", "prediction": "p", "count": "n", "unknown": ["X"], "rule": [rule]}
    assert fairsect.check(data, policy).verdict == "fail"
    assert fairsect.check(data, policy | {"where": ["action!=4", "g!="]}).verdict == "pass"


def test_a_value_far_down_a_column_is_suggested_for_a_condition_that_matches_nothing():
    frame = pd.DataFrame({"g": "F", "site": [""] * 100_000 + ["north"], "p": 1})
    with pytest.raises(FairsectError, match="matches no row") as refusal:
        fairsect.tabulate(frame, sensitive="g", prediction="p", where="site=nort")
    assert "'north'" in refusal.value.hint
