"""Check a model from outside before a kernel, which checks no index, may read it."""

from __future__ import annotations

import typing
from typing import Any

import numpy as np

from hornbeam.core.column_kind import (
    MAX_CATEGORIES,
    are_distinct_texts,
)
from hornbeam.core.learned import MAX_LEARNED
from hornbeam.core.model import LEAF, Combination, Link, Model
from hornbeam.core.routing import CATEGORY_LIST, THRESHOLD, set_size
from hornbeam.core.schema import MAX_COLUMNS, Schema

MAX_OUTPUTS = 100_000
_MAX_SHARED_SET_BYTES = 2**26


def require(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise ValueError(fault)


def check_schema(schema: Schema) -> None:
    n_columns = schema.n_columns
    require(
        type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "it has no columns, or too many"
    )
    require(type(schema.absent_is_missing) is bool, "its rule for sparse entries is wrong")
    if schema.names is not None:
        are_right = are_distinct_texts(schema.names) and len(schema.names) == n_columns
        require(are_right, "its column names are wrong")
    for column, kind in schema.kinds.items():
        is_right = type(column) is int and 0 <= column < n_columns and kind.is_valid()
        require(is_right, f"the description of column {column} is wrong")
    require(type(schema.units) is tuple, "its units are wrong")
    for column, unit in schema.units:
        is_right = type(column) is int and 0 <= column < n_columns and type(unit) is str
        require(is_right, "its units are wrong")
    require(len(schema.learned) <= MAX_LEARNED, "it has too many learned features")
    for number, feature in enumerate(schema.learned, schema.first_learned):
        require(feature.is_valid(schema, number), f"the description of feature {number} is wrong")


def check_outputs(model: Model) -> None:
    count = model.n_outputs
    require(count <= MAX_OUTPUTS, f"it has {count:,} outputs, and the limit is {MAX_OUTPUTS:,}")


def check_model(model: Model) -> None:
    """Raise a ValueError that completes the sentence "The model is damaged: ..."."""
    check_schema(model.schema)
    require(model.link in typing.get_args(Link), f"its link {model.link!r} is unknown")
    nodes, roots, n_outputs, width = model.nodes, model.roots, model.n_outputs, model.width
    require(model.combination in typing.get_args(Combination), "its combination is unknown")
    require(type(width) is int and width in (1, n_outputs) and n_outputs > 0, "it has no outputs")
    check_outputs(model)
    require(type(model.votes) is type(model.needs_offset) is bool, "its settings are wrong")
    is_one = model.link in ("logit", "half-logit") or model.combination == "median"
    is_many = model.link in ("softmax", "samme")
    require(n_outputs == 1 if is_one else n_outputs > is_many, "its outputs are wrong")
    require(len(roots) - 1 == len(model.weights) == model.n_trees > 0, "its trees are miscounted")
    firsts, n_rows = model.first_values, len(model.values) // width
    is_whole = len(firsts) == len(roots) and len(model.values) % width == 0
    require(is_whole and firsts[0] == 0 and firsts[-1] == n_rows, "its values are miscounted")
    require((firsts >= 0) & (firsts <= n_rows), "its values are miscounted")
    require(len(model.impurities) in (0, len(nodes)), "its impurities are miscounted")
    require(len(model.samples) == nodes["n_samples"].sum(), "its samples are miscounted")
    require(np.isfinite(model.weights) & (model.weights > 0), "a tree has no weight")
    require(np.isfinite(model.samples["value"]), "a sample is not finite")
    require(np.isfinite(nodes["cover"]), "a node's cover is not finite")
    for sums in nodes["gain"], model.impurities, model.samples["weight"]:  # They may overflow.
        require(~np.isnan(sums), "a gain, an impurity or a sample's weight is not a number")
    require(nodes["missing_left"] <= 1, "a split has no side for missing values")
    require((roots >= 0) & (roots <= len(nodes)), "a tree lies outside the nodes")
    sizes = np.diff(roots)
    require(roots[0] == 0 and roots[-1] == len(nodes) and np.all(sizes > 0), "its trees overlap")
    require((model.outputs >= 0) & (model.outputs <= n_outputs - width), "a tree has no output")
    require(
        np.isfinite(model.values).all() and np.isfinite(model.base).all(), "a value is not finite"
    )

    has_values = (nodes["left"] >= 0) & (nodes["left"] < np.repeat(np.diff(firsts), sizes))
    require(has_values | (nodes["feature"] != LEAF), "a leaf has no values")
    places = np.flatnonzero(nodes["feature"] != LEAF)
    splits, split_roots = nodes.take(places), np.repeat(roots[:-1], sizes)[places]
    features = splits["feature"]
    require((features >= 0) & (features < model.schema.n_features), "a split has no feature")
    lefts, ends = split_roots + splits["left"], np.repeat(roots[1:], sizes)[places]
    require((lefts > places) & (lefts + 1 < ends), "a child is not after its parent in the tree")
    parents = np.bincount(np.concatenate([roots[:-1], lefts, lefts + 1]), minlength=len(nodes))
    require(parents == 1, "a node has no parent, or two")

    _check_category_splits(model, splits)


def _check_category_splits(model: Model, splits: Any) -> None:
    n_categories, forms = model.schema.category_counts[splits["feature"]], splits["form"]
    is_category, sets = n_categories >= 0, model.sets
    require(
        (forms <= CATEGORY_LIST)
        & (n_categories <= MAX_CATEGORIES)
        & ((forms != THRESHOLD) == is_category),
        "a split does not suit its column",
    )
    starts, is_list = splits["threshold"][is_category], forms[is_category] == CATEGORY_LIST
    needed = np.where(is_list, 2, set_size(n_categories[is_category] + 1))
    require((starts >= 0) & (starts <= len(sets) - needed), "a category set is out of range")
    lists = starts[is_list]
    counts = sets[lists] + 256 * sets[lists + 1].astype(np.int64)
    require(lists + 2 + 2 * counts <= len(sets), "a category list is out of range")
    # Engines copy each split's set, so a small file could swell by naming one again and again.
    require(needed.sum() <= len(sets) + _MAX_SHARED_SET_BYTES, "its category sets overlap")
