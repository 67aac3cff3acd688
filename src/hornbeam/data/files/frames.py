"""`hornbeam.read_table`: read a table file as a data frame."""

from __future__ import annotations

import io
from collections.abc import Collection
from typing import IO, Any, Literal

import numpy as np

from hornbeam.core.threads import map_in_threads
from hornbeam.data.columns import Column, Labels, Times
from hornbeam.data.files import reading
from hornbeam.data.files.arrow_arrays import as_arrow, pa
from hornbeam.data.files.parts import require_distinct
from hornbeam.data.files.prefetch import threads_for
from hornbeam.data.files.request import require_among
from hornbeam.data.metadata import with_metadata
from hornbeam.data.results import BACKENDS, choose_backend
from hornbeam.deferred import deferred

pd, pl = deferred("pandas"), deferred("polars")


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
    """[Read a table](files.md) from CSV, TSV, Excel or Parquet, as the command line does.

    A cell that could be read in two ways raises a ValueError, which names its column and line and
    the argument that settles it. Anything that is left out of the table gives a warning.

    Parameters
    ----------
    file : path or open file
        Its content tells its format. It may be gzipped.
    target : str
        The target's column. It helps to find the header, and rows without a target are left out.
    model : fitted estimator
        Read only its columns and the target, each with the type that it had in training.
    drop, text : list of str
        Columns to leave out, and columns to read as categories whatever they hold.
    missing : list of str or float
        More markers of missing values, such as `["unknown", -999]`.
    decimal : {"point", "comma"}
        The decimal mark, if the file does not show it.
    dates : {"day-first", "month-first"}
        The order in dates such as 01/02/2024, if the file does not show it.
    sheet : str
        The sheet of a workbook, if several could be the table.
    header : bool
        False if the file has no names. Its columns are then `column_1`, `column_2` and so on.
    encoding : str
        A text file's encoding. UTF-8, UTF-16 and Windows-1252 are recognised without it.
    backend : {"pandas", "polars", "pyarrow"}
        The library of the result, by default the first that is installed.

    Returns
    -------
    frame

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.datasets.orders(100).to_csv("orders.csv", sep=";", decimal=",", index=False)
    >>> hb.read_table("orders.csv", target="days", drop=["order_id"]).shape
    (100, 7)
    """
    options = {name: value for name, value in locals().items() if name not in ("file", "backend")}
    require_among("backend", backend, BACKENDS)
    chosen = choose_backend(backend, "read_table")
    if isinstance(file, io.TextIOBase):
        file, options["encoding"] = io.BytesIO(file.read().encode()), "utf-8"
    table = reading.read_with_options(reading.read_table, file, **options)
    require_distinct(names := table.names or [])
    columns = [table.column(at) for at in range(table.n_columns)]
    convert = _as_pandas if chosen == "pandas" else as_arrow
    arrays = map_in_threads(convert, columns, threads_for(table.n_rows))
    by_name = dict(zip(names, arrays, strict=True))
    frame = pd.DataFrame(by_name, copy=False) if chosen == "pandas" else pa.table(by_name)
    frame = pl.from_arrow(frame) if chosen == "polars" else frame
    return with_metadata(frame, table.units, table.find_categorical())


def _as_pandas(column: Column) -> Any:
    """Integers and booleans with missing values keep their type, as nullable arrays."""
    if isinstance(column, Labels):
        return pd.Series([*column.categories, None]).array.take(column.codes)
    values = column.values
    if isinstance(column, Times) and column.zone:
        return pd.array(values).tz_localize("UTC").tz_convert(column.zone)
    if isinstance(column, Times) or column.missing is None or not column.missing.any():
        return values
    if values.dtype.kind == "f":
        return np.where(column.missing, np.nan, values)
    kind = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
    return kind(values, column.missing)
