"""Withholding in a hiring audit gives away no result, and changes no finding."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from applicants import audit, export, figures, headline, hired, summary

from fairsect import FairsectError, tabulate
from fairsect.analyses.hiring.suppression import LEAK_EXPLANATIONS, Leak

LARGE = {"White": (200, 400), "Black": (70, 200)}
OPTIONS = {
    "a decision": {"prediction": "screen"},
    "classes": {"prediction": "screen", "multiclass": True},
    "a score": {"score": "score", "threshold": 0.4},
    "a rank": {"score": "score", "lower_is_better": True},
    "stages by job": {"stage": ["screen", "offer"], "job": "job"},
}


def refused_for(leak):
    return pytest.raises(FairsectError, match=re.escape(LEAK_EXPLANATIONS[leak]))


def with_results(people, seed):
    rng, size = np.random.default_rng(seed), len(people)
    screen = rng.random(size) < 0.6
    offer = np.where(screen, rng.random(size) < 0.6, np.nan)
    return people.assign(score=rng.random(size), screen=screen * 1, offer=offer)


def exports(small):
    """Exports that differ only in the results of the `small` groups."""
    large = with_results(hired(LARGE)[["sex", "race"]], seed=1)
    few = hired({key: (0, people) for key, people in small.items()})[["sex", "race"]]
    extremes = [
        few.assign(score=score, screen=screen, offer=offer)
        for score, screen, offer in ((0, 0, np.nan), (1, 1, 1), (0.5, 1, 0))
    ]
    for results in (*extremes, with_results(few, 2)):
        frame = pd.concat([large, results], ignore_index=True)
        yield frame.assign(job=np.where(frame.index % 4 < 2, "a", "b"))


SMALL_CATEGORIES = [
    {("Non-binary", "White"): 1},
    {
        ("Non-binary", "White"): 2,
        ("Non-binary", None): 1,
        ("Female", "Other"): 1,
        ("X", "Other"): 1,
    },
]


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("small", SMALL_CATEGORIES, ids=["one person", "several"])
def test_the_summary_is_the_same_whatever_became_of_the_withheld(options, small):
    reports = [audit(frame, **options) for frame in exports(small)]
    assert len({(report.to_html(), report.to_markdown()) for report in reports}) == 1
    assert "| Non-binary | withheld |" in reports[0].to_markdown()
    assert {report.left_out_of_summary for report in reports} == {sum(small.values())}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_a_small_combination_cannot_be_had_from_its_categorys_row(options):
    shown = with_results(hired({("Non-binary", "White"): (0, 40)})[["sex", "race"]], 3)
    frames = (pd.concat([f, shown.assign(job="a")]) for f in exports({("Non-binary", "Black"): 2}))
    [page] = {audit(frame, **options).to_markdown() for frame in frames}
    assert "| Non-binary | 40 |" in page


@pytest.mark.parametrize("as_file", [False, True])
def test_the_public_median_is_of_those_whom_the_summary_counts(as_file, tmp_path):
    """The race Other is small, and Hispanic applicants gave it too. One score has blanks."""
    frame = with_results(hired(LARGE | {("X", "White"): (0, 12)})[["sex", "race"]], 4)
    frame = frame.assign(latino="No", test=frame.score[::-1].to_numpy())
    frame.loc[:2, ["race", "score", "test"]] = "Other", 2, 2
    frame.loc[2:40, "latino"] = "Yes"
    frame.loc[603:, "test"] = np.nan
    frame.loc[600:602, "test"] = 3
    frame.to_csv(path := tmp_path / "applicants.csv", index=False)
    options = {"score": ["score", "test"], "ethnicity": "latino", "leave_out_blanks": True}
    public = audit(path if as_file else frame, **options).public
    medians = [frame.score[2:].median(), frame.test[2:600].median()]
    assert [each.median for each in public.assessments] == pytest.approx(medians)


def test_the_summary_does_not_list_an_unknown_value_that_only_the_withheld_gave():
    assert "a blank" not in summary(audit(next(exports({("X", None): 1})), prediction="screen"))


def test_the_last_stage_cannot_be_had_from_all_the_stages():
    pages = set()
    for offers in ([0, 0], [0, 1], [1, 1]):
        few = {"sex": "Non-binary", "race": "White", "screen": [1, 1] + [0] * 6}
        few = pd.DataFrame(few | {"offer": offers + [None] * 6}).astype({"offer": float})
        frame = pd.concat([with_results(hired(LARGE)[["sex", "race"]], 1), few])
        pages.add(audit(frame, stage=["screen", "offer"]).to_markdown())
    [page] = pages
    assert re.findall(r"\| Non-binary \| (\w+)", page) == ["8", "withheld", "withheld"]


def sheets(report):
    book = openpyxl.load_workbook(io.BytesIO(report.to_xlsx()))
    return [row for sheet in book for row in sheet.values]


def test_under_hide_below_only_the_rules_other_tables_count_the_withheld():
    """With their race unknown, the rule counts them in no other table."""
    forms = []
    for frame in exports({("Non-binary", None): 3}):
        report = audit(frame, prediction="screen", hide_below=5)
        text = report.to_text(all=True), report.to_findings(), report.to_json()
        forms.append((*text, report.to_csv(), report.to_html(), sheets(report)))
    assert all(form == forms[0] for form in forms)


def test_the_auditor_sees_everyone_and_the_public_sees_what_the_rule_asks_for():
    frame = hired(LARGE | {("Non-binary", "White"): (0, 1), ("Male", "AIAN"): (0, 1)})
    report = audit(frame, prediction="hired")
    assert figures(report.tables[1], "applicants") == {"White": 401, "Black": 200, "AIAN": 1}
    assert "| White | 400 | 200 |" in summary(report)
    assert "Alaska Native | 1 | 0 |" in summary(report)
    assert "| Non-binary | 1 | 0 |" in summary(audit(frame, prediction="hired", hide_below=0))


def test_five_people_are_shown_together_though_their_races_differ():
    frame = hired(LARGE | {("Non-binary", "White"): (1, 3), ("Non-binary", "Black"): (1, 2)})
    page = summary(audit(frame, prediction="hired"))
    assert "| Non-binary | 5 | 2 |" in page
    assert "| Non-binary / Black or African American | withheld |" in page


def test_the_summary_is_refused_where_leaving_people_out_would_change_a_finding():
    """400 of 1,000 is four-fifths of a half, and 400 of 1,001 is under it."""
    cells = {"White": (500, 1000), "Black": (400, 1000), ("Non-binary", "Black"): (0, 1)}
    with pytest.raises(FairsectError, match="across four-fifths"):
        audit(hired(cells), prediction="hired").to_html()
    assert "0.799" in summary(audit(hired(cells), prediction="hired", unknown="Non-binary"))


class TestHideBelow:
    def test_it_changes_no_ratio_and_no_finding(self):
        frame = hired(LARGE | {"Asian": (12, 28), "Latino": (48, 100)})
        whole, hidden = (audit(frame, prediction="hired", hide_below=n) for n in (None, 30))
        assert headline(hidden) == headline(whole)
        for table, other in zip(whole.tables, hidden.tables, strict=True):
            for line, shown in zip(table.categories, other.categories, strict=True):
                is_withheld = line.key.get("race") in ("Asian", "Latino")
                assert shown.withheld if is_withheld else shown == line
        assert hidden.assessments[0].selected is None

    @pytest.mark.parametrize(
        ("asian", "leak"),
        [
            ((20, 28), Leak.IS_REFERENCE),
            ((0, 1), Leak.NOBODY_SELECTED),
            ((2, 28), Leak.HAS_FINDING),
        ],
    )
    def test_it_is_refused_where_the_figures_would_reveal_the_result(self, asian, leak, tmp_path):
        frame = hired(LARGE | {("Male", "Asian"): asian})
        with refused_for(leak):
            audit(frame, prediction="hired", hide_below=30, html=tmp_path / "summary.html")
        assert not list(tmp_path.iterdir())
        assert audit(frame, prediction="hired", hide_below=asian[1]).tables[1].reference

    def test_a_category_that_is_excluded_can_be_withheld(self):
        frame = hired(LARGE | {"Asian": (4, 4), "AIAN": (4, 10)})
        with pytest.raises(FairsectError, match="exclude_small"):
            audit(frame, prediction="hired", hide_below=5)
        report = audit(frame, prediction="hired", hide_below=5, exclude_small=True)
        assert figures(report.tables[1]) == {"White": 1, "Black": 0.7, "Asian": None, "AIAN": None}

    def test_the_other_jobs_cannot_be_subtracted_from_the_whole(self):
        jobs = {"a": LARGE | {"Asian": (40, 100)}, "b": LARGE | {"Asian": (4, 4)}}
        frame = pd.concat(hired(cells).assign(job=job) for job, cells in jobs.items())
        whole, report = (audit(frame, prediction="hired", job="job", hide_below=n) for n in (0, 5))
        assert report.job_tables[::3] == whole.job_tables[::3]
        assert all(line.withheld for table in report.job_tables[1::3] for line in table.categories)
        assert (report.across_jobs, headline(report)) == (whole.across_jobs, headline(whole))

    def test_it_is_refused_where_only_a_finding_could_hide_the_row(self):
        """Men, less White men, who are the reference, and Black men, who have a finding."""
        frame = hired(LARGE | {"Asian": (12, 28)})
        with refused_for(Leak.SUBTRACTION) as refusal:
            audit(frame, prediction="hired", hide_below=30)
        assert "lower it to 14" in str(refusal.value)
        assert audit(frame, prediction="hired", hide_below=14).tables[1].reference

    @pytest.mark.parametrize(("asian", "helps"), [((30, 100), False), ((3, 10), True)])
    def test_excluding_the_small_is_offered_where_it_works(self, asian, helps):
        """An excluded row has no reading, so it can be withheld to hide a smaller one."""
        cells = {
            ("Male", "White"): (240, 400),
            ("Female", "White"): (160, 400),
            "Black": (140, 400),
        }
        frame = hired(cells | {("Male", "AIAN"): (1, 3), ("Male", "Asian"): asian})
        with refused_for(Leak.SUBTRACTION) as refusal:
            audit(frame, prediction="hired", hide_below=5)
        assert ("exclude_small" in str(refusal.value)) is helps
        options = {"prediction": "hired", "hide_below": 5, "exclude_small": True}
        if helps:
            assert figures(audit(frame, **options).tables[1], "withheld")["AIAN"]
        else:
            with refused_for(Leak.SUBTRACTION):
                audit(frame, **options)

    def test_a_row_with_too_few_to_tell_is_not_withheld_to_hide_another(self):
        level = {"White": (200, 400), "Black": (96, 200), "Latino": (98, 200)}
        frame = hired(level | {"Asian": (4, 8), "AIAN": (8, 24)})
        report = audit(frame, prediction="hired", hide_below=10)
        assert figures(report.tables[1], "reading")["AIAN"] == "too_few_to_tell"

    def test_all_the_stages_do_not_give_a_withheld_last_stage(self):
        results = {"White": (100, 50), "Black": (100, 48), "Latino": (100, 46), "Asian": (4, 2)}
        rows = [
            (sex, race, int(i < reached), int(i < offers) if i < reached else None)
            for race, (reached, offers) in results.items()
            for sex in ("Male", "Female")
            for i in range(200 if reached > 4 else 8)
        ]
        frame = pd.DataFrame(rows, columns=["sex", "race", "screen", "offer"])
        report = audit(frame, stage=["screen", "offer"], hide_below=5)
        asian_men = {"sex": "Male", "race": "Asian"}
        withheld = [bool(table.category(asian_men).withheld) for table in report.tables[2::3]]
        assert withheld == [False, True, True]

    @pytest.mark.parametrize("option", ["prediction", "score"])
    def test_no_sum_of_the_rows_that_are_shown_is_a_small_row(self, option):
        """By linear algebra: a row can be had if it adds nothing to the rank of those shown."""
        rng, shown_reports = np.random.default_rng(5), 0
        races = ["White", "Black", "Latino", "Asian", "AIAN", "NHPI"]
        cells = [{"sex": sex, "race": race} for sex in ("Male", "Female") for race in races]
        for _ in range(15):
            sizes = np.where(rng.random(12) < 0.25, rng.integers(3, 10, 12), 80)
            frame = pd.DataFrame(cells).iloc[np.repeat(range(12), sizes)]
            result = np.concatenate([np.arange(size) < size // 2 for size in sizes])
            try:
                report = audit(frame.assign(x=result * 1), **{option: "x"}, hide_below=10)
            except FairsectError:
                continue
            shown_reports += 1
            lines = [line for table in report.tables for line in table.categories]
            sums = np.array([[line.key.items() <= c.items() for c in cells] for line in lines], int)
            known = [row for row, line in zip(sums, lines, strict=True) if not line.withheld]
            known += [np.ones(12)] if option == "score" else []
            for row in sums[sums @ sizes < 10]:
                assert np.linalg.matrix_rank([*known, row]) > np.linalg.matrix_rank(known)
        assert shown_reports >= 8


def test_a_row_that_is_small_only_at_a_later_stage_is_named_with_that_stage():
    frame = hired(LARGE | {("Male", "Asian"): (3, 40), ("Male", "AIAN"): (4, 4)})
    frame["offer"] = np.where(frame.hired, frame.index % 2, np.nan)
    text = audit(frame, stage=["hired", "offer"]).to_findings()
    assert "Asian (3 in “offer”)" in text
    assert "Alaska Native (4)" in text


@pytest.mark.parametrize(("asian", "helps"), [((50, 100), True), ((20, 28), False)])
def test_unknown_is_offered_where_it_lets_hide_below_work(asian, helps):
    """The row for Other has a finding. A small Asian row is the reference whatever Other is."""
    frame = hired(LARGE | {"Asian": asian, "Other": (1, 28)})
    options = {"prediction": "hired", "hide_below": 30}
    with pytest.raises(FairsectError) as refusal:
        audit(frame, **options)
    assert ("as unknown" in str(refusal.value)) is helps
    if helps:
        assert audit(frame, **options, unknown="Other").tables[1].unknown == 28
    else:
        with refused_for(Leak.IS_REFERENCE):
            audit(frame, **options, unknown="Other")


def test_unknown_is_not_offered_where_the_rows_outside_eeo1_hide_a_small_one():
    frame = hired(LARGE | {"Asian": (12, 28), "Other": (1, 28)})
    options = {"prediction": "hired", "hide_below": 30}
    with pytest.raises(FairsectError, match="cannot withhold Other") as refusal:
        audit(frame, **options)
    assert "as unknown" not in str(refusal.value)
    with refused_for(Leak.SUBTRACTION):
        audit(frame, **options, unknown="Other")


def test_the_count_of_an_unclear_status_does_not_give_the_withheld_total():
    """Everyone who is not hired is "Closed", so that count would give the total hired."""
    large = {"White": {"Hired": 200, "Closed": 200}, "Black": {"Hired": 90, "Closed": 110}}
    outputs = set()
    for n_hired in (0, 1):
        frame = export(large | {(None, "Asian"): {"Hired": n_hired, "Closed": 3 - n_hired}})
        report = audit(frame, prediction="status", positive="Hired", hide_below=5)
        assert report.draft
        assert report.assessments[0].unclear == {"Closed": None}
        outputs.add((report.to_json(), report.to_text(all=True), report.to_markdown()))
    [(_, text, _)] = outputs
    assert "'Closed'" in text


def test_the_totals_of_later_stages_do_not_give_a_withheld_persons_results():
    """One withheld man is refused, passes and then has a blank, or passes after a refusal."""
    results = {(0, None): 40, (1, 0): 25, (1, 1): 25, (1, None): 1, (0, 1): 1}
    shown = [
        (sex, race, *stages)
        for sex in ("Male", "Female")
        for race in ("White", "Black", "Hispanic")
        for stages, people in results.items()
        for _ in range(people)
    ]
    refused = [("Male", "Asian", 0, None)] * 3
    totals = []
    for stages in ((0, None), (1, None), (0, 1)):
        rows = [*shown, *refused, ("Male", "Asian", *stages)]
        frame = pd.DataFrame(rows, columns=["sex", "race", "screen", "offer"])
        report = audit(
            frame, stage=["screen", "offer"], hide_below=5, exclude_small=True, justification="Few"
        )
        totals.append((report.assessments, report.notes))
        assert report.assessments[1].no_result is None
        assert any("offer" in note for note in report.notes)
    assert totals[0] == totals[1] == totals[2]


LEVEL = {"White": (200, 400), "Black": (98, 200), "Asian": (96, 200)}
UNDER_FIVE = {"prediction": "hired", "hide_below": 5}
NAMED_UNKNOWN = UNDER_FIVE | {"unknown": ["Non-binary", "Other"]}
ANSWERS = [("Non-binary", "Black"), ("Female", "Other")]


class TestFewUnknownsUnderHideBelow:
    @staticmethod
    def follows_by_subtraction(tables, sex, race):
        """By linear algebra: the cell adds nothing to the rank of the rows that are shown."""
        cells = [
            {"sex": cell_sex, "race": cell_race}
            for cell_sex in ("Male", "Female")
            for cell_race in ("White", "Black", "Asian")
        ]
        cells.append({"sex": sex, "race": race})
        shown = [row for table in tables for row in table.categories if not row.withheld]
        sums = [[row.key.items() <= cell.items() for cell in cells] for row in shown]
        known = np.array([[0] * len(cells), *sums])
        with_cell = np.vstack([known, np.eye(len(cells))[-1]])
        return np.linalg.matrix_rank(with_cell) == np.linalg.matrix_rank(known)

    @pytest.mark.parametrize("key", ANSWERS)
    def test_it_is_refused_if_the_tables_by_sex_and_by_race_differ_by_one_person(self, key):
        with refused_for(Leak.SUBTRACTION_OF_UNKNOWNS) as refusal:
            audit(hired(LARGE | {key: (1, 1)}), **NAMED_UNKNOWN)
        unknown = "race" if "Other" in key else "sex"
        assert f"1 person of unknown {unknown}" in str(refusal.value)

    @pytest.mark.parametrize("key", ANSWERS)
    @pytest.mark.parametrize("people", [1, 4, 5])
    def test_their_results_follow_only_if_they_are_enough(self, key, people):
        report = audit(hired(LEVEL | {key: (1, people)}), **NAMED_UNKNOWN)
        assert self.follows_by_subtraction(report.tables, *key) == (people == 5)

    @pytest.mark.parametrize(("sex", "protected"), [("Non-binary", True), (None, False)])
    def test_a_jobs_tables_protect_only_a_few_who_answered(self, sex, protected):
        jobs = {"a": {(sex, "Black"): (1, 1)}, "b": {(sex, "Black"): (10, 20)}}
        frame = pd.concat(hired(LEVEL | few).assign(job=job) for job, few in jobs.items())
        report = audit(frame, job="job", **NAMED_UNKNOWN)
        assert not any(row.withheld for table in report.tables for row in table.categories)
        assert self.follows_by_subtraction(report.job_tables[:3], None, "Black") != protected

    def test_no_total_gives_a_person_who_is_unknown_in_both(self):
        frames = (hired(LEVEL | {("Non-binary", None): (result, 1)}) for result in (0, 1))
        reports = [audit(frame, **NAMED_UNKNOWN) for frame in frames]
        assert len({(r.to_json(), r.to_text(all=True), r.to_html()) for r in reports}) == 1

    def test_the_total_is_shown_if_that_person_left_both_blank(self):
        report = audit(hired(LEVEL | {(None, None): (1, 1)}), **UNDER_FIVE)
        assert report.assessments[0].selected == hired(LEVEL)["hired"].sum() + 1

    @pytest.mark.parametrize(
        ("sex", "options"),
        [
            (None, {}),
            ("Prefer not to say", {}),
            ("Prefer not to say", {"unknown": "Prefer not to say"}),
            ("Prefer not to say", {"map": "sex:Prefer not to say="}),
            (None, {"unknown": "Non-binary"}),
            (None, {"map": "sex:Female=F"}),
        ],
    )
    def test_nothing_is_withheld_for_a_person_who_did_not_answer(self, sex, options):
        frame = hired(LARGE | {(sex, "Black"): (1, 1)})
        report = audit(frame, **UNDER_FIVE, **options)
        assert report.tables == audit(frame, prediction="hired", **options).tables
        assert "protects_unknowns" not in report.to_dict()

    @pytest.mark.parametrize("new_name", ["", "Declined"])
    def test_an_answer_that_is_mapped_to_unknown_is_protected(self, new_name):
        frame = hired(LARGE | {("Non-binary", "Black"): (1, 1)})
        with refused_for(Leak.SUBTRACTION_OF_UNKNOWNS):
            audit(frame, **UNDER_FIVE, map=f"sex:Non-binary={new_name}")

    def test_an_answer_that_a_saved_table_made_unknown_is_protected(self):
        frame = hired(LARGE | {("Non-binary", "Black"): (1, 1)})
        table = tabulate(frame, sensitive=["sex", "race"], prediction="hired", unknown="Non-binary")
        with refused_for(Leak.SUBTRACTION_OF_UNKNOWNS):
            audit(table, **UNDER_FIVE)

    def test_unknown_is_not_offered_where_it_would_expose_the_same_person(self):
        """White men are the reference, and White women have a finding."""
        white = {("Male", "White"): (240, 400), ("Female", "White"): (160, 400)}
        frame = hired(white | {"Black": (140, 400), ("Non-binary", "White"): (0, 2)})
        with pytest.raises(FairsectError) as refusal:
            audit(frame, **UNDER_FIVE)
        assert "as unknown with" not in str(refusal.value)
        with refused_for(Leak.SUBTRACTION_OF_UNKNOWNS):
            audit(frame, **UNDER_FIVE, unknown="Non-binary")


def test_two_remedies_are_offered_together_where_neither_works_alone():
    """The small Asian row is the reference, and the row for Other has a finding."""
    frame = hired(LARGE | {"Asian": (4, 4), "AIAN": (4, 10), "Other": (1, 28)})
    frame = pd.concat([frame, hired({"Latino": (50, 100)})])
    options = {"prediction": "hired", "hide_below": 30}
    for remedy in ({"exclude_small": True}, {"unknown": "Other"}):
        with pytest.raises(FairsectError):
            audit(frame, **options, **remedy)
    with pytest.raises(FairsectError, match=r"exclude_small.*, and also .*unknown"):
        audit(frame, **options)
    assert audit(frame, **options, exclude_small=True, unknown="Other").tables[1].reference


def test_a_lower_minimum_is_offered_with_another_remedy_where_neither_works_alone():
    """The Asian row is the reference. Only rows that must be shown could hide the unknowns."""
    white = {("Male", "White"): (240, 400), ("Female", "White"): (160, 400)}
    few = {("Male", "Asian"): (1, 1), ("Female", "Asian"): (1, 1), ("X", "White"): (1, 3)}
    frame = hired(white | few | {"Black": (140, 400), "AIAN": (4, 10)})
    with pytest.raises(FairsectError, match=r"lower it to 3, and also .*exclude_small"):
        audit(frame, **UNDER_FIVE, unknown="X")
    report = audit(frame, prediction="hired", unknown="X", hide_below=3, exclude_small=True)
    assert report.tables[1].reference
