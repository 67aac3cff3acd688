"""What all estimators share: they pass their work to a learner, and answer from a `FittedModel`.

This module does not import scikit-learn, so that a command which only predicts starts quickly. Each
public estimator adds scikit-learn's `BaseEstimator` as its last base.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from hornbeam.core import portable
from hornbeam.core.cores import limited_to
from hornbeam.core.model import Link, Model
from hornbeam.deferred import deferred
from hornbeam.docstrings import complete_class, complete_methods
from hornbeam.estimators import parameters as p
from hornbeam.estimators import thresholds
from hornbeam.estimators.arguments import ARGUMENTS
from hornbeam.estimators.availability import hide_unsuited, only_for
from hornbeam.estimators.explanations import explain_rows, explain_words
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.keywords import explain_unknown_keywords
from hornbeam.estimators.shortcuts import add_shortcuts, with_shortcut
from hornbeam.estimators.sources import (
    accept_files_and_names,
    has_markers,
    offset_or_its_name,
    table_for,
    warn_if_matched_by_position,
    with_offset,
)
from hornbeam.explain.rules import column_names
from hornbeam.explain.shap import Explanation
from hornbeam.explain.words import WordEffects
from hornbeam.jit import Array
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.tasks import Classification, Regression, Task

exports, loading = deferred("hornbeam.estimators.exports"), deferred("hornbeam.estimators.loading")
warmup = deferred("hornbeam.estimators.warmup")
T = TypeVar("T")
CONFORMAL = frozenset({"calibrate", "is_calibrated_", "predict_interval", "predict_set"})
STAGED = frozenset({"staged_predict", "staged_predict_proba", "staged_decision_function"})
DECISIONS = frozenset({"decision_function", "staged_decision_function"})
"""Groups of methods that some families lack."""


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_parameters(cls: type[T]) -> type[T]:
    """Write a constructor that stores the fields of the class and its bases, and document them."""
    cls = dataclass(eq=False, repr=False, kw_only=True, match_args=False)(cls)
    complete_methods(cls, ARGUMENTS)
    if "_task" in vars(cls):
        complete_class(cls)
    explain_unknown_keywords(cls)
    add_shortcuts(cls)
    return cls


@with_parameters
class TreeEstimator:
    """What all of Hornbeam's estimators have. A method that does not suit one is absent from it.

    Parameters
    ----------
    categorical_features : list or None
        More columns to treat as categories, by name, position or mask. Text and categorical columns
        are categories already.
    monotonic_cst : list, dict or None
        For each column, 1 if the prediction may only rise with it, −1 if it may only fall, or 0. A
        dict names the columns. It cannot hold for more than two classes, and a constrained date has
        no calendar parts. [Categories](tables.md#ordered-categories) need an ordered type, or a
        list from the lowest prediction to the highest in place of the sign.
    n_jobs : int or None
        The number of [threads](tables.md#threads-and-repeatability), by default one for each usable
        core. It never changes the model.
    random_state : int, numpy.random.Generator or None
        The seed of all random draws. None takes a new one for each fit.
    verbose : int or None
        Whether to show a progress bar on stderr. By default it appears after two seconds, in a
        terminal or notebook.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray
        Their names, if they had any.
    fitted_ : FittedModel
        The model with its task and calibration. Diagnostics and the report build on it, and it may
        change between releases.
    """

    categorical_features: Any = None
    monotonic_cst: Any = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: int | None = None

    _task: ClassVar[Any] = Task
    """The class of the estimator's task. Each public estimator sets it."""
    _choices: ClassVar[p.Choices] = p.COMMON
    _lacks: ClassVar[frozenset[str]] = frozenset()
    """The methods below that its family does not have."""
    _links: ClassVar[tuple[Link, ...]] = ()
    """Those that a saved model may have. By default, any that suits its task."""
    _saved: ClassVar[dict[str, str]] = {}
    """For each of its family's entries in a model file, the attribute that holds it."""
    get_params: ClassVar[Callable[..., dict[str, Any]]]

    def __init_subclass__(cls, **options: Any) -> None:
        if "_task" in vars(cls):
            hide_unsuited(cls, cls._task, cls._lacks)
        for name in ("fit", "score", "calibrate", "tune_threshold", "centred"):
            method = getattr(cls, name, None)
            if method is not None and not hasattr(method, "accepts_files_and_names"):
                setattr(cls, name, accept_files_and_names(method))
        super().__init_subclass__(**options)

    # Fitting.

    def _config(self, kind: type[T], **resolved: Any) -> T:
        """A learner's configuration: `resolved`, and the parameters that have its fields' names."""
        names = {item.name for item in fields(kind)} & vars(self).keys()  # type: ignore[arg-type]
        return kind(**{name: getattr(self, name) for name in names} | resolved)

    def _earlier_fit(self) -> FittedModel | None:
        """The model that a warm start adds to."""
        return vars(self).get("fitted_") if getattr(self, "warm_start", False) else None

    def _adopt(self, fitted: FittedModel) -> None:
        self.fitted_, self.n_features_in_ = fitted, fitted.schema.n_columns
        for name in "feature_names_in_", "origin_":
            vars(self).pop(name, None)
        if fitted.has_text_names:
            self.feature_names_in_ = np.array(fitted.schema.names, object)

    @cached_property
    def fitted_(self) -> FittedModel:
        """Reached only before a fit, which sets an attribute of this name."""
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. Call 'fit' before using it."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_" in vars(self)

    # What the fit found.

    @property
    def model_(self) -> Model:
        """The trees and the schema, as [arrays](model-file.md)."""
        return self.fitted_.model

    @property
    @only_for(Classification)
    def classes_(self) -> Any:
        """The labels. With several targets, a list that has each one's."""
        classes = self._classification.classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    @only_for(Classification)
    def n_classes_(self) -> Any:
        """The number of classes. With several targets, a list."""
        counts = self._classification.class_counts
        return counts[0] if len(counts) == 1 else counts

    @property
    def _classification(self) -> Classification:
        return self.fitted_.task  # type: ignore[return-value]

    @property
    def n_outputs_(self) -> int:
        """The number of targets, or of quantiles."""
        task = self.fitted_.task
        return task.n_boosted_outputs if isinstance(task, Regression) else task.n_targets

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the gain of all splits."""
        gains = self.model_.gain_by_column()
        return gains / gains.sum() if gains.any() else gains

    @property
    def is_categorical_(self) -> Array | None:
        """For each column, whether it holds categories. None if none does."""
        schema = self.model_.schema
        found = schema.category_counts[: schema.n_columns] >= 0
        return found if found.any() else None

    # Predicting.

    def _input(self, X: Any) -> Any:
        """X as a `Table`, except that external estimators take it as the user gave it."""
        return table_for(self, X) if self.fitted_.has_trees else X

    def _raw(self, X: Any, offset: Any) -> Array:
        fitted = self.fitted_
        # For one row or a few, nearly all of the time would go on reading the table.
        if has_markers(self):
            X, offset = with_offset(self, X, offset)
        elif offset is not None or fitted.needs_offset:
            name = offset_or_its_name(self, offset) if fitted.needs_offset else None
            if type(name) is str and (raw := fitted.raw_of_records(X, name)) is not None:
                return raw
            X, offset = with_offset(self, X, offset)
        elif fitted.has_trees and type(X) is np.ndarray:
            predictor = fitted.predictor
            is_short = X.ndim == 2 and len(X) <= predictor.most_quick_rows
            if is_short and (raw := predictor.few_rows(X)) is not None:
                if fitted.has_text_names:
                    warn_if_matched_by_position(self, has_names=False)
                return raw
        elif fitted.has_trees and (raw := fitted.raw_of_records(X, None)) is not None:
            return raw
        with limited_to(self.n_jobs):
            return fitted.raw(self._input(X), offset, self.n_jobs)

    def _staged_raw(self, X: Any, offset: Any) -> Iterator[Array]:
        X, offset = with_offset(self, X, offset)
        return self.fitted_.staged_raw(self._input(X), offset, self.n_jobs)

    def _leaves(self, X: Any) -> Array:
        return self.fitted_.leaves(self._input(X), self.n_jobs)

    @with_shortcut
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict a label, a value or a score for each row."""
        fitted = self.fitted_
        return fitted.task.predictions(self._raw(X, offset), fitted.link)

    @only_for(Classification)
    @with_shortcut
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Rows × classes, in the order of `classes_`. Trees of several targets give a list."""
        fitted: Any = self.fitted_
        return fitted.task.probabilities(self._raw(X, offset), fitted.link)

    @only_for(Classification)
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithms of `predict_proba`."""
        found = self.predict_proba(X, **offset_if_given(offset))
        return list(map(portable.log, found)) if isinstance(found, list) else portable.log(found)

    @only_for(Classification)
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Raw scores: one for each row with two classes, and otherwise one for each class."""
        return self._classification.decisions(self._raw(X, offset), self.fitted_.link)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round or member in turn."""
        task, link = self.fitted_.task, self.fitted_.link
        return (task.predictions(raw, link) for raw in self._staged_raw(X, offset))

    @only_for(Classification)
    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """The probabilities after each round or member in turn."""
        task, link = self._classification, self.fitted_.link
        return (task.probabilities(raw, link) for raw in self._staged_raw(X, offset))

    @only_for(Classification)
    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The raw scores after each round in turn."""
        task, link = self._classification, self.fitted_.link
        return (task.decisions(raw, link) for raw in self._staged_raw(X, offset))

    def warmup(self) -> Self:
        """Do now what the first predictions would wait for, and return the estimator.

        It compiles or loads the kernels and builds the layouts for [every size of
        batch](deployment.md#serving-from-python), with probabilities, intervals and sets. Call it
        after importing your frame library, and again after `calibrate` or a change of `n_jobs`.
        """
        warmup.warm_up(self)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy or R². For several quantiles, the fraction of the pinball loss explained."""
        return self.fitted_.task.score(y, self.predict(X, **offset_if_given(offset)), sample_weight)

    def explain(self, X: Any, background: Any = None, interactions: bool = False) -> Explanation:
        """[SHAP values](explaining.md#shap-values) of the raw prediction, for each row and column.

        The result has `values`, `base_values`, `feature_names`, `interactions`, `to_frame(backend)`
        and `to_shap()`.
        """
        self.fitted_.require_trees("cannot be explained")
        table, others = self._input(X), None if background is None else self._input(background)
        return explain_rows(self.fitted_, table, others, bool(interactions), self.n_jobs, X)

    def explain_words(self, X: Any, count: int = 5) -> WordEffects:
        """The `count` [words](text.md#which-words-moved-a-prediction) that moved each row most.

        The result has `row`, `column`, `words`, `value` and `to_frame(backend)`.

        Parameters
        ----------
        count : int
            The most words to list for one row, up to 64.
        """
        self.fitted_.require_trees("cannot be explained")
        return explain_words(self.fitted_, self._input(X), count)

    @property
    def text_features_(self) -> list[str]:
        """The names of the columns that the model reads as [free text](text.md)."""
        names = column_names(schema := self.fitted_.schema)
        return [names[at] for at in schema.text_columns]

    # The decision threshold.

    @property
    @only_for(Classification)
    def threshold_(self) -> float | None:
        """The probability of `classes_[1]` from which `predict` gives that class.

        You can assign [a threshold](metrics.md#decision-thresholds). Until then it is None, and the
        likelier class wins.
        """
        return self._classification.threshold

    @threshold_.setter
    def threshold_(self, threshold: float | None) -> None:
        self.fitted_ = thresholds.with_threshold(self.fitted_, threshold)

    @property
    @only_for(Classification)
    def positive_class_(self) -> Any:
        """[The class](metrics.md#the-positive-class) that F1 and costs take as positive.

        You can assign the other. It is None unless there are two classes, and in an imported
        model until `tune_threshold` has seen some rows.
        """
        task = self._classification
        is_known = task.has_two_classes and task.knows_positive
        return task.classes[0].tolist()[task.positive] if is_known else None

    @positive_class_.setter
    def positive_class_(self, label: Any) -> None:
        self.fitted_ = thresholds.with_positive_class(self.fitted_, label)

    @only_for(Classification)
    def tune_threshold(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        metric: str = "f1",
        costs: Any = None,
        offset: Any = None,
    ) -> Self:
        """Set `threshold_` to the best value for rows that the model was not trained on.

        Without X and y, it uses the rows that `fit` held out: those of a default booster's or
        Auto's folds, a validation set, or a bag's out-of-bag rows.
        """
        fitted = self.fitted_
        task = thresholds.two_class_task(fitted)
        if X is None and y is None and sample_weight is None:
            corners = thresholds.kept_corners(fitted, self.n_jobs)
        elif X is None or y is None:
            raise ValueError("tune_threshold takes both X and y, or no rows at all.")
        else:
            rows = read_dataset(replace(task, class_weight=None), X, y, sample_weight)
            raw = self._raw(rows.table if fitted.has_trees else X, offset)
            corners = thresholds.corners_of_rows(fitted, rows, raw)
            task = task.with_positive(rows.task.positive)  # type: ignore[attr-defined]
        threshold = thresholds.best_threshold(task, corners, metric, costs)
        self.fitted_ = fitted.with_task(replace(task, threshold=threshold))
        return self

    # Intervals and sets.

    @only_for(Classification, Regression)
    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Calibrate prediction intervals or sets on held-out rows. `predict` is unchanged.

        Pass `groups` or `time` if new rows will come from other groups, or later.
        """
        task: Any = self._one_target("calibrate")
        task = replace(task, class_weight=None) if isinstance(task, Classification) else task
        held_out = read_dataset(
            replace(task, takes_several_targets=False), X, y, sample_weight, None, groups, time
        )
        raw = self._raw(held_out.table if self.fitted_.has_trees else X, offset)
        self.fitted_ = self.fitted_.calibrated_on(held_out, raw)
        if task.has_two_classes and not task.knows_positive:
            self.positive_class_ = self.classes_[held_out.task.positive]  # type: ignore[attr-defined]
        return self

    @property
    @only_for(Classification, Regression)
    def is_calibrated_(self) -> bool:
        """Whether the model can give intervals or sets."""
        return self.fitted_.calibrated(self.n_jobs) is not None

    @only_for(Regression)
    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """Rows × (low, high): a [prediction interval](uncertainty.md) for each row."""
        return self._interval_or_set("predict_interval", X, coverage, offset)

    @only_for(Classification)
    def predict_set(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Array:
        """Rows × classes: whether each is in the row's [set](uncertainty.md). The likeliest always
        is.
        """
        return self._interval_or_set("predict_set", X, coverage, offset)

    def _one_target(self, method: str) -> Task:
        if self.fitted_.task.n_targets > 1:
            raise ValueError(f"{method} takes a model of one output. Fit a model to each.")
        return self.fitted_.task

    def _interval_or_set(self, method: str, X: Any, coverage: float, offset: Any) -> Array:
        fitted = self.fitted_
        p.require_coverage(coverage)
        self._one_target(method)
        if (calibration := fitted.calibrated(self.n_jobs)) is None:
            cause = "has kept none"
            if fitted.draws is not None:
                cause = (
                    "has no out-of-bag rows (it drew none, or was warm-started on another table)"
                )
            raise ValueError(
                f"{method} needs rows that the model has not seen, and this {fitted.name} {cause}. "
                "Call calibrate(X, y) with rows that were not in fit."
            )
        limit, table = calibration.scores.limit(float(coverage)), None
        if method == "predict_interval":  # Its width depends on the row too.
            X, offset = with_offset(self, X, offset)
            table = table_for(self, X)
            X = table if fitted.has_trees else X
        response = fitted.response(self._raw(X, offset))
        return fitted.calibrator.regions(calibration, limit, table, response, self.n_jobs)

    # Files.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write [the model file](model-file.md), unless `hornbeam.load` would refuse it."""
        loading.save(self, path)

    def _parameters_to_save(self) -> dict[str, Any]:
        """Functions and generators stay behind; the model predicts without them."""
        parameters = self.get_params(deep=False)
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None
        return parameters

    def _check_restored(self) -> None:
        """Raise a ValueError if its family's entries in a file do not suit the model."""

    def export(
        self, path: str | os.PathLike[str], format: str | None = None, **options: Any
    ) -> None:
        """Write the model so that it [runs without Hornbeam](deployment.md#exporting).

        `options` are those of SQL, `name` and `coverage` for [C and Python](programs.md), `offset`
        to name [that input](deployment.md#offsets), and `ignore_threshold` for the formats that
        cannot hold one.
        """
        exports.export(self, path, format, options)

    def __getstate__(self) -> Any:
        if "fitted_" in vars(self) and self.fitted_.has_trees:
            self.fitted_.calibrated(self.n_jobs)  # So that no training row leaves with the model.
        return super().__getstate__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def offset_if_given(offset: Any) -> dict[str, Any]:
    """The keyword argument, or none: a subclass's method may take only X."""
    return {} if offset is None else {"offset": offset}


def with_model(estimator: Any, model: Model) -> Any:
    """A copy that predicts with other trees for the same table, such as its first few."""
    changed = object.__new__(type(estimator))  # `copy` would first calibrate the estimator.
    fitted = estimator.fitted_.with_model(model)
    fitted.calibration = fitted.calibration_source = fitted.held_out_counts = None
    vars(changed).update(vars(estimator), fitted_=fitted)
    return changed
