"""A booster's parameters and rows, once they have been checked."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.inference import infer_schema, name_columns
from hornbeam.data.memory import stowed
from hornbeam.data.table import Table
from hornbeam.estimators import parameters
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting.presets import bin_count
from hornbeam.learners.objectives.objective import Objective, Outcomes
from hornbeam.learners.validation.stopping import EarlyStopping

_TEXTBOOK_BINS = 255


@dataclass
class Rows:
    """A table, what it is scored against, and which of its rows are in use."""

    table: Table
    outcomes: Outcomes
    used: Array

    @classmethod
    def weighted(cls, table: Table, outcomes: Outcomes) -> Rows:
        weights = outcomes.weights
        used = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        return cls(table, outcomes, stowed(used))


@dataclass
class Job:
    """What `fit` was given, checked."""

    settings: Any
    """A booster, for its parameters."""
    training: Rows
    validation: Rows | None
    groups: Array | None
    times: Array | None
    n_outputs: int
    make_objective: Callable[[Team, Outcomes, int], Objective]
    earlier: Model | None
    """The model that a warm start adds to."""
    seed: int
    earlier_rate: float | None = None
    may_balance: bool = True
    """Whether a log link's constant may be moved to give these rows' total."""
    journal: Checkpoint | None = None
    least_way: float = 0.0
    """Rounds times rate, before which a booster that stops by itself does not."""

    def fewest_rounds(self, rate: float) -> int:
        return math.ceil(self.least_way / rate)

    def stopping(self, rate: float, patience: int, first_loss: float) -> EarlyStopping:
        return EarlyStopping(first_loss, patience, self.settings.tol, self.fewest_rounds(rate))

    @property
    def loss_name(self) -> str:
        """Empty if the loss is the user's own function."""
        return self.settings.loss if isinstance(self.settings.loss, str) else ""

    @property
    def is_auto(self) -> bool:
        return isinstance(self.settings.n_estimators, str)

    @property
    def validation_rows(self) -> Rows:
        """The table that a fold's watched rows are in."""
        return self.validation or self.training

    @property
    def n_earlier_rounds(self) -> int:
        earlier = self.earlier
        return 0 if earlier is None else earlier.n_trees * earlier.width // self.n_outputs

    def wants(self, option: str) -> bool:
        """An option left unset is on unless the user asked for the textbook algorithm."""
        choice = getattr(self.settings, option)
        return self.is_auto if choice is None else bool(choice)

    @property
    def learning_rate(self) -> float | None:
        """The user's, or else that of the model that a warm start adds to."""
        return self.settings.learning_rate or self.earlier_rate

    @property
    def max_bins(self) -> int:
        if self.settings.max_bins or not self.is_auto:
            return self.settings.max_bins or _TEXTBOOK_BINS
        return bin_count(workers.count(self.training.used))

    def schema(self, counted: Array | None = None) -> Schema:
        """`counted` is 1 for the rows that have a say, and 0 for the others."""
        if self.earlier is not None:
            return replace(self.earlier.schema, learned=())
        table, settings = self.training.table, self.settings
        named = name_columns(table)
        categorical = parameters.categorical_columns(settings.categorical_features, named)
        # A date's weekday or month would undo a constraint on the date.
        monotone = parameters.monotone_columns(settings.monotonic_cst, named)
        has_statistics = self.wants("category_statistics")
        return infer_schema(table, counted, categorical, monotone, has_statistics)
