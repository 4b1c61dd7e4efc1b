"""Agreement with fairlearn and scikit-learn, wherever both sides define the number."""

from functools import partial

import pytest
from fairlearn import metrics as fairlearn
from samples import audit, by_key, random_rows, result, scores
from sklearn import metrics as sklearn

import fairsect

SENSITIVE = ["sex", "race"]


def complement(metric):
    return lambda *arrays, **options: 1 - metric(*arrays, **options)


def npv(*arrays, **options):
    return sklearn.precision_score(*arrays, pos_label=0, **options)


PEERS = {
    "selection_rate": (fairlearn.selection_rate, ["statistical_parity", "demographic_parity"]),
    "true_positive_rate": (fairlearn.true_positive_rate, ["tpr", "recall", "equal_opportunity"]),
    "false_positive_rate": (fairlearn.false_positive_rate, ["fpr", "predictive_equality"]),
    "false_negative_rate": (fairlearn.false_negative_rate, ["fnr"]),
    "true_negative_rate": (fairlearn.true_negative_rate, ["TNR"]),
    "positive_predictive_value": (
        sklearn.precision_score,
        ["ppv", "precision", "predictive_parity"],
    ),
    "negative_predictive_value": (npv, ["npv"]),
    "false_discovery_rate": (complement(sklearn.precision_score), ["fdr"]),
    "false_omission_rate": (complement(npv), ["for"]),
    "accuracy": (sklearn.accuracy_score, []),
    "error_rate": (sklearn.zero_one_loss, ["error-rate"]),
    "base_rate": (
        lambda y, _, **options: fairlearn.selection_rate(y, y, **options),
        ["prevalence"],
    ),
}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("metric", PEERS)
def test_metric_frame(metric, weight):
    frame, (function, aliases) = random_rows(0), PEERS[metric]
    theirs = fairlearn.MetricFrame(
        metrics=function,
        y_true=frame.y,
        y_pred=frame.p,
        sensitive_features=frame[SENSITIVE],
        sample_params=weight and {"sample_weight": frame.w},
    )
    expected = {
        "max:one-vs-all": theirs.difference(),
        "max:one-vs-mean": theirs.difference(method="to_overall"),
        "max:one-vs-all:ratio": 1 - theirs.ratio(),
        "max:one-vs-mean:ratio": 1 - theirs.ratio(method="to_overall"),
    }
    [ours] = audit(
        frame, sensitive=SENSITIVE, metric=[*aliases, metric], meta=list(expected), weight=weight
    ).results
    assert ours.metric == metric
    assert ours.overall == pytest.approx(theirs.overall)
    assert by_key(ours) == pytest.approx(theirs.by_group.to_dict())
    assert scores(ours) == pytest.approx(expected)


def test_control_features():
    frame = random_rows(1)
    theirs = fairlearn.MetricFrame(
        metrics=sklearn.recall_score,
        y_true=frame.y,
        y_pred=frame.p,
        sensitive_features=frame.race,
        control_features=frame.sex,
    )
    ours = audit(frame, sensitive="race", control="sex", metric="tpr").results
    gaps = {each.stratum["sex"]: each.scores[0].value for each in ours}
    assert gaps == pytest.approx(theirs.difference().to_dict())


@pytest.mark.parametrize("seed", range(3))
def test_equalized_odds(seed):
    frame = random_rows(seed)
    arrays = {"y_true": frame.y, "y_pred": frame.p, "sensitive_features": frame[SENSITIVE]}
    ours = fairsect.score(**arrays, metric="equalized_odds", meta="max:one-vs-all")
    assert ours == pytest.approx(fairlearn.equalized_odds_difference(**arrays))


def test_mutual_information():
    frame = random_rows(2)
    subgroup, positive = frame.sex + frame.race, frame.y == 1
    ours = partial(fairsect.score, sensitive_features=frame[SENSITIVE], meta="mutual-information")
    assert ours(None, frame.p) == pytest.approx(sklearn.mutual_info_score(subgroup, frame.p))
    assert ours(frame.y, frame.p, metric="tpr") == pytest.approx(
        sklearn.mutual_info_score(subgroup[positive], frame.p[positive])
    )
    assert ours(None, frame.n, multiclass=True) == pytest.approx(
        sklearn.mutual_info_score(subgroup, frame.n)
    )


def test_multiclass_rates():
    frame = random_rows(3).assign(y=lambda f: f.y + f.p, p=lambda f: f.n % 3)
    metrics = ["tpr", "ppv", "tnr", "accuracy", "error_rate"]
    report = audit(frame, sensitive="sex", multiclass=True, weight="w", metric=metrics)
    for sex, own in frame.groupby("sex"):
        matrices = sklearn.multilabel_confusion_matrix(own.y, own.p, sample_weight=own.w)
        for class_, ((tn, fp), (fn, tp)) in enumerate(matrices):
            expected = {
                "true_positive_rate": tp / (tp + fn),
                "positive_predictive_value": tp / (tp + fp),
                "true_negative_rate": tn / (tn + fp),
            }
            ours = {m: by_key(result(report, m, class_=str(class_)))[sex] for m in expected}
            assert ours == pytest.approx(expected)
        accuracy = sklearn.accuracy_score(own.y, own.p, sample_weight=own.w)
        assert by_key(result(report, "accuracy"))[sex] == pytest.approx(accuracy)
        assert by_key(result(report, "error_rate"))[sex] == pytest.approx(1 - accuracy)
