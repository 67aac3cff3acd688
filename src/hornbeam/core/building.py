"""Add trees to a model as they are grown.

A forest can fill much of the memory, and touching new memory costs about as much as growing a tree
in it, so each tree is copied once, to its final place.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core.model import MODEL_NODE, FittedTree, Model, ModelNodes
from hornbeam.core.ordered_splits import with_category_sets
from hornbeam.core.routing import THRESHOLD
from hornbeam.jit import Array, Int64s, kernel

_PARTS = ("nodes", "values", "sets", "impurities", "samples")
_SLACK = 1.25


class _GrowingBytes:
    """Bytes that start as zeros. Pages that are never written take no memory."""

    def __init__(self, start: Array) -> None:
        self.bytes, self.size = start.view(np.uint8), start.nbytes
        self.ends: list[int] = []

    def append(self, content: bytes, size: int, n_to_come: int) -> None:
        if self.size + size > len(self.bytes):
            expected = (self.size + size) / (len(self.ends) + 1) if self.ends else size
            larger = np.zeros(int((self.size + size + expected * n_to_come) * _SLACK), np.uint8)
            larger[: self.size] = self.bytes[: self.size]
            self.bytes = larger
        self.bytes.data[self.size : self.size + len(content)] = content
        self.size += size
        self.ends.append(self.size)


class ModelBuilder:
    def __init__(self, model: Model, n_trees: int, has_impurities: bool) -> None:
        self._model, self._n_trees, self._has_impurities = model, n_trees, has_impurities
        self._stores = {name: _GrowingBytes(getattr(model, name)) for name in _PARTS}
        self._waiting: dict[int, FittedTree] = {}
        self._outputs: list[int] = []
        self._weights: list[float] = []
        self._lock = threading.Lock()

    def add(self, number: int, tree: FittedTree) -> None:
        """Add a tree from any thread and in any order. `number` counts the new trees from 0."""
        with self._lock:
            self._waiting[number] = tree
            while len(self._outputs) in self._waiting:
                self._append(self._waiting.pop(len(self._outputs)))

    def _append(self, tree: FittedTree) -> None:
        if self._model.schema.ordered_columns:
            tree = with_category_sets(tree, self._model.schema)
        n_to_come = self._n_trees - len(self._outputs) - 1
        n_impurity_bytes = 8 * len(tree.nodes) // MODEL_NODE.itemsize * self._has_impurities
        for name, store in self._stores.items():
            content = getattr(tree, name)
            store.append(
                content, n_impurity_bytes if name == "impurities" else len(content), n_to_come
            )
        self._outputs.append(tree.output)
        self._weights.append(tree.weight)

    def build(self) -> Model:
        """Return the model with all its trees. Call this only once."""
        model, stores = self._model, self._stores
        arrays: dict[str, Any] = {
            name: store.bytes[: store.size].view(getattr(model, name).dtype)
            for name, store in stores.items()
        }
        node_ends, value_ends = (
            np.array(stores[name].ends, np.int64) for name in ("nodes", "values")
        )
        roots = np.append(model.roots, node_ends // MODEL_NODE.itemsize)
        if len(arrays["sets"]):
            first_sets = np.array([len(model.sets), *stores["sets"].ends], np.int64)
            _point_to_sets(arrays["nodes"], roots[model.n_trees :], first_sets)
        return replace(
            model,
            roots=roots,
            first_values=np.append(model.first_values, value_ends // (8 * model.width)),
            outputs=np.append(model.outputs, np.array(self._outputs, np.int64)),
            weights=np.append(model.weights, self._weights),
            **arrays,
        )


@kernel
def _point_to_sets(nodes: ModelNodes, roots: Int64s, first_sets: Int64s) -> None:
    for tree in range(len(roots) - 1):
        for number in range(roots[tree], roots[tree + 1]):
            nodes[number].threshold += first_sets[tree] * (nodes[number].form != THRESHOLD)


def with_trees(model: Model, trees: Sequence[FittedTree]) -> Model:
    builder = ModelBuilder(model, len(trees), has_impurities=model.combination != "sum")
    for number, tree in enumerate(trees):
        builder.add(number, tree)
    return builder.build()
