"""Spell columns as rows of delimited text.

Each column is spelled whole, with one byte after every cell that no cell holds. A kernel then takes
a cell from each in turn.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

import msgspec
import numpy as np

from hornbeam.data.columns import Column, Numbers, Times
from hornbeam.data.files.boundaries import LANES, LINE_END, PADDING, QUOTE, lowest_bit
from hornbeam.data.files.target import has_value
from hornbeam.jit import Array, Bytes, Int64s, kernel
from hornbeam.jit.simd import lane_bits, load, store

_NOT_UTF8 = b"\xff"
_DAY = np.timedelta64(1, "D")
# A leading apostrophe stops a spreadsheet from running a cell. A signed number is no formula.
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]", re.ASCII)
_SIGNED = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?", re.ASCII)


def spell_rows(columns: Iterable[Column], separator: str) -> memoryview:
    """In UTF-8. A float has the fewest digits that read back as the same float."""
    columns = list(columns)
    if not (n_rows := len(columns[0][0])):
        return memoryview(b"")
    texts = [_spelled(column, separator) for column in columns]
    starts = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    ends = np.array([own[-1] for own in texts], np.uint8)
    cells = np.frombuffer(b"".join([*texts, PADDING]), np.uint8)
    rows = np.empty(len(cells) + 2 * n_rows, np.uint8)
    return rows[: _interleave(cells, starts, ends, n_rows, ord(separator), rows)].data


@kernel
def _interleave(
    cells: Bytes, cursors: Int64s, ends: Bytes, n_rows: int, separator: int, rows: Bytes
) -> int:
    size = 0
    for _ in range(n_rows):
        first = size
        for column in range(len(ends)):
            at, length = cursors[column], LANES
            while length == LANES:
                block = load(cells, at, LANES)
                store(rows, size, block)
                length = lowest_bit(lane_bits(block == ends[column]))
                at, size = at + length, size + length
            cursors[column], rows[size] = at + 1, separator
            size += 1
        if size == first + 1:  # Readers skip an empty line.
            rows[first], rows[first + 1] = QUOTE, QUOTE
            size += 2
        rows[size - 1] = LINE_END
    return size


def _spelled(column: Column, separator: str) -> bytes:
    if isinstance(column, Numbers):
        return _numbers(column)
    if isinstance(column, Times):
        return _joined(np.where(has_value(column), _times(column), b""))
    levels = _escaped(column.levels, separator)
    return _joined(np.array([*map(str.encode, levels), b""], object)[column.codes])


def _joined(cells: Array) -> bytes:
    return _NOT_UTF8.join([*cells.tolist(), b""])


def _numbers(column: Numbers) -> bytes:
    values = column.values
    if values.dtype == np.float32:  # It would get the digits of a float64.
        values = values.astype(str).astype(np.float64)
    text = msgspec.json.encode(values.tolist())[1:-1]
    is_present = has_value(column)
    if (is_present & np.isfinite(values)).all():
        return text + b","
    cells = np.array(text.split(b","), object)  # JSON has one word for all of these.
    cells[values == np.inf], cells[values == -np.inf], cells[~is_present] = b"inf", b"-inf", b""
    return _joined(cells)


def _escaped(texts: list[str], separator: str) -> list[str]:
    texts = [
        f"'{text}" if _FORMULA.match(text) and not _SIGNED.fullmatch(text) else text
        for text in texts
    ]
    special = f'"\r\n{separator}'
    if not any(map("".join(texts).__contains__, special)):
        return texts
    needs_quotes = re.compile(f"[{special}]").search
    return ['"{}"'.format(own.replace('"', '""')) if needs_quotes(own) else own for own in texts]


def _times(column: Times) -> Array:
    values = column.values
    if values.dtype == "M8[D]":
        return values.astype("S")
    if values.dtype.kind == "M":
        return np.strings.replace(_instants(values), b"T", b" ") + (b"+00" if column.zone else b"")
    days, rest = np.divmod(np.where(has_value(column), values, 0 * _DAY), _DAY)
    clocks = np.strings.replace(_instants(np.datetime64(0, "D") + rest), b"1970-01-01T", b"")
    return np.where(days != 0, days.astype("S") + b" days ", b"") + clocks


def _instants(values: Array) -> Array:
    """In ISO 8601, with the decimals of a second that each needs."""
    texts = values.astype(np.promote_types(values.dtype, "M8[ms]")).astype("S")
    return np.strings.rstrip(np.strings.rstrip(texts, b"0"), b".")
