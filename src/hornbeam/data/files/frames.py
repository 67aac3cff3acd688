"""`hornbeam.read_table`: a file as people save it, as a data frame."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Collection
from functools import partial
from importlib import import_module
from typing import IO, Any, Literal

import narwhals as nw
import numpy as np

from hornbeam.core.threads import map_in_threads
from hornbeam.data.columns import Column, Labels, Numbers, Times
from hornbeam.data.errors import listing
from hornbeam.data.files import reading
from hornbeam.data.files.ahead import threads_for
from hornbeam.data.files.from_python import read_with_options, require_among
from hornbeam.data.metadata import with_metadata
from hornbeam.data.results import BACKENDS, choose_backend


def read_table(
    file: reading.File | IO[str],
    *,
    target: str | None = None,
    model: Any = None,
    drop: str | Collection[str] = (),
    text: str | Collection[str] = (),
    missing: str | float | Collection[str | float] = (),
    decimal: Literal["point", "comma"] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    sheet: str | None = None,
    header: bool = True,
    encoding: str | None = None,
    backend: Literal["pandas", "polars", "pyarrow"] | None = None,
) -> Any:
    """Read CSV, TSV, Excel or Parquet, from a path or an open file, as the command line does.

    `target` helps to find the header, and rows with no value for it are left out. Given a fitted
    `model`, only its columns and the target are read, each as the kind that it was in training.
    What could be read in two ways raises a ValueError that names the column, the line and the
    argument that settles it. The frame is of `backend`, by default the first that is installed.
    """
    require_among("backend", backend, BACKENDS)
    chosen = choose_backend(backend, "read_table")
    source: Any = file
    if isinstance(file, io.TextIOBase):
        source, encoding = io.BytesIO(file.read().encode()), "utf-8"
    table = read_with_options(
        reading.read_table,
        source,
        model,
        target=target,
        drop=drop,
        text=text,
        missing=missing,
        decimal=decimal,
        dates=dates,
        sheet=sheet,
        header=header,
        encoding=encoding,
    )
    names = table.names or []
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")
    columns = {name: table.column(at) for at, name in enumerate(names)}
    make, n_threads = partial(_series, backend=chosen), threads_for(table.n_rows)
    series = dict(zip(names, map_in_threads(make, [*columns.values()], n_threads), strict=True))
    if chosen == "pandas":  # It would copy every column.
        frame = nw.from_native(import_module(chosen).DataFrame(series, copy=False))
    else:
        frame = nw.from_dict(series, backend=chosen)
    zoned = [
        nw.col(name).dt.replace_time_zone("UTC").dt.convert_time_zone(column.zone)
        for name, column in columns.items()
        if isinstance(column, Times) and column.zone
    ]
    native = (frame.with_columns(zoned) if zoned else frame).to_native()
    return with_metadata(native, table.units, table.find_categorical())


def _series(column: Column, backend: str) -> Any:
    """Integers and booleans with missing values keep their type, in the library's own way."""
    library = import_module(backend)
    if isinstance(column, Labels):
        texts: list[Any] = [*column.categories, None]
        if backend == "pandas":
            return library.Series(texts).array.take(column.codes)
        rows = np.where(column.codes < 0, len(column.categories), column.codes)
        return nw.new_series("", texts, nw.String(), backend=library)[rows].to_native()
    values, missing = column.values, column.missing if isinstance(column, Numbers) else None
    is_float = values.dtype.kind == "f"
    if is_float and backend != "pandas":
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    if backend == "pyarrow":
        return library.chunked_array([library.array(values, mask=missing)])
    if missing is None or not missing.any():
        return values if backend == "pandas" else library.Series(values)
    if backend == "polars":
        return library.Series(values).scatter(np.flatnonzero(missing), None)
    if is_float:
        return np.where(missing, np.nan, values)
    kind = library.arrays.BooleanArray if values.dtype == bool else library.arrays.IntegerArray
    return kind(values, missing)
