"""Ranking: a grade of relevance for each row, which orders the rows of its query."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hornbeam.core.model import Model
from hornbeam.data import targets
from hornbeam.data.errors import refuse_rows
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks.task import Task, read_numeric_target

MAX_GRADE = 31


@dataclass(frozen=True, eq=False)
class Ranking(Task):
    metric, predicts_response = "ndcg", True

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        outcomes = _read_grades(y, n_rows, weights, groups, suffix)
        used = outcomes if weights is None else outcomes.take(np.flatnonzero(weights))
        if not suffix and not _differs_within(used.queries, used.y).any():
            raise ValueError(
                "No query has two rows of different relevance, so there is no order to learn. "
                "groups must hold each row's query id, and y its grade."
            )
        return self, outcomes

    def score(
        self, y: Any, predictions: Array, sample_weight: Any, groups: Any = None, k: int = 10
    ) -> float:
        """The mean NDCG at `k` places, over the queries that have a relevant row."""
        from hornbeam.learners.objectives.ranking import ndcg_by_query  # Predicting needs none.

        weights = targets.read_weights(sample_weight, n_rows := len(predictions))
        outcomes = _read_grades(y, n_rows, weights, groups, "")
        weights = np.ones(n_rows) if weights is None else weights
        used = outcomes.take(rows := np.flatnonzero(weights))
        if not used.y.any():
            raise ValueError("y is 0 in every row, so no order is better than another.")
        assert used.queries is not None
        ndcg = ndcg_by_query(used.y, predictions[rows], used.queries, k)
        weights = weights[rows][np.unique(used.queries, return_index=True)[1]]
        return float(np.average(np.nan_to_num(ndcg), weights=weights * ~np.isnan(ndcg)))

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        if model.link != "identity" or model.n_outputs != 1:
            raise ValueError("its trees are not a ranker's")
        return cls()


def _read_grades(y: Any, n_rows: int, weights: Array | None, groups: Any, suffix: str) -> Outcomes:
    grades = read_numeric_target(y, n_rows, weights, f"y{suffix}")
    require_grades(grades, weights, f"y{suffix}")
    return Outcomes(grades, weights, None, _number_queries(groups, n_rows, weights, suffix))


def require_grades(grades: Array, weights: Array | None, name: str) -> None:
    refuse_rows(
        ((grades < 0) | (grades > MAX_GRADE)) & (weights is None or weights > 0),
        name,
        f"is not from 0 to {MAX_GRADE}",
        "A row's gain is 2^y - 1, so give grades of relevance, such as 0 to 4.",
    )


def _differs_within(queries: Any, values: Array) -> Array:
    """For each row, whether its value is not that of its query's first row."""
    _, firsts, numbers = np.unique(queries, return_index=True, return_inverse=True)
    return np.asarray(values != values[firsts][numbers])


def _number_queries(groups: Any, n_rows: int, weights: Array | None, suffix: str) -> Array:
    name = f"groups{suffix}"
    if groups is None:
        raise ValueError(f"A ranker needs {name}=, with the id of each row's query.")
    if np.ndim(groups) == 1 and len(groups) < n_rows:
        raise ValueError(
            f"{name} has {len(groups):,} values for {n_rows:,} rows. Give each row's query id; "
            "from the queries' sizes, that is np.repeat(np.arange(len(sizes)), sizes)."
        )
    queries = targets.read_groups(groups, n_rows, name)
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
