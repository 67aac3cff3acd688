"""How large a regressor's error is likely to be at each row: a small forest of held-out errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from hornbeam.core.building import with_trees
from hornbeam.core.model import Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.schema import Categories, Schema
from hornbeam.data.columns import Numbers
from hornbeam.data.extraction import extract
from hornbeam.data.matching import match_columns
from hornbeam.data.pieces import pieces_of, table_in_pieces
from hornbeam.data.subset import only_columns, table_of
from hornbeam.data.table import Table
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE
from hornbeam.learners.averaging import final_means
from hornbeam.learners.columns import ColumnConfig
from hornbeam.learners.forest.bags import RowBags
from hornbeam.learners.validation.conformal import Scores

_TREES, _MOST_COLUMNS, _MOST_CATEGORIES = 32, 32, 64
_FEWEST_IN_LEAF, _LEAVES_A_TREE = 12, 200
_TREES_THAT_RANK_COLUMNS = 64
_TRIAL_TREES, _TELLING_CORRELATION, _LEAVES_AMONG_GROUPS = 12, 0.2, 5
_CAP_QUANTILE, _JUDGED_COVERAGE = 0.995, 0.9
_FLOORS = (0.02, 0.1, 0.25, 0.5, 1, 3, 20)
"""As fractions of the mean scale. The highest gives every row about the same width."""


def telling_columns(model: Model) -> Array:
    """The columns that gain most, less those with more categories than a small forest can judge."""
    schema, nodes = model.schema, model.nodes
    nodes = nodes[: model.roots[min(model.n_trees, _TREES_THAT_RANK_COLUMNS)]]
    splits = nodes[nodes["feature"] >= 0]
    columns = np.flatnonzero(schema.category_counts[: schema.n_columns] <= _MOST_CATEGORIES)
    gains = schema.by_column(np.bincount(splits["feature"], splits["gain"], schema.n_features))
    return np.sort(columns[np.argsort(-gains[columns], kind="stable")[:_MOST_COLUMNS]])


def readable_columns(table: Table, schema: Schema) -> Array:
    """With no trees to rank the columns by: the first that a tree can split."""
    columns: list[int] = []
    for column, position in enumerate(match_columns(table, schema).tolist()):
        if len(columns) < _MOST_COLUMNS:
            with suppress(ValueError):
                if len(getattr(table.column(position), "levels", ())) <= _MOST_CATEGORIES:
                    columns.append(column)
    return np.array(columns, np.int64)


def scale_inputs(table: Table, positions: Array, predicted: Array) -> Table:
    """What the scale is told from: some of the user's columns, then the model's predictions."""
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
) -> tuple[ResidualScale, Scores]:
    """Also each error's size over the scale that the trees which never drew it expect of it.

    The table starts with `n_columns` of the user's. Trees draw whole `clusters`. Otherwise they
    would know a row's error from its cluster's others, as they cannot for a new row.
    """
    sizes, items, fewest_in_leaf = np.abs(errors), None, _FEWEST_IN_LEAF
    if clusters is not None:
        items = np.unique(clusters, return_inverse=True)[1]
    cap = Scores.of(sizes, weights).quantile(_CAP_QUANTILE) or sizes.max() or 1.0
    roots = np.sqrt(np.minimum(sizes / cap, 1))
    grow = partial(_grow, categorical=categorical, weights=weights, items=items)
    if n_columns:
        columns, signed = only_columns(table, range(n_columns)), np.copysign(roots, errors)
        if _shows_groups(signed, grow(columns, signed, _TRIAL_TREES, fewest_in_leaf)[1]):
            fewest_in_leaf = max(fewest_in_leaf, len(roots) // _LEAVES_AMONG_GROUPS)
    forest, expected = grow(table, roots, _TREES, fewest_in_leaf)
    scales = np.where(np.isnan(expected), np.average(roots, weights=weights), expected) ** 2
    typical = float(np.average(scales, weights=weights)) or 1.0
    floor = min(
        (fraction * typical for fraction in _FLOORS),
        key=lambda floor: _pinball_loss(roots**2, scales + floor, weights),
    )
    return ResidualScale(forest, floor), Scores.held_out(
        sizes / (scales + floor), weights, clusters
    )


def _shows_groups(errors: Array, expected: Array) -> bool:
    """Whether trees can tell a row's signed error from other rows'.

    Noise that is merely larger in some places has no sign. If they can, the rows come in groups
    that nobody named, and small leaves would memorise those.
    """
    errors, expected = errors[~np.isnan(expected)], expected[~np.isnan(expected)]
    if not (len(errors) and errors.var() and expected.var()):
        return False
    covariance = (errors * (expected - expected.mean())).mean()
    return bool(covariance > _TELLING_CORRELATION * errors.std() * expected.std())


def _pinball_loss(sizes: Array, scales: Array, weights: Array) -> float:
    excess = sizes - scales * Scores.of(sizes / scales, weights).quantile(_JUDGED_COVERAGE)
    return float((weights * excess * (_JUDGED_COVERAGE - (excess < 0))).sum())


def _grow(
    table: Table,
    y: Array,
    n_trees: int,
    fewest_in_leaf: int,
    categorical: list[int],
    weights: Array,
    items: Array | None,
) -> tuple[Model, Array]:
    """The forest and its out-of-bag predictions."""
    # Here, since a command that only predicts should not wait for the grower.
    from hornbeam.learners.cart import CartConfig, Examples, prepare
    from hornbeam.trees.cart.builder import Cart

    n_rows = len(y)
    config = CartConfig(
        criterion="squared_error",
        columns=ColumnConfig(tuple(categorical)),
        min_samples_leaf=max(fewest_in_leaf, n_rows // _LEAVES_A_TREE),
        max_features=0.5,
        max_bins=255,
    )
    prepared = prepare(config, Examples(table, np.arange(n_rows), weights, y[None], None), 1)
    cart = Cart(ALONE, prepared.problem, prepared.settings, prepared.order)
    n_items, ordered = n_rows if items is None else int(items.max()) + 1, weights[prepared.order]
    bags = RowBags(0, int(Purpose.MEMBER), n_items, n_items, True, items)
    counts = [bags.counts(member) for member in range(n_trees)]
    trees = [
        cart.grow(ordered, member_key(0, Purpose.TREE, member), drawn)
        for member, drawn in enumerate(counts)
    ]
    predictor = Predictor(forest := with_trees(prepared.blank, trees))
    outputs = predictor.each_tree(prepared.features.select(predictor.used_features), 1)
    means, _ = final_means(zip(outputs, np.array(counts) == 0, strict=True))
    return _slimmed(forest), means[:, 0]


def _slimmed(forest: Model) -> Model:
    """With zeros for what only explanations read, and short values, to keep files small."""
    nodes = forest.nodes.copy()
    nodes["gain"] = nodes["cover"] = nodes["n_rows"] = 0
    values = forest.values.astype(np.float16).astype(np.float64)
    return replace(forest, nodes=nodes, values=values, impurities=np.zeros(len(nodes)))


def categories_among(model: Model, columns: Array) -> list[int]:
    kinds = model.schema.kinds
    return [at for at, column in enumerate(columns) if isinstance(kinds.get(column), Categories)]
