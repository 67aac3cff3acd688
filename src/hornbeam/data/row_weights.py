"""How much one observation weighs.

Weights say how much rows matter, and copies repeat a row, but neither adds evidence. Whatever
judges noise from sums of weights divides them by one of these figures, and so counts observations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.weights import whole_unit, whole_weights
from hornbeam.data.copies import DistinctRows
from hornbeam.data.sampling import spaced_rows
from hornbeam.data.targets import count_classes
from hornbeam.jit import Array

_SAMPLE_ROWS, _MAX_MEDIANS = 4096, 10


class RowWeight(NamedTuple):
    typical: float = 1.0
    """The mean, unless a few rows have nearly all the weight."""
    of_noise: float = 1.0
    """The variance of a weighted sum of errors, relative to that if weights counted rows."""


def observation_weights(weights: Array | None, distinct: DistinctRows | None) -> Array | None:
    """For each row, the weight of itself and its copies. None if all are 1."""
    if distinct is None or not distinct.has_copies:
        return weights
    counts = None if weights is None else whole_weights(weights)
    totals = workers.total(np.bincount(distinct.numbers, counts, distinct.count))[distinct.numbers]
    return np.asarray(totals / (1.0 if weights is None else whole_unit(weights)))


def measure_row_weight(
    weights: Array | None, distinct: DistinctRows | None, classes: Array | None
) -> RowWeight:
    """The arrays have an entry for each row in use."""
    if (totals := observation_weights(weights, distinct)) is None:
        return RowWeight()
    each = totals if distinct is None else totals[distinct.is_first]
    median = float(np.median(workers.joined(spaced_rows(each, _SAMPLE_ROWS))))
    typical = min(sums.mean(each), _MAX_MEDIANS * median)
    weights = np.ones(len(totals)) if weights is None else weights
    if classes is None:
        return RowWeight(typical, sums.total(weights * totals) / sums.total(weights))
    squares, by_class = sums.by_group([weights * totals, weights], classes, count_classes(classes))
    # A row's squared gradient before any tree: the rows of a rare class make most of the noise.
    errors = (1 - by_class / by_class.sum()) ** 2 + 1e-12
    return RowWeight(typical, float((squares * errors).sum() / (by_class * errors).sum()))
