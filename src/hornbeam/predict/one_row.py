"""The short path for one row, where nearly all of the time would otherwise be Python's."""

from __future__ import annotations

import ctypes
import struct
from operator import itemgetter
from typing import Any

import numpy as np

from hornbeam.backends.cpu.forks import MOST_ROW_FEATURES, Forks, OneRow, predict_row
from hornbeam.core.model import Model
from hornbeam.core.schema import Categories
from hornbeam.jit import Array
from hornbeam.jit.compiler import direct

_ITEM_SIZES = {np.dtype(np.float32): 4, np.dtype(np.float64): 8}
_PLAIN = {float, int, bool, np.float64, np.float32, np.int64}


def suits(model: Model, used: Array) -> bool:
    if (used >= model.schema.n_columns).any():  # A derived feature is not in the row.
        return False
    kinds = map(model.schema.kinds.get, used.tolist())
    is_simple = all(kind is None or isinstance(kind, Categories) for kind in kinds)
    return (
        is_simple
        and len(used) <= MOST_ROW_FEATURES
        and model.combination != "median"
        and not model.needs_offset
    )


class RowPredictor:
    """Gives None for anything unusual, which the general path then reads or refuses."""

    def __init__(self, model: Model, used: Array, compact: Forks) -> None:
        schema = model.schema
        are_levels = schema.level_counts[used] >= 0
        self._job = OneRow(compact, used, are_levels.view(np.uint8), model.base, model.divisor)
        self._run = direct(predict_row, self._job)
        self._shape = None if are_levels.any() else (1, schema.n_columns)
        self._result, self._width = ctypes.c_double * model.n_outputs, model.n_outputs
        # Twice the first name, so that the getter gives a tuple even for one column.
        self._get = itemgetter(*schema.names, schema.names[0]) if schema.names else None
        self._pack = struct.Struct(f"{schema.n_columns + 1}d").pack
        self._levels = [
            (at, kind.positions)
            for at, kind in schema.kinds.items()
            if isinstance(kind, Categories)
        ]

    def __call__(self, X: Any) -> Array | None:
        if type(X) is dict:
            row, item_size = self._pack_dict(X), 8
        elif X.shape == self._shape and X.dtype in _ITEM_SIZES:
            row, item_size = X.tobytes(), X.itemsize
        else:
            return None
        if row is None:
            return None
        raw: Any = self._result()
        self._run(row, item_size, raw)
        return np.ndarray((1, self._width), np.float64, raw)

    def _pack_dict(self, X: dict[Any, Any]) -> bytes | None:
        if self._get is None:
            return None
        try:
            values = list(self._get(X))
        except KeyError:
            return None
        for at, positions in self._levels:
            if type(values[at]) is not str and values[at] is not None:
                return None
            values[at] = positions.get(values[at], np.nan)
        values[-1] = 0.0
        if not _PLAIN.issuperset(map(type, values)):
            values = [np.nan if value is None else value for value in values]
            if not _PLAIN.issuperset(map(type, values)):
                return None
        return self._pack(*values)
