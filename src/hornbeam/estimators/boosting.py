"""Gradient and Newton boosting."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.data.edges import MAX_BINS
from hornbeam.data.inference import name_columns
from hornbeam.deferred import deferred
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator, with_model, with_parameters
from hornbeam.estimators.display import html_table
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.losses import (
    FUNCTIONS,
    INTERACTIONS,
    ClassificationLosses,
    RegressionLosses,
    require_quantile_loss,
    warn_if_upside_down,
    without_functions,
)
from hornbeam.estimators.shortcuts import with_shortcut
from hornbeam.estimators.sources import with_offset
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.learners.boosting import presets
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.boosting.train import BoostingResult, train_booster
from hornbeam.learners.dataset import Dataset, read_dataset
from hornbeam.learners.metrics.named import read_metrics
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
_NOT_OF_THE_MODEL = ("n_jobs", "verbose", "callbacks", "warm_start")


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
    eval_metric : str, callable, list or None
        [What stops the rounds](metrics.md) and chooses among trials, such as `"auc"` or `"mae"`. In
        a list, the first decides and the others are only recorded. By default, the loss.
    preset : str or None
        One of the [kinds of tree](metrics.md#what-a-fit-chose) that the default booster chooses
        among. With fixed rounds, it also gives the default booster's bins and learned features.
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
    max_features_per_tree : int, float, "sqrt", "log2" or None
        How many features each tree draws, of which its splits then draw `max_features`.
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
        The improvement that counts as progress, as a fraction of the first validation loss, or of
        how far the first `eval_metric` was from perfect.
    warm_start : bool
        Whether `fit` adds rounds to the fitted model, on the same rows or new ones, at its
        `learning_rate_` unless you set another. Categories that the first fit did not see count as
        missing values.
    callbacks : callable, list or None
        Functions called after each round of the final fit, with a tuple of `n_rounds`, `train_loss`
        and `validation_loss`, whose `metrics` is a dict of `eval_metric`. Returning True stops the
        fit.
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
        Whether the validation rows set the number of rounds.
    train_score_ : ndarray
        The training loss after each round.
    validation_score_ : ndarray
        The validation loss after each round. If the final fit used all rows, it had no validation
        set. This, like the callbacks, then has the validation curve of the best trial, rescaled to
        the final number of rounds.
    evals_result_ : dict
        For each name in `eval_metric`, its values on the same rows and rounds as
        `validation_score_`. By default the only name is `"loss"`.
    """

    n_estimators: int | str = "auto"
    learning_rate: float | None = None
    eval_metric: Any = None
    preset: str | None = None
    max_depth: int | str | None = "auto"
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1
    min_child_weight: float = 1e-3
    l2_regularization: float | None = None
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    subsample: float | None = None
    max_features: float | str | None = "auto"
    max_features_per_tree: float | str | None = None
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
        "preset": (p.NOTHING, p.named(*map(str, presets.BY_NAME))),
        "max_depth": (p.named("auto"), p.NOTHING, p.whole(1)),
        "max_leaf_nodes": (p.NOTHING, p.whole(2, MAX_LEAVES)),
        "min_samples_leaf": (p.whole(1), p.PROPER_FRACTION),
        "min_child_weight": (p.NOT_NEGATIVE,),
        "l2_regularization": (p.NOTHING, p.NOT_NEGATIVE),
        "l1_regularization": (p.NOT_NEGATIVE,),
        "min_split_gain": (p.NOT_NEGATIVE,),
        "subsample": (p.NOTHING, p.FRACTION),
        "max_features": (p.named("auto"), *p.MAX_FEATURES),
        "max_features_per_tree": p.MAX_FEATURES,
        "max_bins": (p.NOTHING, p.whole(2, MAX_BINS)),
        "splitter": (p.NOTHING, p.named("best", "random")),
        "symmetric_trees": (p.NOTHING, p.FLAG),
        "category_statistics": (p.NOTHING, p.FLAG),
        "linear_columns": (p.NOTHING, p.FLAG),
        "generated_columns": (p.NOTHING, p.FLAG),
        "text_features": p.TEXT_FEATURES,
        "interaction_cst": INTERACTIONS,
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
        "evals_result": "_metric_curves",
        "best_params": "_chosen",
    }
    _before_balancing = _metric_curves = _chosen = cast(Any, None)  # For files of version 1.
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
            metrics=read_metrics(self.eval_metric, train.task),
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
        finish = self._finisher(train)
        with open_checkpoint(checkpoint) as opened:
            result = train_booster(config, train, validation, so_far, opened)

        fitted = FittedModel(
            type(self).__name__, train.task, result.model, (earlier or table).has_text_names
        )
        fitted.training_rows = record_rows(
            earlier.training_rows if earlier else (), result.model, table, rows
        )
        fitted.held_out_counts = result.held_out_counts
        self._adopt(fitted)
        self._keep_history(result, config, is_warm=earlier is not None)
        self._chosen = None if earlier else self._repeating(result.chosen or {}, config.seed)
        warn_if_upside_down(config.metrics[0], self._metric_curves)
        self._seed: int = config.seed
        finish()
        return self

    def _finisher(self, train: Dataset) -> Callable[[], None]:
        """A last step for the fitted estimator. It must copy `train` if it needs the rows."""
        return lambda: None

    def _keep_history(self, result: BoostingResult, config: BoostingConfig, is_warm: bool) -> None:
        steps, earlier = result.history, self.evals_result_ if is_warm else {}
        train = [step.train_loss for step in steps]
        values = np.array([step.validation for step in steps if step.validation])
        validation, *curves = values.reshape(-1, 1 + len(config.metrics)).T
        unmeasured = np.full(len(self.validation_score_) if is_warm else 0, np.nan)
        self._metric_curves = {
            metric.name: np.append(earlier.get(metric.name, unmeasured), curve)
            for metric, curve in zip(config.metrics, curves, strict=True)
        }
        self.train_score_: Array = np.append(self.train_score_ if is_warm else [], train)
        self.validation_score_: Array = np.append(
            self.validation_score_ if is_warm else [], validation
        )
        self.stopped_early_: bool = result.stopped_early
        self.learning_rate_: float = result.learning_rate
        self._before_balancing = result.before_balancing

    def _repeating(self, chosen: dict[str, Any], seed: int) -> dict[str, Any]:
        """What the fit chose, and then whatever else it was given that is not a default."""
        chosen = chosen | {"random_state": seed}
        defaults = {item.name: item.default for item in fields(self)}
        given = {name: getattr(self, name) for name in defaults if name not in _NOT_OF_THE_MODEL}
        return {
            name: value
            for name, value in without_functions(chosen | given | chosen).items()
            if not (type(value) is type(defaults[name]) and value == defaults[name])
        }

    @property
    def evals_result_(self) -> dict[str, Array]:
        return dict(self._metric_curves or {"loss": self.validation_score_})

    @property
    def best_params_(self) -> dict[str, Any]:
        """[What the fit chose](metrics.md#what-a-fit-chose), with the parameters that you set.

        A booster made with them gives the same model on the same rows. It is absent after a warm
        start.
        """
        if self.fitted_ and self._chosen is None:
            raise AttributeError(
                "This model has no best_params_, since a warm start added to it, or an earlier "
                "release saved it."
            )
        as_kept = without_functions(vars(self))
        return {
            name: vars(self)[name] if name in FUNCTIONS and as_kept[name] == value else value
            for name, value in self._chosen.items()
        }

    def _html_repr(self) -> str:
        """What scikit-learn shows in a notebook."""
        shown: str = super()._html_repr()  # type: ignore[misc]
        if self._chosen is None or self.n_estimators != "auto":
            return shown
        return shown + html_table("The fit chose these best_params_:", self._chosen.items())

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
            return TreeEstimator._raw(self, X, offset)  # `super` is slow enough to show in one row.
        table, offset = device.adopt(*with_offset(self, X, offset))
        return device.raw_of(self.model_, table, self.fitted_.read_offset(offset, table.n_rows))

    def _first_rounds(self, n_rounds: int) -> Self:
        """A booster of so many rounds. The last one is kept, so that a repeated call is quick."""
        fitted = self.fitted_
        if not p.whole(1, self.n_estimators_).accepts(n_rounds):
            raise ValueError(
                f"n_rounds must be a whole number from 1 to the model's {self.n_estimators_} "
                f"rounds, or None for all. Got {n_rounds!r}."
            )
        key, shorter = fitted.cache.get("first_rounds", (None, None))
        if key != (wanted := (n_rounds, fitted.task, self.n_jobs)):
            model = fitted.model.first_trees(n_rounds * self.n_trees_per_iteration_)
            fitted.cache["first_rounds"] = wanted, (shorter := with_model(self, model))
        return shorter

    @with_shortcut
    def predict(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> Array:
        """Predict a label, a value or a score for each row."""
        booster = self if n_rounds is None else self._first_rounds(n_rounds)
        fitted = booster.fitted_
        return fitted.task.predictions(booster._raw(X, offset), fitted.link)

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds, and × trees if a round has several."""
        return squeezed(self._leaves_by_round(X))

    def _leaves_by_round(self, X: Any) -> Array:
        leaves = self._leaves(X)
        return leaves.reshape(len(leaves), self.n_estimators_, self.n_trees_per_iteration_)

    def _parameters_to_save(self) -> dict[str, Any]:
        return without_functions(super()._parameters_to_save() | {"callbacks": None})

    def _check_restored(self) -> None:
        if not all(isinstance(part or {}, dict) for part in (self._chosen, self._metric_curves)):
            raise ValueError("its chosen parameters or its metrics are wrong")


@with_parameters
class GradientBoostingRegressor(RegressionLosses, Boosting, RegressorMixin, BaseEstimator):
    """Boosted trees for regression. With squared error, `y` may have several columns.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.GradientBoostingRegressor(loss="quantile", alpha=[0.1, 0.9]).fit(X, y)
    >>> model.predict(X).shape
    (200, 2)
    """

    method: str = "newton"
    vector_leaves: bool | None = None
    tol: float = 1e-7

    _task = Regression
    _choices: ClassVar = Boosting._choices | _NEWTON_CHOICES | RegressionLosses._choices

    @available_if(require_quantile_loss)
    def predict_quantiles(
        self, X: Any, quantiles: Any = None, *, offset: Any = None, n_rounds: int | None = None
    ) -> Array:
        """Rows × quantiles, which never cross. They must be among `alpha`; by default all are."""
        booster = self if n_rounds is None else self._first_rounds(n_rounds)
        return RegressionLosses.predict_quantiles(booster, X, quantiles, offset=offset)


@with_parameters
class GradientBoostingClassifier(ClassificationLosses, Boosting, ClassifierMixin, BaseEstimator):
    """Boosted trees for labels of any type.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.GradientBoostingClassifier().fit(X, y)
    >>> model.predict_proba(X).shape
    (200, 2)
    """

    method: str = "newton"
    vector_leaves: bool | None = None

    _task = Classification
    _choices: ClassVar = Boosting._choices | _NEWTON_CHOICES | ClassificationLosses._choices

    @with_shortcut
    def predict_proba(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> Any:
        """Rows × classes, in the order of `classes_`."""
        booster: Any = self if n_rounds is None else self._first_rounds(n_rounds)
        return booster.fitted_.response(booster._raw(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None, n_rounds: int | None = None) -> Any:
        """The logarithms of `predict_proba`."""
        booster = self if n_rounds is None else self._first_rounds(n_rounds)
        return TreeEstimator.predict_log_proba(booster, X, offset=offset)

    def decision_function(
        self, X: Any, *, offset: Any = None, n_rounds: int | None = None
    ) -> Array:
        """Raw scores: one for each row with two classes, and otherwise one for each class."""
        booster = self if n_rounds is None else self._first_rounds(n_rounds)
        return squeezed(booster._raw(X, offset))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds × trees in a round."""
        return self._leaves_by_round(X)
