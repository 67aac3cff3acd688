"""Gradient and Newton boosting. The parameters are described in docs/api.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.estimators import amount_losses
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import squeezed
from hornbeam.estimators.boosted import CHOICES, Boosting, Given
from hornbeam.estimators.classes import encode_classes
from hornbeam.estimators.log_odds import LogOddsClassifier, output_count
from hornbeam.estimators.uncertainty import Calibrated, Intervals, Sets
from hornbeam.inference.links import probabilities
from hornbeam.jit import Array
from hornbeam.learners.objectives import FOR_CLASSIFICATION, FOR_REGRESSION
from hornbeam.learners.objectives.custom import Custom
from hornbeam.learners.objectives.objective import Objective


class GradientBoostingRegressor(RegressorMixin, Boosting, Intervals):
    """Boosted trees for an amount.

    By default it chooses its trees and rounds on held-out rows, then fits all rows. An integer
    `n_estimators` fits exactly that many rounds on all rows. `loss` is "squared_error",
    "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", or a function
    `(y, raw) -> (gradient, hessian)`. With squared error, `y` may have several columns.
    """

    _choices = CHOICES | {
        "loss": (p.named(*FOR_REGRESSION), p.FUNCTION),
        "alpha": (p.PROPER_SHARE, amount_losses.RISING_SHARES),
        "power": (p.between(1, 2),),
    }
    _saved_attributes = (*Boosting._saved_attributes, *Calibrated._saved_attributes, "quantiles_")
    alpha: Any
    power: float
    quantiles_: Array | None
    """Those that it predicts, if its loss is "quantile"."""

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        alpha: float | Sequence[float] = 0.9,
        power: float = 1.5,
        method: str = "newton",
        n_estimators: int | str = "auto",
        learning_rate: float | None = None,
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float = 1e-3,
        l2_regularization: float | None = None,
        l1_regularization: float = 0.0,
        min_split_gain: float = 0.0,
        subsample: float | None = None,
        max_features: float | str | None = "auto",
        max_bins: int | None = None,
        splitter: str | None = None,
        symmetric_trees: bool | None = None,
        vector_leaves: bool | None = None,
        category_statistics: bool | None = None,
        linear_columns: bool | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        validation_fraction: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-7,
        warm_start: bool = False,
        callbacks: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _read_target(
        self, y: Any, n_rows: int, weights: Array | None, classes: Array | None, subject: str
    ) -> tuple[Array, Array | None, None]:
        y = amount_losses.read_amounts(self, y, n_rows, weights, subject)
        return y, weights, None

    def _output_count(self, y: Array, classes: Array | None) -> int:
        return np.size(self.alpha) if self.loss == "quantile" else super()._output_count(y, None)

    def _read_offset(self, offset: Any, n_rows: int, n_outputs: int, subject: str) -> Array | None:
        if self.loss == "quantile":
            offset = amount_losses.for_each_quantile(offset, n_rows, n_outputs, subject)
        return super()._read_offset(offset, n_rows, n_outputs, subject)

    def _offset(self, offset: Any, n_rows: int) -> Array | None:
        if self.model_.link == "sorted":
            offset = amount_losses.for_each_quantile(offset, n_rows, self.n_outputs_, "offset")
        return super()._offset(offset, n_rows)

    def _objective(self, classes: Array | None) -> Callable[..., Objective]:
        if np.ndim(self.alpha) and self.loss != "quantile":
            raise ValueError(
                f"alpha lists quantiles, but loss is {self.loss!r}. Set loss='quantile'."
            )
        if callable(self.loss):
            return partial(Custom, function=self.loss, link="identity")
        return FOR_REGRESSION[self.loss].maker(self)

    def _fit(self, given: Given, watched: Given, time: Any, checkpoint: Any) -> Self:
        super()._fit(given, watched, time, checkpoint)
        is_quantile = self.loss == "quantile"
        self.quantiles_ = np.array(self.alpha, np.float64, ndmin=1) if is_quantile else None
        return self

    def _check_restored(self) -> None:
        link, n_outputs, shares = self.model_.link, self.model_.n_outputs, self.quantiles_
        if shares is None:
            suits = link == "identity" or (link == "log" and n_outputs == 1)
        else:
            suits = link == ("sorted" if n_outputs > 1 else "identity")
            suits &= shares.shape == (n_outputs,) and amount_losses.RISING_SHARES.accepts(shares)
        if not suits:
            raise ValueError("its trees do not suit a regressor of its loss")

    @property
    def n_outputs_(self) -> int:
        """How many targets or quantiles it predicts."""
        return self.model_.n_outputs

    @property
    def _n_targets(self) -> int:
        return self.n_outputs_ if self.quantiles_ is None else 1

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """A value a row; for several targets or quantiles, a column for each."""
        return squeezed(self._response(self._raw(X, offset)))

    @available_if(amount_losses.require_quantiles)
    def predict_quantiles(self, X: Any, quantiles: Any = None, *, offset: Any = None) -> Array:
        """Rows × quantiles, which never cross. They must be among `alpha`; by default all are."""
        predicted = self._response(self._raw(X, offset))
        return predicted[:, amount_losses.places_among(self.quantiles_, quantiles)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R². For several quantiles, the mean share of the pinball loss that is explained."""
        from sklearn.metrics import d2_pinball_score, r2_score  # It would slow every start.

        predicted = self.predict(X, offset=offset)
        if self.quantiles_ is None or predicted.ndim == 1:
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        explained = partial(d2_pinball_score, y, sample_weight=sample_weight)
        pairs = zip(predicted.T, self.quantiles_, strict=True)
        return float(np.mean([explained(own, alpha=share) for own, share in pairs]))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return (squeezed(self._response(raw)) for raw in self._staged_raw(X, offset))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds, and × outputs if there are several."""
        return squeezed(self._leaves_by_round(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        loss = amount_losses.named_loss(self)
        tags.target_tags.multi_output = loss.takes_several_targets
        tags.target_tags.positive_only = loss.link == "log"
        return tags


class GradientBoostingClassifier(LogOddsClassifier, Boosting, Sets):
    """Boosted trees for a label of any type.

    By default it chooses its trees and rounds on held-out rows, then fits all rows. An integer
    `n_estimators` fits exactly that many rounds on all rows. `loss` is "log_loss", "exponential"
    (two classes), or a function `(y, raw) -> (gradient, hessian)` of class numbers and log-odds.
    """

    _choices = CHOICES | {
        "loss": (p.named(*FOR_CLASSIFICATION), p.FUNCTION),
        "class_weight": (p.NOTHING, p.named("balanced"), p.MAPPING),
    }
    _saved_attributes = (*Boosting._saved_attributes, *Calibrated._saved_attributes, "classes_")
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}
    class_weight: Any

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "log_loss",
        class_weight: Any = None,
        method: str = "newton",
        n_estimators: int | str = "auto",
        learning_rate: float | None = None,
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float = 1e-3,
        l2_regularization: float | None = None,
        l1_regularization: float = 0.0,
        min_split_gain: float = 0.0,
        subsample: float | None = None,
        max_features: float | str | None = "auto",
        max_bins: int | None = None,
        splitter: str | None = None,
        symmetric_trees: bool | None = None,
        vector_leaves: bool | None = None,
        category_statistics: bool | None = None,
        linear_columns: bool | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        validation_fraction: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        warm_start: bool = False,
        callbacks: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

    def _read_target(
        self, y: Any, n_rows: int, weights: Array | None, classes: Array | None, subject: str
    ) -> tuple[Array, Array | None, Array]:
        return encode_classes(y, n_rows, weights, classes, self.class_weight, subject)

    def _objective(self, classes: Array | None) -> Callable[..., Objective]:
        n_outputs = output_count(classes)
        if callable(self.loss):
            return partial(Custom, function=self.loss, link="softmax" if n_outputs > 1 else "logit")
        loss = (
            FOR_CLASSIFICATION[self.loss]
            if n_outputs == 1
            else FOR_CLASSIFICATION[self.loss].for_more_classes
        )
        if loss is None:
            raise ValueError(
                f"loss={self.loss!r} takes two classes, but y has {n_outputs}. Use loss='log_loss'."
            )
        return loss.maker(self)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy."""
        from sklearn.metrics import accuracy_score  # It would slow every start.

        return float(accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return map(self._labels, self._staged_raw(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        return (probabilities(raw, self.model_.link) for raw in self._staged_raw(X, offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        return map(squeezed, self._staged_raw(X, offset))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds × trees in a round."""
        return self._leaves_by_round(X)
