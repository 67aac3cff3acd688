"""Gradient and Newton boosting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.data.edges import MAX_BINS
from hornbeam.data.inference import name_columns
from hornbeam.deferred import deferred
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator, with_parameters
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.sources import with_offset
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.learners import objectives
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.train import BoostingResult, train_booster
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.tasks import Classification, Regression, Task
from hornbeam.learners.tasks.task import squeezed
from hornbeam.learners.validation.row_records import record_rows, rows_to_record
from hornbeam.trees.histogram.workspace import MAX_LEAVES

device = deferred("hornbeam.learners.boosting.device")
_NEWTON_CHOICES: p.Choices = {
    "method": (p.named("newton", "gradient"),),
    "vector_leaves": (p.NOTHING, p.FLAG),
}


class FitArguments(NamedTuple):
    """The arguments of `fit` for one set of rows, as the user passed them."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any
    groups: Any


@with_parameters
class Boosting(TreeEstimator):
    """Gradient and Newton boosting.

    By default a booster [chooses its trees and rounds](algorithms.md#the-default-booster) on
    held-out rows, and then fits all rows. Whatever you set is kept. With an integer `n_estimators`
    it is the textbook algorithm, and each parameter left at None or `"auto"` takes the value that
    is given below "with fixed rounds".

    Parameters
    ----------
    n_estimators : int or "auto"
        The number of rounds. An integer fits exactly that many on all rows, unless
        `n_iter_no_change` is set. With more than two classes, a round has a tree for each, or one
        tree with vector leaves.
    learning_rate : float or None
        Multiplies each tree's leaves. With fixed rounds: 0.1.
    max_depth : int, "auto" or None
        The most splits on a path; None is no limit. With fixed rounds: 6, or no limit if
        `max_leaf_nodes` is set.
    max_leaf_nodes : int or None
        The most leaves. If it is set, the leaf that gains most is split first.
    min_samples_leaf : int or float
        The fewest rows, or the smallest fraction of them, in a leaf. Above 1 it costs a second pass
        over the rows, whereas `min_child_weight` is free.
    min_child_weight : float
        The smallest sum of Hessians in a leaf.
    l2_regularization : float or None
        The L2 penalty on leaf values. One that is chosen for you is scaled by the mean weight. With
        fixed rounds: 1, or 0 for a regressor whose leaves come from a line search.
    l1_regularization : float
        The L1 penalty on leaf values.
    min_split_gain : float
        The smallest [gain](algorithms.md#boosting) of a split.
    subsample : float or None
        Each row's probability of being used in a round. With fixed rounds: 1.
    max_features : int, float, "sqrt", "log2", "auto" or None
        How many features each split draws: a count, a fraction, or a function of their number. None
        is all. The empty columns of a [wide sparse table](tables.md#wide-sparse-tables) do not
        count. With fixed rounds: all.
    max_bins : int or None
        The most bins of a feature, up to 65,535. The default booster takes 32 under 1,500 rows and
        64 under 8,000, and [more where they would hide
        something](real-tables.md#tails-and-rare-values). With fixed rounds: 255.
    splitter : "best", "random" or None
        `"random"` tries one random threshold for each feature in a node. With fixed rounds:
        `"best"`.
    symmetric_trees : bool or None
        Whether all nodes of a level make the same split, where it leaves rows on both sides. Such
        trees read categories through statistics, and refuse constraints, limits on leaves, an L1
        penalty and `min_split_gain`. With fixed rounds: False.
    category_statistics : bool or None
        Whether to add [target statistics, counts and pairs](algorithms.md#categories) of categories
        as features. With fixed rounds: False.
    linear_columns : bool or None
        Whether to add [sums, differences and ridge regressions](algorithms.md#linear-columns) of
        columns as features. With fixed rounds: False.
    generated_columns : bool or None
        Whether to try [ratios, products, date differences and
        crosses](algorithms.md#generated-columns) as features, and keep those that help on held-out
        rows. With fixed rounds or `linear_columns=False`: False.
    text_features : "auto", list or None
        The columns to read as [free text](text.md), by name or position. `"auto"` finds them, and
        None reads all text as categories. With fixed rounds, `linear_columns=False` or
        `category_statistics=False`, `"auto"` means None.
    interaction_cst : list, "pairwise", "no_interactions" or None
        Lists of columns that may meet on a path. Unlisted columns form one more group.
    validation_fraction : float or None
        The fraction of rows that early stopping holds out. With fixed rounds: 0.1.
    n_iter_no_change : int or None
        How many rounds without progress end a run. The default booster waits 2.5 ÷ the learning
        rate. With fixed rounds: no early stopping.
    tol : float
        The decrease in validation loss that counts as progress, as a fraction of the first loss.
    warm_start : bool
        Whether `fit` adds rounds to the fitted model, on the same rows or new ones, at its
        `learning_rate_` unless you set another. Categories that the first fit did not see count as
        missing values.
    callbacks : callable, list or None
        Functions called after each round of the final fit, with a tuple of `n_rounds`, `train_loss`
        and `validation_loss`. Returning True stops the fit.
    device : {"cpu", "cuda"}
        Where to fit: see [GPU](gpu.md).
    method : {"newton", "gradient"}
        Whether trees are fitted with [second derivatives](algorithms.md#boosting). The ranker has
        no such parameter.
    vector_leaves : bool or None
        Whether a round has [one tree](algorithms.md#vector-leaves) for all classes or targets. The
        ranker has no such parameter. With fixed rounds: False.

    Attributes
    ----------
    learning_rate_ : float
        The learning rate that was used.
    stopped_early_ : bool
        Whether the validation loss set the number of rounds.
    train_score_ : ndarray
        The training loss after each round.
    validation_score_ : ndarray
        The validation loss after each round. If the final fit used all rows, it had no validation
        set. This, like the callbacks, then has the validation curve of the best trial, rescaled to
        the final number of rounds.
    """

    n_estimators: int | str = "auto"
    learning_rate: float | None = None
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1
    min_child_weight: float = 1e-3
    l2_regularization: float | None = None
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    subsample: float | None = None
    max_features: float | str | None = "auto"
    max_bins: int | None = None
    splitter: str | None = None
    symmetric_trees: bool | None = None
    category_statistics: bool | None = None
    linear_columns: bool | None = None
    generated_columns: bool | None = None
    text_features: Any = "auto"
    interaction_cst: Any = None
    validation_fraction: float | None = None
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    warm_start: bool = False
    callbacks: Any = None
    device: str = "cpu"

    _choices: ClassVar = p.COMMON | {
        "n_estimators": (p.named("auto"), p.whole(1)),
        "learning_rate": (p.NOTHING, p.POSITIVE),
        "max_depth": (p.named("auto"), p.NOTHING, p.whole(1)),
        "max_leaf_nodes": (p.NOTHING, p.whole(2, MAX_LEAVES)),
        "min_samples_leaf": (p.whole(1), p.PROPER_FRACTION),
        "min_child_weight": (p.NOT_NEGATIVE,),
        "l2_regularization": (p.NOTHING, p.NOT_NEGATIVE),
        "l1_regularization": (p.NOT_NEGATIVE,),
        "min_split_gain": (p.NOT_NEGATIVE,),
        "subsample": (p.NOTHING, p.FRACTION),
        "max_features": (p.named("auto"), *p.MAX_FEATURES),
        "max_bins": (p.NOTHING, p.whole(2, MAX_BINS)),
        "splitter": (p.NOTHING, p.named("best", "random")),
        "symmetric_trees": (p.NOTHING, p.FLAG),
        "category_statistics": (p.NOTHING, p.FLAG),
        "linear_columns": (p.NOTHING, p.FLAG),
        "generated_columns": (p.NOTHING, p.FLAG),
        "text_features": p.TEXT_FEATURES,
        "interaction_cst": (p.NOTHING, p.named("pairwise", "no_interactions"), p.LIST),
        "validation_fraction": (p.NOTHING, p.PROPER_FRACTION),
        "n_iter_no_change": (p.NOTHING, p.whole(1)),
        "tol": (p.NOT_NEGATIVE,),
        "warm_start": (p.FLAG,),
        "callbacks": (p.NOTHING, p.FUNCTION, p.FUNCTIONS),
        "device": (p.named("cpu", "cuda"),),
    }
    _saved: ClassVar = {
        "train_score": "train_score_",
        "validation_score": "validation_score_",
        "stopped_early": "stopped_early_",
        "learning_rate": "learning_rate_",
        "seed": "_seed",
        "before_balancing": "_before_balancing",
    }
    _before_balancing = None  # For files of version 1.
    # With scikit-learn's metadata routing, these need no `set_fit_request`: to leave one out would
    # give a wrong model or score.
    __metadata_request__fit: ClassVar = {"groups": True, "time": True, "offset": True}
    __metadata_request__score: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}

    def _new_task(self, earlier: Any) -> Task:
        """`earlier` is the task of the model that a warm start adds to, or None."""
        return earlier or self._task()

    def _loss(self, task: Any) -> Loss:
        """What the trees are fitted to. A subclass sets this and `_task`."""
        raise NotImplementedError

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
        """Fit to a table of numbers, text, dates and missing values."""
        validation = FitArguments(X_val, y_val, sample_weight_val, offset_val, None)
        return self._fit(
            FitArguments(X, y, sample_weight, offset, groups), validation, time, checkpoint
        )

    def _fit(
        self, given: FitArguments, given_val: FitArguments, time: Any, checkpoint: Any
    ) -> Self:
        p.check_parameters(self, self._choices)
        if self.device == "cuda":
            given, given_val = (
                FitArguments(*device.adopt(*given)),
                FitArguments(*device.adopt(*given_val)),
            )
        has_validation = given_val.X is not None
        if has_validation != (given_val.y is not None):
            raise ValueError("X_val and y_val go together: pass both or neither.")
        if (given_val.offset is not None) != (given.offset is not None and has_validation):
            raise ValueError("Pass offset_val if, and only if, you pass both offset and X_val.")
        earlier = self._earlier_fit()
        train = read_dataset(self._new_task(earlier and earlier.task), *given, time=time)
        validation = read_dataset(train.task, *given_val, suffix="_val") if has_validation else None
        config = self._config(
            BoostingConfig,
            loss=self._loss(train.task),
            seed=self._seed if earlier else p.resolve_seed(self.random_state),
            columns=p.column_config(self, earlier.schema if earlier else name_columns(train.table)),
            callbacks=(self.callbacks,)
            if callable(self.callbacks)
            else tuple(self.callbacks or ()),
        )
        so_far = None
        if earlier is not None:
            so_far = BoostingResult(
                earlier.model, [], False, self.learning_rate_, self._before_balancing
            )
        table, rows = train.table, rows_to_record(train.used)
        with open_checkpoint(checkpoint) as opened:
            result = train_booster(config, train, validation, so_far, opened)

        fitted = FittedModel(
            type(self).__name__, train.task, result.model, (earlier or table).has_text_names
        )
        fitted.training_rows = record_rows(
            earlier.training_rows if earlier else (), result.model, table, rows
        )
        self._adopt(fitted)
        self._keep_history(result, is_warm=earlier is not None)
        self._seed: int = config.seed
        return self

    def _keep_history(self, result: BoostingResult, is_warm: bool) -> None:
        steps = result.history
        train = [step.train_loss for step in steps]
        validation = [step.validation_loss for step in steps if step.validation_loss is not None]
        self.train_score_: Array = np.append(self.train_score_ if is_warm else [], train)
        self.validation_score_: Array = np.append(
            self.validation_score_ if is_warm else [], validation
        )
        self.stopped_early_: bool = result.stopped_early
        self.learning_rate_: float = result.learning_rate
        self._before_balancing = result.before_balancing

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        return self.model_.n_trees // self.n_trees_per_iteration_

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a round."""
        return self.model_.n_outputs // self.model_.width

    def _raw(self, X: Any, offset: Any) -> Array:
        if self.device != "cuda" or not is_on_device(X):
            return super()._raw(X, offset)
        table, offset = device.adopt(*with_offset(self, X, offset))
        return device.raw_of(self.model_, table, self.fitted_.read_offset(offset, table.n_rows))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds, and × trees if a round has several."""
        return squeezed(self._leaves_by_round(X))

    def _leaves_by_round(self, X: Any) -> Array:
        leaves = self._leaves(X)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    def _parameters_to_save(self) -> dict[str, Any]:
        parameters = super()._parameters_to_save() | {"callbacks": None}
        return parameters | {"loss": "custom"} if callable(parameters.get("loss")) else parameters


def _require_quantile_loss(estimator: Any) -> bool:
    if estimator.loss != "quantile":
        raise AttributeError(
            "predict_quantiles needs loss='quantile', with the quantiles in alpha."
        )
    return True


@with_parameters
class GradientBoostingRegressor(Boosting, RegressorMixin, BaseEstimator):
    """Boosted trees for regression. With squared error, `y` may have several columns.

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

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.GradientBoostingRegressor(loss="quantile", alpha=[0.1, 0.9]).fit(X, y)
    >>> model.predict(X).shape
    (200, 2)
    """

    loss: str | Callable[..., Any] = "squared_error"
    alpha: float | Sequence[float] = 0.9
    power: float = 1.5
    method: str = "newton"
    vector_leaves: bool | None = None
    tol: float = 1e-7

    _task = Regression
    _choices: ClassVar = (
        Boosting._choices
        | _NEWTON_CHOICES
        | {
            "loss": (p.named(*objectives.FOR_REGRESSION), p.FUNCTION),
            "alpha": (p.PROPER_FRACTION, p.RISING_FRACTIONS),
            "power": (p.between(1, 2),),
        }
    )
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

    @available_if(_require_quantile_loss)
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
class GradientBoostingClassifier(Boosting, ClassifierMixin, BaseEstimator):
    """Boosted trees for labels of any type.

    Parameters
    ----------
    loss : str or callable
        `"log_loss"`, `"exponential"` for two classes, or a function `(y, raw) -> (gradient,
        hessian)` of class numbers and log-odds.
    class_weight : dict, "balanced" or None
        A factor for the weights of each class. `"balanced"` makes the classes weigh the same.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.GradientBoostingClassifier().fit(X, y)
    >>> model.predict_proba(X).shape
    (200, 2)
    """

    loss: str | Callable[..., Any] = "log_loss"
    class_weight: Any = None
    method: str = "newton"
    vector_leaves: bool | None = None

    _task = Classification
    _choices: ClassVar = (
        Boosting._choices
        | _NEWTON_CHOICES
        | {
            "loss": (p.named(*objectives.FOR_CLASSIFICATION), p.FUNCTION),
            "class_weight": (p.NOTHING, p.named("balanced"), p.MAPPING),
        }
    )
    _links = "logit", "half-logit", "softmax"
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}

    def _new_task(self, earlier: Any) -> Task:
        task = earlier or Classification()
        return replace(task, class_weight=self.class_weight, takes_several_targets=False)

    def _loss(self, task: Any) -> Loss:
        return objectives.classification_loss(self.loss, task.n_boosted_outputs, vars(self))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds × trees in a round."""
        return self._leaves_by_round(X)
