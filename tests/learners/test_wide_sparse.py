"""Wide sparse tables: empty columns change nothing, and rare ones are searched exactly."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam.core.schema import Schema
from hornbeam.data import empty_columns
from hornbeam.data.table import as_table
from hornbeam.formats.checkpoint import open_checkpoint
from tests.helpers import assert_same_model

Regressor = hb.GradientBoostingRegressor
SPACING = 1000


def words(n_rows=300, n_columns=60, n_entries=3000, seed=0):
    """Every column has an entry, and the first are the commonest."""
    rng = np.random.default_rng(seed)
    columns = np.append(np.arange(n_columns), (n_columns * rng.random(n_entries) ** 4).astype(int))
    cells = rng.integers(n_rows, size=len(columns)), columns
    values = rng.choice([-1.5, 1.0, 2.0, 3.5], len(columns))
    X = scipy.sparse.csr_array((values, cells), shape=(n_rows, n_columns))
    return X, X @ rng.normal(size=n_columns) + rng.normal(size=n_rows)


def rare_words(seed=0):
    return words(400, 3000, 4000, seed)


def spaced(X):
    """Column i moves to i * SPACING + 7."""
    shape = X.shape[0], X.shape[1] * SPACING
    return scipy.sparse.csr_array((X.data, X.indices * SPACING + 7, X.indptr), shape=shape)


def fit(model, X, y, **arguments):
    model = clone(model).set_params(random_state=0)
    if isinstance(model, hb.GradientBoostingRanker):
        return model.fit(X, np.digitize(y, [0, 3]), groups=np.arange(len(y)) // 10)
    return model.fit(X, y > 0 if is_classifier(model) else y, **arguments)


@pytest.mark.parametrize(
    "model",
    [
        Regressor(),
        Regressor(n_estimators=8, max_features=0.3, linear_columns=True),
        hb.GradientBoostingClassifier(n_estimators=8, max_features="sqrt"),
        hb.GradientBoostingRanker(n_estimators=8),
        hb.AutoRegressor(),
        hb.RandomForestClassifier(5),
        hb.RandomForestRegressor(30, oob_score=True, max_depth=6),
        hb.ExtraTreesRegressor(5),
        hb.DecisionTreeRegressor(ccp_alpha=0.1),
        hb.AdaBoostRegressor(n_estimators=5),
    ],
    ids=repr,
)
def test_empty_columns_change_no_answer(model, tmp_path):
    (X, y), new = words(), words(seed=1)[0]
    narrow, wide = fit(model, X, y), fit(model, spaced(X), y)
    wide.save(tmp_path / "wide.hb")
    wide = hb.load(tmp_path / "wide.hb")
    assert wide.n_features_in_ == 60 * SPACING
    for rows in (new, new[:3]):
        assert np.array_equal(wide.predict(spaced(rows)), narrow.predict(rows))
    assert wide.feature_importances_[7::SPACING] == pytest.approx(narrow.feature_importances_)


def test_empty_columns_change_no_explanation_or_interval():
    (X, y), (new, truth) = words(), words(seed=1)
    narrow = fit(Regressor(n_estimators=20), X, y).calibrate(new, truth)
    wide = fit(Regressor(n_estimators=20), spaced(X), y).calibrate(spaced(new), truth)
    assert np.array_equal(
        wide.explain(spaced(X[:4])).values[:, 7::SPACING], narrow.explain(X[:4]).values
    )
    assert np.array_equal(wide.predict_interval(spaced(X)), narrow.predict_interval(X))


def test_very_many_columns_are_named_by_position():
    X, y = words(n_columns=70)
    names = fit(Regressor(n_estimators=1), spaced(X), y).explain(spaced(X[:1])).feature_names
    assert (len(names), names[-1], names[5:7]) == (70_000, "x[69999]", ["x[5]", "x[6]"])


def test_parameters_name_the_columns_of_the_whole_table():
    def model(at):
        return Regressor(
            n_estimators=10,
            categorical_features=[at(2)],
            category_statistics=True,
            monotonic_cst={at(0): -1, at(3): 1},
            interaction_cst=[[at(0), at(1)], [at(2), at(3)]],
        )

    X, y = words()
    narrow, wide = fit(model(int), X, y), fit(model(lambda at: at * SPACING + 7), spaced(X), y)
    assert np.array_equal(wide.predict(spaced(X)), narrow.predict(X))
    assert np.flatnonzero(wide.is_categorical_).tolist() == [2007]
    with pytest.raises(ValueError, match="Column 2007 holds categories"):
        wide.set_params(monotonic_cst={2007: 1}).fit(spaced(X), y)


def test_a_constraint_on_a_forest_follows_its_column():
    X, y = words()
    narrow = fit(hb.RandomForestRegressor(3, monotonic_cst={1: -1}), X, y)
    wide = fit(hb.RandomForestRegressor(3, monotonic_cst={1007: -1}), spaced(X), y)
    assert np.array_equal(wide.predict(spaced(X)), narrow.predict(X))


def test_stored_zeros_and_rows_without_weight_leave_a_column_empty():
    (X, y), model = words(), Regressor(n_estimators=8, max_features=0.3)
    weights, stray = np.append(0.0, np.ones(len(y) - 1)), spaced(X).tocoo()
    cells = np.append(stray.row, [0, 1]), np.append(stray.col, [0, 1])
    stray = scipy.sparse.csr_array((np.append(stray.data, [5, 0]), cells), stray.shape)
    assert_same_model(
        *(fit(model, table, y, sample_weight=weights) for table in (stray, spaced(X)))
    )


@pytest.mark.parametrize("model", [Regressor(), hb.RandomForestRegressor(2)], ids=repr)
def test_a_table_of_no_entries_gives_a_constant(model):
    X = scipy.sparse.csr_array((60, 5000))
    fitted = fit(model, X, np.full(60, 3.0))
    assert fitted.predict(X[:2]).tolist() == [3, 3]
    assert not fitted.feature_importances_.any()


@pytest.mark.parametrize(
    "model", [Regressor(n_estimators=4), hb.RandomForestRegressor(4)], ids=repr
)
def test_a_warm_start_reads_columns_that_have_become_empty(model):
    (X, y), (new, truth) = words(), words(seed=1)
    new = scipy.sparse.csr_array(new.toarray() * (np.arange(60) > 2))
    answers = []
    for form in (spaced, lambda table: table):
        warm = fit(model, form(X), y).set_params(warm_start=True, n_estimators=8)
        answers.append(warm.fit(form(new), truth).predict(form(new)))
    assert np.corrcoef(answers)[0, 1] > 0.99


def test_validation_rows_may_be_dense_and_in_another_order():
    (X, y), (new, truth) = words(n_columns=300, n_entries=500), words(n_columns=300, seed=1)
    names = [f"w{at}" for at in range(300)]
    dense = pd.DataFrame(X.toarray() * (np.arange(300) % 3 > 0), columns=names)
    given = {"X_val": pd.DataFrame(new.toarray(), columns=names)[names[::-1]], "y_val": truth}
    sparse, dense = (
        fit(Regressor(n_estimators=8), table, y, **given)
        for table in (dense.astype(pd.SparseDtype(float, 0.0)), dense)
    )
    assert_same_model(sparse, dense)
    assert np.array_equal(sparse.validation_score_, dense.validation_score_)
    assert sparse.feature_names_in_.tolist() == names


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 12, "subsample": 0.7},
        {"max_leaf_nodes": 40, "min_samples_leaf": 2},
        {"l1_regularization": 0.5, "monotonic_cst": {0: 1, 900: -1}},
        {"categorical_features": [1, 40, 2999]},
        {"interaction_cst": "pairwise", "max_features": 0.5},
        # Without a constraint, repeated columns are left out, and the others draw other cuts.
        {"splitter": "random", "monotonic_cst": {0: 1}},
        {"symmetric_trees": True, "max_depth": 3},
    ],
    ids=str,
)
def test_rare_columns_give_the_dense_tables_booster(options, n_jobs, monkeypatch):
    monkeypatch.setattr("hornbeam.learners.boosting.factory.CELLS_PER_THREAD", 1)
    X, y = rare_words()
    X.data[::50] = np.nan
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    model = Regressor(n_estimators=5, n_jobs=n_jobs, **options)
    assert_same_model(*(fit(model, table, y, sample_weight=weights) for table in (X, X.toarray())))


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_rare_columns_give_the_dense_classifier_under_very_unequal_weights(vector_leaves):
    X, y = rare_words()
    labels, weights = np.digitize(y, [-3, 3]), np.where(np.arange(len(y)) < 5, 1e12, 1)
    model = hb.GradientBoostingClassifier(
        n_estimators=4, vector_leaves=vector_leaves, random_state=0
    )
    assert_same_model(*(clone(model).fit(table, labels, weights) for table in (X, X.toarray())))


@pytest.mark.parametrize(
    "model",
    [
        Regressor(n_estimators=6, max_features=0.3, categorical_features=[5]),
        hb.DecisionTreeRegressor(),
        hb.DecisionTreeRegressor(max_features=0.3),
        hb.BaggingRegressor(n_estimators=3, max_features=0.5),
    ],
    ids=repr,
)
def test_rare_columns_give_one_model_on_any_threads(model):
    X, y = words(3000, 6000, 30_000)
    assert_same_model(*(fit(clone(model).set_params(n_jobs=count), X, y) for count in (1, 3)))


@pytest.mark.parametrize("max_features", [None, 1, "sqrt"])
def test_a_full_tree_on_rare_columns_parts_all_distinct_rows(max_features):
    X, y = rare_words()
    tree = fit(hb.DecisionTreeRegressor(max_features=max_features), X, y)
    assert tree.get_n_leaves() == len(np.unique(X.toarray(), axis=0))


@pytest.mark.parametrize(
    "model",
    [
        Regressor(n_estimators=300, max_depth=1, max_features=0.25, learning_rate=1e-4),
        hb.RandomForestRegressor(300, max_depth=1, max_features=0.25),
    ],
    ids=["booster", "forest"],
)
def test_a_feature_of_a_wide_table_is_drawn_as_often_as_asked(model):
    X, _ = rare_words()
    fitted = fit(model, X, X[:, [2]].toarray()[:, 0]).model_
    assert np.mean(fitted.nodes["feature"][fitted.roots[:-1]] == 2) == pytest.approx(0.25, abs=0.08)


def test_a_bagged_tree_splits_only_on_the_columns_that_it_drew():
    bag = fit(
        hb.BaggingRegressor(n_estimators=2, max_features=0.3),
        spaced(rare_words()[0]),
        rare_words()[1],
    )
    for tree, drawn in zip(bag.estimators_, bag.estimators_features_, strict=True):
        assert np.isin(np.flatnonzero(tree.feature_importances_), drawn).all()


def test_only_the_first_of_the_lone_entries_of_a_row_and_sign_is_kept(monkeypatch):
    monkeypatch.setattr(empty_columns, "WIDE_ABOVE", 0)
    X = np.zeros((2, 300))
    X[0, :6], X[1, 5:8] = [1, 2, -1, -3, np.nan, 1], 1
    table, schema = as_table(scipy.sparse.csc_array(X)), Schema(300)
    assert empty_columns.columns_to_fit(table, schema, np.arange(2), True).tolist() == [
        0,
        2,
        4,
        5,
        6,
    ]


@pytest.mark.parametrize(
    "model", [Regressor(n_estimators=9), hb.RandomForestRegressor(9)], ids=repr
)
def test_a_checkpoint_of_a_wide_table_is_resumed(model, tmp_path):
    (X, y), path = words(), tmp_path / "checkpoint"
    with open_checkpoint(path) as checkpoint:
        whole = fit(model, spaced(X), y, checkpoint=checkpoint)
        content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    assert_same_model(fit(model, spaced(X), y, checkpoint=path), whole)
