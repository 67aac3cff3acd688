"""Metrics equal scikit-learn's, and decide when a fit stops."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import hornbeam as hb
from hornbeam.learners.metrics.counts import ThresholdCounter
from hornbeam.learners.validation.stopping import EarlyStopping, Standing, StoppingRule

OF_CLASSES = ["auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "log_loss"]
OF_NUMBERS = {
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "mape": sk.mean_absolute_percentage_error,
    "r2": sk.r2_score,
}


def table(n_classes=0, n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n_rows, 4)).astype(float)  # Many rows tie.
    y = X[:, 0] + np.sin(X[:, 1]) * X[:, 2] / 2 + rng.normal(size=n_rows) + 9
    cuts = np.quantile(y, [0.85] if n_classes == 2 else np.arange(1, n_classes) / max(n_classes, 1))
    return X, np.digitize(y, cuts) if n_classes else y, rng.exponential(size=n_rows)


def expected_of_classes(y, probabilities, weights):
    is_binary, labels = probabilities.shape[1] == 2, probabilities.argmax(axis=1)
    scores = probabilities[:, 1] if is_binary else probabilities
    values = [
        sk.roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr"),
        sk.average_precision_score(y, scores, sample_weight=weights),
        sk.accuracy_score(y, labels, sample_weight=weights),
        sk.balanced_accuracy_score(y, labels, sample_weight=weights),
        sk.f1_score(y, labels, sample_weight=weights, average="binary" if is_binary else "macro"),
        sk.log_loss(y, probabilities, sample_weight=weights),
    ]
    return dict(zip(OF_CLASSES, values, strict=True))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.floats(1e-3, 1e3)), max_size=30))
def test_counts_give_scikit_learns_areas(rows):
    y, scores, weights = map(np.array, zip(*rows, (True, 2, 1.0), (False, 2, 1.0), strict=True))
    for each in None, weights:
        counts = ThresholdCounter(y, each)(scores)
        assert counts.auc() == pytest.approx(sk.roc_auc_score(y, scores, sample_weight=each))
        expected = sk.average_precision_score(y, scores, sample_weight=each)
        assert counts.average_precision() == pytest.approx(expected)


@pytest.mark.parametrize(
    "change",
    [np.negative, np.round, np.zeros_like, lambda x: np.exp(120 * x), lambda x: x * 1e-320],
)
def test_scores_of_any_spread_are_counted_in_order(change):
    rng = np.random.default_rng(0)
    scores, y = change(rng.normal(size=70_000)), rng.random(70_000) < 0.3
    counts, (distinct, places) = (
        ThresholdCounter(y)(scores),
        np.unique(-scores, return_inverse=True),
    )
    assert np.array_equal(counts.scores, -distinct)
    assert np.array_equal(counts.true_positives, np.bincount(places, y).cumsum())
    assert np.array_equal(counts.false_positives, np.bincount(places, ~y).cumsum())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_metrics_of_classes_equal_scikit_learns(n_classes, is_weighted, class_weight):
    (X, y, _), (X_val, y_val, weights) = table(n_classes), table(n_classes, 500, 1)
    weights = weights * (weights > 0.1) if is_weighted else None
    model = hb.GradientBoostingClassifier(
        n_estimators=6, learning_rate=0.5, eval_metric=OF_CLASSES, class_weight=class_weight
    ).fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    for n_rounds in 1, 6:
        found = {name: values[n_rounds - 1] for name, values in model.evals_result_.items()}
        probabilities = model.predict_proba(X_val, n_rounds=n_rounds)
        assert found == pytest.approx(expected_of_classes(y_val, probabilities, weights), rel=1e-9)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "two targets"])
def test_metrics_of_numbers_equal_scikit_learns(loss):
    (X, y, _), (X_val, y_val, weights) = table(), table(0, 500, 1)
    offsets, predict_with = {"offset": X[:, 3] / 9, "offset_val": X_val[:, 3] / 9}, X_val[:, 3] / 9
    if loss == "two targets":
        y, y_val = np.column_stack([y, y**2]), np.column_stack([y_val, y_val**2])
        loss, offsets, predict_with = "squared_error", {}, None
    model = hb.GradientBoostingRegressor(n_estimators=5, loss=loss, eval_metric=[*OF_NUMBERS])
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights, **offsets)
    predicted = model.predict(X_val, offset=predict_with)
    for name, function in OF_NUMBERS.items():
        expected = function(y_val, predicted, sample_weight=weights)
        assert model.evals_result_[name][-1] == pytest.approx(expected, rel=1e-9)


def test_a_rankers_metric_is_its_score():
    X, y, _ = table(3, 600)
    queries = np.arange(600) % 40
    model = hb.GradientBoostingRanker(n_estimators=4, eval_metric="ndcg")
    model.fit(X, y, groups=queries, X_val=X, y_val=y, groups_val=queries)
    assert model.evals_result_["ndcg"][-1] == pytest.approx(model.score(X, y, groups=queries))


@pytest.mark.parametrize("metric", ["auc", "average_precision", "log_loss"])
def test_the_first_metric_stops_the_fit_and_callbacks_see_it(metric):
    (X, y, _), (X_val, y_val, _), seen = table(2), table(2, 500, 1), []
    model = hb.GradientBoostingClassifier(
        n_estimators=300,
        n_iter_no_change=7,
        tol=0,
        eval_metric=[metric, "f1"],
        callbacks=seen.append,
    ).fit(X, y, X_val=X_val, y_val=y_val)
    values = np.array([step.metrics[metric] for step in seen])
    best = (values.argmin() if metric == "log_loss" else values.argmax()) + 1
    assert (model.n_estimators_, len(seen), model.stopped_early_) == (best, best + 7, True)
    assert np.array_equal(model.evals_result_[metric], values[:best])
    n_rounds, _, loss = pickle.loads(pickle.dumps(seen[0]))
    assert (n_rounds, loss) == (1, model.validation_score_[0])


def test_the_loss_carries_a_fit_over_rounds_that_leave_the_metric_unchanged():
    stopping = EarlyStopping(StoppingRule(patience=2, tolerance=1e-4), Standing(1.0, 1.0))
    for loss in 0.9, 0.8, 0.7, 0.75:
        stopping.add(Standing(1.0, loss))
    assert (stopping.best_n_rounds, stopping.horizon) == (3, 5)
    X, y, _ = table(2)
    slow = hb.GradientBoostingClassifier(
        n_estimators=200, learning_rate=0.02, n_iter_no_change=5, eval_metric="f1"
    )
    assert sk.f1_score(y, slow.fit(X, y).predict(X)) > 0.3
    separable = hb.GradientBoostingClassifier(eval_metric="auc").fit(X, X[:, 0] > 4)
    assert separable.score(X, X[:, 0] > 4) == 1


def test_by_default_a_lucky_early_auc_does_not_leave_the_probabilities_flat():
    X, y, _ = table(2)
    X_val = np.array([[0, 0, 0, 0]] * 9 + [[5, 2, 5, 0]], float).repeat(5, axis=0)
    standings = [Standing(0.5, 1), Standing(0.1, 0.9), *(Standing(0.2, 1 / n) for n in range(2, 9))]
    assert StoppingRule(5, 0).best_n_rounds(standings) == 1
    assert StoppingRule(5, 0, least_fraction=0.5).best_n_rounds(standings) == 8
    model = hb.GradientBoostingClassifier(eval_metric="auc")
    assert model.fit(X, y, X_val=X_val, y_val=X_val[:, 0] // 5).predict_proba(X)[:, 1].std() > 0.15


def test_a_function_gets_predictions_and_weights_and_is_minimised():
    (X, y, _), (X_val, y_val, weights) = table(2), table(2, 500, 1)
    functions = [sk.brier_score_loss, lambda y, p: p.max(), lambda y, p: p.min()]
    model = hb.GradientBoostingClassifier(eval_metric=functions)
    model.fit(
        X,
        np.array(["a", "b"])[y],
        X_val=X_val,
        y_val=np.array(["a", "b"])[y_val],
        sample_weight_val=weights,
    )
    assert list(model.evals_result_) == ["brier_score_loss", "custom", "custom_2"]
    expected = sk.brier_score_loss(y_val, model.predict_proba(X_val)[:, 1], sample_weight=weights)
    assert model.evals_result_["brier_score_loss"].min() == pytest.approx(expected)


@pytest.mark.parametrize("kind", [hb.GradientBoostingRegressor, hb.AutoRegressor])
def test_a_metric_that_favours_a_constant_gives_a_model_of_few_rounds(kind, tmp_path):
    X, y, _ = table(0, 600)
    with pytest.warns(UserWarning, match="Lower must be better"):
        model = kind(eval_metric=[lambda y, predicted: predicted.std(), "r2"]).fit(X, y)
    assert model.predict(X).std() < y.std() / 4
    model.save(tmp_path / "model.hb")
    again = hb.load(tmp_path / "model.hb")
    assert np.array_equal(again.evals_result_["r2"], model.evals_result_["r2"])


def test_a_rare_first_label_of_text_is_the_positive_class():
    X, y, _ = table(2)
    labels = np.array(["legitimate", "fraud"])[y]
    model = hb.GradientBoostingClassifier(n_estimators=20, eval_metric=["average_precision", "f1"])
    model.fit(X, labels, X_val=X, y_val=labels)
    precision = sk.average_precision_score(y, model.predict_proba(X)[:, 0])
    assert model.positive_class_ == "fraud"
    assert model.evals_result_["average_precision"][-1] == pytest.approx(precision)
    f1 = sk.f1_score(labels, model.predict(X), pos_label="fraud")
    assert model.evals_result_["f1"][-1] == pytest.approx(f1)


def test_folds_without_a_rare_class_are_left_out_of_its_auc():
    X, y, _ = table(2, 300)
    y[np.flatnonzero(y)[3:]] = 0
    for kind in hb.GradientBoostingClassifier, hb.AutoClassifier:
        assert np.isfinite(kind(eval_metric="auc").fit(X, y).evals_result_["auc"]).all()


def test_a_checkpoint_restores_the_metrics(tmp_path):
    (X, y, _), path = table(2, 600), tmp_path / "checkpoint"
    make = partial(hb.GradientBoostingClassifier, eval_metric=["auc", "f1"], n_iter_no_change=5)

    def interrupt(step):
        if step.n_rounds == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        make(n_estimators=50, callbacks=interrupt).fit(X, y, checkpoint=path)
    resumed = make(n_estimators=50).fit(X, y, checkpoint=path)
    np.testing.assert_equal(resumed.evals_result_, make(n_estimators=50).fit(X, y).evals_result_)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"eval_metric": "auc"}, "'rmse', 'mae'"),
        ({"eval_metric": []}, "a list of these"),
        ({"eval_metric": partial(sk.r2_score, force_finite=False)}, "r2_score is a score"),
        ({"eval_metric": lambda y, p: ("name", 1.0, True)}, "one finite number"),
        ({"eval_metric": "mae", "loss": "quantile", "alpha": [0.1, 0.9]}, "several quantiles"),
    ],
)
def test_an_unsuitable_metric_is_refused(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        hb.GradientBoostingRegressor(**parameters).fit(*table(0, 200)[:2])


def test_mape_cannot_decide_where_a_target_is_zero():
    X, y, _ = table(0, 200)
    with pytest.raises(ValueError, match="divides by the target"):
        hb.GradientBoostingRegressor(eval_metric="mape").fit(X, y * (y > 10))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("kind", [hb.GradientBoostingRegressor, hb.AutoRegressor])
def test_a_correlation_may_have_no_value_before_the_first_tree(kind):
    X, y, _ = table(0, 300)
    model = kind(eval_metric=lambda y, p: -np.corrcoef(y, p - p[0])[0, 1]).fit(X, y)
    assert model.score(X, y) > 0.7


def test_a_checkpoint_of_another_function_is_refused(tmp_path):
    X, y, _ = table(0, 300)
    model = hb.GradientBoostingRegressor(n_estimators=9, n_iter_no_change=5)
    model.set_params(
        eval_metric=lambda y, p: abs(y - p).mean(),
        callbacks=lambda step: 1 / (step.n_rounds - 3) > 9,
    )
    with pytest.raises(ZeroDivisionError):
        model.fit(X, y, checkpoint=tmp_path / "checkpoint")
    model.set_params(eval_metric=lambda y, p: abs(y - p).max(), callbacks=None)
    with pytest.raises(ValueError, match="checkpoint"):
        model.fit(X, y, checkpoint=tmp_path / "checkpoint")


def test_a_named_offset_is_read_from_the_validation_set_too():
    X, y, _ = table(0, 300)
    rows = pd.DataFrame(X, columns=list("abcd"))
    model = hb.GradientBoostingRegressor(n_estimators=3, eval_metric="mae")
    model.fit(rows, y, offset="a", X_val=rows, y_val=y)
    assert model.evals_result_["mae"][-1] == pytest.approx(abs(model.predict(rows) - y).mean())


def test_auc_is_refused_for_a_validation_set_of_one_class():
    X, y, _ = table(2, 300)
    with pytest.raises(ValueError, match="needs rows of two classes"):
        hb.GradientBoostingClassifier(eval_metric="auc").fit(X, y, X_val=X[y == 0], y_val=y[y == 0])
