import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.formats.exporters import sql, xgboost
from hornbeam.formats.exporters.interface import Interface
from tests.helpers import mixed_table, numeric_table

OUTPUTS = {
    "onnxruntime": ["-o", "out.onnx"],
    "xgboost": ["-o", "out.json"],
    "lightgbm": ["-o", "out.model", "--format", "lightgbm"],
    "DuckDB": ["-o", "out.sql", "--table", "firm.shop.orders", "--keep", "id"],
    "SQLite": ["-o", "out.sql", "--dialect", "sqlite", "--table", "shop.orders", "--keep", "city"],
}


@pytest.fixture
def export(run):
    return lambda *arguments: run("export", "m.hb", *arguments)


def save(estimator, target=lambda y: y, has_dates=False):
    X, y = mixed_table(300)
    X = X if has_dates else X.drop(columns="when")
    X.to_csv("rows.csv", index=False)
    estimator.fit(X, target(y)).save("m.hb")


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("runtime", OUTPUTS)
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (hb.GradientBoostingRegressor(n_estimators=5), lambda y: y),
        (hb.GradientBoostingClassifier(n_estimators=5), lambda y: y > 2),
        (hb.RandomForestClassifier(n_estimators=4), lambda y: np.where(y > 2, "late", "on time")),
    ],
)
def test_verify_runs_the_real_runtime_and_keeps_the_file(export, runtime, estimator, target):
    save(estimator, target, has_dates=runtime not in ("xgboost", "lightgbm"))
    code, printed, errors = export(*OUTPUTS[runtime], "--verify", "rows.csv")
    assert code == 0, errors
    assert printed.startswith(runtime)
    assert "all 300 rows. The largest difference is" in printed
    assert files() == ["m.hb", OUTPUTS[runtime][1], "rows.csv"]


def test_only_verifying_in_duckdb_needs_duckdb(export, monkeypatch):
    save(hb.DecisionTreeRegressor(max_depth=2))
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert export("-o", "out.sql")[0] == export(*OUTPUTS["SQLite"], "--verify", "rows.csv")[0] == 0
    assert "hornbeam[export]" in export("-o", "out.sql", "--verify", "rows.csv")[2]


@pytest.mark.parametrize("runtime", ["onnxruntime", "DuckDB", "SQLite"])
def test_verify_feeds_large_integers_and_durations(export, runtime):
    numbers = np.arange(40)
    X = pd.DataFrame({"id": 2**60 + numbers // 4, "wait": pd.to_timedelta(numbers % 4, "h")})
    duckdb.from_df(X).write_parquet("rows.parquet")
    hb.DecisionTreeRegressor().fit(X, numbers).save("m.hb")
    code, _, errors = export(*OUTPUTS[runtime], "--verify", "rows.parquet")
    assert code == 0, errors


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_verify_runs_the_layout_that_is_asked_for(export, dialect):
    save(hb.RandomForestClassifier(n_estimators=4), lambda y: y > 2, has_dates=True)
    options = f"-o out.sql --dialect {dialect} --layout arrays --keep CITY --verify rows.csv"
    code, _, errors = export(*options.split())
    assert code == 0, errors
    assert "link" in Path("out.sql").read_text()


def test_a_peers_file_is_exported(run):
    X, y = numeric_table(200)
    X = pd.DataFrame(X).add_prefix("x")
    X.to_csv("rows.csv", index=False)
    lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 3).save_model("peer.txt")
    assert run("export", "peer.txt", "-o", "out.onnx", "--verify", "rows.csv")[0] == 0


def test_a_mismatch_fails_and_leaves_the_old_file(export, monkeypatch):
    save(hb.GradientBoostingRegressor(n_estimators=3))
    Path("out.json").write_text("old")
    render = xgboost.render
    monkeypatch.setattr(
        xgboost, "render", lambda model, given: render(replace(model, base=model.base + 0.5), given)
    )
    code, _, errors = export("-o", "out.json", "--verify", "rows.csv")
    assert code == 1
    assert "300 of 300 rows, first at row 0. The largest difference is 0.5." in errors
    assert Path("out.json").read_text() == "old"
    assert files() == ["m.hb", "out.json", "rows.csv"]


@pytest.mark.parametrize("runtime", OUTPUTS)
def test_verify_follows_the_threshold_and_reads_the_offset(export, runtime):
    X, y = mixed_table(300)
    X = X.drop(columns="when").assign(prior=np.linspace(-2, 2, 300))
    X.to_csv("rows.csv", index=False)
    booster = hb.GradientBoostingClassifier(n_estimators=5).fit(X, y > 2, offset="prior")
    booster.threshold_ = 0.8
    booster.save("m.hb")
    arguments = [*OUTPUTS[runtime], "--verify", "rows.csv"]
    if runtime in ("xgboost", "lightgbm"):
        assert "--ignore-threshold" in export(*arguments)[2]
        arguments.append("--ignore-threshold")
    code, _, errors = export(*arguments)
    assert code == 0, errors
    X.drop(columns="prior").to_csv("rows.csv", index=False)
    assert "no column 'prior'" in export(*arguments)[2]


@pytest.mark.parametrize("runtime", OUTPUTS)
def test_verify_reads_an_offset_for_each_class_after_a_fit_on_an_array(export, runtime):
    X, y = numeric_table(200)
    X, offset = X.astype(np.float32).astype(float), np.random.default_rng(0).normal(size=(200, 3))
    booster = hb.GradientBoostingClassifier(n_estimators=3)
    booster.fit(X, np.digitize(y, np.quantile(y, [0.3, 0.6])), offset=offset).save("m.hb")
    offsets = pd.DataFrame(offset, columns=["a", "b", "c"])
    offsets.join(pd.DataFrame(X).add_prefix("x")).to_csv("rows.csv", index=False)
    names = ["--offset", "a", "--offset", "b", "--offset", "c"]
    code, _, errors = export(*OUTPUTS[runtime], *names, "--verify", "rows.csv")
    assert code == 0, errors


def test_labels_that_ignore_the_threshold_are_a_mismatch(export, monkeypatch):
    save(forest := hb.RandomForestClassifier(n_estimators=4, max_depth=3), lambda y: y > 2)
    forest.threshold_ = 0.8
    forest.save("m.hb")
    render = sql.render
    monkeypatch.setattr(sql, "render", lambda model, given: render(model, Interface(given.classes)))
    code, _, errors = export("-o", "out.sql", "--verify", "rows.csv")
    assert (code, "have the wrong label" in errors, files()) == (1, True, ["m.hb", "rows.csv"])


def test_wrong_labels_are_a_mismatch(export, monkeypatch):
    save(hb.DecisionTreeClassifier(max_depth=2), lambda y: np.where(y > 2, "late", "on time"))
    render = sql.render
    swapped = Interface([np.array(["on time", "late"])])
    monkeypatch.setattr(sql, "render", lambda model, _: render(model, swapped))
    code, _, errors = export("-o", "out.sql", "--verify", "rows.csv")
    assert (code, "disagrees" in errors, files()) == (1, True, ["m.hb", "rows.csv"])


@pytest.mark.parametrize(
    ("arguments", "absent", "message"),
    [
        ("-o m.hb --format onnx", None, "would replace the input m.hb"),
        ("-o rows.csv --format sql --verify rows.csv", None, "would replace the input rows.csv"),
        ("-o out.sql --dialect postgres --verify rows.csv", None, "needs a server"),
        ("-o out.onnx --table orders", None, "no option 'table'"),
        ("-o out.onnx --verify rows.csv", "onnxruntime", "pip install onnxruntime"),
        ("-o out.sql", "sqlglot", "pip install sqlglot"),
    ],
)
def test_a_refusal_gives_its_cause_and_writes_nothing(
    export, monkeypatch, arguments, absent, message
):
    save(hb.DecisionTreeRegressor(max_depth=2))
    if absent:
        monkeypatch.setitem(sys.modules, absent, None)
    code, _, errors = export(*arguments.split())
    assert code == 1
    assert message in errors
    assert files() == ["m.hb", "rows.csv"]
