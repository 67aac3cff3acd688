"""Partial dependence: the prediction with one column set to each value of a grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.core.features import keys_of
from hornbeam.core.keys import MISSING
from hornbeam.data.columns import as_labels, plain_values, take_rows
from hornbeam.data.extraction import extract
from hornbeam.data.inference import find_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.results import Result
from hornbeam.data.series import from_sequence
from hornbeam.data.table import Table, as_table
from hornbeam.diagnostics import cycles
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_fitted
from hornbeam.estimators.sources import with_offset
from hornbeam.explain.what_if import WhatIf
from hornbeam.jit import Array


@dataclass(frozen=True)
class PartialDependence(Result):
    """The prediction along one column; for two classes, the second's probability.

    Attributes
    ----------
    grid, average : ndarray
        The column's values, and the mean prediction at each, with a column per class or output.
    individual : ndarray
        One such curve for each row.
    """

    grid: Array
    average: Array
    individual: Array

    def _columns(self) -> dict[str, Any]:
        if self.average.ndim == 1:
            return {"grid": self.grid, "average": self.average}
        return {"grid": self.grid} | {f"average_{at}": y for at, y in enumerate(self.average.T)}


@documented("curve = hb.partial_dependence(classifier, X, 0)")
def partial_dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    part: str | None = None,
    grid: Any = None,
    grid_resolution: int = 100,
    offset: Any = None,
) -> PartialDependence:
    """Set one column to each value of a grid in all rows, and average the predictions.

    Parameters
    ----------
    part : {"weekday", "time of day", "day of month", "trend"}, optional
        For a date, vary only this part. The trend is everything but the other three.
    grid : array-like, optional
        The values to try. By default they are the column's distinct values, or its quantiles.
    grid_resolution : int
        The most values in the default grid.
    """
    require_fitted(model)
    X, offset = with_offset(model, X, offset)
    table = as_table(X)
    schema = model.fitted_.require_trees("has no partial dependence here").schema
    predictor = model.fitted_.predictor
    positions = match_columns(table, schema, type(model).__name__)
    what_if = WhatIf(table, schema, positions, predictor.used_features)
    (number,) = find_columns(schema, [column], "partial_dependence")
    if table.n_rows == 0 or grid_resolution < 2:
        raise ValueError("partial_dependence needs rows in X, and a grid_resolution of at least 2.")
    shown_feature, held = cycles.features_for(schema, number, part)
    if grid is None:
        keys = keys_of(extract(table, schema, positions, np.array([shown_feature])), 0)
        if number in schema.text_columns:  # Most of its texts may be no category.
            codes = as_labels(table.whole_column(positions[number])).codes
            keys = np.where(codes < 0, MISSING, codes.astype(np.int64))
        is_ordered = schema.category_counts[number] < 0
        rows = _grid_rows(keys, grid_resolution, is_ordered)
        points = take_rows(table.whole_column(positions[number]), rows)
    else:
        points = from_sequence(grid, "grid")
    shown = plain_values(points)
    if len(shown) == 0:
        raise ValueError(f"{schema.describe(number)} has no values to make a grid of. Pass grid=.")
    inputs = np.setdiff1d(what_if.inputs_from(number), held)
    on_grid = Table(len(shown), table.n_columns, table.names, lambda at, subject: points)
    if shown_feature != number:
        keys = keys_of(extract(on_grid, schema, positions, np.array([shown_feature])), 0)
        shown = cycles.shown_values(keys, part)
    grid_features = extract(on_grid, schema, positions, inputs)
    grid_keys = {feature: keys_of(grid_features, at) for at, feature in enumerate(inputs)}
    offset = model.fitted_.read_offset(offset, table.n_rows)

    def answers_at(point: int) -> Array:
        changed = what_if.features({feature: keys[point] for feature, keys in grid_keys.items()})
        answers = model.fitted_.response(predictor.raw(changed, offset, model.n_jobs))
        is_single = answers.shape[1] == 1 or getattr(model, "n_classes_", None) == 2
        return np.asarray(answers[:, -1] if is_single else answers)

    first = answers_at(0)
    curves = np.empty((len(shown), *first.shape), first.dtype)
    for point in range(len(shown)):
        curves[point] = answers_at(point) if point else first
    individual = curves.swapaxes(0, 1)
    return PartialDependence(shown, individual.mean(axis=0), individual)


def _grid_rows(keys: Array, resolution: int, is_ordered: bool) -> Array:
    """A row that holds each point: all values, or quantiles, or the commonest categories."""
    present = np.flatnonzero(keys != MISSING)
    _, firsts, counts = np.unique(keys[present], return_index=True, return_counts=True)
    if len(firsts) > resolution and is_ordered:
        ranks = (np.arange(resolution) + 0.5) * len(present) / resolution
        firsts = firsts[np.unique(np.searchsorted(np.cumsum(counts), ranks))]
    elif len(firsts) > resolution:
        firsts = firsts[np.sort(np.argsort(-counts, kind="stable")[:resolution])]
    return present[firsts]
