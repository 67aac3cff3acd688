"""One view of every kind of table that users pass as X."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from hornbeam.core.schema import MAX_COLUMNS, Schema
from hornbeam.data.columns import Column, Numbers, Texts, from_array, from_objects, is_missing
from hornbeam.data.metadata import Declared, categorical_columns, stored_units
from hornbeam.data.series import (
    from_narwhals,
    from_pandas,
    from_polars,
    from_sequence,
    from_stored,
    narwhals_texts,
    pandas_texts,
    polars_texts,
    stored_in_pandas,
)
from hornbeam.data.sparse_columns import dense_column
from hornbeam.deferred import deferred

nw = deferred("narwhals")
MAX_ROWS = 2**31 - 2**20
_UNCOPIED_ROWS = 2**14
"""From here, reading a frame's column costs less than copying it into a matrix."""
_FEW_COLUMNS = 64
_DATASETS = ("lightgbm", "Dataset"), ("xgboost", "DMatrix"), ("catboost", "Pool")


@dataclass
class Table:
    n_rows: int
    n_columns: int
    names: list[Any] | None
    reader: Callable[[int, str], Column]
    matrix: Any = None
    """All the columns, if they are numbers in one array or in a canonical sparse matrix."""
    read_pieces: Callable[[Sequence[int]], Iterator[Table]] | None = None
    """If it is not in memory: its rows in order, as tables of which these columns can be read."""
    plain_columns: Collection[int] = ()
    """Those known, without reading them, to hold floats or small integers."""
    first_row: int = 0
    """If it is one worker's part of a table."""
    text_reader: Callable[[int], Texts | None] | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    """By name, the unit that a column's values were written with in a file."""
    find_categorical: Callable[[], Declared] = dict
    """The columns that are declared to be categories, whatever their text is like."""
    _columns: dict[int, Column] = field(default_factory=dict)

    def unit_of(self, position: int) -> str | None:
        return None if self.names is None else self.units.get(str(self.names[position]))

    def annotate(self, units: Mapping[str, str], categorical: Declared) -> Table:
        self.units, self.find_categorical = units, partial(dict, categorical)
        return self

    def annotate_like(self, source: Table) -> Table:
        """For a table that is made of another's rows or columns."""
        return self.annotate(source.units, source.find_categorical())

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.matrix)

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    def column(self, position: int) -> Column:
        """For a sparse table, the column's stored values and then a zero."""
        if position in self._columns:
            return self._columns[position]
        name = position if self.names is None else self.names[position]
        column = self.reader(position, f"Column {name!r}")
        if self.read_pieces is None:  # Otherwise the table would end up in memory after all.
            self._columns[position] = column
        return column

    def texts(self, position: int) -> Texts | None:
        """The column in Arrow's form, if it is such text and has not been read already."""
        if self.text_reader is None or position in self._columns:
            return None
        return self.text_reader(position)

    def whole_column(self, position: int) -> Column:
        """A value for each row, even of a sparse table."""
        if self.is_sparse:
            return Numbers(dense_column(self.matrix, position))
        return self.column(position)


def is_sparse(X: Any) -> bool:
    kinds = _imported("scipy.sparse", "sparray"), _imported("scipy.sparse", "spmatrix")
    return isinstance(X, kinds)


def _imported(module: str, name: str) -> Any:
    """A class, for `isinstance`. A library that has not been imported has made nothing."""
    return getattr(sys.modules.get(module), name, ())


def as_table(X: Any) -> Table:
    table = _view(X)
    if table.n_rows > MAX_ROWS or table.n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has {table.n_rows:,} rows and {table.n_columns:,} columns; "
            f"the limits are {MAX_ROWS:,} and {MAX_COLUMNS:,}."
        )
    return table


def _view(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if is_sparse(X):
        return _from_sparse(X, None)
    if isinstance(X, _imported("pandas", "DataFrame")):
        return _with_metadata(_from_pandas(X), X)
    if isinstance(X, _imported("polars", "DataFrame")):
        return Table(
            X.height,
            X.width,
            X.columns,
            lambda at, subject: from_polars(X.to_series(at), subject),
            text_reader=lambda at: polars_texts(X.to_series(at)),
            find_categorical=partial(categorical_columns, X),
        )
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, str | os.PathLike):
        raise ValueError(
            f"X must be a table, not {str(X)[:200]!r}. If that is a path, open it with "
            "hornbeam.read_table or hornbeam.scan_table."
        )
    if isinstance(X, list | tuple):
        return _from_rows(X)
    for module, name in _DATASETS:
        if isinstance(X, _imported(module, name)):
            raise ValueError(
                f"X must be a table, not a {module}.{name}. Pass the table and y themselves, as in "
                "fit(X, y)."
            )
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    elif frame is X and hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
        frame = nw.from_arrow(X, backend="pyarrow")
    if not isinstance(frame, nw.DataFrame):
        return _from_array(np.asarray(X))
    names = frame.columns
    table = Table(
        len(frame),
        len(names),
        names,
        lambda at, subject: from_narwhals(frame.get_column(names[at]), subject),
        text_reader=lambda at: narwhals_texts(frame.get_column(names[at])),
    )
    return _with_metadata(table, frame.to_native())


def _with_metadata(table: Table, frame: Any) -> Table:
    table.units, table.find_categorical = stored_units(frame), partial(categorical_columns, frame)
    return table


def only_row(X: Any, schema: Schema) -> dict[Any, Any] | None:
    """The cells of a frame of one row, taken at once, which is far quicker than by column."""
    if isinstance(X, _imported("pandas", "DataFrame")) and len(X) == 1:
        for name, unit in stored_units(X).items() if schema.units else ():
            if unit != schema.unit_by_column.get(schema.positions.get(name, -1), unit):
                return None  # The general path refuses it.
        cells = dict(zip(X.columns.tolist(), X.to_numpy(object)[0].tolist(), strict=True))
        return cells if len(cells) == X.shape[1] else None
    if isinstance(X, _imported("polars", "DataFrame")) and len(X) == 1:
        return X.row(0, named=True)
    return None


def _require_two_axes(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {X.shape}. Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row. "
            "From pandas, pass frame[[name]] or frame.iloc[[row]]."
        )
    if X.dtype.kind == "c":
        raise ValueError("X is complex. Complex data not supported: split each column in two.")


def _from_array(X: Any, names: list[Any] | None = None) -> Table:
    if X.dtype.names:
        return _from_mapping({name: X[name] for name in X.dtype.names})
    _require_two_axes(X)
    if not isinstance(X, np.ma.MaskedArray):
        X = np.asarray(X)

    def read(position: int, subject: str) -> Column:
        if X.dtype.kind in "US":  # NumPy makes text of every column if one is.
            with suppress(ValueError):
                return Numbers(X[:, position].astype(np.float64))
        return from_array(X[:, position], subject)

    is_matrix = X.dtype.kind in "fiub" and type(X) is np.ndarray
    return Table(X.shape[0], X.shape[1], names, read, X if is_matrix else None)


def _from_sparse(X: Any, names: list[Any] | None) -> Table:
    _require_two_axes(X)
    if X.shape[0] <= MAX_ROWS and X.shape[1] <= MAX_COLUMNS:
        X = _canonical(X)
    by_column: list[Any] = []

    def read(position: int, subject: str) -> Column:
        if not by_column:
            by_column.append(X.tocsc())
        start, stop = by_column[0].indptr[position : position + 2]
        return Numbers(np.append(by_column[0].data[start:stop], np.zeros(1, X.dtype)))

    return Table(X.shape[0], X.shape[1], names, read, X)


def _canonical(X: Any) -> Any:
    X = X if X.format in ("csr", "csc") else X.tocsr()
    try:
        # A new object: the check may change it, and its flags may be wrong.
        X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
        X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is a damaged sparse matrix: {error}.") from error
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _from_pandas(X: Any) -> Table:
    names = np.asarray(X.columns.array).tolist() if X.columns.dtype == "str" else X.columns.tolist()
    # Asking for all the dtypes costs as much as looking at many columns.
    some = (stored_in_pandas(X, at).dtype for at in range(min(len(names), _FEW_COLUMNS)))
    if _are_alike(some) and _are_alike(iter(dtypes := set(X.dtypes.tolist()))):
        if not isinstance(dtypes.pop(), np.dtype):
            return _from_sparse(X.sparse.to_coo(), names)
        if len(X) < _UNCOPIED_ROWS or _is_one_array(X):
            return _from_array(X.to_numpy(), names)

    def read(position: int, subject: str) -> Column:
        if (column := from_stored(stored_in_pandas(X, position), subject)) is not None:
            return column
        name = names[position]
        by_name = type(name) is str and X.columns.is_unique  # It takes a third as long.
        return from_pandas(X[name] if by_name else X.iloc[:, position], subject)

    return Table(
        len(X),
        len(names),
        names,
        read,
        text_reader=lambda at: pandas_texts(stored_in_pandas(X, at)),
    )


def _are_alike(dtypes: Iterator[Any]) -> bool:
    """Whether they are one of NumPy's kinds of number, or all sparse with zeros left out."""
    first = next(dtypes, None)
    if isinstance(first, np.dtype):
        return first.kind in "fiub" and all(
            isinstance(dtype, np.dtype) and dtype == first for dtype in dtypes
        )
    fills = (getattr(dtype, "fill_value", None) for dtype in chain([first], dtypes))
    return all(not is_missing(fill) and fill == 0 for fill in fills)


def _is_one_array(X: Any) -> bool:
    return np.may_share_memory(X.iloc[:1].to_numpy(), X.iloc[:, 0].to_numpy())


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes | Mapping) or not hasattr(value, "__len__")


def _from_mapping(X: Mapping[Any, Any]) -> Table:
    """One row, or a sequence for each column."""
    names, columns = list(X), list(X.values())
    if any(map(_is_one_value, columns)):
        return _from_rows([X])
    for name, column in X.items():
        if len(column) != len(columns[0]):
            raise ValueError(
                f"Column {name!r} has {len(column)} values, but {names[0]!r} has {len(columns[0])}."
            )
    n_rows = len(columns[0]) if columns else 0
    return Table(n_rows, len(names), names, lambda at, subject: from_sequence(columns[at], subject))


def _from_rows(rows: Sequence[Any]) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))

        def read(position: int, subject: str) -> Column:
            return from_objects([row.get(names[position]) for row in rows], subject)

        return Table(len(rows), len(names), names, read)
    if not rows or any(map(_is_one_value, rows)):
        return _from_array(np.empty(len(rows)))
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {number} of X has {len(row)} values; row 0 has {len(rows[0])}.")
    if all(isinstance(row, np.ndarray) for row in rows):
        return _from_array(np.array(rows))
    columns = list(zip(*rows, strict=True))
    return Table(
        len(rows), len(columns), None, lambda at, subject: from_objects(columns[at], subject)
    )
