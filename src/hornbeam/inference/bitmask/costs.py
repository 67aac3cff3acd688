"""Which splits cost less to walk than to put to a whole block."""

from __future__ import annotations

import numpy as np

from hornbeam.core.model import LEAF
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.traversal.compact_nodes import Forks
from hornbeam.jit import Array
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS

# Cycles with AVX2, for a block: to use a mask, to make one, and to take a row a step. A tree with
# any walks pays once more, and so does each feature, whose keys they need in full.
_USE, _MAKE, _STEP, _WALKS, _KEYS = 5, 28, 17, 3000, 2000
_SAMPLED_FORKS = 2**15


def rare_forks(compact: Forks) -> Array:
    """For each fork, whether to leave it out of its crown because few rows come to it.

    This pays in forests, whose trees seldom share a test. Covers only guide the choice, so they
    may be anything.
    """
    forks, nodes, roots = compact.forks, compact.trees.nodes, compact.trees.roots
    n_forks = np.diff(roots) // 2
    if HAS_WIDE_REGISTERS or n_forks.max(initial=0) * (_USE + _MAKE) <= _WALKS:
        return np.zeros(len(forks), bool)
    sample = forks[:_SAMPLED_FORKS]
    ranks = np.unique(sample["threshold"], return_inverse=True)[1]
    unshared = len(np.unique(ranks * compact.trees.n_features + sample["place"])) / len(sample)
    trees, covers = np.repeat(np.arange(len(n_forks)), n_forks), nodes["cover"]
    with np.errstate(all="ignore"):
        n_rows = BLOCK * covers[nodes["feature"] != LEAF] / covers[roots[:-1]][trees]
        savings = np.fmax(_USE + _MAKE * unshared - _STEP * np.abs(n_rows), 0)
    gains = np.maximum(np.bincount(trees, savings) - _WALKS, 0)
    is_worth_it = gains.sum() > _KEYS * compact.trees.n_features
    return np.asarray((savings > 0) & (gains > 0)[trees] & is_worth_it)
