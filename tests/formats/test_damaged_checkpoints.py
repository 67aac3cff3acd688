"""Checkpoints with generated damage. HORNBEAM_TEST_EXAMPLES sets how many are tried."""

import struct
import zlib
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam.core.model import MODEL_NODE
from hornbeam.formats.checkpoint import Checkpoint
from hornbeam.learners.forest.collector import with_recorded
from tests.helpers import assert_same_model, mixed_table

ESTIMATORS = {
    "forest of classes": hb.RandomForestClassifier(3, max_leaf_nodes=6, oob_score=True, n_jobs=1),
    "forest of samples": hb.ExtraTreesRegressor(3, max_depth=2, n_jobs=1),
    "booster": hb.GradientBoostingRegressor(n_estimators=4, max_depth=2, n_iter_no_change=3),
    "searched leaves": hb.GradientBoostingRegressor(n_estimators=3, max_depth=2, loss="huber"),
    "three classes": hb.GradientBoostingClassifier(n_estimators=3, max_depth=2),
}
INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 9, 40, 255, 2**16, 2**31 - 1, 2**63 - 1]
WORDS = [struct.pack("<q", number) for number in INTEGERS]
WORDS += [
    struct.pack("<d", number) for number in (np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324, -1)
]


@cache
def finished(estimator):
    X, y = mixed_table(120)
    X, entries = X[["size", "city", "shop"]], []
    y = np.digitize(y, [2, 4]) if is_classifier(estimator) else np.abs(y)
    whole = clone(estimator).fit(X, y, checkpoint=Checkpoint([], entries.append, ""))
    return X, y, whole, entries[:-1]


def as_file(entries):
    content = b"Hornbeam checkpoint\n"
    for key, number, record in entries:
        rest = struct.pack("<16sqQ", key, number, len(record)) + record
        content += struct.pack("<I", zlib.crc32(rest)) + rest
    return content


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, size = rng.integers(len(content) + 1), rng.choice([1, 4, 8])
        match rng.integers(10):
            case 0:
                del content[at : at + rng.choice([size, MODEL_NODE.itemsize, len(content)])]
            case 1:
                content[at:at] = rng.bytes(size) if rng.random() < 0.5 else bytes(content)
            case 2:
                content[at : at + size] = rng.bytes(size)
            case _:
                at -= at % size
                content[at : at + size] = WORDS[rng.integers(len(WORDS))][:size]
    return bytes(content)


def with_damaged_entry(entries, rng):
    entries, at = list(entries), rng.integers(len(entries))
    if rng.random() < 0.1:
        entries.append(entries[at]._replace(number=INTEGERS[rng.integers(len(INTEGERS))]))
    else:
        entries[at] = entries[at]._replace(record=damaged(entries[at].record, rng))
    return entries


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


@given(name=st.sampled_from(list(ESTIMATORS)), seed=st.integers(0, 2**32))
def test_damage_that_the_checksum_shows_costs_only_time(folder, name, seed):
    X, y, whole, entries = finished(ESTIMATORS[name])
    content = damaged(as_file(entries), np.random.default_rng(seed))
    (path := folder / "fit").write_bytes(content)
    if content and not content.startswith(as_file([])):
        with pytest.raises(ValueError, match="is not a checkpoint"):
            clone(whole).fit(X, y, checkpoint=path)
    else:
        assert_same_model(clone(whole).fit(X, y, checkpoint=path), whole)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
@given(seed=st.integers(0, 2**32))
def test_damage_under_a_right_checksum_is_refused_or_gives_a_sound_model(folder, name, seed):
    X, y, whole, entries = finished(ESTIMATORS[name])
    content = as_file(with_damaged_entry(entries, np.random.default_rng(seed)))
    (path := folder / "fit").write_bytes(content)
    refusal = None
    try:
        model = clone(whole).fit(X, y, checkpoint=path)
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert refusal.startswith(("The checkpoint is damaged", "The fit diverged"))
        assert path.read_bytes().startswith(content)
        return
    model.save(folder / "model.hb")
    np.testing.assert_array_equal(hb.load(folder / "model.hb").predict(X), model.predict(X))
    assert model.explain(X[:2]).values.shape[:2] == (2, 3)
    assert model.feature_importances_.shape == (3,)
    assert not np.isnan(model.model_.nodes["gain"]).any()
    if name == "forest of samples":
        assert model.predict_quantiles(X, [0.5]).shape == (len(X), 1)


def test_a_client_checks_the_trees_that_came_from_a_file():
    _, _, whole, entries = finished(ESTIMATORS["forest of classes"])
    record = bytearray(entries[1].record)
    np.frombuffer(record, MODEL_NODE, 1, offset=56)["left"] = 10**6
    with pytest.raises(ValueError, match="checkpoint is damaged: a child is not after"):
        with_recorded(whole.model_, range(1), {0: bytes(record)}, are_trusted=False)
