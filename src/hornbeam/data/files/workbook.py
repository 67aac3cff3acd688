"""A workbook's sheet as delimited text, so that its header and cells are judged as a CSV's are."""

from __future__ import annotations

import csv
import datetime as dt
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from hornbeam.data.errors import listing
from hornbeam.data.files.header import Header, find_header
from hornbeam.data.files.request import Request, fold

_ROWS_SEARCHED, _ROWS_PER_BLOCK = 200, 50_000
_DURATION = re.compile(r"(-?)PT(\d{1,7})H(\d\d)M(\d\d(?:\.\d+)?)S")
"""Calamine leaves OpenDocument's durations as text if they are negative or last a day or more."""
_DAY_ZEROS = dt.datetime(1899, 12, 31), dt.datetime(1904, 1, 1)
_MOST_DAYS = 58
"""Excel's days 59 and 60 come as one date, since it takes 1900 for a leap year."""


def sheet_text(stream: IO[bytes], request: Request) -> list[str]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(stream.read())) as book:
            sheets = {name: _sheet(book, name) for name in _candidates(book, request)}
            rows = _rows(sheets[_choose(sheets, request)])
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise ValueError(
                f"A sheet spans too many cells ({error}). Delete any that lie far from the table."
            ) from error
        raise ValueError(
            f"The file is not a workbook that can be read ({error}). If it is a zip archive, "
            "unpack it; if it has a password, save it without one."
        ) from error
    return [
        _as_text(rows[at : at + _ROWS_PER_BLOCK]) for at in range(0, len(rows), _ROWS_PER_BLOCK)
    ]


def _sheet(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: Any) -> list[list[Any]]:
    """A cell that is merged down a column shows its value beside each of its rows."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            if left == right and top < len(rows) and left < len(rows[top]):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
    for at, column in enumerate(zip(*rows, strict=True)):
        if durations := _durations(column):
            for row in rows:
                row[at] = durations.get(row[at], row[at])
    return rows


def _durations(column: Sequence[Any]) -> dict[dt.date, dt.timedelta]:
    """Under a format such as h:mm, Calamine reads 24:00 or more as a date in 1900 or 1904."""
    if not set(map(type, column)) & {dt.time, dt.datetime}:
        return {}
    moments = {
        cell: cell if isinstance(cell, dt.datetime) else dt.datetime.combine(cell, dt.time())
        for cell in column
        if isinstance(cell, dt.date)
    }
    for zero in _DAY_ZEROS:
        if all(1 <= (moment - zero).days <= _MOST_DAYS for moment in moments.values()):
            return {cell: moment - zero for cell, moment in moments.items()}
    return {}


def _candidates(book: Any, request: Request) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if request.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    chosen = [name for name in names if fold(name) == fold(request.sheet)]
    if not chosen:
        raise ValueError(f"There is no sheet {request.sheet!r}. The sheets are {listing(names)}.")
    return chosen[:1]


def _choose(sheets: dict[str, Any], request: Request) -> str:
    """The one sheet that has the expected names, or that is a table when others are notes."""
    headers: dict[str, Header] = {}
    for name, sheet in sheets.items():
        if header := find_header(_as_text(sheet.to_python(nrows=_ROWS_SEARCHED)), request, ","):
            headers[name] = header
    if not headers:
        raise ValueError("The workbook is empty.")
    scores = {
        name: (header.n_matches, len(header.names) > 1, bool(header.sample))
        for name, header in headers.items()
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise ValueError(
            f"The sheets {listing(best)} could each be the table. "
            f"Choose one, as in {request.option('sheet', best[0])}."
        )
    return best[0]


def _as_text(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spell, row) for row in rows)
    return text.getvalue().replace("\r\n", "\n").replace("\r", "\n")


def _spell(value: Any) -> Any:
    if type(value) is float:
        digits = repr(value).removesuffix(".0")
        # A fourth decimal shows that the point is not between thousands.
        return digits + "0" if digits[-4:-3] == "." else digits
    if isinstance(value, dt.datetime | dt.time):
        return value.isoformat()
    if type(value) is str and (match := _DURATION.fullmatch(value)):
        hours, minutes, seconds = map(float, match.groups()[1:])
        return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if match[1] else 1)
    return value
