"""Survival models beside scikit-survival's, XGBoost's and grf's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.grf import run_grf
from benchmarks.measuring import best_seconds

_ROUNDS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.05}
_SPLITS = {"support": 2, "metabric": 8, "life_lapse": 1}
_MOST_ROWS_OF_SLOW_PEERS = 10_000
_NOT_FEATURES = ["cause", "split", "DJIA"]
"""The stock index is that of the last day, and so gives the event away."""


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    times: np.ndarray


Fitted = tuple[float, np.ndarray, np.ndarray]
"""The fit's seconds, and the test rows' risks and curves."""


def _split(folder: Path, name: str, seed: int) -> Split:
    frame = pd.read_parquet(folder / "tasks" / f"survival_{name}.parquet")
    frame = frame.drop(columns=_NOT_FEATURES, errors="ignore").sample(frac=1, random_state=seed)
    y = np.rec.fromarrays(
        [frame.pop("event"), frame.pop("target")], [("event", bool), ("time", float)]
    )
    dates = {name: frame[name].astype("int64") / 1e12 for name in frame.select_dtypes("datetime")}
    X, cut = pd.get_dummies(frame.assign(**dates)).to_numpy(float), len(y) * 3 // 4
    times = np.linspace(*np.quantile(y["time"][cut:], [0.1, 0.85]), 30)
    return Split(X[:cut], y[:cut], X[cut:], y[cut:], times)


def _hornbeam(model: Any, split: Split) -> Fitted:
    seconds = best_seconds(lambda: model.fit(split.X, split.y))
    return (
        seconds,
        model.predict(split.X_test),
        model.predict_survival_function(split.X_test, split.times),
    )


def _curves(functions: Any, split: Split) -> np.ndarray:
    return np.array([function(split.times) for function in functions])


def _sksurv(model: Any, split: Split) -> Fitted:
    seconds = best_seconds(lambda: model.fit(split.X, split.y), 1)
    return (
        seconds,
        model.predict(split.X_test),
        _curves(model.predict_survival_function(split.X_test), split),
    )


def _xgboost(threads: int, split: Split) -> Fitted:
    """It has no curves, so it gets scikit-survival's Breslow estimator, which is not timed."""
    import xgboost
    from sksurv.linear_model.coxph import BreslowEstimator

    model = xgboost.XGBRegressor(objective="survival:cox", n_jobs=threads, **_ROUNDS)
    signed = np.where(split.y["event"], 1, -1) * np.maximum(split.y["time"], 1e-9)
    seconds = best_seconds(lambda: model.fit(split.X, signed))
    known, risks = (model.predict(X, output_margin=True) for X in (split.X, split.X_test))
    baseline = BreslowEstimator().fit(known, split.y["event"], split.y["time"])
    return seconds, risks, _curves(baseline.get_survival_function(risks), split)


def _grf(threads: int, split: Split) -> Fitted:
    fit = (
        "survival_forest(X, Y, D, num.trees=100, honesty=FALSE, sample.fraction=0.63, mtry=4, "
        "compute.oob.predictions=FALSE, num.threads=threads, seed=1)"
    )
    arrays = {
        "X": split.X,
        "Y": split.y["time"],
        "D": split.y["event"],
        "Z": split.X_test,
        "at": split.times,
    }
    seconds, found = run_grf(
        fit, "predict(model, Z, failure.times=at)$predictions", threads, **arrays
    )
    curves = found.reshape(len(split.times), -1).T
    return seconds, -curves.sum(1), curves


def _models(threads: int, is_large: bool) -> dict[str, Callable[[Split], Fitted]]:
    from sksurv import ensemble

    def ours(kind: Any, **options: Any) -> Callable[[Split], Fitted]:
        return lambda split: _hornbeam(kind(n_jobs=threads, **options), split)

    forest = ensemble.RandomSurvivalForest(min_samples_leaf=15, n_jobs=threads, random_state=0)
    like_grf = {"max_samples": 0.63, "max_features": 4, "min_samples_leaf": 15}
    models = {
        "scikit-survival's forest": lambda split: _sksurv(forest, split),
        "grf's forest": lambda split: _grf(threads, split),
        "Forest, with grf's settings": ours(hb.RandomSurvivalForest, **like_grf),
        "Forest, by default": ours(hb.RandomSurvivalForest),
        "scikit-survival's booster": lambda split: _sksurv(
            ensemble.GradientBoostingSurvivalAnalysis(), split
        ),
        "XGBoost, 100 rounds": lambda split: _xgboost(threads, split),
        "Booster, 100 rounds": ours(hb.GradientBoostingSurvival, **_ROUNDS),
        "Booster, by default": ours(hb.GradientBoostingSurvival),
        'Booster, `loss="aft"`': ours(hb.GradientBoostingSurvival, loss="aft"),
    }
    return {
        name: fit for name, fit in models.items() if not (is_large and name.startswith("scikit"))
    }


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    from sksurv.metrics import concordance_index_censored, integrated_brier_score

    yield ["Table", "Model", "Fit, s", "C-index", "Integrated Brier score"]
    for name in (name for name in _SPLITS if only in name):
        splits = [_split(folder, name, seed + number) for number in range(_SPLITS[name])]
        for model, fit in _models(threads, len(splits[0].y) > _MOST_ROWS_OF_SLOW_PEERS).items():
            results = []
            for split in splits:
                (seconds, risks, curves), y = fit(split), split.y_test
                c_index = concordance_index_censored(y["event"], y["time"], risks)[0]
                results.append(
                    (seconds, c_index, integrated_brier_score(y, y, curves, split.times))
                )
            seconds, c_index, brier = np.mean(results, axis=0)
            yield [name, model, f"{seconds:.3g}", f"{c_index:.4f}", f"{brier:.4f}"]
