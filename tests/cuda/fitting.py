"""The device against the CPU, through the estimators: on a GPU, or with NUMBA_ENABLE_CUDASIM=1."""

import os
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numba import cuda
from sklearn.base import clone

import hornbeam as hb
from hornbeam.learners.boosting import device_factory as device_setup
from hornbeam.trees.cuda import encoding, workspace
from tests.helpers import assert_same_model, numeric_table
from tests.new_loss import with_expectile

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
N_ROWS = 60 if IS_SIMULATED else 50_000
SMALL = {"n_estimators": 2, "max_depth": 3, "max_bins": 8} if IS_SIMULATED else {"n_estimators": 8}
Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier


def shared_array(block, shape, dtype):
    """The simulator's version can give two threads that arrive together an array each."""
    caller = sys._getframe(1)
    return block._allocations.setdefault((caller.f_code, caller.f_lineno), np.full(shape, 7, dtype))


@pytest.fixture(autouse=True)
def _suit_the_simulator(monkeypatch):
    if IS_SIMULATED:
        # Its scheduler spins with the GIL held, so each barrier costs a switch interval.
        sys.setswitchinterval(1e-5)
        monkeypatch.setattr("numba.cuda.simulator.kernelapi.FakeCUDAShared.array", shared_array)
        monkeypatch.setattr(workspace, "FEWEST_IN_CHUNK", 25)
        monkeypatch.setattr(encoding, "_CELLS_PER_PIECE", 150)


def table(n_columns=5, n_rows=N_ROWS, seed=0):
    X, y = numeric_table(n_rows, n_columns, seed)
    X[::7, 3] = np.nan
    return X, y


def assert_as_on_cpu(estimator, X, y, **arguments):
    on_cpu = clone(estimator).fit(X, y, **arguments)
    on_device = clone(estimator).set_params(device="cuda").fit(X, y, **arguments)
    assert len(on_cpu.model_.nodes) > on_cpu.model_.n_trees
    assert_same_model(on_cpu, on_device)
    assert on_device.train_score_ == pytest.approx(on_cpu.train_score_, rel=1e-9)
    assert on_device.validation_score_ == pytest.approx(on_cpu.validation_score_, rel=1e-9)
    return on_device


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"subsample": 0.7, "max_features": 0.6, "max_features_per_tree": 0.8},
        {"min_samples_leaf": 6, "l1_regularization": 0.5, "min_split_gain": 0.1},
        {"monotonic_cst": [1, 0, -1, 1, 0], "interaction_cst": [[0, 1], [2, 3]]},
        {"max_leaf_nodes": 5, "max_depth": None},
    ],
    ids=lambda parameters: next(iter(parameters), "plain"),
)
def test_regression_gives_the_cpus_trees(parameters):
    assert_as_on_cpu(Regressor(**SMALL | parameters), *table())


def test_a_newly_added_loss_gives_the_cpus_trees(monkeypatch):
    assert_as_on_cpu(with_expectile(monkeypatch, **SMALL | {"max_depth": 1}), *table())


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_deviances_with_an_offset_give_the_cpus_trees(loss):
    X, y = table()
    estimator = Regressor(loss=loss, **SMALL | {"max_depth": 1})
    assert_as_on_cpu(estimator, X.astype(np.float32), np.exp(y / 3) / 10, offset=X[:, 0] / 10)


@pytest.mark.parametrize(("loss", "step"), [("log_loss", 1), ("exponential", 0.37)])
def test_two_weighted_classes_give_the_cpus_trees(loss, step):
    X, y = table()
    estimator, weights = Classifier(loss=loss, **SMALL), np.arange(len(y)) % 4 * step
    assert_as_on_cpu(estimator, np.asfortranarray(X), y > 0, sample_weight=weights)


def test_many_classes_and_many_targets_give_the_cpus_trees():
    X, y = table(4)
    shallow = SMALL | {"max_depth": 1}
    assert_as_on_cpu(Classifier(**shallow), X, np.digitize(y, [-0.5, 0.5]))
    assert_as_on_cpu(Regressor(**shallow), X, np.column_stack([y, X[:, 0]]))


def test_a_huge_target_gets_wide_sums_as_on_the_cpu():
    X, y = table()
    y[:12] = [1e12, -1e12] * 6  # More than would be capped.
    assert_as_on_cpu(Regressor(min_samples_leaf=2, **SMALL), X, y)


@pytest.mark.parametrize(("n_categories", "rare_ones_tell"), [(20, True), (300, True), (70, False)])
def test_categories_give_the_cpus_trees(n_categories, rare_ones_tell):
    rng = np.random.default_rng(0)
    shops = rng.permutation(max(N_ROWS, 3 * n_categories + 40)) % n_categories
    if not rare_ones_tell:
        shops[::2] %= 2
    X = pd.DataFrame({"shop": shops.astype(str), "size": rng.normal(size=len(shops))})
    X.loc[:9, "shop"] = None
    effects = rng.normal(size=n_categories) if rare_ones_tell else np.arange(n_categories) == 1
    y = 3 * effects[shops] + X["size"]
    fitted = assert_as_on_cpu(Regressor(**SMALL | {"max_depth": 2}), X, y)
    assert len(fitted.model_.sets)


def test_buckets_too_many_for_shared_memory_give_the_cpus_trees():
    X, y = table(4, max(N_ROWS, 1100))
    y[:12] = [1e12, -1e12] * 6  # More than would be capped.
    estimator = Regressor(n_estimators=1, max_depth=1, max_bins=4000, min_samples_leaf=2)
    assert_as_on_cpu(estimator, X[:, :2], y)


def test_a_small_pool_of_histograms_changes_nothing(monkeypatch):
    monkeypatch.setattr(workspace, "POOL_BYTES", 1)
    assert_as_on_cpu(Regressor(**SMALL | {"n_estimators": 1, "max_depth": 4}), *table(4))


def test_sparse_and_constant_columns_give_the_cpus_trees():
    X, y = table(6)
    X[np.abs(X) < 0.7], X[:, 1] = 0, 0
    assert_as_on_cpu(Regressor(**SMALL | {"n_estimators": 1}), scipy.sparse.csr_matrix(X), y)
    assert Regressor(device="cuda", **SMALL).fit(X[:, [1]], y).predict(X[:1, [1]]) == pytest.approx(
        y.mean(), abs=1e-6
    )


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_row_or_two_give_the_cpus_model(n_rows):
    X, y = table(4, n_rows)
    estimator = Regressor(n_estimators=1, subsample=0.5)
    assert_same_model(clone(estimator).fit(X, y), estimator.set_params(device="cuda").fit(X, y))


def test_early_stopping_sees_the_cpus_losses():
    X, y = table(4)
    hasty = {"n_estimators": 20, "max_depth": 1, "n_iter_no_change": 1, "tol": 0.1}
    estimator, (X_val, y_val) = Regressor(**SMALL | hasty), table(4, seed=1)
    fitted = assert_as_on_cpu(
        estimator.set_params(eval_metric="mae"), X, y, X_val=X_val, y_val=y_val
    )
    assert fitted.stopped_early_
    assert fitted.evals_result_["mae"][-1] == pytest.approx(
        abs(fitted.predict(X_val) - y_val).mean()
    )
    assert_as_on_cpu(estimator.set_params(validation_fraction=0.3), X, y)


def test_auto_is_plain_trees_stopped_early():
    X, y = table(4)
    hasty = {"max_depth": 1, "max_bins": 8, "n_iter_no_change": 1, "tol": 0.1}
    fitted = Regressor(device="cuda", **hasty).fit(X, y)
    assert fitted.stopped_early_
    assert not fitted.model_.schema.learned
    assert fitted.get_params() == Regressor(device="cuda", **hasty).get_params()


def test_a_warm_start_goes_on_from_the_cpu_and_the_model_is_ordinary(tmp_path):
    X, y = table(4)
    shallow = SMALL | {"max_depth": 2, "n_estimators": 1}
    fitted = Regressor(warm_start=True, **shallow).fit(X, y)
    fitted.set_params(device="cuda", n_estimators=2).fit(X, y)
    assert_same_model(fitted, Regressor(**shallow | {"n_estimators": 2}).fit(X, y))
    fitted.save(tmp_path / "model")
    for restored in hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert np.array_equal(restored.predict(X), fitted.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_device_arrays_are_fitted_and_predicted_where_they_lie(dtype):
    X, y = table(4)
    X, labels, shallow = X.astype(dtype), (y > 0) * 1, SMALL | {"max_depth": 2}
    on_cpu = Classifier(**shallow).fit(X, labels)
    fitted = Classifier(device="cuda", **shallow).fit(cuda.to_device(X), cuda.to_device(labels))
    assert_same_model(on_cpu, fitted)
    assert np.array_equal(fitted.predict_proba(cuda.to_device(X)), on_cpu.predict_proba(X))


def test_a_value_that_the_sample_of_a_device_array_misses_keeps_its_bin(monkeypatch):
    monkeypatch.setattr(device_setup, "SAMPLE_ROWS", 3)
    X = (np.arange(N_ROWS) == 17)[:, None] * 1.0
    estimator = Regressor(n_estimators=1, learning_rate=1, l2_regularization=0, device="cuda")
    assert estimator.fit(cuda.to_device(X), X[:, 0]).predict(X) == pytest.approx(X[:, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ({"loss": "huber"}, "loss='huber'"),
        ({"loss": "quantile"}, "loss='quantile'"),
        ({"loss": lambda y, raw: (raw - y, y)}, "a function as loss"),
        ({"loss": "poisson", "method": "gradient"}, "method='gradient'"),
        ({"splitter": "random"}, "splitter='random'"),
        ({"symmetric_trees": True}, "symmetric_trees=True"),
        ({"vector_leaves": True}, "vector_leaves=True"),
        ({"category_statistics": True}, "category_statistics=True"),
        ({"linear_columns": True}, "linear_columns=True"),
    ],
)
def test_what_only_the_cpu_does_is_refused_by_name(parameters, name):
    X, y = table()
    with pytest.raises(ValueError, match=f"device='cuda' does not support {name}"):
        Regressor(device="cuda", **parameters).fit(X, np.abs(y))


def test_ranking_and_unsuitable_device_arrays_are_refused():
    X, y = table()
    with pytest.raises(ValueError, match="does not support ranking"):
        hb.GradientBoostingRanker(device="cuda").fit(X, y > 0, groups=np.arange(len(y)) // 6)
    with pytest.raises(ValueError, match="float32 or float64, but this one is int64"):
        Regressor(device="cuda").fit(cuda.to_device(np.ones((len(y), 2), np.int64)), y)
    with pytest.raises(ValueError, match="categories or dates with X on the GPU"):
        Regressor(device="cuda", categorical_features=[0]).fit(cuda.to_device(X.round()), y)


def test_too_little_memory_is_a_memory_error(monkeypatch):
    def fail(*arguments, **options):
        error = RuntimeError()
        error.code = 2  # As the driver's CUDA_ERROR_OUT_OF_MEMORY.
        raise error

    monkeypatch.setattr(cuda, "device_array", fail)
    with pytest.raises(MemoryError, match="GPU has too little memory"):
        Regressor(device="cuda", **SMALL).fit(*table())
