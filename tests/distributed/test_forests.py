import time

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.distributed.coordinator import Coordinator
from tests.cluster import cluster_of, kill_worker, partitioned, resize
from tests.helpers import assert_same_forest, mixed_table, numeric_table

BOUNDS = [0, 300, 300, 303, 1100, 1500]


@pytest.fixture(scope="module")
def client():
    with cluster_of(1) as client:
        yield client


def both(name, **parameters):
    return getattr(hb, name)(**parameters), getattr(hb.distributed, name)(**parameters)


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_gives_the_local_forest(client, n_workers):
    resize(client, n_workers)
    X, y = mixed_table(BOUNDS[-1])
    X.loc[300:302, "city"] = "Quito"
    labels = pd.Series(np.where(y > 3, "high", "low"))
    labels[300:301] = "only here"
    weights = np.random.default_rng(0).integers(0, 3, len(X)) / 1.7
    given = partitioned(X, BOUNDS), partitioned(labels, BOUNDS), partitioned(weights, [0, 5, 1500])
    local, on_dask = both("RandomForestClassifier", n_estimators=5, oob_score=True)
    local.fit(X, labels, weights)
    for share in "trees", "rows":
        assert_same_forest(on_dask.fit(*given, share=share), local)
        assert np.array_equal(on_dask.predict_set(X), local.predict_set(X))
    assert on_dask.get_params() == local.get_params()


def test_a_warm_started_forest_saves_as_the_local_one_and_predicts_lazily(client, tmp_path):
    X, y = mixed_table(BOUNDS[-1])
    frame = partitioned(X.assign(days=y), BOUNDS)
    parameters = {"bootstrap": True, "min_samples_leaf": 9, "warm_start": True, "oob_score": True}
    local, on_dask = both("ExtraTreesRegressor", **parameters)
    for n_trees in 3, 8:
        local.set_params(n_estimators=n_trees).fit(X, y)
        on_dask.set_params(n_estimators=n_trees).fit(frame, "days")
    assert np.array_equal(on_dask.predict_interval(frame).compute(), local.predict_interval(X))
    on_dask.save(tmp_path / "on_dask.hb")
    local.save(tmp_path / "local.hb")
    assert (tmp_path / "on_dask.hb").read_bytes() == (tmp_path / "local.hb").read_bytes()


def test_several_outputs_and_bad_input(client):
    X, _ = numeric_table(BOUNDS[-1])
    rows, labels = partitioned(X, BOUNDS), X[:, :2] > 0
    local, on_dask = both("ExtraTreesClassifier", n_estimators=2)
    assert_same_forest(on_dask.fit(rows, partitioned(labels, BOUNDS)), local.fit(X, labels))
    with pytest.raises(ValueError, match="With several outputs"):
        on_dask.predict_proba(rows)
    with pytest.raises(ValueError, match="share must be"):
        on_dask.fit(rows, labels, share="columns")
    with pytest.raises(ValueError, match="X has no rows"):
        on_dask.fit(rows[:0], labels[:0])
    assert_same_forest(on_dask, local)


def test_ctrl_c_on_the_client_stops_the_kernels_of_the_workers(client, monkeypatch):
    resize(client, 1)

    def wait_in_the_first_tree(dask_worker):
        from hornbeam.trees.cart import builder as cart

        def start_tree(grower, *given):
            cart.start_tree, dask_worker.stop_flag = original, grower.search.stop
            deadline = time.monotonic() + 120
            while not grower.search.stop[0] and time.monotonic() < deadline:
                time.sleep(0.01)
            original(grower, *given)

        original, cart.start_tree = cart.start_tree, start_tree

    def flags():
        flags = client.run(lambda dask_worker: list(getattr(dask_worker, "stop_flag", ())))
        return next(iter(flags.values()))

    def press_ctrl_c(coordinator, entries):
        if flags():
            raise KeyboardInterrupt

    X, y = numeric_table(BOUNDS[-1])
    local, on_dask = both("RandomForestRegressor", n_estimators=2, ccp_alpha=1e-4)
    client.run(wait_in_the_first_tree)
    monkeypatch.setattr(Coordinator, "_keep", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        on_dask.fit(partitioned(X, BOUNDS), y)
    monkeypatch.undo()
    assert_same_forest(on_dask.fit(partitioned(X, BOUNDS), y), local.fit(X, y))
    assert flags() == [1]


@pytest.mark.parametrize("oob_score", [False, True])
def test_a_forest_outlives_a_worker_and_grows_no_tree_twice(client, oob_score, monkeypatch):
    resize(client, 3)
    X, y = numeric_table(BOUNDS[-1])
    members, keep, attempts, attempt = [], Coordinator._keep, [], Coordinator._attempt

    def kill_after_first_tree(coordinator, entries):
        keep(coordinator, entries)
        had_none = not members
        members.extend(entry.number for entry in entries if entry.record)
        if had_none and members:
            kill_worker(client, 0)

    monkeypatch.setattr(Coordinator, "_keep", kill_after_first_tree)
    monkeypatch.setattr(
        Coordinator, "_attempt", lambda *given: attempts.append(1) or attempt(*given)
    )
    local, on_dask = both("RandomForestRegressor", n_estimators=8, oob_score=oob_score)
    assert_same_forest(on_dask.fit(partitioned(X, BOUNDS), y, share="rows"), local.fit(X, y))
    assert len(attempts) > 1
    assert sorted(members) == list(range(8))
