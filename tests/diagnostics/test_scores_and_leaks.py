import numpy as np
import pytest
import scipy.sparse
from sklearn import metrics

import hornbeam as hb
from hornbeam.diagnostics.leaks import likely_ids, likely_leaks
from hornbeam.diagnostics.scores import score_predictions
from tests.helpers import mixed_table


def test_scores_of_amounts_equal_scikit_learns():
    rng = np.random.default_rng(0)
    y, weights = rng.gamma(1, size=200), rng.integers(0, 4, 200)
    predicted = y + rng.normal(size=200)
    scores = score_predictions(y, predicted, weights)
    for name, peer in (
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ):
        assert scores[name].value == pytest.approx(peer(y, predicted, sample_weight=weights))
    repeated = np.repeat(y, weights)
    assert scores["rmse"].baseline == pytest.approx(repeated.std())
    assert scores["mae"].baseline == pytest.approx(np.abs(repeated - np.median(repeated)).mean())
    assert scores.n_rows == np.count_nonzero(weights)


def test_scores_of_classes_equal_scikit_learns():
    X, amounts = mixed_table(400)
    y, weights = np.where(amounts > 3.5, "yes", "no"), np.arange(400) % 3 + 1
    model = hb.GradientBoostingClassifier(n_estimators=5).fit(X, y)
    probabilities = model.predict_proba(X)
    scores = score_predictions(y, probabilities, weights, classes=model.classes_)
    for name, peer, predicted in (
        ("log_loss", metrics.log_loss, probabilities),
        ("accuracy", metrics.accuracy_score, model.predict(X)),
        ("balanced_accuracy", metrics.balanced_accuracy_score, model.predict(X)),
        ("auc", metrics.roc_auc_score, probabilities[:, 1]),
    ):
        assert scores[name].value == pytest.approx(peer(y, predicted, sample_weight=weights))
    assert scores["accuracy"].baseline == pytest.approx(np.average(y == "no", weights=weights))
    assert scores.to_frame("pandas").columns.tolist() == ["metric", "model", "baseline"]


def test_an_unseen_label_is_an_error_of_the_model_and_an_unpredicted_row_is_left_out():
    probabilities = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [np.nan, np.nan]])
    scores = score_predictions(["1", "2", "3", "1"], probabilities, classes=np.array([1, 2]))
    assert (scores.n_rows, scores.n_unknown, scores["accuracy"].value) == (3, 1, 2 / 3)
    with pytest.raises(ValueError, match="No label in y is among the model's classes"):
        score_predictions(list("abab"), probabilities, classes=np.array([1, 2]))


def columns_of(findings):
    return [finding.column for finding in findings]


def test_a_column_made_from_an_amount_is_a_leak():
    X, y = mixed_table(2000)
    assert likely_leaks(X, y) == []
    assert columns_of(likely_leaks(X.assign(bill=np.exp(3 * y)), y)) == ["bill"]


def test_a_rare_class_given_away_by_text_gaps_or_a_threshold_is_a_leak():
    X, amounts = mixed_table(2000)
    y = amounts > np.quantile(amounts, 0.99)
    X = X.assign(
        amount=amounts,
        reason=np.where(y, "fraud", X["city"]),
        paid=np.where(y, np.nan, X["count"]),
    )
    assert columns_of(likely_leaks(X, y)) == ["amount", "reason", "paid"]


def test_a_file_sorted_by_its_target_leaks_only_through_its_row_numbers():
    X = {"name": [f"n{row:03}" for row in range(200)], "one": [1] * 200, "row": range(200)}
    assert columns_of(likely_leaks(X, np.arange(200) // 100)) == ["row"]


def test_too_few_rows_or_one_class_show_no_leak():
    assert likely_leaks({"x": [1, 2, 3, 4]}, [0, 0, 1, 1]) == []
    assert likely_leaks({"x": range(50)}, [1] * 50) == []


def test_a_sparse_table_is_searched_too():
    matrix = scipy.sparse.random(300, 4, 0.5, "csr", None, np.random.default_rng(0))
    assert columns_of(likely_leaks(matrix, matrix.toarray()[:, 2] > 0)) == ["x[2]"]


@pytest.mark.parametrize("n_rows", [100, 30_000])
def test_identifiers_are_told_from_measurements(n_rows):
    rng = np.random.default_rng(0)
    X, _ = mixed_table(n_rows)
    X = X.drop(columns="shop").assign(
        number=rng.permutation(n_rows) + 1000,
        email=[f"{row}@example.org" for row in range(n_rows)],
        orderId=rng.integers(0, 10**9, n_rows),
        paid=rng.integers(0, 10**9, n_rows),
        shop_id=rng.integers(0, 9, n_rows),
    )
    assert columns_of(likely_ids(X)) == ["number", "email", "orderId"]
