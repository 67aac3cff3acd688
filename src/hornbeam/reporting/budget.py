"""How many rows each section can afford.

Costs come from the model's size and never from a clock, so the same call gives the same page.
They are in nanoseconds, roughly, on two cores.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.diagnostics.inputs import has_guests

_PREDICT_A_LEVEL, _WALK_A_LEVEL, _A_VALUE, _A_CELL = 0.8, 2.5, 0.5, 2.0
_OUT_OF_CACHE_NODES, _OUT_OF_CACHE = 4_000, 2.5
_MEDIAN_A_TREE, _MEMBER_A_VALUE, _SHAP_A_VISIT, _GUEST_A_MEMBER = 40.0, 15.0, 0.35, 1_000.0


class Budget:
    def __init__(self, model: Any) -> None:
        if has_guests(model):
            self.predicting = self.walking = self.explaining = _GUEST_A_MEMBER * len(model)
            self.by_member = self.walking
            return
        trees, n_columns = model.model_, model.n_features_in_
        sizes = np.diff(trees.roots)
        depths = np.log2(sizes + 1)
        levels = float(np.sum(depths * np.where(sizes > _OUT_OF_CACHE_NODES, _OUT_OF_CACHE, 1)))
        n_values = trees.n_trees * trees.width
        rest = _A_VALUE * n_values + _A_CELL * (min(n_columns, len(trees.nodes)) + trees.n_outputs)
        self.walking = _WALK_A_LEVEL * levels + rest
        self.predicting = _PREDICT_A_LEVEL * levels + rest
        if trees.combination == "median":
            self.predicting = self.walking + _MEDIAN_A_TREE * trees.n_trees
            self.walking = self.predicting * min(trees.n_trees, 100) / 2
        self.by_member = self.walking + _MEMBER_A_VALUE * n_values
        visits = sizes * (np.minimum(depths, n_columns / 2) + 1) * (1 + trees.width / 4)
        self.explaining = _SHAP_A_VISIT * float(visits.sum()) + 20 * n_columns * trees.n_outputs


def affordable(seconds: float, cost: float, fewest: int, most: int = 2**62) -> int:
    """A round number of rows, at `cost` each."""
    count = int(np.clip(seconds * 1e9 / max(cost, 1), fewest, most))
    unit = 10 ** max(len(str(count)) - 2, 0)
    return int(count // unit * unit)


def first_trees(bag: Any, count: int) -> Any:
    """A bag's trees are alike, so its first few are a fair sample of them."""
    trees = bag.model_
    few = replace(
        trees,
        nodes=trees.nodes[: trees.roots[count]],
        values=trees.values[: trees.first_values[count] * trees.width],
        roots=trees.roots[: count + 1],
        first_values=trees.first_values[: count + 1],
        outputs=trees.outputs[:count],
        weights=trees.weights[:count],
    )
    smaller = object.__new__(type(bag))  # Copying would first calibrate its intervals.
    vars(smaller).update(vars(bag), _calibration=None)
    smaller._adopt(few, hasattr(bag, "feature_names_in_"))
    return smaller
