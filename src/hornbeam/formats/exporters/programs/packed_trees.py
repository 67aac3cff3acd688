"""Trees as one array of 64-bit nodes, which a short loop can follow without a branch.

From its top bits down, a node holds its left child, a *field* and a *slot*. The slot is that of the
row's *operand*: the rank of a feature among its thresholds, shifted to line up with the field. The
field is such that adding the operand carries 1 into the child if the row goes right. A feature has
one slot in which a missing value has the lowest rank, and one in which it has the highest.

A leaf is its own child, has slot 0, whose operand is 0, and has its row of values as its field.
A split on categories has its place in `sets` as its field, and the category's code as its operand.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.core.routing import CATEGORY_LIST, THRESHOLD
from hornbeam.formats.exporters.features import SplitInputs
from hornbeam.jit import Array

MAX_NODES = 2**25


class PackedTrees(NamedTuple):
    ordered: list[int]
    """The features that have thresholds. Number i has the slots 1 + 2i and 2 + 2i."""
    thresholds: Array
    threshold_starts: Array
    categorical: list[int]
    """The others. Their slots follow: one each for sets, and then one each for lists."""
    nodes: Array
    slot_bits: int
    child_shift: int
    roots: Array
    outputs: Array
    values: Array
    """Distinct rows × width. For a median they ascend, and otherwise they include the weights."""
    sets: Array
    """The field of a list is twice its start here, plus 1 if missing values go left."""
    has_lists: bool


def split_features(model: Model) -> tuple[list[int], list[int]]:
    """The ordered and the categorical features that the trees use."""
    if len(model.nodes) > MAX_NODES:
        raise ValueError(_too_large(model))
    used = np.flatnonzero(np.bincount(model.nodes["feature"] - LEAF)[1:])
    is_categorical = model.schema.category_counts[used] >= 0
    return used[~is_categorical].tolist(), used[is_categorical].tolist()


def pack_trees(model: Model, inputs: SplitInputs) -> PackedTrees:
    """`inputs` must already have been asked for every feature of `split_features`."""
    (ordered, categorical), nodes = split_features(model), model.nodes
    trees = np.repeat(np.arange(model.n_trees), np.diff(model.roots))
    is_leaf, missing_left = nodes["feature"] == LEAF, nodes["missing_left"] != 0
    is_ordered, is_list = ~is_leaf & (nodes["form"] == THRESHOLD), nodes["form"] == CATEGORY_LIST
    places = np.searchsorted(ordered, nodes["feature"][is_ordered])
    thresholds, starts, ranks = _ranked(places, inputs.thresholds(nodes[is_ordered]), len(ordered))
    values, value_rows = _distinct_values(model)

    slots = 1 + 2 * len(ordered) + np.searchsorted(categorical, nodes["feature"])
    slots += is_list * len(categorical)
    slots[is_ordered], slots[is_leaf] = 2 + 2 * places - missing_left[is_ordered], 0
    fields = np.where(is_list, 2 * nodes["threshold"] + missing_left, nodes["threshold"])
    fields[is_leaf] = value_rows[(nodes["left"] + model.first_values[trees])[is_leaf]]
    children = np.where(is_leaf, np.arange(len(nodes)), nodes["left"] + model.roots[trees])

    slot_bits, child_shift = int(slots.max(initial=1)).bit_length(), 64 - len(nodes).bit_length()
    most = max(len(values), 2 * len(model.sets), int(np.diff(starts).max(initial=0)))
    if most.bit_length() > (field_bits := min(child_shift - slot_bits, 62)):
        raise ValueError(_too_large(model))
    child_shift = slot_bits + field_bits
    fields[is_ordered] = 2**field_bits - 1 - ranks
    packed = (children << child_shift | fields << slot_bits | slots).view(np.uint64)
    return PackedTrees(
        *(ordered, thresholds, starts, categorical, packed, slot_bits, child_shift),
        *(model.roots[:-1], model.outputs, values, model.sets, bool(is_list.any())),
    )


def _ranked(places: Array, thresholds: Array, n_features: int) -> tuple[Array, Array, Array]:
    """Each feature's distinct thresholds in turn, where they start, and each split's rank."""
    distinct, numbers = np.unique(thresholds, return_inverse=True)
    pairs, numbers = np.unique(places * len(distinct) + numbers, return_inverse=True)
    starts = np.searchsorted(pairs, np.arange(n_features + 1) * len(distinct))
    return distinct[pairs % max(len(distinct), 1)], starts, numbers - starts[places]


def _distinct_values(model: Model) -> tuple[Array, Array]:
    values = model.values if model.combination == "median" else model.weighted_values()
    rows = np.ascontiguousarray(values).reshape(-1, model.width)
    items = rows[:, 0] if model.width == 1 else rows.view(f"V{8 * model.width}")[:, 0]
    _, firsts, numbers = np.unique(items, return_index=True, return_inverse=True)
    return rows[firsts], numbers


def _too_large(model: Model) -> str:
    return (
        f"With {len(model.nodes):,} nodes, this model is too large to export as a program. Use "
        "fewer trees, or limit them with max_leaf_nodes or min_samples_leaf."
    )
