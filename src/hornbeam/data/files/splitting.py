"""Split files of delimited text into columns: through DuckDB, unless they are large and plain.

Most columns need only a cast, which is many times faster than parsing their cells one by one.
A cast that meets anything unusual says so, and the column is then split again as text.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.data.files.ahead import read_ahead
from hornbeam.data.files.casts import ISO_DATES, Cast, DateCast, NumberCast
from hornbeam.data.files.cell_types import is_inexact
from hornbeam.data.files.cells import Cells, Coder, cells_of
from hornbeam.data.files.database import Database, exact_path
from hornbeam.data.files.header import MAX_ROW_LENGTH
from hornbeam.data.files.plain_rows import split_plain
from hornbeam.jit import Array

_ODD_NUMBER, _ODD_DATE = -1.7e308, MISSING + 1
_LARGE_BYTES = 2**20
"""Below it, DuckDB takes less time than it would to compile the kernel once."""


class NotCsvError(Exception):
    def __init__(self, path: Path, message: str) -> None:
        self.path, self.message = path, message


@dataclass
class Splitter:
    database: Database
    width: int
    separator: str
    gaps: Collection[str]
    _is_guarded: bool = False
    """Whether DuckDB's own conversion has failed, so that every cast must check its cells."""

    def split(
        self, paths: list[Path], casts: dict[int, Cast], texts: list[int]
    ) -> tuple[dict[int, Array], dict[int, Cells]]:
        """Floats or microseconds for the casts that suit every cell, and the others' cells."""
        values, cells = self._join(paths, casts, texts)
        if odd := [at for at, own in values.items() if _has_odd_cell(own)]:
            values = {at: values[at] for at in values.keys() - odd}
            cells |= self._join(paths, {}, odd)[1]
        return values, cells

    def _join(
        self, paths: list[Path], casts: dict[int, Cast], texts: list[int]
    ) -> tuple[dict[int, Array], dict[int, Cells]]:
        parts: dict[int, list[Array]] = {at: [] for at in casts}
        coders = {at: Coder() for at in texts}
        for columns in read_ahead(lambda path: self._read(path, casts, texts), paths):
            for at, own in parts.items():
                own.append(columns[at])
            for at, coder in coders.items():
                coder.add_coded(columns[at])
        values = {at: np.concatenate(parts.pop(at)) for at in casts}
        return values, {at: coder.cells() for at, coder in coders.items()}

    def _read(self, path: Path, casts: dict[int, Cast], texts: list[int]) -> dict[int, Any]:
        """An array for each cast, and `Cells` for each text."""
        if self.width > 1 and path.stat().st_size >= _LARGE_BYTES:
            plain = split_plain(path, self.width, self.separator, self.gaps, casts, texts)
            if plain is not None:
                return plain
        arrays = self._fetch(path, casts, texts)
        values: dict[int, Any] = {at: np.ma.filled(arrays[f"v{at}"], np.nan) for at in casts}
        return values | {at: cells_of(arrays[f"v{at}"].tolist()) for at in texts}

    def _fetch(self, path: Path, casts: dict[int, Cast], texts: list[int]) -> dict[str, Array]:
        numbers = {at: cast for at, cast in casts.items() if isinstance(cast, NumberCast)}
        marks = {cast.mark for cast in numbers.values()}
        # Whole numbers need no check in a file that has no point at all.
        unmarked = "." if "" in marks and b"." not in path.read_bytes() else None
        mark = "," if "," in marks and self.separator != "," else "."
        native = {
            at
            for at, cast in numbers.items()
            if (cast.mark or unmarked) == mark and not (cast.may_be_codes or cast.has_gap_words)
        }
        if native and not self._is_guarded and self.width > 1:
            try:
                return self._query(path, casts, texts, native, mark)
            except duckdb.ConversionException:
                self._is_guarded = True
        return self._query(path, casts, texts, set(), ".")

    def _query(
        self, path: Path, casts: dict[int, Cast], texts: list[int], native: set[int], mark: str
    ) -> dict[str, Array]:
        """Users' text reaches SQL only as a parameter."""
        selected = {at: f"c{at}" if at in native else _sql(f"c{at}", casts[at]) for at in casts}
        selected |= {at: f"coalesce(c{at}, '')" for at in texts}
        parameters = {
            "path": exact_path(path),
            "columns": {
                f"c{at}": "DOUBLE" if at in native else "VARCHAR" for at in range(self.width)
            },
            "separator": self.separator,
        }
        if len(native) < len(casts):
            parameters["gaps"] = "".join(f"\r{gap}\r" for gap in self.gaps)
        query = (
            f"SELECT {', '.join(f'{sql} AS v{at}' for at, sql in selected.items())} "
            "FROM read_csv($path, columns = $columns, delim = $separator, quote = '\"', "
            f"escape = '\"', new_line = '\\n', decimal_separator = '{mark}', header = false, "
            f"auto_detect = false, hive_partitioning = false, max_line_size = {MAX_ROW_LENGTH}"
            + (", allow_quoted_nulls = false) WHERE c0 IS NOT NULL" if self.width == 1 else ")")
        )
        with self.database.cursor() as cursor:
            # The optimizer has nothing to gain here, and takes time by the square of the columns.
            cursor.execute("SET enable_progress_bar = false; PRAGMA disable_optimizer")
            try:
                return cursor.execute(query, parameters).fetchnumpy()
            except duckdb.InvalidInputException as error:
                raise NotCsvError(path, str(error)) from error


def _sql(cell: str, cast: Cast) -> str:
    # No cell holds a carriage return, so it can part the words for gaps.
    is_gap = f"{cell} IS NULL OR contains($gaps, '\r' || lower(trim({cell})) || '\r')"
    if isinstance(cast, DateCast):
        ticks = f"epoch_us(try_cast({cell} AS {'TIMESTAMPTZ' if cast.is_zoned else 'TIMESTAMP'}))"
        return (
            f"CASE WHEN regexp_full_match({cell}, '{ISO_DATES[cast.is_zoned]}') THEN coalesce("
            f"{ticks}, {_ODD_DATE}) WHEN {is_gap} THEN ({MISSING})::BIGINT ELSE {_ODD_DATE} END"
        )
    spelled = f"replace({cell}, ',', '.')" if cast.mark == "," else cell
    number = (
        f"coalesce(try_cast({spelled} AS DOUBLE), "
        f"CASE WHEN {is_gap} THEN 'nan'::DOUBLE ELSE {_ODD_NUMBER} END)"
    )
    odd = [] if cast.mark == "." else [f"contains({cell}, '.')"]
    odd += [f"starts_with(ltrim({cell}), '0')"] if cast.may_be_codes else []
    return f"CASE WHEN {' OR '.join(odd)} THEN {_ODD_NUMBER} ELSE {number} END" if odd else number


def _has_odd_cell(values: Array) -> bool:
    return bool(np.any(values == _ODD_DATE)) if values.dtype.kind == "i" else is_inexact(values)
