"""The ways that people write missing values, numbers, dates and times.

A parser gives a cell's value under each of two conventions, with None where it does not fit.
"""

from __future__ import annotations

import datetime as dt
import re
from functools import lru_cache
from typing import Any

Readings = tuple[Any, Any]
NEITHER: Readings = (None, None)

MISSING_MARKERS = {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "\\n"}
MISSING_MARKERS |= {"?", "-", "--", ".", "\u2013", "\u2014"}
MISSING_MARKERS |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}
CURRENCY_SIGN = r" ?(?:[A-Z]{0,2}+[$£¥]|[฿\u20a0-\u20c0]) ?"
EXACT_BELOW = 2**53
"""A float holds every whole number below this."""
ISO_DATES = {
    False: re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"),
    True: re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d(:\d\d)?)"),
}
"""By whether they have a zone."""

_GROUPERS = " '\u2019"
_CURRENCY = re.compile(CURRENCY_SIGN)
_CODE = re.compile(r"0\d{2,}")
_MOST_DIGITS = 300


def is_code(cell: str) -> bool:
    """Such as the postcode 01234. Two digits, as in the month 01, are a number."""
    return cell[0] == "0" and _CODE.fullmatch(cell) is not None


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group}{_GROUPERS}])(?:\d{{2,3}}\1)*\d{{3}}"
    return re.compile(rf"[-+]?(?=[{point}]?\d)(?:{grouped}|\d*+)([{point}]\d*+)?([eE][-+]?\d+)?")


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def _value(match: re.Match[str] | None) -> int | float | None:
    if match is None:
        return None
    group, fraction, exponent = match.groups()
    digits = match[0].replace(group, "") if group else match[0]
    return float(digits.replace(",", ".")) if fraction or exponent else int(digits)


def _bare_number(cell: str) -> Readings:
    return _value(_WITH_POINT.fullmatch(cell)), _value(_WITH_COMMA.fullmatch(cell))


def parse_number(cell: str) -> Readings:
    """With a decimal point, and with a decimal comma."""
    if len(cell) > _MOST_DIGITS:
        return NEITHER
    found = _bare_number(cell)
    if found != NEITHER:
        return found
    cell = _CURRENCY.sub("", cell.replace("−", "-"), count=1)
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    elif cell.endswith("-"):
        cell = "-" + cell[:-1]
    if cell.endswith("%"):
        return _bare_number(cell[:-1].rstrip() + "e-2")
    if cell.lower() in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
        return float(cell), float(cell)
    return _bare_number(cell)


_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {name[:n]: at for at, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_UNORDERED_DATE = re.compile(r"(\d\d?)([-/])(\d\d?)\2(\d{4}|\d\d)")
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?(?P<month>[a-z]{{3,9}})[.,]?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,9}})\.?[- ]{_DAY},?[- ]{_YEAR}",
    )
]
_BEFORE_CLOCK = re.compile(r"(?:T|,? +)(?=\d\d?:\d\d)")
_CLOCK = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?(?: ?([ap])\.?m\.?)?", re.I)
_ZONE = re.compile(r" ?(?:Z|UTC|GMT|([-+])(\d\d)(?::?(\d\d))?)$")
_DAYS = re.compile(r"(-?\d{1,6}) days?(?:,? \+?(.+))?")
_SECOND, _MINUTE, _WHOLE_DAY = 10**6, 60 * 10**6, 86_400 * 10**6
_EPOCH = dt.date(1970, 1, 1).toordinal()
_LONGEST_DATE = 60


def _midnight(year: str, month: str, day: str) -> int | None:
    # Years of two digits run from 1969 to 2068, as in POSIX.
    number = int(year) if len(year) == 4 else (int(year) - 69) % 100 + 1969
    try:
        date = dt.date(number, _MONTHS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None
    return (date.toordinal() - _EPOCH) * _WHOLE_DAY


@lru_cache(2**15)
def _date(text: str) -> Readings:
    if match := _UNORDERED_DATE.fullmatch(text):
        first, _, second, year = match.groups()
        return _midnight(year, second, first), _midnight(year, first, second)
    for pattern in _DATES:
        if match := pattern.fullmatch(text):
            midnight = _midnight(match["year"], match["month"], match["day"])
            return midnight, midnight
    return NEITHER


def _clock(text: str) -> int | None:
    match = _CLOCK.fullmatch(text)
    if match is None:
        return None
    hours, minutes, seconds, fraction, half = match.groups("")
    hour = int(hours)
    if half:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (half in "pP")
    clock = (hour * 60 + int(minutes)) * _MINUTE + int(seconds or 0) * _SECOND
    return clock + int(fraction[:6].ljust(6, "0"))


@lru_cache(2**17)
def _clock_in_utc(text: str) -> int | None:
    zone = _ZONE.search(text)
    clock = _clock(text[: zone.start()] if zone else text)
    if clock is None or clock > _WHOLE_DAY:
        return None
    return clock if zone is None else clock - _offset(zone)


def _offset(zone: re.Match[str]) -> int:
    size = (int(zone[2] or 0) * 60 + int(zone[3] or 0)) * _MINUTE
    return -size if zone[1] == "-" else size


def parse_date(cell: str) -> Readings:
    """Microseconds from 1970 in UTC, with the day first and with the month first."""
    if len(cell) > _LONGEST_DATE:
        return NEITHER
    parts = _BEFORE_CLOCK.split(cell, maxsplit=1)
    first, second = _date(parts[0])
    clock = _clock_in_utc(parts[1]) if len(parts) > 1 else 0
    if clock is None:
        return NEITHER
    return None if first is None else first + clock, None if second is None else second + clock


def offset_of(date: str) -> int | None:
    """For a cell that `parse_date` reads: microseconds ahead of UTC, or None if it has no zone."""
    zone = _ZONE.search(date, max(len(date) - 6, 0)) if ":" in date else None
    return zone and _offset(zone)


def parse_time(cell: str) -> Readings:
    """A time of day or a duration, in microseconds."""
    days = _DAYS.fullmatch(cell)
    clock = _clock(cell if days is None else days[2] or "0:00")
    if days is not None and clock is not None:
        clock += int(days[1]) * _WHOLE_DAY
    return clock, clock
