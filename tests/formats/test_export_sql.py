"""What is particular to SQL: column types, names, views and size. See also test_export.py."""

import re
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from tests import learned_models, postgres
from tests.exports import (
    DIALECTS,
    SQL,
    assert_agrees,
    assert_refused,
    export,
    fitted,
    of_many_categories,
    orders,
    run_psql,
    select,
)
from tests.helpers import mixed_table, numeric_table

NOCASE = (
    "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
)


def query_of(estimator, runtime, **options):
    return export(estimator, runtime, **options).read_text("utf-8")


def predictions(dialect, query, setup):
    return select(dialect, query, setup)["prediction"].tolist()


def one_column(dialect, sql_type, values, is_domain=False):
    """Statements that make the table `data`, with a column `x`."""
    setup = NOCASE if dialect == "postgres" else ""
    if is_domain:
        setup += f"CREATE DOMAIN inner_type AS {sql_type}; CREATE DOMAIN own AS inner_type;"
    rows = ", ".join("(NULL)" if value is None else f"('{value}')" for value in values)
    column = f"x {'own' if is_domain else sql_type}"
    return f"{setup} CREATE TABLE data ({column}); INSERT INTO data VALUES {rows};"


def tree_of_places(values, **parameters):
    """It predicts each value's place."""
    return hb.DecisionTreeRegressor(**parameters).fit(
        pd.DataFrame({"x": values}), np.arange(len(values))
    )


CATEGORIES = [
    ("text COLLATE nocase", ["a", "A", "b\\", "1.50"]),
    ("decimal(9, 3)", [1.5, 2.25, 10.0, 100.1]),
    ("double precision", [1e16, 1e-5, 0.1, -0.0, -3.0, 1 / 3, 0.1 + 0.2, 2e-7 / 3]),
    ("float4", np.float32([0.1, 0.2, 1e6])),
]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("n_others", [0, 70])
@pytest.mark.parametrize(("sql_type", "values"), CATEGORIES)
def test_a_category_is_known_whatever_its_type_and_collation(dialect, n_others, sql_type, values):
    values = np.array(values)
    others = np.arange(500, 500 + n_others).astype(values.dtype)
    tree = tree_of_places(np.append(values, others), categorical_features=["x"])
    table = one_column(dialect, sql_type, values.tolist())
    assert predictions(dialect, query_of(tree, dialect), table) == list(range(len(values)))


@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        *CATEGORIES,
        ("float8", [1e22, -np.inf, 2.0**62, 5e-324]),
        ("numeric(30, 2)", [2**60, 2**60 + 1, -7]),
        ("smallint", [7, -7]),
        ("boolean", [True, False]),
        ("char(9)", ["a", "b"]),
        ("date", ["2024-01-02", "2024-02-01"]),
        ("timestamp", ["2024-01-02 03:00:00", "2024-02-01 03:00:00"]),
        ("bytea", ["ab", "cd"]),
    ],
)
def test_a_category_in_a_domain_is_read_as_its_base_type(sql_type, values):
    values = [*np.array(values).tolist(), None]
    tree = tree_of_places(pd.array(values), categorical_features=["x"])
    table = one_column("postgres", sql_type, values, is_domain=True)
    assert predictions("postgres", query_of(tree, "postgres"), table) == list(range(len(values)))


def neighbours(dtype):
    """Floats of every size, each with the next one up."""
    limits = np.finfo(dtype)
    sizes = dtype([limits.smallest_subnormal, limits.tiny, 1e-9, 1, 48.856613, limits.max / 2])
    values = np.concatenate([-sizes, dtype([0]), sizes])
    ends = dtype([-np.inf, limits.max, np.inf])
    return np.unique([*values, *np.nextafter(values, dtype(np.inf)), *ends]).tolist()


@pytest.mark.parametrize("is_domain", [False, True])
@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        ("real", [*neighbours(np.float32), np.nan]),
        ("float8", [*neighbours(np.float64), np.nan]),
        ("numeric", [0.1, 0.1 + 2**-56, 1e30, np.nan]),
        ("bigint", [-(2**50), 1 - 2**50]),
        ("boolean", [False, True]),
    ],
)
def test_postgres_reads_numbers_to_the_last_bit(sql_type, values, is_domain):
    X = pd.DataFrame({"x": np.array([*values, np.nan], float)})
    tree = tree_of_places(X["x"])
    table = one_column("postgres", sql_type, [*values, None], is_domain)
    assert tree.get_n_leaves() == X["x"].nunique() + 1
    assert predictions("postgres", query_of(tree, "postgres"), table) == tree.predict(X).tolist()


@pytest.mark.parametrize("runtime", ["duckdb", "duckdb arrays", "postgres", "postgres arrays"])
def test_integers_beyond_int64_stay_apart(runtime):
    values = 2**63 + 2**32 - 5 + np.arange(10, dtype=np.uint64)
    assert_agrees(tree_of_places(values), pd.DataFrame({"x": values}), runtime)


def test_duckdb_takes_nan_for_missing_as_it_does_null():
    tree = hb.DecisionTreeRegressor().fit([[0], [1], [np.nan]], [0, 9, 0])
    with duckdb.connect() as database:
        database.execute("CREATE TABLE data AS SELECT unnest(['nan'::DOUBLE, NULL, 1]) AS x0")
        rows = database.execute(export(tree, "duckdb").read_text()).fetchall()
    assert rows == [(0,), (0,), (9,)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_reads_a_view_of_constants(dialect):
    X = pd.DataFrame({"size": [0, 9, 9, 9], "town": list("aabb"), "is_new": [1, 1, 0, 1]})
    query = export(hb.DecisionTreeRegressor().fit(X, [0, 10, 20, 21]), dialect).read_text()
    view = "VIEW data AS SELECT 5.5 AS size, 'b' AS town, true AS is_new"
    assert predictions(dialect, query, f"CREATE {view};") == [21]


@pytest.mark.parametrize("low", [0, 2**60])
def test_sqlite_takes_the_text_of_an_imported_csv_file(low):
    X = pd.DataFrame({"x": pd.array([low, low + 1, None], "Int64")})
    query = export(hb.DecisionTreeRegressor().fit(X, [0, 1, 2]), "sqlite").read_text()
    table = f"TABLE data (x text); INSERT INTO data VALUES ('{low}'), ('{low + 1}'), ('')"
    assert predictions("sqlite", query, f"CREATE {table};") == [0, 1, 2]


DATES = pd.to_datetime(["2024-01-02", "2024-02-01"])
DURATIONS = pd.to_timedelta(["00:00:00", "06:30:00", "06:30:00.000001", "18:00:00"])


@pytest.mark.parametrize(
    ("values", "text"),
    [
        *[([0.5, 1.5], text) for text in ("$90,000.00", "12%", "1,5", "NA", "3 kg", "0x10")],
        ([2**60, 2**60 + 1], "12 345"),
        *[(DATES, text) for text in ("01/02/2024", "1706745600", "2460341.5", "2024-13-01")],
        *[(DURATIONS, text) for text in ("6:30 PM", "1 day")],
    ],
)
def test_sqlite_names_text_that_it_would_misread(values, text):
    query = query_of(tree_of_places(values), "sqlite")
    with pytest.raises(pd.errors.DatabaseError, match=f'"x" is not a .*: {re.escape(text)}'):
        predictions("sqlite", query, one_column("sqlite", "text", [text]))


def test_sqlite_reads_numerals_and_booleans_in_text():
    query = query_of(tree_of_places([0.0, 1.0, 250.0, np.nan]), "sqlite")
    table = one_column("sqlite", "text", ["FALSE", "true", " 2.5e2 ", "+1.", " ", None])
    assert predictions("sqlite", query, table) == [0, 1, 2, 1, 3, 3]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("sql_type", ["time", "interval", "text", "double precision"])
def test_a_duration_is_a_time_an_interval_or_seconds(dialect, sql_type):
    query = query_of(tree_of_places([*DURATIONS, pd.NaT]), dialect)
    clock = [str(duration).removeprefix("0 days ") for duration in DURATIONS]
    values = DURATIONS.total_seconds() if sql_type == "double precision" else clock
    table = one_column(dialect, sql_type, [*values, None])
    assert predictions(dialect, query, table) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_an_interval_may_be_long_or_negative(dialect):
    intervals = ["-90 minutes", "0 seconds", "2 days", "49 hours"]
    query = query_of(tree_of_places(pd.to_timedelta([-1.5, 0, 48, 49], "h")), dialect)
    assert predictions(dialect, query, one_column(dialect, "interval", intervals)) == [0, 1, 2, 3]


def test_it_reads_the_named_table_and_keeps_the_named_columns():
    tree = hb.DecisionTreeRegressor().fit([[0], [1]], [3, 9])
    query = export(tree, "duckdb", table='shop.new "rows"', keep=["order's id"]).read_text()
    with duckdb.connect() as database:
        database.execute(
            'CREATE SCHEMA shop; CREATE TABLE shop."new ""rows""" AS SELECT 1 x0, 42 "order\'s id"'
        )
        result = database.execute(query).df()
    assert result.to_dict("records") == [{"order's id": 42, "prediction": 9}]


def test_sqlite_reports_a_column_that_the_table_lacks():
    tree = hb.DecisionTreeRegressor().fit([[0], [1]], [3, 9])
    with pytest.raises(Exception, match="no such column"):
        select("sqlite", query_of(tree, "sqlite"), data=pd.DataFrame({"other": [1]}))


def test_it_refuses_names_that_the_engine_would_confuse():
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"a": [0, 0], "A": [0, 1]}), [0, 1])
    assert_refused(tree, "duckdb", "'a' and 'A'")


def test_sqlite_in_utf16_says_that_it_cannot_search_such_categories():
    booster, X = of_many_categories(300)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA encoding = 'UTF-16'")
        X.to_sql("data", database)
        with pytest.raises(sqlite3.Error, match="needs a database in UTF-8"):
            database.execute(export(booster, "sqlite").read_text("utf-8")).fetchall()


@pytest.mark.parametrize(
    ("dialect", "labels", "endings"),
    [
        (
            "postgres",
            ["x" * 51 + "a", "x" * 51 + "b", "y"],
            ["x" * 49 + "_1", "x" * 49 + "_2", "y"],
        ),
        ("postgres", ["é" * 26, "é" * 27, "ü"], ["é" * 24 + "_1", "é" * 24 + "_2", "ü"]),
        ("postgres", ["Yes", "yes", "yes_1"], ["Yes", "yes", "yes_1"]),
        ("sqlite", ["Yes", "yes", "yes_1"], ["Yes_2", "yes_3", "yes_1"]),
        ("duckdb", ["Yes", "yes", "yes_1"], ["Yes_2", "yes_3", "yes_1"]),
    ],
)
def test_labels_that_the_engine_would_confuse_get_distinct_columns(dialect, labels, endings):
    X = pd.DataFrame({"x": [0, 1, 2]})
    query = query_of(hb.DecisionTreeClassifier().fit(X, labels), dialect)
    result = select(dialect, "SELECT * FROM scored", f"CREATE VIEW scored AS {query};", X)
    assert list(result) == ["prediction", *(f"probability_{ending}" for ending in endings)]
    assert result.pop("prediction").tolist() == labels
    assert_array_equal(result, np.eye(3))


def test_inputs_and_kept_columns_that_the_engine_would_confuse_are_refused():
    long = ["x" * 63 + "a", "x" * 63 + "b"]
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame(np.eye(2), columns=long), [0, 1])
    assert_refused(tree, "postgres", "first 63 bytes")
    assert_refused(fitted("booster"), "postgres", "first 63 bytes", keep=long)
    assert_refused(tree, "sqlite", "'id' and 'ID'", keep=["id", "ID"])
    assert_refused(tree, "duckdb", "name of a result", keep=["Prediction"])


@pytest.mark.parametrize("runtime", SQL)
@pytest.mark.parametrize("table", ["hornbeam_raws", "raws", "features", "walk", "source", "scores"])
def test_the_users_names_may_be_those_of_the_querys_own_steps(runtime, table):
    names = ["f0", "f1", "raw0", "kept0", "leaves0", "constant0", "bits0", "best"]
    names += ["link", "value", "inputs", "number", "source", "step"]
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (60, len(names))) / 2, columns=names)
    forest = hb.RandomForestClassifier(3, categorical_features=["number"]).fit(X, np.arange(60) % 3)
    query = query_of(forest, runtime, table=table, keep=[*names, "f0"])
    result = select(runtime.split()[0], query, f"CREATE TABLE {table} AS SELECT * FROM data;", X)
    assert_array_equal(result[names], X)
    assert_allclose(result.filter(like="probability"), forest.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("runtime", SQL)
@pytest.mark.parametrize("kind", ["regression", "three classes"])
def test_a_filter_on_a_view_scores_only_its_rows(runtime, kind):
    """Reading the column `b` of any other row is an error."""
    dialect, booster, X = runtime.split()[0], learned_models.fitted(kind), learned_models.NEW
    query = query_of(booster, runtime, table="trapped", keep=["id"])
    trap = {
        "duckdb": "error('scored')",
        "sqlite": "abs(id * 0 - 9223372036854775807 - 1)",
        "postgres": "1 / (id - id)",
    }[dialect]
    others = ", ".join(f'"{name}"' for name in X if name != "b")
    setup = (
        f"CREATE VIEW trapped AS SELECT id, {others}, CASE WHEN id = 7 THEN b ELSE {trap} END AS b "
        f"FROM data; CREATE VIEW scored AS {query};"
    )
    found = select(dialect, "SELECT * FROM scored WHERE id = 7", setup, X.assign(id=range(len(X))))
    assert_allclose(found["prediction"], booster.predict(X[7:8]))


def test_postgres_does_not_compile_the_model_though_told_to_compile_everything():
    """It compiles what the plan's nodes output, and the leaves must be in none of them."""
    X = pd.DataFrame({"x": [0.0, 1.0]})
    query = query_of(hb.DecisionTreeRegressor().fit(X, [0, 123.456]), "postgres")
    plan = run_psql(
        f"{postgres.create_table('data', X)} SET jit = on; SET jit_above_cost = 0; "
        f"EXPLAIN (ANALYZE, VERBOSE) {query}"
    )
    assert "123.456" in query
    assert "123.456" not in plan


@pytest.mark.parametrize("runtime", ["postgres", "postgres arrays"])
def test_postgres_has_no_more_to_compile_for_more_columns(runtime):
    def n_plan_nodes(n_columns):
        X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, n_columns))).add_prefix("x")
        tree = hb.DecisionTreeRegressor().fit(X, np.arange(200))
        plan = run_psql(
            f"{postgres.create_table('data', X)} SET enable_memoize = off; "
            f"EXPLAIN {query_of(tree, runtime)}"
        )
        return plan.count("cost=")

    assert n_plan_nodes(30) == n_plan_nodes(3)


def test_postgres_sets_each_step_up_once_rather_than_for_each_row():
    """It does for a row of VALUES that has a subplan."""
    X, query = orders(0)[0], query_of(fitted("softmax"), "postgres")
    plan = run_psql(f"{postgres.create_table('data', X)} EXPLAIN {query}")
    assert len(re.findall(r"Values Scan.*\n\W*SubPlan", plan)) == query.count("VALUES")


def test_sqlite_is_not_left_to_compare_each_threshold_with_every_other():
    """It looks for each bare constant among those before, and sets all of them at the end."""

    def n_shared_constants(n_trees):
        X, y = mixed_table(400)
        forest = hb.RandomForestRegressor(n_trees).fit(X, y)
        with closing(sqlite3.connect(":memory:")) as database:
            X.to_sql("data", database)
            program = database.execute(f"EXPLAIN {query_of(forest, 'sqlite')}").fetchall()
        return len(program) - program[0][3]  # The first instruction jumps to them.

    assert n_shared_constants(8) <= n_shared_constants(2) + 20


@pytest.mark.parametrize("n_leaves", [1024, 2**15])
def test_sqlite_parses_a_view_of_an_evenly_balanced_tree(n_leaves):
    X = pd.DataFrame({"x": np.arange(n_leaves)})
    tree = hb.DecisionTreeRegressor(max_bins=None).fit(X, np.column_stack([X["x"], -X["x"]]))
    view = f"CREATE VIEW scored AS {query_of(tree, 'sqlite')};"
    assert_array_equal(
        select("sqlite", "SELECT * FROM scored", view, X[::99]), tree.predict(X[::99])
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_default_forest_is_a_short_expression_over_arrays(dialect):
    X, y = mixed_table(3000)
    forest = hb.RandomForestRegressor().fit(X, y)
    assert len(re.sub("'[^']*'", "", query_of(forest, dialect))) < 30_000
    assert_agrees(forest, mixed_table(60, 1)[0], dialect)


def test_duckdb_keeps_the_order_of_many_rows_beside_its_arrays():
    tree = tree_of_places(np.arange(7))
    table = "SET threads = 4; CREATE TABLE data AS SELECT range % 7 AS x FROM range(500000);"
    found = select("duckdb", query_of(tree, "duckdb arrays"), table)
    assert_array_equal(found["prediction"], np.arange(500_000) % 7)


@pytest.mark.parametrize("most_numbers", [4_000, 16_000])
def test_a_model_too_large_is_refused_with_sizes_that_fit(monkeypatch, most_numbers):
    monkeypatch.setattr("hornbeam.formats.exporters.sql_trees._MAX_NUMBERS", most_numbers)
    X, y = numeric_table(500)
    message = assert_refused(hb.ExtraTreesRegressor(10).fit(X, y), "postgres arrays", "would fit")
    n_trees, n_leaves = map(int, re.search(r"(\d+) of these.*nodes=(\d+)", message).groups())
    for smaller in ({"n_estimators": n_trees}, {"n_estimators": 10, "max_leaf_nodes": n_leaves}):
        assert export(hb.ExtraTreesRegressor(**smaller).fit(X, y), "postgres arrays").exists()


def test_a_layout_that_is_unknown_or_cannot_hold_the_model_is_refused(monkeypatch):
    assert_refused(fitted("forest"), "duckdb", "'loop' is unknown", layout="loop")
    monkeypatch.setattr("hornbeam.formats.exporters.sql_trees._MAX_CASE_TERMS", 100)
    assert_refused(fitted("forest"), "duckdb", "Use the layout 'arrays'", layout="case")
