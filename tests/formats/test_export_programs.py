"""Exports to C and Python take raw values, and give the model's answers."""

import ctypes
import datetime as dt
import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hornbeam as hb
from hornbeam.cli.verification import verify_export
from hornbeam.data.kinds.imported_categories import category_hashes, signed_hashes
from hornbeam.data.table import as_table
from hornbeam.data.text.terms import normalised
from hornbeam.estimators.base import with_model
from hornbeam.estimators.exports import prepare
from hornbeam.formats.exporters.programs import c_runtime
from hornbeam.formats.exporters.programs.python_parts.hashes import read_hash
from hornbeam.formats.exporters.runtime import read_inputs
from tests import saved
from tests.c_programs import STRICT, CProgram, gcc
from tests.exports import (
    around_thresholds,
    assert_agrees,
    assert_refused,
    export,
    fitted,
    instants,
    of_many_categories,
    orders,
)
from tests.programs import require_program

PROGRAMS = pytest.mark.parametrize("runtime", ["c", "python"])
ROWS = pd.concat([saved.table(150), saved.table(50, 1000)], ignore_index=True)
quick = settings(max_examples=150, deadline=None, derandomize=True)
ODD_CHARACTERS = "aeAE  7'\u2019İßﬁﷺ①\uff21!中😀가\u0f73\u09c7\u09be\ud800"
ODD_CHARACTERS += "\u00a0\u0301\u0323\u0328\u0345\u1100\u1161\u11a8"


def load(name):
    return hb.load(saved.FOLDER / f"{name}.hb")


def verify(model, format, X, **options):
    if format == "c":
        gcc()  # Without it, the test is skipped.
    table = as_table(
        X[[name for name in X if name in model.feature_names_in_ or name in options.values()]]
    )
    return verify_export(model, table, prepare(model, "exported.c", format, **options))


@pytest.mark.parametrize("name", saved.NAMES)
def test_every_kind_of_model_runs_in_python_and_in_c_under_the_sanitizers(name, monkeypatch):
    checks = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    monkeypatch.setenv("CC", " ".join([gcc(), *STRICT, checks]))
    for format in "python", "c":
        assert "agrees with Hornbeam on all 200 rows" in verify(load(name), format, ROWS)


@PROGRAMS
@pytest.mark.parametrize(
    "name", ["half-logit", "no splits", "one class", "two targets", "two labels", "samme of two"]
)
def test_each_way_to_decode_gives_the_models_answers(name, runtime):
    assert "agrees" in verify(fitted(name), runtime, orders(1)[0][:100])


@PROGRAMS
@pytest.mark.parametrize("link", ["softplus", "signed-square", "step", "logistic"])
def test_the_links_of_imported_models(link, runtime):
    booster = fitted("booster")
    model = with_model(booster, replace(booster.model_, link=link, base=np.zeros(1)))
    assert_agrees(model, orders(1)[0][:50], runtime)


@PROGRAMS
def test_a_frames_own_values_are_read(runtime):
    assert_agrees(load("tree"), ROWS, runtime)


@PROGRAMS
def test_an_offset_and_intervals_of_counts(runtime):
    X = ROWS[["größe", "city"]].assign(exposure=np.log1p(ROWS["count"]))
    model = hb.AutoRegressor(loss="poisson").fit(X, ROWS["count"] // 3, offset="exposure")
    assert "agrees" in verify(model, runtime, X, offset="exposure", coverage=0.7)


@PROGRAMS
def test_values_beside_a_threshold_take_the_models_side(runtime):
    values = np.r_[-np.inf, -1e308, -5e-324, 0, 5e-324, 0.1, 0.1 + 2e-17, 1e308, np.inf, np.nan]
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), np.arange(10))
    assert_agrees(
        tree, pd.DataFrame({"x": np.r_[values, around_thresholds(tree, np.float64)]}), runtime
    )


@PROGRAMS
@pytest.mark.parametrize(
    ("first", "last", "unit"), [("1700", "2250", "ns"), ("0001", "9999", "us")]
)
def test_dates_of_any_century(runtime, first, last, unit):
    X = instants(0, first, last, unit)
    tree = hb.DecisionTreeRegressor().fit(X, np.random.default_rng(0).normal(size=len(X)))
    assert_agrees(tree, pd.concat([X, instants(1, first, last, unit)]), runtime)


@PROGRAMS
def test_integers_beyond_int64(runtime):
    X = pd.DataFrame({"x": np.array([0, 5, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1], np.uint64)})
    assert_agrees(hb.DecisionTreeRegressor().fit(X, np.arange(6)), X, runtime)


@PROGRAMS
def test_many_categories_in_statistics_and_in_lists(runtime):
    booster, new = of_many_categories(3000)
    assert_agrees(booster, new, runtime)
    X = pd.DataFrame({"key": [f"level {at % 900}" for at in range(1800)]})
    forest = hb.RandomForestRegressor(3).fit(X, np.sin(np.arange(1800) % 900))
    assert (forest.model_.nodes["form"] == 2).any()
    assert_agrees(forest, new, runtime)


@PROGRAMS
def test_categories_match_however_they_are_spelled(runtime):
    known = ["7", "007", "0.5", "-3", "true", "é", "a b", " padded ", "Yes", "12"]
    others = [
        " 7",
        "7.0",
        "07",
        "0,50",
        "-03.",
        "TRUE",
        "e\u0301",
        "a\u00a0b\u3000",
        "padded",
        "yes",
    ]
    others += ["", " ", "-", ".5", "12.000", "1" * 41, "0" * 39 + "12", "12x", None]
    tree = hb.DecisionTreeRegressor().fit(pd.DataFrame({"x": [*known, None]}), np.arange(11))
    assert_agrees(tree, pd.DataFrame({"x": known + others}), runtime)


@PROGRAMS
def test_names_categories_and_labels_stay_text(runtime):
    odd = [
        '"); exit(1); //',
        "*/ #error",
        "a\\",
        "??/",
        "'''\n",
        '"""',
        "{0} %s",
        "int",
        "größe",
        "GR_E",
    ]
    X = pd.DataFrame({name: np.roll(odd, at) for at, name in enumerate(odd)})
    tree = hb.DecisionTreeClassifier(max_features=1).fit(X, odd)
    assert_agrees(tree, X, runtime)
    if runtime == "c":
        program = CProgram(export(tree, "c"))
        labels = (ctypes.c_char_p * 10).in_dll(program.library, "model_labels")
        assert (program.names, [label.decode() for label in labels]) == (odd, sorted(odd))


@cache
def text_model():
    rng = np.random.default_rng(0)
    words = ["good", "bad", "don't", "Straße", "中文", "café", "x17", "😀", "가각"]
    texts = [" ".join(rng.choice(words, rng.integers(1, 7))) for _ in range(300)] + ["007"] * 9
    X, y = pd.DataFrame({"text": texts}), [text.count("good") - text.count("é") for text in texts]
    model = hb.GradientBoostingRegressor(n_estimators=30, text_features=["text"]).fit(X, y)
    more = """int normal(const char *given, int32_t *found) {
        struct normal_text text; normalise((const unsigned char *)given, &text);
        memcpy(found, text.characters, 4 * (size_t)text.length); return text.length; }"""
    return model, CProgram(export(model, "c"), more), runpy.run_path(str(export(model, "python")))


@quick
@given(st.text(ODD_CHARACTERS) | st.text(st.characters(min_codepoint=1, max_codepoint=0x3400)))
def test_c_normalises_text_as_python_does(text):
    found = np.empty(10_000, np.int32)
    count = text_model()[1].library.normal(text.encode(errors="surrogatepass"), found.ctypes)
    assert "".join(map(chr, found[:count])) == normalised(text)


@quick
@given(
    st.lists(
        st.sampled_from(
            ["GOOD", "bad ", "don\u2019t", "STRASSE", "中", "cafe\u0301", "7", *ODD_CHARACTERS]
        )
    ).map("".join)
    | st.sampled_from([None, "7", "bad " * 2500 + "good", "ﷺ" * 600 + " good"])
)
def test_free_text_is_scored_as_the_model_scores_it(text):
    (model, program, module), row = text_model(), {"text": text}
    expected = model.predict(pd.DataFrame({"text": [text]}, dtype=object))[0]
    assert program.predict(row)[1][0] == pytest.approx(expected, abs=1e-12)
    assert module["predict"](row) == pytest.approx(expected, abs=1e-12)


def test_text_that_is_not_utf8_is_refused():
    assert text_model()[1].predict({"text": b"caf\xe9"})[0] == 1


def test_catboosts_hash_at_every_length():
    more = """int64_t hash(const char *text) {
        struct row row = {NULL, &text, {0, 0}, 0}; return read_hash(&row, 0, NULL, 0); }"""
    function = CProgram(export(load("from-catboost-ctrs"), "c"), more).library.hash
    texts = [("Grüße, 世界! " * 30)[:length] for length in range(200)]
    texts += ["".join(chr(33 + at * 7 % 90) for at in range(length)) for length in range(200)]
    expected = list(map(signed_hashes, category_hashes(texts)))
    assert [function(text.encode()) for text in texts] == expected
    assert [read_hash([text], 0, {}) for text in texts] == expected


@cache
def of_every_column():
    tree = load("tree")
    return tree, CProgram(export(tree, "c"), "", "-O2"), runpy.run_path(str(export(tree, "python")))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("when", "2024-03-01T10:00"),  # It had a time zone.
        ("when", "2023-02-29T10:00Z"),
        ("when", "01/02/2024"),
        ("when", "2024-03-01T25:00Z"),
        ("when", "2024-03-01T10:00+"),
        ("id", "12x"),
    ],
)
def test_a_value_that_cannot_be_read_is_named(name, value):
    (_, program, module), row = of_every_column(), ROWS.iloc[0].to_dict() | {name: value}
    status, values = program.predict(row)
    assert program.names[status - 1] == name
    assert np.isnan(values).all()
    with pytest.raises(ValueError, match=f"'{name}' must be"):
        module["predict"](row)


def test_python_takes_a_row_in_any_plain_form():
    (tree, _, module), row = of_every_column(), ROWS.iloc[5].to_dict()
    plain = row | {"when": row["when"].isoformat(), "wait": "0:01:05", "count": "9", "more": 1}
    objects = row | {"when": row["when"].to_pydatetime(), "wait": dt.timedelta(seconds=65)}
    expected = tree.predict_proba(ROWS[5:6])[0].tolist()
    assert module["predict_proba"]([plain, objects, list(row.values())]) == [expected] * 3
    assert module["predict"](list(row.values())) == tree.predict(ROWS[5:6])[0]
    with pytest.raises(ValueError, match=r"lacks \['id'\]"):
        module["predict"]({name: row[name] for name in row if name != "id"})


def test_python_reads_series_iterators_and_numpy_values_rightly():
    (tree, _, module), row = of_every_column(), ROWS.iloc[5]
    expected = tree.predict_proba(ROWS[5:6])[0].tolist()
    in_numpy = row.to_dict() | {"wait": np.timedelta64(65 * 10**9, "ns")}
    assert module["predict_proba"](iter([row[::-1], in_numpy])) == [expected] * 2
    with pytest.raises(ValueError, match="a frame's records"):
        module["predict"](ROWS)


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime([0, 3600e9, 61e9, 1.5e9, 1000, 1], unit="ns"),
        pd.to_timedelta([0, 3600, 0.5], unit="s"),
        np.array([0.1, 2, 3.5], np.float32),
    ],
)
def test_python_spells_categories_of_any_type_as_the_model_does(values):
    X = pd.DataFrame({"x": values})
    tree = hb.DecisionTreeRegressor(categorical_features=["x"]).fit(X, np.arange(len(X)))
    predict = runpy.run_path(str(export(tree, "python")))["predict"]
    for cells in X.x, X.x.to_numpy():
        assert predict([{"x": cell} for cell in cells]) == list(range(len(X)))


def test_c_keeps_no_state_and_allocates_nothing(tmp_path):
    tree, program, _ = of_every_column()
    with ThreadPoolExecutor(4) as pool:
        found = [values for _, values in pool.map(program.predict, ROWS.to_dict("records") * 3)]
    assert np.array_equal(found, np.tile(tree.predict_proba(ROWS), (3, 1)))
    load("booster-text").export(tmp_path / "model.c")
    subprocess.run([gcc(), "-c", "-fno-pic", "model.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", "model.o"], cwd=tmp_path, text=True).splitlines()
    assert not [line for line in symbols if line.split()[-2] in "bBdD"]
    assert not [line for line in symbols if "alloc" in line]


def test_the_manuals_program_prints_the_prediction(tmp_path):
    page = (saved.FOLDER.parents[1] / "docs" / "programs.md").read_text("utf-8")
    (tmp_path / "main.c").write_text(page.split("```c\n")[1].split("```")[0])
    X = hb.datasets.orders(300).drop(columns="order_id")
    model = hb.GradientBoostingRegressor(n_estimators=9).fit(X, "days")
    model.export(tmp_path / "orders.c")
    subprocess.run([gcc(), *STRICT, "main.c", "orders.c", "-lm"], cwd=tmp_path, check=True)
    order = {"customer": "C07", "city": "Lyon", "carrier": "air", "weight": None, "distance": 420}
    expected = model.predict(order | {"placed": "2024-06-07T14:00"})[0]
    assert float(subprocess.check_output(tmp_path / "a.out")) == pytest.approx(expected)


def test_two_models_link_into_one_cpp_program(tmp_path):
    X = np.arange(9.0)[:, None]
    for name, sign in ("up", 1), ("2 down", -1):
        hb.DecisionTreeRegressor().fit(X, sign * X[:, 0]).export(tmp_path / f"{name}.c")
    (tmp_path / "main.cpp").write_text(
        '#include "up.h"\n#include "2 down.h"\nint main() { double x = 5, a, b; '
        "up_predict(&x, 0, &a); model_2_down_predict(&x, 0, &b); return int(a - b); }"
    )
    subprocess.run([gcc(), "main.cpp", "up.c", "2 down.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 10


_IN_NODE = """
const { WASI } = require("node:wasi"), fs = require("node:fs");
const args = ["", "/rows", "/answers"];
const wasi = new WASI({ version: "preview1", args, preopens: { "/": "." } });
const compiled = new WebAssembly.Module(fs.readFileSync("model.wasm"));
process.exitCode = wasi.start(new WebAssembly.Instance(compiled, wasi.getImportObject()));
"""


@pytest.mark.parametrize("name", ["booster", "booster-text", "from-catboost-ctrs"])
def test_it_runs_as_webassembly(name, tmp_path):
    clang, node, _ = (
        require_program(shutil.which(one), one) for one in ("clang", "node", "wasm-ld")
    )
    model = load(name)
    prepared = prepare(model, tmp_path / "model.c", "c")
    inputs = read_inputs(model.model_.schema, as_table(ROWS))
    source = prepared.files[tmp_path / "model.c"] + c_runtime.driver(prepared.interface, "model")
    (tmp_path / "model.c").write_bytes(source)
    (tmp_path / "rows").write_bytes(c_runtime.packed_rows(inputs))
    build = [clang, "--target=wasm32-wasi", *STRICT, "-O2", "model.c", "-o", "model.wasm"]
    for command in build, [node, "--no-warnings", "-e", _IN_NODE]:
        subprocess.run(command, cwd=tmp_path, check=True)
    found = c_runtime.read_answers(
        (tmp_path / "answers").read_bytes(), inputs, prepared.interface, ""
    )
    expected = getattr(model, "predict_proba", model.predict)(ROWS)
    assert_allclose(found.numbers.reshape(expected.shape), expected, atol=1e-12)


def test_the_command_verifies_and_writes_the_header_too(run, tmp_path):
    load("booster").save("m.hb")
    ROWS.to_parquet("rows.parquet")
    gcc()
    _, out, _ = run("export", "m.hb", "-o", "out.c", "--name", "fee", "--verify", "rows.parquet")
    assert "agrees" in out
    assert "fee_predict_interval" in (tmp_path / "out.h").read_text()
    assert run("export", "m.hb", "-o", "out.c", "--coverage", "0")[0] == 0
    assert "interval" not in (tmp_path / "out.h").read_text()


def test_a_mistaken_request_is_named_and_replaces_nothing(tmp_path):
    assert_refused(fitted("booster"), "c", "needs a calibrated model", coverage=0.9)
    assert_refused(fitted("booster"), "python", "between 0 and 1", coverage=90)
    assert_refused(fitted("booster"), "c", "must be a letter", name="a();")
    (tmp_path / "model.h").write_text("mine")
    with pytest.raises(ValueError, match=r"would replace .*model\.h"):
        fitted("booster").export(tmp_path / "model.c")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_python_takes_the_names_that_lightgbm_was_fitted_with(tmp_path):
    X = pd.DataFrame({"from lat": np.arange(100.0)})
    source = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, X["from lat"])
    hb.from_model(source).export(tmp_path / "model.py")
    found = runpy.run_path(tmp_path / "model.py")["predict"](X.to_dict("records"))
    assert np.allclose(found, source.predict(X))
