"""Grow a symmetric tree: a level's nodes all make one split, where it has rows on both sides."""

from __future__ import annotations

from hornbeam.core.tree import NONE, beats
from hornbeam.jit import inline, kernel
from hornbeam.jit.team import run_tasks
from hornbeam.trees.histogram.grower import (
    HistogramGrower,
    fill_jobs,
    make_children,
    score_split,
    split_parents,
    start_tree,
)
from hornbeam.trees.histogram.level_scan import LevelScan, scan_level
from hornbeam.trees.histogram.quantize import read_sums
from hornbeam.trees.histogram.scan import add_up_left
from hornbeam.trees.histogram.search import histogram_of, is_stopped


@inline
def _list_open_nodes(level: LevelScan) -> None:
    tree, count = level.search.tree, 0
    for number in range(tree.state.n_nodes):
        node = tree.nodes[number]
        if node.left == NONE and node.may_split and node.slot != NONE:
            count += 1
            level.nodes[count] = number
    level.nodes[0] = count


@inline
def _split_level(grower: HistogramGrower, level: LevelScan, tile: int, depth: int) -> None:
    search, tree = grower.search, grower.search.tree
    chosen, left_excess, has_missing = level.candidates[tile], 0, False
    lane = search.layout.tiles[tile].start + chosen.set_start
    for position in range(1, level.nodes[0] + 1):
        number = level.nodes[position]
        tree.splits[number] = level.candidates[tile]
        node, split = tree.nodes[number], tree.splits[number]
        # A node that some levels could not split moves to this depth.
        split.set_start, node.depth = NONE, depth
        sums = histogram_of(search, number)[lane:]
        add_up_left(tree.scale, node, sums, search.layout.n_slots, split)
        left_excess += split.left_hessian - (node.hessian - split.left_hessian)
        has_missing |= read_sums(tree.scale, sums, search.layout.n_slots, 0)[1] != 0
    for position in range(1, level.nodes[0] + 1):
        number = level.nodes[position]
        node, split = tree.nodes[number], tree.splits[number]
        # If the level has no missing values, those met in prediction go to its heavier side.
        split.cut = chosen.cut
        split.missing_left = chosen.missing_left if has_missing else left_excess > 0
        if min(split.left_hessian, node.hessian - split.left_hessian) >= tree.scale.min_hessian:
            score_split(tree.scale, node, split)
            split.gain = max(split.gain, 0.0)
            make_children(grower, number)


@kernel
def grow_symmetric(grower: HistogramGrower, level: LevelScan, key: int) -> None:
    """Grow a tree whose root has its sums. Categorical features are not split into sets."""
    batch, candidates = grower.search.batch, level.candidates
    start_tree(grower, key)
    for depth in range(grower.max_depth if len(candidates) else 0):
        fill_jobs(grower)
        _list_open_nodes(level)
        run_tasks(grower.team, scan_level, level, len(candidates))
        winner = 0
        for rival in range(1, len(candidates)):
            if beats(candidates[rival].score, candidates[rival].feature, candidates[winner]):
                winner = rival
        if candidates[winner].feature == NONE or is_stopped(grower.search):
            return
        batch.n_jobs = batch.n_parents = 0
        _split_level(grower, level, winner, depth)
        if batch.n_parents:
            split_parents(grower)
