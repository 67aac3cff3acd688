"""Each ported script runs, and does its job about as well as the script that it came from."""

import runpy
from pathlib import Path

import duckdb
import numpy as np
import pytest

FOLDER = Path(__file__).parent.parent / "examples" / "ported"


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    return lambda job: [runpy.run_path(FOLDER / f"{job}_{when}.py") for when in ("before", "after")]


def test_fraud(scripts):
    before, after = scripts("fraud")
    assert after["precision"] > before["precision"]
    assert after["cost"] < 1.05 * before["cost"]


def test_forecast(scripts):
    before, after = scripts("forecast")
    assert after["error"] < 1.05 * before["error"]
    assert after["coverage"] == pytest.approx(0.8, abs=0.06)


def test_pricing(scripts):
    before, after = scripts("pricing")
    assert after["deviance"] < before["deviance"]
    assert after["balance"] == pytest.approx(1, abs=0.06)
    assert np.all(np.diff(after["by_band"].average) > 0)
    with duckdb.connect() as database:
        database.register("policies", after["test"].head(200))
        exported = database.sql(Path("frequency.sql").read_text("utf-8")).df()
    np.testing.assert_allclose(exported["prediction"], after["expected"][:200], rtol=1e-6)
