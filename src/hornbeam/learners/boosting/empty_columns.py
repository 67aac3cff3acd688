"""Boost a wide sparse table without its empty columns, which then affect neither time nor trees."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from hornbeam.core.narrowing import columns_needed, narrow_model, widen_model
from hornbeam.core.schema import Schema
from hornbeam.data.empty_columns import columns_to_fit, may_drop_columns
from hornbeam.data.matching import match_columns
from hornbeam.data.subset import only_columns
from hornbeam.estimators import parameters
from hornbeam.jit import Array
from hornbeam.learners.boosting.job import Job, Rows

Result = TypeVar("Result")


def fit_without_empty_columns(fit: Callable[..., Result], job: Job, *arguments: Any) -> Result:
    """`fit` returns a named tuple with a `model`, which is restated for the whole table."""
    if not may_drop_columns(job.training.table):
        return fit(job, *arguments)
    schema, settings = job.schema(), job.settings
    # Ties go to the first feature, so a repeat never wins unless a constraint tells it apart.
    is_free = settings.monotonic_cst is None and settings.interaction_cst is None
    columns = columns_to_fit(job.training.table, schema, job.training.used, drops_repeats=is_free)
    if job.earlier is not None:
        columns = np.union1d(columns, columns_needed(job.earlier))
    if len(columns) == schema.n_columns:
        return fit(job, *arguments)

    def narrow(rows: Rows) -> Rows:
        positions = match_columns(rows.table, schema)[columns]
        return replace(rows, table=only_columns(rows.table, positions.tolist()))

    narrow_job = replace(
        job,
        settings=_narrow_settings(settings, schema, columns),
        training=narrow(job.training),
        validation=job.validation and narrow(job.validation),
        earlier=job.earlier and narrow_model(job.earlier, columns),
    )
    found: Any = fit(narrow_job, *arguments)
    result: Result = found._replace(model=widen_model(found.model, schema, columns))
    return result


def _narrow_settings(settings: Any, schema: Schema, columns: Array) -> Any:
    """A copy whose parameters name columns by their positions among `columns`."""

    def positions(given: Any) -> list[int]:
        return list(np.flatnonzero(np.isin(columns, list(given))).tolist())

    narrow = copy.copy(settings)
    categorical = parameters.categorical_columns(settings.categorical_features, schema)
    narrow.categorical_features = positions(categorical)
    signs = parameters.monotone_columns(settings.monotonic_cst, schema)
    parameters.feature_signs(signs, schema)  # Its error must name the user's column.
    narrow.monotonic_cst = {at: signs[columns[at]] for at in positions(signs)} or None
    if parameters.LIST.accepts(settings.interaction_cst):
        groups = parameters.interaction_groups(settings.interaction_cst, schema)
        narrow.interaction_cst = list(map(positions, groups))
    return narrow
