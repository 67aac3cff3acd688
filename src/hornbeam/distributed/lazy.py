"""Apply a fitted model to each partition of a collection, when that is computed."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from hornbeam.distributed.alignment import (
    collections_among,
    delayed_partitions,
    frames_to_hold,
    holding_columns,
    is_frame,
    row_blocks,
    stay_in_step,
)

Apply = Callable[[Any, Any, Any], Any]
"""From a model, a table and its `offset` to an array with an entry for each row, or several such
arrays in a tuple."""


def has_values(offset: Any) -> bool:
    """Otherwise it is None or the name of a column, and the same for every partition."""
    return not (offset is None or isinstance(offset, str))


class LazyResult:
    def __init__(self, model: Any, apply: Apply, X: Any, offset: Any, sample: Any) -> None:
        """`sample` is the result for one row."""
        # A separate task, so that each worker receives it once.
        self._model = dask.delayed(model, name=f"hornbeam-model-{uuid.uuid4().hex}", traverse=False)
        self._apply, self._X, self.sample = apply, row_blocks(X), sample
        self._offset = _partitioned_like(self._X, offset) if has_values(offset) else offset

    def like_table(self, names: list[str]) -> Any:
        """If X is a frame, a series or frame with its index and these columns."""
        X, offset, sample = self._X, self._offset, self.sample
        if not is_frame(X) or sample.ndim > 2:
            return self.as_array()
        import dask.dataframe as dd  # It needs pandas, which arrays do not.
        import pandas as pd

        # From a row, since pandas infers no type for labels from an empty array.
        row = pd.DataFrame(sample, columns=names)
        meta = (row[names[0]] if sample.ndim == 1 else row).iloc[:0]
        meta.index = dd.utils.make_meta(X).index
        predict = partial(_apply_with_index, self._apply, meta)
        if not has_values(offset) or stay_in_step(X, offset):
            # Dask knows that this has the rows of X, so it assigns it to X without a shuffle.
            return holding_columns(X).map_partitions(
                predict, self._model, offset, *frames_to_hold(X), meta=meta, enforce_metadata=False
            )
        parts = [dask.delayed(predict)(table, self._model, part) for table, part in self._pairs()]
        return dd.from_delayed(parts, meta, divisions=X.divisions, verify_meta=False)

    def as_array(self, place: int | None = None) -> Any:
        """The whole result or, if that is a tuple, its item at `place`."""
        X, sample, results = self._X, self.sample, self._results
        if place is not None:
            sample, results = sample[place], [result[place] for result in results]
        lengths = (np.nan,) * len(results) if is_frame(X) else X.chunks[0]
        name, origin = f"hornbeam-{uuid.uuid4().hex}", (0,) * (sample.ndim - 1)
        blocks: Any = {(name, at, *origin): result.key for at, result in enumerate(results)}
        graph = HighLevelGraph.from_collections(name, blocks, results)
        chunks = (lengths, *((size,) for size in sample.shape[1:]))
        return da.Array(graph, name, chunks, meta=sample[:0])

    @cached_property
    def _results(self) -> list[Any]:
        return [dask.delayed(self._apply)(self._model, *pair) for pair in self._pairs()]

    def _pairs(self) -> list[tuple[Any, Any]]:
        """Each delayed partition of X, and its offsets."""
        if not has_values(self._offset):
            return [(table, self._offset) for table in delayed_partitions(self._X, True)]
        # Optimised, each could be split into other partitions than those that were compared.
        parts = (delayed_partitions(rows, False) for rows in (self._X, self._offset))
        return list(zip(*parts, strict=True))


def _partitioned_like(X: Any, offset: Any) -> Any:
    is_lazy = bool(collections_among({"offset": offset}))
    if (
        not is_frame(X)
        and not is_frame(offset)
        and np.shape(offset)[:1] == X.shape[:1] != (np.nan,)
    ):
        return row_blocks(da.asarray(offset)).rechunk({0: X.chunks[0]})
    if not is_lazy or row_blocks(offset).npartitions != X.npartitions:
        raise ValueError(
            "offset must be a Dask collection with the same partitions as X, such as one of the "
            "frame's columns."
        )
    return offset


def _apply_with_index(
    apply: Apply, meta: Any, table: Any, model: Any, offset: Any, *held: Any
) -> Any:
    import pandas as pd

    if len(table) == 0 and not (has_values(offset) and len(offset)):  # Its types may be guesses.
        return meta.set_axis(table.index)
    values = apply(model, table, offset)
    if meta.ndim == 1:
        return pd.Series(values, table.index, meta.dtype, meta.name)
    return pd.DataFrame(values, table.index, meta.columns)
