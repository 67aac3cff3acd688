"""A private DuckDB."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeAlias

from hornbeam.core.cores import thread_limit
from hornbeam.deferred import deferred

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

duckdb = deferred("duckdb")
Database: TypeAlias = "DuckDBPyConnection"
# Prefetching would read a whole row group into memory for each piece of it.
_SETTINGS = (
    "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET disable_parquet_prefetching = true"
)


@contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    """A database that downloads nothing, and a folder that only this user can read."""
    with TemporaryDirectory(prefix="hornbeam-") as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "scheduler_process_partial": True,  # Or Ctrl-C may wait for the query's end.
            "temp_directory": str(Path(folder) / "spill"),
        }
        if (limit := thread_limit()) < (os.cpu_count() or 1):
            config["threads"] = limit
        with duckdb.connect(config=config) as database:
            database.execute(_SETTINGS)
            try:
                yield database, Path(folder)
            except RuntimeError as error:
                if str(error) != "Query interrupted":  # What DuckDB makes of Ctrl-C.
                    raise
                database.interrupt()  # Or older versions finish the query before they close.
                raise KeyboardInterrupt from None


def session(database: Database) -> Database:
    """A connection for one thread's own use."""
    return database.cursor().execute(_SETTINGS)


def exact_path(path: Path) -> str:
    """DuckDB would take brackets and stars in a name for a pattern."""
    return glob.escape(str(path.resolve()))
