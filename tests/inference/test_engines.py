"""Every prediction engine against the plain walk."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import hornbeam as hb
from hornbeam.core.keys import floats_of_keys
from hornbeam.inference.bitmask.tops import LAYERED, SYMMETRIC
from hornbeam.inference.choice import Chooser, Engine
from hornbeam.jit.lookups import HAS_WIDE_REGISTERS, REGISTER_BITS
from tests.helpers import numeric_table
from tests.processors import FEATURES

THIS_PROCESSOR = {0: "generic", 256: "avx2", 512: "avx512"}[REGISTER_BITS]
MODELS = [
    *(
        hb.GradientBoostingRegressor(n_estimators=11, max_depth=depth, max_bins=2000)
        for depth in (1, 4, 7, 10)
    ),
    hb.GradientBoostingClassifier(n_estimators=5, max_leaf_nodes=12),
    hb.RandomForestRegressor(30),
    hb.RandomForestClassifier(5, voting="hard"),
    hb.ExtraTreesClassifier(5),
    hb.AdaBoostClassifier(n_estimators=300),
]


def near_thresholds(model, rng, n_rows):
    """Columns of thresholds, their floating-point neighbours, missing values and infinities."""
    nodes, columns = model.model_.nodes, []
    for feature in range(3):
        cuts = floats_of_keys(nodes["threshold"][nodes["feature"] == feature])
        near = [
            cuts,
            np.nextafter(cuts, -np.inf),
            np.nextafter(cuts, np.inf),
            [np.nan, np.inf, -np.inf, 0] * (len(cuts) // 20 + 1),
        ]
        columns.append(rng.choice(np.concatenate(near), n_rows))
    return pd.DataFrame(dict(zip("abc", columns, strict=True)))


@given(
    model=st.sampled_from(MODELS),
    seed=st.integers(0, 10**6),
    n_classes=st.sampled_from([2, 3]),
    n_rows=st.sampled_from([1, 511, 513, 1500]),
    has_categories=st.booleans(),
)
def test_every_engine_gives_the_bits_of_the_plain_walk(
    model, seed, n_classes, n_rows, has_categories
):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        np.where(rng.random((900, 3)) < 0.1, np.nan, rng.normal(size=(900, 3))), columns=list("abc")
    )
    y, categories = (
        X.fillna(3).sum(axis=1) + rng.normal(size=900),
        [f"level {n}" for n in range(30)],
    )
    if has_categories:
        X["kind"] = rng.choice(categories, 900)
        y += X["kind"].str.endswith("1") * 3
    y = np.searchsorted([0, 2][: n_classes - 1], y) if "Classifier" in type(model).__name__ else y
    model = clone(model).fit(X, y)
    new = near_thresholds(model, rng, n_rows)
    if has_categories:
        new["kind"] = rng.choice([*categories, "unseen", None], n_rows)
    predictor = model.fitted_.predictor
    expected = predictor.raw_by(model.fitted_.features(new), None, Engine.PLAIN, 1)
    for table in [new] if has_categories else [new, scipy.sparse.csr_matrix(new.to_numpy())]:
        assert_sums_equal(predictor, model.fitted_.features(table), None, expected)
    with np.errstate(over="ignore"):
        singles = model.fitted_.features(new.astype(dict.fromkeys("abc", np.float32)))
    assert_sums_equal(predictor, singles, None, predictor.raw_by(singles, None, Engine.PLAIN, 1))
    assert_rows_equal_walk(model, new[:40])
    for row in range(0 if has_categories else min(n_rows, 40)):
        assert np.array_equal(predictor.few_rows(new.to_numpy()[row, None]), expected[row, None])


FAST_ENGINES = Engine.KEYED_PATHS, Engine.DIRECT_PATHS, Engine.BLOCKS


def assert_sums_equal(predictor, features, offset, expected):
    for engine in FAST_ENGINES:
        assert np.array_equal(predictor.raw_by(features, offset, engine, 3), expected), engine


def assert_engines_equal_walk(model, X, offset=None):
    predictor, features = model.fitted_.predictor, model.fitted_.features(X)
    expected = predictor.raw_by(features, offset, Engine.PLAIN, 1)
    assert_sums_equal(predictor, features, offset, expected)
    assert_leaves_equal_walk(predictor, features)
    return predictor._plan


def assert_leaves_equal_walk(predictor, features):
    n_trees = predictor.model.n_trees
    expected = np.empty((features.n_rows, n_trees), np.int32)
    predictor.write_leaves(features, range(n_trees), expected, Engine.PLAIN, 1)
    for trees in range(n_trees), range(n_trees // 2, n_trees), range(1):
        for engine in FAST_ENGINES:
            found = np.full((features.n_rows, len(trees)), -1, np.int32)
            predictor.write_leaves(features, trees, found, engine, 2)
            assert np.array_equal(found, expected[:, trees]), engine


def assert_rows_equal_walk(model, X):
    expected = model.fitted_.predictor.raw_by(model.fitted_.features(X), None, Engine.PLAIN, 1)
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    assert np.array_equal(np.vstack(list(map(model.fitted_.predictor.few_rows, records))), expected)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_engines_take_learned_features(n_classes):
    rng = np.random.default_rng(0)
    shops, items = rng.integers(70, size=(2, 2500))
    X = pd.DataFrame(rng.normal(size=(2500, 3)) + rng.normal(size=(2500, 1)), columns=list("abc"))
    y = 3 * (X["a"] - X["b"]) + np.sin(shops) + np.cos(items)
    X = X.mask(rng.random(X.shape) < 0.05).assign(shop=shops.astype(str), item=items.astype(str))
    model = hb.GradientBoostingClassifier(learning_rate=0.4).fit(X, pd.qcut(y, n_classes, False))
    schema, used = model.model_.schema, model.fitted_.predictor.used_features
    learned = [schema.learned[at] for at in used[used >= schema.n_columns] - schema.n_columns]
    assert {len(getattr(how, "columns", ())) for how in learned} == {0, 1, 2}
    X.loc[::7, "shop"], X.loc[::5, "item"], X.loc[::9, "a"] = "unseen", None, np.inf
    X["item"] = rng.permutation(X["item"].to_numpy())
    assert_engines_equal_walk(model, X)
    assert_rows_equal_walk(model, X[:300])


def test_few_rows_may_be_any_array_of_numbers():
    X, y = numeric_table(300)
    X = np.abs(9 * X).round()
    model = hb.GradientBoostingRegressor(n_estimators=200).fit(X, y)
    expected = model._raw(X, None)[5:9]
    forms = [np.asfortranarray(X), pickle.loads(pickle.dumps(X)), X[:, ::-1].copy()[:, ::-1]]
    for table in [*forms, *map(X.astype, ["f2", "f4", ">f8", "i8", "u1"])]:
        assert np.array_equal(model.fitted_.predictor.few_rows(table[5:9]), expected)
    for other in X[0], X[:0], X[:1, :5], X[:1].astype(object), X[:1, :, None], X[0].tolist():
        assert model.fitted_.predictor.few_rows(other) is None
    assert (
        model.fitted_.predictor.few_rows(np.tile(X.astype("u1"), (99, 1))) is None
    )  # Too much to copy.


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_blocks_read_a_matrix_however_it_lies_in_memory(dtype):
    X, y = numeric_table(2300, 11)
    X = (9 * X).astype(dtype)
    model = hb.GradientBoostingRegressor(n_estimators=30, max_depth=5).fit(X, y)
    if dtype != np.int64:
        X[1500::7, ::3] = np.nan
    spaced = np.repeat(X, 2, axis=1)[:, ::2]
    for table in (
        X,
        np.asfortranarray(X),
        X[::-1],
        X[:, ::-1],
        spaced,
        np.broadcast_to(X[0], X.shape),
        np.lib.stride_tricks.sliding_window_view(X.ravel(), 11)[:4600:2],
    ):
        assert_engines_equal_walk(model, table, offset=y[:, None])


@pytest.mark.parametrize("n_classes", [2, 3, 4, 7, 8, 26])
@pytest.mark.parametrize("depth", [5, None])
def test_blocks_add_leaves_of_any_width(n_classes, depth):
    X, y = numeric_table(1100)
    model = hb.RandomForestClassifier(11, max_depth=depth).fit(X, y.argsort().argsort() % n_classes)
    assert_engines_equal_walk(model, X, offset=np.cos(np.outer(y, range(n_classes))))


@pytest.mark.parametrize("n_leaves", [2, 9, 20, 40, 70, 150, 400, 900])
def test_blocks_add_trees_of_any_size(n_leaves):
    X, y = numeric_table(3000)
    model = hb.RandomForestRegressor(3, max_leaf_nodes=n_leaves).fit(X, y)
    assert_engines_equal_walk(model, X)


def test_rows_walk_on_from_the_tops_of_large_trees_in_several_stages(monkeypatch):
    monkeypatch.setattr("hornbeam.inference.bitmask.plans._STAGE_BYTES", 2**19)
    X, y = numeric_table(14_000)
    X[::9, 0] = np.nan
    plan = assert_engines_equal_walk(hb.RandomForestRegressor(5).fit(X, y), X[:5000] + 0.01)
    assert plan.needs_keys
    assert len(plan.stages) > 2


@pytest.mark.parametrize("n_categories", [3, 63, 64, 900, 1500])
@pytest.mark.parametrize(
    "model", [hb.GradientBoostingRegressor(n_estimators=20), hb.ExtraTreesRegressor(3)]
)
def test_engines_split_categories_of_any_size(model, n_categories):
    rng = np.random.default_rng(n_categories)
    categories = rng.integers(n_categories, size=6000)
    X = pd.DataFrame({"kind": categories.astype(str), "size": rng.normal(size=6000)})
    model = clone(model).fit(X[:5000], (np.sin(categories) + X["size"])[:5000])
    X.loc[::11, "kind"] = np.nan
    assert_engines_equal_walk(model, X)
    assert_rows_equal_walk(model, X[4900:5100])


@pytest.mark.parametrize("depth", [1, 6, 9])
def test_symmetric_trees_are_recognised(depth):
    X, y = numeric_table(1500)
    X[::9, :2] = np.nan
    source = catboost.CatBoostRegressor(
        5, depth=depth, nan_mode="Max", verbose=0, allow_writing_files=False, thread_count=1
    )
    plan = assert_engines_equal_walk(hb.from_model(source.fit(X, y)), X)
    assert (plan.tops["form"] == SYMMETRIC).all()


def test_a_symmetric_tree_may_have_nodes_that_sit_a_level_out():
    X, y = numeric_table(1500)
    X[::9, :2] = np.nan
    model = hb.GradientBoostingRegressor(n_estimators=40, symmetric_trees=True).fit(X, y)
    n_splits = np.diff(model.model_.roots) // 2
    is_partial = (n_splits >= 32) & (n_splits < 63)
    assert is_partial.any()
    assert (assert_engines_equal_walk(model, X).tops["form"][is_partial] == SYMMETRIC).all()


def test_blocks_take_trees_that_never_split():
    X, _ = numeric_table(600)
    assert_engines_equal_walk(hb.RandomForestRegressor(3).fit(X, np.ones(600)), X)


@pytest.mark.parametrize("depth", [5, 6, 7, 10])
def test_full_trees_may_be_layered(depth):
    X, y = numeric_table(4000)
    model = hb.GradientBoostingRegressor(n_estimators=11, max_depth=depth, min_samples_leaf=1)
    model.fit(X, np.sin(99 * y) if depth < 10 else y)
    X[2000::9, :2] = np.nan
    plan = assert_engines_equal_walk(model, X)
    assert (plan.tops["form"] == LAYERED).any() != HAS_WIDE_REGISTERS


def test_masks_that_outgrow_the_cache_are_fetched_ahead_within_the_programs():
    X, y = numeric_table(4000)
    model = hb.GradientBoostingRegressor(n_estimators=260, min_samples_leaf=1, max_bins=2000)
    model.fit(X, np.sin(99 * y))
    X[2000::9, :2] = np.nan
    assert assert_engines_equal_walk(model, X).n_masks > 4000


@pytest.mark.parametrize("model", [MODELS[1], MODELS[4], MODELS[5], MODELS[6]])
def test_stages_of_a_large_batch_have_the_bits_of_small_ones(model):
    X, y = numeric_table(30_000)
    y = np.searchsorted([-1, 1], y - y.mean()) if "Classifier" in type(model).__name__ else y
    model = clone(model).fit(X[:300], y[:300])
    small = list(model.fitted_.predictor.staged(model.fitted_.features(X[:7]), None, 2, 1))
    features = model.fitted_.features(X)
    large = list(model.fitted_.predictor.staged(features, None, 2, 2))
    assert "_plan" in vars(model.fitted_.predictor._for_leaves)
    assert len(large) == -(-model.model_.n_trees // 2)
    assert np.array_equal(small, [stage[:7] for stage in large])
    assert np.array_equal(
        large[-1], model.fitted_.predictor.raw_by(features, None, Engine.PLAIN, 1)
    )


@pytest.mark.parametrize("cover", [None, 0, -1, np.nan, np.inf])
def test_covers_choose_the_splits_that_rows_walk_through_but_not_their_leaves(cover):
    X, y = numeric_table(4000)
    model = hb.RandomForestRegressor(9).fit(X, y)
    if cover is not None:
        nodes = model.model_.nodes.copy()
        nodes["cover"][::3] = cover
        model.fitted_ = model.fitted_.with_model(replace(model.model_, nodes=nodes))
    plan = assert_engines_equal_walk(model, X[:1500] + 0.01)
    assert cover is not None or plan.needs_keys != HAS_WIDE_REGISTERS


def test_trees_for_several_outputs_keep_each_outputs_order():
    X, y = numeric_table(3000)
    source = lightgbm.LGBMClassifier(n_estimators=25, min_split_gain=2, n_jobs=1, verbose=-1)
    plan = assert_engines_equal_walk(hb.from_model(source.fit(X, y.argsort().argsort() // 1000)), X)
    assert plan.tops["n_exits"].min() <= 16 < plan.tops["n_exits"].max()


@pytest.mark.parametrize("processor", [name for name in FEATURES if name != THIS_PROCESSOR])
def test_blocks_are_right_for_every_kind_of_processor(processor, tmp_path):
    X, y = numeric_table(1500)
    X[::9, 0] = np.nan
    trees = [hb.RandomForestRegressor(3, max_leaf_nodes=n) for n in (9, 16, 30, 70, 300, 900)]
    models = [*trees, hb.RandomForestRegressor(12), hb.RandomForestRegressor(9, max_depth=7)]
    tables = X.astype(np.float64) + 0.01, X.astype(np.float32)
    tables += (scipy.sparse.csr_matrix(X * (np.sin(999 * X) > 0.97)),)
    cases = [
        (
            model,
            table,
            model.fitted_.predictor.raw_by(model.fitted_.features(table), None, Engine.PLAIN, 1),
        )
        for model in [model.fit(X, y) for model in models]
        for table in tables
    ]
    subprocess.run(
        [sys.executable, "-m", "tests.processors", processor],
        input=pickle.dumps(cases),
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"},
        cwd=Path(__file__).parents[2],
        check=True,
    )


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingRegressor(n_estimators=150, max_bins=900, categorical_features=[1]),
        hb.RandomForestRegressor(12, max_features=0.5),
    ],
)
def test_blocks_of_sparse_rows_are_masked_by_their_entries(model, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4200, 12)) * (rng.random((4200, 12)) < np.linspace(0.5, 0.02, 12))
    X[:, 1], X[:, 5] = np.abs(X[:, 1] * 3).round(), 0
    y = np.sin(X * np.arange(12)).sum(axis=1) + 4 * X[:, -4:].sum(axis=1)
    X[::97, 9] = np.nan
    model = clone(model).fit(form(X[:3000]), y[:3000])
    X[3600:4100] = 0
    assert_engines_equal_walk(model, form(X[2900:]))
    assert np.array_equal(model.predict(form(X)), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        hb.DecisionTreeRegressor(),
        hb.RandomForestClassifier(3),
        hb.GradientBoostingClassifier(n_estimators=2, max_depth=2),
        hb.GradientBoostingRegressor(learning_rate=0.5),
    ],
)
def test_short_arrays_come_to_take_the_few_rows_path(model):
    X, y = numeric_table(700, 11)
    y = y.argsort().argsort() % 3 if "Classifier" in type(model).__name__ else X.sum(axis=1)
    model = clone(model).fit(X, y)
    X[::9, 0], predictor = np.nan, model.fitted_.predictor
    expected = predictor.raw_by(model.fitted_.features(X), None, Engine.PLAIN, 1)
    assert np.array_equal(predictor.few_rows(X), expected)
    assert predictor.most_quick_rows == 1
    model.predict(np.tile(X, (300, 1)))
    assert predictor.most_quick_rows > 9
    assert np.array_equal(model._raw(X[:9], None), expected[:9])


@pytest.mark.parametrize("scale", [1e-12, 3e-6, 1])
def test_blocks_tell_apart_doubles_that_share_their_high_halves(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    model = hb.RandomForestRegressor(2, max_leaf_nodes=330, max_bins=None)
    model.fit(X * scale + [1, -7, 0], np.sin(9 * X).sum(axis=1))
    assert_engines_equal_walk(model, near_thresholds(model, rng, 4000).to_numpy())


def test_rows_walk_on_through_the_entries_of_a_wide_sparse_matrix():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((9000, 700), density=0.008, format="csr", random_state=rng)
    model = hb.RandomForestRegressor(2, max_features=0.1, bootstrap=False)
    model.fit(X, X @ rng.normal(size=700))
    X.data[::50] = np.nan
    assert len(model.fitted_.predictor.used_features) > 512
    assert assert_engines_equal_walk(model, X[:1100] * 1.1).needs_keys


@pytest.mark.parametrize("left_out", [0, np.nan, pd.NA])
def test_a_sparse_frame_may_have_its_columns_in_any_order(left_out):
    X, y = numeric_table(600)
    X = pd.DataFrame(np.where(X > 0, X, np.where(X < -1, np.nan, 0))).add_prefix("x")
    model = hb.DecisionTreeRegressor().fit(X, y)
    backwards = X.astype(pd.SparseDtype(float, left_out)).iloc[:, ::-1]
    assert_sums_equal(
        model.fitted_.predictor, model.fitted_.features(backwards), None, model._raw(X, None)
    )


@pytest.mark.parametrize("dtype", ["i1", "i4", "f2", ">f8"])
def test_a_wide_matrix_is_not_converted_for_a_few_of_its_columns(dtype):
    X = np.random.default_rng(0).integers(2, size=(200, 99)).astype(dtype)
    model = hb.DecisionTreeRegressor().fit(X, y := 2 * X[:, 7] + X[:, 50])
    assert [column.shape for column in model.fitted_.features(X).owners] == [(200,), (200,)]
    assert np.array_equal(model.predict(X), y)


def test_a_direct_walk_reads_columns_of_every_form():
    X, y = numeric_table(700, 5)
    forms = dict(zip("abcde", ["f4", "f8", "i8", "u1", "?"], strict=True))
    frame = pd.DataFrame(np.abs(3 * X).round(), columns=list(forms)).astype(forms)
    model = hb.RandomForestRegressor(4).fit(frame, y)
    assert len(model.fitted_.predictor.used_features) == 5
    assert_engines_equal_walk(model, frame)


def test_the_engine_suits_the_work_once_its_layout_has_paid():
    X, y = numeric_table(400)
    model = hb.GradientBoostingRegressor(n_estimators=40, max_depth=5).fit(X, y).model_

    def engines(n_features, n_rows, is_dense=True):
        chooser = Chooser(model, n_features)
        return [chooser.choose(n_rows, model.n_trees, is_dense)[0] for _ in range(1000)]

    few = engines(8, 3)
    assert (few[0], few[-1]) == (Engine.PLAIN, Engine.KEYED_PATHS)
    assert set(engines(8, 10**5)) == {Engine.BLOCKS}
    assert set(engines(3000, 10**5)) == {Engine.DIRECT_PATHS}
    assert set(engines(5000, 10**5, is_dense=False)) == {Engine.BLOCKS}
    assert engines(50_000, 9, is_dense=False)[-1] == Engine.DIRECT_PATHS


def test_the_few_rows_path_leaves_anything_unusual_to_the_general_one():
    model = hb.DecisionTreeRegressor().fit({"a": [1, 2, 3], "b": ["7", "8", "8"]}, [0, 5, 9])
    assert model.predict({"a": "3", "b": 8}) == model.predict({"a": 3, "b": "8"}) == 9
    assert model.predict({"a": np.array([1]), "b": ["7"]}) == 0
    with pytest.raises(ValueError, match="lacks 1 of the 2 columns"):
        model.predict({"a": 1})
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(np.zeros((1, 3)))


def test_many_threads_may_predict_with_one_new_model():
    X, y = numeric_table(3000)
    expected = hb.GradientBoostingRegressor(n_estimators=80).fit(X, y).predict(X.astype(np.float32))
    model = hb.GradientBoostingRegressor(n_estimators=80).fit(X, y)

    def agrees(size):
        return np.array_equal(model.predict(X[:size].astype(np.float32)), expected[:size])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(agrees, [1, 3000, 40] * 30))
