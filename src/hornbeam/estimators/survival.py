"""Survival models: a booster and a forest for times to an event, some of which are censored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.core.cores import limited_to
from hornbeam.data.errors import refuse_rows
from hornbeam.data.inference import name_columns
from hornbeam.data.targets import read_numbers
from hornbeam.estimators import parameters as p
from hornbeam.estimators.bag_fit import BAG_CHOICES
from hornbeam.estimators.base import STAGED, TreeEstimator, offset_if_given, with_parameters
from hornbeam.estimators.boosting import Boosting, FitArguments
from hornbeam.estimators.ensemble import Ensemble
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.forest import Forest
from hornbeam.estimators.losses import metric_choices
from hornbeam.estimators.tree import TREE_CHOICES, DecisionTree
from hornbeam.jit import Array
from hornbeam.learners.cart import CartConfig
from hornbeam.learners.dataset import Dataset, read_dataset
from hornbeam.learners.forest.train import BagConfig
from hornbeam.learners.objectives.aft import AcceleratedFailure
from hornbeam.learners.objectives.cox import Cox
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.survival.baseline import Baseline, fit_baseline
from hornbeam.learners.survival.forest import ForestCurves, check_samples, train_survival_forest
from hornbeam.learners.tasks import Survival
from hornbeam.learners.tasks.survival import in_days, with_events
from hornbeam.learners.validation.row_records import record_rows


@with_parameters
class SurvivalModel(TreeEstimator):
    """What both survival models have.

    Attributes
    ----------
    unique_times_ : ndarray
        The times at which a predicted curve can fall: those of the training events, or 2,048 of
        them.
    """

    __metadata_request__fit: ClassVar = {"event": True}
    __metadata_request__score: ClassVar = {"event": True}

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None, offset: Any = None
    ) -> float:
        """Harrell's [C-index](survival.md#scores). It is 0.5 for a guess, and 1 at best."""
        risks = self.predict(X, **offset_if_given(offset))
        return self.fitted_.task.score(with_events(y, event), risks, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags


def read_curve_times(times: Any) -> Array:
    given = [times] if np.ndim(times) == 0 else times
    found = read_numbers(in_days(given, len(given), "times"), len(given), "times")
    refuse_rows(found < 0, "times", "is negative", "A curve starts at time 0.")
    return found


@with_parameters
class GradientBoostingSurvival(SurvivalModel, Boosting, BaseEstimator):
    """Boosted trees for [the time until an event](survival.md), where some rows are censored.

    `predict` gives a risk, which is higher for a row whose event comes sooner.

    Parameters
    ----------
    loss : {"cox", "aft"}
        Under `"cox"`, a risk is the logarithm of a hazard ratio. Under `"aft"`, the accelerated
        failure time model, it is minus the logarithm of the row's typical time.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = hb.datasets.lifetimes(500)
    >>> model = hb.GradientBoostingSurvival().fit(X, y)
    >>> model.predict_survival_function(X, [12, 24]).shape
    (500, 2)
    """

    loss: str = "cox"

    _task = Survival
    _choices: ClassVar = Boosting._choices | {
        "loss": (p.named("cox", "aft"),),
        "eval_metric": metric_choices(Survival),
        "device": (p.named("cpu"),),
    }
    _saved: ClassVar = Boosting._saved | {"baseline": "_saved_baseline"}

    def _loss(self, task: Any) -> Loss:
        if self._earlier_fit() and self._baseline.loss != self.loss:
            raise ValueError(f"A warm start must keep loss={self._baseline.loss!r}.")
        return Loss(Cox) if self.loss == "cox" else Loss(AcceleratedFailure, task.shortest_time)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        event_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        groups: Any = None,
        time: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Fit to a table of numbers, text, dates and missing values.

        Parameters
        ----------
        y : array-like or str
            A structured array or a frame of the event and the time. With `event`, only the time.
        time : array-like or str
            When each row began, which is not how long it lasted. The latest rows are held out.
        """
        given = FitArguments(X, with_events(y, event), sample_weight, offset, groups)
        y_val = y_val if y_val is None else with_events(y_val, event_val)
        validation = FitArguments(X_val, y_val, sample_weight_val, offset_val, None)
        return self._fit(given, validation, time, checkpoint)

    def _finisher(self, train: Dataset) -> Callable[[], None]:
        table, outcomes, rows = train.table, train.outcomes, train.used

        def keep_baseline() -> None:
            features = self.fitted_.features(table, self.n_jobs)
            risks = self.fitted_.predictor.raw(features, outcomes.offset, self.n_jobs)
            self._baseline: Baseline = fit_baseline(self.loss, outcomes.take(rows), risks[rows, 0])

        return keep_baseline

    @property
    def unique_times_(self) -> Array:
        """The times at which a predicted curve can fall."""
        return self._baseline.grid

    def predict_survival_function(self, X: Any, times: Any, *, offset: Any = None) -> Array:
        """Rows × times: the probability that each row lasts beyond each time."""
        risks = self._raw(X, offset)[:, 0]
        return self._baseline.survival(risks, read_curve_times(times))

    def predict_median_time(self, X: Any, *, offset: Any = None) -> Array:
        """When each row's curve falls to a half. Infinite if that is after the last known event."""
        risks = self._raw(X, offset)[:, 0]
        return self._baseline.medians(risks)

    @property
    def _saved_baseline(self) -> tuple[Any, ...]:
        return tuple(self._baseline)

    @_saved_baseline.setter
    def _saved_baseline(self, saved: tuple[Any, ...]) -> None:
        self._baseline = Baseline(*saved)
        if not self._baseline.is_valid():
            raise ValueError("its baseline curve is wrong")


@with_parameters
class RandomSurvivalForest(SurvivalModel, BaseEstimator):
    """A random forest for [the time until an event](survival.md), where some rows are censored.

    `predict` gives a risk, which is higher for a row whose event comes sooner. Unlike a booster's,
    its rows' curves may cross.

    Parameters
    ----------
    max_samples : int, float or None
        The rows that each tree draws: a count or a fraction. None is as many as there are.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = hb.datasets.lifetimes(500)
    >>> hb.RandomSurvivalForest().fit(X, y).score(X, y) > 0.6
    True
    """

    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 10
    max_features: float | str | None = 0.4
    max_leaf_nodes: int | None = None
    max_bins: int | str | None = "auto"
    bootstrap: bool = False
    max_samples: float | None = 0.5
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]

    _task = Survival
    _choices: ClassVar = {
        name: (BAG_CHOICES | TREE_CHOICES)[name]
        for name in (
            *p.COMMON,
            *("n_estimators", "max_depth", "min_samples_split", "min_samples_leaf"),
            *("max_features", "max_leaf_nodes", "max_bins", "bootstrap", "max_samples"),
        )
    }
    _lacks = STAGED | {"explain_words"}
    _saved: ClassVar = {"times": "unique_times_"}
    _documented_like = Forest, DecisionTree, Ensemble

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None) -> Self:
        """Fit to a table of numbers, text, dates and missing values.

        Parameters
        ----------
        y : array-like or str
            A structured array or a frame of the event and the time. With `event`, only the time.
        """
        p.check_parameters(self, self._choices)
        train = read_dataset(Survival(), X, with_events(y, event), sample_weight)
        table, members = train.table, range(self.n_estimators)
        bag = self._config(BagConfig, members=members, seed=p.resolve_seed(self.random_state))
        columns = p.column_config(self, name_columns(table))
        tree = self._config(CartConfig, criterion="squared_error", columns=columns)
        model, self.unique_times_ = train_survival_forest(bag, tree, train)
        fitted = FittedModel(type(self).__name__, train.task, model, table.has_text_names)
        fitted.training_rows = record_rows((), model, table, train.used)
        self._adopt(fitted)
        return self

    def predict_survival_function(self, X: Any, times: Any) -> Array:
        """Rows × times: the probability that each row lasts beyond each time."""
        return self._from_leaves(X, ForestCurves.survival, read_curve_times(times))

    def predict_median_time(self, X: Any) -> Array:
        """When each row's curve falls to a half. Infinite if that is after the last known event."""
        return self._from_leaves(X, ForestCurves.medians)

    def _from_leaves(self, X: Any, method: Callable[..., Array], *arguments: Any) -> Array:
        fitted = self.fitted_
        if "curves" not in fitted.cache:
            fitted.cache["curves"] = ForestCurves(fitted.model, self.unique_times_)
        with limited_to(self.n_jobs):
            parts = fitted.leaves_in_parts(self._input(X), self.n_jobs)
            found = [
                method(fitted.cache["curves"], part, *arguments, self.n_jobs) for part in parts
            ]
        return np.concatenate(found)

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × trees."""
        return self._leaves(X).astype(np.intp)

    def _check_restored(self) -> None:
        check_samples(self.model_, self.unique_times_)
