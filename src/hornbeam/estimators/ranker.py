"""LambdaMART: boosted scores that put each query's best rows first."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import with_parameters
from hornbeam.estimators.boosting import Boosting, Given
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.objectives.ranking import LambdaRank
from hornbeam.learners.tasks import Ranking


@with_parameters
class GradientBoostingRanker(Boosting, BaseEstimator):
    """Boosted trees that order the rows of each query, to raise NDCG at `ndcg_at` places.

    `y` grades each row's relevance from 0 up. By default it chooses its trees and rounds on
    held-out queries. An integer `n_estimators` fits exactly that many rounds on all rows.
    """

    ndcg_at: int = 10

    _task = Ranking
    _choices: ClassVar = Boosting._choices | {"ndcg_at": (p.whole(1),)}
    __metadata_request__score: ClassVar = {"groups": True}

    def _loss(self, task: Any) -> Loss:
        return Loss(LambdaRank, int(self.ndcg_at))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        time: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """`groups` has each row's query, in any order. A query's rows have one weight, or 0."""
        validation = Given(X_val, y_val, sample_weight_val, offset_val, groups_val)
        return self._fit(Given(X, y, sample_weight, offset, groups), validation, time, checkpoint)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> float:
        """The mean NDCG at `ndcg_at` places, over the queries that have a relevant row."""
        scores = self.predict(X, offset=offset)
        return Ranking().score(y, scores, sample_weight, groups, int(self.ndcg_at))

    def _check_restored(self) -> None:
        p.check_parameters(self, {"ndcg_at": self._choices["ndcg_at"]})
