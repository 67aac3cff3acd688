"""How many held-out rows the 90% intervals and sets cover."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb

COVERAGE, _MOST_ROWS = 0.9, 40_000
_CALIBRATION_FRACTION = 0.2
"""A booster has no out-of-bag rows, so this fraction of its training rows calibrates it."""
TABLES = {
    "adult": "Classifier",
    "amazon_access": "Classifier",
    "flights": "Classifier",
    "letters": "Classifier",
    "covertype_26k": "Classifier",
    "diamonds": "Regressor",
    "california_housing": "Regressor",
    "bikeshare": "Regressor",
}
FAMILIES = [
    family
    for family in ("RandomForest", "Bagging", "GradientBoosting", "Auto")
    if hasattr(hb, f"{family}Regressor")
]


def _fit(family: str, kind: str, X: pd.DataFrame, y: np.ndarray, threads: int):
    model = getattr(hb, family + kind)(n_jobs=threads)
    if family != "GradientBoosting":
        return model.fit(X, y)
    cut = int(len(y) * (1 - _CALIBRATION_FRACTION))
    return model.fit(X[:cut], y[:cut]).calibrate(X[cut:], y[cut:])


def _coverage_cell(model, X: pd.DataFrame, y: np.ndarray) -> str:
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(X, COVERAGE).T
        return f"{np.mean((low <= y) & (y <= high)):.1%} ({np.mean(high - low):,.0f})"
    sets = model.predict_set(X, COVERAGE)
    covered = (sets & (y[:, None] == model.classes_)).any(axis=1)
    return f"{covered.mean():.1%} ({sets.sum(axis=1).mean():.2f})"


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    """In brackets, the mean width of an interval or the mean number of classes in a set."""
    yield ["Table", "Test rows", *FAMILIES]
    for name, kind in TABLES.items():
        if only not in name:
            continue
        X = pd.read_parquet(folder / f"{name}.parquet")
        X = X.iloc[np.random.default_rng(seed).permutation(len(X))[:_MOST_ROWS]]
        y, cut = X.pop("target").to_numpy(), len(X) * 3 // 4
        models = (_fit(family, kind, X[:cut], y[:cut], threads) for family in FAMILIES)
        yield [
            name,
            f"{len(y) - cut:,}",
            *(_coverage_cell(model, X[cut:], y[cut:]) for model in models),
        ]
