"""Auto's fit time against default CatBoost's, on noiseless targets where more trees always help."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import hornbeam as hb

_NEW_ROWS, _REPEATS = 2000, 2
SHAPES = {
    "integers": (2_100, 9, 6, 0),
    "integers, more rows": (30_000, 9, 6, 0),
    "integers, many rows": (250_000, 9, 6, 0),
    "twenty values": (8_000, 25, 20, 0),
    "binary columns": (3_000, 14, 2, 0),
    "continuous": (2_500, 7, None, 0),
    "continuous, more rows": (30_000, 9, None, 0),
    "continuous, wide": (3_000, 60, None, 0),
    "two classes": (5_000, 8, 6, 2),
    "five classes": (5_000, 8, 6, 5),
}
"""Rows, columns, distinct values in a column (None: continuous), and classes (0: regression)."""


def _table(shape: tuple, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    n_rows, n_columns, n_values, n_classes = shape
    rng, size = np.random.default_rng(seed), (n_rows + _NEW_ROWS, n_columns)
    X = rng.integers(0, n_values, size) * 1.0 if n_values else 5 * rng.random(size)
    y = X[:, 0] * X[:, 1] * X[:, 2] / (1 + X[:, 3]) + X[:, 4] * X[:, 5] + np.sin(X[:, 6:].sum(1))
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return pd.DataFrame(X), y


def _run(model, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    started = time.perf_counter()
    model.fit(X[:-_NEW_ROWS], y[:-_NEW_ROWS])
    seconds, new, truth = time.perf_counter() - started, X[-_NEW_ROWS:], y[-_NEW_ROWS:]
    if y.dtype.kind == "i":
        return seconds, log_loss(truth, model.predict_proba(new))
    return seconds, root_mean_squared_error(truth, model.predict(new))


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    import catboost

    yield [
        "Table",
        "Rows × columns",
        "CatBoost's fit, s",
        "Auto's time ÷ CatBoost's",
        "Auto's loss ÷ CatBoost's",
    ]
    for name, shape in SHAPES.items():
        if only not in name:
            continue
        (X, y), kind = _table(shape, seed), "Classifier" if shape[-1] else "Regressor"
        quiet = {"verbose": 0, "allow_writing_files": False}
        models = (
            getattr(hb, f"Auto{kind}")(n_jobs=threads),
            getattr(catboost, f"CatBoost{kind}")(thread_count=threads, **quiet),
        )
        ours, theirs = np.min([[_run(model, X, y) for model in models] for _ in range(_REPEATS)], 0)
        size = f"{shape[0]:,} × {shape[1]}"
        yield [name, size, f"{theirs[0]:.2f}", *(f"{ratio:.2f}" for ratio in ours / theirs)]
