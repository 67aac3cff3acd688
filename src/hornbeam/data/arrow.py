"""A column's chunks through Arrow's C stream interface, which Polars and PyArrow both offer."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, Self

LENGTH, NULL_COUNT, OFFSET, N_BUFFERS, _, BUFFERS, _, _, _RELEASE_ARRAY, _ = range(10)
"""The positions of the fields of an ArrowArray, in 8-byte words."""
_FORMAT, _RELEASE_SCHEMA = 0, 7
_GET_SCHEMA, _GET_NEXT = 0, 1
_Words = ctypes.c_int64 * 10
_STREAM = ctypes.c_int64 * 5
_GETTER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_RELEASER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _function(shape: Any, address: int) -> Callable[..., Any]:
    function: Callable[..., Any] = shape(address)
    return function


class ChunkReader:
    """Keeps the chunks that it has read alive until its `with` block ends."""

    def __init__(self) -> None:
        self._held: list[tuple[Any, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        for words, at in self._held:
            if words[at]:
                _function(_RELEASER, words[at])(words)

    def read(self, column: Any) -> tuple[bytes, list[Any]]:
        """The format of its values, and each chunk's ArrowArray."""
        capsule = column.__arrow_c_stream__()  # It releases the stream, which chunks outlive.
        stream = _STREAM.from_address(_pointer_in(capsule, b"arrow_array_stream"))
        schema, chunks = self._get(stream, _GET_SCHEMA, _RELEASE_SCHEMA), []
        while (chunk := self._get(stream, _GET_NEXT, _RELEASE_ARRAY))[_RELEASE_ARRAY]:
            chunks.append(chunk)
        return ctypes.string_at(schema[_FORMAT]), chunks

    def _get(self, stream: Any, getter: int, releaser: int) -> Any:
        words = _Words()
        self._held.append((words, releaser))
        if code := _function(_GETTER, stream[getter])(stream, words):
            raise OSError(code, "A column of X could not be read as Arrow")
        return words
