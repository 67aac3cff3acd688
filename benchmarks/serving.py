"""Time to predict and to explain, against other libraries."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks.cases import Case, dense_table, noisy_target
from benchmarks.libraries import HORNBEAM, PEERS

_TRAINING_ROWS, _BATCH_ROWS, _COLUMNS = 20_000, 50_000, 28
_BACKGROUND_ROWS = 100
_SHAPES = ((100, 4), (100, 6), (100, 10), (1000, 4), (1000, 6), (1000, 10))
_PEERS = {peer.name: peer for peer in PEERS}
Calls = dict[str, Callable[[], Any]]


def _best_seconds(calls: Calls, times: int = 1) -> dict[str, float]:
    """The best of four interleaved calls, since the first may set the model up for prediction."""
    best = {}
    for turn in range(4):
        for name, call in calls.items():
            if turn == 0 or best[name] < 1:
                time.sleep(0.02)  # The previous library's threads may still be spinning.
                started = time.perf_counter()
                for _ in range(times):
                    call()
                best[name] = min((time.perf_counter() - started) / times, best.get(name, np.inf))
    return best


def _row(job: str, calls: Calls, times: int = 1) -> list[str]:
    seconds = _best_seconds(calls, times)
    ours, peer = seconds.pop(HORNBEAM.name), min(seconds, key=seconds.__getitem__)
    unit, scale = ("µs", 1e6) if times > 1 else ("ms", 1e3)
    return [
        job,
        f"{ours * scale:,.1f} {unit}",
        peer,
        f"{seconds[peer] * scale:,.1f} {unit}",
        f"{seconds[peer] / ours:.1f}×",
    ]


def _tables(seed: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(seed)
    X, signal = dense_table(_TRAINING_ROWS + _BATCH_ROWS, _COLUMNS, rng)
    return (
        X[:_TRAINING_ROWS],
        noisy_target(signal, "regression", rng)[:_TRAINING_ROWS],
        X[_TRAINING_ROWS:],
    )


def _fitted(name: str, trees: int, depth: int, threads: int, X: Any, y: Any) -> Any:
    return (
        _PEERS.get(name, HORNBEAM).make(Case("", "regression", depth, trees), threads, X).fit(X, y)
    )


def predicting(threads: int, seed: int) -> Iterator[list[str]]:
    import daal4py
    import sklearnex.ensemble

    yield ["Job", "Hornbeam", "Fastest other library", "Its time", "Speed-up"]
    X, y, new = _tables(seed)
    daal4py.daalinit(threads)
    for trees, depth in _SHAPES:
        names = HORNBEAM.name, "XGBoost", "CatBoost", "bonsai"
        models = {name: _fitted(name, trees, depth, threads, X, y) for name in names}
        models["oneDAL"] = daal4py.mb.convert_model(models["XGBoost"])
        for form, table in (("array", new), ("frame", pd.DataFrame(new))):
            calls = {name: partial(model.predict, table) for name, model in models.items()}
            yield _row(f"{trees:,} trees of depth {depth}, {form}", calls)
        if depth == 6:
            calls = {name: partial(model.predict, new[:1]) for name, model in models.items()}
            yield _row(f"{trees:,} trees of depth {depth}, one row", calls, 500)
    for kind, target in (
        ("RandomForestClassifier", y > np.median(y)),
        ("RandomForestRegressor", y),
    ):
        libraries = {HORNBEAM.name: hb, "intelex": sklearnex.ensemble}
        forests = {
            name: getattr(library, kind)(n_jobs=threads).fit(X, target)
            for name, library in libraries.items()
        }
        yield _row(
            f"{kind} of 100, array",
            {name: partial(forest.predict, new) for name, forest in forests.items()},
        )


def _quietly(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(X: Any) -> Any:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return function(X)

    return call


def explaining(threads: int, seed: int) -> Iterator[list[str]]:
    import shap
    import woodelf
    import xgboost

    yield ["Job, on XGBoost's model", "Hornbeam", "Other library", "Its time", "Speed-up"]
    X, y, new = _tables(seed)
    X, new = (pd.DataFrame(table).add_prefix("c") for table in (X, new))
    for depth in (4, 6, 8):
        source = _fitted("XGBoost", 100, depth, threads, X, y)
        ours, booster = hb.from_model(source).set_params(n_jobs=threads), source.get_booster()
        for job, rows, option in (
            ("SHAP", 5000, "pred_contribs"),
            ("Interactions", 1000, "pred_interactions"),
        ):
            calls = {
                HORNBEAM.name: partial(ours.explain, new[:rows], interactions=job != "SHAP"),
                "XGBoost": partial(booster.predict, xgboost.DMatrix(new[:rows]), **{option: True}),
            }
            yield _row(f"{job}, depth {depth}, {rows:,} rows", calls)
        theirs = _quietly(woodelf.WoodelfExplainer(source).shap_values)
        calls = {
            HORNBEAM.name: partial(ours.explain, new),
            "Woodelf": partial(theirs, new),
        }
        yield _row(f"SHAP, depth {depth}, {len(new):,} rows", calls)
        others, rows = X[:_BACKGROUND_ROWS], new[:5000]
        calls = {
            HORNBEAM.name: partial(ours.explain, rows, background=others),
            "Woodelf": partial(
                _quietly(woodelf.WoodelfExplainer(source, others).shap_values), rows
            ),
            "shap": partial(_quietly(shap.TreeExplainer(source, others).shap_values), rows),
        }
        yield _row(f"SHAP against {len(others)} rows, depth {depth}, {len(rows):,} rows", calls)
