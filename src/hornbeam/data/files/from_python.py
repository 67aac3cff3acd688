"""Read a table for a caller in Python: options are arguments, and notes are warnings."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from hornbeam.data.errors import listing
from hornbeam.data.files.request import Request
from hornbeam.data.files.target import with_target
from hornbeam.data.table import Table


def read_with_options(
    read: Callable[[Any, Request], Table],
    source: Any,
    model: Any,
    stacklevel: int = 2,
    **options: Any,
) -> Table:
    """`options` are fields of a `Request`. `stacklevel` counts from the caller."""
    require_among("decimal", options.get("decimal"), ("point", "comma"))
    require_among("dates", options.get("dates"), ("day-first", "month-first"))
    if model is not None and not hasattr(model, "model_"):
        raise ValueError("model must be a fitted Hornbeam estimator.")
    options |= {name: as_texts(options.get(name, ())) for name in ("drop", "text", "missing")}
    notes: list[str] = []
    request = Request(**options, notify=notes.append, is_from_python=True)
    request = request if model is None else request.for_model(model)
    table = with_target(read(source, request), request)
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=stacklevel + 1)
    return table


def require_among(name: str, value: Any, allowed: Sequence[str]) -> None:
    if value is not None and value not in allowed:
        raise ValueError(f"{name} must be one of {listing(allowed)}, but is {value!r}.")


def as_texts(given: Any) -> list[str]:
    return [str(given)] if isinstance(given, str | int | float) else list(map(str, given))
