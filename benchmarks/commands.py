"""Time of whole commands, against the shortest script that does the same with another library."""

from __future__ import annotations

import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import polars as pl

import hornbeam as hb
from benchmarks.forms import Shape, sample
from benchmarks.libraries import HORNBEAM
from benchmarks.start import write_bytecode
from benchmarks.timed_calls import Learner, TimedCall

_FITTED_ROWS = 5_000
_START = """\
import sys, catboost, polars as pl
table, saved, output = sys.argv[1:]
X = pl.read_csv(table)
y = X.drop_in_place("y")
"""
_LOAD = "model = catboost.CatBoostRegressor().load_model(saved)\n"
_SCRIPTS = {
    ("fit", "Polars + LightGBM"): _START.replace("catboost", "lightgbm")
    + "X = X.cast({{pl.String: pl.Categorical}}).to_pandas()\n"
    + "lightgbm.LGBMRegressor(**{parameters}).fit(X, y).booster_.save_model(saved)",
    ("predict", "Polars + CatBoost"): _START
    + _LOAD
    + "pl.DataFrame(model.predict(X)).write_csv(output)",
    ("explain", "Polars + CatBoost"): _START
    + _LOAD
    + "pool = catboost.Pool(X, cat_features=model.get_cat_feature_indices())\n"
    + 'pl.DataFrame(model.get_feature_importance(pool, "ShapValues")).write_csv(output)',
}
_SETTINGS = ("n_estimators", "learning_rate", "max_depth", "l2_regularization", "min_samples_leaf")


@cache
def _folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


@cache
def _file(shape: Shape, seed: int) -> Path:
    data, path = sample(shape, shape.n_rows, seed), Path(_folder().name) / f"{shape.name}.csv"
    data.X.with_columns(y=data.target("regression").round(3)).write_csv(path)
    return path


def running(
    command: str, learner: Learner, shape: Shape, library: str, threads: int, seed: int
) -> TimedCall:
    """Processes use every core, whatever `threads` is."""
    write_bytecode()
    table, peer = _file(shape, seed), library.rpartition(" ")[2]
    saved, output = table.with_name(f"{peer}.model"), table.with_name("output.csv")
    known = pl.read_csv(table, n_rows=_FITTED_ROWS).cast({pl.String: pl.Categorical}).to_pandas()
    y = known.pop("y")
    model = learner.make("LightGBM quantized" if peer == "LightGBM" else peer, threads, known)
    if command != "fit":
        model.fit(known, y)
        (model.save if library == HORNBEAM.name else model.save_model)(str(saved))
    parameters = model.get_params()
    if library != HORNBEAM.name:
        script = _SCRIPTS[command, library].format(parameters=parameters)
        arguments = ["-c", script, table, saved, output]
    elif command == "fit":
        arguments = ["-m", "hornbeam", "fit", table, "--target", "y", "-o", saved, "--no-score"]
        arguments += ["--model", "boosting"]
        arguments += [f"--set={name}={parameters[name]}" for name in _SETTINGS]
    else:
        arguments = ["-m", "hornbeam", command, saved, table, "-o", output]
    return TimedCall(
        partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    )


def reading(form: str, shape: Shape, library: str, threads: int, seed: int) -> TimedCall:
    """`form` is "csv" or "parquet"."""
    path = _file(shape, seed)
    if form == "parquet":
        pl.read_csv(path).write_parquet(path := path.with_suffix(".parquet"))
    if library == HORNBEAM.name:
        return TimedCall(partial(hb.read_table, path))
    return TimedCall(partial(getattr({"pandas": pd, "Polars": pl}[library], f"read_{form}"), path))
