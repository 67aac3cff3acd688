"""How trees and their averages answer: the same for one tree, a bag and a forest."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from hornbeam.core.impurities import FOR_CLASSIFICATION, FOR_REGRESSION
from hornbeam.core.narrowing import columns_needed, narrow_model
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import TreeEstimator, squeezed
from hornbeam.estimators.by_link import logarithms, side_by_side
from hornbeam.jit import Array
from hornbeam.learners.cart import Examples


class Averaging(TreeEstimator):
    """An estimator whose raw prediction is class shares or amounts."""

    _is_classifier: ClassVar[bool]
    _saved_attributes: ClassVar[tuple[str, ...]] = ("_classes", "n_outputs_")
    _classes: list[Array] | None
    n_outputs_: int

    def _note_targets(self, examples: Examples) -> None:
        self._classes, self.n_outputs_ = examples.classes, len(examples.y)

    @property
    def _class_counts(self) -> Array:
        """For each output; 1 for an amount."""
        return np.array(
            [len(own) for own in self._classes] if self._classes else [1] * self.n_outputs_
        )

    def _check_restored(self) -> None:
        model, classes = self.model_, self._classes
        suits = (classes is not None) == self._is_classifier and self.n_outputs_ <= model.width
        suits = suits and all(own.ndim == 1 for own in classes or ())
        counts = self._class_counts if suits else np.empty(0)
        if not (suits and len(counts) == self.n_outputs_ and counts.sum() == model.n_outputs):
            raise ValueError("its classes or outputs do not suit its trees")
        if len(model.impurities) != len(model.nodes) or model.width != model.n_outputs:
            raise ValueError("its trees are a booster's")

    def _answer(self, raw: Array) -> Array:
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        return self._answer(self._raw(X, None))

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of a tree's fall in impurity, averaged over the trees."""
        model, columns = self._fitted_model(), np.arange(self._fitted_model().schema.n_columns)
        total = np.zeros(len(columns))
        if len(columns) > len(model.nodes):  # Each tree would cost as much as the table is wide.
            model = narrow_model(model, columns := columns_needed(model))
        for member, weight in zip(model.members(), model.weights, strict=True):
            gains = member.gain_by_column()
            total[columns] += weight * gains / (gains.sum() or 1)
        return total / (total.sum() or 1)


class Classifying(ClassifierMixin, Averaging):
    _is_classifier = True
    _criteria: ClassVar = {"criterion": (p.named(*FOR_CLASSIFICATION),)}

    @property
    def classes_(self) -> Any:
        """With several outputs, a list that has each one's."""
        return _one_or_list(self._classes)

    @property
    def n_classes_(self) -> Any:
        return _one_or_list(self._class_counts.tolist())

    def _by_output(self, raw: Array) -> list[Array]:
        if self.n_outputs_ == 1:
            return [raw]
        return np.split(raw, np.cumsum(self._class_counts)[:-1], axis=1)

    def _answer(self, raw: Array) -> Array:
        pairs = zip(self._classes or (), self._by_output(raw), strict=True)
        return side_by_side([classes[shares.argmax(axis=1)] for classes, shares in pairs])

    def _shares(self, raw: Array) -> Any:
        return _one_or_list(self._by_output(raw))

    def predict_proba(self, X: Any) -> Any:
        """Rows × classes, in the order of `classes_`; with several outputs, a list of these."""
        return self._shares(self._raw(X, None))

    def predict_log_proba(self, X: Any) -> Any:
        return logarithms(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # The mixin makes the classifier's tags anew.
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags


class Regressing(RegressorMixin, Averaging):
    _is_classifier = False
    _criteria: ClassVar = {"criterion": (p.named(*FOR_REGRESSION),)}

    def _answer(self, raw: Array) -> Array:
        return squeezed(raw)


def allow_several_outputs(tags: Any) -> Any:
    tags.target_tags.multi_output = True
    return tags


def _one_or_list(items: Any) -> Any:
    return items[0] if len(items) == 1 else items
