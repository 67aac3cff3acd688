"""Join the rows of several files or batches into one table that is read in pieces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, Times, has_value
from hornbeam.data.errors import listing
from hornbeam.data.files.prefetch import prefetch, threads_for
from hornbeam.data.files.request import Choice, Request
from hornbeam.data.files.spool import Span, Spool
from hornbeam.data.pieces import missing_like, table_in_pieces
from hornbeam.data.table import Table


class ColumnType(NamedTuple):
    dtype: np.dtype[np.generic]
    zone: str | None = None

    def __str__(self) -> str:
        names = {"O": "text", "m": "durations", "M": "dates"}
        return names.get(self.dtype.kind, "numbers") + (f" in {self.zone}" if self.zone else "")


_shared_type = cache(ColumnType)


def type_of(column: Column) -> ColumnType:
    if isinstance(column, Labels):
        return _shared_type(np.dtype(object))
    return _shared_type(column.values.dtype, column.zone if isinstance(column, Times) else None)


class Part(NamedTuple):
    """Consecutive rows from one file or batch."""

    origin: str
    n_rows: int
    types: Sequence[ColumnType | None]
    """None for a column whose type may differ from one piece to the next."""
    read: Callable[[Sequence[int]], Iterator[list[Column]]]
    """Gives those columns of each piece. A piece is small enough for memory."""


def spooled_part(
    spool: Spool, origin: str, n_rows: int, stored: Sequence[tuple[ColumnType, Span]]
) -> Part:
    types, spans = [kind for kind, _ in stored], np.array([span for _, span in stored])

    def read(wanted: Sequence[int]) -> Iterator[list[Column]]:
        yield [spool.get(spans[at]) for at in wanted]

    return Part(origin, n_rows, types, read)


def require_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")


def order_like(first: list[str], origin: str, choices: dict[int, Choice]) -> dict[int, Choice]:
    """The same choices, in the order of the names of the `first` file or batch, if there is one."""
    require_distinct([choice.name for choice in choices.values()])
    places = {choice.name: at for at, choice in choices.items()}
    first = first or list(places)
    absent, extra = [name for name in first if name not in places], sorted(places.keys() - first)
    if absent or extra:
        faults = [f"lacks {listing(absent)}"] * bool(absent)
        faults += [f"also has {listing(extra)}"] * bool(extra)
        raise ValueError(f"Its columns are not those of {origin}: it {' and '.join(faults)}.")
    return {places[name]: choices[places[name]] for name in first}


def join_parts(names: list[str], parts: list[Part], request: Request) -> Table:
    parts = [part for part in parts if part.n_rows] or parts[:1]
    types = [_common_type(parts, at, name, request) for at, name in enumerate(names)]

    def each_piece(positions: list[int]) -> Iterator[Table]:
        for part in parts:
            if not positions:
                yield _table(part.n_rows, names, {})
                continue
            for found in part.read(positions):
                pairs = zip(positions, found, strict=True)
                columns = {at: _as_type(column, types[at]) for at, column in pairs}
                yield _table(len(found[0][0]), names, columns)

    def read_pieces(positions: Sequence[int]) -> Iterator[Table]:
        pieces = each_piece(sorted(set(map(int, positions))))
        return prefetch(pieces) if threads_for(n_rows) > 1 else pieces

    plain = {
        at
        for at, (dtype, _) in enumerate(types)
        if dtype.kind in "fb" or (dtype.kind in "iu" and dtype.itemsize < 8)
    }
    n_rows = sum(part.n_rows for part in parts)
    return table_in_pieces(n_rows, len(names), names, read_pieces, plain)


def _table(n_rows: int, names: list[str], columns: dict[int, Column]) -> Table:
    return Table(n_rows, len(names), names, lambda at, _: columns[at])


def _common_type(parts: list[Part], at: int, name: str, request: Request) -> ColumnType:
    if (known := parts[0].types[at]) and all(part.types[at] == known for part in parts):
        return known
    # A piece of nothing but missing values has no type of its own.
    origins: dict[ColumnType, str] = {}
    for part in parts:
        for (column,) in part.read([at]) if part.types[at] not in origins else ():
            if has_value(column).any():
                origins.setdefault(type_of(column), part.origin)
            if part.types[at] in origins:
                break
    first, *others = origins or [type_of(next(parts[0].read([at]))[0])]
    dtype = first.dtype
    for other in others:
        kinds = str(first), str(other)
        if kinds[0] == kinds[1]:
            before, dtype = dtype, np.result_type(dtype, other.dtype)
            if dtype.kind != "f" or "f" in (before.kind, other.dtype.kind):
                continue
            kinds = str(before), str(other.dtype)  # No type holds every int64 and every uint64.
        later = "later on" if origins[other] == origins[first] else f"in {origins[other]}"
        raise ValueError(
            f"Column {name!r} holds {kinds[0]} in {origins[first]}, but {kinds[1]} {later}. Give "
            f"it one type, or pass {request.option('text', name)} to read categories."
        )
    return ColumnType(dtype, first.zone)


def _as_type(column: Column, kind: ColumnType) -> Column:
    if type_of(column) == kind:
        return column
    if not isinstance(column, Labels) and has_value(column).any():
        return column._replace(values=column.values.astype(kind.dtype))
    nothing = np.empty(0, kind.dtype)
    models: dict[str, Column] = dict.fromkeys("mM", Times(nothing, kind.zone))
    models["O"] = Labels(nothing, [])
    return missing_like(models.get(kind.dtype.kind, Numbers(nothing)), len(column[0]))
