import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

import hornbeam as hb
from tests.helpers import assert_same_model, mixed_table, numeric_table, save_unchecked


def test_worked_example():
    X, y = np.arange(1, 11)[:, None], np.array([1, 1, -1, -1, 1, 1, 1, -1, -1, -1])
    stump = hb.DecisionTreeClassifier(criterion="misclassification", max_depth=1)
    model = hb.AdaBoostClassifier(stump, n_estimators=5).fit(X, y)
    stumps = [(tree.tree_.threshold[0], tree.predict([[0]])[0]) for tree in model.estimators_]
    assert stumps == [(7.5, 1), (2.5, 1), (4.5, -1), (7.5, 1), (2.5, 1)]
    np.testing.assert_allclose(
        model.estimator_errors_, [0.200, 0.188, 0.192, 0.190, 0.191], atol=5.1e-4
    )
    np.testing.assert_allclose(
        model.estimator_weights_, [0.693, 0.733, 0.718, 0.723, 0.721], atol=5e-4
    )
    assert list(model.staged_score(X, y)) == [0.8, 0.7, 1, 1, 1]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("member", [None, sklearn.tree.DecisionTreeClassifier(max_depth=1)])
def test_samme_is_scikit_learns(n_classes, member):
    X, y = numeric_table(600)
    X = X.astype(np.float32)
    y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    weights = np.random.default_rng(0).uniform(0, 2, 600)
    options = {"n_estimators": 25, "learning_rate": 0.7}
    ours = hb.AdaBoostClassifier(member, **options).fit(X, y, weights)
    theirs = sklearn.ensemble.AdaBoostClassifier(**options).fit(X, y, weights)
    np.testing.assert_allclose(
        ours.estimator_weights_, theirs.estimator_weights_ / (2 if n_classes == 2 else 1)
    )
    for method in ("predict", "predict_proba", "decision_function"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_after_reweighting_the_last_learner_is_at_chance():
    X, y, _ = hb.datasets.circle()
    model = hb.AdaBoostClassifier(n_estimators=12).fit(X, y)
    weights = list(model.staged_sample_weights(X, y))
    assert len(weights) == 13
    for number, tree in enumerate(model.estimators_):
        wrong = tree.predict(X) != y
        assert weights[number] @ wrong == pytest.approx(model.estimator_errors_[number])
        assert weights[number + 1] @ wrong == pytest.approx(0.5)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_is_a_weighted_median_as_accurate_as_scikit_learns(loss):
    (X, y), (new, truth) = numeric_table(), numeric_table(seed=1)
    ours, theirs = (
        library.AdaBoostRegressor(loss=loss, random_state=0).fit(X, y)
        for library in (hb, sklearn.ensemble)
    )
    assert ours.score(new, truth) == pytest.approx(theirs.score(new, truth), abs=0.04)
    answers = np.array([tree.predict(new) for tree in ours.estimators_])
    says = ours.estimator_weights_[: len(ours)]
    assert np.array_equal(
        ours.predict(new), np.quantile(answers, 0.5, axis=0, weights=says, method="inverted_cdf")
    )


@pytest.mark.parametrize("kind", [hb.AdaBoostClassifier, hb.AdaBoostRegressor])
def test_threads_and_saving_change_nothing(kind, tmp_path):
    X, y = mixed_table(6000)
    y = y > 3 if kind is hb.AdaBoostClassifier else y
    alone = kind(n_estimators=8, n_jobs=1).fit(X, y)
    kind(n_estimators=8, n_jobs=3).fit(X, y).save(tmp_path / "m.hb")
    loaded = hb.load(tmp_path / "m.hb")
    assert_same_model(alone, loaded)
    assert np.array_equal(list(loaded.staged_predict(X))[-1], alone.predict(X))


@pytest.mark.parametrize("rate", [3, 1000])
def test_an_extreme_learning_rate_keeps_everything_finite(rate):
    X, y = numeric_table(300)
    model = hb.AdaBoostClassifier(n_estimators=200, learning_rate=rate).fit(
        X, np.searchsorted([-1, 1], y)
    )
    assert np.isfinite(model.estimator_weights_).all()
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_perfect_learner_ends_the_fit():
    model = hb.AdaBoostClassifier().fit([[0], [1]], ["a", "b"])
    assert (len(model), model.predict([[0], [1]]).tolist()) == (1, ["a", "b"])
    assert np.isfinite(model.predict_proba([[0]])).all()


def test_no_learner_better_than_chance_is_an_error():
    with pytest.raises(ValueError, match="no better than chance"):
        hb.AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_other_libraries_estimators_are_boosted_if_they_can_be():
    X, y = numeric_table(300)
    assert hb.AdaBoostRegressor(LinearRegression()).fit(X, y).score(X, y) > 0.25
    with pytest.raises(ValueError, match="KNeighborsClassifier does not take sample_weight"):
        hb.AdaBoostClassifier(KNeighborsClassifier()).fit(X, y > 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_perfect_learner_decides_whatever_came_before(seed):
    X, y = hb.datasets.circle(random_state=seed)[:2]
    model = hb.AdaBoostClassifier(hb.DecisionTreeClassifier(max_depth=5)).fit(X, y)
    assert len(model) > 1
    assert model.estimator_errors_[len(model) - 1] == 0
    assert model.score(X, y) == 1
    new = np.random.default_rng(0).uniform(X.min(), X.max(), (2000, 2))
    assert np.array_equal(model.predict(new), model[-1].predict(new))


@pytest.mark.parametrize("name", ["_weights", "estimator_errors_"])
@pytest.mark.parametrize("value", [None, [1.0] * 3, np.ones(2), np.ones((3, 1)), np.ones(3, int)])
def test_a_file_with_damaged_weights_is_refused(tmp_path, name, value):
    model = hb.AdaBoostRegressor(n_estimators=3).fit(*numeric_table(100))
    setattr(model, name, value)
    save_unchecked(model, tmp_path / "model.hb")
    with pytest.raises(ValueError, match="weights or errors do not suit its trees"):
        hb.load(tmp_path / "model.hb")
