"""Read a Parquet file's columns, whole or a piece at a time. Its types are taken as they are."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.threads import map_in_threads, thread_count
from hornbeam.data.columns import Column, Labels, Numbers, Times, as_labels
from hornbeam.data.files.arrow_arrays import fill_nulls, pa, pc, pq, require_arrow, to_numpy
from hornbeam.data.files.cell_types import POINT, TypeConverter
from hornbeam.data.files.cells import Cells, respell
from hornbeam.data.files.prefetch import read_ahead
from hornbeam.data.files.request import Choice, Request, fold
from hornbeam.jit import Array

CELLS_PER_PIECE, CELLS_PER_THREAD = 2**23, 2**20
_MOST_ROWS_PER_CALL = 2**20
"""Ctrl-C waits for a call to Arrow."""
_MILLISECONDS = np.array([30 * 86_400_000, 86_400_000, 1])
"""In an interval's months, days and milliseconds."""


class DamagedFileError(Exception):
    """Arrow cannot read the file."""


class Piece(NamedTuple):
    first_row: int
    columns: dict[int, Column]


class Parquet:
    def __init__(self, path: Path, request: Request) -> None:
        require_arrow()
        self._path, self._metadata, self.converter = path, None, TypeConverter(request, POINT)
        with self._open() as file:
            self._metadata, schema = file.metadata, file.schema_arrow
            self.n_rows: int = file.metadata.num_rows
            self._logical_types = {leaf.path: str(leaf.logical_type) for leaf in file.schema}
        self._names, self._types = schema.names, list(map(_stored_type, schema.types))
        self.header = ["" if name.startswith("__index_level_") else name for name in self._names]
        self._namesakes = [schema.get_all_field_indices(name) for name in self._names]
        self._is_int64: dict[int, bool] = {}
        kept = set(map(fold, request.keep))
        for at, kind in enumerate(self._types):
            is_whole = pa.types.is_decimal(kind) and kind.scale == 0
            if is_whole and fold(self._names[at]) in kept and not self._fits_int64(at):
                self._types[at] = pa.string()  # Floats would merge such long ids.

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with pa.OSFile(os.fsencode(self._path)) as stream:
            try:
                # With no buffer, or with `pre_buffer`, Arrow holds whole row groups in memory.
                yield pq.ParquetFile(
                    stream,
                    metadata=self._metadata,
                    buffer_size=2**14,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",  # Nanoseconds end in the year 2262.
                )
            except MemoryError:
                raise
            except (pa.ArrowException, OSError) as error:
                raise DamagedFileError(str(error).strip().partition("\n")[0]) from error

    def pieces(self, places: Collection[int], n_rows: int | None = None) -> Iterator[Piece]:
        """A row group can only be read from its start, so threads divide columns, not rows."""
        step = n_rows or max(CELLS_PER_PIECE // (len(self.header) + 8), 1)
        n_cells, ordered = min(step, self.n_rows) * len(places), sorted(places)
        n_threads = thread_count(None, min(n_cells / CELLS_PER_THREAD, len(places)))
        with ExitStack() as stack:
            columns = (self._columns(ordered[at::n_threads], step) for at in range(n_threads))
            readers = [stack.enter_context(closing(reader)) for reader in columns]
            for first_row in range(0, max(self.n_rows, 1), step):
                groups = map_in_threads(next, readers, n_threads)
                yield Piece(first_row, {at: group[at] for group in groups for at in group})

    def read(
        self, piece: Piece | None, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        places = sorted({*choices, *kept})
        columns = self._whole_columns(places) if piece is None else piece.columns
        return {at: self._as_chosen(at, columns[at], choices.get(at)) for at in places}

    def place(self, piece: Piece | None, row: int) -> str:
        return f"row {(piece.first_row if piece else 0) + row + 1}"

    def is_typed_by_cells(self, at: int, choice: Choice) -> bool:
        """Whether one piece may give the column another type than the next does."""
        return at < len(self._types) and choice.content not in (None, "text") and self._is_text(at)

    def _is_text(self, at: int) -> bool:
        name, is_interval = str(self._types[at]), self._logical_type(at) == "Interval"
        return ("string" in name or "binary" in name) and not is_interval

    def _logical_type(self, at: int) -> str | None:
        return self._logical_types.get(self._names[at])

    def _as_chosen(self, at: int, column: Column, choice: Choice | None) -> Column | Cells:
        if choice is None or not (choice.content == "text" or self.is_typed_by_cells(at, choice)):
            return column
        codes, texts = as_labels(column)
        if choice.content == "text":
            return Labels(codes, respell(texts, choice.categories))
        return Cells(np.where(codes < 0, len(texts), codes), [*texts, ""])

    def _whole_columns(self, places: list[int]) -> dict[int, Column]:
        """A few at a time, since each is held twice while it is converted."""
        step = max(CELLS_PER_PIECE // max(self.n_rows, 1) // 2, 1)
        groups = (places[at : at + step] for at in range(0, len(places), step))
        found = read_ahead(lambda group: next(self._columns(group, max(self.n_rows, 1))), groups)
        return {at: column for group in found for at, column in group.items()}

    def _columns(self, places: list[int], step: int) -> Generator[dict[int, Column]]:
        for at in places:
            if pa.types.is_nested(self._types[at]):
                raise ValueError(
                    f"Column {self.header[at]!r} holds lists or records. Flatten it, or leave it "
                    f"out with {self.converter.request.option('drop', self.header[at])}."
                )
        for arrays in self._arrays(places, step):
            yield {at: self._convert(at, arrays.pop(at)) for at in places}

    def _arrays(self, places: list[int], step: int) -> Iterator[dict[int, Any]]:
        """Each has `step` rows, except the last. Arrow's own batches may end at any row."""
        # Arrow selects by name, and gives every column that has the name.
        names = list(dict.fromkeys(self._names[at] for at in places))
        with self._open() as file:
            size, n_held, held = min(step, _MOST_ROWS_PER_CALL), 0, []
            batches = file.iter_batches(size, columns=names, use_threads=False)
            if not self.n_rows:
                yield {at: pa.nulls(0, self._types[at]) for at in places}
            for first_row in range(0, self.n_rows, step):
                n_rows = min(step, self.n_rows - first_row)
                while n_held < n_rows:
                    if (batch := next(batches, None)) is None:
                        raise DamagedFileError("It has fewer rows than it says.")
                    held.append(batch)
                    n_held += len(batch)
                table = pa.Table.from_batches(held)
                held, n_held = table.slice(n_rows).to_batches(), n_held - n_rows
                yield {at: self._select(table, at).slice(0, n_rows) for at in places}

    def _select(self, table: Any, at: int) -> Any:
        found = table.schema.get_all_field_indices(self._names[at])
        return table.column(found[self._namesakes[at].index(at)])

    def _convert(self, at: int, column: Any) -> Column:
        kind, types = self._types[at], pa.types
        if self._is_text(at):
            return _labels(column.cast(kind), self._logical_type(at) == "UUID")
        array = _one_array(column.cast(kind))
        if self._logical_type(at) == "Interval":
            parts = to_numpy(array, np.dtype(("<u4", 3)))
            return _times(array, parts @ _MILLISECONDS * 1000, "m8[us]")
        if types.is_temporal(kind):
            return _temporal(array)
        if types.is_decimal(kind):
            # Arrow's direct cast to a float can miss the nearest one.
            is_whole = kind.scale == 0 and self._fits_int64(at)
            array = array.cast(pa.string()).cast(pa.int64() if is_whole else pa.float64())
        elif types.is_null(kind) or types.is_float16(kind):
            array = array.cast(pa.float64() if types.is_null(kind) else pa.float32())
        # NumPy knows Arrow's other names for types.
        dtype = {"bool": bool, "float": np.float32}.get(str(array.type), str(array.type))
        missing = to_numpy(array.is_null(), bool) if array.null_count else None
        return Numbers(fill_nulls(array, dtype, 0), missing)

    def _fits_int64(self, at: int) -> bool:
        """Databases export whole numbers as decimals, and floats would merge large ones."""
        if at not in self._is_int64:
            parts = self._arrays([at], _MOST_ROWS_PER_CALL)
            ranges = (pc.min_max(part[at].cast(pa.decimal256(76, 0))) for part in parts)
            ends = (end or 0 for pair in ranges for end in pair.as_py().values())
            self._is_int64[at] = all(abs(int(end)) < 2**63 for end in ends)
        return self._is_int64[at]


def _stored_type(kind: Any) -> Any:
    """The type of the values, without any dictionary or extension around it."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return getattr(kind, "storage_type", kind)


def _one_array(column: Any) -> Any:
    chunks = getattr(column, "chunks", [column])
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _labels(column: Any, is_uuid: bool) -> Labels:
    encoded = _one_array(column.cast(pa.large_binary()).dictionary_encode())
    cells = encoded.dictionary.to_pylist()
    texts = [str(UUID(bytes=cell)) for cell in cells] if is_uuid else list(map(_decode, cells))
    return Labels(fill_nulls(encoded.indices, np.int32, -1), texts)


def _decode(cell: bytes) -> str:
    """Older writers do not mark their text as text. Other bytes are spelled as in SQL."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return re.sub(rb"""[^ -~]|['"\\]""", lambda byte: b"\\x%02X" % byte[0][0], cell).decode()


def _temporal(array: Any) -> Times:
    kind = array.type
    ticks = to_numpy(array, np.int64 if kind.bit_width == 64 else np.int32)
    if pa.types.is_date(kind):
        return _times(array, ticks if kind.bit_width == 32 else ticks // 86_400_000, "M8[D]")
    if pa.types.is_duration(kind):
        return _times(array, ticks, f"m8[{kind.unit}]")
    # A time of day is a duration from midnight.
    letter, zone = ("M", kind.tz) if pa.types.is_timestamp(kind) else ("m", None)
    values = _times(array, ticks, f"{letter}8[{kind.unit}]").values
    return Times(values if values.dtype == "M8[ns]" else values.astype(f"{letter}8[us]"), zone)


def _times(array: Any, ticks: Array, dtype: str) -> Times:
    return Times(np.where(to_numpy(array.is_null(), bool), np.int64(MISSING), ticks).view(dtype))
