"""A case's reason is decided as data, and every output words that data in the same way."""

from dataclasses import replace

import pandas as pd
import pytest
from gate_cases import codes
from media import brief, every_medium
from samples import GAP, counts

import fairsect
from fairsect.analyses.gate import reasons
from fairsect.analyses.gate.results import Guard, Obstacle, ObstacleCode, Remedy
from fairsect.render.outline import TEXT_SUMMARY

DETAILS = {
    "cause": "CAUSE",
    "causes": ("CAUSE",),
    "model": "MODEL",
    "baseline": "BASELINE",
    "attribute": "ATTRIBUTE",
    "people": 40,
    "subgroups": 3,
    "floor": 0,
    "ceiling": 1,
    "worst_case": 0.25,
    "limit": 0.1,
    "guard": Guard(0.1),
}
RULES = [
    {"meta": GAP, "at_most": 0.1},
    {"meta": GAP, "worse_by_at_most": 0.1, "baseline": "old"},
    {"impact_at_least": 0.8},
    {"each_between": [0.4, 0.6]},
]
EVEN = counts("ab", [5000, 5000], [10_000, 10_000], "g")


def check(data, rule, **options):
    rule = {"metric": "selection_rate", "model": "p", "rationale": "Why."} | rule
    options = {"sensitive": "g", "prediction": ["old", "p"], "count": "n"} | options
    return fairsect.check(data.assign(old=data.p), options | {"rule": [rule]})


def test_each_obstacle_has_a_wording_of_its_own():
    obstacles = [Obstacle(code, DETAILS) for code in ObstacleCode]
    clauses = {reasons.obstacle_clause(obstacle) for obstacle in obstacles}
    assert len(clauses) == len(ObstacleCode)
    for obstacle in obstacles:
        sentence = reasons.obstacle_sentence(obstacle, format_figure=str, name_groups=str)
        assert sentence.endswith(".")


def test_each_remedy_has_a_wording_of_its_own():
    [case] = check(EVEN, RULES[0]).rules[0].cases
    sentences = {reasons.remedy_sentence(remedy, case, TEXT_SUMMARY) for remedy in Remedy}
    assert len(sentences) == len(Remedy)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_every_output_gives_an_obstacle_in_the_same_words(rule, without_charts):
    data = pd.concat([EVEN.assign(race=race) for race in ("A", None, None)])
    report = check(data, rule, sensitive=["g", "race"], reference={"g": "a", "race": "A"})
    [case] = report.rules[0].cases
    assert (case.test_verdict, case.verdict) == ("pass", "inconclusive")
    assert codes(case) == [ObstacleCode.UNKNOWN_ATTRIBUTE]
    clause = reasons.obstacle_clause(case.obstacles[0])
    assert "'race'" in clause
    in_json = report.to_dict()["rules"][0]["reason"]
    for text in (in_json, brief(report), *every_medium(report)):
        assert clause in text


def test_a_withheld_case_is_worded_from_the_figures_that_are_shown():
    data = counts("abc", [500, 500, 0], [1000, 1000, 4], "g")
    rule = {"meta": "max:one-vs-mean", "at_most": 0.1, "judge": "estimate"}
    [case] = check(data, rule, hide_below=5).rules[0].cases
    [without_c] = check(data[data.g != "c"], rule).rules[0].cases
    assert (case.verdict, case.verdict_shown, without_c.verdict) == ("fail", "pass", "pass")
    assert case.reason.endswith(without_c.reason)
    assert reasons.with_reason(replace(case, reason="")) == case
