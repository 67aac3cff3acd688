"""Check a model from outside before a kernel, which checks no index, may read it."""

from __future__ import annotations

import typing
from typing import Any

import numpy as np

from hornbeam.core.learned import MAX_LEARNED, Linear, Lookup
from hornbeam.core.model import LEAF, Combination, Link, Model
from hornbeam.core.routing import CATEGORY_LIST, THRESHOLD, set_size
from hornbeam.core.schema import (
    CALENDAR_PARTS,
    MAX_CATEGORIES,
    MAX_COLUMNS,
    MAX_LOOKED_UP_CATEGORIES,
    Categories,
    Codes,
    Instants,
    Integers,
    Schema,
    Unordered,
)

MAX_OUTPUTS = 100_000
_MOST_SHARED_SET_BYTES = 2**26
_LARGEST_SUM = 1e30
"""Of a linear feature's terms, which are about 1 in size. It must be a finite float32."""


def require(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise ValueError(fault)


def _are_distinct_texts(items: Any) -> bool:
    are_texts = type(items) is tuple and all(type(item) is str for item in items)
    return are_texts and len(set(items)) == len(items)


def check_schema(schema: Schema) -> None:
    n_columns = schema.n_columns
    require(
        type(n_columns) is int and 0 < n_columns <= MAX_COLUMNS, "it has no columns, or too many"
    )
    require(type(schema.absent_is_missing) is bool, "its rule for sparse entries is wrong")
    if schema.names is not None:
        are_right = _are_distinct_texts(schema.names) and len(schema.names) == n_columns
        require(are_right, "its column names are wrong")
    for column, kind in schema.kinds.items():
        is_right = type(column) is int and 0 <= column < n_columns
        if isinstance(kind, Unordered):
            is_right &= (
                _are_distinct_texts(kind.categories)
                and len(kind.categories) <= MAX_LOOKED_UP_CATEGORIES
            )
            is_right &= len(kind.categories) > 0 or not isinstance(kind, Codes)
        elif isinstance(kind, Instants):
            is_right &= kind.unit in ("ns", "us") and _are_distinct_texts(kind.parts)
            is_right &= set(kind.parts) <= set(CALENDAR_PARTS)
            is_right &= kind.zone is None or type(kind.zone) is str
        elif isinstance(kind, Integers):
            is_right &= type(kind.origin) is int and kind.origin in (0, 2**63)
        require(is_right, f"the description of column {column} is wrong")
    require(type(schema.units) is tuple, "its units are wrong")
    for column, unit in schema.units:
        is_right = type(column) is int and 0 <= column < n_columns and type(unit) is str
        require(is_right, "its units are wrong")
    require(len(schema.learned) <= MAX_LEARNED, "it has too many learned features")
    is_float = np.arange(schema.n_features) < n_columns
    is_float &= schema.holds_floats != 0
    for feature, how in enumerate(schema.learned, schema.first_learned):
        is_float[feature] = isinstance(how, Lookup)
        is_right = (
            _is_lookup(schema, how)
            if isinstance(how, Lookup)
            else _is_linear(how, is_float[:feature])
        )
        require(is_right, f"the description of feature {feature} is wrong")


def _is_lookup(schema: Schema, how: Lookup) -> bool:
    return (
        type(how.what) is str
        and len(how.columns) in (1, 2)
        and all(type(at) is int and type(schema.kinds.get(at)) is Categories for at in how.columns)
        and len(how.values) - 1 == len(how.cells) > 0
        and bool(np.all(how.cells[1:] > how.cells[:-1]) and np.isfinite(how.values).all())
        and 0 <= how.cells[0] <= how.cells[-1] < np.prod(schema.category_counts[how.inputs] + 1)
    )


def _is_linear(how: Linear, may_be_read: Any) -> bool:
    terms, read = how.terms, how.inputs
    with np.errstate(all="ignore"):
        reach, size = (
            ((terms["high"] - terms["low"]) * np.abs(terms["weight"])).sum(),
            how.sizes.sum(),
        )
    return bool(
        np.all((read >= 0) & (read < len(may_be_read)))
        and may_be_read[read].all()
        and np.all((terms["low"] <= terms["centre"]) & (terms["centre"] <= terms["high"]))
        and reach < _LARGEST_SUM
        and 1 / _LARGEST_SUM < size < _LARGEST_SUM
    )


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
    require(nodes["missing_left"] <= 1, "a split has no side for gaps")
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
    splits, own_roots = nodes.take(places), np.repeat(roots[:-1], sizes)[places]
    features = splits["feature"]
    require((features >= 0) & (features < model.schema.n_features), "a split has no feature")
    lefts, ends = own_roots + splits["left"], np.repeat(roots[1:], sizes)[places]
    require((lefts > places) & (lefts + 1 < ends), "a child is not after its parent in the tree")
    parents = np.bincount(np.concatenate([roots[:-1], lefts, lefts + 1]), minlength=len(nodes))
    require(parents == 1, "a node has no parent, or two")

    _check_levels(model, splits)


def _check_levels(model: Model, splits: Any) -> None:
    n_levels, forms = model.schema.category_counts[splits["feature"]], splits["form"]
    is_category, sets = n_levels >= 0, model.sets
    require(
        (forms <= CATEGORY_LIST)
        & (n_levels <= MAX_CATEGORIES)
        & ((forms != THRESHOLD) == is_category),
        "a split does not suit its column",
    )
    starts, is_list = splits["threshold"][is_category], forms[is_category] == CATEGORY_LIST
    needed = np.where(is_list, 2, set_size(n_levels[is_category] + 1))
    require((starts >= 0) & (starts <= len(sets) - needed), "a level set is out of range")
    lists = starts[is_list]
    counts = sets[lists] + 256 * sets[lists + 1].astype(np.int64)
    require(lists + 2 + 2 * counts <= len(sets), "a level list is out of range")
    # Engines copy each split's set, so a small file could swell by naming one again and again.
    require(needed.sum() <= len(sets) + _MOST_SHARED_SET_BYTES, "its level sets overlap")
