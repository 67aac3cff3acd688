"""Convert a grown tree to model nodes: cuts become thresholds, and fixed-point sums floats."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.keys import HIGHEST
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, ModelNodes
from hornbeam.core.routing import CATEGORY_SET, set_size_in_kernel
from hornbeam.core.tree import NONE, Tree
from hornbeam.jit import Bytes, Float64s, Int64s, Struct, clear, copy, kernel


class FinishedTree(Struct):
    width: int
    sizes: Int64s
    """The numbers of nodes and of bytes of category sets."""
    order: Int64s
    nodes: ModelNodes
    values: Float64s
    sets: Bytes

    def take(self, output: int) -> FittedTree:
        n_nodes, n_set_bytes = self.sizes.tolist()
        nodes = self.nodes.data.cast("B")[: n_nodes * MODEL_NODE.itemsize].tobytes()
        values = self.values[: (n_nodes + 1) // 2 * self.width].tobytes()
        return FittedTree(nodes, values, self.sets[:n_set_bytes].tobytes(), output)


def new_finished(tree: Tree, width: int) -> FinishedTree:
    sizes, order = np.zeros(2, np.int64), np.empty(len(tree.nodes), np.int64)
    nodes, values = np.empty(len(tree.nodes), MODEL_NODE), np.empty(len(tree.nodes) * width)
    return FinishedTree(width, sizes, order, nodes, values, np.empty_like(tree.sets))


@kernel
def finish(
    tree: Tree, values: Float64s, bins: Bins, gradient_unit: float, finished: FinishedTree
) -> None:
    """Number the nodes level by level, however they grew. `values` is outputs × nodes."""
    scale, order = tree.scale, finished.order
    per_step = gradient_unit / scale.gradient
    clear(finished.nodes[: tree.state.n_nodes])
    order[0], n_numbered, n_leaves, n_set_bytes = 0, 1, 0, 0
    for position in range(tree.state.n_nodes):
        number, target = order[position], finished.nodes[position]
        node, split = tree.nodes[number], tree.splits[number]
        target.feature, target.left, target.cover = LEAF, n_leaves, node.hessian / scale.hessian
        if node.left == NONE:
            for output in range(finished.width):
                value = values[output * len(tree.nodes) + number]
                finished.values[n_leaves * finished.width + output] = value
            n_leaves += 1
            continue
        target.feature, target.left = split.feature, n_numbered
        target.missing_left = split.missing_left
        target.gain = split.gain / 2 * scale.hessian * per_step * per_step
        order[n_numbered], order[n_numbered + 1] = node.left, node.left + 1
        n_numbered += 2
        binning = bins.features[split.feature]
        if binning.is_category:
            size = set_size_in_kernel(binning.n_codes)
            copy(tree.sets[split.set_start : split.set_start + size], finished.sets[n_set_bytes:])
            target.form, target.threshold = CATEGORY_SET, n_set_bytes
            n_set_bytes += size
        elif split.cut < binning.n_codes - 1:
            target.threshold = bins.edges[binning.first_edge + split.cut - 1]
        else:
            target.threshold = HIGHEST
    finished.sizes[0], finished.sizes[1] = n_numbered, n_set_bytes
