"""XGBoost's model, as its JSON and UBJSON files hold it."""

from __future__ import annotations

import json
from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam.core.model import Link
from hornbeam.data.kinds.imported_categories import Codes
from hornbeam.formats.importers import ubjson
from hornbeam.formats.importers.assembly import (
    CodedColumn,
    SourceTree,
    assemble,
    coded_column,
    codes_in_use,
    whole_numbers,
)
from hornbeam.formats.importers.result import Imported, as_wrapped, numbered_classes, unsupported
from hornbeam.formats.thresholds import float32_below
from hornbeam.formats.validation import require
from hornbeam.jit import Array

_OBJECTIVES: dict[Link, str] = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
    "reg:absoluteerror reg:quantileerror reg:expectileerror binary:logitraw "
    "rank:pairwise rank:ndcg rank:map",
    "log": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "logistic": "reg:logistic",
    "logit": "binary:logistic",
    "step": "binary:hinge",
    "softmax": "multi:softprob multi:softmax",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_FIRST_WITH_RAW_LOGITRAW_BASE = (1, 3, 1)
_FIRST_TO_CLIP_BASE = (3, 2)
_FIRST_TO_SORT_QUANTILES = _FIRST_WITH_WHOLE_NAMES = (3, 4)
_LEAST_BASE = np.float32(1e-6)
_UNSIGNED_TYPES = {12: np.uint16, 14: np.uint32}
"""Of whole-number categories, by XGBoost's number for the type. UBJSON holds them as signed."""
_UNLISTED = "other"  # Sorts after every number, as `Codes` needs.


def from_object(source: Any) -> Imported:
    if not hasattr(source, "get_booster"):
        if not hasattr(source, "save_raw"):
            raise unsupported(f"XGBoost's {type(source).__name__}", "Pass a Booster.")
        return _read(ubjson.decode(source.save_raw("ubj")), None)
    role = "classifier" if hasattr(source, "predict_proba") else "regressor"
    wrapper = {"_estimator_type": role, "missing": source.missing}
    return _read(ubjson.decode(source.get_booster().save_raw("ubj")), wrapper)


def from_document(document: dict[str, Any]) -> Imported:
    wrapper = document["learner"].get("attributes", {}).get("scikit_learn")
    return _read(document, None if wrapper is None else json.loads(wrapper))


def _read(document: dict[str, Any], wrapper: dict[str, Any] | None) -> Imported:
    """`wrapper` has the settings of the scikit-learn estimator around the Booster, if any.

    Before XGBoost 2.0 a file kept them all, and now it keeps only the estimator's type.
    """
    learner = document["learner"]
    objective, shape = learner["objective"]["name"], learner["learner_model_param"]
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported(f"XGBoost's {booster['name']!r} booster, which has no trees")
    forest = booster.get("gbtree", booster)["model"]
    n_outputs = max(int(shape["num_class"]), int(shape.get("num_target", 1)), 1)
    version = tuple(document.get("version", ()))
    link = _link(objective, n_outputs, version)
    if version < _FIRST_WITH_WHOLE_NAMES:
        _refuse_cut_names(forest)
    scales = booster.get("weight_drop", forest.get("weight_drop", ()))
    scales = scales if len(scales) else np.ones(len(forest["trees"]))
    parts = zip(forest["trees"], whole_numbers(forest["tree_info"]).tolist(), scales, strict=True)
    trees = [_tree(tree, output, float(scale)) for tree, output, scale in parts]
    n_values = sum(tree.values.size for tree in trees)
    require(not trees or n_outputs <= n_values, "it has more outputs than values")
    if wrapper is not None:  # A bare Booster predicts with all of its rounds.
        trees = trees[: _trees_to_best(forest, wrapper | learner.get("attributes", {}), n_outputs)]

    is_classifier = link in ("logit", "step", "softmax")
    is_multilabel = link in ("logit", "step") and n_outputs > 1
    model = assemble(
        trees,
        int(shape["num_feature"]),
        learner.get("feature_names") or None,
        _columns(forest, trees),
        "logistic" if is_multilabel and link == "logit" else link,
        np.broadcast_to(_base(shape["base_score"], objective, version), n_outputs),
        absent_is_missing=True,
    )
    classes = numbered_classes(model, is_multilabel) if is_classifier else None
    imported = Imported("XGBoost", model, classes)
    return imported if wrapper is None else _as_wrapped(imported, wrapper, objective)


def _as_wrapped(imported: Imported, wrapper: dict[str, Any], objective: str) -> Imported:
    missing = wrapper.get("missing")
    if missing is not None and not np.isnan(missing):
        raise unsupported(
            f"an XGBoost model with missing={missing!r}",
            "Import its get_booster(), and give NaN in place of that value.",
        )
    role = wrapper.get("_estimator_type", wrapper.get("type", ""))
    imported = as_wrapped(imported, "classifier" in role.lower(), objective)
    labels = wrapper.get("classes_")
    if labels is None or imported.classes is None or len(imported.classes) > 1:
        return imported
    return imported._replace(
        classes=[np.array(labels, object if str in map(type, labels) else None)]
    )


def _link(objective: str, n_outputs: int, version: tuple[int, ...]) -> Link:
    if objective not in _LINKS:
        raise unsupported(f"XGBoost's objective {objective!r}")
    if objective == "reg:expectileerror" and n_outputs > 1:
        raise unsupported("XGBoost's reg:expectileerror with several expectiles")
    sorts = (
        objective == "reg:quantileerror" and n_outputs > 1 and version >= _FIRST_TO_SORT_QUANTILES
    )
    return "sorted" if sorts else _LINKS[objective]


def _trees_to_best(forest: dict[str, Any], stopping: dict[str, Any], n_outputs: int) -> int | None:
    if stopping.get("best_iteration") is None:
        return None
    n_rounds = int(stopping["best_iteration"]) + 1
    require(n_rounds > 0, "its best iteration is negative")
    if "iteration_indptr" in forest:
        return int(forest["iteration_indptr"][n_rounds])
    # Before 1.6, only this limit tells how many parallel trees a round has.
    n_parallel = int(forest["gbtree_model_param"].get("num_parallel_tree", 1))
    return int(stopping.get("best_ntree_limit") or n_rounds * n_parallel) * n_outputs


def _base(text: str, objective: str, version: tuple[int, ...]) -> Array:
    """The file holds it as a prediction, which XGBoost turns into a raw score in float32."""
    score, link = np.array(text.strip("[]").split(","), np.float32), _LINKS[objective]
    if objective == "binary:logitraw" and version < _FIRST_WITH_RAW_LOGITRAW_BASE:
        link = "logit"
    if link not in ("logit", "logistic"):
        return np.log(score, dtype=np.float64) if link == "log" else score
    if version >= _FIRST_TO_CLIP_BASE:
        score = score.clip(_LEAST_BASE, 1 - _LEAST_BASE)
    return -np.log(1 / score - 1, dtype=np.float64)


def _tree(tree: dict[str, Any], output: int, scale: float) -> SourceTree:
    left, right = whole_numbers(tree["left_children"]), whole_numbers(tree["right_children"])
    conditions = np.asarray(tree["split_conditions"], np.float32)
    values = _values(tree, conditions, np.where(left < 0, right, 0))
    missing_left = whole_numbers(tree["default_left"]) != 0
    # Pruning leaves the categories of a removed split behind.
    listed = {node: codes for node, codes in _listed(tree).items() if left[node] >= 0}
    # Nothing is below minus infinity, which `<=` can only say with the children exchanged.
    is_turned = (conditions == -np.inf) & (left >= 0)
    is_turned[list(listed)] = False
    return SourceTree(
        left=np.where(is_turned, right, left),
        right=np.where(is_turned, left, right),
        feature=whole_numbers(tree["split_indices"]),
        threshold=np.where(is_turned, np.inf, float32_below(conditions)),
        missing_left=missing_left != is_turned,
        values=values.astype(np.float64) * scale,
        cover=np.asarray(tree.get("sum_hessian", np.zeros(len(left))), np.float32),
        gain=np.asarray(tree.get("loss_changes", np.zeros(len(left))), np.float32),
        listed=listed,
        listed_go_left=False,
        output=output,
    )


def _values(tree: dict[str, Any], conditions: Array, leaf_numbers: Array) -> Array:
    width = int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return conditions[:, None]
    if "leaf_weights" not in tree:
        return np.asarray(tree["base_weights"], np.float32).reshape(-1, width)
    leaves = np.asarray(tree["leaf_weights"], np.float32).reshape(-1, width)
    require(len(leaf_numbers) < 2 * len(leaves), "a tree has too few leaves")
    require(leaf_numbers >= 0, "a leaf has no values")
    return leaves[leaf_numbers]


def _listed(tree: dict[str, Any]) -> dict[int, Array]:
    codes, nodes, starts, sizes = (
        whole_numbers(tree.get(f"categories{part}", ()))
        for part in ("", "_nodes", "_segments", "_sizes")
    )
    is_inside = np.all((sizes >= 0) & (sizes <= len(codes))) and sizes.sum() == len(codes)
    is_packed = np.array_equal(starts, np.cumsum(sizes) - sizes)
    require(is_inside and is_packed and np.all(nodes >= 0), "its categories are miscounted")
    spans = zip(nodes.tolist(), starts.tolist(), sizes.tolist(), strict=True)
    return {node: codes[start : start + size] for node, start, size in spans}


def _columns(forest: dict[str, Any], trees: list[SourceTree]) -> dict[int, CodedColumn]:
    named = enumerate(map(_categories, forest.get("cats", {}).get("enc", ())))
    columns = {column: coded_column(categories) for column, categories in named if categories}
    for column, codes in codes_in_use(trees).items():
        if column not in columns:
            columns[column] = coded_column([*map(str, codes.tolist()), _UNLISTED], codes, Codes)
    return columns


def _refuse_cut_names(forest: dict[str, Any]) -> None:
    """XGBoost 3.2 counts a name's characters but stores its bytes, so the names run together."""
    for encoding in forest.get("cats", {}).get("enc", ()):
        if "offsets" in encoding and np.any(whole_numbers(encoding["values"]) & 0x80):
            raise unsupported(
                "category names beyond ASCII from XGBoost before 3.4, which may store them cut",
                "Train with XGBoost 3.4, or with ASCII names.",
            )


def _categories(encoding: dict[str, Any]) -> list[str]:
    values = whole_numbers(encoding["values"])
    if "offsets" not in encoding:
        values = values.astype(_UNSIGNED_TYPES.get(encoding.get("type", 0), np.int64))
        return list(map(str, values.tolist()))
    text, offsets = values.astype(np.uint8).tobytes(), whole_numbers(encoding["offsets"])
    require(np.all(offsets >= 0) and np.all(np.diff(offsets) >= 0), "its category names overlap")
    if len(offsets) and offsets[-1] != len(text):
        raise unsupported("an XGBoost model whose category names do not fit their recorded lengths")
    spans = pairwise(offsets.tolist())
    return [text[start:stop].decode(errors="backslashreplace") for start, stop in spans]
