"""Weights say how much rows matter. They are no evidence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import hornbeam as hb
from tests.helpers import numeric_table


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestClassifier(50),
        hb.ExtraTreesClassifier(50),
        hb.BaggingClassifier(n_estimators=30),
        hb.GradientBoostingClassifier(),
        hb.AdaBoostClassifier(),
    ],
    ids=repr,
)
def test_a_heavier_class_is_predicted_more_often(model):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 3))
    y = rng.random(4000) < 0.1 + 0.6 * X[:, 0] * X[:, 1]
    counts = [
        model.fit(X[:1500], y[:1500], np.where(y[:1500], weight, 1)).predict(X[1500:]).sum()
        for weight in (0.1, 1, 3, 10)
    ]
    assert np.all(np.diff(counts) > 30), counts


@pytest.mark.parametrize("class_weight", [{1: 9}, "balanced", "balanced_subsample"])
def test_a_forests_class_weight_gives_the_weighted_probability(class_weight):
    X, _ = numeric_table(6000)
    y = (np.arange(6000) % 10 == 0) * 1
    model = hb.RandomForestClassifier(class_weight=class_weight).fit(X[:3000], y[:3000])
    assert model.predict_proba(X[3000:])[:, 1].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingClassifier(n_estimators=50),
        hb.GradientBoostingClassifier(),
        hb.RandomForestClassifier(50),
    ],
    ids=repr,
)
def test_class_weights_do_not_make_rare_categories_look_telling(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=12_000), "user": rng.integers(0, 4000, 12_000)})
    X["user"], y = X["user"].map("user {}".format), rng.logistic(size=12_000) + 2 * X["x"] > 4
    precisions = []
    for weight in 1, 4, 16:
        model.set_params(class_weight={True: weight}).fit(X[:6000], y[:6000])
        precisions.append(average_precision_score(y[6000:], model.predict_proba(X[6000:])[:, 1]))
    assert min(precisions) > 0.9 * precisions[0], precisions


@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingRegressor(),
        hb.AutoRegressor(),
        hb.DecisionTreeRegressor(max_depth=4),
    ],
    ids=repr,
)
def test_the_scale_of_the_weights_is_no_evidence(model):
    X, y = numeric_table(800)
    X = pd.DataFrame(X).assign(shop=[f"shop {row * 7 % 300}" for row in range(800)])
    weights = 1.0 + np.arange(800) % 3
    light, heavy = (model.fit(X, y, factor * weights).predict(X) for factor in (1, 1024))
    assert np.sqrt(np.mean((light - heavy) ** 2)) < 0.05 * y.std()


def test_one_heavy_row_is_no_class_weight():
    X, y = numeric_table(3000)
    weights = np.append(1e6, np.ones(999))
    plain, heavy = (
        hb.RandomForestClassifier(30)
        .fit(X[:1000], y[:1000] > 0, given)
        .score(X[1000:], y[1000:] > 0)
        for given in (None, weights)
    )
    assert heavy > plain - 0.03


def test_heavy_rows_are_not_many_rows_for_an_interval():
    X, y = numeric_table(300)
    model = hb.GradientBoostingRegressor(n_estimators=9).fit(X[:200], y[:200])
    with pytest.raises(ValueError, match="at least 9 held-out rows, and the model has 5"):
        model.calibrate(X[200:205], y[200:205], np.full(5, 1000)).predict_interval(X)
    plain = model.calibrate(X[200:], y[200:]).predict_interval(X)
    heavy = model.calibrate(X[200:], y[200:], np.full(100, 1024)).predict_interval(X)
    np.testing.assert_allclose(heavy, plain)
