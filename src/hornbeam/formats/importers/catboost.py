"""CatBoost's model, as its JSON file holds it."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.core.model import Link, Model
from hornbeam.data.kinds.imported_categories import HASH, Hashes
from hornbeam.formats.importers.assembly import (
    CodedColumn,
    SourceTree,
    assemble,
    coded_column,
    codes_in_use,
)
from hornbeam.formats.importers.catboost_ctrs import Ctrs
from hornbeam.formats.importers.catboost_lost_tables import require_all_tables
from hornbeam.formats.importers.catboost_splits import Split, float_split, one_hot_split
from hornbeam.formats.importers.result import Imported, numbered_classes, unsupported
from hornbeam.formats.thresholds import float32_at_most
from hornbeam.formats.validation import require
from hornbeam.jit import Array

_LOSSES: dict[Link, str] = {
    "identity": "RMSE RMSPE MAE MAPE Quantile MultiQuantile Expectile LogLinQuantile Lq Huber "
    "LogCosh MultiRMSE MultiRMSEWithMissingValues Cox SurvivalAft PairLogit PairLogitPairwise "
    "YetiRank YetiRankPairwise QueryRMSE QuerySoftMax GroupQuantile LambdaMart StochasticFilter "
    "StochasticRank",
    "log": "Poisson Tweedie",
    "logit": "Logloss CrossEntropy Focal",
    "logistic": "MultiClassOneVsAll MultiLogloss MultiCrossEntropy",
    "softmax": "MultiClass",
}
_LINKS = {name: link for link, names in _LOSSES.items() for name in names.split()}
_MULTILABEL = ("MultiLogloss", "MultiCrossEntropy")
_LABEL_TYPES = {"Integer": np.int64, "Float": np.float64, "String": object, "Boolean": bool}


def from_object(source: Any) -> Imported:
    if not hasattr(source, "is_fitted") or not source.is_fitted():
        raise ValueError(f"This {type(source).__name__} is not a fitted CatBoost model.")
    if source.get_text_feature_indices() or source.get_embedding_feature_indices():
        raise unsupported("CatBoost's text and embedding features")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        source.save_model(str(path), format="json")
        return from_document(json.loads(path.read_bytes()))


def from_document(document: dict[str, Any]) -> Imported:
    features, about = document["features_info"], document["model_info"]
    if features.get("text_features") or features.get("embedding_features"):
        raise unsupported("CatBoost's text and embedding features")
    loss = _loss(about)
    described = [*features.get("float_features", ()), *features.get("categorical_features", ())]
    ids = {feature["flat_feature_index"]: feature.get("feature_id", "") for feature in described}
    is_whole = ids.keys() == set(range(len(described)))
    require(is_whole, "some of its columns are gone, as after drop_unused_features")
    if float(about.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise unsupported("a CatBoost model with a probability threshold other than 0.5")
    require_all_tables(document, loss)

    ctrs = Ctrs(document, len(described))
    read_split = partial(_split, features, ctrs)
    if "oblivious_trees" in document:
        trees = [_oblivious_tree(tree, read_split) for tree in document["oblivious_trees"]]
    else:
        trees = [_nested_tree(tree, read_split) for tree in document["trees"]]
    scale, bias = document.get("scale_and_bias", (1, 0))
    for tree in trees:
        tree.values *= float(scale)
    names = [ids[column] for column in range(len(described))]
    is_named = all(names) and names != list(map(str, range(len(names))))
    model = assemble(
        trees,
        len(names),
        names if is_named else None,
        _columns(features, trees, ctrs.known_hashes()),
        _LINKS[loss],
        np.broadcast_to(np.array(bias or 0, np.float64), trees[0].values.shape[1] if trees else 1),
        learned=ctrs.learned(),
    )
    is_classifier = model.link not in ("identity", "log")
    return Imported("CatBoost", model, _classes(about, model, loss) if is_classifier else None)


def _loss(about: dict[str, Any]) -> str:
    """A model from `sum_models` has no parameters, and has a loss only if its parts share one."""
    summed = json.loads(about.get("loss_function", "{}"))
    loss = (summed or about.get("params", {}).get("loss_function", {})).get("type")
    if loss is None:
        raise unsupported("a CatBoost model that records no loss, such as a sum of unlike models")
    if loss not in _LINKS:
        raise unsupported(f"CatBoost's loss {loss!r}")
    return str(loss)


def _classes(about: dict[str, Any], model: Model, loss: str) -> list[Array]:
    described = about.get("class_params", about.get("multiclass_params", {}))
    numbered = numbered_classes(model, loss in _MULTILABEL)
    if loss in _MULTILABEL or not described:
        return numbered
    names, count = described["class_names"], described.get("classes_count", 0)
    if max(len(names), count) > len(numbered[0]):
        raise unsupported("a CatBoost model with classes that its training rows lacked")
    if not names:
        return numbered
    return [np.array(names, _LABEL_TYPES[described.get("class_label_type", "String")])]


def _split(features: dict[str, Any], ctrs: Ctrs, split: dict[str, Any]) -> Split:
    if split["split_type"] == "OnlineCtr":
        return ctrs.split(split)
    if split["split_type"] == "OneHotFeature":
        return one_hot_split(split, features)
    if split["split_type"] != "FloatFeature":
        raise unsupported(f"CatBoost's {split['split_type']!r} splits")
    return float_split(split, features)


def _source_tree(
    splits: list[Split], chosen: Array, left: Array, values: Array, cover: Array
) -> SourceTree:
    """Each node has the split that is `chosen` for it, and its right child follows its left."""
    features, borders, missing_left, categories = zip(*splits, strict=True)
    is_category = np.array([category is not None for category in categories])[chosen]
    return SourceTree(
        left=left,
        right=left + 1,
        feature=np.array(features, np.int64)[chosen],
        threshold=float32_at_most(np.array(borders, np.float32))[chosen],
        missing_left=np.array(missing_left)[chosen],
        values=values,
        cover=cover,
        gain=np.zeros(len(left)),
        listed={
            node: np.array([categories[chosen[node]]])
            for node in np.flatnonzero(is_category).tolist()
        },
        listed_go_left=False,
    )


def _oblivious_tree(tree: dict[str, Any], read_split: Callable[[Any], Split]) -> SourceTree:
    # The last split is the highest bit of a leaf's number, so it is the root's.
    splits = [read_split(split) for split in reversed(tree["splits"] or ())]
    leaves, n_leaves = np.array(tree["leaf_values"], np.float64), 2 ** len(splits)
    require(n_leaves <= len(leaves), "a tree has too few leaves")
    leaves = leaves.reshape(n_leaves, -1)
    weights = np.array(tree.get("leaf_weights", np.zeros(n_leaves)), np.float64)
    widths, numbers = 2 ** np.arange(len(splits) + 1), np.arange(2 * n_leaves - 1)
    return _source_tree(
        [*splits, Split()],
        chosen=np.repeat(np.arange(len(widths)), widths),
        left=np.where(numbers < n_leaves - 1, 2 * numbers + 1, -1),
        values=np.vstack([np.zeros_like(leaves[1:]), leaves]),
        cover=np.concatenate([weights.reshape(width, -1).sum(axis=1) for width in widths]),
    )


def _nested_tree(root: dict[str, Any], read_split: Callable[[Any], Split]) -> SourceTree:
    nodes, left = [root], []
    for node in nodes:  # Grows as it is read.
        left.append(-1 if "value" in node else len(nodes))
        nodes += [] if "value" in node else [node["left"], node["right"]]
    leaves = np.array([node["value"] for node in nodes if "value" in node], np.float64)
    leaves = leaves.reshape(len(leaves), -1)
    values = np.zeros((len(nodes), leaves.shape[1]))
    values[np.array(left) < 0] = leaves
    cover = [float(node.get("weight", 0)) for node in nodes]
    for number in reversed(range(len(nodes))):
        if left[number] >= 0:
            cover[number] = cover[left[number]] + cover[left[number] + 1]
    splits = [Split() if "value" in node else read_split(node["split"]) for node in nodes]
    return _source_tree(splits, np.arange(len(nodes)), np.array(left), values, np.array(cover))


def _columns(
    features: dict[str, Any], trees: list[SourceTree], in_ctrs: dict[int, set[int]]
) -> dict[int, CodedColumn]:
    """The file has the categories' text only if it was saved with the training pool.

    `in_ctrs` has the columns that CTRs read, with hashes that they are known to have had.
    """
    texts = {entry["hash"]: entry["value"] for entry in features.get("cat_features_hash") or ()}
    in_use, columns = codes_in_use(trees), {}
    for feature in features.get("categorical_features", ()):
        column = feature["flat_feature_index"]
        hashes = np.array(sorted({*in_use.get(column, ()), *in_ctrs.get(column, ())}), np.int64)
        categories = [texts[code] for code in hashes.tolist() if code in texts]
        # 0 and 1 may stand for booleans, which only `Hashes` reads as CatBoost does.
        are_digits = categories and set(categories) <= {"0", "1"}
        if len(categories) == len(hashes) and not are_digits and column not in in_ctrs:
            columns[column] = coded_column(categories, hashes)
        else:
            kind = partial(Hashes, parts=(HASH,) if column in in_ctrs else ())
            columns[column] = coded_column(list(map(str, hashes.tolist())), hashes, kind)
    return columns
