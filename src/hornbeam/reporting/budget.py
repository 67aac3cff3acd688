"""How many rows each section can afford.

Costs come from the model's size and never from a clock, so the same call gives the same page.
They are in nanoseconds, roughly, on two cores.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.diagnostics.inputs import has_external_members
from hornbeam.estimators.base import with_model

# A level is one step down a tree. In a large tree most steps miss the processor's cache.
_LARGE_TREE, _HUGE_TREE = 2_000, 20_000
_IN_BULK, _BY_WALK, _BY_SHAP = (0.25, 11.0), (6.0, 45.0), (0.45, 0.55)
"""For each level of a small tree and of a large one; for SHAP, times its nodes and values."""
_A_VALUE, _A_CELL, _A_LEARNED_CELL, _A_NUMPY_VALUE = 0.3, 3.0, 15.0, 15.0
_MEDIAN_A_TREE, _AN_EXTERNAL_MEMBER = 80.0, 1_000.0
CURVE_POINTS = 100


class Budget:
    """The cost of one row, for each kind of work."""

    def __init__(self, model: Any) -> None:
        if has_external_members(model):
            self.in_bulk = self.predicting = _AN_EXTERNAL_MEMBER * len(model)
            self.staging = self.by_member = self.explaining = self.in_bulk
            return
        trees, n_columns = model.model_, model.n_features_in_
        sizes = np.diff(trees.roots)
        levels, is_large = np.log2(sizes + 1), (sizes > _LARGE_TREE).astype(np.intp)

        def descents(costs: tuple[float, float], scale: Any = 1) -> float:
            return float(np.sum(levels * scale * np.take(costs, is_large)))

        n_values, n_read = trees.n_trees * trees.width, len(model.fitted_.predictor.used_features)
        n_learned = trees.schema.n_features - n_columns
        rest = _A_VALUE * n_values + _A_CELL * n_read + _A_LEARNED_CELL * n_learned
        walking, answers = descents(_BY_WALK) + rest, _A_NUMPY_VALUE * (trees.n_outputs + 1)
        cache_misses = np.sqrt(np.maximum(sizes / _HUGE_TREE, 1))
        self.in_bulk = descents(_IN_BULK, cache_misses) + rest + answers
        self.predicting = descents((_IN_BULK[0], _BY_WALK[1])) + rest + answers
        """In a small batch."""
        self.staging = walking + min(trees.n_trees, CURVE_POINTS) * (_A_CELL * n_read + answers)
        """For a learning curve."""
        self.by_member = walking + trees.n_trees * (_A_CELL * n_read / 16 + answers)
        """For the prediction of every member."""
        if trees.combination == "median":
            self.in_bulk = self.predicting = walking + _MEDIAN_A_TREE * trees.n_trees
            self.staging += self.in_bulk * min(trees.n_trees, CURVE_POINTS) / 2
        self.explaining = descents(_BY_SHAP, sizes * (trees.width + is_large)) + answers * n_columns


def affordable(seconds: float, cost: float, fewest: int, most: int = 2**62) -> int:
    """A round number of rows, at `cost` each."""
    count = int(np.clip(seconds * 1e9 / max(cost, 1), fewest, most))
    unit = 10 ** max(len(str(count)) - 2, 0)
    return int(count // unit * unit)


def first_trees(forest: Any, count: int) -> Any:
    """A forest of the first `count` trees, which are a fair sample of all."""
    return with_model(forest, forest.model_.first_trees(count))
