"""Make a model of a mean's logarithm add up to its targets.

Trees fit logarithms, and the mean of their exponentials comes out low, most of all for the rare and
large targets that such losses are used for.
"""

from __future__ import annotations

import math
from dataclasses import replace

from hornbeam.core import portable, sums
from hornbeam.core.model import Model
from hornbeam.inference.links import inverse_link
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes


def balanced(model: Model, raw: Array, outcomes: Outcomes, slack: float) -> Model:
    """With its constant moved so that `raw`, its predictions of the outcomes, has their total.

    With `slack`, it stays unless the trees moved the total the wrong way by that fraction.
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
