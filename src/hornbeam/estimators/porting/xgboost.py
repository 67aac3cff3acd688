"""XGBoost's settings, in its scikit-learn estimators and in `xgboost.train`."""

from __future__ import annotations

import math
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

_FOREST = "For a forest, use `RandomForestClassifier` or `RandomForestRegressor`."
_LOSS_METRICS = {
    "quantile": "quantile",
    "poisson": "poisson-nloglik",
    "gamma": "gamma-deviance | gamma-nloglik",
    "tweedie": "tweedie-nloglik",
    "huber": "| mphe",
}


def _rounds(value: Any, source: Source) -> Any:
    if type(source.estimator).__name__.startswith("XGBRF"):  # It counts the trees of one round.
        raise NoEquivalentError(_FOREST)
    return value


def _columns_per_node(value: Any, source: Source) -> Any:
    return v.fraction(source["colsample_bylevel"] * source["colsample_bynode"], source)


def _metrics(value: Any, source: Source) -> Any:
    *reported, deciding = v.listed(value) or [None]
    return v.metrics([deciding, *reported], source, bool(source["early_stopping_rounds"]))


def _quantiles(value: Any, source: Source) -> Any:
    quantiles = [float(item) for item in v.listed(value)]
    return v.only_with("quantile")(quantiles[0] if len(quantiles) == 1 else quantiles, source)


def _largest_step(value: Any, source: Source) -> Parameters:
    if value and source.loss != "poisson":
        raise NoEquivalentError
    return Parameters()


def _hessian_factor(source: Source) -> float:
    if source.loss == "poisson":
        return math.exp(source.given.get("max_delta_step", 0.7))
    return 2 if source.has_tree_per_class else 1


_SETTINGS = (
    Setting("objective | obj", "loss", convert=v.loss, note=v.LOSS_NAMES),
    Setting("n_estimators num_boost_round | num_round", "n_estimators", 100, _rounds),
    Setting("learning_rate eta", "learning_rate", 0.3),
    Setting("max_depth", "max_depth", 6, v.limit, "For no limit, use None instead of 0."),
    Setting(
        "max_leaves",
        "max_leaf_nodes",
        0,
        v.limit,
        "For no limit, use None instead of 0. The best leaf is split first, as with "
        '`grow_policy="lossguide"`. Also set `max_depth=6`, which XGBoost still applies.',
    ),
    Setting("min_child_weight", "min_child_weight", 1),
    Setting("reg_lambda lambda", "l2_regularization", 1),
    Setting("reg_alpha alpha", "l1_regularization", 0),
    Setting("gamma min_split_loss", "min_split_gain", 0, v.halved, v.HALVE),
    Setting("subsample", "subsample", 1, v.fraction),
    Setting("colsample_bytree", "max_features_per_tree", 1, v.fraction, v.AS_FLOAT),
    Setting("colsample_bynode", "max_features", 1, _columns_per_node, v.AS_FLOAT),
    Setting(
        "colsample_bylevel",
        "max_features",
        1,
        v.read_elsewhere,
        f"Columns are drawn for each node. Multiply it by `colsample_bynode`. {v.AS_FLOAT}",
    ),
    Setting("max_bin", "max_bins", 256),
    Setting(
        "scale_pos_weight",
        "class_weight",
        1,
        v.positive_weight,
        "Write `{1: weight}`. XGBoost's starting score then differs a little.",
    ),
    Setting("monotone_constraints", "monotonic_cst", None, v.monotone, "Pass a list or a dict."),
    Setting(
        "interaction_constraints",
        "interaction_cst",
        None,
        v.interactions,
        "Pass lists. Columns that are in no list may interact with each other, which XGBoost "
        "forbids.",
    ),
    Setting(
        "feature_types",
        "categorical_features",
        None,
        lambda kinds, _: [at for at, kind in enumerate(kinds) if kind == "c"] or Parameters(),
        "List the numeric columns that hold categories.",
    ),
    Setting(
        "multi_strategy",
        "vector_leaves",
        None,
        lambda strategy, _: strategy == "multi_output_tree" or Parameters(),
        'True matches `"multi_output_tree"`.',
    ),
    Setting("quantile_alpha", "alpha", None, _quantiles),
    Setting("tweedie_variance_power", "power", 1.5, v.only_with("tweedie")),
    Setting("lambdarank_num_pair_per_sample", "ndcg_at", None, v.ranking_only),
    Setting("early_stopping_rounds", "n_iter_no_change", None, v.limit),
    Setting(
        "eval_metric",
        "eval_metric",
        None,
        _metrics,
        "Of several metrics, XGBoost stops on the last and Hornbeam on the first.",
    ),
    Setting("random_state seed", "random_state", None, v.seed),
    Setting("n_jobs nthread", "n_jobs", None, v.threads),
    Setting("verbosity", "verbose", None, v.silence),
    Setting("device", "device", None, v.device, v.AS_CUDA),
    Setting(
        "max_delta_step",
        convert=_largest_step,
        note="With Poisson's loss it only scales the Hessians, which other parameters can match.",
    ),
    argument("eval_set evals", "X_val y_val", v.ONE_VALIDATION_SET),
    argument("sample_weight_eval_set", "sample_weight_val"),
    argument("base_margin", "offset", v.OFFSET),
    argument("base_margin_eval_set", "offset_val"),
    argument("qid group", "groups", v.QUERY_IDS),
    argument("eval_qid eval_group", "groups_val"),
    argument("xgb_model", "warm_start", v.OWN_MODEL_ONLY),
    argument("iteration_range | ntree_limit", "n_rounds", "Pass the end of a range from 0."),
    argument("output_margin", "decision_function", v.RAW),
    argument("pred_contribs pred_interactions | approx_contribs", "explain"),
    argument("pred_leaf", "apply"),
    *ignored("num_class", note="The classes are read from `y`."),
    *ignored(
        *("enable_categorical", "tree_method", "grow_policy", "importance_type", "updater"),
        *("validate_parameters", "validate_features", "disable_default_eval_metric"),
        *("seed_per_iteration", "max_cached_hist_node", "use_rmm", "verbose verbose_eval"),
        *("| use_label_encoder", "| predictor", "| gpu_id", "| silent", "| sketch_eps"),
        *("| sample_type", "| normalize_type", "| rate_drop", "| one_drop", "| skip_drop"),
        *("| aft_loss_distribution", "| aft_loss_distribution_scale", "| refresh_leaf"),
        *("| feature_selector", "| top_k", "| lambdarank_bias_norm"),
    ),
    unsupported("num_parallel_tree", 1, note=_FOREST),
    unsupported("huber_slope", 1, note=v.HUBER_THRESHOLD),
    unsupported("missing", math.nan, note="Replace that value with NaN."),
    unsupported("callbacks", None, [], note="Hornbeam's `callbacks` take other arguments."),
    unsupported("base_score", None, 0.5, note="Boosting starts from the best constant."),
    unsupported("booster", "gbtree"),
    unsupported("sampling_method", "uniform"),
    unsupported("feature_weights"),
    unsupported("max_cat_to_onehot", 4),
    unsupported("max_cat_threshold", 64),
    unsupported("process_type", "default"),
    unsupported("lambdarank_pair_method", "topk"),
    unsupported("lambdarank_unbiased", False),
    unsupported("lambdarank_normalization", True),
    unsupported("lambdarank_score_normalization", True),
    unsupported("ndcg_exp_gain", True),
)

XGBOOST = Library(
    "XGBoost",
    "xgboost",
    _SETTINGS,
    objectives={
        "squared_error": "reg:squarederror | reg:linear",
        "absolute_error": "reg:absoluteerror",
        "quantile": "reg:quantileerror",
        "poisson": "count:poisson",
        "gamma": "reg:gamma",
        "tweedie": "reg:tweedie",
        "log_loss": "binary:logistic multi:softprob | binary:logitraw multi:softmax",
        RANKING: "rank:ndcg",
    },
    similar={"huber": "reg:pseudohubererror", RANKING: "rank:pairwise rank:map"},
    multiclass=("multi:softprob", "multi:softmax"),
    metrics={
        "auc": "auc",
        "average_precision": "aucpr",
        "accuracy": "error merror",
        "log_loss": "logloss mlogloss",
        "rmse": "rmse",
        "mae": "mae",
        "mape": "mape",
        "ndcg": "ndcg | ndcg-",
        "loss": merged_names(_LOSS_METRICS),
    },
    loss_metrics=_LOSS_METRICS,
    loss_options=lambda source: str(source["tweedie_variance_power"]) * (source.loss == "tweedie"),
    baseline=lambda source: v.baseline(source, bool(source["early_stopping_rounds"]), ndcg_at=32),
    hessian_factor=_hessian_factor,
)
