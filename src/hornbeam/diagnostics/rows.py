"""The rows that a model is examined on, whatever its task and whether or not they have a target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam.data.targets import read_offset
from hornbeam.diagnostics.inputs import Inputs, require_fitted
from hornbeam.diagnostics.row_errors import weighted_mean
from hornbeam.diagnostics.statistics import sample_rows
from hornbeam.diagnostics.targets import weights_or_ones
from hornbeam.estimators.base import offset_if_given
from hornbeam.estimators.sources import accept_files_and_names, with_offset
from hornbeam.jit import Array


@dataclass(frozen=True, kw_only=True)
class ModelRows:
    """Rows as a model reads them. A subclass adds what its task knows of each."""

    inputs: Inputs
    weights: Array
    rows: Array
    """Each row's position in the table that was given."""
    n_given: int
    offset: Array | None = None
    labels: list[str] | None = None
    """A classifier's classes, and then any labels that it never saw."""

    _by_row: ClassVar[tuple[str, ...]] = ("weights", "rows", "offset")

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def model(self) -> Any:
        return self.inputs.model

    @property
    def options(self) -> dict[str, Any]:
        """What the model's methods need beside X."""
        return offset_if_given(self.offset)

    def mean(self, values: Array, among: Any = slice(None)) -> float:
        return weighted_mean(np.asarray(values[among], np.float64), self.weights[among])

    def take(self, rows: Array) -> Self:
        parts = {name: getattr(self, name) for name in self._by_row}
        by_row = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, inputs=self.inputs.take(rows), **by_row)

    def sample(self, most: int) -> Self:
        return self if len(self) <= most else self.take(sample_rows(len(self), most))

    def with_weight(self) -> Self:
        """Without the rows of weight 0."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))


def read_rows(model: Any, X: Any, sample_weight: Any = None, offset: Any = None) -> ModelRows:
    """All the rows of X, even those of weight 0."""
    require_fitted(model)
    try:
        X, offset = with_offset(model, X, offset)
    except ValueError:
        if offset is not None:  # Rows that are only compared with others need no offset.
            raise
    inputs = Inputs(model, X)
    if (n_rows := inputs.n_rows) == 0:
        raise ValueError("X has no rows.")
    if offset is not None:
        if not model.fitted_.needs_offset:
            raise ValueError(f"This {type(model).__name__} was fitted without an offset.")
        table: Any = read_offset(offset, n_rows, model.model_.n_outputs, "offset")
        offset = table[:, 0] if table.shape[1] == 1 else table
    weights, rows = weights_or_ones(sample_weight, n_rows), np.arange(n_rows)
    return ModelRows(inputs=inputs, weights=weights, rows=rows, n_given=n_rows, offset=offset)


def named_columns(model: Any, X: Any, **arguments: Any) -> tuple[Any, ...]:
    """X and then the `arguments`, with a column's values in place of its name."""
    if not any(isinstance(value, str) for name, value in arguments.items() if name != "offset"):
        return X, *arguments.values()
    require_fitted(model)
    found = _as_estimators_read(model, X, **arguments)
    return found["X"], *(found[name] for name in arguments)


@accept_files_and_names
def _as_estimators_read(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    event: Any = None,
    treatment: Any = None,
) -> dict[str, Any]:
    return locals()
