"""Scores whose report could mislead: backward, tied, equally wrong for all, or reversing."""

import numpy as np
import pandas as pd
import pytest
from media import brief, in_order
from score_answers import answer_of, next_step, verdict

import fairsect
from fairsect.analyses.scores.findings import (
    CalibrationAdvice,
    CalibrationState,
    Dependence,
    disadvantages,
)


@pytest.fixture(scope="module")
def people():
    rng, size = np.random.default_rng(0), 30_000
    g = rng.choice(list("abc"), size)
    risk = rng.random(size) * np.where(g == "a", 0.45, 0.15)
    return pd.DataFrame({"g": g, "risk": risk, "y": rng.random(size) < risk})


def audit(frame, **options):
    return fairsect.audit(frame, sensitive="g", label="y", meta="max:one-vs-all", **options)


def test_a_backward_score_is_said_first_and_has_mirrored_intervals(people):
    forward, backward = (
        audit(people.assign(s=sign * people.risk), score="s", metric="auc") for sign in (1, -1)
    )
    assert [brief(r).startswith("Check this first") for r in (forward, backward)] == [False, True]
    for own, mirror in zip(*(r.results[0].subgroups for r in (forward, backward)), strict=True):
        assert mirror.interval == pytest.approx((1 - own.interval[1], 1 - own.interval[0]))


def test_twice_everyones_risk_is_not_laid_on_one_subgroup(people):
    report = audit(people.assign(s=2 * people.risk), score="s")
    assert verdict(report) == (CalibrationState.OFF_FOR_EVERYONE, {}, "overstated")
    headline = answer_of(report).headline
    assert brief(report).startswith(headline)
    assert in_order(headline, "overstates", "2.0 times")


@pytest.mark.parametrize(("decimals", "warned"), [(1, True), (4, False)])
def test_ties_that_keep_two_models_from_one_share_are_said(people, decimals, warned):
    frame = people.assign(s=people.risk.round(decimals))
    report = audit(frame, score=["risk", "s"], select=0.4, metric="selection_rate")
    assert ("do not select the same share" in brief(report)) == warned


def test_a_reversal_is_said_though_another_subgroup_is_behind_throughout():
    rng = np.random.default_rng(0)
    scores = [rng.normal(*each, 4000) for each in ((-1, 1), (0, 3), (0, 1), (0, 1))]
    frame = pd.DataFrame({"g": np.repeat(list("abcd"), 4000), "s": np.concatenate(scores)})
    report = fairsect.audit(frame, sensitive="g", score="s", every_cutoff=True)
    first, *others = disadvantages(report.every_cutoff.curves[0])
    assert first.dependence is not Dependence.REVERSES
    assert Dependence.REVERSES in [other.dependence for other in others]
    assert "reverses" in brief(report).partition(". ")[0]
    assert in_order(brief(report), "b", "opposite")


def with_a_scored(people, scores):
    return people.assign(s=people.risk.where(people.g != "a", scores))


def test_recalibrating_is_not_advised_where_the_score_ranks_nobody(people):
    shuffled = np.random.default_rng(1).random(len(people)) * 0.45
    report = audit(with_a_scored(people, shuffled), score="s")
    words, (advice, text) = brief(report), next_step(report)
    assert advice is CalibrationAdvice.DISTRUST_THE_RANKING
    assert in_order(text, "for a")
    assert "Hardly ranked: a." in words
    assert "Recalibrate" not in words


def test_one_subgroup_that_is_ranked_backward_is_named(people):
    words = brief(audit(with_a_scored(people, 0.45 - people.risk), score="s"))
    assert "Ranked backward: a." in words


def test_recalibrating_is_advised_where_only_the_scale_is_wrong(people):
    frame = with_a_scored(people, people.risk / 2)
    alone, cut = (audit(frame, score="s", threshold=at) for at in (None, 0.1))
    assert next_step(alone)[0] is CalibrationAdvice.RECALIBRATE_BY_SUBGROUP
    assert "Hardly ranked" not in brief(alone)
    assert ["ROC AUC" in next_step(report)[1] for report in (alone, cut)] == [False, True]


def test_a_constant_score_is_not_passed_for_being_calibrated_and_equal():
    frame = pd.DataFrame({"g": [*"ab"] * 2000, "y": [1, 1, 0, 0] * 1000, "s": 0.5})
    assert "Hardly ranked: a; b." in brief(audit(frame, score="s"))


def test_beside_a_threshold_every_misstated_subgroup_is_named(people):
    frame = people.assign(s=people.risk.where(people.g == "c", people.risk / 2))
    assert "Also understated: " in brief(audit(frame, score="s", threshold=0.1))


def test_a_label_from_a_column_of_floats_is_a_whole_number(people):
    words = brief(audit(people.assign(y=1.0 * people.y), score="risk", threshold=0.1))
    assert "“y = 1”" in words
    assert "= 1.0" not in words
