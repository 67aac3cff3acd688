"""Read a Parquet file's columns, a run of rows at a time. Its types are taken as they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, as_labels, from_array
from hornbeam.data.files.ahead import read_ahead
from hornbeam.data.files.arrow_schema import TimeTypes, read_time_types
from hornbeam.data.files.cell_types import POINT, Typist
from hornbeam.data.files.cells import Cells, Coder, respell
from hornbeam.data.files.database import Database, exact_path, session
from hornbeam.data.files.request import Choice, Request

CELLS_A_PIECE = 2**23
CODED_ROWS = 2**14
_ROWS_A_LEVEL = 8
_WITHOUT_ZONE = {
    "TIMESTAMP WITH TIME ZONE": "::TIMESTAMP",
    "TIMESTAMPTZ_NS": "::TIMESTAMP_NS",
    "TIME WITH TIME ZONE": "::TIME",  # Older versions of Arrow mark every time of day as UTC.
}
_AS_TEXT = ("VARCHAR", "UUID", "JSON", "ENUM", "BLOB")


class Parquet:
    def __init__(self, path: Path, request: Request, database: Database) -> None:
        self._path, self._database = exact_path(path), database
        # The result of a query that has parameters is gathered whole, and then copied.
        quoted = self._path.replace("'", "''")
        self._from = f"FROM read_parquet('{quoted}', hive_partitioning = false)"
        table = database.sql(self._from)
        self.header = ["" if name.startswith("__index_level_") else name for name in self._names()]
        self.typist, self._types = Typist(request, POINT), list(map(str, table.types))
        self._is_numbered = "file_row_number" not in map(str.lower, table.columns)
        self._n_rows = self._rows("num_rows FROM parquet_file_metadata($1)")[0][0]
        self._fitting: dict[int, bool] = {}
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
        n_rows = self._n_rows
        step = max(CELLS_A_PIECE // (len(self.header) + 8), 1)
        for start in range(0, max(n_rows, 1), step):
            yield range(start, min(start + step, n_rows))

    def read(
        self, piece: range | None, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        places, n_rows = sorted({*choices, *kept}), self._n_rows if piece is None else len(piece)
        rows = f"{self._from} "
        if piece is not None and self._is_numbered:  # This skips whole row groups.
            rows += f"WHERE file_row_number >= {piece.start} AND file_row_number < {piece.stop}"
        elif piece is not None:
            rows += f"LIMIT {n_rows} OFFSET {piece.start}"

        def fetch(own: list[int]) -> dict[int, Column | Cells]:
            with session(self._database) as cursor:
                cells = {at: self._select(at) for at in own}
                levels = {}
                for at in filter(self._is_text, own if n_rows >= CODED_ROWS else ()):
                    if (found := self._enumerate(cursor, at, rows, n_rows)) is not None:
                        # Only a cast that cannot fail is applied to the file's dictionary alone.
                        cells[at] = f"enum_code(try_cast({cells[at]} AS levels_{at}))"
                        levels[at] = found
                selected = ", ".join(f"{cell} AS v{at}" for at, cell in cells.items())
                arrays = cursor.sql(f"SELECT {selected} {rows}").fetchnumpy()
            return {
                at: self._column(at, arrays.pop(f"v{at}"), levels.get(at), choices.get(at))
                for at in own
            }

        # DuckDB may hold a result twice, and hands it over on one thread.
        step = max(CELLS_A_PIECE // max(n_rows, 1), 1)
        groups = (places[at : at + step] for at in range(0, len(places), step))
        return dict(chain.from_iterable(map(dict.items, read_ahead(fetch, groups))))

    def _is_text(self, at: int) -> bool:
        return self._types[at].startswith(_AS_TEXT)

    def _enumerate(self, cursor: Database, at: int, rows: str, n_rows: int) -> list[str] | None:
        """Make a type of a column's few texts, so that rows need not be fetched as strings."""
        cells = f"(SELECT {self._select(at)} AS cell {rows})"
        count = f"SELECT approx_count_distinct(cell) FROM {cells}"
        if cursor.execute(count).fetchall()[0][0] > n_rows // _ROWS_A_LEVEL:
            return None
        distinct = f"SELECT DISTINCT cell FROM {cells} WHERE cell IS NOT NULL ORDER BY cell"
        cursor.execute(f"CREATE TEMP TYPE levels_{at} AS ENUM ({distinct})")
        return cursor.execute(f"SELECT enum_range(NULL::levels_{at})").fetchall()[0][0] or None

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
        if kind == "BLOB":  # Older writers do not mark their text as text.
            return f"coalesce(try(decode(#{at + 1})), #{at + 1}::VARCHAR)"
        if kind.startswith("DECIMAL") and kind.endswith(",0)") and self._fits_integers(at):
            return f"#{at + 1}::BIGINT"
        cast = "::VARCHAR" if kind.startswith(_AS_TEXT) else _WITHOUT_ZONE.get(kind, "")
        return f"#{at + 1}{cast}"

    def _fits_integers(self, at: int) -> bool:
        """Databases export whole numbers as decimals, and floats would merge large ones."""
        if at not in self._fitting:
            with session(self._database) as cursor:
                query = f"SELECT max(abs(#{at + 1})) {self._from}"
                largest = cursor.execute(query).fetchall()[0][0]
            self._fitting[at] = (largest or 0) < 2**63
        return self._fitting[at]

    def _column(
        self, at: int, values: Any, known: list[str] | None, choice: Choice | None
    ) -> Column | Cells:
        if isinstance(values, np.ma.MaskedArray) and not values.mask.any():
            values = values.data
        content = choice and choice.content
        if self._types[at].startswith(_AS_TEXT):
            texts: list[Any]
            if known is None:
                (coder := Coder()).add(values.tolist())
                codes, texts, _ = coder.cells()
            else:
                codes, texts = np.ma.filled(values.astype(np.int32), len(known)), [*known, None]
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
            if self._types[at] in _WITHOUT_ZONE and column[0].dtype.kind == "M":
                column = Times(column[0], self._times.zones.get(at) or "UTC")
        if choice is None or content != "text":
            return column
        codes, levels = as_labels(column)
        return Labels(codes, respell(levels, choice.categories))

    def place(self, piece: range | None, row: int) -> str:
        return f"row {(piece.start if piece else 0) + row + 1}"
