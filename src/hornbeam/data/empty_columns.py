"""Find the columns of a wide sparse table that a fit has to look at."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import WIDE_ABOVE
from hornbeam.core.schema import Schema
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.jit import Array

MOST_COLUMNS_KEPT_WHOLE = 256
"""Up to here empty columns cost little, and a sparse table gives exactly its dense form's model."""


def may_drop_columns(table: Table) -> bool:
    return table.is_sparse and table.n_columns > MOST_COLUMNS_KEPT_WHOLE


def columns_to_fit(table: Table, schema: Schema, rows: Array, drops_repeats: bool) -> Array:
    """The schema's columns, in order, less the plain ones that are zero in all of the `rows`.

    Columns whose only entry is in the same row, with the same sign, all make the same split.
    `drops_repeats` keeps only the first of them: half of the words of a text may occur once.
    """
    if not may_drop_columns(table) or schema.absent_is_missing:
        return np.arange(schema.n_columns)
    matrix = table.matrix if len(rows) == table.n_rows else table.matrix[rows]
    if table.names is not None:
        matrix = matrix[:, match_columns(table, schema)]
    entries = matrix.tocoo(copy=False)
    nonzero = np.flatnonzero(entries.data)
    is_kept = np.zeros(schema.n_columns, bool)
    is_kept[entries.col[nonzero]] = True
    if drops_repeats and np.count_nonzero(is_kept) > WIDE_ABOVE:
        is_kept[_repeats(entries.row[nonzero], entries.col[nonzero], entries.data[nonzero])] = False
    is_kept[list(schema.kinds)] = True
    is_kept[0] |= not is_kept.any()  # A table needs a column.
    return np.flatnonzero(is_kept)


def _repeats(rows: Array, columns: Array, values: Array) -> Array:
    lone = np.flatnonzero((np.bincount(columns) == 1)[columns] & np.isfinite(values))
    lone = lone[np.argsort(columns[lone])]
    splits = 2 * rows[lone].astype(np.int64) + (values[lone] > 0)
    return np.delete(columns[lone], np.unique(splits, return_index=True)[1])
