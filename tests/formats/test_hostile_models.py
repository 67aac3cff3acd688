"""Model files with a right checksum and wrong contents. They are refused, or safe to use."""

import json
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core.model import LEAF, MODEL_NODE
from hornbeam.estimators.loading import open_for_prediction
from hornbeam.formats import model_file, packing
from hornbeam.formats.packing import pack, unpack
from hornbeam.inference.choice import Engine
from tests import saved

ROWS = saved.table(40, 990)
WRONG_PARTS = [
    *(None, True, -1, 0, 1, 2, 3, 2**24, 2**31, 2**70, 0.5, "", "x", [], [[1, 2]], {}),
    *("mean", "median", "samme", "shares", "sorted", "softmax", "log", "Codes", "Hashes"),
    *({"float": "nan"}, {"tuple": []}, {"list": [0]}, {"set": ["a"]}, {"dict": []}),
    *({"attached": at} for at in range(4)),
    {"range": [0, 2**62, 1]},
    {"array": ["<i8", [2], [-1, 2**40]]},
    {"array": ["|O", [], [None]]},
]
WRONG_NUMBERS = [-(2**63), -2, -1, 0, 1, 2, 3, 7, 255, 2**31 - 1, 2**63 - 1, 1e308, np.inf, np.nan]


@cache
def _tensors(name):
    return safetensors.numpy.load_file(saved.FOLDER / f"{name}.hb")


class Forgery:
    """A saved model taken apart."""

    def __init__(self, name):
        self._tensors = dict(_tensors(name))
        self.header = json.loads(self._tensors["header"].tobytes())

    def saved_as(self, part):
        """The pairs of the estimator's "parameters" or "attributes"."""
        return dict(self.header["estimator"]["dict"])[part]["dict"]

    def __getitem__(self, name):
        dtype = model_file._DTYPES[name.rpartition("/")[2]]
        return unpack(self._tensors[name], dtype, self.header["lengths"][name])

    def __setitem__(self, name, array):
        self._tensors[name], self.header["lengths"][name] = pack(array), len(array)

    def write(self, path):
        self._tensors["header"] = np.frombuffer(json.dumps(self.header).encode(), np.uint8)
        self._tensors["checksum"] = model_file._checksum(self._tensors)
        path.write_bytes(safetensors.numpy.save(self._tensors))

    def load(self, folder):
        self.write(folder / "forged.hb")
        return hb.load(folder / "forged.hb")


def use_in_every_way(model, rows):
    """Kernels check their indices under test, so a stray one raises IndexError."""
    predictor = model.fitted_.predictor
    uses = [
        lambda: model.predict(rows),
        lambda: model.predict(rows[:1].to_dict("records")[0]),
        lambda: getattr(model, "feature_importances_", None),
        lambda: model.explain(rows[:3], interactions=True),
        lambda: model.explain(rows[:3], background=rows[3:6]),
        lambda: model.explain(rows[:3], background=rows[3:6], interactions=True),
    ]
    if model.model_.combination != "median":
        uses.append(
            lambda: [predictor.raw_by(model.fitted_.features(rows), None, one, 1) for one in Engine]
        )
    optional = {
        "predict_proba": lambda method: method(rows),
        "predict_interval": lambda method: method(rows),
        "predict_set": lambda method: method(rows),
        "predict_quantiles": lambda method: method(rows, [0.1, 0.9]),
        "apply": lambda method: method(rows),
        "staged_predict": lambda method: next(method(rows)),
        "rules": lambda method: method(),
        "estimators_samples_": len,
        "estimators_features_": len,
    }
    uses += [
        lambda name=name, use=use: hasattr(model, name) and use(getattr(model, name))
        for name, use in optional.items()
    ]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for use in uses:
            with suppress(ValueError):
                use()


def assert_refused_or_safe(forgery, folder):
    forgery.write(folder / "forged.hb")
    for load in hb.load, open_for_prediction:
        try:
            model = load(folder / "forged.hb")
        except ValueError as error:
            assert "forged.hb" in str(error)  # noqa: PT017
        else:
            use_in_every_way(model, ROWS)


def slots(value):
    """Each container in a JSON document with each of its keys; of a long list, the first three."""
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value) if len(value) < 9 else 3)
        for key in keys:
            yield value, key
            yield from slots(value[key]) if key != "lengths" else ()


def alter_header(forgery, random):
    container, key = random.choice(list(slots(forgery.header)))
    container[key] = random.choice(WRONG_PARTS)


def alter_array(forgery, random):
    name = random.choice(["nodes", "sets", *[random.choice(list(forgery.header["lengths"]))] * 2])
    array = forgery[name]
    if not len(array) or random.random() < 0.1:
        array = np.resize(array, random.choice([0, 1, len(array) + 1, 2 * len(array)]))
    else:
        field = array[random.choice(array.dtype.names)] if array.dtype.names else array
        places = random.choice([slice(None), 0, -1, *[random.randrange(len(array))] * 3])
        with np.errstate(all="ignore"):
            field[places] = np.array(random.choice(WRONG_NUMBERS)).astype(field.dtype)
    forgery[name] = array


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("forged")


@pytest.mark.parametrize("alter", [alter_header, alter_array])
@given(name=st.sampled_from(saved.NAMES), random=st.randoms(use_true_random=True))
def test_an_altered_file_is_refused_or_safe(folder, alter, name, random):
    alter(forgery := Forgery(name), random)
    assert_refused_or_safe(forgery, folder)


def test_a_file_of_a_later_version_asks_for_an_upgrade(folder):
    (forgery := Forgery("booster")).saved_as("parameters").append(["novelty", 1])
    with pytest.raises(ValueError, match=r"the parameter 'novelty'.*Upgrade"):
        forgery.load(folder)


def test_what_is_newer_than_a_file_takes_its_default(folder, monkeypatch):
    kind = hb.DecisionTreeClassifier
    monkeypatch.setattr(kind, "_saved", {"novelty": "novelty_"})
    monkeypatch.setattr(kind, "novelty_", 7, raising=False)
    (forgery := Forgery("tree")).saved_as("parameters").clear()
    model = forgery.load(folder)
    assert (model.novelty_, model.get_params()) == (7, kind().get_params())


def test_an_array_that_packs_very_well_is_not_taken_for_a_bomb(monkeypatch):
    monkeypatch.setattr(packing, "_FREE_BYTES", 0)
    zeros = np.zeros(2**21)
    packing.check_sizes([(packed := pack(zeros), zeros.dtype, len(zeros))])
    assert np.array_equal(unpack(packed, zeros.dtype, len(zeros)), zeros)


def test_a_model_that_could_not_be_loaded_is_not_saved(folder, monkeypatch):
    monkeypatch.setattr("hornbeam.formats.validation.MAX_OUTPUTS", 2)
    model = hb.DecisionTreeClassifier().fit(np.eye(3), ["a", "b", "c"])
    with pytest.raises(ValueError, match="cannot be saved: it has 3 outputs"):
        model.save(folder / "unsaved.hb")


def with_a_chain(forgery, depth, **splits):
    """One tree, in which each split's left child is a leaf."""
    nodes = np.zeros(2 * depth + 1, MODEL_NODE)
    nodes["feature"], nodes["cover"] = LEAF, 1
    for name, values in ({"left": 2 * np.arange(depth) + 1} | splits).items():
        nodes[name][:-1:2] = values
    forgery["nodes"], forgery["roots"] = nodes, np.array([0, len(nodes)])
    forgery["values"], forgery["first_values"] = np.zeros(1), np.arange(2)
    forgery["outputs"], forgery["weights"] = np.zeros(1, np.int64), np.ones(1)


def padded_labels(forgery):
    forgery.saved_as("attributes").append(["x", {"array": ["<U16000", [10**5], [""] * 10**5]}])


def many_outputs(forgery):
    forgery["base"] = np.zeros(10**7)


def many_models(forgery):
    forgery.header["attached"] = [{}] * 1000


def one_set_for_every_split(forgery):
    levels = {"dict": [["levels", {"tuple": list(map(str, range(60_000)))}]]}
    forgery.header["schema"]["kinds"] = [[0, "Categories", levels]]
    forgery["sets"] = np.zeros(10_000, np.uint8)
    with_a_chain(forgery, 400_000, feature=0, form=1)


def many_features_on_a_path(forgery):
    depth = 30_000
    forgery.header["schema"] |= {"n_columns": depth, "names": None, "kinds": []}
    forgery.header["estimator"]["dict"].append(["has_text_names", False])
    with_a_chain(forgery, depth, feature=np.arange(depth))


def capped_refusals(folder):
    """The message for each file in the folder, from a process with little memory and time."""
    program = """
import resource, sys, pathlib, numpy as np, hornbeam as hb
open_model, statm = hb.from_model, pathlib.Path("/proc/self/statm")
resource.setrlimit(resource.RLIMIT_AS, (int(statm.read_text().split()[0]) * 4096 + 2**30, -1))
resource.setrlimit(resource.RLIMIT_CPU, (300, 300))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        model = (hb.load if path.suffix == ".hb" else open_model)(path)
        model.explain(np.zeros((1, model.n_features_in_)))
    except ValueError as error:
        print(path.stem, error)
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(line.split(" ", 1) for line in done.stdout.splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_small_files_that_would_swell_and_vast_ones_are_refused_under_a_cap(tmp_path):
    expected = {}
    for swell, message in {
        padded_labels: "its labels take",
        many_outputs: "the limit is 100,000",
        many_models: "too many models",
        one_set_for_every_split: "category sets overlap",
        many_features_on_a_path: "too deep to explain",
    }.items():
        swell(forgery := Forgery("from-xgboost"))
        forgery.write(tmp_path / f"{swell.__name__}.hb")
        expected[swell.__name__] = message
    for name, start in {"table.hb": b"a,b", "lines.json": b'{"a": 1}'}.items():
        (tmp_path / name).write_bytes(start)
        os.truncate(tmp_path / name, 2**33)  # A hole, which takes no space on disk.
    os.mkfifo(tmp_path / "pipe")
    texts = ["x" * 10**5] + [""] * 10**5
    shape = {"objective": {"name": "reg:linear"}, "learner_model_param": {"num_class": 0}}
    booster = {"name": "gbtree", "model": {"trees": [], "tree_info": texts}}
    nested = {"model_info": {"params": {"loss_function": {"type": "RMSE"}}}, "features_info": {}}
    for name, document in {
        "xgboost": {"learner": shape | {"gradient_booster": booster}},
        "catboost": nested | {"trees": [{"value": texts}]},
    }.items():
        (tmp_path / name).write_text(json.dumps(document))
    expected |= {"table": "not a Hornbeam model", "lines": "has over", "pipe": "not a regular"}
    expected |= {"xgboost": "holds something else", "catboost": "damaged"}
    found = capped_refusals(tmp_path)
    assert {name: part for name, part in expected.items() if part in found[name]} == expected
