"""A table that is not in memory, and is read a piece at a time as often as it is needed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, Times, has_value
from hornbeam.data.table import Table


def table_in_pieces(
    n_rows: int,
    n_columns: int,
    names: list[Any] | None,
    read_pieces: Callable[[Sequence[int]], Iterator[Table]],
    plain_columns: Collection[int] = (),
) -> Table:
    def read(position: int, subject: str) -> Column:
        return join_columns([piece.column(position) for piece in read_pieces([position])], subject)

    return Table(n_rows, n_columns, names, read, None, read_pieces, plain_columns)


def pieces_of(table: Table, columns: Sequence[int]) -> Iterator[tuple[slice, Table]]:
    """Each piece that has rows, and which they are. A table in memory is one piece."""
    start = 0
    for piece in [table] if table.read_pieces is None else table.read_pieces(columns):
        stop = start + piece.n_rows
        if stop > table.n_rows:
            break
        if piece.n_rows or piece is table:
            yield slice(start, stop), piece
        start = stop
    else:
        if start == table.n_rows:
            return
    raise ValueError(f"X had {table.n_rows:,} rows, but changed while it was being read.")


def form_of(column: Column) -> str:
    if isinstance(column, Times):
        return "durations" if column.values.dtype.kind == "m" else "dates"
    return "text" if isinstance(column, Labels) else "numbers"


def refuse_mixture(forms: Collection[str], subject: str) -> None:
    if len(forms) > 1:
        raise ValueError(
            f"{subject} holds {' in some parts of the table and '.join(sorted(forms)[:2])} in "
            "others. Give it one type throughout."
        )


def join_columns(parts: Sequence[Column], subject: str) -> Column:
    # A piece in which every value is missing may have been read as any form.
    filled = [part for part in parts if has_value(part).any()] or parts[:1]
    refuse_mixture({form_of(part) for part in filled}, subject)
    if not filled:
        return Numbers(np.empty(0))
    example = filled[0]
    kept = set(map(id, filled))
    alike: list[Any] = [
        part if id(part) in kept else missing_like(example, len(part[0])) for part in parts
    ]
    if isinstance(example, Labels):
        places: dict[str, int] = {}
        codes = []
        for part in alike:
            numbers = [places.setdefault(text, len(places)) for text in part.categories]
            codes.append(np.array([*numbers, -1], np.int32)[part.codes])
        return Labels(np.concatenate(codes), list(places))
    values = np.concatenate([part.values for part in alike])
    if isinstance(example, Times):
        return Times(values, example.zone)
    if all(part.missing is None for part in alike):
        return Numbers(values)
    missing = [
        np.zeros(len(part[0]), bool) if part.missing is None else part.missing for part in alike
    ]
    return Numbers(values, np.concatenate(missing))


def missing_like(example: Column, n_rows: int) -> Column:
    if isinstance(example, Labels):
        return Labels(np.full(n_rows, -1), [])
    if isinstance(example, Times):
        return Times(np.full(n_rows, "NaT", example.values.dtype), example.zone)
    return Numbers(np.zeros(n_rows, example.values.dtype), np.ones(n_rows, bool))
