"""LambdaMART: boosted scores that put each query's best rows first."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import offset_if_given, with_parameters
from hornbeam.estimators.boosting import Boosting, FitArguments
from hornbeam.estimators.losses import metric_choices
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.objectives.ranking import LambdaRank
from hornbeam.learners.tasks import Ranking


@with_parameters
class GradientBoostingRanker(Boosting, BaseEstimator):
    """Boosted trees that order the rows of each query (LambdaMART).

    `y` grades each row's relevance from 0 up. Early stopping holds out whole queries.

    Parameters
    ----------
    ndcg_at : int
        The number of places that [NDCG](losses.md#ranking) counts.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, grades, _ = hb.datasets.moons(200)
    >>> queries = [row % 20 for row in range(200)]
    >>> model = hb.GradientBoostingRanker().fit(X, grades, groups=queries)
    >>> model.score(X, grades, groups=queries) > 0.9
    True
    """

    ndcg_at: int = 10

    _task = Ranking
    _choices: ClassVar = Boosting._choices | {
        "ndcg_at": (p.whole(1),),
        "eval_metric": metric_choices(Ranking),
    }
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
        """Fit to rows in any order. All rows of a query have one weight, or 0 to leave one out."""
        validation = FitArguments(X_val, y_val, sample_weight_val, offset_val, groups_val)
        return self._fit(
            FitArguments(X, y, sample_weight, offset, groups), validation, time, checkpoint
        )

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> float:
        """The mean NDCG at `ndcg_at` places, over the queries that have a relevant row."""
        scores = self.predict(X, **offset_if_given(offset))
        return Ranking().score(y, scores, sample_weight, groups, int(self.ndcg_at))

    def _check_restored(self) -> None:
        super()._check_restored()
        p.check_parameters(self, {"ndcg_at": self._choices["ndcg_at"]})
