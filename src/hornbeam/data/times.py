"""Instants as keys, and the calendar features that come from them."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.jit import Array

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DAY = 86_400
QUARTER_HOUR = 900
_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)
_EPOCH_ORDINAL, _SECOND = _EPOCH.toordinal(), dt.timedelta(seconds=1)
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
# Python's dates end at years 1 and 9999.
_FIRST_SECOND, _LAST_SECOND = -62_135_000_000, 253_402_000_000
_OF_DAYS: dict[str, Callable[[Array], Array]] = {
    "month": lambda days: days.astype("M8[M]").view(np.int64) % 12 + 1,
    "day of month": lambda days: (days - days.astype("M8[M]")).view(np.int64) + 1,
    "day of year": lambda days: (days - days.astype("M8[Y]")).view(np.int64) + 1,
    "weekday": lambda days: (days.view(np.int64) + 3) % 7,  # From Monday; 1970 began on a Thursday.
}


def zone_name(zone: Any) -> str | None:
    """A name that `find_zone` knows, for a tzinfo or a library's name for one."""
    if zone is None or isinstance(zone, str):
        return zone
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name:
        return str(name)
    minutes = int((zone.utcoffset(None) or dt.timedelta()).total_seconds()) // 60
    sign = "-" if minutes < 0 else "+"
    return f"{sign}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"


def find_zone(name: str) -> dt.tzinfo:
    if name == "UTC":
        return dt.UTC
    if offset := _OFFSET.fullmatch(name):
        shift = dt.timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return dt.timezone(-shift if offset[1] == "-" else shift)
    try:
        return ZoneInfo(name)
    except (KeyError, OSError) as error:
        raise ValueError(f"The time zone {name!r} is unknown here. Install tzdata.") from error


def _ticks(values: Array) -> tuple[Array, int]:
    """The values as integers, NaT as `MISSING`, and how many make a second."""
    unit, multiple = np.datetime_data(values.dtype)
    if unit not in PER_SECOND or multiple != 1:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return ticks, PER_SECOND[unit]


def finest_unit(instants: Array) -> Literal["ns", "us"]:
    """Nanoseconds reach only from 1677 to 2262."""
    ticks, per_second = _ticks(instants)
    farthest = int(np.abs(ticks[ticks != MISSING]).max(initial=0))
    return "ns" if farthest * (10**9 // per_second) < HIGHEST else "us"


def instant_keys(instants: Array, unit: str) -> Array:
    """Rounded up, which keeps `key <= threshold` true to the instant, and held to int64's range."""
    ticks, per_second = _ticks(instants)
    if per_second >= PER_SECOND[unit]:
        keys = -(-ticks // (per_second // PER_SECOND[unit]))
    else:
        factor = PER_SECOND[unit] // per_second
        keys = np.clip(ticks, -(HIGHEST // factor), HIGHEST // factor) * factor
    return np.where(ticks == MISSING, MISSING, keys)


def seconds_of(durations: Array) -> Array:
    ticks, per_second = _ticks(durations)
    whole, rest = np.divmod(ticks, per_second)
    return np.where(ticks == MISSING, np.nan, whole + rest / per_second)


class Calendar:
    """The parts of some instants. Each is worked out once for a day, and only if it is wanted."""

    def __init__(self, instants: Array, zone: str | None) -> None:
        self.instants, self._zone, self._missing = instants, zone, np.isnat(instants)

    @cached_property
    def seconds(self) -> Array:
        """By the local clock. A missing value takes another row's, to keep the days few."""
        ticks, per_second = _ticks(self.instants)
        seconds = ticks // per_second
        if self._missing.any():
            seconds[self._missing] = 0 if self._missing.all() else seconds.max()
        if self._zone in (None, "UTC"):
            return seconds
        return np.asarray(seconds + _offsets(seconds, find_zone(str(self._zone))))

    @cached_property
    def _days(self) -> tuple[Array, Array]:
        return listed(self.seconds // DAY)

    def part(self, name: str) -> Array:
        numbers, positions = self._days
        if name == "time of day":
            values = (self.seconds - (numbers * DAY).take(positions)) / 3600
        else:
            values = _OF_DAYS[name](numbers.view("M8[D]")).astype(np.float32).take(positions)
        values[self._missing] = np.nan
        return np.asarray(values)


def parts_of_instant(seconds: int, zone: dt.tzinfo | None, names: list[str]) -> list[float]:
    """As `Calendar.part`, for one instant between the years 1677 and 2262."""
    if zone is not None:
        start = seconds - seconds % DAY
        if (offset := _offset_at(start, zone)) != _offset_at(start + DAY, zone):
            offset = _offset_at(seconds - seconds % QUARTER_HOUR, zone)
        seconds += offset
    days, rest = divmod(seconds, DAY)
    date = dt.date.fromordinal(days + _EPOCH_ORDINAL)
    parts = {
        "month": date.month,
        "day of month": date.day,
        "day of year": days + _EPOCH_ORDINAL + 1 - dt.date(date.year, 1, 1).toordinal(),
        "weekday": date.weekday(),
        "time of day": rest / 3600,
    }
    return list(map(parts.__getitem__, names))


def listed(numbers: Array) -> tuple[Array, Array]:
    """An ascending list that has all the numbers and is no longer, and the place of each in it."""
    if len(numbers) and (high := int(numbers.max())) - (low := int(numbers.min())) < len(numbers):
        return np.arange(low, high + 1), numbers - low
    return np.unique(numbers, return_inverse=True)


def _offset_at(moment: int, zone: dt.tzinfo) -> int:
    """In seconds, as is the moment from 1970 in UTC."""
    offset: Any = (_EPOCH + moment * _SECOND).astimezone(zone).utcoffset()
    return int(offset // _SECOND)


def _offsets(seconds: Array, zone: dt.tzinfo) -> Array:
    """Clocks change on the quarter hour, and never there and back within one day."""

    def ask(moments: Array) -> Array:
        return np.array([_offset_at(moment, zone) for moment in moments.tolist()], np.int64)

    held = np.clip(seconds, _FIRST_SECOND, _LAST_SECOND)
    days, positions = listed(held // DAY)
    at_start = ask(days * DAY)
    offsets, changes = at_start.take(positions), (ask((days + 1) * DAY) != at_start)[positions]
    quarters, positions = np.unique(held[changes] // QUARTER_HOUR, return_inverse=True)
    offsets[changes] = ask(quarters * QUARTER_HOUR)[positions]
    return offsets
