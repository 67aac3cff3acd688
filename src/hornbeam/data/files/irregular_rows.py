"""Rewrite, leave out or refuse the rows that Arrow cannot read as they are."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hornbeam.data.files.header import MAX_ROW_LENGTH, Row, each_row
from hornbeam.data.files.spellings import TOTALS

_BLANKS = " \t"


class Layout(NamedTuple):
    width: int
    separator: str
    header: str
    """The header's line, to recognise repeats by; or empty."""


class IrregularRows:
    """A text that holds whole rows. `name` tells where one of them is in the file."""

    def __init__(
        self, text: str, layout: Layout, name: Callable[[Row], str], keeps_empty: bool = False
    ) -> None:
        """With `keeps_empty`, a row that has every cell is data even if none has a value."""
        self._keeps_empty = keeps_empty
        self._text, self._layout, self._name = text, layout, name
        self.n_headers = 0

    def rewritten(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._layout.separator, lineterminator="\n")
        writer.writerows(row.cells for row in self.data())
        return text.getvalue()

    def data(self) -> Iterator[Row]:
        """Without empty rows, and the headers of joined tables with any title above them."""
        width, header = self._layout.width, self._layout.header
        waiting: list[Row] = []  # What may be a title, and the empty rows below it.
        follows_blank = follows_totals = False
        for row, written in self._rows():
            cells = row.cells
            # In a table of one column, "" is a row with a missing value.
            if not "".join(cells).strip(_BLANKS) and (width > 1 or '"' not in written):
                follows_blank = True
                if self._keeps_empty and max(len(cells), 1) >= width and not follows_totals:
                    row = row._replace(cells=[""] * width)
                    if waiting:
                        waiting.append(row)
                    else:
                        yield row
                continue
            if header and written.removeprefix("\ufeff") == header:
                self.n_headers += 1
                waiting, follows_blank = [], False
                continue
            yield from map(self._fitted, waiting)
            if follows_blank and '"' not in written and not "".join(cells[1:]).strip(_BLANKS):
                waiting = [row]
            else:
                waiting = []
                yield row if len(cells) == width else self._fitted(row)
            follows_blank = False
            follows_totals = self._keeps_empty and cells[0].lower().strip(" :") in TOTALS
        yield from map(self._fitted, waiting)

    def _fitted(self, row: Row) -> Row:
        """The row without empty cells at its end. Any other wrong width is an error."""
        width, separator, _ = self._layout
        if (n_cells := len(row.cells)) < width or any(row.cells[width:]):
            raise ValueError(
                f"{self._name(row).capitalize()} has {n_cells} cell{'s' * (n_cells != 1)}, but the "
                f"header has {width}. Remove notes and totals, and put quotes round any cell that "
                f"holds {separator!r}."
            )
        return row._replace(cells=row.cells[:width])

    def _rows(self) -> Iterator[tuple[Row, str]]:
        """Each row, and its text as it was written."""
        text, separator = self._text, self._layout.separator
        lines, last, is_too_long = text.split("\n"), Row([], 0, 0), False
        if '" ' in text:  # The reader allows spaces before a cell's quotes, but not after them.
            edge = f"[^{re.escape(separator)}\\n]"
            text = re.sub(rf'(?<!{edge}) *+((?>(?:"[^"]*+")+))(?: ++(?!{edge}))?', r"\1", text)
        try:
            for row in each_row(io.StringIO(text, newline="\n"), separator, strict=True):
                written = "\n".join(lines[last.n_lines : row.n_lines])
                if is_too_long := len(written.encode()) > MAX_ROW_LENGTH:
                    break
                yield (last := row), written
            else:
                return
        except csv.Error as error:
            is_too_long = "field limit" in str(error)
        where = self._name(Row([], last.n_lines + 1, last.n_rows + 1)).capitalize()
        if is_too_long:
            raise ValueError(
                f"{where} starts a row of over {MAX_ROW_LENGTH:,} bytes, which is the limit. "
                "Look for a quote that is not closed."
            )
        raise ValueError(
            f"{where} has a quote that is not closed, or that does not enclose its whole cell."
        )
