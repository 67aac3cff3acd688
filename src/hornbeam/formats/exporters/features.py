"""A model's features as expressions, which each format then renders."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.column_kind import ColumnContext
from hornbeam.core.expressions import Expression
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.floats import FLOATS
from hornbeam.formats.exporters.limits import float_thresholds
from hornbeam.jit import Array


class FeatureExpressions:
    """Learned features are not rounded to float32, because exported thresholds allow for that."""

    def __init__(self, schema: Schema, format: str, operations: Collection[str]) -> None:
        """A feature that needs other `operations` is refused, in the name of the format."""
        self.schema, self._format, self._operations = schema, format, operations
        self._made: dict[Hashable, Any] = {}
        self._contexts: dict[int, ColumnContext] = {}

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """For work that several features share."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def __getitem__(self, feature: int) -> Expression:
        """A float, a key, or a category's position, which is -1 if it is missing or unseen."""
        found: Expression = self.once(feature, lambda: self._make(int(feature)))
        return found

    def _make(self, feature: int) -> Expression:
        schema = self.schema
        column = int(schema.feature_columns[feature])
        kind: Any = schema.kinds.get(column, FLOATS)
        if feature >= schema.first_learned:
            kind = schema.learned[feature - schema.first_learned]
            found = kind.expression(self)
        else:
            context = self._contexts.setdefault(column, ColumnContext(schema, column))
            found = kind.expression(schema.column_and_part(feature)[1], context)
        named = found and Expression("feature", found.type, (found,), feature)
        if not named or any(part.operation not in self._operations for part in named.own_parts()):
            raise kind.refusal(schema.describe(column), self._format)
        return named


class SplitInputs:
    """The features that trees split on, as floats.

    A double cannot hold every key, so a key becomes its rank among the model's thresholds. A
    category becomes its code: its position plus 1, or 0 if it is missing or unseen.
    """

    def __init__(self, model: Model, features: FeatureExpressions) -> None:
        self._model, self._features = model, features
        self._cuts: dict[int, Array] = {}

    def __getitem__(self, feature: int) -> Expression:
        given, nodes = self._features[feature], self._model.nodes
        if given.type == "float":
            return given
        if given.type == "integer":
            return e.to_float(given + 1)
        cuts = self._cuts[feature] = np.unique(nodes["threshold"][nodes["feature"] == feature])
        return e.where(e.is_missing(given), np.nan, e.to_float(e.count_below(given, cuts)))

    def thresholds(self, splits: Array) -> Array:
        """For splits on features that have been asked for."""
        thresholds = float_thresholds(self._model.schema, splits)
        for feature, cuts in self._cuts.items():
            on_feature = splits["feature"] == feature
            thresholds[on_feature] = np.searchsorted(cuts, splits["threshold"][on_feature])
        return thresholds
