"""The log loss, for any number of classes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logit, softmax

from hornbeam.backends.cpu.gradients import SOFTMAX, on_margins
from hornbeam.core import losses
from hornbeam.ensembles.line_search import Line
from hornbeam.ensembles.losses.kinds import OfMargins
from hornbeam.ensembles.objectives import Objective


class Softmax(Objective):
    rule, link = SOFTMAX, "softmax"

    def lines(self) -> Callable[[int], Line]:
        # Along one class's score, softmax is the logistic loss of that class against the rest.
        log_odds = logit(np.clip(softmax(self.raw, axis=0), 1e-300, 1 - 1e-16))
        return lambda output: self._line(Logistic.rule, log_odds[output], self.y == output, output)


class Logistic(OfMargins):
    name, rule, link = "log_loss", on_margins(losses.logistic, __name__), "logit"
    for_more_classes = Softmax
