import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from sklearn.metrics import log_loss

import hornbeam as hb
from tests.helpers import numeric_table, one_tree
from tests.reference import boosting as reference


@pytest.mark.parametrize("method", ["newton", "gradient"])
def test_worked_example_to_four_decimals(method):
    X = np.arange(0.05, 1, 0.1)[:, None]
    y = np.array([0.4, 0.9, 1.1, 0.7, 0.2, -0.5, -0.9, -0.6, 0.1, 0.6])
    model = one_tree(method=method, n_estimators=30, max_depth=1, learning_rate=0.5).fit(X, y)
    errors = [np.mean((stage - y) ** 2) for stage in model.staged_predict(X)]
    rounded = [round(errors[rounds - 1], 4) for rounds in (1, 2, 5, 10, 30)]
    assert rounded == [0.2447, 0.1907, 0.0937, 0.0444, 0.0068]


def few_valued(seed, n_rows, n_columns, missing):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 7, n_columns), (n_rows, n_columns)).astype(float)
    signal = X[:, 0] - X[:, -1] * (X[:, 0] > 1) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, signal, rng


@given(
    seed=st.integers(0, 10**6),
    n_columns=st.integers(1, 11),
    missing=st.sampled_from([0, 0.2]),
    task=st.sampled_from(["squared_error", "log_loss", "exponential", "softmax"]),
    l1=st.sampled_from([0, 0.7]),
    l2=st.sampled_from([0, 2.0]),
    min_rows=st.sampled_from([1, 6]),
    min_weight=st.sampled_from([0, 1.5]),
    min_gain=st.sampled_from([0, 0.4]),
    max_leaves=st.sampled_from([None, 5]),
)
def test_newton_boosting_equals_brute_force(
    seed, n_columns, missing, task, l1, l2, min_rows, min_weight, min_gain, max_leaves
):
    X, y, rng = few_valued(seed, 90, n_columns, missing)
    weights = rng.uniform(1, 3, len(y))  # Uneven, so that no two splits tie.
    kind, loss = hb.GradientBoostingRegressor, "log_loss" if task == "softmax" else task
    if task != "squared_error":
        quantiles = [0.3, 0.6] if task == "softmax" else [0.4]
        kind, y = hb.GradientBoostingClassifier, np.searchsorted(np.quantile(y, quantiles), y)
    model = kind(
        loss=loss,
        n_estimators=2,
        learning_rate=0.4,
        max_depth=3,
        max_leaf_nodes=max_leaves,
        l1_regularization=l1,
        l2_regularization=l2,
        min_samples_leaf=min_rows,
        min_child_weight=min_weight,
        min_split_gain=min_gain,
    ).fit(X, y, weights)
    rules = {"l1": l1, "l2": l2, "min_rows": min_rows, "min_weight": min_weight}
    limits = {"max_depth": 3, "max_leaves": max_leaves or 8, "min_gain": min_gain}
    expected = reference.newton_boost(
        X, y, weights, loss, model.model_.base, 2, 0.4, **rules, **limits
    )
    raw = model.predict(X) if task == "squared_error" else model.decision_function(X)
    np.testing.assert_allclose(raw.reshape(expected.shape), expected, atol=1e-4)


@given(seed=st.integers(0, 10**6), missing=st.sampled_from([0, 0.2]), n_columns=st.integers(1, 10))
def test_category_split_is_the_best_of_all_subsets(seed, missing, n_columns):
    X, _, rng = few_valued(seed, 80, n_columns, missing)
    y, categories = rng.normal(size=80), list(range(0, n_columns, 2))
    model = one_tree(max_depth=1, categorical_features=categories).fit(X, y)
    gain, _ = reference.best_split(X, y.mean() - y, np.ones(80), categories=categories)
    assert model.model_.nodes["gain"][0] == pytest.approx(gain, rel=1e-5)
    fall = (np.sum((y - y.mean()) ** 2) - np.sum((y - model.predict(X)) ** 2)) / 2
    assert fall == pytest.approx(gain, rel=1e-5)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_matches_xgboost_on_few_valued_features(task, missing):
    X, y, rng = few_valued(1, 3000, 8, missing)
    weights = rng.uniform(1, 2, len(y))
    theirs = {
        "max_depth": 4,
        "eta": 0.3,
        "lambda": 2,
        "alpha": 0.5,
        "gamma": 0.6,
        "min_child_weight": 3,
    }
    # XGBoost doubles the softmax Hessian, and compares its gamma with twice the gain.
    doubling = 2 if task == "multiclass" else 1
    kind = hb.GradientBoostingRegressor if task == "regression" else hb.GradientBoostingClassifier
    if task != "regression":
        y = np.searchsorted(np.quantile(y, [0.3, 0.6] if doubling == 2 else [0.4]), y)
        theirs |= (
            {"objective": "multi:softprob", "num_class": 3}
            if doubling == 2
            else {"objective": "binary:logistic"}
        )
    model = kind(
        n_estimators=20,
        max_depth=4,
        learning_rate=0.3 / doubling,
        l2_regularization=2 / doubling,
        l1_regularization=0.5,
        min_split_gain=0.3 * doubling,
        min_child_weight=3 / doubling,
    ).fit(X, y, weights)
    data = xgboost.DMatrix(
        X, y, weight=weights, base_margin=np.tile(model.model_.base, (len(y), 1))
    )
    expected = xgboost.train(theirs, data, 20).predict(data, output_margin=True)
    raw = model.predict(X) if task == "regression" else model.decision_function(X)
    np.testing.assert_allclose(raw, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        ("log_loss", lambda margin: np.logaddexp(0, -margin)),
        ("exponential", lambda margin: np.exp(-margin)),
    ],
)
def test_gradient_method_fits_by_least_squares_then_searches_each_leaf(loss, value):
    X, signal, _ = few_valued(2, 400, 4, 0)
    y, settings = (signal > 1).astype(int), {"max_depth": 1, "learning_rate": 1.0}
    model = hb.GradientBoostingClassifier(
        loss=loss, method="gradient", n_estimators=2, l2_regularization=0, **settings
    ).fit(X, y)
    first, second = model.staged_decision_function(X)
    gradient = reference.derivatives(loss, y, first[:, None])[0][:, 0]
    _, left = reference.best_split(X, gradient, np.ones(len(y)))
    for side in (left, ~left):
        sign, start = 2 * y[side] - 1, first[side]
        best = minimize_scalar(lambda step, s=sign, f=start: value(s * (f + step)).sum()).x
        np.testing.assert_allclose((second - first)[side], best, atol=1e-4)


@given(seed=st.integers(0, 10**6), n_rows=st.integers(2, 200))
def test_absolute_loss_leaves_are_weighted_medians(seed, n_rows):
    X, y, rng = few_valued(seed, n_rows, 3, 0.1)
    y, weights = y.round(1), rng.integers(1, 4, n_rows)
    model = one_tree(loss="absolute_error", max_depth=2).fit(X, y, weights)
    leaves, predicted = model.apply(X)[:, 0], model.predict(X)
    for leaf in np.unique(leaves):
        in_leaf = leaves == leaf
        np.testing.assert_allclose(
            predicted[in_leaf], np.median(np.repeat(y[in_leaf], weights[in_leaf])), atol=1e-9
        )


def test_huber_leaves_minimise_the_loss():
    X, _, rng = few_valued(3, 500, 3, 0)
    y = X[:, 0] + rng.standard_cauchy(500)
    model = one_tree(loss="huber", alpha=0.701, max_depth=2).fit(X, y)
    width = np.quantile(abs(y - np.median(y)), 0.701, method="inverted_cdf")
    pulls = np.clip(y - model.predict(X), -width, width)
    np.testing.assert_allclose(np.bincount(model.apply(X)[:, 0], pulls), 0, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_train_score_is_the_loss_after_each_round(n_classes):
    X, y = numeric_table(700)
    y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    model = hb.GradientBoostingClassifier(n_estimators=6).fit(X, y)
    expected = [log_loss(y, stage) for stage in model.staged_predict_proba(X)]
    np.testing.assert_allclose(model.train_score_, expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["newton", "gradient"])
@pytest.mark.parametrize("task", ["squared_error", "log_loss", "softmax"])
def test_a_function_gives_the_model_of_the_loss_that_it_restates(task, method):
    X, y, rng = few_valued(4, 600, 4, 0.1)
    kind, loss = hb.GradientBoostingRegressor, "log_loss" if task == "softmax" else task
    if task != "squared_error":
        quantiles = [0.3, 0.6] if task == "softmax" else [0.4]
        kind, y = hb.GradientBoostingClassifier, np.searchsorted(np.quantile(y, quantiles), y)

    def restated(y, raw):
        parts = reference.derivatives(loss, y, raw.reshape(len(y), -1))
        return [part.reshape(raw.shape) for part in parts]

    weights = rng.uniform(1, 2, 600)
    settings = {"n_estimators": 8, "max_depth": 3, "method": method}
    custom, built_in = (kind(loss=one, **settings).fit(X, y, weights) for one in (restated, loss))
    predict = "predict" if task == "squared_error" else "predict_proba"
    np.testing.assert_allclose(
        getattr(custom, predict)(X), getattr(built_in, predict)(X), atol=1e-4
    )
