"""Whether workers share out a forest's trees or its rows, going by their memory."""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.threads import thread_count
from hornbeam.data.edges import MAX_BINS
from hornbeam.learners.cart import CartExamples, Prepared
from hornbeam.learners.forest.growth import ShardedRows, WholeTrees

SHARINGS = ("auto", "trees", "rows")
_SHARE_FOR_TABLE, _SHARE_FOR_BRANCHES = 0.5, 0.2
"""Of a worker's memory. It also holds its own rows, and Dask starts to spill at 0.6."""
_ROW_BYTES, _THREAD_ROW_BYTES, _NODE_BYTES = 56, 64, 144
"""Beside the codes and the values: for the table, and for each thread's tree."""
_BUDS_A_THREAD, _FEWEST_BUD_ROWS = 2, 32


def choose_sharing(
    sharing: str, outline: Prepared, examples: CartExamples, n_jobs: int | None
) -> WholeTrees | ShardedRows:
    limit = workers.memory_limit()
    if sharing == "trees" or (sharing == "auto" and (limit is None or workers.size() == 1)):
        return WholeTrees(outline, examples, n_jobs)
    n_rows, own_threads = workers.count(examples.rows), thread_count(n_jobs, np.iinfo(int).max)
    threads = workers.gather(own_threads)
    table, tree = _table_bytes(outline), _tree_bytes(outline, n_rows)
    needed = n_rows * (table + max(threads) * tree) / _SHARE_FOR_TABLE
    if sharing == "auto" and needed <= (limit or 0):
        return WholeTrees(outline, examples, n_jobs)
    if obstacle := _obstacle(outline):
        raise ValueError(
            f"A forest with {obstacle} needs all the rows on each worker, which takes a memory "
            f"limit of about {needed / 1e6:,.0f} MB. Change that parameter, or pass share='trees'."
        )
    subtree_rows = n_rows / (_BUDS_A_THREAD * sum(threads))
    if limit is not None:
        subtree_rows = min(
            subtree_rows, limit * _SHARE_FOR_BRANCHES / max(threads) / (2 * table + tree)
        )
    return ShardedRows(outline, examples, own_threads, max(int(subtree_rows), _FEWEST_BUD_ROWS))


def _table_bytes(outline: Prepared) -> int:
    """For each row."""
    n_codes, settings = outline.problem.bins.features["n_codes"], outline.settings
    codes = int(np.sum(1 + (n_codes > 2**8) + 2 * (n_codes > 2**16)))
    panel = len(n_codes) * (4 if settings.cuts_at_random or n_codes.max() > 2**16 else 2)
    return codes + max(codes, panel * settings.wants_panel) + _ROW_BYTES


def _tree_bytes(outline: Prepared, n_rows: int) -> float:
    """For each row, while the tree grows."""
    problem, settings = outline.problem, outline.settings
    n_leaves = min(
        n_rows / settings.min_leaf_rows,
        settings.max_leaves or n_rows,
        2 ** min(settings.max_depth or 32, 32),
    )
    planes = 8 * problem.width * (problem.n_outputs > 1)
    return _THREAD_ROW_BYTES + planes + 2 * n_leaves / n_rows * (_NODE_BYTES + 16 * problem.width)


def _obstacle(outline: Prepared) -> str | None:
    settings, features = outline.settings, outline.problem.bins.features
    if settings.criterion == "absolute_error":
        return "criterion='absolute_error'"
    if settings.ccp_alpha and settings.keeps_samples:
        return "ccp_alpha in a regressor"
    if features["n_codes"].max() > MAX_BINS + 1:
        return f"max_bins=None on a column of over {MAX_BINS:,} values"
    return None
