"""Whatever its kind, a booster's explanation adds up to what the model itself predicts."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from scipy.special import logit

import fairsect
from fairsect import FairsectError

pytestmark = pytest.mark.filterwarnings(
    "ignore:(?s).*`booster=(dart|gblinear)` is deprecated", "ignore:`XGBRF.*` is deprecated"
)

rng, SIZE = np.random.default_rng(0), 400
GROUP = rng.choice(["a", "b"], SIZE)
X = rng.normal(size=(SIZE, 3)) + np.outer(GROUP == "b", [1, 0, 0])
AMOUNT = X[:, 0] + X[:, 1] + rng.normal(size=SIZE)
Y = (AMOUNT > 0) * 1
QUICK = {"n_estimators": 10, "max_depth": 3, "n_jobs": 1}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1, "verbose": -1}
LIGHTGBM = [
    FOREST,
    {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0, "verbose": -1},
    {"data_sample_strategy": "goss", "learning_rate": 0.5, "verbose": -1},
]
XGBOOST = [
    {"booster": "dart", "rate_drop": 0.5},
    {"booster": "dart", "one_drop": 1, "num_parallel_tree": 3, "subsample": 0.6},
    {"num_parallel_tree": 3, "subsample": 0.6},
]
KINDS = [
    *((lightgbm, "LGBM", settings) for settings in LIGHTGBM),
    *((xgboost, "XGB", settings) for settings in XGBOOST),
    (xgboost, "XGBRF", {}),
]


def check_adds_up(model, outputs, rows=X, **options):
    report = fairsect.explain(model, rows, sensitive_features=GROUP, **options)
    expected = pd.Series(outputs).groupby(GROUP).mean().to_numpy() - outputs.mean()
    assert [subgroup.gap for subgroup in report.subgroups] == pytest.approx(expected, abs=1e-4)
    parts = report.to_pandas().value.to_numpy().reshape(2, -1)
    assert np.sort(parts.sum(axis=1)) == pytest.approx(np.sort(expected), abs=1e-4)
    return report


@pytest.mark.parametrize(("library", "prefix", "settings"), KINDS)
def test_a_classifier_adds_up_to_the_log_odds_of_its_probabilities(library, prefix, settings):
    model = getattr(library, prefix + "Classifier")(**QUICK | settings).fit(X, Y)
    booster = model.booster_ if library is lightgbm else model.get_booster()
    for form in (model, booster):
        assert check_adds_up(form, logit(model.predict_proba(X)[:, 1])).scale == "log-odds"


@pytest.mark.parametrize(("library", "prefix", "settings"), KINDS)
def test_a_regressor_adds_up_to_its_predictions(library, prefix, settings):
    model = getattr(library, prefix + "Regressor")(**QUICK | settings).fit(X, AMOUNT)
    assert check_adds_up(model, model.predict(X)).scale == "prediction"


def test_a_forest_of_many_classes_on_sparse_rows():
    rows = sparse.csr_matrix(X)
    model = lightgbm.LGBMClassifier(**QUICK | FOREST).fit(rows, np.digitize(AMOUNT, [-1, 1]))
    first, last = (
        fairsect.explain(model, rows, sensitive_features=GROUP, pos_label=label).subgroups[0].gap
        for label in (0, 2)
    )
    chances = model.predict_proba(rows)
    log_ratios = np.log(chances[:, 2] / chances[:, 0])  # The softmax's denominator cancels.
    assert last - first == pytest.approx(log_ratios[GROUP == "a"].mean() - log_ratios.mean())


def test_a_forest_is_averaged_over_the_rounds_that_it_predicts_with():
    booster = lightgbm.LGBMClassifier(**QUICK | FOREST).fit(X, Y).booster_
    booster.best_iteration = 4
    check_adds_up(booster, logit(booster.predict(X)))


def test_a_linear_booster_has_coefficients_and_no_trees():
    model = xgboost.XGBClassifier(booster="gblinear", n_estimators=10, n_jobs=1).fit(X, Y)
    assert check_adds_up(model, logit(model.predict_proba(X)[:, 1])).attribution == "coefficients"


def test_linear_trees_are_refused():
    model = lightgbm.LGBMClassifier(**QUICK, linear_tree=True, verbose=-1).fit(X, Y)
    with pytest.raises(FairsectError, match=r"linear trees|do not add up"):
        fairsect.explain(model, X, sensitive_features=GROUP)
