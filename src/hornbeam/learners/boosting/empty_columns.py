"""Drop a wide sparse table's empty columns before boosting, so that they cost no time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hornbeam.core.model import Model
from hornbeam.core.narrowing import columns_needed, narrow_model, widen_model
from hornbeam.data.empty_columns import columns_to_fit, may_drop_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import only_columns
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.dataset import Dataset


def without_empty_columns(job: BoostingJob) -> tuple[BoostingJob, Callable[[Model], Model]]:
    """The job to run, and a function that converts its model to one of the whole table."""
    if not may_drop_columns(job.training.table):
        return job, lambda model: model
    schema, options = job.schema(), job.config.columns
    # Ties go to the first feature, so a duplicate never wins unless a constraint tells it apart.
    is_free = not options.monotone and options.interactions is None
    columns = columns_to_fit(job.training.table, schema, job.training.used, drops_repeats=is_free)
    if job.earlier is not None:
        columns = np.union1d(columns, columns_needed(job.earlier))
    if len(columns) == schema.n_columns:
        return job, lambda model: model
    options.feature_signs(schema)  # Its error must name the user's column.

    def narrow(dataset: Dataset) -> Dataset:
        positions = match_columns(dataset.table, schema)[columns]
        return replace(dataset, table=only_columns(dataset.table, positions.tolist()))

    narrow_job = replace(
        job,
        config=replace(job.config, columns=options.among(columns)),
        training=narrow(job.training),
        validation=job.validation and narrow(job.validation),
        earlier=job.earlier and narrow_model(job.earlier, columns),
    )
    return narrow_job, partial(widen_model, wide=schema, columns=columns)
