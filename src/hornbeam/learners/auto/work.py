"""How much work Auto may do, and how much a round takes.

A target with little noise gains from more trees for ever, so validation would not end the fit.
Work is estimated from the table's shape, not from a clock, so the model is the same on any machine.
Its unit is about a microsecond of one core. `python -m benchmarks cliffs` checks the constants.
"""

from __future__ import annotations

import math

import numpy as np

from hornbeam.core import workers
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.presets import TreePreset

_UNLIMITED_UP_TO = 1_500
"""A table of up to this many rows has no limit, since its fits soon stop by themselves."""
_ALLOWED_TREES, _MOST_THRESHOLDS = 1_400, 254


def allowed_work(fold: Fold, n_rows: int, n_outputs: int, has_classes: bool) -> float:
    """The work of 1,400 trees in a conventional booster, which scans every column's thresholds."""
    if n_rows <= _UNLIMITED_UP_TO:
        return math.inf
    columns = fold.bins.features[: fold.schema.n_columns]
    n_categories = fold.schema.category_counts[: fold.schema.n_columns]
    numbers = columns[(n_categories < 0) & (columns["commonest_fraction"] < 1)]
    n_thresholds = int(np.minimum(numbers["n_values"], _MOST_THRESHOLDS).sum())
    for_outputs = (0.06 + 0.0035 * n_outputs) * n_outputs * (n_outputs > 1 or has_classes)
    for_categories = 0.17 * np.count_nonzero(n_categories > 2) * max(n_outputs - 1, 1)
    per_row = 0.095 + 0.0034 * len(numbers) + for_outputs + for_categories
    return float(_ALLOWED_TREES * (90 + n_rows * per_row + 0.67 * n_thresholds * n_outputs))


def round_work(fold: Fold, preset: TreePreset, n_outputs: int) -> float:
    features, depth = fold.bins_for(preset).features, preset.depth or 0
    n_codes = features["n_codes"][features["commonest_fraction"] < 1]
    per_row = 0.00075 * len(n_codes) + 0.0023 * depth + 0.0046 * n_outputs * (n_outputs > 1)
    per_bin = 0.0022 if preset.is_symmetric else 0.0012 if preset.random_cuts else 0.0004
    for_bins = per_bin * n_codes.sum() * 2 ** min(depth, 7)
    return float(40 + workers.count(fold.training) * per_row + for_bins)
