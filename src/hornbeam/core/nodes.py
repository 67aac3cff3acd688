"""Reading a model's nodes from Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.core.routing import CATEGORY_SET, set_size
from hornbeam.jit import Array


def nodes_by_depth(nodes: Array) -> list[Array]:
    """The numbers of one tree's nodes at each depth."""
    depths = [np.zeros(1, np.int64)]
    while len(lefts := nodes["left"][depths[-1]][nodes["feature"][depths[-1]] != LEAF]):
        depths.append(np.column_stack([lefts, lefts + 1]).ravel().astype(np.int64))
    return depths


def left_categories(model: Model, node: Any) -> Array:
    """For a categorical split, whether each category goes left."""
    n_codes, start = model.schema.category_counts[node["feature"]] + 1, node["threshold"]
    if node["form"] == CATEGORY_SET:
        bits = np.unpackbits(model.sets[start : start + set_size(n_codes)], bitorder="little")
        return bits[1:n_codes] != 0
    count = int(model.sets[start : start + 2].view("<u2")[0])
    listed = model.sets[start + 2 : start + 2 + 2 * count].view("<u2")
    return np.asarray(np.isin(np.arange(1, n_codes), listed) != bool(node["missing_left"]))
