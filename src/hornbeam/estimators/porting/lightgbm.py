"""LightGBM's settings, in its scikit-learn estimators and in `lightgbm.train`."""

from __future__ import annotations

import math
from typing import Any

from hornbeam.estimators.porting import values as v
from hornbeam.estimators.porting.table import (
    RANKING,
    Library,
    NoEquivalentError,
    Parameters,
    Role,
    Setting,
    Source,
    argument,
    ignored,
    merged_names,
    unsupported,
)

_START = "LightGBM leaves this weight out of its starting score, so the first rounds differ."
_LOSS_METRICS = {
    "quantile": "quantile",
    "huber": "huber",
    "poisson": "poisson",
    "gamma": "gamma | gamma_deviance",
    "tweedie": "tweedie",
}


def _stops_early(source: Source) -> bool:
    return source["early_stopping_round"] > 0


def _metrics(value: Any, source: Source) -> Any:
    names = [name for name in v.listed(value) if name not in ("None", "na", "null", "custom")]
    return v.metrics(names, source, _stops_early(source))


def _places(value: Any, source: Source) -> int | Parameters:
    if source.loss != RANKING or not _stops_early(source):
        return Parameters()
    if len(places := v.listed(value)) > 1:
        raise NoEquivalentError("The fit stops on NDCG at one number of places. Keep one.")
    return int(places[0])


def _alpha(value: Any, source: Source) -> Any:
    if source.loss == "huber" and value != 0.9:
        raise NoEquivalentError(v.HUBER_THRESHOLD)
    return v.only_with("quantile")(value, source)


def _categories(value: Any, source: Source) -> Any:
    if not isinstance(value, str):
        return list(value) or Parameters()
    if value.startswith("name:"):
        return v.listed(value.removeprefix("name:"))
    return Parameters() if value in ("auto", "") else list(map(v.column, v.listed(value)))


def _balanced(value: Any, source: Source) -> Any:
    return "balanced" if value and not source.has_tree_per_class else Parameters()


def _hessian_factor(source: Source) -> float:
    if source.loss == "poisson":
        return math.exp(source["poisson_max_delta_step"])
    count = source.n_classes if source.has_tree_per_class else None
    return count / (count - 1) if count else 1


_SETTINGS = (
    Setting("objective | objective_type app application loss", "loss", None, v.loss, v.LOSS_NAMES),
    Setting(
        "num_iterations n_estimators num_boost_round | num_iteration n_iter num_tree num_trees "
        "num_round num_rounds nrounds max_iter",
        "n_estimators",
        100,
    ),
    Setting("learning_rate | shrinkage_rate eta", "learning_rate", 0.1),
    Setting("num_leaves | num_leaf max_leaves max_leaf max_leaf_nodes", "max_leaf_nodes", 31),
    Setting("max_depth", "max_depth", -1, v.limit, "For no limit, use None instead of −1."),
    Setting(
        "min_data_in_leaf min_child_samples | min_data_per_leaf min_data min_samples_leaf",
        "min_samples_leaf",
        20,
        lambda count, _: max(count, 1),
        "Hornbeam counts the rows exactly, whereas LightGBM estimates the count from Hessians.",
    ),
    Setting(
        "min_sum_hessian_in_leaf min_child_weight | min_sum_hessian_per_leaf min_sum_hessian "
        "min_hessian",
        "min_child_weight",
        1e-3,
    ),
    Setting("lambda_l2 reg_lambda | lambda l2_regularization", "l2_regularization", 0),
    Setting("lambda_l1 reg_alpha | l1_regularization", "l1_regularization", 0),
    Setting("min_gain_to_split min_split_gain", "min_split_gain", 0, v.halved, v.HALVE),
    Setting(
        "bagging_fraction subsample | sub_row bagging",
        "subsample",
        1,
        lambda value, source: v.fraction(value if source["bagging_freq"] > 0 else 1, source),
        "LightGBM ignores it unless `bagging_freq` is above 0.",
    ),
    Setting(
        "bagging_freq subsample_freq",
        "subsample",
        0,
        v.read_elsewhere,
        "There is no frequency: rows are sampled in every round.",
    ),
    Setting(
        "feature_fraction colsample_bytree | sub_feature",
        "max_features_per_tree",
        1,
        v.fraction,
        v.AS_FLOAT,
    ),
    Setting(
        "feature_fraction_bynode | sub_feature_bynode colsample_bynode",
        "max_features",
        1,
        v.fraction,
        v.AS_FLOAT,
    ),
    Setting("max_bin | max_bins", "max_bins", 255),
    Setting(
        "extra_trees | extra_tree",
        "splitter",
        False,
        lambda is_random, _: "random" if is_random else Parameters(),
        'Set it to `"random"`.',
    ),
    Setting("class_weight", "class_weight"),
    Setting(
        "scale_pos_weight", "class_weight", 1, v.positive_weight, f"Write `{{1: weight}}`. {_START}"
    ),
    Setting(
        "is_unbalance | unbalance unbalanced_sets",
        "class_weight",
        False,
        _balanced,
        'Write `"balanced"`. The weights have the same ratio as in LightGBM, and a mean of 1. '
        + _START,
    ),
    Setting(
        "categorical_feature | cat_feature categorical_column cat_column categorical_features",
        "categorical_features",
        None,
        _categories,
        "It is needed only for numeric columns.",
    ),
    Setting(
        "monotone_constraints | mc monotone_constraint monotonic_cst",
        "monotonic_cst",
        None,
        v.monotone,
        "Pass a list or a dict.",
    ),
    Setting(
        "interaction_constraints",
        "interaction_cst",
        None,
        v.interactions,
        "Pass lists. Columns that are in no list are still used, and may interact with each other.",
    ),
    Setting("alpha", "alpha", 0.9, _alpha, "It is the quantile."),
    Setting("tweedie_variance_power", "power", 1.5, v.only_with("tweedie")),
    Setting("lambdarank_truncation_level", "ndcg_at", None, v.ranking_only),
    Setting(
        "eval_at | ndcg_eval_at ndcg_at map_eval_at map_at",
        "ndcg_at",
        None,
        _places,
        "It is one number, which is also the truncation level.",
    ),
    Setting(
        "early_stopping_round early_stopping_rounds | early_stopping n_iter_no_change",
        "n_iter_no_change",
        0,
        v.limit,
    ),
    Setting(
        "metric eval_metric | metrics metric_types",
        "eval_metric",
        None,
        _metrics,
        "Of several metrics, only the first can stop the fit, as with `first_metric_only=True`.",
    ),
    Setting("seed random_state | random_seed", "random_state", None, v.seed),
    Setting("num_threads n_jobs | num_thread nthread nthreads", "n_jobs", None, v.threads),
    Setting("verbosity verbose", "verbose", None, v.silence, "For silence, use 0 instead of −1."),
    Setting("device_type device", "device", None, v.device, v.AS_CUDA),
    argument("eval_set eval_X eval_y | valid_sets", "X_val y_val", v.ONE_VALIDATION_SET),
    argument("eval_sample_weight", "sample_weight_val"),
    argument("init_score", "offset", v.OFFSET),
    argument("eval_init_score", "offset_val"),
    argument("group | group_column group_id query_column query query_id", "groups", v.QUERY_IDS),
    argument("eval_group", "groups_val"),
    argument("init_model | input_model model_input model_in", "warm_start", v.OWN_MODEL_ONLY),
    # As a parameter, the same name is an alias of `num_iterations`.
    argument("num_iteration | num_iteration_predict", "n_rounds"),
    argument(
        "raw_score | predict_raw_score is_predict_raw_score predict_rawscore",
        "decision_function",
        v.RAW,
    ),
    argument("pred_contrib | predict_contrib is_predict_contrib contrib", "explain"),
    argument("pred_leaf | predict_leaf_index is_predict_leaf_index leaf_index", "apply"),
    *ignored("num_class | num_classes", note="The classes are read from `y`."),
    Setting(
        "poisson_max_delta_step",
        default=0.7,
        note="It only scales the Hessians, which other parameters can match.",
        role=Role.IGNORED,
    ),
    *ignored(
        *("importance_type", "first_metric_only", "deterministic", "feature_pre_filter"),
        *("force_col_wise", "force_row_wise", "min_data_in_bin", "use_quantized_grad"),
        *("feature_name", "eval_names", "validate_features", "feature_fraction_seed"),
        "bagging_seed | bagging_fraction_seed",
        "bin_construct_sample_cnt subsample_for_bin",
        "monotone_constraints_method | monotone_constraining_method mc_method",
        "tree_learner | tree tree_type tree_learner_type",
        *("| extra_seed", "| drop_seed", "| objective_seed", "| data_random_seed data_seed"),
        *("| num_grad_quant_bins", "| quant_train_renew_leaf", "| stochastic_rounding"),
        *("| drop_rate rate_drop", "| max_drop", "| skip_drop", "| xgboost_dart_mode"),
        *("| uniform_drop", "| top_rate", "| other_rate", "| linear_lambda", "| fair_c"),
        *("| cegb_tradeoff", "| refit_decay_rate", "| auc_mu_weights", "| top_k topk"),
        *("| gpu_platform_id", "| gpu_device_id", "| gpu_device_id_list", "| gpu_use_dp"),
        *("| num_gpu", "| time_out", "| num_machines num_machine", "| machines workers nodes"),
        *("| local_listen_port local_port port", "| pre_partition is_pre_partition"),
        "| machine_list_filename machine_list_file machine_list mlist",
        *("| histogram_pool_size hist_pool_size", "| enable_bundle is_enable_bundle bundle"),
        "| is_enable_sparse is_sparse enable_sparse sparse",
        *("| metric_freq output_freq", "| snapshot_freq save_period", "| silent"),
        "| is_provide_training_metric training_metric is_training_metric train_metric",
        *("| saved_feature_importance_type", "| predict_disable_shape_check"),
        *("| pred_early_stop", "| pred_early_stop_freq", "| pred_early_stop_margin"),
        # These are for its command line and its files.
        *("| config config_file", "| task task_type", "| header has_header"),
        "| data train train_data train_data_file data_filename",
        "| valid test valid_data valid_data_file test_data test_data_file valid_filenames",
        "| output_model model_output model_out",
        "| output_result predict_result prediction_result predict_name prediction_name pred_name "
        "name_pred",
        *("| convert_model convert_model_file", "| convert_model_language", "| label_column label"),
        "| save_binary is_save_binary is_save_binary_file",
        "| two_round two_round_loading use_two_round_loading",
        *("| precise_float_parser", "| parser_config_file"),
    ),
    unsupported(
        "early_stopping_min_delta", 0, note="`tol` is similar, but is a fraction of the first loss."
    ),
    unsupported("boosting boosting_type | boost", "gbdt", "gbrt"),
    unsupported("data_sample_strategy", "bagging"),
    unsupported("linear_tree | linear_trees", False),
    unsupported("path_smooth", 0),
    unsupported("max_delta_step | max_tree_output max_leaf_output", 0),
    unsupported("cat_smooth", 10),
    unsupported("cat_l2", 10),
    unsupported("max_cat_threshold", 32),
    unsupported("max_cat_to_onehot", 4),
    unsupported("min_data_per_group", 100),
    unsupported("pos_bagging_fraction | pos_sub_row pos_subsample pos_bagging", 1),
    unsupported("neg_bagging_fraction | neg_sub_row neg_subsample neg_bagging", 1),
    unsupported("bagging_by_query", False),
    unsupported("monotone_penalty | monotone_splits_penalty ms_penalty mc_penalty", 0),
    unsupported("feature_contri | feature_contrib fc fp feature_penalty"),
    unsupported(
        "forcedsplits_filename | fs forced_splits_filename forced_splits_file forced_splits"
    ),
    unsupported("forcedbins_filename"),
    unsupported("max_bin_by_feature"),
    unsupported("cegb_penalty_split", 0),
    unsupported("cegb_penalty_feature_lazy"),
    unsupported("cegb_penalty_feature_coupled"),
    unsupported("use_missing", True),
    unsupported("zero_as_missing", False),
    unsupported("boost_from_average", True),
    unsupported("sigmoid", 1),
    unsupported("reg_sqrt", False),
    unsupported("label_gain"),
    unsupported("lambdarank_norm", True),
    unsupported("lambdarank_position_bias_regularization", 0),
    unsupported("multi_error_top_k", 1),
    unsupported("start_iteration | start_iteration_predict", 0),
    unsupported("| weight_column weight"),
    unsupported("| ignore_column ignore_feature blacklist"),
)

LIGHTGBM = Library(
    "LightGBM",
    "lightgbm",
    _SETTINGS,
    objectives={
        "squared_error": "regression | regression_l2 l2 mean_squared_error mse l2_root "
        "root_mean_squared_error rmse",
        "absolute_error": "regression_l1 | l1 mean_absolute_error mae",
        "quantile": "quantile",
        "poisson": "poisson",
        "gamma": "gamma",
        "tweedie": "tweedie",
        "log_loss": "binary multiclass | softmax",
        RANKING: "lambdarank",
    },
    similar={
        "huber": "huber",
        RANKING: "rank_xendcg | xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
    },
    multiclass=("multiclass", "softmax"),
    metrics={
        "auc": "auc",
        "average_precision": "average_precision",
        "accuracy": "binary_error multi_error",
        "log_loss": "binary_logloss multi_logloss | binary multiclass softmax",
        "rmse": "rmse l2 | mse mean_squared_error regression regression_l2 l2_root "
        "root_mean_squared_error",
        "mae": "l1 | mae mean_absolute_error regression_l1",
        "mape": "mape | mean_absolute_percentage_error",
        "r2": "r2",
        "ndcg": "ndcg | lambdarank rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart",
        "loss": merged_names(_LOSS_METRICS),
    },
    loss_metrics=_LOSS_METRICS,
    baseline=lambda source: v.baseline(source, _stops_early(source), ndcg_at=30),
    hessian_factor=_hessian_factor,
)
