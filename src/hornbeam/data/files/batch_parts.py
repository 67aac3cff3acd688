"""Scan batches of rows. They are read once, into a spool, and keep their types."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

from hornbeam.data.columns import Column, as_labels
from hornbeam.data.files.cell_types import POINT, TypeConverter
from hornbeam.data.files.parts import ColumnType, join_parts, order_like, spooled_part, type_of
from hornbeam.data.files.reading import naming_errors
from hornbeam.data.files.request import Choice, Request, choose_columns
from hornbeam.data.files.spool import Spool
from hornbeam.data.files.units import require_unit
from hornbeam.data.metadata import Declared
from hornbeam.data.pieces import join_columns
from hornbeam.data.sources import is_frame
from hornbeam.data.table import Table, as_table

CELLS_PER_PART = 2**21
"""Smaller batches are joined."""
_ROWS_PER_BATCH = 32
"""The memory that holding any batch takes, measured in rows."""


def scan_batches(source: Any, request: Request) -> Table:
    spool, names, parts = Spool(), list[str](), []
    waiting: list[list[Column]] = []
    types: list[ColumnType] = []
    first = n_rows = 0
    units: dict[str, str] = {}
    categorical: Declared = {}

    def flush() -> None:
        spans = [spool.put(join_columns(column, "")) for column in zip(*waiting, strict=True)]
        stored = list(zip(types, spans, strict=True))
        parts.append(spooled_part(spool, f"batch {first}", n_rows, stored))
        waiting.clear()

    for number, batch in enumerate(_batches(source), 1):
        with naming_errors(f"Batch {number}"):
            table = _as_table(batch)
            categorical = categorical if names else table.find_categorical()
            names, columns = _columns_of(table, names, request)
            for name, unit in table.units.items():
                require_unit(f"Column {name!r}", unit, units.setdefault(name, unit), "earlier")
        batch_types = list(map(type_of, columns))
        is_full = (n_rows + _ROWS_PER_BATCH * len(waiting)) * len(names) >= CELLS_PER_PART
        if waiting and (is_full or batch_types != types):
            flush()
        if not waiting:
            first, n_rows, types = number, 0, batch_types
        waiting.append(columns)
        n_rows += len(columns[0][0])
    if not waiting:
        raise ValueError("There are no batches. A reader or an iterator can be read only once.")
    flush()
    return join_parts(names, parts, request).annotate(units, categorical)


def _columns_of(table: Table, names: list[str], request: Request) -> tuple[list[str], list[Column]]:
    """In the order of the first batch's `names`, once there are any."""
    if not (choices := choose_columns(list(map(str, table.names or ())), request)):
        raise ValueError("It has no named columns to read.")
    choices = order_like(names, "batch 1", choices)
    found: dict[int, Any] = {at: _read(table, at, choice) for at, choice in choices.items()}
    marked, _ = TypeConverter(request, POINT).convert(found, choices, str)
    return [choice.name for choice in choices.values()], list(marked.values())


def _batches(source: Any) -> Any:
    if hasattr(source, "scanner"):  # A dataset, which would otherwise read gigabytes ahead.
        return source.to_batches(batch_readahead=2, fragment_readahead=1)
    return source.to_batches() if hasattr(source, "to_batches") else source


def _as_table(batch: Any) -> Table:
    if not (is_frame(batch) or isinstance(batch, Mapping)):
        raise ValueError(
            f"It is a {type(batch).__name__}, not an Arrow batch, a frame or a dict of columns."
        )
    return as_table(batch)


def _read(table: Table, at: int, choice: Choice) -> Column:
    """A copy, since a source may fill the same buffer again for its next batch."""
    column = table.whole_column(at)
    column = as_labels(column) if choice.content == "text" else column
    return type(column)(column[0].copy(), copy(column[1]))  # type: ignore[arg-type]
