"""Decode Universal Binary JSON, the form of XGBoost's .ubj files.

No count is believed until the bytes that it promises are found, so memory and time are bounded by
the file's size. Typed arrays become NumPy arrays without a copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(f">{dtype}")
    for marker, dtype in zip("iUIlLdD", ("i1", "u1", "i2", "i4", "i8", "f4", "f8"), strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_MAX_DEPTH = 64


def starts_as_ubjson(content: bytes) -> bool:
    return content[:1] == b"{" and content[1:2] in (*_NUMBERS, b"#")


def decode(content: bytes) -> Any:
    decoder = _Decoder(content)
    return decoder.value(decoder.marker(), 0)


class _Decoder:
    def __init__(self, content: bytes) -> None:
        self._content, self._place = memoryview(content), 0

    def _take(self, size: int) -> memoryview:
        start, self._place = self._place, self._place + size
        if self._place > len(self._content):
            raise ValueError("it ends too soon")
        return self._content[start : self._place]

    def marker(self) -> bytes:
        return bytes(self._take(1))

    def _skip(self, marker: bytes) -> bool:
        is_next = self._content[self._place : self._place + 1] == marker
        self._place += is_next
        return is_next

    def _numbers(self, marker: bytes, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"it has {marker!r} where a type of number belongs")
        return np.frombuffer(self._take(count * _NUMBERS[marker].itemsize), _NUMBERS[marker])

    def _count(self) -> int:
        count = self._numbers(self.marker(), 1).item()
        if type(count) is not int or count < 0:
            raise ValueError(f"it has a length of {count}")
        return count

    def _text(self) -> str:
        return str(self._take(self._count()), "utf-8")

    def _turns(self, end: bytes) -> Iterator[Any]:
        """One for each item of a container, which has either a count or an end marker."""
        if self._skip(b"#"):
            return iter(range(self._count()))
        return iter(lambda: self._skip(end), True)

    def value(self, marker: bytes, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"{":
            return {self._text(): self.value(self.marker(), depth + 1) for _ in self._turns(b"}")}
        if marker != b"[":
            return self._numbers(marker, 1).item()
        if not self._skip(b"$"):
            return [self.value(self.marker(), depth + 1) for _ in self._turns(b"]")]
        item_marker = self.marker()
        if not self._skip(b"#"):
            raise ValueError("a typed array has no length")
        return self._numbers(item_marker, self._count())
