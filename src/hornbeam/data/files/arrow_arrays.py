"""Move values between NumPy and PyArrow, through their buffers.

`pyarrow.array`, `Array.to_numpy` and a Python scalar passed to a compute function all import
pandas, which would double the time of a short command.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, has_value
from hornbeam.deferred import deferred
from hornbeam.extras import require_extra
from hornbeam.jit import Array

pa, pc = deferred("pyarrow"), deferred("pyarrow.compute")
pa_csv, pq = deferred("pyarrow.csv"), deferred("pyarrow.parquet")


def require_arrow() -> None:
    """It is installed with Hornbeam, except on Windows for ARM, where it has no wheel."""
    require_extra("frames", "Reading a table file", "pyarrow")


def bitmap(flags: Array) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, is_present: Array | None = None, arrow_type: Any = None) -> Any:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if is_present is None else bitmap(is_present)
    arrow_type = arrow_type or pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(arrow_type, len(values), [validity, data])


def text_array(texts: Sequence[str]) -> Any:
    encoded = list(map(str.encode, texts))
    buffers = np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded)
    return pa.Array.from_buffers(pa.large_string(), len(texts), [None, *map(pa.py_buffer, buffers)])


def arrow_type_of(column: Column) -> Any:
    if isinstance(column, Labels):
        return pa.string()
    dtype = column.values.dtype
    if not isinstance(column, Times):
        return pa.from_numpy_dtype(dtype)
    if dtype == "M8[D]":
        return pa.date32()
    unit = np.datetime_data(dtype)[0]
    return pa.duration(unit) if dtype.kind == "m" else pa.timestamp(unit, column.zone)


def as_arrow(column: Column) -> Any:
    is_present, kind = has_value(column), arrow_type_of(column)
    if isinstance(column, Labels):
        texts = text_array(column.categories).take(to_arrow(column.codes, is_present))
        return texts.cast(kind)
    values = column.values
    if isinstance(column, Times):
        values = values.astype(np.int32) if kind == pa.date32() else values.view(np.int64)
    return to_arrow(values, is_present, kind)


def to_numpy(array: Any, dtype: Any) -> Array:
    """`dtype` must have the width of the array's type. Nulls have arbitrary values."""
    data, stop = array.buffers()[1] or b"", array.offset + len(array)
    if dtype is bool:
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")
        return bits[array.offset :].view(bool)
    return np.require(np.frombuffer(data, dtype, stop)[array.offset :], requirements="W")


def fill_nulls(array: Any, dtype: Any, filler: Any) -> Array:
    values = to_numpy(array, dtype)
    if not array.null_count:
        return values
    return np.where(to_numpy(array.is_null(), bool), np.array(filler, dtype), values)
