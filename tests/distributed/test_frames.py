"""Fits and predictions on Dask frames, whose optimiser changes their columns and partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hornbeam as hb
from tests.cluster import cluster_of
from tests.dask_frames import FEATURES, SOURCES, STEPS, orders, some_pairs, write_orders
from tests.helpers import assert_same_model

ORDERS = orders()


@pytest.fixture(scope="module", autouse=True)
def client():
    """In this process, so that the tests see what the workers read."""
    with cluster_of(1, processes=False, protocol="tcp://") as client:
        yield client


@pytest.fixture(scope="module")
def folder(client, tmp_path_factory):
    write_orders(folder := tmp_path_factory.mktemp("orders"))
    return folder


@pytest.fixture
def in_this_thread():
    """The optimiser is the same, and there are no round trips."""
    with dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"}):
        yield


@pytest.fixture
def columns_read(monkeypatch):
    names, read = set(), pq.ParquetFile.read

    def spy(*arguments, **options):
        table = read(*arguments, **options)
        names.update(table.column_names)
        return table

    monkeypatch.setattr(pq.ParquetFile, "read", spy)
    return names


def fitted(name, target, **parameters):
    model = getattr(hb.distributed, name)(n_estimators=4, **parameters)
    return model.fit(ORDERS[FEATURES], ORDERS[target]).calibrate(ORDERS[FEATURES], ORDERS[target])


@pytest.fixture(scope="module")
def model():
    return fitted("GradientBoostingRegressor", "days")


def assert_predicted(model, frame, result):
    """`result` has `id` and `p` for each row of the frame in memory."""
    expected = pd.Series(model.predict(frame), frame["id"].to_numpy())
    assert sorted(result["id"]) == sorted(expected.index)
    assert np.array_equal(result["p"], expected[result["id"].to_numpy()])


@pytest.mark.parametrize(("source", "step"), some_pairs(1))
def test_predictions_have_the_rows_of_the_frame(model, folder, in_this_thread, source, step):
    frame = STEPS[step](SOURCES[source](folder))
    whole, lazy = frame.compute(), model.predict(frame)
    expected = pd.Series(model.predict(whole), whole.index, name="prediction")
    pd.testing.assert_series_equal(lazy.compute(), expected, check_exact=True)
    assert_predicted(model, whole, frame.assign(p=lazy)[["id", "p"]].compute())
    # These columns are all among the model's.
    assert frame[["count"]].assign(p=lazy).compute()["p"].tolist() == expected.tolist()
    assert frame[lazy > 5]["id"].compute().tolist() == whole["id"][expected > 5].tolist()
    score = model.score(whole, "days", "weight")
    assert model.score(frame[FEATURES], frame["days"], frame["weight"]) == score


@pytest.mark.parametrize("step", ["fillna", "astype", "dropna", "assign"])
def test_a_step_may_follow_the_choice_of_columns(model, folder, in_this_thread, step):
    frame = STEPS[step](SOURCES["divisions"](folder)[[*FEATURES, "spare0"]])
    lazy, whole = model.predict(frame), frame.compute()
    assert lazy.divisions == frame.divisions
    assert np.array_equal(lazy.compute(), model.predict(whole))
    assert np.array_equal(model.explain(frame).values.compute(), model.explain(whole).values)


@pytest.mark.parametrize("source", ["filters", "hive", "csv"])
def test_predictions_become_a_column_on_a_cluster(model, folder, source):
    frame = SOURCES[source](folder)
    assert_predicted(model, frame.compute(), frame.assign(p=model.predict(frame)).compute())
    renamed = STEPS["rename"](frame)
    result = frame.assign(p=model.predict(renamed))[["id", "p"]].compute()
    assert_predicted(model, renamed.compute(), result)


def test_predictions_join_a_column_that_dask_would_read_in_fewer_partitions(model, tmp_path):
    # Dask merges these 11 files into 4 partitions to read four columns, and into 3 to read one.
    table = ORDERS[[*FEATURES, *(f"spare{at}" for at in range(8))]]
    dd.from_pandas(table, 11).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    result = frame[["count"]].assign(p=model.predict(frame)).compute()
    assert np.array_equal(result["p"], model.predict(ORDERS))


@pytest.mark.parametrize(
    "step",
    [
        STEPS["rename"],
        lambda frame: STEPS["rename"](frame)[FEATURES],
        lambda frame: frame.add_prefix("_").rename(columns=lambda name: name[1:]),
        lambda frame: frame.map_partitions(lambda part: part.drop(columns="id"))[FEATURES],
        lambda frame: frame[FEATURES].assign(size=frame.eval("spare0 + spare1")),
    ],
    ids=["rename", "rename and select", "prefix", "map_partitions", "eval"],
)
def test_predictions_join_the_frame_as_it_was_before_its_columns_changed(
    model, tmp_path, in_this_thread, step
):
    table = ORDERS[["id", *FEATURES, *(f"spare{at}" for at in range(7))]]
    dd.from_pandas(table, 12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assigned, expected = frame.assign(p=model.predict(step(frame))), step(frame).compute()
    for kept in ["count"], ["id", "count", "spare3"]:
        assert np.array_equal(assigned[[*kept, "p"]].compute()["p"], model.predict(expected))


def test_predictions_follow_their_rows_through_a_shuffle_with_ties(model, folder):
    frame = SOURCES["parquet"](folder).set_index("shop")
    assert_predicted(model, ORDERS, frame[["id"]].assign(p=model.predict(frame)).compute())


CLASSES = ["fair", "fast", "slow"]
QUANTILES = {"loss": "quantile", "alpha": [0.1, 0.9]}


@pytest.mark.parametrize(
    ("name", "parameters", "method", "arguments", "columns"),
    [
        ("GradientBoostingClassifier", {}, "predict", (), ["prediction"]),
        ("GradientBoostingClassifier", {}, "predict_proba", (), CLASSES),
        ("GradientBoostingClassifier", {}, "predict_log_proba", (), CLASSES),
        ("GradientBoostingClassifier", {}, "decision_function", (), CLASSES),
        ("RandomForestClassifier", {}, "predict_set", (0.8,), CLASSES),
        ("RandomForestClassifier", {}, "apply", (), ["0", "1", "2", "3"]),
        ("GradientBoostingRegressor", {}, "predict_interval", (0.8,), ["low", "high"]),
        ("GradientBoostingRegressor", QUANTILES, "predict", (), ["0.1", "0.9"]),
        ("GradientBoostingRegressor", QUANTILES, "predict_quantiles", (0.9,), ["0.9"]),
        ("ExtraTreesRegressor", {}, "predict_quantiles", ([0.2, 0.5],), ["0.2", "0.5"]),
        ("ExtraTreesRegressor", {}, "predict_quantiles", ([0.5, 0.5],), ["0", "1"]),
    ],
)
def test_every_result_is_written_to_parquet_and_csv(
    folder, tmp_path, in_this_thread, name, parameters, method, arguments, columns
):
    model = fitted(name, "speed" if "Classifier" in name else "days", **parameters)
    frame, call = STEPS["filter"](SOURCES["divisions"](folder)), getattr(model, method)
    whole, lazy = frame.compute(), call(frame, *arguments)
    expected = pd.DataFrame(call(whole, *arguments), whole.index, columns)
    lazy = lazy.to_frame() if lazy.ndim == 1 else lazy
    assert lazy.dtypes.equals(expected.dtypes)
    lazy.to_parquet(tmp_path / "parquet")
    lazy.to_csv(tmp_path / "all.csv", single_file=True)
    for written in (
        pd.read_parquet(tmp_path / "parquet"),
        pd.read_csv(tmp_path / "all.csv", index_col=0),
    ):
        pd.testing.assert_frame_equal(written, expected, check_names=False, check_dtype=False)
    assigned = frame.assign(p=lazy[columns[-1]]).compute()
    assert assigned["p"].tolist() == expected[columns[-1]].tolist()


def test_classes_that_are_numbers_name_their_columns_as_text(folder):
    X = ORDERS[FEATURES]
    model = hb.distributed.GradientBoostingClassifier(n_estimators=2).fit(X, (X["count"] > 3) * 7)
    assert list(model.predict_proba(SOURCES["parquet"](folder)).columns) == ["0", "7"]


@pytest.mark.parametrize(
    ("source", "step"), [*some_pairs(0), *((name, "filter") for name in SOURCES if name != "hive")]
)
def test_a_fit_gives_the_model_of_the_frame_in_memory(folder, source, step):
    frame = STEPS[step](SOURCES[source](folder))
    whole = frame.compute()
    local = hb.GradientBoostingRegressor(n_estimators=2)
    on_dask = hb.distributed.GradientBoostingRegressor(n_estimators=2)
    on_dask.fit(frame[FEATURES], frame["days"], frame["weight"])
    assert_same_model(on_dask, local.fit(whole[FEATURES], whole["days"], whole["weight"]))


@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame.set_index("shop"),
        lambda frame: frame.shuffle("shop", shuffle_method="disk"),
        lambda frame: frame.sample(frac=0.9),
    ],
    ids=["set_index", "shuffle", "sample"],
)
@pytest.mark.parametrize("renames", [False, True])
def test_targets_stay_with_rows_whose_order_is_not_fixed(folder, reorder, renames):
    def features(frame):
        """After this `rename`, Dask's optimiser gives X and y a shuffle each."""
        if renames:
            return frame.rename(columns={"size": "old"}).fillna({"old": 0})[["old", "id"]]
        return frame[["id"]]

    frame = reorder(SOURCES["parquet"](folder))
    model = hb.distributed.ExtraTreesRegressor(n_estimators=1, max_bins=None)
    model.fit(features(frame), frame["days"])
    whole = frame.compute()
    assert np.allclose(model.predict(features(whole)), whole["days"], rtol=0, atol=1e-5)
    assert model.score(features(frame), frame["days"]) == pytest.approx(1)


@pytest.mark.parametrize("method", ["tasks", "disk", "p2p"])
def test_arrays_that_dask_shuffles_separately_are_refused(folder, method):
    frame = SOURCES["parquet"](folder).shuffle("shop", shuffle_method=method)
    model = hb.distributed.ExtraTreesRegressor(n_estimators=1)
    with pytest.raises(ValueError, match="shuffles X and y separately"):
        model.fit(frame[["count", "city"]], frame["count"].to_dask_array())


def test_arrays_that_are_reordered_alike_are_fitted(folder):
    frame = SOURCES["pandas"](folder).set_index("shop").persist()
    X, y = (frame[name].to_dask_array(True) for name in (["count"], "count"))
    order = np.random.default_rng(0).permutation(len(X))
    model = hb.distributed.ExtraTreesRegressor(n_estimators=1).fit(X[order], y[order])
    assert model.predict(np.arange(9)[:, None]).tolist() == list(range(9))


def test_frames_that_are_sorted_separately_are_warned_of(model, folder, in_this_thread):
    X, y = (SOURCES[name](folder).set_index("weight") for name in ("parquet", "csv"))
    with pytest.warns(UserWarning, match="shuffles X and y separately"):
        assert model.score(X, y["days"]) == pytest.approx(model.score(ORDERS, "days"))


def test_a_second_fit_does_not_keep_its_target_as_a_feature(folder):
    frame = SOURCES["parquet"](folder)[["size", "count", "days"]]
    model = hb.distributed.GradientBoostingRegressor(n_estimators=1).fit(frame, "days")
    assert list(model.fit(frame, "count").feature_names_in_) == ["size", "days"]


@pytest.mark.parametrize("step", ["fillna", "filter"])
def test_only_the_columns_that_are_needed_are_read(folder, columns_read, step):
    frame = STEPS[step](SOURCES["parquet"](folder))
    needed = {*FEATURES, "id"} if step == "filter" else set(FEATURES)
    model = hb.distributed.GradientBoostingRegressor(n_estimators=1, n_iter_no_change=1)
    for call, others in [
        (lambda: model.fit(frame[FEATURES], frame["days"], frame["weight"]), {"days", "weight"}),
        (lambda: model.fit(frame[[*FEATURES, "days"]], "days", time="count"), {"days"}),
        (lambda: model.fit(frame[FEATURES], frame["days"], X_val=frame, y_val="days"), {"days"}),
        (lambda: model.predict(frame).compute(), set()),
        (lambda: model.explain(frame).values.compute(), set()),
        (lambda: model.score(frame, "days"), {"days"}),
        (lambda: model.calibrate(frame, "days"), {"days"}),
    ]:
        columns_read.clear()
        call()
        assert columns_read == needed | others


def test_nothing_is_read_until_predictions_are_computed(model, folder, columns_read):
    frame = SOURCES["parquet"](folder).set_index("shop")
    frame.assign(p=model.predict(frame))
    assert not columns_read - {"shop"}


def test_an_offset_stays_with_its_rows(folder, in_this_thread):
    model = hb.distributed.GradientBoostingRegressor(n_estimators=2)
    model.fit(ORDERS[FEATURES], ORDERS["days"], offset=ORDERS["weight"])
    frame, expected = SOURCES["parquet"](folder), model.predict(ORDERS, offset=ORDERS["weight"])
    assigned = frame[["count"]].assign(p=model.predict(frame, offset=frame["weight"]))
    assert np.array_equal(assigned.compute()["p"], expected)
    weights = ORDERS["weight"]
    for elsewhere in dd.from_pandas(weights, 9), da.from_array(weights.to_numpy(), 40):
        assert np.array_equal(model.predict(frame[FEATURES], offset=elsewhere).compute(), expected)
    score = model.score(ORDERS, "days", offset="weight")
    assert model.score(frame, "days", offset="weight") == score
    *_, last = model.staged_predict(frame, offset=frame["weight"])
    assert np.array_equal(last, expected)
    with pytest.raises(ValueError, match="same partitions as X"):
        model.predict(frame, offset=weights)


def test_an_offset_that_is_named_is_read_from_the_frame(folder, columns_read):
    frame, columns = SOURCES["parquet"](folder), [*FEATURES, "days", "weight"]
    model = hb.distributed.GradientBoostingRegressor(n_estimators=2)
    model.fit(frame[columns], "days", offset="weight")
    expected = model.predict(ORDERS, offset=ORDERS["weight"])
    assert np.array_equal(model.predict(frame).compute(), expected)
    assert columns_read == set(columns)
    other = model.predict(frame, offset="spare0").compute()
    assert np.array_equal(other, model.predict(ORDERS, offset=ORDERS["spare0"]))


def test_calibration_gives_the_local_intervals(folder):
    frame = STEPS["filter"](SOURCES["hive"](folder))
    whole, on_dask = frame.compute(), fitted("GradientBoostingRegressor", "days")
    local = on_dask.to_local()
    on_dask.calibrate(frame, frame["days"], frame["weight"], groups="shop")
    local.calibrate(whole, whole["days"], whole["weight"], groups="shop")
    assert np.array_equal(on_dask.predict_interval(frame).compute(), local.predict_interval(whole))


@pytest.mark.parametrize("knows_lengths", [False, True])
def test_arrays_from_a_frame_are_fitted_predicted_and_scored(folder, knows_lengths):
    frame, columns = STEPS["filter"](SOURCES["parquet"](folder)), ["size", "count", "spare0"]
    X, y = (frame[name].to_dask_array() for name in (columns, "days"))
    X, y = (X.compute_chunk_sizes(), y.compute_chunk_sizes()) if knows_lengths else (X, y)
    rows, days = dask.compute(X, y)
    on_dask = hb.distributed.GradientBoostingRegressor(n_estimators=2).fit(X, y)
    local = hb.GradientBoostingRegressor(n_estimators=2).fit(rows, days)
    assert_same_model(on_dask, local)
    assert np.array_equal(on_dask.predict(X).compute(), local.predict(rows))
    assert on_dask.score(X, y) == local.score(rows, days)


def test_an_offset_is_split_as_an_array_is(in_this_thread):
    X, days, offset = (ORDERS[name].to_numpy() for name in (["size", "count"], "days", "weight"))
    model = hb.distributed.GradientBoostingRegressor(n_estimators=2).fit(X, days, offset=offset)
    for given in offset, da.from_array(offset, 70):
        lazy = model.predict(da.from_array(X, (100, 1)), offset=given)
        assert np.array_equal(lazy.compute(), model.predict(X, offset=offset))


def test_a_collection_that_is_no_table_is_refused(model, folder):
    frame = SOURCES["parquet"](folder)
    with pytest.raises(ValueError, match="X must have 2 dimensions"):
        model.predict(frame["size"])
    with pytest.raises(ValueError, match="X must be a Dask frame, series or array"):
        model.predict(dask.delayed(ORDERS))
    with pytest.raises(ValueError, match="y must be a Dask frame, series or array"):
        hb.distributed.GradientBoostingRegressor().fit(frame[FEATURES], frame["days"].sum())
