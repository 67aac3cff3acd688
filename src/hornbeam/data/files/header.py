"""Find a text table's separator and its header: the row that holds the expected names."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from hornbeam.core.text import tidy
from hornbeam.data.files.request import Request, fold
from hornbeam.data.files.spellings import MISSING_MARKERS, NEITHER, parse_number

SEPARATORS = "\t;|,"
MAX_ROW_LENGTH = 2_000_000
_MOST_ROWS, _MOST_CELLS = 200, 50_000
_ROWS_COMPARED = 20


class Row(NamedTuple):
    cells: list[str]
    n_lines: int
    """The lines up to and including its last one."""
    n_rows: int
    """The rows up to and including this one, counting empty ones."""


class Header(NamedTuple):
    names: list[str]
    separator: str
    end: Row
    """The last row that is not data."""
    sample: list[list[str]]
    """The first rows of data."""
    n_matches: int = 0
    is_data: bool = False
    has_title: bool = False


def lines_of(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\n]*+\n|[^\n]++", text))


def each_row(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for number, cells in enumerate(reader, 1):
        yield Row(cells, reader.line_num, number)


def find_header(text: str, request: Request, separators: str = SEPARATORS) -> Header | None:
    """`text` is the start of a file. None if it has no cells."""
    wanted = {fold(name) for name in request.expected}
    best, best_score = None, (0, False, 0.0, 0)
    # The separators that the text lacks would all give the same rows.
    absent = [candidate for candidate in separators if candidate not in text]
    for separator in (candidate for candidate in separators if candidate not in absent[:-1]):
        rows = _first_rows(text, separator)
        if not rows:
            return None
        header = _header_of(rows, separator, wanted, request.header)
        width = len(header.names)
        agreement = sum(len(row.cells) == width for row in rows) / len(rows)
        # Of separators that the file lacks, the comma is taken, since it implies a decimal point.
        is_plain_comma = width == 1 and separator == ","
        score = header.n_matches, width > 1, agreement, width + is_plain_comma
        if score > best_score:
            best, best_score = header, score
    return best


def _first_rows(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    n_cells = 0
    with suppress(csv.Error):
        filled = (row for row in each_row(lines_of(text), separator) if _count(row.cells))
        for row in islice(filled, _MOST_ROWS):
            rows.append(row)
            n_cells += len(row.cells)
            if n_cells > _MOST_CELLS and len(rows) > _ROWS_COMPARED:
                break
    return rows


def _count(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _header_of(rows: list[Row], separator: str, wanted: set[str], has_names: bool) -> Header:
    counts = [_count(row.cells) for row in rows]
    # Titles and notes fill fewer cells than the table's rows do.
    usual = sorted(counts)[len(counts) * 3 // 4]
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    is_wide = [
        len(row.cells) >= min(width, usual) and 2 * count + (not row.cells[0].strip()) > usual
        for row, count in zip(rows, counts, strict=True)
    ]
    at = is_wide.index(True) if True in is_wide else 0
    if not has_names:
        names = [f"column_{number}" for number in range(1, len(rows[at].cells) + 1)]
        end = rows[at - 1] if at else Row([], 0, 0)
        return Header(names, separator, end, [row.cells for row in rows[at:]])
    if at + 1 < len(rows) and _names_groups(rows[at].cells, rows[at + 1].cells):
        at += 1
    if at and _is_first_data(rows, at):
        at -= 1
    matches = [len(wanted.intersection(map(fold, row.cells) if wanted else ())) for row in rows]
    named = max(range(len(rows)), key=lambda row: (matches[row], is_wide[row]))
    if matches[named] and (named <= at or not _holds_values(rows, named, wanted)):
        at = named
    names, sample = rows[at].cells, [row.cells for row in rows[at + 1 :]]
    has_word = any(fold(name) in wanted and not _is_number(name) for name in names)
    is_data = not has_word and _holds_values(rows, at, set())
    while sample and not names[-1].strip() and len(names) > max(map(len, sample)):
        names = names[:-1]
    return Header(names, separator, rows[at], sample, matches[at], is_data, at > 0)


def _is_number(cell: str) -> bool:
    return parse_number(tidy(cell)) != NEITHER


def _names_groups(cells: list[str], below: list[str]) -> bool:
    """Whether the row is of merged cells that span the names below it."""
    has_blanks = _count(cells[1:]) < _count(below[1:]) and _count(below) == len(set(below) - {""})
    return has_blanks and not any(map(_is_number, below))


def _is_first_data(rows: list[Row], at: int) -> bool:
    """Whether the row above is no title, but a header that lacks some names."""
    above, cells = rows[at - 1].cells, rows[at].cells
    if _count(above) < 2 or rows[at - 1].n_rows + 1 < rows[at].n_rows:
        return False
    columns = _columns_below(rows, at)
    if any(_names_numbers(cell, column) for cell, *column in columns):
        return False
    if len(above) == len(cells):
        return any(cell.strip() and cell in column for cell, *column in columns)
    return _count(above) == len(above) == len(cells) - 1


def _columns_below(rows: list[Row], at: int) -> list[tuple[str, ...]]:
    """Each of the row's cells, followed by some cells under it."""
    cells, below = rows[at].cells, [row.cells for row in rows[at + 1 : at + 1 + _ROWS_COMPARED]]
    below = [row for row in below if len(row) == len(cells) and row != cells]
    return list(zip(cells, *below, strict=True))


def _names_numbers(cell: str, column: list[str]) -> bool:
    is_word = not _is_number(cell) and tidy(cell).lower() not in MISSING_MARKERS
    return is_word and any(map(_is_number, column))


def _holds_values(rows: list[Row], at: int, wanted: set[str]) -> bool:
    """Whether a row is like those below it, and so is no header."""
    numbers = []
    for cell, *column in _columns_below(rows, at):
        if cell in column and fold(cell) in wanted:
            return True
        if _is_number(cell):
            numbers.append(tidy(cell))
        elif _names_numbers(cell, column):
            return False
    # Columns may be numbered, or named for years.
    is_numbering = len(numbers) > 1 and all(
        first.isdecimal() and second.isdecimal() and int(first) + 1 == int(second)
        for first, second in pairwise(numbers)
    )
    return bool(numbers) and not (is_numbering and (numbers[0] == "0" or len(numbers[0]) == 4))
