"""Make the error for an unknown keyword say what to write instead.

Nothing is looked up, and the table of other libraries' names is not imported, until a call fails.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from hornbeam.deferred import deferred

advice = deferred("hornbeam.estimators.porting.advice")
Method = Callable[..., Any]


def explain_unknown_keywords(cls: type) -> None:
    """Wrap the constructor and the public methods of X that the class defines, and `set_params`."""
    for name, member in list(vars(cls).items()):
        if not isinstance(member, FunctionType):
            continue
        function = inspect.unwrap(member)
        if name == "__init__":
            setattr(cls, name, _any_method(member))
        elif name[0] != "_" and function.__code__.co_varnames[1:2] == ("X",):
            needs_rows = len(function.__defaults__ or ()) < function.__code__.co_argcount - 1
            setattr(cls, name, (_method_of_rows if needs_rows else _any_method)(member))
    if not hasattr(cls, "set_params"):  # The first base, which precedes scikit-learn's.
        cls.set_params = _set_params(cls)  # type: ignore[attr-defined]


def _any_method(method: Method) -> Method:
    @functools.wraps(method)
    def call(estimator: Any, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(estimator, *arguments, **keywords)
        except TypeError:
            _refuse_unknown(estimator, method, keywords)
            raise

    return call


def _method_of_rows(method: Method) -> Method:
    @functools.wraps(method)
    def call(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not (arguments or keywords):  # Python makes a call that unpacks nothing much faster.
            return method(self, X)
        try:
            return method(self, X, *arguments, **keywords)
        except TypeError:
            _refuse_unknown(self, method, keywords)
            raise

    return call


def _refuse_unknown(estimator: Any, method: Method, keywords: dict[str, Any]) -> None:
    known = inspect.signature(method).parameters
    if any(item.kind == item.VAR_KEYWORD for item in known.values()):
        return
    if unknown := [name for name in keywords if name not in known]:
        raise TypeError(advice.for_call(type(estimator), method.__name__, unknown)) from None


def _set_params(cls: type) -> Method:
    def set_params(self: Any, **parameters: Any) -> Any:
        """Set the estimator's parameters, or with `estimator__name` its member's, and return it."""
        known, names = self.get_params(deep=False), (key.partition("__")[0] for key in parameters)
        if unknown := [name for name in names if name not in known]:
            raise ValueError(advice.for_call(type(self), "set_params", unknown))
        return super(cls, self).set_params(**parameters)  # type: ignore[arg-type]

    return set_params
