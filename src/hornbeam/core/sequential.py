"""A reduction that the workers do in order. As in `workers`, all must make the same calls."""

from __future__ import annotations

from collections.abc import Callable

from hornbeam.core import workers
from hornbeam.core.workers import Value


def take_over(start: Value) -> Value:
    """Receive the previous worker's value. The first worker gets `start`."""
    return workers.transport().receive(workers.rank() - 1) if workers.rank() else start


def hand_on(value: Value) -> Value:
    """Send a value to the next worker, and return the last worker's value."""
    if workers.rank() + 1 < workers.size():
        workers.transport().send(workers.rank() + 1, value)
    return workers.combine(value, lambda earlier, later: later)


def in_turn(step: Callable[[Value], Value], start: Value) -> Value:
    """For work whose result depends on the order of the rows."""
    return hand_on(step(take_over(start)))
