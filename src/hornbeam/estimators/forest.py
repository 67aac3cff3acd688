"""Random forests and extra trees."""

from __future__ import annotations

from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hornbeam.estimators import parameters as p
from hornbeam.estimators.bag_fit import BAG_CHOICES, bag_config, fit_bag
from hornbeam.estimators.base import DECISIONS, with_parameters
from hornbeam.estimators.ensemble import Ensemble
from hornbeam.estimators.tree import (
    TREE_CHOICES,
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    allow_several_targets,
)
from hornbeam.explain.structure import decision_paths
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array
from hornbeam.learners.forest.collector import Execution
from hornbeam.learners.tasks import Classification, Regression

_OF_CLASSIFIERS: p.Choices = {
    "criterion": DecisionTreeClassifier._choices["criterion"],
    "class_weight": (p.NOTHING, p.named("balanced", "balanced_subsample"), p.MAPPING, p.LIST),
    "voting": (p.named("soft", "hard"),),
}
_OF_REGRESSORS: p.Choices = {"criterion": DecisionTreeRegressor._choices["criterion"]}


@with_parameters
class Forest(Ensemble):
    """The mean of deep trees, each grown on drawn rows, with features drawn for each split.

    `y` may have several columns. The parameters that shape a tree are those of a decision tree, and
    those that draw rows are bagging's.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    """

    n_estimators: int = field(default=100, kw_only=False)
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    max_bins: int | str | None = "auto"
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False

    _choices: ClassVar = BAG_CHOICES | TREE_CHOICES
    _lacks = DECISIONS
    _splitter: ClassVar[str] = "best"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: Any = None) -> Self:
        """Fit to a table of numbers, text, dates and missing values."""
        with open_checkpoint(checkpoint) as opened:
            return self._fit(X, y, sample_weight, Execution(opened))

    def _fit(self, X: Any, y: Any, sample_weight: Any, execution: Execution) -> Self:
        p.check_parameters(self, self._choices)
        tree, balances = self.member_template(), self._class_weight == "balanced_subsample"
        config = bag_config(self, self.n_estimators, tree, balances_each_bag=balances)
        self._adopt(fit_bag(self, config, tree, X, y, sample_weight, execution))
        return self

    @property
    def _class_weight(self) -> Any:
        return getattr(self, "class_weight", None)

    def _default_member(self) -> Any:
        given = {name: getattr(self, name) for name in (*TREE_CHOICES, "criterion")}
        if self._class_weight not in (None, "balanced_subsample"):
            given["class_weight"] = self._class_weight
        return type(super()._default_member())(splitter=self._splitter, **given)

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × trees."""
        return self._leaves(X).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix with 1 where a row passes a node, and where each tree's nodes start."""
        return decision_paths(self.model_, self._leaves(X)), self.model_.roots.copy()

    def __sklearn_tags__(self) -> Any:
        return allow_several_targets(super().__sklearn_tags__())


@with_parameters
class RandomForestClassifier(Forest, ClassifierMixin, BaseEstimator):
    """A random forest for classes.

    Parameters
    ----------
    class_weight : dict, list, "balanced", "balanced_subsample" or None
        As for a decision tree. `"balanced_subsample"` balances the rows that each tree draws.
    voting : {"soft", "hard"}
        `"soft"` averages the trees' probabilities, and `"hard"` gives each tree one vote.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.RandomForestClassifier(20).fit(X, y)
    >>> model.predict_proba(X).shape
    (200, 2)
    """

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    _task, _choices = Classification, Forest._choices | _OF_CLASSIFIERS
    _documented_like = DecisionTreeClassifier, DecisionTree


@with_parameters
class RandomForestRegressor(Forest, RegressorMixin, BaseEstimator):
    """A random forest for regression.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.RandomForestRegressor(20).fit(X, y)
    >>> model.predict_interval(X, 0.9).shape
    (200, 2)
    """

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _task, _choices = Regression, Forest._choices | _OF_REGRESSORS
    _documented_like = DecisionTreeRegressor, DecisionTree


@with_parameters
class ExtraTreesClassifier(Forest, ClassifierMixin, BaseEstimator):
    """Extremely randomised trees for classes: a split tries one random cut in each drawn feature.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.ExtraTreesClassifier(20).fit(X, y)
    >>> model.predict_proba(X).shape
    (200, 2)
    """

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    bootstrap: bool = False
    class_weight: Any = None
    voting: str = "soft"

    _task, _choices, _splitter = Classification, Forest._choices | _OF_CLASSIFIERS, "random"
    _documented_like = RandomForestClassifier, DecisionTreeClassifier, DecisionTree


@with_parameters
class ExtraTreesRegressor(Forest, RegressorMixin, BaseEstimator):
    """Extremely randomised trees for regression: a split tries one random cut in each feature.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.ExtraTreesRegressor(20).fit(X, y)
    >>> model.predict(X).shape
    (200,)
    """

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0
    bootstrap: bool = False

    _task, _choices, _splitter = Regression, Forest._choices | _OF_REGRESSORS, "random"
    _documented_like = DecisionTreeRegressor, DecisionTree
