"""LightGBM's text format."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.routing import THRESHOLD
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.formats.exporters.category_sets import with_category_sets
from hornbeam.formats.exporters.interface import Interface, all_inputs
from hornbeam.formats.exporters.limits import check_one_matrix, float_thresholds
from hornbeam.formats.exporters.runtime import Answers, Input, as_matrix, load_runtime
from hornbeam.formats.exporters.trees import (
    Tree,
    boosting_rounds,
    categories_apart_from_missing,
    plain_link,
)
from hornbeam.formats.importers.lightgbm import (
    DEFAULT_LEFT,
    IS_CATEGORICAL,
    NAN_IS_MISSING,
    NEAR_ZERO,
)
from hornbeam.jit import Array

_ROUNDS_TO_FLOAT32_ZERO = 2.0**-150
_MAX_LISTED_CATEGORIES = 2**29
_COUNT_AT_ROOT = 10**6
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def render(model: Model, interface: Interface) -> bytes:
    model = with_category_sets(model, "LightGBM", _MAX_LISTED_CATEGORIES)
    check_one_matrix(model, "LightGBM")
    schema = model.schema
    categories = [kind.categories for kind in schema.kinds.values() if isinstance(kind, Categories)]
    inputs, factor = all_inputs(model, interface), plain_link(model)[1]
    trees = [_tree(model, tree) for tree in boosting_rounds(model)]
    trees += [_offset_tree(inputs.index(name), factor) for name in interface.offsets]
    blocks = [
        "tree\n" + _lines(_header(model, inputs)),
        *(_lines({"Tree": number} | tree) for number, tree in enumerate(trees)),
        "end of trees\n",
        f"pandas_categorical:{json.dumps([_typed(names) for names in categories])}\n",
    ]
    return "\n".join(blocks).encode()


def run(content: bytes, inputs: dict[str, Input], interface: Interface) -> Answers:
    lightgbm, matrix = load_runtime("lightgbm"), as_matrix(inputs)
    numbers = lightgbm.Booster(model_str=content.decode()).predict(matrix)
    return Answers(f"lightgbm {lightgbm.__version__}", numbers.reshape(len(matrix), -1))


def _lines(fields: dict[str, Any]) -> str:
    return "".join(
        f"{name}={' '.join(map(str, np.atleast_1d(value).tolist()))}\n"
        for name, value in fields.items()
    )


def _header(model: Model, inputs: list[str]) -> dict[str, Any]:
    schema, n_outputs, link = model.schema, model.n_outputs, plain_link(model)[0]
    header = {
        "version": "v4",
        "num_class": n_outputs,
        "num_tree_per_iteration": n_outputs,
        "label_index": 0,
        "max_feature_idx": len(inputs) - 1,
    }
    if link == "softmax":
        header["objective"] = f"multiclass num_class:{n_outputs}"
    elif n_outputs == 1:
        objectives = {"identity": "regression", "log": "poisson", "logit": "binary sigmoid:1"}
        header["objective"] = objectives[link]
    elif link != "identity":  # Which needs no objective: without one, the sums come out as such.
        raise ValueError(f"LightGBM has no {link} link for several outputs. Export to ONNX or SQL.")
    counts = schema.category_counts[: schema.n_columns].tolist()
    infos = [
        ":".join(map(str, range(-1, count))) if count >= 0 else "[-inf:inf]"
        for count in counts + [-1] * (len(inputs) - len(counts))
    ]
    return header | {"feature_names": _names(schema, inputs), "feature_infos": " ".join(infos)}


def _names(schema: Schema, inputs: list[str]) -> str:
    """LightGBM goes by position, and itself puts underscores for spaces."""
    names = [re.sub(r'[\s\x00",:\[\]{}]', "_", name) for name in inputs]
    if schema.names is None or len(set(names) - {""}) < len(inputs):
        names = [f"Column_{column}" for column in range(len(inputs))]
    return " ".join(names)


def _typed(categories: tuple[str, ...]) -> list[Any]:
    """pandas matches categories by type too, and a model keeps only their text."""
    if all(map(_WHOLE_NUMBER.fullmatch, categories)) or set(categories) <= {"true", "false"}:
        return [json.loads(category) for category in categories]
    return list(categories)


def _tree(model: Model, tree: Tree) -> dict[str, Any]:
    is_leaf, covers = tree.is_leaf, tree.nodes["cover"]
    splits = tree.nodes[~is_leaf]
    is_category, missing_left = splits["form"] != THRESHOLD, splits["missing_left"] != 0
    thresholds = float_thresholds(model.schema, splits)
    _check_not_near_zero(model.schema, splits, thresholds)
    sets = [_bit_set(categories_apart_from_missing(model, node)) for node in splits[is_category]]
    thresholds[is_category] = np.arange(len(sets))
    # A missing category always goes right.
    is_swapped = is_category & missing_left
    numbers = np.where(is_leaf, ~tree.numbers_by_kind(), tree.numbers_by_kind())
    # LightGBM's SHAP values weigh nodes by whole counts, so these follow the covers.
    counts = tree.totals(np.rint(covers / (covers[0] or 1) * _COUNT_AT_ROOT).clip(1).astype(int))
    fields = {
        "num_leaves": is_leaf.sum(),
        "num_cat": len(sets),
        "split_feature": splits["feature"],
        "split_gain": splits["gain"],
        "threshold": thresholds,
        "decision_type": NAN_IS_MISSING
        + np.where(is_category, IS_CATEGORICAL, DEFAULT_LEFT * missing_left),
        "left_child": numbers[splits["left"] + is_swapped],
        "right_child": numbers[splits["left"] + ~is_swapped],
        "leaf_value": tree.values[is_leaf],
        "leaf_weight": covers[is_leaf],
        "leaf_count": counts[is_leaf],
        "internal_value": (tree.totals(tree.values * counts) / counts)[~is_leaf],
        "internal_weight": covers[~is_leaf],
        "internal_count": counts[~is_leaf],
    }
    if sets:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, sets)])
        fields["cat_threshold"] = np.concatenate(sets)
    return fields | {"is_linear": 0, "shrinkage": 1}


def _offset_tree(column: int, factor: float) -> dict[str, Any]:
    """LightGBM predicts with no offset, but a linear tree of one leaf adds a column to the sum.

    Where the column is missing, it adds the leaf's value instead.
    """
    no_splits = dict.fromkeys(("split_feature", "threshold", "left_child", "right_child"), ())
    return {"num_leaves": 1, "num_cat": 0, "leaf_value": np.nan, **no_splits} | {
        "is_linear": 1,
        "leaf_const": 0,
        "num_features": 1,
        "leaf_features": column,
        "leaf_coeff": factor,
        "shrinkage": 1,
    }


def _bit_set(categories: Array) -> Array:
    bits = np.zeros((categories.max() // 32 + 1) * 32, np.uint8)
    bits[categories] = 1
    return np.packbits(bits, bitorder="little").view("<u4")


def _check_not_near_zero(schema: Schema, splits: Array, thresholds: Array) -> None:
    sizes = np.abs(thresholds)
    # A model imported from a float32 library has its splits at zero on the edge of rounding.
    is_zero = (sizes == 0) | np.isclose(sizes, _ROUNDS_TO_FLOAT32_ZERO, atol=0)
    for feature in splits["feature"][(sizes < NEAR_ZERO) & ~is_zero].tolist():
        raise ValueError(
            f"{schema.describe(feature)} is split within {NEAR_ZERO:g} of zero, where LightGBM "
            "reads every value as zero. Export to ONNX or SQL, or scale the column before fitting."
        )
