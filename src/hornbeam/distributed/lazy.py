"""Apply a fitted model to each partition of a collection, when that is computed."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from hornbeam.distributed.shares import delayed_partitions, row_blocks

Answer = Callable[[Any, Any, dict[str, Any]], Any]
"""From a model, a table and the other arguments to an array with an entry for each row, or several
such arrays in a tuple."""


class Answers:
    def __init__(
        self, model: Any, answer: Answer, X: Any, by_row: dict[str, Any], sample: Any
    ) -> None:
        """`by_row` are more collections, partitioned as X is; `sample` is one row's answer."""
        # A task of its own, so that each worker receives it once.
        shared = dask.delayed(model, name=f"hornbeam-model-{uuid.uuid4().hex}", traverse=False)
        self._X, self._sample = (X := row_blocks(X)), sample
        for name, own in by_row.items():
            if not dask.is_dask_collection(own) or row_blocks(own).npartitions != X.npartitions:
                raise ValueError(f"{name} must be a Dask collection with the same partitions as X.")
        self._tables, *parts = (delayed_partitions(own, True) for own in (X, *by_row.values()))
        self._results = [
            dask.delayed(_apply)(shared, answer, table, dict(zip(by_row, others, strict=True)))
            for table, *others in zip(self._tables, *parts, strict=True)
        ]

    def like_table(self) -> Any:
        """If X is a frame, a series or frame with its index."""
        X, sample = self._X, self._sample
        if isinstance(X, da.Array) or sample.ndim > 2:
            return self.as_array()
        import dask.dataframe as dd  # It needs pandas, which arrays do not.

        parts = list(map(dask.delayed(_with_index), self._results, self._tables))
        meta = _with_index(sample[:0], dd.utils.make_meta(X))
        return dd.from_delayed(parts, meta, divisions=X.divisions, verify_meta=False)

    def as_array(self, place: int | None = None) -> Any:
        """Of the whole answer, or of one place in its tuple."""
        X, sample, results = self._X, self._sample, self._results
        if place is not None:
            sample, results = sample[place], [own[place] for own in results]
        lengths = X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * len(results)
        name, origin = f"hornbeam-{uuid.uuid4().hex}", (0,) * (sample.ndim - 1)
        blocks: Any = {(name, at, *origin): result.key for at, result in enumerate(results)}
        graph = HighLevelGraph.from_collections(name, blocks, results)
        chunks = (lengths, *((size,) for size in sample.shape[1:]))
        return da.Array(graph, name, chunks, meta=sample[:0])


def _apply(model: Any, answer: Answer, table: Any, others: dict[str, Any]) -> Any:
    return answer(model, table, others)


def _with_index(values: Any, table: Any) -> Any:
    import pandas as pd

    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, table.index)
