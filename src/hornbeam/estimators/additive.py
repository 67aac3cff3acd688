"""Additive models, which a person can read whole: a curve for each column, and a few pairs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hornbeam.core import portable
from hornbeam.core.schema import Schema
from hornbeam.data.inference import find_columns, name_columns
from hornbeam.data.results import frame_of
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import STAGED, TreeEstimator, with_parameters
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.losses import ClassificationLosses, RegressionLosses, without_functions
from hornbeam.estimators.term_tables import term_columns, term_name
from hornbeam.jit import Array
from hornbeam.learners.additive.pairs import Pair
from hornbeam.learners.additive.terms import Term
from hornbeam.learners.additive.train import AdditiveConfig, train_additive
from hornbeam.learners.boosting.config import BoostingConfig
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.metrics.named import read_metrics
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.tasks import Classification, Regression, Task
from hornbeam.learners.tasks.task import squeezed
from hornbeam.learners.validation.calibration import HeldOut
from hornbeam.learners.validation.row_records import record_rows

_MOST_BINS, _MOST_PAIRS = 4096, 1000


@with_parameters
class Additive(TreeEstimator):
    """[A model that can be read whole](additive.md): `intercept_` plus one value from each table.

    Parameters
    ----------
    interactions : int, list or "auto"
        The most pairs of columns to give a table, or a list of the pairs. `"auto"` keeps those that
        help on held-out rows. With 0, the model is only a curve for each column.
    max_bins : int
        The most steps in a curve, up to 4,096, before any pair adds its own.
    eval_metric : str, callable, list or None
        [What stops the rounds](metrics.md), such as `"auc"` or `"mae"`. By default, the loss.

    Attributes
    ----------
    oof_prediction_ : ndarray
        For each training row, the prediction or probabilities from the fold that held it out. NaN
        for a row of weight 0.
    """

    interactions: Any = "auto"
    max_bins: int = 255
    eval_metric: Any = None

    _choices: ClassVar = p.COMMON | {
        "interactions": (p.named("auto"), p.whole(0, _MOST_PAIRS), p.LIST),
        "max_bins": (p.whole(2, _MOST_BINS),),
    }
    _lacks = STAGED | {"explain_words"}
    _saved: ClassVar = {"terms": "_saved_terms", "oof_prediction": "oof_prediction_"}
    _new_task: ClassVar[Callable[..., Task]]
    _loss: ClassVar[Callable[..., Loss]]
    __metadata_request__fit: ClassVar = {"groups": True, "offset": True}
    __metadata_request__score: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Fit to a table of numbers, text, dates and missing values."""
        p.check_parameters(self, self._choices)
        train = read_dataset(self._new_task(None), X, y, sample_weight, offset, groups)
        table, named = train.table, name_columns(train.table)
        boosting = self._config(
            BoostingConfig,
            loss=self._loss(train.task),
            metrics=read_metrics(self.eval_metric, train.task),
            seed=p.resolve_seed(self.random_state),
            tol=0.0,
            columns=p.column_config(self, named),
        )
        given = self.interactions
        pairs = _listed_pairs(given, named) if p.LIST.accepts(given) else None
        n_pairs = None if isinstance(given, str) else given if pairs is None else len(pairs)
        result = train_additive(AdditiveConfig(boosting, n_pairs, pairs), train)

        fitted = FittedModel(type(self).__name__, train.task, result.model, table.has_text_names)
        fitted.training_rows = record_rows((), result.model, table, train.used)
        raw, y, weights = (
            result.out_of_fold,
            train.outcomes.y,
            train.task.sample_weights(train.outcomes),
        )
        if train.task.n_targets == 1:
            fitted.calibration_source = HeldOut.of_folds(table, y, weights, raw, result.relations)
            rows = train.used
            fitted.held_out_counts = fitted.roc_corners(
                y[rows], raw[rows], None if weights is None else weights[rows]
            )
        self._adopt(fitted)
        self._terms: list[Term] = result.terms
        self.oof_prediction_: Array = squeezed(fitted.response(raw))
        return self

    @property
    def intercept_(self) -> Any:
        """What the terms are added to: a number, or an array with one for each output."""
        base = self.model_.base
        return float(base[0]) if len(base) == 1 else base.copy()

    @property
    def terms_(self) -> dict[str, Term]:
        """The terms as arrays, the one that varies most first. This may change between releases."""
        schema, named = self.fitted_.schema, {}
        for term in self._terms:
            name = term_name(schema, term)
            while name in named:  # A column may be named like a pair, or like a part of a date.
                name += "'"
            named[name] = term
        return named

    def terms(self, backend: str | None = None) -> dict[str, Any]:
        """A frame for each column or pair: see [The tables](additive.md#the-tables).

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The library of the frames. By default, the first of these that is installed.
        """
        return {
            name: frame_of(term_columns(self.fitted_, term), backend, "terms")
            for name, term in self.terms_.items()
        }

    @property
    def _saved_terms(self) -> list[Any]:
        return [term.saved() for term in self._terms]

    @_saved_terms.setter
    def _saved_terms(self, saved: list[Any]) -> None:
        self._terms = [
            Term.restore(term, self.model_.schema, self.model_.n_outputs) for term in saved
        ]

    def _parameters_to_save(self) -> dict[str, Any]:
        return without_functions(super()._parameters_to_save())

    def _check_restored(self) -> None:
        if len(self._terms) != self.model_.n_trees or self.oof_prediction_.dtype != np.float64:
            raise ValueError("its terms or its out-of-fold predictions are wrong")


def _listed_pairs(given: Any, schema: Schema) -> tuple[Pair, ...]:
    if len(given) > _MOST_PAIRS:
        raise ValueError(
            f"interactions has {len(given):,} pairs, and the limit is {_MOST_PAIRS:,}."
        )
    pairs = []
    for pair in given:
        columns = find_columns(schema, list(pair), "interactions") if p.LIST.accepts(pair) else []
        if len(set(columns)) != 2 or len(columns) != 2:
            raise ValueError(
                "interactions must list pairs of different columns, as in [('age', 'sex')], but "
                f"has {pair!r}."
            )
        pairs.append((min(columns), max(columns)))
    return tuple(dict.fromkeys(pairs))


@with_parameters
class AdditiveClassifier(ClassificationLosses, Additive, ClassifierMixin, BaseEstimator):
    """An additive model for labels of any type. Its terms add up to log-odds.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.AdditiveClassifier(interactions=0).fit(X, y)
    >>> sorted(model.terms())
    ['x[0]', 'x[1]']
    """

    _task = Classification
    _choices: ClassVar = Additive._choices | ClassificationLosses._choices


@with_parameters
class AdditiveRegressor(RegressionLosses, Additive, RegressorMixin, BaseEstimator):
    """An additive model for regression. Under a Poisson, gamma or Tweedie loss, its terms multiply.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> list(hb.AdditiveRegressor().fit(X, y).terms()["x[0]"])
    ['above', 'up_to', 'missing', 'value', 'standard_error', 'rows']
    """

    _task = Regression
    _choices: ClassVar = Additive._choices | RegressionLosses._choices

    @property
    def base_rate_(self) -> float:
        """With a Poisson, gamma or Tweedie loss: the prediction if all multipliers are 1."""
        if self.fitted_.link != "log":
            raise AttributeError("base_rate_ needs loss='poisson', 'gamma' or 'tweedie'.")
        return float(portable.exp(self.intercept_))
