"""Convert columns of plain numbers or ISO dates with Arrow's casts.

A cast is a shortcut: it gives the values that `spellings` would give, many times faster. A column
with any other cell is rejected here, and is then typed from its distinct cells.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.data.files.arrow_arrays import bitmap, fill_nulls, pa, pc, to_arrow, to_numpy
from hornbeam.data.files.spellings import EXACT_BELOW, ISO_DATES, parse_date
from hornbeam.jit import Array

_ZERO, _SPACE = b"0 "
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_TO_POINT = {",": bytes.maketrans(b",.", b".,"), "": bytes.maketrans(b".", b",")}
"""Arrow knows only the decimal point, and refuses a comma."""


class NumberCast(NamedTuple):
    mark: str
    """The decimal mark; empty if it is unknown, so that only whole numbers are plain."""
    may_be_codes: bool
    """Whether a leading zero would make the column text."""

    def apply(self, cells: Any) -> tuple[Array, Array]:
        """The bits of each cell's float, and whether the cell was read."""
        if cells.type == pa.float64():  # Arrow's CSV reader has converted them already.
            is_read = np.abs(fill_nulls(cells, np.float64, 0)) < EXACT_BELOW
            if not is_read.all():
                raise pa.ArrowInvalid("Only its text tells whether such a number is exact.")
            return fill_nulls(cells, np.float64, np.nan).view(np.int64), is_read
        starts, stops, data = _bytes_of(cells)
        if (data.take(starts, mode="clip") == _SPACE).any():
            return self.apply(pc.ascii_trim(cells, " "))
        # One bad cell fails a whole cast. Missing values are the usual ones, and end in no digit.
        is_read = (stops > starts) & (data.take(stops - 1, mode="clip") - _ZERO < 10)
        if self.may_be_codes:
            zeros = np.flatnonzero((data.take(starts, mode="clip") == _ZERO) & (stops - starts > 2))
            is_read[zeros] &= data[starts[zeros] + 1] - _ZERO >= 10
        if self.mark != ".":
            text = pa.py_buffer(data.tobytes().translate(_TO_POINT[self.mark]))
            cells = pa.Array.from_buffers(cells.type, len(cells), [*cells.buffers()[:2], text])
        try:
            values = _cast(cells, is_read, pa.float64())
        except pa.ArrowInvalid:
            is_read &= _matches(cells, _NUMBER)
            values = _cast(cells, is_read, pa.float64())
        return values, is_read & (np.abs(values.view(np.float64)) < EXACT_BELOW)

    def read_cell(self, cell: str, missing: Collection[str]) -> int | None:
        """The bits for a cell that `apply` left; None if it is not plain."""
        if cell.strip().lower() in missing and not cell[-1:].isdigit():
            return int(np.float64(np.nan).view(np.int64))
        cell = cell.strip(" ").encode().translate(_TO_POINT.get(self.mark)).decode()
        if not re.fullmatch(_NUMBER, cell) or (self.may_be_codes and re.match(r"0\d.", cell)):
            return None
        is_rounded = cell.lstrip("+-").isdigit() and abs(float(cell)) >= EXACT_BELOW
        return None if is_rounded else int(np.float64(float(cell)).view(np.int64))


class DateCast(NamedTuple):
    is_zoned: bool

    def apply(self, cells: Any) -> tuple[Array, Array]:
        """Each cell's microseconds in UTC, and whether the cell was read."""
        # Arrow would also take an hour with no minutes, and the year 0.
        pattern = ISO_DATES[self.is_zoned].pattern.replace(r"\d{4}", r"[1-9]\d{3}")
        is_read = _matches(cells, pattern)
        try:
            return _cast(cells, is_read, pa.timestamp("us", "UTC" * self.is_zoned or None)), is_read
        except pa.ArrowInvalid:  # Such as 30 February.
            return np.zeros(len(cells), np.int64), np.zeros(len(cells), bool)

    def read_cell(self, cell: str, missing: Collection[str]) -> int | None:
        if cell.strip().lower() in missing:
            return MISSING
        return parse_date(cell)[0] if ISO_DATES[self.is_zoned].fullmatch(cell) else None


Cast = NumberCast | DateCast


def cast_columns(columns: list[Any], cast: Cast, missing: Collection[str]) -> tuple[Array, Array]:
    """The values' bits, as columns × rows; and for each column, whether all its cells were plain.

    The columns are cast as one array, since in a wide table a call for each would take longer.
    """
    cells = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
    values, is_read = cast.apply(cells)
    if len(left := np.flatnonzero(~is_read)):
        distinct = cells.take(to_arrow(left)).dictionary_encode()
        found = [cast.read_cell(cell, missing) for cell in distinct.dictionary.to_pylist()]
        codes = to_numpy(distinct.indices, np.int32)
        values[left] = np.array([value or 0 for value in found], np.int64)[codes]
        is_read[left] = np.array([value is not None for value in found])[codes]
    shape = len(columns), -1
    return values.reshape(shape), np.asarray(is_read.reshape(shape).all(axis=1))


def has_offsets(dates: Any) -> bool:
    """Whether any of a column's ISO dates is written in another zone than UTC."""
    offset = r":\d\d(\.\d+)?[-+]([1-9]\d|0[1-9]|00:([1-9]\d|0[1-9]))"
    return bool(pc.any(pc.match_substring_regex(dates, offset)).as_py())


def _bytes_of(cells: Any) -> tuple[Array, Array, Array]:
    """Where each cell starts and stops in the array's bytes, and those bytes: at least one."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1).astype(np.intp)
    return bounds[:-1], bounds[1:], np.frombuffer(data if bounds[-1] else b"\0", np.uint8)


def _matches(cells: Any, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"), bool)


def _cast(cells: Any, is_chosen: Array, arrow_type: Any) -> Array:
    buffers = [bitmap(is_chosen), *cells.buffers()[1:]]
    chosen = pa.Array.from_buffers(cells.type, len(cells), buffers)
    return to_numpy(chosen.cast(arrow_type), np.int64)
