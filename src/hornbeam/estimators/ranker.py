"""LambdaMART: boosted scores that put each query's best rows first. See docs/losses.md."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam.data import targets
from hornbeam.data.errors import refuse_rows
from hornbeam.data.table import as_table
from hornbeam.estimators import parameters as p
from hornbeam.estimators.boosted import CHOICES, Boosting, Given
from hornbeam.jit import Array
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.objectives.ranking import MAX_GRADE, LambdaRank, ndcg_by_query


class GradientBoostingRanker(Boosting):
    """Boosted trees that order the rows of each query, to raise NDCG at `ndcg_at` places.

    `y` grades each row's relevance from 0 up. By default it chooses its trees and rounds on
    held-out queries. An integer `n_estimators` fits exactly that many rounds on all rows.
    """

    _choices = CHOICES | {"ndcg_at": (p.whole(1),)}
    loss, method, vector_leaves = "lambdarank", "newton", None
    __metadata_request__score: ClassVar = {"groups": True}
    ndcg_at: int

    def __init__(
        self,
        *,
        ndcg_at: int = 10,
        n_estimators: int | str = "auto",
        learning_rate: float | None = None,
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float = 1e-3,
        l2_regularization: float | None = None,
        l1_regularization: float = 0.0,
        min_split_gain: float = 0.0,
        subsample: float | None = None,
        max_features: float | str | None = "auto",
        max_bins: int | None = None,
        splitter: str | None = None,
        symmetric_trees: bool | None = None,
        category_statistics: bool | None = None,
        linear_columns: bool | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        validation_fraction: float | None = None,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        warm_start: bool = False,
        callbacks: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())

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
        return self._fit(
            Given(X, y, sample_weight, offset, groups),
            Given(X_val, y_val, sample_weight_val, offset_val, groups_val),
            time,
            checkpoint,
        )

    def _read_target(
        self, y: Any, n_rows: int, weights: Array | None, classes: Array | None, subject: str
    ) -> tuple[Array, Array | None, None]:
        counted = np.ones(n_rows, bool) if weights is None else weights > 0
        grades = targets.read_numbers(y, n_rows, subject, counted)
        refuse_rows(
            counted & ((grades < 0) | (grades > MAX_GRADE)),
            subject,
            f"is not from 0 to {MAX_GRADE}",
            "A row's gain is 2^y - 1, so give grades of relevance, such as 0 to 4.",
        )
        return grades, weights, None

    def _read_queries(self, groups: Any, y: Array, weights: Array | None, suffix: str) -> Array:
        queries = _number_queries(groups, len(y), weights, suffix)
        used = slice(None) if weights is None else weights > 0
        if not suffix and not _differs_within(queries[used], y[used]).any():
            raise ValueError(
                "No query has two rows of different relevance, so there is no order to learn. "
                "groups must hold each row's query id, and y its grade."
            )
        return queries

    def _objective(self, classes: Array | None) -> Callable[..., Objective]:
        return partial(LambdaRank, k=int(self.ndcg_at))

    def _check_restored(self) -> None:
        if self.model_.link != "identity" or self.model_.n_outputs != 1:
            raise ValueError("its trees are not a ranker's")
        p.check_parameters(self, {"ndcg_at": self._choices["ndcg_at"]})

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Scores. Within a query, show the highest first."""
        return self._raw(X, offset)[:, 0]

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The scores after each round."""
        return (raw[:, 0] for raw in self._staged_raw(X, offset))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × rounds."""
        return self._leaves_by_round(X)[:, :, 0]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> float:
        """The mean NDCG at `ndcg_at` places, over the queries that have a relevant row."""
        table = as_table(X)
        scores, weights = (
            self.predict(table, offset=offset),
            targets.read_weights(sample_weight, table.n_rows),
        )
        grades, _, _ = self._read_target(y, table.n_rows, weights, None, "y")
        queries = _number_queries(groups, table.n_rows, weights, "")
        weights = np.ones(table.n_rows) if weights is None else weights
        rows = np.flatnonzero(weights)
        if not grades[rows].any():
            raise ValueError("y is 0 in every row, so no order is better than another.")
        ndcg = ndcg_by_query(grades[rows], scores[rows], queries[rows], int(self.ndcg_at))
        weights = weights[rows][np.unique(queries[rows], return_index=True)[1]]
        return float(np.average(np.nan_to_num(ndcg), weights=weights * ~np.isnan(ndcg)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _differs_within(queries: Array, values: Array) -> Array:
    """For each row, whether its value is not that of its query's first row."""
    _, firsts, numbers = np.unique(queries, return_index=True, return_inverse=True)
    return np.asarray(values != values[firsts][numbers])


def _number_queries(groups: Any, n_rows: int, weights: Array | None, suffix: str) -> Array:
    subject = f"groups{suffix}"
    if groups is None:
        raise ValueError(f"A ranker needs {subject}=, with the id of each row's query.")
    if np.ndim(groups) == 1 and len(groups) < n_rows:
        raise ValueError(
            f"{subject} has {len(groups):,} values for {n_rows:,} rows. Give each row's query id; "
            "from the queries' sizes, that is np.repeat(np.arange(len(sizes)), sizes)."
        )
    queries = targets.read_groups(groups, n_rows, subject)
    if weights is not None:
        differs, used = np.zeros(n_rows, bool), weights > 0
        differs[used] = _differs_within(queries[used], weights[used])
        refuse_rows(
            differs,
            f"sample_weight{suffix}",
            "differs from that of the query's first row",
            "A weight counts a whole query: give all its rows the same, or 0 to leave one out.",
        )
    return queries
