"""How rows are shared among threads.

Rows come in *blocks*, which are dealt in turn to *shards*, one for each thread. A shard keeps its
rows through a whole round, so they stay in one core's cache, and sorted data still spreads evenly.
"""

from __future__ import annotations

from typing import Any

from hornbeam.core.random import RESOLUTION, draw
from hornbeam.jit import inline

BLOCK = 1024
_WIDEST_VECTOR = 16


def padded(n_rows: int) -> int:
    """The length of a per-row array: whole vectors."""
    return -(-n_rows // _WIDEST_VECTOR) * _WIDEST_VECTOR


def block_count(n_rows: int) -> int:
    return -(-n_rows // BLOCK)


@inline
def is_sampled(rows: Any, n_rows: int, key: int, low: int, high: int) -> Any:
    """For a vector of rows, whether each exists and its draw is from `low` to below `high`."""
    exists = rows < n_rows
    if high - low == RESOLUTION:
        return exists
    drawn = draw(key, rows)
    return exists & (drawn >= low) & (drawn < high)
