"""Base metrics that are means, or functions of the rows."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame
from samples import GAP, audit, by_key, random_rows, scores
from scipy import stats
from sklearn import metrics

import fairsect
from fairsect import FairsectError
from fairsect.metrics.rates import RATE_METRICS
from fairsect.metrics.values import MeanMetric

FRAME = random_rows(0, 600)
OPTIONS = {"sensitive": ["sex", "race"], "prediction": None, "score": "s"}
PEERS = {
    "mae": metrics.mean_absolute_error,
    "mse": metrics.mean_squared_error,
    "brier": metrics.brier_score_loss,
    "log_loss": metrics.log_loss,
    "auc": metrics.roc_auc_score,
    metrics.r2_score: metrics.r2_score,
}


@pytest.fixture(params=["pandas", "polars", "csv"])
def data(request, write):
    return {"pandas": FRAME, "polars": pl.from_pandas(FRAME).lazy(), "csv": write(FRAME.to_csv())}[
        request.param
    ]


@pytest.mark.parametrize("metric", PEERS)
def test_agreement_with_scikit_learn(data, metric):
    rows = FRAME.loc[FRAME.index.repeat(FRAME.n)]
    theirs = MetricFrame(
        metrics=PEERS[metric],
        y_true=rows.y,
        y_pred=rows.s,
        sensitive_features=rows[["sex", "race"]],
        sample_params={"sample_weight": rows.w},
    )
    report = audit(data, metric=metric, weight="w", count="n", uncertainty="auto", **OPTIONS)
    [ours] = report.results
    assert by_key(ours) == pytest.approx(theirs.by_group.to_dict())
    assert (ours.overall, scores(ours)[GAP]) == pytest.approx((theirs.overall, theirs.difference()))
    assert ours.scores[0].interval_basis == (None if callable(metric) else "approximate")
    assert any(("left out" if callable(metric) else "approximate") in note for note in report.notes)
    # The calibration of the scores may come first, and is in percentages.
    answer = next(card for card in str(report).split("\n\n") if "expected" not in card)
    assert "%" not in answer.partition("- Not ruled out")[0]


def test_regression_with_negative_values_and_several_models():
    frame = pd.DataFrame(
        {"g": list("aabb"), "y": [-1.5, 2, 0, 4], "p": [-1, 1, 3, 4], "q": [-1.5, 2, 0, 5]}
    )
    report = audit(
        frame, prediction=["p", "q"], metric=["mse", "mean_score"], meta=[GAP, f"{GAP}:ratio"]
    )
    assert [by_key(each) for each in report.results[:2]] == [
        {"a": 0.625, "b": 4.5},
        {"a": 0, "b": 0.5},
    ]
    assert report.rankings[0].ranks == {"p": 2, "q": 1}
    below_zero = audit(
        frame.assign(p=-frame.p), metric="mean=p", meta=[GAP, f"{GAP}:ratio"]
    ).results[0]
    assert list(scores(below_zero).values()) == [3.5, None]


def test_rates_and_means_in_one_audit():
    words = FRAME.assign(y=np.where(FRAME.y, "good", "bad"))
    options = OPTIONS | {"threshold": 0.5, "positive": "bad", "meta": None}
    tpr, brier = audit(words, metric=["tpr", "brier"], **options).results
    assert (tpr.model, brier.model) == ("s>=0.5", "s")
    assert brier.overall == pytest.approx(metrics.brier_score_loss(1 - FRAME.y, FRAME.s))
    assert "needs outcome probabilities" in brier.scores[-1].undefined


def test_a_means_interval_is_students():
    [result] = audit(FRAME, metric="mean_score", uncertainty="auto", **OPTIONS).results
    own = FRAME.query("sex == 'F' and race == 'A'").s
    assert result.subgroups[0].interval == pytest.approx(
        stats.ttest_1samp(own, 0).confidence_interval()
    )


@pytest.mark.parametrize("metric", ["mean_score", "mse", "auc"])
def test_the_intervals_cover_and_a_fair_model_is_seldom_accused(metric):
    def fair(seed):
        rng, group = np.random.default_rng(seed), np.repeat(np.arange(5), [8, 20, 50, 200, 500])
        y = rng.integers(0, 2, len(group))
        data = {"g": group, "y": y, "p": y + rng.normal(size=len(y))}
        [result] = audit(
            data, metric=metric, meta=[GAP, "mean:one-vs-mean:size"], uncertainty="auto"
        ).results
        return [*(score.interval[0] == 0 for score in result.scores), not result.findings[0].clear]

    assert (np.mean([fair(seed) for seed in range(60)], axis=0) >= 0.9).all()


def test_a_real_gap_in_a_mean_is_found_and_gated():
    rng, group = np.random.default_rng(0), np.repeat(list("abcd"), 500)
    data = {"g": group, "pay": rng.normal(50_000, 5000, 2000) - 4000 * (group == "c")}
    rule = {"metric": "mean=pay", "meta": GAP, "at_most": 2000, "rationale": "Equal pay."}
    report = fairsect.check(data, {"sensitive": "g", "rule": [rule]})
    [result] = report.results
    assert (report.verdict, result.findings[0].key, result.pattern.name) == (
        "fail",
        {"g": "c"},
        "isolated",
    )
    assert result.scores[0].interval[0] < 4000 < result.scores[0].interval[1]


def test_values_that_do_not_vary_still_have_an_error():
    options = {"label": None, "metric": "mean_score", "uncertainty": "auto"}
    [result] = audit({"g": list("AABB"), "p": [1, 1, 2, 2]}, **options).results
    assert (result.findings[0].clear, result.scores[0].interval[0]) == (False, 0)


def test_two_people_of_unequal_weight_give_no_variance_and_a_true_reason():
    # Kish's size of A is 10² / (1² + 9²) = 1.22, which leaves under one degree of freedom.
    data = {"g": list("AAB"), "p": [1, 2, 4], "w": [1, 9, 1]}
    options = {"label": None, "metric": "mean_score", "uncertainty": "auto", "weight": "w"}
    [score] = audit(data, **options).results[0].scores
    assert score.interval is None
    assert "too few people" in score.interval_note


def test_a_large_offset_never_narrows_an_interval():
    def width(offset):
        frame = FRAME.assign(s=FRAME.s + offset)
        return np.ptp(
            audit(frame, metric="mean_score", uncertainty="auto", **OPTIONS)
            .results[0]
            .subgroups[0]
            .interval
        )

    assert width(1e4) == pytest.approx(width(0), rel=1e-3)
    assert width(1e9) >= width(0)


def test_rows_lost_to_a_means_column_name_it():
    report = audit(
        FRAME.assign(w=FRAME.w.where(FRAME.n > 0)), sensitive="sex", metric=["tpr", "mean=w"]
    )
    assert "missing label, prediction or 'w'" in report.notes[0]


def test_undefined_is_not_zero():
    data = {"g": list("aabbcc"), "y": [1, 0, 1, 0, 0, 0], "p": [1, 0, 1, 1, 0, 0]}
    for metric in ("auc", metrics.precision_score, partial(metrics.fbeta_score, beta=2)):
        [result] = audit(data, metric=metric).results
        assert by_key(result)["c"] is None
        assert by_key(result, "excluded")["c"]


def test_a_function_gets_the_values_as_they_are():
    y, p = ["cat", "dog", "eel", "cat"], ["cat", "dog", "cat", "cat"]
    given = {"sensitive_features": list("aAbB"), "metric": metrics.accuracy_score, "meta": GAP}
    with pytest.warns(fairsect.FairsectWarning, match="differ only in letter case were merged"):
        assert fairsect.score(y, p, **given) == 0.5
    assert fairsect.score(y, p, **given, keep_case=True) == 1


def test_means_add_and_roll_up():
    options = {"label": "y", "score": "s", "weight": "w", "metric": ["log_loss", "mean=n"]}
    shards = [
        fairsect.tabulate(part, sensitive=["sex", "race"], **options)
        for _, part in FRAME.groupby("y")
    ]
    assert sum(shards).roll_up("sex") == fairsect.tabulate(FRAME, sensitive="sex", **options)
    assert [result.metric for result in fairsect.audit(shards).results] == ["log_loss", "mean=n"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mse", "meta": "mutual-information"}, "needs outcome probabilities"),
        ({"metric": "mse", "label": None}, "needs the true outcomes"),
        ({"metric": "mse", "score": None}, "needs a model's scores"),
        ({"metric": "mse", "label": "sex"}, "not a number"),
        ({"metric": "brier", "score": "w"}, "not a probability"),
        ({"metric": "auc", "label": "n"}, "positive one is unclear"),
        ({"metric": "mean=absent"}, "no column 'absent'"),
        ({"metric": ["mse", "tpr"]}, "not yet a decision"),
        ({"metric": lambda y: 0}, "works on no subgroup"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(FairsectError, match=message):
        audit(FRAME, **OPTIONS | options)


def test_what_a_table_cannot_hold():
    with pytest.raises(FairsectError, match="no table of sums can keep it"):
        fairsect.tabulate(FRAME, label="y", metric=metrics.roc_auc_score, **OPTIONS)
    table = fairsect.tabulate(FRAME, sensitive="sex", label="y", prediction="p")
    lacks = {
        metrics.f1_score: "needs the rows",
        "auc": "no sums by band",
        "mse": "not in this table",
    }
    for metric, message in lacks.items():
        with pytest.raises(FairsectError, match=message):
            fairsect.audit(table, metric=metric)


def test_a_new_mean_computes_its_own_formula(data):
    overshoot = MeanMetric(
        "overshoot",
        row_value=lambda score, label: (score - label).clip(0.0),
        row_formula="max(score − label, 0)",
        label_use="number",
    )
    [result] = audit(data, metric=overshoot, **OPTIONS).results
    expected = (FRAME.s - FRAME.y).clip(0).groupby([FRAME.sex, FRAME.race]).mean()
    assert by_key(result) == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("rate", RATE_METRICS, ids=lambda rate: rate.name)
def test_a_rate_is_what_its_formula_says(rate):
    cells = {"TN": 1, "FP": 20, "FN": 300, "TP": 4000}
    data = {"g": ["a"] * 4, "y": [0, 0, 1, 1], "p": [0, 1, 0, 1], "n": list(cells.values())}
    [result] = audit(data, metric=rate.name, count="n").results
    assert result.overall == pytest.approx(eval(rate.formula, cells | {"all": 4321}))


def test_a_report_on_a_lambda_can_be_pickled():
    report = audit(FRAME, metric=lambda y, s: np.mean(s - y), **OPTIONS)
    assert pickle.loads(pickle.dumps(report)).results == report.results


def test_a_function_gets_numbers_by_the_files_decimal_mark(write):
    path = write("g;y;p\na;12.000;11.000\na;500;1,5\n")
    report = audit(path, metric=metrics.max_error, decimal=",")
    assert by_key(report.results[0]) == {"a": 1000}


def test_the_noise_floor_of_a_ratio_of_means_that_noise_takes_below_zero():
    """Each mean is 1 ± 1. Two draws are both positive 71% of the time: the median is finite."""
    data = {"g": ["a"] * 100 + ["b"] * 100, "x": [11.0, -9.0] * 100}
    report = fairsect.audit(data, sensitive="g", metric="mean=x", meta="max:one-vs-all:log-ratio")
    assert 0.5 < report.results[0].scores[0].noise_floor < 2
