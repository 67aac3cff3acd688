"""What each parameter may be, and what those that name columns or classes mean for a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hornbeam.core import sums
from hornbeam.core.dataset import WIDE_ABOVE
from hornbeam.core.schema import Categories, Schema
from hornbeam.data.errors import listing
from hornbeam.data.inference import find_columns
from hornbeam.jit import Array

if TYPE_CHECKING:
    from hornbeam.trees.histogram.constraints import FeatureRules

_FEWEST_INDEPENDENT_DRAWS = 8
"""With fewer expected, a node would too often draw no feature at all."""
_IN_PLACE_OF_0_OR_LESS = {
    "max_depth": "For no limit, write max_depth=None.",
    "max_leaf_nodes": "For no limit, write max_leaf_nodes=None.",
    "min_samples_leaf": "For no limit, write min_samples_leaf=1.",
    "n_iter_no_change": "For no early stopping, write n_iter_no_change=None.",
    "n_jobs": "For every core, write n_jobs=None.",
    "verbose": "For silence, write verbose=0.",
}


class Choice(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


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
SHARE = Choice("a share above 0, up to 1", lambda value: _is(value, Real) and 0 < value <= 1)
PROPER_SHARE = Choice("a share between 0 and 1", lambda value: _is(value, Real) and 0 < value < 1)

MAX_FEATURES = (NOTHING, named("sqrt", "log2"), whole(1), SHARE)
COMMON = {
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


def check_parameters(estimator: Any, choices: Mapping[str, tuple[Choice, ...]]) -> None:
    for name, allowed in choices.items():
        value = getattr(estimator, name)
        if not any(choice.accepts(value) for choice in allowed):
            wanted = "; or ".join(choice.description for choice in allowed)
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. "
                f"Got {value!r}. {_advice(name, value)}".rstrip()
            )


def _advice(name: str, value: Any) -> str:
    """What to write in place of a value that another library takes."""
    if name == "device" and isinstance(value, str) and value.lower().startswith(("gpu", "cuda")):
        return "Write device='cuda', and choose among GPUs with the variable CUDA_VISIBLE_DEVICES."
    if not _is(value, Integral):
        return ""
    if name == "validation_fraction" and value > 1:
        return f"For {value:,} rows, write {value} / len(X), or pass those rows as X_val and y_val."
    return _IN_PLACE_OF_0_OR_LESS.get(name, "") if value <= 0 else ""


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


def categorical_columns(given: Any, schema: Schema) -> set[int]:
    if given is None or isinstance(given, str):
        return set()
    items = list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        _require_one_each(items, schema, "categorical_features")
        return set(np.flatnonzero(items).tolist())
    return set(find_columns(schema, items, "categorical_features"))


def monotone_columns(given: Any, schema: Schema) -> dict[int, int]:
    """The sign of each constrained column."""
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
        if sign not in (-1, 0, 1):
            raise ValueError(
                f"{schema.describe(column)} has {sign!r} in monotonic_cst, which takes -1, 0 or 1."
            )
    return {column: int(sign) for column, sign in pairs if sign}


def feature_signs(monotone: dict[int, int], schema: Schema) -> Array:
    signs = np.zeros(schema.n_features)
    for column, sign in monotone.items():
        if isinstance(schema.kinds.get(column), Categories):
            raise ValueError(
                f"{schema.describe(column)} holds categories, which have no order, so "
                "monotonic_cst cannot apply to it. Make it a number or drop the constraint."
            )
        signs[column] = sign
    return signs


def feature_count(max_features: Any, schema: Schema, available: float = 1.0) -> int:
    """How many features a split draws, when this share of them is available to its tree."""
    n_features = round(schema.n_features * available)
    if isinstance(max_features, str):
        count = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
    elif _is(max_features, Integral):
        count = max_features
    else:
        count = (max_features or 1) * n_features
    return max(min(int(count), n_features), 1)


def interaction_groups(interaction_cst: Any, schema: Schema) -> list[list[int]]:
    for group in interaction_cst:
        if not LIST.accepts(group):
            raise ValueError(f"interaction_cst must hold lists of columns, but has {group!r}.")
    return [find_columns(schema, list(group), "interaction_cst") for group in interaction_cst]


def feature_rules(
    max_features: Any, interaction_cst: Any, schema: Schema, is_sparse: bool = False
) -> FeatureRules:
    from hornbeam.trees.histogram.constraints import FeatureRules  # Predicting needs no grower.

    n_columns, n_drawn = schema.n_columns, feature_count(max_features, schema)
    path_limit, groups = 0, np.empty((0, n_columns), np.uint8)
    if isinstance(interaction_cst, str):
        path_limit = 2 if interaction_cst == "pairwise" else 1
    elif interaction_cst is not None:
        groups = np.zeros((len(interaction_cst) + 1, n_columns), np.uint8)
        for number, group in enumerate(interaction_groups(interaction_cst, schema)):
            groups[number, group] = 1
        groups[-1] = ~groups.any(axis=0)  # As in scikit-learn, the unlisted make one more group.
    is_wide = is_sparse and schema.n_features > WIDE_ABOVE and interaction_cst is None
    return FeatureRules(
        share=n_drawn / schema.n_features,
        max_path_columns=path_limit,
        groups=np.ascontiguousarray(groups[:, schema.feature_columns]),
        feature_columns=schema.feature_columns,
        draws_independently=is_wide and _FEWEST_INDEPENDENT_DRAWS <= n_drawn < schema.n_features,
    )


def class_factors(class_weight: Any, classes: Array, y: Array, weights: Array | None) -> Array:
    """What each class's weights are multiplied by."""
    if isinstance(class_weight, str):
        totals = sums.weight_by_group(y, weights, len(classes))
        return np.divide(
            totals.sum() / np.count_nonzero(totals), totals, np.zeros(len(totals)), where=totals > 0
        )
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a rare class, so a stray label is an error only if it may be a misspelling.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(labels)}."
        )
    for label, factor in class_weight.items():
        if not NOT_NEGATIVE.accepts(factor):
            raise ValueError(f"class_weight must be 0 or more, but is {factor!r} for {label!r}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
