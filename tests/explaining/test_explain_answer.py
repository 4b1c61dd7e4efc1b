"""What `explain` tells its reader: which end it names, and what finding nothing means."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairsect
from fairsect import FairsectError

GROUPS = np.repeat(["low", "middle", "high"], 400)


def explained(classes, **options):
    """The last class is much likelier for `high`, and somewhat less likely for `low`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(np.repeat([-0.5, 0, 2], 400))})
    y = np.where(X.x + rng.logistic(size=len(X)) > 0, classes[1], classes[0])
    model = LogisticRegression().fit(X, y)
    return fairsect.explain(model, X, sensitive_features=GROUPS, pos_label=classes[1], **options)


def said(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize(
    ("classes", "options", "direction", "leading"),
    [
        ((0, 1), {}, "assumed", "low"),
        ((0, 1), {"adverse": True}, "adverse", "high"),
        (("current", "default"), {}, "unknown", "high"),
        (("current", "default"), {"favourable": True}, "favourable", "low"),
        (("declined", "hired"), {}, "favourable", "low"),
    ],
)
def test_the_direction_is_stated_or_both_ends_are_named(classes, options, direction, leading):
    report = explained(classes, **options)
    assert (report.direction, *report.leading.key.values()) == (direction, leading)
    other = "high" if leading == "low" else "low"
    assert (f"other end is {other}" in said(report)) == (direction in ("assumed", "unknown"))


def test_both_directions_are_refused():
    with pytest.raises(FairsectError, match="contradict"):
        explained((0, 1), adverse=True, favourable=True)


def test_no_clear_gap_says_how_large_a_gap_remains_possible():
    scores = np.tile([[-1.0], [1.0]], (41, 1))
    report = fairsect.explain(scores, sensitive_features=np.repeat(list("abc"), [40, 40, 2]))
    assert f"Gaps of up to {report.subgroups[0].interval[1]:.2f} remain possible" in said(report)
    assert "Nothing can be said of 1 small subgroup." in said(report)
