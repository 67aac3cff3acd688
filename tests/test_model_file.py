import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.formats.model_file import _checksum
from tests.helpers import assert_same_model, mixed_table

X, Y = mixed_table(600)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.hb"
    model = hb.GradientBoostingClassifier(
        n_estimators=4,
        class_weight={"high": 2.5},
        interaction_cst=[{"size", "city"}, ("count", "shop", "when")],
        categorical_features=np.array(["count"]),
    ).fit(X, np.array(["low", "middle", "high"])[np.searchsorted([2, 4], Y)])
    model.save(path)
    return model, path


def test_a_loaded_or_unpickled_model_is_the_saved_one(saved):
    model, path = saved
    for copy in (hb.load(path), pickle.loads(pickle.dumps(model))):
        assert_same_model(model, copy)
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
        np.testing.assert_equal(copy.get_params(), model.get_params())
        assert vars(copy).keys() == vars(model).keys()
        assert copy.feature_names_in_.tolist() == list(X)


def test_a_model_of_a_loss_function_saves_for_prediction(tmp_path):
    model = hb.GradientBoostingRegressor(loss=lambda y, raw: (raw - y, 1.0), n_estimators=3)
    model.fit(X, Y).save(tmp_path / "m.hb")
    assert np.array_equal(hb.load(tmp_path / "m.hb").predict(X), model.predict(X))


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), truncate=st.booleans())
def test_any_damage_is_reported(saved, place, bit, truncate):
    content, path = bytearray(saved[1].read_bytes()), saved[1].with_name("damaged.hb")
    position = int(
        place**3 * len(content)
    )  # Mostly near the front, where the container's index is.
    content[position] ^= 1 << bit
    path.write_bytes(content[:position] if truncate else content)
    with pytest.raises(ValueError, match="damaged"):
        hb.load(path)


def rewritten(path, change):
    """The file altered by someone who also mends its checksum."""
    tensors = {name: array.copy() for name, array in safetensors.numpy.load_file(path).items()}
    change(tensors)
    tensors["checksum"] = _checksum(tensors)
    safetensors.numpy.save_file(tensors, path.with_name("rewritten.hb"))
    return path.with_name("rewritten.hb")


@given(
    name=st.sampled_from(
        [
            "nodes.feature",
            "nodes.left",
            "nodes.threshold",
            "nodes.is_category",
            "roots",
            "outputs",
            "header",
        ]
    ),
    place=st.integers(0, 10**6),
    value=st.sampled_from([-(2**63), -2, -1, 0, 1, 2, 49, 57, 2**31 - 1, 2**63 - 1]),
)
def test_no_altered_model_lets_a_kernel_leave_its_arrays(saved, name, place, value):
    def change(tensors):
        tensors[name][place % len(tensors[name])] = np.array(value).astype(tensors[name].dtype)

    try:
        predicted = hb.load(rewritten(saved[1], change)).predict_proba(X)
    except ValueError:
        return
    assert predicted.shape == (len(X), 3)


def test_a_cycle_is_refused(saved):
    with pytest.raises(ValueError, match="a child is not after its parent"):
        hb.load(rewritten(saved[1], lambda tensors: tensors["nodes.left"].fill(0)))


def test_a_newer_format_asks_for_an_upgrade(saved):
    def change(tensors):
        header = json.loads(tensors["header"].tobytes()) | {"version": 99}
        tensors["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        hb.load(rewritten(saved[1], change))


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("disk full")

    (tmp_path / "m.hb").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        saved[0].save(tmp_path / "m.hb")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
