"""Whom the record of a search for a fairer model calls worse off."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from media import brief, in_order
from search_records import outcome, record_of

from fairsect import FairsectWarning
from fairsect.mitigation import FairLogisticRegression, tradeoff
from fairsect.mitigation.alternatives.results import (
    Outcome,
    fairer_unchosen_model,
    ruled_out_for_levelling_down,
)


def searched(name, shift=1.5, **options):
    """Group b has the positive label far more often."""
    rng = np.random.default_rng(0)
    groups = np.resize(["a", "b"], 3000)
    X = rng.normal(np.outer(groups == "b", [shift, 0]), size=(3000, 2))
    y = pd.Series(X.sum(axis=1) + rng.logistic(size=3000) > shift / 2, name=name).astype(int)
    usual = {"strengths": [0, 0.3], "cost_at_most": 0.3}
    return tradeoff(FairLogisticRegression(), X, y, sensitive_features=groups, **usual | options)


@pytest.mark.parametrize(
    ("name", "options", "direction", "behind"),
    [
        ("y", {}, "assumed", "a"),
        ("hired", {}, "favourable", "a"),
        ("default", {"adverse": True}, "adverse", "b"),
        ("default", {"favourable": True}, "favourable", "a"),
    ],
)
def test_the_record_follows_the_direction(name, options, direction, behind):
    found = searched(name, strengths=[0], **options)
    assert found.audit.direction == direction
    assert f"% for {behind}." in brief(found).split("Clearly behind other groups")[1][:150]
    assert ("adverse=True" in brief(found)) == (direction == "assumed")


def test_a_label_that_sounds_like_a_harm_accuses_nobody():
    found = searched("default")
    assert found.audit.direction == "unknown"
    assert [point.lowest_impact_ratio for point in found.points] == [None, None]
    assert outcome(found) is Outcome.SMALLER_GAPS
    assert in_order(brief(found), "adverse=True", "favourable=True")
    assert "alternative was found" not in brief(found)
    assert "Clearly behind" not in brief(found)


def test_a_plain_model_that_is_kept_is_not_cleared():
    found = searched("y", shift=0)
    assert found.best is found.plain
    assert in_order(
        brief(found), f"{found.plain.accuracy:.1%}", f"{found.plain.decisions.interval[1]:.3f}"
    )


def only_by_loss(**options):
    """Group b's labels are coin tosses, so accuracy can be evened only by failing group a."""
    rng = np.random.default_rng(0)
    groups = np.resize(["a", "b"], 4000)
    X = rng.normal(size=(4000, 2))
    y = np.where(groups == "a", X[:, 0] > 0, rng.random(4000) < 0.5).astype(int)
    model = FairLogisticRegression(metric="accuracy", meta="max:one-vs-all", selection_share=0.5)
    return tradeoff(model, X, y, sensitive_features=groups, strengths=[0, 0.3, 3], **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
class TestLevellingDown:
    def test_it_is_not_the_fairest(self):
        found = only_by_loss(cost_at_most=0.5)
        assert found.points[2].change.interval[1] < 0
        assert found.best is found.plain
        assert found.to_pandas().standing[2] == "levels down"
        record = record_of(found)
        assert "strength 3" in [model.name for model in ruled_out_for_levelling_down(record)]
        assert in_order(brief(found), "worse off", "“strength 3”")
        assert fairer_unchosen_model(record) is None

    def test_it_does_not_meet_a_limit(self):
        with pytest.warns(FairsectWarning, match="by making people worse off do not count"):
            found = only_by_loss(at_most=0.3)
        assert found.points[2].decisions.interval[1] < 0.3
        assert (found.best, found.verdict) == (None, "inconclusive")

    def test_the_reporting_rows_rule_out_what_the_choosing_rows_missed(self):
        found = only_by_loss(cost_at_most=0.5)
        unseen = {"levels_down": False, "decides_nothing": False}
        missed = [replace(p, choosing=replace(p.choosing, **unseen)) for p in found.points]
        found = replace(found, points=tuple(missed), plain=missed[0])
        assert found.best is found.plain
        assert found.to_pandas().standing[2] == "ruled out: levels down"


@pytest.mark.parametrize("metric", ["selection_rate", "tpr", "equalized_odds"])
@pytest.mark.parametrize("direction", [{}, {"adverse": True}])
def test_a_search_and_an_audit_agree_on_levelling_down(metric, direction):
    found = searched("y", strengths=[0], metric=metric, meta="max:one-vs-all", **direction)
    held, plain = found._reporting, found.plain.row_decisions
    is_b, rng = held.people.subgroup_of == 1, np.random.default_rng(0)
    outcomes = set()
    for share in np.linspace(0.01, 0.3, 12):
        moved = rng.random(len(plain)) < share
        for decided in (plain & ~(moved & is_b), plain | (moved & ~is_b)):
            comparisons = held.audit({"plain": plain, "new": decided}).comparisons
            searched_on = comparisons[:-1] or comparisons
            expected = any(x.model == "new" for c in searched_on for x in c.levelled_down)
            assert held.levels_down(decided, plain) == expected
            outcomes.add(expected)
    assert outcomes == {True, False}


@pytest.mark.parametrize(("positive", "label"), [(1, "default = 1"), (0, "default = 0")])
def test_the_record_calls_the_outcome_by_the_name_of_y(positive, label):
    options = {"strengths": [0], "metric": "fpr", "pos_label": positive, "adverse": True}
    assert f"“{label}”" in brief(searched("default", **options))
