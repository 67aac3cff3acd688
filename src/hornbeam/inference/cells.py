"""Read one Python value as the general path reads a column that holds only that value."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from math import nan
from typing import Any, TypeAlias

import numpy as np

from hornbeam.core.column_kind import ColumnContext
from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.core.schema import Schema
from hornbeam.data.columns import Times, category_text
from hornbeam.data.files.spellings import ISO_DATES
from hornbeam.data.kinds.categories import Categories, OrderedCategories
from hornbeam.data.kinds.durations import Durations
from hornbeam.data.kinds.integers import Integers, is_large
from hornbeam.data.times import DAY, PER_SECOND, find_zone, parts_of_instant

Reader: TypeAlias = Callable[[Any], Any]
"""From a cell to its key, or to its float if the column's kind holds floats."""
_WHOLE = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_FLOATS, TEXTS = {float, np.float64, np.float32}, {str, np.str_}
NUMBERS = {bool, np.bool_, *_FLOATS, *_WHOLE}
_SCALARS = {dt.date, dt.datetime, dt.time, dt.timedelta, np.datetime64, *NUMBERS, *TEXTS}
_BILLION = PER_SECOND["ns"]
_EPOCH, _UTC_EPOCH = dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_NANOSECONDS = np.dtype("M8[ns]")
_IS_LOCAL, _HAS_OFFSET = ISO_DATES[False].fullmatch, ISO_DATES[True].fullmatch


class UnusualCellError(ValueError):
    """The general path has to read or refuse the cell."""


def _is_of_pandas(cell: Any, *names: str) -> bool:
    """By name, so that pandas need not be imported."""
    return type(cell).__name__ in names and type(cell).__module__.startswith("pandas")


def is_absent(cell: Any) -> bool:
    if cell is None or (type(cell) in _FLOATS and cell != cell):
        return True
    return _is_of_pandas(cell, "NAType", "NaTType")


def _require_absent(cell: Any, missing: Any) -> Any:
    if is_absent(cell):
        return missing
    raise UnusualCellError


def read_number(cell: Any) -> Any:
    return cell if type(cell) in NUMBERS else _require_absent(cell, nan)


def skip_cell(cell: Any) -> float:
    """For a column that the model does not use. A list would make the dict a table of columns."""
    if type(cell) in _SCALARS or _is_of_pandas(cell, "Timestamp", "Timedelta"):
        return nan
    return float(_require_absent(cell, nan))


def category_reader(kind: Categories) -> Reader:
    find = kind.find

    def read(cell: Any) -> int:
        if type(cell) not in TEXTS:
            is_whole = type(cell) in _WHOLE or (type(cell) is float and cell.is_integer())
            if not ((is_whole and not is_large(cell)) or type(cell) in (bool, np.bool_)):
                return int(_require_absent(cell, MISSING))
            cell = category_text(cell)
        return MISSING if (position := find(cell)) is None else position

    return read


def _integer_reader(kind: Integers) -> Reader:
    origin = kind.origin

    def read(cell: Any) -> int:
        if type(cell) in _WHOLE and MISSING < (key := int(cell) - origin) <= HIGHEST:
            return key
        return int(_require_absent(cell, MISSING))

    return read


def _nanoseconds_in(duration: dt.timedelta) -> int:
    return (duration.days * DAY + duration.seconds) * _BILLION + duration.microseconds * 1000


def _read_duration(cell: Any) -> float:
    if type(cell) is np.timedelta64 and not np.isnat(cell) and type(cell.item()) is dt.timedelta:
        cell = cell.item()
    if type(cell) is dt.time:
        cell = dt.datetime.combine(_EPOCH, cell, None) - _EPOCH
    if type(cell) is dt.timedelta:
        ticks = _nanoseconds_in(cell)
    elif _is_of_pandas(cell, "Timedelta"):
        ticks = _nanoseconds_in(cell) + cell.nanoseconds
    else:
        return float(_require_absent(cell, nan))
    if abs(ticks) > HIGHEST:  # Beside finer values in a list, it would overflow.
        raise UnusualCellError
    whole, rest = divmod(ticks, _BILLION)
    return whole + rest / _BILLION


def instant_of(cell: Any) -> tuple[int | None, bool]:
    """Nanoseconds from 1970 in UTC, or None if it is missing; and whether it has a time zone."""
    if type(cell) in TEXTS:
        if cell[16:17] in ("Z", "+", "-"):  # An offset straight after the minutes.
            cell = f"{cell[:16]}:00{cell[16:]}"
        if not (_IS_LOCAL(cell) or _HAS_OFFSET(cell)) or cell[11:13] == "24":
            raise UnusualCellError
        cell = dt.datetime.fromisoformat(cell)
    elif type(cell) is np.datetime64:
        dtype, cell = cell.dtype, cell.item()
        if type(cell) is int and dtype == _NANOSECONDS:
            return cell, False
    if type(cell) is dt.date:
        cell = dt.datetime(cell.year, cell.month, cell.day)
    elif type(cell) is not dt.datetime:
        if not _is_of_pandas(cell, "Timestamp"):
            return _require_absent(cell, None), False
        return cell.value, cell.tzinfo is not None
    if cell.tzinfo is None:
        return _nanoseconds_in(cell - _EPOCH), False
    if cell.utcoffset() is None:
        raise UnusualCellError
    return _nanoseconds_in(cell - _UTC_EPOCH), True


class InstantReader:
    """Gives a date's key and then some of its calendar parts."""

    def __init__(self, schema: Schema, column: int, parts: list[str]) -> None:
        kind: Any = schema.kinds[column]
        self._per_key, self._parts = _BILLION // PER_SECOND[kind.unit], parts
        self._missing = MISSING, [nan] * len(parts)
        self._zone = None if kind.zone in (None, "UTC") or not parts else find_zone(kind.zone)

        def accepts(zone: str | None) -> bool:
            try:
                kind.evaluate(
                    Times(np.zeros(1, "M8[s]"), zone), None, ColumnContext(schema, column)
                )
            except ValueError:
                return False
            return True

        self._accepts = accepts(None), accepts("+01:00")
        """Times without a zone, and times with any zone."""

    def __call__(self, cell: Any) -> tuple[int, list[float]]:
        ticks, has_zone = instant_of(cell)
        if ticks is None:
            return self._missing
        if not self._accepts[has_zone] or abs(ticks) > HIGHEST:
            raise UnusualCellError
        parts = parts_of_instant(ticks // _BILLION, self._zone, self._parts) if self._parts else []
        return -(-ticks // self._per_key), parts


READERS: dict[type, Callable[[Any], Reader]] = {
    Categories: category_reader,
    OrderedCategories: category_reader,
    Integers: _integer_reader,
    Durations: lambda kind: _read_duration,
}
"""Makers of readers, by the exact kind of column, since a subclass may read cells otherwise."""
