"""The few-rows path, for calls in which nearly all of the time would otherwise go to Python."""

from __future__ import annotations

import struct
from operator import itemgetter
from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data.derivation import inputs_of, recipe_for
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.text_score import TextScore, score_texts
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.inference.traversal.level_order import make_level_order
from hornbeam.inference.traversal.row import MAX_ROW_FEATURES, FewRows, predict_rows
from hornbeam.jit import Array
from hornbeam.jit.quick_calls import as_builtin

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_PLAIN = {float, int, bool, np.float64, np.float32, np.int64}
_MAX_CONVERTED = 2**16
"""Cells. The general path reads common integers in place, and only the columns in use."""


def has_few_rows_path(model: Model, used: Array) -> bool:
    schema, inputs = model.schema, inputs_of(model.schema, used)
    kinds = map(schema.kinds.get, inputs.tolist())
    return (
        all(kind is None or isinstance(kind, Categories) for kind in kinds)
        and bool((inputs[inputs < schema.first_learned] < schema.n_columns).all())
        and all(one.is_compiled for one in schema.learned_among(used.tolist()).values())
        and len(inputs) + len(schema.learned) <= MAX_ROW_FEATURES
        and model.combination != "median"
        and not model.needs_offset
    )


def _make_job(model: Model, used: Array, compact: CompactTrees) -> FewRows:
    """A row holds the columns, and then the text scores."""
    schema, inputs = model.schema, inputs_of(model.schema, used)
    columns = inputs[inputs < schema.n_columns]
    n_scores = len(inputs) - len(columns)
    learned = schema.learned_among(used.tolist())
    features = np.append(used, np.setdiff1d([*inputs, *learned], used)).astype(np.int64)
    places = np.zeros(schema.n_features, np.int64)
    places[features] = np.arange(len(features))
    return FewRows(
        level_order=make_level_order(compact, schema.category_counts[used] + 1),
        n_columns=schema.n_columns + n_scores,
        n_places=len(features),
        single_dtype=id(_SINGLE),
        double_dtype=id(_DOUBLE),
        columns=np.append(columns, schema.n_columns + np.arange(n_scores)),
        column_places=places[inputs],
        is_categorical=(schema.category_counts[inputs] >= 0).view(np.uint8),
        recipe=recipe_for(learned, places, schema),
        base=model.base,
        divisor=model.divisor,
    )


class RowPredictor:
    def __init__(self, model: Model, used: Array, compact: CompactTrees) -> None:
        schema, self._job = model.schema, _make_job(model, used, compact)
        self._run, self._n_outputs = as_builtin(predict_rows, self._job), model.n_outputs
        learned = schema.learned_among(used.tolist()).values()
        scores = [one for one in learned if isinstance(one, TextScore)]
        self._scores: dict[int, dict[int, TextScore]] = {}
        """By column, and then by place among the scores."""
        for place, score in enumerate(scores):
            self._scores.setdefault(score.columns[0], {})[place] = score
        self._schema, self._shape = schema, (1, self._job.n_columns)
        self._takes_arrays = not (self._job.is_categorical.any() or self._scores)
        # Twice the first name, so that the getter gives a tuple even for one column.
        self._get = itemgetter(*schema.names, schema.names[0]) if schema.names else None
        self._pack_into = struct.Struct(f"{self._job.n_columns}d").pack_into
        self._categories = [
            (at, kind.positions, kind.find)
            for at, kind in schema.kinds.items()
            if isinstance(kind, Categories)
        ]

    def predict(self, X: Any) -> Array | None:
        """None for anything unusual, which the general path then reads or refuses."""
        if type(X) is np.ndarray and self._takes_arrays:
            raw = np.empty((len(X), self._n_outputs))
            if self._run(X, raw):
                return raw
            is_convertible = X.dtype.kind in "fiub" and X.size <= _MAX_CONVERTED
            row = X.astype(_DOUBLE) if is_convertible else None
        else:
            raw = np.empty((1, self._n_outputs))
            row = self._read_dict(X) if type(X) is dict else None
        return raw if row is not None and self._run(row, raw) else None

    def _read_dict(self, X: dict[Any, Any]) -> Array | None:
        if self._get is None:
            return None
        try:
            *values, _ = self._get(X)
        except KeyError:
            return None
        if self._scores:
            if (scores := self._score_texts(values)) is None:
                return None
            values += scores
        for at, positions, find in self._categories:
            if type(text := values[at]) is str:
                values[at] = positions[text] if text in positions else find(text)
            elif text is not None:
                return None
        if not _PLAIN.issuperset(map(type, values)):
            values = [np.nan if value is None else value for value in values]
            if not _PLAIN.issuperset(map(type, values)):
                return None
        row = np.empty(self._shape)
        self._pack_into(row.data, 0, *values)
        return row

    def _score_texts(self, cells: list[Any]) -> list[float] | None:
        values = np.empty(self._shape[1] - len(cells))
        for column, scores in self._scores.items():
            if type(text := "" if cells[column] is None else cells[column]) is not str:
                return None
            values[[*scores]] = score_texts(self._schema, [*scores.values()], [text])[:, 0]
        return list(values.tolist())
