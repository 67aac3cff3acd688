"""Choose whether workers divide a forest's trees or its rows among them, given their memory."""

from __future__ import annotations

import numpy as np

from hornbeam.core import workers
from hornbeam.core.threads import thread_count
from hornbeam.data.edges import MAX_BINS
from hornbeam.learners.cart import CartExamples, Prepared
from hornbeam.learners.forest.growth import ShardedRows, WholeTrees

SHARINGS = ("auto", "trees", "rows")
_FRACTION_FOR_TABLE, _FRACTION_FOR_SUBTREES = 0.5, 0.2
"""Fractions of a worker's memory. It also holds its input rows, and Dask starts to spill at 0.6."""
_ROW_BYTES, _THREAD_ROW_BYTES, _NODE_BYTES = 56, 64, 144
"""Bytes beside the codes and values: a row in the table, a row in a thread's tree, and a node."""
_SUBTREES_PER_THREAD, _FEWEST_SUBTREE_ROWS = 2, 32


def choose_growth(
    sharing: str, outline: Prepared, examples: CartExamples, n_jobs: int | None
) -> WholeTrees | ShardedRows:
    limit = workers.memory_limit()
    if sharing == "trees" or (sharing == "auto" and (limit is None or workers.size() == 1)):
        return WholeTrees(outline, examples, n_jobs)
    n_rows, n_threads = workers.count(examples.rows), thread_count(n_jobs, np.iinfo(int).max)
    threads = workers.gather(n_threads)
    table, tree = _table_bytes(outline), _tree_bytes(outline, n_rows)
    needed = n_rows * (table + max(threads) * tree) / _FRACTION_FOR_TABLE
    if sharing == "auto" and needed <= (limit or 0):
        return WholeTrees(outline, examples, n_jobs)
    if obstacle := _obstacle(outline):
        raise ValueError(
            f"A forest with {obstacle} needs all the rows on each worker, which takes a memory "
            f"limit of about {needed / 1e6:,.0f} MB. Change that parameter, or pass share='trees'."
        )
    subtree_rows = n_rows / (_SUBTREES_PER_THREAD * sum(threads))
    if limit is not None:
        memory = limit * _FRACTION_FOR_SUBTREES / max(threads)
        subtree_rows = min(subtree_rows, memory / (2 * table + tree))
    return ShardedRows(outline, examples, n_threads, max(int(subtree_rows), _FEWEST_SUBTREE_ROWS))


def _table_bytes(outline: Prepared) -> int:
    """The bytes of one row of the encoded table."""
    n_codes, settings = outline.problem.bins.features["n_codes"], outline.settings
    codes = int(np.sum(1 + (n_codes > 2**8) + 2 * (n_codes > 2**16)))
    panel = len(n_codes) * (4 if settings.cuts_at_random or n_codes.max() > 2**16 else 2)
    return codes + max(codes, panel * settings.wants_panel) + _ROW_BYTES


def _tree_bytes(outline: Prepared, n_rows: int) -> float:
    """The bytes for each row that a growing tree takes."""
    problem, settings = outline.problem, outline.settings
    by_depth = 2 ** min(settings.max_depth or 32, 32)
    n_leaves = min(n_rows / settings.min_leaf_rows, settings.max_leaves or n_rows, by_depth)
    channels = 8 * problem.width * (problem.n_outputs > 1)
    return _THREAD_ROW_BYTES + channels + 2 * n_leaves / n_rows * (_NODE_BYTES + 16 * problem.width)


def _obstacle(outline: Prepared) -> str | None:
    settings, features = outline.settings, outline.problem.bins.features
    if settings.criterion == "absolute_error":
        return "criterion='absolute_error'"
    if settings.ccp_alpha and settings.keeps_samples:
        return "ccp_alpha in a regressor"
    if features["n_codes"].max() > MAX_BINS + 1:
        return f"max_bins=None on a column of over {MAX_BINS:,} values"
    return None
