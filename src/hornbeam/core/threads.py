"""How many threads to use."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from hornbeam.core.cores import MAX_THREADS as MAX_THREADS
from hornbeam.core.cores import usable_cores
from hornbeam.core.interrupts import helpers
from hornbeam.jit.waiting import result_of

CELLS_PER_THREAD = 16_000
"""With fewer training cells than this for each thread, a thread costs more than it saves."""


def thread_count(n_jobs: int | None, max_useful: float) -> int:
    """`n_jobs` as in joblib, with None for every usable core, but at most `max_useful`."""
    if max_useful < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = usable_cores() + 1 + (n_jobs or -1)
    return max(1, min(n_jobs, int(max_useful), MAX_THREADS))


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
        futures = [pool.submit(work) for _ in range(n_threads - 1)]
        work()
        for future in futures:
            result_of(future)
    return results
