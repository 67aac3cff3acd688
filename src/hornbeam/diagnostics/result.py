"""What the diagnostics share."""

from __future__ import annotations

from dataclasses import fields
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam.data.table import as_table
from hornbeam.data.targets import read_labels, read_numbers, read_weights, renumber_labels
from hornbeam.jit import Array


class Result:
    def _columns(self) -> dict[str, Any]:
        own: Any = self
        values = {field.name: getattr(self, field.name) for field in fields(own)}
        return {name: value for name, value in values.items() if value is not None}

    def to_frame(self, backend: str | None = None) -> Any:
        """A frame of "pandas", "polars" or "pyarrow"; by default the first that is installed."""
        chosen: Any = backend or next(filter(find_spec, ("pandas", "polars", "pyarrow")), None)
        if chosen is None:
            raise ImportError("to_frame needs pandas, Polars or PyArrow. Install one.")
        columns = self._columns()
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
        plain = [own.tolist() if own.dtype.kind in "OU" else own.copy() for own in arrays]
        return nw.from_dict(dict(zip(columns, plain, strict=True)), backend=chosen).to_native()


def require(model: Any, kinds: Any, diagnostic: str, wanted: str) -> None:
    if not isinstance(model, kinds):
        raise ValueError(f"{diagnostic} takes {wanted}, not {type(model).__name__}.")
    check_is_fitted(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError(f"{diagnostic} takes a model of one output.")


def read_truth(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
    """The target as amounts or as the model's class numbers, and each row's share of the weight."""
    n_rows = as_table(X).n_rows
    weights = read_weights(sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights
    if not hasattr(model, "classes_"):
        return np.where(
            weights > 0, read_numbers(y, n_rows, "y", weights > 0), 0
        ), weights / weights.sum()
    found, codes = read_labels(y, n_rows)
    codes[weights == 0] = codes[np.argmax(weights)]
    return renumber_labels(found, codes, model.classes_, "y"), weights / weights.sum()


def lead(shares: Array, y: Array) -> Array:
    """Each row's share for its own class less the highest for another: its margin."""
    is_own = y[:, None] == np.arange(shares.shape[1])
    return np.asarray(shares[is_own] - np.where(is_own, 0, shares).max(axis=1))


def row_losses(outputs: Array, y: Array, metric: str) -> Array:
    if metric == "squared_error":
        return np.asarray((outputs[:, 0] - y) ** 2)
    if metric == "absolute_error":
        return np.asarray(np.abs(outputs[:, 0] - y))
    if metric == "error":
        return np.where(np.isnan(outputs[:, 0]), np.nan, outputs.argmax(axis=1) != y)
    is_own = y[:, None] == np.arange(outputs.shape[1])
    if metric == "brier":
        return np.asarray(np.sum((outputs - is_own) ** 2, axis=1))
    return np.asarray(-np.log(np.maximum(np.sum(outputs * is_own, axis=1), 1e-15)))


def pinball_losses(quantiles: Array, y: Array, shares: Array) -> Array:
    """Each row's mean over its predicted `quantiles`."""
    misses = y[:, None] - quantiles
    return np.asarray(np.mean(misses * (shares - (misses < 0)), axis=1))


def weighted_mean(values: Array, weights: Array) -> float:
    known = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[known], weights=weights[known])) if known.any() else np.nan
