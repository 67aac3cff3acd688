"""The best accuracy with no tuning."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hornbeam.data.inference import name_columns
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import STAGED, TreeEstimator, with_parameters
from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.estimators.fitted import FittedModel
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array, working_time
from hornbeam.learners import objectives
from hornbeam.learners.auto.train import AutoConfig, train_auto
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks import Classification, Regression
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
    text_features : "auto", list or None
        The columns to read as [free text](text.md), by name or position. `"auto"` finds them, and
        None reads all text as categories.

    Attributes
    ----------
    oof_prediction_ : ndarray
        For each training row, the prediction or probabilities from members that never saw it. NaN
        for a row of weight 0, or one that no fold held out.
    cv_loss_ : float
        The RMSE or log loss of `oof_prediction_`.
    cv_score_ : float
        Its R² or accuracy.
    blend_ : list of dict
        For each preset in the model: a description under `style`, and its `weight`, `members` and
        `trees`. Then the `rounds` and `learning_rate` of its trial on the folds, and whether that
        `stopped_early` rather than at a limit.
    """

    time_budget: float | None = None
    text_features: Any = "auto"

    _choices: ClassVar = p.COMMON | {
        "time_budget": (p.NOTHING, p.POSITIVE),
        "text_features": p.TEXT_FEATURES,
    }
    _lacks = STAGED
    _links = "identity", "logit", "softmax"
    _saved: ClassVar = {
        "oof_prediction": "oof_prediction_",
        "cv_loss": "cv_loss_",
        "cv_score": "cv_score_",
        "blend": "blend_",
    }
    __metadata_request__fit: ClassVar = {"groups": True, "time": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Fit to a table of numbers, text, dates and missing values."""
        started, has_classes = working_time(), self._task is Classification
        p.check_parameters(self, self._choices)
        task = self._task(takes_several_targets=not has_classes)
        train = read_dataset(task, X, y, sample_weight, groups=groups, time=time)
        if has_classes:
            loss = objectives.classification_loss("log_loss", train.task.n_boosted_outputs, {})
        else:
            loss = objectives.regression_loss("squared_error", {})
        boosting = self._config(
            BoostingConfig,
            loss=loss,
            seed=p.resolve_seed(self.random_state),
            tol=(GradientBoostingClassifier if has_classes else GradientBoostingRegressor).tol,
            columns=p.column_config(self, name_columns(train.table)),
        )
        with open_checkpoint(checkpoint) as opened:
            result = train_auto(AutoConfig(boosting, self.time_budget, started), train, opened)

        table, outcomes, raw = train.table, train.outcomes, result.out_of_fold
        fitted = FittedModel(type(self).__name__, train.task, result.model, table.has_text_names)
        fitted.training_rows = record_rows((), result.model, table, train.used)
        if train.task.n_targets == 1:
            fitted.calibration_source = HeldOut.of_folds(
                table, outcomes.y, outcomes.weights, raw, result.relations
            )
        self._adopt(fitted)
        self.blend_: list[dict[str, Any]] = result.parts
        self._keep_scores(outcomes, raw)
        return self

    def _keep_scores(self, outcomes: Outcomes, raw: Array) -> None:
        task: Any = self.fitted_.task
        response, rows = self.fitted_.response(raw), np.flatnonzero(~np.isnan(raw[:, 0]))
        y = np.atleast_2d(outcomes.y[rows].T)
        weights = np.ones(len(rows)) if outcomes.weights is None else outcomes.weights[rows]
        self.oof_prediction_: Array = squeezed(response)
        self.cv_loss_: float = task.held_out_loss(y, response[rows], weights)
        self.cv_score_: float = task.held_out_score(y, response[rows], weights)

    def _check_restored(self) -> None:
        are_numbers = type(self.cv_loss_) is type(self.cv_score_) is float
        if not (are_numbers and self.oof_prediction_.dtype == np.float64):
            raise ValueError("its cross-validated scores are wrong")


@with_parameters
class AutoClassifier(Auto, ClassifierMixin, BaseEstimator):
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


@with_parameters
class AutoRegressor(Auto, RegressorMixin, BaseEstimator):
    """A blend of boosters for regression, with no tuning. `y` may have several columns.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.AutoRegressor().fit(X, y)
    >>> model.oof_prediction_.shape
    (200,)
    """

    _task = Regression

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
