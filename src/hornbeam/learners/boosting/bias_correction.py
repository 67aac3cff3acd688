"""Move the intercept of a model with a log link, so that its predictions have the right total.

Trees fit logarithms, and the mean of their exponentials comes out too low. That is worst for the
rare, large targets that such losses are used for.
"""

from __future__ import annotations

import math
from dataclasses import replace

from hornbeam.core import portable, sums
from hornbeam.core.model import Model
from hornbeam.inference.links import inverse_link
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes


def correct_bias(model: Model, raw: Array, outcomes: Outcomes, slack: float) -> Model:
    """`raw` is the model's raw predictions for the rows of `outcomes`.

    With `slack`, the intercept stays unless the trees made the total worse by that fraction.
    """

    def mean_of(logs: Array) -> float:
        return sums.mean(inverse_link(logs, model.link)[:, 0], outcomes.weights)

    wanted, predicted = sums.mean(outcomes.y, outcomes.weights), mean_of(raw)
    if not (wanted > 0 and 0 < predicted < math.inf):
        return model
    at_first = wanted if outcomes.offset is None else mean_of(outcomes.offset + model.base)
    low, high = sorted((wanted, at_first))
    if slack and low * (1 - slack) <= predicted <= high * (1 + slack):
        return model
    return replace(model, base=model.base + (portable.log(wanted) - portable.log(predicted)))
