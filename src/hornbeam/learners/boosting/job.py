"""One boosting fit in progress: its configuration, its rows, and the model that it continues."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from hornbeam.core import workers
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.presets import bin_count
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.objectives.families import RegressionLoss
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.validation.stopping import EarlyStopping, Standing, StoppingRule

_PATIENCE_DISTANCE = 2.5
"""By default, a fit stops when it has not improved for this many rounds × learning rate."""
_LEAST_FRACTION_FOR_RANKS = 0.5
"""AUC can peak by luck in the first rounds, while all probabilities are still near the prior."""


@dataclass
class BoostingJob:
    config: BoostingConfig
    training: Dataset
    validation: Dataset | None = None
    checkpoint: Checkpoint | None = None
    earlier: Model | None = None
    """The model that a warm start adds to."""
    earlier_rate: float | None = None
    corrects_bias: bool = True
    """Under a log link, whether the intercept may be moved: see `bias_correction`."""
    min_distance: float = 0.0
    """Rounds × learning rate, before which early stopping does not end a fit."""
    time_budget: float = math.inf
    """Seconds for the whole fit."""
    n_outputs: int = field(init=False)

    def __post_init__(self) -> None:
        self.n_outputs = self.training.task.n_boosted_outputs

    def fewest_rounds(self, rate: float) -> int:
        return math.ceil(self.min_distance / rate)

    def early_stopping(self, rate: float, first: Standing) -> EarlyStopping:
        config, fewest = self.config, self.fewest_rounds(rate)
        if config.n_iter_no_change is not None:
            return EarlyStopping(StoppingRule(config.n_iter_no_change, config.tol, fewest), first)
        patience = min(max(round(_PATIENCE_DISTANCE / rate), 10), 200)
        least = _LEAST_FRACTION_FOR_RANKS * config.metrics[0].sees_only_order
        return EarlyStopping(StoppingRule(patience, config.tol, fewest, True, least), first)

    def objective(self, team: Team, rows: Array) -> Objective:
        """The loss on some of the training rows."""
        return self.config.loss(team, self.training.outcomes.take(rows), self.n_outputs)

    @property
    def regression_link(self) -> str | None:
        """None unless the loss is a built-in regression loss."""
        objective = self.config.loss.objective
        return objective.link if issubclass(objective, RegressionLoss) else None

    @property
    def n_earlier_rounds(self) -> int:
        earlier = self.earlier
        return 0 if earlier is None else earlier.n_trees * earlier.width // self.n_outputs

    @property
    def max_bins(self) -> int:
        if self.config.max_bins or self.config.is_textbook:
            return self.config.max_bins or 255
        return bin_count(workers.count(self.training.used))

    def schema(self, counted: Array | None = None) -> Schema:
        """`counted` is 1 for the rows that are in use, and 0 for the others."""
        if self.earlier is not None:
            return replace(self.earlier.schema, learned=())
        has_statistics = self.config.is_on(self.config.category_statistics)
        return self.config.columns.infer_schema(self.training.table, counted, has_statistics)
