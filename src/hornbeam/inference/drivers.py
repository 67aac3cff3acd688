"""Divide a batch into tasks, allocate scratch buffers, and run an engine's kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core.features import SOURCE, DenseFeatures, Features, PiecedFeatures
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.bitmask.engine import (
    MAX_TASK_BLOCKS,
    BitmaskBatch,
    BitmaskPlan,
    add_scalar_trees,
    add_vector_trees,
    block_size,
    key_counts,
    predict_blocks,
    scratch_size,
    write_leaves,
)
from hornbeam.inference.bitmask.reading import readers_of
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.inference.traversal.compact_walk import CompactWalk, table_walker, walk_compact
from hornbeam.inference.traversal.plain_walk import MAX_BLOCK, InputRows, Trees, Walk, walk_block
from hornbeam.jit import Array, aligned_empty, data_address
from hornbeam.jit.team import run_tasks, team_of

_KEYS_PER_BLOCK, _BYTES_PER_TASK, _BLOCKS_PER_TASK = 2**16, 6 * 2**20, 12
_NANOSECONDS_BETWEEN_INTERRUPTS, _MAX_NANOSECONDS_PER_TASK = 10**8, 5 * 10**8
_NO_SOURCES, _NO_KEYS = np.empty(0, SOURCE), np.empty(0, np.int64)


class PredictionJob(NamedTuple):
    features: Features
    trees: range
    starts: Array
    """What the bitmask engine adds the trees to: for each output, or for each row and output."""
    raw: Array
    leaves: Array
    """It is filled or, if it is empty, `raw` is."""
    n_threads: int


def _chunk_size(multiple: int, row_time: float) -> int:
    """The rows for one call, if each takes `row_time` nanoseconds: few enough for Ctrl-C."""
    return multiple * int(_NANOSECONDS_BETWEEN_INTERRUPTS / (multiple * row_time) + 1)


def run_bitmask(job: PredictionJob, row_time: float, plan: BitmaskPlan) -> None:
    rows, n_rows = as_rows(job.features), job.features.n_rows
    add_trees = add_scalar_trees if plan.compact.trees.width == 1 else add_vector_trees
    n_keys, n_short_keys = key_counts(plan, rows)
    n_bytes, all_blocks = block_size(plan, n_keys, n_short_keys), -(-n_rows // BLOCK)
    n_threads = max(min(job.n_threads, all_blocks), 1)
    most = _BYTES_PER_TASK // n_bytes if len(plan.stages) > 2 else 1
    in_time = int(_MAX_NANOSECONDS_PER_TASK / (BLOCK * row_time))
    most = max(min(most, in_time, MAX_TASK_BLOCKS if plan.needs_keys else _BLOCKS_PER_TASK), 1)
    # Tasks of one size, and as many for each thread.
    n_tasks = -(-all_blocks // (most * n_threads)) * n_threads
    n_blocks = -(-all_blocks // n_tasks) if n_tasks else 1
    size = n_blocks * BLOCK
    chunk = _chunk_size(n_threads * size, row_time)
    with team_of(n_threads) as team:
        scratch = aligned_empty(n_threads * scratch_size(plan, n_blocks, n_bytes), np.uint8)
        for start in range(0, n_rows, chunk):
            stop = min(start + chunk, n_rows)
            batch = BitmaskBatch(
                plan=plan,
                rows=rows,
                readers=readers_of(rows, plan.needs_keys and not n_keys),
                first_row=start,
                stop_row=stop,
                first_tree=job.trees.start,
                stop_tree=job.trees.stop,
                n_blocks=n_blocks,
                n_keys=n_keys,
                n_short_keys=n_short_keys,
                scratch=data_address(scratch),
                visit=write_leaves if job.leaves.size else add_trees,
                starts=job.starts,
                raw=job.raw,
                leaves=job.leaves,
            )
            run_tasks(team, predict_blocks, batch, -(-(stop - start) // size))


def run_traversal(
    job: PredictionJob, row_time: float, trees: Trees, compact: CompactTrees | None, is_direct: bool
) -> None:
    """Add to `raw` or fill `leaves` by walking compact nodes, or if None by the plain walk."""
    rows, n_rows, n_threads = as_rows(job.features), job.features.n_rows, job.n_threads
    walker = table_walker(compact, rows) if compact and is_direct else None
    n_keys = 0 if walker else max(trees.n_features, 1)
    block = max(min(MAX_BLOCK, _KEYS_PER_BLOCK // (n_keys or 1), -(-n_rows // n_threads)), 1)
    keys = np.empty(n_threads * n_keys * block, np.int64)
    chunk = _chunk_size(n_threads * block, row_time)
    with team_of(n_threads) as team:
        for start in range(0, n_rows, chunk):
            stop = min(start + chunk, n_rows)
            walk = Walk(
                trees=trees,
                rows=rows,
                first_tree=job.trees.start,
                n_trees=len(job.trees),
                first_row=start,
                stop_row=stop,
                block=block,
                keys=keys,
                n_outputs=job.raw.shape[-1],
                raw=job.raw,
                leaves=job.leaves,
            )
            n_blocks = -(-(stop - start) // block)
            if compact is None:
                run_tasks(team, walk_block, walk, n_blocks)
            else:
                run_tasks(team, walk_compact, CompactWalk(compact, walk, walker), n_blocks)


def as_rows(features: Features) -> InputRows:
    assert not isinstance(features, PiecedFeatures)
    if isinstance(features, DenseFeatures):
        return InputRows(features.sources, _NO_KEYS, _NO_KEYS, _NO_KEYS, _NO_KEYS)
    by_row = features.keys.tocsr()
    bounds, columns = by_row.indptr.astype(np.int64), by_row.indices.astype(np.int64)
    return InputRows(_NO_SOURCES, bounds, columns, by_row.data, features.absent_keys)
