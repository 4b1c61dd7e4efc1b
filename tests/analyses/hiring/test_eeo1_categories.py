"""Which values are EEO-1's categories, and which of them may be the reference."""

import pandas as pd
import pytest
from applicants import audit, figures, headline, hired, key_points, summary
from media import in_order

import fairsect
from fairsect import FairsectError
from fairsect.analyses.hiring.findings import Verdict, conclude
from fairsect.analyses.hiring.public_summary import SEVERAL_RACES_RULE

HISPANIC, SEVERAL = "Hispanic or Latino", "Two or More Races"


def test_only_an_eeo1_category_is_the_reference_in_any_table():
    cells = {"White": (400, 1000), "Black": (180, 500), "Other": (40, 50)}
    frame = hired(cells | {("Non-binary", "White"): (60, 60)})
    frame = pd.concat([frame.assign(job=job) for job in "ab"])
    report = audit(frame, prediction="hired", job="job")
    references = [
        each.reference for each in (*report.tables, *report.job_tables, *report.across_jobs)
    ]
    assert not {value for key in references for value in key.values()} & {"Other", "Non-binary"}
    white = 460 / 1060
    ratios = {"White": 1, "Black": 0.36 / white, "Other": 0.8 / white}
    assert figures(report.tables[1]) == pytest.approx(ratios)
    assert figures(report.tables[1], "reading")["Other"] == "not_below"
    assert in_order(key_points(report)["Not in EEO-1"], "above", "Other", f"{0.8 / white:.3f}")
    assert not report.draft


def test_a_category_outside_eeo1_can_still_be_harmed():
    report = audit(hired({"White": (400, 1000), "Other": (10, 100)}), prediction="hired")
    assert figures(report.tables[1], "reading")["Other"] == "below_and_significant"


def test_there_is_no_ratio_where_only_others_were_selected():
    report = audit(hired({"White": (0, 100), "Other": (10, 50)}), prediction="hired")
    assert figures(report.tables[1]) == {"White": None, "Other": None}


def test_where_no_value_is_eeo1s_any_but_na_may_be_the_reference_of_a_draft():
    cells = {"Pākehā": (40, 100), "Māori": (50, 100), "NA": (90, 100)}
    report = audit(hired(cells), prediction="hired")
    assert (report.tables[1].reference, report.draft) == ({"race": "Māori"}, True)


@pytest.mark.parametrize(
    ("ticks", "category"),
    [
        *((between.join(["Asian", "White"]), SEVERAL) for between in (";", ", ", "|", "\n", "/")),
        *((between.join(["White", "Asian"]), SEVERAL) for between in (" and ", " + ", " - ", " ")),
        ("['Asian', 'Black or African American']", SEVERAL),
        ("Black/African American; American Indian/Alaska Native; Other", SEVERAL),
        ("Asian (Not Hispanic or Latino), White (Not Hispanic or Latino)", SEVERAL),
        ("Asian; Native Hawaiian or Other Pacific Islander", SEVERAL),
        ("Asian (Chinese, Indian); White", SEVERAL),
        ("Hispanic or Latino, White", HISPANIC),
        ("White\r\nAsian\r\nHispanic/Latino", HISPANIC),
        ("Other; Latinx", HISPANIC),
        ("White (Hispanic)", HISPANIC),
        ("Not Hispanic/Latino; Asian", "Asian"),
        ("Asian, not of Hispanic origin", "Asian"),
        ("Prefer not to say; Asian", "Asian"),
    ],
)
def test_ticked_races_are_placed_as_eeo1_places_them(ticks, category):
    report = audit(hired({"White": (50, 100), ticks: (10, 40)}), prediction="hired")
    assert f"| {category} | 40 | 10 | 25.0% | 0.500 |" in summary(report)
    assert not report.draft


def test_ticks_are_one_category_before_the_small_are_excluded():
    ticks = ["Asian; White", "White; Asian", "Black, White", "Asian\nBlack", "White|Black"]
    frame = hired({"White": (500, 1000)} | dict.fromkeys(ticks, (4, 16)))
    report = audit(frame, prediction="hired", exclude_small=True)
    assert figures(report.tables[1]) == {"White": 1, SEVERAL: 0.5}
    assert SEVERAL_RACES_RULE in summary(report)


@pytest.mark.parametrize(
    ("value", "is_draft"),
    [
        *(("White; Other", True), ("7", True), ("HSP", True), ("2106-3", True)),
        *(("HISPA", True), ("NSPEC", True), ("Asain", True), ("Amer Ind/Alaskan", True)),
        *(("Asian/Pacific Islander", True), ("Other Asian", True), ("Mixed", True)),
        *(("Other", False), ("Some other race", False), ("Middle Eastern", False)),
    ],
)
def test_a_value_that_may_stand_for_a_category_keeps_a_draft(value, is_draft):
    report = audit(hired({"White": (50, 100), value: (10, 40)}), prediction="hired")
    assert (report.values[1].outside_eeo1, report.draft) == ((value,), is_draft)


@pytest.mark.parametrize(
    ("value", "is_draft"),
    [("Genderqueer", False), ("Prefer to self-describe", False), ("X", False), ("Femal", True)],
)
def test_a_sex_that_is_not_plainly_outside_eeo1_keeps_a_draft(value, is_draft):
    cells = {("Male", "White"): (50, 100), (value, "White"): (10, 40)}
    assert audit(hired(cells), prediction="hired").draft is is_draft


@pytest.mark.parametrize("value", ["Asian/Pacific Islander", "ASN"])
def test_a_value_that_may_be_the_true_reference_prevents_an_all_clear(value):
    frame = hired({"White": (320, 800), "Black": (156, 400), value: (260, 400)})
    unnamed = audit(frame, prediction="hired")
    conclusion = conclude(unnamed)
    assert (conclusion.unsettled_reference, conclusion.lowest_bound_table) == (value, None)
    assert value in headline(unnamed)
    assert "four-fifths" not in headline(unnamed)
    named = audit(frame, prediction="hired", map={"race": {value: "Asian"}})
    assert figures(named.tables[1])["Black"] == pytest.approx(0.39 / 0.65)
    assert conclude(named).verdict is Verdict.ADVERSE_IMPACT
    # The headline leads with the smallest p-value, which is that of the larger category.
    assert in_order(headline(named), "adverse impact", "White", f"{0.4 / 0.65:.0%}", "Asian")
    assert not named.draft


def test_a_value_that_is_mapped_to_itself_is_a_category_outside_eeo1():
    frame = hired({"White": (50, 100), "Jewish": (30, 40)})
    report = audit(frame, prediction="hired", map="race:Jewish=Jewish")
    assert (figures(report.tables[1]), report.draft) == ({"White": 1, "Jewish": 1.5}, False)


CODED = {("1", "1"): (50, 100), ("2", "1"): (40, 100), ("2", "9"): (20, 100), ("9", "1"): (9, 10)}
NAMES = {"sex": {"1": "Male", "2": "Female"}, "race": {"1": "White", "9": "Asian"}}


class TestCodes:
    def audit(self, **options):
        return audit(hired(CODED), prediction="hired", **options)

    def test_they_keep_a_draft_until_all_are_named(self):
        assert [column.unsettled for column in self.audit().values] == [("1", "2", "9"), ("1", "9")]
        partly = self.audit(map=NAMES)
        assert (partly.draft, partly.values[0].unsettled) == (True, ("9",))
        report = self.audit(map=NAMES, unknown="sex=9")
        assert (report.draft, [table.unknown for table in report.tables]) == (False, [10, 0, 10])
        assert figures(report.tables[0]) == {"Male": 1, "Female": 0.6}
        assert "'9' in race as 'Asian'" in summary(report)

    def test_a_bare_number_in_two_columns_is_refused(self):
        with pytest.raises(FairsectError, match="several attributes"):
            self.audit(unknown=9)

    def test_an_unknown_code_stays_unknown_under_a_new_name(self):
        assert self.audit(map="sex:9=Other", unknown="sex=9").tables[0].unknown == 10

    def test_a_saved_table_and_the_command_line_take_the_names(self, run, write):
        frame = hired(CODED)
        table = fairsect.tabulate(frame, sensitive=["sex", "race"], prediction="hired")
        saved = audit(table, prediction="hired", map=NAMES, unknown={"sex": 9})
        flags = "--sex sex --race race --prediction hired --unknown sex=9 --json -"
        flags += " --map sex:1=Male --map sex:2=Female --map race:1=White --map race:9=Asian"
        read = run("hiring", write(frame.to_csv(index=False)), flags).json
        assert read["tables"] == saved.to_dict()["tables"]
        assert figures(saved.tables[0]) == {"Male": 1, "Female": 0.6}


@pytest.mark.parametrize("sexes", [("M", "F"), ("Man", "Woman", "Non-binary")])
def test_an_export_in_the_usual_spellings_gives_a_final_summary(sexes):
    spellings = {
        HISPANIC: ["Hispanic", "Latino", "Latine"],
        "White": ["White", "Caucasian"],
        "Black or African American": ["Black", "African American"],
        "Asian": ["Asian"],
        "American Indian or Alaska Native": ["Native American"],
        "Native Hawaiian or Other Pacific Islander": ["Pacific Islander"],
        SEVERAL: ["Two or More", "Multiracial", "Multi-Race", "More than one race"],
        "Other": ["Other"],
    }
    races = [race for group in spellings.values() for race in group]
    report = audit(hired({(s, race): (5, 10) for s in sexes for race in races}), prediction="hired")
    assert not report.draft
    for name, group in spellings.items():
        assert f"| {name} | {10 * len(sexes) * len(group)} |" in summary(report)
