"""Read on several threads, and hand the results over in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hornbeam.core.threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 4


def read_ahead(read: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """DuckDB fetches a result on one thread, so a few are fetched at once."""
    n_threads = thread_count(None, min(len(items), _MOST_THREADS))
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            running.append(pool.submit(read, item))
            if len(running) > n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
