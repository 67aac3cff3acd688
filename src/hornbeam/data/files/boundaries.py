"""Cut text into chunks of whole rows, and tell whether Arrow may read a chunk as it is.

Arrow's reader is lenient: it takes `"a"b` for a cell, and an empty row or a repeated header for
data. Chunks that may hold such rows go through `irregular_rows` first. Text here is UTF-8 with line
feeds.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from hornbeam.data.files.header import MAX_ROW_LENGTH, each_row
from hornbeam.data.files.irregular_rows import Layout
from hornbeam.jit import Array

_LINE_END, _QUOTE, _SPACE = b'\n" '
_SHORT_BLOCK, _LONGEST_TITLE = 2**14, 2**16


def whole_rows(blocks: Iterable[str], separator: str) -> Iterator[tuple[bytes, bool]]:
    """The same text, cut only between rows; and whether it is the last of it."""
    text = b""
    for block in blocks:
        # A short last block is joined on, so that a row of totals stays with the blanks below it.
        stop = 0 if len(block) < min(_SHORT_BLOCK, len(text) // 16) else _cut(text, separator)
        if stop:
            yield text[:stop], False
        text = text[stop:] + block.encode()
    yield text, True


def is_regular(text: bytes, layout: Layout) -> bool:
    """Whether quotes enclose whole cells, and no row is too long, is blank or is the header."""
    data = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
    ends = np.flatnonzero(data == _LINE_END)
    if _QUOTE in text:
        quotes = _cell_quotes(data, layout.separator)
        if quotes is None or len(quotes) % 2:
            return False
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
    sizes = np.diff(ends, prepend=-1) - 1
    header = layout.header.encode()
    # A header that is repeated may follow a byte order mark.
    suspects = ends[(sizes == len(header)) | (sizes == len(header) + 3)] if header else ends[:0]
    for back, byte in enumerate(reversed(header), 1):
        if not len(suspects := suspects[data[suspects - back] == byte]):
            break
    if len(suspects) or sizes.max() > MAX_ROW_LENGTH:
        return False
    # Step through the blank start of every row at once, until one ends or all have shown a value.
    places, is_blank = (ends - sizes)[sizes > 0], _byte_set(f' \t"{layout.separator}')
    while len(places := places[is_blank[data[places]]] + 1):
        if (data[places] == _LINE_END).any():
            return False
    return True


def _byte_set(characters: str) -> Array:
    return np.bincount(list(characters.encode()), minlength=256) > 0


def _cell_quotes(data: Array, separator: str) -> Array | None:
    """The places of the quotes that open and close cells; None if any is not at a cell's edge.

    A doubled quote closes its cell and opens it again. An inch sign, as in `5" disk`, is left out.
    `data` ends in a line feed, which also serves as the byte before its first.
    """
    quotes, is_edge = np.flatnonzero(data == _QUOTE), _byte_set(f'\n"{separator}')
    follows_text = ~is_edge[data[quotes - 1]]
    if follows_text[::2].any():
        # Such a quote closes a cell or is an inch sign. Either way, no quote is open after it.
        found = np.flatnonzero(follows_text)
        inches = found[np.diff(found, prepend=-1) % 2 == 1]
        if (data[quotes[inches] - 1] == _SPACE).any() or (data[quotes[inches] + 1] == _QUOTE).any():
            return None
        quotes = np.delete(quotes, inches)
    return quotes if is_edge[data[quotes[1::2] + 1]].all() else None


def _cut(text: bytes, separator: str) -> int:
    stop = text.rfind(b"\n") + 1
    if text.find(b'"', 0, stop) >= 0:
        stop = _end_of_quoted_rows(text[:stop], separator)
    # A row that is too long is handed over as it is, and its reader names the line.
    if len(text) - stop > MAX_ROW_LENGTH:
        return len(text)
    return stop - _title_length(text, stop, separator)


def _end_of_quoted_rows(text: bytes, separator: str) -> int:
    """The end of the last line that is not within quotes."""
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == _LINE_END)
    if (quotes := _cell_quotes(data, separator)) is not None:
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
    else:  # Such as quotes with spaces around them, which cannot be paired by counting.
        last_lines = []
        with suppress(csv.Error):
            for row in each_row(text.decode().split("\n"), separator):
                last_lines.append(row.n_lines - 1)
        ends = ends[[line for line in last_lines if line < len(ends)]]
    return int(ends[-1]) + 1 if len(ends) else 0


def _title_length(text: bytes, stop: int, separator: str) -> int:
    """The length of the blank lines before `stop`, and of a lone cell that follows one.

    They go with the rows below, which tell whether that is a title above a repeated header.
    """
    backwards = (b"\n" + text[max(stop - _LONGEST_TITLE, 0) : stop])[::-1][:_LONGEST_TITLE]
    empty_cells = rf"\n[ \t{separator}]*+"
    blank, lone = rf"(?:{empty_cells}(?=\n))", rf'{empty_cells}[^\n"{separator}]++'
    # Before Python 3.11.5, a group that is repeated with *+ keeps the start of a failed repeat.
    found = re.match(rf"(?>{blank}*)(?:{lone}(?>{blank}+))?".encode(), backwards)
    return found.end() if found else 0
