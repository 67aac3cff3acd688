"""Read on several threads, and hand the results over in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import TypeVar

from hornbeam.core.interrupts import helpers
from hornbeam.core.threads import thread_count
from hornbeam.jit.waiting import result_of

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS, _ROWS_PER_THREAD = 4, 2**17


def threads_for(n_rows: int) -> int:
    """The threads for columns of this length. In short ones, Python takes most of the time."""
    return thread_count(None, min(n_rows / _ROWS_PER_THREAD, _MOST_THREADS))


def read_ahead(read: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """The items are taken on the caller's thread, and only a few before their turn."""
    rest = iter(items)
    first = deque(islice(rest, 2))
    n_threads = thread_count(None, _MOST_THREADS if len(first) == 2 else 1)
    every = chain((first.popleft() for _ in range(len(first))), rest)
    if n_threads == 1:
        yield from map(read, every)
        return
    running: deque[Future[Result]] = deque()
    with helpers(n_threads) as pool:
        for item in every:
            running.append(pool.submit(read, item))
            if len(running) > n_threads:
                yield result_of(running.popleft())
        while running:
            yield result_of(running.popleft())


def prefetch(items: Iterator[Item]) -> Generator[Item]:
    """Take the next item on another thread while the caller works on this one. No item is None."""
    with helpers(1) as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
            item = result_of(coming)
