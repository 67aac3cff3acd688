"""Generated columns are found where they help, and work wherever other features do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam.core.features import dense_features
from hornbeam.core.schema import Schema
from hornbeam.data.derivation import Derivation
from hornbeam.data.kinds.formula import Formula
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.explain.rules import feature_name
from tests.exports import OWN_COLUMNS, assert_agrees, assert_refused
from tests.helpers import assert_same_model
from tests.reference.shapley import shapley
from tests.workers import fit_on_workers

Regressor = hb.GradientBoostingRegressor
EFFECTS = np.random.default_rng(0).normal(size=(200, 7, 7))


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    shops, start = rng.integers(60, size=n_rows), rng.integers(10**6, size=n_rows)
    minutes = start + rng.integers(30_000, size=n_rows)
    columns = {
        "debt": rng.lognormal(size=n_rows),
        "income": rng.lognormal(size=n_rows),
        "price": (1 + shops) * rng.uniform(0.8, 1.2, n_rows),
        "shop": np.char.mod("s%d", shops),
        "code": rng.integers(200, size=n_rows) * 1.0,
        "ordered": pd.Timestamp("2020-01-01") + pd.to_timedelta(start, "m"),
        "sent": pd.Timestamp("2020-01-01") + pd.to_timedelta(minutes, "m"),
    }
    return pd.DataFrame(columns | {name: rng.choice(list("0123456"), n_rows) for name in "abc"})


def ints(column):
    return column.str.lstrip("s").astype(int)


TARGETS = {
    "ratio": (["debt", "income"], lambda X: np.sin(3 * np.log(X.debt / X.income)), " / "),
    "product": (["debt", "income"], lambda X: np.sin(3 * np.log(X.debt * X.income)), " × "),
    "mean": (["price", "shop"], lambda X: 8 * X.price / (1 + ints(X.shop)), "mean price of shop"),
    "dates": (["ordered", "sent"], lambda X: (X.sent - X.ordered).dt.days / 6, "days from ordered"),
    "number": (["code"], lambda X: EFFECTS[X.code.astype(int), 0, 0], "statistic of code"),
    "cross": (
        [*"abc"],
        lambda X: EFFECTS[ints(X.a), ints(X.b), ints(X.c)],
        "statistic of . × . × .",
    ),
}
X, NEW = (table(*given).astype(dict.fromkeys("abc", "category")) for given in ((4000, 0), (500, 1)))
NOISE = 0.2 * np.random.default_rng(2).normal(size=len(X))


def rows_for(name, rows):
    return rows[[*TARGETS[name][0], "code" if name != "number" else "debt"]]


@cache
def fitted(name, **options):
    return Regressor(random_state=0, **options).fit(rows_for(name, X), TARGETS[name][1](X) + NOISE)


def generated(model):
    schema = model.model_.schema
    return [
        feature_name(schema, at)
        for at, one in enumerate(schema.learned, schema.first_learned)
        if isinstance(one, Formula) or (isinstance(one, Lookup) and one.is_generated)
    ]


def untidy(name):
    rows = rows_for(name, NEW).astype({at: object for at in "abc" if name == "cross"})
    for number, (at, column) in enumerate(rows.items()):
        rows.loc[number::9, at] = None
        if column.dtype.kind == "f":
            rows.loc[100 + number * 3 : 104 + number * 3, at] = [0, 1e-200, 1e200, -3, 0]
    return rows


@pytest.mark.parametrize("name", TARGETS)
def test_each_kind_is_found_and_lowers_the_error(name):
    assert pd.Series(generated(fitted(name)), dtype=str).str.contains(TARGETS[name][2]).any()
    rows, y = rows_for(name, NEW), TARGETS[name][1](NEW)
    errors = [1 - fitted(name, generated_columns=on).score(rows, y) for on in (None, False)]
    assert errors[0] < 0.9 * errors[1]


def test_none_is_kept_for_noise_or_against_a_constraint():
    assert generated(Regressor().fit(X, NOISE)) == []
    y = TARGETS["ratio"][1](X)
    for options in {"linear_columns": False}, {"interaction_cst": "pairwise"}:
        assert generated(Regressor(learning_rate=0.5, **options).fit(X, y)) == []
    model = Regressor(monotonic_cst={"debt": 1}).fit(X, X.debt / X.income)
    assert not any("debt" in name for name in generated(model))


@given(st.floats(), st.floats())
def test_formulas_are_plain_arithmetic_within_their_limits(a, b):
    formulas = [Formula(name, (0, 1), (1.0, -4.0)) for name in ("ratio", "product", "sum")]
    derivation = Derivation(Schema(2, learned=tuple(formulas)), np.arange(2), np.arange(2, 5))
    found = derivation.values(dense_features(1, [np.array([a]), np.array([b])], are_keys=False))
    a, b = (0.0 if abs(x) < 1e-100 else x if abs(x) <= 1e100 else np.nan for x in (a, b))
    with np.errstate(over="ignore"):
        assert_array_equal(np.ravel(found), np.float32([a / b if b else np.nan, a * b, a - b / 4]))


@pytest.mark.parametrize("name", TARGETS)
def test_one_row_and_a_saved_model_give_the_same_bits(name, tmp_path):
    model, rows = fitted(name), untidy(name)[90:130]
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    assert model.fitted_.predictor.few_rows(records[0]) is not None
    assert_array_equal([model.predict(row)[0] for row in records], model.predict(rows))
    model.save(tmp_path / "model.hb")
    assert_array_equal(hb.load(tmp_path / "model.hb").predict(rows), model.predict(rows))


@pytest.mark.parametrize("runtime", [name for name in OWN_COLUMNS if " " not in name])
@pytest.mark.parametrize("name", TARGETS)
def test_onnx_and_sql_carry_them(name, runtime):
    model = fitted(name, n_estimators=12, generated_columns=True, category_statistics=True)
    assert generated(model)
    assert_agrees(model, untidy(name), runtime)


def test_lightgbm_refuses_them_by_name():
    assert_refused(fitted("number"), "lightgbm", "'(code|debt)' is part of .*linear_columns=False")


def test_workers_and_threads_give_the_same_model():
    y = sum(TARGETS[name][1](X) for name in ("ratio", "mean", "dates", "number"))
    options = {"generated_columns": True, "category_statistics": True, "random_state": 0}
    alone = Regressor(n_estimators=10, n_jobs=2, **options).fit(X, y)
    assert len(generated(alone)) > 2
    for other in fit_on_workers(
        Regressor(n_estimators=10, n_jobs=1, **options), [0, 1500, 4000], X, y
    ):
        assert_same_model(other, alone)


@pytest.mark.parametrize("name", ["ratio", "mean", "cross"])
def test_shap_values_against_a_background_are_near_those_of_brute_force(name):
    model, rows, background = fitted(name), rows_for(name, NEW)[:20], rows_for(name, X)[:40]
    rows_again, others = rows.iloc[np.arange(800) // 40], background.iloc[np.arange(800) % 40]

    def worth(known):
        cells = {at: rows_again[at].array for at in rows.columns[sorted(known)]}
        return model.predict(others.assign(**cells)).reshape(20, 40).mean(axis=1)

    exact = shapley(worth, rows.shape[1])[0].T
    assert (
        np.abs(model.explain(rows, background).values - exact).mean() < 0.05 * np.abs(exact).mean()
    )


@pytest.mark.parametrize(
    "change",
    [
        {"columns": (0, 9)},
        {"operation": "days"},
        {"operation": "power"},
        {"divisors": (1.0, 0.0)},
        {"columns": (0,), "divisors": (10**9, 1.0, 1.0)},
    ],
    ids=str,
)
def test_a_damaged_formula_is_not_valid(change):
    assert Formula("sum", (0, 1)).is_valid(Schema(2), 2)
    assert not replace(Formula("sum", (0, 1)), **change).is_valid(Schema(2), 2)
