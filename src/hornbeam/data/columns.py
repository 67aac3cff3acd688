"""One column's values in one of three plain forms, whichever library held them."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import Enum
from itertools import compress, count
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.errors import UnsupportedValueError
from hornbeam.data.times import zone_name
from hornbeam.jit import Array

_NUMBERS = (Real, Decimal, np.bool_)
_WHOLE = (Integral, np.bool_)
_INSTANTS = (dt.date, np.datetime64)
_DURATIONS = (dt.timedelta, np.timedelta64, dt.time)
_CONTAINERS = (list, dict, set, np.ndarray, complex)


class Numbers(NamedTuple):
    values: Array
    missing: Array | None = None
    """Which rows are missing, in addition to any NaN in `values`."""


class Labels(NamedTuple):
    codes: Array
    """Positions in `categories`, or -1 where missing."""
    categories: list[str]


class Times(NamedTuple):
    values: Array
    """timedelta64, or datetime64 in UTC."""
    zone: str | None = None


Column = Numbers | Labels | Times


class Texts(NamedTuple):
    """Text that is still in Arrow's buffers."""

    cells: Any
    """A Polars series or a chunked array."""
    codes: Array | None = None
    """If the cells are the categories of a column: each row's position among them, or -1."""


def is_missing(value: Any) -> bool:
    # pandas' NA cannot be compared, and is known by name so that pandas need not be imported.
    if value is None or type(value).__name__ in ("NAType", "MaskedConstant"):
        return True
    return bool(value != value)


def category_text(value: Any) -> str:
    """A category's identity: 7, 7.0 and "7" are one category, as they are once saved in a file."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating | Decimal):
        return str(int(value)) if float(value).is_integer() else repr(float(value))
    return str(value)


def from_array(values: Array, subject: str) -> Column:
    if isinstance(values, np.ma.MaskedArray):
        return _from_masked(values, subject)
    kind = values.dtype.kind
    if kind in "fiub":
        return Numbers(values)
    if kind in "mM":
        return Times(values)
    if kind == "c":
        raise ValueError(f"{subject} is complex. Complex data not supported: split it in two.")
    return from_objects(values.tolist(), subject)


def _from_masked(values: Any, subject: str) -> Column:
    if values.dtype.kind in "fiub":
        return Numbers(values.filled(0), np.ma.getmaskarray(values))
    if values.dtype.kind in "mM":
        return Times(values.filled(np.array("NaT", values.dtype)))
    return from_objects(values.tolist(), subject)


def from_objects(values: Sequence[Any], subject: str) -> Column:
    types = set(map(type, values))
    if types <= {float, type(None)}:
        return Numbers(np.array(values, np.float64))
    if types <= {str, type(None)}:
        return number_texts(values)
    refuse_containers(values, types, subject)
    positions: dict[Any, int] = {}
    codes = np.array([positions.setdefault(value, len(positions)) for value in values], np.int64)
    return from_distinct(codes, list(positions), subject)


def number_texts(texts: Sequence[str | None], missing: str | None = None) -> Labels:
    numbers: dict[Any, int] = defaultdict(count().__next__, {missing: -1})
    codes = np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))
    return Labels(codes, list(numbers)[1:])


def refuse_containers(values: Iterable[Any], types: set[type], subject: str) -> None:
    if any(issubclass(kind, _CONTAINERS) for kind in types):
        row, value = next(item for item in enumerate(values) if isinstance(item[1], _CONTAINERS))
        raise UnsupportedValueError(
            f"{subject} holds a {type(value).__name__} at row {row}. Each cell of this argument "
            "must be a string, a number, a date or missing: flatten the column or drop it."
        )


def from_distinct(codes: Array, distinct: list[Any], subject: str) -> Column:
    """`codes` are positions in `distinct`, or -1. The types of the values decide the form."""
    if set(map(type, distinct)) == {str}:
        return Labels(codes, distinct)
    present = np.array([not is_missing(value) for value in distinct] + [False])
    codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
    values = [value for value, is_present in zip(distinct, present, strict=False) if is_present]
    if values and all(isinstance(value, _DURATIONS) for value in values):
        durations = [*map(_duration, values), np.timedelta64("NaT", "us")]
        return Times(np.array(durations)[codes])
    if values and all(isinstance(value, bool | np.bool_) for value in values):
        return Numbers(np.array([*values, False])[codes], codes < 0)
    if all(isinstance(value, _NUMBERS) for value in values):
        return Numbers(_numbers([*values, 0])[codes], codes < 0)
    if all(isinstance(value, _INSTANTS) for value in values):
        return _instants(values, codes, subject)
    _refuse_stray_text(values, codes, subject)
    return Labels(codes, [category_text(value) for value in values])


def _numbers(values: list[Any]) -> Array:
    def is_whole(value: Any) -> bool:
        return isinstance(value, _WHOLE) or (
            isinstance(value, Decimal) and float(value).is_integer()
        )

    if all(map(is_whole, values)):
        whole = [int(value) for value in values]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return np.array(whole, dtype)
    return np.array([float(value) for value in values])


def _duration(value: Any) -> np.timedelta64:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value.replace(tzinfo=None)) - dt.datetime.min
    return np.timedelta64(value.to_timedelta64() if hasattr(value, "to_timedelta64") else value)


def _instants(values: list[Any], codes: Array, subject: str) -> Times:
    def in_utc(value: Any) -> np.datetime64:
        if hasattr(value, "to_datetime64"):  # A pandas Timestamp, which has nanoseconds.
            return np.datetime64(value.to_datetime64())
        if getattr(value, "tzinfo", None) is None:
            return np.datetime64(value)
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(value.utcoffset())

    zones = {zone_name(zone) for zone in {getattr(value, "tzinfo", None) for value in values}}
    if None in zones and len(zones) > 1:
        raise ValueError(
            f"{subject} mixes times with and without a time zone. Give all of them one."
        )
    instants = np.array([*map(in_utc, values), np.datetime64("NaT", "us")])
    return Times(instants[codes], zones.pop() if len(zones) == 1 else "UTC")


def _refuse_stray_text(values: list[Any], codes: Array, subject: str) -> None:
    """Measurements or dates with a word among them must not quietly become categories."""

    def is_ordered(value: Any) -> bool:
        is_fraction = isinstance(value, float | np.floating) and not float(value).is_integer()
        return is_fraction or isinstance(value, _INSTANTS)

    example = next(filter(is_ordered, values), None)
    if example is not None:
        family = _INSTANTS if isinstance(example, _INSTANTS) else _NUMBERS
        code = next(code for code, value in enumerate(values) if not isinstance(value, family))
        raise ValueError(
            f"{subject} mixes values such as {example!r} with {values[code]!r} at row "
            f"{int(np.argmax(codes == code))}. Use None or NaN for a missing value, "
            "or make the column text."
        )


def has_value(column: Column) -> Array:
    """For each row, whether it is not missing."""
    if isinstance(column, Labels):
        return column.codes >= 0
    is_present = np.asarray(column.values == column.values)
    if isinstance(column, Numbers) and column.missing is not None:
        is_present &= ~column.missing
    return is_present


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    present = has_value(column)
    distinct, positions = np.unique(column.values[present], return_inverse=True)
    codes = np.full(len(present), -1)
    codes[present] = positions
    if distinct.dtype.kind == "M":
        return Labels(codes, np.datetime_as_string(distinct, unit="auto").tolist())
    if distinct.dtype.kind == "m":
        distinct = distinct / np.timedelta64(1, "s")
    return Labels(codes, [category_text(value) for value in distinct.tolist()])


def without_unused_texts(column: Labels) -> Labels:
    """A part of a table may list the texts of all of it."""
    is_used = np.zeros(len(column.categories) + 1, bool)
    is_used[column.codes] = True
    places = np.append(np.cumsum(is_used[:-1]) - 1, -1)
    return Labels(places[column.codes], list(compress(column.categories, is_used.tolist())))


def take_rows(column: Column, rows: Array) -> Column:
    if isinstance(column, Labels):
        return Labels(column.codes[rows], column.categories)
    if isinstance(column, Times):
        return Times(column.values[rows], column.zone)
    return Numbers(column.values[rows], None if column.missing is None else column.missing[rows])


def plain_values(column: Column) -> Array:
    """The column as one array, to show to the user."""
    if isinstance(column, Labels):
        return np.array([*column.categories, None], object)[column.codes]
    if isinstance(column, Numbers) and column.missing is not None and column.missing.any():
        return np.where(column.missing, np.nan, column.values)
    return column.values
