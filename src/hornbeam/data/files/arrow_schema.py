"""The units of durations and the zones of instants, which Parquet itself does not record.

Arrow's writers store their own schema beside Parquet's, as a FlatBuffers message. The numbers
here are positions in Arrow's Message.fbs and Schema.fbs.
"""

from __future__ import annotations

import base64
import struct
from typing import NamedTuple

_MESSAGE_HEADER, _SCHEMA_FIELDS = 2, 1
_FIELD_KIND, _FIELD_TYPE = 2, 3
_TIMESTAMP, _TIMESTAMP_ZONE = 10, 1
_DURATION, _DURATION_UNIT = 18, 0
_UNITS, _DEFAULT_UNIT = ("s", "ms", "us", "ns"), "ms"


class TimeTypes(NamedTuple):
    """By the position of the column."""

    units: dict[int, str]
    zones: dict[int, str]


def read_time_types(encoded: bytes) -> TimeTypes:
    try:
        return _read(base64.b64decode(encoded))
    except (struct.error, IndexError, ValueError) as error:
        raise ValueError("The file's Arrow schema is damaged.") from error


def _read(message: bytes) -> TimeTypes:
    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(f"<{form}", message, at)[0])

    def follow(at: int) -> int:
        return at + number("I", at)

    def field(table: int, position: int) -> int:
        """Where it is, or 0 if it has its default value."""
        layout, entry = table - number("i", table), 4 + 2 * position
        offset = number("H", layout + entry) if entry < number("H", layout) else 0
        return offset and table + offset

    # The message follows its length, which since Arrow 0.15 follows a marker.
    root = follow(8 if number("i", 0) == -1 else 4)
    fields = follow(field(follow(field(root, _MESSAGE_HEADER)), _SCHEMA_FIELDS))
    found = TimeTypes({}, {})
    for column in range(number("I", fields)):
        own = follow(fields + 4 + 4 * column)
        kind, details = number("B", field(own, _FIELD_KIND)), follow(field(own, _FIELD_TYPE))
        if kind == _DURATION:
            unit = field(details, _DURATION_UNIT)
            found.units[column] = _UNITS[number("h", unit)] if unit else _DEFAULT_UNIT
        elif kind == _TIMESTAMP and (zone := field(details, _TIMESTAMP_ZONE)):
            start = follow(zone) + 4
            found.zones[column] = message[start : start + number("I", start - 4)].decode()
    return found
