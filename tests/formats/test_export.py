"""Every format is run in its real runtime, fed as the manual tells a user to feed it."""

import sys
from dataclasses import replace

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator
from scipy.special import expit

import hornbeam as hb
from hornbeam.core.learned import TERM
from hornbeam.core.routing import CATEGORY_LIST, CATEGORY_SET
from hornbeam.data.kinds.imported_categories import Codes, Hashes
from hornbeam.data.kinds.linear import Linear
from hornbeam.estimators.base import with_model
from tests import learned_models
from tests.exports import (
    DIALECTS,
    ESTIMATORS,
    LEARNING,
    OWN_COLUMNS,
    RUN,
    RUNTIMES,
    SQL,
    around_thresholds,
    assert_agrees,
    assert_refused,
    export,
    fitted,
    grades,
    instants,
    of_many_categories,
    options_for,
    orders,
    run_onnx,
)
from tests.helpers import IS_OLD_XGBOOST, numeric_table


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_agrees_on_missing_values_and_unseen_categories(name, runtime):
    X = orders(1)[0]
    X.loc[::9, "city"] = "Atlantis"
    assert_agrees(fitted(name), X, runtime)


def test_the_estimators_above_have_both_forms_of_category_split():
    forms = np.concatenate([fitted(name).model_.nodes["form"] for name in ESTIMATORS])
    assert {CATEGORY_SET, CATEGORY_LIST} <= set(forms.tolist())


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_threshold_and_its_neighbours_go_where_hornbeam_sends_them(runtime):
    rng = np.random.default_rng(0)
    reach = 300 if runtime in OWN_COLUMNS else 30
    x = np.append(rng.normal(size=300) * 10 ** rng.uniform(-reach, reach, 300), np.nan)
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"x": x}), rng.permutation(len(x)))
    probes = around_thresholds(tree, np.float32 if runtime == "xgboost" else np.float64)
    extremes = [np.nan] if runtime == "xgboost" else [np.nan, np.inf, -np.inf]
    assert_agrees(tree, pd.DataFrame({"x": np.append(probes, extremes)}), runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("present", [0.0, "here"])
def test_a_split_on_being_missing_survives(runtime, present):
    X = pd.DataFrame({"x": [present, None] * 5})
    assert_agrees(hb.DecisionTreeRegressor().fit(X, [1, 2] * 5), X, runtime)


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("runtime", [*SQL, "lightgbm"])
def test_numbers_and_booleans_can_be_categories(runtime, dtype):
    X = pd.DataFrame({"x": np.array([0, 10, 7, 2] * 3).astype(dtype)})
    tree = hb.DecisionTreeRegressor(categorical_features=["x"]).fit(X, [5, 1, 3, 2] * 3)
    given = X.astype("category") if runtime == "lightgbm" else X
    assert_allclose(RUN[runtime][1](export(tree, runtime), given, tree)[0].ravel(), tree.predict(X))


@pytest.mark.parametrize("trained", [bool, object, int, "category"])
@pytest.mark.parametrize("runtime", DIALECTS)
def test_a_boolean_category_is_the_same_in_any_type(runtime, trained):
    X = pd.DataFrame({"x": [True, False] * 3})
    tree = hb.DecisionTreeRegressor(categorical_features=["x"]).fit(X.astype(trained), [5, 1] * 3)
    for dtype in (bool, int):
        found = RUN[runtime][1](export(tree, runtime), X.astype(dtype), tree)[0]
        assert found.ravel().tolist() == [5, 1] * 3
    for dtype in (bool, object, int, "boolean", "category", str):
        assert tree.predict(X.astype(dtype)).tolist() == [5, 1] * 3
    assert [tree.predict({"x": cell})[0] for cell in (True, False, 1, 0, "TRUE")] == [5, 1, 5, 1, 5]


@pytest.mark.parametrize("name", ["booster", "softmax", "forest", "two labels", "no splits"])
def test_onnxs_reference_evaluator_agrees(monkeypatch, name):
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda path: ReferenceEvaluator(str(path)))
    assert_agrees(fitted(name), orders(1)[0][:50], "onnx")


def test_onnx_takes_one_matrix_where_fit_did():
    X, y = numeric_table(300)
    booster = hb.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    (found,) = onnxruntime.InferenceSession(export(booster, "onnx")).run(["prediction"], {"X": X})
    assert_allclose(found, booster.predict(X), atol=1e-12)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_names_categories_and_labels_stay_text(runtime):
    texts = ["it's", 'a "b"', "'); --", "back\\", "{0} %s ?", "größe €", "two\nlines", "prediction"]
    if runtime == "xgboost" and IS_OLD_XGBOOST:
        texts.remove("größe €")
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(texts, 200) for name in [*texts, "age [years]"]})
    tree = hb.DecisionTreeClassifier().fit(X, rng.choice(texts, 200))
    assert_agrees(tree, X, runtime)


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
@pytest.mark.parametrize(
    ("span", "zone"), [(("1890", "2110", "ns"), None), (("1500", "2500", "us"), "UTC")]
)
def test_dates_and_their_calendar_parts_agree(runtime, span, zone):
    X, new = (
        instants(seed, *span).apply(lambda when: when.dt.tz_localize(zone)) for seed in (0, 1)
    )
    y = np.random.default_rng(2).normal(size=len(X))
    forest = hb.ExtraTreesRegressor(n_estimators=3).fit(X, y)
    assert set(forest.model_.nodes["feature"].tolist()) == set(range(-1, 6))
    assert_agrees(forest, pd.concat([X, new]), runtime)


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
@pytest.mark.parametrize("dtype", ["Int64", "M8[ns]"])
@pytest.mark.parametrize("middle", [2**60, -(2**60)])
def test_neighbouring_integers_and_nanoseconds_stay_apart(runtime, dtype, middle):
    # PostgreSQL's timestamps count microseconds.
    step = 1000 if dtype == "M8[ns]" and runtime.startswith("postgres") else 1
    X = pd.DataFrame({"x": pd.Series((middle // step + np.arange(-20, 21)) * step).astype(dtype)})
    X.loc[40, "x"] = None
    assert_agrees(hb.DecisionTreeRegressor().fit(X, np.arange(41) % 7), X, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_thousand_trees_run(runtime):
    X, y = numeric_table(200)
    X = pd.DataFrame(X.astype(np.float32)).add_prefix("x")
    booster = hb.GradientBoostingRegressor(n_estimators=1100, max_depth=1).fit(X, y)
    assert_agrees(booster, X, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_tree_deeper_than_any_engine_nests_runs(runtime):
    X = pd.DataFrame({"x": np.arange(1200.0)})
    tree = hb.DecisionTreeRegressor().fit(X, np.arange(1200) % 2)
    assert tree.get_depth() > 1000
    assert_agrees(tree, X, runtime)


@pytest.mark.parametrize(("link", "function"), [("log", np.exp), ("logistic", expit)])
def test_an_imported_regressors_link_is_applied(tmp_path, link, function):
    booster, X = fitted("booster"), orders(1)[0]
    for runtime in RUNTIMES:
        name, run = RUN[runtime]
        options = options_for(runtime)
        with_model(booster, replace(booster.model_, link=link)).export(tmp_path / name, **options)
        found = run(tmp_path / name, X, booster)[0].ravel()
        assert_allclose(found, function(booster.predict(X)), rtol=1e-5)


def test_other_libraries_explain_an_export_as_they_would_a_native_model():
    X, y = numeric_table(300)
    X = X.astype(np.float32)
    booster = hb.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    first = lightgbm.Booster(model_file=export(booster, "lightgbm")).predict(X, pred_contrib=True)
    second = xgboost.Booster(model_file=export(booster, "xgboost")).predict(
        xgboost.DMatrix(X), pred_contribs=True
    )
    assert_allclose(first.sum(axis=1), booster.predict(X), atol=1e-12)
    assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_medians_are_refused(runtime):
    X, y = numeric_table(100)
    assert_refused(hb.AdaBoostRegressor(n_estimators=2).fit(X, y), runtime, "median")


HOURS = pd.date_range("2024-01-01", periods=60, freq="h")


@pytest.mark.parametrize(
    ("runtimes", "column", "cause"),
    [
        (["xgboost"], 1.7e9 + np.arange(60), "'x' is split at .* collapse"),
        (["xgboost", "lightgbm"], 2**60 + np.arange(60), r"'x' .* beyond 2\^53"),
        (["onnx", "sqlite"], 2**63 + np.arange(60, dtype=np.uint64), r"'x' .* beyond 2\^63"),
        (["xgboost", "lightgbm"], HOURS, "'x' holds dates"),
        (["lightgbm"], 1e-40 * np.arange(60), "'x' .* reads every value as zero"),
        (["duckdb"], ["a\0", "b", "c"] * 20, "NUL"),
    ],
)
def test_a_column_that_a_format_cannot_hold_is_refused(runtimes, column, cause):
    X, y = pd.DataFrame({"x": column}), np.arange(60) % 3
    for estimator in (hb.DecisionTreeRegressor(), hb.GradientBoostingRegressor(n_estimators=3)):
        for runtime in runtimes:
            assert_refused(estimator.fit(X, y), runtime, cause)


@pytest.mark.parametrize("runtime", ["onnx", *DIALECTS])
def test_the_calendar_follows_a_time_zone_as_its_clocks_change(runtime):
    changes = "1916-04-30T20", "2024-03-30T22", "2024-10-26T22", "2099-03-28T22"
    in_utc = pd.Series(
        np.concatenate([pd.date_range(at, periods=30, freq="15min") for at in changes])
    )
    local = pd.DataFrame({"x": in_utc.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")})
    y = local.x.dt.hour * 4 + local.x.dt.minute // 15
    tree = hb.DecisionTreeRegressor().fit(local, y)
    assert tree.model_.schema.derived[tree.model_.nodes["feature"][0] - 1][1] == "time of day"
    numbers, _ = RUN[runtime][1](export(tree, runtime), pd.DataFrame({"x": in_utc}), tree)
    assert np.array_equal(numbers.ravel(), y)


def test_midpoints_that_nearly_coincide_in_different_trees_do_not_stop_xgboost():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 40, (300, 2)) / 10, columns=["a", "b"])
    forest = hb.RandomForestRegressor(n_estimators=5, max_bins=None).fit(X, rng.normal(size=300))
    assert_agrees(forest, X.astype(np.float32), "xgboost")


@pytest.mark.parametrize("kind", [Codes, Hashes])
def test_imported_categories_without_names_are_refused(tmp_path, kind):
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"x": ["1", "2"]}), [0, 1])
    model = replace(tree.model_, schema=replace(tree.model_.schema, kinds={0: kind(("1", "2"))}))
    with pytest.raises(ValueError, match=f"'x' .* only as {kind.__name__.lower()}"):
        with_model(tree, model).export(tmp_path / "model.sql")


def test_xgboost_refuses_leaves_beyond_float32():
    assert_refused(hb.DecisionTreeRegressor().fit([[0], [1]], [0, 1e60]), "xgboost", "1e\\+60")


def test_a_mistaken_request_is_named(tmp_path):
    booster = fitted("booster")
    assert_refused(booster, "onnx", "no option 'dialect'", dialect="sqlite")
    assert_refused(booster, "onnx", "'pmml' is unknown", format="pmml")
    assert_refused(booster, "duckdb", "'oracle' is unknown", dialect="oracle")
    assert_refused(booster, "duckdb", "name of a result", keep="prediction")
    with pytest.raises(ValueError, match="does not tell the format"):
        booster.export(tmp_path / "model.bin")
    with pytest.raises(ValueError, match="link 'softplus'"):
        with_model(booster, replace(booster.model_, link="softplus")).export(
            tmp_path / "model.onnx"
        )


@pytest.mark.parametrize(("runtime", "package"), [("onnx", "onnx"), ("duckdb", "sqlglot")])
def test_an_absent_package_names_the_extra(monkeypatch, runtime, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"hornbeam\[export\]"):
        export(fitted("booster"), runtime)


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
@pytest.mark.parametrize("kind", learned_models.TARGETS)
def test_learned_features_agree_on_missing_values_extremes_and_unseen_pairs(kind, runtime):
    X = learned_models.NEW.copy()
    X.loc[:5, "b"] = [np.inf, -np.inf, 1e300, -1e300, np.nan, 0]
    assert_agrees(learned_models.fitted(kind), X, runtime)


@pytest.mark.parametrize("runtime", OWN_COLUMNS)
def test_a_linear_column_is_added_in_order_and_rounded_to_float32(runtime):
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
    tree.fitted_ = tree.fitted_.with_model(model)
    assert_agrees(tree, pd.DataFrame({"a": 1e9, "b": 1e9, "c": probes}), runtime)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_onnx_adds_vectors_for_one_row_or_none(n_rows):
    booster, X = learned_models.fitted("three classes"), learned_models.NEW
    found = run_onnx(export(booster, "onnx"), X[:n_rows], booster)[0]
    assert_allclose(found, booster.predict_proba(X)[:n_rows], atol=1e-12, strict=True)


def test_onnx_works_linear_columns_out_from_one_matrix():
    X, y = numeric_table(300)
    booster = hb.GradientBoostingRegressor(n_estimators=5, linear_columns=True).fit(X, y)
    session = onnxruntime.InferenceSession(export(booster, "onnx"))
    assert booster.model_.nodes["feature"].max() >= 6
    assert_allclose(session.run(None, {"X": X})[0], booster.predict(X), atol=1e-12)


@pytest.mark.parametrize("runtime", ["onnx", *DIALECTS, "lightgbm"])
def test_more_categories_than_a_set_holds_are_looked_up_and_stay_text(runtime):
    assert_agrees(*of_many_categories(66_000), runtime)


@pytest.mark.parametrize("runtime", ["onnx", *DIALECTS])
def test_vector_leaves_are_added_up_over_several_steps(monkeypatch, runtime):
    monkeypatch.setattr("hornbeam.formats.exporters.sql_trees._TREES_PER_STEP", 3)
    monkeypatch.setattr("hornbeam.formats.exporters.onnx._VALUES_PER_STEP", 9)
    assert_agrees(learned_models.fitted("three classes"), learned_models.NEW, runtime)


@pytest.mark.parametrize("runtime", ["lightgbm", "xgboost"])
def test_one_categorys_lookups_become_sets_and_vectors_a_tree_each(runtime):
    (X, y), new = orders(0), orders(1)[0]
    booster = hb.GradientBoostingClassifier(vector_leaves=True, **LEARNING).fit(X, grades(y))
    assert booster.model_.nodes["feature"].max() >= X.shape[1]
    assert booster.model_.width == 3
    assert_agrees(booster, new, runtime)


@pytest.mark.parametrize("runtime", ["lightgbm", "xgboost"])
def test_what_reads_several_columns_is_refused_with_a_remedy_that_works(runtime):
    X, y = learned_models.X[["shop", "item"]], learned_models.Y
    booster = hb.GradientBoostingRegressor(**LEARNING).fit(X, y)
    assert_refused(booster, runtime, "'shop' .* a pair of categories.*category_statistics=False")
    X = pd.DataFrame(numeric_table(300)[0].astype(np.float32)).add_prefix("x")
    booster = hb.GradientBoostingRegressor().fit(X, X["x0"] - X["x1"])
    assert_refused(booster, runtime, r"a linear column.* with linear_columns=False\.")
    assert_agrees(booster.set_params(linear_columns=False).fit(X, y[:300]), X, runtime)


def test_too_many_listed_categories_are_refused(monkeypatch):
    monkeypatch.setattr("hornbeam.formats.exporters.lightgbm._MAX_LISTED_CATEGORIES", 1000)
    assert_refused(of_many_categories(300)[0], "lightgbm", "'key' .* category_statistics=False")
