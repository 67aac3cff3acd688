"""Turn dicts into rows of 64-bit cells, for the few-rows path.

A row has a cell for each column. Then come the calendar parts, the text scores and the CTRs that
the model needs, and last any offset. A cell is a float, or a key if its feature has no floats.
"""

from __future__ import annotations

import datetime as dt
import struct
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.columns import category_text
from hornbeam.data.derivation import inputs_of
from hornbeam.data.kinds.ctr import Ctr
from hornbeam.data.kinds.imported_categories import MISSING_CATEGORY, Hashes, signed_hashes
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.table import only_row
from hornbeam.data.targets import MAX_MAGNITUDE
from hornbeam.data.text.vocabulary import TextScorer, Vocabulary
from hornbeam.inference.cells import (
    NUMBERS,
    READERS,
    TEXTS,
    InstantReader,
    UnusualCellError,
    instant_of,
    is_absent,
    read_number,
    skip_cell,
)
from hornbeam.jit import Array

_HASHED = {str, int, bool, np.int64, type(None)}
_TIMES = {dt.datetime, dt.time, dt.timedelta}


def record_of_frame(X: Any, schema: Schema) -> dict[Any, Any] | None:
    """The cells of a frame of one row, unless Python's types have lost some nanoseconds."""
    record = only_row(X, schema)
    for dtype in X.dtypes if record and _TIMES.intersection(map(type, record.values())) else ():
        if getattr(dtype, "time_unit", None) == "ns" or str(dtype) == "Time":  # Of Polars.
            return None
    return record


def array_of_lists(rows: list[list[Any]]) -> Array | None:
    """None unless the rows hold only numbers, and equally many."""
    if not NUMBERS.issuperset(map(type, chain.from_iterable(rows))):
        return None
    try:
        return np.array(rows, np.float64)
    except (ValueError, OverflowError):
        return None


def separate_ctrs(schema: Schema, used: Array) -> tuple[Array, Array]:
    """The used features that are not CTRs, and those that are."""
    ctrs = [at for at, one in schema.learned_among(used.tolist()).items() if isinstance(one, Ctr)]
    return np.setdiff1d(used, ctrs).astype(np.int64), np.array(ctrs, np.int64)


def can_read_records(schema: Schema, used: Array) -> bool:
    others, ctrs = separate_ctrs(schema, used)

    def kinds_read_by(features: Array) -> set[type]:
        columns = schema.feature_columns[inputs_of(schema, features)].tolist()
        return {type(schema.kinds[at]) for at in columns if at in schema.kinds}

    inputs = inputs_of(schema, others)
    parts = inputs[(inputs >= schema.n_columns) & (inputs < schema.first_learned)]
    return (
        kinds_read_by(others) <= {*READERS, Instants, Hashes}
        and kinds_read_by(parts) <= {Instants}
        and kinds_read_by(ctrs) <= {Hashes}
    )


class _HashedCells:
    """Reads a row's categories that are known by their hashes, and computes its CTRs."""

    def __init__(self, schema: Schema, used: Array) -> None:
        self.numbers = numbers = separate_ctrs(schema, used)[1]
        ctrs: list[Any] = list(schema.learned_among(numbers.tolist()).values())
        inputs = inputs_of(schema, numbers)
        self._evaluate = Ctr.evaluator(ctrs, inputs)
        self.ctr_columns = schema.feature_columns[inputs].tolist()
        read = {*used.tolist(), *self.ctr_columns}
        self.kinds = {
            at: kind for at, kind in schema.kinds.items() if type(kind) is Hashes and at in read
        }

    def replace_hashed(self, cells: list[Any]) -> None:
        """Each such cell becomes its category's key, and the CTRs are appended."""
        hashes = {}
        for at, kind in self.kinds.items():
            if type(cell := cells[at]) not in _HASHED:
                raise UnusualCellError
            (code,) = kind.hashes_of([MISSING_CATEGORY if cell is None else category_text(cell)])
            cells[at], hashes[at] = kind.positions.get(str(code), MISSING), signed_hashes(code)
        if len(self.numbers):
            values = [
                hashes[at] if at in hashes else read_number(cells[at]) for at in self.ctr_columns
            ]
            cells += np.ravel(self._evaluate(np.array(values, np.float64)[:, None], 1)).tolist()


class RecordReader:
    def __init__(self, model: Model, used: Array) -> None:
        schema, kinds = model.schema, model.schema.kinds
        inputs = inputs_of(schema, separate_ctrs(schema, used)[0]).tolist()
        self._hashed = hashed = _HashedCells(schema, used)
        read = {*schema.feature_columns[inputs].tolist(), *hashed.ctr_columns}
        self._with_kinds = sorted(read & kinds.keys())
        self._readers = [
            (at, READERS[type(kind)](kind) if at in read else skip_cell)
            for at, kind in kinds.items()
            if at not in read or type(kind) in READERS
        ]
        self._dates: list[tuple[int, InstantReader]] = []
        appended = []
        for column in (at for at in self._with_kinds if type(kinds[at]) is Instants):
            parts = [at for at in inputs if at != column and schema.feature_columns[at] == column]
            names = [str(schema.column_and_part(at)[1]) for at in parts]
            self._dates.append((column, InstantReader(schema, column, names)))
            appended += parts
        scores: dict[tuple[int, Vocabulary], dict[int, Array]] = {}
        for at in (at for at in inputs if at >= schema.first_learned):
            score: Any = schema.learned[at - schema.first_learned]
            scores.setdefault((score.columns[0], score.vocabulary), {})[at] = score.weights
        self._texts: list[tuple[int, Any, TextScorer]] = [
            (column, kinds[column], TextScorer(vocabulary, list(weights.values())))
            for (column, vocabulary), weights in scores.items()
        ]
        appended += [at for weights in scores.values() for at in weights]
        appended += hashed.numbers.tolist()
        columns = [at for at in inputs if at < schema.n_columns]
        self.features = np.array(columns + appended, np.int64)
        """Those that a row supplies."""
        self.cells = np.append(columns, schema.n_columns + np.arange(len(appended))).astype(
            np.int64
        )
        """Where each of them is in a row."""
        self.n_cells = schema.n_columns + len(appended) + model.needs_offset
        self.is_plain = not self._with_kinds and self.n_cells == schema.n_columns
        """Whether an array of numbers is such rows already."""
        forms = np.full(self.n_cells, "d")
        forms[[at for at in self._with_kinds if not kinds[at].holds_floats]] = "q"
        self._pack_into = struct.Struct("".join(forms.tolist())).pack_into
        # Twice the first name, so that the getter gives a tuple even for one column.
        self._get = itemgetter(*schema.names, schema.names[0]) if schema.names else None

    def read(self, records: list[Any], offset: str | None) -> Array | None:
        """None if any is unusual. `offset` is the key of the offset, if the model needs one."""
        if self._get is None:
            return None
        rows = np.empty((len(records), self.n_cells))
        try:
            if len(records) > 1:
                self._require_alike(list(map(self._get, records)))
            for number, record in enumerate(records):
                cells = self._cells_of(self._get(record))
                if offset is not None:
                    cells.append(_read_offset(record[offset]))
                self._pack_into(rows.data, 8 * self.n_cells * number, *cells)
        except (KeyError, ValueError, OverflowError, struct.error):
            return None
        return rows

    def _require_alike(self, rows: list[tuple[Any, ...]]) -> None:
        """In a column of mixed types, the general path reads a cell according to the others."""
        for at in self._with_kinds:
            types = {type(row[at]) for row in rows if row[at] is not None}
            if len(types) > 1 or at in self._hashed.kinds:
                raise UnusualCellError
        for at, _ in self._dates:
            instants = (instant_of(row[at]) for row in rows)
            if len({has_zone for ticks, has_zone in instants if ticks is not None}) > 1:
                raise UnusualCellError

    def _cells_of(self, given: tuple[Any, ...]) -> list[Any]:
        *cells, _ = given
        for at, read in self._readers:
            cells[at] = read(given[at])
        for at, read_date in self._dates:
            cells[at], parts = read_date(given[at])
            cells += parts
        for at, kind, score in self._texts:
            # A known category is read as it was spelled in training.
            text = given[at] if cells[at] == MISSING else kind.categories[cells[at]]
            if type(text) not in TEXTS and not is_absent(text):
                raise UnusualCellError
            cells += score(text if type(text) in TEXTS else "")
        if self._hashed.kinds or len(self._hashed.numbers):
            self._hashed.replace_hashed(cells)
        if NUMBERS.issuperset(map(type, cells)):
            return cells
        return [cell if type(cell) in NUMBERS else read_number(cell) for cell in cells]


def _read_offset(cell: Any) -> Any:
    if type(cell) in NUMBERS and abs(float(cell)) <= MAX_MAGNITUDE:
        return cell
    raise UnusualCellError
