"""A model in the form that exporters need: trees with one number in a leaf."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.model import LEAF, MODEL_NODE, Model
from hornbeam.core.nodes import left_categories, nodes_by_depth
from hornbeam.jit import Array


class Tree(NamedTuple):
    output: int
    nodes: Array
    values: Array
    """For each node; 0 in a split."""

    @property
    def is_leaf(self) -> Array:
        return np.asarray(self.nodes["feature"] == LEAF)

    def numbers_by_kind(self) -> Array:
        """Each split's place among the splits, and each leaf's among the leaves."""
        is_leaf = self.is_leaf
        return np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1

    def totals(self, leaf_values: Array) -> Array:
        """For each node, the sum of `leaf_values` over its leaves."""
        totals, is_leaf = leaf_values.copy(), self.is_leaf
        for at_depth in reversed(nodes_by_depth(self.nodes)):
            splits = at_depth[~is_leaf[at_depth]]
            lefts = self.nodes["left"][splits]
            totals[splits] = totals[lefts] + totals[lefts + 1]
        return totals


def scalar_trees(model: Model) -> Iterator[Tree]:
    """A tree with a vector in each leaf comes once for each output."""
    values = model.weighted_values()
    for number, output in enumerate(model.outputs.tolist()):
        nodes = model.tree_nodes(number)
        leaves = np.flatnonzero(nodes["feature"] == LEAF)
        by_node = np.zeros((model.width, len(nodes)))
        by_node[:, leaves] = values[model.value_rows(leaves, number)].T
        for place, node_values in enumerate(by_node):
            yield Tree(output + place, nodes, node_values)


def numbered_leaves(model: Model, weighted_values: Array, number: int) -> tuple[Tree, Array]:
    """A tree whose values number its leaves, and those leaves' vectors."""
    tree = Tree(0, model.tree_nodes(number), np.empty(0))
    vectors = weighted_values[model.value_rows(np.flatnonzero(tree.is_leaf), number)]
    return tree._replace(values=tree.numbers_by_kind()), vectors


def plain_link(model: Model) -> tuple[str, float]:
    """Identity, log, logit, softmax or sorted, and the factor on raw predictions that it needs."""
    if model.link == "samme":  # Its scores also have a shift, which softmax ignores.
        return "softmax", model.n_outputs / (model.n_outputs - 1) ** 2
    alike = {"half-logit": ("logit", 2.0), "logistic": ("logit", 1.0), "shares": ("identity", 1.0)}
    return alike.get(model.link, (model.link, 1.0))


def boosting_rounds(model: Model) -> list[Tree]:
    """A tree for each output in turn. Their plain sum, with no base, goes into `plain_link`."""
    factor = plain_link(model)[1] / model.divisor
    by_output: list[list[Tree]] = [[] for _ in range(model.n_outputs)]
    for tree in scalar_trees(model):
        by_output[tree.output].append(tree)
    leaf = np.zeros(1, MODEL_NODE)
    leaf["feature"], leaf["cover"] = LEAF, 1
    trees = []
    for number, in_round in enumerate(list(zip_longest(*by_output)) or [(None,) * model.n_outputs]):
        for output, found in enumerate(in_round):
            tree = found or Tree(output, leaf, np.zeros(1))
            base = model.base[output] * tree.is_leaf if number == 0 else 0
            trees.append(tree._replace(values=(tree.values + base) * factor))
    return trees


def used_features(model: Model) -> list[int]:
    return [feature for feature in np.unique(model.nodes["feature"]).tolist() if feature != LEAF]


def categories_on_side(model: Model, node: Any, is_left: bool) -> Array:
    """Never empty, which formats forbid: a category that no row has stands in for none."""
    goes_left = left_categories(model, node)
    categories = np.flatnonzero(goes_left == is_left)
    return categories if len(categories) else np.array([len(goes_left)])


def categories_apart_from_missing(model: Model, node: Any) -> Array:
    """The categories that go the other way from missing and unseen values."""
    return categories_on_side(model, node, not node["missing_left"])
