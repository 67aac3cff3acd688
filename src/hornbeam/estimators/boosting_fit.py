"""Take a booster's `fit` from the user's arguments to a model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.backends.cpu.quantize import Penalties
from hornbeam.core.building import with_trees
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.core.threads import thread_count
from hornbeam.data.edges import learn_bins
from hornbeam.data.encoding import encode
from hornbeam.data.extraction import extract
from hornbeam.data.inference import infer_schema, name_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.ensembles.boosting import Boosted, Plan, boost
from hornbeam.ensembles.holdout import hold_out
from hornbeam.ensembles.objectives import Objective, Outcomes
from hornbeam.estimators import parameters
from hornbeam.grow.workspace import TreeRules
from hornbeam.jit import Array
from hornbeam.jit.team import Team, team_of
from hornbeam.predict.predictor import Predictor

_CELLS_A_THREAD = 16_000
_DEPTH, _RATE, _AUTO_RATE = 6, 0.1, 0.06
_MOST_AUTO_ROUNDS, _ROUNDS_UNWATCHED = 5_000, 200
_PATIENCE, _VALIDATION_FRACTION, _FEWEST_WATCHED = 50, 0.1, 10


@dataclass
class Rows:
    """A table, what it is scored against, and which of its rows are in use."""

    table: Table
    outcomes: Outcomes
    used: Array

    @classmethod
    def weighted(cls, table: Table, outcomes: Outcomes) -> Rows:
        weights = outcomes.weights
        return cls(
            table, outcomes, np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        )


@dataclass
class BoostingFit:
    estimator: Any
    training: Rows
    validation: Rows | None
    groups: Array | None
    times: Array | None
    n_outputs: int
    make_objective: Callable[[Team, Outcomes, int], Objective]
    earlier: Model | None
    """The model that a warm start adds to."""
    seed: int

    def run(self) -> tuple[Model, Boosted]:
        settings, schema = self.estimator, self._schema()
        if self.validation is None and self._stops_early:
            self._hold_out()
        cells = len(self.training.used) * schema.n_features * self.n_outputs
        with team_of(thread_count(settings.n_jobs, cells / _CELLS_A_THREAD)) as team:
            training = self._objective(team, self.training)
            plan = self._plan(schema, training)
            bins, codes, watched_codes = self._encode(team, schema, training)
            needs_offset = training.offset is not None
            model = self.earlier or Model(
                schema, training.link, training.best_constant(), needs_offset=needs_offset
            )
            if (model.link, model.needs_offset) != (training.link, needs_offset):
                raise ValueError(
                    "A warm start must keep the kind of loss, and the use of an offset."
                )
            training.start_from(model.base)
            training.choose_unit()
            self._continue_earlier(training, self.training)
            watched = None
            if self.validation is not None:
                objective = self._objective(team, self.validation)
                objective.start_from(model.base)
                self._continue_earlier(objective, self.validation)
                watched = watched_codes, objective
            # The objectives have their own copies, and a large table has no memory to spare.
            del self.training, self.validation
            boosted = boost(plan, bins, codes, training, watched)
        return with_trees(model, boosted.trees), boosted

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.estimator.n_estimators, str)

    @property
    def _stops_early(self) -> bool:
        return self._is_auto or self.estimator.n_iter_no_change is not None

    def _schema(self) -> Schema:
        if self.earlier is not None:
            return self.earlier.schema
        table, settings = self.training.table, self.estimator
        named = name_columns(table)
        categorical = parameters.categorical_columns(settings.categorical_features, named)
        # A date's weekday or month would undo a constraint on the date.
        monotone = parameters.monotone_columns(settings.monotonic_cst, named)
        return infer_schema(table, self.training.outcomes.weights, categorical, monotone)

    def _hold_out(self) -> None:
        rows, settings, y = self.training.used, self.estimator, self.training.outcomes.y
        classes = y if y.dtype.kind == "i" else None
        own = [None if part is None else part[rows] for part in (classes, self.groups, self.times)]
        fraction = settings.validation_fraction or _VALIDATION_FRACTION
        kept, held = hold_out(rows, fraction, self.seed, *own)
        was_asked = (
            settings.n_iter_no_change is not None or settings.validation_fraction is not None
        )
        if len(kept) and len(held) >= (1 if was_asked else _FEWEST_WATCHED):
            self.validation = replace(self.training, used=held)
            self.training = replace(self.training, used=kept)
        elif was_asked:
            raise ValueError(
                f"A share {fraction} of these {len(rows)} rows cannot be held out for early "
                "stopping: there are too few rows, groups or distinct times. Pass X_val and y_val, "
                "or set n_estimators and leave n_iter_no_change unset."
            )

    def _objective(self, team: Team, rows: Rows) -> Objective:
        return self.make_objective(team, rows.outcomes.take(rows.used), self.n_outputs)

    def _encode(self, team: Team, schema: Schema, training: Objective) -> tuple[Any, Any, Any]:
        every_feature = np.arange(schema.n_features)
        table = self.training.table
        rows = self.training.used
        features = extract(table, schema, match_columns(table, schema), every_feature)
        bins = learn_bins(
            features, schema, rows, training.weights, self.estimator.max_bins, team.size
        )
        codes = encode(team, features, bins, rows)
        if self.validation is None:
            return bins, codes, None
        if self.validation.table is not table:
            table = self.validation.table
            features = extract(table, schema, match_columns(table, schema), every_feature)
        return bins, codes, encode(team, features, bins, self.validation.used)

    def _continue_earlier(self, objective: Objective, rows: Rows) -> None:
        if self.earlier is not None:
            predictor, schema = Predictor(self.earlier), self.earlier.schema
            positions = match_columns(rows.table, schema)
            features = extract(rows.table, schema, positions, predictor.used_features)
            raw = predictor.raw(features, rows.outcomes.offset, self.estimator.n_jobs)
            objective.raw[:] = raw[rows.used].T

    def _rounds(self) -> range:
        done = 0 if self.earlier is None else self.earlier.n_trees // self.n_outputs
        if self._is_auto:
            return range(done, done + (_MOST_AUTO_ROUNDS if self.validation else _ROUNDS_UNWATCHED))
        if self.estimator.n_estimators < done:
            raise ValueError(
                f"n_estimators={self.estimator.n_estimators} is below the {done} rounds already "
                "fitted. Raise it, or set warm_start=False."
            )
        return range(done, self.estimator.n_estimators)

    def _plan(self, schema: Schema, training: Objective) -> Plan:
        settings = self.estimator
        return Plan(
            rounds=self._rounds(),
            learning_rate=settings.learning_rate or (_AUTO_RATE if self._is_auto else _RATE),
            is_newton=settings.method == "newton",
            rules=self._tree_rules(schema, training),
            patience=(settings.n_iter_no_change or _PATIENCE) if self._stops_early else None,
            tolerance=settings.tol,
            seed=self.seed,
            callbacks=[settings.callbacks]
            if callable(settings.callbacks)
            else settings.callbacks or (),
            verbose=settings.verbose,
        )

    def _tree_rules(self, schema: Schema, training: Objective) -> TreeRules:
        settings = self.estimator
        l2 = settings.l2_regularization
        min_count = settings.min_samples_leaf
        depth = settings.max_depth
        if l2 is None:
            by_search = training.always_searches or settings.method == "gradient"
            l2 = 0.0 if by_search and training.link == "identity" else 1.0
        if min_count < 1:
            min_count = math.ceil(min_count * len(training.y))
        if depth == "auto":
            depth = _DEPTH if settings.max_leaf_nodes is None else None
        signs = parameters.feature_signs(
            parameters.monotone_columns(settings.monotonic_cst, schema), schema
        )
        if signs.any() and self.n_outputs > 1:
            raise ValueError(
                "monotonic_cst cannot hold with more than two classes: as one probability rises, "
                "another must fall. Drop the constraint."
            )
        return TreeRules(
            max_depth=None if depth is None else int(depth),
            max_leaves=settings.max_leaf_nodes,
            penalties=Penalties(
                l1=settings.l1_regularization,
                l2=l2,
                min_weight=settings.min_child_weight,
                min_count=min_count,
                min_gain=settings.min_split_gain,
            ),
            features=parameters.feature_rules(
                settings.max_features, settings.interaction_cst, schema
            ),
            signs=signs,
            row_share=float(settings.subsample),
        )
