"""Ordered categories are split at thresholds while a tree grows, and by sets in a model.

Prediction, explanation and export therefore need to know only one kind of split on a category.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree
from hornbeam.core.routing import CATEGORY_SET
from hornbeam.core.schema import Schema


def with_category_sets(tree: FittedTree, schema: Schema) -> FittedTree:
    nodes, sets = np.frombuffer(tree.nodes, MODEL_NODE).copy(), bytearray(tree.sets)
    is_ordered = (nodes["feature"] != LEAF) & np.isin(nodes["feature"], schema.ordered_columns)
    for number in np.flatnonzero(is_ordered):
        node = nodes[number]
        positions = np.arange(schema.category_counts[node["feature"]])
        goes_left = np.append(node["missing_left"] != 0, positions <= node["threshold"])
        node["form"], node["threshold"] = CATEGORY_SET, len(sets)
        sets += np.packbits(goes_left, bitorder="little").tobytes()
    return tree._replace(nodes=nodes.tobytes(), sets=bytes(sets))
