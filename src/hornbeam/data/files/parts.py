"""Join runs of rows, from several files or batches, into one table that is read in pieces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, Times
from hornbeam.data.errors import listing
from hornbeam.data.files.ahead import read_ahead
from hornbeam.data.files.request import Request, fold
from hornbeam.data.files.spool import Spool, Ticket
from hornbeam.data.files.target import has_value
from hornbeam.data.pieces import missing_like, table_in_pieces
from hornbeam.data.table import Table


class Form(NamedTuple):
    """A column's type."""

    dtype: np.dtype[np.generic]
    zone: str | None = None

    def __str__(self) -> str:
        names = {"O": "text", "m": "durations", "M": "dates"}
        return names.get(self.dtype.kind, "numbers") + (f" in {self.zone}" if self.zone else "")


_shared_form = cache(Form)


def form_of(column: Column) -> Form:
    if isinstance(column, Labels):
        return _shared_form(np.dtype(object))
    return _shared_form(column.values.dtype, column.zone if isinstance(column, Times) else None)


class Part(NamedTuple):
    """A run of rows that is small enough for memory."""

    origin: str
    n_rows: int
    forms: list[Form]
    read: Callable[[Sequence[int]], list[Column]]


def spooled_part(
    spool: Spool, origin: str, n_rows: int, stored: Sequence[tuple[Form, Ticket]]
) -> Part:
    forms, tickets = [form for form, _ in stored], np.array([ticket for _, ticket in stored])
    return Part(origin, n_rows, forms, lambda wanted: [spool.get(tickets[at]) for at in wanted])


def order_like(first: Sequence[str], first_origin: str, names: list[str]) -> list[int]:
    """Where each of the `first` names is among `names`."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is named {listing(repeated)}. Rename them.")
    places = {name: at for at, name in enumerate(names)}
    absent, extra = [name for name in first if name not in places], sorted(places.keys() - first)
    if absent or extra:
        faults = [f"lacks {listing(absent)}"] * bool(absent)
        faults += [f"also has {listing(extra)}"] * bool(extra)
        raise ValueError(f"Its columns are not those of {first_origin}: it {' and '.join(faults)}.")
    return [places[name] for name in first]


class Parts(NamedTuple):
    names: list[str]
    parts: list[Part]
    units: Mapping[str, str]
    categorical: Collection[str] = ()
    """Beside the columns that the request names as text."""


def join_parts(given: Parts, request: Request) -> Table:
    names, parts = given.names, given.parts
    parts = [part for part in parts if part.n_rows] or parts[:1]
    forms = [_common_form(parts, at, name, request) for at, name in enumerate(names)]

    def read(positions: Sequence[int], part: Part) -> Table:
        found = zip(positions, part.read(positions) if len(positions) else (), strict=True)
        columns = {at: _as_form(column, forms[at]) for at, column in found}
        return Table(part.n_rows, len(names), names, lambda at, _: columns[at])

    def read_pieces(positions: Sequence[int]) -> Iterator[Table]:
        return read_ahead(partial(read, sorted(set(map(int, positions)))), parts)

    plain = {
        at
        for at, (dtype, _) in enumerate(forms)
        if dtype.kind in "fb" or (dtype.kind in "iu" and dtype.itemsize < 8)
    }
    n_rows, texts = sum(part.n_rows for part in parts), set(map(fold, request.text))
    categorical = [*given.categorical, *(name for name in names if fold(name) in texts)]
    table = table_in_pieces(n_rows, len(names), names, read_pieces, plain)
    return table.annotate(given.units, categorical)


def _common_form(parts: list[Part], at: int, name: str, request: Request) -> Form:
    if len({part.forms[at] for part in parts}) == 1:
        return parts[0].forms[at]
    # A run of nothing but gaps has no type of its own.
    origins: dict[Form, str] = {}
    for part in parts:
        if part.forms[at] not in origins and has_value(part.read([at])[0]).any():
            origins[part.forms[at]] = part.origin
    first, *others = origins or [parts[0].forms[at]]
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
    return Form(dtype, first.zone)


def _as_form(column: Column, form: Form) -> Column:
    if form_of(column) == form:
        return column
    if not isinstance(column, Labels) and has_value(column).any():
        return column._replace(values=column.values.astype(form.dtype))
    nothing = np.empty(0, form.dtype)
    models: dict[str, Column] = dict.fromkeys("mM", Times(nothing, form.zone))
    models["O"] = Labels(nothing, [])
    return missing_like(models.get(form.dtype.kind, Numbers(nothing)), len(column[0]))
