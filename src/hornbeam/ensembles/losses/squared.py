"""Squared error, which predicts the mean."""

from __future__ import annotations

from hornbeam.backends.cpu.gradients import on_errors
from hornbeam.core import losses
from hornbeam.ensembles.losses.kinds import OfErrors
from hornbeam.jit import Array


class Squared(OfErrors):
    name, rule = "squared_error", on_errors(losses.squared, __name__)
    has_unit_hessians = takes_several_targets = True

    def best_constant(self) -> Array:
        return self._means()
