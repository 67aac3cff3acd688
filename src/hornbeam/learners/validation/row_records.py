"""Record a model's training rows, so that diagnostics can warn when they are given the same rows.

A record is a Bloom filter with one hash function: each row sets one bit. A recorded row always
finds its bit set, and so does about one in nine of all other rows. The record therefore cannot
confirm a guess at one row, but it does show whether a table holds many. Targets are not hashed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import (
    DenseFeatures,
    Features,
    Sources,
    dense_features,
    read_keys,
    read_rows,
    rows_by_piece,
)
from hornbeam.core.model import Model
from hornbeam.core.random import derive
from hornbeam.core.schema import Schema
from hornbeam.data.extraction import extract
from hornbeam.data.matching import match_columns
from hornbeam.data.sampling import spaced_rows
from hornbeam.data.subset import only_columns, take_rows
from hornbeam.data.table import Table, as_table
from hornbeam.deferred import deferred
from hornbeam.jit import Array, Int64s, kernel, stack

device_encoding = deferred("hornbeam.trees.cuda.encoding")

MOST_ROWS = 2**16
"""Of a longer table, an evenly spaced sample is recorded. A row takes one byte."""
MOST_RECORDS = 4
_MOST_COLUMNS, _ROWS_PER_READ = 32, 512
_NODES_THAT_RANK = 2**14
_BEYOND_FLOAT32 = 29
"""These bits of a float64 are rounded off, since a cast or a trip through CSV may change them."""


class RowRecord(NamedTuple):
    columns: Array
    """The columns that are hashed."""
    bits: Array
    """Eight to a byte."""
    n_rows: int
    """How many rows the fit had."""
    n_repeated: int
    """How many recorded rows equal another in these columns."""
    digest: int
    """The sum of the recorded rows' hashes."""

    @property
    def fill(self) -> float:
        """The chance that a row which was not recorded finds its bit set."""
        return float(np.unpackbits(self.bits).mean())

    def _places(self, hashes: Array) -> Array:
        """The digest makes the false matches of two records independent."""
        return np.asarray((hashes ^ self.digest) % (8 * len(self.bits)))

    def matches(self, hashes: Array) -> Array:
        return np.asarray(np.unpackbits(self.bits)[self._places(hashes)], bool)

    def is_of(self, hashes: Array) -> bool:
        """Whether the hashes are of the whole recorded table (in the same order, if it is long)."""
        return len(hashes) == self.n_rows and spaced_rows(hashes, MOST_ROWS).sum() == self.digest


Records = tuple[RowRecord, ...]
"""One for the first fit, and one for each warm start on another table."""


@kernel
def _hash_dense(sources: Sources, shifts: Int64s, rows: Int64s, hashes: Int64s) -> None:
    keys = stack(np.int64, _ROWS_PER_READ)
    for start in range(0, len(rows), _ROWS_PER_READ):
        some, totals = rows[start : min(start + _ROWS_PER_READ, len(rows))], hashes[start:]
        for place in range(len(shifts)):
            read_keys(sources[place], some, keys)
            shift = shifts[place]
            half = (1 << shift) >> 1
            for position in range(len(some)):
                totals[position] = derive(totals[position], (keys[position] + half) >> shift)


def _features(table: Table, schema: Schema, columns: Array, rows: Array) -> tuple[Features, Array]:
    """The features, and the rows' positions in them. Only these rows' text and dates are read."""
    positions = match_columns(table, schema)
    is_converted = table.read_pieces is None and table.matrix is None and bool(schema.kinds)
    if is_converted and len(rows) < table.n_rows:
        part = take_rows(only_columns(table, positions[columns].tolist()), rows)
    elif table.matrix is None or table.is_sparse or isinstance(table.matrix, np.ndarray):
        return extract(table, schema, positions, columns), rows
    else:
        part = as_table(device_encoding.fetch_cells(table.matrix, rows, positions[columns]))
    places = np.zeros(schema.n_columns, np.intp)
    places[columns] = np.arange(len(columns))
    return extract(part, schema, places, columns), np.arange(len(rows))


def row_hashes(table: Table, schema: Schema, columns: Array, rows: Array) -> Array:
    """Hash the ascending `rows` as the model reads them, so that column types do not matter."""
    hashes = np.zeros(len(rows), np.int64)
    if not len(rows):
        return hashes
    shifts = schema.holds_floats[columns].astype(np.int64) * _BEYOND_FLOAT32
    for extent, piece, places in rows_by_piece(*_features(table, schema, columns, rows)):
        if not isinstance(piece, DenseFeatures):
            piece = dense_features(len(places), list(read_rows(piece, places)), are_keys=True)
            places = np.arange(len(places))
        _hash_dense(piece.sources, shifts, places, hashes[extent])
    return hashes


def _columns_to_hash(model: Model) -> Array:
    if model.schema.n_columns <= _MOST_COLUMNS:
        return np.arange(model.schema.n_columns, dtype=np.int64)
    gains = replace(model, nodes=model.nodes[:_NODES_THAT_RANK]).gain_by_column()
    used = np.flatnonzero(gains > 0)
    used = used[np.argsort(-gains[used], kind="stable")[:_MOST_COLUMNS]]
    others = np.setdiff1d(np.arange(_MOST_COLUMNS), used)[: _MOST_COLUMNS - len(used)]
    # Only the first worker has all the trees of a forest.
    return np.asarray(workers.gather(np.union1d(used, others))[0], np.int64)


class RowSample(NamedTuple):
    rows: Array
    n_all: int


def rows_to_record(rows: Array) -> RowSample:
    """For a fit that frees its list of rows before it ends."""
    return RowSample(spaced_rows(rows, MOST_ROWS), workers.count(rows))


def record_rows(earlier: Records, model: Model, table: Table, rows: Array | RowSample) -> Records:
    """Add a record of `rows`. If there are then too many, the second oldest is dropped."""
    sample, n_rows = rows if isinstance(rows, RowSample) else rows_to_record(rows)
    columns = _columns_to_hash(model)
    hashes = workers.joined(row_hashes(table, model.schema, columns, sample))
    ordered = np.sort(hashes)
    is_repeat = ordered[1:] == ordered[:-1]
    n_repeated = np.count_nonzero(np.append(is_repeat, False) | np.append(False, is_repeat))
    blank = np.zeros(len(hashes), np.uint8)
    record = RowRecord(columns, blank, n_rows, int(n_repeated), int(hashes.sum()))
    if any(other.digest == record.digest for other in earlier):
        return earlier
    is_set = np.zeros(8 * len(blank), bool)
    is_set[record._places(hashes)] = True
    later = (*earlier[1:], record._replace(bits=np.packbits(is_set)))
    return (*earlier[:1], *later[1 - MOST_RECORDS :])


def records_to_save(records: Records) -> list[tuple[Any, ...]]:
    """Bytes are saved as floats, which the model file compresses."""
    return [tuple(record._replace(bits=record.bits.astype(np.float64))) for record in records]


def saved_records(saved: Sequence[tuple[Any, ...]] = ()) -> Records:
    """Files of format 1 have none."""
    records = [RowRecord(*fields) for fields in saved]
    if len(records) > MOST_RECORDS or not all(map(_is_valid, records)):
        raise ValueError("its record of the training rows is wrong")
    return tuple(record._replace(bits=record.bits.astype(np.uint8)) for record in records)


def check_columns(records: Records, schema: Schema) -> None:
    if any(record.columns[-1] >= schema.n_columns for record in records):
        raise ValueError("its record of the training rows reads a column that it lacks")


def _is_valid(record: RowRecord) -> bool:
    columns, bits, *counts = record
    return bool(
        all(type(count) is int and -(2**63) <= count < 2**63 for count in counts)
        and (columns.dtype, columns.ndim) == (np.int64, 1)
        and 0 < len(columns) <= _MOST_COLUMNS
        and columns.min() >= 0
        and np.all(np.diff(columns) > 0)
        and (bits.dtype, bits.shape) == (np.float64, (min(record.n_rows, MOST_ROWS),))
        and np.all((bits >= 0) & (bits < 256))
        and 0 <= record.n_repeated <= len(bits)
        and len(bits) > 0
    )
