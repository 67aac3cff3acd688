"""Take arrays that lie on a GPU as tables, and predict them there."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data.columns import Column, from_array
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.inference.cuda import raw_on_device
from hornbeam.jit import Array
from hornbeam.jit.cuda import borrow, is_on_device, read, require_device
from hornbeam.trees.cuda.encoding import FLOAT_MATRICES, fetch_cells


def adopt(X: Any, *others: Any) -> tuple[Any, ...]:
    """Wrap a device matrix as a table without copying it. Copy targets and the like to the host."""
    require_device()
    on_host = (read(borrow(value)) if is_on_device(value) else value for value in others)
    return _table_of(borrow(X)) if is_on_device(X) else X, *on_host


def _table_of(matrix: Any) -> Table:
    if matrix.ndim != 2 or matrix.dtype not in FLOAT_MATRICES:
        raise ValueError(
            "An X on the GPU must be rows × columns of float32 or float64, but this one is "
            f"{matrix.dtype} with shape {tuple(matrix.shape)}."
        )

    def read_column(position: int, subject: str) -> Column:
        cells = fetch_cells(matrix, np.arange(len(matrix)), np.array([position]))
        return from_array(cells[:, 0], subject)

    return Table(matrix.shape[0], matrix.shape[1], None, read_column, matrix)


def raw_of(model: Model, table: Table, offset: Array | None) -> Array:
    if model.schema.kinds or model.schema.learned:
        raise ValueError(
            "This model reads categories, dates or learned features, which an array on the GPU "
            "cannot give it. Pass X in host memory."
        )
    return raw_on_device(model, table.matrix, match_columns(table, model.schema), offset)
