"""Trees as flat arrays, for a format that follows them in a loop.

Every split becomes one or more *comparisons* of the form `input > threshold`, on doubles. A set of
categories becomes a binary search among their codes, and a 64-bit integer is compared in two parts.
A *condition* is a distinct pair of an input and a threshold, which many comparisons may share.
A *link* leads to a comparison or, if it is negative, to a leaf.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hornbeam.core.keys import HIGHEST
from hornbeam.core.model import LEAF, Model
from hornbeam.core.nodes import nodes_by_depth
from hornbeam.core.routing import CATEGORY_LIST, CATEGORY_SET, THRESHOLD
from hornbeam.formats.exporters.limits import float_thresholds
from hornbeam.jit import Array

LOW_RANGE = 2**32


class Part(IntEnum):
    """`LOW` is the remainder of an integer by `LOW_RANGE`, with its sign. `HIGH` is the rest."""

    WHOLE, HIGH, LOW = range(3)


class TreeArrays(NamedTuple):
    first_output: int
    inputs: list[tuple[int, Part, bool]]
    """A feature, its part, and whether a missing value is below all thresholds or above them."""
    roots: Array
    """A link for each tree."""
    depths: Array
    """For each tree, the most comparisons on the way to a leaf."""
    children: Array
    """Two links for each comparison: where false leads, then where true does."""
    shift: int
    """A link's lowest `shift` bits are its condition. The rest are its place in `children`."""
    condition_inputs: Array
    thresholds: Array
    values: Array
    """Distinct leaves × outputs. The link -1 leads to the first."""

    @property
    def n_numbers(self) -> int:
        return len(self.children) + 2 * len(self.thresholds) + self.values.size


class _FlatTree(NamedTuple):
    """Its links count the tree's comparisons from 0, and its leaves from -1."""

    root: int
    depth: int
    inputs: Array
    thresholds: Array
    children: Array
    values: Array


def tree_arrays(model: Model, most_numbers: int, format: str) -> list[TreeArrays]:
    """One for all outputs if the leaves hold vectors, and otherwise one for each output."""
    values, n_links = model.weighted_values(), 0
    trees: list[_FlatTree] = []
    while len(trees) < model.n_trees and n_links <= most_numbers:
        trees.append(_flatten(model, values, len(trees)))
        n_links += trees[-1].children.size
    if n_links <= most_numbers:
        arrays = [
            _join([trees[at] for at in np.flatnonzero(model.outputs == output)], output)
            for output in np.unique(model.outputs).tolist()
        ]
        if sum(group.n_numbers for group in arrays) <= most_numbers:
            return arrays
    raise ValueError(
        f"This model's {len(model.nodes):,} nodes need more than the {most_numbers:,} numbers "
        f"that {format} may hold. {_sizes_that_fit(trees, model.n_trees, most_numbers)}"
    )


def _sizes_that_fit(first_trees: list[_FlatTree], n_trees: int, most_numbers: int) -> str:
    """As if no condition or leaf were shared, which can only make them smaller."""
    totals = np.cumsum([2 * tree.children.size + tree.values.size for tree in first_trees])
    numbers_per_leaf = totals[-1] / sum(len(tree.values) for tree in first_trees)
    n_fitting = np.searchsorted(totals, most_numbers, "right")
    n_leaves = int(most_numbers / n_trees / numbers_per_leaf)
    sizes = [f"{n_fitting:,} of these trees"] if n_fitting else []
    sizes += [f"{n_trees:,} with max_leaf_nodes={n_leaves}"] if n_leaves > 1 else []
    return f"What would fit: {', or '.join(sizes) or 'fewer and smaller trees'}."


def _join(trees: list[_FlatTree], first_output: int) -> TreeArrays:
    inputs, input_numbers = np.unique(
        np.concatenate([tree.inputs for tree in trees]), return_inverse=True
    )
    thresholds, threshold_numbers = np.unique(
        np.concatenate([tree.thresholds for tree in trees]), return_inverse=True
    )
    conditions, condition_numbers = np.unique(
        input_numbers * len(thresholds) + threshold_numbers, return_inverse=True
    )
    values, value_numbers = _distinct_rows(np.concatenate([tree.values for tree in trees]))
    shift = len(conditions).bit_length()
    to_comparisons = (2 * np.arange(len(condition_numbers)) << shift) + condition_numbers
    roots, children, first, first_leaf = [], [], 0, 0
    for tree in trees:
        comparisons = to_comparisons[first : (first := first + len(tree.inputs))]
        leaves = value_numbers[first_leaf : (first_leaf := first_leaf + len(tree.values))]
        links = np.concatenate([comparisons, ~leaves[::-1]])  # A negative link counts from the end.
        roots.append(links[tree.root])
        children.append(links[tree.children.ravel()])
    return TreeArrays(
        first_output,
        [(code >> 3, Part(code >> 1 & 3), bool(code & 1)) for code in inputs.tolist()],
        np.array(roots),
        np.array([tree.depth for tree in trees]),
        np.concatenate(children),
        shift,
        conditions // max(len(thresholds), 1),
        thresholds[conditions % max(len(thresholds), 1)],
        values,
    )


def _distinct_rows(rows: Array) -> tuple[Array, Array]:
    """As bytes, which NumPy sorts many times faster than it does along an axis."""
    keys = rows.view(f"V{rows[0].nbytes}" if rows.shape[1] > 1 else np.int64).ravel()
    distinct, numbers = np.unique(keys, return_inverse=True)
    return distinct.view(rows.dtype).reshape(-1, rows.shape[1]), numbers


def _input_codes(splits: Array, part: Part) -> Array:
    return np.asarray(splits["feature"].astype(np.int64) << 3 | part << 1 | splits["missing_left"])


def _flatten(model: Model, weighted_values: Array, number: int) -> _FlatTree:
    nodes = model.tree_nodes(number)
    is_leaf = nodes["feature"] == LEAF
    splits = nodes[~is_leaf]
    is_set = splits["form"] != THRESHOLD
    is_float = model.schema.holds_floats[splits["feature"]] != 0
    is_integer = ~is_set & ~is_float & (splits["threshold"] != HIGHEST)
    cuts, n_cuts = _category_cuts(model, splits[is_set])

    counts = np.where(is_integer, 3, 1)
    counts[is_set] = n_cuts
    starts = np.cumsum(counts) - counts
    links = -np.cumsum(is_leaf)
    links[~is_leaf] = starts + counts // 2
    sides = links[splits["left"][:, None] + [0, 1]]

    inputs = np.repeat(_input_codes(splits, Part.WHOLE), counts)
    thresholds = np.repeat(float_thresholds(model.schema, splits), counts)
    children = np.repeat(sides, counts, axis=0)
    if is_set.any():
        thresholds[np.repeat(is_set, counts)] = cuts
        missing_first = np.where(splits["missing_left"][:, None], sides, sides[:, ::-1])
        _link_searches(children, starts[is_set], n_cuts, missing_first[is_set])
    if is_integer.any():
        # The middle one asks if the high part is above the threshold's, and the first if it is
        # below. Where it is neither, the last compares the low parts.
        first, (high, low) = starts[is_integer], _parts(model, splits[is_integer])
        inputs[first] = inputs[first + 1] = _input_codes(splits[is_integer], Part.HIGH)
        inputs[first + 2] = _input_codes(splits[is_integer], Part.LOW)
        thresholds[first], thresholds[first + 1], thresholds[first + 2] = (
            high - LOW_RANGE,
            high,
            low,
        )
        children[first + 1, 0], children[first, 1] = first, first + 2

    steps = np.zeros(len(nodes), np.int64)
    steps[~is_leaf] = np.where(is_set, np.frexp(counts)[1], counts)
    values = weighted_values[model.value_rows(np.flatnonzero(is_leaf), number)]
    return _FlatTree(links[0], _longest_path(nodes, steps), inputs, thresholds, children, values)


def _longest_path(nodes: Array, steps: Array) -> int:
    for at_depth in reversed(nodes_by_depth(nodes)):
        splits = at_depth[steps[at_depth] > 0]
        lefts = nodes["left"][splits]
        steps[splits] += np.maximum(steps[lefts], steps[lefts + 1])
    return int(steps[0])


def _parts(model: Model, splits: Array) -> tuple[Array, Array]:
    """The high and low parts of integer thresholds, both exact as doubles."""
    keys = splits["threshold"].astype(object)
    for feature in np.unique(splits["feature"]).tolist():
        keys[splits["feature"] == feature] += model.schema.kinds[feature].origin
    low = abs(keys) % LOW_RANGE * np.sign(keys)
    return (keys - low).astype(np.float64), low.astype(np.float64)


def _ranges(lengths: Array) -> tuple[Array, Array]:
    """For ranges laid end to end, each item's range and its place within it."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def _category_cuts(model: Model, splits: Array) -> tuple[Array, Array]:
    """The codes after which each split changes sides, and their count. A missing value is -1."""
    if not len(splits):
        return np.empty(0), np.empty(0, np.int64)
    n_categories, starts = model.schema.category_counts[splits["feature"]], splits["threshold"]

    def words(places: Array) -> Array:
        return np.asarray(model.sets[places] | model.sets[places + 1].astype(np.int64) << 8)

    # Pairs of a split and a category that does not go with the missing values, each as one number.
    stride = int(n_categories.max()) + 2
    owners, codes = _ranges(np.where(splits["form"] == CATEGORY_SET, n_categories, 0))
    goes_left = model.sets[starts[owners] + (codes + 1 >> 3)] >> (codes + 1 & 7) & 1
    in_sets = (owners * stride + codes + 1)[goes_left != splits["missing_left"][owners]]
    lists = np.flatnonzero(splits["form"] == CATEGORY_LIST)
    owners, places = _ranges(words(starts[lists]))
    in_lists = lists[owners] * stride + words(starts[lists][owners] + 2 + 2 * places)
    apart = np.concatenate([in_sets, in_lists])

    owners, codes = np.divmod(np.setxor1d(apart, apart - 1, assume_unique=True), stride)
    is_needed = codes < n_categories[owners]  # No category follows the last.
    owners, codes = owners[is_needed], codes[is_needed]
    counts = np.bincount(owners, minlength=len(splits))
    # A split that sends every category one way still needs a comparison.
    cuts = np.insert(codes - 1.0, np.cumsum(counts)[counts == 0], np.inf)
    return cuts, np.maximum(counts, 1)


def _link_searches(children: Array, starts: Array, counts: Array, sides: Array) -> None:
    """Make a binary search of each split's cuts. The ranges between them take `sides` in turn."""
    owners, low, high = np.arange(len(starts)), np.zeros_like(counts), counts
    while len(owners):
        middle = (low + high) // 2
        slots = 2 * (starts[owners] + middle)
        slots, owners = np.concatenate([slots, slots + 1]), np.tile(owners, 2)
        low, high = np.concatenate([low, middle + 1]), np.concatenate([middle, high])
        is_open = low < high
        further = starts[owners] + (low + high) // 2
        children.flat[slots] = np.where(is_open, further, sides[owners, low % 2])
        owners, low, high = owners[is_open], low[is_open], high[is_open]
