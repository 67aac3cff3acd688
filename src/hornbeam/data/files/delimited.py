"""Read delimited text as columns, a piece at a time.

Most columns need only a cast, which is many times faster than parsing their cells one by one.
A cast that meets anything unusual says so, and the column is then split again as text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from hornbeam.core.schema import UTC_OFFSETS
from hornbeam.core.text import tidy
from hornbeam.core.threads import map_in_threads
from hornbeam.data.columns import Column, Times
from hornbeam.data.files import text
from hornbeam.data.files.ahead import read_ahead, threads_for
from hornbeam.data.files.boundaries import LANES, PADDING, count_lines, whole_rows
from hornbeam.data.files.casts import ISO_DATES, Cast, DateCast, NumberCast
from hornbeam.data.files.cell_types import COMMA, POINT, Typist, whole_if_all
from hornbeam.data.files.cells import Cells
from hornbeam.data.files.header import SEPARATORS, Row, each_row, find_header, lines_of
from hornbeam.data.files.odd_rows import Layout, OddRows
from hornbeam.data.files.plain_rows import PlainSplitter, Split
from hornbeam.data.files.request import Choice, Request
from hornbeam.data.files.spellings import MISSING_MARKERS, NEITHER, TOTALS, parse_number
from hornbeam.data.files.splitting import join_splits
from hornbeam.data.files.units import PERCENT
from hornbeam.jit import Array

RUNS_A_PIECE = 4
_PLAIN = re.compile(r"[-+]?(?:[1-9]\d*+|0\d?)?(?:([.,])\d*+)?(?:[eE][-+]?\d+)?(?<=\d)")
_FRACTION = re.compile(r"[^eE]*[.,]0{0,5}[1-9]\d*")


class Run(NamedTuple):
    """Whole rows, for one thread to split."""

    text: bytes
    """Padded."""
    n_lines: int
    before: Row
    """Counts the lines and rows above it."""
    is_last: bool


Piece = list[Run]


class Delimited:
    def __init__(
        self,
        read_blocks: Callable[[], Iterator[str]],
        request: Request,
        size: int = 0,
        is_sheet: bool = False,
    ) -> None:
        """`read_blocks` is called again only to read the whole file. `size` is its bytes, or 0."""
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
        self.typist = Typist(request, POINT if header.separator == "," else None)
        above = list(islice(lines_of(head), header.end.n_lines))
        line = above[-1].removesuffix("\n") if request.header and len(self.header) > 1 else ""
        self._layout = Layout(len(self.header), self._separator, line)
        self._n_above = sum(map(len, above))
        self._begun = [chain(iter([start[self._n_above :]]), blocks)]
        self._sums: dict[int, dict[int, float]] = {}
        """Of each piece's columns, by the lines above it."""
        self._repeats: dict[int, int] = {}
        """Of the header, likewise in each run."""
        self._n_told, self._last_line = 0, ""
        self._with_offsets: set[int] = set()
        self._gaps = MISSING_MARKERS | self.typist.markers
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
        cells = [cell for cell in set(self._sample(at)) if cell.lower() not in self._gaps]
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
            self.typist.proved.add(("numbers", fitting[0]))
        # The codes that have leading zeros may all come later.
        may_be_codes = not (len(fitting) == 1 and any(map(_FRACTION.fullmatch, cells)))
        mark = marks.pop() if marks and len(fitting) == 1 else ""
        return NumberCast(mark, may_be_codes) if is_plain else None

    def _runs(self) -> Iterator[Run]:
        if not self._begun:
            blocks = self._read_blocks()
            self._begun.append(chain(iter([text.look_ahead(blocks)[1][self._n_above :]]), blocks))
        before = self._found.end
        for own, is_last in whole_rows(self._begun.pop(), self._separator):
            n_lines = count_lines(own)
            yield Run(own, n_lines, before, is_last)
            n_rows = 0
            if self._is_sheet and not is_last:
                n_rows = sum(1 for _ in each_row(lines_of(own[:-LANES].decode()), ","))
            before = Row([], before.n_lines + n_lines, before.n_rows + n_rows)

    def pieces(self) -> Iterator[Piece]:
        runs = self._runs()
        while piece := list(islice(runs, RUNS_A_PIECE)):
            yield piece

    def _odd_rows(self, run: Run) -> OddRows:
        name = partial(self._name, before=run.before)
        content = run.text[:-LANES].decode()
        content = content.rstrip("\n") if run.is_last else content
        return OddRows(content, self._layout, name, self._request.keeps_empty_rows)

    def _has_blank_rows(self, run: Run) -> bool:
        """In a table of one column, an empty line is how many programs write a missing value."""
        if len(self.header) > 1 or not self._request.keeps_empty_rows:
            return False
        return run.text.startswith(b"\n") or run.text.find(b"\n\n", 0, -LANES) >= 0

    def _split_run(self, splitter: PlainSplitter, run: Run) -> Split:
        plain = run.text
        split = None if self._has_blank_rows(run) else splitter.split(plain, run.n_lines)
        if split is None:
            rows = self._odd_rows(run)
            plain = rows.rewritten().encode() + PADDING
            split = splitter.split(plain, run.n_lines + 1, is_rewritten=True)
            assert split is not None
            self._repeats[run.before.n_lines] = rows.n_headers
        if run.is_last:
            plain = plain.rstrip()
            self._last_line = plain[plain.rfind(b"\n") + 1 :].decode()
        self._with_offsets.update(split.with_offsets)
        return split

    def _split(
        self, piece: Piece | None, casts: dict[int, Cast], texts: list[int]
    ) -> tuple[dict[int, Array], dict[int, Cells]]:
        splitter = PlainSplitter(*self._layout, self._gaps, casts, texts)
        splits = read_ahead(partial(self._split_run, splitter), piece or self._runs())
        size = sum(len(run.text) for run in piece) if piece else self._size
        return join_splits(splitter, splits, size)

    def read(
        self, piece: Piece | None, choices: dict[int, Choice], kept: Collection[int]
    ) -> dict[int, Column | Cells]:
        casts = {
            at: cast
            for at, choice in choices.items()
            if at not in kept and (cast := self._cast(at, choice))
        }
        bits, found = self._split(piece, casts, sorted({*choices, *kept} - casts.keys()))
        if odd := sorted(casts.keys() - bits.keys()):
            found |= self._split(piece, {}, odd)[1]
        n_rows, *others = {*map(len, bits.values()), *(len(own.codes) for own in found.values())}
        if others:
            raise ValueError("The file changed while it was being read.")
        if count := sum(self._repeats.values()) - self._n_told:
            self._n_told += count
            self._request.notify(
                f"Left out {count:,} repeat{'s' * (count > 1)} of the header, with any title above."
            )
        amounts = {
            at: own.view(np.float64) for at, own in bits.items() if type(casts[at]) is NumberCast
        }
        stop = -1 if self._ends_in_totals(piece, amounts) else None
        columns: dict[int, Column | Cells] = {
            at: Cells(cells.codes[:stop], cells.texts) for at, cells in found.items()
        }
        for at, own in bits.items():
            if isinstance(cast := casts[at], DateCast):
                columns[at] = Times(own[:stop].view("M8[us]"), "UTC" if cast.is_zoned else None)
                if at in self._with_offsets:
                    self.typist.units[choices[at].name] = UTC_OFFSETS
        floats = [own[:stop] for own in amounts.values()]
        numbers = map_in_threads(whole_if_all, floats, threads_for(n_rows))
        return columns | dict(zip(amounts, numbers, strict=True))

    def _cast(self, at: int, choice: Choice) -> Cast | None:
        cast = self._casts.get(at)
        if isinstance(cast, DateCast):  # A marker may be a date, such as 1900-01-01.
            return cast if choice.content in (None, "dates") and not self.typist.markers else None
        if cast is None or choice.content not in (None, "numbers"):
            return None
        # Plain numbers among percentages must each be checked.
        if PERCENT in (choice.unit, self.typist.units.get(choice.name)):
            return None
        usual = self.typist.convention("numbers")
        mark = cast.mark or ("" if usual is None else ".,"[usual])
        return NumberCast(mark, cast.may_be_codes and choice.content is None)

    def _ends_in_totals(self, piece: Piece | None, amounts: dict[int, Array]) -> bool:
        """A last row that is called so, has no other word, and has a sum or an empty cell."""
        if piece and not piece[-1].is_last:
            self._sums[piece[0].before.n_lines] = {at: _sum(own) for at, own in amounts.items()}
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
            for at, values in amounts.items()
        )
        if has_sum or any(
            name and not cell for name, cell in zip(self.header, cells, strict=False)
        ):
            self._request.notify("Left out the last row, which holds totals.")
            return True
        return False

    def place(self, piece: Piece | None, row: int) -> str:
        """Empty rows and cells of several lines come between a row's number and its line's."""
        counter = PlainSplitter(*self._layout, (), {}, [])
        for run in piece or self._runs():
            n_rows = self._split_run(counter, run).codes.shape[1]
            if row < n_rows:
                return self._name(next(islice(self._odd_rows(run).data(), row, None)), run.before)
            row -= n_rows
        return "the last line"


def _sum(values: Array) -> float:
    with np.errstate(all="ignore"):
        total = values.sum()
        return float(total if total == total else np.nansum(values))
