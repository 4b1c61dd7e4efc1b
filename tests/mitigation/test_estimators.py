import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import GAP, SuppliesAttributes, biased_rows
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from statistical.coverage.rates import Median

import fairsect
from fairsect import FairsectError, meta
from fairsect.mitigation import (
    FairLogisticRegression,
    FairMLPClassifier,
    fair_objective,
    fairness_scorer,
    linear,
)
from fairsect.mitigation.fitted import ConstantModelWarning

X, Y, A = biased_rows()


def small_network(**options):
    quick = {"hidden_layer_sizes": (8,), "warmup_epochs": 2, "patience": 3, "learning_rate": 0.02}
    return FairMLPClassifier(**quick | {"random_state": 0} | options)


needs_torch = pytest.mark.needs("torch")
both = pytest.mark.parametrize(
    "make", [FairLogisticRegression, pytest.param(small_network, marks=needs_torch)]
)


def audited(model, name=None, metric="selection_rate", **options):
    name = name or model.meta
    return fairsect.score(
        Y, model.predict(X), sensitive_features=A, meta=name, metric=metric, **options
    )


class CheckedLinear(SuppliesAttributes, FairLogisticRegression):
    pass


class CheckedNetwork(SuppliesAttributes, FairMLPClassifier):
    pass


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([CheckedLinear()])
def test_scikit_learns_checks_of_the_linear_model(estimator, check):
    check(estimator)


@needs_torch
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([CheckedNetwork(**small_network(max_epochs=6).get_params())])
def test_scikit_learns_checks_of_the_network(estimator, check):
    check(estimator)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda X: X * [1, 1e4, 1e-2, 1]])
def test_without_a_penalty_it_is_logistic_regression(convert):
    features, weights = convert(X), np.random.default_rng(0).uniform(0.5, 2, len(Y))
    ours = FairLogisticRegression(strength=0, C=0.1).fit(features, Y, weights)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    theirs.fit(features, Y, 0.1 * weights)  # C multiplies the loss, as the weights do.
    assert ours.predict_proba(features) == pytest.approx(theirs.predict_proba(features), abs=1e-4)
    assert ours.fairness_ is None


def test_many_features_give_the_same_fit(monkeypatch):
    dense = FairLogisticRegression(strength=0).fit(X, Y)
    monkeypatch.setattr(linear, "MAX_DENSE_FEATURES", 1)
    for features in (X, sparse.csr_array(X)):
        assert FairLogisticRegression(strength=0).fit(features, Y).coef_ == pytest.approx(
            dense.coef_, abs=1e-3
        )


def test_the_soft_fit_minimises_the_published_objective():
    """A second optimiser, without gradients, on loss + λ·max(0, ε − ε₁) written out in full."""
    member = pd.get_dummies(A.sex + A.race).to_numpy(float)

    def objective(parameters):
        chances = 1 / (1 + np.exp(-X @ parameters[:-1] - parameters[-1]))
        loss = -np.mean(np.log(np.where(Y, chances, 1 - chances)))
        rates = (chances @ member + chances.mean()) / (member.sum(axis=0) + 1)
        epsilon = max(np.ptp(np.log(rates)), np.ptp(np.log(1 - rates)))
        return loss + parameters[:-1] @ parameters[:-1] / (2 * len(Y)) + 0.2 * max(0, epsilon - 0.1)

    model = FairLogisticRegression(strength=0.2, tolerance=0.1, target="probabilities")
    model.fit(X, Y, sensitive_features=A)
    ours = np.append(model.coef_, model.intercept_)
    other = optimize.minimize(
        objective, np.zeros(5), method="Nelder-Mead", options={"maxfev": 5000}
    )
    assert objective(ours) <= other.fun + 2e-4


def test_the_gradient_in_the_coefficients():
    on_logits = fair_objective(Y, sensitive_features=A, meta="l2:one-vs-all:size", strength=1)
    objective = linear._RidgeObjective(X, on_logits, 0.01)
    point = np.array([1, 0.5, 0.8, -0.6, -0.2])
    numeric = optimize.approx_fprime(point, lambda each: objective(each)[0], 1e-7)
    assert objective(point)[1] == pytest.approx(numeric, abs=1e-4)


FAMILIES = [
    *("l1:one-vs-all", "l2:one-vs-mean:size", "l0.5:one-vs-all", "max:one-vs-all:ratio"),
    *("power-mean=3:one-vs-unweighted-mean", "min:one-vs-all", "top=0.5:one-vs-all:distance"),
    *("owa=0.1,0.2,0.3,0.4:one-vs-mean", "threshold=0.1:one-vs-all", "max:one-vs-reference"),
    *("mean:one-vs-mean:log-ratio:inverse-size", "mutual-information", "subgroup-fairness"),
    *("differential-fairness", "differential-fairness=1"),
]


@cache
def unpenalised(make):
    return make(strength=0).fit(X, Y)


@both
@pytest.mark.parametrize("name", FAMILIES)
def test_training_on_a_meta_metric_lowers_it(make, name):
    reference = {"sex": "M", "race": "A"}
    before = audited(unpenalised(make), name, reference=reference)
    model = make(meta=name, strength=0.25 / before, reference=reference)
    after = audited(model.fit(X, Y, sensitive_features=A), reference=reference)
    assert after < 0.7 * before
    assert model.fairness_.decisions.value == pytest.approx(after)
    assert model.score(X, Y) > 0.7


@pytest.mark.parametrize("metric", ["tpr", "fpr", "ppv", "equalized_odds"])
def test_any_base_metric(metric):
    plain, fair = (
        FairLogisticRegression(meta=GAP, metric=metric, strength=s).fit(X, Y, sensitive_features=A)
        for s in (0, 1)
    )
    assert audited(fair, metric=metric) < 0.6 * audited(plain, metric=metric)


def test_a_part_of_your_own_in_plain_numpy():
    own = meta.Composed(Median(), meta.OneVsAll())
    plain, fair = (
        FairLogisticRegression(meta=own, strength=s).fit(X, Y, sensitive_features=A) for s in (0, 1)
    )
    assert audited(fair) < audited(plain) / 2


def test_the_tolerance_is_where_the_penalty_stops():
    model = FairLogisticRegression(meta=GAP, strength=3, tolerance=0.2).fit(
        X, Y, sensitive_features=A
    )
    assert audited(model) == pytest.approx(0.2, abs=0.03)


def test_both_scores_are_reported_with_the_noise_floor():
    model = FairLogisticRegression(target="probabilities").fit(X, Y, sensitive_features=A)
    frame = A.assign(p=model.predict(X), s=model.predict_proba(X)[:, 1])
    options = {
        "sensitive": list(A),
        "prediction": "p",
        "score": "s",
        "soft": True,
        "meta": model.meta,
    }
    for found, result in zip(
        (model.fairness_.decisions, model.fairness_.probabilities),
        fairsect.audit(frame, **options).results,
        strict=True,
    ):
        [score] = result.scores
        assert (found.value, found.noise_floor) == pytest.approx((score.value, score.noise_floor))


@both
def test_the_positive_class_can_come_first(make):
    words = np.where(Y, "granted", "refused")
    with pytest.raises(FairsectError, match="pos_label"):
        make(metric="tpr").fit(X, words, sensitive_features=A)
    named = make(metric="tpr", pos_label="granted").fit(X, words, sensitive_features=A)
    coded = make(metric="tpr").fit(X, Y, sensitive_features=A)
    assert named.predict_proba(X)[:, 0] == pytest.approx(coded.predict_proba(X)[:, 1])


@both
def test_repeatable_and_picklable(make):
    first, second = (make().fit(X, Y, sensitive_features=A) for _ in range(2))
    assert (pickle.loads(pickle.dumps(first)).predict_proba(X) == second.predict_proba(X)).all()


@both
def test_in_a_pipeline_and_a_grid_search(make):
    pipeline = make_pipeline(StandardScaler(), make(meta=GAP))
    grid = {f"{pipeline.steps[-1][0]}__strength": [0, 1]}
    scoring = {"fairness": fairness_scorer(GAP), "accuracy": "accuracy"}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline, grid, scoring=scoring, refit="fairness", cv=KFold(2), error_score="raise"
        )
        search.fit(X, Y, sensitive_features=A)
    assert list(search.best_params_.values()) == [1]
    half = len(Y) // 2
    pipeline[-1].set_params(strength=0)
    predictions = pipeline.fit(X[half:], Y[half:]).predict(X[:half])
    expected = fairsect.score(None, predictions, sensitive_features=A[:half], meta=GAP)
    assert search.cv_results_["split0_test_fairness"][0] == pytest.approx(-expected)


@both
@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"sensitive_features": None}, "needs sensitive_features"),
        ({"sensitive_features": A[1:]}, "has 1,499 rows, and the others have 1,500"),
        ({"sensitive_features": X[:, 0]}, "looks continuous"),
        ({"sensitive_features": ["F"] * len(Y)}, "only one subgroup"),
        ({"y": pd.Series(Y)[::-1]}, "different orders"),
        ({"y": np.ones(len(Y))}, "only one class"),
        ({"y": Y[1:]}, "inconsistent numbers of samples"),
        ({"X": np.where(X > 2, np.nan, X)}, "NaN"),
        ({"sample_weight": -np.ones(len(Y))}, "negative"),
    ],
)
def test_bad_input(make, arrays, message):
    with pytest.raises(ValueError, match=message):
        make().fit(**{"X": X, "y": Y, "sensitive_features": A} | arrays)


@needs_torch
def test_a_device_that_is_not_there():
    with pytest.raises(FairsectError, match="cannot use the device"):
        small_network(device="abacus").fit(X, Y, sensitive_features=A)


@pytest.mark.parametrize(
    "model",
    [
        FairLogisticRegression(max_iter=2),
        pytest.param(small_network(max_epochs=2), marks=needs_torch),
    ],
)
def test_a_fit_that_does_not_converge_says_so(model):
    with pytest.warns(ConvergenceWarning):
        model.fit(X, Y, sensitive_features=A)


def test_a_constant_model_says_so():
    with pytest.warns(ConstantModelWarning):
        FairLogisticRegression(strength=1).fit(0 * X, Y, sensitive_features=A)


@pytest.mark.filterwarnings("ignore:The model gives everyone")
@pytest.mark.parametrize("strength", [0.2, 0.3, 1])
def test_a_strong_penalty_is_never_worse_than_a_constant(data_folder, strength):
    frame = fairsect.datasets.load_compas(folder=data_folder)
    features, y = frame[["age", "priors_count", "juv_fel_count"]], frame.two_year_recid
    model = FairLogisticRegression(strength=strength)
    model.fit(features, y, sensitive_features=frame[["sex", "race"]])
    assert model.score(features, y) >= 1 - y.mean() - 1e-9


def test_a_metric_that_is_no_rate():
    with pytest.raises(FairsectError, match="roc_auc is not a rate of decisions"):
        fairness_scorer(GAP, metric="auc")


def test_without_torch():
    program = """
import sys

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
from fairsect.mitigation import FairLogisticRegression, FairMLPClassifier, fair_objective

arrays = {"X": [[0], [1], [2], [3]], "y": [0, 0, 1, 1], "sensitive_features": list("abab")}
print(*fair_objective([0, 1], sensitive_features=["a", "b"], strength=0)([0, 0])[1])
print(*FairLogisticRegression().fit(**arrays).predict(arrays["X"]))
FairMLPClassifier().fit(**arrays)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "0.25 -0.25\n0 0 1 1\n"
    assert "hint: install fairsect with its torch extra" in done.stderr
