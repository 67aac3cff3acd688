"""What deep trees are grown on, and a thread's room for searching it.

The rows are sorted by their first target. Every node keeps them in order, so its classes lie in
runs, and its sparse columns can be merged with it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.core.dataset import Bins, Codes
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    Task,
    UInt32s,
    aligned_empty,
    record,
)
from hornbeam.jit.team import Team
from hornbeam.trees.cart.panel import Panel, make_panel
from hornbeam.trees.cart.pooling import UNSHARED, Pool
from hornbeam.trees.cart.stored import Index, new_index

LANES, WIDE = 8, 16
ROOM_AFTER = 2 * WIDE
"""Vectors may read and write this far past the last entry."""
MOST_BUCKETS = 2048
TIE = 1e-13
"""Scores this close, as a share of their size, differ only by rounding."""
COUNTS, WEIGHTS, VALUES, ENDS_OUTPUT, PAIR = 1, 2, 4, 8, 16
"""A plane's roles. Counts come first, and an output's weights no later than its values."""

PLANE = record(
    first_code=np.int64, first_value=np.int64, size=np.int64, total=np.int64, role=np.int64
)
Planes: TypeAlias = Annotated[Array, PLANE]
FOCUS = record(
    start=np.int64,
    n_rows=np.int64,
    key=np.int64,
    weights_are=np.int64,  # The same for all of a tree's nodes.
    n_channels=np.int64,
    n_orderings=np.int64,  # How many planes a category's levels may be ordered by.
    weight=np.float64,  # This and the next two are in the planes' units.
    min_weight=np.float64,
    unsplit_score=np.float64,
    per_weight=np.float64,  # Multiplies a weight in the planes to give the user's.
    per_score=np.float64,  # The same for a score, to give weight times impurity.
    noise=np.float64,  # The score that one more group of rows would gain by chance.
    left_weight=np.int64,  # Of the split that was settled on.
    n_buckets=np.int64,  # 0 if every code is a candidate.
    pair_shift=np.int64,  # See `pairs`.
    pairs_classes=np.int64,
)
CANDIDATE = record(
    score=np.float64,
    handicap=np.float64,  # For a category, what was taken off the score.
    feature=np.int64,
    cut=np.int64,
    missing_left=np.int64,
    ordering=np.int64,  # For a category: a plane, or one of the two below.
)
Candidate: TypeAlias = Annotated[Any, CANDIDATE]
FRACTIONAL, WHOLE, SMALL = range(3)
AT_RANDOM, BY_SUBSET = -1, -2


class Problem(Struct):
    codes: Codes
    bins: Bins
    holds_floats: Bytes
    panel: Panel
    n_outputs: int
    width: int
    labels: Int32s
    """Outputs × rows: a class's place among a node's values. Empty for amounts."""
    class_ends: Int64s
    """For the first output, the row after each class's last."""
    output_ends: Int64s
    targets: Float64s
    target_ranks: UInt32s
    """Outputs × rows, with no ties; only for the absolute error."""
    signs: Float64s
    feature_numbers: Int64s
    """Each feature's number in the model. They differ where empty columns are left out."""


def with_rows(team: Team, problem: Problem, codes: Codes, y: Array, is_deep: bool) -> Problem:
    """`y` is outputs × rows, sorted by the first. Only deep trees repay a panel."""
    panel = make_panel(team, codes, problem.bins, problem.panel.stretched, is_deep)
    problem, y = replace(problem, codes=codes, panel=panel), np.ascontiguousarray(y)
    if not len(problem.output_ends):
        return replace(problem, targets=y)
    labels = (y + np.append(0, problem.output_ends[:-1])[:, None]).astype(np.int32)
    return replace(problem, labels=labels, class_ends=np.cumsum(np.bincount(y[0]), dtype=np.int64))


class Rules(Struct):
    pure_score: float
    score_unit: float
    degree: int
    by_medians: bool
    has_deviance: bool
    """These five are the criterion's."""
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_fraction: float
    min_gain_fraction: float
    max_depth: int
    max_leaves: int
    n_drawn: int
    row_weight: float
    repeats: float
    """How many times a row that is in the sample counts, on average, through redrawing."""
    is_exact: bool
    cuts_at_random: bool
    describe: Task
    sweep: Task
    search_across: Task
    score_unsplit: Task
    add_deviances: Task
    sum_deviations: Task
    search_levels: Task
    settle_levels: Task


class Focus(Struct):
    """The node being searched."""

    problem: Problem
    rules: Rules
    pool: Pool
    node: Annotated[Any, FOCUS]
    rows: UInt32s
    """Twice the tree's rows: a node's are in one half, and its children's in the other."""
    index: Index
    weights: Float64s
    """Each row's, in this tree."""
    small_weights: Bytes
    """The same, if all fit: more of these stay in cache."""
    planes: Planes
    values: Int64s
    ranks: UInt32s
    """For the absolute error: each output's order of the node's rows, and their targets in it."""
    levels: Float64s


class Bench(Struct):
    """One thread's room."""

    focus: Focus
    codes: UInt32s
    local: UInt32s
    spare: UInt32s
    level_codes: UInt32s
    tile: UInt32s
    planes: Planes
    values: Int64s
    words: Int64s
    left: Int64s
    counts: Float64s
    weights: Float64s
    folded_left: Float64s
    folded_right: Float64s
    scores: Float64s
    tree_of_sums: Int64s


def new_focus(problem: Problem, rules: Rules, pool: Pool = UNSHARED) -> Focus:
    n_rows, n_channels = problem.codes.n_rows, problem.width + problem.n_outputs + 2
    in_runs = len(problem.output_ends) > 0 and problem.n_outputs == 1
    n_stretches = 2 + (rules.min_leaf_rows > 1) if in_runs else n_channels
    n_ranks = problem.target_ranks.size
    return Focus(
        problem=problem,
        rules=rules,
        pool=pool,
        node=np.zeros(1, FOCUS),
        rows=np.empty(2 * (n_rows + ROOM_AFTER), np.uint32),
        index=new_index(problem.codes, problem.panel.by_row),
        weights=np.empty(n_rows),
        small_weights=np.empty(n_rows, np.uint8),
        planes=np.zeros(n_channels, PLANE),
        values=np.empty(n_rows * n_stretches + ROOM_AFTER, np.int64),
        ranks=np.empty(n_ranks + ROOM_AFTER, np.uint32),
        levels=np.empty(n_ranks),
    )


def new_bench(focus: Focus) -> Bench:
    """Pages that are never touched cost nothing, so each array has room for the worst case."""
    codes = focus.problem.codes
    n_entries = (
        len(focus.values) + len(focus.planes) if len(codes.sparse_rows) else codes.n_rows
    ) + ROOM_AFTER
    n_candidates = 3 * n_entries + MOST_BUCKETS + ROOM_AFTER

    def room(size: int, dtype: Any, count: int) -> list[Array]:
        return [aligned_empty(size, dtype) for _ in range(count)]

    counts, weights, folded_left, folded_right, scores = room(n_candidates, np.float64, 5)
    found, local, spare, level_codes = room(n_entries, np.uint32, 4)
    return Bench(
        focus=focus,
        codes=found,
        local=local,
        spare=spare,
        level_codes=level_codes,
        tile=aligned_empty(n_entries * LANES, np.uint32),
        planes=focus.planes.copy(),
        values=np.empty(n_entries, np.int64),
        words=np.empty(8 * n_entries, np.int64),
        left=aligned_empty(n_candidates, np.int64),
        counts=counts,
        weights=weights,
        folded_left=folded_left,
        folded_right=folded_right,
        scores=scores,
        tree_of_sums=np.empty(2 * n_entries, np.int64),
    )
