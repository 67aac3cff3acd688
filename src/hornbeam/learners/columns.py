"""The options that name columns, and what they mean for a schema's features."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from hornbeam.core.dataset import WIDE_ABOVE
from hornbeam.core.schema import Schema
from hornbeam.data.inference import infer_schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.table import Table
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.trees.histogram.constraints import FeatureRules

_FEWEST_INDEPENDENT_DRAWS = 8
"""With fewer expected, a node would too often draw no feature at all."""


@dataclass(frozen=True)
class ColumnConfig:
    """The columns that are categorical, constrained or free text, by position."""

    categorical: tuple[int, ...] = ()
    monotone: dict[int, int] = field(default_factory=dict)
    """The sign of each constrained column."""
    interactions: str | tuple[tuple[int, ...], ...] | None = None
    """The groups of columns that may meet on a path, or "pairwise" or "no_interactions"."""
    free_text: tuple[int, ...] | None = ()
    """None if the fit is to find them."""
    orders: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """Of constrained columns, the categories from the lowest up, where the user listed them."""

    def among(self, columns: Array) -> ColumnConfig:
        """The same options for a table that has only these columns."""

        def positions(given: Iterable[int]) -> tuple[int, ...]:
            return tuple(np.flatnonzero(np.isin(columns, list(given))).tolist())

        groups = self.interactions
        return ColumnConfig(
            positions(self.categorical),
            {at: self.monotone[columns[at]] for at in positions(self.monotone)},
            tuple(map(positions, groups)) if isinstance(groups, tuple) else groups,
            self.free_text and positions(self.free_text),
            {at: self.orders[columns[at]] for at in positions(self.orders)},
        )

    def infer_schema(self, table: Table, counted: Array | None, has_statistics: bool) -> Schema:
        as_text = {*self.categorical, *(self.free_text or ()), *self.orders}
        orders = {column: self.orders.get(column, ()) for column in self.monotone}
        # A date's weekday or month would undo a constraint on the date.
        return infer_schema(table, counted, as_text, self.monotone, has_statistics, orders)

    def feature_signs(self, schema: Schema) -> Array:
        signs = np.zeros(schema.n_features)
        for column, sign in self.monotone.items():
            listed = self.orders.get(column)
            if listed and listed != getattr(schema.kinds.get(column), "categories", None):
                raise ValueError(
                    f"{schema.describe(column)} has another order in monotonic_cst than it had, "
                    "and a warm start must keep it. Set warm_start=False."
                )
            has_order = column in schema.ordered_columns and column not in (self.free_text or ())
            if isinstance(schema.kinds.get(column), Categories) and not has_order:
                raise ValueError(
                    f"{schema.describe(column)} holds categories, which have no order, so "
                    "monotonic_cst cannot apply to it. In place of its sign, list its categories "
                    "from the lowest prediction to the highest, or pass a frame that orders them."
                )
            signs[column] = sign
        return signs

    def feature_rules(
        self,
        max_features: float | str | None,
        per_tree: float | str | None,
        schema: Schema,
        is_sparse: bool,
    ) -> FeatureRules:
        from hornbeam.trees.histogram.constraints import FeatureRules  # Predicting needs none.

        n_available, interactions = feature_count(per_tree, schema), self.interactions
        n_drawn = feature_count(max_features, schema, n_available / schema.n_features)
        path_limit, groups = 0, np.empty((0, schema.n_columns), np.uint8)
        if isinstance(interactions, str):
            path_limit = 2 if interactions == "pairwise" else 1
        elif interactions is not None:
            groups = np.zeros((len(interactions) + 1, schema.n_columns), np.uint8)
            for number, group in enumerate(interactions):
                groups[number, list(group)] = 1
            # As in scikit-learn, the columns in no group make one more.
            groups[-1] = ~groups.any(axis=0)
        is_wide = is_sparse and schema.n_features > WIDE_ABOVE and interactions is None
        return FeatureRules(
            fraction=n_drawn / n_available,
            tree_fraction=n_available / schema.n_features,
            max_path_columns=path_limit,
            groups=np.ascontiguousarray(groups[:, schema.feature_columns]),
            feature_columns=schema.feature_columns,
            draws_independently=is_wide
            and _FEWEST_INDEPENDENT_DRAWS <= n_drawn < n_available == schema.n_features,
        )


def feature_count(max_features: float | str | None, schema: Schema, available: float = 1.0) -> int:
    """How many features a split draws, when this fraction of them is available to its tree."""
    n_features = round(schema.n_features * available)
    if isinstance(max_features, str):
        count = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
    elif isinstance(max_features, Integral):
        count = max_features
    else:
        count = (max_features or 1) * n_features
    return max(min(int(count), n_features), 1)
