"""Amounts and classes from any model, however it was trained: its link says how."""

from __future__ import annotations

import typing
from typing import Any

import numpy as np

from hornbeam.core import portable
from hornbeam.core.model import RegressionLink
from hornbeam.estimators.answering import Answering, squeezed
from hornbeam.inference.links import amounts, probabilities
from hornbeam.jit import Array


class AmountsByLink(Answering):
    _classes: Any

    def _check_restored(self) -> None:
        if self._classes is not None or self.model_.link not in typing.get_args(RegressionLink):
            raise ValueError("its trees are a classifier's")

    def predict(self, X: Any) -> Array:
        return squeezed(amounts(self._raw(X, None), self.model_.link))


class ClassesByLink(Answering):
    _classes: Any
    """For each target."""

    def _check_restored(self) -> None:
        link, n_outputs = self.model_.link, self.model_.n_outputs
        counts = [len(own) if own.ndim == 1 else 0 for own in self._classes]
        if link == "shares":
            suits = sum(counts) == n_outputs and all(counts)
        elif link in ("logit", "half-logit", "logistic", "step"):
            suits = counts in ([2] * n_outputs, [max(n_outputs, 2)])
        else:
            suits = link in ("softmax", "samme") and counts == [n_outputs]
        if not suits:
            raise ValueError("its classes do not suit its trees")

    @property
    def classes_(self) -> Any:
        """With several targets, a list that has each one's."""
        return self._classes[0] if len(self._classes) == 1 else self._classes

    def _by_target(self, raw: Array) -> list[Array]:
        """For each target, a score for each of its classes."""
        counts = [len(own) for own in self._classes]
        if sum(counts) == raw.shape[1]:
            return np.split(raw, np.cumsum(counts)[:-1], axis=1)
        return [np.column_stack([-scores, scores]) for scores in raw.T]

    def predict(self, X: Any) -> Array:
        pairs = zip(self._by_target(self._raw(X, None)), self._classes, strict=True)
        return side_by_side([own[scores.argmax(axis=1)] for scores, own in pairs])

    def predict_proba(self, X: Any) -> Any:
        """Rows × classes, in the order of `classes_`. With several targets, as in the source."""
        chances = probabilities(self._raw(X, None), self.model_.link)
        is_listed = self.model_.link == "shares" and len(self._classes) > 1
        return self._by_target(chances) if is_listed else chances

    def predict_log_proba(self, X: Any) -> Any:
        return logarithms(self.predict_proba(X))


def logarithms(chances: Any) -> Any:
    """Of one target's probabilities, or of a list of them."""
    return list(map(portable.log, chances)) if isinstance(chances, list) else portable.log(chances)


def side_by_side(labels: list[Array]) -> Array:
    """Each target's labels as a column, if there are several."""
    if len(labels) == 1:
        return np.asarray(labels[0])
    if len({own.dtype.kind for own in labels}) > 1:
        labels = [own.astype(object) for own in labels]
    return np.column_stack(labels)
