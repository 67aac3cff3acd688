"""Write batches of columns as CSV, TSV or Parquet."""

from __future__ import annotations

import csv
import operator
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, Times
from hornbeam.data.files.ahead import read_ahead
from hornbeam.data.files.database import Database, duckdb, exact_path, scratch_database, session
from hornbeam.data.files.target import has_value
from hornbeam.files import replacing
from hornbeam.jit import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

Columns = dict[str, Column]
FEW_CELLS = 2**17
"""Python writes these in the time that DuckDB, which is far quicker, takes to start."""
# A leading apostrophe stops a spreadsheet from running a cell. A signed number is no formula.
_FORMULA = re.compile(r"^(\s*[-+=@]|[\t\r])", re.ASCII)
_SIGNED = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?", re.ASCII)
_INERT = (
    f"CREATE MACRO inert(cell) AS if(regexp_matches(cell, '{_FORMULA.pattern}') AND NOT "
    f"regexp_full_match(cell, '{_SIGNED.pattern}'), '''' || cell, cell)"
)


def write_table(batches: Iterable[Columns], path: Path | None) -> None:
    """By the name's suffix, and otherwise as CSV; to stdout without a path."""
    suffix = "" if path is None else path.suffix.lower()
    if path is not None and suffix == ".parquet":
        with _database() as (database, folder):
            _write_parquet(database, batches, folder, path)
    else:
        _write_text(batches, path, "\t" if suffix == ".tsv" else ",")


@contextmanager
def _database() -> Iterator[tuple[Database, Path]]:
    with scratch_database() as (database, folder):
        # Every object is text, so DuckDB need not import pandas to find out.
        database.execute(f"SET GLOBAL pandas_analyze_sample = 0; {_INERT}")
        try:
            yield database, folder
        except duckdb.IOException as error:
            raise OSError(str(error)) from error


def _write_text(batches: Iterable[Columns], path: Path | None, separator: str) -> None:
    def tasks() -> Iterator[Callable[[], bytes]]:
        for number, columns in enumerate(batches):
            n_cells = sum(len(column[0]) for column in columns.values())
            if number == 0:
                output.write(_as_text([map(_inert, columns)], separator))
            if number == 0 and n_cells <= FEW_CELLS and Times not in map(type, columns.values()):
                yield partial(_as_text, zip(*map(_cells, columns.values()), strict=True), separator)
            else:
                database, folder = started()
                yield partial(_through_file, database, folder / f"{number}.csv", columns, separator)

    with _output(path) as output, ExitStack() as stack:
        started = cache(lambda: stack.enter_context(_database()))
        # Spelling a float takes longer than predicting it, so threads share the batches.
        with closing(read_ahead(operator.call, tasks())) as texts:
            for text in texts:
                output.write(text)
                output.flush()


def _through_file(database: Database, part: Path, columns: Columns, separator: str) -> bytes:
    with session(database) as cursor:
        _relation(cursor, columns, is_text=True).write_csv(str(part), sep=separator, header=False)
    text = part.read_bytes()
    part.unlink()
    return text


def _inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED.fullmatch(cell) else cell


def _cells(column: Column) -> list[Any]:
    if isinstance(column, Labels):
        cells = np.array([*map(_inert, column.levels), ""], object)[column.codes]
    elif column.values.dtype == bool:
        cells = np.where(column.values, "true", "false").astype(object)
    else:  # A narrow float is spelled with no more digits than it has.
        is_narrow = column.values.dtype == np.float32
        cells = (column.values.astype(str) if is_narrow else column.values).astype(object)
    cells[~has_value(column)] = ""
    return list(cells)


def _as_text(rows: Iterable[Iterable[Any]], separator: str) -> bytes:
    lines: list[str] = []
    # Before Python 3.13, only the characters of the terminator get a cell its quotes.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
    return "".join(f"{line[:-2]}\n" for line in lines).encode()


@contextmanager
def _output(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None:
        yield sys.stdout.buffer
    else:
        with replacing(path) as draft, draft.open("wb") as output:
            yield output


def _write_parquet(
    database: Database, batches: Iterable[Columns], folder: Path, path: Path
) -> None:
    parts = []
    for number, columns in enumerate(batches):
        parts.append(folder / f"{number}.parquet")
        _relation(database, columns, is_text=False).write_parquet(str(parts[-1]))
    with replacing(path) as draft:
        if len(parts) == 1:
            shutil.copyfile(parts[0], draft)
        else:
            joined = database.read_parquet(
                list(map(exact_path, parts)), hive_partitioning=False, union_by_name=True
            )
            joined.write_parquet(str(draft))


def _relation(database: Database, columns: Columns, is_text: bool) -> DuckDBPyRelation:
    arrays: dict[str, Array] = {}
    selection = []
    for at, (name, column) in enumerate(columns.items()):
        cell, missing = f"c{at}", None
        if isinstance(column, Labels):
            values, missing = np.array([*column.levels, ""], object)[column.codes], column.codes < 0
            cell = f"inert({cell}::VARCHAR)" if is_text else f"{cell}::VARCHAR"
        elif isinstance(column, Numbers):
            values, missing = column
        else:
            values = column.values.astype(f"{column.values.dtype.kind}8[us]")
            is_date = column.values.dtype == "M8[D]"
            cell += "::TIMESTAMPTZ" if column.zone else "::DATE" if is_date else ""
        arrays[f"c{at}"] = np.ascontiguousarray(values)
        if missing is not None and missing.any():
            arrays[f"gap{at}"], cell = missing, f"if(gap{at}, NULL, {cell})"
        selection.append(cell if is_text else '{} AS "{}"'.format(cell, name.replace('"', '""')))
    database.register("batch", arrays)
    return database.sql(f"SELECT {', '.join(selection)} FROM batch")
