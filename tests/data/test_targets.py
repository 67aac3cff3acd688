import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb
from tests.helpers import assert_same_model, numeric_table, one_tree

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e30, 0), (1, 1e9), (-3, 7)])
def test_predictions_scale_and_shift_with_the_target(loss, factor, shift):
    X, y = numeric_table(600)
    plain, moved = (
        Regressor(loss=loss, n_estimators=15, max_depth=3).fit(X, t)
        for t in (y, y * factor + shift)
    )
    new, _ = numeric_table(seed=1)
    np.testing.assert_allclose((moved.predict(new) - shift) / factor, plain.predict(new), atol=1e-4)


@pytest.mark.parametrize("n_huge", [1, 12], ids=["capped", "too many to cap"])
def test_huge_targets_do_not_drown_the_other_rows(n_huge):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(2000) < 50, rng.integers(0, 8, 2000)])
    X[:50, 1], y = 0, X[:, 1].astype(float)
    y[:n_huge] = np.linspace(1e12, 2e12, n_huge)
    model = Regressor(n_estimators=80, learning_rate=0.5, l2_regularization=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X[50:]), y[50:], atol=1e-3)


def test_light_rows_are_learned_beside_heavy_ones():
    X, y = np.arange(200)[:, None] % 4, np.arange(200) % 4 * 10.0
    model = one_tree().fit(X, y, np.where(X[:, 0] == 0, 1e13, 1.5))
    np.testing.assert_allclose(model.predict(X), y, atol=1e-3)


def test_a_constant_target_comes_back_exactly():
    X, _ = numeric_table(300)
    assert set(Regressor().fit(X, np.full(300, 0.1)).predict(X)) == {0.1}


@pytest.mark.parametrize("weight", [1e-4, 1 / 500])
def test_small_equal_weights_are_weights_of_one(weight):
    X, y = numeric_table(500)
    assert_same_model(Regressor().fit(X, y, np.full(500, weight)), Regressor().fit(X, y))


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_rows_of_weight_zero_have_no_effect(kind):
    X, y = numeric_table(900)
    y, weights = y if kind is Regressor else (y > 0) * 1.0, np.arange(900) % 3 > 0
    junk = kind().fit(np.where(weights[:, None], X, 1e9), np.where(weights, y, 1e200), weights)
    assert_same_model(junk, kind().fit(X[weights], y[weights]))


LABELS = [
    ["no", "yes"],
    [True, False],
    [-7, 2**60 + 1, 2**60],
    [0.5, 1.5],
    [dt.date(2024, 1, 1), dt.date(2020, 2, 2)],
    [Decimal("1.10"), Decimal(3)],
    [1, "one"],
    [(1, "a"), (2, "b")],
    [b"x", b"\xff"],
]


@pytest.mark.parametrize("labels", LABELS)
def test_labels_come_back_as_they_went_in_even_from_a_file(labels, tmp_path):
    X, y = np.arange(60)[:, None] % len(labels), labels * (60 // len(labels))
    Classifier(n_estimators=20).fit(X, y).save(tmp_path / "m.hb")
    predicted = hb.load(tmp_path / "m.hb").predict(X).tolist()
    assert predicted == y
    assert list(map(type, predicted)) == list(map(type, y))


@pytest.mark.parametrize(
    "hold",
    [
        pd.Series,
        pd.Categorical,
        pl.Series,
        pa.array,
        np.array,
        lambda y: pl.Series(y, dtype=pl.Categorical),
    ],
)
def test_labels_may_come_in_any_holder(hold):
    X, y = np.arange(40)[:, None] % 2, ["b", "a"] * 20
    assert Classifier(n_estimators=5).fit(X, hold(y)).predict(X).tolist() == y


@pytest.mark.parametrize(
    ("kind", "y", "weights", "message"),
    [
        (Regressor, [1, np.nan, 3, None], None, "missing .* in 2 of 4 rows, first at row 1"),
        (Regressor, [1, 2, np.inf, 4], None, "infinite .* first at row 2"),
        (Regressor, ["1", "2", "many", "4"], None, "must hold numbers, but has 'many' at row 2"),
        (Regressor, [1, 2, 3], None, "each of the 4 rows"),
        (Regressor, [1, 2, 3, 4], [1, 1, -1, -2], "negative in 2 of 4 rows, first at row 2"),
        (Regressor, [1, 2, 3, 4], [0, 0, 0, 0], "zero in 4 of 4 rows"),
        (Classifier, ["a", "b", None, "a"], None, "missing in 1 of 4 rows, first at row 2"),
        (Classifier, ["a", "b", np.nan, "a"], None, "missing in 1 of 4 rows, first at row 2"),
        (Classifier, pd.array([1, 0, 1, None], "Int64"), None, "missing .*first at row 3"),
        (Classifier, pl.Series([True, None, False, True]), None, "missing .*first at row 1"),
        (Classifier, ["a"] * 4, None, "only one class, 'a'"),
        (Classifier, [0.1, 0.2, 0.3, 0.4], None, "Use a regressor"),
    ],
)
def test_a_bad_target_or_weight_is_counted_and_placed(kind, y, weights, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(np.eye(4), y, weights)


def test_a_failed_fit_leaves_the_earlier_model():
    X, y = numeric_table(300)
    model = Classifier(n_estimators=3).fit(X, y > 0)
    before = model.predict(X)
    with pytest.raises(ValueError, match="not among the model's classes: 'c'"):
        model.fit(X, np.where(y > 0, "a", "b"), X_val=X[:1], y_val=["c"])
    assert np.array_equal(model.predict(X), before)


def test_a_regressor_given_labels_points_to_a_classifier():
    with pytest.raises(ValueError, match=r"has 'yes' at row 0\. Correct it, or use a classifier"):
        hb.DecisionTreeRegressor().fit([[0], [1]], ["yes", "no"])
