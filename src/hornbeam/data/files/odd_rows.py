"""Rows that are not plain, through the standard library: rewritten, left out or refused."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hornbeam.data.files.header import MAX_ROW_LENGTH, Row, each_row

_BLANKS = " \t"


class Layout(NamedTuple):
    width: int
    separator: str
    header: str
    """Its line, if that may come again."""


class OddRows:
    """A text that holds whole rows. `name` tells where one of them is in the file."""

    def __init__(self, text: str, layout: Layout, name: Callable[[Row], str]) -> None:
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
        title, follows_blank = None, False
        for row, written in self._rows():
            cells = row.cells
            # In a table of one column, "" is a row with a gap.
            if not "".join(cells).strip(_BLANKS) and (width > 1 or '"' not in written):
                follows_blank = True
                continue
            if header and written.removeprefix("\ufeff") == header:
                self.n_headers += 1
                title, follows_blank = None, False
                continue
            if title:
                yield self._fitted(title)
            if follows_blank and '"' not in written and not "".join(cells[1:]).strip(_BLANKS):
                title = row
            else:
                title = None
                yield row if len(cells) == width else self._fitted(row)
            follows_blank = False
        if title:
            yield self._fitted(title)

    def _fitted(self, row: Row) -> Row:
        """Separators may follow the last cell."""
        width, separator, _ = self._layout
        if len(row.cells) < width or any(row.cells[width:]):
            raise ValueError(
                f"{self._name(row).capitalize()} does not have the header's {width} cells, but "
                f"{len(row.cells)}. Remove notes and totals, and put quotes round any cell that "
                f"holds {separator!r}."
            )
        return row._replace(cells=row.cells[:width])

    def _rows(self) -> Iterator[tuple[Row, str]]:
        """Each as it was written, too."""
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
