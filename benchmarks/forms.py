"""Synthetic tables as arrays, sparse matrices, and pandas and Polars frames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

from benchmarks.cases import dense_table, noisy_target

_ENTRIES_PER_ROW = 10
LONG_ROWS = 10_000


@dataclass(frozen=True)
class Shape:
    form: str
    """array, sparse, pandas, Polars, or "categorical" for pandas with the category dtype."""
    n_rows: int
    n_numbers: int = 16
    cardinalities: tuple[int, ...] = (5, 12, 40, 200)
    """The number of categories in each text column of a frame."""

    @property
    def name(self) -> str:
        is_frame = self.form not in ("array", "sparse")
        n_columns = self.n_numbers + len(self.cardinalities) * is_frame
        return f"{self.form} {_short(self.n_rows)}×{_short(n_columns)}"


def _short(count: int) -> str:
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if count >= size:
            return f"{count // size}{suffix}"
    return str(count)


@dataclass(frozen=True)
class Sample:
    X: Any
    signal: np.ndarray
    categories: dict[str, list[str]]

    def rows(self, start: int, stop: int | None = None) -> Any:
        return self.X[start:stop]

    def target(self, task: str, n_classes: int = 5) -> np.ndarray:
        noisy = noisy_target(self.signal, "regression", np.random.default_rng(len(self.signal)))
        if task == "regression":
            return noisy
        if task == "positive":
            return np.exp(noisy / noisy.std() / 2)
        n_classes = 2 if task == "binary" else n_classes
        cuts = np.quantile(noisy[:100_000], np.arange(1, n_classes) / n_classes)
        return np.searchsorted(cuts, noisy).astype(np.int32)

    @cached_property
    def with_categories(self) -> Callable[[Any], Any]:
        """The cheapest conversion of text columns for a peer, with the categories known already."""
        if isinstance(self.X, pl.DataFrame):
            enums = {name: pl.Enum(values) for name, values in self.categories.items()}
            return lambda X: X.cast(enums).to_pandas()
        dtypes = {name: pd.CategoricalDtype(values) for name, values in self.categories.items()}

        def convert(X: pd.DataFrame) -> pd.DataFrame:
            if len(X) >= LONG_ROWS:  # Two steps are then three times as quick as one.
                X = X.astype(dict.fromkeys(dtypes, "category"))
                return X.assign(
                    **{
                        name: X[name].cat.set_categories(values)
                        for name, values in self.categories.items()
                    }
                )
            return X.astype(dtypes)

        return convert if dtypes else lambda X: X


@lru_cache(maxsize=1)
def sample(shape: Shape, n_rows: int, seed: int) -> Sample:
    """A frame has float64 columns, every fourth of them whole numbers, and then text."""
    rng = np.random.default_rng(seed)
    if shape.form == "sparse":
        return _sparse(n_rows, shape.n_numbers, rng)
    numbers, signal = dense_table(n_rows, shape.n_numbers, rng)
    if shape.form == "array":
        return Sample(numbers, signal, {})
    columns: dict[str, Any] = {
        f"x{at}": (column * 10).astype(np.int64)
        if at % 4 == 3
        else column.astype(np.float64).round(3)
        for at, column in enumerate(np.ascontiguousarray(numbers.T))
    }
    categories = {
        f"k{at}": [f"level {number}" for number in range(count)]
        for at, count in enumerate(shape.cardinalities)
    }
    for name, values in categories.items():
        codes = rng.integers(len(values), size=n_rows)
        columns[name] = pl.Series(values).gather(codes)
        signal += rng.normal(0, 0.5, len(values)).astype(np.float32)[codes]
    frame = pl.DataFrame(columns)
    if shape.form == "categorical":
        return Sample(Sample(frame, signal, categories).with_categories(frame), signal, {})
    return Sample(frame if shape.form == "Polars" else frame.to_pandas(), signal, categories)


def _sparse(n_rows: int, n_columns: int, rng: np.random.Generator) -> Sample:
    size = n_rows * _ENTRIES_PER_ROW
    columns = (rng.random(size, np.float32) ** 2 * n_columns).astype(np.int32)
    bounds = np.arange(0, size + 1, _ENTRIES_PER_ROW, dtype=np.int32)
    X = scipy.sparse.csr_matrix(
        (rng.random(size, np.float32), columns, bounds), (n_rows, n_columns)
    )
    X.sum_duplicates()
    return Sample(X, X @ rng.standard_normal(n_columns, np.float32), {})
