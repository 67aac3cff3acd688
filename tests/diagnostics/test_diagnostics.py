import numpy as np
import pytest

import hornbeam as hb
from hornbeam import datasets, diagnostics
from tests.helpers import numeric_table


def test_independent_voters():
    result = diagnostics.majority_vote(0.7, [1, 5, 25, 51, 2])
    assert result.accuracy.round(3).tolist() == [0.700, 0.837, 0.983, 0.999, 0.700]
    assert result.to_frame().shape == (5, 2)


def test_a_bootstrap_misses_its_share_of_the_rows():
    assert diagnostics.bootstrap_left_out(150).share.round(3) == 0.367
    drawn = hb.RandomForestClassifier(400).fit(*datasets.circle()[:2]).estimators_samples_
    assert np.mean([1 - len(set(rows)) / 150 for rows in drawn]) == pytest.approx(0.367, abs=0.005)


def fresh(seed):
    return numeric_table(120, seed=seed)


def test_variance_falls_as_the_formula_says():
    result = diagnostics.variance_curve(hb.RandomForestRegressor(30), fresh, n_refits=40)
    np.testing.assert_allclose(result.observed, result.predicted, rtol=0.12)
    probes = fresh(0)[0]
    pairs = np.array(
        [
            list(
                hb.RandomForestRegressor(2, random_state=seed)
                .fit(*fresh(seed))
                .member_outputs(probes)
            )
            for seed in range(100, 400)
        ]
    )
    centred = pairs - pairs.mean(axis=0)
    assert result.tree_variance == pytest.approx(np.mean(centred**2), rel=0.1)
    assert result.correlation == pytest.approx(
        np.mean(centred[:, 0] * centred[:, 1]) / np.mean(centred**2), abs=0.03
    )


def test_parts_of_a_table_stand_in_for_fresh_training_sets():
    forest = hb.RandomForestRegressor(20)
    from_parts = diagnostics.variance_curve(forest, *numeric_table(1500))
    assert from_parts.correlation == pytest.approx(
        diagnostics.variance_curve(forest, fresh).correlation, abs=0.04
    )
    assert len(from_parts.to_frame("polars")) == 20


def test_fewer_features_lower_correlation_and_raise_variance():
    result = diagnostics.max_features_tradeoff(
        hb.RandomForestRegressor(20), fresh, max_features=[1, 3, 6]
    )
    assert np.all(np.diff(result.correlation) > 0)
    assert np.all(np.diff(result.tree_variance) < 0)


def test_strength_and_correlation_are_those_of_held_out_votes():
    (X, y), (new, truth) = numeric_table(1500), numeric_table(4000, seed=1)
    forest = hb.RandomForestClassifier(300).fit(X, y > 0)
    result = diagnostics.strength_and_correlation(forest, X, y > 0)
    raw_margins = np.array([np.where(tree.predict(new) == (truth > 0), 1, -1) for tree in forest])
    assert result.strength == pytest.approx(raw_margins.mean(), abs=0.03)
    assert result.correlation == pytest.approx(
        np.corrcoef(raw_margins)[np.triu_indices(300, 1)].mean(), abs=0.03
    )
    assert 1 - forest.score(new, truth > 0) < result.bound
    assert len(result.to_frame("pyarrow")) == 1


@pytest.mark.parametrize("rate", [1.0, 0.5])
def test_training_error_lies_under_both_bounds(rate):
    X, y, _ = datasets.circle(label_noise=0.05)
    result = diagnostics.adaboost_bounds(hb.AdaBoostClassifier(learning_rate=rate).fit(X, y), X, y)
    assert np.all(result.training_error <= result.exponential_loss)
    np.testing.assert_allclose(result.exponential_loss, result.product_bound)
    if rate == 1:
        errors = result.weighted_error
        np.testing.assert_allclose(
            result.product_bound, np.cumprod(2 * np.sqrt(errors * (1 - errors)))
        )
        assert np.all(result.product_bound <= result.edge_bound)


def test_margins_go_on_rising_after_the_training_error_is_zero():
    X, y, _ = datasets.circle()
    model = hb.AdaBoostClassifier(n_estimators=1000).fit(X, y)
    first_clean = int(np.argmax(diagnostics.adaboost_bounds(model, X, y).training_error == 0)) + 1
    result = diagnostics.margins(model, X, y, [first_clean, 1000])
    assert 0 < result.margins[0].min() < result.margins[1].min()
    np.testing.assert_allclose(result.margins[1], (2 * y - 1) * model.decision_function(X) / 2)
    assert result.to_frame().shape == (300, 3)


def test_a_forests_margin_is_its_lead_in_votes():
    X, y, _ = datasets.moons(label_noise=0.1)
    forest = hb.RandomForestClassifier(30, max_depth=3, voting="hard").fit(X, y)
    result = diagnostics.margins(forest, X, y)
    assert result.rounds.tolist() == [1, 2, 5, 10, 20, 30]
    np.testing.assert_allclose(
        result.margins[-1], 2 * forest.predict_proba(X)[np.arange(150), y] - 1
    )


@pytest.mark.parametrize(
    "model", [hb.RandomForestClassifier(), hb.AdaBoostClassifier(n_estimators=200)]
)
def test_flipped_labels_head_the_suspects(model):
    sample = datasets.moons(400, label_noise=0.05)
    suspects = diagnostics.suspect_rows(model.fit(sample.X, sample.y), sample.X, sample.y, top=15)
    assert sample.flipped[suspects.row].mean() >= 0.8
    assert np.array_equal(suspects.to_frame()["label"], sample.y[suspects.row])


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestClassifier(20, oob_score=True),
        hb.AdaBoostClassifier(),
        hb.GradientBoostingClassifier(n_estimators=9),
    ],
)
def test_a_learning_curve_ends_at_the_models_error(model):
    (X, y, _), (new, truth, _) = (
        datasets.circle(label_noise=0.1, random_state=seed) for seed in (0, 1)
    )
    curve = diagnostics.learning_curve(model.fit(X, y), X, y, new, truth)
    assert 1 - curve.training[-1] == pytest.approx(model.score(X, y))
    assert 1 - curve.validation[-1] == pytest.approx(model.score(new, truth))
    if curve.out_of_bag is not None:
        np.testing.assert_allclose(1 - curve.out_of_bag, model.oob_curve_)


def test_more_trees_foresees_what_a_forest_would_gain():
    (X, y), (new, truth) = numeric_table(), numeric_table(seed=1)
    many = hb.RandomForestRegressor(400, max_features=2).fit(X, y)
    few = [
        hb.RandomForestRegressor(10, max_features=2, random_state=seed).fit(X, y)
        for seed in range(1, 13)
    ]
    gain = 1 - (1 - many.score(new, truth)) / np.mean([1 - one.score(new, truth) for one in few])
    for rows in ({"X": X, "y": y}, {"X_val": new, "y_val": truth}):
        advice = [diagnostics.more_trees(one, **rows) for one in few]
        assert all(one.would_help for one in advice)
        assert np.mean([one.expected_gain for one in advice]) == pytest.approx(gain, abs=0.04)
    assert not diagnostics.more_trees(many, X, y).would_help


def test_more_trees_reads_a_boosters_curve():
    (X, y), (new, truth) = numeric_table(300), numeric_table(seed=1)

    def advice(**parameters):
        model = hb.GradientBoostingRegressor(max_depth=1, **parameters).fit(X, y)
        return str(diagnostics.more_trees(model, X_val=new, y_val=truth))

    assert advice(n_estimators=10).startswith("Yes")
    assert "has risen since" in advice(n_estimators=500, learning_rate=1.0)
    assert (
        "Early stopping" in diagnostics.more_trees(hb.GradientBoostingRegressor().fit(X, y)).answer
    )


def test_a_diagnostic_names_the_models_that_it_takes():
    X, y, _ = datasets.xor()
    with pytest.raises(ValueError, match="takes an AdaBoostClassifier, not RandomForestClassifier"):
        diagnostics.adaboost_bounds(hb.RandomForestClassifier(2).fit(X, y), X, y)
    with pytest.raises(ValueError, match="has 150 rows, not 20"):
        diagnostics.suspect_rows(hb.RandomForestClassifier(2).fit(X, y), X[:20], y[:20])
