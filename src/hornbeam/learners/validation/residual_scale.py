"""The residual-scale model: a small forest that predicts the size of a regressor's error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.core.building import with_trees
from hornbeam.core.model import Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.schema import Schema
from hornbeam.data.columns import Labels, Numbers
from hornbeam.data.extraction import extract
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.matching import match_columns
from hornbeam.data.pieces import pieces_of, table_in_pieces
from hornbeam.data.subset import only_columns, table_of
from hornbeam.data.table import Table
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE
from hornbeam.learners.averaging import final_means
from hornbeam.learners.columns import ColumnConfig
from hornbeam.learners.forest.bags import Bags
from hornbeam.learners.validation.conformal import ConformalScores

_TREES, _MOST_COLUMNS, _MOST_CATEGORIES = 32, 32, 64
_FEWEST_IN_LEAF, _LEAVES_PER_TREE = 12, 200
_TREES_THAT_RANK_COLUMNS = 64
_TRIAL_TREES, _GROUP_CORRELATION, _LEAVES_AMONG_GROUPS = 12, 0.2, 5
_CAP_QUANTILE, _SCORED_COVERAGE = 0.995, 0.9
_FLOORS = (0.02, 0.1, 0.25, 0.5, 1, 3, 20)
"""As fractions of the mean scale. The highest gives every row about the same width."""


def choose_columns(table: Table, schema: Schema, model: Model | None) -> tuple[Array, list[int]]:
    """The columns to read, and the positions among them of those declared categorical.

    They are the model's most important or, without trees, the first that a tree can split. Columns
    with more categories than a small forest can learn from are left out.
    """
    if model is None:
        usable: list[int] = []
        for column, position in enumerate(match_columns(table, schema).tolist()):
            if len(usable) < _MOST_COLUMNS:
                with suppress(ValueError):
                    cells = table.column(position)
                    if not isinstance(cells, Labels) or len(cells.categories) <= _MOST_CATEGORIES:
                        usable.append(column)
        return np.array(usable, np.int64), []
    nodes = model.nodes[: model.roots[min(model.n_trees, _TREES_THAT_RANK_COLUMNS)]]
    splits = nodes[nodes["feature"] >= 0]
    columns = np.flatnonzero(schema.category_counts[: schema.n_columns] <= _MOST_CATEGORIES)
    gains = schema.by_column(np.bincount(splits["feature"], splits["gain"], schema.n_features))
    columns = np.sort(columns[np.argsort(-gains[columns], kind="stable")[:_MOST_COLUMNS]])
    kinds = map(schema.kinds.get, columns.tolist())
    return columns, [at for at, kind in enumerate(kinds) if isinstance(kind, Categories)]


def scale_inputs(table: Table, positions: Array, predicted: Array) -> Table:
    """The features of the scale model: some of the user's columns, then the model's predictions."""
    if table.read_pieces is not None:

        def read(wanted: Sequence[int]) -> Iterator[Table]:
            for rows, piece in pieces_of(table, positions.tolist()):
                yield scale_inputs(piece, positions, predicted[rows])

        return table_in_pieces(table.n_rows, len(positions) + predicted.shape[1], None, read)
    return table_of([*map(table.whole_column, positions.tolist()), *map(Numbers, predicted.T)])


@dataclass(frozen=True)
class ResidualScale:
    forest: Model
    """It predicts the square root of the error's size, which heavy tails disturb less."""
    floor: float

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest)

    def __reduce__(self) -> tuple[Any, ...]:
        return ResidualScale, (self.forest, self.floor)  # A predictor holds addresses.

    def __call__(self, table: Table, n_jobs: int | None) -> Array:
        predictor, schema = self._predictor, self.forest.schema
        features = extract(table, schema, np.arange(schema.n_columns), predictor.used_features)
        return predictor.raw(features, None, n_jobs)[:, 0] ** 2 + self.floor

    def check(self, n_inputs: int) -> None:
        forest = self.forest
        suits = forest.n_outputs == 1 and forest.schema.n_columns == n_inputs
        if not (suits and type(self.floor) is float and 0 < self.floor < np.inf):
            raise ValueError("its model of the errors does not suit its trees")


def fit_residual_scale(
    table: Table,
    n_columns: int,
    categorical: list[int],
    errors: Array,
    weights: Array,
    clusters: Array | None,
) -> tuple[ResidualScale, ConformalScores]:
    """Return the model, and each error's size divided by its out-of-bag scale.

    The table starts with `n_columns` of the user's. Trees sample whole `clusters`. Otherwise they
    would learn a row's error from the rest of its cluster, which a new row does not have.
    """
    # Imported here, since a command that only predicts should not wait for the grower.
    from hornbeam.learners.cart import CartConfig, CartExamples, prepare
    from hornbeam.trees.cart.builder import Cart

    sizes, n_rows = np.abs(errors), len(errors)
    items = None if clusters is None else np.unique(clusters, return_inverse=True)[1]
    n_items = n_rows if items is None else int(items.max()) + 1
    bags = Bags(0, int(Purpose.MEMBER), n_items, n_items, True, items)

    def grow(inputs: Table, y: Array, n_trees: int, min_leaf_rows: int) -> tuple[Model, Array]:
        """A forest and its out-of-bag predictions."""
        config = CartConfig(
            criterion="squared_error",
            columns=ColumnConfig(tuple(categorical)),
            min_samples_leaf=max(min_leaf_rows, _FEWEST_IN_LEAF, n_rows // _LEAVES_PER_TREE),
            max_features=0.5,
            max_bins=255,
        )
        examples = CartExamples(inputs, np.arange(n_rows), weights, y[None], None)
        prepared = prepare(config, examples, 1)
        cart = Cart(ALONE, prepared.problem, prepared.settings, prepared.order)
        counts, ordered = bags.counts_of_each(np.arange(n_trees)), weights[prepared.order]
        trees = [
            cart.grow(ordered, member_key(0, Purpose.TREE, member), drawn)
            for member, drawn in enumerate(counts)
        ]
        predictor = Predictor(forest := with_trees(prepared.blank, trees))
        outputs = predictor.each_tree(prepared.features.select(predictor.used_features), 1)
        return forest, final_means(zip(outputs, counts == 0, strict=True))[0][:, 0]

    cap = ConformalScores.of(sizes, weights).quantile(_CAP_QUANTILE) or sizes.max() or 1.0
    roots, min_leaf_rows = np.sqrt(np.minimum(sizes / cap, 1)), 0
    if n_columns:
        columns, signed = only_columns(table, range(n_columns)), np.copysign(roots, errors)
        if _shows_groups(signed, grow(columns, signed, _TRIAL_TREES, 0)[1]):
            min_leaf_rows = n_rows // _LEAVES_AMONG_GROUPS
    forest, expected = grow(table, roots, _TREES, min_leaf_rows)
    scales = np.where(np.isnan(expected), np.average(roots, weights=weights), expected) ** 2
    typical = float(np.average(scales, weights=weights)) or 1.0
    floors = [fraction * typical for fraction in _FLOORS]
    floor = min(floors, key=lambda floor: _pinball_loss(roots**2, scales + floor, weights))
    scores = ConformalScores.held_out(sizes / (scales + floor), weights, clusters)
    return ResidualScale(_slimmed(forest), floor), scores


def _shows_groups(errors: Array, expected: Array) -> bool:
    """Whether trees can predict a row's signed error from the errors of other rows.

    Noise that is merely larger in some places has no sign. If they can, the rows come in groups
    that nobody named, and small leaves would memorise those.
    """
    errors, expected = errors[~np.isnan(expected)], expected[~np.isnan(expected)]
    if not (len(errors) and errors.var() and expected.var()):
        return False
    covariance = (errors * (expected - expected.mean())).mean()
    return bool(covariance > _GROUP_CORRELATION * errors.std() * expected.std())


def _pinball_loss(sizes: Array, scales: Array, weights: Array) -> float:
    excess = sizes - scales * ConformalScores.of(sizes / scales, weights).quantile(_SCORED_COVERAGE)
    return float((weights * excess * (_SCORED_COVERAGE - (excess < 0))).sum())


def _slimmed(forest: Model) -> Model:
    """Zero the fields that only explanations read, and round the values, to keep files small."""
    nodes = forest.nodes.copy()
    nodes["gain"] = nodes["cover"] = nodes["n_rows"] = 0
    values = forest.values.astype(np.float16).astype(np.float64)
    return replace(forest, nodes=nodes, values=values, impurities=np.zeros(len(nodes)))
