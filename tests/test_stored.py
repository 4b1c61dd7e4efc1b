"""Saved tables and policies. The files in stored/ were written by a release, and never change."""

import json
from pathlib import Path

import pytest
from samples import by_key, random_rows, tallies

import fairsect
from fairsect import FairsectError

STORED = Path(__file__).parent / "stored"
COLUMNS = "--sensitive sex --sensitive race --label y --prediction p --score s --threshold 0.5"


def test_a_table_of_version_1():
    """From stored/rows.csv, whose sums can be read off by hand."""
    report = fairsect.audit(STORED / "table-1.json", metric=["tpr", "mse"])
    by_decision, by_score, errors = report.results
    assert tallies(by_decision) == {("F", "<30"): (2, 3), ("M", ">=30"): (1, 1)}
    assert tallies(by_score) == {("F", "<30"): (3, 3), ("M", ">=30"): (0, 1)}
    assert by_key(errors) == pytest.approx({("F", "<30"): 0.27 / 3, ("M", ">=30"): 0.53 / 2})
    assert (report.rows.read, report.rows.used, report.left_out[0].key["sex"]) == (5, 4, None)
    assert report.comparisons[0].share_first_undefined is None


def test_a_policy_of_version_1():
    for data in ("rows.csv", "table-1.json"):
        [rule] = fairsect.check(STORED / data, STORED / "policy-1.toml").rules
        assert (rule.verdict, rule.cases[0].value) == ("fail", pytest.approx(1 / 3))


@pytest.mark.parametrize(
    "options",
    [{"prediction": ["p", "n"], "multiclass": True}, {"score": "s", "soft": True, "weight": "w"}],
)
def test_a_table_comes_back_whole(tmp_path, options):
    table = fairsect.tabulate(random_rows(0), sensitive="race", control="sex", label="y", **options)
    fairsect.save_table(table, tmp_path / "table")
    loaded = fairsect.load_table(tmp_path / "table")
    assert (loaded, loaded.intake, loaded.sha256()) == (table, table.intake, table.sha256())
    assert fairsect.audit(loaded, metric="accuracy") == fairsect.audit(table, metric="accuracy")


def test_daily_tables_add_up_to_the_audit_of_all_rows(run, write, tmp_path):
    frame, days = random_rows(0), tmp_path / "days"
    days.mkdir()
    for day, rows in frame.groupby("n"):
        done = run("tabulate", write(rows.to_csv(index=False)), COLUMNS, "-o", days / f"{day}.json")
        assert f"Read {len(rows)} rows" in done.words
    assert run("tabulate", days, "--output", tmp_path / "year.json").status == 0
    everything = write(frame.to_csv(index=False))
    for command in ("audit", "search"):
        expected = run(command, everything, COLUMNS, "--json -").json
        assert run(command, days, "--json -").json == expected
        assert run(command, tmp_path / "year.json", COLUMNS, "--json -").json == expected


def test_tabulate_never_replaces_its_input(run, write):
    path = write(random_rows(0).to_csv())
    assert "is an input" in run("tabulate", path, COLUMNS, "-o", path).err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-50], "not a whole table"),
        (lambda text: json.dumps(json.loads(text) | {"sums": [1, 2]}), "not a whole table"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "upgrade fairsect"),
    ],
)
def test_a_table_that_cannot_be_opened(write, damage, message):
    with pytest.raises(FairsectError, match=message):
        fairsect.audit(write(damage((STORED / "table-1.json").read_text())))
