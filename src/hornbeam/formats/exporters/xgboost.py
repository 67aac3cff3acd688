"""XGBoost's JSON format, in which every number is a float32."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core.model import LEAF, Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.formats.exporters.category_sets import with_category_sets
from hornbeam.formats.exporters.interface import Interface
from hornbeam.formats.exporters.limits import check_one_matrix, float_thresholds
from hornbeam.formats.exporters.runtime import Answers, Input, as_matrix, load_runtime
from hornbeam.formats.exporters.trees import Tree, boosting_rounds, categories_on_side, plain_link
from hornbeam.jit import Array

_NO_PARENT = 2**31 - 1
_MAX_LISTED_CATEGORIES = 2**25
_FLOAT32 = np.finfo(np.float32)
_OTHER_FORMATS = "Export to ONNX, LightGBM or SQL, which hold float64"
# Each with the base score that adds nothing to the sum of the trees.
_OBJECTIVES = {
    "identity": ("reg:squarederror", "0"),
    "log": ("count:poisson", "1"),
    "logit": ("binary:logistic", "0.5"),
    "softmax": ("multi:softprob", "0"),
}


def render(model: Model, interface: Interface) -> bytes:
    model = with_category_sets(model, "XGBoost", _MAX_LISTED_CATEGORIES)
    check_one_matrix(model, "XGBoost")
    _check_thresholds(model)
    if interface.offsets:
        model = _for_base_margin(model)
    schema, n_outputs, link = model.schema, model.n_outputs, plain_link(model)[0]
    trees = boosting_rounds(model)
    _check_values(trees)
    objective, base_score = _OBJECTIVES[link]
    if interface.offsets:  # base_margin replaces it, so only a call that lacks one gives NaN.
        base_score = "NaN"
    if link == "logit" and not interface.classes:
        objective = "reg:logistic"
    n_classes, n_targets = (n_outputs, 1) if link == "softmax" else (0, n_outputs)
    is_category = schema.category_counts[: schema.n_columns] >= 0
    forest = {
        "cats": _categories(schema),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, n_outputs)),
        "tree_info": [tree.output for tree in trees],
        "trees": [{"id": number} | _tree(model, tree) for number, tree in enumerate(trees)],
    }
    learner = {
        "attributes": {},
        "feature_names": _names(schema),
        "feature_types": np.where(is_category, "c", "float").tolist() if is_category.any() else [],
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {
            "base_score": base_score,
            "boost_from_average": "0",
            "num_class": str(n_classes),
            "num_feature": str(schema.n_columns),
            "num_target": str(n_targets),
        },
        "objective": {"name": objective} | _objective_parameters(link, n_classes),
    }
    # XGBoost does not decode \u escapes.
    document = {"learner": learner, "version": [3, 1, 0]}
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def run(content: bytes, inputs: dict[str, Input], interface: Interface) -> Answers:
    xgboost, matrix = load_runtime("xgboost"), as_matrix(inputs)
    booster = xgboost.Booster(model_file=bytearray(content))
    margins = [inputs[name].values for name in interface.offsets]
    if interface.classes and len(margins) == 1:
        margins.insert(0, np.zeros(len(matrix)))
    numbers = booster.inplace_predict(
        matrix[:, : booster.num_features()],
        validate_features=False,
        base_margin=np.column_stack(margins) if margins else None,
    )
    return Answers(
        f"xgboost {xgboost.__version__}",
        numbers.reshape(len(matrix), -1),
        tolerance=1e-5,
        caveat=" XGBoost rounds inputs and sums to float32.",
    )


def _for_base_margin(model: Model) -> Model:
    """The logistic objective refuses a base score of NaN, so two classes become a softmax."""
    if model.link == "half-logit":
        raise ValueError(
            "The exponential loss doubles the offset, and XGBoost takes base_margin as it is. "
            "Export to ONNX, LightGBM or SQL."
        )
    if model.link != "logit":
        return model
    return replace(
        model, link="softmax", base=np.append(0.0, model.base), outputs=model.outputs + 1
    )


def _objective_parameters(link: str, n_classes: int) -> dict[str, Any]:
    if link == "softmax":
        return {"softmax_multiclass_param": {"num_class": str(n_classes)}}
    if link == "log":
        return {"poisson_regression_param": {"max_delta_step": "0.7"}}
    return {"reg_loss_param": {"scale_pos_weight": "1"}}


def _names(schema: Schema) -> list[str]:
    """None, so that columns go by position, if XGBoost forbids any."""
    names = list(schema.names or ())
    return names if all(name.isprintable() and not set(name) & set("[]<") for name in names) else []


def _categories(schema: Schema) -> dict[str, Any]:
    """The tables by which XGBoost turns a frame's categories into the model's codes."""
    tables, ends, orders = [], [0], []
    for column in range(schema.n_columns):
        kind = schema.kinds.get(column)
        texts = (
            [category.encode() for category in kind.categories]
            if isinstance(kind, Categories)
            else []
        )
        offsets = np.cumsum([0, *map(len, texts)]).tolist() if texts else []
        tables.append(
            {"offsets": offsets, "values": np.frombuffer(b"".join(texts), np.int8).tolist()}
        )
        ends.append(ends[-1] + len(texts))
        orders += sorted(range(len(texts)), key=texts.__getitem__)
    if not orders:
        tables, ends = [], []
    return {"enc": tables, "feature_segments": ends, "sorted_idx": orders}


def _tree(model: Model, tree: Tree) -> dict[str, Any]:
    nodes, is_leaf = tree.nodes, tree.is_leaf
    conditions = tree.values.copy()
    conditions[~is_leaf] = _next_float32(float_thresholds(model.schema, nodes[~is_leaf]))
    is_category = ~is_leaf & (nodes["form"] != THRESHOLD)
    sets = [categories_on_side(model, node, is_left=False).tolist() for node in nodes[is_category]]
    return {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(model.schema.n_columns),
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
        "parents": _parents(nodes).tolist(),
        "left_children": np.where(is_leaf, -1, nodes["left"]).tolist(),
        "right_children": np.where(is_leaf, -1, nodes["left"] + 1).tolist(),
        "split_indices": np.where(is_leaf, 0, nodes["feature"]).tolist(),
        "split_conditions": _shortest(conditions),
        "split_type": is_category.astype(int).tolist(),
        "default_left": np.where(is_leaf, 0, nodes["missing_left"]).tolist(),
        "base_weights": _shortest(tree.values),
        "loss_changes": _shortest(nodes["gain"].clip(_FLOAT32.min, _FLOAT32.max)),
        "sum_hessian": _shortest(nodes["cover"].clip(0, _FLOAT32.max)),
        "categories": [category for categories in sets for category in categories],
        "categories_nodes": np.flatnonzero(is_category).tolist(),
        "categories_segments": np.cumsum([0, *map(len, sets)])[:-1].tolist(),
        "categories_sizes": list(map(len, sets)),
    }


def _parents(nodes: Array) -> Array:
    parents, splits = np.full(len(nodes), _NO_PARENT), np.flatnonzero(nodes["feature"] != LEAF)
    parents[nodes["left"][splits]] = parents[nodes["left"][splits] + 1] = splits
    return parents


def _shortest(numbers: Array) -> list[float]:
    """Numbers that print with no more digits than float32 needs."""
    return list(map(float, numbers.astype(np.float32).astype(str).tolist()))


def _next_float32(thresholds: Array) -> Array:
    """For a float32 x, `x <= threshold` exactly when x is less than the result."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        return np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.float32(np.inf)))


def _check_values(trees: list[Tree]) -> None:
    largest = max(float(np.abs(tree.values).max()) for tree in trees)
    if largest and not float(_FLOAT32.tiny) <= largest <= float(_FLOAT32.max):
        raise ValueError(
            f"The largest leaf is {largest:g}, outside the range of XGBoost's float32. "
            f"{_OTHER_FORMATS}, or scale the target."
        )


def _check_thresholds(model: Model) -> None:
    """Refuse two thresholds that have training rows between them, but no float32.

    A booster's trees share one set of cuts, so any two count. Other trees take midpoints of the
    rows in a node, which can all but coincide harmlessly, so only two on one path count.
    """
    places = np.flatnonzero((model.nodes["feature"] != LEAF) & (model.nodes["form"] == THRESHOLD))
    splits = model.nodes[places]
    features, exact = splits["feature"], float_thresholds(model.schema, splits)
    rounded, order = _next_float32(exact), np.lexsort((exact, features))
    is_joined = (features[order][1:] == features[order][:-1]) & (
        rounded[order][1:] == rounded[order][:-1]
    )
    groups = np.cumsum(np.append(0, ~is_joined))
    is_collapsed = is_joined & (exact[order][1:] != exact[order][:-1])
    for group in np.unique(groups[1:][is_collapsed]):
        members = order[slice(*np.searchsorted(groups, [group, group + 1]))]
        if model.combination == "sum" or _any_on_one_path(model, places[members]):
            low, high = exact[members[[0, -1]]].tolist()
            raise ValueError(
                f"{model.schema.describe(int(features[members[0]]))} is split at {low!r} and at "
                f"{high!r}, which would collapse into one threshold in XGBoost's float32. "
                f"{_OTHER_FORMATS}, or shift or round the column before fitting."
            )


def _any_on_one_path(model: Model, places: Array) -> bool:
    trees = np.searchsorted(model.roots, places, side="right") - 1
    for tree in np.flatnonzero(np.bincount(trees) > 1).tolist():
        parents = _parents(model.tree_nodes(tree))
        above = in_tree = places[trees == tree] - model.roots[tree]
        while len(above := parents[above[above != _NO_PARENT]]):
            if np.isin(above, in_tree).any():
                return True
    return False
