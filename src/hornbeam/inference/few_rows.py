"""The few-rows path, for calls in which nearly all of the time would otherwise go to Python."""

from __future__ import annotations

import struct
from operator import itemgetter
from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.columns import category_text
from hornbeam.data.derivation import inputs_of, recipe_for
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.ctr import Ctr
from hornbeam.data.kinds.imported_categories import MISSING_CATEGORY, Hashes, signed_hashes
from hornbeam.data.kinds.text_score import TextScore, score_texts
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.inference.traversal.level_order import make_level_order
from hornbeam.inference.traversal.row import MAX_ROW_FEATURES, FewRows, predict_rows
from hornbeam.jit import Array
from hornbeam.jit.quick_calls import as_builtin

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_PLAIN = {float, int, bool, np.float64, np.float32, np.int64}
_HASHED = {str, int, bool, np.int64, type(None)}
_MAX_CONVERTED = 2**16
"""Cells. The general path reads common integers in place, and only the columns in use."""


def _separate_ctrs(schema: Schema, used: Array) -> tuple[Array, Array]:
    """The used features that are not CTRs, and those that are."""
    ctrs = [at for at, one in schema.learned_among(used.tolist()).items() if isinstance(one, Ctr)]
    return np.setdiff1d(used, ctrs).astype(np.int64), np.array(ctrs, np.int64)


def has_few_rows_path(model: Model, used: Array) -> bool:
    schema, (others, ctrs) = model.schema, _separate_ctrs(model.schema, used)
    inputs = inputs_of(schema, others)
    kinds = map(schema.kinds.get, inputs.tolist())
    in_ctrs = map(schema.kinds.get, schema.feature_columns[inputs_of(schema, ctrs)].tolist())
    return (
        all(kind is None or isinstance(kind, Categories | Hashes) for kind in kinds)
        and all(kind is None or isinstance(kind, Hashes) for kind in in_ctrs)
        and bool((inputs[inputs < schema.first_learned] < schema.n_columns).all())
        and all(one.is_compiled for one in schema.learned_among(others.tolist()).values())
        and len(inputs) + len(schema.learned) <= MAX_ROW_FEATURES
        and model.combination != "median"
        and not model.needs_offset
    )


def _make_job(model: Model, used: Array, compact: CompactTrees) -> FewRows:
    """A row holds the columns, then the text scores, and then the CTRs."""
    schema, (others, ctrs) = model.schema, _separate_ctrs(model.schema, used)
    inputs = np.append(inputs_of(schema, others), ctrs)
    columns = inputs[inputs < schema.n_columns]
    n_computed = len(inputs) - len(columns)
    learned = schema.learned_among(used.tolist())
    features = np.append(used, np.setdiff1d([*inputs, *learned], used)).astype(np.int64)
    places = np.zeros(schema.n_features, np.int64)
    places[features] = np.arange(len(features))
    return FewRows(
        level_order=make_level_order(compact, schema.category_counts[used] + 1),
        n_columns=schema.n_columns + n_computed,
        n_places=len(features),
        single_dtype=id(_SINGLE),
        double_dtype=id(_DOUBLE),
        columns=np.append(columns, schema.n_columns + np.arange(n_computed)),
        column_places=places[inputs],
        is_categorical=(schema.category_counts[inputs] >= 0).view(np.uint8),
        recipe=recipe_for(learned, places, schema),
        base=model.base,
        divisor=model.divisor,
    )


class _HashedCells:
    """Reads a row's categories that are known by their hashes, and computes its CTRs."""

    def __init__(self, schema: Schema, used: Array) -> None:
        numbers = _separate_ctrs(schema, used)[1]
        ctrs: list[Any] = list(schema.learned_among(numbers.tolist()).values())
        inputs = inputs_of(schema, numbers)
        self.n_ctrs, self._evaluate = len(ctrs), Ctr.evaluator(ctrs, inputs)
        self._ctr_columns = schema.feature_columns[inputs].tolist()
        self.kinds = {at: kind for at, kind in schema.kinds.items() if isinstance(kind, Hashes)}
        self._read = {*used.tolist(), *self._ctr_columns}

    def take_hashes(self, cells: list[Any]) -> dict[int, int] | None:
        """By column. Each such cell becomes its category's position, or None."""
        hashes = {}
        for at, kind in self.kinds.items():
            cell, cells[at] = cells[at], None
            if type(cell) not in _HASHED:
                return None
            if at in self._read:
                (code,) = kind.hashes_of(
                    [MISSING_CATEGORY if cell is None else category_text(cell)]
                )
                cells[at], hashes[at] = kind.positions.get(str(code)), signed_hashes(code)
        return hashes

    def ctrs(self, cells: list[Any], hashes: dict[int, int]) -> Array:
        values = np.array([hashes.get(at, cells[at]) for at in self._ctr_columns], _DOUBLE)
        return np.ravel(self._evaluate(values[:, None], 1))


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
        self._hashed = hashed = _HashedCells(schema, used)
        self._first_ctr = self._job.n_columns - hashed.n_ctrs
        self._takes_arrays = not (self._job.is_categorical.any() or self._scores or hashed.n_ctrs)
        # Twice the first name, so that the getter gives a tuple even for one column.
        self._get = itemgetter(*schema.names, schema.names[0]) if schema.names else None
        self._pack_into = struct.Struct(f"{self._first_ctr}d").pack_into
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
        if (hashes := self._hashed.take_hashes(values) if self._hashed.kinds else {}) is None:
            return None
        if not _PLAIN.issuperset(map(type, values)):
            values = [np.nan if value is None else value for value in values]
            if not _PLAIN.issuperset(map(type, values)):
                return None
        row = np.empty(self._shape)
        self._pack_into(row.data, 0, *values)
        if self._hashed.n_ctrs:
            row[0, self._first_ctr :] = self._hashed.ctrs(values, hashes)
        return row

    def _score_texts(self, cells: list[Any]) -> list[float] | None:
        values = np.empty(self._first_ctr - len(cells))
        for column, scores in self._scores.items():
            if type(text := "" if cells[column] is None else cells[column]) is not str:
                return None
            values[[*scores]] = score_texts(self._schema, [*scores.values()], [text])[:, 0]
        return list(values.tolist())
