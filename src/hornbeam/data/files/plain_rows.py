"""Split regular delimited text in one pass, several times faster than DuckDB.

Rows are *plain* if each has every cell, quotes enclose whole cells, and each cast cell is a plain
value or a gap. This gives up on all else, which DuckDB then reads or refuses. Each distinct text is
an *entry*, and so is each distinct cell that a cast leaves unread.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.data.files.casts import Cast, DateCast, NumberCast
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.header import MAX_ROW_LENGTH
from hornbeam.data.files.plain_cells import (
    EACH_BYTE,
    SPACE,
    TOP_BITS,
    UNREAD,
    ZERO,
    first_marked,
    powers_of_ten,
    read_decimal,
    read_instant,
    word_at,
)
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    inline,
    kernel,
    record,
)
from hornbeam.jit.simd import where

_LINE_END, _QUOTE = b'\n"'
_PADDING = 64
"""Line ends after the text, so that no reader need look out for its end."""
_SKIPPED, _TEXT, _NUMBER, _DATE = range(4)
_NO_MARK, _GAVE_UP = -1, -1
_MIXER = 0x2545F4914F6CDD1D
_FIELD = record(
    role=np.int64,
    mark=np.int64,
    flag=np.int64,  # The cast's `may_be_codes` or `is_zoned`.
    n_entries=np.int64,
    first=np.int64,  # Its place in the values and the codes.
)
_ENTRY = record(column=np.int64, code=np.int64, start=np.int64, size=np.int64)


class _Splitting(Struct):
    text: Bytes
    separator: int
    fields: Annotated[Array, _FIELD]
    powers: Float64s
    values: Int64s
    codes: Int32s
    """For each cell, the number of its entry among its column's, from 1; 0 if it has a value."""
    entries: Annotated[Array, _ENTRY]
    """The first is spare, and its `code` counts the others."""
    slots: Int32s
    seed: int


@inline
def _matches(word: int, byte: int) -> int:
    """The lowest bit that is set lies in the first such byte."""
    apart = word ^ (byte * EACH_BYTE)
    return (apart - EACH_BYTE) & ~apart & TOP_BITS


@inline
def _next_stop(job: _Splitting, at: int) -> int:
    """The first separator, line end or quote."""
    while True:
        word = word_at(job.text, at)
        found = _matches(word, job.separator) | _matches(word, _LINE_END) | _matches(word, _QUOTE)
        if found:
            return at + first_marked(found)
        at += 8


@inline
def _first_bytes(word: int, count: int) -> int:
    return word << (64 - 8 * min(count, 8))


@inline
def _are_same(job: _Splitting, first: int, second: int, size: int) -> bool:
    apart = 0
    for at in range(0, size, 8):
        apart |= _first_bytes(
            word_at(job.text, first + at) ^ word_at(job.text, second + at), size - at
        )
    return apart == 0


@kernel
def _enter(job: _Splitting, column: int, start: int, size: int) -> int:
    """The cell's code, or 0 if there is no room for another entry."""
    key, entries = job.seed + column, job.entries
    for at in range(0, size, 8):
        key = (key ^ _first_bytes(word_at(job.text, start + at), size - at)) * _MIXER
        key ^= key >> 32
    slot = (key * _MIXER >> 32) & (len(job.slots) - 1)
    while job.slots[slot]:
        entry = entries[job.slots[slot]]
        if (
            entry.column == column
            and entry.size == size
            and _are_same(job, start, entry.start, size)
        ):
            return entry.code
        slot = (slot + 1) & (len(job.slots) - 1)
    if entries[0].code == len(entries) - 1:
        return 0
    entries[0].code += 1
    job.fields[column].n_entries += 1
    job.slots[slot] = entries[0].code
    new = entries[entries[0].code]
    new.column, new.code, new.start, new.size = column, job.fields[column].n_entries, start, size
    return new.code


@kernel
def _closing_quote(text: Bytes, at: int) -> int:
    while at < len(text) - _PADDING and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
        at += 1 + (text[at] == _QUOTE)
    return at


@kernel
def _split(job: _Splitting) -> int:
    """The number of rows."""
    text, end, at, row = job.text, len(job.text) - _PADDING, 0, 0
    while at < end:
        if text[at] == _LINE_END:
            at += 1
            continue
        row_start = at
        for column in range(len(job.fields)):
            field, is_quoted = job.fields[column], text[at] == _QUOTE
            start = first = at + is_quoted
            place, read_to = field.first + row, UNREAD
            if field.role == _NUMBER:
                while text[first] == SPACE:
                    first += 1
                if field.flag and text[first] == ZERO:
                    return _GAVE_UP
                mark = where(is_quoted | (field.mark != job.separator), field.mark, _NO_MARK)
                read_to = read_decimal(text, first, mark, job.powers, job.values[place:])
            elif field.role == _DATE:
                read_to = read_instant(text, start, field.flag, job.values[place:])
            ending = where(column == len(job.fields) - 1, _LINE_END, job.separator)
            if is_quoted:
                stop = _closing_quote(text, start)
            elif read_to != UNREAD and text[read_to] == ending:
                stop = read_to
            else:
                stop = _next_stop(job, start)
            at = stop + is_quoted + 1
            if text[at - 1] != ending or stop + is_quoted > end:
                return _GAVE_UP
            if field.role != _SKIPPED and read_to != stop:
                job.codes[place] = _enter(job, column, start, stop - start)
                if job.codes[place] == 0:
                    return _GAVE_UP
        if at - row_start > MAX_ROW_LENGTH // 2:
            return _GAVE_UP
        row += 1
    return row


def split_plain(
    path: Path,
    width: int,
    separator: str,
    gaps: Collection[str],
    casts: dict[int, Cast],
    texts: list[int],
) -> dict[int, Array | Cells] | None:
    """Floats or microseconds for the casts, and cells for the texts. None unless rows are plain."""
    size = path.stat().st_size
    text = np.empty(size + _PADDING, np.uint8)
    with path.open("rb") as file:
        file.readinto(text[:size].data)
    text[size:] = _LINE_END
    # One spare, for the cells of a last row that proves too short.
    most_rows = min(int(np.count_nonzero(text[: size + 1] == _LINE_END)), size // width + 1) + 1
    fields, chosen = np.zeros(width, _FIELD), [*casts, *texts]
    fields[chosen] = [(*_role(casts.get(at)), 0, most_rows * n) for n, at in enumerate(chosen)]
    values = np.empty((len(casts), most_rows), np.int64)
    codes = np.zeros((len(chosen), most_rows), np.int32)
    entries = np.empty(most_rows * (len(texts) + 1) + 4 * len(casts), _ENTRY)
    entries[0] = 0
    job = _Splitting(
        text=text,
        separator=ord(separator),
        fields=fields,
        powers=powers_of_ten(),
        values=values,
        codes=codes,
        entries=entries,
        slots=np.zeros(2 << len(entries).bit_length(), np.int32),
        seed=secrets.randbits(62),  # So that no file can be made to collide.
    )
    n_rows = _split(job)
    if n_rows == _GAVE_UP:
        return None
    columns: dict[int, Array | Cells] = {}
    distinct = _texts_by_column(text, entries[1 : entries["code"][0] + 1], width)
    for at, own in zip(texts, codes[len(casts) :, :n_rows], strict=True):
        columns[at] = Cells(own - 1, distinct[at])
    for number, (at, cast) in enumerate(casts.items()):
        own = values[number, :n_rows].view(np.int64 if isinstance(cast, DateCast) else np.float64)
        late = [_late_value(cell, cast, gaps) for cell in distinct[at]]
        if None in late:
            return None
        if late:
            rows = np.flatnonzero(codes[number, :n_rows])
            own[rows] = np.array(late, own.dtype)[codes[number, rows] - 1]
        columns[at] = own
    return columns


def _role(cast: Cast | None) -> tuple[int, int, bool]:
    if isinstance(cast, NumberCast):
        return _NUMBER, ord(cast.mark) if cast.mark else _NO_MARK, cast.may_be_codes
    return (_TEXT, _NO_MARK, False) if cast is None else (_DATE, _NO_MARK, cast.is_zoned)


def _texts_by_column(text: Array, entries: Array, width: int) -> list[list[str]]:
    found: list[list[str]] = [[] for _ in range(width)]
    whole = text.data
    for column, _, start, size in entries.tolist():
        found[column].append(str(whole[start : start + size], "utf-8").replace('""', '"'))
    return found


def _late_value(cell: str, cast: Cast, gaps: Collection[str]) -> float | None:
    """For a gap, and for a number that is too near a tie or too far from 1 for the kernel."""
    if isinstance(cast, NumberCast):
        mark = f"[{cast.mark}]?" if cast.mark else ""
        if re.fullmatch(rf" *[-+]?(?={mark}\d)\d*+{mark}\d*+([eE][-+]?\d+)? *", cell, re.ASCII):
            return float(cell.replace(",", "."))
    if cell.strip(" ").lower() in gaps:
        return np.nan if isinstance(cast, NumberCast) else MISSING
    return None
