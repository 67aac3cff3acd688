"""Models with learned features and vector leaves are explained in the user's columns."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam.core.learned import TERM
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.linear import Linear
from hornbeam.data.kinds.lookup import Lookup
from hornbeam.explain import credit
from hornbeam.explain.rules import feature_name
from hornbeam.inference.shap import runner as shap_runner
from tests.learned_models import NEW, X, fitted, raw_of
from tests.reference.shapley import shapley

KINDS = ["regression", "two classes", "three classes"]
NORMAL = np.random.default_rng(0).normal(size=(2000, 5))
FUNCTIONS = {
    "difference": lambda a, b, c: a - b,
    "product": lambda a, b, c: a * b,
    "bend": lambda a, b, c: (a + b) ** 2 + c,
}


@cache
def of_function(name):
    model = hb.GradientBoostingRegressor(n_estimators=100, max_depth=4, linear_columns=True)
    return model.fit(NORMAL, FUNCTIONS[name](*NORMAL.T[:3]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_models_here_split_on_every_form_of_learned_feature(kind):
    model = fitted(kind).model_
    first, features = model.schema.first_learned, np.unique(model.nodes["feature"])
    used = [model.schema.learned[at - first] for at in features[features >= first]]
    assert {len(how.columns) for how in used if isinstance(how, Lookup)} == {1, 2}
    assert any(isinstance(how, Linear) and how.inputs.max() >= first for how in used)
    assert model.width == (3 if kind == "three classes" else 1)


@pytest.mark.parametrize("background", [None, X[:9], NEW[:1]], ids=["cover", "rows", "itself"])
@pytest.mark.parametrize("kind", KINDS)
def test_values_sum_to_the_prediction_and_interactions_to_the_values(kind, background):
    model, rows = fitted(kind), NEW[:40]
    found = model.explain(rows, background, interactions=True)
    assert_allclose(found.base_values + found.values.sum(axis=1), raw_of(model, rows), atol=1e-10)
    assert_allclose(found.interactions.sum(axis=1), found.values, atol=1e-10)
    assert_array_equal(found.interactions, found.interactions.swapaxes(1, 2))
    assert_allclose(model.explain(rows, background).values, found.values, atol=1e-12)
    unused = X.columns.get_loc("unused")
    assert not found.values[:, unused].any()
    assert not found.interactions[:, unused].any()


def test_a_rows_values_do_not_depend_on_the_other_rows(monkeypatch):
    model = fitted("three classes")
    together = model.explain(NEW[:300], X[:3], interactions=True)
    assert_allclose(model.explain(NEW[77:78], X[:3]).values[0], together.values[77], atol=1e-12)
    monkeypatch.setattr(shap_runner, "_SUMS_PER_CHUNK", 1)
    monkeypatch.setattr(credit, "_PARTS_AT_ONCE", 1)
    apart = model.explain(NEW[:300], X[:3], interactions=True)
    assert_allclose(apart.interactions, together.interactions, atol=1e-12)


def test_lookups_of_single_columns_leave_the_values_exact():
    table, y = X[["a", "city", "shop"]], raw_of(fitted("three classes"), X).argmax(axis=1)
    model = hb.GradientBoostingClassifier(
        n_estimators=5, category_statistics=True, vector_leaves=True
    ).fit(table, y)
    assert model.model_.nodes["feature"].max() >= 3

    def worth(known):
        cells = table.iloc[[50] * 7, sorted(known)].reset_index(drop=True)
        return raw_of(model, table[:7].assign(**cells)).mean(axis=0)

    values, pairs = shapley(worth, 3)
    found = model.explain(table[50:51], table[:7], interactions=True)
    assert_allclose(found.values[0], values, atol=1e-10)
    assert_allclose(found.interactions[0], pairs, atol=1e-10)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_linear_columns_credit_is_near_the_exact_values(name):
    model, rows, background = of_function(name), NORMAL[:30], NORMAL[100:150]

    def worth(known):
        mixed = np.where(np.isin(np.arange(5), list(known)), rows[:, None], background)
        return model.predict(mixed.reshape(-1, 5)).reshape(30, -1).mean(axis=1)

    values, pairs = shapley(worth, 5)
    found, size = model.explain(rows, background, interactions=True), np.linalg.norm(values)
    assert np.abs(found.values - values.T).mean() < 0.03 * np.abs(values).mean()
    assert np.linalg.norm(found.interactions[:, 0, 1] - pairs[0, 1]) < 0.25 * size


def test_terms_that_cancel_keep_their_credit_and_noise_gets_next_to_none():
    model = of_function("difference")
    assert_allclose(model.explain([[1, 1, 1, 1, 1]]).values[0], [1, -1, 0, 0, 0], atol=0.2)
    values = model.explain(NORMAL[:200]).values
    assert np.abs(values - NORMAL[:200] * [1, -1, 0, 0, 0]).mean(axis=0).max() < 0.12
    assert_allclose(model.feature_importances_, [0.5, 0.5, 0, 0, 0], atol=0.03)


def test_a_pairs_gain_is_halved_and_a_terms_goes_by_its_variance():
    terms = np.zeros(2, TERM)
    terms["feature"], terms["weight"], terms["spread"] = (2, 3), (1, -4), (1, 0.5)
    pair = Lookup("count", (0, 1), np.arange(1), np.zeros(2, np.float32))
    schema = Schema(3, ("a", "b", "c"), learned=(pair, Linear(terms)))
    assert_allclose(schema.by_column(np.array([1, 0, 0, 2, 10])), [6, 5, 2])
    assert feature_name(schema, 4) == "mix(- count of a × b + c)"
    assert feature_name(replace(schema, names=None), 3) == "count of x[0] × x[1]"


@pytest.mark.parametrize("column", ["a", "b", "city", "shop", "item", "when"])
def test_partial_dependence_works_the_learned_features_out_again(column):
    model = fitted("three classes")
    found = hb.partial_dependence(model, NEW, column, grid_resolution=4)
    expected = [model.predict_proba(NEW.assign(**{column: value})) for value in found.grid]
    assert_allclose(found.individual, np.stack(expected, axis=1), atol=1e-12)


def test_permutation_importance_works_the_learned_features_out_again():
    model, order = fitted("regression"), np.random.default_rng(0).permutation(len(NEW))
    y = model.predict(NEW)
    shuffled = [NEW.assign(**{name: NEW[name].array[order]}) for name in NEW]
    expected = [np.mean((model.predict(table) - y) ** 2) for table in shuffled]
    assert_allclose(hb.importance(model, NEW, y, n_repeats=1).importance, expected, atol=1e-12)


def test_sparse_rows_are_explained_as_dense_ones():
    model, dense = of_function("bend"), np.rint(NORMAL[:50])
    sparse = scipy.sparse.csr_matrix(dense)
    assert_allclose(
        model.explain(sparse, sparse[:5]).values, model.explain(dense, dense[:5]).values
    )
    assert_array_equal(*(hb.partial_dependence(model, form, 1).average for form in (dense, sparse)))


def test_no_rows_and_extreme_rows_are_explained():
    model = of_function("bend")
    rows = np.array([[np.inf, -np.inf, np.nan, 1e300, 0], [np.nan] * 5])
    found = model.explain(rows, interactions=True)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(rows), atol=1e-9)
    assert model.explain(rows[:0]).values.shape == (0, 5)
