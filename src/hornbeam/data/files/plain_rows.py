"""Split plain rows of delimited text into columns.

Rows are *plain* if each has every cell, quotes enclose whole cells, and none is empty of values or
repeats the header. This gives up on all else, which `odd_rows` rewrites or refuses. It goes by
*tiles* of rows: first where their cells end, and then a column at a time, so that no cell waits for
the one before it and each loop's branches are predictable.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Annotated, NamedTuple

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.data.files.boundaries import (
    LANES,
    LINE_END,
    QUOTE,
    SPACE,
    SPARE_ENDS,
    find_cells,
    lowest_bit,
)
from hornbeam.data.files.casts import Cast, DateCast, NumberCast
from hornbeam.data.files.distinct import Book, cells_in, code_of, is_overfull, lists_of, new_book
from hornbeam.data.files.header import MAX_ROW_LENGTH
from hornbeam.data.files.plain_cells import (
    ZERO,
    is_digit,
    powers_of_ten,
    read_decimal,
    read_instant,
    word_at,
)
from hornbeam.data.files.usual_numbers import append_words, read_first_word
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    Task,
    call,
    inline,
    kernel,
    record,
)
from hornbeam.jit.simd import lane_bits, load, reinterpret, store, where

_SKIPPED, _TEXT, _NUMBER, _DATE, _ODD = range(5)
_GAVE_UP, _OUT_OF_ROOM = -1, -2
_NO_MARK = ZERO
_TAB, _BYTE_ORDER_MARK = ord("\t"), 3
_TWO_DIGITS, _ZERO_AND_DIGIT = 0xF0FF, ZERO << 8 | ZERO
_COLON, _Z = b":Z"
_NAN = 0x7FF8 << 48
_CELLS_A_TILE, _FEWEST_ROWS_A_TILE = 4096, 16
_NUMBERS_AT_ONCE = 8
_FIRST_ROOM = 2**12
_FIELD = record(
    role=np.int64,
    mark=np.int64,
    flag=np.int64,  # The cast's `may_be_codes` or `is_zoned`.
    has_offsets=np.int64,  # Set once a time is found that is not written in UTC.
    first=np.int64,  # Its place in the values or the codes.
)


class _Splitting(Struct):
    text: Bytes
    separator: int
    header: Bytes
    is_rewritten: bool
    fields: Annotated[Array, _FIELD]
    ends: Int64s
    """For each row of a tile, the place before its start, and where each of its cells ends."""
    words: Int64s
    """For a column of a tile, in four parts: its cells' sizes, and their first three words."""
    powers: Float64s
    values: Int64s
    """A cell that its cast leaves unread is an entry, and has `MISSING` + 1 + its code."""
    codes: Int32s
    book: Book
    read_dates: Task


@inline
def _cell(job: _Splitting, row: int, column: int) -> tuple[int, int]:
    """Its start and stop, within any quotes."""
    at = row * (len(job.fields) + 1) + column
    start = job.ends[at] + 1
    is_quoted = job.text[start] == QUOTE
    return start + is_quoted, job.ends[at + 1] - is_quoted


@kernel
def _read_number(job: _Splitting, column: int, row: int, place: int) -> None:
    text, field = job.text, job.fields[column]
    start, stop = _cell(job, row, column)
    while start < stop and text[start] == SPACE:
        start += 1
    while start < stop and text[stop - 1] == SPACE:
        stop -= 1
    if field.flag and text[start] == ZERO and is_digit(text[start + 1]) and stop - start > 2:
        field.role = _ODD
    mark = where(text[stop] == field.mark, _NO_MARK, field.mark)  # It may be the separator too.
    read_to = read_decimal(text, start, mark, job.powers, job.values[place:])
    if read_to != stop:
        job.values[place] = MISSING + 1 + code_of(job.book, column, start, stop - start)


@kernel
def _read_numbers(job: _Splitting, column: int, first: int, n_rows: int) -> None:
    mark, may_be_codes = job.fields[column].mark, job.fields[column].flag
    words, part, longest = job.words, len(job.words) // 4, 0
    for row in range(n_rows):
        start, stop = _cell(job, row, column)
        words[row], words[part + row] = stop - start, word_at(job.text, start)
        longest = max(longest, stop - start)
    for row in range(n_rows if longest > 8 else 0):
        start, _ = _cell(job, row, column)
        words[2 * part + row] = word_at(job.text, start + 8)
        words[3 * part + row] = word_at(job.text, start + 16)
    for row in range(0, n_rows, _NUMBERS_AT_ONCE):
        size, word = load(words, row, _NUMBERS_AT_ONCE), load(words, part + row, _NUMBERS_AT_ONCE)
        digits, power, sign, is_usual = read_first_word(word, size, mark)
        if longest > 8:
            second = load(words, 2 * part + row, _NUMBERS_AT_ONCE)
            third = load(words, 3 * part + row, _NUMBERS_AT_ONCE)
            value, is_sure = append_words(digits, power, second, third, size)
            is_usual &= is_sure
        else:
            value = digits / power
        store(job.values, first + row, where(size == 0, _NAN, reinterpret(value, np.int64) | sign))
        is_usual &= ((word & _TWO_DIGITS) != (_ZERO_AND_DIGIT if may_be_codes else -1)) | (size < 3)
        left = ~lane_bits(is_usual | (size == 0)) & ((1 << min(n_rows - row, _NUMBERS_AT_ONCE)) - 1)
        while left:
            own, left = row + lowest_bit(left), left & (left - 1)
            _read_number(job, column, own, first + own)


@inline
def _has_offset(text: Bytes, stop: int) -> bool:
    """Of a time that ends in Z, +hh or +hh:mm."""
    digits = text[stop - 1] | text[stop - 2]
    if text[stop - 3] == _COLON:
        digits |= text[stop - 4] | text[stop - 5]
    return (text[stop - 1] != _Z) & (digits != ZERO)


@kernel
def _read_dates(job: _Splitting, column: int, first: int, n_rows: int) -> None:
    is_zoned = job.fields[column].flag
    for row in range(n_rows):
        start, stop = _cell(job, row, column)
        read_to = read_instant(job.text, start, is_zoned, job.values[first + row :])
        if read_to != stop:
            job.values[first + row] = MISSING + 1 + code_of(job.book, column, start, stop - start)
        elif is_zoned and _has_offset(job.text, stop):
            job.fields[column].has_offsets = 1


@kernel
def _read_tile(job: _Splitting, first_row: int, n_rows: int) -> None:
    for column in range(len(job.fields)):
        role, first = job.fields[column].role, job.fields[column].first + first_row
        if role == _NUMBER:
            _read_numbers(job, column, first, n_rows)
        elif role == _DATE:
            call(job.read_dates, (job, column, first, n_rows))
        elif role == _TEXT:
            for row in range(n_rows):
                start, stop = _cell(job, row, column)
                job.codes[first + row] = code_of(job.book, column, start, stop - start)


@inline
def _is_suspect(job: _Splitting, start: int, stop: int) -> bool:
    """Whether the row is too long, may have no values, or may be the header."""
    text, at, extra = job.text, start, stop - start - len(job.header)
    while (
        (text[at] == job.separator) | (text[at] == QUOTE) | (text[at] == SPACE) | (text[at] == _TAB)
    ):
        at += 1
    n_alike = 0
    if (extra == 0) | (extra == _BYTE_ORDER_MARK):
        while n_alike < len(job.header) and text[start + extra + n_alike] == job.header[n_alike]:
            n_alike += 1
    return (at == stop) | (0 < n_alike == len(job.header)) | (stop - start > MAX_ROW_LENGTH)


@kernel
def _split(job: _Splitting) -> int:
    """The number of rows."""
    text, width, at, n_rows = job.text, len(job.fields), 0, 0
    end, most = len(text) - LANES, (len(job.ends) - SPARE_ENDS) // (width + 1)
    while at < end:
        count = 0
        while count < most and at < end:
            stop = at
            if text[at] != LINE_END:
                ends = job.ends[count * (width + 1) :]
                stop, n_cells = find_cells(text, at, job.separator, ends[1:], width)
                if n_cells > width and stop - ends[width] == n_cells - width:
                    n_cells = width  # Separators may follow the last cell.
                if n_cells != width or (not job.is_rewritten and _is_suspect(job, at, stop)):
                    return _GAVE_UP
                ends[0], count = at - 1, count + 1
            at = stop + 1
        _read_tile(job, n_rows, count)
        if is_overfull(job.book):
            return _OUT_OF_ROOM
        n_rows += count
    return n_rows


class Split(NamedTuple):
    values: Array
    """Casts × rows: the bits of floats, or microseconds."""
    codes: Array
    """Texts × rows: places in the `lists`."""
    lists: list[bytes]
    """Of each text's cells, as `distinct` writes them."""
    odd: set[int]
    """The columns that have a cell which their cast does not suit."""
    n_bytes: int
    with_offsets: set[int]
    """The columns that have a time which is not written in UTC."""


class PlainSplitter:
    """For the chosen columns of any rows of one file, on any thread."""

    def __init__(
        self,
        width: int,
        separator: str,
        header: str,
        gaps: Collection[str],
        casts: dict[int, Cast],
        texts: list[int],
    ) -> None:
        self._separator, self._header = ord(separator), np.frombuffer(header.encode(), np.uint8)
        self._gaps, self.casts, self.texts = gaps, casts, texts
        self._fields, self._room = np.zeros(width, _FIELD), _FIRST_ROOM
        self._fields[list(casts)] = [
            (*_role(own), False, n) for n, own in enumerate(casts.values())
        ]
        self._fields[texts] = [(_TEXT, _NO_MARK, False, False, n) for n in range(len(texts))]
        self._places = {at: number for number, at in enumerate(casts)}

    def split(self, text: bytes, n_lines: int, is_rewritten: bool = False) -> Split | None:
        """`text` is padded. None unless its rows are plain."""
        width, padded = len(self._fields), np.frombuffer(text, np.uint8)
        most_rows = min(n_lines, len(text) // width) + _NUMBERS_AT_ONCE
        values = np.empty((len(self.casts), most_rows), np.int64)
        codes = np.empty((len(self.texts), most_rows), np.int32)
        tile = max(_CELLS_A_TILE // width, _FEWEST_ROWS_A_TILE)
        room, most_entries = self._room, most_rows * (len(values) + len(codes))
        while True:
            fields, book = self._fields.copy(), new_book(padded, width, min(room, most_entries))
            fields["first"] *= most_rows
            job = _Splitting(
                text=padded,
                separator=self._separator,
                header=self._header,
                is_rewritten=is_rewritten,
                fields=fields,
                ends=np.empty(tile * (width + 1) + SPARE_ENDS, np.int64),
                words=np.zeros(4 * (tile + _NUMBERS_AT_ONCE), np.int64),
                powers=powers_of_ten(),
                values=values,
                codes=codes,
                book=book,
                read_dates=_read_dates if _DATE in fields["role"] else None,
            )
            if (n_rows := _split(job)) != _OUT_OF_ROOM:
                break
            self._room = room = 8 * room
        if n_rows == _GAVE_UP:
            return None
        values, lists = values[:, :n_rows], lists_of(book)
        odd = set(np.flatnonzero(fields["role"] == _ODD).tolist())
        for at in (lists.keys() & self.casts.keys()) - odd:
            if not self._fill(values[self._places[at]], self.casts[at], cells_in(lists[at])):
                odd.add(at)
        unquoted = [lists.get(at, b"").replace(b'""', b'"') for at in self.texts]
        with_offsets = set(np.flatnonzero(fields["has_offsets"]).tolist())
        return Split(values, codes[:, :n_rows], unquoted, odd, len(text), with_offsets)

    def _fill(self, values: Array, cast: Cast, cells: list[str]) -> bool:
        """Put in the cells that the kernel left. False if one is neither a gap nor a value."""
        late = np.empty(len(cells), np.float64 if isinstance(cast, NumberCast) else np.int64)
        for at, cell in enumerate(cells):
            if (value := _late_value(cell, cast, self._gaps)) is None:
                return False
            late[at] = value
        rows = np.flatnonzero((values > MISSING) & (values <= MISSING + len(cells)))
        values[rows] = late.view(np.int64)[values[rows] - (MISSING + 1)]
        return True


def _role(cast: Cast) -> tuple[int, int, bool]:
    if isinstance(cast, DateCast):
        return _DATE, _NO_MARK, cast.is_zoned
    return _NUMBER, ord(cast.mark) if cast.mark else _NO_MARK, cast.may_be_codes


def _late_value(cell: str, cast: Cast, gaps: Collection[str]) -> float | None:
    """For a gap, and for a fraction that is too near a tie or too far from 1 for the kernel."""
    if isinstance(cast, NumberCast) and not cell.lstrip("+-").isdigit():
        mark = f"[{cast.mark}]?" if cast.mark else ""
        if re.fullmatch(rf"[-+]?(?={mark}\d)\d*+{mark}\d*+([eE][-+]?\d+)?", cell, re.ASCII):
            return float(cell.replace(",", "."))
    if cell.strip().lower() in gaps:
        return np.nan if isinstance(cast, NumberCast) else MISSING
    return None
