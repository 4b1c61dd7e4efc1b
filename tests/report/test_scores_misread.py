"""Scores whose report could mislead: backward, tied, equally wrong for all, or reversing."""

import numpy as np
import pandas as pd
import pytest
from media import brief

import fairsect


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
    words = brief(audit(people.assign(s=2 * people.risk), score="s"))
    assert words.startswith(
        "For people in general, the model overstates the chance of “y” 2.0 times."
    )


@pytest.mark.parametrize(("decimals", "warned"), [(1, True), (4, False)])
def test_ties_that_keep_two_models_from_one_share_are_said(people, decimals, warned):
    frame = people.assign(s=people.risk.round(decimals))
    report = audit(frame, score=["risk", "s"], select=0.4, metric="selection_rate")
    assert ("do not select the same share" in brief(report)) == warned


def test_a_reversal_is_said_though_another_subgroup_is_behind_throughout():
    rng = np.random.default_rng(0)
    scores = [rng.normal(*each, 4000) for each in ((-1, 1), (0, 3), (0, 1), (0, 1))]
    frame = pd.DataFrame({"g": np.repeat(list("abcd"), 4000), "s": np.concatenate(scores)})
    words = brief(fairsect.audit(frame, sensitive="g", score="s", every_cutoff=True))
    assert words.startswith("For some subgroups the finding reverses with the cut-off")
    assert "and the opposite with" in words
