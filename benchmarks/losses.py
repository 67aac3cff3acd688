"""Fits with other losses, or that watch AUC, against LightGBM's at the settings of `libraries`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance, ndcg_score, roc_auc_score

import hornbeam as hb
from benchmarks.libraries import BINS, L2, MIN_CHILD_WEIGHT, RATE

ROUNDS, DEPTH = 100, 6
_SHARED = {
    "n_estimators": ROUNDS,
    "learning_rate": RATE,
    "max_depth": DEPTH,
    "min_child_weight": MIN_CHILD_WEIGHT,
}
_OURS = _SHARED | {"max_bins": BINS, "l2_regularization": L2}
_THEIRS = _SHARED | {
    "max_bin": BINS,
    "reg_lambda": L2,
    "num_leaves": 2**DEPTH,
    "min_child_samples": 1,
    "verbose": -1,
}


@dataclass(frozen=True)
class TimedFit:
    fit: Callable[[], Any]
    evaluate: Callable[[Any], float]
    """Takes what `fit` returned, and returns its held-out score."""


def _split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, ...]:
    X = table.iloc[np.random.default_rng(seed).permutation(len(table))]
    y, cut = X.pop("target").to_numpy(float), len(X) * 3 // 4
    return X[:cut].copy(), y[:cut], X[cut:].copy(), y[cut:]


def _poisson(table: pd.DataFrame, threads: int, seed: int) -> tuple[TimedFit, TimedFit]:
    X, y, X_test, y_test = _split(table, seed)
    offset, test_offset = np.log(X.pop("expo").to_numpy()), np.log(X_test.pop("expo").to_numpy())
    base = np.log(y.sum() / np.exp(offset).sum())  # Given an offset, LightGBM adds no constant.
    ours = hb.GradientBoostingRegressor(loss="poisson", n_jobs=threads, **_OURS)
    theirs = lightgbm.LGBMRegressor(objective="poisson", n_jobs=threads, **_THEIRS)
    evaluate = partial(mean_poisson_deviance, y_test)
    return (
        TimedFit(
            lambda: ours.fit(X, y, offset=offset),
            lambda model: evaluate(model.predict(X_test, offset=test_offset)),
        ),
        TimedFit(
            lambda: theirs.fit(X, y, init_score=offset + base),
            lambda model: evaluate(model.predict(X_test) * np.exp(test_offset + base)),
        ),
    )


def _quantiles(
    alphas: list[float], table: pd.DataFrame, threads: int, seed: int
) -> tuple[TimedFit, TimedFit]:
    X, y, X_test, y_test = _split(table, seed)
    ours = hb.GradientBoostingRegressor(loss="quantile", alpha=alphas, n_jobs=threads, **_OURS)
    theirs = [
        lightgbm.LGBMRegressor(objective="quantile", alpha=alpha, n_jobs=threads, **_THEIRS)
        for alpha in alphas
    ]

    def evaluate(columns: Any) -> float:
        pairs = zip(columns, alphas, strict=True)
        return statistics.mean(
            mean_pinball_loss(y_test, column, alpha=alpha) for column, alpha in pairs
        )

    return (
        TimedFit(lambda: ours.fit(X, y), lambda model: evaluate(model.predict_quantiles(X_test).T)),
        TimedFit(
            lambda: [model.fit(X, y) for model in theirs],
            lambda models: evaluate([model.predict(X_test) for model in models]),
        ),
    )


def _ranking(table: pd.DataFrame, threads: int, seed: int) -> tuple[TimedFit, TimedFit]:
    queries, y = pd.factorize(table["qid"])[0], table["target"].to_numpy()
    X = table.drop(columns=["qid", "target"]).to_numpy(float)
    n_queries = queries.max() + 1
    trains = (np.random.default_rng(seed).permutation(n_queries) < n_queries * 3 // 4)[queries]
    X_train, y_train, groups = X[trains], y[trains], queries[trains]
    sizes = np.unique(groups, return_counts=True)[1]
    ours = hb.GradientBoostingRanker(n_jobs=threads, **_OURS)
    theirs = lightgbm.LGBMRanker(n_jobs=threads, **_THEIRS)

    def evaluate(model: Any) -> float:
        scores, each = model.predict(X), (queries == one for one in np.unique(queries[~trains]))
        return statistics.mean(
            ndcg_score([2.0 ** y[in_query] - 1], [scores[in_query]], k=10)
            for in_query in each
            if in_query.sum() > 1 and y[in_query].any()
        )

    return (
        TimedFit(lambda: ours.fit(X_train, y_train, groups=groups), evaluate),
        TimedFit(lambda: theirs.fit(X_train, y_train, group=sizes), evaluate),
    )


def _watching_auc(
    is_weighted: bool, table: pd.DataFrame, threads: int, seed: int
) -> tuple[TimedFit, TimedFit]:
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    X, y, X_val, y_val = _split(table.assign(target=pd.factorize(table.target)[0]), seed)
    weights = np.random.default_rng(seed).exponential(size=len(y_val)) if is_weighted else None
    ours = hb.GradientBoostingClassifier(eval_metric="auc", n_jobs=threads, **_OURS)
    theirs = lightgbm.LGBMClassifier(metric="auc", n_jobs=threads, **_THEIRS)

    def evaluate(model: Any) -> float:
        return roc_auc_score(y_val, model.predict_proba(X_val)[:, 1], sample_weight=weights)

    given = {"eval_X": X_val, "eval_y": y_val, "eval_sample_weight": [weights]}
    return (
        TimedFit(
            lambda: ours.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights), evaluate
        ),
        TimedFit(lambda: theirs.fit(X, y, **given), evaluate),
    )


CASES = (
    ("belgian_claims", "Poisson deviance", _poisson, 3),
    ("diamonds", "pinball loss at 0.9", partial(_quantiles, [0.9]), 3),
    ("diamonds", "pinball loss at 0.1, 0.5, 0.9", partial(_quantiles, [0.1, 0.5, 0.9]), 3),
    ("lambdarank", "NDCG@10", _ranking, 20),
    ("spambase", "AUC in each round", partial(_watching_auc, False), 9),
    ("adult", "AUC in each round", partial(_watching_auc, False), 3),
    ("adult", "weighted AUC in each round", partial(_watching_auc, True), 3),
    ("flights", "AUC in each round", partial(_watching_auc, False), 3),
    ("flights", "weighted AUC in each round", partial(_watching_auc, True), 3),
)
"""Table, metric, fits and number of splits. NDCG on 63 test queries is noisy, so it needs many."""


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    """Over the splits: the median time, and the mean score."""
    yield [
        "Table",
        "Score",
        "Hornbeam, s",
        "LightGBM, s",
        "Speed-up",
        "Hornbeam's score",
        "LightGBM's score",
    ]
    for name, metric, make_fits, n_splits in CASES:
        if only not in name:
            continue
        data, results = pd.read_parquet(folder / f"{name}.parquet"), np.empty((n_splits, 2, 2))
        make_fits(data, threads, seed)[0].fit()  # Loads the kernels.
        for split in range(n_splits):
            for library, timed in enumerate(make_fits(data, threads, seed + split)):
                started = time.perf_counter()
                fitted = timed.fit()
                results[split, library] = time.perf_counter() - started, timed.evaluate(fitted)
        ours, theirs = np.median(results[:, :, 0], axis=0)
        scores = (f"{score:.5g}" for score in results[:, :, 1].mean(axis=0))
        yield [name, metric, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}×", *scores]
