"""The audit of each subset of the sensitive attributes."""

import math
from dataclasses import replace

import numpy as np
import pytest
from media import brief, in_order
from samples import WORKED_KEYS, audit, by_key, counts, random_rows, result, scores

GERRYMANDERED = counts(WORKED_KEYS, [3000, 7000, 7000, 3000], [10_000] * 4)
OPTIONS = {"sensitive": ["sex", "race"], "uncertainty": "auto"}


def test_each_attribute_passes_alone_and_their_intersection_fails():
    report = audit(GERRYMANDERED, label=None, count="n", **OPTIONS)
    subsets = result(report).subsets
    assert [(subset.attributes, subset.four_fifths) for subset in subsets] == [
        (("sex",), "met"),
        (("race",), "met"),
        (("sex", "race"), "breach"),
    ]
    whole = {"differential-fairness": math.log(7 / 3), "subgroup-fairness": 0.25 * 0.2}
    assert [scores(subset) for subset in subsets] == [dict.fromkeys(whole, 0)] * 2 + [
        pytest.approx(whole)
    ]
    assert in_order(brief(report), "meets", "80% rule", "alone", "sex", "race", "breach")


def test_a_subset_is_the_audit_of_those_attributes():
    """The subgroups that are too small at the finest level count again at a coarser one."""
    frame, options = random_rows(0), OPTIONS | {"min_size": 40, "metric": "selection_rate"}
    by_race = result(audit(frame, **options)).subsets[1]
    options |= {"sensitive": "race", "meta": list(scores(by_race))}
    alone = result(audit(frame, **options))
    assert by_key(by_race, "denominator") == frame.race.value_counts().to_dict()
    # Only the finest subgroups have estimates.
    assert by_race.subgroups == tuple(replace(s, estimate=None) for s in alone.subgroups)
    assert [s.interval for s in by_race.scores] == [s.interval for s in alone.scores]


@pytest.mark.parametrize(("scope", "expected"), [("auto", 7 + 21 + 1), ("all", 127), ("none", 0)])
def test_many_attributes(scope, expected):
    data = {f"a{i}": np.roll([0, 0, 1, 1], i) for i in range(7)}
    report = audit(data | {"p": [0, 1, 1, 1]}, sensitive=list(data), label=None, subsets=scope)
    assert len(result(report).subsets) == expected
    assert any("--subsets all" in note for note in report.notes) == (scope == "auto")
