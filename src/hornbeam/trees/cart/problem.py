"""The data that CART trees are grown on, and the state and scratch buffers of a node's search.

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
from hornbeam.trees.cart.reductions import NO_REDUCER, Reducer
from hornbeam.trees.cart.sparse_index import SparseIndex, new_index

LANES, WIDE = 8, 16
PADDING = 2 * WIDE
"""Vectors may read and write this far past the last entry."""
MOST_BUCKETS = 2048
TIE = 1e-13
"""Scores this close, as a fraction of their size, differ only by rounding."""
COUNTS, WEIGHTS, VALUES, ENDS_OUTPUT, PAIR = 1, 2, 4, 8, 16
"""A channel's roles. Counts come first, and an output's weights no later than its values."""

CHANNEL = record(
    first_code=np.int64, first_value=np.int64, size=np.int64, total=np.int64, role=np.int64
)
Channels: TypeAlias = Annotated[Array, CHANNEL]
NODE_STATE = record(
    start=np.int64,
    n_rows=np.int64,
    key=np.int64,
    weights_are=np.int64,  # The same for all of a tree's nodes.
    n_channels=np.int64,
    n_orderings=np.int64,  # How many channels the categories may be ordered by.
    weight=np.float64,  # This and the next two are in the channels' units.
    min_weight=np.float64,
    unsplit_score=np.float64,
    per_weight=np.float64,  # Multiplies a weight in the channels to give the user's.
    per_score=np.float64,  # The same for a score, to give weight times impurity.
    noise=np.float64,  # The score that one more group of rows would gain by chance.
    left_weight=np.int64,  # Of the split that was applied.
    n_buckets=np.int64,  # 0 if every code is a candidate.
    pair_shift=np.int64,  # See `channel_pairs`.
    pairs_classes=np.int64,
)
CANDIDATE = record(
    score=np.float64,
    penalty=np.float64,  # The cardinality penalty that was taken off the score.
    feature=np.int64,
    cut=np.int64,
    missing_left=np.int64,
    ordering=np.int64,  # For categories: a channel, AT_RANDOM or BY_SUBSET.
)
Candidate: TypeAlias = Annotated[Any, CANDIDATE]
FRACTIONAL, WHOLE, SMALL = range(3)
AT_RANDOM, BY_SUBSET = -1, -2


class CartProblem(Struct):
    codes: Codes
    bins: Bins
    holds_floats: Bytes
    panel: Panel
    n_outputs: int
    width: int
    labels: Int32s
    """Outputs × rows: a class's place among a node's values. Empty for regression."""
    class_ends: Int64s
    """For the first output, the row after each class's last."""
    output_ends: Int64s
    targets: Float64s
    target_ranks: UInt32s
    """Outputs × rows, with no ties; only for the absolute error."""
    signs: Float64s
    feature_numbers: Int64s
    """Each feature's number in the model. They differ where empty columns are left out."""


def with_rows(
    team: Team, problem: CartProblem, codes: Codes, y: Array, is_deep: bool
) -> CartProblem:
    """`y` is outputs × rows, sorted by the first. Only deep trees repay a panel."""
    panel = make_panel(team, codes, problem.bins, problem.panel.stretched, is_deep)
    problem, y = replace(problem, codes=codes, panel=panel), np.ascontiguousarray(y)
    if not len(problem.output_ends):
        return replace(problem, targets=y)
    labels = (y + np.append(0, problem.output_ends[:-1])[:, None]).astype(np.int32)
    return replace(problem, labels=labels, class_ends=np.cumsum(np.bincount(y[0]), dtype=np.int64))


class CartRules(Struct):
    pure_score: float
    score_unit: float
    degree: int
    by_medians: bool
    has_deviance: bool
    """The five fields above come from the criterion."""
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_fraction: float
    min_gain_fraction: float
    max_depth: int
    max_leaves: int
    n_drawn: int
    row_weight: float
    repeats: float
    """How many times a sampled row counts on average, through bootstrapping."""
    is_exact: bool
    cuts_at_random: bool
    isolates: bool
    is_relabelled: bool
    describe: Task
    sweep: Task
    search_in_lanes: Task
    score_unsplit: Task
    add_deviances: Task
    sum_deviations: Task
    search_categories: Task
    apply_categories: Task


class NodeContext(Struct):
    """The node being searched, with the data and rules of its tree."""

    problem: CartProblem
    rules: CartRules
    reducer: Reducer
    node: Annotated[Any, NODE_STATE]
    rows: UInt32s
    """Twice the tree's rows: a node's are in one half, and its children's in the other."""
    index: SparseIndex
    weights: Float64s
    """Each row's weight in this tree."""
    small_weights: Bytes
    """The same as bytes, if all fit, since more of these stay in cache."""
    channels: Channels
    values: Int64s
    ranks: UInt32s
    """For the absolute error: each output's order of the node's rows, and their targets in it."""
    scaled_targets: Float64s


class SearchScratch(Struct):
    """One thread's scratch buffers."""

    context: NodeContext
    codes: UInt32s
    local: UInt32s
    spare: UInt32s
    category_ids: UInt32s
    tile: UInt32s
    channels: Channels
    values: Int64s
    words: Int64s
    left: Int64s
    counts: Float64s
    weights: Float64s
    folded_left: Float64s
    folded_right: Float64s
    scores: Float64s
    tree_of_sums: Int64s


def new_context(
    problem: CartProblem, rules: CartRules, reducer: Reducer = NO_REDUCER
) -> NodeContext:
    n_rows, n_channels = problem.codes.n_rows, problem.width + problem.n_outputs + 2
    in_runs = len(problem.output_ends) > 0 and problem.n_outputs == 1
    n_arrays = 2 + (rules.min_leaf_rows > 1) if in_runs else n_channels
    n_ranks = problem.target_ranks.size
    return NodeContext(
        problem=problem,
        rules=rules,
        reducer=reducer,
        node=np.zeros(1, NODE_STATE),
        rows=np.empty(2 * (n_rows + PADDING), np.uint32),
        index=new_index(problem.codes, problem.panel.by_row),
        weights=np.empty(n_rows),
        small_weights=np.empty(n_rows, np.uint8),
        channels=np.zeros(n_channels, CHANNEL),
        values=np.empty(n_rows * n_arrays + PADDING, np.int64),
        ranks=np.empty(n_ranks + PADDING, np.uint32),
        scaled_targets=np.empty(n_ranks),
    )


def new_scratch(context: NodeContext) -> SearchScratch:
    """Pages that are never touched cost nothing, so each array is sized for the worst case."""
    codes = context.problem.codes
    n_stored = len(context.values) + len(context.channels)
    n_entries = (n_stored if len(codes.sparse_rows) else codes.n_rows) + PADDING
    n_candidates = 3 * n_entries + MOST_BUCKETS + PADDING

    def buffers(size: int, dtype: Any, *names: str) -> dict[str, Array]:
        return {name: aligned_empty(size, dtype) for name in names}

    return SearchScratch(
        context=context,
        channels=context.channels.copy(),
        tile=aligned_empty(n_entries * LANES, np.uint32),
        values=np.empty(n_entries, np.int64),
        words=np.empty(8 * n_entries, np.int64),
        left=aligned_empty(n_candidates, np.int64),
        tree_of_sums=np.empty(2 * n_entries, np.int64),
        **buffers(n_entries, np.uint32, "codes", "local", "spare", "category_ids"),
        **buffers(n_candidates, np.float64, "counts", "weights", "scores"),
        **buffers(n_candidates, np.float64, "folded_left", "folded_right"),
    )
