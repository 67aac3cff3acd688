"""Run an exported query in DuckDB or SQLite."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from typing import Any

import numpy as np

from hornbeam.data.kinds.instants import Instants
from hornbeam.extras import require_extra
from hornbeam.formats.exporters.duckdb_session import duckdb, scratch_database
from hornbeam.formats.exporters.runtime import Answers, Input
from hornbeam.formats.exporters.sql_query import Query, resolved_name
from hornbeam.jit import Array


def run_query(
    text: str, inputs: dict[str, Input], classes: Sequence[Array], query: Query
) -> Answers:
    dialect, keep = query.dialect, query.keep
    run = {"duckdb": _run_duckdb, "sqlite": _run_sqlite}.get(dialect.name)
    if run is None:
        raise ValueError(f"--verify cannot run {dialect.name}, which needs a server. Leave it out.")
    if run is _run_duckdb:
        require_extra("export", "--verify in DuckDB", "duckdb")
    # Kept columns do not affect the answers, so any values will do.
    known = {resolved_name(dialect, name) for name in inputs}
    others = [name for name in keep if resolved_name(dialect, name) not in known]
    inputs = dict.fromkeys(others, next(iter(inputs.values()))) | inputs
    columns = {dialect.identifier(name): given for name, given in inputs.items()}
    try:
        runtime, rows = run(text, query.table_parts, columns)
    except (duckdb if run is _run_duckdb else sqlite3).Error as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{dialect.name} cannot run the query: {cause}") from error
    results = np.array(rows, object)[:, len(keep) :]
    label_places = np.cumsum([0, *(len(labels) + 1 for labels in classes)])[:-1]
    numbers = np.delete(results, label_places, axis=1).astype(np.float64)
    return Answers(runtime, numbers, list(results[:, label_places].T))


def _run_duckdb(query: str, parts: list[str], columns: dict[str, Input]) -> tuple[str, list[Any]]:
    arrays: dict[str, Array] = {}
    selection = []
    for at, (name, given) in enumerate(columns.items()):
        arrays |= {f"value{at}": given.values, f"missing{at}": given.is_missing}
        selection.append(f"CASE WHEN NOT missing{at} THEN value{at} END AS {name}")
    with scratch_database() as database:
        # Every object is text, so DuckDB need not import pandas to find out.
        database.execute("SET pandas_analyze_sample = 0")
        database.register("hornbeam_arrays", arrays)
        if len(parts) > 2:
            database.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {parts[0]}")
        if len(parts) > 1:
            database.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(parts[:-1])}")
        database.execute(
            f"CREATE TABLE {'.'.join(parts)} AS SELECT {', '.join(selection)} FROM hornbeam_arrays"
        )
        return f"DuckDB {version('duckdb')}", database.execute(query).fetchall()


def _run_sqlite(query: str, parts: list[str], columns: dict[str, Input]) -> tuple[str, list[Any]]:
    cells = []
    for given in columns.values():
        values = given.values.astype(str) if isinstance(given.kind, Instants) else given.values
        cells.append(np.where(given.is_missing, np.array(None), values.astype(object)).tolist())
    table, places = ".".join(parts), ", ".join("?" * len(columns))
    with closing(sqlite3.connect(":memory:")) as database:
        if len(parts) > 1 and parts[0].lower() not in ('"main"', '"temp"'):
            database.execute(f"ATTACH ':memory:' AS {parts[0]}")
        database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        database.executemany(f"INSERT INTO {table} VALUES ({places})", zip(*cells, strict=True))
        return f"SQLite {sqlite3.sqlite_version}", database.execute(query).fetchall()
