"""How far a default model's SHAP values against a background are from those of brute force."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb

TABLES = ("california_housing", "diamonds", "abalone", "concrete", "diabetes")
_EXPLAINED_ROWS, _BACKGROUND_ROWS = 20, 100


def _brute_force(
    predict: Callable[..., np.ndarray], rows: pd.DataFrame, others: pd.DataFrame
) -> np.ndarray:
    """Rows × columns, from the predictions for every subset of the columns."""
    count, pairs = rows.shape[1], np.arange(len(rows) * len(others))
    explained, background = rows.iloc[pairs // len(others)], others.iloc[pairs % len(others)]
    values = np.zeros(rows.shape)
    for subset in range(2**count):
        is_in, size = subset >> np.arange(count) & 1 == 1, subset.bit_count()
        mixed = background.assign(**{name: explained[name].array for name in rows.columns[is_in]})
        worth = predict(mixed).reshape(len(rows), -1).mean(axis=1, keepdims=True)
        if size > 0:
            values[:, is_in] += worth / count / math.comb(count - 1, size - 1)
        if size < count:
            values[:, ~is_in] -= worth / count / math.comb(count - 1, size)
    return values


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Table", "Columns", "GradientBoosting", "Auto", "Auto's ms a row"]
    for name in (name for name in TABLES if only in name):
        X = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=seed)
        y, errors = X.pop("target"), []
        rows, others = X[:_EXPLAINED_ROWS], X[-_BACKGROUND_ROWS:]
        kind = "Classifier" if y.nunique() == 2 else "Regressor"
        for family in "GradientBoosting", "Auto":
            model = getattr(hb, family + kind)(n_jobs=threads)
            model.fit(X[_EXPLAINED_ROWS:], y[_EXPLAINED_ROWS:])
            exact = _brute_force(getattr(model, "decision_function", model.predict), rows, others)
            started = time.perf_counter()
            values = model.explain(rows, others).values
            seconds = time.perf_counter() - started
            errors.append(f"{np.abs(values - exact).mean() / np.abs(exact).mean():.1%}")
        yield [name, str(X.shape[1]), *errors, f"{1000 * seconds / len(rows):.0f}"]
