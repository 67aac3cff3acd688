"""The log loss, for any number of classes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hornbeam.core import losses, portable
from hornbeam.inference.links import probabilities
from hornbeam.learners.objectives.families import MarginLoss
from hornbeam.learners.objectives.leaf_rows import Leaves
from hornbeam.learners.objectives.objective import Objective
from hornbeam.trees.histogram.gradients import SOFTMAX, on_margins


class Softmax(Objective):
    name, rule, link = "log_loss", SOFTMAX, "softmax"

    def searcher(self, leaves: Leaves, l1: float, l2: float) -> Callable[[int], None]:
        # Along one class's score, softmax is the logistic loss of that class against the rest.
        log_odds = np.empty(self.raw.shape)
        gathers = self._gathers(leaves, log_odds, range(self.n_outputs))
        lines = self._lines(Logistic.rule, gathers, l1, l2)

        def search(output: int) -> None:
            if output == 0:
                clipped = np.clip(probabilities(self.raw.T, "softmax").T, 1e-300, 1 - 1e-16)
                log_odds[:] = portable.log(clipped / (1 - clipped))
            self._search(lines[output])

        return search


class Logistic(MarginLoss):
    name, rule, link = "log_loss", on_margins(losses.logistic, __name__), "logit"
    for_more_classes = Softmax
