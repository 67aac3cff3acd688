"""Start other threads, and wait for them in a way that Ctrl-C can end.

The compiler runs on such a thread, so that Ctrl-C never leaves Numba half imported or half way
through a step.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")
_POLL_SECONDS = 0.05
LOCK = threading.RLock()
"""Held to compile or load. A fork waits for it, or the child would find it held for ever."""
if sys.platform != "win32":
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stop = np.zeros(1, np.int64)
        """See `core.interrupts`."""


this_thread = _Thread()


class _Stopwatch:
    """Runs while a kernel is being compiled. Only the holder of the lock starts it."""

    def __init__(self) -> None:
        self.state: tuple[float, float | None] = 0.0, None
        """The seconds counted so far, and when it was started, if it is running."""

    @contextmanager
    def running(self) -> Iterator[None]:
        counted, started = self.state[0], time.perf_counter()
        self.state = counted, started
        try:
            yield
        finally:
            self.state = counted + time.perf_counter() - started, None


_compiling = _Stopwatch()


def working_time() -> float:
    """Like `time.perf_counter`, but it stands still while kernels are being compiled.

    On Windows before Python 3.13, `time.monotonic` moves in steps of 16 ms, longer than a round.
    """
    counted, started = _compiling.state
    return (time.perf_counter() if started is None else started) - counted


def give_up_if_stopped() -> None:
    if this_thread.stop[0]:
        raise CancelledError


class ThreadPool(ThreadPoolExecutor):
    def submit(self, work: Callable[..., Result], /, *args: Any, **keywords: Any) -> Future[Result]:
        try:
            return super().submit(work, *args, **keywords)
        except RuntimeError as error:
            if str(error) != "can't start new thread":
                raise
            raise MemoryError(
                "The system refused to start a thread. There is too little memory, or too many "
                "threads are running."
            ) from error


def result_of(future: Future[Result]) -> Result:
    """On Windows, Ctrl-C does not end a wait that has no timeout."""
    while not wait([future], _POLL_SECONDS).done:
        give_up_if_stopped()
    return future.result()


def run_on_compiler_thread(work: Callable[[], None]) -> None:
    """Run `work` and wait. After Ctrl-C, it ends at its next `give_up_if_stopped`."""

    def run() -> None:
        with LOCK, _compiling.running():
            work()

    if not threading.main_thread().is_alive():  # Python is ending, and starts no more threads.
        return run()
    stop = np.zeros(1, np.int64)
    pool = ThreadPool(1, "hornbeam-compiler", setattr, (this_thread, "stop", stop))
    try:
        result_of(pool.submit(run))
    finally:
        stop[0] = 1
        pool.shutdown(wait=False)
