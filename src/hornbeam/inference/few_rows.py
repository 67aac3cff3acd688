"""The few-rows path, for calls in which nearly all of the time would otherwise go to Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data.derivation import inputs_of, recipe_for
from hornbeam.inference.choice import Chooser, is_compact
from hornbeam.inference.records import RecordReader, array_of_lists, can_read_records, separate_ctrs
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.inference.traversal.level_order import make_level_order, walk_rows
from hornbeam.inference.traversal.row import MAX_ROW_FEATURES, FewRows, derive_row, predict_rows
from hornbeam.inference.traversal.scan import scan_rows
from hornbeam.inference.traversal.scan_layout import make_scan
from hornbeam.jit import Array
from hornbeam.jit.quick_calls import as_builtin

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_empty = np.empty  # Looking it up in NumPy would show in the time of one row.
_MAX_CONVERTED = 2**16
"""Cells. The general path reads common integers in place, and only the columns in use."""
_MAX_RECORDS = 48
"""Of more dicts, the general path reads the columns sooner."""


def has_few_rows_path(model: Model, used: Array) -> bool:
    schema, others = model.schema, separate_ctrs(model.schema, used)[0]
    return (
        is_compact(model)
        and all(one.is_compiled for one in schema.learned_among(others.tolist()).values())
        and can_read_records(schema, used)
        and len(inputs_of(schema, others)) + len(schema.learned) <= MAX_ROW_FEATURES
        and model.combination != "median"
        and not (model.needs_offset and model.n_outputs > 1)
    )


class RowPredictor:
    def __init__(self, model: Model, used: Array, compact: CompactTrees, chooser: Chooser) -> None:
        schema, self._reader = model.schema, RecordReader(model, used)
        given, learned = self._reader.features, schema.learned_among(used.tolist())
        features = np.append(used, np.setdiff1d([*given, *learned], used)).astype(np.int64)
        places = np.zeros(schema.n_features, np.int64)
        places[features] = np.arange(len(features))
        scan = make_scan(compact, model.n_outputs, chooser.max_slots)
        n_codes = schema.category_counts[used] + 1
        layout = scan or make_level_order(compact, n_codes, model.n_outputs)
        self.most_rows = chooser.most_quick_rows(layout)
        self._job = FewRows(
            layout=layout,
            add_trees=scan_rows if scan else walk_rows,
            n_cells=self._reader.n_cells,
            n_places=len(features),
            single_dtype=id(_SINGLE),
            double_dtype=id(_DOUBLE),
            cells=self._reader.cells,
            cell_places=places[given],
            holds_floats=schema.holds_floats[given],
            derive=derive_row if len(features) > len(given) else None,
            recipe=recipe_for(learned, places, schema),
            base=model.base,
            has_offset=model.needs_offset,
            divisor=model.divisor,
        )
        self._run, self._n_outputs = as_builtin(predict_rows, self._job), model.n_outputs
        self.takes_arrays, self._needs_offset = self._reader.is_plain, model.needs_offset

    def values(self, X: Array) -> Array | None:
        """As `predict`, for a short array and a model of one output, and with one axis."""
        if (
            X.ndim == 2
            and (n_rows := len(X)) <= self.most_rows
            and self._run(X, raw := _empty(n_rows))
        ):
            return raw
        return None

    def predict(self, X: Any, offset: str | None = None) -> Array | None:
        """None for anything unusual, which the general path then reads or refuses."""
        if type(X) is np.ndarray and self.takes_arrays:
            raw = np.empty((len(X), self._n_outputs))
            if self._run(X, raw):
                return raw
            is_convertible = X.dtype.kind in "fiub" and X.size <= _MAX_CONVERTED
            rows = X.astype(_DOUBLE) if is_convertible else None
        elif self._needs_offset != (offset is not None):
            return None
        elif type(X) is dict:
            rows = self._reader.read([X], offset)
        elif type(X) is not list or len(X) > min(_MAX_RECORDS, self.most_rows):
            return None
        elif (types := set(map(type, X))) == {dict}:
            rows = self._reader.read(X, offset)
        else:
            rows = array_of_lists(X) if types == {list} and self.takes_arrays else None
        if rows is None:
            return None
        raw = np.empty((len(rows), self._n_outputs))
        return raw if self._run(rows, raw) else None
