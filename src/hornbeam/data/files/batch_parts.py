"""Batches of rows as parts. They are read once, into a spool, and keep their types."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

from hornbeam.data.columns import Column, as_labels
from hornbeam.data.files.cell_types import POINT, Typist
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.parts import Part, form_of, order_like, spooled_part
from hornbeam.data.files.reading import naming_errors
from hornbeam.data.files.request import Choice, Request, choose_columns, spell_names
from hornbeam.data.files.spool import Spool
from hornbeam.data.pieces import join_columns
from hornbeam.data.sources import is_frame
from hornbeam.data.table import Table, as_table

CELLS_A_PART = 2**21
"""Smaller batches are joined."""
_ROWS_A_BATCH = 32
"""What holding a batch costs, however short it is."""


def batch_parts(source: Any, request: Request) -> tuple[list[str], list[Part]]:
    """The columns' names, and the parts."""
    spool, typist = Spool(), Typist(request, POINT)
    names: list[str] = []
    parts: list[Part] = []
    waiting: list[list[Column]] = []
    first = n_waiting = 0

    def flush() -> None:
        joined = (join_columns(own, "") for own in zip(*waiting, strict=True))
        stored = [(form_of(column), spool.put(column)) for column in joined]
        parts.append(spooled_part(spool, f"batch {first}", n_waiting, stored))
        waiting.clear()

    for number, batch in enumerate(_batches(source), 1):
        with naming_errors(f"Batch {number}"):
            table = _as_table(batch)
            choices = choose_columns(
                spell_names(list(map(str, table.names or ())), request), request
            )
            if not choices:
                raise ValueError("It has no named columns to read.")
            own_names = [choice.name for choice in choices.values()]
            names, places = names or own_names, list(choices)
            choices = {
                places[at]: choices[places[at]] for at in order_like(names, "batch 1", own_names)
            }
            found: dict[int, Column | Cells] = {
                at: _read(table, at, choice) for at, choice in choices.items()
            }
            columns = list(typist.convert(found, choices, str)[0].values())
        is_alike = waiting and list(map(form_of, columns)) == list(map(form_of, waiting[0]))
        if waiting and not (
            is_alike and (n_waiting + _ROWS_A_BATCH * len(waiting)) * len(names) < CELLS_A_PART
        ):
            flush()
        if not waiting:
            first, n_waiting = number, 0
        waiting.append(columns)
        n_waiting += table.n_rows
    if not waiting:
        raise ValueError("There are no batches. A reader or an iterator can be read only once.")
    flush()
    return names, parts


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
