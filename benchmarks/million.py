"""The time and memory of additive, survival, causal and isolation fits, up to a million rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import hornbeam as hb
from benchmarks.measuring import Cost, cost, in_new_process

_NAMES = (
    "AdditiveRegressor",
    "GradientBoostingSurvival",
    "RandomSurvivalForest",
    "CausalForest",
    "IsolationForest",
)
_SIZES = 100_000, 1_000_000


def _fit(name: str, n_rows: int, threads: int, seed: int) -> Cost:
    rng = np.random.default_rng(seed)
    X, flags = rng.random((n_rows, 10)), rng.random(n_rows) < 0.6
    y = rng.exponential(1 + X[:, 0] * X[:, 1] + flags * X[:, 2])

    def fit(rows: slice) -> None:
        keyword = "event" if "Survival" in name else "treatment" if "Causal" in name else None
        getattr(hb, name)(n_jobs=threads).fit(
            X[rows], y[rows], **{keyword: flags[rows]} if keyword else {}
        )

    fit(slice(3_000))  # It loads the kernels.
    return cost(partial(fit, slice(None)))


def table(only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Estimator", *(f"{size:,} rows, {unit}" for size in _SIZES for unit in ("s", "MB"))]
    for name in (name for name in _NAMES if only in name):
        costs = [in_new_process(_fit, name, size, threads, seed) for size in _SIZES]
        yield [
            name,
            *(cell for each in costs for cell in (f"{each.seconds:.3g}", f"{each.megabytes:,.0f}")),
        ]
