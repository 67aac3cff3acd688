"""Set and tune the decision threshold of a fitted classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hornbeam.data.errors import listing
from hornbeam.estimators import parameters as p
from hornbeam.estimators.fitted import FittedModel
from hornbeam.jit import Array
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.thresholds import THRESHOLD_METRICS, RocCorners, read_costs
from hornbeam.learners.tasks import Classification
from hornbeam.learners.tasks.classification import position_of_positive


def two_class_task(fitted: FittedModel) -> Classification:
    task: Any = fitted.task
    if not task.has_two_classes:
        found = f"{task.n_targets} targets" if task.n_targets > 1 else task.class_counts[0]
        raise ValueError(f"A threshold decides between two classes, and this model has {found}.")
    return task


def with_threshold(fitted: FittedModel, threshold: Any) -> FittedModel:
    if threshold is None:
        return fitted.with_task(replace(fitted.task, threshold=None))  # type: ignore[call-arg]
    task = two_class_task(fitted)
    if not p.between(0, 1).accepts(threshold):
        raise ValueError(
            f"threshold_ must be a probability from 0 to 1, or None. Got {threshold!r}."
        )
    return fitted.with_task(replace(task, threshold=float(threshold)))


def with_positive_class(fitted: FittedModel, label: Any) -> FittedModel:
    task = two_class_task(fitted)
    return fitted.with_task(
        task.with_positive(position_of_positive(task.classes[0].tolist(), label))
    )


def corners_of_rows(fitted: FittedModel, rows: Dataset, raw: Array) -> RocCorners:
    outcomes = rows.outcomes.take(rows.used)
    if (corners := fitted.roc_corners(outcomes.y, raw[rows.used], outcomes.weights)) is None:
        raise ValueError("tune_threshold needs rows of both classes, and y has only one.")
    return corners


def kept_corners(fitted: FittedModel, n_jobs: int | None) -> RocCorners:
    if (corners := fitted.kept_counts(n_jobs)) is None:
        raise ValueError(
            "tune_threshold needs rows of both classes that the model has not seen, and this "
            f"{fitted.name} held out none. Pass it X and y, of rows that were not in fit."
        )
    return corners


def best_threshold(task: Classification, corners: RocCorners, metric: Any, costs: Any) -> float:
    if not p.named(*THRESHOLD_METRICS).accepts(metric):
        raise ValueError(
            f"A threshold is tuned by {listing(list(THRESHOLD_METRICS))}, or by costs=. "
            f"Got metric={metric!r}."
        )
    return corners.best(metric, None if costs is None else read_costs(costs), task.positive)
