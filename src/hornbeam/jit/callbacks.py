"""Python functions that a kernel can call as tasks."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import numpy as np

from hornbeam.jit.spans import Array

# Numba's convention: places for a result and an exception, then the arguments; a status comes back.
_TASK_OF_A_SPAN = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.c_int64)


class Callback:
    """A task that takes one span of int64. It runs on the kernel's thread, and must not raise."""

    def __init__(self, function: Callable[[Array], None]) -> None:
        def enter(result: int, exception: int, start: int, size: int) -> int:
            if size:
                memory = memoryview((ctypes.c_int64 * size).from_address(start))
                function(np.frombuffer(memory, np.int64))
            return 0

        self._entry = _TASK_OF_A_SPAN(enter)
        self.address = ctypes.cast(self._entry, ctypes.c_void_p).value
