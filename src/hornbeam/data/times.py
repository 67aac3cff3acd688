"""Instants as keys, and the calendar features that come from them."""

from __future__ import annotations

import datetime as dt
import re
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.jit import Array

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
_QUARTER_HOUR = 900
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
# Python's dates end at years 1 and 9999.
_FIRST_SECOND, _LAST_SECOND = -62_135_000_000, 253_402_000_000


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
    if unit not in _PER_SECOND or multiple != 1:
        unit = "ns" if unit in ("ms", "us", "ns", "ps", "fs", "as") else "s"
    return values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64), _PER_SECOND[
        unit
    ]


def finest_unit(instants: Array) -> Literal["ns", "us"]:
    """Nanoseconds reach only from 1677 to 2262."""
    ticks, per_second = _ticks(instants)
    farthest = int(np.abs(ticks[ticks != MISSING]).max(initial=0))
    return "ns" if farthest * (10**9 // per_second) < HIGHEST else "us"


def instant_keys(instants: Array, unit: str) -> Array:
    """Rounded up, which keeps `key <= threshold` true to the instant, and held to int64's range."""
    ticks, per_second = _ticks(instants)
    if per_second >= _PER_SECOND[unit]:
        keys = -(-ticks // (per_second // _PER_SECOND[unit]))
    else:
        factor = _PER_SECOND[unit] // per_second
        keys = np.clip(ticks, -(HIGHEST // factor), HIGHEST // factor) * factor
    return np.where(ticks == MISSING, MISSING, keys)


def seconds_of(durations: Array) -> Array:
    ticks, per_second = _ticks(durations)
    whole, rest = np.divmod(ticks, per_second)
    return np.where(ticks == MISSING, np.nan, whole + rest / per_second)


def calendar_parts(instants: Array, zone: str | None) -> dict[str, Array]:
    ticks, per_second = _ticks(instants)
    missing = ticks == MISSING
    seconds = np.where(missing, 0, ticks // per_second)
    if zone not in (None, "UTC"):
        seconds = seconds + _offsets(seconds, find_zone(str(zone)))
    day_numbers, time_of_day = np.divmod(seconds, _DAY)
    days = day_numbers.view("M8[D]")
    months = days.astype("M8[M]")
    parts = {
        "month": months.view(np.int64) % 12 + 1,
        "day of month": (days - months).view(np.int64) + 1,
        "day of year": (days - months.astype("M8[Y]")).view(np.int64) + 1,
        "weekday": (day_numbers + 3) % 7,  # Monday is 0, and 1970 began on a Thursday.
        "time of day": time_of_day / 3600,
    }
    return {name: np.where(missing, np.nan, part) for name, part in parts.items()}


def _offsets(seconds: Array, zone: dt.tzinfo) -> Array:
    """Clocks change on the quarter hour, so the zone is asked once for each that occurs."""
    held = np.clip(seconds, _FIRST_SECOND, _LAST_SECOND)
    quarters, positions = np.unique(held // _QUARTER_HOUR, return_inverse=True)
    epoch = dt.datetime.fromtimestamp(0, dt.UTC)
    offsets = [
        (epoch + dt.timedelta(seconds=quarter * _QUARTER_HOUR)).astimezone(zone).utcoffset()
        for quarter in quarters.tolist()
    ]
    return np.array(offsets, "m8[s]").view(np.int64)[positions]
