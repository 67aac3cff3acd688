"""CatBoost's settings, in its estimators and in `catboost.train`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hornbeam.estimators.porting import values as v
from hornbeam.estimators.porting.table import (
    RANKING,
    Library,
    NoEquivalentError,
    Parameters,
    Setting,
    Source,
    argument,
    ignored,
    merged_names,
    unsupported,
)

_LOSS_OPTIONS = {("quantile", "alpha"): "alpha", ("tweedie", "variance_power"): "power"}
_LOSS_METRICS = {
    "quantile": "Quantile | MultiQuantile",
    "huber": "Huber",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
}


def _loss(value: Any, source: Source) -> Parameters:
    """Options follow the name, as in `MultiQuantile:alpha=0.1,0.9`."""
    loss = v.loss(value, source)
    found = Parameters(loss=loss) if loss else Parameters()
    if loss == "quantile":
        found["alpha"] = 0.5
    for option in filter(None, value.partition(":")[2].split(";")):
        name, _, text = option.partition("=")
        if (source.loss, name) not in _LOSS_OPTIONS:
            is_huber = loss == "huber"
            raise NoEquivalentError(v.HUBER_THRESHOLD if is_huber else f"Leave out `{option}`.")
        numbers = [float(item) for item in v.listed(text)]
        found[_LOSS_OPTIONS[source.loss, name]] = numbers[0] if len(numbers) == 1 else numbers
    return found


def _learning_rate(value: Any, source: Source) -> Any:
    """CatBoost chooses one for the table, and keeps it in 32 bits."""
    chosen = getattr(source.estimator, "learning_rate_", None)
    return float(f"{chosen:.7g}") if chosen and "learning_rate" not in source.given else value


def _is_symmetric(value: Any, source: Source) -> bool:
    return value == "SymmetricTree" and not v.monotone(source["monotone_constraints"] or (), source)


def _subsample(value: Any, source: Source) -> Any:
    is_default = value in ("Bernoulli", "Poisson") and "subsample" not in source.given
    return 0.66 if is_default else Parameters()


def _class_weights(value: Any, source: Source) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    labels = v.labels_of(source.estimator) or source.given.get("class_names", range(len(value)))
    return dict(zip(labels, value, strict=True))


def _balanced(value: Any, source: Source) -> Any:
    if value not in ("Balanced", "None"):
        raise NoEquivalentError("Pass the weights as a dict in `class_weight`.")
    return "balanced" if value == "Balanced" else Parameters()


def _patience(source: Source) -> int | None:
    return source["early_stopping_rounds"] or (20 if source["od_type"] == "Iter" else None)


def _metrics(value: Any, source: Source) -> Any:
    deciding, reported = source["eval_metric"], source["custom_metric"] or []
    reported = [reported] if isinstance(reported, str) else list(reported)
    return v.metrics([deciding or "loss", *reported], source, bool(_patience(source)))


def _baseline(source: Source) -> dict[str, Any]:
    stopping = {"n_iter_no_change": patience, "tol": 0.0} if (patience := _patience(source)) else {}
    return {"category_statistics": True} | stopping


_SETTINGS = (
    Setting("loss_function | objective", "loss", None, _loss, v.LOSS_NAMES),
    Setting("iterations | n_estimators num_boost_round num_trees", "n_estimators", 1000),
    Setting("learning_rate | eta", "learning_rate", 0.03, _learning_rate),
    Setting("depth | max_depth", "max_depth", 6),
    Setting(
        "grow_policy",
        "symmetric_trees",
        "SymmetricTree",
        _is_symmetric,
        'True matches `"SymmetricTree"`, and False matches `"Depthwise"`.',
    ),
    Setting(
        "max_leaves | num_leaves",
        "max_leaf_nodes",
        31,
        lambda count, source: count if source["grow_policy"] == "Lossguide" else Parameters(),
        'Trees grow as with `"Lossguide"`. Also set `max_depth=6`, which CatBoost still applies.',
    ),
    Setting(
        "min_data_in_leaf | min_child_samples",
        "min_samples_leaf",
        1,
        lambda count, source: 1 if source["grow_policy"] == "SymmetricTree" else max(count, 1),
        "CatBoost applies the minimum to the node being split, and Hornbeam to each child. "
        "CatBoost's symmetric trees ignore it.",
    ),
    Setting("l2_leaf_reg | reg_lambda", "l2_regularization", 3),
    Setting("subsample", "subsample", None, v.fraction),
    Setting(
        "bootstrap_type",
        "subsample",
        None,
        _subsample,
        'All rows are equally likely to be sampled, as with `"Bernoulli"`.',
    ),
    Setting("rsm | colsample_bylevel", "max_features", 1, v.fraction, v.AS_FLOAT),
    Setting(
        "border_count | max_bin",
        "max_bins",
        254,
        lambda count, _: count + 1,
        "Add 1 to your value.",
    ),
    Setting(
        "cat_features",
        "categorical_features",
        None,
        lambda columns, _: list(columns),
        "It is needed only for numeric columns. `category_statistics=True` encodes categories "
        "much as CatBoost does.",
    ),
    Setting(
        "text_features",
        "text_features",
        None,
        lambda columns, _: list(columns),
        "Free text is detected automatically unless `n_estimators` is an integer.",
    ),
    Setting("class_weights", "class_weight", None, _class_weights, "Pass a dict by label."),
    Setting(
        "auto_class_weights",
        "class_weight",
        None,
        _balanced,
        '`"balanced"` matches `"Balanced"`.',
    ),
    Setting("scale_pos_weight", "class_weight", 1, v.positive_weight, "Write `{1: weight}`."),
    Setting(
        "monotone_constraints",
        "monotonic_cst",
        None,
        v.monotone,
        "Pass a list or a dict. It needs `symmetric_trees=False`.",
    ),
    Setting("early_stopping_rounds od_wait", "n_iter_no_change", None, v.read_elsewhere),
    Setting("od_type", "n_iter_no_change", None, v.read_elsewhere, 'It works as `"Iter"` does.'),
    Setting("eval_fraction", "validation_fraction", None, v.limit),
    Setting("eval_metric", "eval_metric", "", _metrics),
    Setting(
        "custom_metric | custom_loss",
        "eval_metric",
        None,
        v.read_elsewhere,
        "List them after the metric that stops the fit.",
    ),
    Setting("random_seed | random_state", "random_state", None, v.seed),
    Setting("thread_count", "n_jobs", None, v.threads),
    Setting("verbose | verbose_eval", "verbose", None, v.silence),
    Setting("silent", "verbose", None, lambda flag, source: v.silence(not flag, source)),
    Setting(
        "logging_level", "verbose", None, lambda level, source: v.silence(level != "Silent", source)
    ),
    Setting("task_type", "device", None, v.device, v.AS_CUDA),
    argument("eval_set", "X_val y_val", v.ONE_VALIDATION_SET),
    argument("baseline", "offset", v.OFFSET),
    argument("group_id", "groups", v.QUERY_IDS),
    argument("init_model", "warm_start", v.OWN_MODEL_ONLY),
    argument("ntree_end", "n_rounds"),
    argument(
        "prediction_type",
        "predict_proba decision_function",
        "Each kind of prediction has its method.",
    ),
    *ignored("classes_count", "class_names", note="The classes are read from `y`."),
    *ignored("use_best_model", note="Early stopping always keeps the best round."),
    *ignored("snapshot_file", "save_snapshot", note="To resume a fit, pass `checkpoint` to `fit`."),
    *ignored("has_time", note="To hold out the latest rows, pass `time` to `fit`."),
    *ignored(
        *("allow_writing_files", "train_dir", "metric_period", "plot", "used_ram_limit"),
        *("devices", "feature_border_type", "score_function", "leaf_estimation_method"),
        *("leaf_estimation_iterations", "boost_from_average", "nan_mode", "allow_const_label"),
        *("| name", "| metadata", "| snapshot_interval", "| output_borders", "| device_config"),
        *("| gpu_ram_part", "| pinned_memory_size", "| gpu_cat_features_storage"),
        *("| data_partition", "| dev_score_calc_obj_block_size", "| dev_efb_max_buckets"),
        *("| sparse_features_conflict_fraction", "| leaf_estimation_backtracking"),
        *("| fold_permutation_block", "| fold_len_multiplier", "| approx_on_full_history"),
        *("| final_ctr_computation_mode", "| counter_calc_method", "| store_all_simple_ctr"),
        *("| ctr_history_unit", "| random_score_type", "| sampling_frequency", "| mvs_reg"),
        *("| model_shrink_mode", "| diffusion_temperature", "| penalties_coefficient"),
        *("| plot_file", "| log_cout", "| log_cerr", "| pool_metainfo_options"),
        *("| bayesian_matrix_reg", "| force_unit_auto_pair_weights"),
    ),
    unsupported("ignored_features", note="Drop those columns from `X`."),
    unsupported("boosting_type", "Plain"),
    unsupported("random_strength", 1, 0),
    unsupported("bagging_temperature", 1, 0),
    unsupported("od_pval", 0),
    unsupported("one_hot_max_size", 2),
    unsupported("max_ctr_complexity", 4),
    unsupported("model_size_reg", 0.5),
    unsupported("model_shrink_rate", 0),
    unsupported("langevin", False),
    unsupported("posterior_sampling", False),
    unsupported("sampling_unit", "Object"),
    unsupported("best_model_min_trees", 1),
    unsupported("ntree_start", 0),
    unsupported("| ctr_target_border_count", 1),
    *map(unsupported, ("feature_weights", "embedding_features", "target_border", "simple_ctr")),
    *map(unsupported, ("| combinations_ctr", "| per_feature_ctr", "| ctr_description")),
    *map(unsupported, ("| ctr_leaf_count_limit", "| per_float_feature_quantization")),
    *map(unsupported, ("| input_borders", "| fixed_binary_splits", "| callback")),
    *map(unsupported, ("| first_feature_use_penalties", "| per_object_feature_penalties")),
    *map(unsupported, ("| tokenizers", "| dictionaries", "| feature_calcers", "| text_processing")),
)

CATBOOST = Library(
    "CatBoost",
    "catboost",
    _SETTINGS,
    objectives={
        "squared_error": "RMSE MultiRMSE",
        "absolute_error": "MAE",
        "quantile": "Quantile MultiQuantile",
        "poisson": "Poisson",
        "tweedie": "Tweedie",
        "log_loss": "Logloss MultiClass",
        RANKING: "LambdaMart",
    },
    similar={"huber": "Huber", RANKING: "YetiRank | YetiRankPairwise"},
    multiclass=("multiclass",),
    metrics={
        "auc": "AUC",
        "average_precision": "PRAUC",
        "accuracy": "Accuracy | ZeroOneLoss",
        "balanced_accuracy": "BalancedAccuracy | BalancedErrorRate",
        "f1": "F1",
        "log_loss": "Logloss MultiClass",
        "rmse": "RMSE | MultiRMSE",
        "mae": "MAE",
        "mape": "MAPE",
        "r2": "R2",
        "ndcg": "NDCG",
        "loss": merged_names(_LOSS_METRICS),
    },
    loss_metrics=_LOSS_METRICS,
    loss_options=lambda source: str(source["loss_function"]).partition(":")[2],
    baseline=_baseline,
)
