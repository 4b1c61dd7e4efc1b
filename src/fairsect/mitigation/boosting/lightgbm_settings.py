"""Read an `LGBMClassifier`'s settings as LightGBM itself would, and refuse unsupported ones.

LightGBM accepts many aliases for one setting, and values written as text. This module resolves
both. The tables below are an allow-list: a setting that is not listed is refused, because fair
training might silently ignore it.
"""

import copy
import math
import os
from typing import Any

import lightgbm
import numpy as np

from fairsect._core.errors import FairsectError
from fairsect.meta.part import checked_number
from fairsect.mitigation.boosting import library
from fairsect.mitigation.boosting.library import (
    unknown_setting,
    unsupported_objective,
    unsupported_setting,
)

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


def read_settings(estimator: Any) -> dict[str, Any]:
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


def is_on(settings: dict[str, Any], name: str, *, default: bool = False) -> bool:
    """Read a Boolean setting as LightGBM does, by its text, so that the string 'false' is false."""
    text = str(settings.get(name, default)).lower()
    if text not in ("true", "+", "false", "-"):
        raise unsupported_setting(f"{name}={settings[name]!r}", "LightGBM takes only true or false")
    return text in ("true", "+")


def boosting_type(params: dict[str, Any]) -> str:
    """Return the kind of boosting, such as "gbdt" or "dart"."""
    return str(params.get("boosting", "gbdt")).lower()


def read_categorical(columns: Any) -> Any:
    """Parse `categorical_feature` into either "auto" or a list of column positions or names."""
    if not isinstance(columns, str):
        return np.atleast_1d(np.array(columns, object)).tolist()
    if columns == "auto":
        return columns
    names = columns.removeprefix("name:").split(",")
    return [int(name) if name.strip().isdigit() else name for name in names if name]


def read_seed(seed: Any) -> Any:
    """Return the seed. From a generator, draw it as LightGBM would, but on a copy."""
    if isinstance(seed, np.random.RandomState):
        return copy.deepcopy(seed).randint(np.iinfo(np.int32).max)
    if isinstance(seed, np.random.Generator):
        return int(copy.deepcopy(seed).integers(np.iinfo(np.int32).max))
    return seed


def read_threads(n_jobs: Any) -> int:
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
    if boosting_type(params) in ("rf", "random_forest"):
        raise unsupported_setting("boosting_type='rf'", library.NOT_BOOSTED_TREES)
    if number("early_stopping_round", 0) > 0:
        raise unsupported_setting("early stopping", library.NO_EARLY_STOPPING)
    for name in ("pos_bagging_fraction", "neg_bagging_fraction"):
        if number(name, 1) != 1:
            raise unsupported_setting(
                name, "LightGBM samples by class only under its own objective, not a fair one"
            )
    has_intercept = is_on(params, "boost_from_average", default=True)
    if boosting_type(params) == "dart" and is_on(params, "linear_tree") and has_intercept:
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
