"""Split a file's table into X and y."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from hornbeam.data.columns import Times, has_value, plain_values
from hornbeam.data.files.request import Request, find_column
from hornbeam.data.subset import only_columns, only_rows
from hornbeam.data.table import Table
from hornbeam.jit import Array

_MOST_NUMBERED_CLASSES, _FEWEST_ROWS_PER_CLASS = 30, 5
_MOST_UNEVEN_CLASSES = 10
"""More values than this, with a thin tail, are a count."""


def without_columns(table: Table, places: Collection[int]) -> Table:
    return only_columns(table, [at for at in range(table.n_columns) if at not in places])


def with_target(table: Table, request: Request) -> Table:
    """Rows with no target are left out and counted."""
    if request.target is None:
        return table
    is_kept = has_value(table.column(find_column(table.names or [], request.target)))
    if not is_kept.any():
        raise ValueError(f"There is no row with a value for {request.target!r}.")
    if n_without := int(np.count_nonzero(~is_kept)):
        plural = "s" * (n_without > 1)
        request.notify(f"Left out {n_without:,} row{plural} with no {request.target!r}.")
    return only_rows(table, np.flatnonzero(is_kept)) if n_without else table


def take_target(table: Table, target: str) -> tuple[Table, Array]:
    """X and y, of the rows that have a target."""
    table, at = with_target(table, Request(target)), find_column(table.names or [], target)
    if isinstance(column := table.column(at), Times):
        raise ValueError(f"The target {target!r} holds times. Make it a number, such as days.")
    return without_columns(table, [at]), plain_values(column)


def looks_like_classes(y: Array) -> bool:
    """Text, two values, or a few consecutive whole numbers that each occur often."""
    if y.dtype.kind not in "fiu":
        return True
    distinct, counts = np.unique(y, return_counts=True)
    if len(distinct) > _MOST_UNEVEN_CLASSES and counts.min() < counts.mean() / 4:
        return False
    is_few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(y) / _FEWEST_ROWS_PER_CLASS)
    is_numbering = np.all(distinct == np.rint(distinct)) and np.ptp(distinct) < 2 * len(distinct)
    return len(distinct) == 2 or bool(is_few and is_numbering)
