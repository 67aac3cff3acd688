import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Perceptron
from sklearn.metrics import f1_score, r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import hornbeam as hb
from tests.helpers import assert_same_forest, assert_same_model, mixed_table, numeric_table, paths

BAGS = [
    hb.RandomForestRegressor(max_features=1),
    hb.RandomForestRegressor(min_samples_leaf=5, ccp_alpha=1e-3, max_bins=32),
    hb.RandomForestClassifier(class_weight="balanced_subsample", voting="hard"),
    hb.ExtraTreesClassifier(criterion="entropy", max_samples=0.7),
    hb.ExtraTreesRegressor(),
    hb.BaggingClassifier(hb.DecisionTreeClassifier(max_depth=5), max_features=0.6),
    hb.BaggingRegressor(bootstrap_features=True),
]


def target_for(model, y):
    return (
        np.array(["low", "mid", "top"])[np.searchsorted([2, 4], y)]
        if "Classifier" in type(model).__name__
        else y
    )


@pytest.mark.parametrize("model", BAGS)
def test_threads_warm_start_and_saving_change_nothing(model, tmp_path):
    X, y = mixed_table(1500)
    y = target_for(model, y)
    whole = clone(model).set_params(n_estimators=12, n_jobs=1).fit(X, y)
    clone(model).set_params(n_estimators=5, n_jobs=3, warm_start=True).fit(X, y).save(
        tmp_path / "m.hb"
    )
    resumed = hb.load(tmp_path / "m.hb").set_params(n_estimators=12).fit(X, y)
    assert_same_model(whole, resumed)
    assert np.array_equal(pickle.loads(pickle.dumps(resumed)).predict(X), whole.predict(X))
    assert np.array_equal(whole.estimators_samples_[-1], resumed.estimators_samples_[-1])
    new, truth = mixed_table(seed=1)
    assert whole.score(new, target_for(model, truth)) > 0.5


@pytest.mark.parametrize("model", BAGS)
def test_dense_and_sparse_give_one_model(model):
    X, y = numeric_table(900, 12)
    X[abs(X) < np.linspace(0, 2.5, 12)] = 0
    model, y = clone(model).set_params(n_estimators=4), target_for(model, y + 3)
    assert_same_model(clone(model).fit(X, y), clone(model).fit(scipy.sparse.csr_array(X), y))


@pytest.mark.parametrize(
    "name",
    [
        "RandomForestClassifier",
        "RandomForestRegressor",
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
    ],
)
def test_accuracy_is_scikit_learns(name):
    (X, y), (new, truth) = numeric_table(3000), numeric_table(8000, seed=1)
    y, truth = (y > 0, truth > 0) if "Classifier" in name else (y, truth)

    def mean_score(library):
        models = (getattr(library, name)(25, random_state=seed, n_jobs=2) for seed in range(4))
        return np.mean([model.fit(np.exp(X), y).score(np.exp(new), truth) for model in models])

    ours, theirs = mean_score(hb), mean_score(sklearn.ensemble)
    assert ours > theirs - 0.01


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestRegressor(7, min_samples_leaf=80),
        hb.RandomForestClassifier(7, bootstrap=False, max_samples=0.6),
        hb.ExtraTreesRegressor(7, n_jobs=1),
    ],
)
def test_batches_of_trees_are_the_trees_grown_one_by_one(model, monkeypatch):
    X, y = mixed_table(4000)
    X, y = X[["shop", "size"]], y > 3 if is_classifier(model) else y
    batched = clone(model).fit(X, y)
    monkeypatch.setattr("hornbeam.learners.forest.growth._ENTRIES_PER_BATCH", 0)
    assert_same_forest(batched, clone(model).fit(X, y))


@pytest.mark.parametrize(("n_rows", "least_bytes"), [(4000, 2**18), (12_000, 9 * 2**16)])
def test_sets_of_categories_may_outgrow_a_batch_or_a_grower(n_rows, least_bytes, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 1500, (n_rows, 2)), rng.normal(size=n_rows)
    model = hb.ExtraTreesRegressor(9, max_features=1, categorical_features=[0, 1], n_jobs=1)
    monkeypatch.setattr("hornbeam.learners.forest.growth._ENTRIES_PER_BATCH", 9 * n_rows)
    batched = clone(model).fit(X, y)
    assert len(batched.model_.sets) > least_bytes
    monkeypatch.setattr("hornbeam.learners.forest.growth._ENTRIES_PER_BATCH", 0)
    assert_same_forest(batched, model.fit(X, y))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("max_features", [None, 6])
def test_a_wide_sparse_table_gives_the_dense_ones_deep_tree(max_features, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 90)) * (rng.random((1500, 90)) < np.geomspace(0.6, 0.001, 90))
    X[rng.random(X.shape) < 0.001], y = np.nan, X.sum(axis=1) + rng.normal(size=len(X))
    model = hb.DecisionTreeRegressor(max_features=max_features, n_jobs=n_jobs)
    assert_same_model(clone(model).fit(scipy.sparse.csr_matrix(X), y), model.fit(X, y))


def test_a_random_cut_parts_any_two_categories_as_often_as_any_others():
    X = pd.DataFrame({"a": list("abcdef"), "b": list("abcdef")})
    leaves = hb.ExtraTreesRegressor(3000, max_depth=1, max_features=1).fit(X, range(6)).apply(X)
    apart = (leaves[:, None] != leaves).mean(axis=2)[np.triu_indices(6, 1)]
    assert np.ptp(apart) < 0.06


def test_a_forest_is_the_mean_or_the_vote_of_its_trees():
    X, y = mixed_table(600)
    soft, hard = (
        hb.RandomForestClassifier(9, max_depth=3, voting=voting).fit(X, y > 3)
        for voting in ("soft", "hard")
    )
    np.testing.assert_allclose(
        soft.predict_proba(X), np.mean([tree.predict_proba(X) for tree in soft.estimators_], 0)
    )
    np.testing.assert_allclose(
        hard.predict_proba(X)[:, 1], np.mean([tree.predict(X) for tree in hard.estimators_], 0)
    )
    passes, starts = soft.decision_path(X)
    assert passes[np.arange(600), starts[4] + soft.apply(X)[:, 4]].all()


def test_each_tree_grows_on_the_rows_and_columns_that_it_drew():
    X, y = numeric_table(300)
    model = hb.BaggingRegressor(max_samples=100, max_features=2).fit(X, y, np.arange(300) % 3)
    for tree, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        assert (len(rows), tree.tree_.weighted_n_node_samples[0]) == (100, np.sum(rows % 3))
        assert np.all(rows % 3)
        assert np.array_equal(tree.predict(X[rows]), y[rows])
        assert set().union(*paths(tree)) == set(columns)


@pytest.mark.parametrize("member", [None, LinearRegression()])
def test_out_of_bag_rows_are_scored_by_the_members_that_never_drew_them(member):
    X, y = numeric_table(200)
    weights = np.arange(200) % 4
    model = hb.BaggingRegressor(member, 3, oob_score=True).fit(
        X, np.where(weights, y, 1e200), weights
    )
    is_out = np.array([~np.isin(np.arange(200), rows) for rows in model.estimators_samples_])
    scored = is_out.any(axis=0)
    expected = (
        np.sum([one.predict(X) for one in model] * is_out, axis=0)[scored]
        / is_out.sum(axis=0)[scored]
    )
    assert np.array_equal(np.isnan(model.oob_prediction_), ~scored)
    assert not scored.all()
    np.testing.assert_allclose(model.oob_prediction_[scored], expected)
    assert (
        model.oob_score_
        == model.oob_curve_[2]
        == pytest.approx(r2_score(y[scored], expected, sample_weight=weights[scored]))
    )
    kept = weights > 0
    assert model.oob_score_ == clone(model).fit(X[kept], y[kept], weights[kept]).oob_score_


def test_out_of_bag_score_takes_a_metric():
    X, y = numeric_table(300)
    model = hb.RandomForestClassifier(40, oob_score=f1_score).fit(X, y > 0)
    assert model.oob_score_ == f1_score(y > 0, model.oob_decision_function_.argmax(axis=1))
    assert not hasattr(model.set_params(oob_score=False).fit(X, y > 0), "oob_score_")


@pytest.mark.parametrize(
    "parameters", [{}, {"min_samples_leaf": 4}, {"ccp_alpha": 0.002, "min_samples_leaf": 2}]
)
def test_quantiles_are_those_of_the_leaves_targets(parameters):
    X, y = numeric_table(250)
    model, new = hb.RandomForestRegressor(7, **parameters).fit(X, y), numeric_table(30, seed=1)[0]
    drawn = np.array([np.bincount(rows, minlength=250) for rows in model.estimators_samples_]).T
    quantiles = [0.0, 0.113, 0.507, 0.891, 1.0]
    for leaves, found in zip(
        model.apply(new), model.predict_quantiles(new, quantiles), strict=True
    ):
        together = (model.apply(X) == leaves) * drawn
        weights = (together / together.sum(axis=0)).sum(axis=1)
        pooled = weights > 0
        assert np.array_equal(
            found, np.quantile(y[pooled], quantiles, weights=weights[pooled], method="inverted_cdf")
        )


@pytest.mark.parametrize("parameters", [{"min_samples_leaf": 20}, {"max_depth": 3}])
def test_deciles_are_ordered_and_cover_their_fraction(parameters):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (9000, 2))
    y, quantiles = X[:, 0] * rng.normal(size=9000), np.arange(1, 10) / 10
    deciles = (
        hb.RandomForestRegressor(30, **parameters)
        .fit(X[:6000], y[:6000])
        .predict_quantiles(X[6000:], quantiles)
    )
    assert np.diff(deciles).min() >= 0
    np.testing.assert_allclose((y[6000:, None] <= deciles).mean(axis=0), quantiles, atol=0.04)
    assert np.corrcoef(deciles[:, -1] - deciles[:, 0], X[6000:, 0])[0, 1] > 0.7


@pytest.mark.parametrize(
    "model",
    [
        hb.DecisionTreeRegressor(criterion="absolute_error"),
        hb.DecisionTreeClassifier(),
        hb.RandomForestRegressor(10),
        hb.ExtraTreesClassifier(10),
        hb.BaggingRegressor(),
        hb.AdaBoostRegressor(),
        hb.AdaBoostClassifier(),
    ],
)
def test_monotone_constraint_holds(model):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (800, 2))
    y = np.sin(X[:, 0]) + X[:, 0] / 5 + np.cos(X[:, 1]) + rng.normal(0, 0.3, 800)
    is_classifier = "Classifier" in type(model).__name__
    model.set_params(monotonic_cst=[1, 0]).fit(X, y > 1 if is_classifier else y)
    grid = np.stack(np.meshgrid(np.linspace(0, 10, 300), np.linspace(0, 10, 12)), axis=-1).reshape(
        -1, 2
    )
    steps = np.diff(
        (model.predict_proba(grid)[:, 1] if is_classifier else model.predict(grid)).reshape(12, -1)
    )
    assert steps.min() >= -1e-12
    assert steps.max() > 0


def test_other_libraries_estimators_are_bagged_and_pickled_but_not_saved(tmp_path):
    X, y = mixed_table(500)
    labels = np.where(y > 3, "high", "low")
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["city"]), ("passthrough", ["count"])
    )
    model = hb.BaggingClassifier(
        make_pipeline(encoder, KNeighborsClassifier()), oob_score=True
    ).fit(X, labels)
    assert model.oob_score_ > 0.6
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict(X.iloc[:, ::-1]), model.predict(X)
    )
    with pytest.raises(ValueError, match="BaggingClassifier of Pipeline cannot be saved"):
        model.save(tmp_path / "m.hb")
    voters = hb.BaggingClassifier(Perceptron(), 5).fit(X[["count"]], labels)
    assert set(voters.predict_proba(X).ravel() * 5) <= set(range(6))
    assert voters.decision_function(X).shape == (500,)


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "RandomForestRegressor", "ExtraTreesRegressor"]
)
def test_a_saved_forest_is_a_quarter_of_scikit_learns_pickle(name, tmp_path):
    X, y = numeric_table(3000)
    y = y > 0 if "Classifier" in name else y
    getattr(hb, name)(10).fit(X, y).save(tmp_path / "m.hb")
    assert (tmp_path / "m.hb").stat().st_size < len(
        pickle.dumps(getattr(sklearn.ensemble, name)(10).fit(X, y))
    ) / 4


@pytest.mark.parametrize(
    "model", [hb.DecisionTreeRegressor(), hb.RandomForestRegressor(20), hb.AdaBoostRegressor()]
)
def test_a_column_of_ids_does_not_take_over(model):
    (X, y), (new, truth) = mixed_table(1000), mixed_table(1000, seed=1)
    with_ids = clone(model).fit(X, y).score(new, truth)
    assert with_ids > clone(model).fit(X.drop(columns="shop"), y).score(new, truth) - 0.06
