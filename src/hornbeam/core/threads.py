"""How many threads to use."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from hornbeam.core.interrupts import helpers
from hornbeam.deferred import deferred

joblib = deferred("joblib")
MAX_THREADS = 256
CELLS_A_THREAD = 16_000
"""Of a table to be fitted: with fewer, one more thread costs more than it saves."""


def thread_count(n_jobs: int | None, worth: float) -> int:
    """`n_jobs` as in joblib, with None for every usable core; no more than the work is `worth`."""
    if worth < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = _usable_cores() + 1 + (n_jobs or -1)
    return max(1, min(n_jobs, int(worth), MAX_THREADS))


def _usable_cores() -> int:
    # joblib tells its workers their share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = _count_cores(os.getpid(), int(time.monotonic()))
    return min(cores, int(share)) if share.isdecimal() and int(share) else cores


@lru_cache(maxsize=1)
def _count_cores(process: int, second: int) -> int:
    """Remembered for a second, because it reads files."""
    return int(joblib.cpu_count())


def map_in_threads(
    function: Callable[[Any], Any], items: Sequence[Any], n_threads: int
) -> list[Any]:
    """For work that NumPy does, which the team's kernels cannot call."""
    if n_threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results, waiting = [None] * len(items), deque(enumerate(items))

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the others stop too.

    with helpers(n_threads - 1) as pool:
        shares = [pool.submit(work) for _ in range(n_threads - 1)]
        work()
        for share in shares:
            share.result()
    return results
