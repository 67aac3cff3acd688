"""Read a Parquet file's columns, a run of rows at a time. Its types are taken as they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, as_labels, from_array
from hornbeam.data.files.arrow_schema import TimeTypes, read_time_types
from hornbeam.data.files.cell_types import POINT, Typist
from hornbeam.data.files.cells import Cells, Coder, respell
from hornbeam.data.files.database import Database, exact_path, session
from hornbeam.data.files.request import Choice, Request

CELLS_A_PIECE = 2**23
_ZONED = "TIMESTAMP WITH TIME ZONE"
_WITHOUT_ZONE = {_ZONED: "::TIMESTAMP", "TIME WITH TIME ZONE": "::TIME"}
"""Older versions of Arrow mark every time of day as UTC."""
_AS_TEXT = ("VARCHAR", "UUID", "JSON", "ENUM", "BLOB")


class Parquet:
    def __init__(self, path: Path, request: Request, database: Database) -> None:
        self._path, self._database = exact_path(path), database
        table = database.read_parquet(self._path, hive_partitioning=False)
        self.header = ["" if name.startswith("__index_level_") else name for name in self._names()]
        self.typist, self._types = Typist(request, POINT), list(map(str, table.types))
        self._is_numbered = "file_row_number" not in map(str.lower, table.columns)
        stored = self._rows("value FROM parquet_kv_metadata($1) WHERE key = 'ARROW:schema'")
        self._times = read_time_types(stored[0][0]) if stored else TimeTypes({}, {})

    def _rows(self, query: str) -> list[Any]:
        return self._database.execute(f"SELECT {query}", [self._path]).fetchall()

    def _names(self) -> Iterator[str]:
        """As they were written: DuckDB would rename Size beside size."""
        n_nested = 0
        for name, n_children in self._rows("name, num_children FROM parquet_schema($1)")[1:]:
            if not n_nested:
                yield name
            n_nested = max(n_nested - 1, 0) + (n_children or 0)

    def pieces(self) -> Iterator[range]:
        n_rows = self._rows("num_rows FROM parquet_file_metadata($1)")[0][0]
        step = max(CELLS_A_PIECE // (len(self.header) + 8), 1)
        for start in range(0, max(n_rows, 1), step):
            yield range(start, min(start + step, n_rows))

    def read(
        self, pieces: list[range], choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        places, start, stop = sorted({*choices, *kept}), pieces[0].start, pieces[-1].stop
        rows = f"LIMIT {stop - start} OFFSET {start}"
        if self._is_numbered:  # This skips whole row groups.
            rows = f"WHERE file_row_number >= {start} AND file_row_number < {stop}"
        with session(self._database) as cursor:
            arrays = cursor.execute(
                f"SELECT {', '.join(f'{self._select(at)} AS v{at}' for at in places)} "
                f"FROM read_parquet($1, hive_partitioning = false) {rows}",
                [self._path],
            ).fetchnumpy()
        return {at: self._column(at, arrays.pop(f"v{at}"), choices.get(at)) for at in places}

    def is_typed_by_cells(self, at: int, choice: Choice) -> bool:
        """Whether one piece may give the column another type than the next does."""
        kind = self._types[at] if at < len(self._types) else ""
        if kind.startswith(_AS_TEXT):
            return choice.content not in (None, "text")
        return kind.startswith("TIME") and not kind.startswith("TIMESTAMP")

    def _select(self, at: int) -> str:
        kind = self._types[at]
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
            raise ValueError(
                f"Column {self.header[at]!r} holds lists or records. Flatten it, or leave it out "
                f"with {self.typist.request.option('drop', self.header[at])}."
            )
        cast = "::VARCHAR" if kind.startswith(_AS_TEXT) else _WITHOUT_ZONE.get(kind, "")
        return f"#{at + 1}{cast}"

    def _column(self, at: int, values: Any, choice: Choice | None) -> Column | Cells:
        if isinstance(values, np.ma.MaskedArray) and not values.mask.any():
            values = values.data
        content = choice and choice.content
        if self._types[at].startswith(_AS_TEXT):
            (coder := Coder()).add(values.tolist())
            codes, texts, _ = coder.cells()
            if content not in (None, "text"):
                return Cells(codes, [text or "" for text in texts])
            is_text = np.array([text is not None for text in texts], bool)
            levels = [text for text in texts if text is not None]
            column: Column = Labels(np.where(is_text, np.cumsum(is_text) - 1, -1)[codes], levels)
        else:
            if at in self._times.units and values.dtype == np.int64:
                values = values.astype(f"m8[{self._times.units[at]}]")
            if self._types[at] == "DATE":
                values = values.astype("M8[D]")
            column = from_array(values, f"Column {self.header[at]!r}")
            if self._types[at] == _ZONED and isinstance(column, Times):
                column = Times(column.values, self._times.zones.get(at) or "UTC")
        if choice is None or content != "text":
            return column
        codes, levels = as_labels(column)
        return Labels(codes, respell(levels, choice.levels))

    def place(self, pieces: list[range], row: int) -> str:
        return f"row {pieces[0].start + row + 1}"

    def release(self, piece: range) -> None:
        """A piece holds nothing."""
