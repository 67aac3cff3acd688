"""Read one column of pandas, or through narwhals one of Polars or Arrow."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from hornbeam.core.keys import MISSING
from hornbeam.data.columns import (
    Column,
    Labels,
    Numbers,
    Texts,
    Times,
    as_labels,
    category_text,
    from_array,
    from_distinct,
    from_objects,
    number_texts,
    refuse_containers,
)
from hornbeam.data.times import zone_name
from hornbeam.deferred import deferred
from hornbeam.jit import Array

nw = deferred("narwhals")
_FEW_ROWS = 1024
_POLARS_WHOLE = {"Boolean", *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))}


def from_sequence(values: Any, subject: str) -> Column:
    """Any one-dimensional holder of values."""
    pandas = sys.modules.get("pandas")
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
    pandas, dtype = sys.modules["pandas"], series.dtype
    stored = series if isinstance(dtype, np.dtype) else series.array
    if (column := from_stored(stored, subject)) is not None:
        return column
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Times(series.dt.tz_convert(None).to_numpy(), zone_name(dtype.tz))
    if isinstance(dtype, pandas.PeriodDtype):
        return Times(series.dt.start_time.to_numpy())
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


def stored_in_pandas(frame: Any, position: int) -> Any:
    """The array behind a column. The public way, through a Series, takes twenty times as long."""
    get = getattr(type(frame), "_get_column_array", None)
    return get(frame, position) if get else frame.iloc[:, position].array


def from_stored(array: Any, subject: str) -> Column | None:
    """From the array behind a pandas column. None if it is better read as a Series."""
    pandas, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, np.dtype):
        return Numbers(np.asarray(array)) if dtype.kind in "fiub" else None
    if isinstance(dtype, pandas.CategoricalDtype):
        return _from_categories(array.codes, dtype.categories, subject)
    if _is_stored_by_arrow(dtype):
        return _untyped_if_empty(_number_arrow(array.__arrow_array__()))
    if isinstance(dtype, pandas.ArrowDtype):
        chunks = array.__arrow_array__()
        is_plain = dtype.kind in "fiu" and not chunks.null_count
        return Numbers(chunks.to_numpy()) if is_plain else from_sequence(chunks, subject)
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        return Numbers(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    return None


def _is_stored_by_arrow(dtype: Any) -> bool:
    """Whether it is pandas' type for text, with that storage."""
    return isinstance(dtype, sys.modules["pandas"].StringDtype) and dtype.storage != "python"


def pandas_texts(array: Any) -> Texts | None:
    pandas, codes = sys.modules["pandas"], None
    if isinstance(array, pandas.Categorical):
        array, codes = array.categories.array, array.codes
    dtype = array.dtype
    if not (
        _is_stored_by_arrow(dtype) or (isinstance(dtype, pandas.ArrowDtype) and dtype.kind == "U")
    ):
        return None
    if codes is not None and len(array) > 8 * (len(codes) + _FEW_ROWS):
        array, codes = array.take(codes, allow_fill=True), None
    return Texts(array.__arrow_array__(), codes)


def polars_texts(series: Any) -> Texts | None:
    return Texts(series) if type(series.dtype) is sys.modules["polars"].String else None


def narwhals_texts(series: Any) -> Texts | None:
    is_text = series.implementation.is_pyarrow() and series.dtype == nw.String
    return Texts(series.to_native()) if is_text else None


def some_texts(texts: Texts, rows: Array) -> Labels:
    """Some rows of the cells, as labels."""
    cells = texts.cells
    if hasattr(cells, "gather"):
        return _number_polars(cells.gather(rows))
    if str(cells.type) == "string_view":  # Arrow cannot take rows of views.
        whole = _number_arrow(cells)
        return Labels(whole.codes[rows], whole.categories)
    return _number_arrow(cells.take(rows))


def _from_categories(codes: Array, categories: Any, subject: str) -> Labels:
    if categories.dtype.kind in "mM":
        labels = as_labels(from_pandas(categories.to_series(), subject))
        return Labels(np.append(labels.codes, -1)[codes], labels.categories)
    if (
        len(categories) > len(codes) + _FEW_ROWS
    ):  # Each category costs time to spell and to look up.
        kept, codes = np.unique(np.append(codes, -1), return_inverse=True)
        categories, codes = categories.take(kept[1:]), codes[:-1] - 1
    texts = np.asarray(categories.array).tolist()
    if set(map(type, texts)) != {str}:
        texts = list(
            map(str if categories.dtype.kind in "iu" else category_text, categories.tolist())
        )
    return Labels(codes, texts)


def _untyped_if_empty(labels: Labels) -> Column:
    """Like a column of objects, one with only missing values has no type."""
    return labels if labels.categories else from_distinct(labels.codes, [], "")


def from_polars(series: Any, subject: str) -> Column:
    """The commonest types are read without narwhals, which is slow for short columns."""
    polars, kind = sys.modules["polars"], type(series.dtype)
    is_whole = kind.__name__ in _POLARS_WHOLE
    if kind is polars.Float64 or kind is polars.Float32 or (is_whole and not series.null_count()):
        return Numbers(series.to_numpy())
    if kind is polars.String:
        return _number_polars(series)
    return from_narwhals(nw.from_native(series, series_only=True), subject)


def from_narwhals(series: Any, subject: str) -> Column:
    dtype = series.dtype
    if dtype.is_float() or (isinstance(dtype, nw.Decimal) and _decimal_places(series)):
        return Numbers((series if dtype.is_float() else series.cast(nw.Float64)).to_numpy())
    if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
        if series.implementation.is_polars():
            return _number_polars(series.to_native())
        text = series.to_frame().to_arrow().column(0)
        return _number_arrow(text if dtype == nw.String else text.cast("large_string"))
    is_truth = isinstance(dtype, nw.Boolean)
    if is_truth or (dtype.is_integer() and not isinstance(dtype, nw.Int128 | nw.UInt128)):
        if not series.null_count():
            return Numbers(series.to_numpy())
        filled = series.fill_null(False if is_truth else 0)
        return Numbers(filled.to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, nw.Datetime | nw.Duration):
        ticks = series.cast(nw.Int64).fill_null(MISSING).to_numpy()
        if isinstance(dtype, nw.Duration):
            return Times(ticks.view(f"m8[{dtype.time_unit}]"))
        return Times(ticks.view(f"M8[{dtype.time_unit}]"), zone_name(dtype.time_zone))
    if dtype == nw.Date:
        return from_array(series.to_numpy(), subject)
    return from_objects(series.to_list(), subject)


def _decimal_places(series: Any) -> int:
    """Older versions of narwhals do not say."""
    is_polars = series.implementation.is_polars()
    return int((series.to_native().dtype if is_polars else series[:0].to_arrow().type).scale)


def _number_arrow(text: Any) -> Labels:
    """By each library's dictionary encoding, which narwhals does not offer."""
    if not len(text):  # Older versions of Arrow cannot combine no chunks.
        return Labels(np.empty(0, np.int32), [])
    encoded = text.dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return Labels(codes.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False).tolist())


def _number_polars(series: Any) -> Labels:
    polars = sys.modules["polars"]
    if len(series) <= _FEW_ROWS:  # Each call to Polars costs as much as hundreds of cells.
        return number_texts(series.to_list())
    if series.dtype != polars.String:
        # A row for each code gives its text, wherever this version of Polars keeps the texts.
        codes = _polars_codes(series)
        rows = np.full(codes.max() + 2, -1)
        rows[codes] = np.arange(len(codes))
        used = np.flatnonzero(rows[:-1] >= 0)
        categories = series.gather(rows[used]).to_list()
        rows[used], rows[-1] = np.arange(len(used)), -1
        return Labels(rows.take(codes), categories)
    # The first rows often have every category, and then the text is hashed once and not twice.
    categories = series.head(_FEW_ROWS * 4).unique().drop_nulls()
    if len(categories) < _FEW_ROWS * 2:
        coded = series.cast(polars.Enum(categories), strict=False)
        if coded.null_count() == series.null_count():
            return Labels(_polars_codes(coded), categories.to_list())
        categories = polars.concat(
            [categories, series.filter(coded.is_null()).unique().drop_nulls()]
        )
    else:
        categories = series.unique().drop_nulls()
    return Labels(_polars_codes(series.cast(polars.Enum(categories))), categories.to_list())


def _polars_codes(series: Any) -> Array:
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(sys.modules["polars"].Int32).fill_null(-1)
    return np.asarray(codes.to_numpy(), np.int32)
