import copy
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core.learned import TERM
from hornbeam.data.kinds.linear import Linear
from hornbeam.formats.model_file import _checksum
from tests import learned_models
from tests.helpers import assert_same_model, mixed_table, save_unchecked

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
    for again in (hb.load(path), pickle.loads(pickle.dumps(model))):
        assert_same_model(model, again)
        assert np.array_equal(again.predict_proba(X), model.predict_proba(X))
        np.testing.assert_equal(again.get_params(), model.get_params())
        assert vars(again).keys() == vars(model).keys()
        assert again.feature_names_in_.tolist() == list(X)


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


@pytest.fixture(scope="module")
def forest():
    return hb.RandomForestClassifier(3, categorical_features=["size"]).fit(
        X, np.searchsorted([2, 4], Y)
    )


@settings(max_examples=300)
@given(
    name=st.sampled_from(
        ["feature", "left", "threshold", "form", "roots", "outputs", "sets", "header"]
    ),
    place=st.integers(0, 10**6),
    value=st.sampled_from([-(2**63), -2, -1, 0, 1, 2, 49, 57, 2**31 - 1, 2**63 - 1]),
    is_forest=st.booleans(),
)
def test_no_altered_model_lets_a_kernel_leave_its_arrays(
    saved, forest, name, place, value, is_forest
):
    def change(array):
        array[place % len(array)] = np.array(value).astype(array.dtype)

    estimator = copy.deepcopy(forest if is_forest else saved[0])
    path = saved[1].with_name("altered.hb")
    if name != "header":
        change(
            getattr(estimator.model_, name)
            if hasattr(estimator.model_, name)
            else estimator.model_.nodes[name]
        )
    save_unchecked(estimator, path)
    if name == "header":
        path = rewritten(path, lambda tensors: change(tensors["header"]))
    try:
        predicted = hb.load(path).predict_proba(X)
    except ValueError:
        return
    assert predicted.shape == (len(X), 3)


def test_learned_features_and_vector_leaves_are_saved(tmp_path):
    model, rows = learned_models.fitted("three classes"), learned_models.NEW
    model.save(tmp_path / "m.hb")
    loaded = hb.load(tmp_path / "m.hb")
    assert np.array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert np.array_equal(loaded.explain(rows[:9]).values, model.explain(rows[:9]).values)


@settings(max_examples=150)
@given(
    name=st.sampled_from([*TERM.names, "cells", "values", "columns"]),
    place=st.integers(0, 10**6),
    value=st.sampled_from([-(2**63), -1, 0, 3, 6, 9, 20, 2**62, 1e300, np.inf, np.nan]),
)
def test_an_altered_learned_feature_is_refused_or_harmless(saved, name, place, value):
    estimator, rows = copy.deepcopy(learned_models.fitted("regression")), learned_models.NEW[:20]
    learned, path = estimator.model_.schema.learned, saved[1].with_name("altered.hb")
    suited = [how for how in learned if isinstance(how, Linear) == (name in TERM.names)]
    how = suited[place % len(suited)]
    if name == "columns":
        object.__setattr__(how, name, (*how.columns[: place % 3], value))
    else:
        array = how.terms[name] if name in TERM.names else getattr(how, name)
        with np.errstate(all="ignore"):
            array[place // 7 % len(array) if place % 2 else -1] = np.array(value).astype(
                array.dtype
            )
    save_unchecked(estimator, path)
    try:
        loaded = hb.load(path)
    except ValueError as error:
        assert "is damaged" in str(error)  # noqa: PT017
        return
    found = loaded.explain(rows)
    assert np.isfinite(found.values).all()
    assert np.isfinite(loaded.predict(rows)).all()
    assert loaded.feature_importances_.sum() == pytest.approx(1)
    loaded.export(path.with_suffix(".onnx"))


def test_a_linear_column_may_not_read_itself(tmp_path):
    estimator = copy.deepcopy(learned_models.fitted("regression"))
    schema = estimator.model_.schema
    schema.learned[-1].terms["feature"][0] = schema.n_features - 1
    save_unchecked(estimator, tmp_path / "m.hb")
    with pytest.raises(ValueError, match=f"feature {schema.n_features - 1} is wrong"):
        hb.load(tmp_path / "m.hb")


def test_a_cycle_is_refused(saved, tmp_path):
    estimator = copy.deepcopy(saved[0])
    estimator.model_.nodes["left"] = 0
    save_unchecked(estimator, tmp_path / "m.hb")
    with pytest.raises(ValueError, match="a child is not after its parent"):
        hb.load(tmp_path / "m.hb")


def with_header(path, **entries):
    def change(tensors):
        header = json.loads(tensors["header"].tobytes())
        header |= {
            name: header[name] | new if isinstance(new, dict) else new
            for name, new in entries.items()
        }
        tensors["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    return rewritten(path, change)


def test_a_small_file_may_not_claim_a_vast_model(saved):
    with pytest.raises(ValueError, match="claims to unpack"):
        hb.load(with_header(saved[1], lengths={"values": 2**40}))


def test_a_newer_format_asks_for_an_upgrade(saved):
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        hb.load(with_header(saved[1], version=99))


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("disk full")

    (tmp_path / "m.hb").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        saved[0].save(tmp_path / "m.hb")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
