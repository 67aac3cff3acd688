"""Split delimited text into columns, a piece at a time. DuckDB does the splitting."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hornbeam.data.columns import Column, Times
from hornbeam.data.files.casts import ISO_DATES, Cast, DateCast, NumberCast
from hornbeam.data.files.cell_types import COMMA, POINT, Typist, whole_if_all
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.database import Database
from hornbeam.data.files.header import (
    MAX_ROW_LENGTH,
    SEPARATORS,
    Row,
    each_row,
    find_header,
    lines_of,
)
from hornbeam.data.files.request import Choice, Request
from hornbeam.data.files.spellings import GAPS, NEITHER, parse_number, tidy
from hornbeam.data.files.splitting import NotCsvError, Splitter
from hornbeam.data.files.text import look_ahead, whole_rows
from hornbeam.jit import Array

_PLAIN = re.compile(r"[-+]?(?:[1-9]\d*+|0\d?)?(?:([.,])\d*+)?(?:[eE][-+]?\d+)?(?<=\d)")
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}


class Piece(NamedTuple):
    path: Path
    before: Row
    """Counts the lines and rows above it."""
    last_line: str
    """Of the whole file; empty if more pieces follow."""


class Delimited:
    def __init__(
        self,
        blocks: Iterator[str],
        request: Request,
        database: Database,
        folder: Path,
        is_sheet: bool = False,
    ) -> None:
        self._request, self._folder = request, folder
        self._is_sheet, (head, start) = is_sheet, look_ahead(blocks)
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
        self.typist = Typist(request, POINT if header.separator == "," else None)
        above = head.split("\n", header.end.n_lines)[: header.end.n_lines]
        self._header_line = above[-1] if request.header and len(self.header) > 1 else None
        self._blocks = chain([start[sum(map(len, above)) + len(above) :]], blocks)
        self._sums: dict[Path, dict[int, float]] = {}
        self._gaps = GAPS | self.typist.markers
        self._splitter = Splitter(database, len(self.header), self._separator, self._gaps)
        self._casts = {at: cast for at in range(len(self.header)) if (cast := self._study(at))}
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

    def _study(self, at: int) -> Cast | None:
        """The cast that suits a column's first cells, which may also prove the decimal mark."""
        sample = set(self._sample(at)) - {""}
        cells = [cell for cell in sample if cell.lower() not in self._gaps]
        for is_zoned, pattern in ISO_DATES.items():
            if cells and all(re.fullmatch(pattern, cell) for cell in cells):
                return DateCast(is_zoned)
        matches = list(map(_PLAIN.fullmatch, cells))
        marks = {match[1] for match in matches if match and match[1]}
        is_plain, fitting = all(matches) and len(marks) < 2, []
        if marks or not is_plain:  # 1.234 alone proves nothing: it may be a thousand and more.
            readings = [parse_number(tidy(cell)) for cell in cells]
            fitting = [one for one in (POINT, COMMA) if None not in (own[one] for own in readings)]
        if len(fitting) == 1:
            self.typist.proved.add(("numbers", fitting[0]))
        # The codes that have leading zeros may all come later.
        may_be_codes = not marks and all(len(cell) > 2 for cell in cells)
        mark = marks.pop() if marks and len(fitting) == 1 else ""
        return NumberCast(mark, may_be_codes, len(cells) < len(sample)) if is_plain else None

    def pieces(self) -> Iterator[Piece]:
        before, numbers = self._found.end, count()
        texts = whole_rows(self._blocks, self._separator)
        text: str | None = next(texts)
        while text is not None:
            following, path = next(texts, None), self._folder / f"{next(numbers)}.csv"
            text = self._without_fillers(self._without_alignment(text))
            path.write_bytes(text.encode())
            last_line = text.rstrip().rpartition("\n")[2] if following is None else ""
            yield Piece(path, before, last_line)
            n_rows = sum(1 for _ in each_row(lines_of(text), ",")) if self._is_sheet else 0
            before = Row([], before.n_lines + text.count("\n"), before.n_rows + n_rows)
            text = following

    def _without_alignment(self, text: str) -> str:
        """DuckDB sees that a cell is in quotes after one space, but not after more."""
        if '"' not in text or '  "' not in text:
            return text
        return re.sub(rf'(?<![^{re.escape(self._separator)}\n]) *+((?:"[^"]*+")+)', r"\1", text)

    def _without_fillers(self, text: str) -> str:
        """Empty rows, and the headers of joined tables, become blank lines, which are skipped."""
        filler = f"[{re.escape(self._separator)} \\t]"
        # In a table of one column, "" is a row with a gap.
        filler = f'(?:{filler}|"")' if len(self.header) > 1 else filler
        text = re.sub(rf"\n{filler}+(?=\n|\Z)", "\n", "\n" + text)
        if self._header_line and self._header_line in text:
            title = rf'(?:(\n\n++)[^\n"{re.escape(self._separator)}]++{filler}*)?'
            again = rf"(?<!\n){title}(\n++)\ufeff?{re.escape(self._header_line)}(?=\n|\Z)"
            text, n_headers = re.subn(again, r"\1\2", text)
            if n_headers:
                self._request.notify(
                    f"Left out {n_headers:,} repeat{'s' * (n_headers > 1)} of the header, "
                    "with any title above."
                )
        return text[1:]

    def read(
        self, pieces: list[Piece], choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        casts = {
            at: cast
            for at, choice in choices.items()
            if at not in kept and (cast := self._cast(at, choice))
        }
        texts = [at for at in {*choices, *kept} if at not in casts]
        try:
            values, found = self._splitter.split([piece.path for piece in pieces], casts, texts)
        except NotCsvError as error:
            (piece,) = (piece for piece in pieces if piece.path == error.path)
            raise self._explain(piece, error.message) from error
        stop = -1 if self._ends_in_totals(pieces, values) else None
        columns: dict[int, Column | Cells] = {
            at: Cells(cells.codes[:stop], cells.texts) for at, cells in found.items()
        }
        for at in list(values):
            own, cast = values.pop(at)[:stop], casts[at]
            if isinstance(cast, DateCast):
                columns[at] = Times(own.view("M8[us]"), "UTC" if cast.is_zoned else None)
            else:
                columns[at] = whole_if_all(own)
        return columns

    def _cast(self, at: int, choice: Choice) -> Cast | None:
        cast = self._casts.get(at)
        if isinstance(cast, DateCast):  # A marker may be a date, such as 1900-01-01.
            return cast if choice.content in (None, "dates") and not self.typist.markers else None
        if cast is None or choice.content not in (None, "numbers"):
            return None
        usual = self.typist.convention("numbers")
        mark = cast.mark or ("" if usual is None else ".,"[usual])
        return NumberCast(mark, cast.may_be_codes and choice.content is None, cast.has_gap_words)

    def _ends_in_totals(self, pieces: list[Piece], numbers: dict[int, Array]) -> bool:
        """A last row that is called so, has no other word, and has a sum or an empty cell."""
        amounts = {at: values for at, values in numbers.items() if values.dtype.kind == "f"}
        if not pieces[-1].last_line:
            with np.errstate(invalid="ignore"):
                self._sums[pieces[0].path] = {at: np.nansum(own) for at, own in amounts.items()}
            return False
        rows = list(each_row([pieces[-1].last_line], self._separator))
        cells = [tidy(cell) for cell in rows[0].cells]
        words = [cell for cell in cells if cell and parse_number(cell) == NEITHER]
        if len(words) != 1 or words[0].lower().rstrip(":") not in _TOTALS:
            return False
        at = cells.index(words[0])
        if any(cells[:at]) or words[0] in self._sample(at)[:-1]:
            return False
        earlier = [sums for path, sums in self._sums.items() if path != pieces[0].path]
        has_sum = any(
            (earlier or len(values) > 2)
            and values[-1]
            and np.isclose(
                sum(sums.get(at, 0) for sums in earlier) + np.nansum(values[:-1]), values[-1]
            )
            for at, values in amounts.items()
        )
        if has_sum or any(
            name and not cell for name, cell in zip(self.header, cells, strict=False)
        ):
            self._request.notify("Left out the last row, which holds totals.")
            return True
        return False

    def _rows(self, piece: Piece) -> Iterator[Row]:
        with piece.path.open(encoding="utf-8", newline="\n") as lines:
            yield from each_row(lines, self._separator)

    def place(self, pieces: list[Piece], row: int) -> str:
        """Empty rows and cells of several lines come between a row's number and its line's."""
        for piece in pieces:
            for own in self._rows(piece):
                row -= bool(own.cells)
                if row < 0:
                    return self._name(own, piece.before)
        return "the last line"

    def _explain(self, piece: Piece, message: str) -> ValueError:
        width, last = len(self.header), Row([], 0, 0)
        number = int(match[1]) if (match := re.search(r"Line: (\d+)", message)) else 0
        is_quote = "unterminated quote" in message
        try:
            for row in self._rows(piece):
                is_misfit = 0 < len(row.cells) < width or any(row.cells[width:])
                if is_misfit and not is_quote and sum(map(len, row.cells)) < MAX_ROW_LENGTH // 2:
                    return ValueError(
                        f"{self._name(row, piece.before).capitalize()} does not have the header's "
                        f"{width} cells, but {len(row.cells)}. Remove notes and totals, and put "
                        f"quotes round any cell that holds {self._separator!r}."
                    )
                if row.n_rows == number or is_misfit:
                    break
                last = row
        except csv.Error:
            pass
        where = self._name(Row([], last.n_lines + 1, last.n_rows + 1), piece.before).capitalize()
        if "Maximum line size" in message:
            return ValueError(
                f"{where} starts a row of over {MAX_ROW_LENGTH:,} bytes, which is the limit. "
                "Look for a quote that is not closed."
            )
        return ValueError(
            f"{where} has a quote that is not closed, or that does not enclose its whole cell."
        )

    def release(self, piece: Piece) -> None:
        piece.path.unlink()
