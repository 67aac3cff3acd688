"""Additive models beside InterpretML's explainable boosting machine, both with their defaults."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.accuracy import CLASSIFICATION_TABLES, REGRESSION_TABLES, loss_of, shuffled_table


def _run(estimator: Any, kind: str, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    cut, started = len(X) * 3 // 4, time.perf_counter()
    estimator.fit(X.iloc[:cut], y[:cut])
    seconds = time.perf_counter() - started
    predict = estimator.predict if kind == "Regressor" else estimator.predict_proba
    return loss_of(kind, y, predict(X.iloc[cut:])), seconds


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    """`only` may list several tables, with commas."""
    from interpret import glassbox

    yield ["Table", "EBM's loss", "EBM's fit, s", "Loss over EBM's", "Fit, s", "Speed-up"]
    ratios = []
    for name in CLASSIFICATION_TABLES + REGRESSION_TABLES:
        if not any(part in name for part in only.split(",")):
            continue
        kind = "Classifier" if name in CLASSIFICATION_TABLES else "Regressor"
        X, y = shuffled_table(pd.read_parquet(folder / f"{name}.parquet"), kind, seed)
        X = X.astype({column: "category" for column in X if X[column].dtype.kind not in "fiub"})
        ours = getattr(hb, f"Additive{kind}")(n_jobs=threads)
        _run(ours, kind, X, y)  # It loads the kernels.
        loss, seconds = _run(ours, kind, X, y)
        peer = getattr(glassbox, f"ExplainableBoosting{kind}")(n_jobs=threads)
        peer_loss, peer_seconds = _run(peer, kind, X, y)
        ratios.append((loss / peer_loss, peer_seconds / seconds))
        cells = f"{ratios[-1][0]:.3f}", f"{seconds:.2f}", f"{ratios[-1][1]:.0f}×"
        yield [name, f"{peer_loss:.5g}", f"{peer_seconds:.1f}", *cells]
    loss, speed = np.exp(np.log(ratios).mean(0))
    yield ["Geometric mean", "", "", f"**{loss:.3f}**", "", f"**{speed:.0f}×**"]
