"""Which columns of a Dask frame are read, and what the columns of a lazy result are called."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.data.files.request import find_column
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table, as_table
from hornbeam.distributed.alignment import collections_among, is_frame
from hornbeam.jit import Array

_BY_CLASS = ("decision_function", "predict_log_proba", "predict_proba", "predict_set")
_UNSAFE_TO_NARROW = {
    # They number the rows of each partition, and Dask merges the partitions of a narrow read.
    *("JoinRecursive", "Merge", "ResetIndex"),
    # Dask fails once other columns of the frame are selected too.
    "Categorize",
}


def blank_row(X: Any, offset: str | None = None) -> Table:
    """One row with the columns of a Dask frame or array: 0 as the offset, otherwise missing."""
    values = np.full((1, X.shape[1]), np.nan)
    values[0, _offset_positions(X, offset)] = 0
    row = as_table(values)
    row.names = list(X.columns) if is_frame(X) else None
    return row


def only_inputs(X: Any, schema: Schema, model_name: str, offset: str | None) -> Any:
    """X with just the model's columns and the one named `offset`, so that Dask reads no others."""
    collections_among({"X": X})
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and columns, but it has {X.ndim}.")
    features = match_columns(blank_row(X), schema, model_name)
    positions = sorted({*features.tolist(), *_offset_positions(X, offset)})
    return X if len(positions) == X.shape[1] else X[list(X.columns[positions])]


def _offset_positions(X: Any, offset: str | None) -> list[int]:
    if offset is not None and is_frame(X):
        with suppress(ValueError):  # The methods that need the column say that it is absent.
            return [find_column(list(map(str, X.columns)), offset)]
    return []


def is_safe_to_narrow(X: Any) -> bool:
    """Whether a selection of X's columns keeps its index and partitions in any later expression."""
    steps = X.expr.walk() if is_frame(X) else ()
    return _UNSAFE_TO_NARROW.isdisjoint(type(step).__name__ for step in steps)


def only_training_columns(X_val: Any, X: Any) -> Any:
    """X_val with only the columns of X. If it lacks some, it is left for the fit to refuse."""
    if not all(is_frame(table) and table.ndim == 2 for table in (X, X_val)):
        return X_val
    is_wider = set(X.columns) < set(X_val.columns)
    return X_val[[name for name in X_val.columns if name in X.columns]] if is_wider else X_val


def output_names(estimator: Any, method: str, options: dict[str, Any], sample: Array) -> list[str]:
    """A name for each column of a method's result. Parquet needs distinct strings."""
    if sample.ndim == 1:
        return ["prediction"]
    labels: Any = None
    if method in _BY_CLASS:
        labels = estimator.classes_
    elif method == "predict_interval":
        labels = ["low", "high"]
    elif method in ("predict", "predict_quantiles"):
        wanted = options.get("quantiles")
        labels = getattr(estimator, "quantiles_", None) if wanted is None else np.ravel(wanted)
    names = [] if labels is None else list(map(str, labels))
    return names if len(set(names)) == sample.shape[1] else list(map(str, range(sample.shape[1])))
