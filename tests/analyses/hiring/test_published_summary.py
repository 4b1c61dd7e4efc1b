"""The summary to publish, and the other forms of a hiring audit."""

import io
import re

import make_applicants
import openpyxl
import pytest
from samples import counts

import fairsect

ITEMS = {
    "auditor": "An audit firm",
    "audit_date": "2026-03-01",
    "distribution_date": "2024-07-05",
    "data_source": "The tracking system",
    "data_explanation": "All of 2025",
    "justification": "Too few for a steady rate",
}
KEYS = [("F", "White"), ("M", "White"), ("F", "Asian"), ("M", "Asian"), ("F", "AIAN"), ("F", "")]


def audit(keys=KEYS, selected=(40, 60, 50, 55, 3, 7), **options):
    frame = counts(keys, selected, [100, 100, 100, 100, 3, 17])
    return fairsect.hiring_audit(
        frame, sex="sex", race="race", count="n", prediction="p", **options
    )


def words_of(page):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S).split())


def test_it_has_every_item_and_no_verdict():
    report = audit(**ITEMS, exclude_small=True)
    words = words_of(report.to_html())
    for item in (
        *("An audit firm", "1 March 2026", "5 July 2024", "The tracking system", "All of 2025"),
        *("Too few for a steady rate", "17 of the 420 assessed have an unknown"),
        "Female / White 100 40 40.0% 0.667",
        *("Alaska Native 3 3 100.0% excluded", "each category that has under 2% of the data."),
    ):
        assert item in words
    assert not re.search("(?i)complian|draft|missing|identify|significant", words)
    assert "Could identify someone" in report.to_text()
    assert "Could identify someone" in report.to_findings()


@pytest.mark.parametrize("item", ITEMS)
def test_a_missing_item_marks_a_draft(item):
    report = audit(**ITEMS | {item: None}, exclude_small=True)
    assert (report.missing, report.draft) == ((item,), True)
    assert "<title>Draft: " in report.to_html()
    assert report.to_html().count('<b class="flag">Missing</b>') == 1


def test_a_justification_is_needed_only_for_an_exclusion():
    assert not audit(**ITEMS | {"justification": None}).draft


def test_users_text_stays_text():
    texts = ["=1+1", "#NOTE!", "@SUM(A1)", "007", "<b>a\x07</b>", "+1 x"]
    report = audit([("F", text) for text in texts], auditor='=HYPERLINK("x")')
    book = openpyxl.load_workbook(io.BytesIO(report.to_xlsx()))
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} <= {"s", "n", "b"}
    assert {*texts[:4], "<b>a\\x07</b>", '=HYPERLINK("x")'} <= {cell.value for cell in cells}
    assert "<b>a" not in report.to_html() + report.to_findings() + report.to_markdown()


def test_the_json_the_frame_and_the_workbook_agree(tmp_path):
    report = audit(xlsx=tmp_path / "tables.xlsx")
    sex, race, both = report.to_dict()["tables"]
    assert [(each["attributes"], each["unknown"]) for each in (sex, race, both)] == [
        *((["sex"], 0), (["race"], 17), (["sex", "race"], 17))
    ]
    fields = ["applicants", "selected", "rate", "impact_ratio", "z", "p_value", "shortfall"]
    women = [sex["categories"][1][name] for name in fields]
    assert women[:4] == pytest.approx([220, 100, 100 / 220, 100 / 220 / 0.575])
    assert report.to_pandas()[fields].iloc[1].tolist() == women
    header, _, row, *_ = openpyxl.load_workbook(tmp_path / "tables.xlsx")["Tables"].values
    assert [row[header.index(name)] for name in fields] == pytest.approx(women)


def test_the_demo_is_made_up_and_says_so(run, tmp_path):
    assert make_applicants.TARGET.read_text().startswith("MADE-UP")
    done = run("demo hiring --html", tmp_path / "summary.html")
    assert "made-up" in done.out.splitlines()[0]
    # The script takes points from these applicants' scores, and from no others'.
    assert "adverse impact: Black or African American applicants scored" in done.words[:150]
    assert "Made up by a script" in (tmp_path / "summary.html").read_text()
