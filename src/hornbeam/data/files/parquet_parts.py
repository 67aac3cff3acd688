"""Scan Parquet files. Each is a part, which is read from its file again on every pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hornbeam.data.columns import Column
from hornbeam.data.files.folders import Listed
from hornbeam.data.files.parquet import Parquet
from hornbeam.data.files.parts import Part, join_parts, order_like, type_of
from hornbeam.data.files.reading import Reader, naming_errors, refuse_doubts
from hornbeam.data.files.request import Request
from hornbeam.data.table import Table


def scan_parquet(files: list[Listed], request: Request) -> Table:
    names, parts = list[str](), []
    for file in files:
        with naming_errors(file.name):
            source = Parquet(file.path, request)
            reader = Reader(source, request, file.constants)
            choices = order_like(names, files[0].name, reader.choices)
        names = [choice.name for choice in choices.values()]
        parts.append(_part(file, source, reader, list(choices)))
    return join_parts(names, parts, request)


def _part(file: Listed, source: Parquet, reader: Reader, places: list[int]) -> Part:
    def read(wanted: Sequence[int], n_rows: int | None = None) -> Iterator[list[Column]]:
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

    is_varying = [source.is_typed_by_cells(place, reader.choices[place]) for place in places]
    fixed = [at for at in range(len(places)) if not is_varying[at]]
    types = dict(zip(fixed, map(type_of, next(read(fixed, 1)) if fixed else ()), strict=True))
    return Part(file.name, source.n_rows, [*map(types.get, range(len(places)))], read)
