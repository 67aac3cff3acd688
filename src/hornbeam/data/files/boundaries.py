"""Find where rows and cells end, 64 bytes at a time.

A quote opens a cell only at its start, or after spaces there. Elsewhere it is an inch sign. Text is
UTF-8 with line feeds, and ends in `PADDING`, so that no reader need look out for its end.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import numpy as np

from hornbeam.data.files.header import MAX_ROW_LENGTH
from hornbeam.jit import Bytes, Int64s, inline, kernel, stack
from hornbeam.jit.simd import count_ones, lane_bits, load

LINE_END, QUOTE, SPACE = b'\n" '
LANES = 64
PADDING = b"\n" * LANES
SPARE_ENDS = 8
"""How far past a row's cells `find_cells` may write."""
IRREGULAR = -1
_SHORT_BLOCK, _LONGEST_TITLE = 2**14, 2**16


@inline
def lowest_bit(word: int) -> int:
    """Its place; 64 if there is none."""
    return count_ones(~word & (word - 1))


@inline
def _running_parity(bits: int) -> int:
    for step in range(6):
        bits ^= bits << (1 << step)
    return bits


@kernel
def _is_after_indent(text: Bytes, at: int, separator: int) -> bool:
    while at > 0 and text[at - 1] == SPACE:
        at -= 1
    return at == 0 or text[at - 1] == separator or text[at - 1] == LINE_END


@inline
def find_cells(text: Bytes, at: int, separator: int, ends: Int64s, width: int) -> tuple[int, int]:
    """Where the row that starts `at` ends, and how many cells it has.

    It writes the ends of `width` cells. The count is `IRREGULAR` if a quote is left open, has
    anything between it and its cell's edge, or is a doubled inch sign.
    """
    count = inside = closed = faults = 0
    may_open = 1
    while at <= len(text) - LANES:
        block = load(text, at, LANES)
        line_ends, quotes = lane_bits(block == LINE_END), lane_bits(block == QUOTE)
        stops = line_ends | lane_bits(block == separator)
        if quotes | inside | closed:
            indented = 0
            while True:
                quoted = _running_parity(quotes) ^ inside
                last = line_ends & ~quoted
                own = last ^ (last - 1)
                stray = quotes & quoted & own & ~((stops | quotes) << 1 | may_open | indented)
                if stray == 0:
                    break
                place = at + lowest_bit(stray)
                if _is_after_indent(text, place, separator):
                    indented |= stray & -stray
                else:
                    quotes ^= stray & -stray
                    faults |= text[place + 1] == QUOTE
            closing = quotes & ~quoted
            faults |= indented | ((closing << 1 | closed) & ~(stops | quotes) & own)
            inside, closed = quoted >> 63, (closing >> 63) & 1
            line_ends, stops = last, stops & ~quoted
        may_open = ((stops | quotes) >> 63) & 1
        stops &= line_ends ^ (line_ends - 1)
        first, count = count, count + count_ones(stops)
        while stops and first < width:
            for step in range(SPARE_ENDS):  # A branch for each would often be mispredicted.
                ends[first + step] = at + lowest_bit(stops)
                stops &= stops - 1
            first += SPARE_ENDS
        if line_ends:
            return at + lowest_bit(line_ends), IRREGULAR if faults else count
        at += LANES
    return len(text), IRREGULAR


@kernel
def _end_of_whole_rows(text: Bytes, separator: int) -> int:
    at, ends = 0, stack(np.int64, 1)
    while True:
        stop, _ = find_cells(text, at, separator, ends, 0)
        if stop >= len(text) - LANES:
            return at
        at = stop + 1


@kernel
def _count_lines(text: Bytes) -> int:
    count = 0
    for at in range(0, len(text) - LANES, LANES):
        own = load(text, at, LANES) == LINE_END
        count += count_ones(lane_bits(own) << max(at + 2 * LANES - len(text), 0))
    return count


def count_lines(text: bytes) -> int:
    """Of padded text. `bytes.count` is twenty times slower."""
    return _count_lines(np.frombuffer(text, np.uint8))


def _cut(text: bytes, separator: str) -> int:
    if QUOTE in text:
        stop = _end_of_whole_rows(np.frombuffer(text, np.uint8), ord(separator))
    else:
        stop = text.rfind(b"\n", 0, -LANES) + 1
    # A row that is too long is handed over as it is, and its reader names the line.
    if len(text) - LANES - stop > MAX_ROW_LENGTH:
        return len(text) - LANES
    return stop - _title_length(text, stop, separator)


def _title_length(text: bytes, stop: int, separator: str) -> int:
    """Of the blank lines before `stop`, and of a lone cell that follows one.

    They go with the rows below, which tell whether that is a title above a repeated header.
    """
    backwards = (b"\n" + text[max(stop - _LONGEST_TITLE, 0) : stop])[::-1][:_LONGEST_TITLE]
    empty_cells = rf"\n[ \t{separator}]*+"
    blank, lone = rf"(?:{empty_cells}(?=\n))", rf'{empty_cells}[^\n"{separator}]++'
    found = re.match(rf"{blank}*+(?:{lone}{blank}++)?".encode(), backwards)
    return found.end() if found else 0


def whole_rows(blocks: Iterable[str], separator: str) -> Iterator[tuple[bytes, bool]]:
    """The same text, padded and cut only between rows; and whether it is the last of it."""
    text = PADDING
    for block in blocks:
        # A short last block is joined on, lest a row of totals be cut off from blanks below it.
        stop = 0 if len(block) < min(_SHORT_BLOCK, len(text) // 16) else _cut(text, separator)
        if stop:
            yield text if stop == len(text) - LANES else text[:stop] + PADDING, False
        text = b"".join([memoryview(text)[stop:-LANES], block.encode(), PADDING])
    yield text, True
