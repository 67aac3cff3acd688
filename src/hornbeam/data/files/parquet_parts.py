"""Parquet files as parts, which are read from the files again on every pass."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from hornbeam.data.columns import Column
from hornbeam.data.files.database import scratch_database
from hornbeam.data.files.folders import Listed
from hornbeam.data.files.parquet import Parquet
from hornbeam.data.files.parts import Form, Part, Parts, form_of, order_like
from hornbeam.data.files.reading import Reader, naming_errors, refuse_doubts
from hornbeam.data.files.request import Request


def parquet_parts(files: list[Listed], request: Request) -> Parts:
    shelf = _Shelf(request)
    parts = [part for file in files for part in shelf.add(file)]
    return Parts(shelf.names, parts, {})


class _Shelf:
    """Its database stays open for as long as any part is in use."""

    def __init__(self, request: Request) -> None:
        self._request, stack = request, ExitStack()
        weakref.finalize(self, stack.close)
        self._database, _ = stack.enter_context(scratch_database())
        self.names: list[str] = []
        self._first = ""

    def add(self, file: Listed) -> list[Part]:
        with naming_errors(file.name):
            source = Parquet(file.path, self._request, self._database)
            reader, pieces = Reader(source, self._request, file.constants), list(source.pieces())
            if not self.names:
                self.names, self._first = reader.names, file.name
            chosen = list(reader.choices)
            places = [chosen[at] for at in order_like(self.names, self._first, reader.names)]
        read = partial(self._read, file, reader, places)

        def forms_of(piece: range, wanted: list[int]) -> dict[int, Form]:
            return dict(
                zip(wanted, map(form_of, read(piece, wanted) if wanted else ()), strict=True)
            )

        varies = [source.is_typed_by_cells(at, reader.choices[at]) for at in places]
        fixed = forms_of(pieces[0][:1], [at for at, own in enumerate(varies) if not own])
        parts = []
        for piece in pieces:
            forms = fixed | forms_of(piece, [at for at, own in enumerate(varies) if own])
            ordered = [forms[at] for at in range(len(places))]
            parts.append(Part(file.name, len(piece), ordered, partial(read, piece)))
        return parts

    def _read(
        self, file: Listed, reader: Reader, places: list[int], piece: range, wanted: Sequence[int]
    ) -> list[Column]:
        try:
            with naming_errors(file.name):
                batch, doubts = reader.read(piece, [places[at] for at in wanted])
                refuse_doubts(doubts)
        finally:
            file.require_unchanged()
        return [batch.table.column(at) for at in range(len(wanted))]
