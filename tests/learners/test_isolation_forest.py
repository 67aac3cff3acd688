import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import ensemble
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb
from tests.helpers import assert_same_model, mixed_table


def tables():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    yield "normal", X
    yield "skewed", np.exp(4 * X)
    yield "far outliers", np.vstack([np.full((3, 4), 1e12), X])
    yield "missing", np.where(rng.random(X.shape) < 0.2, np.nan, X)
    yield "few values", np.column_stack([X[:, :2].round(), np.ones(1500)])


TABLES = dict(tables())


@parametrize_with_checks(
    [hb.IsolationForest(n_estimators=8)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "rows are drawn"
        for form in ("dense", "sparse")
    },
)
def test_it_keeps_the_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in TABLES]
    + [("normal", {"bootstrap": True, "max_samples": 0.5, "max_features": 2})],
)
def test_scores_are_scikit_learns_in_distribution(name, options):
    X = TABLES[name]
    ours = hb.IsolationForest(n_estimators=600, **options).fit(X).score_samples(X)
    source = ensemble.IsolationForest(n_estimators=300, random_state=0, **options).fit(X)
    theirs = source.score_samples(X)
    assert np.abs(ours - theirs).mean() < 0.009
    assert abs(ours.mean() - theirs.mean()) < 0.005
    imported = hb.from_model(source)
    np.testing.assert_allclose(
        imported.decision_function(X), source.decision_function(X), atol=1e-12
    )
    assert np.array_equal(imported.predict(X), source.predict(X))
    assert imported.get_params().items() >= options.items()


def test_a_long_table_is_sampled_evenly_and_by_weight():
    X = np.arange(100_000.0)[:, None]
    scores = hb.IsolationForest(n_estimators=300).fit(X).anomaly_score([[500], [50_000], [99_500]])
    assert scores[0] == pytest.approx(scores[2], abs=0.02)
    assert scores[0] > scores[1] + 0.08
    weighted = hb.IsolationForest().fit(X, sample_weight=np.where(X[:, 0] < 50_000, 30, 1))
    assert np.diff(weighted.anomaly_score([[25_000], [75_000]])) > 0.1


@pytest.mark.parametrize("weights", [None, np.arange(1500) % 3])
def test_contamination_sets_the_fraction_of_training_rows_that_are_flagged(weights):
    model = hb.IsolationForest(contamination=0.1).fit(X := TABLES["normal"], sample_weight=weights)
    assert np.average(model.predict(X) == -1, weights=weights) == pytest.approx(0.1, abs=0.002)
    model.offset_ = -1
    assert (model.predict(X) == 1).all()


def test_rare_and_unseen_categories_are_strange_and_explain_names_the_column():
    rng = np.random.default_rng(0)
    city = rng.choice(["Oslo", "Lima", "Graz"], 3000, p=[0.6, 0.39, 0.01])
    X = pd.DataFrame(
        {"size": rng.normal(size=3000), "city": city, "id": [f"r{row}" for row in range(3000)]}
    )
    new = pd.DataFrame(
        {"size": [0, 0, 0, 7], "city": ["Oslo", "Graz", "Bern", "Oslo"], "id": "new"}
    )
    model = hb.IsolationForest().fit(X)
    assert model.predict(new).tolist() == [1, -1, -1, -1]
    explanation = model.explain(new)
    assert explanation.values[1:].argmax(axis=1).tolist() == [1, 1, 0]
    total = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(np.exp(total), model.anomaly_score(new))


def test_a_date_counts_as_one_column():
    X = mixed_table(2000)[0][["size", "when"]]
    model = hb.IsolationForest(n_estimators=300).fit(X).model_
    roots = model.schema.feature_columns[model.nodes["feature"][model.roots[:-1]]]
    assert roots.mean() == pytest.approx(0.5, abs=0.1)


def test_threads_warm_starts_and_sparse_input_give_one_model():
    X = np.maximum(TABLES["normal"], 0.8) - 0.8
    whole = hb.IsolationForest(n_estimators=20, n_jobs=1).fit(X)
    warm = hb.IsolationForest(n_estimators=8, warm_start=True, n_jobs=2).fit(X)
    assert_same_model(whole, warm.set_params(n_estimators=20).fit(X))
    assert_same_model(whole, hb.IsolationForest(n_estimators=20).fit(scipy.sparse.csr_array(X)))


def test_a_wide_sparse_table_with_empty_columns_is_scored():
    X = scipy.sparse.random_array((300, 3000), density=0.0005, rng=0, format="csr")
    scores = hb.IsolationForest(max_features=1).fit(X).anomaly_score(X)
    assert scores[np.diff(X.indptr) > 2].mean() > scores[np.diff(X.indptr) == 0].mean()


def test_infinite_values_are_the_strangest():
    X = np.vstack([[[np.inf] * 4, [-np.inf] * 4], TABLES["normal"][:200]])
    assert set(hb.IsolationForest().fit(X).score_samples(X).argsort()[:2]) == {0, 1}


def test_by_default_few_rows_are_flagged_where_categories_lift_all_scores():
    X = hb.datasets.lifetimes()[0]
    assert np.mean(hb.IsolationForest().fit(X).predict(X) == -1) == pytest.approx(0.05, abs=0.002)
    assert hb.IsolationForest().fit(X[["age"]]).offset_ == -0.5


def test_rows_of_weight_zero_and_a_warm_start_without_new_trees_change_nothing():
    X, is_used = TABLES["normal"], np.arange(1500) % 3 > 0
    model = hb.IsolationForest(n_estimators=5, warm_start=True).fit(X, sample_weight=is_used)
    assert_same_model(model.fit(X), hb.IsolationForest(n_estimators=5).fit(X[is_used]))
