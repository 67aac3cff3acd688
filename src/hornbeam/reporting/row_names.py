"""What the page calls the rows that it lists, and how it says so."""

from __future__ import annotations

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from hornbeam.data.columns import category_text
from hornbeam.data.targets import one_per_row
from hornbeam.diagnostics.wording import printable
from hornbeam.jit import Array


class RowNames(NamedTuple):
    names: Array | None
    note: str | None

    def of(self, rows: Array) -> list[str]:
        names = rows.tolist() if self.names is None else self.names[rows]
        return [printable(category_text(name)) for name in names]


def numbers_in_file(numbers: Any) -> RowNames:
    return RowNames(np.asarray(numbers), "Rows are counted from 1, without the header.")


def row_names_of(X: Any, given: Any, n_rows: int) -> RowNames:
    if isinstance(given, RowNames):
        return given
    if given is not None:
        return RowNames(np.asarray(one_per_row(given, n_rows, "row_names")), None)
    if not nw.dependencies.is_pandas_dataframe(X) or np.array_equal(X.index, np.arange(n_rows)):
        return RowNames(None, "Rows are counted from 0.")
    return RowNames(np.asarray(X.index), "Rows are named by the table's index.")
