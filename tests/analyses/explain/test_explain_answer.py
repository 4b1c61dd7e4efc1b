"""What `explain` tells its reader: which end it names, and what finding nothing means."""

import numpy as np
import pandas as pd
import pytest
from media import brief, in_order
from sklearn.linear_model import LogisticRegression

import fairsect
from fairsect import FairsectError
from fairsect.analyses.explain.answer import GapBound, GapKind, ProxyKind, findings_of

GROUPS = np.repeat(["low", "middle", "high"], 400)


def explained(classes, **options):
    """The last class is much likelier for `high`, and somewhat less likely for `low`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(np.repeat([-0.5, 0, 2], 400))})
    y = np.where(X.x + rng.logistic(size=len(X)) > 0, classes[1], classes[0])
    model = LogisticRegression().fit(X, y)
    return fairsect.explain(model, X, sensitive_features=GROUPS, pos_label=classes[1], **options)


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
    assert report.other_end.key == {report.sensitive[0]: other}
    names_both = in_order(brief(report), other, f"({report.other_end.gap:+.2f})")
    assert names_both == (direction in ("assumed", "unknown"))


def test_both_directions_are_refused():
    with pytest.raises(FairsectError, match="contradict"):
        explained((0, 1), adverse=True, favourable=True)


def test_no_clear_gap_says_how_large_a_gap_remains_possible():
    scores = np.tile([[-1.0], [1.0]], (41, 1))
    report = fairsect.explain(scores, sensitive_features=np.repeat(list("abc"), [40, 40, 2]))
    findings, reach = findings_of(report), report.subgroups[0].interval[1]
    assert (findings.kind, findings.bound) == (GapKind.ROUNDS_TO_ZERO, GapBound(reach, 1))
    assert in_order(brief(report), f"{reach:.2f}", "possible")
    # The table shows the small subgroup's interval, so only the bound says nothing of it.
    assert report.subgroups[2].interval
    assert in_order(brief(report), "bound", "1 small subgroup")


def test_without_any_interval_no_gap_is_ruled_out():
    report = fairsect.explain([[1.0], [0.0], [2.0]], sensitive_features=list("aab"))
    assert findings_of(report).bound == GapBound(None, 2)
    assert "any size" in brief(report)


@pytest.mark.parametrize(("offset", "is_named"), [(1.5, True), (0.5, False)])
def test_a_part_that_narrows_the_gap_is_named_if_it_is_as_large_as_another(offset, is_named):
    """Two equal groups have opposite contributions, so a's parts are its contributions."""
    parts = np.array([-3, -1, offset])
    contributions = pd.DataFrame(np.repeat([parts, -parts], 20, axis=0), columns=list("xyz"))
    report = fairsect.explain(contributions, sensitive_features=np.repeat(["a", "b"], 20))
    findings = findings_of(report)
    assert (findings.kind, findings.proxy_kind) == (GapKind.SIGNIFICANT, ProxyKind.UNTESTED)
    assert [part.feature for part in findings.main_parts] == ["x", "y"]
    assert (findings.opposing_part is not None) == is_named
    assert in_order(brief(report), "z", f"(+{offset:.2f})") == is_named
