"""Part a file's table into X and y."""

from __future__ import annotations

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, take_rows
from hornbeam.data.table import Table
from hornbeam.jit import Array

_MOST_NUMBERED_CLASSES, _FEWEST_ROWS_A_CLASS = 30, 5


def take_target(table: Table, target: str) -> tuple[Table, Array]:
    """Rows with no target are left out."""
    names = table.names or []
    if names.count(target) > 1:
        raise ValueError(f"More than one column is named {target!r}. Rename all but the target.")
    column = table.column(names.index(target))
    if isinstance(column, Times):
        raise ValueError(f"The target {target!r} holds times. Make it a number, such as days.")
    if isinstance(column, Labels):
        rows = np.flatnonzero(column.codes >= 0)
        y = np.array(column.levels, object)[column.codes[rows]]
    else:
        is_nan = column.values != column.values
        rows = np.flatnonzero(~(is_nan if column.missing is None else is_nan | column.missing))
        y = column.values[rows]
    if not len(y):
        raise ValueError(f"There is no row with a value for {target!r}.")
    others = [at for at, name in enumerate(names) if name != target]

    def read(position: int, subject: str) -> Column:
        whole = table.column(others[position])
        return whole if len(rows) == table.n_rows else take_rows(whole, rows)

    return Table(len(rows), len(others), [names[at] for at in others], read), y


def looks_like_classes(y: Array) -> bool:
    """Text, two values, or a few consecutive whole numbers that each occur often."""
    if y.dtype.kind not in "fiu":
        return True
    distinct = np.unique(y)
    is_few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(y) / _FEWEST_ROWS_A_CLASS)
    is_numbering = np.all(distinct == np.rint(distinct)) and np.ptp(distinct) < 2 * len(distinct)
    return len(distinct) == 2 or bool(is_few and is_numbering)
