"""Compute X, y and the weights so that their rows stay in step, reading only their columns.

Dask's optimiser drops unused columns and then merges small partitions, so two collections from one
frame get different partitions if they are optimised apart. Each then also runs its own copy of a
shuffle or a random step, and their rows come in different orders.
"""

from __future__ import annotations

import re
import warnings
from collections import Counter
from itertools import islice
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.utils import key_split

from hornbeam.distributed.partitions import concatenated, table_argument

_LABEL = "hornbeam_part_of_"
_SHUFFLE = re.compile("(simple|task|disk|p2p)shuffle|hashjoin")
"""In the names of a frame's steps. An array's frame shuffles are repeatable."""


def is_frame(values: Any) -> bool:
    """Whether it is a Dask frame, series or index."""
    return dask.is_dask_collection(values) and not isinstance(values, da.Array)


def row_blocks(collection: Any) -> Any:
    """With all of a row in one partition."""
    if isinstance(collection, da.Array) and collection.ndim > 1:
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection


def delayed_partitions(collection: Any, optimize: bool) -> list[Any]:
    parts = row_blocks(collection).to_delayed(optimize_graph=optimize)
    return list(parts.ravel() if isinstance(collection, da.Array) else parts)


def collections_among(given: dict[str, Any]) -> dict[str, Any]:
    found = {name: values for name, values in given.items() if dask.is_dask_collection(values)}
    for name, values in found.items():
        if isinstance(values, Delayed) or not getattr(values, "ndim", 0):
            raise ValueError(
                f"{name} must be a Dask frame, series or array with an entry for each row, but it "
                f"is a {type(values).__name__}. Compute it first."
            )
    return found


def partitions_in_step(collections: dict[str, Any]) -> dict[str, list[Any]]:
    """The delayed partitions of each. Compute them in one call, with `optimize_graph=False`."""
    _check_shuffles(collections)
    frames = {name: values for name, values in collections.items() if is_frame(values)}
    parts = _frame_partitions(frames) if frames else {}
    return {
        name: parts[name] if name in frames else delayed_partitions(values, False)
        for name, values in collections.items()
    }


def gather_in_step(given: dict[str, Any]) -> dict[str, Any]:
    """The same arguments, with each Dask collection brought into memory."""
    lazy = partitions_in_step(collections_among(given))
    (computed,) = dask.compute(lazy, optimize_graph=False)
    return given | {name: concatenated(parts) for name, parts in computed.items()}


def stay_in_step(first: Any, second: Any) -> bool:
    """Whether two collections come from one frame, and still do once Dask has optimised them."""
    if not (is_frame(first) and is_frame(second)) or _steps(first).isdisjoint(_steps(second)):
        return False
    return _optimized(_stacked({"first": first, "second": second})) is not None


def holding_columns(frame: Any) -> Any:
    """The same frame, to be mapped to a result that has other columns.

    Dask takes the columns that a step gives for those that it needs. Without this step it would
    read the table again for other users of the frame, in partitions that may not match.
    """
    import dask.dataframe as dd

    meta = dd.utils.make_meta(frame)
    return frame.map_partitions(_unchanged, meta=meta, enforce_metadata=False)


def frames_to_hold(X: Any) -> list[Any]:
    """X's earlier forms whose columns a step such as `rename` or `map_partitions` hides from Dask.

    A result that depends on these too can be assigned to any of them: see `holding_columns`.
    """
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr._expr import Drop, Index, Projection, are_co_aligned

    return [
        holding_columns(new_collection(earlier))
        for step in X.expr.walk()
        if step.ndim and not isinstance(step, Drop | Index | Projection)
        for earlier in step.dependencies()
        if earlier.ndim == 2
        and not set(earlier.columns) <= set(step.columns)
        and are_co_aligned(X.expr, step, earlier)
    ]


def _unchanged(partition: Any) -> Any:
    return partition


def _frame_partitions(frames: dict[str, Any]) -> dict[str, list[Any]]:
    stacked = _stacked(frames)
    # As they are written, the frames share every step that they have in common.
    chosen = stacked if (optimized := _optimized(stacked)) is None else optimized
    cells = chosen.to_delayed(optimize_graph=False)
    counts = Counter(_step_of(key).partition("-")[0] for key in cells[0].__dask_graph__())
    parts = map(dask.delayed(_unwrap), cells)
    return {name: list(islice(parts, counts[_LABEL + name])) for name in frames}


def _stacked(frames: dict[str, Any]) -> Any:
    """One series with a cell for each partition of each frame, which is optimised as a whole."""
    import dask.dataframe as dd  # It needs pandas, which arrays do not.

    options: Any = {"meta": (None, object), "enforce_metadata": False, "clear_divisions": True}
    wrapped = [
        (holding_columns(frame) if frame.ndim == 2 else frame).map_partitions(
            _wrap, token=_LABEL + name, **options
        )
        for name, frame in frames.items()
    ]
    return dd.concat(wrapped)


def _wrap(partition: Any) -> Any:
    import pandas as pd

    cell = np.empty(1, object)
    cell[0] = partition
    return pd.Series(cell, dtype=object)


def _unwrap(cell: Any) -> Any:
    return cell.iloc[0]


def _optimized(written: Any) -> Any | None:
    """None if Dask would copy a shared step for each set of columns, as it can after `rename`."""
    before = Counter(map(key_split, _steps(written)))
    try:
        optimized = written.optimize(fuse=False)
    except ValueError:  # Dask fails to move two selections of columns ahead of `categorize`.
        return None
    after = Counter(map(key_split, _steps(optimized)))
    del after["getitem"]  # It adds selections of columns, which keep the rows as they are.
    is_copied = any(count > max(before[kind], 1) for kind, count in after.items())
    return None if is_copied else optimized


def _check_shuffles(collections: dict[str, Any]) -> None:
    """An array made from a frame is optimised already, so its shuffle cannot be shared now."""
    shuffles = {
        name: set(filter(_SHUFFLE.search, _steps(values))) for name, values in collections.items()
    }
    for name, steps in shuffles.items():
        table = table_argument(name)
        if table in shuffles and steps - shuffles[table] and shuffles[table] - steps:
            trouble = (
                f"Dask shuffles {table} and {name} separately, so their rows may come in different "
                "orders. Pass columns of one frame, or persist() it before you make arrays of it."
            )
            if not (is_frame(collections[name]) and is_frame(collections[table])):
                raise ValueError(trouble)
            # Two tables may rightly be sorted by a key that tells their rows apart.
            warnings.warn(trouble, stacklevel=2)


def _steps(collection: Any) -> set[str]:
    """The names of the operations in its graph. Each has a task for every partition."""
    return set(map(_step_of, collection.__dask_graph__()))


def _step_of(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)
