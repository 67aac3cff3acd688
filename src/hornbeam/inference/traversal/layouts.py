"""Derive the layouts that rows walk down from a model's arrays."""

from __future__ import annotations

import numpy as np

from hornbeam.inference.traversal.compact_nodes import FORK, Forks, write_forks
from hornbeam.inference.traversal.level_order import LADDER_TREES, RUNG, Ladders, write_ladders
from hornbeam.inference.traversal.walk import Trees
from hornbeam.jit import Array, aligned_empty

_LADDER_DEPTH = 12


def make_forks(trees: Trees, names_leaves: bool = False) -> Forks:
    n_trees = len(trees.outputs)
    forks = np.empty((len(trees.nodes) - n_trees) // 2, FORK)
    compact = Forks(trees, forks, np.empty(n_trees, np.int32), len(trees.sets) > 0, names_leaves)
    write_forks(compact, np.empty(np.diff(trees.roots).max(initial=0), np.int32))
    return compact


def make_ladders(compact: Forks, n_codes: Array) -> Ladders:
    """They have no rungs if most of the steps would be idle."""
    roots, n_nodes = compact.trees.roots, len(compact.trees.nodes)
    depths = np.zeros(-(-len(compact.starts) // LADDER_TREES), np.int64)
    if np.diff(roots).max(initial=0) < 2 << _LADDER_DEPTH:
        ladders = Ladders(compact, n_codes, aligned_empty(n_nodes, RUNG), depths)
        write_ladders(ladders)
        if depths.sum() <= _LADDER_DEPTH * len(depths):
            return ladders
    return Ladders(compact, n_codes, np.empty(0, RUNG), depths)
