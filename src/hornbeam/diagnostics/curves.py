"""Loss by number of trees."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.inputs import BAGS, has_external_members, require_fitted
from hornbeam.diagnostics.judged import Judged, judge
from hornbeam.diagnostics.measures import Measure, choose_measure
from hornbeam.diagnostics.overlap import leaves_rows_out, out_of_bag
from hornbeam.estimators.imported import ImportedEstimator
from hornbeam.estimators.tree import DecisionTree
from hornbeam.jit import Array
from hornbeam.learners.averaging import running_means


@dataclass(frozen=True)
class LearningCurve(Result):
    n_trees: Array
    """Rounds, for boosting."""
    training: Array | None
    validation: Array | None
    out_of_bag: Array | None
    metric: str


def is_bag(model: Any) -> bool:
    """Whether its members have equal say, and were fitted apart."""
    if isinstance(model, ImportedEstimator):
        return model.model_.combination == "mean" and model.model_.link != "samme"
    return isinstance(model, BAGS)


def why_no_curve(model: Any) -> str | None:
    require_fitted(model)
    if isinstance(model, DecisionTree):
        return "is one tree"
    if hasattr(model, "cv_loss_"):
        return "blends several boosters, so its trees are not one sequence"
    return None


def require_curve(model: Any, diagnostic: str) -> None:
    if reason := why_no_curve(model):
        raise ValueError(f"{diagnostic} takes an ensemble, and {type(model).__name__} {reason}.")


def _trees_a_round(model: Any) -> int:
    return (
        1 if has_external_members(model) else max(model.model_.n_outputs // model.model_.width, 1)
    )


def count_rounds(model: Any) -> int:
    n_trees = len(model) if has_external_members(model) else model.model_.n_trees
    return max(-(-n_trees // _trees_a_round(model)), 1)


def _checkpoints(model: Any, max_points: int | None) -> Array:
    """Numbers of rounds: every so many, and all."""
    total = count_rounds(model)
    step = -(-total // (max_points or total))
    return np.minimum(np.arange(step, total + step, step), total)


def _stages(judged: Judged, counts: Array) -> Iterator[Array]:
    """Rows × amounts or probabilities, after each of the `_checkpoints`."""
    model, step = judged.model, int(counts[0])
    stages = model.fitted_.staged_raw(judged.inputs.X, judged.offset, model.n_jobs, step)
    return map(model.fitted_.response, stages)


def _at(counts: Array, stages: Iterable[Array]) -> Iterator[Array]:
    return compress(stages, np.isin(np.arange(1, counts[-1] + 1), counts))


def curves_of(
    training: Judged | None, validation: Judged | None, measure: Measure, max_points: int | None
) -> LearningCurve:
    """`learning_curve` for rows that are already judged. Either may be a sample, or absent."""
    model = next(own.model for own in (training, validation) if own is not None)
    counts = _checkpoints(model, max_points)

    def curve(judged: Judged, stages: Iterable[Array]) -> Array:
        return np.array([measure.of(judged, stage) for stage in stages])

    own, held = (
        curve(rows, _stages(rows, counts)) if rows else None for rows in (training, validation)
    )
    left_out = None
    if training is not None and leaves_rows_out(training):
        left_out = curve(training, _at(counts, running_means(out_of_bag(training))))
    return LearningCurve(counts, own, held, left_out, measure.name)


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    X_val: Any = None,
    y_val: Any = None,
    *,
    sample_weight: Any = None,
    sample_weight_val: Any = None,
    metric: str | None = None,
    max_points: int | None = None,
    offset: Any = None,
    offset_val: Any = None,
    groups: Any = None,
    groups_val: Any = None,
) -> LearningCurve:
    """The loss after each tree: on the training rows `X`, out of bag, and on `X_val` if given.

    `metric` is "error" (the default), "brier" or "log_loss" for classes. For amounts it is the
    loss that the model was fitted to, or "squared_error" or "absolute_error".
    """
    require_curve(model, "learning_curve")
    if max_points is not None and max_points < 1:
        raise ValueError(f"max_points must be at least 1. Got {max_points!r}.")
    training, validation = judge(model, X, y, sample_weight, offset=offset, groups=groups), None
    if X_val is not None:
        validation = judge(
            model, X_val, y_val, sample_weight_val, offset=offset_val, groups=groups_val
        )
    return curves_of(training, validation, choose_measure(training, metric), max_points)
