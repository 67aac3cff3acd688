"""Find the splits that are cheaper to walk row by row than to apply to a whole block."""

from __future__ import annotations

import numpy as np

from hornbeam.core.model import LEAF
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.compact_nodes import CompactTrees
from hornbeam.jit import Array
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS

# Cycles with AVX2, for a block: to use a mask, to make one, and to take a row a step. A tree with
# any walks pays once more, and so does each feature, whose keys they need in full.
_USE, _MAKE, _STEP, _WALKS, _KEYS = 5, 28, 17, 3000, 2000
_SAMPLED_SPLITS = 2**15


def rare_splits(compact: CompactTrees) -> Array:
    """For each split, whether to leave it out of its top because few rows reach it.

    This pays in forests, whose trees seldom share a test. Covers affect only the speed, so a file
    with wrong covers still gives right predictions.
    """
    splits, nodes, roots = compact.splits, compact.trees.nodes, compact.trees.roots
    n_splits = np.diff(roots) // 2
    if HAS_WIDE_REGISTERS or n_splits.max(initial=0) * (_USE + _MAKE) <= _WALKS:
        return np.zeros(len(splits), bool)
    sample = splits[:_SAMPLED_SPLITS]
    ranks = np.unique(sample["threshold"], return_inverse=True)[1]
    unshared = len(np.unique(ranks * compact.trees.n_features + sample["place"])) / len(sample)
    trees, covers = np.repeat(np.arange(len(n_splits)), n_splits), nodes["cover"]
    with np.errstate(all="ignore"):
        n_rows = BLOCK * covers[nodes["feature"] != LEAF] / covers[roots[:-1]][trees]
        savings = np.fmax(_USE + _MAKE * unshared - _STEP * np.abs(n_rows), 0)
    gains = np.maximum(np.bincount(trees, savings) - _WALKS, 0)
    is_worth_it = gains.sum() > _KEYS * compact.trees.n_features
    return np.asarray((savings > 0) & (gains > 0)[trees] & is_worth_it)
