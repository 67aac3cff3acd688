"""`hornbeam.scan_table`: files or batches as one table that is never held in memory."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import Any, Literal, NoReturn

from hornbeam.data.columns import plain_values
from hornbeam.data.errors import listing
from hornbeam.data.files.batch_parts import scan_batches
from hornbeam.data.files.folders import Listed, list_files
from hornbeam.data.files.parquet_parts import scan_parquet
from hornbeam.data.files.reading import as_texts, is_parquet, read_with_options
from hornbeam.data.files.request import Request, find_column, fold
from hornbeam.data.files.target import without_columns
from hornbeam.data.files.text_parts import TextScanner
from hornbeam.data.metadata import unordered
from hornbeam.data.subset import only_columns
from hornbeam.data.table import Table


class Scan(Table):
    """A table that stays on disk, as `scan_table` returns it. Estimators take it as X."""

    @classmethod
    def of(cls, table: Table) -> Scan:
        return cls(**{field.name: getattr(table, field.name) for field in fields(Table)})

    @property
    def columns(self) -> list[str]:
        return list(self.names or ())

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, key: str | list[str]) -> Any:
        """For a name, that column as a NumPy array; for a list of names, a scan of those."""
        if isinstance(key, str):
            return plain_values(self.column(find_column(self.columns, key)))
        if not (isinstance(key, list) and all(isinstance(name, str) for name in key)):
            raise TypeError(f"A scan is indexed by a column's name or a list of them, not {key!r}.")
        return Scan.of(only_columns(self, [find_column(self.columns, name) for name in key]))

    def drop(self, columns: str | Collection[str]) -> Scan:
        """A scan of the other columns."""
        places = {find_column(self.columns, name) for name in as_texts(columns)}
        return Scan.of(without_columns(self, places))

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "A scan is not in memory, and only Hornbeam's trees can read it. "
            "Use hornbeam.read_table."
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("A scan cannot be copied or sent to another process. Pass its path.")

    def __repr__(self) -> str:
        return f"<Scan of {self.n_rows:,} rows: {listing(self.columns)}>"


def scan_table(
    source: Any,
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
) -> Scan:
    """Open a table that may be [larger than memory](streaming.md#scans).

    Parameters
    ----------
    source : path, list of paths or source of batches
        A file, a folder or a pattern; an Arrow reader or dataset; or any iterable of batches or
        frames. Parquet files are read whenever they are needed. Anything else is read now, into a
        temporary file that lasts as long as the scan.
    target, model, drop, text, missing, decimal, dates, sheet, header, encoding
        As for `read_table`.

    Returns
    -------
    Scan
        Estimators take it as X. It has `columns`, `shape` and `drop(columns)`. `scan[name]` reads
        a column as an array, and `scan[list_of_names]` is a scan of those columns.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.datasets.orders(100).to_parquet("orders.parquet")
    >>> hb.scan_table("orders.parquet", drop=["order_id"]).shape
    (100, 7)
    """
    return Scan.of(read_with_options(scan, **locals()))


def scan(source: Any, request: Request) -> Table:
    given = [source] if isinstance(source, str | os.PathLike) else source
    has_batches = isinstance(source, Iterable) or hasattr(source, "to_batches")
    if isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given):
        files = list_files(given, request.notify)
        all_parquet = all(map(_is_parquet, files))
        table = scan_parquet(files, request) if all_parquet else TextScanner(files, request).scan()
    elif has_batches and not hasattr(source, "read"):
        table = scan_batches(source, request)
    else:
        raise ValueError(
            "scan_table takes a path, a list of paths or a source of batches, not "
            f"{type(source).__name__}."
        )
    as_text = set(map(fold, request.text))
    named = [name for name in table.names or () if fold(name) in as_text]
    return table.annotate(table.units, unordered(named) | table.find_categorical())


def _is_parquet(file: Listed) -> bool:
    with file.path.open("rb") as stream:
        return is_parquet(stream.read(8))
