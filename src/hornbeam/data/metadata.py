"""What a frame says of its columns beyond their values: units, and which are categories.

`read_table` leaves both in pandas' `attrs` or in Arrow's schema. Polars has no place for them.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from hornbeam.deferred import deferred

nw = deferred("narwhals")
_KEY = "hornbeam"
Declared = dict[str, Sequence[Any]]
"""The names of categorical columns, each with its categories if they have an order."""


def with_metadata(frame: Any, units: Mapping[str, str], categorical: Collection[str]) -> Any:
    if not (units or categorical):
        return frame
    stored = {"units": dict(units), "categorical": list(categorical)}
    if hasattr(type(frame), "replace_schema_metadata"):
        return frame.replace_schema_metadata({_KEY: json.dumps(stored)})
    if hasattr(type(frame), "attrs"):
        frame.attrs[_KEY] = stored
    return frame


def _stored(frame: Any) -> dict[str, Any]:
    if hasattr(type(frame), "replace_schema_metadata"):
        return dict(json.loads((frame.schema.metadata or {}).get(_KEY.encode(), "{}")))
    return dict(frame.attrs.get(_KEY, ())) if hasattr(type(frame), "attrs") else {}


def stored_units(frame: Any) -> Mapping[str, str]:
    return dict(_stored(frame).get("units", ()))


def unordered(names: Iterable[str]) -> Declared:
    return dict.fromkeys(names, ())


def categorical_columns(frame: Any) -> Declared:
    """Those that have a categorical type, or that `read_table` was told are text."""
    if hasattr(type(frame), "attrs"):  # narwhals would look through each column of objects.
        typed = {
            str(name): dtype.categories if dtype.ordered else ()
            for name, dtype in frame.dtypes.items()
            if dtype.name == "category"
        }
    else:
        frame_view = nw.from_native(frame)
        typed = {
            name: _order_of(frame_view[name])
            for name, dtype in frame_view.schema.items()
            if dtype in (nw.Categorical, nw.Enum)
        }
    return unordered(_stored(frame).get("categorical", ())) | typed


def _order_of(series: Any) -> Sequence[Any]:
    if isinstance(series.dtype, nw.Enum):
        return series.dtype.categories
    if series.implementation.is_pyarrow() and len(series) and series.to_native().type.ordered:
        return list(series.to_native().unify_dictionaries().chunk(0).dictionary.to_pylist())
    return ()
