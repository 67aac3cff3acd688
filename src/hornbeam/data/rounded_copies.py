"""Recognise copies of a row whose numbers were rounded, as in another export of the same records.

Numbers are compared on a grid that is far coarser than such rounding. That would also join rows
that are merely close, so it is done only if a sample of the table holds rounded copies.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features, dense_features, read_rows, rows_by_piece
from hornbeam.core.keys import floats_or_nan
from hornbeam.core.schema import Schema
from hornbeam.data.row_hashes import hash_rows
from hornbeam.data.ties import are_fractions
from hornbeam.jit import Array

_MAX_COLUMNS, _SAMPLE_ROWS = 16, 256
_MIN_PAIRS, _MIN_PAIRS_PER_ROW, _FAR_CLOSER = 5, 0.04, 5e-4
_ROUNDING = 2e-4
"""As a fraction of a column's range. Rows that are this close in every column may be copies."""
_MIN_STEPS, _CELLS_PER_PAIR = 256, 1000
_RARELY_EQUAL = 1e-3
"""How many others a row may equal by chance once it is rounded to float32."""
_OFF_ROUND_NUMBERS = 0.381966
"""Shifts the grid, so that round numbers do not lie on its lines."""


class RoundedRows(NamedTuple):
    hashes: Array
    y: Array
    """On the grid, if it holds numbers."""


def is_float32_enough(schema: Schema, columns: Array, keys: Array, n_rows: int) -> bool:
    """Whether separate rows still differ in `columns` as float32. `keys` are their first rows.

    They may not if a measurement varies only in its later digits, as positions in one street do.
    """
    ordered = np.sort(keys[are_fractions(keys, schema.holds_floats[columns, None]).any(axis=1)])
    is_precise = np.count_nonzero(np.diff(ordered), axis=1) > keys.shape[1] / 2
    values = _numbers(ordered[is_precise][:_MAX_COLUMNS])
    if not len(values):
        return True
    steps = np.abs(np.nanmedian(values, axis=1)) * np.finfo(np.float32).eps
    return bool(n_rows * np.minimum(steps / _ranges(values)[:, 0], 1).prod() < _RARELY_EQUAL)


def match_rounded(
    features: Features, schema: Schema, y: Array, rows: Array, columns: Array, keys: Array
) -> RoundedRows | None:
    """Hashes of `columns` and targets that rounded copies share, or None if there are none.

    `keys` are the first rows of those columns.
    """
    is_fractional = are_fractions(keys, schema.holds_floats[columns, None]).any(axis=1)
    ordered = np.sort(keys[is_fractional])
    n_values = np.count_nonzero(np.diff(ordered), axis=1)
    most_precise = np.argsort(-n_values, stable=True)[:_MAX_COLUMNS]
    n_precise = np.count_nonzero(n_values[most_precise] > keys.shape[1] / 8)
    if n_precise < 2:  # Separate rows are often close in one column.
        return None
    measured = features.select(columns[is_fractional][most_precise])
    first_values = _numbers(ordered[most_precise])
    ranges = _ranges(first_values)
    sample = _rows_past(measured, rows, ordered[most_precise[0], keys.shape[1] // 4])
    if not _holds_rounded_copies(_numbers(sample) / ranges):
        return None
    n_steps = max(
        _MIN_STEPS, round((_CELLS_PER_PAIR * workers.count(rows) ** 2) ** (1 / n_precise))
    )
    cells = _on_grid(_numbers(read_rows(measured, rows)) / ranges, n_steps)
    gridded = dense_features(len(rows), list(cells), are_keys=False)
    hashes = hash_rows(gridded, [np.arange(len(cells))], np.arange(len(rows)))[0]
    hashes += hash_rows(features, [columns[~is_fractional]], rows)[0] << 1
    if y.dtype.kind == "f":
        y = _on_grid(y / _ranges(workers.joined(y, 1)), _MIN_STEPS)
    return RoundedRows(hashes, y)


def _numbers(keys: Array) -> Array:
    """Missing and infinite values are all NaN."""
    values = floats_or_nan(keys)
    return np.where(np.isfinite(values), values, np.nan)


def _ranges(values: Array) -> Array:
    """The width of the middle four fifths of each column's distinct values."""
    distinct = [np.unique(column[~np.isnan(column)]) for column in values]
    ranges = [column[-1 - len(column) // 10] - column[len(column) // 10] for column in distinct]
    return np.array([[width or 1.0] for width in ranges])


def _on_grid(scaled: Array, n_steps: int) -> Array:
    return np.asarray(np.floor(scaled * n_steps + _OFF_ROUND_NUMBERS))


def _rows_past(features: Features, rows: Array, start: int) -> Array:
    """The keys of the rows that come next after `start` in the first column, in its order.

    Unlike a random sample, these hold a row's copies along with it.
    """
    parts = [np.empty((features.n_features, 0), np.int64)]
    for _, piece, places in rows_by_piece(features, rows):
        keys = read_rows(piece.select(np.array([0])), places)[0]
        is_taken = keys > start
        if len(later := keys[is_taken]) > _SAMPLE_ROWS:
            is_taken &= keys <= np.partition(later, _SAMPLE_ROWS)[_SAMPLE_ROWS]
        taken = np.flatnonzero(is_taken)
        lowest = np.sort(taken[np.argsort(keys[taken], stable=True)[:_SAMPLE_ROWS]])
        parts.append(read_rows(piece, places[lowest]))
    sample = workers.joined(np.hstack(parts), 1)
    return sample[:, np.argsort(sample[0], stable=True)[:_SAMPLE_ROWS]]


def _holds_rounded_copies(scaled: Array) -> bool:
    """Whether many rows have a neighbour that is far closer than other rows are, yet not equal."""
    scaled = np.nan_to_num(scaled[:, np.lexsort(_on_grid(scaled, _MIN_STEPS))], nan=1e9)
    to_next, to_tenth = (
        np.abs(scaled[:, step:] - scaled[:, :-step]).max(axis=0, initial=0) for step in (1, 10)
    )
    if not len(to_tenth):
        return False
    is_pair = (to_next > 0) & (to_next < min(_ROUNDING, _FAR_CLOSER * np.median(to_tenth)))
    return bool(is_pair.sum() >= max(_MIN_PAIRS, _MIN_PAIRS_PER_ROW * len(is_pair)))
