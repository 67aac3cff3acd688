"""A CatBoost model knows neither its positive class, nor its categories, nor its gains."""

import catboost
import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.reporting.evidence import Evidence
from hornbeam.reporting.sections import drift, threshold


@pytest.fixture(scope="module")
def imported():
    rng = np.random.default_rng(0)
    shop, size = rng.integers(0, 6, 300), rng.normal(size=300)
    X = pd.DataFrame({"shop": np.array(list("abcdef"))[shop], "size": size})
    y = np.where(shop / 2 + size + rng.normal(size=300) > 2.3, "cancelled", "kept")
    theirs = catboost.CatBoostClassifier(
        8, depth=3, cat_features=["shop"], verbose=False, allow_writing_files=False, thread_count=1
    )
    return hb.from_model(theirs.fit(X, y)), X, y


def test_costs_are_of_the_class_that_the_rows_show_to_be_positive(imported, monkeypatch):
    model, X, y = imported
    judged, wrong = hb.diagnostics.judge(model, X, y), model.predict(X) != y
    cost = np.where(y == "cancelled", 10, 1)[wrong].sum()
    table = hb.diagnostics.threshold_table(judged, costs=(1, 10))
    assert (table.label, table.cost[table.is_current][0]) == ("cancelled", cost)
    monkeypatch.setattr(threshold, "chart", lambda *_: None)
    assert f"rows cost {cost}" in threshold.section(Evidence(judged, None, costs=(1, 10))).answer
    assert model.positive_class_ is None


def test_hashed_categories_are_checked_only_against_training_rows(imported):
    model, X, y = imported
    new = X.assign(shop=X["shop"] + "!")
    assert hb.diagnostics.changes(model, new).unchecked == ("shop",)
    assert hb.diagnostics.changes(model, new, X).changes[0][:2] == ("shop", "new categories")
    answer = drift.section(Evidence(hb.diagnostics.judge(model, new, y), None)).answer
    assert answer.startswith("“shop” cannot be checked")


def test_importance_without_gains_asks_for_rows(imported):
    with pytest.raises(ValueError, match="Pass X for SHAP"):
        hb.plot.importance(imported[0])


def test_the_grid_of_a_hashed_column_is_its_texts(imported):
    model, X, _ = imported
    curve = hb.partial_dependence(model, X, "shop")
    assert sorted(curve.grid) == list("abcdef")
    expected = [model.predict_proba(X.assign(shop=shop))[:, 1].mean() for shop in curve.grid]
    np.testing.assert_allclose(curve.average, expected)
