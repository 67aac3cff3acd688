"""How often the rows of a table tie in each column."""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features, SparseFeatures, read_rows, rows_by_piece
from hornbeam.core.keys import MISSING, floats_of_keys
from hornbeam.core.schema import Schema
from hornbeam.jit import Array

_ROWS_THAT_SHOW_IDS, _NEARLY_ALL = 256, 0.9
_MIN_MEASURED_VALUES = 50


def first_keys(features: Features, rows: Array) -> Array:
    """Features × the first few of all workers' rows."""
    wanted = rows[: max(_ROWS_THAT_SHOW_IDS - workers.first(rows), 0)]
    parts = [np.empty((features.n_features, 0), np.int64)]
    for span, piece, places in rows_by_piece(features, wanted):
        parts.append(read_rows(piece, places))
        if span.stop == len(wanted):  # The rest of a streamed table is not read.
            break
    return workers.joined(np.hstack(parts), 1)


def id_columns(keys: Array, schema: Schema) -> Array:
    """From `first_keys`: columns such as a row number or a time, in which even copies differ."""
    is_whole = ~are_fractions(keys[:, :8], schema.holds_floats[: len(keys), None]).any(axis=1)
    is_rising = (
        (keys[:, 1:] >= keys[:, :-1]).mean(axis=1) > _NEARLY_ALL if keys.shape[1] > 1 else False
    )
    ordered = np.sort(keys[is_whole | is_rising])
    n_values = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
    return np.flatnonzero(is_whole | is_rising)[n_values > _NEARLY_ALL * keys.shape[1]]


def are_fractions(keys: Array, holds_floats: Array) -> Array:
    values = floats_of_keys(np.where((holds_floats != 0) & (keys != MISSING), keys, 0))
    return np.asarray(values != np.rint(values))


def tie_chances(features: Features, schema: Schema, sample: Array, n_cells: int) -> Array:
    """For each column, the chance that two separate observations have the same value.

    A sample may show no tie, but a column cannot have more values than the table has cells.
    """
    n_rows, n_columns = workers.count(sample), features.n_features
    if isinstance(features, SparseFeatures):
        stored = features.keys[sample].tocoo()
        is_set = stored.data != features.absent_keys[stored.col]
        columns, keys = stored.col[is_set], stored.data[is_set]
        order = np.lexsort((keys, columns))
        columns, keys = columns[order], keys[order]
    else:
        keys = np.sort(workers.joined(read_rows(features, sample), 1)).ravel()
        columns = np.arange(n_columns).repeat(n_rows)
    is_new = np.ones(len(keys), bool)
    is_new[1:] = (keys[1:] != keys[:-1]) | (columns[1:] != columns[:-1])
    counts = np.diff(np.flatnonzero(is_new), append=len(keys)).astype(np.float64)
    columns, keys = columns[is_new], keys[is_new]
    n_absent = n_rows - np.bincount(columns, counts, n_columns)
    # A measurement with many fractional values does not take the same one twice by chance.
    is_fraction = are_fractions(keys, schema.holds_floats[columns])
    is_measured = np.bincount(columns, is_fraction, n_columns) >= _MIN_MEASURED_VALUES
    ties = counts * (counts - 1) * ~(is_fraction & is_measured[columns])
    n_ties = np.bincount(columns, ties, n_columns) + n_absent * (n_absent - 1)
    return np.maximum(n_ties / max(n_rows * (n_rows - 1), 1), ~is_measured / n_cells)
