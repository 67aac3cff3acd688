from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import ndcg_score

from hornbeam.data.targets import read_groups
from hornbeam.estimators.ranker import GradientBoostingRanker as Ranker
from hornbeam.jit.team import ALONE
from hornbeam.learners.objectives.objective import Loss, Outcomes
from hornbeam.learners.objectives.ranking import LambdaRank, ndcg_by_query
from tests.helpers import numeric_table


def searches(n_rows=3000, seed=0):
    X, signal = numeric_table(n_rows, seed=seed)
    queries = np.random.default_rng(seed).integers(0, n_rows // 15, n_rows)
    return X, np.searchsorted([0, 1, 2], signal), queries


def naive_lambdas(y, scores):
    """For one query whose scores all differ."""
    order, gains = np.argsort(-scores), 2.0**y - 1

    def dcg(ranked):
        return gains[ranked] @ (1 / np.log2(np.arange(len(ranked)) + 2))

    best, (gradients, hessians), pulls = dcg(np.argsort(-y)[:10]), np.zeros((2, len(y))), 0
    for first, second in combinations(range(len(y)), 2):
        high, low = sorted(order[[first, second]], key=lambda row: -y[row])
        if first < 30 and y[high] > y[low]:
            swapped = order.copy()
            swapped[[first, second]] = order[[second, first]]
            lead = scores[high] - scores[low]
            change = abs(dcg(swapped) - dcg(order)) / best / (abs(lead) + 0.01)
            gradients[[high, low]] += change * expit(-lead) * np.array([-1, 1])
            hessians[[high, low]] += change * expit(lead) * expit(-lead)
            pulls += 2 * change * expit(-lead)
    return np.column_stack([hessians, gradients]) * (np.log2(1 + pulls) / pulls if pulls else 1)


@given(seed=st.integers(0, 10**6), n_rows=st.integers(1, 90), n_queries=st.integers(1, 4))
def test_derivatives_are_those_of_swapping_each_pair(seed, n_rows, n_queries):
    rng = np.random.default_rng(seed)
    y, queries = rng.integers(0, 4, n_rows) * 1.0, rng.integers(0, n_queries, n_rows)
    objective = LambdaRank(ALONE, Outcomes(y, None, None, queries), 1, 10)
    objective.raw[0] = scores = rng.normal(size=n_rows)
    objective.derive()
    pairs = objective.rows.pairs.view(np.float32).reshape(-1, 2)[:n_rows]
    for rows in (queries == query for query in np.unique(queries)):
        np.testing.assert_allclose(pairs[rows], naive_lambdas(y[rows], scores[rows]), 2e-3, 1e-5)


@given(seed=st.integers(0, 10**6), k=st.integers(1, 40), n_scores=st.sampled_from([1, 4, 999]))
def test_ndcg_equals_scikit_learns_with_ties(seed, k, n_scores):
    rng = np.random.default_rng(seed)
    y, scores, queries = (rng.integers(0, high, 400) for high in (4, n_scores, 3))
    expected = [
        ndcg_score([2.0 ** y[queries == at] - 1], [scores[queries == at]], k=k) for at in range(3)
    ]
    np.testing.assert_allclose(ndcg_by_query(y, scores, queries, k), expected, 1e-6)


def test_the_order_of_the_rows_and_the_names_of_queries_do_not_matter():
    X, y, queries = searches()
    best_first = np.lexsort((-y, queries))
    names = np.array([f"query {number * 7919 % 1009}" for number in queries])
    shuffled = Ranker(n_estimators=10).fit(X, y, groups=names)
    ordered = Ranker(n_estimators=10).fit(X[best_first], y[best_first], groups=queries[best_first])
    np.testing.assert_allclose(shuffled.predict(X), ordered.predict(X), atol=1e-6)


def test_defaults_rank_new_queries_well():
    X, y, queries = searches()
    new, grades, groups = searches(seed=1)
    assert clone(Ranker()).fit(X, y, groups=queries).score(new, grades, groups=groups) > 0.9


def test_early_stopping_holds_out_whole_queries():
    X, _, queries = searches()
    y = np.random.default_rng(0).integers(0, 3, len(X))
    seen = []

    class Recording(LambdaRank):
        def __init__(self, team, outcomes, *others):
            seen.append(np.bincount(outcomes.queries, minlength=queries.max() + 1))
            super().__init__(team, outcomes, *others)

    class RecordingRanker(Ranker):
        def _loss(self, task):
            return Loss(Recording, 10)

    assert RecordingRanker().fit(X, y, groups=queries).stopped_early_
    assert min(map(np.count_nonzero, seen)) < len(np.unique(queries)) / 2
    whole = np.bincount(read_groups(queries, len(X)))
    assert all(np.all((sizes == 0) | (sizes == whole)) for sizes in seen)


def test_the_validation_score_is_one_less_the_ndcg_of_the_given_queries():
    (X, y, queries), (new, grades, groups) = searches(), searches(900, 1)
    weights = groups % 3
    model = Ranker(n_estimators=8, ndcg_at=3).fit(
        X, y, groups=queries, X_val=new, y_val=grades, groups_val=groups, sample_weight_val=weights
    )
    expected = 1 - model.score(new, grades, weights, groups=groups)
    assert model.validation_score_[-1] == pytest.approx(expected)


def test_one_long_query_fits():
    X, y, _ = searches(20_000)
    groups = np.zeros(len(y))
    assert Ranker(n_estimators=10).fit(X, y, groups=groups).score(X, y, groups=groups) > 0.9


def test_bad_queries_name_their_cause():
    X, y, queries = searches(300)
    for arguments, cause in [
        ({}, "needs groups="),
        ({"groups": np.bincount(queries)}, "from the queries' sizes"),
        ({"groups": np.arange(300)}, "no order to learn"),
        ({"groups": np.where(queries == 0, np.nan, queries)}, "groups is missing"),
        ({"groups": queries, "sample_weight": np.arange(300)}, "A weight counts a whole query"),
        ({"groups": queries, "X_val": X, "y_val": y}, "needs groups_val="),
    ]:
        with pytest.raises(ValueError, match=cause):
            Ranker().fit(X, y, **arguments)
