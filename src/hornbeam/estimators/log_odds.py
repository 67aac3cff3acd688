"""How a classifier answers when its raw predictions are log-odds."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from hornbeam.estimators.base import TreeEstimator, squeezed
from hornbeam.estimators.by_link import logarithms
from hornbeam.jit import Array


def output_count(classes: Array | None) -> int:
    return 1 if classes is None or len(classes) == 2 else len(classes)


class LogOddsClassifier(ClassifierMixin, TreeEstimator):
    classes_: Any

    def _check_restored(self) -> None:
        has_classes = self.classes_.ndim == 1 and len(self.classes_) > 1
        suits = has_classes and output_count(self.classes_) == self.model_.n_outputs
        if not suits or self.model_.link not in ("logit", "half-logit", "softmax"):
            raise ValueError("its classes do not suit its trees")

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _labels(self, raw: Array) -> Array:
        numbers = raw.argmax(axis=1) if raw.shape[1] > 1 else (raw[:, 0] > 0).astype(np.intp)
        return np.asarray(self.classes_[numbers])

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        return self._labels(self._raw(X, offset))

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Rows × classes, in the order of `classes_`."""
        return self._response(self._raw(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        return logarithms(self.predict_proba(X, offset=offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Raw predictions: one a row for two classes, otherwise one for each class."""
        return squeezed(self._raw(X, offset))
