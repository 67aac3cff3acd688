"""Allocate the threads' scratch buffers and run the SHAP kernels over all rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hornbeam.core.interrupts import Stoppable, stop_flag
from hornbeam.core.threads import thread_count
from hornbeam.deferred import deferred
from hornbeam.inference.shap import patterns
from hornbeam.inference.shap.background import BackgroundJob, explain_against
from hornbeam.inference.shap.path_dependent import (
    FRAME,
    LANES,
    ShapJob,
    ShapScratch,
    explain_block,
    survey_trees,
)
from hornbeam.inference.traversal.plain_walk import InputRows, Trees, read_block
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.team import run_tasks, team_of

special = deferred("scipy.special")
_STACK_BYTES, _MAX_ROWS = 2**17, 128
_VISITS_PER_THREAD, _VISITS_BETWEEN_INTERRUPTS = 2**17, 2**27
_SUMS_PER_CHUNK = 2**21
_MAX_PRODUCTS, _MAX_SUMS = 2**22, 2**27
"""For one row. A thread's buffers hold `LANES` rows at least."""


def shapley_sums(
    trees: Trees,
    rows: InputRows,
    n_rows: int,
    players: Array,
    n_players: int,
    n_outputs: int,
    first_value: int,
    with_pairs: bool,
    background: tuple[InputRows, int] | None,
    n_jobs: int | None,
    take: Callable[[slice, Array], None],
) -> Array:
    """Give `take` each chunk of rows and its sums. Return each output's mean under the cover.

    The sums are rows × outputs × players × partners, over all background rows. A pair's
    interaction is split between its two entries.
    """
    largest = np.diff(trees.roots).max()
    depths = np.empty(len(trees.outputs), np.int64)
    expected = np.zeros(n_outputs)
    survey_trees(trees, depths, expected, np.empty(largest), np.empty(largest, np.int64))
    counts, depth = np.maximum((np.minimum(depths, n_players) + 1) // 2, 1), int(depths.max()) + 1
    # A vector leaf adds to many outputs' sums, which must not all fall in one set of the cache.
    has_vectors = trees.width - first_value > 1
    n_real, n_players = n_players, n_players | has_vectors
    max_points, n_partners = int(counts.max()), 1 + n_players * with_pairs
    size = n_outputs * n_players * n_partners
    if depth * max_points > _MAX_PRODUCTS:
        raise ValueError(
            f"A tree of depth {depth - 1:,} on {n_real:,} features is too deep to explain. "
            "Set max_depth, or use hornbeam.partial_dependence."
        )
    if size > _MAX_SUMS:
        raise ValueError(
            f"The trees use {n_real:,} features, so one row's explanation would have over "
            f"{_MAX_SUMS:,} values. Fit on fewer columns, or leave out interactions."
        )
    rows_in_cache = _STACK_BYTES // (24 * depth * max_points)
    block = min(max(rows_in_cache, 2 * LANES), _MAX_ROWS, n_rows + LANES - 1) // LANES * LANES
    if background or has_vectors or not block:
        block = LANES
    visits = len(trees.nodes) * (background[1] if background else max_points)
    by_patterns = background is not None and not with_pairs and depth <= patterns.MAX_DEPTH + 1
    if by_patterns:
        n_busy = thread_count(n_jobs, n_rows / _MAX_ROWS)
        affordable = min(patterns.MAX_ROWS, _SUMS_PER_CHUNK // (n_outputs * n_players + 1) + 1)
        n_tasks = -(-n_rows // (affordable * n_busy)) * n_busy
        block = -(-n_rows // n_tasks) if n_rows else 1
    n_threads = thread_count(n_jobs, min(n_rows * visits / _VISITS_PER_THREAD, -(-n_rows // block)))

    def new_scratch() -> ShapScratch:
        follows = aligned_empty((depth + 1) * block, np.float64)
        follows[:block] = 1
        return ShapScratch(
            keys=aligned_empty(trees.n_features * block, np.int64),
            frames=np.empty(depth, FRAME),
            last_depths=np.full(n_players, -1),
            deviations=aligned_empty((depth + 1) * block, np.float64),
            follows=follows,
            rates=np.empty(2 * depth * max_points),
            products=aligned_empty(depth * max_points * block, np.float64),
            totals=aligned_empty(depth * max_points * block, np.float64),
            credits=aligned_empty(depth * max_points * block, np.float64),
            sums=aligned_empty(size * block, np.float64),
        )

    in_time = _VISITS_BETWEEN_INTERRUPTS // (visits * block)
    n_blocks = min(in_time, _SUMS_PER_CHUNK // (size * block + 1))
    chunk = n_threads * block * max(n_blocks, 1)
    result = np.empty((min(chunk, n_rows), n_outputs, n_players, n_partners))
    job = ShapJob(
        trees=trees,
        rows=rows,
        players=players,
        n_players=n_players,
        n_partners=n_partners,
        n_outputs=n_outputs,
        first_value=first_value,
        point_counts=counts,
        points=_gauss_points(counts),
        first_row=0,
        stop_row=0,
        block=block,
        scratches=tuple(new_scratch() for _ in range(n_threads)),
        result=result,
        stop=stop_flag(),
    )
    against = _background_job(job, *background, min(depth, n_players + 1)) if background else None
    task = patterns.explain_by_patterns if by_patterns else explain_against
    stoppable = Stoppable(len(result) * visits / LANES)
    with team_of(n_threads) as team:
        for start in range(0, n_rows, chunk):
            part: Any = replace(job, first_row=start, stop_row=min(start + chunk, n_rows))
            n_tasks = -(-(part.stop_row - start) // block)
            context = replace(against, job=part) if against else part
            stoppable.run(run_tasks, team, task if against else explain_block, context, n_tasks)
            sums = result[: part.stop_row - start, :, :n_real, : n_real + 1]
            take(slice(start, part.stop_row), sums)
    return expected


def _gauss_points(counts: Array) -> Array:
    table = np.zeros(counts.max() * (counts.max() + 1))
    for count in np.unique(counts).tolist():
        table[count * (count - 1) : count * (count + 1)] = _gauss_rule(count)
    return table


@cache
def _gauss_rule(count: int) -> Array:
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.append(points + 1, weights) / 2


def _background_job(job: ShapJob, rows: InputRows, n_rows: int, n_integrals: int) -> BackgroundJob:
    by_feature = np.empty((job.trees.n_features, n_rows), np.int64)
    read_block(rows, 0, n_rows, by_feature)
    keys, powers = np.ascontiguousarray(by_feature.T), np.arange(n_integrals) + 1
    return BackgroundJob(job, n_rows, keys, n_integrals, special.beta(powers[:, None], powers))
