"""Let Ctrl-C stop work within a second.

Python handles a signal only on the main thread, and only between kernels. So independent tasks run
in short chunks. A kernel that cannot be divided runs on a helper thread while the main thread
waits, and returns early when a *stop flag* is set. A thread and its helpers share one flag.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

import numpy as np

from hornbeam.core.cores import set_thread_limit, thread_limit
from hornbeam.jit import Array, Context, Struct, Task, call, kernel
from hornbeam.jit.team import Team, run_tasks
from hornbeam.jit.waiting import ThreadPool, result_of, this_thread

Result = TypeVar("Result")
_CELLS_PER_CHUNK = 2**21
"""For each thread."""
_LONG_FROM_STEPS, _LONG_FROM_SECONDS = 2**22, 0.25


def stop_flag() -> Array:
    return this_thread.stop


@contextmanager
def helpers(count: int) -> Iterator[ThreadPool]:
    """A pool whose threads stop if the block is interrupted. The block must wait for them."""
    stop, limit = this_thread.stop, thread_limit()

    def inherit() -> None:
        this_thread.stop = stop
        set_thread_limit(limit)

    with ThreadPool(count, "hornbeam", inherit) as pool:
        try:
            yield pool
        except (KeyboardInterrupt, SystemExit):
            # A flag is never cleared, or a helper could take an unfinished tree as complete.
            stop[0], this_thread.stop = 1, np.zeros_like(stop)
            raise


class Stoppable:
    """Runs pieces of work of about one size, whose kernels watch this thread's stop flag."""

    def __init__(self, n_steps: float) -> None:
        """`n_steps` is a rough count for the first piece. Each later one is judged by the last."""
        self._stop, self._is_long = stop_flag(), n_steps > _LONG_FROM_STEPS

    def run(self, work: Callable[..., Result], *args: Any) -> Result:
        started = time.monotonic()
        if self._is_long and threading.current_thread() is threading.main_thread():
            with helpers(1) as pool:
                result = result_of(pool.submit(copy_context().run, work, *args))
        else:
            result = work(*args)
        if self._stop[0]:  # What the kernels left is unfinished.
            raise CancelledError
        self._is_long = time.monotonic() - started > _LONG_FROM_SECONDS
        return result


class _TaskChunk(Struct):
    task: Task
    context: Context
    first: int


@kernel
def _run_one(chunk: _TaskChunk, number: int, thread: int) -> None:
    call(chunk.task, (chunk.context, chunk.first + number, thread))


def run_in_chunks(team: Team, task: Any, context: Any, n_tasks: int, task_cells: int) -> None:
    """`run_tasks`, for tasks that each go through about so many cells of a table."""
    size = team.size * max(_CELLS_PER_CHUNK // max(task_cells, 1), 1)
    for first in range(0, n_tasks, size):
        run_tasks(team, _run_one, _TaskChunk(task, context, first), min(size, n_tasks - first))
