from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import hornbeam as hb
from hornbeam.trees.histogram import workspace
from tests.helpers import assert_same_model, mixed_table, numeric_table
from tests.systems import child_process

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier
BOOSTERS = [
    (Regressor(max_depth=8), None),
    (Regressor(loss="huber", subsample=0.7, max_features=0.5), None),
    (Regressor(max_leaf_nodes=40, min_samples_leaf=9, max_bins=1000), None),
    (Classifier(subsample=0.5, max_features="sqrt"), [0.4]),
    (Classifier(), [0.1, 0.3, 0.5, 0.7, 0.9]),
    (Classifier(method="gradient", subsample=0.8), [0.3, 0.6]),
]


def target(y, shares):
    return y if shares is None else np.searchsorted(np.quantile(y, shares), y)


@pytest.mark.parametrize(("model", "shares"), BOOSTERS)
def test_any_number_of_threads_gives_the_same_bits(model, shares):
    X, y = mixed_table(12_345)
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    model = clone(model).set_params(n_estimators=6, n_iter_no_change=3)
    alone, *others = (
        clone(model).set_params(n_jobs=n).fit(X, target(y, shares), weights) for n in (1, 2, 3, 7)
    )
    for other in others:
        assert_same_model(alone, other)
        assert np.array_equal(alone.validation_score_, other.validation_score_)


def test_threads_agree_on_a_table_beyond_the_cache():
    X, y = numeric_table(300_000, 20)
    X[:, 4] = np.arange(len(X)) == 77_777  # Too rare for a sample to be sure of.
    y[77_777] = 1e3
    alone, shared = (Regressor(n_estimators=2, max_depth=10, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_same_model(alone, shared)
    assert np.mean((alone.predict(X) - y) ** 2) / 2 == pytest.approx(
        alone.train_score_[-1], rel=1e-5
    )
    assert alone.feature_importances_[4] > 0


@pytest.mark.parametrize(("model", "shares"), BOOSTERS)
def test_warm_start_equals_one_fit(model, shares, tmp_path):
    X, y = mixed_table(2000)
    y = target(y, shares)
    whole = clone(model).set_params(n_estimators=20).fit(X, y)
    clone(model).set_params(n_estimators=10, warm_start=True).fit(X, y).save(tmp_path / "half.hb")
    resumed = hb.load(tmp_path / "half.hb").set_params(n_estimators=20).fit(X, y)
    assert_same_model(whole, resumed)
    assert np.array_equal(whole.train_score_, resumed.train_score_)


def test_giving_up_histograms_changes_nothing(monkeypatch):
    X, y = mixed_table()
    roomy = Regressor(n_estimators=3, max_leaf_nodes=200).fit(X, y)
    monkeypatch.setattr(workspace, "_POOL_BYTES", 0)
    assert_same_model(roomy, clone(roomy).fit(X, y))


@given(
    seed=st.integers(0, 10**6),
    density=st.sampled_from([0.02, 0.15, 0.6]),
    n_columns=st.sampled_from([3, 70, 200]),
    form=st.sampled_from([scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.coo_array]),
    options=st.sampled_from(
        [
            {},
            {"max_bins": 5},
            {"min_samples_leaf": 4, "subsample": 0.8},
            {"categorical_features": [0]},
            {"n_iter_no_change": 2, "max_features": 0.5},
        ]
    ),
)
def test_dense_sparse_and_stored_zeros_give_one_model(seed, density, n_columns, form, options):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, n_columns)).round(1) * (rng.random((500, n_columns)) < density)
    y, weights = X[:, :3].sum(axis=1) + rng.normal(0, 0.1, 500), rng.integers(0, 3, 500)
    X[rng.random(X.shape) < 0.01] = np.nan
    with_zeros = scipy.sparse.csr_matrix(np.where(rng.random(X.shape) < 0.05, 99, 0) + X)
    with_zeros.data = X[with_zeros.nonzero()]
    dense = Regressor(n_estimators=4, **options).fit(X, y, weights)
    for sparse in (form(X), with_zeros):
        model = clone(dense).fit(sparse, y, weights)
        assert_same_model(dense, model)
        assert np.array_equal(model.predict(sparse), dense.predict(X))


def test_a_sparse_table_too_large_to_be_dense_fits():
    rng, size = np.random.default_rng(0), 300_000
    y = rng.integers(0, 2, size)
    X = scipy.sparse.csr_matrix((np.ones(size), (np.arange(size), y * rng.integers(1, size, size))))
    assert Classifier(n_estimators=2).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("max_bins", [16, 255])
@pytest.mark.parametrize(
    ("model", "shares"),
    [
        (Regressor(), None),
        (Regressor(loss="absolute_error"), None),
        (Classifier(), [0.4]),
        (Classifier(), [0.3, 0.6]),
    ],
)
def test_whole_weights_equal_repeated_rows(model, shares, max_bins):
    X, y = mixed_table(1500)
    y, weights = target(y, shares), np.random.default_rng(1).integers(0, 4, 1500)
    model = clone(model).set_params(n_estimators=15, max_bins=max_bins)
    rows = np.repeat(np.arange(1500), weights)
    weighted, repeated = clone(model).fit(X, y, weights), clone(model).fit(X.iloc[rows], y[rows])
    for field in ("feature", "threshold", "missing_left", "cover"):
        assert np.array_equal(weighted.model_.nodes[field], repeated.model_.nodes[field])
    np.testing.assert_allclose(weighted.model_.values, repeated.model_.values, atol=1e-12)


def fit_threaded(_=None):
    X, y = numeric_table(20_000)
    return Regressor(n_estimators=5, n_jobs=2).fit(X, y).predict(X).tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_agree_in_a_child_process_and_on_several_threads_at_once():
    expected = fit_threaded()
    with child_process() as pool:
        assert pool.apply_async(fit_threaded).get(120) == expected
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(fit_threaded, range(8))) == {expected}
