"""Run an exported file in the program that it was written for, to verify it."""

from __future__ import annotations

import importlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Categories, Durations, Instants, Integers, Kind, Schema
from hornbeam.data import conversion
from hornbeam.data.columns import Column, as_labels
from hornbeam.data.files.database import scratch_database
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.data.times import instant_keys
from hornbeam.formats.exporters.names import input_names
from hornbeam.jit import Array


class Answers(NamedTuple):
    runtime: str
    numbers: Array
    """For each row, the amounts or the probabilities."""
    labels: Sequence[Array] = ()
    """For each target, if the format gives labels."""


class _Input(NamedTuple):
    kind: Kind | None
    values: Array
    """Text, integers, instants or floats."""
    is_missing: Array


def run_export(
    path: Path,
    format: str,
    options: dict[str, Any],
    schema: Schema,
    table: Table,
    classes: list[Array],
) -> Answers:
    positions = match_columns(table, schema).tolist()
    inputs = {
        name: _read(table.column(positions[at]), schema.kinds.get(at), schema.describe(at))
        for at, name in enumerate(input_names(schema))
    }
    if format == "sql":
        return _run_sql(path.read_bytes().decode(), inputs, classes, options)
    if format == "onnx":
        return _run_onnx(path, inputs, bool(classes))
    matrix = np.column_stack([_as_floats(own) for own in inputs.values()])
    runtime = _load(format)
    if format == "xgboost":
        booster = runtime.Booster(model_file=bytearray(path.read_bytes()))
        numbers = booster.inplace_predict(matrix, validate_features=False)
    else:
        numbers = runtime.Booster(model_str=path.read_bytes().decode()).predict(matrix)
    return Answers(f"{format} {runtime.__version__}", numbers.reshape(len(matrix), -1))


def _load(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ValueError(
            f"--verify runs this format in {package}: pip install {package}"
        ) from error


def _read(column: Column, kind: Kind | None, subject: str) -> _Input:
    match kind:
        case Categories():
            codes, levels = as_labels(column)
            return _Input(kind, np.array([*levels, ""], object)[codes], codes < 0)
        case Instants():
            instants = conversion.as_instants(column, kind.zone, subject)
            keys = instant_keys(instants, kind.unit)
            return _Input(kind, keys.view(f"M8[{kind.unit}]"), keys == MISSING)
        case Integers():
            keys = conversion.integer_keys(column, kind, subject)
            values = keys.view(np.uint64) + np.uint64(kind.origin) if kind.origin else keys
            return _Input(kind, values, keys == MISSING)
    read = conversion.as_seconds if isinstance(kind, Durations) else conversion.as_floats
    numbers = read(column, subject).astype(np.float64)
    return _Input(kind, numbers, np.isnan(numbers))


def _as_floats(given: _Input) -> Array:
    values = given.values
    if isinstance(given.kind, Categories):
        values = np.array([given.kind.positions.get(level, np.nan) for level in values.tolist()])
    return np.where(given.is_missing, np.nan, values.astype(np.float64))


def _as_tensor(given: _Input) -> Array:
    if isinstance(given.kind, Categories):
        unseen = "?" + max(given.kind.levels, key=len, default="")
        return np.where(given.is_missing, unseen, given.values)
    return given.values if given.values.dtype.kind == "f" else given.values.view(np.int64)


def _run_onnx(path: Path, inputs: dict[str, _Input], has_classes: bool) -> Answers:
    runtime = _load("onnxruntime")
    session = runtime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    tensors = {name: _as_tensor(own) for name, own in inputs.items()}
    if len((first := session.get_inputs()[0]).shape) == 2:
        tensors = {first.name: np.column_stack(list(tensors.values()))}
    results = session.run(None, tensors)
    labels, numbers = (results[::2], results[1::2]) if has_classes else ([], results)
    return Answers(f"onnxruntime {runtime.__version__}", np.column_stack(numbers), labels)


def _run_sql(
    query: str, inputs: dict[str, _Input], classes: list[Array], options: dict[str, Any]
) -> Answers:
    # These import sqlglot, which other formats do not need.
    from hornbeam.formats.exporters.sql import DEFAULT_DIALECT, DEFAULT_TABLE
    from hornbeam.formats.exporters.sql_dialects import find_dialect

    dialect, keep = find_dialect(options.get("dialect", DEFAULT_DIALECT)), options.get("keep", [])
    table = dialect.table(options.get("table", DEFAULT_TABLE))
    # Kept columns have no say in the answers, so any values will do.
    inputs = dict.fromkeys(keep, next(iter(inputs.values()))) | inputs
    columns = {dialect.write(dialect.identifier(name)): own for name, own in inputs.items()}
    run = _run_duckdb if dialect.name == "duckdb" else _run_sqlite
    try:
        runtime, rows = run(query, [dialect.write(part) for part in table.parts], columns)
    except (duckdb.Error, sqlite3.Error) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{dialect.name} cannot run the query: {cause}") from error
    results = np.array(rows, object)[:, len(keep) :]
    label_places = np.cumsum([0, *(len(own) + 1 for own in classes)])[:-1]
    numbers = np.delete(results, label_places, axis=1).astype(np.float64)
    return Answers(runtime, numbers, list(results[:, label_places].T))


def _run_duckdb(query: str, parts: list[str], columns: dict[str, _Input]) -> tuple[str, list[Any]]:
    arrays: dict[str, Array] = {}
    selection = []
    for at, (name, own) in enumerate(columns.items()):
        arrays |= {f"value{at}": own.values, f"gap{at}": own.is_missing}
        selection.append(f"CASE WHEN NOT gap{at} THEN value{at} END AS {name}")
    with scratch_database() as (database, _):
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
        return f"DuckDB {duckdb.__version__}", database.execute(query).fetchall()


def _run_sqlite(query: str, parts: list[str], columns: dict[str, _Input]) -> tuple[str, list[Any]]:
    cells = []
    for own in columns.values():
        values = own.values.astype(str) if isinstance(own.kind, Instants) else own.values
        cells.append(np.where(own.is_missing, np.array(None), values.astype(object)).tolist())
    table, places = ".".join(parts), ", ".join("?" * len(columns))
    with closing(sqlite3.connect(":memory:")) as database:
        if len(parts) > 1 and parts[0].lower() not in ('"main"', '"temp"'):
            database.execute(f"ATTACH ':memory:' AS {parts[0]}")
        database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        database.executemany(f"INSERT INTO {table} VALUES ({places})", zip(*cells, strict=True))
        return f"SQLite {sqlite3.sqlite_version}", database.execute(query).fetchall()
