import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import shap
from sklearn.base import clone
from sklearn.linear_model import Ridge

import hornbeam as hb
from hornbeam.core.features import keys_of
from hornbeam.core.keys import MISSING
from hornbeam.core.nodes import left_categories
from hornbeam.data.table import as_table
from hornbeam.estimators.explanations import explain_rows
from hornbeam.inference.shap.background import explain_against
from tests.helpers import mixed_table, numeric_table
from tests.reference.shapley import leaf_chances, shapley

X, Y = mixed_table(700)
X = X.assign(unused=1)[["size", "city", "shop", "when", "unused"]]
CLASSES = np.searchsorted([2, 4], Y)
MODELS = [
    (hb.GradientBoostingRegressor(n_estimators=4), Y, "predict"),
    (hb.GradientBoostingClassifier(n_estimators=3), Y > 3, "decision_function"),
    (hb.GradientBoostingClassifier(n_estimators=2, max_depth=4), CLASSES, "decision_function"),
    (hb.RandomForestClassifier(2, voting="hard", max_depth=7), Y > 3, "predict_proba"),
    (hb.ExtraTreesClassifier(2, max_depth=7), CLASSES, "predict_proba"),
    (hb.DecisionTreeRegressor(), np.column_stack([Y, Y**2]), "predict"),
]


@pytest.mark.parametrize(("model", "y", "raw"), MODELS)
def test_path_dependent_values_equal_brute_force(model, y, raw):
    model = clone(model).fit(X, y)
    fitted, features = model.model_, model.fitted_.features(X[:3])
    keys = {
        feature: keys_of(features, at)
        for at, feature in enumerate(model.fitted_.predictor.used_features)
    }
    found, leaf_values = model.explain(X[:3], interactions=True), fitted.weighted_values()
    for row in range(3):

        def goes_left(node, row=row):
            key = keys[node["feature"]][row]
            if key == MISSING:
                return node["missing_left"]
            return left_categories(fitted, node)[key] if node["form"] else key <= node["threshold"]

        def worth(known, goes_left=goes_left):
            total = fitted.base.copy()
            for tree, output in enumerate(fitted.outputs):
                nodes = fitted.nodes[fitted.roots[tree] :]
                for leaf, chance in leaf_chances(
                    nodes, fitted.schema.feature_columns, goes_left, known
                ).items():
                    total[output : output + fitted.width] += (
                        chance * leaf_values[fitted.value_rows(leaf, tree)]
                    )
            return np.squeeze(total / (fitted.n_trees if fitted.combination == "mean" else 1))

        values, pairs = shapley(worth, 5)
        np.testing.assert_allclose(found.values[row], values, atol=1e-10)
        np.testing.assert_allclose(found.interactions[row], pairs, atol=1e-10)
        np.testing.assert_allclose(found.base_values[row], worth(set()), atol=1e-10)
    assert not found.values[:, 4].any()


@pytest.mark.parametrize(
    ("model", "y", "raw"),
    [
        *MODELS,
        (hb.AdaBoostClassifier(), CLASSES, "decision_function"),
        (hb.AdaBoostClassifier(), Y > 3, "decision_function"),
    ],
)
def test_values_against_a_background_equal_brute_force(model, y, raw):
    predict, background = getattr(clone(model).fit(X, y), raw), X[100:107].reset_index(drop=True)
    found = predict.__self__.explain(X[:19], background, interactions=True)
    for row in (0, 18):

        def worth(known, row=row):
            cells = X.iloc[[row] * 7, sorted(known)].reset_index(drop=True)
            return predict(background.assign(**cells)).mean(axis=0)

        values, pairs = shapley(worth, 5)
        np.testing.assert_allclose(found.values[row], values, atol=1e-10)
        np.testing.assert_allclose(found.interactions[row], pairs, atol=1e-10)
    for explanation in (found, predict.__self__.explain(X[:19])):
        np.testing.assert_allclose(
            explanation.base_values + explanation.values.sum(axis=1), predict(X[:19]), atol=1e-10
        )


def test_a_very_deep_forest_is_explained_without_loss_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    table = scipy.sparse.random(600, 150, 0.02, "csr", None, rng)
    model = hb.ExtraTreesRegressor(3).fit(table, rng.normal(size=600))
    assert model[0].get_depth() > 60
    alone, shared = (model.set_params(n_jobs=n).explain(table[:90]) for n in (1, 3))
    assert np.array_equal(alone.values, shared.values)
    np.testing.assert_allclose(
        alone.base_values + alone.values.sum(axis=1), model.predict(table[:90]), atol=1e-11
    )


def test_an_explanation_converts_for_the_shap_package():
    explanation = hb.GradientBoostingRegressor(n_estimators=5).fit(X, Y).explain(X[:40])
    converted = explanation.to_shap()
    assert np.array_equal(converted[:, "city"].values, explanation.values[:, 1])
    assert converted[0].data[2] == X["shop"][0]


def test_the_plots_of_the_shap_package_draw_categories_dates_and_missing_values():
    rows, y = mixed_table(200)
    rows.loc[0, ["when", "shop"]] = pd.Timestamp("2024-07-02"), "shop 10"
    rows.loc[1, ["when", "city", "size"]] = None
    labels = np.array(["low", "fair", "high"])[np.digitize(y, [1.5, 3])]
    model = hb.GradientBoostingClassifier(n_estimators=5).fit(rows, labels)
    explanation = model.explain(rows[:60])
    values = explanation.to_shap()[:, :, "high"]
    assert np.array_equal(values.values, explanation.values[:, :, 1])
    assert values[0, "when"].data == 2024.5

    def texts(plot, *arguments, **options):
        plot(*arguments, show=False, **options)
        found = [text.get_text() for text in plt.gcf().findobj(plt.Text)]
        plt.close("all")
        return found

    assert {"2024-07-02 = when", "shop 10  = shop"} <= set(texts(shap.plots.waterfall, values[0]))
    assert "shop 10  = shop" in texts(shap.plots.bar, values[0])
    assert "(missing)" in texts(shap.plots.scatter, values[:, "city"], color=values)
    assert len(set(texts(shap.plots.scatter, values[:, "when"]))) < 30  # No label for each date.
    assert "(missing)" in shap.plots.force(values[1]).html()


def test_a_frame_of_values_keeps_the_index_of_the_explained_rows():
    model, rows = hb.DecisionTreeRegressor(max_depth=3).fit(X, Y), X[5:20:3]
    explanation = explain_rows(model.fitted_, as_table(rows), None, False, 1, rows)
    assert explanation.to_frame().index.equals(rows.index)
    assert np.array_equal(explanation.to_frame("polars"), explanation.to_frame())


def test_an_explanation_keeps_the_cells_that_it_explained():
    frame, (array, y) = X[:40].assign(spare=[[]] * 40), numeric_table(40)
    of_frame = hb.DecisionTreeRegressor().fit(X, Y).explain(frame)
    of_array, cells = hb.DecisionTreeRegressor().fit(array, y).explain(array), array.copy()
    frame.insert(0, "prediction", 7.0)
    array[:] = 0
    assert np.array_equal(of_array.to_shap().data, cells)
    for explanation in of_frame, pickle.loads(pickle.dumps(of_frame)):
        cells = explanation.to_shap().data
        assert cells[:, [2, 4]].tolist() == [[shop, 1] for shop in X["shop"][:40]]


def test_what_is_not_a_sum_of_trees_is_refused_by_name():
    table, y = numeric_table(100)
    with pytest.raises(ValueError, match="AdaBoostRegressor predicts a weighted median"):
        hb.AdaBoostRegressor().fit(table, y).explain(table)
    with pytest.raises(ValueError, match="BaggingRegressor of Ridge cannot be explained"):
        hb.BaggingRegressor(Ridge()).fit(table, y).explain(table)


@pytest.mark.parametrize("column", ["size", "city", "when", "unused"])
@pytest.mark.parametrize("y", [Y, Y > 3, CLASSES])
def test_partial_dependence_equals_brute_force(column, y):
    model = (hb.GradientBoostingRegressor if y is Y else hb.GradientBoostingClassifier)(
        n_estimators=9
    ).fit(X, y)
    found = hb.partial_dependence(model, X, column, grid_resolution=6)
    predict = model.predict if y is Y else model.predict_proba
    expected = np.stack([predict(X.assign(**{column: value})) for value in found.grid], axis=1)
    expected = expected[..., 1] if y.dtype == bool else expected
    np.testing.assert_allclose(found.individual, expected, atol=1e-12)
    np.testing.assert_allclose(found.average, expected.mean(axis=0))
    assert len(found.to_frame()) == min(X[column].nunique(), 6)


def test_a_few_valued_columns_grid_is_its_values_dense_or_sparse():
    table, y = numeric_table(400)
    table = np.rint(table)
    model = hb.RandomForestRegressor(5).fit(table, y)
    dense, sparse = (
        hb.partial_dependence(model, form, 3) for form in (table, scipy.sparse.csr_matrix(table))
    )
    assert np.array_equal(dense.grid, np.unique(table[:, 3]))
    assert np.array_equal(dense.individual, sparse.individual)
    assert np.array_equal(
        hb.partial_dependence(model, table, 3, grid=dense.grid[:2]).average, dense.average[:2]
    )


@pytest.mark.parametrize("method", ["gain", "shap", "permutation", "out-of-bag"])
def test_every_importance_ranks_the_columns_that_matter(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "noise": rng.normal(size=1600),
            "small": rng.normal(size=1600),
            "large": rng.choice(["a", "b"], 1600),
        }
    )
    y = table["small"] + 4 * (table["large"] == "a")
    model = hb.RandomForestRegressor(30).fit(table[:800], y[:800])
    rows = slice(800) if method == "out-of-bag" else slice(800, None)
    found = hb.importance(model, table[rows], y[rows], method=method)
    assert found.column[np.argsort(found.importance)].tolist() == ["noise", "small", "large"]
    if found.spread is not None:  # Shuffling a term adds twice its variance to the squared error.
        np.testing.assert_allclose(found.importance, [0, 2, 8], rtol=0.15, atol=0.01)


@pytest.mark.parametrize("n_background", [1, 40, 1100])
@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingClassifier(n_estimators=3, max_depth=4),
        hb.RandomForestClassifier(2, max_depth=10),
    ],
)
def test_patterns_give_the_values_of_mixing_row_by_row(model, n_background, monkeypatch):
    X, y = mixed_table(1200)
    model.fit(X, y.round() % (2 + n_background % 2))
    rows, others = X[: 60 if n_background > 40 else 1200], X[-n_background:]
    values = model.explain(rows, others).values
    monkeypatch.setattr("hornbeam.inference.shap.patterns.explain_by_patterns", explain_against)
    np.testing.assert_allclose(values, model.explain(rows, others).values, atol=1e-12)


def test_a_frame_of_values_has_a_column_for_each_column_and_output():
    of_regressor = hb.DecisionTreeRegressor(max_depth=3).fit(X, np.arange(len(X))).explain(X[:4])
    assert list(of_regressor.to_frame()) == list(X)
    assert np.array_equal(of_regressor.to_frame(), of_regressor.values)
    of_classifier = (
        hb.DecisionTreeClassifier(max_depth=3).fit(X, np.arange(len(X)) % 3).explain(X[:4])
    )
    assert list(of_classifier.to_frame())[:4] == ["size_0", "size_1", "size_2", "city_0"]
    assert np.array_equal(of_classifier.to_frame(), of_classifier.values.reshape(4, -1))
