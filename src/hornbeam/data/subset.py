"""Some rows of a table, copied, so that the user's table can be freed or changed."""

from __future__ import annotations

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, Times
from hornbeam.data.pieces import join_columns, pieces_of
from hornbeam.data.table import Table, as_table
from hornbeam.jit import Array


def table_of(columns: list[Column], names: list[str] | None = None) -> Table:
    return Table(len(columns[0][0]), len(columns), names, lambda at, subject: columns[at])


def take_rows(table: Table, rows: Array) -> Table:
    if table.read_pieces is not None:
        return _take_from_pieces(table, rows)
    if table.matrix is None:
        columns = [_take(table.column(at), rows) for at in range(table.n_columns)]
        return table_of(columns, table.names)
    part = as_table(table.matrix[rows])
    part.names = table.names
    return part


def _take_from_pieces(table: Table, rows: Array) -> Table:
    ordered, places = np.unique(rows, return_inverse=True)
    every_column = range(table.n_columns)
    parts: list[list[Column]] = [[] for _ in every_column]
    for span, piece in pieces_of(table, every_column):
        own = ordered[slice(*np.searchsorted(ordered, [span.start, span.stop]))] - span.start
        for at in every_column:
            parts[at].append(_take(piece.column(at), own))
    subjects = (f"Column {name!r}" for name in table.names or every_column)
    columns = map(join_columns, parts, subjects)
    return table_of([_take(column, places) for column in columns], table.names)


def _take(column: Column, rows: Array) -> Column:
    if isinstance(column, Times):
        return Times(column.values[rows], column.zone)
    if isinstance(column, Numbers):
        missing = None if column.missing is None else column.missing[rows]
        return Numbers(column.values[rows], missing)
    codes, levels = column.codes[rows], column.levels
    if len(levels) <= len(rows):
        return Labels(codes, levels)
    present = np.unique(codes[codes >= 0])
    codes = np.where(codes < 0, -1, np.searchsorted(present, codes))
    return Labels(codes, [levels[code] for code in present.tolist()])
