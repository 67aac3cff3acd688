import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import hornbeam as hb
from hornbeam.diagnostics.losses import score_judged

rng = np.random.default_rng(0)
X = rng.normal(size=(1600, 3))
IS_RARE = X[:, 0] + X[:, 1] / 2 + rng.normal(size=1600) > 2.3
WEIGHTS = np.arange(800) % 4 / 2
RARE_LABELS = pytest.mark.parametrize("rare", ["bad", "wrong"])


def fitted(rare, kind=hb.GradientBoostingClassifier, **parameters):
    y = np.where(IS_RARE, rare, "fine")
    return kind(**{"n_estimators": 12, "max_depth": 3} | parameters).fit(X[:800], y[:800]), y[800:]


@RARE_LABELS
def test_the_curve_and_the_average_precision_equal_scikit_learns(rare):
    model, y = fitted(rare)
    curve = hb.diagnostics.precision_recall(hb.diagnostics.judge(model, X[800:], y, WEIGHTS))
    scores = model.predict_proba(X[800:])[:, model.classes_.tolist().index(rare)]
    given = {"sample_weight": WEIGHTS, "pos_label": rare}
    precision, recall, _ = metrics.precision_recall_curve(y, scores, **given)
    assert curve.label == rare
    assert np.allclose([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])
    expected = metrics.average_precision_score(y, scores, **given)
    assert curve.average_precision == pytest.approx(expected)
    model.threshold_ = curve.to_frame()["threshold"][5]
    assert metrics.recall_score(y, model.predict(X[800:]), **given) == pytest.approx(recall[-7])


@RARE_LABELS
def test_each_row_of_the_table_is_what_the_model_does_at_that_threshold(rare):
    model, y = fitted(rare)
    judged = hb.diagnostics.judge(model, X[800:], y, WEIGHTS)
    table = hb.diagnostics.threshold_table(judged, costs=(1, 9)).to_frame("pandas")
    assert table["flagged"].is_monotonic_increasing
    assert table["threshold"][table["is_current"]].tolist() == [0.5]
    given = {"sample_weight": WEIGHTS, "pos_label": rare, "zero_division": np.nan}
    for row in table.itertuples():
        model.threshold_ = row.threshold
        predicted = model.predict(X[800:])
        cells = metrics.confusion_matrix(y == rare, predicted == rare, sample_weight=WEIGHTS)
        assert (row.false_positives, row.false_negatives) == (cells[0, 1], cells[1, 0])
        assert (row.flagged, row.cost) == (cells[:, 1].sum(), cells[0, 1] + 9 * cells[1, 0])
        scores = score_judged(hb.diagnostics.judge(model, X[800:], y, WEIGHTS))
        for name in "precision", "recall", "f1":
            expected = getattr(metrics, f"{name}_score")(y, predicted, **given)
            found = [getattr(row, name), scores[name].value]
            assert found == pytest.approx([expected] * 2, nan_ok=True)
    tuned = model.tune_threshold(X[800:], y, WEIGHTS, costs=(1, 9)).threshold_
    (lowest,) = hb.diagnostics.threshold_table(judged, [tuned], costs=(1, 9)).cost
    assert table["cost"][table["is_best"]].tolist() == [lowest] == [table["cost"].min()]


def test_a_tie_goes_to_the_first_class_until_a_threshold_is_set():
    model = hb.DecisionTreeClassifier().fit([[0], [0], [1]], [0, 1, 1])
    for threshold, count in (None, 1), (0.5, 3):
        model.threshold_ = threshold
        table = hb.diagnostics.threshold_table(
            hb.diagnostics.judge(model, [[0], [0], [1]], [0, 1, 1])
        )
        assert table.flagged[table.is_current].tolist() == [count]


def test_lift_counts_rows_of_equal_probability_in_part():
    rows, y = np.repeat([[0], [1]], [8, 2], axis=0), [1, 0, 0, 0, 0, 0, 0, 0, 1, 1]
    judged = hb.diagnostics.judge(hb.DecisionTreeClassifier().fit(rows, y), rows, y)
    found = hb.diagnostics.lift(judged, [0.1, 0.6, 1]).to_frame()
    assert np.allclose(found["recall"], [1 / 3, 2.5 / 3, 1])
    assert np.allclose(found["precision"], [1, 2.5 / 6, 0.3])
    assert np.allclose(found["lift"], found["precision"] / 0.3)
    assert hb.diagnostics.lift(judged, [0.8], positive_class=0).recall == pytest.approx([1])


def test_wrong_arguments_are_named():
    model, y = fitted("bad")
    judged = hb.diagnostics.judge(model, X[800:], y)
    for call, message in (
        (lambda: hb.diagnostics.lift(judged, [10]), "fractions must be numbers from 0 to 1"),
        (lambda: hb.diagnostics.lift(judged, [0]), "fractions must be above 0"),
        (lambda: hb.diagnostics.threshold_table(judged, ["a"]), "thresholds must be numbers"),
        (lambda: hb.diagnostics.lift(judged, positive_class=1), "must be one of 'bad'"),
        (lambda: hb.diagnostics.lift(judged.take(np.flatnonzero(y == "bad"))), "rows of both"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_predicted_classes_follow_the_threshold():
    model, y = fitted("wrong")
    model.threshold_ = 0.1
    is_flagged = model.predict(X[800:]) == "wrong"
    result = hb.diagnostics.confusion(hb.diagnostics.judge(model, X[800:], y))
    assert result.count[result.predicted == 1].sum() == is_flagged.sum() > 50
    errors = hb.diagnostics.learning_curve(model, X[800:], y).training
    assert errors[-1] == pytest.approx(1 - model.score(X[800:], y))
    ax = hb.plot.roc(model, X[800:], y, ax=Figure().add_subplot())
    rates = is_flagged[y == "fine"].mean(), is_flagged[y == "wrong"].mean()
    assert np.allclose(ax.lines[-1].get_xydata(), [rates])
    assert ax.get_legend().get_texts()[1].get_text() == "At 0.1"


def test_a_surface_and_a_tree_are_coloured_by_the_threshold():
    model = hb.DecisionTreeClassifier(max_depth=1).fit(X[:, :2], np.where(IS_RARE, "b", "a"))
    for threshold, label in (1.0, "a"), (0.0, "b"):
        model.threshold_ = threshold
        ax = hb.plot.decision_surface(model, X[:, :2], resolution=8, ax=Figure().add_subplot())
        red, _, blue = ax.images[0].get_array().reshape(-1, 3).T
        assert set(np.where(red > blue, "b", "a")) == {label}
        texts = [text.get_text() for text in hb.plot.tree(model, ax=Figure().add_subplot()).texts]
        assert sum(f"“{label}”" in text for text in texts) == 3


def worst_miss(y, prediction):
    return float(np.abs(y - prediction).max())


@RARE_LABELS
@pytest.mark.parametrize("metric", ["auc", "average_precision", "f1", "log_loss", worst_miss])
def test_a_learning_curve_is_of_the_deciding_metric(rare, metric):
    y = np.where(IS_RARE, rare, "fine")
    model = hb.GradientBoostingClassifier(
        n_estimators=6, learning_rate=0.5, eval_metric=[metric, "accuracy"], n_iter_no_change=None
    ).fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    curve = hb.diagnostics.learning_curve(model, X[:800], y[:800], X[800:], y[800:])
    assert curve.metric == next(iter(model.evals_result_))
    assert np.allclose(curve.validation, model.evals_result_[curve.metric])
    for given in {}, {"X_val": X[800:], "y_val": y[800:]}:
        assert hb.diagnostics.more_trees(model, **given).loss == pytest.approx(curve.validation[-1])


def test_any_ensemble_takes_a_named_metric_and_the_figure_marks_its_highest():
    forest, y = fitted("bad", hb.RandomForestClassifier)
    trained = np.where(IS_RARE[:800], "bad", "fine")
    curve = hb.diagnostics.learning_curve(forest, X[:800], trained, X[800:], y, metric="auc")
    expected = metrics.roc_auc_score(y, forest.predict_proba(X[800:])[:, 1])
    assert curve.validation[-1] == pytest.approx(expected)
    assert 0.5 < curve.out_of_bag[-1] < curve.training[-1]
    model = hb.GradientBoostingRegressor(n_estimators=8, eval_metric="r2").fit(X, X[:, 0])
    ax = hb.plot.learning_curve(model, X, X[:, 0], X, X[:, 0], ax=Figure().add_subplot())
    assert ax.get_ylabel() == "R²"
    assert np.allclose(ax.lines[-1].get_xydata(), [[8, model.score(X, X[:, 0])]])
