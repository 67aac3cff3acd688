"""The columns that `predict` writes for classes, values, quantiles and their intervals."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, category_text, take_rows
from hornbeam.data.files.writing import Columns
from hornbeam.data.table import Table
from hornbeam.jit import Array


def predict_columns(
    estimator: Any, X: Table, has_proba: bool, **offset: Array
) -> tuple[Columns, Array | None]:
    """The columns of predictions, and for a classifier the index of each row's predicted class."""
    classes = getattr(estimator, "classes_", None)
    if not isinstance(classes, np.ndarray):
        if has_proba:
            raise ValueError("--probabilities takes a model of one output.")
        predicted = estimator.predict(X, **offset)
        if predicted.ndim == 1:
            return {"prediction": _as_column(predicted)}, None
        names = [f"prediction_{at}" for at in range(predicted.shape[1])]
        if (quantiles := getattr(estimator.fitted_.task, "quantiles", None)) is not None:
            names = [f"quantile_{quantile}" for quantile in quantiles.tolist()]
        return dict(zip(names, map(_as_column, predicted.T), strict=True)), None
    probabilities = estimator.predict_proba(X, **offset)
    predicted_class = estimator.fitted_.task.predicted_numbers(probabilities)
    columns = {"prediction": take_rows(_as_column(classes), predicted_class)}
    if has_proba:
        names = [f"probability_{category_text(label)}" for label in classes.tolist()]
        columns |= zip(names, map(Numbers, probabilities.T), strict=True)
    return columns, predicted_class


def _as_column(values: Array) -> Column:
    if values.dtype.kind in "fiub":
        return Numbers(values)
    return Labels(np.arange(len(values)), list(map(str, values)))


def interval_columns(estimator: Any, X: Table, coverage: float, **offset: Array) -> Columns:
    if not hasattr(estimator, "classes_"):
        low, high = estimator.predict_interval(X, coverage, **offset).T
        return {"lower": Numbers(low), "upper": Numbers(high)}
    is_in_set = estimator.predict_set(X, coverage, **offset)
    packed = np.ascontiguousarray(np.packbits(is_in_set, axis=1))
    _, firsts, codes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
    names = np.array(list(map(category_text, estimator.classes_.tolist())), object)
    return {"plausible": Labels(codes, ["|".join(names[mask]) for mask in is_in_set[firsts]])}
