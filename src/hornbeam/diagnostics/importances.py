"""Which columns matter to a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hornbeam.core.features import Features
from hornbeam.data.matching import match_columns
from hornbeam.data.results import Result
from hornbeam.data.table import as_table
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import BAGGED, require, require_fitted, require_predicts_y
from hornbeam.diagnostics.row_errors import row_losses, weighted_mean
from hornbeam.diagnostics.targets import read_truth
from hornbeam.estimators.base import TreeEstimator
from hornbeam.estimators.sources import with_offset
from hornbeam.explain.rules import column_names
from hornbeam.explain.what_if import WhatIf
from hornbeam.jit import Array
from hornbeam.learners.averaging import final_means

Method = Literal["gain", "shap", "permutation", "out-of-bag"]


@dataclass(frozen=True)
class Importance(Result):
    """How much each column matters, in the order of the columns.

    Attributes
    ----------
    column, importance, spread : ndarray
        Its name, its importance and, for permutations, the standard deviation over the repeats.
    """

    column: Array
    importance: Array
    spread: Array | None = None


@documented("result = hb.importance(classifier, X_test, y_test)")
def importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    method: Method | None = None,
    sample_weight: Any = None,
    n_repeats: int = 5,
    random_state: int = 0,
) -> Importance:
    """Measure how much each column matters to a model.

    Parameters
    ----------
    method : {"gain", "shap", "permutation", "out-of-bag"}, optional
        "gain" is the column's fraction of the gain in training, and the default without `X`.
        "shap" is its mean absolute SHAP value, and the default without `y`. "permutation" is the
        rise in the squared error of predictions or probabilities when it is shuffled in held-out
        rows. "out-of-bag" is the same for a forest, given its training rows.
    n_repeats : int
        How many times each column is shuffled.
    """
    require_fitted(model)
    schema = model.fitted_.require_trees("has no importances here").schema
    names = np.array(column_names(schema), object)
    method = method or ("gain" if X is None else "shap" if y is None else "permutation")
    if method == "gain":
        if not hasattr(model, "feature_importances_"):
            raise ValueError(
                f"The splits of {type(model).__name__} have no gain. Pass X for SHAP importance."
            )
        gains = model.feature_importances_
        if not gains.any() and len(model.fitted_.predictor.used_features):
            raise ValueError(
                "This model records no gain for its splits, as none from CatBoost does. Pass X for "
                "SHAP importance, or held-out X and y for permutation importance."
            )
        return Importance(names, gains)
    if method not in ("shap", "permutation", "out-of-bag"):
        raise ValueError(f"method must be gain, shap, permutation or out-of-bag. Got {method!r}.")
    if X is None or (y is None and method != "shap") or n_repeats < 1:
        raise ValueError(f"The {method} method needs X, and to permute also y and n_repeats > 0.")
    if method == "shap":
        sizes = np.abs(model.explain(X).values)
        return Importance(names, sizes.reshape(*sizes.shape[:2], -1).mean(axis=(0, 2)))
    require_predicts_y(model)
    kinds = BAGGED if method == "out-of-bag" else TreeEstimator
    require(model, kinds, method, "a forest or bagging")
    X, offset = with_offset(model, X, None)
    table, fitted, predictor = as_table(X), model.fitted_, model.fitted_.predictor
    offset = fitted.read_offset(offset, table.n_rows)
    truth, weights = read_truth(model, table, y, sample_weight)
    positions = match_columns(table, schema, type(model).__name__)
    what_if = WhatIf(table, schema, positions, predictor.used_features)
    metric = "brier" if hasattr(model, "classes_") else "squared_error"

    def loss(features: Features) -> float:
        if method == "permutation":
            outputs = fitted.response(predictor.raw(features, offset, model.n_jobs))
        else:
            trees = predictor.each_tree(features, model.n_jobs)
            outputs = final_means(fitted.draws.out_of_bag(trees, fitted.draws.counts()))[0]
        return weighted_mean(row_losses(outputs, truth, metric), weights)

    rng = np.random.default_rng(random_state)
    rises = np.zeros((schema.n_columns, n_repeats))
    unshuffled = loss(what_if.features({}))
    counted = np.flatnonzero(weights)
    for repeat in range(n_repeats):
        order = np.arange(table.n_rows)
        order[counted] = rng.permutation(counted)
        for column in what_if.columns:
            rises[column, repeat] = loss(what_if.reordered(column, order)) - unshuffled
    return Importance(names, rises.mean(axis=1), rises.std(axis=1))
