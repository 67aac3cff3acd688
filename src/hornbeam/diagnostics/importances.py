"""Which columns matter to a model."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hornbeam.core.features import Features
from hornbeam.data.matching import match_columns
from hornbeam.data.results import Result
from hornbeam.data.table import as_table
from hornbeam.diagnostics.inputs import BAGS, require, require_fitted
from hornbeam.diagnostics.row_errors import row_losses, weighted_mean
from hornbeam.diagnostics.truth import read_truth
from hornbeam.estimators.base import TreeEstimator
from hornbeam.estimators.sources import with_offset
from hornbeam.explain.rules import column_names
from hornbeam.explain.what_if import WhatIf
from hornbeam.jit import Array
from hornbeam.learners.averaging import running_means

Method = Literal["gain", "shap", "permutation", "out-of-bag"]


@dataclass(frozen=True)
class Importance(Result):
    """In the order of the columns."""

    column: Array
    importance: Array
    spread: Array | None = None
    """For permutations, the standard deviation over the repeats."""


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
    """Each column's importance; by default by the method that the arguments allow.

    "gain" is its share of the gain in training, and "shap" its mean absolute SHAP value on `X`.
    "permutation" is the rise in squared error, of amounts or probabilities, when it is shuffled in
    held-out rows. "out-of-bag" is the same for a forest, given its training rows.
    """
    require_fitted(model)
    schema = model.fitted_.require_trees("has no importances here").schema
    names = np.array(column_names(schema), object)
    method = method or ("gain" if X is None else "shap" if y is None else "permutation")
    if method == "gain":
        return Importance(names, model.feature_importances_)
    if method not in ("shap", "permutation", "out-of-bag"):
        raise ValueError(f"method must be gain, shap, permutation or out-of-bag. Got {method!r}.")
    if X is None or (y is None and method != "shap") or n_repeats < 1:
        raise ValueError(
            f"The {method} method needs X, and to permute also y and n_repeats above 0."
        )
    if method == "shap":
        sizes = np.abs(model.explain(X).values)
        return Importance(names, sizes.reshape(*sizes.shape[:2], -1).mean(axis=(0, 2)))
    require(model, BAGS if method == "out-of-bag" else TreeEstimator, method, "a forest or bagging")
    X, offset = with_offset(model, X, None)
    table, predictor = as_table(X), model.fitted_.predictor
    truth, weights = read_truth(model, table, y, sample_weight)
    positions = match_columns(table, schema, type(model).__name__)
    what_if = WhatIf(table, schema, positions, predictor.used_features)
    metric = "brier" if hasattr(model, "classes_") else "squared_error"

    def loss(own: Features) -> float:
        if method == "permutation":
            outputs = model.fitted_.response(
                predictor.raw(own, model.fitted_.read_offset(offset, own.n_rows), model.n_jobs)
            )
        else:
            members = model.fitted_.draws.out_of_bag(
                predictor.each_tree(own, model.n_jobs), model.fitted_.draws.counts()
            )
            outputs = deque(running_means(members), 1)[0]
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
