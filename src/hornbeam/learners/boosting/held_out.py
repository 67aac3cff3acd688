"""Count a classifier's errors on its validation rows, to choose a decision threshold by."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import take_rows
from hornbeam.core.model import Model
from hornbeam.data.subset import only_rows
from hornbeam.inference.links import probabilities
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.jit.cuda import is_on_device
from hornbeam.learners.boosting.factory import BoosterFactory
from hornbeam.learners.boosting.folds import Fold
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.boosting.trials import Trial
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.metrics.thresholds import RocCorners
from hornbeam.learners.validation.conformal import favour_rare_class, sample_rows
from hornbeam.learners.validation.holdout import Split

_MOST_ROWS, _MOST_CELLS = 50_000, 2**23
"""Of each fold. Rows of a rare class are the last to be left out."""


def counts_of_trial(job: BoostingJob, trial: Trial, folds: Sequence[Fold]) -> RocCorners | None:
    if not _can_count(job):
        return None
    parts = []
    for model, fold in zip(trial.models(), folds, strict=True):
        sample, predictor = _sample(job.training, fold.validation), Predictor(model)
        features = take_rows(fold.features.select(predictor.used_features), sample.used)
        parts.append((sample, model, predictor.raw(features, sample.outcomes.offset, 1)))
    return _counts(parts)


def counter_of_final_fit(
    factory: BoosterFactory, split: Split
) -> Callable[[Model], RocCorners | None]:
    """A function for the finished model, which needs nothing that the factory frees."""
    if not _can_count(job := factory.job):
        return lambda model: None
    sample = _sample(
        job.validation or job.training, job.validation.used if job.validation else split[1]
    )

    def count(model: Model) -> RocCorners | None:
        raw = np.empty((0, 1))
        if len(sample.used):  # A worker may have none of the rows.
            rows = replace(sample, table=only_rows(sample.table, sample.used))
            raw = factory.raw_so_far(model, rows, None)
        return _counts([(sample, model, raw)])

    return count


def _can_count(job: BoostingJob) -> bool:
    # A warm start's earlier trees may have been trained on the rows that are now held out.
    may_be_seen, source = job.earlier and not job.validation, job.validation or job.training
    return source.task.has_two_classes and not (may_be_seen or is_on_device(source.table.matrix))


def _sample(source: Dataset, rows: Array) -> Dataset:
    """Its table is whole, and its outcomes are those of the rows in `used`."""
    outcomes, table = source.outcomes.take(rows), source.table
    weights = source.task.sample_weights(outcomes)
    most = _MOST_ROWS if table.is_sparse else min(_MOST_CELLS // table.n_columns + 1, _MOST_ROWS)
    chosen, weights = sample_rows(len(rows), weights, most, favour_rare_class(outcomes.y, weights))
    outcomes = replace(outcomes.take(chosen), weights=weights)
    return Dataset(table, source.task, outcomes, rows[chosen])


def _counts(parts: Sequence[tuple[Dataset, Model, Array]]) -> RocCorners | None:
    """From each sample, its model and its raw predictions."""
    columns: Any = [
        (sample.outcomes.y, probabilities(raw, model.link)[:, 1], sample.outcomes.weights)
        for sample, model, raw in parts
    ]
    y, found, weights = (
        workers.joined(np.concatenate(each)) for each in zip(*columns, strict=True)
    )
    return RocCorners.of(y, found, weights)
