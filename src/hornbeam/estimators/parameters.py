"""What each parameter may be, and what those that name columns mean for a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.schema import Schema
from hornbeam.data.columns import category_text
from hornbeam.data.inference import find_columns
from hornbeam.deferred import deferred
from hornbeam.learners.columns import ColumnConfig

advice = deferred("hornbeam.estimators.porting.advice")


class Choice(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


Choices = dict[str, tuple[Choice, ...]]
"""For each parameter, the kinds of value that it takes."""


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole(low: int, high: int = 2**31 - 1) -> Choice:
    upper = "up" if high >= 2**31 - 1 else f"to {high:,}"
    return Choice(
        f"a whole number from {low} {upper}",
        lambda value: _is(value, Integral) and low <= value <= high,
    )


def between(low: float, high: float) -> Choice:
    return Choice(
        f"a number from {low} to {high}", lambda value: _is(value, Real) and low <= value <= high
    )


def named(*names: str) -> Choice:
    return Choice(
        ", ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names
    )


NOTHING = Choice("None", lambda value: value is None)
FLAG = Choice("True or False", lambda value: isinstance(value, bool | np.bool_))
FUNCTION = Choice("a function", callable)
MAPPING = Choice("a dict", lambda value: isinstance(value, Mapping))
LIST = Choice(
    "a list",
    lambda value: (
        isinstance(value, Iterable)
        and hasattr(value, "__len__")
        and not isinstance(value, str | Mapping)
    ),
)
POSITIVE = Choice("a number above 0", lambda value: _is(value, Real) and 0 < value < math.inf)
NOT_NEGATIVE = Choice(
    "a number from 0 up", lambda value: _is(value, Real) and 0 <= value < math.inf
)
FRACTION = Choice("a fraction above 0, up to 1", lambda value: _is(value, Real) and 0 < value <= 1)
PROPER_FRACTION = Choice(
    "a fraction between 0 and 1", lambda value: _is(value, Real) and 0 < value < 1
)
FUNCTIONS = Choice(
    "a list of them", lambda value: LIST.accepts(value) and all(map(callable, value))
)
RISING_FRACTIONS = Choice(
    "a list of them in rising order",
    lambda value: (
        LIST.accepts(value)
        and getattr(value, "ndim", 1) == 1
        and len(value) > 0
        and all(map(PROPER_FRACTION.accepts, value))
        and all(low < high for low, high in pairwise(value))
    ),
)

MAX_FEATURES = (NOTHING, named("sqrt", "log2"), whole(1), FRACTION)
TEXT_FEATURES = (named("auto"), NOTHING, LIST)
COMMON: Choices = {
    "n_jobs": (
        NOTHING,
        Choice("a whole number but 0", lambda value: _is(value, Integral) and value != 0),
    ),
    "random_state": (
        NOTHING,
        whole(0, 2**63 - 1),
        Choice(
            "a NumPy generator",
            lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
        ),
    ),
    "verbose": (NOTHING, FLAG, whole(0)),
    "categorical_features": (NOTHING, named("from_dtype"), LIST),
    "monotonic_cst": (NOTHING, MAPPING, LIST),
}


def check_parameters(estimator: Any, choices: Choices) -> None:
    for name, allowed in choices.items():
        value = getattr(estimator, name)
        # Another library's callback may pass for a function, and would fail after the first round.
        is_callback = name == "callbacks" and value is not None
        if is_callback and (instead := advice.for_foreign_callback(value)):
            raise ValueError(
                f"{type(estimator).__name__} cannot take another library's callbacks. {instead}"
            )
        if not is_allowed(allowed, value):
            instead = advice.for_value(name, value, partial(is_allowed, allowed))
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{described(allowed)}. Got {value!r}. {instead}".rstrip()
            )


def described(allowed: tuple[Choice, ...]) -> str:
    return "; or ".join(choice.description for choice in allowed)


def is_allowed(allowed: tuple[Choice, ...], value: Any) -> bool:
    return any(choice.accepts(value) for choice in allowed)


def require_coverage(coverage: Any) -> None:
    if not PROPER_FRACTION.accepts(coverage):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9. Got {coverage!r}.")


def resolve_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    return int(random_state)


def _require_one_each(given: Any, schema: Schema, parameter: str) -> None:
    if len(given) != schema.n_columns:
        raise ValueError(
            f"{parameter} has {len(given)} entries, but X has {schema.n_columns} columns."
        )


def _listed_columns(given: Any, schema: Schema, parameter: str) -> tuple[int, ...]:
    if not LIST.accepts(given):
        return ()
    items = list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        _require_one_each(items, schema, parameter)
        return tuple(np.flatnonzero(items).tolist())
    return tuple(sorted(set(find_columns(schema, items, parameter))))


def _monotone_columns(given: Any, schema: Schema) -> dict[int, Any]:
    """For each constrained column, its sign or a list of its categories."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        pairs = list(
            zip(find_columns(schema, list(given), "monotonic_cst"), given.values(), strict=True)
        )
    else:
        _require_one_each(given, schema, "monotonic_cst")
        pairs = list(enumerate(given))
    for column, sign in pairs:
        if not (isinstance(sign, list | tuple) and len(sign) > 1) and sign not in (-1, 0, 1):
            raise ValueError(
                f"{schema.describe(column)} has {sign!r} in monotonic_cst, which takes -1, 0 or 1, "
                "or a list of its categories."
            )
    return {column: sign for column, sign in pairs if sign}


def _interaction_groups(given: Any, schema: Schema) -> Any:
    if given is None or isinstance(given, str):
        return given
    for group in given:
        if not LIST.accepts(group):
            raise ValueError(f"interaction_cst must hold lists of columns, but has {group!r}.")
    return tuple(tuple(find_columns(schema, list(group), "interaction_cst")) for group in given)


def column_config(estimator: Any, schema: Schema) -> ColumnConfig:
    """The parameters that name columns, by those columns' positions."""
    text = getattr(estimator, "text_features", None)
    monotone = _monotone_columns(estimator.monotonic_cst, schema)
    orders = {at: given for at, given in monotone.items() if isinstance(given, list | tuple)}
    return ColumnConfig(
        _listed_columns(estimator.categorical_features, schema, "categorical_features"),
        {at: 1 if at in orders else int(sign) for at, sign in monotone.items()},
        _interaction_groups(getattr(estimator, "interaction_cst", None), schema),
        None if isinstance(text, str) else _listed_columns(text, schema, "text_features"),
        {at: tuple(map(category_text, order)) for at, order in orders.items()},
    )
