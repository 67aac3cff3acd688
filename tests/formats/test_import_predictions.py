"""An imported model predicts as its source does."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from hornbeam.core.keys import floats_of_keys
from hornbeam.core.routing import THRESHOLD
from hornbeam.estimators.loading import from_model
from hornbeam.formats.thresholds import float32_at_most, float32_below
from tests.helpers import IS_OLD_XGBOOST

N_ROWS = 200
TOWNS = np.array(
    ["Zurich" if IS_OLD_XGBOOST else "Zürich", "a b", "", "7", "x" * 20, "y" * 40, "z" * 100],
    object,
)
GROUPS = np.arange(N_ROWS) // 20
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
few = settings(max_examples=max(settings().max_examples // 15, 1))
seeds, depths, rounds = st.integers(0, 2**31 - 1), st.integers(1, 5), st.integers(1, 6)


def table(seed, categories=True, has_missing=True, missing_categories=True):
    """A frame, and a signal that depends on all of its columns and on their missing values."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(N_ROWS, 3))
    numbers[:, 1] = numbers[:, 1].round()
    towns, sizes = random.integers(len(TOWNS), size=N_ROWS), random.integers(3, size=N_ROWS)
    is_missing_value = (random.random((N_ROWS, 3)) < 0.15) & has_missing
    signal = numbers.sum(axis=1) + is_missing_value @ random.normal(size=3) * 3
    X = pd.DataFrame(numbers * [10.0 ** random.integers(-3, 7), 1, 1], columns=["a", "b b", "c"])
    X.loc[is_missing_value[:, 0], "a"] = X.loc[is_missing_value[:, 1], "b b"] = np.nan
    if categories:
        signal += random.normal(size=len(TOWNS))[towns] * 2 + (sizes == 1) * 2
        towns[is_missing_value[:, 2] & missing_categories] = -1
        X.insert(1, "town", pd.Categorical.from_codes(towns, TOWNS))
        X["size"] = pd.Categorical.from_codes(sizes, [30, -5, 100])
    return X, (signal - signal.mean()) / signal.std()


def target(kind, signal):
    thirds = np.digitize(signal, np.quantile(signal, [0.3, 0.6]))
    return {
        "number": signal,
        "positive": np.exp(signal / 2),
        "fraction": 1 / (1 + np.exp(-signal)),
        "binary": (thirds == 2) * 1,
        "classes": thirds,
        "words": np.array(["low", "middle", "high"])[thirds],
        "numbers": np.column_stack([signal, signal**2]),
        "labels": np.column_stack([thirds == 0, thirds == 1, signal > 0]) * 1,
    }[kind]


def probes(X, imported, has_missing=True):
    """The rows, then copies with values at and around each threshold, and with missing values."""
    nodes, random = imported.model_.nodes, np.random.default_rng(0)
    edges = pd.concat([X, X], ignore_index=True)
    for column, name in enumerate(X):
        if X[name].dtype == np.float64:
            keys = nodes["threshold"][(nodes["feature"] == column) & (nodes["form"] == THRESHOLD)]
            limits = floats_of_keys(keys)
            limits = limits[np.abs(limits) < 1e38]
            around = [np.nextafter(limits, way) for way in (-np.inf, limits, np.inf)]
            edges[name] = random.choice(np.hstack([*around, 0, [np.nan] * has_missing]), len(edges))
    return pd.concat([X, edges], ignore_index=True)


def assert_close(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def assert_same_answers(imported, source, X):
    if not hasattr(source, "predict_proba"):
        return assert_close(imported.predict(X), source.predict(X))
    chances = source.predict_proba(X)
    assert_close(imported.predict_proba(X), chances)
    ours = imported.predict(X)
    ordered = np.sort(chances[0] if isinstance(chances, list) else chances)
    is_clear = ordered[:, -1] - ordered[:, -2] > 1e-6
    theirs = np.reshape(source.predict(X), ours.shape)
    return np.testing.assert_array_equal(ours[is_clear], theirs[is_clear])


def assert_covers_add_up(model):
    places = np.flatnonzero(model.nodes["feature"] >= 0)
    lefts = np.repeat(model.roots[:-1], np.diff(model.roots))[places] + model.nodes["left"][places]
    cover = model.nodes["cover"]
    np.testing.assert_allclose(cover[places], cover[lefts] + cover[lefts + 1], 1e-3, 1e-3)
    assert np.all(cover[places[np.isin(places, model.roots)]] > 0)


def check(source, X, *paths, has_missing=True):
    for imported in map(from_model, (source, *paths)):
        assert_same_answers(imported, source, probes(X, imported, has_missing))
        assert_covers_add_up(imported.model_)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@given(st.floats(width=32, allow_nan=False) | st.floats(allow_nan=False))
def test_a_threshold_is_the_last_float64_that_rounds_to_the_left(limit):
    with np.errstate(over="ignore"):
        for find, goes_left in ((float32_at_most, np.less_equal), (float32_below, np.less)):
            last = find(np.array([limit]))
            is_left = goes_left(np.float32([last, np.nextafter(last, np.inf)]), np.array([limit]))
            assert is_left[0] or limit == -np.inf
            assert not is_left[1] or limit == np.inf


XGBOOST = [
    ("Regressor", "reg:squarederror", "number", {}),
    ("Regressor", "reg:squarederror", "numbers", {}),
    ("Regressor", "reg:squarederror", "numbers", {"multi_strategy": "multi_output_tree"}),
    ("Regressor", "reg:squarederror", "number", {"booster": "dart", "rate_drop": 0.5}),
    ("Regressor", "reg:squarederror", "number", {"num_parallel_tree": 3, "subsample": 0.7}),
    ("Regressor", "reg:squaredlogerror", "positive", {}),
    ("Regressor", "reg:pseudohubererror", "number", {}),
    ("Regressor", "reg:absoluteerror", "number", {}),
    ("Regressor", "reg:quantileerror", "number", {"quantile_alpha": 0.3}),
    ("Regressor", "reg:quantileerror", "number", {"quantile_alpha": [0.45, 0.5, 0.55]}),
    pytest.param(
        "Regressor",
        "reg:expectileerror",
        "number",
        {"expectile_alpha": 0.3},
        marks=pytest.mark.skipif(IS_OLD_XGBOOST, reason="it has no expectiles"),
    ),
    ("Regressor", "reg:logistic", "fraction", {}),
    ("Regressor", "reg:gamma", "positive", {}),
    ("Regressor", "reg:tweedie", "positive", {}),
    ("Regressor", "count:poisson", "positive", {}),
    ("Regressor", "survival:cox", "positive", {}),
    ("Regressor", "binary:logitraw", "binary", {}),
    ("Regressor", "binary:logistic", "binary", {}),
    ("Classifier", "reg:logistic", "binary", {}),
    ("Classifier", "binary:logistic", "binary", {}),
    ("Classifier", "binary:logistic", "labels", {}),
    ("Classifier", "binary:hinge", "binary", {}),
    ("Classifier", "multi:softprob", "classes", {}),
    ("Classifier", "multi:softprob", "classes", {"multi_strategy": "multi_output_tree"}),
    ("Classifier", "multi:softmax", "classes", {"booster": "dart", "rate_drop": 0.5}),
    ("Ranker", "rank:pairwise", "classes", {}),
    ("Ranker", "rank:ndcg", "classes", {}),
    ("Ranker", "rank:map", "binary", {}),
]


@pytest.mark.filterwarnings("ignore:.*dart")
@pytest.mark.parametrize(("role", "objective", "kind", "options"), XGBOOST)
@few
@given(seeds, depths, rounds, st.sampled_from([1, 10]))
def test_xgboost_models_and_files_match(
    folder, role, objective, kind, options, seed, depth, n_rounds, one_hot
):
    if IS_OLD_XGBOOST and options.get("multi_strategy") == "multi_output_tree":
        pytest.skip("it has no categories in trees with vector leaves")
    X, signal = table(seed)
    shape = {"n_estimators": n_rounds, "max_depth": depth, "max_cat_to_onehot": one_hot}
    source = getattr(xgboost, f"XGB{role}")(
        objective=objective, enable_categorical=True, n_jobs=1, **shape, **options
    )
    source.fit(X, target(kind, signal), **({"qid": GROUPS} if role == "Ranker" else {}))
    paths = folder / "xgboost.json", folder / "xgboost.ubj"
    for path in paths:
        source.save_model(path)
    check(source, X, *paths)


@few
@given(seeds, depths)
def test_xgboost_survival_times_match_after_pruning(seed, depth):
    X, signal = table(seed, categories=False)
    times = target("positive", signal)
    rows = xgboost.DMatrix(X, label_lower_bound=times, label_upper_bound=times * 2)
    options = {"objective": "survival:aft", "tree_method": "exact", "gamma": 2, "nthread": 1}
    source = xgboost.train(options | {"max_depth": depth + 2}, rows, 4)
    X = probes(X, imported := from_model(source))
    assert_close(imported.predict(X), source.predict(xgboost.DMatrix(X)))


@few
@given(seeds, depths)
def test_xgboost_tells_unseen_codes_from_missing_values(seed, depth):
    X, y = table(seed)
    X = X.assign(town=X.town.cat.codes.replace(-1, np.nan), size=X["size"].cat.codes).to_numpy()
    source = xgboost.XGBRegressor(
        n_jobs=1,
        n_estimators=5,
        max_depth=depth,
        feature_types=list("qcqqc"),
        enable_categorical=True,
    ).fit(X, y)
    X = X.copy()
    X[::2, 1] = np.resize([50, -1, 2.5, -0.5, np.nan, 1e9, 7], N_ROWS // 2)
    assert_close(from_model(source).predict(X), source.predict(X))


def test_xgboost_quantiles_that_cross_are_sorted_as_it_sorts_them():
    X, y = table(0, categories=False)
    source = xgboost.XGBRegressor(
        n_jobs=1, objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]
    )
    imported = from_model(source.fit(X, y))
    assert np.any(np.diff(imported.decision_function(X)) < -1e-3)
    assert_close(imported.predict(X), source.predict(X))


def test_xgboost_matches_with_a_label_that_is_never_or_always_set():
    X, signal = table(0, categories=False)
    labels = np.column_stack([signal > 0, signal > 99, signal < 99]) * 1
    source = xgboost.XGBClassifier(n_jobs=1, n_estimators=2).fit(X, labels)
    assert_close(from_model(source).predict_proba(X), source.predict_proba(X))


@pytest.mark.skipif(IS_OLD_XGBOOST, reason="it fails to train on them")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_xgboost_keeps_the_highest_unsigned_categories(dtype):
    values = np.iinfo(dtype).max - np.arange(4, dtype=dtype)
    X = pd.DataFrame({"id": pd.Categorical.from_codes(GROUPS % 4, values)})
    source = xgboost.XGBRegressor(n_jobs=1, n_estimators=2, enable_categorical=True)
    assert_close(from_model(source.fit(X, GROUPS % 4)).predict(X), source.predict(X))


@pytest.mark.filterwarnings("ignore:.*updater")
def test_xgboost_matches_after_splits_on_categories_are_pruned():
    X, y = table(0)
    rows = xgboost.DMatrix(X, y, enable_categorical=True)
    pruning = {"process_type": "update", "updater": "prune", "gamma": 10, "nthread": 1}
    source = xgboost.train(pruning, rows, 3, xgb_model=xgboost.train({"nthread": 1}, rows, 3))
    assert_close(from_model(source).predict(X), source.predict(rows))


def test_absent_sparse_entries_are_missing_values_to_xgboost_and_zeros_to_lightgbm():
    X, y = table(0, categories=False)
    X = scipy.sparse.csr_matrix(X.fillna(0).to_numpy())
    X.data[::7] = 0
    for source in xgboost.XGBRegressor(n_jobs=1, n_estimators=5), lightgbm.LGBMRegressor(**LIGHT):
        imported = from_model(source.fit(X, y))
        for rows in X, X.toarray():
            assert_close(imported.predict(rows), source.predict(rows))


def test_xgboost_stops_at_the_best_round_only_where_its_own_predict_does(folder):
    (X, signal), (X_val, other) = table(0), table(1)
    source = xgboost.XGBClassifier(n_jobs=1, early_stopping_rounds=3, enable_categorical=True)
    validation = [(X_val, target("classes", other))]
    source.fit(X, target("classes", signal), eval_set=validation, verbose=False)
    source.save_model(folder / "stopped.json")
    check(source, X, folder / "stopped.json")
    booster = source.get_booster()
    assert from_model(booster).model_.n_trees == from_model(source).model_.n_trees + 9
    assert_close(from_model(booster).predict_proba(X), booster.inplace_predict(X))


LIGHTGBM = [
    *[("Regressor", name, "number", {}) for name in ("l2", "l1", "huber", "fair", "quantile")],
    *[("Regressor", name, "positive", {}) for name in ("mape", "poisson", "gamma", "tweedie")],
    ("Regressor", "l2", "number", {"reg_sqrt": True}),
    ("Regressor", "l2", "number", {"use_missing": False}),
    ("Regressor", "l2", "number", {"boosting_type": "dart"}),
    ("Regressor", "l2", "number", {"min_split_gain": 1e9}),
    ("Regressor", lambda y, raw: (raw - y, np.ones(len(y))), "number", {}),
    ("Regressor", "cross_entropy", "fraction", {}),
    ("Regressor", "cross_entropy_lambda", "fraction", {}),
    ("Classifier", "binary", "binary", {"sigmoid": 0.7}),
    ("Classifier", "multiclass", "classes", {}),
    ("Classifier", "multiclassova", "classes", {"sigmoid": 2}),
    (
        "Classifier",
        "multiclass",
        "classes",
        {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
    ),
    ("Ranker", "lambdarank", "classes", {}),
    ("Ranker", "rank_xendcg", "classes", {}),
]
SMALL_LEAVES = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
LIGHT = {"verbose": -1, "n_jobs": 1, **SMALL_LEAVES}


@pytest.mark.parametrize(("role", "objective", "kind", "options"), LIGHTGBM)
@few
@given(seeds, depths, rounds)
def test_lightgbm_models_and_files_match(
    folder, role, objective, kind, options, seed, depth, n_rounds
):
    X, signal = table(seed)
    shape = {"n_estimators": n_rounds, "max_depth": depth}
    source = getattr(lightgbm, f"LGBM{role}")(objective=objective, **shape, **LIGHT, **options)
    source.fit(X, target(kind, signal), **({"group": [20] * 10} if role == "Ranker" else {}))
    source.booster_.save_model(folder / "lightgbm.txt")
    check(source, X, folder / "lightgbm.txt")


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_lightgbm_keeps_its_labels_best_round_and_integer_categories():
    X, signal = table(0)
    X = X.assign(town=X.town.cat.codes * 100.0, size=X["size"].cat.codes).to_numpy(copy=True)
    y, stop = target("words", signal), lightgbm.early_stopping(2, verbose=False)
    source = lightgbm.LGBMClassifier(**LIGHT)
    source.fit(
        X[:150], y[:150], eval_set=[(X[150:], y[150:])], callbacks=[stop], categorical_feature=[1]
    )
    X[:30, 1] = np.resize([np.nan, 7, 1e6], 30)
    imported = from_model(source)
    assert imported.model_.n_trees == 3 * source.best_iteration_ < 300
    assert_same_answers(imported, source, X)


CATBOOST = [
    *[
        ("Regressor", name, "number", {})
        for name in (
            *("RMSE", "MAE", "Quantile:alpha=0.3", "MultiQuantile:alpha=0.2,0.8", "LogCosh"),
            *("Expectile:alpha=0.3", "Lq:q=3", "Huber:delta=1"),
        )
    ],
    *[
        ("Regressor", name, "positive", {})
        for name in ("MAPE", "Poisson", "Tweedie:variance_power=1.5", "LogLinQuantile", "Cox")
    ],
    ("Regressor", "RMSPE", "positive", {}),
    ("Regressor", "RMSE", "number", {"nan_mode": "Max"}),
    ("Regressor", "RMSE", "number", {"grow_policy": "Lossguide"}),
    ("Regressor", "MultiRMSE", "numbers", {}),
    ("Regressor", "MultiRMSEWithMissingValues", "numbers", {}),
    ("Regressor", "SurvivalAft", "intervals", {}),
    ("Classifier", "Logloss", "binary", {}),
    ("Classifier", "Focal:focal_alpha=0.3;focal_gamma=2", "binary", {}),
    ("Classifier", "CrossEntropy", "fraction", {}),
    ("Classifier", "MultiClass", "words", {}),
    ("Classifier", "MultiClass", "classes", {"grow_policy": "Depthwise"}),
    ("Classifier", "MultiClassOneVsAll", "classes", {}),
    ("Classifier", "MultiLogloss", "labels", {}),
    ("Classifier", "MultiCrossEntropy", "labels", {}),
    *[
        ("Ranker", name, "binary", {})
        for name in (
            *("PairLogit", "YetiRank", "QueryRMSE", "QuerySoftMax", "GroupQuantile"),
            *("LambdaMart", "StochasticFilter", "StochasticRank:metric=NDCG"),
        )
    ],
]


@pytest.mark.parametrize(("role", "loss", "kind", "options"), CATBOOST)
@few
@given(seeds, depths, rounds)
def test_catboost_models_and_files_match(folder, role, loss, kind, options, seed, depth, n_rounds):
    X, signal = table(seed, missing_categories=False)
    y = np.exp(signal[:, None] + [0, 1]) if kind == "intervals" else target(kind, signal)
    groups = GROUPS if role == "Ranker" else None
    pool = catboost.Pool(X, y, cat_features=["town", "size"], group_id=groups)
    shape = {"iterations": n_rounds, "depth": depth, "learning_rate": 0.3, "one_hot_max_size": 10}
    source = getattr(catboost, f"CatBoost{role}")(loss_function=loss, **shape, **QUIET, **options)
    source.fit(pool).save_model(str(folder / "catboost.json"), format="json", pool=pool)
    X["town"] = X.town.astype(str).mask(np.arange(N_ROWS) < 10, "unseen")
    check(source, X, folder / "catboost.json")


@pytest.mark.parametrize("dtype", [bool, object, "category"])
def test_catboost_matches_with_booleans_a_scale_and_a_bias(folder, dtype):
    X, signal = table(0, categories=False)
    X["flag"] = pd.Series(signal > 0).astype(dtype)
    pool = catboost.Pool(X, signal > 0.2, cat_features=["flag"])
    source = catboost.CatBoostClassifier(iterations=5, **QUIET).fit(pool)
    source.set_scale_and_bias(1.5, 0.25)
    source.save_model(str(folder / "catboost.json"), format="json", pool=pool)
    check(source, X, folder / "catboost.json")


def test_a_sum_of_catboost_models_matches():
    X, signal = table(0, categories=False)
    y = target("words", signal)
    parts = [catboost.CatBoostClassifier(3, depth=depth, **QUIET).fit(X, y) for depth in (2, 3)]
    source = catboost.to_classifier(catboost.sum_models(parts, [0.5, 2]))
    assert_same_answers(from_model(source), source, X)


SCIKIT_LEARN = [
    (tree.DecisionTreeRegressor, "numbers", {}),
    (tree.DecisionTreeClassifier, "words", {"class_weight": "balanced"}),
    (tree.ExtraTreeClassifier, "labels", {}),
    (ensemble.RandomForestRegressor, "number", {}),
    (ensemble.RandomForestClassifier, "words", {}),
    (ensemble.ExtraTreesRegressor, "numbers", {}),
    (ensemble.ExtraTreesClassifier, "binary", {}),
    (ensemble.AdaBoostRegressor, "number", {}),
    (ensemble.AdaBoostClassifier, "binary", {}),
    (ensemble.AdaBoostClassifier, "words", {}),
    *[
        (ensemble.GradientBoostingRegressor, "number", {"loss": loss})
        for loss in ("squared_error", "absolute_error", "huber", "quantile")
    ],
    (ensemble.GradientBoostingRegressor, "number", {"init": "zero"}),
    (ensemble.GradientBoostingClassifier, "binary", {}),
    (ensemble.GradientBoostingClassifier, "binary", {"loss": "exponential"}),
    (ensemble.GradientBoostingClassifier, "words", {}),
    *[
        (ensemble.HistGradientBoostingRegressor, "positive", {"loss": loss, "quantile": 0.3})
        for loss in ("squared_error", "absolute_error", "gamma", "poisson", "quantile")
    ],
    (ensemble.HistGradientBoostingClassifier, "binary", {}),
    (ensemble.HistGradientBoostingClassifier, "words", {}),
]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(("family", "kind", "options"), SCIKIT_LEARN)
@few
@given(seeds, depths, rounds)
def test_scikit_learn_models_match(family, kind, options, seed, depth, n_rounds):
    source = family(**options)
    wanted = {"max_depth": depth, "n_estimators": n_rounds, "max_iter": n_rounds}
    wanted |= {"random_state": seed, "categorical_features": "from_dtype"}
    source.set_params(**{name: wanted[name] for name in wanted.keys() & source.get_params()})
    has_missing = source.__sklearn_tags__().input_tags.allow_nan
    # Only the histogram boosters take categories with every kind of target.
    categories = "Hist" in family.__name__ or (
        "categorical_features" in source.get_params() and kind in ("number", "binary")
    )
    X, signal = table(seed, categories, has_missing)
    source.fit(X, target(kind, signal))
    if categories:
        X["town"] = X.town.cat.add_categories("unseen").mask(np.arange(N_ROWS) < 10, "unseen")
    check(source, X, has_missing=has_missing)
    imported = from_model(source)
    if is_classifier(source):
        np.testing.assert_array_equal(imported.classes_, source.classes_)
        assert hasattr(imported, "decision_function") == hasattr(source, "decision_function")
    if hasattr(source, "decision_function"):
        assert_close(imported.decision_function(X), source.decision_function(X))


@pytest.mark.parametrize(("step", "zone"), [("D", None), ("h", None), ("D", "Asia/Tokyo")])
def test_scikit_learn_matches_with_dates_as_categories(step, zone):
    dates = pd.date_range("2024", periods=4, freq=step, tz=zone)
    X = pd.DataFrame({"day": pd.Categorical.from_codes(GROUPS % 4, dates)})
    source = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(X, GROUPS % 4)
    assert_close(from_model(source).predict(X), source.predict(X))


def test_importances_are_shares_of_the_sources_own_gains():
    X, y = table(0, categories=False, has_missing=False)
    boosted = xgboost.XGBRegressor(n_jobs=1, n_estimators=5, importance_type="total_gain")
    light = lightgbm.LGBMRegressor(n_estimators=5, importance_type="gain", **LIGHT)
    for source in boosted, light, tree.DecisionTreeRegressor(max_depth=4):
        gains = source.fit(X, y).feature_importances_
        assert_close(from_model(source).feature_importances_, gains / gains.sum())
