"""Answer a short array directly, since the usual chain of calls takes longer than the trees."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from hornbeam.inference.links import pairs_of_few

Method = Callable[..., Any]
Marked = TypeVar("Marked", bound=Method)
_ARRAY, _ZERO = np.ndarray, np.zeros(1)


def with_shortcut(method: Marked) -> Marked:
    """Mark a `predict` or `predict_proba` that only decodes the trees' raw predictions."""
    method.has_shortcut = True  # type: ignore[attr-defined]
    return method


def add_shortcuts(cls: type) -> None:
    """Wrap the class's marked methods, which `explain_unknown_keywords` has wrapped already."""
    for name, wrap in ("predict", _predict), ("predict_proba", _predict_proba):
        method: Any = vars(cls).get(name)
        if getattr(method, "has_shortcut", False):
            setattr(cls, name, wraps(method)(wrap(method, method.__wrapped__)))


def _predict(checked: Method, unchecked: Method) -> Method:
    def predict(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if arguments or keywords:
            return checked(self, X, *arguments, **keywords)
        fitted = self.fitted_
        if type(X) is _ARRAY and fitted.has_shortcut:
            quick = fitted.predictor.quick_values
            if quick is not None and (values := quick(X)) is not None:
                labels = fitted.labels_by_sign  # The search is the quickest `values > 0`.
                return values if labels is None else labels[_ZERO.searchsorted(values)]
        return unchecked(self, X)

    return predict


def _predict_proba(checked: Method, unchecked: Method) -> Method:
    def predict_proba(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if arguments or keywords:
            return checked(self, X, *arguments, **keywords)
        fitted = self.fitted_
        if type(X) is _ARRAY and fitted.has_probability_shortcut:
            quick = fitted.predictor.quick_values
            if quick is not None and (log_odds := quick(X)) is not None:
                return pairs_of_few(log_odds)
        return unchecked(self, X)

    return predict_proba
