"""From trees as another library numbers them to a checked `Model`.

A *code* is the whole number by which the source's splits refer to a category.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from hornbeam.core.building import ModelBuilder
from hornbeam.core.column_kind import MAX_CATEGORIES, Unordered
from hornbeam.core.keys import keys_of_floats
from hornbeam.core.learned import LearnedFeature
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, Link, Model
from hornbeam.core.routing import CATEGORY_SET
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.formats.importers.result import unsupported
from hornbeam.formats.validation import check_model, check_schema, require
from hornbeam.jit import Array

_MAX_SET_BITS = 2**31


@dataclass
class SourceTree:
    """Arrays with an entry for each node. The root is first; the rest may be in any order."""

    left: Array
    """Negative in a leaf."""
    right: Array
    feature: Array
    threshold: Array
    """The largest float64 that goes left."""
    missing_left: Array
    values: Array
    """Nodes × width."""
    cover: Array
    gain: Array
    listed: dict[int, Array] = field(default_factory=dict)
    """For each split on a category, the codes that it names."""
    listed_go_left: bool = True
    output: int = 0
    weight: float = 1.0


class CodedColumn(NamedTuple):
    kind: Unordered
    codes: Array
    """Ascending."""
    positions: Array
    """For each code, the position of its category."""


def coded_column(
    categories: Sequence[str],
    codes: Array | None = None,
    kind: Callable[[tuple[str, ...]], Unordered] = Categories,
) -> CodedColumn:
    """`codes` ascend, and by default count from 0."""
    if len(categories) > MAX_CATEGORIES:
        raise unsupported(
            f"a column with {len(categories):,} categories (the limit is {MAX_CATEGORIES:,})"
        )
    if len(set(categories)) < len(categories):
        raise unsupported("a column in which two categories have the same text, as 1 and '1' do")
    described = kind(tuple(sorted(categories)))
    positions = np.array([described.positions[category] for category in categories], np.int64)
    return CodedColumn(described, np.arange(len(categories)) if codes is None else codes, positions)


def codes_in_use(trees: Sequence[SourceTree]) -> dict[int, Array]:
    """For each column with a split on its categories, the ascending codes that splits name."""
    found = defaultdict(list)
    for tree in trees:
        for node, codes in tree.listed.items():
            found[int(tree.feature[node])].append(codes)
    return {column: np.unique(np.concatenate(lists)) for column, lists in found.items()}


def codes_of_bitset(words: Array) -> Array:
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def whole_numbers(items: Any) -> Array:
    # NumPy would pad a list of texts to the longest, in quadratic memory.
    is_flat = isinstance(items, np.ndarray) or set(map(type, items)) <= {int, bool}
    numbers = np.asarray(items if is_flat else None)
    is_whole = numbers.dtype.kind in "iub" or not numbers.size
    require(is_whole and numbers.ndim == 1, "a list of whole numbers holds something else")
    return numbers.astype(np.int64)


def assemble(
    trees: Sequence[SourceTree],
    n_columns: int,
    names: Sequence[str] | None,
    columns: dict[int, CodedColumn],
    link: Link,
    base: Array,
    absent_is_missing: bool = False,
    underscores_are_spaces: bool = False,
    learned: tuple[LearnedFeature, ...] = (),
    **settings: Any,
) -> Model:
    """`settings` are further fields of `Model`."""
    if not trees:
        raise unsupported("a model without trees")
    kinds: dict[int, Any] = {column: columns[column].kind for column in sorted(columns)}
    named = None if names is None else tuple(names)
    schema = Schema(n_columns, named, kinds, absent_is_missing, learned, underscores_are_spaces)
    check_schema(schema)
    split_on = (int(tree.feature[node]) for tree in trees for node in tree.listed)
    if sum(len(kinds[column].categories) for column in split_on) > _MAX_SET_BITS:
        raise unsupported("a model with so many splits on columns with so many categories")
    width = trees[0].values.shape[1]
    blank = Model(schema, link, np.array(base, np.float64), width, **settings)
    require(blank.base.ndim == 1, "its base score is not a list of numbers")
    builder = ModelBuilder(blank, len(trees), has_impurities=False)
    for number, tree in enumerate(trees):
        builder.add(number, _fitted(tree, columns, width))
    model = builder.build()
    check_model(model)
    return model


def _breadth_first(left: Array, right: Array) -> Array:
    """The nodes that rows can reach, ordered so that siblings are adjacent."""
    is_split, n_nodes = left >= 0, len(left)
    children = np.column_stack([left, right])
    linked = children[is_split].ravel()
    require((linked > 0) & (linked < n_nodes), "a child is the root, or outside its tree")
    require(np.bincount(linked) <= 1, "a node has two parents, or is its own ancestor")
    bounds = np.append(0, 2 * np.cumsum(is_split))
    graph = csr_array((np.ones(len(linked)), linked, bounds), shape=(n_nodes, n_nodes))
    reached = breadth_first_order(graph, 0, return_predecessors=False)
    return np.append(0, children[reached[is_split[reached]]])


def _fitted(tree: SourceTree, columns: dict[int, CodedColumn], width: int) -> FittedTree:
    each = (tree.right, tree.feature, tree.threshold, tree.missing_left, tree.cover, tree.gain)
    n_nodes = len(tree.left)
    is_even = all(part.shape == (n_nodes,) for part in each)
    require(n_nodes and is_even and tree.values.shape == (n_nodes, width), "a tree is incomplete")
    order = _breadth_first(tree.left, tree.right)
    is_split = tree.left[order] >= 0
    splits = order[is_split]
    require((tree.feature[splits] >= 0) & (tree.feature[splits] < 2**31), "a split has no feature")

    nodes = np.zeros(len(order), MODEL_NODE)
    nodes["feature"] = np.where(is_split, tree.feature[order], LEAF)
    nodes["left"] = np.where(is_split, 2 * np.cumsum(is_split), np.cumsum(~is_split)) - 1
    nodes["cover"] = tree.cover[order]
    nodes["gain"][is_split] = tree.gain[splits]
    nodes["missing_left"][is_split] = tree.missing_left[splits] != 0

    is_listed = np.zeros(n_nodes, bool)
    is_listed[list(tree.listed)] = True
    by_threshold = is_split & ~is_listed[order]
    nodes["threshold"][by_threshold] = _keys(tree.threshold[order[by_threshold]])
    sets = bytearray()
    for place in np.flatnonzero(is_split & ~by_threshold).tolist():
        nodes["form"][place], nodes["threshold"][place] = CATEGORY_SET, len(sets)
        sets += _category_set(tree, int(order[place]), columns[int(nodes["feature"][place])])
    values = tree.values[order[~is_split]].astype(np.float64).tobytes()
    return FittedTree(nodes.tobytes(), values, bytes(sets), tree.output, weight=tree.weight)


def _keys(thresholds: Array) -> Array:
    require(~np.isnan(thresholds), "a threshold is not a number")
    return keys_of_floats(thresholds.astype(np.float64))


def _category_set(tree: SourceTree, node: int, column: CodedColumn) -> bytes:
    # A split may name codes that no category has.
    listed = tree.listed[node]
    places = np.searchsorted(column.codes, listed)
    places = places[np.searchsorted(column.codes, listed, side="right") > places]
    goes_left = np.full(1 + len(column.kind.categories), not tree.listed_go_left)
    goes_left[0] = tree.missing_left[node]
    goes_left[1 + column.positions[places]] = tree.listed_go_left
    return np.packbits(goes_left, bitorder="little").tobytes()
