"""Cut a batch into tasks for an engine's kernels, and give them room."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core.features import SOURCE, DenseFeatures, Features, PiecedFeatures
from hornbeam.inference.bitmask.batches import (
    MOST_BLOCKS,
    Batch,
    Plan,
    add_scalar_trees,
    add_vector_trees,
    block_size,
    key_counts,
    predict_blocks,
    room_size,
    write_leaves,
)
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.bitmask.block import readers_of
from hornbeam.inference.traversal.compact_nodes import Forks
from hornbeam.inference.traversal.paths import Paths, table_walker, walk_paths
from hornbeam.inference.traversal.walk import MAX_BLOCK, Rows, Trees, Walk, walk_block
from hornbeam.jit import Array, aligned_empty, data_address
from hornbeam.jit.team import run_tasks, team_of

_KEYS_A_BLOCK, _BYTES_A_TASK, _BLOCKS_A_TASK = 2**16, 6 * 2**20, 12
_NANOSECONDS_BETWEEN_INTERRUPTS, _MOST_NANOSECONDS_A_TASK = 10**8, 5 * 10**8
_NO_SOURCES, _NO_KEYS = np.empty(0, SOURCE), np.empty(0, np.int64)


class Work(NamedTuple):
    features: Features
    trees: range
    raw: Array
    leaves: Array
    """It is filled or, if it is empty, `raw` is."""
    n_threads: int
    row_time: float
    """Roughly, in nanoseconds."""

    def stretch(self, least: int) -> int:
        """The rows for one call, as a multiple of the `least`, so that Ctrl-C is soon heard."""
        return least * int(_NANOSECONDS_BETWEEN_INTERRUPTS / (least * self.row_time) + 1)


def by_blocks(work: Work, plan: Plan, starts: Array) -> None:
    """`starts` are what the trees add to."""
    rows, n_rows = as_rows(work.features), work.features.n_rows
    add_trees = add_scalar_trees if plan.compact.trees.width == 1 else add_vector_trees
    n_keys, n_short_keys = key_counts(plan, rows)
    n_bytes, all_blocks = block_size(plan, n_keys, n_short_keys), -(-n_rows // BLOCK)
    n_threads = max(min(work.n_threads, all_blocks), 1)
    most = _BYTES_A_TASK // n_bytes if len(plan.stages) > 2 else 1
    in_time = int(_MOST_NANOSECONDS_A_TASK / (BLOCK * work.row_time))
    most = max(min(most, in_time, MOST_BLOCKS if plan.needs_keys else _BLOCKS_A_TASK), 1)
    # Tasks of one size, and as many for each thread.
    n_tasks = -(-all_blocks // (most * n_threads)) * n_threads
    n_blocks = -(-all_blocks // n_tasks) if n_tasks else 1
    size = n_blocks * BLOCK
    stretch = work.stretch(n_threads * size)
    with team_of(n_threads) as team:
        room = aligned_empty(n_threads * room_size(plan, n_blocks, n_bytes), np.uint8)
        for start in range(0, n_rows, stretch):
            stop = min(start + stretch, n_rows)
            batch = Batch(
                plan=plan,
                rows=rows,
                readers=readers_of(rows, plan.needs_keys and not n_keys),
                first_row=start,
                stop_row=stop,
                first_tree=work.trees.start,
                stop_tree=work.trees.stop,
                n_blocks=n_blocks,
                n_keys=n_keys,
                n_short_keys=n_short_keys,
                room=data_address(room),
                visit=write_leaves if work.leaves.size else add_trees,
                starts=starts,
                raw=work.raw,
                leaves=work.leaves,
            )
            run_tasks(team, predict_blocks, batch, -(-(stop - start) // size))


def by_walks(work: Work, trees: Trees, compact: Forks | None, is_direct: bool) -> None:
    """They add to `raw`. Without forks, it is the plain walk."""
    rows, n_rows, n_threads = as_rows(work.features), work.features.n_rows, work.n_threads
    walker = table_walker(compact, rows) if compact and is_direct else None
    n_keys = 0 if walker else max(trees.n_features, 1)
    block = max(min(MAX_BLOCK, _KEYS_A_BLOCK // (n_keys or 1), -(-n_rows // n_threads)), 1)
    keys, stretch = np.empty(n_threads * n_keys * block, np.int64), work.stretch(n_threads * block)
    with team_of(n_threads) as team:
        for start in range(0, n_rows, stretch):
            stop = min(start + stretch, n_rows)
            walk = Walk(
                trees=trees,
                rows=rows,
                first_tree=work.trees.start,
                n_trees=len(work.trees),
                first_row=start,
                stop_row=stop,
                block=block,
                keys=keys,
                n_outputs=work.raw.shape[-1],
                raw=work.raw,
                leaves=work.leaves,
            )
            n_blocks = -(-(stop - start) // block)
            if compact is None:
                run_tasks(team, walk_block, walk, n_blocks)
            else:
                run_tasks(team, walk_paths, Paths(compact, walk, walker), n_blocks)


def as_rows(features: Features) -> Rows:
    assert not isinstance(features, PiecedFeatures)
    if isinstance(features, DenseFeatures):
        return Rows(features.sources, _NO_KEYS, _NO_KEYS, _NO_KEYS, _NO_KEYS)
    by_row = features.keys.tocsr()
    bounds, columns = by_row.indptr.astype(np.int64), by_row.indices.astype(np.int64)
    return Rows(_NO_SOURCES, bounds, columns, by_row.data, features.absent_keys)
