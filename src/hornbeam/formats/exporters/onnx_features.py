"""From the user's columns to the matrix of doubles that ONNX's trees read.

A double cannot hold every int64, so integers and instants enter the matrix as their rank among the
model's thresholds. A category enters as its position plus 1, or 0 if it is unseen. Learned features
are not rounded to float32, because their thresholds allow for that.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.formats.exporters.limits import float_thresholds
from hornbeam.formats.exporters.names import input_names
from hornbeam.formats.exporters.onnx_graph import Graph
from hornbeam.formats.exporters.trees import used_features
from hornbeam.jit import Array


class FeatureMatrix:
    def __init__(self, graph: Graph, model: Model) -> None:
        self.graph, self.schema, self._nodes = graph, (schema := model.schema), model.nodes
        self._cuts: dict[int, Array] = {}
        self.input, self._as_double = cache(self._input), cache(self._double_of)
        used = used_features(model)
        self._learned = schema.learned_among(used)
        self._is_one_input = schema.names is None and not schema.kinds
        if self._is_one_input:
            self.features = [*range(schema.n_columns), *self._learned]
            self.value = graph.add_input("X", np.float64, (schema.n_columns,), "NaN if missing")
            if self._learned:
                self._terms = graph.apply("Transpose", self.value), np.arange(schema.n_columns)
                self.value = graph.apply(
                    "Concat", self.value, self._stack(self._learned, 1), axis=1
                )
            return
        self._names = input_names(schema)
        for column, name in enumerate(self._names):
            if not name:
                raise ValueError("A column's name is empty, which ONNX forbids. Rename it.")
            dtype, meaning = schema.kinds.get(column, FLOATS).onnx_input()
            graph.add_input(name, dtype, (), meaning)
        in_terms = {at for one in self._learned.values() for at in one.terms["feature"].tolist()}
        if in_terms:
            self._terms = self._stack(sorted(in_terms), 0), np.array(sorted(in_terms))
        # Even a model with no splits needs a column, to count the rows.
        self.features = used or [0]
        self.value = self._stack(self.features, 1)

    def thresholds(self, splits: Array) -> Array:
        """In the terms of the matrix."""
        thresholds = float_thresholds(self.schema, splits)
        for feature, cuts in self._cuts.items():
            on_feature = splits["feature"] == feature
            thresholds[on_feature] = np.searchsorted(cuts, splits["threshold"][on_feature])
        return thresholds

    def term_inputs(self, features: Array) -> str:
        """Features × rows, of some features that the terms of linear columns read."""
        stacked, listed = self._terms
        return self.graph.apply("Gather", stacked, np.searchsorted(listed, features))

    def _input(self, feature: int) -> str:
        """A feature as its kind gives it: doubles, int64 keys, or the codes of categories."""
        if learned := self._learned.get(feature):
            return learned.to_onnx(self)
        if self._is_one_input:
            return self.term_inputs(np.array(feature))
        column, part = self.schema.column_and_part(feature)
        kind, subject = self.schema.kinds.get(column, FLOATS), self.schema.describe(column)
        return kind.to_onnx(self.graph, self._names[column], part, subject)

    def _double_of(self, feature: int) -> str:
        graph, nodes, given = self.graph, self._nodes, self.input(feature)
        if self.schema.holds_floats[feature]:
            return given
        if self.schema.category_counts[feature] >= 0:
            return graph.as_double(given)
        self._cuts[feature] = np.unique(nodes["threshold"][nodes["feature"] == feature])
        ranks = graph.as_double(graph.count_below(given, self._cuts[feature]))
        return graph.nan_where_missing(given, ranks)

    def _stack(self, features: Iterable[int], axis: int) -> str:
        each = [self.graph.apply("Unsqueeze", self._as_double(one), [axis]) for one in features]
        return self.graph.apply("Concat", *each, axis=axis)
