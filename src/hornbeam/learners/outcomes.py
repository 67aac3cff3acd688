"""The targets of some rows, with their weights, offsets, queries and events."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hornbeam.jit import Array


@dataclass(frozen=True)
class Outcomes:
    y: Array
    """float64 values or int16 class numbers: one for each row, or rows × targets."""
    weights: Array | None
    offset: Array | None = None
    """Rows × outputs."""
    queries: Array | None = None
    """For ranking, each row's query as a number."""
    events: Array | None = None
    """For survival, 1 where `y` is the time of an event, and 0 where it is a time of censoring."""

    def map(self, change: Callable[[Array], Array]) -> Outcomes:
        """Make the same change to the rows of each array."""
        parts = self.y, self.weights, self.offset, self.queries, self.events
        changed: Any = [part if part is None else change(part) for part in parts]
        return Outcomes(*changed)

    def take(self, rows: Array) -> Outcomes:
        """`rows` must ascend."""
        return self if len(rows) == len(self.y) else self.map(lambda values: values[rows])
