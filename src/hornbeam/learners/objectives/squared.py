"""Squared error, which predicts the mean."""

from __future__ import annotations

from hornbeam.core import losses
from hornbeam.jit import Array
from hornbeam.learners.objectives.families import ResidualLoss
from hornbeam.trees.histogram.gradients import on_errors


class Squared(ResidualLoss):
    name, rule = "squared_error", on_errors(losses.squared, __name__)
    has_unit_hessians = takes_several_targets = True

    def best_constant(self) -> Array:
        return self._means()
