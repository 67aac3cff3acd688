"""Features that a fit learns from the table. Each is a float32 that is never missing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from hornbeam.jit import Array, record

MAX_LEARNED = 2**20
TERM = record(
    feature=np.int64,  # A column of floats, or an earlier `Lookup`.
    low=np.float64,
    high=np.float64,
    centre=np.float64,
    weight=np.float64,
    spread=np.float64,  # The clipped feature's standard deviation in training.
)
Terms: TypeAlias = Annotated[Array, TERM]


@dataclass(frozen=True, eq=False)
class Lookup:
    """A number for each level of a category, or for each pair of two categories' levels."""

    what: str
    """How a rule names it, such as "count"."""
    columns: tuple[int, ...]
    cells: Array
    """Ascending; see `cell_numbers`. Lookups on the same columns share them."""
    values: Array
    """One for each cell, and a last for every cell that is not listed."""

    @property
    def inputs(self) -> Array:
        """The features that it reads."""
        return np.array(self.columns)

    @property
    def sizes(self) -> Array:
        """For each input, its say in the value, relative to the others'."""
        return np.ones(len(self.columns))

    def by_code(self, n_levels: int) -> Array:
        """For a lookup of one category, the value of each of its codes."""
        table = np.full(n_levels + 1, self.values[-1])
        table[self.cells] = self.values[:-1]
        return table


@dataclass(frozen=True, eq=False)
class Linear:
    """The sum of `(clip(x, low, high) - centre) * weight`, with 0 for a gap.

    The terms are added in order in float64, with nothing fused, and the sum is then rounded.
    """

    terms: Terms

    @property
    def inputs(self) -> Array:
        return np.asarray(self.terms["feature"])

    @property
    def sizes(self) -> Array:
        """Each term's variance in training."""
        return np.asarray((self.terms["spread"] * self.terms["weight"]) ** 2)


Learned = Lookup | Linear


def cell_numbers(codes: list[Array], category_counts: Any) -> Array:
    """A code is 0 for a gap or an unseen level, and otherwise the level's position plus 1."""
    return codes[0] if len(codes) == 1 else codes[0] * (category_counts[1] + 1) + codes[1]
