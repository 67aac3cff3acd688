"""Work that the peers do one after another. As in `peers`, all must make the same calls."""

from __future__ import annotations

from collections.abc import Callable

from hornbeam.core import peers
from hornbeam.core.peers import Value


def take_over(start: Value) -> Value:
    """Wait for what the peer before hands on. The first has `start`."""
    return peers.post().receive(peers.rank() - 1) if peers.rank() else start


def hand_on(value: Value) -> Value:
    """Return what the last peer hands on."""
    if peers.rank() + 1 < peers.size():
        peers.post().send(peers.rank() + 1, value)
    return peers.combine(value, lambda earlier, later: later)


def in_turn(step: Callable[[Value], Value], start: Value) -> Value:
    """For work whose result depends on the order of the rows."""
    return hand_on(step(take_over(start)))
