"""Train a forest or a bag of trees: draw rows for each member, and grow a tree on them."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import FittedTree, Model
from hornbeam.core.random import Purpose
from hornbeam.data.copies import DistinctRows
from hornbeam.data.row_weights import observation_weights
from hornbeam.data.target_outliers import cap_target_outliers
from hornbeam.jit import Array
from hornbeam.learners.cart import CartConfig, CartExamples, outline_of, training_table
from hornbeam.learners.checkpoint_keys import job_key
from hornbeam.learners.columns import feature_count
from hornbeam.learners.forest.bags import MOST_DRAWS_PER_ITEM, Bags, count_of, keep_probabilities
from hornbeam.learners.forest.collector import Execution, TreeCollector
from hornbeam.learners.forest.distribution import choose_growth
from hornbeam.learners.forest.draws import FitRecord, record_fit, row_bags
from hornbeam.learners.forest.growth import Sampling
from hornbeam.learners.progress import progress_bar
from hornbeam.learners.tasks.classification import class_factors


@dataclass(frozen=True, kw_only=True)
class BagConfig:
    """How members sample. Fields are already checked, and most are the estimators' parameters.

    Those with `repr=False` do not change the trees, so a checkpoint's key leaves them out.
    """

    members: range
    """The numbers of the members to fit. A warm start does not begin at 0."""
    seed: int
    bootstrap: bool
    max_samples: float | None
    max_columns: float = 1.0
    """For each member: a count or a fraction."""
    bootstrap_features: bool = False
    voting: str = "soft"
    balances_each_bag: bool = False
    """Whether the classes are weighted to be equal among the rows that a member draws."""
    oob_score: Any = field(default=False, repr=False)
    n_jobs: int | None = field(default=None, repr=False)
    verbose: int | None = field(default=None, repr=False)


class ForestResult(NamedTuple):
    trees: TreeCollector
    record: FitRecord
    copies: DistinctRows | None
    """None if no row is a copy of another."""


def train_forest(
    config: BagConfig,
    tree: CartConfig,
    examples: CartExamples,
    earlier: Model | None,
    execution: Execution,
) -> ForestResult:
    """Grow the members, to be added to the `earlier` model if there is one."""
    votes = config.voting == "hard"
    if votes and len(examples.y) > 1:
        raise ValueError("voting='hard' takes one output. Use voting='soft'.")
    needs_copies = config.bootstrap or config.max_samples or examples.classes is not None
    found = training_table(tree, examples, earlier, bool(needs_copies))
    copies = found.distinct if found.distinct and found.distinct.has_copies else None
    record = plan_draws(config, examples, copies, found.schema.n_columns)
    if examples.classes is None:
        y = cap_target_outliers(examples.y, found.features, examples.rows, examples.weights)
        examples = replace(examples, y=y)
    # The record leaves out these probabilities, which would tell each row's class.
    kept = _undersampling(config, examples, found.distinct)
    bags, column_bags = replace(row_bags(record), keep_probabilities=kept), Bags(*record["columns"])
    examples = examples.reweighted(kept)

    outline = outline_of(tree, examples, found, config.n_jobs, earlier, is_bagged=True)
    settings, schema = outline.settings, outline.blank.schema
    settings = replace(settings, is_bootstrapped=bags.with_replacement)
    if column_bags.n_draws != column_bags.n_items:
        available = column_bags.n_draws / column_bags.n_items
        available *= outline.features.n_features / schema.n_features
        settings = replace(settings, n_drawn=feature_count(tree.max_features, schema, available))
    outline, key = replace(outline, settings=settings), None
    growth = choose_growth(execution.share, outline, examples, config.n_jobs)
    if execution.checkpoint:
        edges = outline.problem.bins.edges.tobytes()
        key = job_key((config, tree), astuple(settings), edges, growth.digest())

    blank = replace(outline.blank, votes=votes)
    trees = TreeCollector(blank, config.members, execution, key, are_read=bool(config.oob_score))
    with progress_bar(config.verbose, "trees") as advance:

        def keep(member: int, grown: FittedTree) -> None:
            trees.keep(member, grown)
            advance(len(trees.missing))

        growth.grow(Sampling(bags, column_bags, config.balances_each_bag), trees.missing, keep)
    return ForestResult(trees, record, copies)


def plan_draws(
    config: BagConfig, examples: CartExamples, copies: DistinctRows | None, n_columns: int
) -> FitRecord:
    """Check and record how to sample. A row and its copies are drawn or left out together."""
    n_rows = workers.count(examples.rows)
    n_draws = count_of(config.max_samples or 1.0, n_rows)
    if n_draws > n_rows * (MOST_DRAWS_PER_ITEM if config.bootstrap else 1):
        limit = f"{MOST_DRAWS_PER_ITEM} times" if config.bootstrap else "with bootstrap=False,"
        raise ValueError(
            f"max_samples asks for {n_draws:,} rows; the most is, {limit} the {n_rows:,} of X."
        )
    n_items, items = n_rows, None
    if copies is not None:
        numbers = workers.joined(copies.numbers)
        # In the order of the rows, which a tiny table's numbers are not.
        n_items, items = copies.count, np.argsort(numbers[workers.joined(copies.is_first)])[numbers]
    n_draws = max(n_draws * n_items // n_rows, 1)
    rows = Bags(config.seed, int(Purpose.BAG), n_items, n_draws, bool(config.bootstrap), items)
    if config.oob_score and not rows.leaves_some_out:
        raise ValueError(
            "oob_score needs rows that are left out: set bootstrap=True or max_samples."
        )
    if (n_drawn := count_of(config.max_columns, n_columns)) > n_columns:
        raise ValueError(f"max_features is {n_drawn}, but X has only {n_columns} columns.")
    columns = Bags(
        config.seed, int(Purpose.COLUMNS), n_columns, n_drawn, bool(config.bootstrap_features)
    )
    return record_fit(config.members, rows, columns, examples)


def _undersampling(
    config: BagConfig, examples: CartExamples, distinct: DistinctRows | None
) -> Array | None:
    """Each row's probability of being kept for a member, once it is drawn."""
    if examples.classes is None or len(examples.y) > 1:
        return None
    y, weights = examples.y[0], examples.weights
    if config.balances_each_bag:
        factors = class_factors("balanced", examples.classes[0], y, weights)
        weights = examples.weights_or_ones * factors[y]
    if (totals := observation_weights(weights, distinct)) is None:
        return None
    kept = keep_probabilities(y, totals, None if distinct is None else distinct.is_first)
    return None if kept is None else workers.joined(kept)
