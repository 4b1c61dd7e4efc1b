"""What a hiring audit says: its headline, its names, and the public page's plain words."""

import io
import re

import openpyxl
import pandas as pd
import pytest
from applicants import hired, key_points
from media import in_order
from samples import counts

import fairsect
from fairsect import FairsectError
from fairsect.analyses.hiring.findings import Verdict, conclude

ITEMS = {"auditor": "A", "data_source": "x", "data_explanation": "y"}
ITEMS |= {"audit_date": "2026-03-01", "distribution_date": "2024-07-05"}
PACIFIC = "Native Hawaiian or Other Pacific Islander"


def frame_of(cells):
    """From (selected, applicants) by race, or by sex and race."""
    keys = [key if isinstance(key, tuple) else ("F", key) for key in cells]
    return counts(keys, *zip(*cells.values(), strict=True))


def audit(cells, **options):
    options = options or {"prediction": "p"}
    return fairsect.hiring_audit(
        frame_of(cells), sex="sex", race="race", count="n", **ITEMS, **options
    )


def of_rows(rows, **options):
    return fairsect.hiring_audit(rows, sex="sex", race="race", **ITEMS, **options)


def lines(report, **options):
    return report.to_text(width=1000, **options).splitlines()


def public(report):
    return " ".join(report.to_markdown().replace("\\", "").split())


class TestHeadline:
    LEVEL = {"White": (200, 400), "Black": (200, 400), "Asian": (200, 400)}  # noqa: RUF012

    @pytest.mark.parametrize(
        "options", [{"prediction": "p"}, {"score": "p"}, {"prediction": "p", "multiclass": True}]
    )
    def test_the_clean_answer_comes_before_a_tiny_references(self, options):
        """A half over 7 of 10 is 0.71, for three races, by race and by both. No p is under 0.3."""
        cells = dict.fromkeys(self.LEVEL, (195, 400)) | {PACIFIC: (7, 10)}
        report = audit(cells, **options)
        conclusion = conclude(report)
        assert conclusion.verdict in (Verdict.ONLY_AGAINST_TINY, Verdict.TOO_FEW_TO_TELL)
        assert [gap.category.reading for gap in conclusion.against_tiny] == ["too_few_to_tell"] * 6
        headline = lines(report)[0]
        assert in_order(headline, "Tiny references", "no")
        assert in_order(headline, "tiny reference", "6", "below four-fifths", "none")

    def test_a_tiny_reference_does_not_excuse_a_gap_beyond_chance(self):
        report = audit(self.LEVEL | {PACIFIC: (25, 25)})
        conclusion = conclude(report)
        assert conclusion.verdict is Verdict.ONLY_AGAINST_TINY
        assert conclusion.lead.is_clear_and_below
        assert in_order(lines(report)[0], "Tiny references", "no category")
        assert in_order(lines(report)[0], "Tiny", "adverse impact", "50%", PACIFIC)

    # 35 against 50 of 100 has Fisher's p of 0.045.
    FEW = {"White": (50, 100), "Black": (35, 100), "Asian": (45, 100)}  # noqa: RUF012

    def test_the_customary_test_decides_alone_only_where_it_is_the_only_one(self):
        two = {race: self.FEW[race] for race in ("White", "Black")}
        assert conclude(audit(two)).verdict is Verdict.ADVERSE_IMPACT
        three = audit(self.FEW)
        assert conclude(three).verdict is Verdict.FLAGGED_UNCORRECTED
        assert three.tables[1].category({"race": "Black"}).reading == "below_and_significant"

    @pytest.mark.parametrize("jobs", [{}, {"job": "job"}])
    def test_a_small_reference_that_is_high_by_luck_hides_no_gap(self, jobs):
        """35% of 1,000 is 6.8 standard deviations below 50% of 1,000, and 2.3 below 25 of 49."""
        frame = frame_of({"White": (500, 1000), "Black": (350, 1000), "Asian": (25, 49)})
        report = of_rows(frame.assign(job="a"), prediction="p", count="n", **jobs)
        assert conclude(report).verdict is Verdict.ADVERSE_IMPACT
        facts = "adverse impact", "Black", "70%", "White", "reference", "Asian", "0.686"
        assert in_order(lines(report)[0], *facts)
        for table in (report.tables[1], *report.across_jobs[1:2]):
            [line] = (line for line in table.categories if line.clear_gap)
            assert not line.significant_among_all
            assert line.clear_gap.against == {"race": "White"}
            assert line.clear_gap.impact_ratio == pytest.approx(0.7)

    def test_a_gap_that_the_jobs_explain_needs_more_than_the_customary_test_within_them(self):
        """Within the jobs z is 2.2, and three pairs need 2.4."""
        jobs = {
            "a": {"White": (480, 800), "Black": (105, 200), "Asian": (290, 500)},
            "b": {"White": (40, 200), "Black": (132, 800), "Asian": (95, 500)},
        }
        frame = pd.concat(frame_of(c).assign(job=job) for job, c in jobs.items())
        report = of_rows(frame, prediction="p", count="n", job="job")
        assert conclude(report).verdict is Verdict.NOT_WITHIN_JOBS
        assert in_order(lines(report)[0], "same jobs", "uncorrected", "flags")

    def test_a_gap_on_few_people_says_how_few(self):
        report = audit(self.LEVEL | {PACIFIC: (0, 1)})
        assert conclude(report).verdict is Verdict.TOO_FEW_TO_TELL
        assert in_order(lines(report)[0], PACIFIC, "0%", "1 person")

    def test_the_rules_own_ratios_follow_what_may_be_chance(self):
        report = audit(self.FEW | {PACIFIC: (7, 10)})
        assert conclude(report).verdict is Verdict.FLAGGED_UNCORRECTED
        assert re.match("No gap .*chance.* uncorrected .* tiny reference", lines(report)[0])

    def test_among_more_chance_comes_first(self):
        report = audit(self.FEW | {"Latino": (45, 100)})
        assert conclude(report).verdict is Verdict.FLAGGED_UNCORRECTED
        assert in_order(lines(report)[0], "chance", "uncorrected", "Black")
        assert "agency" in lines(report)[0]

    @pytest.mark.parametrize(
        ("asian", "verdict"), [(4500, Verdict.SIGNIFICANT_GAP), (4850, Verdict.FLAGGED_UNCORRECTED)]
    )
    def test_a_gap_above_four_fifths_is_held_to_the_same_correction(self, asian, verdict):
        """Their z is -7.1 or -2.1, and a sixth of 0.05 needs 2.6."""
        cells = {"White": (5000, 10_000), "Asian": (asian, 10_000), "Latino": (49, 100)}
        assert conclude(audit(cells | {"Black": (39, 100)})).verdict is verdict


def test_where_most_have_the_best_score_the_pass_mark_that_is_offered_finds_the_gap():
    rows = {"sex": list("MMFF"), "race": ["White"] * 4, "s": [5, 2] * 2, "n": [70, 30, 40, 60]}
    assert in_order(" ".join(lines(of_rows(rows, score="s", count="n"))), "--threshold 5")
    report = of_rows(rows, score="s", count="n", threshold=5)
    assert conclude(report).verdict is Verdict.ADVERSE_IMPACT
    assert in_order(lines(report)[0], "adverse impact", "Female", "57%")
    assert "--threshold" not in " ".join(lines(report))


def test_what_may_be_chance_elsewhere_has_its_own_sentence():
    women = {"a": 10, "b": 20, "c": 35}
    rows = {"sex": ["F"] * 100 + ["M"] * 100, "race": ["White"] * 200}
    rows |= {name: [i < k for k in (k, 50) for i in range(100)] for name, k in women.items()}
    clear, doubtful = key_points(of_rows(rows, prediction=[*women]))["Elsewhere"].split(". ")
    assert in_order(clear, "significant", "“b”")
    assert "chance" not in clear
    assert in_order(doubtful, "“c”", "chance")


@pytest.mark.parametrize(
    ("sex", "race", "problem"),
    [
        (["White", "asian"], ["F", "Male"], "holds races: .*; and .* holds sexes"),
        (["White", "Declined"], ["White", "Asian"], "'sex', which holds races: 'White'"),
        (["F", "M"], ["woman", "man"], "'race', which holds sexes"),
    ],
)
def test_swapped_columns_are_refused(sex, race, problem):
    with pytest.raises(FairsectError, match=problem):
        of_rows({"sex": sex, "race": race, "p": [0, 1]}, prediction="p")


def test_codes_for_races_are_neither_sexes_nor_unknown():
    report = audit({"W": (5, 10), "B": (5, 10), "M": (5, 10), "NA": (5, 10)})
    assert report.values[1].outside_eeo1 == ("B", "M", "NA", "W")
    assert "Male" not in public(report)


def test_what_a_form_leaves_is_unknown_and_other_values_are_listed():
    left = ["Withheld", "Not Applicable", "Select One", "-- Please select --", "Unspecified"]
    left += ["Not provided", "N/A", "NA", "None", "Choose an option", "Race Unknown", "Don't know"]
    report = audit(dict.fromkeys([*left, "White", "Other", "Not listed"], (1, 2)))
    assert (set(report.values[1].unknown), report.draft) == (set(left), False)
    assert "'Not listed' (2 people), 'Other' (2 people) in race" in lines(report)[1]


def test_eeo1_names_are_shown_and_the_exports_are_keys():
    spelt = {"asian": 9, "Latino": 9, "Hispanic or Latino": 2, "Caucasian": 3, "white": 2}
    spelt |= {"2 or more races": 2, "multiracial": 4}
    report = audit({("FEMALE", race): (1, n) for race, n in spelt.items()})
    keys = ["Hispanic or Latino", "white", "asian", "multiracial"]
    assert [each.key for each in report.tables[2].categories] == [
        {"sex": "FEMALE", "race": race} for race in keys
    ]
    assert set(report.to_pandas().race.dropna()) == set(keys)
    names = ["Hispanic or Latino", "White", "Asian", "Two or More Races"]
    for output in (report.to_html(), report.to_findings(), report.to_text(width=200)):
        assert all(f"Female / {name}" in output for name in names)
    header, *rows = openpyxl.load_workbook(io.BytesIO(report.to_xlsx()))["Tables"].values
    assert [row[header.index("race")] for row in rows[-4:]] == names
    assert rows[-1][header.index("reference")] == "Female / White"
    assert "'FEMALE' as 'Female'" in public(report)


def test_the_unknown_counts_add_up():
    """One who declined has no result, and one of blank race is placed by ethnicity."""
    rows = {
        "sex": ["Declined", "Declined", None, "F", "F", "M"],
        "race": ["White", "White", "N/A", None, None, "White"],
        "e": ["No", "No", "No", "Yes", "No", "No"],
        "p": [1, None, 0, 1, 0, 1],
    }
    words = public(of_rows(rows, prediction="p", ethnicity="e"))
    assert "3 of the 5 assessed" in words
    assert "2 for sex, and 2 for race or ethnicity, with 1 in both counts" in words
    assert "unknown sex: 'Declined' (1) and a blank (1)." in words
    assert "unknown race or ethnicity: 'N/A' (1) and a blank (1)." in words


def test_the_public_page_defines_its_words_and_gives_no_verdict():
    words = public(audit(TestHeadline.LEVEL | {PACIFIC: (7, 10)}))
    assert not re.search("four-fifths|adverse|significant", words)
    assert words.index("tiny") == words.index("tiny here if it has under 2%")
    assert words.index("larger") == words.index("larger categories. ")
    assert "marks a tiny category that is set aside for its higher rate" in words


def test_the_public_page_has_no_syntax():
    rows = {"sex": list("FFMM"), "race": ["White"] * 4, "score": [5, 7, 8, 9]}
    rows |= {"s": ["Rejected", "Met", "Hired", "Pending"], "day": ["2025-03-01"] * 4}
    tests = ["s!=Pending", "s!=", "day<2026-01-01", "score>=2"]
    report = of_rows(rows, score="score", threshold=7, stage=["s=Met", "s=Hired"], where=tests)
    words = public(report)
    assert not re.search("[=<>]|&[lg]t;", words.replace("> ", ""))
    for each in (
        *("“s” is not blank or “Pending”", "“day” is before 1 January 2026", "is at least 2"),
        *("Scores above the median", "Scores of 7 or more", "scored 7 or more", "Stage 2: Hired"),
    ):
        assert each in words


def test_where_few_categories_have_30_only_those_under_two_percent_are_set_aside():
    report = audit({"White": (10, 60), "Black": (14, 21), "Asian": (1, 1)})
    assert report.tables[1].without_tiny_reference.reference == {"race": "Black"}
    assert "fewer than two categories here have 30 people" in public(report)


def test_the_default_output_is_short(run):
    report = run("demo hiring").out.partition("\nThe applicants are made up")[0]
    assert len(report.splitlines()) <= 72
    assert "z = " not in report
    assert "z = " in " ".join(lines(audit(TestHeadline.FEW), all=True))


def test_a_larger_category_outside_eeo1_is_not_said_to_have_no_selections():
    cells = {"White": (0, 200), "Asian": (5, 10), "Middle Eastern": (30, 100)}
    point = key_points(of_rows(hired(cells), prediction="hired"))["Tiny reference"]
    assert "a larger category that could be the reference" in point
