import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score

import hornbeam as hb
from hornbeam.core.features import keys_of
from hornbeam.core.keys import floats_of_keys
from hornbeam.data.algebra import products, solve
from hornbeam.data.extraction import extract
from hornbeam.data.inference import infer_schema
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.data.signal import make_signal
from hornbeam.data.statistics import N_BLOCKS, CategoryStatistics
from hornbeam.data.table import as_table
from tests.helpers import assert_same_model, mixed_table, numeric_table

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier


def statistics_of(categories, residuals, training, blocks, groups=None):
    table, rows = (
        as_table(pd.DataFrame({"category": categories.astype(str)})),
        np.arange(len(categories)),
    )
    schema = infer_schema(table, None, (), (), True)
    features = extract(table, schema, np.arange(1), np.arange(1))
    signal = make_signal(-residuals[None], np.ones(len(rows)), None, rows, len(rows))
    fitted = CategoryStatistics(schema, features, rows, signal, groups, None, True).fit(
        training, blocks
    )
    return fitted, signal.residuals[0]


@given(seed=st.integers(0, 999), n_categories=st.integers(2, 40))
def test_a_rare_category_gives_each_row_the_mean_of_other_blocks_alone(seed, n_categories):
    rng = np.random.default_rng(seed)
    categories, training = rng.integers(0, n_categories, 90), np.arange(70)
    blocks = rng.integers(0, N_BLOCKS, 70)
    fitted, residuals = statistics_of(categories, rng.normal(size=90), training, blocks)
    for row, value in enumerate(fitted[0][1]):
        seen = (categories[:70] == categories[row]) & (blocks != (blocks[row] if row < 70 else -1))
        assert value == pytest.approx(residuals[:70][seen].sum() / (seen.sum() + 2), abs=1e-4)


def test_held_out_targets_change_no_value_that_a_fit_sees():
    rng = np.random.default_rng(0)
    categories, residuals = rng.zipf(1.5, 3000) % 200, rng.choice([-1.0, 1.0], 3000)
    split = np.arange(2000), rng.integers(0, N_BLOCKS, 2000)
    before, _ = statistics_of(categories, residuals, *split)
    after, _ = statistics_of(
        categories, np.where(np.arange(3000) < 2000, residuals, -residuals), *split
    )
    for (_, first), (_, second) in zip(before, after, strict=True):
        assert np.array_equal(first, second)


def test_a_count_leaves_out_the_row_and_its_group():
    categories, rows = np.repeat(np.arange(40), 6), np.arange(240)
    for groups, expected in ((None, 5), (rows // 2, 4), (categories, 0)):
        (_, (lookup, counts)), _ = statistics_of(
            categories, rows % 2 - 0.5, rows, rows % 10, groups
        )
        assert set(counts) == {expected}
        assert lookup.values.tolist() == [6] * 40 + [0]


def naive_value(schema, feature, X):
    if feature < schema.first_learned:
        return X.iloc[:, feature].to_numpy(float)
    how = schema.learned[feature - schema.first_learned]
    if isinstance(how, Linear):
        total = np.zeros(len(X))
        for term in how.terms:
            clipped = np.clip(naive_value(schema, term["feature"], X), term["low"], term["high"])
            total += np.nan_to_num((clipped - term["centre"]) * term["weight"])
        return total.astype(np.float32).astype(float)
    cells = np.zeros(len(X), int)
    for column in how.columns:
        categories = schema.kinds[column].categories
        codes = [
            categories.index(cell) + 1 if cell in categories else 0 for cell in X.iloc[:, column]
        ]
        cells = cells * (len(categories) + 1) + codes
    table = dict(zip(how.cells.tolist(), how.values.tolist(), strict=False))
    return np.array([table.get(cell, how.values[-1]) for cell in cells.tolist()], float)


def test_learned_features_are_what_their_descriptions_say():
    X, y = mixed_table(3000)
    X["clerk"] = [f"clerk {number}" for number in np.arange(len(X)) % 50]
    schema = Regressor(linear_columns=True).fit(X[:2000], y[:2000]).model_.schema
    kinds = {(type(how), len(getattr(how, "columns", ()))) for how in schema.learned}
    assert kinds == {(Linear, 0), (Lookup, 1), (Lookup, 2)}
    new = X[2000:].copy()
    new.iloc[:3, 0], new.iloc[5, 3] = [np.inf, -np.inf, 1e300], "never seen"
    wanted = np.arange(schema.first_learned, schema.n_features)
    features = extract(as_table(new), schema, np.arange(schema.n_columns), wanted)
    for place, feature in enumerate(wanted):
        found = floats_of_keys(keys_of(features, place))
        assert np.array_equal(found, naive_value(schema, feature, new))


@pytest.mark.parametrize("model", [Classifier(), hb.AutoClassifier()])
@pytest.mark.parametrize("rows_per_id", [1, 3, 150])
def test_a_column_of_ids_predicts_a_random_target_no_better_than_chance(model, rows_per_id):
    rng = np.random.default_rng(rows_per_id)
    ids = rng.permutation(12_000) // rows_per_id
    X = pd.DataFrame({"id": [f"id {number}" for number in ids], "noise": rng.normal(size=len(ids))})
    y = rng.integers(0, 2, len(ids))
    model.fit(X[:8000], y[:8000])
    probabilities = model.predict_proba(X[8000:])[:, 1]
    assert roc_auc_score(y[8000:], probabilities) == pytest.approx(0.5, abs=0.03)
    assert np.abs(probabilities - 0.5).mean() < 0.03
    reported = model.cv_loss_ if hasattr(model, "cv_loss_") else model.validation_score_[-1]
    assert reported == pytest.approx(np.log(2), abs=0.003)


def test_statistics_learn_from_more_categories_than_a_set_can_hold(tmp_path):
    rng = np.random.default_rng(0)
    effects, categories = rng.normal(size=70_000), np.tile(np.arange(70_000), 3)
    X, y = pd.DataFrame({"user": categories.astype(str)}), effects[categories]
    Regressor(n_estimators=30, category_statistics=True).fit(X, y).save(tmp_path / "users.hb")
    predicted = hb.load(tmp_path / "users.hb").predict(X[:70_000])
    assert min(r2_score(y[part], predicted[part]) for part in np.split(np.arange(70_000), 14)) > 0.8


def test_a_pair_of_categories_is_learned_where_neither_tells_anything():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 40, (2, 12_000))
    y = rng.normal(size=(40, 40))[first, second]
    X = pd.DataFrame({"first": first.astype(str), "second": second.astype(str)})
    assert Regressor().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.9


def test_linear_columns_find_a_small_difference_between_large_columns():
    rng = np.random.default_rng(0)
    start, hours = rng.uniform(0, 1e4, 2000), rng.uniform(0, 100, 2000)
    X, y = np.column_stack([start, start + hours]), hours > 50
    scores = [
        Classifier(linear_columns=choice).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
        for choice in (False, None)
    ]
    assert scores[0] < 0.8 < 0.93 < scores[1]


def test_constraints_hold_with_learned_features():
    X, y = numeric_table(1500, 4)
    X[:, 1] += X[:, 2]
    model = hb.AutoRegressor(monotonic_cst=[0, 0, 1, 0]).fit(X, y)
    assert np.diff(hb.partial_dependence(model, X[:50], 2).individual).min() >= 0
    apart = Regressor(interaction_cst="no_interactions").fit(*mixed_table(500)).model_.schema
    assert all(len(apart.source_columns(at)) == 1 for at in range(apart.n_features))


def test_dense_and_sparse_rows_give_one_default_model():
    model, (X, y) = Regressor(linear_columns=True), numeric_table(600, 5)
    X[np.random.default_rng(0).random(X.shape) < 0.6] = 0
    dense, sparse = (clone(model).fit(table, y) for table in (X, scipy.sparse.csr_matrix(X)))
    assert dense.model_.schema.learned
    assert_same_model(dense, sparse)
    assert np.array_equal(dense.predict(X), dense.predict(scipy.sparse.csc_matrix(X)))


def test_a_warm_start_sees_the_statistics_that_the_first_rounds_saw():
    X, y = mixed_table(2000)
    options = {"category_statistics": True, "linear_columns": True}
    whole = Regressor(n_estimators=20, **options).fit(X, y)
    resumed = Regressor(n_estimators=10, warm_start=True, **options).fit(X, y)
    resumed.set_params(n_estimators=20).fit(X, y)
    assert np.array_equal(resumed.predict(X), whole.predict(X))
    other = mixed_table(2000, seed=1)
    assert resumed.set_params(n_estimators=40).fit(*other).score(X, y) > whole.score(X, y)


@given(size=st.integers(1, 70), length=st.integers(1, 1200))
def test_products_and_solutions_are_numpys(size, length):
    rng = np.random.default_rng(size)
    left, right = rng.integers(-999, 999, (size, length)), rng.integers(-999, 999, (3, length))
    assert np.array_equal(products(left), left @ left.T)
    targets = products(right, left)
    assert np.array_equal(targets, right @ left.T)
    matrix = products(left) + 1e6 * np.eye(size)
    np.testing.assert_allclose(
        solve(matrix, targets).T, np.linalg.solve(matrix, targets.T), atol=1e-9
    )


def test_a_ridge_column_on_a_short_wide_table_is_not_overtrusted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 80)), rng.integers(0, 2, 120)
    model = Classifier(n_estimators=1, max_depth=1, learning_rate=1.0, linear_columns=True)
    assert model.fit(X, y).train_score_[0] > 0.6


def test_a_loss_with_no_hessians_gets_learned_features_too():
    X, y = mixed_table(500)
    model = Regressor(loss=lambda y, raw: (np.tanh(raw - y), 0), method="gradient").fit(X, y)
    assert model.model_.schema.learned
    assert model.score(*mixed_table(500, seed=1)) > 0.7
