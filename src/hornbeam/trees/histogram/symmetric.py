"""Grow a symmetric tree: a level's nodes all make one split, where it has rows on both sides."""

from __future__ import annotations

from hornbeam.core.tree import NONE, beats
from hornbeam.jit import inline, kernel
from hornbeam.jit.team import run_tasks
from hornbeam.trees.histogram.grower import (
    Frontier,
    fill_jobs,
    make_children,
    score_split,
    split_parents,
    start_tree,
)
from hornbeam.trees.histogram.level_scan import Level, scan_level
from hornbeam.trees.histogram.quantize import read_sums
from hornbeam.trees.histogram.scan import add_up_left
from hornbeam.trees.histogram.search import histogram_of, is_stopped


@inline
def _list_open_nodes(level: Level) -> None:
    tree, count = level.search.tree, 0
    for number in range(tree.state.n_nodes):
        node = tree.nodes[number]
        if node.left == NONE and node.may_split and node.slot != NONE:
            count += 1
            level.nodes[count] = number
    level.nodes[0] = count


@inline
def _split_level(frontier: Frontier, level: Level, tile: int, depth: int) -> None:
    search, tree = frontier.search, frontier.search.tree
    chosen, lean, has_missing = level.candidates[tile], 0, False
    lane = search.layout.tiles[tile].start + chosen.set_start
    for position in range(1, level.nodes[0] + 1):
        number = level.nodes[position]
        tree.splits[number] = level.candidates[tile]
        node, split = tree.nodes[number], tree.splits[number]
        # A node that sat out some levels catches up.
        split.set_start, node.depth = NONE, depth
        sums = histogram_of(search, number)[lane:]
        add_up_left(tree.scale, node, sums, search.layout.n_slots, split)
        lean += split.left_hessian - (node.hessian - split.left_hessian)
        has_missing |= read_sums(tree.scale, sums, search.layout.n_slots, 0)[1] != 0
    for position in range(1, level.nodes[0] + 1):
        number = level.nodes[position]
        node, split = tree.nodes[number], tree.splits[number]
        # Where the level has no gap, gaps will follow its heavier side.
        split.cut, split.missing_left = chosen.cut, chosen.missing_left if has_missing else lean > 0
        if min(split.left_hessian, node.hessian - split.left_hessian) >= tree.scale.min_hessian:
            score_split(tree.scale, node, split)
            split.gain = max(split.gain, 0.0)
            make_children(frontier, number)


@kernel
def grow_symmetric(frontier: Frontier, level: Level, key: int) -> None:
    """Grow the tree whose root has its sums. It splits no category into sets."""
    batch, candidates = frontier.search.batch, level.candidates
    start_tree(frontier, key)
    for depth in range(frontier.max_depth if len(candidates) else 0):
        fill_jobs(frontier)
        _list_open_nodes(level)
        run_tasks(frontier.team, scan_level, level, len(candidates))
        winner = 0
        for rival in range(1, len(candidates)):
            if beats(candidates[rival].score, candidates[rival].feature, candidates[winner]):
                winner = rival
        if candidates[winner].feature == NONE or is_stopped(frontier.search):
            return
        batch.n_jobs = batch.n_parents = 0
        _split_level(frontier, level, winner, depth)
        if batch.n_parents:
            split_parents(frontier)
