"""A no-worse rule on accuracy, where a model's decisions go against the label."""

import numpy as np
import pandas as pd
from media import brief

import fairsect

SIZES = {"a": 5000, "b": 5000, "c": 400}
RULE = {"metric": "accuracy", "meta": "mean:one-vs-mean:size", "worse_by_at_most": 0.05}


def check(old, new):
    """Check two models, given the share of each subgroup in which each agrees with the label."""
    parts = []
    for (group, size), *shares in zip(SIZES.items(), old, new, strict=True):
        row = np.arange(size)
        y = row % 2
        before, after = (np.where(row < share * size, y, 1 - y) for share in shares)
        parts.append(pd.DataFrame({"g": group, "y": y, "old": before, "new": after}))
    policy = {"rule": [RULE | {"baseline": "old", "rationale": "No new gaps."}]}
    columns = {"sensitive": "g", "label": "y", "prediction": ["old", "new"]}
    return fairsect.check(pd.concat(parts), policy, **columns)


def test_a_reversed_label_does_not_hide_a_harm():
    """With the label the right way round, the accuracy of c falls from 90% to 50%."""
    for report in (check([0.9] * 3, [0.9, 0.9, 0.5]), check([0.1] * 3, [0.1, 0.1, 0.5])):
        assert report.verdict == "fail"
        assert [group.key for group in report.rules[0].cases[0].failing] == [{"g": "c"}]


def test_a_reversed_label_does_not_turn_a_gain_into_a_harm():
    """With the label the right way round, c rises from 90% to 99%, or a from 80% to 90%."""
    report = check([0.1] * 3, [0.1, 0.1, 0.01])
    assert (report.verdict, report.results[0].worse) == ("pass", None)
    assert "New harm" not in brief(report)
    report = check([0.2, 0.1, 0.1], [0.1] * 3)
    assert not report.rules[0].cases[0].levels_down


def test_a_backward_candidate_is_judged_in_the_direction_of_a_sound_baseline():
    report = check([0.9, 0.8, 0.8], [0.05] * 3)
    assert [backward.model for backward in report.backward] == ["new"]
    assert report.rules[0].cases[0].levels_down
    assert report.verdict == "inconclusive"
