"""What the page calls the rows that it lists, and how it says so."""

from __future__ import annotations

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from hornbeam.data.columns import level_text
from hornbeam.data.targets import one_a_row
from hornbeam.diagnostics.wording import printable
from hornbeam.jit import Array


class RowNames(NamedTuple):
    names: Array | None
    note: str | None

    def of(self, rows: Array) -> list[str]:
        own = rows.tolist() if self.names is None else self.names[rows]
        return [printable(level_text(name)) for name in own]


class _NumbersInFile(np.ndarray):
    """Marks `row_names` that the page must explain."""


def numbers_in_file(numbers: Any) -> Array:
    """For `row_names`: numbers that count a file's rows from 1."""
    return np.asarray(numbers).view(_NumbersInFile)


def row_names_of(X: Any, given: Any, n_rows: int) -> RowNames:
    if isinstance(given, _NumbersInFile):
        return RowNames(np.asarray(given), "Rows are counted from 1, without the header.")
    if given is not None:
        return RowNames(np.asarray(one_a_row(given, n_rows, "row_names")), None)
    if not nw.dependencies.is_pandas_dataframe(X) or np.array_equal(X.index, np.arange(n_rows)):
        return RowNames(None, "Rows are counted from 0.")
    return RowNames(np.asarray(X.index), "Rows are named by the table's index.")
