"""No score or status of a hiring audit is read backward."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from applicants import audit, export, figures, headline, hired, summary
from media import in_order

import fairsect
from fairsect import FairsectError


def scored(scores, column="rank"):
    """The first half are White, and the rest Black."""
    races = np.repeat(["White", "Black"], [len(scores) // 2, len(scores) - len(scores) // 2])
    return pd.DataFrame({"sex": "Female", "race": races, column: scores})


@pytest.mark.parametrize("name", ["rank", "CandidateRank", "final_ranking", "position", "risk"])
def test_a_score_named_as_a_rank_or_a_harm_needs_its_direction(name):
    frame = scored(np.arange(1, 201), name)
    with pytest.raises(FairsectError, match="lowest values may be the best"):
        audit(frame, score=name)
    lower, higher = (
        audit(frame, score=name, **{f"{w}_is_better": True}) for w in ("lower", "higher")
    )
    assert figures(lower.tables[1]) == {"White": 1, "Black": 0}
    assert figures(higher.tables[1]) == {"White": 0, "Black": 1}
    assert in_order(headline(lower), "Black", "lower", "0%", "White")
    assert "above the median" not in summary(lower).replace("the rule's above it", "")


@pytest.mark.parametrize("seed", range(6))
def test_a_low_score_counts_strictly_below_the_median_and_up_to_a_pass_mark(seed):
    rng = np.random.default_rng(seed)
    frame = scored(rng.integers(-2, [6, 400][seed % 2], 40 + seed // 2))
    report = audit(frame, score="rank", lower_is_better=True, threshold=3)
    median = frame["rank"].median()
    assert [(each.name, each.median) for each in report.assessments] == [
        *(("rank", median), ("rank<=3", None))
    ]
    for table, good in zip(
        report.tables[1::3], (frame["rank"] < median, frame["rank"] <= 3), strict=True
    ):
        assert figures(table, "selected") == good.groupby(frame.race).sum().to_dict()


def test_a_pass_mark_holds_in_single_precision_and_from_a_file(run, write):
    rows = {"sex": ["F"] * 4, "race": ["White"] * 4, "time": [0.1, 0.3, 0.7, 0.9]}
    single = pl.DataFrame(rows).with_columns(pl.col("time").cast(pl.Float32))
    report = audit(single, score="time", lower_is_better=True, threshold=[0.3, 0.7])
    assert {each.name: each.selected for each in report.assessments} == {
        "time": 2,
        "time<=0.3": 2,
        "time<=0.7": 3,
    }
    flags = "--sex sex --race race --score time --lower-is-better --threshold 0.3 --json -"
    found = run("hiring", write(single.write_csv()), flags).json["assessments"]
    assert [(each["selected"], each["median"]) for each in found] == [(2, 0.5), (2, None)]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"score": "rank", "higher_is_better": True}, "contradict"),
        ({"prediction": "match_score"}, "applies to scores"),
        ({"score": ["rank", "match_score"]}, "would apply to 'match_score'"),
    ],
)
def test_a_direction_that_cannot_be_meant_is_refused(options, problem):
    with pytest.raises(FairsectError, match=problem):
        audit(scored([1, 2]).assign(match_score=[0, 1]), lower_is_better=True, **options)


@pytest.mark.parametrize("refusal", ["Rejected", "knocked_out", "Not hired", "Declined", "Flagged"])
def test_a_refusal_cannot_be_named_as_selected(refusal):
    frame = export({"White": {refusal: 20, "Hired": 80}, "Black": {refusal: 60, "Hired": 40}})
    for options in ({"prediction": "status", "positive": refusal}, {"stage": f"status={refusal}"}):
        with pytest.raises(FairsectError, match="sounds like a refusal"):
            audit(frame, **options)
    table = fairsect.tabulate(
        frame, sensitive=["sex", "race"], prediction="status", positive=refusal
    )
    with pytest.raises(FairsectError, match="sounds like a refusal"):
        audit(table, prediction="status")


@pytest.mark.parametrize("name", ["rejected", "knocked_out", "IsDisqualified", "fraud_flag"])
def test_a_column_of_refusals_is_read_only_with_zero_as_selected(name):
    frame = hired({"White": (20, 100), "Black": (60, 100)}).rename(columns={"hired": name})
    with pytest.raises(FairsectError, match="means the opposite"):
        audit(frame, prediction=name)
    for options in ({"prediction": name, "positive": 0}, {"stage": f"{name}=0"}):
        assert figures(audit(frame, **options).tables[1]) == {"White": 1, "Black": 0.5}


@pytest.mark.parametrize("status", ["Low risk", "Passed criminal check", "Not rejected"])
def test_a_status_may_mention_a_harm_and_still_mean_selected(status):
    frame = export({"White": {status: 8, "Rejected": 2}})
    assert audit(frame, prediction="status", positive=status).assessments[0].selected == 8


def test_only_a_doubtful_name_can_be_overruled():
    frame = hired({"White": (20, 100), "Black": (60, 100)})
    frame = frame.assign(risk_check=frame.hired, rejected=frame.hired)
    assert audit(frame, prediction="risk_check", positive=1).assessments[0].selected == 80
    for name, positive in (("rejected", 1), ("hired", 0)):
        with pytest.raises(FairsectError, match="means the opposite"):
            audit(frame, prediction=name, positive=positive)


def test_a_class_of_refusals_never_leads():
    frame = export({"White": {"Reject": 10, "Hire": 90}, "Black": {"Reject": 60, "Maybe": 40}})
    frame.loc[[*range(10, 45), *range(175, 200)], "status"] = ["Maybe"] * 35 + ["Hire"] * 25
    assert headline(audit(frame, prediction="status", multiclass=True)).startswith("Black")


def test_the_headline_gives_a_reason_where_only_a_class_of_refusals_has_ratios():
    frame = export({"White": {"Fail": 2}, "Black": {"Fail": 2}, (None, "Other"): {"Pass": 1}})
    report = audit(frame, prediction="status", multiclass=True)
    fail, passed = report.tables[::3]
    assert fail.undefined is None
    assert in_order(headline(report), "status = Pass", passed.undefined)


def test_a_column_of_letters_is_refused_as_such_before_its_direction_is_asked():
    with pytest.raises(FairsectError, match="number") as refusal:
        audit(scored(list("ABCD") * 10, "Tier"), score="Tier")
    assert "lower_is_better" not in str(refusal.value)
