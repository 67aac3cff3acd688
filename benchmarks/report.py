"""Time to write a report on 100,000 held-out rows, with 100,000 training rows to compare."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.cases import dense_table, noisy_target

_ROWS = 100_000
CASES = {
    "flights, Auto": ("flights", hb.AutoClassifier(), 15_000),
    "flights, booster": ("flights", hb.GradientBoostingClassifier(n_estimators=5000), 10_000),
    "flights, forest": ("flights", hb.RandomForestClassifier(), _ROWS),
    "50 columns, forest": (50, hb.RandomForestRegressor(max_features=4), _ROWS),
    "500 columns, booster": (500, hb.GradientBoostingRegressor(n_estimators=200), 5_000),
}
"""The table or its width, the model, and the rows that it is fitted on."""


def _rows(source: str | int, folder: Path | None, rng: np.random.Generator):
    if isinstance(source, int):
        X, signal = dense_table(2 * _ROWS, source, rng)
        return X, noisy_target(signal, "regression", rng)
    X = pd.read_parquet(folder / f"{source}.parquet").sample(2 * _ROWS, random_state=rng)
    return X.drop(columns="target"), X["target"]


def table(folder: Path | None, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    """One run on a new model, so the time includes calibration and the setup for prediction."""
    yield ["Table and model", "Trees", "Nodes", "Time", "File size"]
    for name, (source, model, n_fitted) in CASES.items():
        if only not in name or (folder is None and isinstance(source, str)):
            continue
        X, y = _rows(source, folder, np.random.default_rng(seed))
        model.set_params(n_jobs=threads).fit(X[:n_fitted], y[:n_fitted])
        with tempfile.TemporaryDirectory() as scratch:
            path, started = Path(scratch) / "report.html", time.perf_counter()
            hb.report(model, X[_ROWS:], y[_ROWS:], train=(X[:_ROWS], y[:_ROWS])).save(path)
            seconds, size = time.perf_counter() - started, path.stat().st_size
        counts = model.model_.n_trees, len(model.model_.nodes)
        yield [
            name,
            *(f"{count:,}" for count in counts),
            f"{seconds:.1f} s",
            f"{size / 1e6:.1f} MB",
        ]
