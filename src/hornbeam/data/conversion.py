"""Bring a column, in whatever form it came, to the kind that the schema gives it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from itertools import chain, repeat
from typing import Any

import numpy as np

from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.core.schema import Categories, Integers
from hornbeam.data.columns import Column, Labels, Numbers, Times, as_labels, from_distinct
from hornbeam.data.times import seconds_of
from hornbeam.jit import Array

_CORRECT = "Correct it, or use None or NaN for a gap."
_TRUTHS = {"true": 1, "false": 0}


def _parse_number(text: str) -> Any:
    if text.lstrip("+-").isdecimal():
        return int(text)
    return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else float(text)


def _parse(
    column: Labels, parse: Callable[[str], Any], subject: str, wanted: str, remedy: str = _CORRECT
) -> Column:
    values: list[Any] = [None] * len(column.levels)
    for code in np.unique(column.codes[column.codes >= 0]).tolist():
        text = column.levels[code].strip()
        try:
            values[code] = parse(text) if text else None
        except ValueError:
            row = int(np.argmax(column.codes == code))
            raise ValueError(
                f"{subject} must hold {wanted}, but has {text!r} at row {row}. {remedy}"
            ) from None
    return from_distinct(column.codes, values, subject)


def as_numbers(column: Column, subject: str, remedy: str = _CORRECT) -> Numbers:
    if isinstance(column, Labels):
        column = _parse(column, _parse_number, subject, "numbers", remedy)
    if isinstance(column, Numbers):
        return column
    if isinstance(column, Times) and np.isnat(column.values).all():
        return Numbers(np.full(len(column.values), np.nan))
    raise ValueError(f"{subject} must hold numbers, but holds dates or durations. Convert it.")


def as_floats(column: Column, subject: str) -> Array:
    """Numbers of any dtype, with NaN where missing."""
    values, missing = as_numbers(column, subject)
    if missing is None or not missing.any():
        return values
    return np.where(missing, np.nan, values.astype(np.float64))


def as_seconds(column: Column, subject: str) -> Array:
    if isinstance(column, Times) and column.values.dtype.kind == "m":
        return seconds_of(column.values)
    return _all_missing(column, subject, "durations").astype(np.float64)


def as_instants(column: Column, zone: str | None, subject: str) -> Array:
    if isinstance(column, Labels):
        column = _parse(column, dt.datetime.fromisoformat, subject, "dates, such as 2024-12-31")
    if not (isinstance(column, Times) and column.values.dtype.kind == "M"):
        return np.full(len(_all_missing(column, subject, "dates")), "NaT", "M8[s]")
    if column.zone is None and zone not in (None, "UTC") and not np.isnat(column.values).all():
        raise ValueError(
            f"{subject} had the time zone {zone} in fit, and now has none, so its times could be "
            "local or UTC. Give it a time zone."
        )
    return column.values


def _all_missing(column: Column, subject: str, wanted: str) -> Array:
    """A column of nothing but gaps has no type of its own, so it suits every kind."""
    codes = as_labels(column).codes
    if (codes >= 0).any():
        raise ValueError(
            f"{subject} held {wanted} in fit, but has another kind of value at row "
            f"{int(np.argmax(codes >= 0))}. Convert it to {wanted}."
        )
    return np.full(len(codes), np.nan)


def integer_keys(column: Column, kind: Integers, subject: str) -> Array:
    values, missing = as_numbers(column, subject)
    absent = values != values if missing is None else missing | (values != values)
    if values.dtype.kind == "f":
        # Rounded up, which keeps `key <= threshold` true to the value.
        shifted = np.ceil(np.where(absent, 0, values).astype(np.float64)) - kind.origin
        keys = np.clip(shifted, -(2.0**63), np.nextafter(2.0**63, 0)).astype(np.int64)
        keys[shifted >= 2.0**63] = HIGHEST
    elif kind.origin:
        keys = (np.maximum(values, 0).astype(np.uint64) - np.uint64(kind.origin)).view(np.int64)
    else:
        held = np.minimum(values, np.uint64(HIGHEST)) if values.dtype == np.uint64 else values
        keys = held.astype(np.int64)
    return np.where(absent, MISSING, np.maximum(keys, MISSING + 1))


def category_keys(column: Column, kind: Categories) -> Array:
    codes, levels = as_labels(column)
    known = chain(map(kind.positions.get, levels, repeat(MISSING)), [MISSING])
    return np.fromiter(known, np.int64, len(levels) + 1).take(codes)
