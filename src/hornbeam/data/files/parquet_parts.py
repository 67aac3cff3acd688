"""Parquet files as parts, which are read from the files again on every pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from hornbeam.data.columns import Column
from hornbeam.data.files.folders import Listed
from hornbeam.data.files.parquet import Parquet
from hornbeam.data.files.parts import ColumnType, Part, Parts, order_like, type_of
from hornbeam.data.files.reading import Reader, naming_errors, refuse_doubts
from hornbeam.data.files.request import Request


def parquet_parts(files: list[Listed], request: Request) -> Parts:
    names, parts = list[str](), []
    for file in files:
        with naming_errors(file.name):
            source = Parquet(file.path, request)
            reader = Reader(source, request, file.constants)
            names, chosen = names or reader.names, list(reader.choices)
            places = [chosen[at] for at in order_like(names, files[0].name, reader.names)]
        read = partial(_read, file, source, reader, places)
        types: list[ColumnType | None] = [None] * len(places)
        fixed = [
            at
            for at, place in enumerate(places)
            if not source.is_typed_by_cells(place, reader.choices[place])
        ]
        for at, column in zip(fixed, next(read(fixed, n_rows=1)) if fixed else (), strict=True):
            types[at] = type_of(column)
        parts.append(Part(file.name, source.n_rows, types, read))
    return Parts(names, parts, {})


def _read(
    file: Listed,
    source: Parquet,
    reader: Reader,
    places: list[int],
    wanted: Sequence[int],
    n_rows: int | None = None,
) -> Iterator[list[Column]]:
    chosen = [places[at] for at in wanted]
    try:
        with naming_errors(file.name):
            for piece in source.pieces(reader.stored(chosen), n_rows):
                batch, doubts = reader.read(piece, chosen)
                refuse_doubts(doubts)
                file.require_unchanged()
                yield [batch.table.column(at) for at in range(len(wanted))]
    except (ValueError, OSError):
        file.require_unchanged()  # A change is the likelier cause.
        raise
