"""Find a text table's header: the row that holds the expected names."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from typing import NamedTuple

from hornbeam.data.files.request import fold

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_MOST_HEADER_LINES = 20


class Header(NamedTuple):
    names: list[str]
    separator: str
    n_lines: int
    """Up to and including the header's last."""
    n_characters: int


def find_header(text: str, expected: Sequence[str]) -> Header:
    lines: list[str] = []
    start = 0
    while start < len(text) and len(lines) < _MOST_TITLE_LINES + _MOST_HEADER_LINES:
        stop = text.find("\n", start) + 1 or len(text)
        lines.append(text[start:stop])
        start = stop
    wanted = {fold(name) for name in expected}
    best, best_score = None, (0, 0, 0)
    for number in range(min(len(lines), _MOST_TITLE_LINES)):
        for separator in _SEPARATORS:
            own = lines[number : number + _MOST_HEADER_LINES]
            reader = csv.reader(own, delimiter=separator, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            filled = [fold(cell) for cell in cells if cell.strip()]
            n_words = sum(not cell.lstrip("+-")[:1].isdigit() for cell in filled)
            # A title may hold a column's name, but it has fewer cells than the header.
            score = len(wanted.intersection(filled)), len(filled), n_words
            if score[:2] > best_score[:2] or (score > best_score and score[0]):
                n_lines = number + reader.line_num
                best = Header(cells, separator, n_lines, sum(map(len, lines[:n_lines])))
                best_score = score
    if best is None:
        raise ValueError("The file is empty, or is not a table.")
    return best
