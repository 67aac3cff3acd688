"""The parameters that choose a loss and a metric, which boosters and Auto share."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator, with_parameters
from hornbeam.jit import Array
from hornbeam.learners import objectives
from hornbeam.learners.metrics.named import Metric, metric_names
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.tasks import Classification, Regression, Task

FUNCTIONS = "loss", "eval_metric"
"""The parameters that may hold functions, which a model file cannot."""
INTERACTIONS = p.NOTHING, p.named("pairwise", "no_interactions"), p.LIST


def metric_choices(task: type[Task]) -> tuple[p.Choice, ...]:
    name = p.named(*metric_names(task))

    def is_list(value: Any) -> bool:
        has_items = isinstance(value, list | tuple) and len(value) > 0
        return has_items and all(name.accepts(item) or callable(item) for item in value)

    return p.NOTHING, name, p.FUNCTION, p.Choice("a list of these", is_list)


def without_functions(parameters: dict[str, Any]) -> dict[str, Any]:
    """For a model file. Fitting again is then refused until the functions are given back."""

    def saved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(saved, value))
        return "custom" if callable(value) else value

    return parameters | {name: saved(parameters[name]) for name in FUNCTIONS if name in parameters}


def warn_if_upside_down(metric: Metric, curves: dict[str, Array]) -> None:
    if metric.is_users and len(curves[metric.name]) == 1:
        warnings.warn(
            f"By the function {metric.name} in eval_metric, no round was better than the first, so "
            "the model has hardly learned. Lower must be better: if it is a score, negate it.",
            stacklevel=2,
        )


def require_quantile_loss(estimator: Any) -> bool:
    if estimator.loss != "quantile":
        raise AttributeError(
            "predict_quantiles needs loss='quantile', with the quantiles in alpha."
        )
    return True


@with_parameters
class RegressionLosses(TreeEstimator):
    """What a boosted regressor has.

    Parameters
    ----------
    loss : str or callable
        `"squared_error"`, `"absolute_error"`, `"huber"`, `"quantile"`, `"poisson"`, `"gamma"`,
        `"tweedie"`, or a function `(y, raw) -> (gradient, hessian)`: see [Losses](losses.md).
    alpha : float or list
        The quantile, or several in ascending order. For Huber's loss, the fraction of errors that
        are squared.
    power : float
        Tweedie's power, from 1 (Poisson) to 2 (gamma).
    """

    loss: str | Callable[..., Any] = "squared_error"
    alpha: float | Sequence[float] = 0.9
    power: float = 1.5

    _choices: ClassVar = {
        "loss": (p.named(*objectives.FOR_REGRESSION), p.FUNCTION),
        "alpha": (p.PROPER_FRACTION, p.RISING_FRACTIONS),
        "power": (p.between(1, 2),),
        "eval_metric": metric_choices(Regression),
    }
    _links = "identity", "log", "sorted"

    def _new_task(self, earlier: Any) -> Task:
        if self.loss == "quantile":
            return Regression(False, np.array(self.alpha, np.float64, ndmin=1))
        if np.ndim(self.alpha):
            raise ValueError(
                f"alpha lists quantiles, but loss is {self.loss!r}. Set loss='quantile'."
            )
        return Regression(objectives.regression_objective(self.loss).takes_several_targets)

    def _loss(self, task: Any) -> Loss:
        return objectives.regression_loss(self.loss, vars(self))

    @property
    def quantiles_(self) -> Array | None:
        """Those that it predicts, if its loss is "quantile"."""
        return self.fitted_.task.quantiles  # type: ignore[attr-defined]

    @available_if(require_quantile_loss)
    def predict_quantiles(self, X: Any, quantiles: Any = None, *, offset: Any = None) -> Array:
        """Rows × quantiles, which never cross. They must be among `alpha`; by default all are."""
        fitted: Any = self.fitted_
        return fitted.response(self._raw(X, offset))[:, fitted.task.quantile_positions(quantiles)]

    def __sklearn_tags__(self) -> Any:
        tags, objective = super().__sklearn_tags__(), objectives.regression_objective(self.loss)
        tags.target_tags.multi_output = objective.takes_several_targets
        tags.target_tags.positive_only = objective.link == "log"
        return tags


@with_parameters
class ClassificationLosses(TreeEstimator):
    """What a boosted classifier has.

    Parameters
    ----------
    loss : str or callable
        `"log_loss"`, `"exponential"` for two classes, or a function `(y, raw) -> (gradient,
        hessian)` of class numbers and log-odds.
    class_weight : dict, "balanced" or None
        A factor for the weights of each class. `"balanced"` makes the classes weigh the same.
    positive_class : label or None
        Of two classes, [the one](metrics.md#the-positive-class) that F1, average precision and
        costs take as positive.
    """

    loss: str | Callable[..., Any] = "log_loss"
    class_weight: Any = None
    positive_class: Any = None

    _choices: ClassVar = {
        "loss": (p.named(*objectives.FOR_CLASSIFICATION), p.FUNCTION),
        "class_weight": (p.NOTHING, p.named("balanced"), p.MAPPING),
        "eval_metric": metric_choices(Classification),
    }
    _links = "logit", "half-logit", "softmax"
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _new_task(self, earlier: Any) -> Task:
        task = replace(earlier or Classification(), positive_label=self.positive_class)
        return replace(task, class_weight=self.class_weight, takes_several_targets=False)

    def _loss(self, task: Any) -> Loss:
        return objectives.classification_loss(self.loss, task.n_boosted_outputs, vars(self))
