"""Models go through the real MLflow: its store, its registry and its scoring server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
import requests
import yaml
from mlflow.models import Model, infer_signature
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam import mlflow as flavor
from tests.helpers import mixed_table, numeric_table
from tests.programs import require_program


@cache
def orders():
    X, y = mixed_table(400)
    X = X.assign(
        city=X["city"].astype("category"),
        count=X["count"].astype("Int64").mask(X.index % 7 == 1),
        when=X["when"].dt.tz_localize("UTC").mask(X.index % 9 == 2),
        wait=pd.to_timedelta(X.index % 5, "h"),
        note=np.where(y > 3, "the parcel came late and was wet", "all went well with this one"),
        prior=np.linspace(-1, 1, len(X)),
    )
    model = hb.GradientBoostingClassifier(n_estimators=10, text_features=["note"])
    model.fit(X, np.where(y > 2, "late", "on time"), offset="prior").threshold_ = 0.2
    return X, model


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder, (X, model) = tmp_path_factory.mktemp("store"), orders()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        # The manual's example uses SQLite, whose tables take seconds to create.
        patch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        mlflow.set_tracking_uri((folder / "mlruns").as_uri())
        with mlflow.start_run():
            info = flavor.log_model(
                model,
                name="late",
                input_example=X[:9],
                registered_model_name="late",
                metadata={"team": "parcels"},
                tags={"month": "June"},
            )
        yield info
        mlflow.set_tracking_uri(None)


def test_a_logged_model_holds_the_model_file_and_no_pickle(logged):
    folder = Path(mlflow.artifacts.download_artifacts(logged.model_uri))
    assert {path.suffix for path in folder.iterdir()} == {"", ".hb", ".json", ".txt", ".yaml"}
    description = Model.load(folder)
    assert description.flavors.keys() == {"hornbeam", "python_function"}
    assert description.metadata == {"team": "parcels"}
    assert description.signature.inputs.input_names() == list(orders()[0])
    assert description.signature.outputs.input_types()[0].name == "string"
    assert mlflow.get_logged_model(logged.model_id).tags["month"] == "June"


def test_both_flavours_predict_as_the_estimator_does(logged):
    X, model = orders()
    same, served = flavor.load_model("models:/late/1"), mlflow.pyfunc.load_model(logged.model_uri)
    assert (type(same), same.threshold_) == (type(model), 0.2)
    assert (model.predict(X) != model.classes_[model.predict_proba(X).argmax(axis=1)]).any()
    for rows in X, X[1:2], X[2:3], X[X.columns[::-1]]:
        assert_array_equal(same.predict(rows), model.predict(rows))
        assert_array_equal(served.predict(rows), model.predict(rows))
        found = served.predict(rows, params={"method": "predict_proba"})
        assert_array_equal(found, model.predict_proba(rows))
    with pytest.raises(mlflow.MlflowException, match=r"missing inputs \['prior'\]"):
        served.predict(X.drop(columns="prior"))
    with pytest.raises(mlflow.MlflowException, match="one of predict, predict_proba"):
        served.predict(X, params={"method": "save"})


@pytest.fixture
def post(logged, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = mlflow.artifacts.download_artifacts(logged.model_uri)
    command = ["models", "serve", "-m", folder, "--env-manager", "local", "--host", "127.0.0.1"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    require_program(shutil.which("uvicorn", path=path), "uvicorn")
    with (log := tmp_path / "server.log").open("w") as output, requests.Session() as session:
        session.trust_env = False
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *command, "--port", str(port)],
            env=os.environ | {"PATH": path},
            stdout=output,
            stderr=output,
        )
        try:
            address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(requests.ConnectionError):
                    if session.get(f"{address}/ping", timeout=10).ok:
                        break
                time.sleep(0.1)
            else:
                pytest.fail(log.read_text())
            yield lambda body: session.post(f"{address}/invocations", json=body, timeout=120)
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(server.pid).children(recursive=True):
                    child.kill()
            server.kill()
            server.wait()


def test_the_scoring_server_answers_json(logged, post):
    X, model = orders()
    X = X[:40].assign(wait=[f"{row % 5:02}:00:00" for row in range(40)])
    records = json.loads(X.to_json(orient="records", date_format="iso", double_precision=15))
    assert post({"dataframe_records": records}).json() == {"predictions": list(model.predict(X))}
    for rows in slice(None), slice(1, 2), slice(2, 3):  # Alone, a missing value has no type.
        body = {"dataframe_records": records[rows], "params": {"method": "predict_proba"}}
        assert_allclose(post(body).json()["predictions"], model.predict_proba(X)[rows])
    assert post({"inputs": records[0]}).json() == {"predictions": list(model.predict(X[:1]))}
    folder = Path(mlflow.artifacts.download_artifacts(logged.model_uri))
    example = json.loads((folder / "serving_input_example.json").read_text())
    assert post(example).json() == {"predictions": list(model.predict(X[:9]))}
    refusal = post({"dataframe_records": [records[0] | {"prior": None}]})
    assert (refusal.status_code, "offset is missing" in refusal.text) == (400, True)


def saved(model, folder, **options):
    flavor.save_model(model, folder / "model", **options)
    return mlflow.pyfunc.load_model(folder / "model")


@cache
def forest():
    X, y = numeric_table(200)
    return X, hb.RandomForestRegressor(20, max_depth=2).fit(X, y)


@pytest.mark.parametrize("has_signature", [False, True])
def test_parameters_work_after_a_fit_on_an_array_with_any_signature(tmp_path, has_signature):
    X, model = forest()
    signature = infer_signature(X, model.predict(X)) if has_signature else None
    served = saved(model, tmp_path, signature=signature, input_example=X[:2])
    assert_array_equal(served.predict(X), model.predict(X))
    found = served.predict(X, params={"method": "predict_interval", "coverage": 0.5})
    assert_array_equal(found, model.predict_interval(X, 0.5))
    assert type(served.get_raw_model()) is type(model)


def test_an_offset_that_was_an_array_is_read_from_columns(tmp_path):
    X, y = mixed_table(200)
    X, offset = X[["size", "city"]], np.random.default_rng(0).normal(size=(200, 2))
    model = hb.GradientBoostingRegressor(n_estimators=3).fit(X, np.c_[y, -y], offset=offset)
    rows = X.assign(offset_0=offset[:, 0], offset_1=offset[:, 1])
    served = saved(model, tmp_path, input_example=pl.from_pandas(rows[:3]))
    assert_array_equal(served.predict(rows), model.predict(X, offset=offset))


def test_a_frame_with_numbered_columns_can_be_predicted(tmp_path):
    X, y = numeric_table(50)
    model = hb.DecisionTreeRegressor().fit(X := pd.DataFrame(X), y)
    assert_array_equal(saved(model, tmp_path).predict(X), model.predict(X))


def test_a_model_of_an_array_says_which_column_takes_its_offset(tmp_path):
    X, y = numeric_table(50)
    model = hb.GradientBoostingRegressor(n_estimators=2).fit(X, y, offset=y / 2)
    served = saved(model, tmp_path)
    with pytest.raises(mlflow.MlflowException, match="Pass a DataFrame that has 'offset'"):
        served.predict(X)
    rows = pd.DataFrame(X).assign(offset=y / 2)
    assert_array_equal(served.predict(rows), model.predict(X, offset=y / 2))


def installed_with(monkeypatch, record):
    distribution = SimpleNamespace(read_text=lambda name: record and json.dumps(record))
    monkeypatch.setattr(
        flavor, "installed", SimpleNamespace(distributions=lambda name: [distribution])
    )


GIT = {"url": "https://git.example/trees", "vcs_info": {"vcs": "git", "commit_id": "0a1b"}}


@pytest.mark.parametrize(
    ("record", "address"),
    [
        ({"url": "file:///src/trees", "dir_info": {}}, "file:///src/trees"),
        (GIT | {"subdirectory": "lib"}, "git+https://git.example/trees@0a1b#subdirectory=lib"),
    ],
)
def test_the_requirements_say_where_hornbeam_came_from(tmp_path, monkeypatch, record, address):
    installed_with(monkeypatch, record)
    flavor.save_model(forest()[1], tmp_path, extra_pip_requirements=["polars"])
    lines = (tmp_path / "requirements.txt").read_text().splitlines()
    assert [line for line in lines if "hornbeam" in line] == [f"hornbeam @ {address}"]
    assert "polars" in lines
    assert yaml.safe_load((tmp_path / "conda.yaml").read_text())["dependencies"][-1]["pip"] == lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "does not record where"),
        ({"pip_requirements": ["Hornbeam[frames]==0.1.0"]}, "on PyPI"),
        ({"conda_env": {"dependencies": [{"pip": ["hornbeam"]}]}}, "on PyPI"),
    ],
)
def test_hornbeam_is_never_required_from_an_index(tmp_path, monkeypatch, options, message):
    installed_with(monkeypatch, None)
    with pytest.raises(ValueError, match=message):
        flavor.save_model(forest()[1], tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_only_a_fitted_estimator_is_saved(tmp_path):
    with pytest.raises(TypeError, match="must be a Hornbeam estimator"):
        flavor.save_model("orders.hb", tmp_path)
    with pytest.raises(ValueError, match="not fitted"):
        flavor.save_model(hb.DecisionTreeRegressor(), tmp_path)
