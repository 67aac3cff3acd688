"""The best accuracy with no tuning. See docs/algorithms.md."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from hornbeam.core import portable
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator, squeezed
from hornbeam.estimators.boosted import Boosting, Given
from hornbeam.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.estimators.log_odds import LogOddsClassifier
from hornbeam.estimators.uncertainty import Calibrated, Intervals, Sets
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array, working_time
from hornbeam.learners.auto.train import fit_blend
from hornbeam.learners.boosting.empty_columns import fit_without_empty_columns
from hornbeam.learners.validation.row_records import rows_to_record


class _Auto(TreeEstimator, Calibrated):
    _member: ClassVar[type[Boosting]]
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "oof_prediction_",
        "cv_loss_",
        "cv_score_",
        "blend_",
        *Calibrated._saved_attributes,
    )
    __metadata_request__fit: ClassVar = {"groups": True, "time": True}
    time_budget: float | None
    oof_prediction_: Array
    cv_loss_: float
    cv_score_: float
    blend_: list[dict[str, Any]]

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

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
        """Fit to a table of numbers, text, dates and gaps.

        No fold parts the rows of one of `groups`. With `time`, folds are judged on later rows.
        """
        started = working_time()
        p.check_parameters(self, p.COMMON | {"time_budget": (p.NOTHING, p.POSITIVE)})
        member = self._member(**{name: getattr(self, name) for name in p.COMMON})
        job, classes = member._job(Given(X, y, sample_weight, None, groups), Given(), time)
        table, (y, weights) = (
            job.training.table,
            (job.training.outcomes.y, job.training.outcomes.weights),
        )
        recorded = rows_to_record(job.training.used)
        with open_checkpoint(checkpoint) as job.journal:
            model, raw, self.blend_, relations = fit_without_empty_columns(
                fit_blend, job, self.time_budget, started
            )
        if classes is not None:
            self.classes_ = classes
        self._adopt_fitted(model, table)
        self._record_rows(table, recorded)
        self.oof_prediction_ = squeezed(self._response(raw))
        rows = np.flatnonzero(~np.isnan(raw[:, 0]))
        self.cv_loss_, self.cv_score_ = self._scores(
            y[rows], self.oof_prediction_[rows], None if weights is None else weights[rows]
        )
        if y.ndim == 1:
            self._calibrate_from(table, y, weights, raw, relations)
        return self

    def _scores(self, y: Array, predicted: Array, weights: Array | None) -> tuple[float, float]:
        raise NotImplementedError

    def _check_restored(self) -> None:
        are_numbers = type(self.cv_loss_) is type(self.cv_score_) is float
        if not (are_numbers and self.oof_prediction_.dtype == np.float64):
            raise ValueError("its cross-validated scores are wrong")


class AutoClassifier(LogOddsClassifier, _Auto, Sets):
    """A blend of boosters of several styles, one on each fold, for a label of any type.

    `cv_loss_` is the log loss and `cv_score_` the accuracy of `oof_prediction_`, which has each
    training row's probabilities from members that never saw it. `time_budget` is in seconds.
    """

    _member = GradientBoostingClassifier
    _saved_attributes = (*_Auto._saved_attributes, "classes_")

    def _scores(self, y: Array, predicted: Array, weights: Array | None) -> tuple[float, float]:
        losses = -portable.log(np.maximum(predicted[np.arange(len(y)), y], np.finfo(float).tiny))
        loss, accuracy = np.average([losses, predicted.argmax(axis=1) == y], 1, weights).tolist()
        return loss, accuracy

    def _check_restored(self) -> None:
        super()._check_restored()
        _Auto._check_restored(self)


class AutoRegressor(RegressorMixin, _Auto, Intervals):
    """A blend of boosters of several styles, one on each fold, for an amount.

    `cv_loss_` is the RMSE and `cv_score_` the R² of `oof_prediction_`, which has each training
    row's prediction from members that never saw it. `time_budget` is in seconds.
    """

    _member = GradientBoostingRegressor

    def _scores(self, y: Array, predicted: Array, weights: Array | None) -> tuple[float, float]:
        errors = np.average((y - predicted) ** 2, 0, weights)
        spreads = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
        unexplained = np.divide(errors, spreads, np.array(errors > 0, float), where=spreads > 0)
        return float(np.sqrt(errors.mean())), float(1 - unexplained.mean())

    def _check_restored(self) -> None:
        super()._check_restored()
        if self.model_.link != "identity":
            raise ValueError("its trees are not a regressor's")

    @property
    def n_outputs_(self) -> int:
        return self.model_.n_outputs

    def predict(self, X: Any) -> Array:
        """A value a row; for several targets, a column for each."""
        return squeezed(self._raw(X, None))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
