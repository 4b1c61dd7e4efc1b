"""The subgroups behind each score. The worked rates are 0.1, 0.3, 0.5 and 0.9, pooled 0.5."""

import math

import naive
import pytest
from samples import (
    WORKED_KEYS,
    WORKED_SELECTED,
    WORKED_SIZES,
    audit,
    counts,
    result,
    rows,
    worked_table,
)

import fairsect
from fairsect import FairsectError
from fairsect._core.reasons import Why


def worked(meta):
    report = audit(worked_table(), sensitive=["sex", "race"], label=None, count="n", meta=meta)
    return report.results[0].scores[0]


def named(items, field):
    return {"".join(item.key.values()): getattr(item, field) for item in items}


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ("max:one-vs-all", {"MB": 1 / 2, "FA": 1 / 2}),
        ("l1:one-vs-all", {"MB": 1.8 / 5.2, "FA": 1.4 / 5.2, "FB": 1 / 5.2}),
        ("l2:one-vs-mean", {"MB": 16 / 36, "FA": 16 / 36, "FB": 4 / 36}),
        ("mean:one-vs-mean:size", {"MB": 12 / 24, "FB": 8 / 24, "FA": 4 / 24}),
        ("threshold=0.4:one-vs-all", {"MB": 2 / 4, "FB": 1 / 4, "FA": 1 / 4}),
        ("top=0.25:one-vs-mean", {"MB": 1 / 2, "FA": 1 / 2}),
        ("subgroup-fairness", {"FB": 8 / 12, "FA": 4 / 12}),
    ],
)
def test_contributors(meta, expected):
    shares = named(worked(meta).contributors, "share")
    assert list(shares) == list(expected)
    assert shares == pytest.approx(expected)


def test_each_subgroups_own_epsilon_covers_both_outcomes():
    score = worked("differential-fairness")
    ratios = {"FA": 9, "MB": 9, "FB": 0.7 / 0.1, "MA": 5}
    assert named(score.groups, "value") == pytest.approx(
        {k: math.log(r) for k, r in ratios.items()}
    )
    assert named(score.groups, "share") == {"FA": 0.1, "FB": 0.4, "MA": 0.2, "MB": 0.3}


def test_the_negative_outcome_can_set_epsilon():
    frame = counts(["a", "b"], [90, 99], [100, 100], ["g"])
    [score] = result(audit(frame, label=None, count="n", meta="differential-fairness")).scores
    assert score.value == pytest.approx(math.log(10))
    assert (score.pair.outcome, score.pair.lower) == ("not selected", {"g": "b"})


def test_each_groups_own_gamma():
    table = list(zip(WORKED_SELECTED, WORKED_SIZES - WORKED_SELECTED, strict=True))
    expected = {
        "".join(value for value in key if value is not ...): gamma
        for key, gamma in naive.gammas(table, WORKED_KEYS).items()
    }
    assert named(worked("subgroup-fairness").groups, "value") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 11 11 01 00; b: 11 10 00 00", math.log(3)),
        ("a: 11 11 10 00; b: 11 01 00 00", -math.log(3)),
        ("a: 11 00; b: 10 00", math.inf),
        ("a: 11 00; b: 00 00", None),
    ],
)
def test_bias_amplification(text, expected):
    [score] = result(audit(rows(text), meta="differential-fairness")).scores
    assert score.bias_amplification.value == pytest.approx(expected)
    assert (score.bias_amplification.undefined is None) == (expected is not None)


def test_bias_amplification_pairs_each_model_and_stratum_with_its_own_labels():
    frame = rows("a: 11 11 01 00; b: 11 10 00 00; a: 11 11 10 00; b: 11 01 00 00")
    frame = frame.assign(c=["x"] * 8 + ["z"] * 8, q=frame.y)
    report = audit(frame, prediction=["p", "q"], control="c", meta="differential-fairness")
    selections = [result for result in report.results if result.metric == "selection_rate"]
    amplifications = [selection.scores[0].bias_amplification.value for selection in selections]
    assert amplifications == pytest.approx([math.log(3), -math.log(3), 0, 0])


class TestSetOfDistributions:
    def table(self, selected, keys="abc"):
        frame = counts(keys, selected, [10] * len(keys), ["g"])
        return fairsect.tabulate(frame, sensitive="g", prediction="p", count="n")

    def test_epsilon_is_the_largest_and_not_that_of_the_pooled_tables(self):
        found = fairsect.differential_fairness([self.table([2, 4, 6]), self.table([4, 1], "ab")])
        assert (found.value, found.table) == (pytest.approx(math.log(4)), 1)
        assert (found.pair.lower, found.pair.higher) == ({"g": "b"}, {"g": "a"})
        own = {("a",): math.log(4), ("b",): math.log(4), ("c",): math.log(3)}
        assert found.by_subgroup == pytest.approx(own)

    def test_smoothed(self):
        found = fairsect.differential_fairness(self.table([0, 2], "ab"), smoothing=1)
        assert found.value == pytest.approx(math.log(2.5 / 0.5))

    def test_undefined_in_one_table_is_undefined(self):
        found = fairsect.differential_fairness([self.table([2, 4, 6]), self.table([4], "a")])
        assert (found.value, found.table) == (None, 1)
        assert Why.ONE_SUBGROUP.explains(found.undefined)

    def test_rows_are_not_tables(self):
        with pytest.raises(FairsectError, match="tabulate"):
            fairsect.differential_fairness([rows("a: 11")])
