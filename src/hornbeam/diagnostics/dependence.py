"""Partial dependence: the prediction with one column, or two, set to each value of a grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.features import keys_of
from hornbeam.core.keys import MISSING
from hornbeam.data.columns import Column, as_labels, plain_values, take_rows
from hornbeam.data.extraction import extract
from hornbeam.data.inference import find_columns
from hornbeam.data.kinds.imported_categories import Hashes
from hornbeam.data.matching import match_columns
from hornbeam.data.results import Result
from hornbeam.data.series import from_sequence
from hornbeam.data.table import Table, as_table
from hornbeam.diagnostics import cycles
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_fitted
from hornbeam.estimators.sources import with_offset
from hornbeam.explain.rules import column_names
from hornbeam.explain.what_if import WhatIf
from hornbeam.jit import Array

_RESOLUTION, _PAIR_RESOLUTION = 100, 20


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
        return {"grid": self.grid} | _average_columns(self.average)


@dataclass(frozen=True)
class PairDependence(Result):
    """The prediction over two columns; for two classes, the second's probability.

    Attributes
    ----------
    names, grids : pair of str, and pair of ndarray
        The two columns, and the values of each.
    average : ndarray
        The mean prediction, as first grid × second grid, and then by class or output.
    """

    names: tuple[str, str]
    grids: tuple[Array, Array]
    average: Array

    def _columns(self) -> dict[str, Any]:
        first, second = self.grids
        averages = _average_columns(self.average.reshape(-1, *self.average.shape[2:]))
        names = [f"grid_{name}" if name in averages else name for name in self.names]
        values = np.repeat(first, len(second)), np.tile(second, len(first))
        return dict(zip(names, values, strict=True)) | averages


def _average_columns(average: Array) -> dict[str, Array]:
    if average.ndim == 1:
        return {"average": average}
    return {f"average_{at}": values for at, values in enumerate(average.T)}


@documented("curve = hb.partial_dependence(classifier, X, 0)")
def partial_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    part: Any = None,
    grid: Any = None,
    grid_resolution: Any = None,
    offset: Any = None,
) -> PartialDependence | PairDependence:
    """Set one column, or two, to each value of a grid in all rows, and average the predictions.

    Parameters
    ----------
    column : str or int, or a pair of them
        The column's name or position. With a pair, `part` and `grid` are pairs too, in which
        either may be None, and `grid_resolution` may be.
    part : {"weekday", "time of day", "day of month", "trend"}, optional
        For a date, vary only this part. The trend is everything but the other three.
    grid : array-like, optional
        The values to try. By default they are the column's distinct values, or its quantiles.
    grid_resolution : int, optional
        The most values in a default grid: 100 for one column, and 20 for each of two.
    """
    rows = _VariedRows(model, X, offset)
    if is_pair(column):
        return _of_pair(rows, column, part, grid, grid_resolution)
    axis = rows.axis(
        column, part, grid, _RESOLUTION if grid_resolution is None else grid_resolution
    )
    first = rows.predict(axis.keys_at(0))
    curves = np.empty((len(axis.values), *first.shape), first.dtype)
    for point in range(len(curves)):
        curves[point] = rows.predict(axis.keys_at(point)) if point else first
    individual = curves.swapaxes(0, 1)
    return PartialDependence(axis.values, individual.mean(axis=0), individual)


def is_pair(column: Any) -> bool:
    return isinstance(column, tuple | list)


def as_pair(given: Any, name: str) -> tuple[Any, Any]:
    if given is None:
        return None, None
    if not (is_pair(given) and len(given) == 2):
        raise ValueError(
            f"For partial dependence on two columns, {name} must be a pair. Got {given!r}."
        )
    return given[0], given[1]


def _of_pair(
    rows: _VariedRows, columns: Any, parts: Any, grids: Any, resolution: Any
) -> PairDependence:
    if not is_pair(resolution):
        resolution = [_PAIR_RESOLUTION if resolution is None else resolution] * 2
    given = {"column": columns, "part": parts, "grid": grids, "grid_resolution": resolution}
    first, second = map(rows.axis, *(as_pair(value, name) for name, value in given.items()))
    if first.column == second.column and (first.part == second.part or None in as_pair(parts, "")):
        raise ValueError(
            "column must name two different columns, or one date twice with a different part for "
            f"each. Got {columns!r}."
        )
    (firsts, first_places), (seconds, second_places) = first.distinct(), second.distinct()
    means = [
        [rows.predict(first.keys_at(one) | second.keys_at(other)).mean(axis=0) for other in seconds]
        for one in firsts
    ]
    average = np.array(means)[np.ix_(first_places, second_places)]
    return PairDependence((first.name, second.name), (first.values, second.values), average)


class _Axis(NamedTuple):
    """One column's grid."""

    column: int
    part: str | None
    name: str
    values: Array
    keys: dict[int, Array]
    """For each input that is varied, its key at each point."""

    def keys_at(self, point: int) -> dict[int, Array]:
        return {feature: keys[point] for feature, keys in self.keys.items()}

    def distinct(self) -> tuple[Array, Array]:
        """A point for each set that the model reads alike, and each point's place among those."""
        keys = np.column_stack([np.zeros(len(self.values), np.int64), *self.keys.values()])
        _, points, places = np.unique(keys, return_index=True, return_inverse=True, axis=0)
        return points, places.ravel()


class _VariedRows:
    """A table that is read once, and then predicted with some of its inputs replaced."""

    def __init__(self, model: Any, X: Any, offset: Any) -> None:
        require_fitted(model)
        X, offset = with_offset(model, X, offset)
        self._model, self._table = model, (table := as_table(X))
        self._schema = schema = model.fitted_.require_trees("has no partial dependence here").schema
        self._positions = match_columns(table, schema, type(model).__name__)
        self._what_if = WhatIf(
            table, schema, self._positions, model.fitted_.predictor.used_features
        )
        self._offset = model.fitted_.read_offset(offset, table.n_rows)

    def axis(self, column: Any, part: str | None, grid: Any, resolution: int) -> _Axis:
        table, schema = self._table, self._schema
        (number,) = find_columns(schema, [column], "partial_dependence")
        if table.n_rows == 0 or resolution < 2:
            raise ValueError(
                "partial_dependence needs rows in X, and a grid_resolution of at least 2."
            )
        shown_feature, held = cycles.features_for(schema, number, part)
        if grid is None:
            points = self._default_grid(number, shown_feature, resolution)
        else:
            points = from_sequence(grid, "grid")
        shown = plain_values(points)
        if len(shown) == 0:
            raise ValueError(
                f"{schema.describe(number)} has no values to make a grid of. Pass grid=."
            )
        on_grid = Table(len(shown), table.n_columns, table.names, lambda at, subject: points)
        if shown_feature != number:
            shown = cycles.shown_values(self._keys(on_grid, shown_feature), part)
        inputs = np.setdiff1d(self._what_if.inputs_from(number), held)
        features = extract(on_grid, schema, self._positions, inputs)
        keys = {feature: keys_of(features, at) for at, feature in enumerate(inputs)}
        name = column_names(schema)[number] + (f": {part}" if part else "")
        return _Axis(number, part, name, shown, keys)

    def _keys(self, table: Table, feature: int) -> Array:
        return keys_of(extract(table, self._schema, self._positions, np.array([feature])), 0)

    def _default_grid(self, number: int, feature: int, resolution: int) -> Column:
        keys = self._keys(self._table, feature)
        column = self._table.whole_column(self._positions[number])
        is_hashed = isinstance(self._schema.kinds.get(number), Hashes)
        if is_hashed or number in self._schema.text_columns:  # Most texts may be no category.
            codes = as_labels(column).codes
            keys = np.where(codes < 0, MISSING, codes.astype(np.int64))
        is_ordered = self._schema.category_counts[number] < 0
        return take_rows(column, _grid_rows(keys, resolution, is_ordered))

    def predict(self, keys: dict[int, Array]) -> Array:
        model, fitted = self._model, self._model.fitted_
        raw = fitted.predictor.raw(self._what_if.features(keys), self._offset, model.n_jobs)
        answers = fitted.response(raw)
        is_single = answers.shape[1] == 1 or fitted.task.has_two_classes
        return np.asarray(answers[:, -1] if is_single else answers)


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
