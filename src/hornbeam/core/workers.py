"""One fit on several machines.

Each *worker* runs the same code on its range of the rows, which may be empty; ranges follow the
workers' *ranks*. All must make the same calls here in the same order, so a choice between calls may
depend only on what all of them know. Outside `among`, there is one worker and nothing is sent.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from hornbeam.jit import Array, Int64s, Struct, Task, call, inline
from hornbeam.jit.callbacks import Callback

Value = TypeVar("Value")


class Transport(Protocol):
    """Carries one worker's messages. Those between two workers keep their order."""

    def send(self, rank: int, value: Any) -> None:
        """Copy the value, and do not wait for it to be received."""

    def receive(self, rank: int) -> Any: ...


@dataclass
class Worker:
    rank: int = 0
    size: int = 1
    transport: Any = None
    memory_limit: int | None = None
    """In bytes, of the worker that has least."""
    failure: BaseException | None = None
    """An error from a callback of a kernel, which cannot propagate it."""


_ALONE = Worker()
_current: ContextVar[Worker] = ContextVar("worker", default=_ALONE)


@contextmanager
def among(worker: Worker) -> Iterator[None]:
    """Make this thread a worker of a distributed fit. Threads that it starts are not."""
    token = _current.set(worker)
    try:
        yield
    finally:
        _current.reset(token)
    if worker.failure is not None:
        raise worker.failure


def alone() -> AbstractContextManager[None]:
    return among(_ALONE)


def rank() -> int:
    return _current.get().rank


def size() -> int:
    return _current.get().size


def memory_limit() -> int | None:
    return _current.get().memory_limit


def raise_any_failure() -> None:
    """To be called before trusting what a kernel made of the workers' sums."""
    if (failure := _current.get().failure) is not None:
        raise failure


def transport() -> Transport:
    raise_any_failure()
    found: Transport = _current.get().transport
    return found


def combine(value: Value, merge: Callable[[Value, Value], Value]) -> Value:
    """All workers' values merged in the order of their ranks, by recursive doubling."""
    my_rank, count = rank(), size()
    if count == 1:
        return value
    link, n_active = transport(), 1 << (count.bit_length() - 1)
    # The first few pair up, so that a power of two remain.
    n_pairs = count - n_active
    if my_rank < 2 * n_pairs:
        if my_rank % 2 == 0:
            link.send(my_rank + 1, value)
            result: Value = link.receive(my_rank + 1)
            return result
        value = merge(link.receive(my_rank - 1), value)
    position = my_rank // 2 if my_rank < 2 * n_pairs else my_rank - n_pairs
    for bit in range(n_active.bit_length() - 1):
        other = position ^ (1 << bit)
        other = 2 * other + 1 if other < n_pairs else other + n_pairs
        link.send(other, value)
        theirs = link.receive(other)
        value = merge(theirs, value) if other < my_rank else merge(value, theirs)
    if my_rank < 2 * n_pairs:
        link.send(my_rank - 1, value)
    return value


def total(value: Value) -> Value:
    """The sum over all workers of integers, or arrays of them. For floats, see `sums`."""
    return combine(value, operator.add)


def highest(value: Any) -> Any:
    return combine(value, np.maximum)


def lowest(value: Any) -> Any:
    return combine(value, np.minimum)


def anywhere(is_true: Any) -> bool:
    return combine(bool(is_true), operator.or_)


def gather(value: Value) -> list[Value]:
    return total([value])


def exchange(messages: list[Any]) -> list[Any]:
    """Send `messages[rank]` to each worker, and return the message that each sent to this one."""
    others = [other for other in range(size()) if other != rank()]
    for other in others:
        transport().send(other, messages[other])
    return [
        transport().receive(other) if other in others else messages[other]
        for other in range(size())
    ]


def count(items: Any) -> int:
    return total(len(items))


def first(items: Any) -> int:
    """How many items the workers before this one have."""
    return sum(gather(len(items))[: rank()])


def positions(items: Any) -> Array:
    """The positions of this worker's items among all workers' items."""
    start = first(items)
    return np.arange(start, start + len(items))


def joined(values: Array, axis: int = 0) -> Array:
    """Concatenate all workers' arrays. Empty ones do not affect the dtype."""
    if size() == 1:
        return values
    parts = gather(values)
    return np.concatenate([part for part in parts if part.shape[axis]] or parts[:1], axis)


def handed_over(heads: Array, n_rows: int, block: int) -> tuple[int, Array]:
    """Pass first rows back to earlier workers, so that none shares a block of rows with another.

    `heads` are at least the first block of the rows. Return how many went, and those that came.
    """
    n_passed = min(-first(range(n_rows)) % block, n_rows)
    keeps_some, parts = n_passed < n_rows, [heads[:0]]
    for passed, keeps_rows in gather((heads[:n_passed], keeps_some))[rank() + 1 :]:
        parts += [passed] * keeps_some
        if keeps_rows:
            break
    return n_passed, np.concatenate(parts)


def in_whole_blocks(values: Array, block: int) -> Array:
    if size() == 1:
        return values
    n_passed, taken = handed_over(values, len(values), block)
    return np.concatenate([values[n_passed:], taken])


class Across(Struct):
    """What a kernel needs to reach the other workers."""

    rank: int
    size: int
    add: Task


def as_task(collective: Callable[[Array], Array]) -> Callback:
    """Wrap a collective operation as a task, which overwrites its argument with the result."""

    def run_in_place(values: Array) -> None:
        try:
            values[:] = collective(values)
        except BaseException as error:
            # The kernel finishes on empty sums, and the next call from Python raises.
            values[:], _current.get().failure = 0, error

    return Callback(run_in_place)


_ADD = as_task(total)


def across() -> Across:
    return Across(rank(), size(), _ADD)


@inline
def add_across(workers: Across, values: Int64s) -> None:
    """Sum over all workers, in place. Call it only on the thread that entered `among`."""
    if workers.size > 1:
        call(workers.add, (values,))
