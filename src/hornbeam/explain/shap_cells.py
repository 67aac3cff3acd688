"""The cells of explained rows, in the forms that the plots of the `shap` package can draw."""

from __future__ import annotations

import numpy as np

from hornbeam.jit import Array

_MISSING = "(missing)"


class _Date(float):
    """A year that prints as its date. Given text, a scatter plot would label every value."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Category(str):
    """A name that is no number, even if it is digits: shap colours whatever converts to one."""

    __slots__ = ()

    def __float__(self) -> float:
        raise ValueError(f"{self} is a category.")


def _date(year: float, text: str) -> _Date:
    (date := _Date(year)).text = text
    return date


def shap_cells(columns: list[Array]) -> tuple[Array, Array | None]:
    """`data`, which places and colours the points, and `display_data`, which labels them."""
    data, labels = zip(*map(_data_and_labels, columns), strict=True)
    if all(one is other for one, other in zip(data, labels, strict=True)):
        return np.column_stack(data), None
    return np.column_stack(data), np.column_stack(labels)


def _data_and_labels(column: Array) -> tuple[Array, Array]:
    if column.dtype.kind == "M":
        years = _fractional_years(column)
        texts = np.where(np.isnat(column), _MISSING, np.datetime_as_string(column, "auto"))
        return years, np.array(list(map(_date, years.tolist(), texts.tolist())), object)
    if column.dtype.kind in "fiubm":
        numbers = column / np.timedelta64(1, "s") if column.dtype.kind == "m" else column
        numbers = numbers.astype(np.float64)
        return numbers, numbers
    # shap sorts the categories, which None would stop, and strips the last zeros from any label.
    names = [_MISSING if name is None else str(name) for name in column.tolist()]
    labels = [f"{name} " if name.endswith("0") else name for name in names]
    return np.array(list(map(_Category, names)), object), np.array(labels, object)


def _fractional_years(dates: Array) -> Array:
    """As 2024.5 is for the middle of that year, and NaN where missing."""
    years, seconds = dates.astype("M8[Y]"), dates.astype("M8[s]")
    start, end = years.astype("M8[s]"), (years + np.timedelta64(1, "Y")).astype("M8[s]")
    return np.asarray(1970 + years.astype(np.int64) + (seconds - start) / (end - start))
