"""Make a fitted estimator do now all that its first predictions would otherwise wait for."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from hornbeam.core.column_kind import Unordered
from hornbeam.core.schema import UTC_OFFSETS, Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.estimators.fitted import FittedModel

_ROWS = 2**14
"""Enough for columns to be read on threads."""
_MOST_CELLS = 2**21
_METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


def warm_up(estimator: Any) -> None:
    fitted: FittedModel = estimator.fitted_
    methods = list(_methods(estimator))
    if fitted.has_trees:
        keeps_targets = len(fitted.model.samples) > 0
        fitted.predictor.warm_up(estimator.n_jobs, keeps_targets)
        if fitted.calibration and fitted.calibration.residual_scale:
            fitted.calibration.residual_scale._predictor.warm_up(estimator.n_jobs)
    for kind in fitted.schema.kinds.values():
        if isinstance(kind, Categories):
            kind.find(" ")  # This lists the categories' other spellings.
    for X, n_rows in _example_tables(fitted.schema):
        offset = {}
        if fitted.needs_offset:
            has_quantiles = getattr(fitted.task, "quantiles", None) is not None
            n_offsets = 1 if has_quantiles else fitted.model.n_outputs
            offset = {"offset": np.zeros((n_rows, n_offsets) if n_offsets > 1 else n_rows)}
        for method in methods:
            # Another library's estimator, or a user's kind of column, may refuse the examples.
            with suppress(ValueError):
                method(X, **offset)


def _methods(estimator: Any) -> Iterator[Callable[..., Any]]:
    yield from (getattr(estimator, name) for name in _METHODS if hasattr(estimator, name))
    fitted = estimator.fitted_
    # This works out the calibration, if the fit left that for later.
    if getattr(estimator, "is_calibrated_", False):
        yield getattr(estimator, "predict_set", None) or estimator.predict_interval
    if fitted.has_trees and len(fitted.model.samples) and hasattr(estimator, "predict_quantiles"):
        yield partial(estimator.predict_quantiles, quantiles=[0.5])


def _example_cell(schema: Schema, column: int, as_text: bool) -> Any:
    if (kind := schema.kinds.get(column)) is None or kind.read_as == "numbers":
        return 0.0
    if kind.read_as == "dates":
        has_zone = getattr(kind, "zone", None) or schema.unit_by_column.get(column) == UTC_OFFSETS
        instant = dt.datetime(2000, 1, 1, tzinfo=dt.UTC if has_zone else None)
        return instant.isoformat() if as_text else instant
    if kind.read_as == "times":
        return "00:00:01" if as_text else dt.timedelta(seconds=1)
    return kind.categories[0] if isinstance(kind, Unordered) and kind.categories else "text"


def _example_tables(schema: Schema) -> Iterator[tuple[Any, int]]:
    """Each with its number of rows. A frame library that is not imported is taken to be unused."""
    for as_text in (False, True) if schema.kinds else (False,):
        cells = [_example_cell(schema, column, as_text) for column in range(schema.n_columns)]
        # Only other kinds than numbers are read differently in a long table.
        n_rows = (
            max(min(_ROWS, _MOST_CELLS // len(cells)), 2) if schema.kinds and not as_text else 2
        )
        if schema.names is None or not all(type(name) is str for name in schema.names):
            yield [cells], 1
            yield [tuple(cells)] * n_rows, n_rows  # Tuples take the general path.
            continue
        record = dict(zip(schema.names, cells, strict=True))
        yield record, 1
        yield {name: [cell] * 2 for name, cell in record.items()}, 2
        for library in filter(None, map(sys.modules.get, ("pandas", "polars"))):
            frame = library.DataFrame({name: [cell] for name, cell in record.items()})
            yield frame, 1
            yield getattr(frame, "iloc", frame)[[0] * n_rows], n_rows
        if pyarrow := sys.modules.get("pyarrow"):
            yield pyarrow.Table.from_pylist([record] * 2), 2
