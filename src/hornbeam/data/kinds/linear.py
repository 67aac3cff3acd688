"""A weighted sum of features. `data.linear` fits it, and `data.learned_values` computes it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.learned import LearnedFeature, Terms
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.kinds.text_score import TextScore
from hornbeam.jit import Array

_NAMED_TERMS = 3
_LARGEST_SUM = 1e30
"""Terms are about 1 in size, and their sum must be a finite float32."""


@dataclass(frozen=True, eq=False)
class Linear(LearnedFeature):
    """The terms are added in order in float64, with nothing fused, and the sum is then rounded."""

    is_compiled, may_be_missing = True, False
    terms: Terms = field()  # Not the empty default of the base class.

    @property
    def inputs(self) -> Array:
        return np.asarray(self.terms["feature"])

    def with_inputs(self, inputs: Array) -> Self:
        terms = self.terms.copy()
        terms["feature"] = inputs
        return type(self)(terms)

    @cached_property
    def is_piecewise(self) -> bool:
        """Whether a feature has several terms, each of which is clipped to a part of its range."""
        return len(np.unique(self.inputs)) < len(self.terms)

    @property
    def description(self) -> str:
        return "a linear column"

    def name(self, name_of: Callable[[int], str]) -> str:
        """The features with the largest terms, and their signs."""
        features, places = np.unique(self.inputs, return_inverse=True)
        sizes = np.bincount(places, self.sizes).astype(np.float32)
        slopes = np.bincount(places, self.terms["weight"] * self.terms["spread"])
        largest = np.lexsort((np.unique(places, return_index=True)[1], -sizes))[:_NAMED_TERMS]
        text = " ".join(
            f"{'-' if slopes[at] < 0 else '+'} {name_of(int(features[at]))}" for at in largest
        )
        n_others = len(features) - len(largest)
        return f"mix({text.removeprefix('+ ')}{f' + {n_others:,} more' * (n_others > 0)})"

    def is_valid(self, schema: Schema, number: int) -> bool:
        are_readable = all(is_readable_float(schema, at, number) for at in self.inputs.tolist())
        return are_readable and are_valid_terms(self.terms)

    def expression(self, features: Any) -> e.Expression:
        given, terms = e.stack([features[at] for at in self.inputs.tolist()]), self.terms
        clipped = e.clip(e.if_missing(given, terms["centre"]), terms["low"], terms["high"])
        return e.total((clipped - terms["centre"]) * terms["weight"])


def is_readable_float(schema: Schema, feature: int, reader: int) -> bool:
    """Whether it is a column of floats, or a lookup or text score that comes before the reader."""
    if 0 <= feature < schema.n_columns:
        return bool(schema.holds_floats[feature])
    first = schema.first_learned
    return first <= feature < reader and isinstance(
        schema.learned[feature - first], Lookup | TextScore
    )


def are_valid_terms(terms: Terms) -> bool:
    with np.errstate(all="ignore"):
        reach = ((terms["high"] - terms["low"]) * np.abs(terms["weight"])).sum()
        size = ((terms["spread"] * terms["weight"]) ** 2).sum()
    return bool(
        np.all((terms["low"] <= terms["centre"]) & (terms["centre"] <= terms["high"]))
        and reach < _LARGEST_SUM
        and 1 / _LARGEST_SUM < size < _LARGEST_SUM
    )
