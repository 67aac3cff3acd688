"""Every choice of one boosting fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hornbeam.learners.columns import ColumnConfig
from hornbeam.learners.metrics.named import OF_LOSS, Metric
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.validation.stopping import Standing


@dataclass(frozen=True, kw_only=True)
class BoostingConfig:
    """Fields mean what the estimators' parameters of the same names do, and are already checked.

    Where one is None or "auto", the learner chooses. Those with `repr=False` do not change the
    trees, so a checkpoint's key leaves them out.
    """

    loss: Loss
    seed: int
    tol: float
    columns: ColumnConfig = field(default_factory=ColumnConfig)
    method: Literal["newton", "gradient"] = "newton"
    metrics: tuple[Metric, ...] = (OF_LOSS,)
    preset: str | None = None
    n_estimators: int | Literal["auto"] = "auto"
    learning_rate: float | None = None
    max_depth: int | Literal["auto"] | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1
    min_child_weight: float = 1e-3
    l2_regularization: float | None = None
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    subsample: float | None = None
    max_features: float | str | None = "auto"
    max_features_per_tree: float | str | None = None
    max_bins: int | None = None
    splitter: Literal["best", "random"] | None = None
    symmetric_trees: bool | None = None
    vector_leaves: bool | None = None
    category_statistics: bool | None = None
    linear_columns: bool | None = None
    generated_columns: bool | None = None
    validation_fraction: float | None = None
    n_iter_no_change: int | None = None
    device: Literal["cpu", "cuda"] = "cpu"
    callbacks: tuple[Callable[[Any], Any], ...] = field(default=(), repr=False)
    n_jobs: int | None = field(default=None, repr=False)
    verbose: int | None = field(default=None, repr=False)

    @property
    def is_auto(self) -> bool:
        """Whether trials choose the trees and the number of rounds."""
        return self.n_estimators == "auto"

    @property
    def is_textbook(self) -> bool:
        """Whether options that are left open are off, unlike in the default booster."""
        return not self.is_auto and self.preset is None

    def standing(self, validation: Sequence[float]) -> Standing:
        """From a loss and the metrics. The loss stands in for a metric that is NaN."""
        loss, metric = validation[:2]
        return Standing(loss if math.isnan(metric) else self.metrics[0].shortfall(metric), loss)

    @property
    def stops_early(self) -> bool:
        return self.is_auto or self.n_iter_no_change is not None

    @property
    def finds_text(self) -> bool:
        """A text score is linear in words and is a target statistic, so either switch ends it."""
        is_allowed = False not in (self.linear_columns, self.category_statistics)
        return self.columns.free_text is None and not self.is_textbook and is_allowed

    @property
    def generates_columns(self) -> bool:
        if self.generated_columns is None:
            return not self.is_textbook and self.is_on(self.linear_columns)
        return bool(self.generated_columns)

    def is_on(self, option: bool | None) -> bool:
        """An option left at None is on by default, and off in the textbook algorithm."""
        return not self.is_textbook if option is None else bool(option)
