"""Models to export, and each format's real runtime, fed as the manual tells a user to feed it."""

import io
import runpy
import sqlite3
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import duckdb
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.core.keys import floats_of_keys
from tests import postgres
from tests.c_programs import CProgram
from tests.helpers import mixed_table
from tests.programs import require_program

DIALECTS = ["duckdb", "sqlite", "postgres"]
SQL = [*DIALECTS, *(f"{dialect} arrays" for dialect in DIALECTS)]
OWN_COLUMNS = ["onnx", *SQL]
FLOAT64 = [*OWN_COLUMNS, "lightgbm"]
RUNTIMES = [*FLOAT64, "xgboost"]
ODD_SETTINGS = {
    "duckdb": "SET default_collation = 'nocase'; SET TimeZone = 'Asia/Kathmandu'; "
    "SET Calendar = 'hebrew'; SET integer_division = true; SET ieee_floating_point_ops = false;",
    "sqlite": "PRAGMA trusted_schema = off; PRAGMA case_sensitive_like = on;",
    "postgres": "SET extra_float_digits = -15; SET DateStyle = 'German, DMY'; "
    "SET TimeZone = 'Asia/Kathmandu'; SET standard_conforming_strings = off; "
    "SET backslash_quote = off; SET escape_string_warning = off; SET array_nulls = off; "
    "SET transform_null_equals = on; SET bytea_output = 'escape'; SET quote_all_identifiers = on;",
}
"""Every query runs under these, none of which may change its results."""
_FOLDER = TemporaryDirectory()


def is_text(column):
    return column.dtype.kind == "O"


def run_onnx(path, X, estimator):
    onnx.checker.check_model(str(path), full_check=True)
    feeds = {}
    for name, column in X.items():
        if is_text(column):
            feeds[name] = column.fillna("?").to_numpy(object)
        elif column.dtype.kind == "M":
            unit = estimator.model_.schema.kinds[X.columns.get_loc(name)].unit
            feeds[name] = column.to_numpy(f"M8[{unit}]").view(np.int64)
        elif column.dtype == "Int64":
            feeds[name] = column.to_numpy(np.int64, na_value=-(2**63))
        else:
            feeds[name] = column.to_numpy(np.float64)
    results = onnxruntime.InferenceSession(path).run(None, feeds)
    if hasattr(estimator, "classes_"):
        return np.column_stack(results[1::2]), results[::2]
    return results[0], []


def split_result(result, estimator):
    if hasattr(estimator, "classes_"):
        labels = result.filter(regex="^prediction")
        return result.filter(regex="^probability").to_numpy(), [labels[at] for at in labels]
    return result.to_numpy(), []


def run_psql(script):
    require_program(postgres.programs_folder(), "PostgreSQL's server")
    return postgres.run_psql(script)


def select(dialect, query, setup="", data=None):
    """The query's result, after the statements of `setup`. A frame becomes the table `data`."""
    if dialect == "postgres":
        if data is not None:  # COPY may fill an earlier page with a later row.
            rows = postgres.create_table("rows", data.assign(place=range(len(data))))
            setup = f"{rows} CREATE TEMP VIEW data AS SELECT * FROM rows ORDER BY place; {setup}"
        found = run_psql(
            f"BEGIN; SET client_min_messages = error; {setup}\n{ODD_SETTINGS[dialect]}\n"
            f"CREATE TABLE result AS {query}; RESET ALL; SELECT * FROM result"
        )
        return pd.read_csv(
            io.StringIO(found), true_values=["t"], false_values=["f"], skip_blank_lines=False
        )
    if dialect == "duckdb":
        with duckdb.connect() as database:
            if data is not None:
                database.register("data", data)
            return database.execute(f"{ODD_SETTINGS[dialect]} {setup}").execute(query).df()
    with closing(sqlite3.connect(":memory:")) as database:
        if data is not None:
            dates = [name for name in data if data[name].dtype.kind == "M"]
            texts = {name: data[name].map(pd.Timestamp.isoformat, "ignore") for name in dates}
            data.assign(**texts).to_sql("data", database, index=False)
        database.executescript(f"{ODD_SETTINGS[dialect]} {setup}")
        return pd.read_sql(query, database)


def run_sql(dialect, path, X, estimator):
    return split_result(select(dialect, path.read_text("utf-8"), data=X), estimator)


def run_lightgbm(path, X, estimator):
    X = X.astype({name: "category" for name in X if is_text(X[name])})
    return lightgbm.Booster(model_file=path).predict(X), []


def run_xgboost(path, X, estimator, base_margin=None):
    X = X.copy()
    for at, kind in estimator.model_.schema.kinds.items():
        known = X.iloc[:, at].where(X.iloc[:, at].isin(kind.levels))
        # In another order than the model's, for XGBoost to put right.
        X[X.columns[at]] = pd.Categorical(known, kind.levels[::-1])
    booster = xgboost.Booster(model_file=path)
    X.columns = booster.feature_names or range(X.shape[1])
    matrix = xgboost.DMatrix(X, enable_categorical=True, base_margin=base_margin)
    return booster.predict(matrix, validate_features=bool(booster.feature_names)), []


def run_python(path, X, estimator):
    module, rows = runpy.run_path(str(path)), X.to_dict("records")
    if not hasattr(estimator, "classes_"):
        return np.array(module["predict"](rows)), []
    return np.array(module["predict_proba"](rows)), [np.array(module["predict"](rows))]


def run_c(path, X, estimator):
    program = CProgram(path)
    numbers = np.array([program.predict(row)[1] for row in X.to_dict("records")])
    return numbers, []


RUN = {
    "c": ("model.c", run_c),
    "python": ("model.py", run_python),
    "onnx": ("model.onnx", run_onnx),
    **{runtime: ("model.sql", partial(run_sql, runtime.split()[0])) for runtime in SQL},
    "lightgbm": ("model.txt", run_lightgbm),
    "xgboost": ("model.json", run_xgboost),
}


def as_list(items):
    return items if isinstance(items, list) else [items]


def options_for(runtime):
    if runtime not in SQL:
        return {}
    return dict(zip(("dialect", "layout"), runtime.split(), strict=False))


def export(estimator, runtime, folder=None, **options):
    path = Path(folder or mkdtemp(dir=_FOLDER.name)) / RUN[runtime][0]
    estimator.export(path, **options_for(runtime) | options)
    return path


def assert_agrees(estimator, X, runtime):
    numbers, labels = RUN[runtime][1](export(estimator, runtime), X, estimator)
    numbers = numbers.reshape(len(X), -1)
    expected = getattr(estimator, "predict_proba", estimator.predict)(X)
    expected = np.column_stack(as_list(expected))
    if numbers.shape[1] == 1 and hasattr(estimator, "classes_"):
        expected = expected[:, -1:]
    tolerance = (1e-5 if runtime == "xgboost" else 1e-12) * np.abs(expected).max()
    assert_allclose(numbers, expected, rtol=0, atol=tolerance)
    if labels:
        assert_array_equal(np.column_stack(labels), estimator.predict(X).reshape(len(X), -1))


def assert_refused(estimator, runtime, cause, **options):
    """Returns the message."""
    with TemporaryDirectory() as folder:
        with pytest.raises(ValueError, match=cause) as refusal:
            export(estimator, runtime, folder, **options)
        assert not list(Path(folder).iterdir())
    return str(refusal.value)


def orders(seed):
    X, y = mixed_table(700, seed)
    return X.drop(columns="when").assign(size=X["size"].astype(np.float32).astype(float)), y


def grades(y):
    return np.array(["low", "it's fair", "high"])[np.digitize(y, [1.5, 3])]


ESTIMATORS = {
    "booster": (hb.GradientBoostingRegressor(n_estimators=10), lambda y: y),
    "logit": (hb.GradientBoostingClassifier(n_estimators=10), lambda y: y > 2),
    "half-logit": (
        hb.GradientBoostingClassifier(n_estimators=10, loss="exponential"),
        lambda y: np.where(y > 2, 7, -3),
    ),
    "softmax": (hb.GradientBoostingClassifier(n_estimators=5), grades),
    "no splits": (hb.GradientBoostingRegressor(n_estimators=2), lambda y: y * 0 + 3),
    "tree": (hb.DecisionTreeClassifier(), grades),
    "one class": (hb.DecisionTreeClassifier(), lambda y: y > -99),
    "forest": (hb.RandomForestRegressor(n_estimators=4), lambda y: y),
    "two targets": (hb.ExtraTreesRegressor(n_estimators=3), lambda y: np.column_stack([y, y**2])),
    "two labels": (
        hb.RandomForestClassifier(n_estimators=3),
        lambda y: np.column_stack([np.digitize(y, [1, 3]), y > 2]),
    ),
    "votes": (hb.RandomForestClassifier(n_estimators=4, voting="hard"), grades),
    "samme": (hb.AdaBoostClassifier(n_estimators=10), grades),
    "samme of two": (hb.AdaBoostClassifier(n_estimators=10), lambda y: (y > 2) * 1.0),
}


@cache
def fitted(name):
    (estimator, target), (X, y) = ESTIMATORS[name], orders(0)
    return estimator.fit(X, target(y))


def around_thresholds(tree, dtype):
    nodes = tree.model_.nodes
    at = floats_of_keys(nodes["threshold"][nodes["feature"] >= 0])
    at = at[np.isfinite(at)].astype(dtype)
    return np.concatenate([at, np.nextafter(at, dtype(-np.inf)), np.nextafter(at, dtype(np.inf))])


def instants(seed, first, last, unit):
    ends = np.array([first, last], f"M8[{unit}]").view(np.int64)
    values = np.random.default_rng(seed).integers(*ends, 400).view(f"M8[{unit}]")
    edges = ["2000-02-29", "1900-03-01", "1969-12-31T23:59:59.999999", "2024-12-31", "NaT"]
    return pd.DataFrame({"when": np.append(values, np.array(edges, values.dtype))})


LEARNING = {"n_estimators": 6, "max_depth": 4, "category_statistics": True}


@cache
def of_many_categories(n_categories):
    odd = ["it's", 'a "b"', "'); --", "back\\", "{0} %s ?", "größe €", "🌳", "two\nlines", "[a,b]"]
    categories = np.array([*odd, *(f"level {at}" for at in range(n_categories - len(odd)))], object)
    codes = np.append(np.arange(n_categories), np.random.default_rng(0).integers(0, 300, 3000))
    X = pd.DataFrame({"key": categories[codes]})
    new = pd.DataFrame({"key": [*categories[:300], *categories[-50:], "unseen", "LEVEL 1", None]})
    return hb.GradientBoostingRegressor(**LEARNING).fit(X, codes % 7), new
