"""A loss that the user gives as `function(y, raw) -> (gradient, hessian)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.jit import Array
from hornbeam.jit.team import Team
from hornbeam.learners.objectives.leaf_rows import Leaves
from hornbeam.learners.objectives.line_search import search_function
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.outcomes import Outcomes
from hornbeam.trees.histogram.gradients import GIVEN


class Custom(Objective):
    """The function returns no loss, so the loss is the integral of the gradients, from 0."""

    rule, may_lose_rows = GIVEN, True

    def __init__(
        self, team: Team, outcomes: Outcomes, n_outputs: int, function: Callable[..., Any]
    ) -> None:
        super().__init__(team, outcomes, n_outputs)
        self.function = function
        if outcomes.y.dtype.kind == "f":
            self.link = "identity"
        else:
            self.link = "softmax" if n_outputs > 1 else "logit"
        self._loss = 0.0
        self._last: tuple[Array, Array] | None = None

    @classmethod
    def chance_gain(cls, loss: float, n_rows: float) -> float:
        """A loss that is counted from its start has no known scale."""
        return 0.0

    def best_constant(self) -> Array:
        if self.link != "identity":
            return self._refine(super().best_constant())
        # From 0 and in short steps: the raw prediction may be the target's logarithm.
        return self._refine(np.zeros(1))

    def _call(self, raw: Array) -> tuple[Array, Array]:
        """Outputs × rows, in and out."""
        if not raw.size:
            return raw, raw
        given = raw[0].copy() if len(raw) == 1 else raw.T.copy()
        result = self.function(self.y.copy(), given)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError("The loss function must return two arrays: gradients and Hessians.")
        parts = []
        for name, part in zip(("gradient", "Hessian"), result, strict=True):
            values = np.asarray(part, np.float64)
            if values.shape not in (given.shape, ()):
                raise ValueError(
                    f"The loss function returned a {name} of shape {values.shape} for raw "
                    f"predictions of shape {given.shape}. They must be the same."
                )
            if not np.isfinite(values).all():
                raise ValueError(
                    f"The loss function returned {np.count_nonzero(~np.isfinite(values))} "
                    f"{name} values that are NaN or infinite."
                )
            parts.append(np.broadcast_to(values, given.shape).T.reshape(raw.shape))
        return parts[0], np.maximum(parts[1], 0)

    def derive(self) -> float:
        gradients, hessians = self._call(self.raw)
        if self.rows.shape["unit_hessians"][0]:
            hessians = np.ones_like(hessians)
        largest = float(workers.highest(np.abs(gradients).max(initial=0)))
        if largest and not workers.anywhere(hessians.any()):
            raise ValueError(
                "The loss function's Hessians are all zero or negative, so Newton's method has no "
                'step to take. Use method="gradient".'
            )
        if self._last is not None:
            last_raw, last_gradients = self._last
            change = (gradients + last_gradients) / 2 * (self.raw - last_raw)
            self._loss += sums.mean(reduce(np.add, change), self.weights)
        self._last = self.raw.copy(), gradients.copy()
        self.gradient_unit = largest or 1.0
        pairs = self.rows.pairs.view(np.float32).reshape(self.n_outputs, -1, 2)
        pairs[:, len(self.y) :] = 0
        pairs[:, : len(self.y), 0] = hessians
        pairs[:, : len(self.y), 1] = gradients / self.gradient_unit
        super().derive()
        return self._loss

    def resume_from(self, loss: float) -> None:
        self._loss, self._last = loss, None

    def in_target_units(self, loss: float) -> float:
        return loss

    def searcher(self, leaves: Leaves, l1: float, l2: float) -> Callable[[int], None]:
        settings, start = self._search_settings(leaves, l1, l2), np.empty(self.raw.shape)

        def measure(output: int, rows: Array, groups: Array, values: Array) -> Array:
            moved = start.copy()
            moved[output, rows] += values[groups]
            weighted = [part[output] * self._weights_or_one for part in self._call(moved)]
            gradients, hessians = weighted[0][rows], weighted[1][rows]
            return sums.by_group([gradients, hessians, abs(gradients)], groups, len(values))

        def search(output: int) -> None:
            if output == 0:
                start[:] = self.raw
            count, along = leaves.count[0], partial(measure, output, *leaves.listed())
            leaves.values[:count] = search_function(along, settings, count, self._stride)

        return search
