"""Write batches of columns as CSV, TSV or Parquet."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import duckdb
import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers
from hornbeam.data.files.database import Database, exact_path, scratch_database
from hornbeam.files import replacing
from hornbeam.jit import Array

Columns = dict[str, Column]
# A leading apostrophe stops a spreadsheet from running a cell. A signed number is no formula.
_INERT = (
    r"CREATE MACRO inert(cell) AS if(regexp_matches(cell, '^(\s*[-+=@]|[\t\r])') AND NOT "
    r"regexp_full_match(cell, '\s*[-+][\d.,]*([eE][-+]?\d+)?%?'), '''' || cell, cell)"
)


def write_table(batches: Iterable[Columns], path: Path | None) -> None:
    """By the name's suffix, and otherwise as CSV; to stdout without a path."""
    suffix = "" if path is None else path.suffix.lower()
    with scratch_database() as (database, folder):
        # Every object is text, so DuckDB need not import pandas to find out.
        database.execute(f"SET pandas_analyze_sample = 0; {_INERT}")
        try:
            if path is not None and suffix == ".parquet":
                _write_parquet(database, batches, folder, path)
            else:
                _write_text(database, batches, folder, path, "\t" if suffix == ".tsv" else ",")
        except duckdb.IOException as error:
            raise OSError(str(error)) from error


def _write_text(
    database: Database, batches: Iterable[Columns], folder: Path, path: Path | None, separator: str
) -> None:
    part = folder / "part.csv"
    with _output(path) as output:
        for number, columns in enumerate(batches):
            tables = [_relation(database, columns, is_text=True, view="rows")]
            if number == 0:  # As a row, since DuckDB would rename Size beside size.
                names: Columns = {name: Labels(np.zeros(1, int), [name]) for name in columns}
                tables.insert(0, _relation(database, names, is_text=True, view="header"))
            for table in tables:
                table.write_csv(str(part), sep=separator, header=False)
                with part.open("rb") as written:
                    shutil.copyfileobj(written, output, 2**20)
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
        _relation(database, columns, is_text=False, view="rows").write_parquet(str(parts[-1]))
    with replacing(path) as draft:
        if len(parts) == 1:
            shutil.copyfile(parts[0], draft)
        else:
            joined = database.read_parquet(
                list(map(exact_path, parts)), hive_partitioning=False, union_by_name=True
            )
            joined.write_parquet(str(draft))


def _relation(
    database: Database, columns: Columns, is_text: bool, view: str
) -> duckdb.DuckDBPyRelation:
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
    database.register(view, arrays)
    return database.sql(f'SELECT {", ".join(selection)} FROM "{view}"')
