"""Measure the metrics of some validation rows, again and again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import Link
from hornbeam.jit import Array
from hornbeam.learners.metrics.named import Metric, ScoredRows
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks import Task

Values = tuple[float, ...]
"""One for each metric. NaN where the rows cannot give it, as one class cannot give an AUC."""


class Monitor:
    """A rank or a user's function needs all rows at once, so every worker measures them all."""

    def __init__(
        self, metrics: Sequence[Metric], task: Task, link: Link, outcomes: Outcomes
    ) -> None:
        self._metrics, self._rows = metrics, None
        if any(metric.measure for metric in metrics):
            as_given = replace(outcomes, weights=task.sample_weights(outcomes), offset=None)
            self._rows = ScoredRows(task, link, as_given.map(workers.joined))
            if metrics[0].name == "mape" and not self._rows.outcomes.y.all():
                raise ValueError(
                    "eval_metric='mape' divides by the target, which is 0 in some validation rows, "
                    "so those rows alone would decide. Use 'mae'."
                )

    def __call__(self, loss: float, read_raw: Callable[[], Array]) -> Values:
        """`read_raw` gives this worker's raw predictions, as outputs × rows."""
        if self._rows is None:
            return tuple(metric.shortfall(loss) for metric in self._metrics)
        raw = workers.joined(read_raw(), 1).T
        with workers.alone():
            return tuple(
                metric.measure(self._rows, raw) if metric.measure else metric.shortfall(loss)
                for metric in self._metrics
            )


def pooled(values: Array, sizes: Array) -> Array:
    """The mean of folds × anything × metrics, over the folds that can give each metric."""
    sizes = sizes[:, None, None] * ~np.isnan(values[:, :1])
    with np.errstate(invalid="ignore"):
        fractions = sizes / sizes.sum(0)  # NaN where no fold can.
        return np.asarray(np.where(fractions == 0, 0, values * fractions).sum(0))


def require_measured(metric: Metric, value: float) -> None:
    if math.isnan(value):
        raise ValueError(
            f"eval_metric={metric.name!r} cannot be measured on the validation rows: it needs rows "
            "of two classes, or two rows of a regression. Pass other rows as X_val and y_val, or "
            "leave eval_metric unset."
        )
