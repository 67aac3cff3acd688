"""The best accuracy with no tuning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hornbeam.data.inference import name_columns
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import STAGED, TreeEstimator, with_parameters
from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.estimators.display import html_table
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.losses import (
    INTERACTIONS,
    ClassificationLosses,
    RegressionLosses,
    warn_if_upside_down,
    without_functions,
)
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array, working_time
from hornbeam.learners.auto.train import AutoConfig, train_auto
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.metrics.named import LOSS, read_metrics
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks import Classification, Regression, Task
from hornbeam.learners.tasks.task import squeezed
from hornbeam.learners.validation.calibration import HeldOut
from hornbeam.learners.validation.row_records import record_rows


@with_parameters
class Auto(TreeEstimator):
    """The best accuracy with no tuning: a blend of several kinds of booster, chosen on folds.

    Parameters
    ----------
    time_budget : float or None
        [Seconds for `fit`](algorithms.md#under-a-time-budget). With a budget, the model depends on
        the machine's speed.
    eval_metric : str, callable, list or None
        [What stops the rounds](metrics.md) and weights the members, such as `"auc"` or `"mae"`. In
        a list, the first decides and the others are only recorded. By default, the loss.
    interaction_cst : list, "pairwise", "no_interactions" or None
        Lists of columns that may meet on a path. Unlisted columns form one more group.
    text_features : "auto", list or None
        The columns to read as [free text](text.md), by name or position. `"auto"` finds them, and
        None reads all text as categories.

    Attributes
    ----------
    oof_prediction_ : ndarray
        For each training row, the prediction or probabilities from members that never saw it. NaN
        for a row of weight 0, or one that no fold held out.
    cv_loss_ : float
        The loss of `oof_prediction_`, as a booster's `validation_score_` has it. But for squared
        error it is the RMSE, for a classifier the log loss without class weights, and for a
        regressor's own function NaN.
    cv_score_ : float
        Its R² or accuracy, or what `score` gives for several quantiles.
    cv_metrics_ : dict
        Its value of each name in `eval_metric`.
    evals_result_ : dict
        For each name in `eval_metric`, its value on the folds after each round of the preset that
        has most weight. By default the only name is `"loss"`.
    blend_ : list of dict
        For each preset in the model: a description under `style`, and its `weight`, `members` and
        `trees`. Then the `rounds` and `learning_rate` of its trial on the folds, and whether that
        `stopped_early` rather than at a limit.
    """

    time_budget: float | None = None
    eval_metric: Any = None
    interaction_cst: Any = None
    text_features: Any = "auto"

    _choices: ClassVar = p.COMMON | {
        "time_budget": (p.NOTHING, p.POSITIVE),
        "interaction_cst": INTERACTIONS,
        "text_features": p.TEXT_FEATURES,
    }
    _lacks = STAGED
    _saved: ClassVar = {
        "oof_prediction": "oof_prediction_",
        "cv_loss": "cv_loss_",
        "cv_score": "cv_score_",
        "blend": "blend_",
        "cv_metrics": "_metric_values",
        "evals_result": "_metric_curves",
    }
    _metric_values = _metric_curves = cast(Any, ())  # For files of version 1.
    _new_task: ClassVar[Callable[..., Task]]
    _loss: ClassVar[Callable[..., Loss]]
    __metadata_request__fit: ClassVar = {"groups": True, "time": True, "offset": True}
    __metadata_request__score: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Fit to a table of numbers, text, dates and missing values."""
        started, has_classes = working_time(), self._task is Classification
        p.check_parameters(self, self._choices)
        train = read_dataset(self._new_task(None), X, y, sample_weight, offset, groups, time)
        boosting = self._config(
            BoostingConfig,
            loss=self._loss(train.task),
            metrics=read_metrics(self.eval_metric, train.task),
            seed=p.resolve_seed(self.random_state),
            tol=(GradientBoostingClassifier if has_classes else GradientBoostingRegressor).tol,
            columns=p.column_config(self, name_columns(train.table)),
        )
        with open_checkpoint(checkpoint) as opened:
            result = train_auto(AutoConfig(boosting, self.time_budget, started), train, opened)

        table, raw = train.table, result.out_of_fold
        outcomes = replace(train.outcomes, weights=train.task.sample_weights(train.outcomes))
        fitted = FittedModel(type(self).__name__, train.task, result.model, table.has_text_names)
        fitted.training_rows = record_rows((), result.model, table, train.used)
        if train.task.n_targets == 1:
            fitted.calibration_source = HeldOut.of_folds(
                table, outcomes.y, outcomes.weights, raw, result.relations
            )
        self._adopt(fitted)
        self.blend_: list[dict[str, Any]] = result.parts
        self._keep_scores(outcomes, raw, result.scores[0])
        names = [metric.name for metric in boosting.metrics]
        self._metric_values = dict(zip(names, map(float, result.scores[1:]), strict=True))
        self._metric_curves = dict(zip(names, result.curves.T.copy(), strict=True))
        if callable(vars(self)["loss"]) and LOSS in names:  # It is known only up to a constant.
            self._metric_values[LOSS] = np.nan
        warn_if_upside_down(boosting.metrics[0], self._metric_curves)
        return self

    def _keep_scores(self, outcomes: Outcomes, raw: Array, mean_loss: float) -> None:
        fitted, loss = self.fitted_, vars(self)["loss"]
        task: Any = fitted.task
        response, rows = fitted.response(raw), np.flatnonzero(~np.isnan(raw[:, 0]))
        y = np.atleast_2d(outcomes.y[rows].T)
        weights = np.ones(len(rows)) if outcomes.weights is None else outcomes.weights[rows]
        self.oof_prediction_: Array = squeezed(response)
        self.cv_loss_ = np.nan if callable(loss) else float(mean_loss)
        if self._task is Classification or loss == "squared_error":
            self.cv_loss_ = task.held_out_loss(y, response[rows], weights)
        if self._task is Regression and response.shape[1] > len(y):  # Several quantiles.
            self.cv_score_: float = task.score(y[0], response[rows], weights)
        else:
            self.cv_score_ = task.held_out_score(y, response[rows], weights)
        fitted.held_out_counts = fitted.roc_corners(y[0], raw[rows], weights)

    @property
    def cv_metrics_(self) -> dict[str, float]:
        return dict(self._metric_values if self.fitted_ else ())

    @property
    def evals_result_(self) -> dict[str, Array]:
        return dict(self._metric_curves if self.fitted_ else ())

    def _html_repr(self) -> str:
        """What scikit-learn shows in a notebook."""
        shown: str = super()._html_repr()  # type: ignore[misc]
        if not (parts := vars(self).get("blend_")):
            return shown
        return shown + html_table(
            "The fit chose this blend_:", [part.values() for part in parts], [*parts[0]]
        )

    def _parameters_to_save(self) -> dict[str, Any]:
        return without_functions(super()._parameters_to_save())

    def _check_restored(self) -> None:
        are_numbers = type(self.cv_loss_) is type(self.cv_score_) is float
        if not (are_numbers and self.oof_prediction_.dtype == np.float64):
            raise ValueError("its cross-validated scores are wrong")


@with_parameters
class AutoClassifier(ClassificationLosses, Auto, ClassifierMixin, BaseEstimator):
    """A blend of boosters for labels of any type, with no tuning.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.AutoClassifier().fit(X, y)
    >>> model.cv_score_ > 0.8
    True
    """

    _task = Classification
    _choices: ClassVar = Auto._choices | ClassificationLosses._choices


@with_parameters
class AutoRegressor(RegressionLosses, Auto, RegressorMixin, BaseEstimator):
    """A blend of boosters for regression, with no tuning.

    With squared error, `y` may have several columns.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.AutoRegressor().fit(X, y)
    >>> model.oof_prediction_.shape
    (200,)
    """

    _task = Regression
    _choices: ClassVar = Auto._choices | RegressionLosses._choices
