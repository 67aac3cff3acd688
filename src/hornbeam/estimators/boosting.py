"""Gradient and Newton boosting. The parameters are described in docs/api.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.core import peers
from hornbeam.data import targets
from hornbeam.data.edges import MAX_BINS
from hornbeam.data.inference import name_columns
from hornbeam.data.table import as_table
from hornbeam.ensembles import objectives
from hornbeam.ensembles.custom_loss import Custom
from hornbeam.ensembles.objectives import Objective, Outcomes
from hornbeam.estimators import amount_losses
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator, squeezed
from hornbeam.estimators.boosting_fit import Fitted, fit_booster
from hornbeam.estimators.boosting_setup import Job, Rows
from hornbeam.estimators.classes import encode_classes
from hornbeam.estimators.log_odds import LogOddsClassifier, output_count
from hornbeam.estimators.uncertainty import Calibrated, Intervals, Sets
from hornbeam.formats.journal import open_journal
from hornbeam.grow.workspace import MAX_LEAVES
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.predict.links import probabilities

CHOICES = p.COMMON | {
    "method": (p.named("newton", "gradient"),),
    "n_estimators": (p.named("auto"), p.whole(1)),
    "learning_rate": (p.NOTHING, p.POSITIVE),
    "max_depth": (p.named("auto"), p.NOTHING, p.whole(1)),
    "max_leaf_nodes": (p.NOTHING, p.whole(2, MAX_LEAVES)),
    "min_samples_leaf": (p.whole(1), p.PROPER_SHARE),
    "min_child_weight": (p.NOT_NEGATIVE,),
    "l2_regularization": (p.NOTHING, p.NOT_NEGATIVE),
    "l1_regularization": (p.NOT_NEGATIVE,),
    "min_split_gain": (p.NOT_NEGATIVE,),
    "subsample": (p.NOTHING, p.SHARE),
    "max_features": (p.named("auto"), *p.MAX_FEATURES),
    "max_bins": (p.NOTHING, p.whole(2, MAX_BINS)),
    "splitter": (p.NOTHING, p.named("best", "random")),
    "symmetric_trees": (p.NOTHING, p.FLAG),
    "vector_leaves": (p.NOTHING, p.FLAG),
    "category_statistics": (p.NOTHING, p.FLAG),
    "linear_columns": (p.NOTHING, p.FLAG),
    "interaction_cst": (p.NOTHING, p.named("pairwise", "no_interactions"), p.LIST),
    "validation_fraction": (p.NOTHING, p.PROPER_SHARE),
    "n_iter_no_change": (p.NOTHING, p.whole(1)),
    "tol": (p.NOT_NEGATIVE,),
    "warm_start": (p.FLAG,),
    "callbacks": (
        p.NOTHING,
        p.FUNCTION,
        p.Choice(
            "a list of them", lambda value: p.LIST.accepts(value) and all(map(callable, value))
        ),
    ),
    "device": (p.named("cpu", "cuda"),),
}


class Given(NamedTuple):
    """The arguments of `fit` for one set of rows, as the user passed them."""

    X: Any = None
    y: Any = None
    weights: Any = None
    offset: Any = None
    groups: Any = None


class Boosting(TreeEstimator):
    _choices: ClassVar[dict[str, tuple[p.Choice, ...]]]
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "train_score_",
        "validation_score_",
        "stopped_early_",
        "learning_rate_",
        "_seed",
    )
    loss: Any
    device: str
    warm_start: bool
    random_state: Any
    train_score_: Array
    validation_score_: Array
    _seed: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
        time: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Fit to a table of numbers, text, dates and gaps.

        `X_val` and `y_val` are rows for early stopping to watch. Without them it holds out rows of
        X: the latest by `time`, and whole `groups`. `offset` is added to the raw prediction.
        `checkpoint` is a file from which the same call goes on if this one is stopped.
        """
        return self._fit(
            Given(X, y, sample_weight, offset, groups),
            Given(X_val, y_val, sample_weight_val, offset_val, None),
            time,
            checkpoint,
        )

    def _fit(self, given: Given, watched: Given, time: Any, checkpoint: Any) -> Self:
        fit: Callable[[Job], Fitted] = fit_booster
        if self.device == "cuda":
            from hornbeam.estimators import device  # It would slow every start.

            given, watched = (Given(*device.adopt(*own)) for own in (given, watched))
            fit = device.fit_on_device
        job, classes = self._job(given, watched, time)
        table, is_warm = job.training.table, job.earlier is not None
        with open_journal(checkpoint) as job.journal:
            model, history, self.stopped_early_, self.learning_rate_ = fit(job)
        losses = [step.validation_loss for step in history if step.validation_loss is not None]
        earlier: Any = (self.train_score_, self.validation_score_) if is_warm else ([], [])
        self.train_score_ = np.append(earlier[0], [step.train_loss for step in history])
        self.validation_score_, self._seed = np.append(earlier[1], losses), job.seed
        if classes is not None:
            self.classes_ = classes
        self._adopt_fitted(model, table, is_warm)
        return self

    def _job(self, given: Given, watched: Given, time: Any) -> tuple[Job, Array | None]:
        """The checked arguments, and the classes if there are any."""
        p.check_parameters(self, self._choices)
        if (watched.X is None) != (watched.y is None):
            raise ValueError("X_val and y_val go together: pass both or neither.")
        if (watched.offset is not None) != (given.offset is not None and watched.X is not None):
            raise ValueError("Pass offset_val if, and only if, you pass both offset and X_val.")
        table, is_warm = as_table(given.X), self.warm_start and hasattr(self, "model_")
        name_columns(table)
        classes = getattr(self, "classes_", None) if is_warm else None
        training, classes = self._rows(given._replace(X=table), classes, "")
        n_outputs, validation = self._output_count(training.outcomes.y, classes), None
        if is_warm and n_outputs != self.model_.n_outputs:
            raise ValueError(
                f"A warm start must keep the model's {self.model_.n_outputs} outputs, but this fit "
                f"has {n_outputs}. Set warm_start=False."
            )
        if watched.X is not None:
            validation, _ = self._rows(watched, classes, "_val")
            if validation.outcomes.y.shape[1:] != training.outcomes.y.shape[1:]:
                raise ValueError("y_val must have as many columns as y.")
        groups = training.outcomes.queries
        if groups is None and given.groups is not None:
            groups = targets.read_groups(given.groups, table.n_rows)
        job = Job(
            settings=self,
            training=training,
            validation=validation,
            groups=groups,
            times=None if time is None else targets.read_times(time, table.n_rows),
            n_outputs=n_outputs,
            make_objective=self._objective(classes),
            earlier=self.model_ if is_warm else None,
            seed=self._seed if is_warm else p.resolve_seed(self.random_state),
        )
        return job, classes

    def _rows(self, given: Given, classes: Array | None, suffix: str) -> tuple[Rows, Array | None]:
        table = as_table(given.X)
        if peers.total(table.n_rows) == 0:
            raise ValueError(f"X{suffix} has no rows.")
        weights = targets.read_weights(given.weights, table.n_rows, f"sample_weight{suffix}")
        y, weights, classes = self._read_target(
            given.y, table.n_rows, weights, classes, f"y{suffix}"
        )
        offset = self._read_offset(
            given.offset, table.n_rows, self._output_count(y, classes), f"offset{suffix}"
        )
        queries = self._read_queries(given.groups, y, weights, suffix)
        return Rows.weighted(table, Outcomes(y, weights, offset, queries)), classes

    def _output_count(self, y: Array, classes: Array | None) -> int:
        return y.shape[1] if y.ndim == 2 else output_count(classes)

    def _read_offset(self, offset: Any, n_rows: int, n_outputs: int, subject: str) -> Array | None:
        return targets.read_offset(offset, n_rows, n_outputs, subject)

    def _read_queries(
        self, groups: Any, y: Array, weights: Array | None, suffix: str
    ) -> Array | None:
        return None

    def _read_target(
        self, y: Any, n_rows: int, weights: Array | None, classes: Array | None, subject: str
    ) -> tuple[Array, Array | None, Array | None]:
        raise NotImplementedError

    def _objective(self, classes: Array | None) -> Callable[..., Objective]:
        raise NotImplementedError

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        return self.model_.n_trees // self.n_trees_per_iteration_

    @property
    def n_trees_per_iteration_(self) -> int:
        return self.model_.n_outputs // self.model_.width

    def _raw(self, X: Any, offset: Any) -> Array:
        if self.device != "cuda" or not is_on_device(X):
            return super()._raw(X, offset)
        from hornbeam.estimators import device

        table, offset = device.adopt(X, offset)
        return device.raw_of(self._fitted_model(), table, self._offset(offset, table.n_rows))

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Array]:
        features = self._features(X)
        offset = self._offset(offset, features.n_rows)
        return self._predictor.staged(features, offset, self.n_trees_per_iteration_, self.n_jobs)

    def _leaves_by_round(self, X: Any) -> Array:
        leaves = self._leaves(X)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    def _parameters_to_save(self) -> dict[str, Any]:
        """Functions stay behind; the model predicts without them."""
        parameters = super()._parameters_to_save() | {"callbacks": None}
        return parameters | {"loss": "custom"} if callable(self.loss) else parameters


class GradientBoostingRegressor(RegressorMixin, Boosting, Intervals):
    """Boosted trees for an amount.

    By default it chooses its trees and rounds on held-out rows, then fits all rows. An integer
    `n_estimators` fits exactly that many rounds on all rows. `loss` is "squared_error",
    "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", or a function
    `(y, raw) -> (gradient, hessian)`. With squared error, `y` may have several columns.
    """

    _choices = CHOICES | {
        "loss": (p.named(*amount_losses.NAMES), p.FUNCTION),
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
        y = amount_losses.read_amounts(self.loss, self.power, y, n_rows, weights, subject)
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
        return amount_losses.objective(self.loss, self.alpha, self.power)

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

    @available_if(lambda self: self.loss == "quantile")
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
        tags.target_tags.multi_output = self.loss == "squared_error"
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags


class GradientBoostingClassifier(LogOddsClassifier, Boosting, Sets):
    """Boosted trees for a label of any type.

    By default it chooses its trees and rounds on held-out rows, then fits all rows. An integer
    `n_estimators` fits exactly that many rounds on all rows. `loss` is "log_loss", "exponential"
    (two classes), or a function `(y, raw) -> (gradient, hessian)` of class numbers and log-odds.
    """

    _choices = CHOICES | {
        "loss": (p.named("log_loss", "exponential"), p.FUNCTION),
        "class_weight": (p.NOTHING, p.named("balanced"), p.MAPPING),
    }
    _saved_attributes = (*Boosting._saved_attributes, *Calibrated._saved_attributes, "classes_")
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
        is_binary = output_count(classes) == 1
        if callable(self.loss):
            return partial(Custom, function=self.loss, link="logit" if is_binary else "softmax")
        if self.loss == "log_loss":
            return objectives.Logistic if is_binary else objectives.Softmax
        if not is_binary:
            raise ValueError(
                f"loss='exponential' takes two classes, but y has {output_count(classes)}. "
                "Use loss='log_loss'."
            )
        return objectives.Exponential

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
