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
"""From a model, a table and the other arguments to an array with an entry for each row."""


def map_rows(
    model: Any, answer: Answer, X: Any, by_row: dict[str, Any], sample: Any, as_frame: bool
) -> Any:
    """A Dask array or, if asked and X is a frame, a series or frame with its index.

    `by_row` are more collections, partitioned as X is, and `sample` is the answer for one row.
    """
    # A task of its own, so that each worker receives it once.
    shared = dask.delayed(model, name=f"hornbeam-model-{uuid.uuid4().hex}", traverse=False)
    X, is_array = row_blocks(X), isinstance(X, da.Array)
    for name, values in by_row.items():
        if not dask.is_dask_collection(values) or row_blocks(values).npartitions != X.npartitions:
            raise ValueError(f"{name} must be a Dask collection with the same partitions as X.")
    parts = [delayed_partitions(values, True) for values in (X, *by_row.values())]
    as_frame = as_frame and not is_array and sample.ndim <= 2
    apply = dask.delayed(_apply)
    results = [
        apply(shared, answer, as_frame, table, dict(zip(by_row, others, strict=True)))
        for table, *others in zip(*parts, strict=True)
    ]
    if as_frame:
        import dask.dataframe as dd  # It needs pandas, which arrays do not.

        meta = _with_index(sample[:0], dd.utils.make_meta(X).index)
        return dd.from_delayed(results, meta, divisions=X.divisions, verify_meta=False)
    lengths = X.chunks[0] if is_array else (np.nan,) * len(results)
    name, origin = f"hornbeam-{uuid.uuid4().hex}", (0,) * (sample.ndim - 1)
    blocks: Any = {(name, at, *origin): result.key for at, result in enumerate(results)}
    graph = HighLevelGraph.from_collections(name, blocks, results)
    chunks = (lengths, *((size,) for size in sample.shape[1:]))
    return da.Array(graph, name, chunks, meta=sample[:0])


def _apply(model: Any, answer: Answer, as_frame: bool, table: Any, others: dict[str, Any]) -> Any:
    result = answer(model, table, others)
    return _with_index(result, table.index) if as_frame else result


def _with_index(values: Any, index: Any) -> Any:
    import pandas as pd

    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index)
