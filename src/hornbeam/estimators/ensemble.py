"""What forests, bagging and AdaBoost share: members, and for bags their out-of-bag results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from hornbeam.core.model import Link
from hornbeam.estimators import parameters as p
from hornbeam.estimators.availability import only_for
from hornbeam.estimators.base import TreeEstimator, with_parameters
from hornbeam.estimators.external import ExternalMembers
from hornbeam.estimators.fitted import FittedModel
from hornbeam.estimators.tree import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    require_cart_trees,
)
from hornbeam.jit import Array
from hornbeam.learners.forest.draws import Draws, FitRecord, check_records
from hornbeam.learners.forest.out_of_bag import OutOfBag
from hornbeam.learners.forest.quantiles import forest_quantiles
from hornbeam.learners.tasks import Classification, Regression
from hornbeam.learners.tasks.task import squeezed

ESTIMATOR = (
    p.NOTHING,
    p.Choice("an estimator", lambda value: hasattr(value, "fit") and hasattr(value, "predict")),
)
OF_BAGS = frozenset(
    {"estimators_samples_", "out_of_bag_members", "predict_quantiles"}
    | {"oob_score_", "oob_curve_", "oob_prediction_", "oob_decision_function_"}
)
"""What an ensemble has only if its members draw their rows."""


def is_our_tree(template: Any) -> bool:
    """A subclass may fit in another way, so it counts as an external estimator."""
    return type(template) in (DecisionTreeClassifier, DecisionTreeRegressor)


@with_parameters
class Ensemble(TreeEstimator):
    """What forests, bagging and AdaBoost have. Only the first two draw rows and have out-of-bag
    results.

    An `estimator` may be any of scikit-learn's. Hornbeam's trees run on the forest engine, with the
    table encoded once. Other estimators get your table as it is. Their ensemble predicts and
    pickles, but cannot be saved, explained or exported.

    Parameters
    ----------
    bootstrap : bool
        Whether rows are drawn with replacement.
    max_samples : int, float or None
        The rows that each member draws: a count or a fraction. By default, as many as there are.
    oob_score : bool or callable
        Whether to score each training row by the members that left it out. A function of `y` and
        the predictions replaces accuracy or R².
    warm_start : bool
        Whether `fit` adds members to the fitted ensemble, up to `n_estimators`.
    """

    _links: ClassVar[tuple[Link, ...]] = "shares", "identity"
    _saved: ClassVar = {"draws": "_saved_draws", "out_of_bag": "_saved_out_of_bag"}

    def _default_member(self) -> Any:
        return DecisionTreeClassifier() if self._task is Classification else DecisionTreeRegressor()

    def member_template(self) -> Any:
        """An unfitted member, with the ensemble's `categorical_features` and `monotonic_cst`."""
        given = getattr(self, "estimator", None)
        template = self._default_member() if given is None else clone(given)
        for name in ("categorical_features", "monotonic_cst"):
            if getattr(self, name) is not None:
                if name not in template.get_params():
                    raise ValueError(
                        f"{name} is set, but {type(template).__name__} does not take it."
                    )
                template.set_params(**{name: getattr(self, name)})
        if isinstance(template, DecisionTree) and template._task is not self._task:
            raise ValueError(
                f"{type(template).__name__} cannot be a member of {type(self).__name__}."
            )
        if is_our_tree(template):
            p.check_parameters(template, template._choices)
        return template

    @property
    def estimator_(self) -> Any:
        """The unfitted estimator of which the members are copies."""
        return self.fitted_ and self.member_template()

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The members. Hornbeam's trees among them take the whole table, and give its labels.

        It is a tuple, since the ensemble predicts from its own copy of the trees.
        """
        fitted = self.fitted_
        if isinstance(fitted, ExternalMembers):
            return tuple(fitted.members)
        if "members" not in fitted.cache:
            template, trees = self.member_template(), []
            for model in fitted.model.members():
                trees.append(tree := clone(template))
                tree._adopt(
                    FittedModel(type(tree).__name__, fitted.task, model, fitted.has_text_names)
                )
            fitted.cache["members"] = tuple(trees)
        return fitted.cache["members"]

    def member_outputs(self, X: Any) -> Iterator[Array]:
        """Each member's output in turn: rows × class probabilities, or rows × targets."""
        return self.fitted_.member_outputs(self._input(X), self.n_jobs)

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of a member's decrease in impurity, averaged over the members."""
        return self.fitted_.mean_importances()

    def __len__(self) -> int:
        return self.fitted_.n_members

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    # Of bags.

    @property
    def _draws(self) -> Draws:
        if self.fitted_.draws is None:
            raise AttributeError("Only the members of forests and bagging draw their rows.")
        return self.fitted_.draws

    @property
    def _out_of_bag(self) -> OutOfBag:
        if self.fitted_.out_of_bag is None:
            raise AttributeError("Out-of-bag results are kept only by a fit with oob_score=True.")
        return self.fitted_.out_of_bag

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew, before any of a lighter class were left out."""
        return [np.repeat(np.arange(len(counts)), counts) for counts in self._draws.counts()]

    def out_of_bag_members(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """Given the training table: each member's outputs, and whether it left each row out."""
        return self._draws.out_of_bag(self.member_outputs(X))

    @property
    def oob_score_(self) -> float:
        """Accuracy or R², over the rows that some member left out."""
        return float(self._out_of_bag.score)

    @property
    def oob_curve_(self) -> Array:
        """The out-of-bag accuracy or R² of the first member, of the first two, and so on."""
        return np.asarray(self._out_of_bag.curve)

    @property
    @only_for(Regression)
    def oob_prediction_(self) -> Array:
        """Each training row's out-of-bag prediction. NaN for a row that every member drew."""
        return squeezed(self._out_of_bag.means)

    @property
    @only_for(Classification)
    def oob_decision_function_(self) -> Array:
        """Rows × classes, or rows × classes × targets. NaN for a row that every member drew."""
        parts = self._classification.by_target(self._out_of_bag.means)
        most = max(self._classification.class_counts)
        padded = [np.pad(part, ((0, 0), (0, most - part.shape[1]))) for part in parts]
        return parts[0] if len(parts) == 1 else np.stack(padded, axis=2)

    @only_for(Regression)
    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Rows × quantiles of the target, from the training targets in each row's leaves."""
        wanted = np.atleast_1d(np.asarray(quantiles, np.float64))
        if wanted.ndim != 1 or not np.all((wanted >= 0) & (wanted <= 1)):
            raise ValueError(
                f"quantiles must be from 0 to 1, such as [0.1, 0.9]. Got {quantiles!r}."
            )
        model = self.fitted_.require_trees("cannot predict quantiles")
        self._one_target("predict_quantiles")
        return forest_quantiles(model, self._leaves(X), wanted)

    # Files.

    @property
    def _saved_draws(self) -> list[FitRecord]:
        return self._draws.fits

    @_saved_draws.setter
    def _saved_draws(self, fits: list[FitRecord]) -> None:
        check_records(fits, self.n_features_in_, self.model_.n_trees)
        self.fitted_.draws = Draws(fits, self.model_.votes)

    @property
    def _saved_out_of_bag(self) -> dict[str, Any]:
        return self.fitted_.out_of_bag._asdict() if self.fitted_.out_of_bag else {}

    @_saved_out_of_bag.setter
    def _saved_out_of_bag(self, saved: dict[str, Any]) -> None:
        self.fitted_.out_of_bag = None if saved == {} else OutOfBag(**saved)

    def _check_restored(self) -> None:
        require_cart_trees(self.model_)

    def _parameters_to_save(self) -> dict[str, Any]:
        parameters = super()._parameters_to_save()
        return (
            parameters | {"oob_score": True}
            if callable(parameters.get("oob_score"))
            else parameters
        )

    def __sklearn_tags__(self) -> Any:
        tags, given = super().__sklearn_tags__(), getattr(self, "estimator", None)
        if hasattr(given, "__sklearn_tags__"):
            inner = get_tags(given).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags
