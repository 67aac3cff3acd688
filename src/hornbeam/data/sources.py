"""Tell a table that must be scanned from one that is in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from glob import iglob
from typing import Any


def is_source(X: Any) -> bool:
    """Whether it names files or yields batches."""
    if isinstance(X, str | os.PathLike | Iterator):
        return True
    if isinstance(X, list | tuple):
        return bool(X) and (_names_a_file(X[0]) or is_frame(X[0]))
    kind = type(X)
    is_dataset = hasattr(kind, "to_batches") and hasattr(kind, "count_rows")
    return is_dataset or hasattr(kind, "read_next_batch")


def _names_a_file(item: Any) -> bool:
    """A list of other text is one row of a table, given by mistake."""
    if isinstance(item, str):
        return os.path.exists(item) or ("*" in item and any(iglob(item, recursive=True)))  # noqa: PTH110, PTH207
    return isinstance(item, os.PathLike)


def is_frame(batch: Any) -> bool:
    return hasattr(type(batch), "columns")
