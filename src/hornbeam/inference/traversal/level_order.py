"""Shallow trees laid out so that one row walks down many at once, with no branch to mispredict.

A *ladder* is a run of trees, stored level by level. A leaf leads to itself, so every tree takes as
many steps as the deepest. Each feature has three *probes*: its key as an unsigned number with a gap
lowest, the same with a gap highest, and for a category of few levels the bit of its code.
"""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.core.routing import key_goes_left
from hornbeam.inference.traversal.compact_nodes import Forks
from hornbeam.jit import Array, Int32s, Int64s, Struct, inline, kernel, record
from hornbeam.jit.simd import where

LADDER_TREES, PROBES = 128, 3
_ORDERED, _FEW_LEVELS, _MANY_LEVELS = range(3)
RUNG = record(
    threshold=np.int64,  # For few levels, the bits of those that go right; for many, the node.
    left=np.uint32,  # From the ladder's start. The right child follows.
    probe=np.uint16,  # Probe 0 is always 0: a leaf uses it, and its threshold is its row of values.
    form=np.uint16,
)


class Ladders(Struct):
    compact: Forks
    n_codes: Int64s
    """For each used feature; 0 if it is ordered."""
    rungs: Annotated[Array, RUNG]
    """A ladder starts where its first tree does among the model's nodes."""
    depths: Int64s


@kernel
def write_ladders(ladders: Ladders) -> None:
    compact, trees = ladders.compact, ladders.compact.trees
    for ladder in range(len(ladders.depths)):
        first = ladder * LADDER_TREES
        rungs = ladders.rungs[trees.roots[first] :]
        count = min(LADDER_TREES, len(trees.outputs) - first)
        for tree in range(count):
            rungs[tree].threshold = compact.starts[first + tree]  # A target, until its turn comes.
        number, level_end, depth = 0, count, 0
        while number < count:
            if number == level_end:
                level_end, depth = count, depth + 1
            rung, target = rungs[number], rungs[number].threshold
            rung.threshold, rung.left, rung.probe, rung.form = ~target, number, 0, _ORDERED
            number += 1
            if target < 0:
                continue
            fork = compact.forks[target]
            rung.threshold, rung.left = fork.threshold ^ MISSING, count
            rung.probe = 1 + PROBES * fork.place + fork.shift
            rungs[count].threshold, rungs[count + 1].threshold = fork.left, fork.right
            count += 2
            if ladders.n_codes[fork.place] > 64:
                rung.threshold, rung.form = fork.threshold, _MANY_LEVELS
            elif fork.is_category:
                rung.threshold, rung.form, rung.probe = 0, _FEW_LEVELS, rung.probe + 2
                for code in range(ladders.n_codes[fork.place]):
                    key, node = where(code == 0, MISSING, code - 1), trees.nodes[fork.threshold]
                    rung.threshold |= (1 - key_goes_left(key, node, trees.sets)) << code
        ladders.depths[ladder] = depth


@inline
def write_probes(keys: Int64s, probes: Int64s) -> None:
    probes[0] = 0
    for place in range(len(keys)):
        own, key = probes[1 + PROBES * place :], keys[place]
        own[0], own[1], own[2] = key ^ MISSING, (key ^ MISSING) - 1, 1 << (max(key, -1) + 1 & 63)


@inline
def _descend(ladders: Ladders, rungs: Any, probes: Int64s, places: Int32s, has_sets: bool) -> None:
    trees = ladders.compact.trees
    for tree in range(len(places)):
        rung = rungs[places[tree]]
        probe = probes[rung.probe]
        goes_right = bool(np.uint64(probe) > np.uint64(rung.threshold))
        if has_sets:
            goes_right = where(rung.form == _ORDERED, goes_right, probe & rung.threshold != 0)
            if rung.form == _MANY_LEVELS:
                node = trees.nodes[rung.threshold]
                goes_right = not key_goes_left(probe ^ MISSING, node, trees.sets)
        places[tree] = rung.left + goes_right


@kernel
def descend_ladder(ladders: Ladders, first: int, probes: Int64s, targets: Int32s) -> None:
    """The targets of the leaves that a row reaches in the ladder that starts with tree `first`."""
    rungs = ladders.rungs[ladders.compact.trees.roots[first] :]
    for tree in range(len(targets)):
        targets[tree] = tree
    for _ in range(ladders.depths[first // LADDER_TREES]):
        if ladders.compact.has_categories:
            _descend(ladders, rungs, probes, targets, True)
        else:
            _descend(ladders, rungs, probes, targets, False)
    for tree in range(len(targets)):
        targets[tree] = ~rungs[targets[tree]].threshold
