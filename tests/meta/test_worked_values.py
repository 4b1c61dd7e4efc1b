"""Scores worked out by hand, and the profiles of Monnier et al., section 4.1.1."""

import itertools
import math

import numpy as np
import pytest
from samples import WORKED_KEYS, WORKED_SELECTED, WORKED_SIZES, scores, worked_table

import fairsect
from fairsect import meta_metric

WORKED = {
    "l1:one-vs-all": 2.6,
    "l2:one-vs-all": 1.183216,
    "l0.5:one-vs-all": 14.656356,
    "max:one-vs-all": 0.8,
    "mean:one-vs-all": 0.433333,
    "power-mean=2:one-vs-all": 0.483046,
    "top=0.5:one-vs-all": 0.6,
    "l2:one-vs-mean": 0.6,
    "l2:one-vs-unweighted-mean": 0.591608,
    "max:one-vs-mean": 0.4,
    "owa=0.1,0.2,0.3,0.4:one-vs-mean": 0.32,
    "threshold=0.2:one-vs-all": 0.666667,
    "threshold=0.4:one-vs-all": 0.333333,
    "threshold=0.2:one-vs-mean": 0.5,
    "max:one-vs-all:ratio": 0.888889,
    "mean:one-vs-mean:ratio": 0.411111,
    "max:one-vs-all:log-ratio": 2.197225,
    "mean:one-vs-mean:size": 0.24,
    "max:one-vs-mean:inverse-size": 0.768,
    "l2:one-vs-all:size": 1.405296,
    "mean:one-vs-all:distance": 0.45,
    "threshold=0.4:one-vs-all:size": 0.428571,
    "mutual-information": 0.180139,
    "differential-fairness": 2.197225,
    "differential-fairness=1": 2.034621,
    "subgroup-fairness": 0.12,
}


@pytest.mark.parametrize(("name", "expected"), WORKED.items())
def test_worked_table_as_rates(name, expected):
    score = meta_metric(name)(WORKED_SELECTED / WORKED_SIZES, WORKED_SIZES, keys=WORKED_KEYS)
    assert type(score) is float
    assert score == pytest.approx(expected, abs=1e-6)


def test_worked_table_as_an_audit_in_the_order_asked():
    report = fairsect.audit(
        worked_table(), sensitive=["sex", "race"], prediction="p", count="n", meta=list(WORKED)
    )
    assert list(scores(report.results[0])) == list(WORKED)
    assert scores(report.results[0]) == pytest.approx(WORKED, abs=1e-6)


ORANGE, BLUE, PINK, YELLOW_GREEN = PROFILES = np.array(
    [[0.1, 0.5, 0.5, 0.9], [0.1, 0.3, 0.7, 0.9], [0.1, 0.9, 0.9, 0.9], [0.1, 0.1, 0.9, 0.9]]
)


def test_the_papers_profiles_tie_on_the_largest_gap_only():
    assert meta_metric("max:one-vs-all")(PROFILES) == pytest.approx([0.8] * 4)
    l2 = meta_metric("l2:one-vs-all")(PROFILES)
    assert (l2.argmin(), l2.min()) == (0, pytest.approx(1.131, abs=5e-4))
    share = meta_metric("threshold=0.3:one-vs-all")(PROFILES)
    assert share == pytest.approx([5 / 6, 4 / 6, 3 / 6, 4 / 6])


def test_every_pair_of_the_papers_profiles_is_reversed():
    names = ["l2:one-vs-all", "threshold=0.3:one-vs-all", "threshold=0.1:one-vs-all"]
    table = np.array([meta_metric(name)(PROFILES) for name in [*names, "max:one-vs-mean"]])
    for a, b in itertools.combinations(table.T, 2):
        assert (a < b - 1e-9).any()
        assert (b < a - 1e-9).any()


@pytest.mark.parametrize(
    ("name", "rates", "expected"),
    [
        ("threshold=0.2:one-vs-all", [0.9, 0.7], 0),
        ("threshold=0.2:one-vs-all", np.float32([0.8, 0.6]), 0),
        ("threshold=0.2:one-vs-all:size", [0.9, 0.7], 0),
        ("threshold=0.2:one-vs-all", [0.9, 0.699999], 1),
        ("threshold=0.2:one-vs-all:ratio", [4 / 25, 1 / 5], 0),
        ("l0.1:one-vs-all", [0.1 + 0.2, 0.3], 0),
        ("max:one-vs-all:log-ratio", [0, 0], 0),
        ("max:one-vs-all:log-ratio", [0, 0.5], math.inf),
        ("l2:one-vs-all:log-ratio", [0, 0.5, 0.2], math.inf),
        ("owa=0.5,0.5,0:one-vs-mean:log-ratio", [0, 0.3, 0.6], math.log(2) / 2),
        ("l5000:one-vs-all", [0.001, 0.002, 0.004], 0.003),
        ("l5000:one-vs-all:log-ratio", [0.001, 0.9], math.log(900)),
        ("power-mean=0.001:one-vs-mean", [0.1, 0.3] * 20, 0.1),
        # 0.28 × 25 is 7.000000000000001 in floats, which must not round up to 8 gaps.
        ("top=0.28:one-vs-reference", np.arange(26) / 100, 0.22),
    ],
)
def test_rounding_zeros_and_extreme_powers(name, rates, expected):
    assert meta_metric(name)(rates, reference=0) == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_weight_of_zero_silences_an_infinite_gap():
    meta = meta_metric("max:one-vs-all:log-ratio:by-subgroup=a@0")
    # One of three pairs is left, so its weight is rescaled to 3.
    assert meta([0, 0.2, 0.4], keys=["a", "b", "c"]) == pytest.approx(3 * math.log(2))


def test_smoothed_epsilon_can_be_larger_for_the_margins():
    frame = worked_table().assign(n=[1, 9, 1, 9, 5, 5, 5, 5])
    options = {"prediction": "p", "count": "n", "meta": "differential-fairness=1"}
    whole = fairsect.audit(frame, sensitive=["sex", "race"], **options)
    margin = fairsect.audit(frame, sensitive="sex", **options)
    assert whole.results[0].scores[0].value == pytest.approx(1.2993, abs=1e-4)
    assert margin.results[0].scores[0].value == pytest.approx(1.4351, abs=1e-4)
