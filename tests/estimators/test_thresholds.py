"""Decision thresholds, against a search of every one."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier

import hornbeam as hb
from hornbeam.learners.metrics.thresholds import RocCorners, read_costs

COSTS = {"false_positive": 1, "false_negative": 9}
SCORES = {
    "f1": sk.f1_score,
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
}


def rare(n_rows, seed=0, shift=4.0):
    """With each row's true probability."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    probabilities = 1 / (1 + np.exp(shift - 1.5 * X[:, 0] - X[:, 1]))
    return X, (rng.random(n_rows) < probabilities).astype(int), probabilities


def cost(y, flagged, weights=1):
    return np.sum(weights * (flagged * (1 - y) + 9 * (1 - flagged) * y))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5), st.integers(1, 9)), max_size=25))
def test_the_corners_hold_the_best_threshold(rows):
    y, fifths, weights = map(np.array, zip(*rows, (0, 2, 1), (1, 3, 1), strict=True))
    probabilities = fifths / 5
    corners = RocCorners.of(y, probabilities, weights.astype(float))
    every = [(probabilities >= threshold) * 1 for threshold in np.arange(11) / 10]
    for name, score in SCORES.items():
        chosen = probabilities >= corners.best(name, None, 1)
        best = max(score(y, flagged, sample_weight=weights) for flagged in every)
        assert score(y, chosen, sample_weight=weights) == pytest.approx(best)
    chosen = probabilities >= corners.best("f1", read_costs(COSTS), 1)
    assert cost(y, chosen, weights) == min(cost(y, flagged, weights) for flagged in every)


@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingClassifier(),
        hb.GradientBoostingClassifier(class_weight="balanced"),
        hb.GradientBoostingClassifier(
            n_estimators=200, n_iter_no_change=5, validation_fraction=0.3
        ),
        hb.AutoClassifier(class_weight={1: 5}),
        hb.RandomForestClassifier(n_estimators=60, min_samples_leaf=10),
    ],
    ids=repr,
)
def test_without_rows_the_held_out_ones_give_nearly_the_least_cost(model, tmp_path):
    (X, y, _), (X_new, y_new, truth) = rare(4000), rare(30_000, 1)
    model.fit(X, y).save(tmp_path / "model.hb")
    assert model.threshold_ is None
    model.tune_threshold(costs=COSTS)
    assert cost(y_new, model.predict(X_new)) < 1.17 * cost(y_new, truth > 0.1)
    assert (
        hb.load(tmp_path / "model.hb").tune_threshold(costs=(1, 9)).threshold_ == model.threshold_
    )


def test_a_large_forest_keeps_the_rows_of_a_very_rare_class():
    X, y, _ = rare(40_000, shift=7)
    forest = hb.RandomForestClassifier(n_estimators=5).fit(X, y)
    assert forest.fitted_.calibration_source.y.sum() == y.sum() < 300


def test_predictions_the_file_and_a_warm_start_follow_the_threshold(tmp_path):
    X, y, _ = rare(500)
    labels = np.array(["no", "yes"])[y]
    model = hb.GradientBoostingClassifier(n_estimators=9, warm_start=True).fit(X, labels)
    probabilities, before = model.predict_proba(X), copy.copy(model)
    model.threshold_ = threshold = np.sort(probabilities[:, 1])[-40]
    expected = np.where(probabilities[:, 1] >= threshold, "yes", "no")
    model.save(tmp_path / "model.hb")
    for each in model, hb.load(tmp_path / "model.hb"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(each.predict(X), expected)
        assert np.array_equal([each.predict(row[None])[0] for row in X[:99]], expected[:99])
        assert np.array_equal(each.predict(X, n_rounds=9), list(each.staged_predict(X))[-1])
        assert np.array_equal(each.predict_proba(X), probabilities)
    assert before.threshold_ is None
    assert model.set_params(n_estimators=10).fit(X, labels).threshold_ == threshold
    assert model.set_params(warm_start=False).fit(X, labels).threshold_ is None


def test_costs_are_of_the_positive_class_whichever_comes_first():
    X, y, _ = rare(2000)
    rows = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(["ok", "fraud"])[y])
    model = hb.GradientBoostingClassifier(n_estimators=20).fit(rows, "label")
    model.tune_threshold(rows, "label", costs=[[0, 1], [9, 0]])
    fraud = model.predict_proba(rows)[:, 0]
    least = min(cost(y, fraud >= threshold) for threshold in fraud)
    assert cost(y, model.predict(rows) == "fraud") == least
    model.positive_class_ = "ok"
    assert (
        cost(y, model.tune_threshold(rows, "label", costs=(9, 1)).predict(rows) == "fraud") == least
    )


@pytest.mark.parametrize(
    ("labels", "fraction_of_first", "given", "expected"),
    [
        (["churn", "stay"], 0.3, None, "churn"),
        (["churn", "stay"], 0.5, None, "stay"),
        (["churn", "stay"], 0.5, "churn", "churn"),
        (["no", "yes"], 0.1, None, "yes"),
        ([0, 1], 0.1, None, 1),
    ],
)
def test_the_positive_class_goes_by_labels_and_rows(labels, fraction_of_first, given, expected):
    is_second = np.arange(100) >= 100 * fraction_of_first
    X, y, weights = np.arange(100)[:, None], np.array(labels)[is_second * 1], 9 - 8 * is_second
    model = hb.GradientBoostingClassifier(n_estimators=1, positive_class=given)
    assert model.fit(X, y, weights).positive_class_ == expected


def test_an_imported_model_learns_its_positive_class_from_the_rows():
    X, y, _ = rare(2000)
    labels = np.array(["ok", "fraud"])[y]
    model = hb.from_model(RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, labels))
    assert model.positive_class_ is None
    assert model.tune_threshold(X, labels, costs=COSTS).positive_class_ == "fraud"
    assert sk.recall_score(y, model.predict(X) == "fraud") > 0.5


def test_rows_that_a_warm_start_may_have_seen_are_not_used():
    X, y, _ = rare(500)
    model = hb.GradientBoostingClassifier(warm_start=True).fit(X, y).fit(X, y)
    with pytest.raises(ValueError, match="held out none"):
        model.tune_threshold()


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda model, X, y: model.tune_threshold(), "held out none"),
        (lambda model, X, y: model.tune_threshold(X), "both X and y"),
        (lambda model, X, y: model.tune_threshold(X, 0 * y), "rows of both classes"),
        (lambda model, X, y: model.tune_threshold(X, y, metric="auc"), "'f1'"),
        (lambda model, X, y: model.tune_threshold(X, y, costs={"fp": 1}), "'false_positive': 1"),
        (lambda model, X, y: model.tune_threshold(X, y, costs=(0, 1)), "must cost more"),
        (lambda model, X, y: setattr(model, "threshold_", 30), "from 0 to 1"),
        (lambda model, X, y: setattr(model, "positive_class_", 2), "the classes are 0"),
        (lambda model, X, y: model.fit(X, np.arange(300) % 3).tune_threshold(X, y), "has 3"),
    ],
)
def test_a_wrong_use_names_its_cause(use, cause):
    X, y, _ = rare(300)
    with pytest.raises(ValueError, match=cause):
        use(hb.GradientBoostingClassifier(n_estimators=2).fit(X, y), X, y)
