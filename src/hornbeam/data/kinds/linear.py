"""A weighted sum of features. `data.linear` fits it, and `data.learned_values` computes it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hornbeam.core.learned import LearnedFeature, Terms
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.lookup import Lookup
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

    @property
    def sizes(self) -> Array:
        """Each term's variance in training."""
        return np.asarray((self.terms["spread"] * self.terms["weight"]) ** 2)

    @property
    def description(self) -> str:
        return "a linear column"

    def name(self, name_of: Callable[[int], str]) -> str:
        """The features of its largest terms, with their signs."""
        order = np.argsort(-self.sizes.astype(np.float32), kind="stable")
        largest = self.terms[order[:_NAMED_TERMS]]
        text = " ".join(
            f"{'-' if weight < 0 else '+'} {name_of(feature)}"
            for feature, weight in largest[["feature", "weight"]].tolist()
        )
        n_others = len(self.terms) - len(largest)
        return f"mix({text.removeprefix('+ ')}{f' + {n_others:,} more' * (n_others > 0)})"

    def is_valid(self, schema: Schema, number: int) -> bool:
        terms, first = self.terms, schema.first_learned

        def is_readable(feature: int) -> bool:
            if 0 <= feature < schema.n_columns:
                return bool(schema.holds_floats[feature])
            return first <= feature < number and isinstance(schema.learned[feature - first], Lookup)

        with np.errstate(all="ignore"):
            reach = ((terms["high"] - terms["low"]) * np.abs(terms["weight"])).sum()
            size = self.sizes.sum()
        return bool(
            all(map(is_readable, self.inputs.tolist()))
            and np.all((terms["low"] <= terms["centre"]) & (terms["centre"] <= terms["high"]))
            and reach < _LARGEST_SUM
            and 1 / _LARGEST_SUM < size < _LARGEST_SUM
        )

    def to_onnx(self, matrix: Any) -> str:
        apply, terms = matrix.graph.apply, self.terms[:, None]
        given, centres = matrix.term_inputs(self.inputs), matrix.graph.value(terms["centre"])
        present = apply("Where", apply("IsNaN", given), centres, given)
        clipped = apply("Min", apply("Max", present, terms["low"]), terms["high"])
        products = apply("Mul", apply("Sub", clipped, centres), terms["weight"])
        # Unlike ReduceSum and MatMul, this adds in order.
        return str(apply("Gather", apply("CumSum", products, 0), len(terms) - 1))

    def to_sql(self, dialect: Any, schema: Schema) -> str:
        terms = []
        for feature, *numbers in self.terms[
            ["feature", "low", "high", "centre", "weight"]
        ].tolist():
            low, high, centre, weight = map(dialect.exact, numbers)
            raised = f"{dialect.greatest}(COALESCE(f{feature}, {centre}), {low})"
            terms.append(f"({dialect.least}({raised}, {high}) - {centre}) * {weight}")
        return "\n    + ".join(terms)
