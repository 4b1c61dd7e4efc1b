"""Rules with pooled = true."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from gate_cases import codes, details
from media import in_full, in_order
from samples import GAP
from strata_samples import BERKELEY, COLUMNS, JOBS, as_frame, people_in_strata

import fairsect
from fairsect import FairsectError
from fairsect._core.reasons import Why
from fairsect.analyses.gate.results import ObstacleCode

EVEN = {"x": {"M": (600, 1000), "F": (300, 500)}, "y": {"M": (100, 500), "F": (200, 1000)}}


def check(data, at_most=0.1, options=None, **rule):
    rule = {"metric": "selection_rate", "meta": GAP, "at_most": at_most, "pooled": True} | rule
    policy = {"rule": [rule | {"rationale": "Like for like."}]}
    data = as_frame(data) if isinstance(data, dict) else data
    return fairsect.check(data, policy, **COLUMNS | (options or {}))


def case(*given, **rule):
    [only] = check(*given, **rule).rules[0].cases
    return only


def words(report):
    return " ".join(report.to_text().split())


def test_thirty_jobs_fail_together_and_not_one_by_one():
    report = check(JOBS, 0.05)
    [only] = report.rules[0].cases
    assert (report.verdict, only.stratum, only.value) == ("fail", {}, pytest.approx(0.15))
    assert {"g": "F"} in [each.key for each in only.failing]
    assert in_order(words(report), "FAIL", "same c", "5 points")
    assert in_order(in_full(report), "0.05", "like for like")
    assert report.to_pandas()[["pooled", "verdict"]].to_numpy().tolist() == [[True, "fail"]]
    assert report.to_dict()["policy"]["rule"][0]["pooled"] is True
    assert check(dict(list(JOBS.items())[:4]), 0.05, pooled=False).verdict == "inconclusive"


def test_berkeley_passes_and_says_that_the_departments_differ():
    report = check(BERKELEY, meta="max:one-vs-mean")
    assert (report.verdict, report.rules[0].cases[0].share_cleared) == ("pass", 1)
    assert in_order(words(report), "c = A", "F", "20.3 points", "above")


def test_an_open_verdict_says_how_many_rows_would_settle_it():
    needed = case(JOBS, 0.12).rows_needed
    # The lower end lies 2.5 standard errors below 0.15, and that error is 0.029 on 1,200 rows.
    assert 0.7 < (1200 + needed) / (1200 * (2.5 * 0.029 / 0.03) ** 2) < 3


@pytest.mark.parametrize(
    ("options", "rule", "message"),
    [
        ({"control": None}, {}, "rule 1.*there is no control"),
        ({}, {"pooled": "yes"}, "pooled cannot be 'yes'"),
        ({}, {"at_most": None, "meta": None, "impact_at_least": 0.8}, "cannot be pooled"),
    ],
)
def test_what_cannot_be_pooled_is_refused(options, rule, message):
    with pytest.raises(FairsectError, match=message):
        check(BERKELEY, options=options, **rule)


def test_people_without_an_adjusted_rate_bar_a_pass_but_not_a_fail():
    apart = {"z": {"X": (1, 40)}}
    assert check(EVEN).verdict == "pass"
    only = case(EVEN | apart)
    assert only.verdict == "inconclusive"
    assert (codes(only), details(only)) == ([ObstacleCode.UNADJUSTED_PEOPLE], {"people": 40})
    assert "40 people" in only.reason
    assert case(EVEN | apart, options={"min_size": 41}).verdict == "pass"
    assert case(JOBS | apart, 0.05).verdict == "fail"
    segregated = case({"x": {"M": (5, 9)}, "y": {"F": (1, 9)}})
    assert details(segregated)["cause"].code is Why.NOTHING_SHARED
    assert details(segregated)["cause"] in segregated.reason


def test_left_out_rows_bar_a_pass_that_they_could_overturn():
    def losing(people, group="F"):
        return case(EVEN | {"x": EVEN["x"] | {group: (*EVEN["x"].get(group, (0, 0)), people)}})

    assert losing(5).verdict == "pass"
    assert (losing(300).verdict, losing(3, "X").verdict) == ("inconclusive", "inconclusive")
    assert codes(losing(300)) == [ObstacleCode.MISSING_COULD_RAISE]


def test_few_rows_lost_where_the_comparison_is_made_bar_a_pass_on_a_mean():
    rng = np.random.default_rng(0)
    cells = [
        ("x", "M", 1.0, 200),
        ("x", "F", 1.0, 200),
        ("x", "F", None, 20),
        ("y", "F", 1.0, 5000),
    ]
    frame = pd.DataFrame([cell[:3] for cell in cells for _ in range(cell[3])], columns=[*"cgv"])
    frame.v += rng.normal(0, 0.01, len(frame))
    options = {"prediction": None, "count": None}
    assert case(frame.dropna(), options=options, metric="mean=v").verdict == "pass"
    assert case(frame, options=options, metric="mean=v").verdict == "inconclusive"


@pytest.mark.parametrize(("metric", "column"), [("selection_rate", "p"), ("tpr", "y")])
@pytest.mark.parametrize("seed", range(3))
def test_no_filling_of_the_blanks_passes_the_worst_case(metric, column, seed):
    frame = people_in_strata(seed, 120, 6).assign(n=1)
    blanks = frame.astype({column: float})
    blanks.loc[:5, column] = np.nan
    worst = case(blanks, options={"label": "y"}, metric=metric, judge="estimate").worst_case

    def gap(filling):
        rows = frame.assign(**{column: [*filling, *frame[column][6:]]})
        rows = rows[rows.y == 1] if metric == "tpr" else rows
        design = np.hstack([pd.get_dummies(rows[k]) for k in "cg"])
        return np.ptp(np.linalg.lstsq(design * 1.0, rows.p, rcond=None)[0][-4:])

    highest = max(map(gap, product((0, 1), repeat=6)))
    assert highest - 1e-9 <= worst <= highest + 0.1


def test_each_model_has_one_case_and_may_have_a_baseline():
    frame = as_frame(JOBS).head(12).assign(n=lambda rows: 100 * rows.n)
    frame = pd.concat([frame.assign(old=0), frame.assign(old=1)])
    options = {"prediction": ["old", "p"]}
    cases = check(frame, options=options).rules[0].cases
    assert [(each.model, each.verdict) for each in cases] == [("old", "pass"), ("p", "fail")]
    worse = case(frame, None, options, baseline="old", worse_by_at_most=0.05)
    assert (worse.model, worse.verdict, worse.value) == ("p", "fail", pytest.approx(0.15))
    assert worse.test.why_unpaired is None


def test_a_small_subgroup_is_withheld_from_a_pooled_case():
    strata = EVEN | {"x": EVEN["x"] | {"X": (0, 3, 1)}}
    only = case(strata, options={"hide_below": 5}, meta="max:one-vs-mean")
    assert ([each.key["g"] for each in only.subgroups], only.left_out) == (["F", "M"], ())
