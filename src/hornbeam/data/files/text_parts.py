"""Scan delimited text. It is parsed once, into a spool, and typed as if it were read whole.

Columns that only need a cast are spooled as they come. Of any other, the spool gets each row's
number among the column's distinct cells, which stay in a *tally* until the files end and are then
typed together. A tally that grows too large is typed early, and a new one begins.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from hornbeam.data.columns import Column, Numbers, has_value
from hornbeam.data.files.cell_types import POINT, TypeConverter
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.folders import Listed
from hornbeam.data.files.parts import ColumnType, join_parts, order_like, spooled_part, type_of
from hornbeam.data.files.reading import naming_errors, opened, refuse_doubts
from hornbeam.data.files.request import Choice, Content, Request
from hornbeam.data.files.spool import Span, Spool
from hornbeam.data.subset import table_of, take_rows
from hornbeam.data.table import Table
from hornbeam.jit import Array

MOST_CELLS, FEWEST_IN_TALLY = 2**21, 2**16
"""The most distinct cells in all tallies, and the number that each may hold in any case."""
_CONTENTS: dict[str, Content] = {"O": "text", "M": "dates", "m": "times"}


@dataclass
class _Piece:
    file: Listed
    number: int
    n_rows: int
    stored: dict[int, tuple[ColumnType, Span]] = field(default_factory=dict)


@dataclass
class _Tally:
    numbers: dict[str, int] = field(default_factory=dict)
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    waiting: list[tuple[_Piece, Span]] = field(default_factory=list)
    postponed_to: int = 0

    def add(self, cells: Cells) -> Array:
        counts, numbers = np.bincount(cells.codes, minlength=len(cells.texts)), self.numbers
        used, renumbered = np.flatnonzero(counts), np.zeros(len(counts), np.int32)
        renumbered[used] = [
            numbers.setdefault(cells.texts[at], len(numbers)) for at in used.tolist()
        ]
        self.counts = np.pad(self.counts, (0, len(numbers) - len(self.counts)))
        np.add.at(self.counts, renumbered[used], counts[used])
        return renumbered[cells.codes]

    def distinct(self) -> Cells:
        return Cells(np.arange(len(self.numbers)), list(self.numbers), self.counts)


class TextScanner:
    """Any of the files may be of another format."""

    def __init__(self, files: list[Listed], request: Request) -> None:
        self._files, self._request, self._spool = files, request, Spool()
        self._quiet_request = replace(request, notify=lambda note: None)
        self._converter = TypeConverter(request, POINT)
        self._choices: list[Choice] = []
        self._tallies: dict[int, _Tally] = {}
        self._tallied: set[int] = set()
        self._fractions: dict[int, int] = {}
        """For each column that was cast, how many rows were in pieces that had a fraction."""

    def scan(self) -> Table:
        files = [(file, list[_Piece]()) for file in self._files]
        for file, pieces in files:
            for number, columns in enumerate(self._read(file, None)):
                pieces.append(_Piece(file, number, len(columns[0][0])))
                self._store(pieces[-1], columns)
        # A cast forgets how cells were written, which matters if the column is text after all.
        mixed = self._tallied & self._fractions.keys()
        if unsure := {at for at in mixed if not self._holds_fractions(at)}:
            self._tallies = {at: tally for at, tally in self._tallies.items() if at not in unsure}
            for file, pieces in files:
                for piece, columns in zip(pieces, self._read(file, unsure), strict=True):
                    self._store(piece, columns)
        self._convert(list(self._tallies), is_last=True)
        places = range(len(self._choices))
        parts = [
            spooled_part(self._spool, file.name, piece.n_rows, [piece.stored[at] for at in places])
            for file, pieces in files
            for piece in pieces
        ]
        table = join_parts([choice.name for choice in self._choices], parts, self._request)
        return table.annotate(self._converter.units, {})

    def _holds_fractions(self, at: int) -> bool:
        return self._fractions.get(at, 0) >= MOST_CELLS

    def _read(
        self, file: Listed, as_text: Collection[int] | None
    ) -> Iterator[dict[int, Column | Cells]]:
        """Each piece's columns by their place in the table: all, or only those in `as_text`."""
        request = self._request if as_text is None else self._quiet_request
        with opened(file.path, request, file.name, file.constants) as reader:
            source, first = reader.source, [choice.name for choice in self._choices]
            places = list(order_like(first, self._files[0].name, reader.choices))
            self._choices = self._choices or list(reader.choices.values())
            wanted = range(len(places)) if as_text is None else as_text
            choices = {places[at]: reader.choices[places[at]] for at in wanted}
            self._converter.proved |= source.converter.proved
            if source.converter.usual_mark is None:
                self._converter.usual_mark = None
            for piece in reader.pieces():
                found = reader.untyped(piece, choices, () if as_text is None else choices)
                typed = {
                    at: choice for at, choice in choices.items() if type(found[at]) is not Cells
                }
                found |= source.converter.convert(found, typed, str)[0]  # For `missing`.
                yield {at: found[places[at]] for at in wanted}
            self._converter.units |= source.converter.units
        file.require_unchanged()

    def _store(self, piece: _Piece, columns: dict[int, Column | Cells]) -> None:
        for at, column in columns.items():
            if isinstance(column, Cells):
                tally = self._tallies.setdefault(at, _Tally())
                # A second reading has too few columns to recognise a last row of totals.
                numbers = tally.add(Cells(column.codes[: piece.n_rows], column.texts))
                tally.waiting.append((piece, self._spool.put(Numbers(numbers))))
                self._tallied.add(at)
            else:
                piece.stored[at] = type_of(column), self._spool.put(column)
                has_fractions = type_of(column).dtype.kind == "f" and bool(has_value(column).any())
                self._fractions[at] = self._fractions.get(at, 0) + piece.n_rows * has_fractions
        most = max(MOST_CELLS // max(len(self._tallied), 1), FEWEST_IN_TALLY)
        for at, tally in list(self._tallies.items()):
            if len(tally.numbers) > max(most, tally.postponed_to):
                self._convert([at], is_last=False)

    def _convert(self, places: list[int], is_last: bool) -> None:
        tallies = {at: self._tallies[at] for at in places}
        cells: dict[int, Column | Cells] = {at: tally.distinct() for at, tally in tallies.items()}
        choices = {at: self._choices[at] for at in places}
        for at in filter(self._holds_fractions, places):
            choices[at] = choices[at]._replace(content="numbers")
        typed, doubts = self._converter.convert(cells, choices, str)
        if doubts and not is_last and doubts[0].is_open:
            tallies[places[0]].postponed_to = 2 * len(tallies[places[0]].numbers)
            return
        if doubts:
            self._refuse(tallies, choices, {doubt.column for doubt in doubts})
        for at, column in typed.items():
            for piece, span in self._tallies.pop(at).waiting:
                rows = take_rows(table_of([column]), self._spool.get(span)[0]).column(0)
                piece.stored[at] = type_of(rows), self._spool.put(rows)
            if not is_last:
                content = _CONTENTS.get(type_of(column).dtype.kind, "numbers")
                self._choices[at] = self._choices[at]._replace(content=content)

    def _refuse(
        self, tallies: dict[int, _Tally], choices: dict[int, Choice], names: set[str]
    ) -> None:
        """Each column in doubt is typed again alone, so that its cell's line can be found."""
        doubts = []
        for at, choice in sorted(choices.items()):
            if choice.name in names:
                place = partial(self._place, tallies[at])
                doubts += self._converter.convert(
                    {at: tallies[at].distinct()}, {at: choice}, place
                )[1]
        with naming_errors(self._files[0].name) if len(self._files) == 1 else nullcontext():
            refuse_doubts(doubts)

    def _place(self, tally: _Tally, number: int) -> str:
        """Where a distinct cell first is."""
        found = ((piece, self._spool.get(span)[0] == number) for piece, span in tally.waiting)
        piece, is_it = next(pair for pair in found if pair[1].any())
        file = piece.file
        with opened(file.path, self._quiet_request, file.name, file.constants) as reader:
            unread = next(islice(reader.pieces(), piece.number, None))
            where = reader.source.place(unread, int(is_it.argmax()))
        return where if len(self._files) == 1 else f"{where} of {file.name}"
