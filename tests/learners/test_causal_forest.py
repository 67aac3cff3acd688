from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.data.table import as_table
from hornbeam.jit.team import ALONE
from hornbeam.learners.cart import CartConfig, CartExamples, prepare
from hornbeam.learners.causal.estimates import Stretch
from hornbeam.learners.causal.halves import Halves
from hornbeam.trees.cart.builder import Cart
from tests.helpers import assert_same_model


def confounded(n_rows=4000, seed=0, size=1.0):
    """Column 0 sets the effect. Column 1 raises both the outcome and the chance of treatment."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4))
    treated, effects = rng.random(n_rows) < 0.2 + 0.6 * X[:, 1], 1 + size * np.tanh(6 * X[:, 0] - 3)
    return X, 4 * X[:, 1] + treated * effects + rng.normal(size=n_rows), treated, effects


@pytest.fixture(scope="module")
def forest():
    X, y, treated, _ = confounded()
    return hb.CausalForest(n_estimators=300).fit(X, y, treatment=treated)


def test_effects_and_intervals_find_the_truth_under_confounding(forest):
    X, y, treated, effects = confounded(1500, 1)
    assert y[treated].mean() - y[~treated].mean() > 1.6
    assert np.sqrt(np.mean((forest.predict(X) - effects) ** 2)) < 0.17
    low, high = forest.predict_interval(X).T
    assert np.mean((low < effects) & (effects < high)) > 0.9
    assert np.median(high - low) < 0.9
    np.testing.assert_allclose((low + high) / 2, forest.predict(X))
    assert forest.feature_importances_.argmax() == 0
    assert forest.score(X, y, treatment=treated) > 0.08


def test_out_of_bag_results_find_the_truth(forest):
    X, _, _, effects = confounded()
    assert np.abs(forest.propensity_ - (0.2 + 0.6 * X[:, 1])).mean() < 0.035
    assert np.abs(forest.oob_prediction_ - effects).mean() < 0.15


@pytest.mark.parametrize("over", ["all", "treated", "overlap"])
def test_each_average_effect_is_that_of_its_rows(over):
    X, y, treated, _ = confounded(8000, size=0)
    chance = 0.2 + 0.6 * X[:, 1]
    effects = 1 + 8 * X[:, 1] ** 2
    weights = {"all": None, "treated": treated, "overlap": chance * (1 - chance)}[over]
    model = hb.CausalForest(n_estimators=60).fit(X, y + treated * (effects - 1), treatment=treated)
    estimate, error = model.average_effect(over)
    assert abs(estimate - np.average(effects, weights=weights)) < 2.5 * error < 0.13


def test_copies_and_groups_do_not_narrow_the_standard_error():
    X, y, treated, _ = confounded(1000)
    model, rows = hb.CausalForest(n_estimators=40), np.repeat(np.arange(1000), 4)
    error = model.fit(X, y, treatment=treated).average_effect().standard_error
    model.fit(X[rows], y[rows], treatment=treated[rows])
    assert model.average_effect().standard_error == pytest.approx(error, rel=0.15)
    jitter = np.random.default_rng(0).normal(0, 0.02, (4000, 5))
    model.fit(X[rows] + jitter[:, 1:], y[rows] + jitter[:, 0], treatment=treated[rows], groups=rows)
    assert model.average_effect().standard_error == pytest.approx(error, rel=0.15)


def test_weights_choose_whom_the_average_is_about():
    X, y, treated, effects = confounded()
    weights = np.select([X[:, 0] > 0.5, X[:, 2] > 0.2], [5.0, 1.0])
    model = hb.CausalForest(n_estimators=40).fit(X, y, weights, treatment=treated)
    assert model.average_effect().estimate == pytest.approx(
        np.average(effects, weights=weights), abs=0.12
    )
    assert np.array_equal(np.isnan(model.oob_prediction_), weights == 0)


def test_a_constant_effect_stays_nearly_constant():
    X, y, treated, _ = confounded(size=0)
    assert hb.CausalForest(n_estimators=200).fit(X, y, treatment=treated).predict(X).std() < 0.1


@pytest.mark.parametrize("n_rows", [19, 70])
@pytest.mark.parametrize("seed", range(3))
def test_a_split_best_separates_the_influences_and_keeps_both_arms_on_each_side(n_rows, seed):
    X, y, treated, _ = confounded(n_rows, seed)
    doses = treated - 0.4
    examples = CartExamples(as_table(X), np.arange(n_rows), None, np.array([y, doses]), None)
    prepared = prepare(
        CartConfig(criterion="squared_error", max_depth=1, min_samples_leaf=2), examples, 1
    )
    cart = Cart(
        ALONE, prepared.problem, replace(prepared.settings, relabelling="effect"), prepared.order
    )
    cart.grow(np.ones(n_rows), 0)
    influences = (doses - doses.mean()) * (y - np.polyval(np.polyfit(doses, y, 1), doses))

    def score(left):
        fewest = min((side & arm).sum() for side in (left, ~left) for arm in (treated, ~treated))
        return (
            sum(influences[side].sum() ** 2 / side.sum() for side in (left, ~left))
            if fewest >= 2
            else 0
        )

    best = max(score(column <= cut) for column in X.T for cut in column)
    assert score(cart.leaves()[np.argsort(prepared.order)] == 1) == pytest.approx(best)


def test_the_two_trees_of_a_pair_share_a_half_and_split_on_different_parts_of_it():
    halves = Halves.of(0, 4, 2, np.arange(4000))
    drawn, splitting = (
        [halves.counts(tree, is_honest) for tree in range(4)] for is_honest in (False, True)
    )
    assert np.array_equal(drawn[0], drawn[1])
    shares = (
        drawn[0],
        drawn[0] * drawn[2],
        splitting[0],
        splitting[0] * splitting[1],
        splitting[0] > drawn[0],
    )
    np.testing.assert_allclose(np.mean(shares, axis=1), [0.5, 0.25, 0.25, 0.125, 0], atol=0.02)


def test_the_variance_is_that_between_pairs_less_their_noise(forest):
    from scipy.stats import truncnorm

    leaves = forest.fitted_.leaves(confounded(5)[0])
    pairs = forest.model_.values[forest.model_.value_rows(leaves)].reshape(5, -1, 2)
    between, noise = pairs.mean(2).var(1), pairs.var(2).mean(1)
    error = np.maximum(between, noise) * np.sqrt(2 / 150)
    expected = (
        truncnorm.mean((noise - between) / error, np.inf, between - noise, error) + between / 150
    )
    np.testing.assert_allclose(
        Stretch(0, 1, 0).effects_and_variances(forest.model_, leaves)[1], expected
    )


def test_every_form_of_the_arms_and_any_threads_give_one_model():
    X, y, treated, _ = hb.datasets.campaign(800)
    first = hb.CausalForest(n_estimators=10, n_jobs=1).fit(X, y, treatment=treated)
    three_arms = np.where(treated, np.where(np.arange(800) % 2, "mail", "call"), "nothing")
    for arms, control in (
        (treated * 1.0, None),
        (np.where(treated, "Yes", "No"), None),
        (three_arms, "nothing"),
        (2 - treated, 2),
    ):
        model = hb.CausalForest(n_estimators=10, control=control, n_jobs=2)
        assert_same_model(first, model.fit(X, y, treatment=arms))
    named = hb.CausalForest(n_estimators=10).fit(X.assign(y=y, w=treated), "y", treatment="w")
    assert_same_model(first, named)
    assert named.score(X.assign(y=y, w=treated * 1), "y", treatment="w") == first.score(
        X, y, treatment=treated
    )


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        (lambda X: None, "needs treatment="),
        (lambda X: np.ones(400), "treatment has one arm: it is '1' in every row"),
        (lambda X: np.arange(400) < 4, "treated arm has only 4 distinct rows"),
        (lambda X: np.arange(400) % 3, "has the arms '0', '1', '2'. Name the control arm"),
        (lambda X: np.where(np.arange(400) % 2, "A", "B"), "Name the control arm"),
        (lambda X: X["age"], "400 different values.* dose"),
        (lambda X: np.where(X["age"] > 0.5, 1, np.nan), "treatment is missing"),
        (lambda X: X["age"] > 0.5, "arms do not overlap.* Column 'age' says most"),
    ],
)
def test_bad_arms_are_refused_with_the_cause(arms, message):
    X, y, _, _ = confounded(400)
    X = pd.DataFrame(X, columns=["a", "b", "age", "d"])
    with pytest.raises(ValueError, match=message):
        hb.CausalForest().fit(X, y, treatment=arms(X))


def test_rows_that_are_never_treated_are_warned_of():
    X, y, treated, _ = confounded(2000)
    with pytest.warns(UserWarning, match="nearly all similar rows are in one arm.* Column 2"):
        hb.CausalForest(n_estimators=10).fit(X, y, treatment=treated & (X[:, 2] > 0.4))


def test_a_few_huge_outcomes_count_in_the_average():
    rng = np.random.default_rng(0)
    X, y, treated = rng.random((2000, 2)), rng.exponential(size=2000), np.arange(2000) % 2 == 0
    y[:12:2] = rng.uniform(300, 900, 6)
    with pytest.warns(UserWarning, match="is taken as"):
        model = hb.CausalForest(n_estimators=10).fit(X, y, treatment=treated)
    estimate, error = model.average_effect()
    assert estimate == pytest.approx(y[treated].mean() - y[~treated].mean(), rel=0.15)
    assert error > 1


def test_an_outcome_among_the_columns_is_warned_of():
    X, y, treated, _ = confounded(2000)
    with pytest.warns(UserWarning, match="nearly all of the outcome.* Column 4 says most"):
        hb.CausalForest(n_estimators=10).fit(np.column_stack([X, y > 2]), y > 2, treatment=treated)
