"""Make a model of a mean's logarithm add up to its targets.

Trees fit logarithms, and the mean of their exponentials comes out low, most of all for the rare and
large amounts that such losses are used for.
"""

from __future__ import annotations

import math
from dataclasses import replace

from hornbeam.core import sums
from hornbeam.core.model import Model
from hornbeam.ensembles.objectives import Outcomes
from hornbeam.jit import Array
from hornbeam.predict.links import amounts


def balanced(model: Model, raw: Array, outcomes: Outcomes) -> Model:
    """With its constant moved so that `raw`, its predictions of the outcomes, has their total."""
    wanted = sums.mean(outcomes.y, outcomes.weights)
    predicted = sums.mean(amounts(raw, model.link)[:, 0], outcomes.weights)
    if not (wanted > 0 and 0 < predicted < math.inf):
        return model
    return replace(model, base=model.base + (math.log(wanted) - math.log(predicted)))
