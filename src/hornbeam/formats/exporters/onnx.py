"""ONNX, with the TreeEnsemble operator of ai.onnx.ml 5, in doubles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam.core.model import LEAF, MODEL_NODE, Model
from hornbeam.core.nodes import nodes_by_depth
from hornbeam.core.routing import THRESHOLD
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.names import class_targets
from hornbeam.formats.exporters.onnx_features import FeatureMatrix
from hornbeam.formats.exporters.onnx_graph import ML, Graph
from hornbeam.formats.exporters.runtime import Answers, Input, load_runtime
from hornbeam.formats.exporters.trees import (
    Tree,
    categories_apart_from_missing,
    numbered_leaves,
    plain_link,
    scalar_trees,
)
from hornbeam.jit import Array

_AT_MOST, _MEMBER = 0, 6
_TENSORS = ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values")
_MAX_BYTES = 2**31
_VALUES_PER_STEP = 512
"""How many leaf values the runtime holds at once for each row."""
_MAX_BYTES_PER_NODE, _MAX_BYTES_PER_CELL = 24, 14


def render(model: Model, interface: Interface) -> bytes:
    _check_size(model, 0)
    graph = Graph(all_inputs(model, interface))
    matrix = FeatureMatrix(graph, model)
    if model.width > 1:
        sums = _add_vectors(graph, model, matrix)
    else:
        trees = _ensemble(model, matrix, scalar_trees(model), model.n_outputs)
        _check_size(model, len(trees.get("membership_values", ())))
        sums = graph.apply("TreeEnsemble", matrix.value, domain=ML, **trees)
    raw = graph.apply("Div", graph.apply("Add", sums, model.base), [model.divisor])
    if interface.offsets:
        raw = graph.apply("Add", raw, _offsets(graph, interface.offsets))
    if interface.classes:
        _add_classes(graph, model, raw, interface)
    elif model.n_outputs == 1:
        predictions = graph.apply("Squeeze", _linked(graph, model, raw), [1])
        graph.add_output("prediction", predictions, np.float64, ())
    else:
        graph.add_output("prediction", _linked(graph, model, raw), np.float64, (model.n_outputs,))
    return graph.serialise()


def run(content: bytes, inputs: dict[str, Input], interface: Interface) -> Answers:
    runtime = load_runtime("onnxruntime")
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    tensors = {name: _as_tensor(given) for name, given in inputs.items()}
    if len((first := session.get_inputs()[0]).shape) == 2:
        matrix = np.column_stack(list(tensors.values())[: first.shape[1]])
        tensors = {first.name: matrix} | {name: tensors[name] for name in interface.offsets}
    results = session.run(None, tensors)
    labels, numbers = (results[::2], results[1::2]) if interface.classes else ([], results)
    return Answers(f"onnxruntime {runtime.__version__}", np.column_stack(numbers), labels)


def _as_tensor(given: Input) -> Array:
    if isinstance(given.kind, Categories):
        unseen = "?" + max(given.kind.categories, key=len, default="")
        return np.where(given.is_missing, unseen, given.values)
    return given.values if given.values.dtype.kind in "fO" else given.values.view(np.int64)


def _check_size(model: Model, n_listed: int) -> None:
    n_nodes, n_values = len(model.nodes), len(model.values) * (model.width > 1)
    lookups = [feature for feature in model.schema.learned if isinstance(feature, Lookup)]
    n_cells = sum({lookup.grid: len(lookup.cells) for lookup in lookups}.values())
    n_bytes = n_nodes * _MAX_BYTES_PER_NODE + n_cells * _MAX_BYTES_PER_CELL
    n_bytes += 8 * (n_listed + n_values) + sum(lookup.values.nbytes for lookup in lookups)
    if n_bytes > _MAX_BYTES:
        raise ValueError(
            f"With {n_nodes:,} nodes, {len(model.values):,} leaf values and {n_cells:,} looked-up "
            "categories, the model may not fit in the 2 GB of an ONNX file. Use fewer or smaller "
            "trees, or keep the model with save."
        )


def _offsets(graph: Graph, names: Sequence[str]) -> str:
    """Rows × offsets. A missing one fails the run, since a label cannot be NaN."""
    columns = {}
    for name in dict.fromkeys(names):
        if not graph.has_input(name):
            graph.add_input(name, np.float64, (), "Added to the raw prediction; never missing")
        is_wrong = graph.apply("Or", graph.apply("IsNaN", name), graph.apply("IsInf", name))
        checked = graph.refuse_where(is_wrong, name, f"The offset {name} is missing or infinite")
        columns[name] = graph.apply("Unsqueeze", checked, [1])
    return graph.apply("Concat", *(columns[name] for name in names), axis=1)


def _linked(graph: Graph, model: Model, raw: str) -> str:
    link, factor = plain_link(model)
    if link == "identity":
        return raw
    if link == "sorted":
        return graph.sort_rows(raw, model.n_outputs)
    if link == "logit":  # Runtimes approximate Sigmoid.
        odds_against = graph.apply("Exp", graph.apply("Mul", raw, -factor))
        return graph.apply("Reciprocal", graph.apply("Add", odds_against, 1.0))
    return graph.apply({"log": "Exp", "softmax": "Softmax"}[link], graph.apply("Mul", raw, factor))


def _add_classes(graph: Graph, model: Model, raw: str, interface: Interface) -> None:
    if plain_link(model)[0] == "logit":
        raw = graph.apply("Concat", graph.apply("Neg", raw), raw, axis=1)
    for suffix, labels, places in class_targets(interface.classes):
        scores = graph.apply("Slice", raw, [places.start], [places.stop], [1])
        probabilities = _linked(graph, model, scores)
        if interface.threshold is None:
            best = graph.apply("ArgMax", scores, axis=1, keepdims=0)
        else:
            of_second = graph.apply("Gather", probabilities, 1, axis=1)
            best = graph.as_integer(graph.apply("GreaterOrEqual", of_second, interface.threshold))
        chosen = graph.apply("Gather", labels, best)
        graph.add_output(f"prediction{suffix}", chosen, labels.dtype, ())
        graph.add_output(f"probabilities{suffix}", probabilities, np.float64, (len(labels),))


def _add_vectors(graph: Graph, model: Model, matrix: FeatureMatrix) -> str:
    """ONNX's leaves hold one number. So a few trees at a time give places in a table of vectors."""
    values, size = model.weighted_values(), max(_VALUES_PER_STEP // model.width, 1)
    sums, n_listed = graph.value(0.0), 0
    for first in range(0, model.n_trees, size):
        trees, vectors = [], values[:0]
        for output, number in enumerate(range(model.n_trees)[first : first + size]):
            tree, leaf_vectors = numbered_leaves(model, values, number)
            trees.append(Tree(output, tree.nodes, tree.values + float(len(vectors))))
            vectors = np.concatenate([vectors, leaf_vectors])
        ensemble = _ensemble(model, matrix, trees, len(trees))
        n_listed += len(ensemble.get("membership_values", ()))
        _check_size(model, n_listed)
        places = graph.as_integer(graph.apply("TreeEnsemble", matrix.value, domain=ML, **ensemble))
        reached = graph.apply("Gather", vectors, places)
        sums = graph.apply("Add", sums, graph.apply("ReduceSum", reached, [1], keepdims=0))
    return sums


def _ensemble(
    model: Model, matrix: FeatureMatrix, trees: Iterable[Tree], n_targets: int
) -> dict[str, Any]:
    parts: dict[str, list[Array]] = defaultdict(list)
    n_splits = n_leaves = 0
    for tree in trees:
        attributes = _tree(model, matrix, tree, n_splits, n_leaves)
        n_splits = n_splits + len(attributes["nodes_modes"])
        n_leaves = n_leaves + len(attributes["leaf_weights"])
        for name, array in attributes.items():
            parts[name].append(array)
    arrays = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    return {"n_targets": n_targets} | {
        name: array if name in _TENSORS else array.astype(np.int64).tolist()
        for name, array in arrays.items()
        if len(array)
    }


def _as_stump(tree: Tree, feature: int) -> Tree:
    """A root must be a split, so a lone leaf becomes two alike."""
    nodes = np.zeros(3, MODEL_NODE)
    nodes["feature"], nodes["left"] = (feature, LEAF, LEAF), 1
    return Tree(tree.output, nodes, tree.values[0] * np.array([0, 1, 1]))


def _depth_first(tree: Tree, children: Array) -> Array:
    """Each split's place when its true branch follows it, and then its false one.

    ONNX's reference evaluator reads category sets in this order, and onnxruntime in the splits'.
    """
    is_leaf, places = tree.is_leaf, np.zeros(len(tree.nodes), np.int64)
    n_leaves = tree.totals(is_leaf.astype(np.int64))
    for at_depth in nodes_by_depth(tree.nodes):
        splits = at_depth[~is_leaf[at_depth]]
        if_true, if_false = children[:, splits]
        places[if_true], places[if_false] = places[splits] + 1, places[splits] + n_leaves[if_true]
    return places


def _tree(
    model: Model, matrix: FeatureMatrix, tree: Tree, first_split: int, first_leaf: int
) -> dict[str, Array]:
    if len(tree.nodes) == 1:
        tree = _as_stump(tree, matrix.features[0])
    is_leaf, nodes = tree.is_leaf, tree.nodes
    # An unseen category is in no set, so it fails the test.
    is_swapped = (nodes["form"] != THRESHOLD) & (nodes["missing_left"] != 0)
    children = nodes["left"] + np.array([is_swapped, ~is_swapped])
    places = _depth_first(tree, children)
    numbers = np.where(is_leaf, first_leaf + tree.numbers_by_kind(), first_split + places)
    order = np.flatnonzero(~is_leaf)[np.argsort(places[~is_leaf])]
    splits, (if_true, if_false) = nodes[order], children[:, order]
    is_category, missing_left = splits["form"] != THRESHOLD, splits["missing_left"] != 0
    sets = [
        np.append(categories_apart_from_missing(model, node) + 1, np.nan)
        for node in splits[is_category]
    ]
    return {
        "tree_roots": np.array([first_split]),
        "nodes_featureids": np.searchsorted(matrix.features, splits["feature"]),
        "nodes_modes": np.where(is_category, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": matrix.thresholds(splits),
        "nodes_missing_value_tracks_true": missing_left & ~is_category,
        "nodes_truenodeids": numbers[if_true],
        "nodes_trueleafs": is_leaf[if_true],
        "nodes_falsenodeids": numbers[if_false],
        "nodes_falseleafs": is_leaf[if_false],
        "membership_values": np.concatenate([np.empty(0), *sets]),
        "leaf_targetids": np.full(is_leaf.sum(), tree.output),
        "leaf_weights": tree.values[is_leaf],
    }
