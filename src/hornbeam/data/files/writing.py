"""Write batches of columns as CSV, TSV or Parquet."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers
from hornbeam.data.files.csv_text import spell_rows
from hornbeam.data.files.database import Database, duckdb, exact_path, scratch_database
from hornbeam.files import naming, replacing
from hornbeam.jit import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

Columns = dict[str, Column]


def write_table(batches: Iterable[Columns], path: Path | None) -> None:
    """By the name's suffix, and otherwise as CSV; to stdout without a path."""
    suffix = "" if path is None else path.suffix.lower()
    if path is not None and suffix == ".parquet":
        with _database(path) as (database, folder):
            _write_parquet(database, batches, folder, path)
    else:
        _write_text(batches, path, "\t" if suffix == ".tsv" else ",")


@contextmanager
def _database(path: Path) -> Iterator[tuple[Database, Path]]:
    with scratch_database() as (database, folder):
        # Every object is text, so DuckDB need not import pandas to find out.
        database.execute("SET GLOBAL pandas_analyze_sample = 0")
        try:
            yield database, folder
        except duckdb.IOException as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def _write_text(batches: Iterable[Columns], path: Path | None, separator: str) -> None:
    with _output(path) as output:
        for number, columns in enumerate(batches):
            with naming(path or "Standard output"):
                if number == 0:
                    names = [Labels(np.zeros(1, np.int32), [name]) for name in columns]
                    output.write(spell_rows(names, separator))
                output.write(spell_rows(columns.values(), separator))
                output.flush()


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
        _relation(database, columns).write_parquet(str(parts[-1]))
    with replacing(path) as draft, naming(path):
        if len(parts) == 1:
            shutil.copyfile(parts[0], draft)
        else:
            joined = database.read_parquet(
                list(map(exact_path, parts)), hive_partitioning=False, union_by_name=True
            )
            joined.write_parquet(str(draft))


def _relation(database: Database, columns: Columns) -> DuckDBPyRelation:
    arrays: dict[str, Array] = {}
    selection = []
    for at, (name, column) in enumerate(columns.items()):
        cell, missing = f"c{at}", None
        if isinstance(column, Labels):
            values, missing = np.array([*column.levels, ""], object)[column.codes], column.codes < 0
            cell += "::VARCHAR"
        elif isinstance(column, Numbers):
            values, missing = column
        else:
            values = column.values.astype(f"{column.values.dtype.kind}8[us]")
            is_date = column.values.dtype == "M8[D]"
            cell += "::TIMESTAMPTZ" if column.zone else "::DATE" if is_date else ""
        arrays[f"c{at}"] = np.ascontiguousarray(values)
        if missing is not None and missing.any():
            arrays[f"gap{at}"], cell = missing, f"if(gap{at}, NULL, {cell})"
        selection.append('{} AS "{}"'.format(cell, name.replace('"', '""')))
    database.register("batch", arrays)
    return database.sql(f"SELECT {', '.join(selection)} FROM batch")
