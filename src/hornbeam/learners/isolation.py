"""Train an isolation forest: small trees of random cuts, which soon isolate a strange row."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.core import portable
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, Model
from hornbeam.core.nodes import nodes_by_depth
from hornbeam.core.path_lengths import depth_limit, log_scores
from hornbeam.core.random import RESOLUTION, Purpose, draws, member_key
from hornbeam.core.schema import Schema
from hornbeam.data.subset import take_rows
from hornbeam.data.training_table import TrainingTable, every_feature
from hornbeam.jit import Array
from hornbeam.learners.cart import CartConfig, CartExamples, outline_of, with_all_rows
from hornbeam.learners.columns import ColumnConfig
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.forest.bags import Bags
from hornbeam.learners.forest.members import grow_members
from hornbeam.trees.cart.builder import Cart
from hornbeam.trees.cart.problem import CartProblem

_MOST_ROWS_AT_ONCE = 2**15
"""Trees are grown in batches, on a table of only the rows that the batch has drawn."""


@dataclass(frozen=True, kw_only=True)
class IsolationConfig:
    members: range
    """The numbers of the trees to grow. A warm start does not begin at 0."""
    seed: int
    n_sampled: int
    n_columns: int
    """How many rows and columns each tree draws."""
    bootstrap: bool
    columns: ColumnConfig
    n_jobs: int | None
    verbose: int | None


def train_isolation_forest(config: IsolationConfig, train: Dataset, earlier: Model | None) -> Model:
    weights = train.outcomes.weights
    if (model := earlier) is None:
        counted = None if weights is None else (weights > 0).astype(np.float64)
        schema = config.columns.infer_schema(train.table, counted, has_statistics=False)
        model = Model(schema, "log", np.zeros(1), combination="mean")
    weights = weights[train.used] if weights is not None and np.ptp(weights[train.used]) else None
    sampler = _Sampler(config, len(train.used), weights)
    is_small = len(train.used) <= max(_MOST_ROWS_AT_ONCE, 4 * config.n_sampled)
    size = len(config.members) if is_small else max(_MOST_ROWS_AT_ONCE // config.n_sampled, 16)
    for first in range(0, len(config.members), size or 1):
        model = _with_batch(config, train, sampler, config.members[first : first + size], model)
    return model


def _with_batch(
    config: IsolationConfig, train: Dataset, sampler: _Sampler, members: range, model: Model
) -> Model:
    samples, is_drawn = list(map(sampler.rows, members)), np.zeros(len(train.used), bool)
    for sample in samples:
        is_drawn[sample] = True
    drawn, schema = np.flatnonzero(is_drawn), model.schema
    table, rows = take_rows(train.table, train.used[drawn]), np.arange(len(drawn))
    # A random target decides only the side of missing values, and keeps every node impure.
    noise = draws(config.seed, Purpose.MEMBER, drawn)[None] / RESOLUTION
    examples = CartExamples(table, rows, None, noise, None)
    depth = depth_limit(config.n_sampled)
    cart = CartConfig(criterion="squared_error", max_features=1, max_depth=depth)
    found = TrainingTable(schema, every_feature(table, schema), None)
    outline = outline_of(cart, examples, found, config.n_jobs, model, is_bagged=True)
    settings = replace(outline.settings, keeps_samples=False, cuts_at_random=True, isolates=True)
    prepared = with_all_rows(replace(outline, settings=settings), examples, config.n_jobs)
    places = np.empty(len(is_drawn), np.int64)
    places[drawn[prepared.order]] = rows

    def grow(cart: Cart, member: int) -> FittedTree:
        counts = np.bincount(places[samples[member - members.start]], minlength=len(rows))
        features = _features_of(config, member, schema, prepared.problem)
        key = member_key(config.seed, Purpose.TREE, member)
        tree = cart.grow(counts.astype(np.float64), key, features=features)
        return _with_path_lengths(tree, config.n_sampled)

    return grow_members(prepared, grow, members, config.n_jobs, config.verbose, config.n_sampled)


class _Sampler:
    """Draws a tree's rows, in proportion to their weights, in time that the sample's size sets."""

    def __init__(self, config: IsolationConfig, n_rows: int, weights: Array | None) -> None:
        self._config, self._n_rows, self._weights = config, n_rows, weights
        self._ends = None if weights is None else np.cumsum(weights)

    def rows(self, member: int) -> Array:
        config, count = self._config, self._config.n_sampled
        key = member_key(config.seed, Purpose.BAG, member)
        if config.bootstrap:
            return self._with_replacement(key, count)
        if 4 * count < self._n_rows:
            drawn = self._with_replacement(key, 2 * count)
            firsts = np.sort(np.unique(drawn, return_index=True)[1])
            if len(firsts) >= count:
                return np.asarray(drawn[firsts[:count]])
        # Each row waits an exponential time at the rate of its weight, and the earliest are taken.
        waits = draws(key, Purpose.THINNING, np.arange(self._n_rows))
        if self._weights is not None:
            waits = -portable.log((waits + 1) / RESOLUTION) / self._weights
        return np.flatnonzero(waits <= np.partition(waits, count - 1)[count - 1])

    def _with_replacement(self, key: int, count: int) -> Array:
        fractions = draws(key, Purpose.BAG, np.arange(count)) / RESOLUTION
        if self._ends is None:
            return (fractions * self._n_rows).astype(np.int64)
        return np.asarray(np.searchsorted(self._ends, fractions * self._ends[-1]))


def _features_of(
    config: IsolationConfig, member: int, schema: Schema, problem: CartProblem
) -> Array | None:
    """One feature of each column that the tree draws, so that a date counts once. None for all."""
    if config.n_columns == schema.n_features:
        return None
    drawn = Bags(config.seed, int(Purpose.COLUMNS), schema.n_columns, config.n_columns, False)
    numbers, is_constant = problem.feature_numbers, problem.bins.features["commonest_fraction"] == 1
    chance = draws(member_key(config.seed, Purpose.SKETCH, member), Purpose.BAG, numbers)
    order = np.lexsort((chance, is_constant))
    columns, firsts = np.unique(schema.feature_columns[numbers[order]], return_index=True)
    return np.sort(order[firsts[drawn.counts(member)[columns] > 0]])


def _with_path_lengths(tree: FittedTree, n_sampled: int) -> FittedTree:
    nodes = np.frombuffer(tree.nodes, MODEL_NODE).copy()
    depths, is_leaf = np.empty(len(nodes)), nodes["feature"] == LEAF
    for depth, numbers in enumerate(nodes_by_depth(nodes)):
        depths[numbers] = depth
    nodes["gain"] = 0  # It is that of the random target.
    values = log_scores(depths[is_leaf], nodes["n_rows"][is_leaf], n_sampled)
    return tree._replace(nodes=nodes.tobytes(), values=values.tobytes())
