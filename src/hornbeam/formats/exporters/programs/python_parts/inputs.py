"""Read a row's values. Each function takes the row and the number of an input."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from math import ceil, isinf, nan
from typing import Any

from hornbeam.core.text import TRUTHS, canonical, tidy
from hornbeam.formats.exporters.programs.python_parts.arithmetic import MISSING

HIGHEST = 2**63 - 1
OFFSET_REQUIRED = 1
OFFSET_ZERO = 2
EPOCH = dt.datetime(1970, 1, 1)
FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)")
CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


class InputError(ValueError):
    """It has the input's number, and what that must be."""


def is_absent(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_blank(value: Any) -> bool:
    return is_absent(value) or (isinstance(value, str) and not value.strip())


def numpy_kind(value: Any) -> str:
    return str(getattr(getattr(value, "dtype", None), "kind", ""))


def read_number(row: Sequence[Any], at: int) -> float:
    if is_blank(value := row[at]):
        return nan
    if numpy_kind(value) in ("m", "M"):
        raise InputError(at, "a number")
    try:
        return float(TRUTHS.get(value.strip().lower(), value) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise InputError(at, "a number") from None


def read_duration(row: Sequence[Any], at: int) -> float:
    """From seconds, a timedelta, a time of day, or text such as 18:30."""
    value = row[at]
    if isinstance(value, dt.timedelta) and not is_absent(value):
        return value.total_seconds()
    if numpy_kind(value) == "m":
        return float(value / type(value)(1, "s"))
    if clock := CLOCK.fullmatch(str(value).strip()):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
    return read_number(row, at)


def read_integer(row: Sequence[Any], at: int, is_unsigned: int) -> int:
    if is_blank(value := row[at]):
        return MISSING
    try:
        if isinstance(value, float):
            value = ceil(value) if not isinf(value) else 2**65 if value > 0 else -(2**65)
        return min(max(int(value) - is_unsigned * 2**63, -HIGHEST), HIGHEST)
    except (TypeError, ValueError):
        raise InputError(at, "a whole number") from None


def read_nanoseconds(row: Sequence[Any], at: int, rule: int) -> int | None:
    """From a date, a datetime or ISO 8601, which may have more digits than a datetime holds."""
    if is_blank(value := row[at]):
        return None
    text = str(value).strip()
    fraction = FRACTION.search(text)
    try:
        moment = dt.datetime.fromisoformat(FRACTION.sub("", text))
    except ValueError:
        raise InputError(at, "a date, such as 2024-12-31") from None
    offset = moment.utcoffset()
    if rule == OFFSET_REQUIRED and offset is None:
        raise InputError(at, "a time with a time zone or an offset from UTC, as in training")
    if rule == OFFSET_ZERO and offset:
        raise InputError(at, "a time without a time zone, as in training")
    elapsed = moment.replace(tzinfo=None) - EPOCH - (offset or dt.timedelta())
    rest = int(fraction[1][:9].ljust(9, "0")) if fraction else 0
    return elapsed // dt.timedelta(seconds=1) * 10**9 + rest


def read_seconds(row: Sequence[Any], at: int, rule: int) -> int:
    nanoseconds = read_nanoseconds(row, at, rule)
    return MISSING if nanoseconds is None else nanoseconds // 10**9


def read_ticks(row: Sequence[Any], at: int, rule: int, per_second: int) -> int:
    if (nanoseconds := read_nanoseconds(row, at, rule)) is None:
        return MISSING
    return min(max(-(-nanoseconds * per_second // 10**9), -HIGHEST), HIGHEST)


def calendar_part(seconds: int, offset: int, part: int) -> float:
    """The month, the day of the month or of the year, the weekday or the time of day."""
    if seconds == MISSING:
        return nan
    days, in_day = divmod(seconds + offset, 86_400)
    day = (EPOCH + dt.timedelta(days % 146_097)).timetuple()  # The calendar repeats.
    return float((day.tm_mon, day.tm_mday, day.tm_yday, day.tm_wday, in_day / 3600)[part])


def read_text(row: Sequence[Any], at: int) -> str | None:
    """As a category, 7, 7.0 and "7" are one."""
    value = row[at]
    if isinstance(value, str) or is_absent(value):
        return value if isinstance(value, str) else None
    if isinstance(value, list | dict | set):
        raise InputError(at, "one value")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, dt.date) or numpy_kind(value) == "M":
        seconds, rest = divmod(read_nanoseconds(row, at, 0) or 0, 10**9)
        text = f"{(EPOCH + dt.timedelta(seconds=seconds)).isoformat()}.{rest:09}"
        for zeros in "000", "000", ".000", ":00", "T00:00":
            if not text.endswith(zeros):
                break
            text = text.removesuffix(zeros)
        return text
    if isinstance(value, dt.timedelta | dt.time) or numpy_kind(value) == "m":
        value = read_duration(row, at)
    if isinstance(value, float) or numpy_kind(value) == "f":
        value = float(value)
        return str(int(value)) if value.is_integer() else repr(value)
    return str(value).lower() if type(value).__name__ in ("bool", "bool_") else str(value)


class Categories:
    def __init__(self, names: Sequence[str], aliases: Mapping[str, int]) -> None:
        self.names = names
        self.positions = {**aliases, **{name: at for at, name in enumerate(names)}}


def read_position(row: Sequence[Any], at: int, known: Categories) -> int:
    """The category's position, though padding or a spreadsheet has changed its text; or -1."""
    if (text := read_text(row, at)) is None:
        return -1
    if text in known.positions:
        return known.positions[text]
    return known.positions.get(tidy(text), known.positions.get(canonical(text), -1))
