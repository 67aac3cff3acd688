"""Rows whose outcome is known, beside a model's answers for them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.data.columns import level_text
from hornbeam.data.errors import listing
from hornbeam.data.targets import read_labels, read_numbers, read_offset, read_weights
from hornbeam.diagnostics.inputs import Inputs, sample_rows
from hornbeam.diagnostics.result import weighted_mean
from hornbeam.jit import Array


@dataclass(frozen=True)
class Judged:
    """The model predicts once, when first asked. Rows of weight 0 are not here."""

    inputs: Inputs
    y: Array
    """Amounts, or positions in `labels`."""
    weights: Array
    rows: Array
    """Each row's position in the table that was given."""
    n_given: int
    labels: list[str] | None
    """The model's classes, and then any labels that it never saw."""
    offset: Array | None = None
    held_out: Array | None = None
    """Predictions that stand in for the model's own, which has seen these rows."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def model(self) -> Any:
        return self.inputs.model

    @property
    def options(self) -> dict[str, Any]:
        """What the model's methods need beside X."""
        return {} if self.offset is None else {"offset": self.offset}

    @property
    def can_predict(self) -> bool:
        """False if the model needs an offset that these rows lack."""
        return self.offset is not None or not _needs_offset(self.model)

    @cached_property
    def predicted(self) -> Array:
        """Amounts, or rows × class probabilities."""
        if self.held_out is not None:
            return self.held_out
        method = self.model.predict if self.labels is None else self.model.predict_proba
        return np.asarray(method(self.inputs.X, **self.options), np.float64)

    @cached_property
    def answers(self) -> Array:
        """In the terms of `y`."""
        return self.predicted if self.labels is None else self.predicted.argmax(axis=1)

    @cached_property
    def errors(self) -> Array:
        """The size of each row's error; for classes, 1 or 0."""
        if self.labels is None:
            return np.asarray(np.abs(self.y - self.answers))
        return np.asarray(self.y != self.answers, np.float64)

    def mean(self, values: Array, among: Any = slice(None)) -> float:
        return weighted_mean(np.asarray(values[among], np.float64), self.weights[among])

    def take(self, rows: Array) -> Judged:
        def part(values: Array | None) -> Any:
            return None if values is None else values[rows]

        taken = replace(
            self,
            inputs=self.inputs.take(rows),
            **{name: part(getattr(self, name)) for name in _BY_ROW},
        )
        if "predicted" in vars(self):
            vars(taken)["predicted"] = self.predicted[rows]
        return taken

    def sample(self, most: int) -> Judged:
        return self if len(self) <= most else self.take(sample_rows(len(self), most))


_BY_ROW = ("y", "weights", "rows", "offset", "held_out")


def judge(model: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Judged:
    """Pair a model with rows to measure it on. A label that it never saw counts as an error."""
    inputs = Inputs(model, X)
    n_rows, classes = inputs.n_rows, getattr(model, "classes_", None)
    if (n_targets := count_targets(model)) > 1:
        raise ValueError(
            f"This {type(model).__name__} predicts {n_targets} targets, and only a model of one "
            "output can be judged. Fit a model for each target."
        )
    if n_rows == 0:
        raise ValueError("X has no rows.")
    if y is None:
        raise ValueError("y is None. Pass the true outcome of each row of X.")
    weights = read_weights(sample_weight, n_rows)
    weights = np.ones(n_rows) if weights is None else weights
    if classes is None:
        truth, labels = read_numbers(y, n_rows, "y", weights > 0), None
    else:
        truth, labels = _number_labels(y, weights > 0, classes)
    if offset is not None:
        if not _needs_offset(model):
            raise ValueError(f"This {type(model).__name__} was fitted without an offset.")
        table: Any = read_offset(offset, n_rows, model.model_.n_outputs, "offset")
        offset = table[:, 0] if table.shape[1] == 1 else table
    judged = Judged(inputs, truth, weights, np.arange(n_rows), n_rows, labels, offset)
    return judged if weights.all() else judged.take(np.flatnonzero(weights))


def _needs_offset(model: Any) -> bool:
    return hasattr(model, "model_") and bool(model.model_.needs_offset)


def count_targets(model: Any) -> int:
    classes = getattr(model, "classes_", None)
    if classes is not None:
        return len(classes) if isinstance(classes, list) else 1
    return int(model.model_.n_outputs if hasattr(model, "model_") else model.n_outputs_)


def _number_labels(y: Any, is_counted: Array, classes: Array) -> tuple[Array, list[str]]:
    found, codes = read_labels(y, len(is_counted))
    positions = {level_text(label): at for at, label in enumerate(classes.tolist())}
    numbers = np.zeros(len(found), np.intp)
    for code in np.unique(codes[is_counted]):
        numbers[code] = positions.setdefault(level_text(found[code]), len(positions))
    if numbers[codes[is_counted]].min() >= len(classes):
        raise ValueError(
            f"No label in y is among the model's classes. y has {listing(found.tolist())}, "
            f"and the classes are {listing(classes.tolist())}."
        )
    return numbers[codes], list(positions)
