import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.learners.validation.holdout import RowRelations
from tests.helpers import mixed_table, numeric_table, one_tree, paths

Regressor, Classifier = hb.GradientBoostingRegressor, hb.GradientBoostingClassifier


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "model",
    [
        Regressor(),
        Regressor(loss="absolute_error"),
        Regressor(loss="huber", subsample=0.6),
        Regressor(max_leaf_nodes=20, l1_regularization=1.0),
        Classifier(),
        Classifier(method="gradient"),
        Classifier(loss="exponential"),
    ],
)
def test_monotone_constraint_holds_for_every_loss(model, sign):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (1500, 2))
    y = np.sin(X[:, 0]) + sign * X[:, 0] / 5 + np.cos(X[:, 1]) + rng.normal(0, 0.3, 1500)
    is_classifier = isinstance(model, Classifier)
    model.set_params(n_estimators=40, learning_rate=0.3, monotonic_cst=[sign, 0])
    model.fit(X, y > np.median(y) if is_classifier else y)
    for other in np.linspace(0, 10, 12):
        line = np.column_stack([np.linspace(0, 10, 400), np.full(400, other)])
        steps = (
            np.diff(model.decision_function(line) if is_classifier else model.predict(line)) * sign
        )
        assert steps.min() >= 0
        assert steps.max() > 0


def test_monotone_constraint_on_a_date_covers_its_calendar_parts():
    X, y = mixed_table()
    model = Regressor(n_estimators=30, monotonic_cst={"when": 1}).fit(X, y)
    line = X.iloc[[0] * 500].assign(when=np.sort(X["when"])[:500])
    assert np.diff(model.predict(line)).min() >= 0


@pytest.mark.parametrize(
    ("constraint", "is_allowed"),
    [
        (
            [[0, 1], [1, 2]],
            lambda path: any(path <= group for group in ({0, 1}, {1, 2}, {3, 4, 5})),
        ),
        ("pairwise", lambda path: len(path) <= 2),
        ("no_interactions", lambda path: len(path) <= 1),
    ],
)
def test_paths_keep_to_interaction_constraints(constraint, is_allowed):
    found = set(paths(Regressor(n_estimators=40, interaction_cst=constraint).fit(*numeric_table())))
    assert all(map(is_allowed, found))
    assert max(map(len, found)) >= (1 if constraint == "no_interactions" else 2)
    assert {2, 3} <= set().union(*found)


def test_each_split_draws_its_own_columns_evenly():
    X, y = numeric_table()
    model = Regressor(n_estimators=600, max_depth=1, max_features=1, learning_rate=1e-3).fit(X, y)
    counts = np.bincount(model.model_.nodes["feature"][model.model_.roots[:-1]])
    assert 65 < counts.min() <= counts.max() < 135


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_subsample_grows_on_a_fraction_of_the_rows_and_scores_all(loss):
    X, y = mixed_table()
    model = Regressor(loss=loss, n_estimators=10, subsample=0.3).fit(X, y)
    covers = model.model_.nodes["cover"][model.model_.roots[:-1]]
    assert abs(covers / len(y) - 0.3).max() < 0.04
    assert len(set(covers)) > 5
    errors = model.predict(X) - y
    expected = np.mean(errors**2) / 2 if loss == "squared_error" else np.mean(abs(errors))
    assert model.train_score_[-1] == pytest.approx(expected, rel=1e-5)


def test_leaf_limit_lifts_the_default_depth():
    X, y = numeric_table()
    assert len(np.unique(Regressor(n_estimators=1, max_leaf_nodes=300).fit(X, y).apply(X))) == 300


def test_an_unlimited_tree_fits_every_row():
    rng = np.random.default_rng(0)
    X, y = rng.permutation(3000)[:, None], rng.normal(size=3000)
    np.testing.assert_allclose(one_tree(max_bins=4000).fit(X, y).predict(X), y, atol=1e-4)


def test_early_stopping_keeps_the_best_round():
    X, y = mixed_table(1500)
    seen = []
    model = Regressor(learning_rate=0.5, n_iter_no_change=7, callbacks=[seen.append])
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    losses = [step.validation_loss for step in seen]
    assert model.n_estimators_ == np.argmin(losses) + 1 == len(losses) - 7
    assert np.mean((model.predict(X[1000:]) - y[1000:]) ** 2) / 2 == pytest.approx(
        min(losses), rel=1e-5
    )
    assert model.model_.n_trees == len(model.train_score_) == len(model.validation_score_)


def test_early_stopping_works_with_a_loss_function():
    X, y = numeric_table()
    custom, built_in = (
        Regressor(loss=loss, learning_rate=0.5).fit(X, y)
        for loss in (lambda y, raw: (raw - y, np.ones_like(y)), "squared_error")
    )
    assert custom.n_estimators_ < 100
    falls = (np.diff(model.validation_score_[:8]) for model in (custom, built_in))
    np.testing.assert_allclose(*falls, atol=1e-3)


def test_groups_stop_a_fit_that_only_memorises_them():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 20)
    X, y = rng.normal(size=(100, 5))[groups], rng.normal(size=100)[groups]
    y += 0.01 * rng.normal(size=len(y))  # So that no row is a copy of another.
    assert Regressor().fit(X, y).validation_score_[-1] < 0.01
    assert Regressor().fit(X, y, groups=groups.astype(str)).validation_score_[-1] > 0.1


@given(
    seed=st.integers(0, 1000),
    n_groups=st.sampled_from([None, 3, 40]),
    n_times=st.sampled_from([None, 3, 200]),
    groups_follow_time=st.booleans(),
)
def test_validation_rows_are_later_and_share_no_group(seed, n_groups, n_times, groups_follow_time):
    rng, rows = np.random.default_rng(seed), np.arange(400)
    groups, times = (count and rng.integers(0, count, 400) for count in (n_groups, n_times))
    if n_groups and n_times and groups_follow_time:
        groups, times = np.sort(groups), np.sort(times)
    kept, held = RowRelations(rows, None, groups, times).hold_out(0.2, seed)
    assert len(kept) > len(held) > 0
    assert not set(kept) & set(held)
    if n_times:
        assert times[kept].max() < times[held].min()
    if n_groups:
        assert not set(groups[kept]) & set(groups[held])


def test_every_class_keeps_a_training_row():
    classes = np.array([0] * 80 + [1] * 19 + [2])
    kept, held = RowRelations(np.arange(100), classes).hold_out(0.5, 0)
    assert np.bincount(classes[held], minlength=3).tolist() == [40, 10, 0]
    assert 99 in kept


def test_a_table_too_small_to_hold_rows_out_still_fits():
    model = Classifier().fit([[0.0], [1e-7]], ["a", "b"])
    assert model.predict([[0.0], [1e-7]]).tolist() == ["a", "b"]


def test_a_callback_stops_the_fit():
    model = Regressor(n_estimators=50, callbacks=lambda step: step.n_rounds == 4)
    assert model.fit(*numeric_table(200)).n_estimators_ == 4


def test_offset_is_added_to_the_raw_prediction_and_then_required():
    X, y = numeric_table()
    model = Regressor(n_estimators=10).fit(X, y + 5 * X[:, 4], offset=5 * X[:, 4])
    expected = Regressor(n_estimators=10).fit(X, y).predict(X) + 2
    np.testing.assert_allclose(model.predict(X, offset=np.full(len(y), 2)), expected, atol=1e-5)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)


def test_class_weight_is_a_weight_on_each_row():
    X, y = numeric_table(500)
    labels = np.where(y > 1, "rare", "usual")
    by_class = Classifier(n_estimators=5, class_weight={"rare": 3}).fit(X, labels)
    by_row = Classifier(n_estimators=5).fit(X, labels, np.where(y > 1, 3, 1))
    assert np.array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    balanced = Classifier(n_estimators=1, class_weight="balanced").fit(X, labels)
    assert balanced.model_.base[0] == pytest.approx(0, abs=1e-9)


def test_progress_bar_goes_to_stderr_and_only_when_wanted(capsys):
    X, y = numeric_table(200)
    Regressor(n_estimators=3).fit(X, y)
    assert "Fitting" not in "".join(capsys.readouterr())
    Regressor(n_estimators=3, verbose=1).fit(X, y)
    out, err = capsys.readouterr()
    assert (out, "3/3" in err) == ("", True)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"learning_rate": 0}, "'learning_rate' parameter"),
        ({"max_depth": 2.5}, "'max_depth' parameter"),
        ({"subsample": float("nan")}, "'subsample' parameter"),
        ({"loss": "hinge"}, "'squared_error'"),
        ({"device": "tpu"}, "'cpu'"),
        ({"monotonic_cst": {"city": 1}}, "'city' holds categories"),
        ({"monotonic_cst": [1]}, "1 entries, but X has 6"),
        ({"categorical_features": ["town"]}, "names column 'town'"),
        ({"interaction_cst": [0, 1]}, "lists of columns"),
        ({"loss": lambda y, raw: (raw * np.nan, raw)}, "NaN or infinite"),
        ({"loss": lambda y, raw: (raw[:3], raw)}, "gradient of shape"),
        ({"learning_rate": 1e6, "n_estimators": 50}, "diverged"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit(*mixed_table(200))


def test_an_unknown_parameter_is_an_error():
    with pytest.raises(TypeError, match="num_leaves"):
        Regressor(num_leaves=3)


def many_rare_categories(effect, n_rows=16_000):
    """Five rows of a category in each half."""
    rng = np.random.default_rng(0)
    category, x = rng.integers(0, n_rows // 10, n_rows), rng.normal(size=n_rows)
    signal = x / 2 + effect * rng.normal(size=n_rows // 10)[category]
    return np.column_stack([category, x]), signal, rng, slice(n_rows // 2), slice(n_rows // 2, None)


def test_many_rare_categories_of_pure_noise_cost_a_plain_booster_little():
    X, signal, rng, fitted, held = many_rare_categories(effect=0)
    y = signal - 2.5 > rng.logistic(size=len(X))
    losses = []
    for table, categories in (X, [0]), (X[:, 1:], None):
        model = hb.GradientBoostingClassifier(
            n_estimators=100, max_depth=3, categorical_features=categories
        ).fit(table[fitted], y[fitted])
        losses.append(
            -np.log(model.predict_proba(table[held])[np.arange(8000), y[held] * 1]).mean()
        )
    assert losses[0] < 1.02 * losses[1]


def test_many_rare_categories_with_a_strong_effect_are_learned():
    X, y, _, fitted, held = many_rare_categories(effect=1)
    model = hb.GradientBoostingRegressor(n_estimators=100, categorical_features=[0])
    assert model.fit(X[fitted], y[fitted]).score(X[held], y[held]) > 0.9


def test_a_default_booster_goes_on_until_huge_targets_too_many_to_cap_have_worn_off():
    X = np.random.default_rng(0).integers(0, 4, (3000, 12)).astype(float)
    X[:, 0], y = np.arange(3000) < 15, X[:, 1].copy()
    y[:15] = 1e12
    model = hb.GradientBoostingRegressor().fit(X, y)
    np.testing.assert_allclose(model.predict(X)[15:], y[15:], atol=0.4)


@pytest.mark.parametrize("n_rows", [40, 3000])
def test_one_huge_target_leaves_a_default_boosters_other_rows_alone(n_rows):
    X = np.random.default_rng(0).integers(0, 4, (n_rows, 12)).astype(float)
    X[:, 0], y = np.arange(n_rows) < 3, X[:, 1].copy()
    y[0] = 1e12
    model = hb.GradientBoostingRegressor().fit(X, y)
    np.testing.assert_allclose(model.predict(X)[3:], y[3:], atol=0.4)


@pytest.mark.parametrize("others", [{}, {"symmetric_trees": True}, {"max_features": 1}])
def test_each_tree_draws_its_features(others):
    X = np.random.default_rng(0).normal(size=(500, 10))
    model = hb.GradientBoostingRegressor(n_estimators=60, max_features_per_tree=0.3, **others)
    trees = model.fit(X, X.sum(axis=1)).model_.members()
    used = [set(tree.nodes["feature"].tolist()) - {-1} for tree in trees]
    assert max(map(len, used)) == 3
    assert len(set(map(frozenset, used))) > 35
    assert set.union(*used) == set(range(10))


def test_a_trees_features_are_the_same_in_every_group_that_may_interact():
    X = np.random.default_rng(0).normal(size=(500, 6))
    model = hb.GradientBoostingRegressor(
        n_estimators=30, max_features_per_tree=2, interaction_cst=[[0, 1, 2], [2, 3, 4, 5]]
    )
    trees = model.fit(X, X.sum(axis=1)).model_.members()
    assert max(len(set(tree.nodes["feature"].tolist()) - {-1}) for tree in trees) == 2
