"""Size the threads' rooms and run the SHAP kernels over all rows."""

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
from hornbeam.inference.shap.background import Against, explain_against
from hornbeam.inference.shap.path_dependent import (
    FRAME,
    LANES,
    Explaining,
    Room,
    explain_block,
    survey_trees,
)
from hornbeam.inference.traversal.walk import Rows, Trees, read_rows
from hornbeam.jit import Array, aligned_empty
from hornbeam.jit.team import run_tasks, team_of

special = deferred("scipy.special")
_STACK_BYTES, _MOST_ROWS = 2**17, 128
_VISITS_A_THREAD, _VISITS_BETWEEN_INTERRUPTS = 2**17, 2**27
_SUMS_A_STRETCH = 2**21
_MOST_PRODUCTS, _MOST_SUMS = 2**22, 2**27
"""For one row. A thread has room for `LANES` rows at least."""


def shapley_sums(
    trees: Trees,
    rows: Rows,
    n_rows: int,
    players: Array,
    n_players: int,
    n_outputs: int,
    first_value: int,
    with_pairs: bool,
    background: tuple[Rows, int] | None,
    n_jobs: int | None,
    take: Callable[[slice, Array], None],
) -> Array:
    """Give `take` each stretch of rows and its sums. Return each output's mean under the cover.

    The sums are rows × outputs × players × partners, over all background rows. A pair's
    interaction is split between its two places.
    """
    largest = np.diff(trees.roots).max()
    depths = np.empty(len(trees.outputs), np.int64)
    expected = np.zeros(n_outputs)
    survey_trees(trees, depths, expected, np.empty(largest), np.empty(largest, np.int64))
    counts, depth = np.maximum((np.minimum(depths, n_players) + 1) // 2, 1), int(depths.max()) + 1
    # A vector leaf adds to many outputs' sums, which must not all fall in one set of the cache.
    has_vectors = trees.width - first_value > 1
    n_real, n_players = n_players, n_players | has_vectors
    most, n_partners = int(counts.max()), 1 + n_players * with_pairs
    size = n_outputs * n_players * n_partners
    if depth * most > _MOST_PRODUCTS:
        raise ValueError(
            f"A tree of depth {depth - 1:,} on {n_real:,} features is too deep to explain. "
            "Set max_depth, or use hornbeam.partial_dependence."
        )
    if size > _MOST_SUMS:
        raise ValueError(
            f"The trees use {n_real:,} features, so one row's explanation would have over "
            f"{_MOST_SUMS:,} values. Fit on fewer columns, or leave out interactions."
        )
    fitting = _STACK_BYTES // (24 * depth * most)
    block = (
        LANES
        if background or has_vectors
        else min(max(fitting, 2 * LANES), _MOST_ROWS, n_rows + LANES - 1) // LANES * LANES or LANES
    )
    visits = len(trees.nodes) * (background[1] if background else most)
    by_patterns = background is not None and not with_pairs and depth <= patterns.MOST_LEVELS + 1
    if by_patterns:
        n_sharing = thread_count(n_jobs, n_rows / _MOST_ROWS)
        affordable = min(patterns.MOST_ROWS, _SUMS_A_STRETCH // (n_outputs * n_players + 1) + 1)
        n_tasks = -(-n_rows // (affordable * n_sharing)) * n_sharing
        block = -(-n_rows // n_tasks) if n_rows else 1
    n_threads = thread_count(n_jobs, min(n_rows * visits / _VISITS_A_THREAD, -(-n_rows // block)))

    def room() -> Room:
        products, totals, credits = (
            aligned_empty(depth * most * block, np.float64) for _ in range(3)
        )
        leans, follows = (aligned_empty((depth + 1) * block, np.float64) for _ in range(2))
        follows[:block] = 1
        keys = aligned_empty(trees.n_features * block, np.int64)
        sums = aligned_empty(size * block, np.float64)
        return Room(
            keys,
            np.empty(depth, FRAME),
            np.full(n_players, -1),
            leans,
            follows,
            np.empty(2 * depth * most),
            products,
            totals,
            credits,
            sums,
        )

    n_blocks = min(
        _VISITS_BETWEEN_INTERRUPTS // (visits * block), _SUMS_A_STRETCH // (size * block + 1)
    )
    stretch = n_threads * block * max(n_blocks, 1)
    result = np.empty((min(stretch, n_rows), n_outputs, n_players, n_partners))
    job = Explaining(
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
        rooms=tuple(room() for _ in range(n_threads)),
        result=result,
        stop=stop_flag(),
    )
    against = _against(job, *background, min(depth, n_players + 1)) if background else None
    stoppable = Stoppable(len(result) * visits / LANES)
    with team_of(n_threads) as team:
        for start in range(0, n_rows, stretch):
            part: Any = replace(job, first_row=start, stop_row=min(start + stretch, n_rows))
            n_tasks = -(-(part.stop_row - start) // block)
            if against:
                task = patterns.explain_by_patterns if by_patterns else explain_against
                stoppable.run(run_tasks, team, task, replace(against, job=part), n_tasks)
            else:
                stoppable.run(run_tasks, team, explain_block, part, n_tasks)
            take(
                slice(start, part.stop_row),
                result[: part.stop_row - start, :, :n_real, : n_real + 1],
            )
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


def _against(job: Explaining, rows: Rows, n_rows: int, n_integrals: int) -> Against:
    keys, powers = read_rows(rows, n_rows, job.trees.n_features), np.arange(n_integrals) + 1
    return Against(job, n_rows, keys, n_integrals, special.beta(powers[:, None], powers))
