import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.core import impurities
from hornbeam.trees.cart.ranks import rank_codes
from tests.helpers import assert_same_model, mixed_table, numeric_table
from tests.reference import cart as reference

Regressor, Classifier = hb.DecisionTreeRegressor, hb.DecisionTreeClassifier
FOR_CLASSIFICATION = impurities.FOR_CLASSIFICATION
CRITERIA = [name for name, rule in impurities.CRITERIA.items() if name == rule.names[0]]


def tree_of(criterion, **parameters):
    return (Classifier if criterion in FOR_CLASSIFICATION else Regressor)(
        criterion=criterion, **parameters
    )


def has_category_of_zeros(column, y):
    column = np.nan_to_num(column, nan=-1)
    return any(not y[column == category].any(axis=0).all() for category in np.unique(column))


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([7, 40, 110]),
    n_outputs=st.sampled_from([1, 1, 2]),
    n_classes=st.sampled_from([2, 4]),
    missing=st.sampled_from([0, 0.2]),
    weighting=st.sampled_from(["none", "whole", "any"]),
    min_rows=st.sampled_from([1, 1, 3]),
    is_sparse=st.booleans(),
)
def test_every_split_is_as_good_as_brute_force(
    criterion, seed, n_rows, n_outputs, n_classes, missing, weighting, min_rows, is_sparse
):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n_rows), *rng.integers(0, [[4], [25], [5]], (3, n_rows))])
    X[rng.random(X.shape) < missing] = np.nan
    X[rng.random(X.shape) < 0.8 * is_sparse] = 0
    y = rng.integers(0, n_classes, (n_rows, n_outputs))
    y = (
        y
        if criterion in FOR_CLASSIFICATION
        else y * rng.gamma(2, size=y.shape) + (np.arange(n_rows) == 0)[:, None]
    )
    y = y + (impurities.CRITERIA[criterion].takes == "positive numbers")
    weights = {
        "none": np.ones(n_rows),
        "whole": rng.integers(1, 4, n_rows),
        "any": rng.uniform(0.5, 4, n_rows),
    }[weighting]
    # Categories are ordered by their means, which is only a good guess for the absolute error.
    categories = [] if criterion == "absolute_error" else [3]
    model = tree_of(
        criterion, max_depth=3, min_samples_leaf=min_rows, categorical_features=categories
    )
    tree = model.fit(scipy.sparse.csr_matrix(X) if is_sparse else X, y, weights).tree_
    paths = model.decision_path(X).toarray() > 0
    for node, in_node in enumerate(paths.T):
        expected = reference.impurity(criterion, y[in_node], weights[in_node])
        assert (tree.n_node_samples[node], tree.impurity[node]) == (
            in_node.sum(),
            pytest.approx(expected, abs=1e-9),
        )
        lowest = reference.lowest_child_impurity(
            criterion, X[in_node], y[in_node], weights[in_node], min_rows, categories
        )
        children = [tree.children_left[node], tree.children_right[node]]
        if children[0] >= 0:
            found = np.average(
                tree.impurity[children], weights=tree.weighted_n_node_samples[children]
            )
            if criterion == "poisson" and has_category_of_zeros(X[in_node, 3], y[in_node]):
                # The category's subset may not be the best (see the next test), so try the rest.
                given = X[in_node, :3], y[in_node], weights[in_node], min_rows, []
                lowest = min(found, reference.lowest_child_impurity(criterion, *given))
            assert found == pytest.approx(lowest, abs=1e-9)
        else:
            assert paths[in_node][0].sum() == 4 or expected < 1e-12 or lowest == np.inf


@pytest.mark.xfail(strict=True, reason="A child of zeros is barred, so no cut by mean is the best.")
def test_poisson_finds_the_best_subset_when_some_categories_have_only_zeros():
    X, y, weights = np.arange(3.0)[:, None], np.array([[0], [1], [1.2]]), np.array([10, 10, 1])
    tree = tree_of("poisson", max_depth=1, categorical_features=[0]).fit(X, y, weights).tree_
    found = np.average(tree.impurity[1:], weights=tree.weighted_n_node_samples[1:])
    assert found == pytest.approx(reference.lowest_child_impurity("poisson", X, y, weights, 1, [0]))


@given(seed=st.integers(0, 10**6), size=st.integers(1, 300), bits=st.integers(1, 31))
def test_ranks_are_those_of_a_sort(seed, size, bits):
    codes = np.random.default_rng(seed).integers(0, 2**bits, size, np.uint32)
    ranks, (distinct, expected) = np.empty_like(codes), np.unique(codes, return_inverse=True)
    assert rank_codes(codes, 2**bits - 1, np.empty(8 * size, np.int64), ranks) == len(distinct)
    assert np.array_equal(ranks, expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 6},
        {"max_leaf_nodes": 25},
        {"min_samples_split": 0.05},
        {"min_weight_fraction_leaf": 0.03},
        {"min_impurity_decrease": 0.003},
        {"ccp_alpha": 0.004},
        {"max_depth": 4, "criterion": "poisson"},
    ],
)
def test_regression_tree_is_scikit_learns(parameters):
    X, y = numeric_table(1500)
    X = X.astype(np.float32)
    y = y - y.min() + 0.1
    weights = np.random.default_rng(0).uniform(1, 2, 1500)
    ours, theirs = (
        kind(min_samples_leaf=10, **parameters).fit(X, y, weights)
        for kind in (Regressor, sklearn.tree.DecisionTreeRegressor)
    )
    new = numeric_table(seed=1)[0].astype(np.float32)
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    for name in ("impurity", "value", "threshold", "weighted_n_node_samples"):
        np.testing.assert_allclose(
            *(np.sort(getattr(one.tree_, name).ravel()) for one in (ours, theirs)), atol=1e-9
        )


def test_pruning_path_is_scikit_learns_and_each_alpha_prunes_its_link():
    X, y = numeric_table(300)
    X = X.astype(np.float32)
    ours, theirs = (
        kind().cost_complexity_pruning_path(X, y)
        for kind in (Regressor, sklearn.tree.DecisionTreeRegressor)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)
    for alpha, impurity in list(zip(ours.ccp_alphas, ours.impurities, strict=True))[::-7]:
        assert np.mean((Regressor(ccp_alpha=alpha).fit(X, y).predict(X) - y) ** 2) == pytest.approx(
            impurity, abs=1e-9
        )


def test_a_split_that_changes_no_majority_gains_nothing_only_under_misclassification():
    X, y = np.repeat([[0], [1]], 10, axis=0), [0] * 9 + [1] + [0] * 6 + [1] * 4
    criteria = "gini", "entropy", "misclassification"
    gains = [tree_of(criterion).fit(X, y).model_.nodes["gain"][0] for criterion in criteria]
    assert min(gains[:2]) > 0.5
    assert gains[2] == 0


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_fits_every_row_and_weights_are_repeats(criterion, splitter):
    X, y = mixed_table(1200)
    y = np.searchsorted([2, 4], y) if criterion in FOR_CLASSIFICATION else y - y.min() + 1
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = tree_of(criterion, splitter=splitter).fit(X, y, weights)
    repeated = tree_of(criterion, splitter=splitter, n_jobs=1).fit(X.iloc[rows], y[rows])
    assert np.array_equal(weighted.predict(X.iloc[rows]), y[rows])
    assert np.array_equal(weighted.predict(X), repeated.predict(X))
    assert weighted.model_.nodes["gain"].min() >= 0
    assert weighted.get_depth() < 60


def test_a_tree_is_exact_beyond_two_byte_codes_on_any_number_of_threads():
    x = np.random.default_rng(0).permutation(150_000)
    X, y = np.column_stack([x, x % 7]), (x > 77_776) + (x > 77_777) * 1.0
    alone, shared = (Regressor(n_jobs=n).fit(X, y) for n in (1, 3))
    assert_same_model(alone, shared)
    assert sorted(alone.tree_.threshold[alone.tree_.feature >= 0]) == [77_776.5, 77_777.5]


def test_a_threshold_is_midway_between_the_nodes_own_values():
    X = np.array([[0, 1], [0, 9], [1, 2], [1, 3]])
    assert "x[1] <= 5.0" in Regressor().fit(X, [0, 1, 50, 50]).rules()


def test_random_cuts_are_even_over_the_values_not_the_ranks():
    X = np.append(np.linspace(0, 1, 99), 10)[:, None]
    cuts = [
        Regressor(splitter="random", max_depth=1, random_state=seed)
        .fit(X, X[:, 0])
        .tree_.threshold[0]
        for seed in range(1500)
    ]
    np.testing.assert_allclose(np.quantile(cuts, [0.25, 0.5, 0.75]), [2.5, 5, 7.5], atol=0.4)


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        (1_700_000_000 + np.arange(60), "if x <= 1700000030.5"),
        (10**12 + np.arange(60), "if x <= 1000000000030.5"),
        (1_700_000_000 * 10**9 + np.arange(60) * 10**8, "if x <= 1700000003050000000"),
        (
            np.datetime64("2024-01-01", "ns") + np.arange(60) * 2,
            "if x <= 2024-01-01T00:00:00.000000061",
        ),
        (np.where(np.arange(60) < 31, 0, np.nan), "if x is present"),
        (np.where(np.arange(60) < 31, "a", "b"), "if x in {'b'}: 'late' 100% (29 rows)"),
    ],
)
def test_the_printed_rule_shows_the_step(values, rule):
    y = np.where(np.arange(60) < 31, "early", "late")
    model = Classifier().fit({"x": values}, y)
    assert rule in model.rules()
    assert np.array_equal(model.predict({"x": values}), y)


def test_rules_nest_and_can_be_cut_short():
    X = pd.DataFrame({"age": [20, 30, 40, 50], "town": list("abab")})
    model = Regressor().fit(X, [1, 2, 10, 10], [1, 2, 3, 3])
    assert model.rules(max_depth=1).splitlines() == [
        "if age <= 35.0: 1.66667 (2 rows, split further)",
        "if age > 35.0 or missing: 10 (2 rows)",
    ]
    assert model.rules().splitlines()[1].startswith("    if ")


def test_many_categories_are_stored_as_short_lists_and_survive_saving(tmp_path):
    rng = np.random.default_rng(0)
    shops, effects = np.repeat(np.arange(3000), 2), rng.normal(size=3000)
    X = {"shop": [f"s{shop}" for shop in shops]}
    Regressor().fit(X, effects[shops]).save(tmp_path / "m.hb")
    model = hb.load(tmp_path / "m.hb")
    assert np.array_equal(model.predict(X), effects[shops])
    assert len(model.model_.sets) < 3000 * 20
    assert model.predict({"shop": "new"}) == model.predict({"shop": None})
    assert model.rules().count("(2 rows)") == 3000


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e30, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_the_target(criterion, factor, shift):
    X, y = numeric_table(400)
    y, new = np.rint(y * 64) / 64, numeric_table(seed=1)[0]
    plain, moved = (
        Regressor(criterion=criterion).fit(X, target).predict(new)
        for target in (y, y * factor + shift)
    )
    np.testing.assert_allclose((moved - shift) / factor, plain, atol=1e-6)


def test_one_huge_target_does_not_drown_the_other_rows():
    X = np.column_stack([np.arange(500) < 20, np.arange(500) % 8 * (np.arange(500) >= 20)])
    y = np.where(np.arange(500) == 0, 1e12, X[:, 1] / 1000)
    assert np.array_equal(Regressor(max_depth=4).fit(X, y).predict(X[20:]), y[20:])


def test_several_outputs_keep_their_own_labels():
    X = np.arange(12)[:, None]
    y = pd.DataFrame({"size": np.where(X[:, 0] < 4, "small", "large"), "third": X[:, 0] % 3})
    model = Classifier().fit(X, y)
    assert model.predict(X).tolist() == y.to_numpy().tolist()
    assert [probabilities.shape for probabilities in model.predict_proba(X)] == [(12, 2), (12, 3)]


def test_one_class_gives_one_probability_column():
    assert Classifier().fit([[0], [1]], ["a", "a"]).predict_proba([[2]]).tolist() == [[1.0]]
