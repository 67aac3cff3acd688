"""One fit on several machines.

Each *worker* runs the same code on its own range of the rows, which may be empty; ranges follow the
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


class Post(Protocol):
    """Carries one worker's messages. Those between two workers keep their order."""

    def send(self, rank: int, value: Any) -> None:
        """Copy the value, and do not wait for it to be received."""

    def receive(self, rank: int) -> Any: ...


@dataclass
class Worker:
    rank: int = 0
    size: int = 1
    post: Any = None
    memory_limit: int | None = None
    """In bytes, of the worker that has least."""
    failure: BaseException | None = None
    """Raised under a kernel, which cannot pass it on."""


_ALONE = Worker()
_current: ContextVar[Worker] = ContextVar("worker", default=_ALONE)


@contextmanager
def among(worker: Worker) -> Iterator[None]:
    """For this thread only: any that it starts are alone."""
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


def post() -> Post:
    raise_any_failure()
    own: Post = _current.get().post
    return own


def combine(value: Value, merge: Callable[[Value, Value], Value]) -> Value:
    """All workers' values merged in the order of their ranks, by recursive doubling."""
    own, count = rank(), size()
    if count == 1:
        return value
    mail, n_seats = post(), 1 << (count.bit_length() - 1)
    # The first few pair up, so that a power of two remain.
    n_pairs = count - n_seats
    if own < 2 * n_pairs:
        if own % 2 == 0:
            mail.send(own + 1, value)
            result: Value = mail.receive(own + 1)
            return result
        value = merge(mail.receive(own - 1), value)
    seat = own // 2 if own < 2 * n_pairs else own - n_pairs
    for bit in range(n_seats.bit_length() - 1):
        other = seat ^ (1 << bit)
        other = 2 * other + 1 if other < n_pairs else other + n_pairs
        mail.send(other, value)
        theirs = mail.receive(other)
        value = merge(theirs, value) if other < own else merge(value, theirs)
    if own < 2 * n_pairs:
        mail.send(own - 1, value)
    return value


def total(value: Value) -> Value:
    """Of whole numbers, or arrays of them. For floats, see `sums`."""
    return combine(value, operator.add)


def highest(value: Any) -> Any:
    return combine(value, np.maximum)


def lowest(value: Any) -> Any:
    return combine(value, np.minimum)


def anywhere(is_true: Any) -> bool:
    return combine(bool(is_true), operator.or_)


def gather(value: Value) -> list[Value]:
    return total([value])


def exchange(parcels: list[Any]) -> list[Any]:
    """Send each worker its parcel, and return the one that each sent."""
    others = [other for other in range(size()) if other != rank()]
    for other in others:
        post().send(other, parcels[other])
    return [post().receive(other) if other in others else parcels[other] for other in range(size())]


def count(items: Any) -> int:
    return total(len(items))


def first(items: Any) -> int:
    """How many items the workers before this one have."""
    return sum(gather(len(items))[: rank()])


def positions(items: Any) -> Array:
    """Of this worker's items among all."""
    start = first(items)
    return np.arange(start, start + len(items))


def joined(values: Array, axis: int = 0) -> Array:
    """An empty part has no say in the type."""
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
    for passed, keeps_own in gather((heads[:n_passed], keeps_some))[rank() + 1 :]:
        parts += [passed] * keeps_some
        if keeps_own:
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


def as_task(meeting: Callable[[Array], Array]) -> Callback:
    """A call between workers as a task, which replaces the values that it is given."""

    def meet_in_place(values: Array) -> None:
        try:
            values[:] = meeting(values)
        except BaseException as error:
            # The kernel finishes on empty sums, and the next call from Python raises.
            values[:], _current.get().failure = 0, error

    return Callback(meet_in_place)


_ADD = as_task(total)


def across() -> Across:
    return Across(rank(), size(), _ADD)


@inline
def add_across(workers: Across, values: Int64s) -> None:
    """Only on the thread that entered `among`."""
    if workers.size > 1:
        call(workers.add, (values,))
