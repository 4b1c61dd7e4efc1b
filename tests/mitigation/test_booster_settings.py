"""Each setting of a booster acts as in its library's own fit, or is refused."""

import copy
import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from samples import biased_rows
from sklearn.base import clone

from fairsect import FairsectError
from fairsect.datasets import load_adult
from fairsect.mitigation import FairBoostingClassifier
from fairsect.mitigation.boosting import lightgbm_trees, xgboost_trees

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*`booster=dart` is deprecated")

NUMBERS, LABELS, A = biased_rows(size=600)
ROW = np.arange(len(LABELS))
Y = LABELS * (ROW % 3 > 0)  # Unbalanced, so that the intercept and the classes' weights matter.
WEIGHTS = np.linspace(0.5, 2, len(Y))
X = pd.DataFrame(NUMBERS, columns=["merit", "luck", "proxy", "place"]).assign(
    luck=lambda rows: rows.luck.where(ROW % 7 > 0),
    code=(NUMBERS[:, 0] * 2).astype(int) * 5 % 7,
    rare=(ROW < 3) * 1.0,
)
CATEGORIES = X.astype({"code": "category"})


def light(**settings):
    quick = {"n_estimators": 12, "learning_rate": 0.2, "num_leaves": 6, "n_jobs": 1, "verbose": -1}
    return lightgbm.LGBMClassifier(**quick | settings)


def extreme(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 12, "max_depth": 3, "n_jobs": 1} | settings)


BAGGING = {"subsample": 0.6, "subsample_freq": 1}
DART = {"boosting_type": "dart", "drop_rate": 0.4}
MONOTONE = {"monotone_constraints": [1, -1, 0, 0, 0, 0]}
CATEGORICAL = {"categorical_feature": [4], "min_data_per_group": 5}
LIGHTGBM = [
    {},
    {"objective": "binary", "num_class": 1, "early_stopping_rounds": 0},
    {"num_round": 7},
    {"max_iter": 5, "metric": "auc", "task": "train"},
    {"learning_rate": "0.05", "eta": 0.05},
    {"class_weight": "balanced"},
    {"class_weight": {0: 1, 1: 4}, "scale_pos_weight": 0.5},
    *({"is_unbalance": value} for value in (True, "false", "True", "-")),
    {"unbalanced_sets": "+"},
    *({"scale_pos_weight": value} for value in (4, "2.5")),
    *({"sigmoid": value, "reg_lambda": 5} for value in (2, "0.3")),
    *({"boost_from_average": value} for value in (False, "false")),
    {"pos_bagging_fraction": 1.0, "neg_bagging_fraction": "1", **BAGGING},
    {"boosting_type": "dart"},
    {"boost": "DART", "rate_drop": 0.5, "skip_drop": 0, "drop_seed": 9},
    {**DART, "max_drop": 1, "uniform_drop": True},
    {**DART, "xgboost_dart_mode": True, "sigmoid": 2, "is_unbalance": True, **BAGGING},
    {**DART, "linear_tree": True, "boost_from_average": False},
    {"boosting_type": "goss"},
    {"data_sample_strategy": "goss", "top_rate": 0.3, "other_rate": 0.2},
    {**BAGGING, "random_state": 3},
    {**BAGGING, "random_state": np.random.RandomState(3)},
    {**BAGGING, "random_state": np.random.default_rng(3)},
    {**BAGGING, "random_state": 3, "seed": 4},
    {"bagging_fraction": "0.5", "bagging_freq": 3, "bagging_seed": 8},
    {"feature_fraction_bynode": 0.5},
    {"extra_trees": True, "extra_seed": 2},
    {"max_depth": 2, "num_leaves": 3},
    {"min_data_in_leaf": 70},
    {"min_child_weight": 15},
    {"min_split_gain": 8},
    {"max_delta_step": 0.4},
    {"reg_alpha": 2, "lambda": 9},
    {"path_smooth": 30},
    {"linear_tree": True, "linear_lambda": 3},
    {**MONOTONE, "monotone_constraints_method": "advanced", "monotone_penalty": 1},
    {"interaction_constraints": [[0, 1], [2, 3]]},
    {"feature_contri": [0.1, 1, 1, 1, 1, 1]},
    {"cegb_tradeoff": 2, "cegb_penalty_split": 0.005},
    {"cegb_penalty_feature_lazy": [0.05] * 6, "cegb_penalty_feature_coupled": [9] * 6},
    {"use_quantized_grad": True, "num_grad_quant_bins": 8, "quant_train_renew_leaf": True},
    {"use_quantized_grad": True, "stochastic_rounding": False},
    {"max_bin": 7, "min_data_in_bin": 30},
    {"max_bin_by_feature": [3, 9, 9, 9, 9, 9]},
    {"subsample_for_bin": 100, "data_random_seed": 5},
    {"use_missing": False},
    {"zero_as_missing": True, "enable_bundle": False},
    {**CATEGORICAL, "cat_l2": 1, "cat_smooth": 1, "max_cat_threshold": 2},
    {"cat_feature": "4", "max_cat_to_onehot": 9},
    {"force_col_wise": "true", "deterministic": False, "n_jobs": -2, "device": "cpu"},
]
XGBOOST = [
    {},
    *({name: value} for name in ("learning_rate", "eta") for value in (0.1, "0.1")),
    *({"scale_pos_weight": value} for value in (4, "0.5")),
    *({"base_score": value} for value in (0.8, "0.8")),
    {"booster": "dart", "rate_drop": 0.3},
    {"booster": "dart", "rate_drop": "0.5", "skip_drop": 0.3, "normalize_type": "forest"},
    {"booster": "dart", "one_drop": 1, "sample_type": "weighted", "subsample": 0.7},
    {"subsample": 0.6, "random_state": 3},
    {"subsample": 0.6, "random_state": np.random.RandomState(3)},
    {"subsample": 0.6, "seed": 4, "sampling_method": "uniform"},
    {"colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.8},
    {"colsample_bytree": 0.5, "feature_weights": np.array([1.0, 9, 9, 1, 1, 1])},
    {"num_parallel_tree": 3, "subsample": 0.6},
    {"grow_policy": "lossguide", "max_leaves": 4, "max_depth": 0},
    {"min_child_weight": 15},
    *({name: 4} for name in ("gamma", "min_split_loss", "reg_alpha", "alpha")),
    *({name: 20} for name in ("reg_lambda", "lambda")),
    {"max_delta_step": 0.4},
    *({"monotone_constraints": value} for value in ("(1,-1,0,0,0,0)", {"luck": -1})),
    {"interaction_constraints": [["merit", "luck"], ["proxy", "place"]]},
    *({"tree_method": method} for method in ("exact", "approx")),
    {"max_bin": 7},
    {"multi_strategy": "multi_output_tree"},
    {"missing": 0.0},
    {"enable_categorical": True, "max_cat_to_onehot": 1, "max_cat_threshold": 2},
    {"eval_metric": ["auc", "error"], "device": "cpu", "verbosity": 0, "importance_type": "gain"},
]


def own_margins(estimator, rows, y=Y, weights=WEIGHTS):
    own = copy.deepcopy(estimator).fit(rows, y, sample_weight=weights)
    if isinstance(own, lightgbm.LGBMClassifier):
        return own.predict(rows, raw_score=True), own.predict_proba(rows)[:, 1]
    return own.predict(rows, output_margin=True), own.predict_proba(rows)[:, 1]


def fitted(estimator, rows=X, y=Y, weights=WEIGHTS, **options):
    model = FairBoostingClassifier(estimator, **options)
    return model.fit(rows, y, weights, sensitive_features=A)


def check_against_the_library(estimator, rows=X, y=Y, **options):
    margins, chances = own_margins(estimator, rows, y)
    plain = fitted(estimator, rows, y, at_most=None, **options)
    assert plain.decision_function(rows) == pytest.approx(margins, abs=1e-6)
    # Fair training's own loop, under a limit that never binds, at the library's share selected.
    selected = plain.predict(rows) == plain.pos_label_
    share = max(np.average(selected, weights=WEIGHTS), 0.2)
    loop = fitted(estimator, rows, y, at_most=1, selection_share=share, cross_fit=False, **options)
    assert np.ptp(loop.decision_function(rows) - margins) < 1e-4
    if isinstance(estimator, lightgbm.LGBMClassifier):
        slope = float(estimator.get_params().get("sigmoid", 1))
        assert plain.booster_.predict(rows) == pytest.approx(chances)
        expected = 1 / (1 + np.exp(-slope * loop.decision_function(rows)))
        assert loop.booster_.predict(rows) == pytest.approx(expected)
    assert not hasattr(estimator, "n_features_in_")


def names_of(settings):
    return "-".join(settings) or "defaults"


@pytest.mark.filterwarnings("ignore::fairsect.FairsectWarning", "ignore:cat.* keyword has been")
@pytest.mark.parametrize("settings", LIGHTGBM, ids=names_of)
def test_a_setting_of_lightgbm(settings):
    check_against_the_library(light(**settings), X.to_numpy())


@pytest.mark.filterwarnings("ignore::fairsect.FairsectWarning")
@pytest.mark.parametrize("settings", XGBOOST, ids=names_of)
def test_a_setting_of_xgboost(settings):
    rows = CATEGORIES if settings.get("enable_categorical") else X
    check_against_the_library(extreme(**settings), rows)


COLUMN_SAMPLES = [
    {"colsample_bytree": 0.5, "feature_fraction_seed": 5},
    {"sub_feature": 0.5, "feature_pre_filter": False},
]


@pytest.mark.parametrize("settings", COLUMN_SAMPLES, ids=names_of)
def test_lightgbm_samples_each_trees_columns(settings):
    """LightGBM draws one more sample of columns when it is first given gradients."""

    def draw_once_more(env):
        if env.iteration == 0:
            env.model.reset_parameter({"verbosity": -1})

    draw_once_more.before_iteration = True
    margins, _ = own_margins(light(**settings), X)
    assert fitted(light(**settings), at_most=None).decision_function(X) == pytest.approx(margins)
    own = light(**settings).fit(X, Y, sample_weight=WEIGHTS, callbacks=[draw_once_more])
    loop = fitted(light(**settings), at_most=1, selection_share=0.2, cross_fit=False)
    assert np.ptp(loop.decision_function(X) - own.predict(X, raw_score=True)) < 1e-4


@pytest.mark.filterwarnings("ignore::fairsect.FairsectWarning")
@pytest.mark.parametrize("settings", [{}, {"min_child_samples": 1000}, {"boosting_type": "dart"}])
def test_with_nothing_to_split_on_the_margin_is_the_weighted_average(settings):
    rows = X if "min_child_samples" in settings else np.zeros(X.shape)
    model = fitted(light(**settings), rows, cross_fit=False)
    rate = np.average(Y, weights=WEIGHTS)
    assert model.decision_function(rows) == pytest.approx(np.log(rate / (1 - rate)))


def test_lightgbms_forced_splits_and_bins(tmp_path):
    (splits := tmp_path / "splits.json").write_text(json.dumps({"feature": 3, "threshold": 0.1}))
    (bins := tmp_path / "bins.json").write_text('[{"feature": 0, "bin_upper_bound": [0.123]}]')
    files = {"forcedsplits_filename": str(splits), "forcedbins_filename": str(bins)}
    check_against_the_library(light(**files, max_bin=7))


@pytest.mark.parametrize("settings", [{"scale_pos_weight": 3}, {"is_unbalance": True, **DART}])
def test_settings_are_of_the_last_class_whichever_is_positive(settings):
    words = np.where(Y, "refused", "granted")
    estimator = light(class_weight={"granted": 2, "refused": 1}, **settings)
    check_against_the_library(estimator, CATEGORIES, words, pos_label="granted")


def test_every_setting_that_defines_the_model_is_tried():
    main_names = lightgbm_trees.MAIN_NAMES
    tried = {main_names[name] for settings in LIGHTGBM + COLUMN_SAMPLES for name in settings}
    listed = {
        n.split()[0]
        for n in (
            *lightgbm_trees.APPLIED_BY_FAIR_TRAINING,
            *lightgbm_trees.APPLIED_BY_LIBRARY,
        )
    }
    assert listed - tried == {"forcedsplits_filename", "forcedbins_filename"}
    tried = {name for settings in XGBOOST for name in settings}
    assert {*xgboost_trees.APPLIED_BY_FAIR_TRAINING, *xgboost_trees.APPLIED_BY_LIBRARY} - tried == {
        "objective"
    }


def test_the_aliases_are_lightgbms():
    theirs = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    ours = lightgbm_trees.MAIN_NAMES
    for main in set(ours.values()) & set(theirs):
        assert {name for name in ours if ours[name] == main} == set(theirs[main])
    # The first two are the estimator's alone, and LightGBM 4.6 lacks the third.
    unknown = {"class_weight", "importance_type", "gpu_device_id_list"}
    assert set(ours.values()) - set(theirs) <= unknown


@pytest.mark.parametrize("at_most", [None, 0.1])
@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (light(eta=0.5), "eta=0.5, which LightGBM ignores in favour of learning_rate=0.2"),
        (light(l2_regularization=5), "ignores in favour of reg_lambda=0.0"),
        (light(num_round=5, num_trees=9), "num_trees=9, which LightGBM ignores"),
        (light(neg_bagging_fraction=0.3, bagging_freq=1), "neg_bagging_fraction: .* by class"),
        (light(pos_subsample="0.3", bagging_freq=1), "pos_bagging_fraction: .* by class"),
        (light(is_unbalance="no"), "only true or false"),
        (light(is_unbalance=True, scale_pos_weight=2), "takes only one"),
        (light(sigmoid="steep"), "sigmoid cannot be"),
        (light(boost="RF"), "one round after another"),
        (light(n_iter_no_change="5"), "early stopping"),
        (light(num_class=2), "one output"),
        (light(linear_tree=True, **DART), "linear_tree with dart"),
        (light(categorical_feature=[5]), "go by the types alone"),
        (light(pred_early_stop=True), "pred_early_stop: it is not among the settings of LightGBM"),
        (light(num_laeves=3), "num_laeves: it is not among"),
        (extreme(eta=0.1, learning_rate=0.2), "one setting"),
        (extreme(booster="gblinear"), "one round after another"),
        (extreme(process_type="update"), "process_type: it is not among the settings of XGBoost"),
        (extreme(num_boost_round=5), "num_boost_round: it is not among"),
        (light(monotone_constraints=[1]), "a length of 1, and X a width of 6"),
        (light(monotone_constraints=[0, 0, 0, 0, -1, 0]), "'code' cannot have a monotone"),
        (light(mc="0,0,0,0,1,0", categorical_feature=[4]), "'code' cannot have a monotone"),
        (light(num_leaves=31.0), "cannot be fitted: .*num_leaves should be of type int"),
        (light(class_weight={"yes": 2}), "cannot be fitted"),
        (extreme(enable_categorical=False), "cannot be fitted: .*enable_categorical"),
        (extreme(enable_categorical=True, subsample=2), "cannot be fitted: .*subsample"),
    ],
)
def test_a_setting_that_would_not_be_obeyed_is_refused(estimator, message, at_most):
    with pytest.raises(FairsectError, match=message):
        fitted(estimator, CATEGORIES, at_most=at_most)


@pytest.mark.filterwarnings("ignore:(?s).*are not used", "ignore::fairsect.FairsectWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        light(silent=True, verbose_eval=False, eval_metric="auc"),
        extreme(use_label_encoder=False, silent=True, verbose=0, predictor="auto"),
    ],
)
def test_leftovers_of_older_versions_are_accepted(estimator):
    check_against_the_library(estimator)


@pytest.mark.parametrize("columns", [["code"], "name:code", (4,)])
def test_categorical_columns_may_be_named(columns):
    own = light().fit(X, Y, sample_weight=WEIGHTS, categorical_feature=[4])
    ours = fitted(light(categorical_feature=columns), at_most=None)
    assert ours.decision_function(X) == pytest.approx(own.predict(X, raw_score=True))


@pytest.mark.filterwarnings("ignore::fairsect.FairsectWarning")
@pytest.mark.parametrize("cross_fit", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        light(**DART, skip_drop=0, monotone_constraints=[1, 0, 0, 0, 0, 0]),
        extreme(booster="dart", rate_drop=0.4, monotone_constraints={"merit": 1}),
    ],
)
def test_dart_under_a_limit_keeps_its_constraints_and_reports_its_own_decisions(
    estimator, cross_fit
):
    model = fitted(estimator, weights=None, at_most=0.03, selection_share=0.3, cross_fit=cross_fit)
    by_merit = [model.decision_function(X.assign(merit=merit)) for merit in np.linspace(-2, 2, 9)]
    assert np.diff(by_merit, axis=0).min() >= 0 < np.ptp(by_merit, axis=0).min()
    assert model.predict(X).mean() == pytest.approx(0.3, abs=0.02)
    assert model.fairness_.accuracy == pytest.approx(np.mean(model.predict(X) == Y))


def test_dart_on_adult_is_the_librarys_own_model(data_folder):
    frame = load_adult("train", folder=data_folder)[:5000]
    rows, y = frame.select_dtypes("number"), frame.income
    estimator = lightgbm.LGBMClassifier(boosting_type="dart", n_jobs=1, verbose=-1)
    ours = FairBoostingClassifier(estimator, at_most=None).fit(rows, y).decision_function(rows)
    assert ours == pytest.approx(clone(estimator).fit(rows, y).predict(rows, raw_score=True))
