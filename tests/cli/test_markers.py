"""A marker of missing values that `fit` was given holds wherever the model predicts."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb


@pytest.fixture
def marked(run):
    """The model, its columns with the marker, and the same with NaN."""
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.normal(size=(400, 2)).round(3), columns=["a", "b"])
    y = 10 * clean["a"] + clean["b"]
    clean.loc[::4, "a"], y[::4] = np.nan, 50
    X = clean.fillna(-200)
    X.assign(y=y).to_csv("air.csv", index=False)
    assert run("fit", "air.csv", "--target", "y", "--missing", "-200", "-o", "air.hb")[0] == 0
    return hb.load("air.hb"), X, clean


def test_frames_dicts_and_exports_read_the_marker_as_missing(marked):
    model, X, clean = marked
    expected, records = model.predict(clean), X.to_dict("records")
    assert np.all(expected[::4] > 45)
    assert np.array_equal(model.predict(X), expected)
    assert np.array_equal(model.warmup().predict(records[0]), expected[:1])
    assert np.array_equal(model.explain(X[:8]).values, model.explain(clean[:8]).values)
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(model.predict(X.to_numpy()[:1]), expected[:1])
    model.export("air.py")
    exported = runpy.run_path("air.py")
    assert np.allclose(exported["predict"](records), expected)
    assert np.allclose(exported["predict_interval"](records), model.predict_interval(X))


def test_sql_and_onnx_read_the_marker_as_missing(marked):
    import duckdb
    import onnxruntime

    model, data, clean = marked
    model.export("air.sql")
    query = Path("air.sql").read_text()
    found = duckdb.connect().register("data", data).sql(query).df()["prediction"]
    assert np.allclose(found, model.predict(clean))
    model.export("air.onnx")
    session = onnxruntime.InferenceSession("air.onnx")
    inputs = {
        one.name: data[one.name].to_numpy().reshape(-1, *one.shape[1:])
        for one in session.get_inputs()
    }
    assert np.allclose(session.run(None, inputs)[0].ravel(), found, atol=1e-4)


def test_a_format_that_takes_a_matrix_warns_of_the_marker(marked, run):
    run("fit", "air.csv", "--target", "y", "--missing", "-200", "--model", "tree", "-o", "tree.hb")
    with pytest.warns(UserWarning, match="Replace -200 with NaN"):
        hb.load("tree.hb").export("tree.txt")
