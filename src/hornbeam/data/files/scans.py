"""`hornbeam.scan_table`: files or batches as one table that is never held in memory."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import Any, Literal, NoReturn

from hornbeam.data.columns import plain_values
from hornbeam.data.errors import listing
from hornbeam.data.files.batch_parts import batch_parts
from hornbeam.data.files.folders import Listed, list_files
from hornbeam.data.files.from_python import as_texts, read_with_options
from hornbeam.data.files.parquet_parts import parquet_parts
from hornbeam.data.files.parts import join_parts
from hornbeam.data.files.reading import is_parquet
from hornbeam.data.files.request import Request, find_column
from hornbeam.data.files.target import without_columns
from hornbeam.data.files.text_parts import text_parts
from hornbeam.data.subset import only_columns
from hornbeam.data.table import Table, as_table


class Scan(Table):
    """A table that stays on disk. Estimators take it as X."""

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
            "A scan is not in memory, and only Hornbeam's own trees can read it. "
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
    """Open a table that may be larger than memory, with the options of `read_table`.

    `source` is a file, a folder, a pattern or a list of them; or an Arrow reader, an Arrow dataset
    or any iterable of batches or frames. Parquet is read from its files whenever it is needed.
    Anything else is read now, into a temporary file that lasts as long as the scan.
    """
    table = read_with_options(
        scan,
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
    return Scan.of(as_table(table))


def scan(source: Any, request: Request) -> Table:
    given = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given):
        files = list_files(given, request.notify)
        read = parquet_parts if all(map(_is_parquet, files)) else text_parts
        return join_parts(read(files, request), request)
    if hasattr(source, "read") or not (
        isinstance(source, Iterable) or hasattr(source, "to_batches")
    ):
        raise ValueError(
            "scan_table takes a path, a list of paths or a source of batches, not "
            f"{type(source).__name__}."
        )
    return join_parts(batch_parts(source, request), request)


def _is_parquet(file: Listed) -> bool:
    with file.path.open("rb") as stream:
        return is_parquet(stream.read(8))
