"""One boosting fit in progress: its configuration, its rows, and the model that it continues."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from hornbeam.core import workers
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.inference import infer_schema
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.jit import Array
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.presets import bin_count
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.validation.stopping import EarlyStopping

_TEXTBOOK_BINS = 255


@dataclass
class BoostingJob:
    config: BoostingConfig
    training: Dataset
    validation: Dataset | None = None
    checkpoint: Checkpoint | None = None
    earlier: Model | None = None
    """The model that a warm start adds to."""
    earlier_rate: float | None = None
    may_balance: bool = True
    """Whether a log link's constant may be moved to give these rows' total."""
    min_distance: float = 0.0
    """Rounds × learning rate, before which early stopping does not end a run."""
    n_outputs: int = field(init=False)

    def __post_init__(self) -> None:
        self.n_outputs = self.training.task.n_boosted_outputs

    def fewest_rounds(self, rate: float) -> int:
        return math.ceil(self.min_distance / rate)

    def stopping(self, rate: float, patience: int, first_loss: float) -> EarlyStopping:
        return EarlyStopping(first_loss, patience, self.config.tol, self.fewest_rounds(rate))

    @property
    def validation_source(self) -> Dataset:
        """The dataset that a fold's validation rows are in."""
        return self.validation or self.training

    @property
    def n_earlier_rounds(self) -> int:
        earlier = self.earlier
        return 0 if earlier is None else earlier.n_trees * earlier.width // self.n_outputs

    @property
    def learning_rate(self) -> float | None:
        """The user's, or else that of the model that a warm start adds to."""
        return self.config.learning_rate or self.earlier_rate

    @property
    def max_bins(self) -> int:
        if self.config.max_bins or not self.config.is_auto:
            return self.config.max_bins or _TEXTBOOK_BINS
        return bin_count(workers.count(self.training.used))

    def schema(self, counted: Array | None = None) -> Schema:
        """`counted` is 1 for the rows that are in use, and 0 for the others."""
        if self.earlier is not None:
            return replace(self.earlier.schema, learned=())
        columns, has_statistics = (
            self.config.columns,
            self.config.is_on(self.config.category_statistics),
        )
        # A date's weekday or month would undo a constraint on the date.
        return infer_schema(
            self.training.table, counted, set(columns.categorical), columns.monotone, has_statistics
        )
