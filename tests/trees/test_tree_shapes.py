import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import hornbeam as hb
from hornbeam.core.keys import floats_of_keys
from hornbeam.core.nodes import nodes_by_depth
from tests.helpers import assert_same_model, mixed_table, numeric_table, one_tree

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier


def squared_error(y, cells):
    return sum(np.var(y[cells == cell]) * np.sum(cells == cell) for cell in np.unique(cells))


@given(seed=st.integers(0, 999), n_columns=st.integers(1, 10), missing=st.sampled_from([0, 0.2]))
def test_a_symmetric_tree_makes_the_best_shared_split_at_each_level(seed, n_columns, missing):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (80, n_columns)).astype(float)
    X[rng.random(X.shape) < missing], y, cells = np.nan, rng.normal(size=80), np.zeros(80, int)
    sides = [
        (column <= cut) | (np.isnan(column) & missing_left)
        for column in X.T
        for cut in range(5)
        for missing_left in (False, True)
    ]
    for depth in (1, 2, 3):
        best = min(squared_error(y, 2 * cells + side) for side in sides)
        model = one_tree(symmetric_trees=True, max_depth=depth).fit(X, y)
        assert np.sum((model.predict(X) - y) ** 2) == pytest.approx(best, rel=1e-5)
        cells = model.apply(X)[:, 0]


def test_a_full_symmetric_tree_has_one_split_a_level():
    X, _ = numeric_table()
    nodes = one_tree(symmetric_trees=True, max_depth=3).fit(X, X.sum(axis=1)).model_.nodes
    assert len(nodes) == 15
    for level in nodes_by_depth(nodes)[:-1]:
        assert len(set(nodes[["feature", "threshold", "missing_left"]][level].tolist())) == 1


@pytest.mark.parametrize(
    "other",
    [
        {"monotonic_cst": [1, 0, 0, 0, 0, 0]},
        {"max_leaf_nodes": 8},
        {"min_samples_leaf": 5},
        {"max_depth": None},
        {"splitter": "random"},
    ],
)
def test_symmetric_trees_refuse_what_they_cannot_keep_to(other):
    with pytest.raises(ValueError, match=f"cannot go with .*{next(iter(other))}"):
        Regressor(symmetric_trees=True, **other).fit(*numeric_table(100))


def test_random_thresholds_are_even_over_the_cuts_of_a_node():
    X = np.arange(5.0).repeat(10)[:, None]
    model = one_tree(splitter="random", max_depth=1, n_estimators=400, learning_rate=1e-4)
    model.fit(X, X[:, 0])
    thresholds = floats_of_keys(model.model_.nodes["threshold"][model.model_.roots[:-1]])
    found, counts = np.unique(thresholds, return_counts=True)
    assert found.tolist() == [0.5, 1.5, 2.5, 3.5]
    assert counts.min() > 70


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 7}, {"monotonic_cst": [0] * 5 + [1]}])
def test_leaves_behind_random_thresholds_hold_their_rows_means(options):
    X, y = numeric_table(500)
    X[::7, 3] = np.nan
    X[:, 5] = 1
    model = one_tree(splitter="random", max_depth=5, **options).fit(X, y)
    leaves = np.unique(model.apply(X)[:, 0], return_inverse=True)[1]
    assert np.bincount(leaves).min() >= options.get("min_samples_leaf", 1)
    means = np.bincount(leaves, y) / np.bincount(leaves)
    assert len(means) > 10
    np.testing.assert_allclose(model.predict(X), means[leaves], atol=1e-5)


@given(seed=st.integers(0, 99), n_classes=st.integers(3, 7), is_weighted=st.booleans())
def test_each_class_takes_its_own_newton_step_in_a_vector_leaf(seed, n_classes, is_weighted):
    X, y = numeric_table(300, seed=seed)
    y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    weights = np.random.default_rng(seed).uniform(1, 3, 300) if is_weighted else np.ones(300)
    model = Classifier(n_estimators=3, vector_leaves=True, max_depth=3, learning_rate=0.5)
    model.fit(X, y, weights)
    assert model.model_.n_trees == model.n_estimators_ == 3
    raw = np.tile(model.model_.base, (300, 1))
    for leaves, staged in zip(model.apply(X).T[0], model.staged_decision_function(X), strict=True):
        probabilities = softmax(raw, axis=1)
        pulls = (np.eye(n_classes)[y] - probabilities) * weights[:, None]
        curvatures = probabilities * (1 - probabilities) * weights[:, None]
        for rows in (leaves == leaf for leaf in np.unique(leaves)):
            raw[rows] += 0.5 * pulls[rows].sum(0) / (curvatures[rows].sum(0) + 1)
        np.testing.assert_allclose(staged, raw, atol=1e-4)


def test_vector_leaves_learn_targets_of_any_size_alike():
    X, _ = numeric_table(2000)
    Y = np.column_stack([1e4 * np.sign(X[:, 0]), np.sign(X[:, 1]), 1e-2 * np.sign(X[:, 2])])
    model = Regressor(n_estimators=60, vector_leaves=True, max_depth=3).fit(X, Y)
    assert model.model_.width == 3
    assert (np.var(model.predict(X) - Y, axis=0) / np.var(Y, axis=0)).max() < 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"symmetric_trees": True, "max_features": 0.5, "subsample": 0.7},
        {"splitter": "random", "linear_columns": True},
        {"vector_leaves": True, "category_statistics": True, "subsample": 0.7},
    ],
)
def test_any_number_of_threads_grows_the_same_trees(options):
    X, y = mixed_table(12_345)
    y = np.searchsorted(np.quantile(y, [0.2, 0.5, 0.7]), y)
    alone, *others = (Classifier(n_estimators=5, n_jobs=n, **options).fit(X, y) for n in (1, 2, 5))
    for other in others:
        assert_same_model(alone, other)
