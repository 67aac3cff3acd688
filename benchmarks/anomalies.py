"""The isolation forest beside scikit-learn's and coniferest's, each with 100 trees of 256 rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

import hornbeam as hb
from benchmarks.measuring import best_seconds

_SHAPES, _SEEDS = ((500_000, 20), (20_000, 6), (100_000, 200)), 10


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    from coniferest import isoforest

    makers = {
        "scikit-learn": lambda seed: ensemble.IsolationForest(n_jobs=threads, random_state=seed),
        "coniferest": lambda seed: isoforest.IsolationForest(n_jobs=threads, random_seed=seed),
        "Hornbeam": lambda seed: hb.IsolationForest(n_jobs=threads, random_state=seed),
    }
    sizes = [f"{n_rows:,} × {n_columns}" for n_rows, n_columns in _SHAPES]
    yield [
        "Library",
        f"Fit {sizes[0]}, ms",
        *(f"Score {size}, ms" for size in sizes),
        "AUC on annthyroid",
    ]
    tables = [np.random.default_rng(seed).standard_normal(shape) for shape in _SHAPES]
    frame = pd.read_parquet(folder / "tasks" / "anomaly_annthyroid.parquet")
    labels, thyroid = frame.pop("target"), frame.to_numpy(float)
    for name, make in makers.items():
        with joblib.parallel_config(
            "threading", n_jobs=threads
        ):  # scikit-learn's scoring heeds it.
            seconds = [best_seconds(partial(make(seed).fit, tables[0]))]
            seconds += [best_seconds(partial(make(seed).fit(X).score_samples, X)) for X in tables]
        scores = (make(seed + at).fit(thyroid).score_samples(thyroid) for at in range(_SEEDS))
        auc = np.mean([roc_auc_score(labels, -found) for found in scores])
        yield [name, *(f"{1000 * each:,.1f}" for each in seconds), f"{auc:.3f}"]
