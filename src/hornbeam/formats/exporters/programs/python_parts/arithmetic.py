"""The operations of `core.expressions` on one row."""

from __future__ import annotations

import base64
import struct
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from math import floor, isnan, nan
from typing import Any

MISSING = -(2**63)


def unpack(code: str, packed: bytes) -> tuple[Any, ...]:
    content = zlib.decompress(base64.b64decode(packed))
    return struct.unpack(f"<{len(content) // struct.calcsize(f'<{code}')}{code}", content)


def quotient(top: float, bottom: float) -> float:
    return top / bottom if bottom else nan


def if_missing(value: float, instead: float) -> float:
    return instead if isnan(value) else value


def key_to_float(key: int) -> float:
    return nan if key == MISSING else float(key)


def floor_to_integer(value: float) -> int:
    return floor(min(max(if_missing(value, 0), -(2.0**62)), 2.0**62))


def as_signed(bits: int) -> int:
    return (bits + 2**63) % 2**64 - 2**63


def add_wrapped(total: int, value: float, factor: int) -> int:
    return as_signed(total + int(value) * factor)


floats_below = bisect_left
keys_below = bisect_left


def find_key(keys: Sequence[int], key: int) -> int:
    """The key's place, or the count if it is not listed."""
    found = bisect_left(keys, key)
    return found if found < len(keys) and keys[found] == key else len(keys)
