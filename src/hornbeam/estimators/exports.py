"""Hand a fitted estimator to an exporter."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.data.files.request import find_column
from hornbeam.data.files.target import without_columns
from hornbeam.data.table import as_table
from hornbeam.estimators.sources import offset_or_its_name, with_offset
from hornbeam.formats.exporters import export_model
from hornbeam.formats.exporters.interface import Interface, offset_names
from hornbeam.jit import Array
from hornbeam.learners.tasks import Classification


def export(
    estimator: Any, path: str | os.PathLike[str], format: str | None, options: dict[str, Any]
) -> None:
    interface, format_options = split_options(estimator, **options)
    export_model(estimator.model_, interface, path, format, **format_options)


def split_options(
    estimator: Any, /, offset: Any = None, ignore_threshold: bool = False, **format_options: Any
) -> tuple[Interface, dict[str, Any]]:
    """The interface, which the options of every format shape, and the remaining options."""
    estimator.fitted_.require_trees("cannot be exported")
    task = estimator.fitted_.task
    task.require_response("An export")
    interface = Interface(offsets=offsets_for(estimator, offset))
    if isinstance(task, Classification):
        threshold = None if ignore_threshold else task.threshold
        interface = interface._replace(classes=task.classes, threshold=threshold)
    return interface, format_options


def offsets_for(estimator: Any, given: str | Sequence[str] | None) -> list[str]:
    return offset_names(estimator.model_, given, offset_or_its_name(estimator, None))


def take_offsets(estimator: Any, X: Any, names: Sequence[str]) -> tuple[Any, Array | None]:
    """X and `offset` as `predict` takes them, from a table that has the offsets as columns."""
    if not names:
        return X, None
    table = as_table(X)
    columns = [with_offset(estimator, table, name)[1] for name in names]
    if estimator.model_.schema.names is None:  # Its columns go by position.
        labels = list(map(str, table.names or ()))
        table = without_columns(table, {find_column(labels, name) for name in names})
    return table, np.column_stack(columns) if len(columns) > 1 else columns[0]
