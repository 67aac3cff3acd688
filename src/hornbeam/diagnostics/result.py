"""A diagnostic's result, and its check of the model that it is given."""

from __future__ import annotations

from dataclasses import fields
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted


class Result:
    def _columns(self) -> dict[str, Any]:
        own: Any = self
        values = {field.name: getattr(self, field.name) for field in fields(own)}
        return {name: value for name, value in values.items() if value is not None}

    def to_frame(self, backend: str | None = None) -> Any:
        """A frame of "pandas", "polars" or "pyarrow"; by default the first that is installed."""
        chosen: Any = backend or next(filter(find_spec, ("pandas", "polars", "pyarrow")), None)
        if chosen is None:
            raise ImportError("to_frame needs pandas, Polars or PyArrow. Install one.")
        columns = self._columns()
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
        plain = [own.tolist() if own.dtype.kind in "OU" else own.copy() for own in arrays]
        return nw.from_dict(dict(zip(columns, plain, strict=True)), backend=chosen).to_native()


def require(model: Any, kinds: Any, diagnostic: str, wanted: str) -> None:
    if not isinstance(model, kinds):
        raise ValueError(f"{diagnostic} takes {wanted}, not {type(model).__name__}.")
    check_is_fitted(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError(f"{diagnostic} takes a model of one output.")
