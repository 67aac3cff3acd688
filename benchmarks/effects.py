"""The causal forest beside grf's, both with 500 trees."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.grf import run_grf
from benchmarks.measuring import best_seconds

_N_TESTED, _REPEATS = 2_000, 3


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treated: np.ndarray
    X_test: np.ndarray
    effects: np.ndarray | None
    """The true ones, of the test rows."""


def _simulated(kind: str, n_rows: int, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows + _N_TESTED, 10))
    steps = 1 + 1 / (1 + np.exp(-20 * (X[:, :2] - 1 / 3)))
    effects, chances, means = steps.prod(1), 0.25 + 0.5 * X[:, 2], 2 * X[:, 2]
    if kind == "rare treatment":
        chances = 0.03 + 0.15 * X[:, 2]
    elif kind == "strong confounding":
        wave = np.sin(np.pi * X[:, 0] * X[:, 1])
        effects, chances = X[:, :2].mean(1), wave.clip(0.1, 0.9)
        means = wave + 2 * (X[:, 2] - 0.5) ** 2 + X[:, 3] + 0.5 * X[:, 4]
    elif kind == "no effect":
        effects = 0 * effects
    treated = rng.random(len(X)) < chances
    y = means + (treated - 0.5) * effects + rng.normal(size=len(X))
    return Case(X[:n_rows], y[:n_rows], treated[:n_rows], X[n_rows:], effects[n_rows:])


def _cases(folder: Path, seed: int) -> Iterator[tuple[str, list[Case]]]:
    yield "two steps, 20,000 rows", [_simulated("", 20_000, seed)]
    for kind in "two steps", "rare treatment", "strong confounding", "no effect":
        yield (
            f"{kind}, 4,000 rows",
            [_simulated(kind, 4_000, seed + 1 + at) for at in range(_REPEATS)],
        )
    replicates = []
    for _, frame in pd.read_parquet(folder / "tasks" / "causal_ihdp.parquet").groupby("replicate"):
        X = frame.drop(columns=["replicate", "mu0", "mu1", "target", "treatment"]).to_numpy(float)
        y, treated, effects = frame["target"], frame["treatment"] > 0, frame["mu1"] - frame["mu0"]
        replicates.append(Case(X, y.to_numpy(), treated.to_numpy(), X, effects.to_numpy()))
    yield f"IHDP, {len(replicates)} replicates", replicates
    frame = pd.read_parquet(folder / "tasks" / "uplift_hillstrom.parquet")
    y, arms = frame.pop("target").to_numpy(float), frame.pop("treatment")
    X = pd.get_dummies(frame).to_numpy(float)
    yield "Hillstrom", [Case(X, y, ~arms.str.startswith("No").to_numpy(bool), X[:9], None)]


def _hornbeam(case: Case, threads: int) -> tuple[float, np.ndarray, np.ndarray]:
    """The fit's seconds, the average effect and its error, and the test rows' intervals."""
    model = hb.CausalForest(n_jobs=threads)
    seconds = best_seconds(lambda: model.fit(case.X, case.y, treatment=case.treated), 2)
    return seconds, np.array(model.average_effect()), model.predict_interval(case.X_test)


def _grf(case: Case, threads: int) -> tuple[float, np.ndarray, np.ndarray]:
    fit = "causal_forest(X, Y, W, num.trees=500, num.threads=threads, seed=1)"
    result = "average_treatment_effect(model), unlist(predict(model, Z, estimate.variance=TRUE))"
    seconds, found = run_grf(
        fit, result, threads, X=case.X, Y=case.y, W=case.treated, Z=case.X_test
    )
    effects, variances = found[2:].reshape(2, -1)
    return seconds, found[:2], effects[:, None] + np.sqrt(variances)[:, None] * [-1.96, 1.96]


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    yield ["Table", "Library", "Fit, s", "Average effect", "RMSE", "Coverage", "Width"]
    for name, cases in _cases(folder, seed):
        for library, fit in {"grf": _grf, "Hornbeam": _hornbeam}.items() if only in name else ():
            results = []
            for case in cases:
                seconds, average, intervals = fit(case, threads)
                truth, (low, high) = np.nan if case.effects is None else case.effects, intervals.T
                error = np.sqrt(np.mean(((low + high) / 2 - truth) ** 2))
                coverage = np.mean((low < truth) & (truth < high))
                results.append((seconds, *average, error, coverage, np.mean(high - low)))
            seconds, estimate, error, *of_rows = np.mean(results, axis=0)
            cells = ["" if np.isnan(of_rows[0]) else f"{value:.3f}" for value in of_rows]
            yield [name, library, f"{seconds:.3g}", f"{estimate:.4f} ± {error:.4f}", *cells]
