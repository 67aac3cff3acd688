"""What every learner first finds out about its table: its schema, its features and its copies."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features
from hornbeam.core.schema import Schema
from hornbeam.data.copies import DistinctRows, find_distinct_rows
from hornbeam.data.extraction import extract
from hornbeam.data.inference import infer_schema
from hornbeam.data.matching import match_columns
from hornbeam.data.table import Table
from hornbeam.jit import Array

_MIN_JUDGED_CATEGORIES = 16
"""Splits on a column with more categories are corrected for noise, so copies must be found."""


class TrainingTable(NamedTuple):
    schema: Schema
    features: Features
    distinct: DistinctRows | None


def every_feature(table: Table, schema: Schema) -> Features:
    return extract(table, schema, match_columns(table, schema), np.arange(schema.n_features))


def read_training_table(
    table: Table,
    rows: Array,
    y: Array,
    schema_from: Callable[[Array | None], Schema],
    holds_rows_out: bool,
    is_weighted: bool = False,
) -> TrainingTable:
    """`schema_from` is told which rows count, if not all do. `y` is outputs × `rows`."""
    schema = schema_from(_mask(rows, table.n_rows))
    features, distinct = every_feature(table, schema), None
    has_many = schema.category_counts.max() > _MIN_JUDGED_CATEGORIES
    if holds_rows_out or has_many:
        distinct = find_distinct_rows(features, schema, y, rows, is_weighted, not holds_rows_out)
    if has_many and distinct is not None and distinct.has_copies:
        # Otherwise an id would look like a common category wherever its row was oversampled.
        counted = schema_from(_mask(rows[distinct.is_first], table.n_rows))
        if counted.kinds != schema.kinds:
            schema, features = counted, every_feature(table, counted)
    return TrainingTable(schema, features, distinct)


def distinct_rows_of(
    table: Table, rows: Array, y: Array, is_weighted: bool = False
) -> DistinctRows | None:
    """For a caller that has no schema. `y` is outputs × `rows`."""

    def schema_from(counted: Array | None) -> Schema:
        return infer_schema(table, counted, (), range(table.n_columns))

    try:
        return read_training_table(table, rows, y, schema_from, True, is_weighted).distinct
    except ValueError:  # Another library's estimator may take columns that no tree could.
        return None


def _mask(rows: Array, n_rows: int) -> Array | None:
    if not workers.anywhere(len(rows) < n_rows):
        return None
    mask = np.zeros(n_rows)
    mask[rows] = 1
    return mask
