"""Answer a short array directly, since the usual chain of calls takes longer than the trees."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from hornbeam.inference.links import pairs_of_few

Method = Callable[..., Any]
_ARRAY, _ZERO = np.ndarray, np.zeros(1)


def add_shortcuts(cls: type) -> None:
    """Wrap the class's own methods, which `explain_unknown_keywords` has wrapped already."""
    for name, wrap in ("predict", _predict), ("predict_proba", _predict_proba):
        method: Any = vars(cls).get(name)
        if callable(method):  # A regressor has a marker in place of `predict_proba`.
            setattr(cls, name, wraps(method)(wrap(method, method.__wrapped__)))


def _predict(checked: Method, unchecked: Method) -> Method:
    def predict(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if arguments or keywords:
            return checked(self, X, *arguments, **keywords)
        fitted = self.fitted_
        if type(X) is _ARRAY and fitted.has_shortcut:
            quick = fitted.predictor.quick_values
            if quick is not None and (values := quick(X)) is not None:
                labels = fitted.labels_by_sign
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
