"""Read delimited text as columns, a piece at a time.

A *chunk* is the rows that one thread reads, and a *piece* is the few chunks that make a batch. Most
columns need only a cast. One whose cast meets a cell that it does not suit is read again as text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.schema import UTC_OFFSETS
from hornbeam.core.text import tidy
from hornbeam.core.threads import map_in_threads
from hornbeam.data.columns import Column, Times
from hornbeam.data.files import text
from hornbeam.data.files.arrow_arrays import require_arrow
from hornbeam.data.files.boundaries import is_regular, whole_rows
from hornbeam.data.files.casts import Cast, DateCast, NumberCast
from hornbeam.data.files.cell_types import COMMA, POINT, TypeConverter, whole_if_all
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.csv_reader import ChunkReader, Split
from hornbeam.data.files.header import SEPARATORS, Row, each_row, find_header, lines_of
from hornbeam.data.files.irregular_rows import IrregularRows, Layout
from hornbeam.data.files.prefetch import read_ahead, threads_for
from hornbeam.data.files.request import Choice, Request
from hornbeam.data.files.spellings import ISO_DATES, MISSING_MARKERS, NEITHER, TOTALS, parse_number
from hornbeam.data.files.units import PERCENT
from hornbeam.jit import Array

_BLOCKS_PER_PIECE, _WIDE = 4, 500
_PLAIN = re.compile(r"[-+]?(?:[1-9]\d*+|0\d?)?(?:([.,])\d*+)?(?:[eE][-+]?\d+)?(?<=\d)")
_FRACTION = re.compile(r"[^eE]*[.,]0{0,5}[1-9]\d*")


class Chunk(NamedTuple):
    """Whole rows, for one thread to split."""

    text: bytes
    before: Row
    """Counts the lines and rows above it."""
    is_last: bool


Piece = list[Chunk]


class Delimited:
    def __init__(
        self,
        read_blocks: Callable[[], Iterator[str]],
        request: Request,
        size: int = 0,
        is_sheet: bool = False,
    ) -> None:
        """`read_blocks` is called again only to read the whole file. `size` is its bytes, or 0."""
        require_arrow()
        self._read_blocks, self._request, self._size = read_blocks, request, size
        self._is_sheet, blocks = is_sheet, read_blocks()
        head, start = text.look_ahead(blocks)
        if "\x00" in start[:1000] and start.count("\x00", 0, 1000) > start.count("\n", 0, 1000):
            raise ValueError("The file is not text that can be read. Save it as CSV in UTF-8.")
        header = find_header(head, request, "," if is_sheet else SEPARATORS)
        if header is None:
            raise ValueError("The file is empty, or is not a table.")
        if header.is_data:
            raise ValueError(
                f"{self._name(header.end).capitalize()} holds values, not the columns' names. Add "
                f"a header, or pass {request.option('header')} to number the columns."
            )
        self._found, self.header, self._separator = header, header.names, header.separator
        self.converter = TypeConverter(request, POINT if header.separator == "," else None)
        above = list(islice(lines_of(head), header.end.n_lines))
        line = above[-1].removesuffix("\n") if request.header and len(self.header) > 1 else ""
        self._layout = Layout(len(self.header), self._separator, line)
        if header.has_title and not header.n_matches:  # No expected name confirms the header.
            request.notify(f"Took {self._name(header.end)} as the header, and left out all above.")
        # Some programs end every row but the header with a separator.
        self._n_spare = max(min(map(len, header.sample), default=0) - len(self.header), 0)
        # Arrow spends time on each column of each chunk, so a wide table gets longer chunks.
        self._blocks_per_chunk = _BLOCKS_PER_PIECE if len(self.header) > _WIDE else 1
        self._n_above = sum(map(len, above))
        self._begun = [chain(iter([start[self._n_above :]]), blocks)]
        self._sums: dict[int, dict[int, float]] = {}
        """The sums of each piece's columns, keyed by the number of lines above it."""
        self._repeats: dict[int, int] = {}
        """How often each chunk repeats the header, keyed in the same way."""
        self._n_reported, self._last_line = 0, ""
        self._with_offsets: set[int] = set()
        self._missing = MISSING_MARKERS | self.converter.markers
        self._casts = {at: cast for at in range(len(self.header)) if (cast := self._guess_cast(at))}
        for at, name in enumerate(self.header):
            if not name.strip() and any(self._sample(at)):
                request.notify(f"Left out column {at + 1}, which has no name.")

    def _name(self, row: Row, before: Row | None = None) -> str:
        before = before or Row([], 0, 0)
        if self._is_sheet:
            return f"row {before.n_rows + row.n_rows}"
        return (
            f"line {before.n_lines + row.n_lines - sum(cell.count(chr(10)) for cell in row.cells)}"
        )

    def _sample(self, at: int) -> list[str]:
        return [row[at].strip() for row in self._found.sample if len(row) > at]

    def _guess_cast(self, at: int) -> Cast | None:
        """The cast that suits a column's first cells, which may also prove the decimal mark."""
        cells = [cell for cell in set(self._sample(at)) if cell.lower() not in self._missing]
        for is_zoned, pattern in ISO_DATES.items():
            if cells and all(map(pattern.fullmatch, cells)):
                return DateCast(is_zoned)
        matches = list(map(_PLAIN.fullmatch, cells))
        marks = {match[1] for match in matches if match and match[1]}
        is_plain, fitting = all(matches) and len(marks) < 2, []
        if marks or not is_plain:  # 1.234 alone proves nothing: it may be a thousand and more.
            fitting = [
                one
                for one, mark in ((POINT, "."), (COMMA, ","))
                if (is_plain and mark in marks)
                or all(parse_number(tidy(cell))[one] is not None for cell in cells)
            ]
        if len(fitting) == 1:
            self.converter.proved.add(("numbers", fitting[0]))
        # The codes that have leading zeros may all come later.
        may_be_codes = not (len(fitting) == 1 and any(map(_FRACTION.fullmatch, cells)))
        mark = marks.pop() if marks and len(fitting) == 1 else ""
        return NumberCast(mark, may_be_codes) if is_plain else None

    def _chunks(self) -> Iterator[Chunk]:
        if not self._begun:
            blocks = self._read_blocks()
            self._begun.append(chain(iter([text.look_ahead(blocks)[1][self._n_above :]]), blocks))
        before = self._found.end
        joined = map("".join, _batched(self._begun.pop(), self._blocks_per_chunk))
        for rows, is_last in whole_rows(joined, self._separator):
            yield Chunk(rows, before, is_last)
            n_rows = 0
            if self._is_sheet and not is_last:
                n_rows = sum(1 for _ in each_row(lines_of(rows.decode()), ","))
            before = Row([], before.n_lines + text.count_lines(rows), before.n_rows + n_rows)

    def pieces(self, places: Collection[int]) -> Iterator[Piece]:
        """At least one block of rows, each small enough for memory."""
        return _batched(self._chunks(), _BLOCKS_PER_PIECE // self._blocks_per_chunk)

    def _irregular_rows(self, chunk: Chunk) -> IrregularRows:
        name, content = partial(self._name, before=chunk.before), chunk.text.decode()
        content = content.rstrip("\n") if chunk.is_last else content
        return IrregularRows(content, self._layout, name, self._request.keeps_empty_rows)

    def _has_empty_lines(self, chunk: Chunk) -> bool:
        """In a table of one column, an empty line is how many programs write a missing value."""
        if len(self.header) > 1 or not self._request.keeps_empty_rows:
            return False
        return chunk.text.startswith(b"\n") or b"\n\n" in chunk.text

    def _split_chunk(self, reader: ChunkReader, chunk: Chunk) -> Split:
        regular, width, split = chunk.text, len(self.header), None
        if is_regular(regular, self._layout) and not self._has_empty_lines(chunk):
            split = reader.split(regular, width, self._n_spare)
        if split is None:
            rows = self._irregular_rows(chunk)
            split = reader.split(regular := rows.rewritten().encode(), width)
            assert split is not None
            self._repeats[chunk.before.n_lines] = rows.n_headers
        if chunk.is_last:
            regular = regular.rstrip()
            self._last_line = regular[regular.rfind(b"\n") + 1 :].decode()
        self._with_offsets.update(split.with_offsets)
        return split

    def _split(
        self, piece: Piece | None, casts: dict[int, Cast], texts: list[int]
    ) -> tuple[dict[int, Array], dict[int, Cells]]:
        reader = ChunkReader(self._separator, self._missing, casts, texts)
        splits = read_ahead(partial(self._split_chunk, reader), piece or self._chunks())
        return reader.join(splits, sum(len(chunk.text) for chunk in piece) if piece else self._size)

    def read(
        self, piece: Piece | None, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        """The chosen and the kept columns of a piece, or with None of the whole file."""
        casts = {
            at: cast
            for at, choice in choices.items()
            if at not in kept and (cast := self._cast(at, choice))
        }
        bits, found = self._split(piece, casts, sorted({*choices, *kept} - casts.keys()))
        if rejected := sorted(casts.keys() - bits.keys()):
            found |= self._split(piece, {}, rejected)[1]
        n_rows, *others = {
            *map(len, bits.values()),
            *(len(cells.codes) for cells in found.values()),
        }
        if others:
            raise ValueError("The file changed while it was being read.")
        if count := sum(self._repeats.values()) - self._n_reported:
            self._n_reported += count
            self._request.notify(
                f"Left out {count:,} repeat{'s' * (count > 1)} of the header, with any title above."
            )
        floats = {
            at: column.view(np.float64)
            for at, column in bits.items()
            if type(casts[at]) is NumberCast
        }
        stop = -1 if self._ends_in_totals(piece, floats) else None
        columns: dict[int, Column | Cells] = {
            at: Cells(cells.codes[:stop], cells.texts) for at, cells in found.items()
        }
        for at, ticks in bits.items():
            if isinstance(cast := casts[at], DateCast):
                columns[at] = Times(ticks[:stop].view("M8[us]"), "UTC" if cast.is_zoned else None)
                if at in self._with_offsets:
                    self.converter.units[choices[at].name] = UTC_OFFSETS
        trimmed = [values[:stop] for values in floats.values()]
        numbers = map_in_threads(whole_if_all, trimmed, threads_for(n_rows))
        return columns | dict(zip(floats, numbers, strict=True))

    def _cast(self, at: int, choice: Choice) -> Cast | None:
        cast = self._casts.get(at)
        if isinstance(cast, DateCast):  # A marker may be a date, such as 1900-01-01.
            return (
                cast if choice.content in (None, "dates") and not self.converter.markers else None
            )
        if cast is None or choice.content not in (None, "numbers"):
            return None
        # Plain numbers among percentages must each be checked.
        if PERCENT in (choice.unit, self.converter.units.get(choice.name)):
            return None
        usual = self.converter.convention("numbers")
        mark = cast.mark or ("" if usual is None else ".,"[usual])
        return NumberCast(mark, cast.may_be_codes and choice.content is None)

    def _ends_in_totals(self, piece: Piece | None, floats: dict[int, Array]) -> bool:
        """Whether the last row has a word such as "Total", no other, and a sum or an empty cell."""
        if piece and not piece[-1].is_last:
            self._sums[piece[0].before.n_lines] = {
                at: _sum(values) for at, values in floats.items()
            }
            return False
        rows = list(each_row([self._last_line], self._separator))
        cells = [tidy(cell) for cell in rows[0].cells]
        words = [cell for cell in cells if cell and parse_number(cell) == NEITHER]
        if len(words) != 1 or words[0].lower().rstrip(":") not in TOTALS:
            return False
        at = cells.index(words[0])
        if any(cells[:at]) or words[0] in self._sample(at)[:-1]:
            return False
        earlier = list(self._sums.values())
        has_sum = any(
            (earlier or len(values) > 2)
            and values[-1]
            and np.isclose(sum(sums.get(at, 0) for sums in earlier) + _sum(values[:-1]), values[-1])
            for at, values in floats.items()
        )
        if has_sum or any(
            name and not cell for name, cell in zip(self.header, cells, strict=False)
        ):
            self._request.notify("Left out the last row, which holds totals.")
            return True
        return False

    def place(self, piece: Piece | None, row: int) -> str:
        """A row's place, such as "line 7", counting empty rows and cells of several lines."""
        counter = ChunkReader(self._separator, (), {}, [0])
        for chunk in piece or self._chunks():
            n_rows = self._split_chunk(counter, chunk).values.shape[1]
            if row < n_rows:
                found = next(islice(self._irregular_rows(chunk).data(), row, None))
                return self._name(found, chunk.before)
            row -= n_rows
        return "the last line"


def _batched(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, size)), [])


def _sum(values: Array) -> float:
    with np.errstate(all="ignore"):
        total = values.sum()
        return float(total if total == total else np.nansum(values))
