"""The loss, or another metric, by number of trees."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from math import ceil
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, judge
from hornbeam.diagnostics.inputs import BAGGED, has_external_members, require_predicts_y
from hornbeam.diagnostics.losses import Measure
from hornbeam.diagnostics.metrics import choose_measure
from hornbeam.estimators.additive import Additive
from hornbeam.estimators.causal import CausalForest
from hornbeam.estimators.imported import ImportedEstimator
from hornbeam.estimators.isolation import IsolationForest
from hornbeam.estimators.survival import RandomSurvivalForest
from hornbeam.estimators.tree import DecisionTree
from hornbeam.jit import Array
from hornbeam.learners.averaging import running_means


@dataclass(frozen=True)
class LearningCurve(Result):
    """The loss, or another metric, as trees are added.

    Attributes
    ----------
    n_trees : ndarray
        The number of trees, or of boosting rounds, at each point.
    training, validation, out_of_bag : ndarray or None
        Its value on each set of rows that there is.
    metric : str
        Its name.
    is_higher_better : bool
        True for a score such as AUC, and False for a loss.
    """

    n_trees: Array
    training: Array | None
    validation: Array | None
    out_of_bag: Array | None
    metric: str
    is_higher_better: bool = False

    def _columns(self) -> dict[str, Any]:
        columns = super()._columns()
        del columns["is_higher_better"]
        return columns


def is_bagging(model: Any) -> bool:
    """Whether it averages members that were fitted independently, as a forest does."""
    if isinstance(model, ImportedEstimator | RandomSurvivalForest | CausalForest | IsolationForest):
        return model.model_.combination == "mean" and model.model_.link != "samme"
    return isinstance(model, BAGGED)


def why_no_curve(model: Any) -> str | None:
    require_predicts_y(model)
    if isinstance(model, DecisionTree):
        return "is one tree"
    if hasattr(model, "cv_loss_"):
        return "blends several boosters, so its trees are not one sequence"
    if isinstance(model, Additive):
        return "keeps a table for each term, and not its rounds"
    return None


def require_curve(model: Any, diagnostic: str) -> None:
    if reason := why_no_curve(model):
        raise ValueError(f"{diagnostic} takes an ensemble, and {type(model).__name__} {reason}.")


def count_rounds(model: Any) -> int:
    if has_external_members(model):
        return len(model)
    trees = model.model_
    return max(ceil(trees.n_trees / max(trees.n_outputs // trees.width, 1)), 1)


def curves_of(
    training: Judged | None, validation: Judged | None, measure: Measure, max_points: int | None
) -> LearningCurve:
    """`learning_curve` for rows that are already read. Either may be a sample, or absent."""
    model = next(filter(None, (training, validation))).model
    total = count_rounds(model)
    step = ceil(total / (max_points or total))
    counts = np.minimum(np.arange(step, total + step, step), total)

    def curve(rows: Judged | None) -> Array | None:
        if rows is None:
            return None
        stages = model.fitted_.staged_raw(rows.inputs.X, rows.offset, model.n_jobs, step)
        return np.array([measure.of(rows, model.fitted_.response(raw)) for raw in stages])

    left_out = None
    if training is not None and training.leaves_rows_out:
        means = compress(running_means(training.out_of_bag()), np.isin(range(1, total + 1), counts))
        left_out = np.array([measure.of(training, mean) for mean in means])
    values = curve(training), curve(validation), left_out
    return LearningCurve(counts, *values, measure.name, measure.is_higher_better)


@documented("curve = hb.diagnostics.learning_curve(classifier, X, y, X_test, y_test)")
def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    X_val: Any = None,
    y_val: Any = None,
    *,
    sample_weight: Any = None,
    sample_weight_val: Any = None,
    metric: Any = None,
    max_points: int | None = None,
    offset: Any = None,
    offset_val: Any = None,
    groups: Any = None,
    groups_val: Any = None,
) -> LearningCurve:
    """Measure a metric after each tree: on the training rows `X`, out of bag, and on `X_val`.

    Parameters
    ----------
    metric : str or callable, optional
        Anything that `eval_metric` takes singly, or "error", "brier", "squared_error" or
        "absolute_error". By default it is the model's first `eval_metric`. Without one, it is
        "error" for a classifier, and otherwise the loss that the model was fitted to.
    max_points : int, optional
        Measure at no more than this many evenly spaced points.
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
