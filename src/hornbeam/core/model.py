"""A fitted ensemble: all that prediction, saving and explanation see."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.jit import Array, record

LEAF = -1
MODEL_NODE = record(
    threshold=np.int64,  # Keys up to it go left. For a category, its start in `sets`.
    feature=np.int32,  # LEAF in a leaf.
    left=np.int32,  # The left child, which the right follows; in a leaf, its row of values.
    cover=np.float64,  # The training rows' weight; in a booster, times their Hessians.
    gain=np.float64,
    missing_left=np.uint8,
    form=np.uint8,  # Of the split: see `routing`.
    n_samples=np.uint8,  # How many of its training targets a leaf keeps, for quantiles.
    n_rows=np.uint32,  # Not counted in a booster.
)
ModelNodes: TypeAlias = Annotated[Array, MODEL_NODE]
SAMPLE = record(value=np.float64, weight=np.float64)
ClassLink = Literal["logit", "half-logit", "softmax", "shares", "samme"]
"""Under "shares", which is what model files call it, the raw outputs are the probabilities."""
RegressionLink = Literal[
    "identity", "log", "logistic", "softplus", "signed-square", "step", "sorted"
]
"""These give a regression prediction for each output. Only imported models use all of them."""
Link = Literal[ClassLink, RegressionLink]
Combination = Literal["sum", "mean", "median"]


class FittedTree(NamedTuple):
    """One tree on its way into a model. Its categorical splits point into this tree's `sets`."""

    nodes: bytes
    values: bytes
    sets: bytes
    output: int = 0
    impurities: bytes = b""
    """Empty if all are 0."""
    samples: bytes = b""
    weight: float = 1.0


def as_votes(probabilities: Array) -> Array:
    """In each row, 1 for the likeliest class and 0 for the rest."""
    return np.asarray(
        probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1]), np.float64
    )


def _empty(dtype: Any) -> Any:
    return field(default_factory=lambda: np.empty(0, dtype))


@dataclass(frozen=True, eq=False)
class Model:
    """A row's *raw prediction* is `base` plus the combination of its leaves, one in each tree."""

    schema: Schema
    link: Link
    base: Array
    width: int = 1
    """The values in a node: 1, or one for each output."""
    combination: Combination = "sum"
    votes: bool = False
    """Whether a leaf gives 1 to its likeliest class, rather than a probability to each."""
    needs_offset: bool = False
    nodes: Array = _empty(MODEL_NODE)
    values: Array = _empty(np.float64)
    """Rows of `width`, flat."""
    sets: Array = _empty(np.uint8)
    roots: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    """Each tree's first node, and then the number of nodes."""
    first_values: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    """The same for rows of values. A node's `left` counts from the first of its tree."""
    outputs: Array = _empty(np.int64)
    """For each tree, the first output that it adds to."""
    weights: Array = _empty(np.float64)
    """For each tree."""
    impurities: Array = _empty(np.float64)
    """Each leaf's, and 0 for other nodes. Empty in a booster."""
    samples: Array = _empty(SAMPLE)
    """The targets that leaves keep, in the order of the nodes."""

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @property
    def n_trees(self) -> int:
        return len(self.outputs)

    @property
    def divisor(self) -> float:
        """What the sum over all trees is divided by."""
        return float(self.weights.sum()) if self.combination == "mean" else 1.0

    def tree_nodes(self, tree: int) -> Array:
        return self.nodes[self.roots[tree] : self.roots[tree + 1]]

    def value_rows(self, leaves: Array, trees: Any = slice(None)) -> Array:
        """The rows of `values` for leaves of the given trees, which lie along the last axis."""
        return np.asarray(
            self.nodes["left"][leaves + self.roots[:-1][trees]] + self.first_values[:-1][trees]
        )

    def first_trees(self, count: int) -> Model:
        """The model of so many trees, which shares this one's memory."""
        n_nodes, n_values = self.roots[count], self.first_values[count] * self.width
        return replace(
            self,
            nodes=self.nodes[:n_nodes],
            values=self.values[:n_values],
            roots=self.roots[: count + 1],
            first_values=self.first_values[: count + 1],
            outputs=self.outputs[:count],
            weights=self.weights[:count],
            impurities=self.impurities[:n_nodes],
            samples=self.samples[: int(self.nodes["n_samples"][:n_nodes].sum())],
        )

    def members(self) -> Iterator[Model]:
        """Each tree as a separate model, which shares this one's memory."""
        sample_ends = np.cumsum(
            np.add.reduceat(self.nodes["n_samples"], self.roots[:-1], dtype=np.int64)
        )
        for tree, (first, last) in enumerate(pairwise([0, *sample_ends])):
            start, stop = self.roots[tree : tree + 2]
            low, high = self.first_values[tree : tree + 2]
            yield replace(
                self,
                combination="mean",
                votes=False,
                link="shares" if self.link == "samme" else self.link,
                nodes=self.nodes[start:stop],
                values=self.values[low * self.width : high * self.width],
                first_values=np.array([0, high - low]),
                roots=np.array([0, stop - start]),
                outputs=self.outputs[tree : tree + 1],
                weights=np.ones(1),
                impurities=self.impurities[start:stop],
                samples=self.samples[first:last],
            )

    def weighted_values(self) -> Array:
        """For each row of values, what a leaf adds to a sum, or to a mean before its division."""
        values = self.values.reshape(-1, self.width)
        if self.votes:
            values = as_votes(values)
        if np.any(self.weights != 1):
            values = values * np.repeat(self.weights, np.diff(self.first_values))[:, None]
        return values

    def gain_by_column(self) -> Array:
        splits = self.nodes[self.nodes["feature"] != LEAF]
        gains = np.bincount(splits["feature"], splits["gain"], self.schema.n_features)
        return self.schema.by_column(gains)
