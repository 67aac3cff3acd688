"""Write columns as CSV or Parquet."""

from __future__ import annotations

import re
import shutil
import sys
from pathlib import Path

import duckdb
import numpy as np

from hornbeam.data.files.database import scratch_database
from hornbeam.files import replacing
from hornbeam.jit import Array

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?$)\s*[-+=@]|[\t\r]")


def _inert(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell."""
    return f"'{text}" if _FORMULA.match(text) else text


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def write_table(columns: dict[str, Array], path: Path | None) -> None:
    """As Parquet if the name ends so, and otherwise as CSV; to stdout without a path."""
    is_parquet = path is not None and path.suffix.lower() == ".parquet"
    spell = str if is_parquet else _inert
    numbered = {}
    for at, values in enumerate(columns.values()):
        if values.dtype.kind not in "fiubM":
            texts = [str(value) for value in values.tolist()]
            spellings = {text: spell(text) for text in set(texts)}
            values = np.array([spellings[text] for text in texts], object)
        elif values.dtype.kind == "M":
            values = values.astype("M8[us]")
        numbered[f"c{at}"] = np.ascontiguousarray(values)
    selection = ", ".join(f"c{at} AS {_quoted(spell(name))}" for at, name in enumerate(columns))
    with scratch_database() as (database, folder):
        # Every object is text, so DuckDB need not import pandas to find out.
        database.execute("SET pandas_analyze_sample = 0")
        database.register("numbered", numbered)
        written, table = folder / "table", database.sql(f"SELECT {selection} FROM numbered")
        try:
            (table.write_parquet if is_parquet else table.write_csv)(str(written))
        except duckdb.IOException as error:
            raise OSError(str(error)) from error
        if path is None:
            with written.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.flush()
        else:
            with replacing(path) as draft:
                shutil.copyfile(written, draft)
