"""A fitted ensemble: all that prediction, saving and explanation see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.jit import Array, record

LEAF = -1
MODEL_NODE = record(
    threshold=np.int64,  # Keys up to it go left. For a category, where its level set starts.
    feature=np.int32,  # LEAF in a leaf.
    left=np.int32,  # Counted from the tree's root. The right child follows the left.
    cover=np.float64,  # The training rows' sum of weighted Hessians.
    gain=np.float64,
    missing_left=np.uint8,
    is_category=np.uint8,
)
ModelNodes: TypeAlias = Annotated[Array, MODEL_NODE]
Link = Literal["identity", "logit", "half-logit", "softmax"]


class FittedTree(NamedTuple):
    """One tree on its way into a model. Its level sets are counted from its own first."""

    nodes: bytes
    values: bytes
    sets: bytes
    output: int


@dataclass(frozen=True, eq=False)
class Model:
    """A row's *raw prediction* is `base` plus the value of its leaf in each tree, in order."""

    schema: Schema
    link: Link
    base: Array
    needs_offset: bool
    nodes: Array
    values: Array
    """For each node, what it adds to the raw prediction if it is a leaf."""
    sets: Array
    roots: Array
    """Each tree's first node, and then the number of nodes."""
    outputs: Array
    """For each tree, the output that it adds to."""

    @classmethod
    def constant(cls, schema: Schema, link: Link, base: Array, needs_offset: bool) -> Model:
        nodes, sets = np.empty(0, MODEL_NODE), np.empty(0, np.uint8)
        roots, outputs = np.zeros(1, np.int64), np.empty(0, np.int64)
        return cls(schema, link, base, needs_offset, nodes, np.empty(0), sets, roots, outputs)

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @property
    def n_trees(self) -> int:
        return len(self.outputs)

    def extended(self, trees: Sequence[FittedTree]) -> Model:
        def joined(old: Array, parts: list[bytes]) -> Array:
            return np.frombuffer(bytearray().join([old.tobytes(), *parts]), old.dtype)

        nodes = joined(self.nodes, [tree.nodes for tree in trees])
        sizes = np.array([len(tree.nodes) // MODEL_NODE.itemsize for tree in trees], np.int64)
        set_starts = np.cumsum([len(self.sets)] + [len(tree.sets) for tree in trees])[:-1]
        added = nodes[len(self.nodes) :]
        added["threshold"] += np.repeat(set_starts, sizes) * added["is_category"]
        return replace(
            self,
            nodes=nodes,
            values=joined(self.values, [tree.values for tree in trees]),
            sets=joined(self.sets, [tree.sets for tree in trees]),
            roots=np.append(self.roots, len(self.nodes) + np.cumsum(sizes)),
            outputs=np.append(self.outputs, np.array([tree.output for tree in trees], np.int64)),
        )

    def gain_by_column(self) -> Array:
        splits = self.nodes[self.nodes["feature"] != LEAF]
        columns = self.schema.feature_columns[splits["feature"]]
        return np.bincount(columns, splits["gain"], self.schema.n_columns).astype(np.float64)
