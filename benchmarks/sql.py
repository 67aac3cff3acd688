"""Default models exported to SQL, and run in DuckDB, SQLite and PostgreSQL."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.cases import dense_table, noisy_target
from benchmarks.measuring import cost, in_new_process
from tests import postgres

MODELS = {
    "Booster": (hb.GradientBoostingRegressor, 15_000),
    "Auto": (hb.AutoRegressor, 10_000),
    "Forest": (hb.RandomForestRegressor, 25_000),
}
SCORED_ROWS = 10_000


class Run(NamedTuple):
    one_row_seconds: float
    all_rows_seconds: float
    megabytes: float
    predictions: np.ndarray


def _one_row(query: str) -> str:
    """The query for a single row, whose time is mostly that of preparing it."""
    return f"SELECT * FROM ({query}) AS scored WHERE id = 7"


def _run_embedded(dialect: str, path: Path, rows: pd.DataFrame) -> Run:
    query, found = path.read_text("utf-8"), []
    if dialect == "duckdb":
        database = duckdb.connect(config={"memory_limit": "4GB"})
        database.execute("SET enable_progress_bar = false")
        database.from_df(rows).create("data")
    else:
        database = sqlite3.connect(":memory:", cached_statements=0)
        rows.to_sql("data", database, index=False)
    whole = cost(lambda: found.extend(database.execute(query).fetchall()))
    one = cost(lambda: database.execute(_one_row(query)).fetchall())
    return Run(one.seconds, whole.seconds, whole.megabytes, np.array(sorted(found))[:, 1])


def _run_postgres(path: Path, rows: pd.DataFrame) -> Run:
    query = path.read_text("utf-8")
    printed = postgres.run_psql(
        f"{postgres.create_table('data', rows)} ANALYZE data;\n\\timing on\n{query};\n"
        f"SELECT pg_read_file('/proc/self/status');\n{_one_row(query)};"
    )
    whole, _, one = (float(ms) / 1000 for ms in re.findall(r"Time: ([\d.]+) ms", printed))
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", printed)
    found = np.loadtxt(printed.splitlines()[1 : len(rows) + 1], delimiter=",")
    return Run(one, whole, int(kilobytes) / 1024, found[found[:, 0].argsort(), 1])


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield [
        *("Model", "Nodes", "Database", "SQL, MB", "Export, s", "One row, s"),
        *(f"{SCORED_ROWS:,} rows, s", "Memory, MB", "Largest difference"),
    ]
    dialects = ["duckdb", "sqlite", *(["postgres"] if postgres.programs_folder() else [])]
    for name, (family, n_rows) in MODELS.items():
        if only not in name:
            continue
        rng = np.random.default_rng(seed)
        X, signal = dense_table(n_rows + SCORED_ROWS, 12, rng)
        X, y = pd.DataFrame(X, dtype=float).add_prefix("x"), noisy_target(signal, "regression", rng)
        model = family(n_jobs=threads, random_state=seed).fit(X[:n_rows], y[:n_rows])
        expected, rows = model.predict(X[n_rows:]), X[n_rows:].assign(id=range(SCORED_ROWS))
        for dialect in dialects:
            size, seconds, run = _export_and_run(model, dialect, rows)
            yield [
                *(f"{name}, {n_rows:,} rows", f"{len(model.model_.nodes):,}", dialect),
                *(f"{size / 1e6:.1f}", f"{seconds:.1f}", f"{run.one_row_seconds:.2f}"),
                *(f"{run.all_rows_seconds:.1f}", f"{run.megabytes:.0f}"),
                f"{np.abs(run.predictions - expected).max():.0e}",
            ]


def _export_and_run(model, dialect: str, rows: pd.DataFrame) -> tuple[int, float, Run]:
    """The file's bytes, the seconds that it took to write, and how it runs."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.sql"
        export = cost(lambda: model.export(path, dialect=dialect, keep=["id"]))
        if dialect == "postgres":
            run = _run_postgres(path, rows)
        else:
            run = in_new_process(_run_embedded, dialect, path, rows)
        return path.stat().st_size, export.seconds, run
