"""Divide the rows among threads.

Rows come in *blocks* of 1,024. Each thread has a *shard*, and *runs* of consecutive blocks are
assigned to the shards in turn. A shard keeps its rows through a whole round, so they stay in one
core's cache. It has several runs, so that sorted data is still divided evenly. The runs are long,
so that the processor's prefetching pays and seldom loads another core's memory.
"""

from __future__ import annotations

from typing import Any

from hornbeam.core.random import RESOLUTION, draw
from hornbeam.jit import Struct, UInt32s, inline

BLOCK = 1024
_WIDEST_VECTOR = 16
_MOST_RUNS, _SHORTEST_RUN = 8, 8


def padded(n_rows: int) -> int:
    """The length of a per-row array: whole vectors, and never none."""
    return -(-max(n_rows, 1) // _WIDEST_VECTOR) * _WIDEST_VECTOR


def block_count(n_rows: int) -> int:
    return -(-n_rows // BLOCK)


class Shards(Struct):
    count: int
    n_rows: int
    n_runs: int
    """The number of runs in each shard."""
    n_turns: int
    """The most blocks that a shard has."""


def assign_shards(n_rows: int, count: int) -> Shards:
    n_turns = -(-block_count(n_rows) // count)
    n_runs = min(max(n_turns // _SHORTEST_RUN, 1), _MOST_RUNS)
    return Shards(count, n_rows, n_runs, n_turns)


@inline
def block_of(shards: Shards, shard: int, turn: int) -> tuple[int, int]:
    """The start and stop rows of a shard's block number `turn`. Its last blocks may be empty."""
    run = ((turn + 1) * shards.n_runs - 1) // shards.n_turns
    first = run * shards.n_turns // shards.n_runs
    size = (run + 1) * shards.n_turns // shards.n_runs - first
    start = (first * shards.count + shard * size + turn - first) * BLOCK
    return start, min(start + BLOCK, shards.n_rows)


@inline
def is_run(rows: UInt32s) -> Any:
    """Whether some ascending rows are consecutive, as the root's are unless they are sampled."""
    return rows[len(rows) - 1] - rows[0] == len(rows) - 1


@inline
def is_sampled(rows: Any, n_rows: int, key: int, low: int, high: int) -> Any:
    """For a vector of rows, whether each exists and its draw is from `low` to below `high`."""
    exists = rows < n_rows
    if high - low == RESOLUTION:
        return exists
    drawn = draw(key, rows)
    return exists & (drawn >= low) & (drawn < high)
