"""A write is refused if its result could not be read, and a failed one loses nothing."""

import errno
import os
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import hornbeam as hb
from hornbeam.data.columns import Numbers
from hornbeam.data.files.writing import write_table
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.formats import model_file, validation
from hornbeam.formats.checkpoint import Entry, open_checkpoint
from hornbeam.formats.exporters import FORMATS
from tests.helpers import assert_same_model, numeric_table
from tests.systems import files_limited_to

X, y = numeric_table(200, 4)
EARLIER = b"the earlier file"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "kept").write_bytes(EARLIER)
    return tmp_path / "kept"


def is_untouched(path):
    return path.read_bytes() == EARLIER and list(path.parent.iterdir()) == [path]


def booster(n_estimators=3):
    return hb.GradientBoostingRegressor(n_estimators=n_estimators, random_state=0)


def with_root(model, **fields):
    nodes = model.nodes.copy()
    for name, value in fields.items():
        nodes[name][0] = value
    return replace(model, nodes=nodes)


def with_stray_lookup(model):
    lookup = Lookup("count", (0,), np.arange(2), np.zeros(3, np.float32))
    return replace(model, schema=replace(model.schema, learned=(lookup,)))


BREAKAGES = {
    "unknown feature": lambda model: with_root(model, feature=99),
    "cycle": lambda model: with_root(model, left=0),
    "missing gain": lambda model: with_root(model, gain=np.nan),
    "missing leaves": lambda model: replace(model, values=model.values * np.nan),
    "infinite base": lambda model: replace(model, base=model.base + np.inf),
    "lookup of numbers": with_stray_lookup,
}


@pytest.mark.parametrize("format", [None, *FORMATS])
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_model_is_neither_saved_nor_exported(path, breakage, format):
    model = booster().fit(X, y)
    model.fitted_ = model.fitted_.with_model(BREAKAGES[breakage](model.model_))
    with pytest.raises(ValueError, match=r"cannot be (saved|exported)"):
        model.export(path, format) if format else model.save(path)
    assert is_untouched(path)


@pytest.mark.parametrize(
    ("model", "parameters", "cause"),
    [
        (booster(), {"n_jobs": 0}, "n_jobs"),
        (hb.DecisionTreeRegressor(), {"random_state": -1}, "random_state"),
        (hb.RandomForestRegressor(2), {"monotonic_cst": "up"}, "monotonic_cst"),
        (hb.BaggingRegressor(n_estimators=2), {"estimator": Ridge()}, "Ridge"),
        (hb.AdaBoostRegressor(n_estimators=2), {"estimator": "tree"}, "cannot be saved"),
    ],
)
def test_parameters_that_load_refuses_are_not_saved(path, model, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y).set_params(**parameters).save(path)
    assert is_untouched(path)


def test_classes_that_do_not_suit_the_trees_are_not_saved(path):
    model = hb.GradientBoostingClassifier(n_estimators=2).fit(X, y > 0)
    model.fitted_.task = replace(model.fitted_.task, classes=(np.arange(5),))
    with pytest.raises(ValueError, match="classes do not suit"):
        model.save(path)
    assert is_untouched(path)


def test_an_array_of_another_type_is_not_saved(path):
    model = booster().fit(X, y)
    model.fitted_ = model.fitted_.with_model(
        replace(model.model_, values=model.model_.values.astype(np.float32))
    )
    with pytest.raises(ValueError, match="values are malformed"):
        model.save(path)
    assert is_untouched(path)


@pytest.mark.parametrize(
    ("module", "limit"), [(validation, "MAX_COLUMNS"), (model_file, "_MAX_ATTACHED_MODELS")]
)
def test_a_model_past_a_limit_of_load_is_not_saved(path, monkeypatch, module, limit):
    model = booster().fit(X, y)
    monkeypatch.setattr(module, limit, -1)
    with pytest.raises(ValueError, match="too many"):
        model.save(path)
    assert is_untouched(path)


@pytest.mark.parametrize(
    "label", [np.longdouble, pd.Timestamp, pd.Timedelta, lambda n: np.datetime64(n, "ns")]
)
def test_labels_that_would_be_read_back_as_others_are_not_saved(path, label):
    labels = np.array([label(1), label(2)], np.longdouble if label is np.longdouble else object)
    model = hb.DecisionTreeClassifier().fit(X, labels[(y > 0) * 1])
    with pytest.raises(ValueError, match="cannot hold"):
        model.save(path)
    assert is_untouched(path)


def test_tuples_as_labels_are_exported_as_text(path):
    labels = np.fromiter([(1, 2), (3, 4)], object)
    model = hb.DecisionTreeClassifier(max_depth=1).fit(X, labels[(y > 0) * 1])
    model.export(path, "sql", dialect="sqlite")
    assert "'(1, 2)'" in path.read_text()


def write_predictions(model, path):
    write_table([{"prediction": Numbers(model.predict(X))}] * 2, path)


WRITERS = {
    "model.hb": lambda model, path: model.save(path),
    "model.onnx": lambda model, path: model.export(path),
    "predictions.csv": write_predictions,
    "predictions.parquet": write_predictions,
}


@pytest.mark.parametrize("fault", ["full disk", "bad disk"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_failed_write_names_the_file_and_keeps_the_earlier_one(path, monkeypatch, name, fault):
    def fail(descriptor):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    model, path = booster().fit(X, y), path.rename(path.with_name(name))
    WRITERS[name](model, path)  # Its kernels are then in the cache.
    path.write_bytes(EARLIER)
    if fault == "bad disk":
        monkeypatch.setattr(os, "fsync", fail)
    with (
        pytest.raises(OSError, match=name),
        files_limited_to(200) if fault == "full disk" else nullcontext(),
    ):
        WRITERS[name](model, path)
    assert is_untouched(path)


@pytest.mark.parametrize("n_bytes", [5, 20_000])
def test_a_full_disk_names_the_checkpoint_and_the_fit_can_be_resumed(tmp_path, n_bytes):
    whole, model, path = booster(50).fit(X, y), booster(50), tmp_path / "days.checkpoint"
    model.fit(X, y, checkpoint=path)
    with pytest.raises(OSError, match=r"days\.checkpoint"), files_limited_to(n_bytes):
        model.fit(X, y, checkpoint=path)
    assert np.array_equal(model.predict(X), whole.predict(X))
    assert path.stat().st_size > n_bytes / 2 - 5
    assert_same_model(booster(50).fit(X, y, checkpoint=path), whole)


def test_a_failed_entry_of_a_checkpoint_hides_no_later_one(tmp_path):
    lost, kept = Entry(bytes(16), 0, bytes(1000)), Entry(bytes(16), 1, b"tree")
    with open_checkpoint(tmp_path / "checkpoint") as journal:
        with pytest.raises(OSError, match="checkpoint"), files_limited_to(500):
            journal.keep(lost)
        journal.keep(kept)
        with open_checkpoint(tmp_path / "checkpoint") as reopened:
            assert reopened.entries == [kept]
