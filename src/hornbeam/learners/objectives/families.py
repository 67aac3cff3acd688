"""Base classes for the losses of regressors and of binary classifiers."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.model import Link
from hornbeam.jit import Array
from hornbeam.learners.objectives.objective import Objective

_MANY_ROWS = 400


class RegressionLoss(Objective):
    """A regressor's loss."""

    link: Link = "identity"
    may_lose_rows = True
    takes_several_targets = False

    @classmethod
    def chance_gain(cls, loss: float, n_rows: float) -> float:
        # Among many rows chance costs little, and a few far targets may be most of the loss.
        return 2 * loss if n_rows < _MANY_ROWS or cls.link == "log" else 0.0


class ResidualLoss(RegressionLoss):
    """A loss of the prediction less the target."""

    degree = 2
    """Errors k times as large have k to this power times the loss."""

    @property
    def _less_offset(self) -> Array:
        """Outputs × rows."""
        y = np.broadcast_to(self.y.T, self.raw.shape)
        return y if self.offset is None else np.subtract(y, self.offset.T, order="C")

    def _means(self) -> Array:
        # Measured from a value, so that a constant target comes back exactly.
        outputs = self._less_offset
        lows = workers.lowest(outputs.min(axis=1, initial=np.inf))
        pairs = zip(outputs, lows, strict=True)
        return np.array([low + sums.mean(y - low, self.weights) for y, low in pairs])

    def best_constant(self) -> Array:
        self.start_from(means := self._means())
        self.choose_unit()
        return self._refine(means)

    def choose_unit(self) -> None:
        largest = workers.highest(np.abs(self.y.T - self.raw).max(initial=0))
        self.unit = self.rows.shape["unit"] = float(largest) or 1.0
        self.gradient_unit = self.unit ** (self.degree - 1)


class MarginLoss(Objective):
    """A classifier's loss, for two classes."""

    for_more_classes: ClassVar[type[Objective] | None] = None
