"""An `LGBMClassifier`'s settings, read as LightGBM reads them. Any not listed are refused."""

from typing import Any

import lightgbm

from fairsect._core.errors import FairsectError
from fairsect.mitigation.boosting.library import refuse_setting, refuse_unchecked

# Each entry is a setting's main name and then its aliases.
# These act through the objective or the training loop, so fair training applies them itself.
APPLIED_HERE = (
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
PASSED_ON = (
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
OF_THE_RUN = (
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
# Older code has these, which LightGBM does not read. They are about logs, not the model.
OBSOLETE = ("silent", "verbose_eval", "eval_metric")
MAIN_NAMES = {
    name: names.split()[0]
    for names in (*APPLIED_HERE, *PASSED_ON, *OF_THE_RUN)
    for name in names.split()
}


def read_settings(estimator: Any) -> dict[str, Any]:
    """The settings that take effect, under their main names."""
    defaults = lightgbm.LGBMClassifier().get_params()
    given = {name: value for name, value in estimator.get_params().items() if value is not None}
    settings: dict[str, Any] = {}
    taken_from: dict[str, str] = {}
    for name in sorted(given, key=_precedence):
        main, value = MAIN_NAMES.get(name), given[name]
        if main is None:
            is_default = name in defaults and str(value) == str(defaults[name])
            if not is_default and name not in OBSOLETE:
                raise refuse_unchecked(name, "LightGBM")
        elif main not in settings:
            settings[main], taken_from[main] = value, name
        elif name not in defaults and str(value) != str(settings[main]) and _defines_model(main):
            raise FairsectError(
                f"the estimator has {name}={value!r}, which LightGBM ignores in favour of "
                f"{taken_from[main]}={settings[main]!r}.",
                f"leave {name} out, and give the value that you want as {taken_from[main]}.",
            )
    return settings


def is_on(settings: dict[str, Any], name: str, *, default: bool = False) -> bool:
    """LightGBM reads each value as text, so 'false' is false."""
    text = str(settings.get(name, default)).lower()
    if text not in ("true", "+", "false", "-"):
        raise refuse_setting(f"{name}={settings[name]!r}", "LightGBM takes only true or false")
    return text in ("true", "+")


def _precedence(name: str) -> tuple[bool, bool, int, str]:
    """The main name wins, and then the shortest alias. Any keyword beats these two arguments."""
    return name in ("objective", "n_estimators"), name != MAIN_NAMES.get(name), len(name), name


def _defines_model(main: str) -> bool:
    return all(names.split()[0] != main for names in OF_THE_RUN)
