"""Train one CART tree. Forests and AdaBoost prepare their tables with the same steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.building import with_trees
from hornbeam.core.dataset import COLUMN, Codes
from hornbeam.core.features import Features
from hornbeam.core.impurities import CRITERIA
from hornbeam.core.model import Model
from hornbeam.core.narrowing import features_kept, narrow_schema
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.schema import Schema
from hornbeam.core.threads import CELLS_PER_THREAD, thread_count
from hornbeam.data.cycles import judge_cycles
from hornbeam.data.derivation import with_columns
from hornbeam.data.edges import MAX_BINS, learn_bins
from hornbeam.data.empty_columns import columns_to_fit
from hornbeam.data.encoding import encode
from hornbeam.data.errors import refuse_rows
from hornbeam.data.row_weights import measure_row_weight
from hornbeam.data.shuffling import moved_codes
from hornbeam.data.table import MAX_ROWS, Table
from hornbeam.data.training_table import TrainingTable, read_training_table
from hornbeam.jit import Array
from hornbeam.jit.team import team_of
from hornbeam.learners.columns import ColumnConfig, feature_count
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.tasks import Classification
from hornbeam.trees.cart.builder import Cart, CartSettings
from hornbeam.trees.cart.panel import NO_PANEL, stretching
from hornbeam.trees.cart.problem import CartProblem, with_rows

_ENTRIES_PER_THREAD = 8_000
_NO_CODES = Codes(0, *(np.empty(0, kind) for kind in (COLUMN, "u1", "u2", "u4", "u4", "u4")))


@dataclass(frozen=True, kw_only=True)
class CartConfig:
    """Fields mean what the estimators' parameters of the same names do, and are already checked."""

    criterion: str
    columns: ColumnConfig = field(default_factory=ColumnConfig)
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    max_bins: Any = None


@dataclass(frozen=True)
class CartExamples:
    """A dataset as CART reads it. Arrays have an entry for each row that has weight."""

    table: Table
    rows: Array
    weights: Array | None
    y: Array
    """Targets × rows: values, or class numbers."""
    classes: tuple[Array, ...] | None

    @classmethod
    def of(cls, dataset: Dataset) -> CartExamples:
        rows, weights, task = dataset.used, dataset.outcomes.weights, dataset.task
        y = np.ascontiguousarray(np.atleast_2d(dataset.outcomes.y.T))[:, rows]
        classes = task.classes if isinstance(task, Classification) else None
        return cls(dataset.table, rows, None if weights is None else weights[rows], y, classes)

    @property
    def width(self) -> int:
        return len(self.y) if self.classes is None else sum(map(len, self.classes))

    def of_all_workers(self, rows: Array) -> Array:
        """Join these rows of every worker, as positions in the whole table."""
        return workers.joined(rows + workers.first(range(self.table.n_rows)))

    def reweighted(self, keep_probabilities: Array | None) -> CartExamples:
        """Make up for undersampling, given the probabilities of all workers' rows."""
        if keep_probabilities is None:
            return self
        local = keep_probabilities[workers.first(self.rows) :][: len(self.rows)]
        return replace(self, weights=self.weights_or_ones / local)

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self.rows)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Prepared:
    """A table that is ready for growing trees."""

    blank: Model
    """The model to add trees to."""
    features: Features
    """The features that the problem's codes are of."""
    problem: CartProblem
    settings: CartSettings
    order: Array
    """The examples in the problem's order."""

    def select(self, wanted: Array) -> Features:
        """Features by their numbers in the model."""
        return self.features.select(np.searchsorted(self.problem.feature_numbers, wanted))


def train_tree(config: CartConfig, train: Dataset, seed: int, n_jobs: int | None) -> Model:
    examples = CartExamples.of(train)
    prepared = prepare(config, examples, n_jobs)
    with shared_cart(prepared, n_jobs) as cart:
        key = member_key(seed, Purpose.TREE, 0)
        tree = cart.grow(examples.weights_or_ones[prepared.order], key)
    return with_trees(prepared.blank, [tree])


@contextmanager
def shared_cart(prepared: Prepared, n_jobs: int | None) -> Iterator[Cart]:
    """A grower whose threads divide the features of each large node."""
    n_drawn = prepared.settings.n_drawn
    worth = min(len(prepared.order) * n_drawn / _ENTRIES_PER_THREAD, n_drawn)
    with team_of(thread_count(n_jobs, worth)) as team:
        yield Cart(team, prepared.problem, prepared.settings, prepared.order)


def training_table(
    config: CartConfig, examples: CartExamples, earlier: Model | None, holds_rows_out: bool
) -> TrainingTable:
    table, rows, columns = examples.table, examples.rows, config.columns

    def schema_from(counted: Array | None) -> Schema:
        if earlier is not None:
            return earlier.schema
        return columns.infer_schema(table, counted, has_statistics=False)

    is_weighted = examples.weights is not None
    return read_training_table(table, rows, examples.y, schema_from, holds_rows_out, is_weighted)


def prepare(config: CartConfig, examples: CartExamples, n_jobs: int | None) -> Prepared:
    """Prepare for trees that are each grown on all the rows."""
    found = training_table(config, examples, None, False)
    return with_all_rows(outline_of(config, examples, found, n_jobs, None, False), examples, n_jobs)


def outline_of(
    config: CartConfig,
    examples: CartExamples,
    found: TrainingTable,
    n_jobs: int | None,
    earlier: Model | None,
    is_bagged: bool,
) -> Prepared:
    """Choose the features, bins and settings. The problem has no rows until `with_all_rows`."""
    y, schema = examples.y, found.schema
    if earlier is not None and earlier.width != examples.width:
        raise ValueError(f"y has {examples.width} outputs, but the model has {earlier.width}.")
    _check_targets(y, config.criterion)
    signs = config.columns.feature_signs(schema)
    if signs.any() and (len(y) > 1 or examples.width > 2):
        raise ValueError("monotonic_cst cannot hold with several outputs or more than two classes.")

    n_rows = workers.count(examples.rows)
    cycles = judge_cycles(found.features, schema, examples.rows, y, examples.weights, False)
    features = _with_constants(found.features, cycles.misleading)
    # Bagged trees each break ties differently, which spreads importance over duplicate columns.
    drops_repeats = not (is_bagged or signs.any())
    columns = columns_to_fit(examples.table, schema, examples.rows, drops_repeats)
    kept, narrow = features_kept(schema, columns), narrow_schema(schema, columns)
    features = features.select(kept) if len(kept) < schema.n_features else features
    max_bins = {None: MAX_ROWS, "auto": MAX_BINS}.get(config.max_bins, config.max_bins)
    # Weights place the edges only where there are more values than bins.
    weights = examples.weights if n_rows > max_bins else None
    n_threads = _thread_count(n_jobs, features)
    bins = learn_bins(features, narrow, examples.rows, weights, max_bins, n_threads, True)
    sizes = list(map(len, examples.classes or ()))
    row_weight = measure_row_weight(examples.weights, found.distinct, y[0] if sizes else None)

    def row_count(given: Any) -> int:
        return int(given) if isinstance(given, Integral) else math.ceil(given * n_rows)

    settings = CartSettings(
        criterion=config.criterion,
        min_split_rows=max(row_count(config.min_samples_split), 2),
        min_leaf_rows=row_count(config.min_samples_leaf),
        min_leaf_fraction=config.min_weight_fraction_leaf,
        min_gain_fraction=config.min_impurity_decrease,
        max_depth=config.max_depth and int(config.max_depth),
        max_leaves=config.max_leaf_nodes and int(config.max_leaf_nodes),
        n_drawn=feature_count(config.max_features, narrow),
        is_exact=config.max_bins != "auto",
        cuts_at_random=config.splitter == "random",
        ccp_alpha=config.ccp_alpha,
        keeps_samples=is_bagged and not sizes and len(y) == 1,
        row_weight=row_weight.of_noise,
    )
    problem = CartProblem(
        codes=_NO_CODES,
        bins=bins,
        holds_floats=narrow.holds_floats,
        panel=stretching(bins, narrow.holds_floats) if settings.cuts_at_random else NO_PANEL,
        n_outputs=len(y),
        width=examples.width,
        labels=np.empty(0, np.int32),
        class_ends=np.empty(0, np.int64),
        output_ends=np.cumsum(sizes, dtype=np.int64),
        targets=np.empty(0),
        target_ranks=np.empty(0, np.uint32),
        signs=signs[kept],
        feature_numbers=kept,
    )
    link: Any = "shares" if sizes else "identity"
    blank = earlier or Model(schema, link, np.zeros(examples.width), examples.width, "mean")
    return Prepared(blank, features, problem, settings, np.empty(0, np.int64))


def with_all_rows(outline: Prepared, examples: CartExamples, n_jobs: int | None) -> Prepared:
    """Encode the rows of every worker, sorted by their first target."""
    features, bins, y = outline.features, outline.problem.bins, workers.joined(examples.y, 1)
    order = np.argsort(y[0], kind="stable")
    with team_of(_thread_count(n_jobs, features)) as team:
        if workers.size() == 1:
            codes = encode(team, features, bins, examples.rows[order])
        else:
            codes = encode(team, features, bins, examples.rows)
            codes = moved_codes(
                codes, bins, lambda part: workers.joined(part, 1).take(order, 1), len(order)
            )
        problem = with_rows(team, outline.problem, codes, y[:, order], outline.settings.wants_panel)
    if outline.settings.criterion == "absolute_error":
        ranks = problem.targets.argsort(kind="stable").argsort().astype(np.uint32)
        problem = replace(problem, target_ranks=ranks)
    return replace(outline, problem=problem, order=order)


def _thread_count(n_jobs: int | None, features: Features) -> int:
    return thread_count(n_jobs, features.n_rows * features.n_features / CELLS_PER_THREAD)


def _check_targets(y: Array, criterion: str) -> None:
    takes = CRITERIA[criterion].takes
    remedy = f"criterion={criterion!r} takes {takes}."
    if takes == "positive numbers":
        refuse_rows(y.min(axis=0) <= 0, "y", "is 0 or less", remedy)
    elif takes == "counts":
        refuse_rows(y.min(axis=0) < 0, "y", "is negative", remedy)
        if not workers.highest(y.any(axis=1)).all():
            raise ValueError(f"y is 0 in every row, but {criterion=} needs a positive sum.")


def _with_constants(features: Features, places: Array) -> Features:
    """Replace these features by 0, so that no tree splits on them."""
    if not len(places):
        return features
    wanted = np.arange(features.n_features)
    wanted[places] = features.n_features
    return with_columns(features, [np.zeros(features.n_rows, np.float32)]).select(wanted)
