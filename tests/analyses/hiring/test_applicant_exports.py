"""Applicant exports as they come: statuses, stages, spellings and ways of declining."""

import io
import sys
from datetime import date

import make_applicants
import openpyxl
import pytest

import fairsect
from fairsect import FairsectError

COLUMNS = {"sex": "sex", "race": "race"}


def audit(*, sex="F", race="Asian", options, **columns):
    size = len(next(iter(columns.values())))
    people = {"sex": sex, "race": race}
    rows = {name: [v] * size if isinstance(v, str) else v for name, v in people.items()} | columns
    return fairsect.hiring_audit(rows, **COLUMNS, **options)


def tallies(report):
    return {
        each.name: (each.selected, each.assessed, each.no_result) for each in report.assessments
    }


def sizes(table):
    return {" ".join(each.key.values()): each.applicants for each in table.categories}


DECLINING = [
    *(None, " ", "-", "N/A", "Unknown", "Decline to self-identify", "DECLINED_TO_STATE", "Opt Out"),
    *(
        "I do not wish to answer",
        "I don\u2019t wish to answer",
        "Prefer not to say",
        "Not Specified",
    ),
    *("I'd rather not say", "Chose not to disclose", "Did not disclose", "Unknown/Declined", "ZZ"),
]


def test_unknowns_are_left_out_table_by_table():
    size = len(DECLINING)
    report = audit(
        sex=[*DECLINING, "F", "Non-binary"],
        race=["Asian"] * size + [None, "White"],
        p=[1] * (size + 2),
        options={"prediction": "p", "unknown": "zz"},
    )
    assert [table.unknown for table in report.tables] == [size, 1, size + 1]
    assert [*map(sizes, report.tables)] == [
        *({"F": 1, "Non-binary": 1}, {"White": 1, "Asian": size}, {"Non-binary White": 1})
    ]
    assert report.values[0].unknown == {"": 2} | dict.fromkeys(DECLINING[2:], 1)
    assert report.values[0].outside_eeo1 == ("Non-binary",)
    assert "'Opt Out' (1)" in report.to_markdown()


def test_spellings_of_an_eeo1_category_are_one():
    black = "Black or African American (Not Hispanic or Latino)"
    races = [black, black, "black", "African-American", "Hispanic/Latino", "White, non-Hispanic"]
    report = audit(
        sex=["Female", "Female", "F", "woman", "M", "M"],
        race=races,
        p=[1, None, 0, 1, 0, 1],
        options={"prediction": "p"},
    )
    assert sizes(report.tables[0]) == {"M": 2, "Female": 3}
    assert sizes(report.tables[1]) == {"Hispanic/Latino": 1, "White, non-Hispanic": 1, black: 3}
    assert report.values[1].merged == {"black": black, "African-American": black}


def test_ethnicity_asked_apart_comes_before_race():
    options = {"prediction": "p", "ethnicity": "e"}
    answers = ["Hispanic or Latino", "Yes", "Not Hispanic or Latino", "Declined"]
    report = audit(race=["White", None, "White", "Asian"], e=answers, p=[1] * 4, options=options)
    assert sizes(report.tables[1]) == {"Hispanic or Latino": 2, "White": 1, "Asian": 1}
    with pytest.raises(FairsectError, match="'Irish', which does not say whether"):
        audit(e=["Irish"], p=[1], options=options)


def test_a_status_that_may_be_no_refusal_is_listed_first():
    statuses = ["Hired", "HIRED", "rejected", "Not_Selected", "Rejected - skills", "Withdrew"]
    statuses += ["On hold", "On hold", "Rejected offer"]
    options = {"prediction": "s", "positive": "hired", "auditor": "A firm", "data_source": "x"}
    options |= {"audit_date": date(2026, 3, 1), "distribution_date": "2025-01-01"}
    options |= {"data_explanation": "y"}
    report = audit(s=statuses, options=options)
    assert report.assessments[0].unclear == {"On hold": 2, "Rejected offer": 1, "Withdrew": 1}
    assert "'On hold' in s (2 people)" in " ".join(report.to_text().split()[:30])
    assert (report.draft, report.missing) == (True, ())
    options |= {"where": "s!=withdrew", "not_selected": "on hold"}
    settled = audit(s=statuses, options=options | {"positive": ["Hired", "Rejected offer"]})
    assert (settled.draft, tallies(settled)) == (False, {"s": (3, 8, 0)})


def test_a_blank_is_a_refusal_only_if_the_user_says_so():
    with pytest.raises(FairsectError, match="a blank may mean not selected"):
        audit(p=["Yes", None, None], options={"prediction": "p"})
    report = audit(p=["Yes", None, "-"], options={"prediction": "p", "not_selected": ""})
    assert tallies(report) == {"p": (1, 3, 0)}


def test_no_may_mean_selected():
    report = audit(rejected=[0, 1, 1], options={"prediction": "rejected", "positive": "no"})
    assert (tallies(report), report.assessments[0].unclear) == ({"rejected": (1, 3, 0)}, {})


class TestStages:
    def test_each_is_among_those_who_reached_it(self):
        """A 0 after a refusal was never assessed. One skipped the screen, and one still waits."""
        screen, interview = [0, 0, 1, 1, None, 1, 0], [0, None, 0, 1, 1, None, 1]
        report = audit(a=screen, b=interview, options={"stage": ["a", "b"]})
        assert tallies(report) == {"a": (3, 6, 1), "b": (3, 4, 1), "all the stages": (3, 6, 1)}
        assert "1 person passed 'b' after a refusal" in report.notes[0]

    def test_one_column_may_say_how_far_each_got(self):
        statuses = ["Rejected"] * 4 + ["Interviewed"] * 3 + ["Offered", "Offer declined", "Hired"]
        stages = ["s=Interviewed", "s=Offered|Offer declined", "s=Hired"]
        report = audit(s=statuses, options={"stage": stages})
        assert [*tallies(report).values()] == [(6, 10, 0), (3, 6, 0), (1, 3, 0), (1, 10, 0)]
        assert not any(each.unclear for each in report.assessments)


def test_each_class_gets_its_tables():
    styles = ["Coach", "Driver", "coach", "Coach", "Planner", "Driver"]
    options = {"prediction": "style", "multiclass": True, "score": "s", "threshold": 2}
    report = audit(sex=list("FFFMMM"), style=styles, s=[1, 2, 3, 4, 5, 6], options=options)
    assert {t.assessment: [c.selected for c in t.categories] for t in report.tables[::3]} == {
        "s": [3, 0],
        "s>=2": [3, 2],
        "style = Coach": [1, 2],
        "style = Driver": [1, 1],
        "style = Planner": [1, 0],
    }


def test_a_workbook_a_pipe_and_a_saved_table_agree(run, tmp_path, monkeypatch):
    frame = make_applicants.applicants(200)
    book = openpyxl.Workbook()
    for row in [["Applicant flow"], ["Run on 5 January"], [], list(frame), *frame.values.tolist()]:
        book.active.append(row)
    book.save(tmp_path / "export.xlsx")
    flags = "--sex gender --race race_ethnicity --job job --stage screen --stage offer --json -"
    flags += " --positive passed --positive hired --where applied<2026-10-01"
    tables = run("hiring", tmp_path / "export.xlsx", flags, "--score score").json["tables"]
    kept = frame[frame.applied < "2026-10-01"]
    assert tables[0]["categories"][0]["applicants"] == (kept.gender == "Male").sum()
    piped = io.TextIOWrapper(io.BytesIO(frame.to_csv(index=False).encode()))
    monkeypatch.setattr(sys, "stdin", piped)
    assert run("hiring -", flags, "--score score").json["tables"] == tables
    options = {"prediction": ["screen", "offer"], "positive": ["Passed", "Hired"]}
    table = fairsect.tabulate(kept, sensitive=["race_ethnicity", "gender", "job"], **options)
    saved = fairsect.hiring_audit(
        table, sex="gender", race="race_ethnicity", stage=options["prediction"]
    )
    assert saved.to_dict()["tables"] == tables[3:]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("", "there is nothing to audit"),
        ("--prediction status", "as in --positive Hired"),
        ("--prediction status --positive Hird", "did you mean 'Hired'?"),
        (
            "--prediction status --positive Hired --not-selected hired",
            "both as selected and as not",
        ),
        ("--stage status=Hird", "--stage names 'Hird'"),
        ("--stage status --prediction status --positive Hired", "named more than once"),
        ("--prediction s", "fractions are not classes"),
        ("--score status", "not a number"),
        ("--score s --positive 1", "apply to no column"),
        ("--score s --job sex", "a column of their own"),
        ("--score s --audit-date 03/04/2026", "give a date, as in 2026-03-01"),
        ("--score s --xlsx -", "cannot go to standard output"),
    ],
)
def test_refusals(run, write, flags, problem):
    path = write("sex,race,status,s\nF,A,Hired,0.5\nM,A,Rejected,0.2\n")
    done = run("hiring", path, "--sex sex --race race", flags)
    assert (done.status, problem in done.err) == (2, True), done.err
