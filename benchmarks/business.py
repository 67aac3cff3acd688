"""Loss and fit time with no tuning on business tables, beside AutoGluon, CatBoost and skrub."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import hornbeam as hb

_MOST_ROWS, _AUTOGLUON_SECONDS = 20_000, 60


class Case(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    new_X: pd.DataFrame
    new_y: np.ndarray
    task: str
    relations: dict[str, pd.Series]
    """Hornbeam's `time` or `groups`, if the split is by one."""
    free_text: list[str]
    """Only CatBoost is told these columns."""

    @property
    def kind(self) -> str:
        return "Regressor" if self.task == "regression" else "Classifier"

    def predict(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        return np.asarray(model.predict(X) if self.task == "regression" else model.predict_proba(X))


Predict = Callable[[], np.ndarray]


def _read(folder: Path, entry: dict[str, Any], seed: int) -> Case:
    frame = pd.read_parquet(folder / f"{entry['name']}.parquet")
    rows = np.random.default_rng(seed).permutation(len(frame))[:_MOST_ROWS]
    X, task = frame.iloc[rows].reset_index(drop=True), entry["task"]
    y, order, relations = X.pop("target"), np.arange(len(X)), {}
    y = y.to_numpy(float) if task == "regression" else pd.factorize(y, sort=True)[0]
    if entry["split"] == "time":
        relations["time"] = X[entry["split_column"]]
        order = relations["time"].rank(method="min").to_numpy()
    elif entry["split"] == "groups":
        relations["groups"] = X.pop(entry["split_column"])
        order = pd.factorize(relations["groups"])[0]
    trains = order < np.percentile(order, 75, method="lower")
    relations = {name: values[trains] for name, values in relations.items()}
    return Case(X[trains], y[trains], X[~trains], y[~trains], task, relations, entry["free_text"])


def _as_objects(X: pd.DataFrame, missing: Any) -> pd.DataFrame:
    text = [name for name in X if X[name].dtype.kind == "O"]
    return X.assign(**{at: X[at].astype(object).where(X[at].notna(), missing) for at in text})


def _autogluon(case: Case, threads: int, scratch: str) -> Predict:
    from autogluon.tabular import TabularPredictor

    metric = "root_mean_squared_error" if case.task == "regression" else "log_loss"
    model = TabularPredictor("target", case.task, metric, scratch, verbosity=0).fit(
        _as_objects(case.X, np.nan).assign(target=case.y),
        time_limit=_AUTOGLUON_SECONDS,
        num_cpus=threads,
        excluded_model_types=["FASTAI"],
    )
    return lambda: case.predict(model, _as_objects(case.new_X, np.nan))


def _catboost(case: Case, threads: int, scratch: str) -> Predict:
    import catboost

    def converted(X: pd.DataFrame) -> pd.DataFrame:
        X = _as_objects(X, "?")
        for name in [name for name in X if X[name].dtype.kind == "M"]:
            dates = X.pop(name)
            X[f"{name} seconds"] = (dates - pd.Timestamp(0)).dt.total_seconds()
            for part in "month", "weekday", "hour":
                X[f"{name} {part}"] = getattr(dates.dt, part)
        return X

    X, options = converted(case.X), {"thread_count": threads, "verbose": 0, "train_dir": scratch}
    categorical = [name for name in X if X[name].dtype.kind == "O" and name not in case.free_text]
    if case.free_text:  # Its default of 1,000 rounds takes over ten minutes.
        options |= {"text_features": case.free_text, "iterations": 150, "learning_rate": 0.15}
    model = getattr(catboost, f"CatBoost{case.kind}")(cat_features=categorical, **options)
    model.fit(X, case.y)
    return lambda: case.predict(model, converted(case.new_X))


def _skrub(case: Case, threads: int, scratch: str) -> Predict:
    import skrub

    with threadpool_limits(threads):
        model = skrub.tabular_pipeline(case.kind.lower()).fit(case.X, case.y)
    return lambda: case.predict(model, case.new_X)


def _hornbeam(family: str) -> Callable[[Case, int, str], Predict]:
    def fit(case: Case, threads: int, scratch: str) -> Predict:
        model = getattr(hb, family + case.kind)(n_jobs=threads)
        model.fit(case.X, case.y, **case.relations)
        return lambda: case.predict(model, case.new_X)

    return fit


PEERS = {"AutoGluon": _autogluon, "CatBoost": _catboost, "skrub": _skrub}
OURS = {family: _hornbeam(family) for family in ("GradientBoosting", "Auto")}


def _measure(fit: Callable[[Case, int, str], Predict], case: Case, threads: int) -> list[float]:
    """The loss, and the seconds of the fit."""
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        predict = fit(case, threads, scratch)
        seconds, predicted = time.perf_counter() - started, predict()
    if case.task == "regression":
        return [root_mean_squared_error(case.new_y, predicted), seconds]
    return [log_loss(case.new_y, predicted, labels=np.unique(case.y)), seconds]


def table(folder: Path, only: str, threads: int, seed: int) -> Iterator[list[str]]:
    folder, models, rows = folder / "business", PEERS | OURS, []
    losses, fits = (f"{name} loss" for name in models), (f"{name} fit" for name in OURS)
    yield ["Table", "Split", "Best peer's loss", "AutoGluon's fit, s", *losses, *fits]
    for entry in json.loads((folder / "index.json").read_text("utf-8")):
        if only not in entry["name"]:
            continue
        case = _read(folder, entry, seed)
        _measure(
            OURS["GradientBoosting"], case, threads
        )  # So that no kernel is loaded while timed.
        results = {name: _measure(fit, case, threads) for name, fit in models.items()}
        best, seconds = min(results[name][0] for name in PEERS), results["AutoGluon"][1]
        ratios = [loss / best for loss, _ in results.values()]
        rows.append(ratios + [results[name][1] / seconds for name in OURS])
        facts = entry["name"], entry["split"], f"{best:.5g}", f"{seconds:.0f}"
        yield [*facts, *(f"{ratio:.3f}" for ratio in rows[-1])]
    if rows:
        means = np.exp(np.log(rows).mean(axis=0))
        yield ["Geometric mean", "", "", "", *(f"**{mean:.3f}**" for mean in means)]
