"""An explanation in terms of each row's own prediction."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.data.columns import is_missing, plain_values
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.explain.shap import Explanation
from hornbeam.jit import Array


def of_prediction(
    estimator: Any, table: Table, explanation: Explanation
) -> tuple[Array, Array, Array]:
    """The predictions, and the values and bases of each row's predicted class or amount."""
    predicted, values, bases = estimator.predict(table), explanation.values, explanation.base_values
    if predicted.ndim > 1:
        raise ValueError("The model has several outputs. Explain it from Python.")
    if not hasattr(estimator, "classes_"):
        return predicted, values, bases
    chosen, rows = estimator.predict_proba(table).argmax(axis=1), np.arange(len(predicted))
    if values.ndim == 3:
        return predicted, values[rows, :, chosen], bases[rows, chosen]
    signs = 2 * chosen - 1  # One score is the second class's, and the first's negated.
    return predicted, values * signs[:, None] + 0.0, bases * signs


def reason_columns(estimator: Any, table: Table, count: int) -> dict[str, Array]:
    """For each row, the columns that move its prediction most, as "income = 900 (-0.31)"."""
    explanation = estimator.explain(table)
    _, values, _ = of_prediction(estimator, table, explanation)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    positions, names = match_columns(table, estimator.model_.schema), explanation.feature_names
    cells = {
        at: plain_values(table.whole_column(positions[at])) for at in np.unique(order).tolist()
    }

    def reason(row: int, at: int) -> str:
        cell = "missing" if is_missing(cells[at][row]) else cells[at][row]
        return f"{names[at]} = {cell} ({values[row, at]:+.3g})" if values[row, at] else ""

    return {
        f"reason_{rank}": np.array([reason(row, at) for row, at in enumerate(own.tolist())], object)
        for rank, own in enumerate(order.T, 1)
    }
