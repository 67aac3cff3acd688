"""Inputs that other libraries get wrong, given to every estimator.

Targets are mostly the grades 0 to 3, which serve as amounts, classes and relevance alike. Cases
that a family's own tests have are left out by name.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import is_classifier

import hornbeam as hb
from tests.helpers import assert_same_model, numeric_table
from tests.systems import child_process

RANKER = "GradientBoostingRanker"
NAMES = [name for name in hb.__all__ if name.endswith(("Classifier", "Ranker", "Regressor"))]
BAGS = ("Bagging", "ExtraTrees", "RandomForest")
BOOSTERS = ("Auto", "GradientBoosting")


def each(having="", but=()):
    """Run a test for the estimators whose names have one of these parts, and none of those."""

    def has(name, parts):
        return any(part in name for part in ([parts] if isinstance(parts, str) else parts))

    chosen = [name for name in NAMES if has(name, having) and not has(name, but)]
    return pytest.mark.parametrize("name", chosen)


def fit(name, X, y, weights=None, queries=None, **parameters):
    if name.startswith(BAGS):
        parameters = {"n_estimators": 15} | parameters
    if name == "AdaBoostClassifier":  # SAMME's stumps cannot part four classes.
        parameters["estimator"] = hb.DecisionTreeClassifier(max_depth=3)
    model = getattr(hb, name)(**{"n_jobs": 1} | parameters)
    if name != RANKER:
        return model.fit(X, y, weights)
    return model.fit(X, y, weights, groups=np.arange(len(y)) % 7 if queries is None else queries)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_learned(model, X, grades):
    predicted, grades = model.predict(X), np.asarray(grades)
    if type(model).__name__ == RANKER:
        for grade in np.unique(grades)[1:]:
            assert predicted[grades < grade].max() < predicted[grades >= grade].min()
    else:
        np.testing.assert_allclose(predicted, grades, atol=0.4)


def graded(name, y):
    return y if "Regressor" in name else np.digitize(y, [0] if "Auto" in name else [-1, 1])


def awkward_table(n_rows=400):
    rng = np.random.default_rng(0)
    grades, gaps = rng.integers(0, 4, n_rows), rng.random(n_rows) < 0.1
    size = rng.normal(size=n_rows)
    size[:2] = np.inf, -np.inf
    hours = pd.to_timedelta(rng.integers(0, 2000, n_rows), "h")
    return pd.DataFrame(
        {
            "level": pd.Categorical.from_codes(grades, list("pqrs")),
            "age [years]": pd.arrays.IntegerArray(rng.integers(18, 90, n_rows), gaps),
            "größe €": size,
            "member": pd.arrays.BooleanArray(size > 0, gaps),
            "shop": pd.array(np.char.mod("shop %d", rng.integers(0, 70, n_rows)), "string"),
            "when": (pd.Timestamp("2024-03-01", tz="UTC") + hours).as_unit("ns"),
            "empty": np.nan,
        }
    ), grades


TABLE, GRADES = awkward_table()
MIXED = (GRADES + (TABLE["größe €"] > 0) + (TABLE["when"].dt.hour > 11)).to_numpy() // 2


@cache
def on_the_table(name):
    """A model that reads several kinds of column."""
    return fit(name, TABLE, MIXED)


@each()
def test_a_dictionary_of_fewer_levels_is_read_by_value(name):
    model, levels = fit(name, TABLE[["level"]][:120], GRADES[:120]), ["s", "r"]
    for new in (
        pd.DataFrame({"level": pd.Categorical(levels, levels)}),
        pl.DataFrame({"level": pl.Series(levels, dtype=pl.Enum(levels))}),
    ):
        assert_learned(model, new, [3, 2])
        assert np.array_equal(answers(model, new[:1]), answers(model, new)[:1])
        assert np.array_equal(answers(model, new), answers(model, {"level": list("pqsr")})[2:])


@each()
def test_the_order_of_columns_and_the_unit_and_zone_of_dates_do_not_matter(name):
    model, when = on_the_table(name), TABLE["when"]
    expected = answers(model, TABLE)
    assert np.isfinite(expected).all()
    assert model.feature_importances_[[0, 2, 5]].min() > 0
    for same in (
        TABLE.iloc[:, ::-1],
        TABLE.assign(when=when.dt.as_unit("s")),
        TABLE.assign(when=when.dt.tz_convert("Asia/Kathmandu")),
    ):
        assert np.array_equal(answers(model, same), expected)


@each()
def test_a_loaded_model_has_the_same_predictions_and_parameters(name, tmp_path):
    model = on_the_table(name)
    model.save(tmp_path / "m.hb")
    loaded = hb.load(tmp_path / "m.hb")
    assert np.array_equal(answers(loaded, TABLE), answers(model, TABLE))
    assert type(loaded) is type(model)
    assert repr(loaded.get_params()) == repr(model.get_params())


@each()
def test_a_category_is_explained_as_by_brute_force_and_an_unused_column_gets_nothing(name):
    model, rows = on_the_table(name), TABLE[:30]
    found = hb.partial_dependence(model, rows, "level")
    forced = [answers(model, rows.assign(level=level)).mean(axis=0) for level in found.grid]
    np.testing.assert_allclose(found.average, forced)
    if name != "AdaBoostRegressor":
        # Where rows differ in one column alone, that column has all of the difference.
        low, high = rows[:1].assign(level="p"), rows[:1].assign(level="s")
        raw = getattr(model, "decision_function", partial(answers, model))
        values = model.explain(high, background=low).values
        np.testing.assert_allclose(values[:, 0], raw(high) - raw(low), atol=1e-9)
        np.testing.assert_allclose(values[:, 1:], 0, atol=1e-9)
        assert not model.explain(rows).values[:, -1].any()


STEPS = {
    "seconds": 1_700_000_000.0 + np.arange(60),
    "ids": 10**12 + np.arange(60),
    "nanoseconds": 1_700_000_000 * 10**9 + np.arange(60) * 10**8,
}


@each()
@pytest.mark.parametrize("form", STEPS)
def test_a_step_between_close_values_is_found(name, form):
    values, y = STEPS[form], (np.arange(60) >= 30).astype(int)
    # A member that did not draw the rows beside the step can only guess at them.
    away = np.abs(np.arange(60) - 29.5) > (2 if name.startswith((*BAGS, "Auto")) else 0)
    assert_learned(fit(name, {"x": values}, y), {"x": values[away]}, y[away])


@each()
@pytest.mark.parametrize("other", [1e-7, np.nan])
def test_zero_is_parted_from_its_near_neighbour_and_from_a_gap(name, other):
    repeats = 10 if name.startswith((*BAGS, "Additive", "Auto", "AdaBoostRegressor")) else 1
    X, y = np.tile([[0], [other]], (repeats, 1)), [0, 1] * repeats
    assert_learned(fit(name, X, y, queries=[0, 0]), X, y)


@each("Regressor", but="DecisionTree")
def test_predictions_scale_and_shift_with_the_target(name):
    X, y = numeric_table(100, 4)
    y = np.round(y * 2**10) / 2**10  # So that adding 1e9 rounds nothing.
    plain = fit(name, X, y).predict(X)
    moves = [(1, 1e9)] if name.startswith(BOOSTERS) else [(1, 1e9), (1e-12, 0), (1e30, 0)]
    for factor, shift in moves:
        moved = fit(name, X, y * factor + shift).predict(X)
        np.testing.assert_allclose((moved - shift) / factor, plain, atol=1e-4)


@each("Regressor", but="DecisionTree")
@pytest.mark.parametrize(("n_rows", "n_huge"), [(400, 1), (3000, 12), (400, 12)])
def test_huge_targets_in_a_flagged_group_do_not_drown_the_other_rows(name, n_rows, n_huge):
    X = np.column_stack([np.arange(n_rows) < 20, np.arange(n_rows) % 4])
    X[:20, 1], y = 0, X[:, 1].astype(float)
    y[:n_huge] = np.linspace(1e12, 2e12, n_huge)
    assert_learned(fit(name, X, y), X[20:], y[20:])


@each(but=BAGS)
def test_dense_sparse_strided_and_stored_zeros_give_one_model(name):
    X, y = numeric_table(150, 4)
    X[abs(X) < 0.6], y = 0, graded(name, y)
    stored = scipy.sparse.csr_array(X + 99)
    stored.data = X.ravel()
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    strided.flags.writeable = False
    dense = fit(name, strided, y)
    for sparse in (scipy.sparse.csc_array(X), stored):
        model = fit(name, sparse, y)
        assert_same_model(model, dense)
        assert np.array_equal(answers(model, sparse), answers(dense, strided))


@each()
def test_missing_targets_and_negative_weights_are_counted(name):
    with pytest.raises(ValueError, match=r"missing .*in 2 of 5 rows, first at row 1"):
        fit(name, np.eye(5), [0, np.nan, 1, np.nan, 1])
    with pytest.raises(ValueError, match="negative in 2 of 5 rows, first at row 3"):
        fit(name, np.eye(5), [0, 1, 1, 0, 1], [1, 1, 1, -1, -2])


@each("Classifier")
def test_one_class_gives_one_column_or_a_clear_error(name):
    if name.startswith((*BOOSTERS, "AdaBoost", "Additive")):
        with pytest.raises(ValueError, match="only one class"):
            fit(name, np.eye(9), ["a"] * 9)
    else:
        model = fit(name, np.eye(9), ["a"] * 9)
        assert model.predict_proba(np.eye(9)).tolist() == [[1]] * 9
        assert model.predict(np.eye(9)).tolist() == ["a"] * 9


@each((*BAGS, "AdaBoostClassifier", RANKER))
def test_whole_weights_are_repeated_rows_where_none_are_drawn(name):
    queries, weights = np.arange(400) // 10, np.random.default_rng(1).integers(0, 4, 40).repeat(10)
    rows = np.repeat(np.arange(400), weights)
    copies = np.arange(len(rows)) - np.searchsorted(rows, rows)
    options = {"bootstrap": False} if name.startswith(BAGS) else {"n_estimators": 10}
    # After AdaBoost's first round, the allowance for a category of many levels counts rows.
    X = TABLE.drop(columns="shop") if name == "AdaBoostClassifier" else TABLE
    weighted = fit(name, X, MIXED, weights, queries, **options)
    repeated = fit(name, X.iloc[rows], MIXED[rows], None, 4 * queries[rows] + copies, **options)
    np.testing.assert_allclose(answers(weighted, TABLE), answers(repeated, TABLE), atol=1e-6)


@each()
def test_tiny_weights_are_ones_and_junk_of_weight_zero_is_not_there(name):
    X = pd.concat([TABLE, TABLE[:70].assign(shop="junk", **{"größe €": 1e9})])
    y, weights = np.append(MIXED, [10**15] * 70), np.repeat([1e-4, 0], [400, 70])
    assert_same_model(fit(name, X, y, weights), on_the_table(name))


@each(BAGS, but="BaggingRegressor")
def test_rows_never_out_of_bag_and_junk_of_weight_zero_are_not_scored(name):
    options = {"n_estimators": 3, "bootstrap": True, "oob_score": True}
    model = fit(name, TABLE[:300], MIXED[:300], **options)
    is_always_in = np.all([np.isin(range(300), own) for own in model.estimators_samples_], axis=0)
    judged = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_
    assert is_always_in.any()
    assert np.array_equal(np.isnan(judged).reshape(300, -1).all(axis=1), is_always_in)
    judged, y = judged[~is_always_in], MIXED[:300][~is_always_in]
    if is_classifier(model):
        assert model.oob_score_ == pytest.approx(np.mean(judged.argmax(axis=1) == y))
    else:
        assert model.oob_score_ == pytest.approx(1 - np.mean((judged - y) ** 2) / y.var())
    is_real = np.arange(400) < 300
    junk = fit(name, TABLE, np.where(is_real, MIXED, 10**15), is_real, **options)
    assert junk.oob_score_ == model.oob_score_


@each("GradientBoosting")
def test_explanations_files_and_exports_stop_at_the_best_round(name, tmp_path):
    X, y = numeric_table(300)
    y, queries, seen = graded(name, y), np.arange(300) % 20, []
    options = {"n_estimators": 200, "learning_rate": 0.8}
    stopped = fit(name, X, y, None, queries, n_iter_no_change=5, callbacks=seen.append, **options)
    best = np.argmin([step.validation_loss for step in seen]) + 1
    assert stopped.n_estimators_ == best < len(seen)
    stopped.save(tmp_path / "m.hb")
    stopped.export(tmp_path / "m.txt", "lightgbm")
    explained = stopped.explain(X)
    staged = getattr(stopped, "staged_decision_function", stopped.staged_predict)
    for raw in (
        getattr(loaded := hb.load(tmp_path / "m.hb"), "decision_function", loaded.predict)(X),
        hb.from_model(tmp_path / "m.txt").decision_function(X),
        explained.base_values + explained.values.sum(axis=1),
    ):
        np.testing.assert_allclose(raw, list(staged(X))[best - 1], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AutoClassifier", {}),
        ("BaggingClassifier", {}),
        ("ExtraTreesRegressor", {"criterion": "absolute_error"}),
        ("GradientBoostingRegressor", {"loss": "absolute_error"}),
        ("GradientBoostingRegressor", {"loss": "quantile", "alpha": [0.1, 0.9]}),
        ("RandomForestClassifier", {"voting": "hard"}),
        (RANKER, {}),
    ],
)
def test_a_rising_constraint_on_a_sine_has_no_falling_step(name, options):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (300, 3))
    y = np.sin(X[:, 0]) + X[:, 0] / 5 + np.cos(X[:, 1] + X[:, 2])
    model = fit(name, X, y if "Regressor" in name else y > 1, monotonic_cst=[1, 0, 0], **options)
    grid = np.repeat(X[:10], 200, axis=0)
    grid[:, 0] = np.tile(np.linspace(-1, 11, 200), 10)
    found = model.predict_proba(grid)[:, 1] if is_classifier(model) else model.predict(grid)
    steps = np.diff(found.reshape(10, 200, -1), axis=1)
    assert steps.min() >= -1e-12
    assert steps.max() > 0


def test_a_rankers_warm_start_with_sampling_equals_one_fit():
    options, queries = {"subsample": 0.6, "max_features": 0.5}, np.arange(400) % 7
    resumed = fit(RANKER, TABLE, MIXED, n_estimators=10, warm_start=True, **options)
    resumed.set_params(n_estimators=20).fit(TABLE, MIXED, groups=queries)
    assert_same_model(resumed, fit(RANKER, TABLE, MIXED, n_estimators=20, **options))


def fit_threaded(name):
    X, y = numeric_table(300 if "Auto" in name else 6000, 4)
    options = {} if name.startswith(("Add", "Auto", "DecisionTree")) else {"n_estimators": 4}
    return answers(fit(name, X, graded(name, y), n_jobs=2, **options), X).tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_agree_in_a_child_process_and_on_several_threads_at_once():
    names = [name for name in NAMES if "Regressor" not in name]
    expected = list(map(fit_threaded, names))
    with child_process() as pool:
        assert pool.map_async(fit_threaded, names).get(600) == expected
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(fit_threaded, names)) == expected
