"""A private DuckDB, in which to verify an exported query."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from hornbeam.core.cores import thread_limit
from hornbeam.deferred import deferred

duckdb = deferred("duckdb")


@contextmanager
def scratch_database() -> Iterator[Any]:
    """A database that downloads nothing, and spills to a folder that only this user can read."""
    with TemporaryDirectory(prefix="hornbeam-") as folder:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "scheduler_process_partial": True,  # Or Ctrl-C may wait for the query's end.
            "temp_directory": f"{folder}/spill",
        }
        if (limit := thread_limit()) < (os.cpu_count() or 1):
            config["threads"] = limit
        with duckdb.connect(config=config) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield database
            except RuntimeError as error:
                if str(error) != "Query interrupted":  # What DuckDB makes of Ctrl-C.
                    raise
                database.interrupt()  # Or older versions finish the query before they close.
                raise KeyboardInterrupt from None
