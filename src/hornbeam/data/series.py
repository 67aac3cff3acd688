"""Read one column of pandas, or through narwhals one of Polars or Arrow."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.data.columns import (
    Column,
    Labels,
    Numbers,
    Times,
    as_labels,
    from_array,
    from_distinct,
    from_objects,
    level_text,
    refuse_containers,
)
from hornbeam.data.times import zone_name


def from_sequence(values: Any, subject: str) -> Column:
    """Any one-dimensional holder of values."""
    pandas = nw.dependencies.get_pandas()
    if pandas and isinstance(
        values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return from_pandas(pandas.Series(values, copy=False), subject)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return from_narwhals(series, subject)
    if isinstance(values, list | tuple | range):
        return from_objects(values, subject)
    array = np.asanyarray(values)
    if array.ndim != 1:
        raise ValueError(f"{subject} must have one value a row, but its shape is {array.shape}.")
    return from_array(array, subject)


def from_pandas(series: Any, subject: str) -> Column:
    """Not through narwhals, which costs more than a short column and refuses mixed objects."""
    pandas, dtype = nw.dependencies.get_pandas(), series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        levels = dtype.categories
        if levels.dtype.kind in "mM":
            own = as_labels(from_pandas(levels.to_series(), subject))
            return Labels(np.append(own.codes, -1)[series.array.codes], own.levels)
        texts = levels.tolist()
        if set(map(type, texts)) != {str}:
            texts = list(map(str if levels.dtype.kind in "iu" else level_text, texts))
        return Labels(series.array.codes, texts)
    if isinstance(dtype, pandas.ArrowDtype):
        return from_sequence(series.array.__arrow_array__(), subject)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Times(series.dt.tz_convert(None).to_numpy(), zone_name(dtype.tz))
    if isinstance(dtype, pandas.PeriodDtype):
        return Times(series.dt.start_time.to_numpy())
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        return Numbers(series.to_numpy(dtype.numpy_dtype, na_value=0), series.isna().to_numpy())
    if dtype.kind != "O":
        return from_array(series.to_numpy(), subject)
    try:
        codes, index = series.factorize()
    except TypeError:  # A cell that cannot be hashed.
        refuse_containers(series, set(map(type, series)), subject)
        raise
    distinct = index.tolist()
    refuse_containers(series, set(map(type, distinct)), subject)
    return from_distinct(codes, distinct, subject)


def from_narwhals(series: nw.Series[Any], subject: str) -> Column:
    dtype = series.dtype
    if dtype.is_float() or (isinstance(dtype, nw.Decimal) and dtype.scale):
        return Numbers((series if dtype.is_float() else series.cast(nw.Float64)).to_numpy())
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not series.null_count():
            return Numbers(series.to_numpy())
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return Numbers(filled.to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, nw.Datetime | nw.Duration):
        ticks = series.cast(nw.Int64).fill_null(MISSING).to_numpy()
        if isinstance(dtype, nw.Duration):
            return Times(ticks.view(f"m8[{dtype.time_unit}]"))
        return Times(ticks.view(f"M8[{dtype.time_unit}]"), zone_name(dtype.time_zone))
    if dtype == nw.Date:
        return from_array(series.to_numpy(), subject)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _number_texts(series)
    return from_objects(series.to_list(), subject)


def _number_texts(series: nw.Series[Any]) -> Labels:
    """By each library's own dictionary encoding, which narwhals does not offer."""
    if series.implementation.is_polars():
        polars = nw.dependencies.get_polars()
        text = series.to_native().cast(polars.String)
        levels = text.unique().drop_nulls()
        codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32)
        return Labels(codes.fill_null(-1).to_numpy(), levels.to_list())
    text = series.to_frame().to_arrow().column(0).cast("large_string")
    encoded = text.combine_chunks().dictionary_encode()
    return Labels(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist())
