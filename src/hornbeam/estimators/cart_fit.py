"""Prepare a table for deep trees, once for however many are grown on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from hornbeam.backends.cpu.deep.panel import make_panel
from hornbeam.backends.cpu.deep.problem import Problem
from hornbeam.core.features import Features
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.core.threads import thread_count
from hornbeam.data import targets
from hornbeam.data.edges import MAX_BINS, learn_bins
from hornbeam.data.encoding import encode
from hornbeam.data.errors import refuse_rows
from hornbeam.data.extraction import extract
from hornbeam.data.inference import infer_schema, name_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.table import MAX_ROWS, Table, as_table
from hornbeam.estimators import parameters as p
from hornbeam.estimators.classes import encode_classes
from hornbeam.grow.cart import CartSettings
from hornbeam.jit import Array
from hornbeam.jit.team import team_of

_CELLS_A_THREAD = 16_000

TREE_CHOICES = {
    "max_depth": (p.NOTHING, p.whole(1)),
    "min_samples_split": (p.whole(2), p.SHARE),
    "min_samples_leaf": (p.whole(1), p.PROPER_SHARE),
    "min_weight_fraction_leaf": (p.between(0, 0.5),),
    "max_features": p.MAX_FEATURES,
    "max_leaf_nodes": (p.NOTHING, p.whole(2)),
    "min_impurity_decrease": (p.NOT_NEGATIVE,),
    "ccp_alpha": (p.NOT_NEGATIVE,),
    "max_bins": (p.NOTHING, p.named("auto"), p.whole(2, MAX_BINS)),
}


@dataclass(frozen=True)
class Examples:
    """A table and its targets. Arrays have an entry for each row that has weight."""

    table: Table
    rows: Array
    weights: Array | None
    y: Array
    """Outputs × rows: amounts, or class numbers."""
    classes: list[Array] | None

    @property
    def width(self) -> int:
        return len(self.y) if self.classes is None else sum(map(len, self.classes))

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self.rows)) if self.weights is None else self.weights


def read_examples(
    X: Any,
    y: Any,
    sample_weight: Any,
    is_classifier: bool,
    class_weight: Any = None,
    known_classes: list[Array] | None = None,
) -> Examples:
    table = as_table(X)
    name_columns(table)
    weights, outputs = targets.read_weights(sample_weight, table.n_rows), targets.split_outputs(y)
    if known_classes is not None and len(known_classes) != len(outputs):
        raise ValueError(f"y has {len(outputs)} outputs, but the model has {len(known_classes)}.")
    classes, columns = [], []
    for number, output in enumerate(outputs):
        if not is_classifier:
            columns.append(
                targets.read_numbers(
                    output, table.n_rows, "y", None if weights is None else weights > 0
                )
            )
            continue
        known = None if known_classes is None else known_classes[number]
        own = _class_weight_of(class_weight, number, len(outputs))
        codes, weights, found = encode_classes(
            output, table.n_rows, weights, known, own, "y", False
        )
        classes.append(found)
        columns.append(codes)
    rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
    return Examples(
        table,
        rows,
        None if weights is None else weights[rows],
        np.array(columns)[:, rows],
        classes or None,
    )


def _class_weight_of(given: Any, output: int, n_outputs: int) -> Any:
    if given is None or isinstance(given, str):
        return given
    each = given if isinstance(given, list | tuple) else [given]
    if len(each) != n_outputs or not all(p.MAPPING.accepts(one) for one in each):
        raise ValueError(f"class_weight must be a list of {n_outputs} dicts, one for each output.")
    return each[output]


@dataclass(frozen=True)
class Prepared:
    blank: Model
    """The model to add trees to."""
    features: Features
    problem: Problem
    settings: CartSettings
    order: Array
    """The examples in the problem's order."""


def prepare(
    tree: Any, examples: Examples, n_jobs: int | None, earlier: Model | None, keeps_samples: bool
) -> Prepared:
    """`tree` has the parameters of a decision tree."""
    table, y = examples.table, examples.y
    schema = _infer_schema(tree, examples) if earlier is None else earlier.schema
    if earlier is not None and earlier.width != examples.width:
        raise ValueError(f"y has {examples.width} outputs, but the model has {earlier.width}.")
    if tree.criterion == "poisson":
        refuse_rows(y.min(axis=0) < 0, "y", "is negative", "The Poisson criterion takes counts.")
        if not y.any(axis=1).all():
            raise ValueError("y is 0 in every row, but the Poisson criterion needs a positive sum.")
    signs = p.feature_signs(p.monotone_columns(tree.monotonic_cst, schema), schema)
    if signs.any() and examples.width > (
        1 if examples.classes is None else 2 if len(y) == 1 else 0
    ):
        raise ValueError("monotonic_cst cannot hold with several outputs or more than two classes.")

    order = np.argsort(y[0], kind="stable")
    features = extract(table, schema, match_columns(table, schema), np.arange(schema.n_features))
    max_bins = {None: MAX_ROWS, "auto": MAX_BINS}.get(tree.max_bins, tree.max_bins)
    # Weights place the edges only where there are more values than bins.
    weights = examples.weights if len(order) > max_bins else None
    with team_of(thread_count(n_jobs, len(order) * schema.n_features / _CELLS_A_THREAD)) as team:
        bins = learn_bins(features, schema, examples.rows, weights, max_bins, team.size, True)
        codes = encode(team, features, bins, examples.rows[order])
        is_deep, at_random = (tree.max_depth or 99) > 5, tree.splitter == "random"
        panel = make_panel(team, codes, bins, schema.holds_floats, is_deep or at_random, at_random)
    y, sizes = np.ascontiguousarray(y[:, order]), [len(own) for own in examples.classes or ()]
    ends, nothing = np.cumsum(sizes, dtype=np.int64), np.empty(0)
    needs_ranks = tree.criterion == "absolute_error"
    problem = Problem(
        codes=codes,
        bins=bins,
        holds_floats=schema.holds_floats,
        panel=panel,
        n_outputs=len(y),
        width=examples.width,
        labels=(y + (ends - sizes)[:, None] if sizes else nothing).astype(np.int32),
        class_ends=np.cumsum(np.bincount(y[0]) if sizes else nothing, dtype=np.int64),
        output_ends=ends,
        targets=nothing if sizes else y,
        target_ranks=(y.argsort(kind="stable").argsort() if needs_ranks else nothing).astype(
            np.uint32
        ),
        signs=signs,
    )
    link: Any = "shares" if sizes else "identity"
    blank = earlier or Model(schema, link, np.zeros(examples.width), examples.width, "mean")
    keeps_samples &= not sizes and len(y) == 1
    return Prepared(
        blank, features, problem, _settings(tree, schema, len(order), keeps_samples), order
    )


def _infer_schema(tree: Any, examples: Examples) -> Schema:
    named, weights = name_columns(examples.table), None
    if examples.weights is not None:
        weights = np.zeros(examples.table.n_rows)
        weights[examples.rows] = examples.weights
    categorical = p.categorical_columns(tree.categorical_features, named)
    return infer_schema(
        examples.table, weights, categorical, p.monotone_columns(tree.monotonic_cst, named)
    )


def _settings(tree: Any, schema: Schema, n_rows: int, keeps_samples: bool) -> CartSettings:
    def rows(given: Any) -> int:
        return int(given) if isinstance(given, Integral) else math.ceil(given * n_rows)

    return CartSettings(
        criterion=tree.criterion,
        min_split_rows=max(rows(tree.min_samples_split), 2),
        min_leaf_rows=rows(tree.min_samples_leaf),
        min_leaf_share=tree.min_weight_fraction_leaf,
        min_gain_share=tree.min_impurity_decrease,
        max_depth=tree.max_depth and int(tree.max_depth),
        max_leaves=tree.max_leaf_nodes and int(tree.max_leaf_nodes),
        n_drawn=p.feature_count(tree.max_features, schema),
        is_exact=tree.max_bins != "auto",
        cuts_at_random=tree.splitter == "random",
        ccp_alpha=tree.ccp_alpha,
        keeps_samples=keeps_samples,
    )
