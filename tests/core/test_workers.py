import math
from collections import Counter
from fractions import Fraction
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import hornbeam as hb
from hornbeam.core import sums, workers
from hornbeam.core.tallies import merged, tally
from hornbeam.jit.team import ALONE
from hornbeam.learners.objectives.quantiles import group_quantiles
from tests.helpers import assert_same_fit, mixed_table
from tests.workers import fit_on_workers, in_pieces, on_workers

N_ROWS = 4500
UNEVEN = [0, 1500, 1500, 1507, 3300, N_ROWS]
Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier


def cut(n_rows, places):
    return [0, *sorted(place % (n_rows + 1) for place in places), n_rows]


@pytest.mark.parametrize("size", range(1, 10))
def test_values_are_combined_in_the_order_of_ranks(size):
    results = on_workers(range(size + 1), lambda rows: workers.gather(rows.start))
    assert results == [list(range(size))] * size


@given(st.integers(0, 40), st.lists(st.integers(0, 40), max_size=5))
def test_rows_are_handed_over_until_no_block_is_shared(n_rows, places):
    values = np.arange(n_rows)
    parts = on_workers(cut(n_rows, places), lambda rows: workers.in_whole_blocks(values[rows], 8))
    assert np.array_equal(np.concatenate(parts), values)
    assert all(part[0] % 8 == 0 for part in parts if len(part))


@given(st.lists(st.floats(-1e300, 1e300), max_size=30), st.lists(st.integers(0, 30), max_size=3))
def test_a_sum_is_rounded_once_however_it_is_shared(terms, places):
    values, exact = np.array(terms), float(sum(map(Fraction, terms)))
    totals = on_workers(cut(len(terms), places), lambda rows: sums.total(values[rows]))
    assert set(totals) == {sums.total(values[::-1])}
    assert abs(totals[0] - exact) <= math.ulp(exact)


def test_infinities_do_not_cancel():
    assert sums.total(np.array([np.inf, 1.0, -np.inf])) == np.inf


@given(
    st.lists(st.tuples(st.floats(-9, 9, width=16), st.integers(1, 3), st.integers(0, 2))),
    st.lists(st.integers(0, 30), min_size=1, max_size=3),
    st.sampled_from([0.1, 0.25, 0.5, 0.9]),
    st.booleans(),
)
def test_workers_find_the_quantiles_that_one_machine_does(entries, places, quantile, has_weights):
    values, weights, groups = np.array(entries, float).reshape(-1, 3).T.copy()

    def find(rows):
        row_weights = weights[rows] if has_weights else None
        return group_quantiles(
            ALONE, values[rows], row_weights, groups[rows].astype(int), 4, quantile
        )

    for found in on_workers(cut(len(values), places), find):
        assert np.array_equal(found, find(slice(None)))


@pytest.fixture(scope="module")
def table():
    X, y = mixed_table(N_ROWS)
    X["other shop"] = X["shop"].sample(frac=1, random_state=0).to_numpy()
    X["double size"] = X["size"] * 2 + y / 9
    X.loc[1502:1505, "city"] = "Quito"
    X.loc[:1499, "when"] = pd.NaT
    return X, y


def squared(y, raw):
    return raw - y, np.ones_like(y)


def labels_of(y, n_classes):
    labels = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)).astype(str)
    labels = labels.astype(object)
    if n_classes > 2:
        labels[1501:1504] = "only here"
    return labels


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (Regressor(subsample=0.6, max_features=0.5, min_samples_leaf=0.01, n_jobs=2), 0),
        (Regressor(max_leaf_nodes=9, monotonic_cst={"count": 1}, max_bins=700), 0),
        (Regressor(symmetric_trees=True, linear_columns=True), 0),
        (Regressor(splitter="random", category_statistics=True, max_depth=None), 0),
        (Regressor(loss="huber", subsample=0.8), 0),
        (Regressor(loss="quantile", alpha=[0.2, 0.5]), 0),
        (Regressor(loss="tweedie", method="gradient"), 0),
        (Regressor(loss=squared, n_iter_no_change=2), 0),
        (Classifier(class_weight="balanced", n_iter_no_change=2), 2),
        (Classifier(vector_leaves=True, subsample=0.7, linear_columns=True), 3),
        (Classifier(method="gradient", n_iter_no_change=2), 3),
    ],
)
@pytest.mark.parametrize("has_weights", [False, True])
def test_workers_fit_the_local_booster(table, estimator, n_classes, has_weights):
    X, y = table
    y = labels_of(y, n_classes) if n_classes else np.abs(y)
    weights = np.random.default_rng(0).random(N_ROWS) * (np.arange(N_ROWS) % 7 > 0)
    given = {"sample_weight": weights} if has_weights else {}
    if has_weights and n_classes < 3:
        given["offset"] = weights / 3
    local = clone(estimator).set_params(n_estimators=4).fit(X, y, **given)
    for fitted in fit_on_workers(local, UNEVEN, X, y, **given):
        assert_same_fit(fitted, local)


@pytest.mark.parametrize("extra", ["", "groups", "time", "X_val"])
def test_workers_make_the_choices_of_a_default_booster(table, extra):
    X, y = table
    given = {
        "groups": {"groups": X["shop"]},
        "time": {"time": X["count"]},
        "X_val": {"X_val": X[:900], "y_val": y[:900] + 1},
    }.get(extra, {})
    local = Regressor(learning_rate=0.9, n_iter_no_change=1).fit(X, y, **given)
    assert_same_fit(fit_on_workers(local, [0, 1100, 1103, N_ROWS], X, y, **given)[-1], local)


def test_a_table_large_enough_to_be_sampled_gives_the_local_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(210_000, 3))
    X[:, 2] = 0
    X[[7, 150_001], 2] = 1, 2
    y = X[:, 0] + X[:, 1] > rng.logistic(size=len(X))
    local = Classifier(learning_rate=1.0, n_iter_no_change=1, max_depth=2).fit(X, y)

    def fit(rows):
        return clone(local).fit(in_pieces(X[rows], 50_000), y[rows])

    assert_same_fit(on_workers([0, 70_001, len(X)], fit)[0], local)


def test_workers_warm_start_as_one_machine_does(table):
    X, y = table

    def fit(rows):
        part, model = in_pieces(X[rows], 800), Regressor(n_estimators=2, warm_start=True)
        return model.fit(part, y[rows]).set_params(n_estimators=4).fit(part, y[rows])

    assert_same_fit(on_workers(UNEVEN, fit)[0], Regressor(n_estimators=4).fit(X, y))


def test_a_table_in_pieces_is_fitted_and_predicted_as_a_whole_one(table):
    X, y = table
    for estimator in Regressor(learning_rate=0.9), hb.RandomForestRegressor(2):
        whole, pieced = clone(estimator).fit(X, y), clone(estimator).fit(in_pieces(X, 640), y)
        assert np.array_equal(pieced.predict(in_pieces(X, 999)), whole.predict(X))


def test_a_column_that_changes_type_between_pieces_is_refused():
    X = pd.DataFrame({"code": [1.5, 2.5, "a", "b"]})
    with pytest.raises(ValueError, match=r"'code' holds numbers in some parts .* text in others"):
        fit_on_workers(Regressor(n_estimators=1), [0, 2, 4], X, np.arange(4.0))


@given(st.lists(st.lists(st.tuples(st.integers(-5, 9), st.integers(0, 4))), min_size=1, max_size=5))
def test_merged_tallies_count_as_a_counter_does(parts):
    expected = Counter()
    for key, count in chain.from_iterable(parts):
        expected[key] += count
    found = merged(*(tally(*np.array(part, np.int64).reshape(-1, 2).T) for part in parts))
    assert list(zip(*found, strict=True)) == sorted(expected.items())
