"""A private DuckDB."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

Database = duckdb.DuckDBPyConnection


@contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    """A database that downloads nothing, and a folder that only this user can read."""
    with TemporaryDirectory(prefix="hornbeam-") as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(Path(folder) / "spill"),
        }
        with duckdb.connect(config=config) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database, Path(folder)


def exact_path(path: Path) -> str:
    """DuckDB would take brackets and stars in a name for a pattern."""
    return glob.escape(str(path.resolve()))
