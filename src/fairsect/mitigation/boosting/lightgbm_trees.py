"""The adapter that lets fair training drive LightGBM.

`LightGBM` applies an `LGBMClassifier`'s settings. `LightGBMEnsemble` grows a booster from custom
gradients, and `DartEnsemble` does so with dropout. `library.py` documents their methods.

`_read_settings` reads the settings as LightGBM itself would, with their many aliases and values
written as text. The tables of settings are an allowlist: a setting that is not listed is refused,
because fair training might silently ignore it.

Two features of LightGBM shape the code. A model has no intercept, so the initial margin and the
cut-off are added to every leaf of the first tree. And a model trained on custom gradients has no
link function, so its saved text is edited to declare the ordinary binary objective.
"""

import copy
import math
import os
import re
from collections.abc import Iterable
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.utils.class_weight import compute_class_weight

from fairsect._core.errors import FairsectError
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

# Each entry is a setting's main name and then its aliases.
# These act through the objective or the training loop, so fair training applies them itself.
APPLIED_BY_FAIR_TRAINING = (
    "objective app loss application objective_type",
    "boosting boost boosting_type",
    "num_iterations n_iter nrounds max_iter num_tree num_round num_trees num_rounds n_estimators "
    "num_iteration num_boost_round",
    "learning_rate eta shrinkage_rate",
    "early_stopping_round early_stopping n_iter_no_change early_stopping_rounds",
    "seed random_seed random_state",
    "num_class num_classes",
    "class_weight",
    "is_unbalance unbalance unbalanced_sets",
    "scale_pos_weight",
    "sigmoid",
    "boost_from_average",
    "pos_bagging_fraction pos_bagging pos_sub_row pos_subsample",
    "neg_bagging_fraction neg_bagging neg_sub_row neg_subsample",
    "categorical_feature cat_column cat_feature categorical_column categorical_features",
)
# LightGBM applies these to any gradients, when it bins the rows or grows a tree.
APPLIED_BY_LIBRARY = (
    "num_leaves max_leaf num_leaf max_leaves max_leaf_nodes",
    "max_depth",
    "min_data_in_leaf min_data min_samples_leaf min_child_samples min_data_per_leaf",
    "min_sum_hessian_in_leaf min_hessian min_sum_hessian min_child_weight min_sum_hessian_per_leaf",
    "min_gain_to_split min_split_gain",
    "max_delta_step max_leaf_output max_tree_output",
    "lambda_l1 reg_alpha l1_regularization",
    "lambda_l2 lambda reg_lambda l2_regularization",
    "path_smooth",
    "linear_tree linear_trees",
    "linear_lambda",
    "extra_trees extra_tree",
    "extra_seed",
    "bagging_fraction bagging sub_row subsample",
    "bagging_freq subsample_freq",
    "bagging_seed bagging_fraction_seed",
    "feature_fraction sub_feature colsample_bytree",
    "feature_fraction_bynode colsample_bynode sub_feature_bynode",
    "feature_fraction_seed",
    *("data_sample_strategy", "top_rate", "other_rate"),
    "drop_rate rate_drop",
    *("max_drop", "skip_drop", "xgboost_dart_mode", "uniform_drop", "drop_seed"),
    *("min_data_per_group", "max_cat_threshold", "max_cat_to_onehot", "cat_l2", "cat_smooth"),
    "monotone_constraints mc monotonic_cst monotone_constraint",
    "monotone_constraints_method mc_method monotone_constraining_method",
    "monotone_penalty mc_penalty ms_penalty monotone_splits_penalty",
    "interaction_constraints",
    "feature_contri fc fp feature_contrib feature_penalty",
    "forcedsplits_filename fs forced_splits forced_splits_file forced_splits_filename",
    *("cegb_tradeoff", "cegb_penalty_split"),
    *("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"),
    *("use_quantized_grad", "num_grad_quant_bins", "quant_train_renew_leaf", "stochastic_rounding"),
    "max_bin max_bins",
    *("max_bin_by_feature", "min_data_in_bin", "forcedbins_filename"),
    "bin_construct_sample_cnt subsample_for_bin",
    "data_random_seed data_seed",
    *("use_missing", "zero_as_missing", "feature_pre_filter"),
    "enable_bundle bundle is_enable_bundle",
)
# These say where and how the work is done, or what is logged, and do not define the model.
RUNTIME_SETTINGS = (
    "num_threads n_jobs nthread nthreads num_thread",
    "device_type device",
    *("gpu_platform_id", "gpu_device_id", "gpu_device_id_list", "gpu_use_dp", "num_gpu"),
    *("deterministic", "force_col_wise", "force_row_wise"),
    "tree_learner tree tree_type tree_learner_type",
    "histogram_pool_size hist_pool_size",
    "is_enable_sparse sparse is_sparse enable_sparse",
    "task task_type",
    "verbosity verbose",
    "metric metrics metric_types",
    "metric_freq output_freq",
    "is_provide_training_metric train_metric training_metric is_training_metric",
    *("first_metric_only", "early_stopping_min_delta"),
    *("importance_type", "saved_feature_importance_type"),
)
# LightGBM does not read these, and they concern only logging, so they are ignored.
OBSOLETE = ("silent", "verbose_eval", "eval_metric")
# Maps every name and alias to the setting's main name.
MAIN_NAMES = {
    name: names.split()[0]
    for names in (*APPLIED_BY_FAIR_TRAINING, *APPLIED_BY_LIBRARY, *RUNTIME_SETTINGS)
    for name in names.split()
}


class LightGBM(Library):
    """LightGBM, configured with the settings of an `LGBMClassifier`."""

    keeps_exact_margins = True
    errors = (lightgbm.basic.LightGBMError, ValueError)

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        params = _read_settings(estimator)
        self.rounds = whole_number(params.pop("num_iterations", None), "n_estimators", least=1)
        self.learning_rate = above_zero(params.pop("learning_rate", 0.1), "learning_rate")
        self.drops_trees = _boosting_type(params) == "dart"
        self._class_weight = params.pop("class_weight", None)
        self._is_unbalanced = _is_on(params, "is_unbalance")
        self._scale_pos_weight = above_zero(params.get("scale_pos_weight", 1), "scale_pos_weight")
        if self._is_unbalanced and self._scale_pos_weight != 1:
            raise unsupported_setting(
                "scale_pos_weight with is_unbalance", "LightGBM takes only one"
            )
        # A logit is this many times LightGBM's raw score.
        self._sigmoid = above_zero(params.get("sigmoid", 1), "sigmoid")
        self._starts_at_average = _is_on(params, "boost_from_average", default=True)
        self._categorical = _read_categorical(params.pop("categorical_feature", "auto"))
        self._monotone = params.get("monotone_constraints", ())
        params.pop("importance_type", None)
        if "seed" in params:
            params["seed"] = _read_seed(params["seed"])
        # By default LightGBM times two histogram layouts and keeps the faster, which is not
        # reproducible. `_machine` holds the settings that make every fit quiet and repeatable.
        layout = {} if _is_on(params, "force_col_wise") else {"force_row_wise": True}
        self._machine = {"verbosity": -1, "deterministic": True, "metric": "None", **layout}
        threads = {"num_threads": _read_threads(params.get("num_threads", 0))}
        self._machine |= threads
        self._params = self._machine | params | threads | {"objective": "none", "metric": "None"}

    def plain_fit(self, X: Any, y: NDArray[Any], weights: Floats | None) -> FittedBooster:
        params: dict[str, Any] = {
            name: value
            for name, value in copy.deepcopy(self._estimator.get_params()).items()
            if MAIN_NAMES.get(name) != "categorical_feature"  # This one is passed to `fit`.
        }
        params |= {name: self._params[name] for name in self._machine}
        estimator = lightgbm.LGBMClassifier(**params)
        self._check_monotone_constraints(X)
        # Validate class_weight first. For an unknown class, LightGBM raises a bare KeyError.
        self._given_class_weights(y)
        estimator.fit(X, y, sample_weight=weights, categorical_feature=self._categorical_in(X))
        booster = estimator.booster_
        margins = self._sigmoid * self.predict(booster, X)
        return FittedBooster(booster, booster.current_iteration(), margins)

    def class_weights(self, y: NDArray[Any], is_second_class: NDArray[np.bool_]) -> Floats:
        if self._is_unbalanced:
            counts = np.bincount(is_second_class)
            balancing = counts.max() / counts
        else:
            balancing = np.array([1, self._scale_pos_weight])
        weights: Floats = self._given_class_weights(y) * balancing
        return weights

    def initial_margin(
        self, y: NDArray[Any], is_second_class: NDArray[np.bool_], weights: Floats
    ) -> float | None:
        if not self._starts_at_average:
            return 0.0
        if not self._is_unbalanced and self._scale_pos_weight == 1:
            return None
        # LightGBM starts from an average that ignores is_unbalance and scale_pos_weight.
        weights = weights * self._given_class_weights(y)[is_second_class.astype(int)]
        return float(logit(np.average(is_second_class, weights=weights)))

    def dataset(self, X: Any, is_second_class: NDArray[np.bool_], weights: Floats) -> Any:
        """Return the binned rows, and X itself, which DART needs to predict its final margins."""
        self._check_monotone_constraints(X)
        options = {"categorical_feature": self._categorical_in(X), "params": self._params}
        return lightgbm.Dataset(X, is_second_class.astype(np.float32), **options), X

    def start(self, dataset: Any, margin: float, learning_rate: float) -> Ensemble:
        binned, X = dataset
        booster = lightgbm.Booster(self._params | {"learning_rate": learning_rate}, binned)
        if self.drops_trees:
            return DartEnsemble(booster, margin, self._sigmoid, X)
        return LightGBMEnsemble(booster, margin, self._sigmoid)

    def membership_margins(self, X: Any, codes: Indices, weights: Floats) -> NDArray[Any]:
        """Predict each row's subgroup from its features, as logits shaped (row, subgroup)."""
        params = self._machine | {
            "objective": "multiclass",
            "num_class": int(codes.max()) + 1,
            "learning_rate": library.MEMBERSHIP_RATE,
            "num_leaves": library.MEMBERSHIP_LEAVES,
            "min_data_in_leaf": library.MEMBERSHIP_LEAF_ROWS,
            "lambda_l2": 1.0,
            "max_delta_step": 3.0,
            "max_bin": 63,
            "feature_pre_filter": False,
        }
        rows = lightgbm.Dataset(
            X, codes, weight=weights, categorical_feature=self._categorical, params=params
        )
        booster = lightgbm.Booster(params, rows)
        for _ in range(library.MEMBERSHIP_ROUNDS):
            booster.update()
        return np.log(_training_output(booster) + 1e-300)

    def with_cutoff(self, booster: Any, cutoff: float) -> Any:
        text = _with_intercept(booster.model_to_string(), -cutoff / self._sigmoid)
        return lightgbm.Booster(model_str=text)

    def predict(self, booster: Any, X: Any) -> Floats:
        threads = self._machine["num_threads"]
        margins: Floats = booster.predict(X, raw_score=True, num_threads=threads)
        return margins

    def _given_class_weights(self, y: NDArray[Any]) -> Floats:
        """Return the two classes' weights under the `class_weight` setting alone."""
        weights: Floats = compute_class_weight(self._class_weight, classes=np.unique(y), y=y)
        return weights

    def _check_monotone_constraints(self, X: Any) -> None:
        """Refuse constraints of the wrong length, or on a categorical column.

        For a constraint on a categorical column, LightGBM would terminate the whole process.
        """
        signs = re.findall(r"-?\d+(?:\.\d*)?", ",".join(map(str, np.ravel(self._monotone))))
        if not signs:
            return
        columns = list(X.columns if isinstance(X, pd.DataFrame) else range(X.shape[1]))
        if len(signs) != len(columns):
            raise FairsectError(
                f"monotone_constraints has a length of {len(signs)}, and X a width of "
                f"{len(columns)}.",
                "give 1, -1 or 0 for each column, in order.",
            )
        if self._categorical == "auto":
            categorical = _unordered_categories(X)
        else:
            categorical = _column_names(self._categorical, columns)
        for column, sign in zip(columns, signs, strict=True):
            if float(sign) and column in categorical:
                raise FairsectError(
                    f"the categorical column {column!r} cannot have a monotone constraint.",
                    "give it 0 in monotone_constraints, or make it a column of numbers.",
                )

    def _categorical_in(self, X: Any) -> Any:
        """Return `categorical_feature`, after checking that it agrees with a frame's dtypes."""
        if self._categorical != "auto" and isinstance(X, pd.DataFrame):
            by_dtype = _unordered_categories(X)
            if by_dtype and by_dtype != _column_names(self._categorical, X.columns):
                raise unsupported_setting(
                    "a categorical_feature that differs from X's columns of type category",
                    "LightGBM would go by the types alone",
                )
        return self._categorical


class LightGBMEnsemble(Ensemble):
    """A LightGBM booster that is being trained on custom gradients.

    A margin is `sigmoid` × LightGBM's raw score, plus the initial margin `start`.
    """

    def __init__(self, booster: lightgbm.Booster, start: float, sigmoid: float) -> None:
        self._booster, self._start, self._sigmoid = booster, start, sigmoid
        # The initial raw score, until it has been added to the leaves of the first tree.
        self._intercept = start / sigmoid
        # With custom gradients, LightGBM fails if there is no feature that it can split on.
        rows = booster.train_set
        self._can_split = any(map(rows.feature_num_bin, range(rows.num_feature())))

    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        if self._can_split:
            in_raw_scores = self._sigmoid * gradient, self._sigmoid**2 * hessian
            self._booster.update(fobj=lambda *_: in_raw_scores)

    def margins(self, *, finished: bool) -> Floats:
        return self._sigmoid * _training_output(self._booster) + self._start

    @property
    def size(self) -> int:
        return self._booster.current_iteration()

    def export(self, size: int) -> Any:
        booster = self._booster
        if size == 0:
            # The intercept needs a tree to hold it, so a tree of one leaf is grown and set to 0.
            booster = lightgbm.Booster(booster.params | {"objective": "binary"}, booster.train_set)
            booster.update()
            booster.set_leaf_output(0, 0, 0.0)
        text = _with_intercept(booster.model_to_string(num_iteration=size), self._intercept)
        objective = f"\nobjective=binary sigmoid:{self._sigmoid:.17g}\nfeature_names="
        text = re.sub(r"(?m)^objective=.*\n", "", text, count=1)
        text = text.replace("\nfeature_names=", objective, 1)
        text = text.replace("[objective: custom]", "[objective: binary]", 1)
        return lightgbm.Booster(model_str=text)


class DartEnsemble(LightGBMEnsemble):
    """A LightGBM booster with dropout (DART).

    Reading the training scores has a side effect: LightGBM draws the next round's dropped trees and
    negates them. So the final margins are predicted from X, which leaves the booster unchanged.
    """

    def __init__(self, booster: lightgbm.Booster, start: float, sigmoid: float, X: Any) -> None:
        super().__init__(booster, start, sigmoid)
        self._X = X

    def grow(self, gradient: NDArray[Any], hessian: NDArray[Any]) -> None:
        super().grow(gradient, hessian)
        if self._intercept and self.size:
            # As in LightGBM's own fit, the intercept is dropped and rescaled with the first tree.
            for leaf in range(self._booster.dump_model()["tree_info"][0]["num_leaves"]):
                value = self._booster.get_leaf_output(0, leaf) + self._intercept
                self._booster.set_leaf_output(0, leaf, value)
            self._intercept = 0.0

    def margins(self, *, finished: bool) -> Floats:
        if self.size == 0:
            return np.full(self._booster.train_set.num_data(), self._start)
        if not finished:
            return super().margins(finished=False)
        threads = self._booster.params["num_threads"]
        scores = self._booster.predict(self._X, raw_score=True, num_threads=threads)
        return self._sigmoid * np.asarray(scores, np.float64)


def _read_settings(estimator: Any) -> dict[str, Any]:
    """Return the settings that would take effect, under their main names.

    Raises:
        FairsectError: A setting is unknown, or an alias would silently override its value.
    """
    defaults = lightgbm.LGBMClassifier().get_params()
    params = {name: value for name, value in estimator.get_params().items() if value is not None}
    settings: dict[str, Any] = {}
    winning_alias: dict[str, str] = {}
    for name in sorted(params, key=_precedence):
        main, value = MAIN_NAMES.get(name), params[name]
        if main is None:
            is_default = name in defaults and str(value) == str(defaults[name])
            if not is_default and name not in OBSOLETE:
                raise unknown_setting(name, "LightGBM")
        elif main not in settings:
            settings[main], winning_alias[main] = value, name
        elif name not in defaults and str(value) != str(settings[main]) and _affects_model(main):
            raise FairsectError(
                f"the estimator has {name}={value!r}, which LightGBM ignores in favour of "
                f"{winning_alias[main]}={settings[main]!r}.",
                f"leave {name} out, and give the value that you want as {winning_alias[main]}.",
            )
    _check_settings(settings)
    return settings


def _is_on(settings: dict[str, Any], name: str, *, default: bool = False) -> bool:
    """Read a Boolean setting as LightGBM does, by its text, so that the string 'false' is false."""
    text = str(settings.get(name, default)).lower()
    if text not in ("true", "+", "false", "-"):
        raise unsupported_setting(f"{name}={settings[name]!r}", "LightGBM takes only true or false")
    return text in ("true", "+")


def _boosting_type(params: dict[str, Any]) -> str:
    """Return the kind of boosting, such as "gbdt" or "dart"."""
    return str(params.get("boosting", "gbdt")).lower()


def _read_categorical(columns: Any) -> Any:
    """Parse `categorical_feature` into either "auto" or a list of column positions or names."""
    if not isinstance(columns, str):
        return np.atleast_1d(np.array(columns, object)).tolist()
    if columns == "auto":
        return columns
    names = columns.removeprefix("name:").split(",")
    return [int(name) if name.strip().isdigit() else name for name in names if name]


def _read_seed(seed: Any) -> Any:
    """Return the seed. From a generator, draw it as LightGBM would, but on a copy."""
    if isinstance(seed, np.random.RandomState):
        return copy.deepcopy(seed).randint(np.iinfo(np.int32).max)
    if isinstance(seed, np.random.Generator):
        return int(copy.deepcopy(seed).integers(np.iinfo(np.int32).max))
    return seed


def _read_threads(n_jobs: Any) -> int:
    """Convert `n_jobs` to `num_threads`. As in joblib, −2 means all the cores but one.

    0 and −1 are passed on, because LightGBM takes both to mean all the cores.
    """
    threads = int(n_jobs)
    return max((os.cpu_count() or 1) + 1 + threads, 1) if threads < -1 else threads


def _check_settings(params: dict[str, Any]) -> None:
    """Raise an error for a known setting whose value fair training cannot obey."""

    def number(name: str, default: float) -> float:
        return checked_number(params.get(name, default), math.isfinite, name, "that is finite")

    if (objective := params.get("objective", "binary")) != "binary":
        raise unsupported_objective(objective, "binary")
    if number("num_class", 1) != 1:
        raise unsupported_setting(
            f"num_class={params['num_class']}", "a binary booster has one output"
        )
    if _boosting_type(params) in ("rf", "random_forest"):
        raise unsupported_setting("boosting_type='rf'", library.NOT_BOOSTED_TREES)
    if number("early_stopping_round", 0) > 0:
        raise unsupported_setting("early stopping", library.NO_EARLY_STOPPING)
    for name in ("pos_bagging_fraction", "neg_bagging_fraction"):
        if number(name, 1) != 1:
            raise unsupported_setting(
                name, "LightGBM samples by class only under its own objective, not a fair one"
            )
    has_intercept = _is_on(params, "boost_from_average", default=True)
    if _boosting_type(params) == "dart" and _is_on(params, "linear_tree") and has_intercept:
        raise unsupported_setting(
            "linear_tree with dart", "fair training cannot add the intercept to a linear tree"
        )


def _precedence(name: str) -> tuple[bool, bool, int, str]:
    """Return a sort key that puts first the alias that LightGBM would obey.

    The main name wins, and then the shortest alias. The constructor's `objective` and
    `n_estimators` are the exceptions: any other alias overrides them.
    """
    return name in ("objective", "n_estimators"), name != MAIN_NAMES.get(name), len(name), name


def _affects_model(main: str) -> bool:
    return all(names.split()[0] != main for names in RUNTIME_SETTINGS)


def _column_names(named_or_numbered: Iterable[Any], columns: Iterable[Any]) -> set[Any]:
    """Return the names of columns that were given by name or by position."""
    by_position = dict(enumerate(columns))
    return {by_position.get(column, column) for column in named_or_numbered}


def _unordered_categories(X: Any) -> set[Any]:
    """Return the columns that LightGBM treats as categorical because of their dtype."""
    if not isinstance(X, pd.DataFrame):
        return set()
    return {name for name, kind in X.select_dtypes("category").dtypes.items() if not kind.ordered}


def _with_intercept(model: str, intercept: float) -> str:
    """Add a constant to every prediction of a model that is saved as text.

    As in LightGBM's own fits, the constant is added to the values of the first tree. The header's
    `tree_sizes`, which gives each tree's length in bytes, is then wrong, and so is removed.
    """

    def shifted(line: re.Match[str]) -> str:
        return line[1] + " ".join(repr(float(value) + intercept) for value in line[2].split())

    head, rest = model.split("\nTree=0\n", 1)
    first, rest = rest.split("\n\n", 1)
    first = re.sub(r"(?m)^((?:leaf_value|internal_value|leaf_const)=)(.*)", shifted, first)
    head = re.sub(r"(?m)^tree_sizes=.*\n", "", head)
    return f"{head}\nTree=0\n{first}\n\n{rest}"


def _training_output(booster: lightgbm.Booster) -> Floats:
    """Return the booster's cached output for its training rows, without predicting them again.

    LightGBM exposes that cache only to evaluation metrics, so a dummy metric captures it.
    """
    captured = []

    def capture(output: Floats, _: object) -> tuple[str, float, bool]:
        captured.append(output)
        return "", 0.0, False

    booster.eval_train(capture)
    return captured[0]
