"""Results as frames of whichever library the user has."""

from __future__ import annotations

from dataclasses import fields
from importlib.util import find_spec
from typing import Any, cast

import numpy as np

from hornbeam.deferred import deferred
from hornbeam.extras import require_extra

nw = deferred("narwhals")
BACKENDS = ("pandas", "polars", "pyarrow")


def choose_backend(backend: str | None, caller: str) -> Any:
    chosen = backend or next(filter(find_spec, BACKENDS), BACKENDS[0])
    require_extra("frames", caller, chosen)
    return chosen


def frame_of(columns: dict[str, Any], backend: str | None, caller: str) -> Any:
    chosen = choose_backend(backend, caller)
    arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
    plain = [array.tolist() if array.dtype.kind in "OU" else array.copy() for array in arrays]
    return nw.from_dict(dict(zip(columns, plain, strict=True)), backend=chosen).to_native()


class Result:
    """The base of dataclasses whose fields can become the columns of a frame."""

    def _columns(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
        return {name: value for name, value in values.items() if value is not None}

    def to_frame(self, backend: str | None = None) -> Any:
        """Convert to a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The library of the frame. By default, the first of these that is installed.

        Returns
        -------
        DataFrame or pyarrow.Table
        """
        return frame_of(self._columns(), backend, "to_frame")
