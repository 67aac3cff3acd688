"""Parameters and labels as JSON, their types kept. Reading builds only the types named here."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from hornbeam.core.model import Model
from hornbeam.jit import Array

_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_ARRAY_KINDS = "fiubUSmMO"
_MAX_TEXT_BYTES = 2**28
_MAX_FLOATS = 64


def to_json(value: Any, attached: list[Model | Array] | None = None) -> Any:
    """Models, and long arrays of floats, are added to `attached` and named by their place in it."""
    is_long = isinstance(value, np.ndarray) and value.size > _MAX_FLOATS and value.dtype == "f8"
    if attached is not None and (is_long or isinstance(value, Model)):
        attached.append(value)
        return {"attached": len(attached) - 1}
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        flat = value.ravel()
        items = (flat.view(np.int64) if value.dtype.kind in "mM" else flat).tolist()
        return {"array": [value.dtype.str, list(value.shape), [to_json(item) for item in items]]}
    if value is None or type(value) in (bool, int, str):
        return value
    if _has_no_python_equal(value):
        raise _refusal(value)
    if isinstance(value, np.generic):
        return to_json(value.item())
    for tag, (kind, write, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    if isinstance(value, dt.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(item, attached)] for key, item in value.items()]}
    if type(value).__name__ in _COLLECTIONS:
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return {type(value).__name__: [to_json(item, attached) for item in items]}
    if hasattr(value, "__array__") and not isinstance(value, np.ndarray):
        return to_json(np.asarray(value))
    raise _refusal(value)


def _has_no_python_equal(value: Any) -> bool:
    """Python has no long doubles or nanoseconds, so these would be read back as other values."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return isinstance(value.item(), int)
    if isinstance(value, dt.datetime | dt.timedelta):  # Those of pandas are subclasses.
        return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))
    return isinstance(value, np.generic) and isinstance(value.item(), np.generic)


def _refusal(value: Any) -> ValueError:
    return ValueError(
        f"A model file cannot hold {value!r}, of type {type(value).__name__}. Use text, numbers or "
        "dates for labels and parameters, or pickle the estimator."
    )


def check_text_size(document: Any) -> None:
    """Refuse arrays of text that padding to their longest item would make vast."""
    n_bytes, waiting = 0, [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict) and "array" in value:
            dtype, _, items = value["array"]
            n_bytes += np.dtype(dtype).itemsize * len(items) * (np.dtype(dtype).kind in "US")
        parts = value.values() if isinstance(value, dict) else value
        waiting += [part for part in parts if isinstance(part, dict | list)]
    if n_bytes > _MAX_TEXT_BYTES:
        raise ValueError(f"its labels take {n_bytes:,} bytes, and the limit is {_MAX_TEXT_BYTES:,}")


def from_json(value: Any, attached: Sequence[Model | Array] = ()) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][2](content)
    if tag == "attached":
        return attached[content]
    if tag == "timedelta":
        return dt.timedelta(*content)
    if tag == "range":
        return range(*content)
    if tag == "dict":
        return {from_json(key): from_json(item, attached) for key, item in content}
    if tag != "array":
        return _COLLECTIONS[tag](from_json(item, attached) for item in content)
    dtype, items = np.dtype(content[0]), [from_json(item) for item in content[2]]
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError(f"arrays of {dtype} are not allowed")
    return np.fromiter(items, dtype, len(items)).reshape(content[1])
