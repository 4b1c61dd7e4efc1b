"""Whom the record of a search for a fairer model calls worse off."""

import numpy as np
import pandas as pd
import pytest

from fairsect.mitigation import FairLogisticRegression, tradeoff


def searched(name, shift=1.5, **options):
    """Group b has the positive label far more often."""
    rng = np.random.default_rng(0)
    groups = np.resize(["a", "b"], 3000)
    X = rng.normal(np.outer(groups == "b", [shift, 0]), size=(3000, 2))
    y = pd.Series(X.sum(axis=1) + rng.logistic(size=3000) > shift / 2, name=name).astype(int)
    usual = {"strengths": [0, 0.3], "cost_at_most": 0.3}
    return tradeoff(FairLogisticRegression(), X, y, sensitive_features=groups, **usual | options)


def said(found):
    return " ".join(str(found).split())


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
    assert f"% for {behind}." in said(found).split("Clearly worse off under")[1][:150]
    assert ("is taken as good" in said(found)) == (direction == "assumed")


def test_a_label_that_sounds_like_a_harm_accuses_nobody():
    found = searched("default")
    assert found.audit.direction == "unknown"
    assert [point.lowest_impact_ratio for point in found.points] == [None, None]
    assert "has clearly smaller gaps" in said(found)
    assert "alternative was found" not in said(found)
    assert "Clearly worse off" not in said(found)


def test_a_plain_model_that_is_kept_is_not_cleared():
    found = searched("y", shift=0)
    assert found.best is found.plain
    assert f"could be as high as {found.plain.decisions.interval[1]:.3f}" in said(found)
