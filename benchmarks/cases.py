"""The tables that fits are timed on, and the work asked of every library."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

TEST_ROWS = 20_000


@dataclass(frozen=True)
class Case:
    table: str
    task: str
    depth: int = 6
    rounds: int = 100
    shape: tuple[int, int] | None = None
    """Rows and columns of a synthetic table; None for a file in the data folder."""

    @property
    def name(self) -> str:
        return f"{self.table} {self.task}, depth {self.depth}"


CASES = (
    Case("2k×20", "binary", shape=(2_000, 20)),
    Case("50k×28", "binary", shape=(50_000, 28)),
    Case("50k×28", "regression", depth=10, shape=(50_000, 28)),
    Case("50k×28", "multiclass", depth=4, shape=(50_000, 28)),
    Case("1M×28", "binary", shape=(1_000_000, 28)),
    Case("1M×28", "regression", depth=10, shape=(1_000_000, 28)),
    Case("20k×500", "binary", shape=(20_000, 500)),
    Case("sparse 100k×2k", "binary", shape=(100_000, 2_000)),
    Case("flights", "binary"),
    Case("adult", "binary"),
    Case("diamonds", "regression"),
    Case("diamonds", "regression", depth=10),
    Case("letters", "multiclass"),
    Case("hiva", "binary"),
    Case("fashion_mnist", "multiclass", rounds=10),
)


@dataclass(frozen=True)
class Data:
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray


def load(case: Case, folder: Path | None, seed: int) -> Data:
    rng = np.random.default_rng(seed)
    if case.shape is None:
        assert folder is not None
        return _read(folder / f"{case.table}.parquet", case.task, rng)
    n_train, n_columns = case.shape
    make = _sparse_table if case.table.startswith("sparse") else dense_table
    X, signal = make(n_train + TEST_ROWS, n_columns, rng)
    y = noisy_target(signal, case.task, rng)
    return Data(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def dense_table(n_rows: int, n_columns: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Normal columns, and a signal of linear, nonlinear and interaction terms in ten of them."""
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    used = rng.permutation(n_columns)[:10]
    # A bare product is invisible to any one split, so every library's loss would depend on the
    # round in which it happened to find the pair.
    signal = (
        (X[:, used[0]] + 0.5) * (X[:, used[1]] + 0.5)
        + np.sin(2 * X[:, used[2]])
        + np.abs(X[:, used[3]])
    )
    for column in used[4:]:
        signal += np.float32(rng.uniform(-0.7, 0.7)) * X[:, column]
    return X, signal


def _sparse_table(n_rows: int, n_columns: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    X = scipy.sparse.random(n_rows, n_columns, 0.01, "csr", np.float32, rng)
    return X, X @ (rng.standard_normal(n_columns) * (rng.random(n_columns) < 0.1))


def noisy_target(signal: np.ndarray, task: str, rng: np.random.Generator) -> np.ndarray:
    noisy = signal + 0.5 * signal.std() * rng.standard_normal(len(signal), dtype=np.float32)
    if task == "regression":
        return noisy
    quantiles = [0.5] if task == "binary" else [0.2, 0.4, 0.6, 0.8]
    return np.searchsorted(np.quantile(noisy, quantiles), noisy).astype(np.int32)


def _read(path: Path, task: str, rng: np.random.Generator) -> Data:
    table = pd.read_parquet(path)
    table = table.iloc[rng.permutation(len(table))].reset_index(drop=True)
    target = table.pop("target")
    y = target.to_numpy(float) if task == "regression" else pd.factorize(target, sort=True)[0]
    table.columns = [f"c{position}" for position in range(table.shape[1])]
    cut = len(table) * 3 // 4
    return Data(table.iloc[:cut].copy(), y[:cut], table.iloc[cut:].copy(), y[cut:])


def held_out_loss(task: str, y: np.ndarray, predicted: np.ndarray) -> float:
    """RMSE of values, or log loss of class probabilities."""
    if task == "regression":
        return float(np.sqrt(np.mean((y - predicted.ravel()) ** 2)))
    return float(-np.mean(np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-15))))
