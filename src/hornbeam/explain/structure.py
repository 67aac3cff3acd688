"""One tree's nodes in full, and the paths to its leaves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from hornbeam.core.column_kind import Unordered
from hornbeam.core.keys import HIGHEST, floats_of_keys
from hornbeam.core.model import LEAF, Model
from hornbeam.core.nodes import nodes_by_depth
from hornbeam.core.routing import THRESHOLD
from hornbeam.jit import Array

_UNDEFINED = -2


@dataclass(frozen=True)
class TreeView:
    """A fitted tree in the read-only arrays of scikit-learn's `tree_`, with an entry for each node.

    Attributes
    ----------
    node_count, n_leaves, max_depth, n_features, n_outputs : int
        Its sizes. Features past the last column are parts of columns, such as a date's weekday.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each output, or 1 in regression.
    children_left, children_right : ndarray of int
        The numbers of a node's children, or -1 in a leaf.
    feature, threshold : ndarray
        Rows with `feature <= threshold` go left. Both are -2 in a leaf. The threshold is NaN in a
        split on categories, and for a date it counts nanoseconds or microseconds from 1970.
    missing_go_to_left : ndarray
        1 where missing values go left.
    value : ndarray of shape (node_count, n_outputs, max(n_classes))
        The prediction, or the probability of each class.
    impurity, n_node_samples, weighted_n_node_samples : ndarray
        The impurity, number and total weight of the node's training rows.
    """

    node_count: int
    n_leaves: int
    max_depth: int
    n_features: int
    n_outputs: int
    n_classes: Array
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    missing_go_to_left: Array
    value: Array
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False  # An edit would not change any prediction.


def view_tree(model: Model, n_classes: Array, has_inner_values: bool) -> TreeView:
    nodes, depths = model.nodes, nodes_by_depth(model.nodes)
    is_leaf, cover = nodes["feature"] == LEAF, nodes["cover"]
    values, impurity = model.values.reshape(-1, model.width), model.impurities.copy()
    has_inner_values = has_inner_values and len(values) == len(nodes)
    values = values[np.where(is_leaf, nodes["left"], np.arange(len(nodes)) * has_inner_values)]
    for at_depth in reversed(depths):
        inner = at_depth[~is_leaf[at_depth]]
        left, right = nodes["left"][inner], nodes["left"][inner] + 1
        left_fraction, right_fraction = cover[left] / cover[inner], cover[right] / cover[inner]
        impurity[inner] = left_fraction * impurity[left] + right_fraction * impurity[right]
        impurity[inner] += nodes["gain"][inner] / cover[inner]
        if not has_inner_values:
            values[inner] = (
                left_fraction[:, None] * values[left] + right_fraction[:, None] * values[right]
            )
    value = np.zeros((len(nodes), len(n_classes), n_classes.max()))
    for output, part in enumerate(np.split(values, np.cumsum(n_classes)[:-1], axis=1)):
        value[:, output, : part.shape[1]] = part
    return TreeView(
        node_count=len(nodes),
        n_leaves=int(is_leaf.sum()),
        max_depth=len(depths) - 1,
        n_features=model.schema.n_features,
        n_outputs=len(n_classes),
        n_classes=n_classes,
        children_left=np.where(is_leaf, LEAF, nodes["left"]).astype(np.intp),
        children_right=np.where(is_leaf, LEAF, nodes["left"] + 1).astype(np.intp),
        feature=np.where(is_leaf, _UNDEFINED, nodes["feature"]).astype(np.intp),
        threshold=np.where(is_leaf, _UNDEFINED, _thresholds(model)),
        missing_go_to_left=nodes["missing_left"].copy(),
        value=value,
        impurity=impurity,
        n_node_samples=nodes["n_rows"].astype(np.intp),
        weighted_n_node_samples=cover.copy(),
    )


def _thresholds(model: Model) -> Array:
    keys, features = model.nodes["threshold"], model.nodes["feature"]
    thresholds = np.where(model.nodes["form"] == THRESHOLD, floats_of_keys(keys), np.nan)
    for column, kind in model.schema.kinds.items():
        if not (kind.holds_floats or isinstance(kind, Unordered)):
            on_column = (features == column) & (keys != HIGHEST)
            thresholds[on_column] = keys[on_column] + float(kind.origin)
    return thresholds


def decision_paths(model: Model, leaves: Array) -> Any:
    """Rows × the nodes of all trees, with 1 where a row passes. `leaves` is rows × trees."""
    nodes, roots = model.nodes, model.roots[:-1]
    inner = np.flatnonzero(nodes["feature"] != LEAF)
    lefts = nodes["left"][inner] + np.repeat(roots, np.diff(model.roots))[inner]
    parents = np.full(len(nodes), -1)
    parents[lefts] = parents[lefts + 1] = inner
    # Each path is traced once, however many rows take it.
    ends = (leaves + roots).ravel()
    reached = np.flatnonzero(np.bincount(ends))
    owners, places = [reached], [reached]
    while len(places[-1]):
        above = parents[places[-1]]
        owners.append(owners[-1][above >= 0])
        places.append(above[above >= 0])
    entries = np.concatenate(owners), np.concatenate(places)
    ones = np.ones(len(entries[0]), np.intp)
    paths = scipy.sparse.csr_matrix((ones, entries), shape=(len(nodes), len(nodes)))[ends]
    bounds = np.ascontiguousarray(paths.indptr[:: len(roots)])
    return scipy.sparse.csr_matrix((paths.data, paths.indices, bounds), (len(leaves), len(nodes)))
