"""Awkward inputs, each with the answer that the definitions give."""

import math

import pandas as pd
import pytest
from samples import GAP, audit, by_key, counts, result, rows, scores, tallies

import fairsect
from fairsect import FairsectError
from fairsect._core.reasons import Why

TPR, FPR = "true_positive_rate", "false_positive_rate"


def test_an_empty_denominator_does_not_fail_a_perfect_classifier():
    tpr = result(audit(rows("a: 11 00; b: 11 00; c: 00 00")), TPR)
    assert by_key(tpr) == {"a": 1, "b": 1, "c": None}
    assert by_key(tpr, "excluded") == {"a": None, "b": None, "c": "nobody labelled positive"}
    assert scores(tpr) == {GAP: 0}


def test_one_metric_can_be_undefined_while_another_is_not():
    report = audit(rows("a: 00 01; b: 00 00"), meta=None)
    assert result(report, TPR).overall is None
    for score in result(report, TPR).scores:
        assert score.value is None
        assert "nobody labelled positive" in score.undefined
    assert scores(result(report, FPR))[GAP] == 1 / 2


def test_a_subgroup_that_never_gets_an_outcome():
    report = audit(rows("a: 11 10; b: 10 10"), meta=[GAP, f"{GAP}:ratio", "differential-fairness"])
    gap, ratio, epsilon = result(report, TPR).scores
    assert (gap.value, ratio.value, epsilon.value) == (1 / 2, 1, math.inf)
    assert (epsilon.pair.lower, epsilon.pair.higher) == ({"g": "b"}, {"g": "a"})
    assert epsilon.pair.outcome == "predicted positive"


def test_nobody_selected():
    selection = result(audit(rows("a: 10; b: 00"), meta=None))
    assert by_key(selection) == {"a": 0, "b": 0}
    assert set(scores(selection).values()) == {0}
    assert by_key(selection, "impact_ratio") == {"a": None, "b": None}
    assert selection.impact_reference.undefined == Why.NOBODY_FAVOURED(who="nobody")


def test_one_subgroup_alone():
    report = audit(rows("a: 11 00"), meta=None)
    assert [by_key(result) for result in report.results] == [{"a": 0.5}, {"a": 1}, {"a": 0}]
    assert {score.value for result in report.results for score in result.scores} == {None}


def test_a_missing_attribute_is_a_subgroup():
    report = audit(rows("a: 11 00; b: 11 00; missing: 10 10"))
    assert by_key(result(report)) == {"a": 0.5, "b": 0.5, None: 0}
    assert (report.rows.used, scores(result(report))) == (6, {GAP: 0.5})


def test_smoothing_counts_both_classes_though_one_is_absent():
    report = audit(rows("a: 00 00 00 00; b: 01 01 00 00"), meta="differential-fairness=1")
    assert result(report).scores[0].value == pytest.approx(math.log(5))


def test_four_fifths_exactly_is_not_below_it():
    frame = counts(["a", "b", "c"], [4, 1, 15], [25, 5, 100], ["g"])
    selection = result(audit(frame, label=None, count="n"))
    assert by_key(selection, "impact_ratio") == pytest.approx({"a": 0.8, "b": 1, "c": 0.75})
    assert by_key(selection, "below_four_fifths") == {"a": False, "b": False, "c": True}
    assert (selection.impact_reference.key, selection.impact_reference.people) == ({"g": "b"}, 5)


def test_an_adverse_decision_turns_the_impact_ratio_round():
    frame = counts(["a", "b"], [20, 60], [100, 100], ["g"])
    selection = result(audit(frame, label=None, count="n", adverse=True))
    assert by_key(selection, "impact_ratio") == pytest.approx({"a": 1, "b": 0.4 / 0.8})


def test_min_size_counts_the_people_in_the_denominator():
    frame = rows("a: 11 11 10; b: 11 10 10; c: 10 00 00 00").assign(w=[1] * 6 + [50] * 4)
    tpr = result(audit(frame, min_size=3, weight="w", meta="max:one-vs-mean"), TPR)
    assert by_key(tpr)["c"] == 0
    assert by_key(tpr, "excluded")["c"] == "fewer than 3 people labelled positive"
    assert tpr.scores[0].value == pytest.approx(2 / 3 - 1 / 2)
    assert tpr.overall == pytest.approx(3 / 56)


def test_a_subgroup_without_weight_is_undefined():
    selection = result(audit(rows("a: 11; b: 10; c: 11").assign(w=[1, 1, 0]), weight="w"))
    assert (by_key(selection)["c"], by_key(selection, "excluded")["c"]) == (
        None,
        Why.NO_WEIGHT(),
    )


def test_strata_undo_simpsons_paradox():
    keys = [("easy", "F"), ("easy", "M"), ("hard", "F"), ("hard", "M")]
    frame = counts(keys, [8, 80, 20, 2], [10, 100, 100, 10], ["course", "g"])
    assert scores(result(audit(frame, label=None, count="n")))[GAP] == pytest.approx(54 / 110)
    within = audit(frame, label=None, count="n", control="course").results
    assert [each.stratum for each in within] == [{"course": "easy"}, {"course": "hard"}]
    assert [by_key(each) for each in within] == [{"F": 0.8, "M": 0.8}, {"F": 0.2, "M": 0.2}]
    assert [scores(each) for each in within] == [{GAP: 0}] * 2


def test_labels_alone():
    report = audit(
        rows("a: 10 10 00; b: 01 11"), prediction=None, metric=["selection_rate", "prevalence"]
    )
    assert [(result.model, result.metric) for result in report.results] == [
        ("y", "selection_rate"),
        ("y", "base_rate"),
    ]
    assert [tallies(result) for result in report.results] == [{"a": (2, 3), "b": (1, 2)}] * 2


def test_multiclass():
    frame = pd.DataFrame({"g": list("aaaabbbb"), "p": list("rrstrsst")})
    whole, *by_class = audit(
        frame, label=None, multiclass=True, meta=[GAP, "differential-fairness"]
    ).results
    assert scores(whole) == {"differential-fairness": pytest.approx(math.log(2))}
    assert by_key(whole, "distribution")["a"] == {"r": 0.5, "s": 0.25, "t": 0.25}
    assert {each.class_: scores(each) for each in by_class} == {
        "r": {GAP: 0.25},
        "s": {GAP: 0.25},
        "t": {GAP: 0},
    }


def test_smoothing_counts_the_classes_of_the_whole_problem():
    frame = pd.DataFrame({"c": list("xxxxy"), "g": list("aabba"), "p": list("rrrst")})
    report = audit(frame, label=None, control="c", multiclass=True, meta="differential-fairness=1")
    assert report.results[0].scores[0].value == pytest.approx(math.log((1 + 1 / 3) / (1 / 3)))


class TestReference:
    FRAME = counts(
        [("x", "a"), ("x", "b"), ("x", "c"), ("y", "a"), ("y", "c")],
        [1, 4, 9, 1, 2],
        [10] * 5,
        "cg",
    )

    def audit(self, **options):
        return audit(self.FRAME, label=None, count="n", meta="l1:one-vs-reference", **options)

    def test_it_is_undefined_in_a_stratum_that_lacks_it(self):
        x, y = (result.scores[0] for result in self.audit(control="c", reference="G=B").results)
        assert x.value == pytest.approx(0.3 + 0.5)
        assert [contributor.key["g"] for contributor in x.contributors] == ["c", "a"]
        assert (y.value, y.undefined) == (None, Why.NO_REFERENCE())

    @pytest.mark.parametrize(
        ("reference", "message"),
        [
            (None, "needs a reference subgroup"),
            ({"g": "a"}, "fits 2 subgroups.\nhint: add a `reference` for 'c'"),
            ({"g": "z", "c": "x"}, "no subgroup whose g is 'z'"),
            ({"g": "b", "c": "y"}, "no subgroup 'b / y'"),
            ({"h": "a"}, "no sensitive attribute 'h'"),
        ],
    )
    def test_it_must_name_one_subgroup(self, reference, message):
        with pytest.raises(FairsectError, match=message):
            self.audit(sensitive=["c", "g"], reference=reference)


def test_ranks_share_ties_and_skip_undefined_scores():
    data = {
        "g": ["a"] * 10 + ["b"] * 10,
        "y": [1] * 20,
        **{
            model: [1] * k + [0] * (10 - k) + [1] * m + [0] * (10 - m)
            for model, (k, m) in {"w": (9, 1), "x": (9, 7), "y2": (3, 1), "z": (5, 0)}.items()
        },
    }
    report = fairsect.audit(
        data,
        sensitive="g",
        label="y",
        prediction=["w", "x", "y2", "z"],
        metric=["tpr", "ppv"],
        meta=GAP,
    )
    assert [ranking.ranks for ranking in report.rankings] == [
        {"w": 4, "x": 1, "y2": 1, "z": 3},
        {"w": 1, "x": 1, "y2": 1, "z": None},
    ]
