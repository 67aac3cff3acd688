"""AdaBoost of any estimator."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from hornbeam.data.inference import name_columns
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import CONFORMAL, with_parameters
from hornbeam.estimators.ensemble import ESTIMATOR, OF_BAGS, Ensemble, is_our_tree
from hornbeam.estimators.external import ExternalMembers, boosted_member_fitter
from hornbeam.estimators.fitted import FittedModel
from hornbeam.jit import Array
from hornbeam.learners.adaboost import (
    AdaBoostConfig,
    replayed_weights,
    run_rounds,
    train_adaboost,
)
from hornbeam.learners.cart import CartExamples
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.tasks import Classification, Regression
from hornbeam.learners.validation.row_records import record_rows


@with_parameters
class AdaBoost(Ensemble):
    """Learners fitted in turn, each to rows weighted by how those before it fared.

    Parameters
    ----------
    estimator : estimator or None
        The learner to copy. By default, a stump for classes and a tree of depth 3 for regression.
    n_estimators : int
        The most rounds. The fit ends sooner at a perfect learner, or at one no better than chance.
    learning_rate : float
        Multiplies each learner's weight.

    Attributes
    ----------
    estimator_errors_ : ndarray
        Each round's [weighted error ε](algorithms.md#adaboost).
    """

    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = 50
    learning_rate: float = 1.0

    _choices: ClassVar = p.COMMON | {
        "estimator": ESTIMATOR,
        "n_estimators": (p.whole(1),),
        "learning_rate": (p.POSITIVE,),
    }
    _lacks = CONFORMAL | OF_BAGS
    _links = "samme", "identity"
    _saved: ClassVar = {"estimator_weights": "_weights", "estimator_errors": "estimator_errors_"}

    def _default_member(self) -> Any:
        return (
            super()._default_member().set_params(max_depth=1 if self._task is Classification else 3)
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit learners in turn, each to rows weighted by how those before it fared."""
        p.check_parameters(self, self._choices)
        name, template = type(self).__name__, self.member_template()
        train = read_dataset(self._task(takes_several_targets=False), X, y, sample_weight)
        seed, class_weight = (
            p.resolve_seed(self.random_state),
            getattr(template, "class_weight", None),
        )
        config = self._config(AdaBoostConfig, seed=seed, class_weight=class_weight)
        if is_our_tree(template):
            model, rounds = train_adaboost(
                config, template._cart_config(name_columns(train.table)), train
            )
            fitted = FittedModel(name, train.task, model, train.table.has_text_names)
            fitted.training_rows = record_rows((), model, train.table, train.used)
        else:
            examples = CartExamples.of(train)
            rounds = run_rounds(
                config, examples, boosted_member_fitter(template, X, examples, seed)
            )
            weights = np.array([done.weight for done in rounds])
            fitted = ExternalMembers(name, train, [done.learner for done in rounds], weights)
        self._adopt(fitted)
        # As in scikit-learn, rounds that never ran have weight 0 and error 1.
        n_unrun = self.n_estimators - len(rounds)
        self._weights = np.append([done.weight for done in rounds], np.zeros(n_unrun))
        self.estimator_errors_ = np.append([done.error for done in rounds], np.ones(n_unrun))
        return self

    @property
    def estimator_weights_(self) -> Array:
        """Each round's weight. It is read-only, since the model predicts from its own copy."""
        check_is_fitted(self)
        return np.broadcast_to(self._weights, self._weights.shape)

    def staged_sample_weights(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[Array]:
        """Given what `fit` was, the row weights of each round and then those that it left behind.

        Each array sums to 1.
        """
        task: Any = self.fitted_.task
        examples = CartExamples.of(read_dataset(task, X, y, sample_weight))
        config = self._config(AdaBoostConfig, n_estimators=len(self), seed=0)
        for weights in replayed_weights(config, examples, self.member_outputs(X)):
            yield np.bincount(examples.rows, weights, examples.table.n_rows)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The `score` after each round in turn."""
        return (
            self.fitted_.task.score(y, stage, sample_weight) for stage in self.staged_predict(X)
        )

    def _check_restored(self) -> None:
        super()._check_restored()
        for values in self._weights, self.estimator_errors_:
            is_floats = isinstance(values, np.ndarray) and values.dtype == np.float64
            if not is_floats or values.ndim != 1 or len(values) < len(self):
                raise ValueError("its learners' weights or errors do not suit its trees")


@with_parameters
class AdaBoostClassifier(AdaBoost, ClassifierMixin, BaseEstimator):
    """AdaBoost for classes (SAMME): a weighted vote of the learners.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> model.estimator_weights_.shape
    (5,)
    """

    _task = Classification


@with_parameters
class AdaBoostRegressor(AdaBoost, RegressorMixin, BaseEstimator):
    """AdaBoost for regression (AdaBoost.R2): the weighted median of the learners.

    Parameters
    ----------
    loss : {"linear", "square", "exponential"}
        How a row's error, as a fraction of the largest, becomes its loss.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.AdaBoostRegressor(n_estimators=5).fit(X, y)
    >>> model.predict(X).shape
    (200,)
    """

    loss: str = "linear"

    _task = Regression
    _choices: ClassVar = AdaBoost._choices | {"loss": (p.named("linear", "square", "exponential"),)}
