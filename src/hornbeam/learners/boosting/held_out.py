"""Keep a classifier's predictions for its validation rows, to choose a decision threshold by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.model import Model
from hornbeam.data.subset import only_rows
from hornbeam.inference.links import probabilities
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.learners.boosting.factory import BoosterFactory
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.thresholds import RocCorners
from hornbeam.learners.validation.conformal import favour_rare_class, sample_rows
from hornbeam.learners.validation.holdout import Split

_MOST_ROWS, _MOST_CELLS = 50_000, 2**23
"""Of each fold. Rows of a rare class are the last to be left out."""


class HeldOutRows:
    """It holds only what it needs, so that the factory can free the rest before the final fit."""

    def __init__(self, factory: BoosterFactory, splits: Sequence[Split]) -> None:
        job = factory.job
        source, self._factory = job.validation or job.training, factory
        # A warm start's earlier trees may have been trained on the rows that are now held out.
        may_be_seen = job.earlier is not None and job.validation is None
        if may_be_seen or not source.task.has_two_classes or is_on_device(source.table.matrix):
            splits = []
        held = [source.used if job.validation else rows for _, rows in splits]
        self._samples = [_sample(source, rows) for rows in held]

    def corners(self, models: Sequence[Model]) -> RocCorners | None:
        """`models` are one for each split, and add to the trees of any warm start."""
        parts = []
        for sample, model in zip(self._samples, models, strict=False):
            outcomes, found = sample.outcomes, np.empty(0)
            if len(sample.used):
                rows = replace(sample, table=only_rows(sample.table, sample.used))
                found = probabilities(self._factory.raw_so_far(model, rows, None), model.link)[:, 1]
            columns: Any = outcomes.y, found, outcomes.weights
            parts.append(list(map(workers.joined, columns)))
        return RocCorners.of(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _sample(source: Dataset, rows: Array) -> Dataset:
    """Its table is whole, and its outcomes are those of the rows in `used`."""
    outcomes, table = source.outcomes.take(rows), source.table
    weights = source.task.sample_weights(outcomes)
    most = _MOST_ROWS if table.is_sparse else min(_MOST_CELLS // table.n_columns + 1, _MOST_ROWS)
    chosen, weights = sample_rows(len(rows), weights, most, favour_rare_class(outcomes.y, weights))
    return Dataset(
        table, source.task, replace(outcomes.take(chosen), weights=weights), rows[chosen]
    )
