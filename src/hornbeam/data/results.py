"""Results as frames of whichever library the user has."""

from __future__ import annotations

from dataclasses import fields
from importlib.util import find_spec
from typing import Any

import numpy as np

from hornbeam.deferred import deferred
from hornbeam.extras import require_extra

nw = deferred("narwhals")
BACKENDS = ("pandas", "polars", "pyarrow")


def choose_backend(backend: str | None, caller: str) -> Any:
    chosen = backend or next(filter(find_spec, BACKENDS), BACKENDS[0])
    require_extra("frames", caller, chosen)
    return chosen


class Result:
    def _columns(self) -> dict[str, Any]:
        own: Any = self
        values = {field.name: getattr(self, field.name) for field in fields(own)}
        return {name: value for name, value in values.items() if value is not None}

    def to_frame(self, backend: str | None = None) -> Any:
        """A frame of "pandas", "polars" or "pyarrow"; by default the first that is installed."""
        chosen = choose_backend(backend, "to_frame")
        columns = self._columns()
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
        plain = [own.tolist() if own.dtype.kind in "OU" else own.copy() for own in arrays]
        return nw.from_dict(dict(zip(columns, plain, strict=True)), backend=chosen).to_native()
