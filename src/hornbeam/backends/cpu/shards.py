"""How rows are shared among threads.

Rows come in *blocks*, and runs of blocks are dealt in turn to *shards*, one for each thread. A
shard keeps its rows through a whole round, so they stay in one core's cache. It has several runs,
so that sorted data still spreads evenly, and long ones, so that the processor's prefetching pays.
"""

from __future__ import annotations

from typing import Any

from hornbeam.core.random import RESOLUTION, draw
from hornbeam.jit import Struct, inline

BLOCK = 1024
_WIDEST_VECTOR = 16
_RUNS, _FEWEST_FOR_RUNS = 8, 64


def padded(n_rows: int) -> int:
    """The length of a per-row array: whole vectors, and never none."""
    return -(-max(n_rows, 1) // _WIDEST_VECTOR) * _WIDEST_VECTOR


def block_count(n_rows: int) -> int:
    return -(-n_rows // BLOCK)


class Shards(Struct):
    count: int
    n_rows: int
    run: int
    n_turns: int
    """The most blocks that a shard has."""


def deal(n_rows: int, count: int) -> Shards:
    n_blocks = block_count(n_rows)
    run = -(-n_blocks // (_RUNS * count)) if n_blocks >= _FEWEST_FOR_RUNS * count else 1
    return Shards(count, n_rows, run, -(-n_blocks // (run * count)) * run)


@inline
def block_of(shards: Shards, shard: int, turn: int) -> tuple[int, int]:
    """The first and the stop row of one of a shard's blocks. The last ones may be empty."""
    start = ((turn // shards.run * shards.count + shard) * shards.run + turn % shards.run) * BLOCK
    return start, min(start + BLOCK, shards.n_rows)


@inline
def is_sampled(rows: Any, n_rows: int, key: int, low: int, high: int) -> Any:
    """For a vector of rows, whether each exists and its draw is from `low` to below `high`."""
    exists = rows < n_rows
    if high - low == RESOLUTION:
        return exists
    drawn = draw(key, rows)
    return exists & (drawn >= low) & (drawn < high)
