"""One tree as the page draws it: its leaves as boxes, and the points that it was fitted to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hornbeam.core.keys import floats_of_keys
from hornbeam.core.model import LEAF, Model
from hornbeam.jit import Array
from hornbeam.lab.problems import Axis, Problem


@dataclass(frozen=True)
class TreeView:
    title: str
    caption: str
    key: str
    """What the points' sizes or heights mean."""
    boxes: Array
    """Leaves × features × (low, high)."""
    values: Array
    """Leaves × outputs."""
    sizes: Array
    """Each point's area, where 1 is the normal size. A point of size 0 is drawn hollow."""
    residuals: Array | None = None
    """What a booster's tree was fitted to. Its values are then signed, as these are."""
    residual_axis: Axis | None = None
    signs: tuple[int, int] = (0, 1)
    """The classes whose colours stand for negative and positive values."""


def leaves_of(model: Model, tree: int, problem: Problem) -> tuple[Array, Array]:
    """The box and the values of each leaf."""
    nodes = model.nodes[model.roots[tree] : model.roots[tree + 1]]
    thresholds = floats_of_keys(nodes["threshold"])
    boxes = np.empty((len(nodes), len(problem.features), 2))
    boxes[0] = [(axis.low, axis.high) for axis in problem.features]
    is_leaf = nodes["feature"] == LEAF
    for node in np.flatnonzero(~is_leaf):  # A parent comes before its children.
        left, feature = nodes["left"][node], nodes["feature"][node]
        boxes[left : left + 2] = boxes[node]
        boxes[left, feature, 1] = boxes[left + 1, feature, 0] = thresholds[node]
    rows = model.value_rows(np.flatnonzero(is_leaf), tree)
    return boxes[is_leaf], model.values.reshape(-1, model.width)[rows]
