"""Bagging of any estimator."""

from __future__ import annotations

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from hornbeam.data.targets import one_per_row
from hornbeam.estimators import parameters as p
from hornbeam.estimators.bag_fit import BAG_CHOICES, bag_config, fit_bag
from hornbeam.estimators.base import with_parameters
from hornbeam.estimators.ensemble import ESTIMATOR, Ensemble
from hornbeam.jit import Array
from hornbeam.learners.forest.collector import Execution
from hornbeam.learners.tasks import Classification, Regression


@with_parameters
class Bagging(Ensemble):
    """The mean of estimators that are each fitted to rows, and perhaps columns, drawn at random.

    Parameters
    ----------
    estimator : estimator or None
        The member to copy. By default, a full-depth tree.
    n_estimators : int
        The number of members.
    max_features : int or float
        The columns that each member draws: a count or a fraction.
    bootstrap_features : bool
        Whether columns are drawn with replacement.
    """

    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: Any = False
    warm_start: bool = False

    _choices: ClassVar = BAG_CHOICES | {
        "estimator": ESTIMATOR,
        "max_features": (p.whole(1), p.FRACTION),
        "bootstrap_features": (p.FLAG,),
    }
    _lacks = frozenset({"staged_decision_function"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_parameters: Any) -> Self:
        """Fit each member to drawn rows. Another library's estimator gets `fit_parameters` too."""
        p.check_parameters(self, self._choices)
        if getattr(y, "shape", ())[1:] == (1,):
            y = one_per_row(y, len(y), "y")
        template = self.member_template()
        config = bag_config(self, self.n_estimators, template, max_columns=self.max_features)
        self._adopt(
            fit_bag(self, config, template, X, y, sample_weight, Execution(), **fit_parameters)
        )
        return self

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each member drew."""
        return self._draws.columns()


@with_parameters
class BaggingClassifier(Bagging, ClassifierMixin, BaseEstimator):
    """Bagging for classes: the mean of the members' probabilities.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.BaggingClassifier().fit(X, y)
    >>> model.predict_proba(X).shape
    (200, 2)
    """

    _task = Classification

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """The mean of the members' `decision_function`."""
        members = self.fitted_.members_with_inputs(X)  # type: ignore[attr-defined]
        return np.asarray(
            np.mean([member.decision_function(inputs) for member, inputs in members], 0)
        )


@with_parameters
class BaggingRegressor(Bagging, RegressorMixin, BaseEstimator):
    """Bagging for regression: the mean of the members' predictions.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.BaggingRegressor().fit(X, y)
    >>> model.predict(X).shape
    (200,)
    """

    _task = Regression
