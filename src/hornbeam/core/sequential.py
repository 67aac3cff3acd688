"""Work that the workers do one after another. As in `workers`, all must make the same calls."""

from __future__ import annotations

from collections.abc import Callable

from hornbeam.core import workers
from hornbeam.core.workers import Value


def take_over(start: Value) -> Value:
    """Wait for what the worker before hands on. The first has `start`."""
    return workers.post().receive(workers.rank() - 1) if workers.rank() else start


def hand_on(value: Value) -> Value:
    """Return what the last worker hands on."""
    if workers.rank() + 1 < workers.size():
        workers.post().send(workers.rank() + 1, value)
    return workers.combine(value, lambda earlier, later: later)


def in_turn(step: Callable[[Value], Value], start: Value) -> Value:
    """For work whose result depends on the order of the rows."""
    return hand_on(step(take_over(start)))
