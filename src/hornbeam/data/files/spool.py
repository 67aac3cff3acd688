"""Keep columns on disk, for sources that are slow to read or can be read only once."""

from __future__ import annotations

import os
import pickle
import threading
import weakref
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers
from hornbeam.data.memory import scratch_folder, writing_scratch
from hornbeam.jit import Array

HELD_BYTES = 2**24
"""A smaller spool never touches the disk."""
Span = tuple[int, int]
"""Where an item starts in the spool's file, and its size."""


class Spool:
    """Nothing but this object can write to its file, so unpickling from it is safe."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(HELD_BYTES, dir=scratch_folder())  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def put(self, column: Column) -> Span:
        packed: tuple[Any, Column] = None, column
        if isinstance(column, Labels):
            packed = column.codes.dtype, Labels(_narrowed(column.codes), column.categories)
        elif isinstance(column, Numbers):
            missing = None if column.missing is None or not column.missing.any() else column.missing
            packed = column.values.dtype, Numbers(_narrowed(column.values), missing)
        return self.keep(packed)

    def keep(self, anything: Any) -> Span:
        content = pickle.dumps(anything, pickle.HIGHEST_PROTOCOL)
        with self._lock, writing_scratch():
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
            self._file.flush()
        return start, len(content)

    def fetch(self, span: Span) -> Any:
        with self._lock:
            self._file.seek(span[0])
            content = self._file.read(span[1])
        return pickle.loads(content)

    def get(self, span: Span) -> Column:
        dtype, column = self.fetch(span)
        values = column[0] if dtype is None else column[0].astype(dtype, copy=False)
        return type(column)(values, column[1])


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # After a full disk, closing tries the last write again.
        file.close()


def _narrowed(values: Array) -> Array:
    if values.dtype.kind != "i" or not len(values):
        return values
    reach = max(-int(values.min()), int(values.max()) + 1, 1)
    return values.astype(np.min_scalar_type(-reach))
