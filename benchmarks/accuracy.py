"""Loss and fit time with no tuning, relative to those of CatBoost's defaults."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import hornbeam as hb

CLASSIFICATION_TABLES = (
    "adult",
    "amazon_access",
    "higgs_7k",
    "spambase",
    "flights",
    "german_credit",
    "diabetes",
    "letters",
    "satimage",
    "covertype_26k",
    "vehicle",
)
REGRESSION_TABLES = ("diamonds", "california_housing", "ames", "concrete", "abalone", "bikeshare")
_MOST_ROWS, _SMALL_BELOW, _SEEDS_IF_SMALL = 40_000, 5_000, 3
_BATCH_ROWS, _PREDICTIONS = 10_000, 3


class Result(NamedTuple):
    loss: float
    fit_seconds: float
    predict_seconds: float


def _text_columns(X: pd.DataFrame) -> list[str]:
    return [name for name in X if X[name].dtype.kind not in "fiub"]


def _catboost(kind: str, threads: int, X: pd.DataFrame) -> Any:
    import catboost

    quiet = {"verbose": 0, "allow_writing_files": False}
    make = getattr(catboost, f"CatBoost{kind}")
    return make(thread_count=threads, cat_features=_text_columns(X), **quiet)


def _lightgbm(kind: str, threads: int, X: pd.DataFrame) -> Any:
    import lightgbm

    return getattr(lightgbm, f"LGBM{kind}")(n_jobs=threads, verbose=-1)


def _xgboost(kind: str, threads: int, X: pd.DataFrame) -> Any:
    import xgboost

    return getattr(xgboost, f"XGB{kind}")(n_jobs=threads, enable_categorical=True)


def _hornbeam(family: str) -> Callable[..., Any]:
    return lambda kind, threads, X: getattr(hb, family + kind)(n_jobs=threads)


MODELS = {
    "CatBoost": _catboost,
    "LightGBM": _lightgbm,
    "XGBoost": _xgboost,
    "GradientBoosting": _hornbeam("GradientBoosting"),
    "Auto": _hornbeam("Auto"),
}


def _convert_for(model: str, X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost refuses missing values in a categorical column. This conversion is not timed."""
    text = _text_columns(X)
    if model == "CatBoost":
        X = X.assign(**{name: X[name].astype(object).fillna("?").astype(str) for name in text})
    return X.astype(dict.fromkeys(text, "category"))


def _run(model: str, kind: str, threads: int, X: pd.DataFrame, y: np.ndarray) -> Result:
    X, cut = _convert_for(model, X), len(X) * 3 // 4
    training, test = X.iloc[:cut], X.iloc[cut:]
    estimator = MODELS[model](kind, threads, X)
    started = time.perf_counter()
    estimator.fit(training, y[:cut])
    fit_seconds, predict_seconds = time.perf_counter() - started, []
    predict = estimator.predict if kind == "Regressor" else estimator.predict_proba
    predicted, batch = predict(test), test.iloc[np.arange(_BATCH_ROWS) % len(test)]
    for _ in range(_PREDICTIONS):
        started = time.perf_counter()
        predict(batch)
        predict_seconds.append(time.perf_counter() - started)
    return Result(loss_of(kind, y, predicted), fit_seconds, min(predict_seconds))


def loss_of(kind: str, y: np.ndarray, predicted: np.ndarray) -> float:
    """Of the predictions for the last rows."""
    if kind == "Regressor":
        return root_mean_squared_error(y[-len(predicted) :], predicted)
    return log_loss(y[-len(predicted) :], predicted, labels=np.unique(y))


def shuffled_table(frame: pd.DataFrame, kind: str, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    X = frame.iloc[np.random.default_rng(seed).permutation(len(frame))[:_MOST_ROWS]]
    y = X.pop("target")
    return X, y.to_numpy(float) if kind == "Regressor" else pd.factorize(y, sort=True)[0]


def _measure(file: Path, kind: str, threads: int, first_seed: int) -> dict[str, Result]:
    """Each model's mean over the seeds."""
    frame = pd.read_parquet(file)
    results: dict[str, list[Result]] = {model: [] for model in MODELS}
    for seed in range(_SEEDS_IF_SMALL if len(frame) < _SMALL_BELOW else 1):
        X, y = shuffled_table(frame, kind, first_seed + seed)
        for model, runs in results.items():
            runs.append(_run(model, kind, threads, X, y))
    return {model: Result(*np.mean(runs, axis=0)) for model, runs in results.items()}


def _warm_up(threads: int) -> None:
    """Load the kernels and import the libraries, so that neither is timed."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("abc"))
    X["d"] = rng.choice(list("pqrs"), len(X))
    for kind, n_values in (("Regressor", 9), ("Classifier", 2), ("Classifier", 3)):
        for model in list(MODELS)[1:]:
            _run(model, kind, threads, X, (X["a"].rank().to_numpy(int) - 1) * n_values // len(X))


def table(
    folder: Path, only: str, threads: int, seed: int, picture: Path | None
) -> Iterator[list[str]]:
    others, ours = list(MODELS)[1:], list(MODELS)[3:]
    yield [
        "Table",
        "CatBoost's loss",
        "CatBoost's fit, s",
        *(f"{model} loss" for model in others),
        *(f"{model} fit" for model in ours),
        "Auto predict",
    ]

    def cells(ratios: dict[str, np.ndarray]) -> list[str]:
        losses = [f"{ratios[model][0]:.3f}" for model in others]
        return [*losses, *(f"{ratios[model][1]:.3f}" for model in ours), f"{ratios['Auto'][2]:.2f}"]

    _warm_up(threads)
    rows = []
    for name in (name for name in CLASSIFICATION_TABLES + REGRESSION_TABLES if only in name):
        kind = "Classifier" if name in CLASSIFICATION_TABLES else "Regressor"
        results = _measure(folder / f"{name}.parquet", kind, threads, seed)
        reference = results["CatBoost"]
        rows.append({model: np.divide(result, reference) for model, result in results.items()})
        yield [name, f"{reference.loss:.5g}", f"{reference.fit_seconds:.1f}", *cells(rows[-1])]
    if rows:
        means = {model: np.exp(np.log([row[model] for row in rows]).mean(0)) for model in MODELS}
        yield ["Geometric mean", "", "", *(f"**{cell}**" for cell in cells(means))]
        if picture is not None:
            _draw(means, ours, picture)


def _draw(means: dict[str, np.ndarray], ours: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    ax = figure.subplots()
    for model, (loss, seconds, _) in means.items():
        colour = "#0072B2" if model in ours else "#666666"
        ax.scatter(seconds, loss, s=60, color=colour, zorder=3)
        label = f"Hornbeam {model}" if model in ours else model
        ax.annotate(
            label, (seconds, loss), (0, 8), textcoords="offset points", ha="center", color=colour
        )
    ax.set(
        xscale="log",
        xlabel="Fit time, relative to CatBoost's",
        ylabel="Loss, relative to CatBoost's",
        title="With no tuning: lower and further left is better",
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.2, 0.12)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
