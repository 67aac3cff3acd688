"""Choose the quickest engine for a batch. They all give the same bits."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.inference.bitmask.bits import BLOCK
from hornbeam.inference.bitmask.top_building import MAX_SPLITS
from hornbeam.inference.traversal.level_order import LevelOrder
from hornbeam.inference.traversal.scan import Scan
from hornbeam.inference.traversal.scan_layout import SLOTS_PER_SEARCH
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS, REGISTER_BITS

# Nanoseconds, as measured with AVX2. A step takes a row down one split.
_PLAIN_STEP, _KEYED_STEP, _DIRECT_STEP, _SEARCHED_STEP, _LEAF_VALUE = 6.5, 2.7, 4.0, 12.0, 0.8
_DENSE_KEY, _SPARSE_KEY, _MASKED_KEY, _MASKED_ABSENCE = 1.2, 0.6, 1.0, 0.1
_COMPACT_NODE, _PLANNED_SPLIT, _PLAN = 14, 250, 1e6
_LEVEL_STEP, _SLOT, _QUICK_LEAF = 1.3, 0.9 if HAS_WIDE_REGISTERS else 0.6, 0.5
_MIN_LAYOUT = 1e6
"""So that a program which predicts little waits for few kernels to compile or load."""
_CALL, _TERM = 120_000, 2
"""The Python of the general path, and one term of a linear feature for a row."""
_IDLE_ROWS = 8
"""Each turn of a walk costs as much as so many more rows."""
_MAX_DENSE_FEATURES = 4096
"""A block holds all of their keys."""


class Engine(IntEnum):
    """The plain walk; compact nodes, on copied keys or on the table itself; and the bitmasks."""

    PLAIN, KEYED_PATHS, DIRECT_PATHS, BLOCKS = range(4)


def is_compact(model: Model) -> bool:
    """Whether the model is small enough for the 32-bit references of compact nodes."""
    return max(len(model.nodes), len(model.values)) < 2**31


def _covered_depth(model: Model) -> float:
    """One tree's mean depth over its training rows. On sparse data, its size understates that."""
    if not model.n_trees:
        return 0.0
    nodes = model.nodes[slice(*model.roots[model.n_trees // 2 :][:2])]
    with np.errstate(all="ignore"):  # Covers may be anything.
        depth = float((nodes["cover"] * (nodes["feature"] != LEAF)).sum() / nodes["cover"][0])
    return depth if depth < len(nodes) else 0.0


class Chooser:
    """Picks engines for a model. A layout is built once it would have saved its cost in time."""

    def __init__(self, model: Model, n_features: int) -> None:
        n_splits = len(model.nodes) / (2 * max(model.n_trees, 1))
        depth = 1.1 * math.log2(1 + n_splits)
        self._depth, self._leaf = max(depth, _covered_depth(model)), _LEAF_VALUE * model.width
        self._n_features = n_features
        splits = min(n_splits / 100, 1.8 * depth) / (2 if HAS_WIDE_REGISTERS else 1)
        self._masked_tree = splits + self._leaf / 4
        self._n_trees, self._width = model.n_trees, model.width
        self._terms = _TERM * sum(len(how.inputs) for how in model.schema.learned)
        walk = (model.n_trees * self._depth + n_features) * _LEVEL_STEP
        self.max_slots = int(walk / _SLOT) if REGISTER_BITS else 0
        """With more, the scan would be slower than a walk."""
        plan = _PLAN + _PLANNED_SPLIT * min(n_splits, MAX_SPLITS) * model.n_trees
        compact = _MIN_LAYOUT + _COMPACT_NODE * len(model.nodes) / 2
        self._unpaid_compact = compact if is_compact(model) else math.inf
        self._unpaid_plan = plan

    def most_quick_rows(self, layout: Scan | LevelOrder | None) -> int:
        """Up to here, the few-rows path is the quickest. Without its layout, an upper bound."""
        _, keyed, _, blocks = self.row_times(self._n_trees, True)
        most = max(int(_CALL / (keyed + self._terms)), 1)
        if layout is None:
            return max(most, BLOCK)
        if isinstance(layout, Scan):
            row = _SLOT * (len(layout.pages) + SLOTS_PER_SEARCH * len(layout.searches))
            row += 0 if len(layout.values) else 2 * _KEYED_STEP * self._n_trees
        elif len(layout.nodes):
            row = _LEVEL_STEP * self._n_trees * layout.depths.mean()
        else:
            return most
        row += (
            self._n_trees * self._width * _QUICK_LEAF + self._n_features * _DENSE_KEY + self._terms
        )
        # Past one block, the general path can use several threads.
        return max(most, min(int((_CALL + BLOCK * blocks) / row), BLOCK))

    def settle(self) -> set[Engine]:
        """From now on, take every layout to have paid for itself. Return those for dense rows."""
        if self._unpaid_compact < math.inf:
            self._unpaid_compact = self._unpaid_plan = -math.inf
        return {self.choose(n_rows, self._n_trees, True)[0] for n_rows in (1, BLOCK)}

    def row_times(self, n_trees: int, is_dense: bool) -> tuple[float, float, float, float]:
        """For each engine, about how many nanoseconds a row takes."""
        n_steps, leaves = n_trees * self._depth, n_trees * self._leaf + 1
        keys = self._n_features * (_DENSE_KEY if is_dense else _SPARSE_KEY)
        masks = self._n_features * (_MASKED_KEY if is_dense else _MASKED_ABSENCE)
        return (
            n_steps * _PLAIN_STEP + keys + leaves,
            n_steps * _KEYED_STEP + keys + leaves,
            n_steps * (_DIRECT_STEP if is_dense else _SEARCHED_STEP) + leaves,
            n_trees * self._masked_tree + masks + 1,
        )

    def choose(self, n_rows: int, n_trees: int, is_dense: bool) -> tuple[Engine, float]:
        """The engine, and about how many nanoseconds it will take on one thread."""
        plain, keyed, direct, blocks = self.row_times(n_trees, is_dense)
        engine = Engine.DIRECT_PATHS if direct < keyed else Engine.KEYED_PATHS
        plain, walks = plain * (n_rows + _IDLE_ROWS), min(keyed, direct) * (n_rows + _IDLE_ROWS)
        blocks *= n_rows + -n_rows % BLOCK  # A block costs the same however few rows it has.
        self._unpaid_compact -= plain - min(walks, blocks)
        if self._unpaid_compact > 0:
            return Engine.PLAIN, plain
        if blocks < walks and not (is_dense and self._n_features > _MAX_DENSE_FEATURES):
            self._unpaid_plan -= walks - blocks
            if self._unpaid_plan <= 0:
                return Engine.BLOCKS, blocks
        return engine, walks
