"""Grow a symmetric tree: a level's nodes all make one split, where it has rows on both sides."""

from __future__ import annotations

from hornbeam.backends.cpu.level_scan import Level, scan_level
from hornbeam.backends.cpu.scan import add_up_left
from hornbeam.backends.cpu.search import histogram_of
from hornbeam.core.tree import NONE
from hornbeam.grow.frontier import (
    Frontier,
    fill_jobs,
    leaf_score,
    make_children,
    split_parents,
    start_tree,
)
from hornbeam.jit import kernel
from hornbeam.jit.team import run_tasks


@kernel
def grow_symmetric(frontier: Frontier, level: Level, key: int) -> None:
    search, tree, batch = frontier.search, frontier.search.tree, frontier.search.batch
    scale, n_tiles = tree.scale, len(search.layout.tiles)
    start_tree(frontier, key)
    for depth in range(frontier.max_depth):
        fill_jobs(frontier)
        level.nodes[0] = 0
        for number in range(tree.state.n_nodes):
            node = tree.nodes[number]
            if node.left == NONE and node.may_split and node.slot != NONE:
                level.nodes[0] += 1
                level.nodes[level.nodes[0]] = number
        run_tasks(frontier.team, scan_level, level, n_tiles)
        winner = 0
        for rival in range(1, n_tiles):
            best, other = level.candidates[winner], level.candidates[rival]
            if other.score > best.score or (
                other.score == best.score and other.feature < best.feature
            ):
                winner = rival
        if n_tiles == 0 or level.candidates[winner].feature == NONE:
            return
        start = search.layout.tiles[winner].start + level.candidates[winner].set_start
        batch.n_jobs = batch.n_parents = 0
        for position in range(1, level.nodes[0] + 1):
            number = level.nodes[position]
            tree.splits[number] = level.candidates[winner]
            node, split = tree.nodes[number], tree.splits[number]
            split.set_start, node.depth = NONE, depth
            add_up_left(
                scale, node, histogram_of(search, number)[start:], search.layout.n_slots, split
            )
            gradient, hessian = split.left_gradient, split.left_hessian
            if min(hessian, node.hessian - hessian) >= scale.min_hessian:
                unsplit = leaf_score(scale, node, node.gradient, node.hessian)
                right = leaf_score(scale, node, node.gradient - gradient, node.hessian - hessian)
                split.gain = max(leaf_score(scale, node, gradient, hessian) + right - unsplit, 0.0)
                make_children(frontier, number)
        if batch.n_parents:
            split_parents(frontier)
