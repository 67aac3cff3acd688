"""An additive model's terms, and each one as a tree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.building import with_trees
from hornbeam.core.keys import HIGHEST, MISSING
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, Model
from hornbeam.core.routing import CATEGORY_SET, set_size
from hornbeam.core.schema import Schema
from hornbeam.jit import Array

_LEAST_COVER = 1e-9
"""As a fraction of all rows. SHAP divides by the cover, so an empty cell needs some."""


class Axis(NamedTuple):
    variable: int
    keys: Array
    """Ascending: the highest key of each range but the last, or the categories that have a cell."""
    is_categorical: bool

    @property
    def n_cells(self) -> int:
        return len(self.keys) + 2 - self.is_categorical

    @property
    def examples(self) -> Array:
        """A key from each cell."""
        return np.append(self.keys, [MISSING] if self.is_categorical else [HIGHEST, MISSING])

    def cells_of(self, keys: Array) -> Array:
        """A category that has no cell goes with the missing values."""
        cells = np.searchsorted(self.keys, keys)
        has_cell = self.examples[cells] == keys if self.is_categorical else keys != MISSING
        return np.where(has_cell, cells, self.n_cells - 1)


class Term(NamedTuple):
    axes: tuple[Axis, ...]
    values: Array
    """Cells along each axis × outputs. They average 0 over the training rows."""
    errors: Array
    """The values' standard errors."""
    weights: Array
    """The training rows' weight in each cell."""

    @property
    def size(self) -> float:
        """The mean absolute value over the training rows and the outputs."""
        return float((np.abs(self.values).mean(-1) * self.weights).sum() / self.weights.sum())

    def saved(self) -> tuple[Any, ...]:
        return [(axis.variable, axis.keys) for axis in self.axes], *self[1:]

    @classmethod
    def restore(cls, saved: tuple[Any, ...], schema: Schema, n_outputs: int) -> Term:
        listed, *arrays = saved
        counts = schema.category_counts[: schema.first_learned]
        term = cls(tuple(Axis(at, keys, bool(counts[at] >= 0)) for at, keys in listed), *arrays)
        shape = tuple(axis.n_cells for axis in term.axes)
        is_sound = [part.shape for part in arrays] == [(*shape, n_outputs)] * 2 + [shape]
        for variable, keys, is_categorical in term.axes:
            is_sound &= variable >= 0 and (keys.dtype, keys.ndim) == (np.int64, 1)
            is_sound &= not is_categorical or bool(np.all((keys >= 0) & (keys < counts[variable])))
        if not (
            is_sound and len(shape) in (1, 2) and {part.dtype.str for part in arrays} == {"<f8"}
        ):
            raise ValueError("one of its terms is wrong")
        return term


def model_of(like: Model, terms: list[Term]) -> tuple[Model, list[Term]]:
    """A tree for each term, with the schema, link and intercept of `like`.

    The terms come back with the one that varies most first. The schema keeps only the categories
    that have a cell, and the axes are renumbered to match.
    """
    kinds: dict[int, Any] = dict(like.schema.kinds)

    def renumbered(axis: Axis) -> Axis:
        if not axis.is_categorical:
            return axis
        kind: Any = like.schema.kinds[axis.variable]
        kept = tuple(kind.categories[key] for key in axis.keys.tolist())
        kinds[axis.variable] = replace(kind, categories=kept)
        return axis._replace(keys=np.arange(len(kept)))

    terms = [term._replace(axes=tuple(map(renumbered, term.axes))) for term in terms]
    terms.sort(key=lambda term: -term.size)
    # Without kinds, since the builder would take splits on ordered categories for thresholds.
    blank = Model(Schema(1), like.link, like.base, like.n_outputs, needs_offset=like.needs_offset)
    model = with_trees(blank, list(map(_tree_of, terms)))
    return replace(model, schema=replace(like.schema, kinds=kinds)), terms


def _tree_of(term: Term) -> FittedTree:
    """A balanced tree with a leaf for each cell. It splits on one axis, and then the other."""
    first, last = term.axes[0], term.axes[-1]
    row_size = last.n_cells if len(term.axes) == 2 else 1
    lows, middles, highs = _halvings(term.weights.size, row_size)
    is_split, nodes = highs - lows > 1, np.zeros(len(lows), MODEL_NODE)
    nodes["left"] = np.where(is_split, 2 * np.cumsum(is_split) - 1, lows)
    nodes["feature"], sets = LEAF, b""
    along_first = highs - lows > row_size
    for axis, chosen, n_left in (
        (first, along_first, middles // row_size),
        (last, is_split & ~along_first, middles % row_size),
    ):
        nodes["feature"][chosen] = axis.variable
        if not axis.is_categorical:
            nodes["threshold"][chosen] = axis.examples[n_left[chosen] - 1]
        elif chosen.any():
            each_set = _sets_of_first_cells(len(axis.keys))
            nodes["threshold"][chosen] = len(sets) + (n_left[chosen] - 1) * each_set.shape[1]
            nodes["form"][chosen], sets = CATEGORY_SET, sets + each_set.tobytes()

    values = term.values.reshape(term.weights.size, -1)
    covers = term.weights.ravel() + _LEAST_COVER * term.weights.sum()
    totals = np.cumsum(np.column_stack([covers, values * covers[:, None]]), axis=0)
    totals = np.vstack([np.zeros_like(totals[:1]), totals])
    nodes["cover"] = totals[highs, 0] - totals[lows, 0]
    low, middle, high = (totals[ends[is_split]] for ends in (lows, middles, highs))
    left, right = middle - low, high - middle
    gaps = left[:, 1:] / left[:, :1] - right[:, 1:] / right[:, :1]
    nodes["gain"][is_split] = (gaps**2).sum(1) / (1 / left[:, 0] + 1 / right[:, 0])
    return FittedTree(nodes.tobytes(), values.tobytes(), sets)


def _halvings(n_cells: int, row_size: int) -> tuple[Array, Array, Array]:
    """Level by level: each node's first cell, its right child's, and the one after its last."""
    levels, lows, highs = [], np.array([0]), np.array([n_cells])
    while len(lows):
        sizes = highs - lows
        middles = lows + np.where(sizes > row_size, sizes // row_size // 2 * row_size, sizes // 2)
        levels.append(level := np.array([lows, middles, highs]))
        lows, highs = level[:2, sizes > 1].T.ravel(), level[1:, sizes > 1].T.ravel()
    return tuple(np.hstack(levels))


def _sets_of_first_cells(n_categories: int) -> Array:
    """The category set of the first cell, of the first two, and so on."""
    codes = np.arange(n_categories) + 1
    sets = np.zeros((len(codes), set_size(n_categories + 1)), np.uint8)
    sets[np.arange(len(codes)), codes >> 3] = 1 << (codes & 7)
    return np.bitwise_or.accumulate(sets, axis=0)
