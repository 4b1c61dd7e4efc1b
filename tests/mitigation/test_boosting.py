"""FairBoostingClassifier, over the real LightGBM and XGBoost."""

import pickle
import sys
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import xgboost
from samples import GAP, SuppliesAttributes, biased_rows
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairsect
from fairsect import FairsectError, FairsectWarning
from fairsect.mitigation import FairBoostingClassifier, fairness_scorer
from fairsect.mitigation.boosting import rounds
from fairsect.mitigation.fitted import ConstantModelWarning, MissedTargetWarning

MEAN = "mean:one-vs-mean:size"
X, Y, A = biased_rows(size=2000)
X_NEW, Y_NEW, A_NEW = biased_rows(1, 6000)
QUICK = {"n_estimators": 30, "learning_rate": 0.3, "max_depth": 3, "n_jobs": 1}


def light(**settings):
    return lightgbm.LGBMClassifier(**QUICK | {"verbose": -1} | settings)


def extreme(**settings):
    return xgboost.XGBClassifier(**QUICK | {"enable_categorical": True} | settings)


both = pytest.mark.parametrize("trees", [light, extreme])


def fitted(estimator, X=X, y=Y, A=A, weights=None, **options):
    model = FairBoostingClassifier(estimator, **options)
    return model.fit(X, y, weights, sensitive_features=A)


@cache
def plain(trees):
    return trees().fit(X, Y)


def mean_gap(decisions, attributes, weights=1.0):
    rows = attributes.assign(k=weights * decisions, n=weights)
    sums = rows.groupby(list(attributes)).sum()
    return (sums.k - sums.n * sums.k.sum() / sums.n.sum()).abs().sum() / sums.n.sum()


def messy(X):
    """With missing values, and a feature that comes as categories."""
    frame = pd.DataFrame(X, columns=["merit", "luck", "proxy", "place"])
    places = pd.cut(frame.place, [-9, 0, 0.5, 1, 9], labels=["west", "east", "south", "north"])
    return frame.assign(place=places, luck=frame.luck.where(frame.index % 7 > 0))


class CheckedBooster(SuppliesAttributes, FairBoostingClassifier):
    pass


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [CheckedBooster(trees(n_estimators=3), at_most=0.1) for trees in (light, extreme)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize("switch", [False, "auto"])
def test_the_limit_is_met_at_the_plain_share_and_carries_over(trees, switch):
    model, before = fitted(trees(), soft_costs=switch, cross_fit=switch), plain(trees)
    gap = mean_gap(model.predict(X), A)
    assert model.fairness_.decisions.value == pytest.approx(gap)
    assert gap <= 0.02
    assert model.predict(X).mean() == pytest.approx(before.predict(X).mean(), abs=0.025)
    assert mean_gap(model.predict(X_NEW), A_NEW) < mean_gap(before.predict(X_NEW), A_NEW) / 3
    assert model.score(X_NEW, Y_NEW) > before.score(X_NEW, Y_NEW) - 0.06


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("selection_rate", "max:one-vs-mean"),
        ("selection_rate", "differential-fairness"),
        ("selection_rate", "mutual-information"),
        ("selection_rate", "max:one-vs-reference"),
        ("tpr", MEAN),
        ("fpr", "l2:one-vs-all"),
        ("ppv", GAP),
        ("equalized_odds", GAP),
    ],
)
def test_any_meta_metric_on_any_rate(metric, name):
    options = {"meta": name, "metric": metric, "reference": {"sex": "M", "race": "A"}}
    before = fairsect.score(Y, plain(light).predict(X), sensitive_features=A, **options)
    model = fitted(light(), at_most=0.6 * before, **options)
    assert fairsect.score(Y, model.predict(X), sensitive_features=A, **options) <= 0.6 * before
    assert model.score(X_NEW, Y_NEW) > 0.7


@both
def test_a_limit_that_never_binds_leaves_the_plain_model(trees):
    assert (fitted(trees(), at_most=1).predict(X_NEW) == plain(trees).predict(X_NEW)).all()


@both
def test_a_weight_on_a_class_selects_more_of_it(trees):
    own = trees(scale_pos_weight=4).fit(X, Y).predict(X).mean()
    assert own > plain(trees).predict(X).mean() + 0.1
    assert fitted(trees(scale_pos_weight=4)).predict(X).mean() == pytest.approx(own, abs=0.03)


@pytest.mark.parametrize(
    "estimator",
    [light(), light(linear_tree=True), light(boosting_type="dart"), extreme()],
)
@pytest.mark.filterwarnings("ignore::fairsect.mitigation.fitted.MissedTargetWarning")
def test_the_saved_booster_decides_alike_in_its_own_library(estimator, tmp_path):
    model = fitted(estimator, messy(X), selection_share=0.3, at_most=0.05)
    rows = messy(np.vstack([X, X_NEW]))
    model.booster_.save_model(path := tmp_path / "model.json")
    if isinstance(estimator, lightgbm.LGBMClassifier):
        served = lightgbm.Booster(model_file=path)
        decisions, margins = served.predict(rows) > 0.5, served.predict(rows, raw_score=True)
    else:
        (served := xgboost.XGBClassifier(enable_categorical=True)).load_model(path)
        decisions, margins = served.predict(rows), served.predict(rows, output_margin=True)
    assert (decisions == model.predict(rows)).all()
    assert margins == pytest.approx(model.decision_function(rows))
    assert decisions[: len(X)].mean() == pytest.approx(0.3, abs=0.005)
    assert model.fairness_.decisions.value == pytest.approx(mean_gap(decisions[: len(X)], A))


def test_trees_that_would_memorise_their_rows_are_fair_to_new_ones():
    """By itself it gets all its own rows right, so that it sees no gap in true positive rates."""
    deep = extreme(max_depth=12, min_child_weight=0, reg_lambda=0)
    own, positive = sklearn.clone(deep).fit(X, Y), Y_NEW == 1
    assert own.score(X, Y) == 1
    before, after = (
        mean_gap(model.predict(X_NEW[positive]), A_NEW[positive])
        for model in (own, fitted(deep, metric="tpr"))
    )
    assert after < before / 2
    shared = fitted(extreme(max_depth=6), selection_share=0.1)
    assert shared.predict(X_NEW).mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("depth", "memorises"), [(2, False), (12, True)])
def test_on_plenty_of_rows_a_pilot_tells_whether_trees_memorise(monkeypatch, depth, memorises):
    monkeypatch.setattr(rounds, "PLENTY_OF_CLASS_ROWS", 100)
    model = fitted(extreme(max_depth=depth, min_child_weight=0, n_estimators=20), at_most=0.05)
    assert model.cross_fitted_ == memorises


@both
def test_categories_go_by_name(trees):
    model, rows = fitted(trees(n_estimators=10), messy(X), at_most=0.1), messy(X_NEW)
    reordered = rows.assign(place=rows.place.astype(str).astype("category"))
    if trees is light or tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 1):
        assert (model.decision_function(reordered) == model.decision_function(rows)).all()
    with pytest.raises(ValueError, match="feature names"):
        model.predict(rows[rows.columns[::-1]])


def test_the_contributions_add_up_to_the_margin():
    model = fitted(light(), selection_share=0.2)
    parts = model.booster_.predict(X[:50], pred_contrib=True)
    assert parts.sum(axis=1) == pytest.approx(model.decision_function(X[:50]))


@both
@pytest.mark.parametrize("share", [0.1, 0.8])
def test_a_share_is_held_by_weight(trees, share):
    weights = np.where(X[:, 0] > 0, 3.0, 1.0) / 1000
    model = fitted(trees(reg_lambda=0, min_child_weight=0), weights=weights, selection_share=share)
    assert np.average(model.predict(X), weights=weights) == pytest.approx(share, abs=0.005)
    assert mean_gap(model.predict(X), A, weights) <= 0.02
    figures = (np.average(model.predict(X) == Y, weights=weights), share)
    assert (model.fairness_.accuracy, model.fairness_.selected) == pytest.approx(figures, abs=0.005)
    area = roc_auc_score(Y, model.decision_function(X), sample_weight=weights)
    assert model.fairness_.auc == pytest.approx(area)


@both
def test_the_positive_class_can_come_first(trees):
    words = np.where(Y, "approved", "denied")
    with pytest.raises(FairsectError, match="pos_label"):
        fitted(trees(), y=words, selection_share=0.3)
    model = fitted(trees(), y=words, selection_share=0.3, pos_label="approved", metric="tpr")
    approved = model.predict(X) == "approved"
    assert approved.mean() == pytest.approx(0.3, abs=0.005)
    assert mean_gap(approved[Y == 1], A[Y == 1]) <= 0.02
    assert roc_auc_score(words == "denied", model.decision_function(X)) > 0.8


@both
def test_repeatable_and_picklable(trees):
    first, second = (fitted(trees(subsample=0.8, colsample_bytree=0.8)) for _ in range(2))
    again = pickle.loads(pickle.dumps(first))
    assert (again.decision_function(X_NEW) == second.decision_function(X_NEW)).all()


@both
@pytest.mark.parametrize("convert", [sparse.coo_array, pl.DataFrame])
def test_other_containers(trees, convert):
    short = trees(n_estimators=5)
    theirs = fitted(short, convert(X), at_most=1).decision_function(convert(X))
    assert theirs == pytest.approx(fitted(short, at_most=1).decision_function(X))


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), FairBoostingClassifier(light()))
    grid = {"at_most": [1, 0.05], "estimator__max_depth": [2]}
    grid = {f"fairboostingclassifier__{name}": values for name, values in grid.items()}
    scoring = {"fairness": fairness_scorer(MEAN), "auc": "roc_auc"}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, scoring=scoring, refit="fairness", cv=KFold(2))
        search.fit(X, Y, sensitive_features=A)
    assert list(search.best_params_.values()) == [0.05, 2]
    assert mean_gap(search.predict(X), A) <= 0.05


def test_its_scores_are_not_passed_off_as_probabilities():
    model = fitted(light(), selection_share=0.1)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(AttributeError, match="not calibrated"):
        model.predict_proba(X)
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(X_NEW, Y_NEW)
    assert calibrated.predict_proba(X_NEW)[:, 1].mean() == pytest.approx(Y_NEW.mean(), abs=0.01)


def test_a_limit_that_was_not_met_is_reported():
    with pytest.warns(MissedTargetWarning, match="raise at_most"):
        model = fitted(light(n_estimators=2), at_most=0, selection_share=0.44)
    assert model.fairness_.limit_met is False


@both
def test_features_that_say_nothing(trees):
    with pytest.warns(ConstantModelWarning):
        model = fitted(trees(n_estimators=3), 0 * X)
    assert (model.predict(X) == Y.mean().round()).all()


def test_a_tiny_subgroup_does_not_set_the_limit_unless_asked():
    attributes = A.assign(race=A.race.where(A.index > 0, "C"))
    with pytest.warns(FairsectWarning, match="1 subgroup.*C"):
        model = fitted(light(), A=attributes, meta=GAP, at_most=0.1)
    assert np.ptp(A[1:].assign(p=model.predict(X[1:])).groupby(list(A)).p.mean()) <= 0.1
    with pytest.warns(FairsectWarning) as caught:
        fitted(light(), A=attributes, meta=GAP, at_most=0.1, min_size=1)
    assert caught[0].category is MissedTargetWarning
    assert "limit of 0.1" in str(caught[0].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": HistGradientBoostingClassifier()}, "is a HistGradientBoostingClassifier"),
        ({"estimator": lightgbm.LGBMRegressor()}, "is a LGBMRegressor"),
        ({"estimator": lightgbm.LGBMClassifier}, "is the class itself"),
        ({"estimator": light(objective="cross_entropy")}, "objective of its own, 'cross_entropy'"),
        ({"estimator": light(loss=mean_gap)}, "objective of its own, 'mean_gap'"),
        ({"estimator": extreme(objective="binary:hinge")}, "objective of its own"),
        ({"estimator": extreme(objective=mean_gap)}, "objective of its own, 'mean_gap'"),
        ({"estimator": light(early_stopping_rounds=5)}, "early stopping"),
        ({"estimator": extreme(early_stopping_rounds=5)}, "early stopping"),
        ({"estimator": light(boosting_type="rf")}, "one round after another"),
        ({"selection_share": 30}, "selection_share cannot be"),
        ({"at_most": -1}, "at_most cannot be"),
        ({"soft_costs": "yes"}, "soft_costs cannot be"),
        ({"A": None}, "needs sensitive_features"),
        ({"A": ["F"] * len(Y)}, "only one subgroup"),
        ({"y": Y[1:]}, "X has 2,000 rows"),
        ({"X": A}, "neither numbers nor categories: 'sex'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(FairsectError, match=message):
        fitted(**{"estimator": light()} | options)


@pytest.mark.filterwarnings("ignore:`XGBRFClassifier` is deprecated")
def test_xgboosts_random_forest_is_refused():
    with pytest.raises(FairsectError, match="one round after another"):
        fitted(xgboost.XGBRFClassifier())


def test_without_lightgbm(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(FairsectError, match="its lightgbm extra"):
        fitted(None)
    assert fitted(extreme(), at_most=None).score(X, Y) == plain(extreme).score(X, Y)
