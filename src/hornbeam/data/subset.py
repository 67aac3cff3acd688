"""Some rows or columns of a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from hornbeam.data.columns import Column, Labels
from hornbeam.data.columns import take_rows as take_cells
from hornbeam.data.pieces import join_columns, pieces_of, table_in_pieces
from hornbeam.data.table import Table, as_table
from hornbeam.jit import Array

FEW_CELLS = 2**22


def table_of(columns: list[Column], names: list[str] | None = None) -> Table:
    return Table(len(columns[0][0]), len(columns), names, lambda at, subject: columns[at])


def only_columns(table: Table, places: Sequence[int]) -> Table:
    names = table.names and [table.names[at] for at in places]
    if table.is_sparse:
        part = as_table(table.matrix[:, places])
        part.names = names
        return part
    if (read_pieces := table.read_pieces) is None:
        part = Table(table.n_rows, len(places), names, lambda at, _: table.column(places[at]))
        return part.annotate_like(table)

    def read(wanted: Sequence[int]) -> Iterator[Table]:
        return (only_columns(piece, places) for piece in read_pieces([places[at] for at in wanted]))

    plain = {at for at, place in enumerate(places) if place in table.plain_columns}
    return table_in_pieces(table.n_rows, len(places), names, read, plain).annotate_like(table)


def only_rows(table: Table, rows: Array) -> Table:
    """As `take_rows`, but many ascending rows of a streamed table are not loaded into memory."""
    is_many = table.read_pieces is not None and len(rows) * table.n_columns > FEW_CELLS
    if not (is_many and np.all(rows[:-1] < rows[1:])):
        return take_rows(table, rows)
    is_kept = np.zeros(table.n_rows, bool)
    is_kept[rows] = True

    def some_of(piece: Table, kept: Array) -> Table:
        return Table(
            len(kept), piece.n_columns, piece.names, lambda at, _: _take(piece.column(at), kept)
        )

    def read(wanted: Sequence[int]) -> Iterator[Table]:
        for span, piece in pieces_of(table, wanted):
            yield some_of(piece, np.flatnonzero(is_kept[span]))

    part = table_in_pieces(len(rows), table.n_columns, table.names, read, table.plain_columns)
    return part.annotate_like(table)


def take_rows(table: Table, rows: Array) -> Table:
    """A copy, so that the user's table can be freed or changed."""
    if table.read_pieces is not None:
        return _take_from_pieces(table, rows).annotate_like(table)
    if table.matrix is None:
        columns = [_take(table.column(at), rows) for at in range(table.n_columns)]
        return table_of(columns, table.names).annotate_like(table)
    part = as_table(table.matrix[rows])
    part.names, part.units = table.names, table.units
    return part


def _take_from_pieces(table: Table, rows: Array) -> Table:
    ordered, places = np.unique(rows, return_inverse=True)
    every_column = range(table.n_columns)
    parts: list[list[Column]] = [[] for _ in every_column]
    for span, piece in pieces_of(table, every_column):
        in_piece = ordered[slice(*np.searchsorted(ordered, [span.start, span.stop]))] - span.start
        for at in every_column:
            parts[at].append(_take(piece.column(at), in_piece))
    subjects = (f"Column {name!r}" for name in table.names or every_column)
    columns = map(join_columns, parts, subjects)
    return table_of([_take(column, places) for column in columns], table.names)


def _take(column: Column, rows: Array) -> Column:
    """Some rows, with unused categories dropped if there are more categories than rows."""
    column = take_cells(column, rows)
    if not isinstance(column, Labels) or len(column.categories) <= len(rows):
        return column
    codes, categories = column
    present = np.unique(codes[codes >= 0])
    codes = np.where(codes < 0, -1, np.searchsorted(present, codes))
    return Labels(codes, [categories[code] for code in present.tolist()])
