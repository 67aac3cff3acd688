"""Bring a column, in whatever form it came, to the kind that the schema gives it."""

from __future__ import annotations

from itertools import chain, repeat

import numpy as np

from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.core.schema import UTC_OFFSETS, Categories, Instants, Integers
from hornbeam.core.text import are_canonical
from hornbeam.data import written
from hornbeam.data.columns import Column, Labels, Numbers, Times, as_labels
from hornbeam.data.files.units import UNKNOWN, Expected
from hornbeam.data.times import seconds_of
from hornbeam.jit import Array

_NAMES_OF_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "+00:00", "Z")


def as_numbers(
    column: Column, subject: str, remedy: str = written.CORRECT, trained: Expected = UNKNOWN
) -> Numbers:
    if isinstance(column, Labels):
        column = written.parse_numbers(column, subject, remedy, trained)
    if isinstance(column, Numbers):
        return column
    if isinstance(column, Times) and np.isnat(column.values).all():
        return Numbers(np.full(len(column.values), np.nan))
    raise ValueError(f"{subject} must hold numbers, but holds dates or durations. Convert it.")


def as_floats(column: Column, subject: str, trained: Expected = UNKNOWN) -> Array:
    """Numbers of any dtype, with NaN where missing."""
    values, missing = as_numbers(column, subject, trained=trained)
    if missing is None or not missing.any():
        return values
    return np.where(missing, np.nan, values.astype(np.float64))


def as_seconds(column: Column, subject: str) -> Array:
    if isinstance(column, Labels):
        column = written.parse_durations(column, subject)
    if isinstance(column, Times) and column.values.dtype.kind == "m":
        return seconds_of(column.values)
    return _all_missing(column, subject, "durations").astype(np.float64)


def as_instants(column: Column, zone: str | None, subject: str) -> Array:
    if isinstance(column, Labels):
        column = written.parse_dates(column, subject)[0]
    if not (isinstance(column, Times) and column.values.dtype.kind == "M"):
        return np.full(len(_all_missing(column, subject, "dates")), "NaT", "M8[s]")
    if column.zone is None and zone not in (None, "UTC") and not np.isnat(column.values).all():
        raise ValueError(
            f"{subject} had the time zone {zone} in fit, and now has none, so its times could be "
            "local or UTC. Give it a time zone."
        )
    return column.values


def comparable_instants(
    column: Column, kind: Instants, subject: str, had_offsets: bool, has_offsets: bool
) -> Array:
    """Local times with a zone and times without one cannot be compared, so they are refused."""
    if isinstance(column, Labels):
        column, has_offsets = written.parse_dates(column, subject)
    instants = as_instants(column, kind.zone, subject)
    if not isinstance(column, Times):
        return instants
    if column.zone is None and had_offsets and not np.isnat(instants).all():
        raise ValueError(
            f"{subject} had {UTC_OFFSETS} in fit, and now has no time zone, so its times could be "
            "local or UTC. Write each with its offset, as in 2024-12-31 18:30+09:00."
        )
    is_local = column.zone is not None and (has_offsets or column.zone not in _NAMES_OF_UTC)
    if kind.zone is None and is_local and not np.isnat(instants).all():
        raise ValueError(
            f"{subject} had no time zone in fit, and now has one, so the model's times could be "
            "local or UTC. Remove the zone if they were local, or else convert it to UTC."
        )
    return instants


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
    keys = np.fromiter(known, np.int64, len(levels) + 1)
    unseen = np.flatnonzero(keys[:-1] == MISSING).tolist() if kind.categories else []
    if unseen and (kind.aliases or not are_canonical(map(levels.__getitem__, unseen))):
        found = (kind.find(levels[code]) for code in unseen)
        keys[unseen] = [MISSING if position is None else position for position in found]
    return keys.take(codes)
