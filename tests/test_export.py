"""Every format is run in its real runtime, fed as the manual tells a user to feed it."""

import io
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache

import duckdb
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from scipy.special import expit

import hornbeam as hb
from hornbeam.core.keys import floats_of_keys
from hornbeam.core.learned import TERM, Linear
from hornbeam.core.routing import LEVEL_LIST, LEVEL_SET
from hornbeam.core.schema import Codes, Hashes
from hornbeam.formats.exporters import export_model
from tests import learned_models
from tests.helpers import IS_OLD_XGBOOST, mixed_table, numeric_table
from tests.postgres import run_psql

OWN_COLUMNS = ["onnx", "duckdb", "sqlite"]
SQL = ["duckdb", "sqlite", "postgres"]
FLOAT64 = [*OWN_COLUMNS, "lightgbm"]
RUNTIMES = [*FLOAT64, "xgboost"]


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


def run_duckdb(path, X, estimator):
    with duckdb.connect() as database:
        database.register("data", X)
        return split_result(database.execute(path.read_text("utf-8")).df(), estimator)


def run_sqlite(path, X, estimator):
    dates = [name for name in X if X[name].dtype.kind == "M"]
    X = X.assign(**{name: X[name].map(pd.Timestamp.isoformat, "ignore") for name in dates})
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("data", database, index=False)
        return split_result(pd.read_sql(path.read_text("utf-8"), database), estimator)


def run_postgres(path, X, estimator):
    types = {"O": "text", "M": "timestamp", "f": "float8", "b": "boolean", "i": "bigint"}
    columns = ", ".join(f'"{name}" {types[X[name].dtype.kind]}' for name in X)
    script = (
        f"SET jit = off; CREATE TEMP TABLE data ({columns});\n"
        f"COPY data FROM STDIN (FORMAT csv, NULL 'gap');\n"
        f"{X.to_csv(header=False, index=False, na_rep='gap')}\\.\n{path.read_text('utf-8')}"
    )
    result = pd.read_csv(io.StringIO(run_psql(script)), true_values=["t"], false_values=["f"])
    return split_result(result, estimator)


def run_lightgbm(path, X, estimator):
    X = X.astype({name: "category" for name in X if is_text(X[name])})
    return lightgbm.Booster(model_file=path).predict(X), []


def run_xgboost(path, X, estimator):
    X = X.copy()
    for at, kind in estimator.model_.schema.kinds.items():
        known = X.iloc[:, at].where(X.iloc[:, at].isin(kind.levels))
        # In another order than the model's, for XGBoost to put right.
        X[X.columns[at]] = pd.Categorical(known, kind.levels[::-1])
    booster = xgboost.Booster(model_file=path)
    X.columns = booster.feature_names or range(X.shape[1])
    matrix = xgboost.DMatrix(X, enable_categorical=True)
    return booster.predict(matrix, validate_features=bool(booster.feature_names)), []


RUN = {
    "onnx": ("model.onnx", run_onnx),
    "duckdb": ("model.sql", run_duckdb),
    "sqlite": ("model.sql", run_sqlite),
    "postgres": ("model.sql", run_postgres),
    "lightgbm": ("model.txt", run_lightgbm),
    "xgboost": ("model.json", run_xgboost),
}


def as_list(items):
    return items if isinstance(items, list) else [items]


@pytest.fixture
def export(tmp_path):
    def export_for(estimator, runtime, **options):
        path = tmp_path / RUN[runtime][0]
        estimator.export(path, **options | ({"dialect": runtime} if runtime in SQL[1:] else {}))
        return path

    return export_for


@pytest.fixture
def assert_agrees(export):
    def check(estimator, X, runtime):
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

    return check


@pytest.fixture
def assert_refused(export, tmp_path):
    def check(estimator, runtime, cause, **options):
        with pytest.raises(ValueError, match=cause):
            export(estimator, runtime, **options)
        assert not list(tmp_path.iterdir())

    return check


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
    "two amounts": (hb.ExtraTreesRegressor(n_estimators=3), lambda y: np.column_stack([y, y**2])),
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


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_agrees_on_gaps_and_unseen_categories(assert_agrees, name, runtime):
    X = orders(1)[0]
    X.loc[::9, "city"] = "Atlantis"
    assert_agrees(fitted(name), X, runtime)


def test_the_estimators_above_have_both_forms_of_category_split():
    forms = np.concatenate([fitted(name).model_.nodes["form"] for name in ESTIMATORS])
    assert {LEVEL_SET, LEVEL_LIST} <= set(forms.tolist())


def around_thresholds(tree, dtype):
    nodes = tree.model_.nodes
    at = floats_of_keys(nodes["threshold"][nodes["feature"] >= 0])
    at = at[np.isfinite(at)].astype(dtype)
    return np.concatenate([at, np.nextafter(at, dtype(-np.inf)), np.nextafter(at, dtype(np.inf))])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_threshold_and_its_neighbours_go_where_hornbeam_sends_them(assert_agrees, runtime):
    rng = np.random.default_rng(0)
    reach = 300 if runtime in OWN_COLUMNS else 30
    x = np.append(rng.normal(size=300) * 10 ** rng.uniform(-reach, reach, 300), np.nan)
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"x": x}), rng.permutation(len(x)))
    probes = around_thresholds(tree, np.float32 if runtime == "xgboost" else np.float64)
    extremes = [np.nan] if runtime == "xgboost" else [np.nan, np.inf, -np.inf]
    assert_agrees(tree, pd.DataFrame({"x": np.append(probes, extremes)}), runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("present", [0.0, "here"])
def test_a_split_on_being_missing_survives(assert_agrees, runtime, present):
    X = pd.DataFrame({"x": [present, None] * 5})
    assert_agrees(hb.DecisionTreeRegressor().fit(X, [1, 2] * 5), X, runtime)


def test_duckdb_takes_nan_for_missing_as_it_does_null(export):
    tree = hb.DecisionTreeRegressor().fit([[0], [1], [np.nan]], [0, 9, 0])
    with duckdb.connect() as database:
        database.execute("CREATE TABLE data AS SELECT unnest(['nan'::DOUBLE, NULL, 1]) AS x0")
        rows = database.execute(export(tree, "duckdb").read_text()).fetchall()
    assert rows == [(0,), (0,), (9,)]


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("runtime", ["duckdb", "sqlite", "lightgbm"])
def test_numbers_and_booleans_can_be_categories(export, runtime, dtype):
    X = pd.DataFrame({"x": np.array([0, 10, 7, 2] * 3).astype(dtype)})
    tree = hb.DecisionTreeRegressor(categorical_features=["x"]).fit(X, [5, 1, 3, 2] * 3)
    given = X.astype("category") if runtime == "lightgbm" else X
    assert_allclose(RUN[runtime][1](export(tree, runtime), given, tree)[0].ravel(), tree.predict(X))


def select_from(source, query, dialect, setup=""):
    """The query's first column, on a table that `source` defines."""
    if dialect == "postgres":
        script = f"BEGIN; {setup} CREATE {source}; {query}"
        return [float(cell) for cell in run_psql(script).split()[1:]]
    with closing({"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")) as database:
        for statement in f"{setup} CREATE {source}".split(";"):
            database.execute(statement)
        return [row[0] for row in database.execute(query).fetchall()]


SQL_SETUP = {
    "duckdb": "SET default_collation = 'nocase';",
    "sqlite": "",
    "postgres": "SET standard_conforming_strings = off; CREATE COLLATION nocase "
    "(provider = icu, locale = 'und-u-ks-level2', deterministic = false);",
}


@pytest.mark.parametrize("dialect", SQL)
@pytest.mark.parametrize("n_others", [0, 70])
@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        ("text COLLATE nocase", ["a", "A", "b\\", "1.50"]),
        ("decimal(9, 3)", [1.5, 2.25, 10.0, 100.1]),
        ("double precision", [1e16, 1e-5, 0.1, -0.0, -3.0, 1 / 3, 0.1 + 0.2, 2e-7 / 3]),
        ("float4", np.float32([0.1, 0.2, 1e6])),
    ],
)
def test_sql_knows_a_category_whatever_its_type_and_collation(
    export, dialect, n_others, sql_type, values
):
    values = np.array(values)
    X = pd.DataFrame({"x": np.append(values, np.arange(500, 500 + n_others).astype(values.dtype))})
    tree = hb.DecisionTreeRegressor(categorical_features=["x"]).fit(X, np.arange(len(X)))
    rows = ", ".join(f"('{value}')" for value in values.tolist())
    rows = rows.replace("'b\\'", "E'b\\\\'") if dialect == "postgres" else rows
    table = f"TABLE data (x {sql_type}); INSERT INTO data VALUES {rows}"
    found = select_from(table, export(tree, dialect).read_text(), dialect, SQL_SETUP[dialect])
    assert found == list(range(len(values)))


@pytest.mark.parametrize("dialect", SQL)
def test_sql_reads_a_view_of_constants(export, dialect):
    X = pd.DataFrame({"size": [0, 9, 9, 9], "town": list("aabb"), "is_new": [1, 1, 0, 1]})
    query = export(hb.DecisionTreeRegressor().fit(X, [0, 10, 20, 21]), dialect).read_text()
    view = "VIEW data AS SELECT 5.5 AS size, 'b' AS town, true AS is_new"
    assert select_from(view, query, dialect) == [21]


@pytest.mark.parametrize("low", [0, 2**60])
def test_sqlite_takes_the_text_of_an_imported_csv_file(export, low):
    X = pd.DataFrame({"x": pd.array([low, low + 1, None], "Int64")})
    query = export(hb.DecisionTreeRegressor().fit(X, [0, 1, 2]), "sqlite").read_text()
    table = f"TABLE data (x text); INSERT INTO data VALUES ('{low}'), ('{low + 1}'), ('')"
    assert select_from(table, query, "sqlite") == [0, 1, 2]


@pytest.mark.parametrize("name", ["booster", "softmax", "forest", "two labels", "no splits"])
def test_onnxs_reference_evaluator_agrees(assert_agrees, monkeypatch, name):
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda path: ReferenceEvaluator(str(path)))
    assert_agrees(fitted(name), orders(1)[0][:50], "onnx")


def test_onnx_takes_one_matrix_where_fit_did(export):
    X, y = numeric_table(300)
    booster = hb.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    (found,) = onnxruntime.InferenceSession(export(booster, "onnx")).run(["prediction"], {"X": X})
    assert_allclose(found, booster.predict(X), atol=1e-12)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_names_categories_and_labels_stay_text(assert_agrees, runtime):
    texts = ["it's", 'a "b"', "'); --", "back\\", "{0} %s ?", "größe €", "two\nlines", "prediction"]
    if runtime == "xgboost" and IS_OLD_XGBOOST:
        texts.remove("größe €")
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(texts, 200) for name in [*texts, "age [years]"]})
    tree = hb.DecisionTreeClassifier().fit(X, rng.choice(texts, 200))
    assert_agrees(tree, X, runtime)


def instants(seed, first, last, unit):
    ends = np.array([first, last], f"M8[{unit}]").view(np.int64)
    values = np.random.default_rng(seed).integers(*ends, 400).view(f"M8[{unit}]")
    edges = ["2000-02-29", "1900-03-01", "1969-12-31T23:59:59.999999", "2024-12-31", "NaT"]
    return pd.DataFrame({"when": np.append(values, np.array(edges, values.dtype))})


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
@pytest.mark.parametrize(
    ("span", "zone"), [(("1890", "2110", "ns"), None), (("1500", "2500", "us"), "UTC")]
)
def test_dates_and_their_calendar_parts_agree(assert_agrees, runtime, span, zone):
    X, new = (
        instants(seed, *span).apply(lambda when: when.dt.tz_localize(zone)) for seed in (0, 1)
    )
    y = np.random.default_rng(2).normal(size=len(X))
    forest = hb.ExtraTreesRegressor(n_estimators=3).fit(X, y)
    assert set(forest.model_.nodes["feature"].tolist()) == set(range(-1, 6))
    assert_agrees(forest, pd.concat([X, new]), runtime)


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
@pytest.mark.parametrize("dtype", ["Int64", "M8[ns]"])
def test_neighbouring_integers_and_nanoseconds_stay_apart(assert_agrees, runtime, dtype):
    X = pd.DataFrame({"x": pd.Series(2**60 + np.arange(41)).astype(dtype)})
    X.loc[40, "x"] = None
    assert_agrees(hb.DecisionTreeRegressor().fit(X, np.arange(41) % 7), X, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_thousand_trees_run(assert_agrees, runtime):
    X, y = numeric_table(200)
    X = pd.DataFrame(X.astype(np.float32)).add_prefix("x")
    booster = hb.GradientBoostingRegressor(n_estimators=1100, max_depth=1).fit(X, y)
    assert_agrees(booster, X, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_tree_deeper_than_any_engine_nests_runs(assert_agrees, runtime):
    X = pd.DataFrame({"x": np.arange(1200.0)})
    tree = hb.DecisionTreeRegressor().fit(X, np.arange(1200) % 2)
    assert tree.get_depth() > 1000
    assert_agrees(tree, X, runtime)


@pytest.mark.parametrize(("link", "function"), [("log", np.exp), ("logistic", expit)])
def test_an_imported_regressors_link_is_applied(tmp_path, link, function):
    booster, X = fitted("booster"), orders(1)[0]
    for runtime in RUNTIMES:
        name, run = RUN[runtime]
        options = {"dialect": runtime} if name.endswith("sql") else {}
        export_model(replace(booster.model_, link=link), None, tmp_path / name, **options)
        found = run(tmp_path / name, X, booster)[0].ravel()
        assert_allclose(found, function(booster.predict(X)), rtol=1e-5)


def test_the_peers_explain_an_export_as_they_would_their_own(export):
    X, y = numeric_table(300)
    X = X.astype(np.float32)
    booster = hb.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    first = lightgbm.Booster(model_file=export(booster, "lightgbm")).predict(X, pred_contrib=True)
    second = xgboost.Booster(model_file=export(booster, "xgboost")).predict(
        xgboost.DMatrix(X), pred_contribs=True
    )
    assert_allclose(first.sum(axis=1), booster.predict(X), atol=1e-12)
    assert_allclose(first, second, atol=1e-4)


def test_sql_reads_the_named_table_and_keeps_the_named_columns(export):
    tree = hb.DecisionTreeRegressor().fit([[0], [1]], [3, 9])
    query = export(tree, "duckdb", table='shop.new "rows"', keep=["order's id"]).read_text()
    with duckdb.connect() as database:
        database.execute(
            'CREATE SCHEMA shop; CREATE TABLE shop."new ""rows""" AS SELECT 1 x0, 42 "order\'s id"'
        )
        result = database.execute(query).df()
    assert result.to_dict("records") == [{"order's id": 42, "prediction": 9}]


def test_sqlite_reports_a_column_that_the_table_lacks(export):
    tree = hb.DecisionTreeRegressor().fit([[0], [1]], [3, 9])
    with pytest.raises(Exception, match="no such column"):
        run_sqlite(export(tree, "sqlite"), pd.DataFrame({"other": [1]}), tree)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_medians_and_offsets_are_refused(assert_refused, runtime):
    X, y = numeric_table(100)
    assert_refused(hb.AdaBoostRegressor(n_estimators=2).fit(X, y), runtime, "median")
    assert_refused(
        hb.GradientBoostingRegressor(n_estimators=2).fit(X, y, offset=y / 2), runtime, "offset"
    )


HOURS = pd.date_range("2024-01-01", periods=60, freq="h")


@pytest.mark.parametrize(
    ("runtimes", "column", "cause"),
    [
        (["xgboost"], 1.7e9 + np.arange(60), "'x' is split at .* collapse"),
        (["xgboost", "lightgbm"], 2**60 + np.arange(60), r"'x' .* beyond 2\^53"),
        (["onnx", "sqlite"], 2**63 + np.arange(60, dtype=np.uint64), r"'x' .* beyond 2\^63"),
        (["xgboost", "lightgbm"], HOURS, "'x' holds dates"),
        (OWN_COLUMNS, (HOURS + (HOURS - HOURS[0]) * 7).tz_localize("Asia/Tokyo"), "Asia/Tokyo"),
        (["lightgbm"], 1e-40 * np.arange(60), "'x' .* reads every value as zero"),
        (["duckdb"], ["a\0", "b", "c"] * 20, "NUL"),
    ],
)
def test_a_column_that_a_format_cannot_hold_is_refused(assert_refused, runtimes, column, cause):
    X, y = pd.DataFrame({"x": column}), np.arange(60) % 3
    for estimator in (hb.DecisionTreeRegressor(), hb.GradientBoostingRegressor(n_estimators=3)):
        for runtime in runtimes:
            assert_refused(estimator.fit(X, y), runtime, cause)


def test_midpoints_that_nearly_coincide_in_different_trees_do_not_stop_xgboost(assert_agrees):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 40, (300, 2)) / 10, columns=["a", "b"])
    forest = hb.RandomForestRegressor(n_estimators=5, max_bins=None).fit(X, rng.normal(size=300))
    assert_agrees(forest, X.astype(np.float32), "xgboost")


@pytest.mark.parametrize("kind", [Codes, Hashes])
def test_imported_categories_without_names_are_refused(tmp_path, kind):
    model = hb.DecisionTreeRegressor().fit(pd.DataFrame({"x": ["1", "2"]}), [0, 1]).model_
    model = replace(model, schema=replace(model.schema, kinds={0: kind(("1", "2"))}))
    with pytest.raises(ValueError, match=f"'x' .* only as {kind.__name__.lower()}"):
        export_model(model, None, tmp_path / "model.sql")


def test_xgboost_refuses_leaves_beyond_float32(assert_refused):
    assert_refused(hb.DecisionTreeRegressor().fit([[0], [1]], [0, 1e60]), "xgboost", "1e\\+60")


def test_sql_refuses_names_that_the_engine_would_confuse(assert_refused):
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"a": [0, 0], "A": [0, 1]}), [0, 1])
    assert_refused(tree, "duckdb", "'a' and 'A'")


def test_a_mistaken_request_is_named(assert_refused, tmp_path):
    booster = fitted("booster")
    assert_refused(booster, "onnx", "no option 'dialect'", dialect="sqlite")
    assert_refused(booster, "onnx", "'pmml' is unknown", format="pmml")
    assert_refused(booster, "duckdb", "'oracle' is unknown", dialect="oracle")
    assert_refused(booster, "duckdb", "name of a result", keep="prediction")
    with pytest.raises(ValueError, match="does not tell the format"):
        booster.export(tmp_path / "model.bin")
    with pytest.raises(ValueError, match="link 'softplus'"):
        export_model(replace(booster.model_, link="softplus"), None, tmp_path / "model.onnx")


@pytest.mark.parametrize(("runtime", "package"), [("onnx", "onnx"), ("duckdb", "sqlglot")])
def test_an_absent_package_names_the_extra(export, monkeypatch, runtime, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"hornbeam\[export\]"):
        export(fitted("booster"), runtime)


WITH_LEARNED = [*OWN_COLUMNS, "postgres"]
LEARNING = {"n_estimators": 6, "max_depth": 4, "category_statistics": True}


@pytest.mark.parametrize("runtime", WITH_LEARNED)
@pytest.mark.parametrize("kind", learned_models.TARGETS)
def test_learned_features_agree_on_gaps_extremes_and_unseen_pairs(assert_agrees, kind, runtime):
    X = learned_models.NEW.copy()
    X.loc[:5, "b"] = [np.inf, -np.inf, 1e300, -1e300, np.nan, 0]
    assert_agrees(learned_models.fitted(kind), X, runtime)


@pytest.mark.parametrize("runtime", WITH_LEARNED)
def test_a_linear_column_is_added_in_order_and_rounded_to_float32(assert_agrees, runtime):
    """Its first two terms cancel, and in any other order the third would lose its last bits."""
    cuts = np.float32([-3.3, -1e-30, 0, 0.1, 1, 7.7])
    X = pd.DataFrame(
        {"a": 1e9, "b": 1e9, "c": np.append(cuts, np.nextafter(cuts, np.float32(9))).astype(float)}
    )
    tree = hb.DecisionTreeRegressor().fit(X, X["c"].rank())
    terms = np.array([(at, -1e10, 1e10, 0, (-1) ** at, 1) for at in range(3)], TERM)
    model = replace(tree.model_, schema=replace(tree.model_.schema, learned=(Linear(terms),)))
    probes = around_thresholds(tree, np.float64)  # Each is half way between two float32s.
    model.nodes["feature"][model.nodes["feature"] == 2] = 3
    tree._adopt(model, True)
    assert_agrees(tree, pd.DataFrame({"a": 1e9, "b": 1e9, "c": probes}), runtime)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_onnx_adds_vectors_for_one_row_or_none(export, n_rows):
    booster, X = learned_models.fitted("three classes"), learned_models.NEW
    found = run_onnx(export(booster, "onnx"), X[:n_rows], booster)[0]
    assert_allclose(found, booster.predict_proba(X)[:n_rows], atol=1e-12, strict=True)


def test_onnx_works_linear_columns_out_from_one_matrix(export):
    X, y = numeric_table(300)
    booster = hb.GradientBoostingRegressor(n_estimators=5, linear_columns=True).fit(X, y)
    session = onnxruntime.InferenceSession(export(booster, "onnx"))
    assert booster.model_.nodes["feature"].max() >= 6
    assert_allclose(session.run(None, {"X": X})[0], booster.predict(X), atol=1e-12)


@cache
def of_many_levels(n_levels):
    odd = ["it's", 'a "b"', "'); --", "back\\", "{0} %s ?", "größe €", "🌳", "two\nlines", "[a,b]"]
    levels = np.array([*odd, *(f"level {at}" for at in range(n_levels - len(odd)))], object)
    codes = np.append(np.arange(n_levels), np.random.default_rng(0).integers(0, 300, 3000))
    X = pd.DataFrame({"key": levels[codes]})
    new = pd.DataFrame({"key": [*levels[:300], *levels[-50:], "unseen", "LEVEL 1", None]})
    return hb.GradientBoostingRegressor(**LEARNING).fit(X, codes % 7), new


@pytest.mark.parametrize("runtime", [*WITH_LEARNED, "lightgbm"])
def test_more_levels_than_a_set_holds_are_looked_up_and_stay_text(assert_agrees, runtime):
    assert_agrees(*of_many_levels(66_000), runtime)


def test_sqlite_in_utf16_says_that_it_cannot_search_such_levels(export):
    booster, X = of_many_levels(300)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA encoding = 'UTF-16'")
        X.to_sql("data", database)
        with pytest.raises(sqlite3.Error, match="needs a database in UTF-8"):
            database.execute(export(booster, "sqlite").read_text("utf-8")).fetchall()


@pytest.mark.parametrize("runtime", WITH_LEARNED)
def test_vector_leaves_are_added_up_over_several_steps(assert_agrees, monkeypatch, runtime):
    monkeypatch.setattr("hornbeam.formats.exporters.sql._TREES_A_STEP", 3)
    monkeypatch.setattr("hornbeam.formats.exporters.onnx._VALUES_A_STEP", 9)
    assert_agrees(learned_models.fitted("three classes"), learned_models.NEW, runtime)


@pytest.mark.parametrize("runtime", ["lightgbm", "xgboost"])
def test_one_categorys_lookups_become_sets_and_vectors_a_tree_each(assert_agrees, runtime):
    (X, y), new = orders(0), orders(1)[0]
    booster = hb.GradientBoostingClassifier(vector_leaves=True, **LEARNING).fit(X, grades(y))
    assert booster.model_.nodes["feature"].max() >= X.shape[1]
    assert booster.model_.width == 3
    assert_agrees(booster, new, runtime)


@pytest.mark.parametrize("runtime", ["lightgbm", "xgboost"])
def test_what_reads_several_columns_is_refused_with_a_remedy_that_works(
    assert_refused, assert_agrees, runtime
):
    X, y = learned_models.X[["shop", "item"]], learned_models.Y
    booster = hb.GradientBoostingRegressor(**LEARNING).fit(X, y)
    assert_refused(booster, runtime, "'shop' .* a pair of categories.*category_statistics=False")
    X = pd.DataFrame(numeric_table(300)[0].astype(np.float32)).add_prefix("x")
    booster = hb.GradientBoostingRegressor().fit(X, X["x0"] - X["x1"])
    assert_refused(booster, runtime, r"a linear column.* with linear_columns=False\.")
    assert_agrees(booster.set_params(linear_columns=False).fit(X, y[:300]), X, runtime)


def test_too_many_listed_levels_are_refused(assert_refused, monkeypatch):
    monkeypatch.setattr("hornbeam.formats.exporters.lightgbm._MOST_LISTED_LEVELS", 1000)
    assert_refused(of_many_levels(300)[0], "lightgbm", "'key' .* category_statistics=False")
