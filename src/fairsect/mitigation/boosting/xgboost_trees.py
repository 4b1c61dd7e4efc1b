"""The adapter that lets fair training drive XGBoost.

`XGBoost` reads an `XGBClassifier`'s settings, and refuses those that fair training cannot obey.
`XGBoostEnsemble` grows a booster from custom gradients, through `Booster.boost`. The intercept, and
later the decision cut-off, are stored in the booster's `base_score`.

`library.py` documents the methods of both classes.
"""

import copy
import json
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.special import expit, logit

from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import whole_number
from fairsect.meta.part import checked_number
from fairsect.mitigation.boosting import library
from fairsect.mitigation.boosting.library import (
    Ensemble,
    FittedBooster,
    Library,
    unknown_setting,
    unsupported_objective,
    unsupported_setting,
)
from fairsect.mitigation.goal import above_zero

OBJECTIVE = "binary:logistic"
DEFAULT_RATE = 0.3

# Settings that are in none of these lists are refused.
# These act through the objective or the training loop, so fair training applies them itself.
APPLIED_BY_FAIR_TRAINING = (
    "objective",
    "booster",
    "learning_rate",
    "eta",
    "scale_pos_weight",
    "base_score",
)
# XGBoost applies these to any gradients, when it bins the rows or grows a tree.
APPLIED_BY_LIBRARY = (
    *("max_depth", "max_leaves", "grow_policy", "min_child_weight", "gamma", "min_split_loss"),
    *("max_delta_step", "reg_alpha", "alpha", "reg_lambda", "lambda"),
    *("subsample", "sampling_method", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("monotone_constraints", "interaction_constraints", "max_cat_threshold", "max_cat_to_onehot"),
    *("tree_method", "max_bin", "num_parallel_tree", "multi_strategy", "random_state", "seed"),
    *("rate_drop", "one_drop", "skip_drop", "sample_type", "normalize_type"),
)
# These say where and how the work is done, or what is logged, and do not define the model.
RUNTIME_SETTINGS = (
    *("n_jobs", "nthread", "device", "max_cached_hist_node", "verbosity", "validate_parameters"),
    *("eval_metric", "disable_default_eval_metric"),
)
# XGBoost no longer reads these, and they never affected the model, so they are ignored.
OBSOLETE = ("use_label_encoder", "silent", "verbose", "predictor")


class XGBoost(Library):
    """XGBoost, configured with the settings of an `XGBClassifier`."""

    keeps_exact_margins = False  # XGBoost keeps them in single precision.
    errors = (ValueError,)  # XGBoostError is a subclass.

    def __init__(self, estimator: Any) -> None:
        # `get_xgb_params` advances a random generator given as the seed, so it is called on a copy.
        params = {
            name: value
            for name, value in copy.deepcopy(estimator).get_xgb_params().items()
            if value is not None and name not in OBSOLETE
        }
        _check_settings(estimator, params)
        self._estimator = estimator
        self.rounds = whole_number(estimator.get_num_boosting_rounds(), "n_estimators", least=1)
        self.learning_rate = _pop_learning_rate(params)
        self.drops_trees = _uses_dropout(estimator, params)
        self._scale_pos_weight = above_zero(params.pop("scale_pos_weight", 1), "scale_pos_weight")
        params.pop("eval_metric", None)  # It may hold functions, and there is nothing to evaluate.
        self._params = params | {"objective": OBJECTIVE}
        self._feature_weights = getattr(estimator, "feature_weights", None)
        # The arguments of `DMatrix` that say how to read the features.
        self._reading = {
            "missing": estimator.missing,
            "enable_categorical": estimator.enable_categorical,
            "feature_types": estimator.feature_types,
            "nthread": estimator.n_jobs,
        }

    def plain_fit(self, X: Any, y: NDArray[Any], weights: Floats | None) -> FittedBooster:
        _, labels = np.unique(y, return_inverse=True)
        booster = copy.deepcopy(self._estimator).fit(X, labels, sample_weight=weights).get_booster()
        return FittedBooster(booster, booster.num_boosted_rounds(), self.predict(booster, X))

    def class_weights(self, y: NDArray[Any], is_second_class: NDArray[np.bool_]) -> Floats:
        return np.array([1.0, self._scale_pos_weight])

    def initial_margin(
        self, y: NDArray[Any], is_second_class: NDArray[np.bool_], weights: Floats
    ) -> float | None:
        if "base_score" not in self._params and self._scale_pos_weight == 1:
            return None
        # How XGBoost's intercept allows for scale_pos_weight depends on its version. So one round
        # is trained on a constant feature, and the intercept is read from that model.
        params = {name: self._params.get(name) for name in ("objective", "base_score", "n_jobs")}
        params["scale_pos_weight"] = self._scale_pos_weight
        featureless = xgboost.DMatrix(
            np.zeros((len(is_second_class), 1)), is_second_class, weight=weights
        )
        return _base_margin(xgboost.train(params, featureless, num_boost_round=1))

    def dataset(self, X: Any, is_second_class: NDArray[np.bool_], weights: Floats) -> Any:
        return xgboost.DMatrix(
            X,
            is_second_class,
            weight=weights,
            feature_weights=self._feature_weights,
            **self._reading,
        )

    def start(self, dataset: Any, margin: float, learning_rate: float) -> Ensemble:
        params = self._params | {"learning_rate": learning_rate, "base_score": float(expit(margin))}
        return XGBoostEnsemble(xgboost.Booster(params, [dataset]), dataset)

    def membership_margins(self, X: Any, codes: Indices, weights: Floats) -> NDArray[Any]:
        shares = np.bincount(codes, weights) / weights.sum()
        # Start from the log of each subgroup's share, as LightGBM does by itself.
        prior = np.broadcast_to(np.log(shares), (len(codes), len(shares)))
        rows = xgboost.DMatrix(X, codes, weight=weights, base_margin=prior.copy(), **self._reading)
        params = {name: self._params[name] for name in ("n_jobs", "device") if name in self._params}
        params |= {
            "objective": "multi:softprob",
            "num_class": len(shares),
            "learning_rate": 2 * library.MEMBERSHIP_RATE,  # XGBoost doubles the softmax Hessian.
            "grow_policy": "lossguide",
            "max_leaves": library.MEMBERSHIP_LEAVES,
            "max_delta_step": 1.5,
            "max_bin": 63,
        }
        booster = xgboost.Booster(params, [rows])
        for iteration in range(library.MEMBERSHIP_ROUNDS):
            booster.update(rows, iteration)
        return booster.predict(rows, output_margin=True)

    def with_cutoff(self, booster: Any, cutoff: float) -> Any:
        moved = booster.copy()
        moved.set_param({"base_score": float(expit(_base_margin(booster) - cutoff))})
        return moved.copy()

    def predict(self, booster: Any, X: Any) -> Floats:
        rows = xgboost.DMatrix(X, **self._reading)
        # The names were checked already, and scikit-learn lets an array stand in for a frame.
        margins: Floats = booster.predict(rows, output_margin=True, validate_features=False)
        return margins.astype(np.float64)


class XGBoostEnsemble(Ensemble):
    """An XGBoost booster that is being trained on custom gradients."""

    def __init__(self, booster: xgboost.Booster, rows: xgboost.DMatrix) -> None:
        self._booster, self._rows, self._size = booster, rows, 0

    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        self._booster.boost(self._rows, self._size, grad=gradient, hess=hessian)
        self._size += 1

    def margins(self, *, finished: bool) -> Floats:
        margins = self._booster.predict(
            self._rows, output_margin=True, validate_features=False, training=not finished
        )
        return margins.astype(np.float64)

    @property
    def size(self) -> int:
        return self._size

    def export(self, size: int) -> Any:
        booster = self._booster if size == self._size else self._booster[:size]
        has_categories = "c" in (self._rows.feature_types or ())
        if size < self._size and has_categories:
            # Slicing a booster drops the names of the categories, so it would rely on each frame's
            # own category codes. A round of zero gradients restores the names and changes no score.
            zeros = np.zeros(self._rows.num_row(), np.float32)
            booster.boost(self._rows, size, grad=zeros, hess=zeros + 1)
        return booster.copy()


def _check_settings(estimator: Any, params: dict[str, Any]) -> None:
    """Raise an error for any setting that fair training cannot obey, or does not know."""
    if estimator.objective not in (None, OBJECTIVE):
        raise unsupported_objective(estimator.objective, OBJECTIVE)
    # XGBoost has deprecated this class.
    if isinstance(estimator, getattr(xgboost, "XGBRFClassifier", ())):
        raise unsupported_setting("a random forest's single round", library.NOT_BOOSTED_TREES)
    if estimator.booster == "gblinear":
        raise unsupported_setting("booster='gblinear'", library.NOT_BOOSTED_TREES)
    if estimator.early_stopping_rounds or estimator.callbacks:
        raise unsupported_setting("early stopping or callbacks", library.NO_EARLY_STOPPING)
    defaults = xgboost.XGBClassifier().get_xgb_params()
    for name, value in params.items():
        is_listed = name in (*APPLIED_BY_FAIR_TRAINING, *APPLIED_BY_LIBRARY, *RUNTIME_SETTINGS)
        if not is_listed and str(value) != str(defaults.get(name)):
            raise unknown_setting(name, "XGBoost")


def _pop_learning_rate(params: dict[str, Any]) -> float:
    """Remove the learning rate from `params`, under either of its names, and return it."""
    names = [name for name in ("learning_rate", "eta") if name in params]
    rates = {above_zero(params.pop(name), name) for name in names}
    if len(rates) > 1:
        raise unsupported_setting("an eta that differs from learning_rate", "they are one setting")
    return rates.pop() if rates else DEFAULT_RATE


def _uses_dropout(estimator: Any, params: dict[str, Any]) -> bool:
    """Return whether the settings turn on DART. Newer versions do not need booster="dart"."""
    rate_drop = checked_number(
        params.get("rate_drop", 0), lambda rate: 0 <= rate <= 1, "rate_drop", "from 0 to 1"
    )
    one_drop = str(params.get("one_drop", 0)).lower() not in ("0", "false")
    return estimator.booster == "dart" or rate_drop > 0 or one_drop


def _base_margin(booster: xgboost.Booster) -> float:
    """Return the booster's intercept as a logit. From version 3.1, XGBoost writes it as a list."""
    text = json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
    return float(logit(float(text.strip("[]"))))
