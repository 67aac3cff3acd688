import inspect
import pickle
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.distributed import ClusterError, coordinator
from hornbeam.estimators.base import TreeEstimator
from tests.cluster import cluster_of, kill_worker, partitioned, resize
from tests.helpers import assert_same_fit, assert_same_model, mixed_table, numeric_table

BOUNDS = [0, 700, 700, 703, 2900, 4000]


@pytest.fixture(scope="module")
def client():
    with cluster_of(1) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    X, y = mixed_table(BOUNDS[-1])
    X.loc[700:702, "city"] = "Quito"
    labels = pd.Series(np.where(y > 3, "high", "low"))
    labels[700:701] = "only here"
    return X, y, labels


def both(name, **parameters):
    return getattr(hb, name)(**parameters), getattr(hb.distributed, name)(**parameters)


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_gives_the_local_model(client, table, n_workers):
    resize(client, n_workers)
    X, _, labels = table
    weights = np.random.default_rng(0).random(len(X))
    local, on_dask = both(
        "GradientBoostingClassifier", n_estimators=9, n_iter_no_change=2, subsample=0.8
    )
    local.fit(X, labels, weights)
    given = partitioned(X, BOUNDS), partitioned(labels, BOUNDS), partitioned(weights, [0, 5, 4000])
    assert_same_fit(on_dask.fit(*given), local)
    assert on_dask.get_params() == local.get_params()


def test_defaults_named_columns_and_validation_rows_give_the_local_model(client, table):
    X, y, _ = table
    local, on_dask = both("GradientBoostingRegressor", learning_rate=0.8, n_iter_no_change=1)
    local.fit(X[:3000], y[:3000], X_val=X[3000:], y_val=y[3000:])
    frame = X.assign(days=y)
    rows, validation = partitioned(frame, [0, 1000, 3000]), partitioned(frame, [3000, 4000])
    assert_same_fit(on_dask.fit(rows, "days", X_val=validation, y_val="days"), local)


def test_columns_of_a_frame_that_is_shuffled_anew_each_time_stay_together(client):
    X = pd.DataFrame({"x": np.arange(3000.0)})
    frame = partitioned(X.assign(y=X["x"] % 1000 > 499), [0, 1000, 2000, 3000])
    frame = frame.map_partitions(lambda part: part.sample(frac=1))
    model = hb.distributed.GradientBoostingClassifier(n_estimators=9, max_bins=3000)
    assert model.fit(frame[["x"]], frame["y"]).score(X, X["x"] % 1000 > 499) == 1


def test_the_result_is_an_ordinary_model(client, tmp_path):
    X, y = numeric_table()
    model = hb.distributed.GradientBoostingRegressor(n_estimators=3)
    model.fit(da.from_array(X, chunks=(600, 4)), y).save(tmp_path / "model.hb")
    for restored in hb.load(tmp_path / "model.hb"), pickle.loads(pickle.dumps(model.to_local())):
        assert type(restored) is hb.GradientBoostingRegressor
        assert np.array_equal(restored.predict(X), model.predict(X))


def test_predictions_and_explanations_are_lazy_and_keep_the_index(client, table):
    X, _, labels = table
    X = X.set_axis(np.arange(len(X)) * 3)
    local, on_dask = both("GradientBoostingClassifier", n_estimators=3)
    local.fit(X, labels)
    on_dask.fit(X, labels)
    frame = partitioned(X, BOUNDS)
    predicted, proba = on_dask.predict(frame), on_dask.predict_proba(frame)
    assert isinstance(predicted, dd.Series)
    assert predicted.compute().to_dict() == dict(zip(X.index, local.predict(X), strict=True))
    assert np.array_equal(proba.compute(), local.predict_proba(X))
    lazy, eager = on_dask.explain(frame, X[:5]), local.explain(X, X[:5])
    values, base_values = dask.compute(lazy.values, lazy.base_values)
    assert np.allclose(values, eager.values, rtol=0, atol=1e-12)
    assert np.array_equal(base_values, eager.base_values)
    assert on_dask.score(frame, partitioned(labels, BOUNDS)) == local.score(X, labels)
    with pytest.raises(ValueError, match="lacks 1 of the 6 columns"):
        on_dask.predict(frame.drop(columns="city"))


def test_lazy_interactions_explain_each_partition_once(monkeypatch):
    X, y = numeric_table(90)
    model = hb.distributed.GradientBoostingRegressor(n_estimators=2).fit(X, y)
    eager = model.explain(X, interactions=True)
    lazy = model.explain(partitioned(X, [0, 40, 90]), interactions=True)
    calls, explain = [], TreeEstimator.explain
    monkeypatch.setattr(TreeEstimator, "explain", lambda *given: calls.append(1) or explain(*given))
    values, pairs = dask.compute(lazy.values, lazy.interactions, scheduler="sync")
    assert len(calls) == 2
    assert np.allclose(values, eager.values, rtol=0, atol=1e-12)
    assert np.allclose(pairs, eager.interactions, rtol=0, atol=1e-12)


def test_columns_are_named_as_in_a_local_fit(client, table):
    X, y, _ = table
    frame = X.assign(Days=y, Weight=1 + X["count"])[:700]
    local, on_dask = both("GradientBoostingRegressor", n_estimators=2)
    rows = partitioned(frame, [0, 300, 700])
    assert_same_fit(on_dask.fit(rows, "days", "weight"), local.fit(frame, "days", "weight"))
    assert on_dask.score(rows, "days", "weight") == local.score(frame, "days", "weight")
    with pytest.raises(ValueError, match="cannot also be the weights"):
        on_dask.fit(rows, "Days", "Days")


def test_text_and_units_are_read_as_in_a_local_fit(client, tmp_path):
    resize(client, 2)
    rows, path = np.arange(3000), tmp_path / "rows.csv"
    days = pd.date_range("2024-01-01", periods=3000, freq="h", tz="Asia/Tokyo").astype(str)
    X = pd.DataFrame({"day": days, "price": [f"€{row % 89}.50" for row in rows]})
    X.assign(code=days.str[:10]).to_csv(path, index=False)
    y, scan = rows % 24 + rows % 89, hb.scan_table(path, text="code")
    for whole, shared in ((X, dd.from_pandas(X, 3)), (scan, scan)):
        local, on_dask = both("GradientBoostingRegressor", n_estimators=3)
        assert_same_model(local.fit(whole, y), on_dask.fit(shared, y))
        assert on_dask.model_.schema.units == ((0, "UTC offsets"), (1, "EUR"))


def test_an_offset_goes_with_its_partition(client):
    X, y = numeric_table()
    local, on_dask = both("GradientBoostingRegressor", n_estimators=2, loss="poisson")
    rows, offset = partitioned(X, [0, 0, 900, 2000]), partitioned(X[:, 0], [0, 0, 900, 2000])
    local.fit(X, y * y, offset=X[:, 0])
    predicted = on_dask.fit(rows, y * y, offset=offset).predict(rows, offset=offset)
    assert predicted.chunks == rows.chunks[:1]
    assert np.array_equal(predicted.compute(), local.predict(X, offset=X[:, 0]))


def test_bad_input_is_named_with_its_row_in_the_whole_table(client):
    X, y = numeric_table()
    rows, model = partitioned(X, [0, 1000, 2000]), hb.distributed.GradientBoostingRegressor()
    with pytest.raises(ValueError, match=r"y is missing \(NaN\) in 1 of .* first at row 1777 "):
        model.fit(rows, np.where(np.arange(2000) == 1777, np.nan, y))
    with pytest.raises(ValueError, match="each of the 2,000 rows of X, but it has 1,999"):
        model.fit(rows, y[1:])
    with pytest.raises(ValueError, match="A sparse table"):
        model.fit(rows.map_blocks(scipy.sparse.csr_matrix), y)


def test_two_fits_go_on_side_by_side(client):
    X, y = numeric_table(4000)
    rows, rounds = partitioned(X, BOUNDS), [0, 0]

    def fit(number):
        def keep_in_step(progress):
            rounds[number], deadline = progress.n_rounds, time.monotonic() + 120
            while rounds[1 - number] < rounds[number]:
                assert time.monotonic() < deadline, "the other fit is blocked"
                time.sleep(0.01)

        model = hb.distributed.GradientBoostingRegressor(n_estimators=4, callbacks=keep_in_step)
        return model.fit(rows, y, client=client)

    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(fit, range(2)):
            assert_same_fit(model, hb.GradientBoostingRegressor(n_estimators=4).fit(X, y))


def test_a_stopped_fit_goes_on_from_its_checkpoint_even_on_one_machine(client, tmp_path):
    X, y = numeric_table(4000)
    local, on_dask = both("GradientBoostingRegressor", n_estimators=8, subsample=0.7)

    def interrupt(progress):
        if progress.n_rounds == 5:
            raise KeyboardInterrupt

    on_dask.set_params(callbacks=interrupt)
    with pytest.raises(KeyboardInterrupt):
        on_dask.fit(partitioned(X, BOUNDS), y, checkpoint=tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size > 5 * 1000
    resumed = local.fit(X, y, checkpoint=tmp_path / "fit")
    assert_same_fit(resumed, hb.GradientBoostingRegressor(n_estimators=8, subsample=0.7).fit(X, y))
    assert not any(client.run(lambda dask_worker: dask_worker.extensions["hornbeam"]).values())


def test_a_fit_outlives_its_workers(client, table):
    X, y, _ = table
    seen = []

    def kill(progress):
        seen.append(progress.n_rounds)
        if progress.n_rounds in (3, 7):
            kill_worker(client, 0 if progress.n_rounds == 3 else -1)

    local, on_dask = both("GradientBoostingRegressor", n_estimators=10, subsample=0.8)
    on_dask.set_params(callbacks=kill).fit(partitioned(X, BOUNDS), partitioned(y, BOUNDS))
    assert_same_fit(on_dask, local.fit(X, y))
    assert seen == list(range(1, 11))


@pytest.mark.parametrize("how", ["scattered", "tied to the worker", "drawn at random"])
def test_data_that_cannot_be_computed_again_is_an_error(client, monkeypatch, how):
    resize(client, 2)
    monkeypatch.setattr("hornbeam.distributed.coordinator.SECONDS_STUCK", 1)
    X, y = numeric_table()
    doomed, is_random = min(client.nthreads()), how == "drawn at random"
    if how == "scattered":
        part = client.scatter(X, workers=[doomed], hash=False)
    else:
        where = {"workers": [doomed], "allow_other_workers": is_random}
        part = client.submit(lambda: np.random.default_rng().random(X.shape), pure=False, **where)
    rows = da.from_delayed(dask.delayed(part), X.shape, X.dtype)
    model = hb.distributed.GradientBoostingRegressor(
        n_estimators=5, callbacks=lambda progress: progress.n_rounds == 2 and kill_worker(client, 0)
    )
    error = (ValueError, "differ") if is_random else (ClusterError, "cannot compute it again")
    with pytest.raises(error[0], match=error[1]):
        model.fit(rows, y)


def test_data_for_a_worker_that_left_before_the_fit_is_an_error(client, monkeypatch):
    resize(client, 1)
    monkeypatch.setattr("hornbeam.distributed.waiting.SECONDS_STUCK", 0.1)
    X, y = numeric_table()
    part = client.submit(np.zeros, X.shape, workers=["a worker that has left"])
    with pytest.raises(ClusterError, match="restricted to a worker"):
        hb.distributed.GradientBoostingRegressor().fit(da.from_delayed(part, X.shape, float), y)


@pytest.fixture
def idle_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_the_signature_of_fit_is_the_local_one_with_options_for_the_cluster():
    for name in set(hb.distributed.__all__) - {"ClusterError"}:
        local, on_dask = (inspect.signature(estimator.fit).parameters for estimator in both(name))
        assert [item for item in on_dask.values() if item.name in local] == [*local.values()]
        assert on_dask.keys() - local.keys() - {"share"} == {"client"}
        assert "client : distributed.Client" in getattr(hb.distributed, name).fit.__doc__


def test_a_worker_that_restarts_or_leaves_early_counts_as_lost(client, monkeypatch, idle_port):
    """Neither has a transport: the first has no handlers either, and the scheduler no second."""
    resize(client, 1)
    X, y = numeric_table()
    found = [{f"tcp://127.0.0.1:{idle_port}": 1}]
    monkeypatch.setattr(
        coordinator, "await_workers", lambda client: found.pop() if found else client.nthreads()
    )

    def forget(progress):
        if progress.n_rounds == 2:
            client.run(lambda dask_worker: dask_worker.handlers.pop("hornbeam_status") and None)

    local, on_dask = both("GradientBoostingRegressor", n_estimators=4)
    assert_same_fit(on_dask.set_params(callbacks=forget).fit(X, y, client=client), local.fit(X, y))


def test_rows_that_the_client_sent_are_sent_again(client, table, tmp_path):
    X, y, _ = table
    X.assign(days=y).to_parquet(tmp_path / "rows.parquet")
    local, on_dask = both("GradientBoostingRegressor", n_estimators=5)
    on_dask.set_params(callbacks=lambda progress: progress.n_rounds == 2 and kill_worker(client, 0))
    on_dask.fit(tmp_path / "rows.parquet", "days", client=client)
    assert_same_fit(on_dask, local.fit(X, y))


@pytest.mark.parametrize("family", ["boosting", "extra-trees"])
def test_the_command_gives_the_local_model_and_score(client, table, run, family):
    X, _, labels = table
    X.assign(level=labels)[1000:1300].to_csv("rows.csv", index=False)
    fit = "fit", "rows.csv", "--target", "level", "--model", family, "--set", "n_estimators=3"
    alone = run(*fit, "-o", "model.hb")
    local = hb.load("model.hb")
    # In a process of its own, where there is no default client.
    more = "-o", "model.hb", "--scheduler", client.scheduler.address, "--checkpoint", "c"
    command = [sys.executable, "-m", "hornbeam", *fit, *more]
    on_dask = subprocess.run(command, capture_output=True, text=True)
    assert (on_dask.returncode, on_dask.stdout) == (0, alone[1]), on_dask.stderr
    assert_same_model(hb.load("model.hb"), local)


def test_an_adaptive_cluster_in_this_process_starts_a_worker_for_rows_in_memory():
    X, y = numeric_table(300)
    local, on_dask = both("RandomForestRegressor", n_estimators=2)
    with cluster_of(0, processes=False, protocol="tcp://") as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=10**4)
        assert_same_model(on_dask.fit(X, y, client=client), local.fit(X, y))


def test_the_command_names_the_models_that_a_cluster_fits(run):
    pd.DataFrame({"x": [1, 2], "y": [3, 4]}).to_csv("rows.csv")
    code, _, error = run(
        "fit", "rows.csv", "--target", "y", "-o", "m.hb", "--model", "auto", "--scheduler", "a:1"
    )
    assert code == 1
    assert "--scheduler takes --model boosting, forest, extra-trees, but not auto" in error


def test_metrics_thresholds_and_rounds_are_the_local_ones(client, table):
    resize(client, 2)
    X, y, _ = table
    labels, weights, seen = pd.Series(y > 4), np.random.default_rng(0).random(len(X)), []
    metrics = ["auc", "f1", lambda y, probability: np.abs(y - probability).mean()]
    local, on_dask = both(
        "GradientBoostingClassifier", n_estimators=40, n_iter_no_change=3, eval_metric=metrics
    )
    local.fit(X, labels, weights)
    on_dask.set_params(callbacks=seen.append).fit(X, labels, weights, client=client)
    np.testing.assert_equal(on_dask.evals_result_, local.evals_result_)
    assert seen[0].metrics["auc"] == local.evals_result_["auc"][0]
    assert on_dask.best_params_ == local.best_params_
    assert on_dask.tune_threshold().threshold_ == local.tune_threshold().threshold_
    frame = dd.from_pandas(X.assign(label=labels), npartitions=2)
    on_dask.tune_threshold(frame, "label", costs=(1, 5))
    expected = local.tune_threshold(X, labels, costs=(1, 5)).predict(X, n_rounds=3)
    assert np.array_equal(on_dask.predict(frame, n_rounds=3).compute(), expected)
    assert not hasattr(hb.distributed.GradientBoostingRegressor, "tune_threshold")
