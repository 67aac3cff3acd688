"""A ratio, product or sum of two features. `core.deriving` has the rules that compute it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.deriving import LARGEST_OPERAND, SMALLEST_OPERAND
from hornbeam.core.learned import TERM, LearnedFeature, Terms
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.kinds.linear import are_valid_terms, is_readable_float
from hornbeam.jit import Array

Operation = Literal["ratio", "product", "sum", "days"]
OPERATIONS: tuple[Operation, ...] = "ratio", "product", "sum", "days"
"""In the order of their numbers in `core.deriving`."""


@dataclass(frozen=True, eq=False)
class Formula(LearnedFeature):
    """It is missing if either input is, or if a ratio's denominator is 0."""

    is_compiled = True
    switch = "generated_columns=False"
    operation: Operation
    columns: tuple[int, int]
    divisors: tuple[float, float] = (1.0, 1.0)
    """Of the inputs of a sum. For the days between two dates, they are ± a day in their units."""
    terms: Terms = field(default_factory=lambda: np.empty(0, TERM))
    """For explanations: a linear approximation of `(value - centre) / spread`. Dates have none."""
    centre: float = 0.0
    spread: float = 1.0

    def with_inputs(self, inputs: Array) -> Self:
        terms = self.terms.copy()
        terms["feature"] = inputs[: len(terms)]
        return replace(super().with_inputs(inputs), terms=terms)

    def as_sum_of_terms(self, values: Array) -> Array:
        return (values - self.centre) / self.spread

    @property
    def description(self) -> str:
        return "a generated column"

    def name(self, name_of: Callable[[int], str]) -> str:
        first, second = map(name_of, self.columns)
        if self.operation == "days":
            return f"days from {second} to {first}"
        if self.operation != "sum":
            return f"{first} {'/' if self.operation == 'ratio' else '×'} {second}"
        factor = 1 / self.divisors[1]
        times = "" if abs(factor) == 1 else f"{abs(factor):.3g} × "
        return f"{first} {'-' if factor < 0 else '+'} {times}{second}"

    def is_valid(self, schema: Schema, number: int) -> bool:
        def is_readable(feature: int) -> bool:
            if self.operation == "days":
                return type(schema.kinds.get(feature)) is Instants
            return is_readable_float(schema, feature, number) and not (
                feature >= schema.first_learned
                and schema.learned[feature - schema.first_learned].reads_text
            )

        sizes = (*self.divisors, self.spread)
        return (
            self.operation in OPERATIONS
            and [*map(type, self.columns)] == [int, int]
            and [*map(type, (*sizes, self.centre))] == [float] * 4
            and all(map(is_readable, self.columns))
            and all(SMALLEST_OPERAND < abs(size) < LARGEST_OPERAND for size in sizes)
            and abs(self.centre) < LARGEST_OPERAND
            and (not len(self.terms) or self._has_valid_terms())
        )

    def _has_valid_terms(self) -> bool:
        is_of_inputs = tuple(self.terms["feature"].tolist()) == self.columns
        return is_of_inputs and self.operation != "days" and are_valid_terms(self.terms)

    def expression(self, features: Any) -> e.Expression:
        def operand(given: e.Expression) -> e.Expression:
            if self.operation == "days":
                return e.to_float(given)
            within = e.where(abs(given) <= LARGEST_OPERAND, given, np.nan)
            return e.where(abs(given) < SMALLEST_OPERAND, 0.0, within)

        first, second = (operand(features[at]) for at in self.columns)
        if self.operation in ("ratio", "product"):
            return first / second if self.operation == "ratio" else first * second
        return first / self.divisors[0] + second / self.divisors[1]
