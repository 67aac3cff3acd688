"""Read a CSV or Parquet file as a table."""

from __future__ import annotations

import csv
import io
import re
from itertools import islice
from pathlib import Path

import duckdb
from bs4.dammit import UnicodeDammit

from hornbeam.core.schema import Categories
from hornbeam.data.columns import Column, Labels
from hornbeam.data.files.cell_types import Conversion, Typist
from hornbeam.data.files.database import Database, as_column, exact_path, scratch_database
from hornbeam.data.files.header import Header, find_header
from hornbeam.data.files.request import Request, choose_columns
from hornbeam.data.table import Table

_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook"}
_NOT_TEXT[b"\x1f\x8b"] = "compressed"
_BLANK_LINE = re.compile(r"\n[ \t]+(?=\n|$)")
_ZERO_FRACTION = re.compile(r"(?<=\d)[.,]0+$")


def read_table(path: Path, request: Request) -> Table:
    with path.open("rb") as file:
        start = file.read(4)
        is_parquet = start == b"PAR1" or path.suffix.lower() == ".parquet"
        content = b"" if is_parquet else start + file.read()
    try:
        for magic, kind in _NOT_TEXT.items():
            if start.startswith(magic):
                raise ValueError(f"The file is {kind}. Save it as CSV or Parquet.")
        with scratch_database() as (database, folder):
            if is_parquet:
                names, conversions = _open_parquet(database, path, request)
            else:
                names, conversions = _open_text(database, content, folder, request)
            del content
            return _fetch(database, names, conversions, request)
    except (ValueError, duckdb.Error) as error:
        raise ValueError(f"{path}: {str(error).splitlines()[0]}") from error


def _open_parquet(
    database: Database, path: Path, request: Request
) -> tuple[dict[int, str], dict[int, Conversion]]:
    table = database.read_parquet(exact_path(path), hive_partitioning=False)
    header = ["" if name.startswith("__index_level_") else name for name in table.columns]
    table.project(", ".join(f"#{at + 1} AS c{at}" for at in range(len(header)))).create_view(
        "cells"
    )
    conversions = {}
    for at, kind in enumerate(map(str, table.types)):
        is_zoned = kind == "TIMESTAMP WITH TIME ZONE"
        cast = "::TIMESTAMP" if is_zoned else "::VARCHAR" if kind == "UUID" else ""
        conversions[at] = Conversion(f"c{at}{cast}", is_zoned)
    return choose_columns(header, request), conversions


def _open_text(
    database: Database, content: bytes, folder: Path, request: Request
) -> tuple[dict[int, str], dict[int, Conversion]]:
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\x00" in text:
        raise ValueError("The file is not text that can be read. Save it as CSV in UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    header = find_header(text, request.expected)
    names, body = choose_columns(header.names, request), folder / "body.csv"
    body.write_bytes(_BLANK_LINE.sub("\n", text[header.n_characters - 1 :])[1:].encode())
    del text
    every = [f"c{at}" for at in range(len(header.names))]
    trimmed = ", ".join(f"nullif(trim({cell}), '') AS {cell}" for cell in every)
    try:
        database.execute(
            f"CREATE TABLE cells AS SELECT * FROM (SELECT {trimmed} FROM read_csv($1, "
            "columns = $2, delim = $3, quote = '\"', escape = '\"', header = false, "
            "auto_detect = false)) "
            f"WHERE coalesce({', '.join(every)}) IS NOT NULL",
            [exact_path(body), dict.fromkeys(every, "VARCHAR"), header.separator],
        )
    except duckdb.InvalidInputException as error:
        raise _explain(str(error), header) from error
    typist = Typist(database, request, header.separator, lambda row: _line_of(row, body, header))
    return names, typist.conversions(names)


def _explain(message: str, header: Header) -> ValueError:
    line = re.search(r"Line: (\d+)", message)
    where = f"Line {int(line[1]) + header.n_lines}" if line else "A line"
    if "Expected Number of Columns" in message:
        return ValueError(
            f"{where} does not have the header's {len(header.names)} cells. Remove notes and "
            f"totals, and put quotes round any cell that holds {header.separator!r}."
        )
    return ValueError(f"{where} has a quote that is not closed, or is otherwise not CSV.")


def _line_of(row: int, body: Path, header: Header) -> int:
    """Empty rows and cells of several lines come between a row's number and its line's."""
    reader = csv.reader(io.StringIO(body.read_text("utf-8")), delimiter=header.separator)
    next(islice((cells for cells in reader if "".join(cells).strip()), row, None), None)
    return header.n_lines + reader.line_num


def _fetch(
    database: Database, names: dict[int, str], conversions: dict[int, Conversion], request: Request
) -> Table:
    if not names:
        raise ValueError("The file has no named columns.")
    selection = ", ".join(f"{conversions[at].sql} AS v{at}" for at in names)
    arrays = database.execute(f"SELECT {selection} FROM cells").fetchnumpy()
    n_rows, places = len(next(iter(arrays.values()))), list(names)

    def read(position: int, subject: str) -> Column:
        at = places[position]
        column = as_column(arrays[f"v{at}"], names[at], conversions[at].is_zoned)
        schema = request.schema
        if schema is not None and isinstance(column, Labels):
            kind = schema.kinds.get(
                schema.positions.get(names[at], -1) if schema.names else position
            )
            return _respell(column, kind) if isinstance(kind, Categories) else column
        return column

    return Table(n_rows, len(names), list(names.values()), read)


def _respell(column: Labels, kind: Categories) -> Labels:
    """Saving a level can cost it its spaces, or turn 7 into 7.0 and true into TRUE."""

    def plain(level: str) -> str:
        level = _ZERO_FRACTION.sub("", level.strip())
        return level.lower() if level.lower() in ("true", "false") else level

    known = {plain(level): level for level in kind.levels}
    levels = [
        level if level in kind.positions else known.get(plain(level), level)
        for level in column.levels
    ]
    return Labels(column.codes, levels)
