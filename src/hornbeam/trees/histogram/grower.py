"""Grow a tree from histograms, a batch of nodes at a time.

The steps are: fill histograms, search them, choose each node's split, partition its rows. With a
limit on leaves, the batch is the one node that gains most. Otherwise every node that gains is
split, so order does not matter, and the newest go first to keep few histograms alive.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.criteria import best_leaf
from hornbeam.core.random import derive
from hornbeam.core.routing import set_size_in_kernel
from hornbeam.core.tree import NONE, Node, Scale, Split, beats, bound_children
from hornbeam.core.workers import add_across
from hornbeam.jit import Float64s, Int64s, Struct, Task, call, copy, inline, kernel
from hornbeam.jit.simd import convert
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.histogram.constraints import FeatureSampler
from hornbeam.trees.histogram.partition import count_rows, gather_root, partition_rows
from hornbeam.trees.histogram.search import SplitSearch, fill_shared, is_stopped, search_unit
from hornbeam.trees.node_queue import Queue, pop, push

_ROUNDING = 1e-13
"""A gain below this fraction of the node's score is only float64's rounding error."""


class HistogramGrower(Struct):
    team: Team
    search: SplitSearch
    sampler: FeatureSampler
    choose_lanes: Task
    signs: Float64s
    max_depth: int
    max_leaves: int
    best_first: bool
    shared_above: int
    batch_rows: int
    """No more nodes are added to a batch once it has this many rows."""
    exchange_histograms: Task
    queue: Queue
    parents: Int64s
    """The batch's nodes whose rows are to be partitioned."""
    child_rows: Int64s
    """How many rows each of their children has."""
    free_slots: Int64s
    """The number of unused histograms, followed by a stack of their slots."""


@kernel
def leaf_score(scale: Scale, node: Node, gradient: int, hessian: int) -> float:
    sums = np.float64(gradient), np.float64(hessian)
    return best_leaf(sums[0], sums[1], scale.l1, scale.l2, node.low, node.high)[1]


@kernel
def leaf_value(scale: Scale, node: Node) -> float:
    sums = np.float64(node.gradient), np.float64(max(node.hessian, 1))
    return best_leaf(sums[0], sums[1], scale.l1, scale.l2, node.low, node.high)[0]


@kernel
def score_split(scale: Scale, node: Node, split: Split) -> float:
    """Set the split's gain, and return the score of the node without it."""
    gradient, hessian = split.left_gradient, split.left_hessian
    unsplit = leaf_score(scale, node, node.gradient, node.hessian)
    right = leaf_score(scale, node, node.gradient - gradient, node.hessian - hessian)
    split.gain = leaf_score(scale, node, gradient, hessian) + right - unsplit
    return unsplit


@inline
def _release(grower: HistogramGrower, node: Node) -> None:
    if node.slot != NONE:
        grower.free_slots[0] += 1
        grower.free_slots[grower.free_slots[0]], node.slot = node.slot, NONE


@kernel
def _start_node(grower: HistogramGrower, node: Node, parent: int, depth: int, key: int) -> None:
    scale = grower.search.tree.scale
    node.parent, node.depth, node.key = parent, depth, key
    node.left, node.slot, node.partitioned = NONE, NONE, False
    is_large = (node.hessian >> 1 >= scale.min_hessian) & (node.count >> 1 >= scale.min_count)
    node.may_split = is_large & (depth < grower.max_depth)


@kernel
def _add_job(grower: HistogramGrower, filled: int, sibling: int, n_rows: int) -> None:
    search = grower.search
    job = search.jobs[search.batch.n_jobs]
    search.batch.n_jobs += 1
    job.filled, job.sibling, job.is_shared = filled, sibling, n_rows > grower.shared_above
    search.tree.nodes[filled].slot = grower.free_slots[grower.free_slots[0]]
    grower.free_slots[0] -= 1


@kernel
def choose_split(grower: HistogramGrower, entry: int, number: int) -> None:
    """Take the best of the units' candidates, and queue the node if that gains enough."""
    search, tree = grower.search, grower.search.tree
    node, scale, n_units = tree.nodes[number], tree.scale, len(search.layout.units)
    winner = entry * n_units
    for rival in range(winner + 1, winner + n_units):
        other = search.candidates[rival]
        if beats(other.score, other.feature, search.candidates[winner]):
            winner = rival
    tree.splits[number] = search.candidates[winner]
    split, gains = tree.splits[number], False
    if split.feature != NONE:
        unsplit = score_split(scale, node, split)
        gains = split.gain > scale.min_gain + _ROUNDING * abs(unsplit)
    if gains:
        if split.set_start != NONE:
            size = set_size_in_kernel(search.layout.bins.features[split.feature].n_codes)
            split.set_start = tree.state.n_set_bytes
            tree.state.n_set_bytes += size
            best_set = search.candidate_sets[winner * search.set_size :]
            copy(best_set[:size], tree.sets[split.set_start :])
        push(grower.queue, number, split.gain if grower.best_first else np.float64(number))
    # When slots run short the histogram is given up, and both children are filled from rows.
    if not gains or grower.free_slots[0] < len(search.jobs):
        _release(grower, node)


@kernel
def make_children(grower: HistogramGrower, number: int) -> None:
    tree = grower.search.tree
    node, split, first = tree.nodes[number], tree.splits[number], tree.state.n_nodes
    node.left, tree.state.n_nodes = first, first + 2
    left, right = tree.nodes[first], tree.nodes[first + 1]
    left.gradient, right.gradient = split.left_gradient, node.gradient - split.left_gradient
    left.hessian, right.hessian = split.left_hessian, node.hessian - split.left_hessian
    left.count, right.count = split.left_count, node.count - split.left_count
    for side in range(2):
        child = tree.nodes[first + side]
        child.low, child.high = node.low, node.high
        _start_node(grower, child, number, node.depth + 1, derive(node.key, side))
    if grower.signs[split.feature] != 0:
        middle = (leaf_value(tree.scale, left) + leaf_value(tree.scale, right)) / 2
        bound_children(tree, number, grower.signs, middle)
    fits_in_memory = tree.state.n_nodes < 2 * grower.max_leaves - 1
    node.partitioned = fits_in_memory and (left.may_split | right.may_split) != 0
    if node.partitioned:
        grower.parents[grower.search.batch.n_parents] = number
        grower.search.batch.n_parents += 1
    else:
        _release(grower, node)


@kernel
def _plan_children(grower: HistogramGrower, number: int, n_small: int, n_large: int) -> None:
    nodes = grower.search.tree.nodes
    small, large = convert(nodes[number].left, np.int64), nodes[number].left + 1
    if n_small > n_large:
        small, large, n_small, n_large = large, small, n_large, n_small
    nodes[small].may_split &= n_small > 1
    nodes[large].may_split &= n_large > 1
    if nodes[large].may_split and nodes[number].slot != NONE:
        nodes[large].slot, nodes[number].slot = nodes[number].slot, NONE
        _add_job(grower, small, large, n_small)
        return
    _release(grower, nodes[number])
    if nodes[small].may_split:
        _add_job(grower, small, NONE, n_small)
    if nodes[large].may_split:
        _add_job(grower, large, NONE, n_large)


@kernel
def plan_batch(grower: HistogramGrower) -> None:
    """Add the jobs for the children of the parents, whose rows have been partitioned."""
    search = grower.search
    counts = grower.child_rows[: 2 * search.batch.n_parents]
    for child in range(len(counts)):
        left = search.tree.nodes[grower.parents[child >> 1]].left
        counts[child] = count_rows(search.row_set, left + (child & 1))
    add_across(search.channels.rows.workers, counts)
    for at in range(search.batch.n_parents):
        _plan_children(grower, grower.parents[at], counts[2 * at], counts[2 * at + 1])


@kernel
def _partition_shard(grower: HistogramGrower, shard: int, thread: int) -> None:
    search = grower.search
    if search.batch.n_parents == 0:
        gather_root(search.row_set, search.tree.state.row_key, shard)
    for position in range(search.batch.n_parents):
        partition_rows(search.row_set, search.tree, shard, grower.parents[position])


@kernel
def fill_jobs(grower: HistogramGrower) -> None:
    team, search, n_jobs = grower.team, grower.search, grower.search.batch.n_jobs
    if len(search.allowed_lanes):
        n_sampled = min(n_jobs, 1) if search.is_symmetric else 2 * n_jobs
        run_tasks(team, grower.choose_lanes, grower.sampler, n_sampled)
    n_shared = 0
    for job in range(n_jobs):
        n_shared += search.jobs[job].is_shared
    if n_shared:
        run_tasks(team, fill_shared, search, search.row_set.shards.count)
        if search.channels.rows.workers.size > 1:
            call(grower.exchange_histograms, (team, search))
    run_tasks(team, search_unit, search, n_jobs * len(search.layout.units))


@kernel
def start_tree(grower: HistogramGrower, key: int) -> None:
    search, tree, batch = grower.search, grower.search.tree, grower.search.batch
    n_slots = len(grower.free_slots) - 1
    for position in range(n_slots + 1):
        grower.free_slots[position] = n_slots - position
    tree.state.n_nodes, tree.state.n_set_bytes = 1, 0
    grower.queue.size[0] = batch.n_jobs = batch.n_parents = 0
    root = tree.nodes[0]
    root.low, root.high = -np.inf, np.inf
    _start_node(grower, root, NONE, 0, key)
    run_tasks(grower.team, _partition_shard, grower, search.row_set.shards.count)
    if root.may_split and len(search.layout.units):
        _add_job(grower, 0, NONE, count_rows(search.row_set, 0))


@kernel
def split_parents(grower: HistogramGrower) -> None:
    run_tasks(grower.team, _partition_shard, grower, grower.search.row_set.shards.count)
    plan_batch(grower)


@kernel
def grow(grower: HistogramGrower, key: int) -> None:
    """Grow a tree. The root's sums must already be set."""
    search, tree, batch = grower.search, grower.search.tree, grower.search.batch
    start_tree(grower, key)
    while True:
        fill_jobs(grower)
        if is_stopped(search):
            return
        for job in range(batch.n_jobs):
            choose_split(grower, 2 * job, search.jobs[job].filled)
            if search.jobs[job].sibling != NONE:
                choose_split(grower, 2 * job + 1, search.jobs[job].sibling)
        batch.n_jobs = batch.n_parents = n_rows = 0
        while (
            grower.queue.size[0] > 0
            and batch.n_parents < len(grower.parents)
            and n_rows < grower.batch_rows
            and tree.state.n_nodes < 2 * grower.max_leaves - 1
        ):
            number = pop(grower.queue)
            make_children(grower, number)
            n_rows += count_rows(search.row_set, number) if tree.nodes[number].partitioned else 0
        if batch.n_parents == 0:
            return
        split_parents(grower)
