"""LambdaMART as an objective. Its loss is 1 less the mean NDCG of the queries."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hornbeam.core import portable
from hornbeam.core.interrupts import run_in_chunks
from hornbeam.jit import Array
from hornbeam.jit.team import ALONE, Team
from hornbeam.learners.objectives.lambdas import N_SCRATCHES, Queries, derive_queries
from hornbeam.learners.objectives.objective import Objective
from hornbeam.learners.outcomes import Outcomes
from hornbeam.trees.histogram.gradients import GIVEN, LANES

_FEWEST_PAIRED, _ROWS_PER_TASK = 30, 512


class LambdaRank(Objective):
    name, rule, link = "lambdarank", GIVEN, "identity"

    def __init__(self, team: Team, outcomes: Outcomes, n_outputs: int, k: int) -> None:
        super().__init__(team, outcomes, n_outputs)
        assert outcomes.queries is not None
        members = np.lexsort((-self.y, outcomes.queries))  # Each query in its best order.
        starts = np.flatnonzero(np.diff(outcomes.queries[members], prepend=-1))
        bounds = np.append(starts, len(members))
        sizes = np.diff(bounds)
        stride = (int(sizes.max()) // LANES + 2) * LANES
        discounts = (portable.log(2) / portable.log(np.arange(stride) + 2)).astype(np.float32)
        places = np.arange(len(members)) - np.repeat(starts, sizes)
        gains = portable.exp2(self.y[members]) - 1
        best = np.add.reduceat(gains * discounts[places] * (places < k), starts)
        self.has_relevant = best > 0
        """For each query, whether any of its rows is relevant."""
        weights = 1.0 if self.weights is None else self.weights[members[starts]]
        self.query_weights = self.has_relevant * weights
        first_queries = np.flatnonzero(np.diff(starts // _ROWS_PER_TASK, prepend=-1))
        self.queries = Queries(
            rows=self.rows,
            batches=np.append(first_queries, len(starts)),
            bounds=bounds,
            members=members,
            gains=gains / np.repeat(np.where(self.has_relevant, best, 1), sizes),
            scores=np.empty(len(members)),
            discounts=discounts,
            k=k,
            n_paired=max(_FEWEST_PAIRED, k),
            ndcg=np.empty(len(starts)),
            stride=stride,
            scratch=np.empty(team.size * N_SCRATCHES * stride, np.float32),
        )

    @classmethod
    def chance_gain(cls, loss: float, n_rows: float) -> float:
        """The loss is a mean over queries, and says nothing of a row's noise."""
        return 0.0

    def best_constant(self) -> Array:
        return np.zeros(1)

    def adopt_unit(self, training: Objective) -> None:
        self.skip_derivatives()

    def skip_derivatives(self) -> None:
        self.queries = replace(self.queries, n_paired=0)

    def derive(self) -> float:
        queries, weights = self.queries, self.query_weights
        self.rows.pairs[self.rows.n_rows :] = 0
        run_in_chunks(self.team, derive_queries, queries, len(queries.batches) - 1, _ROWS_PER_TASK)
        if queries.n_paired:
            super().derive()
        return float(((1 - queries.ndcg) * weights).sum() / (weights.sum() or 1))


def ndcg_by_query(y: Array, scores: Array, queries: Array, k: int) -> Array:
    """In the order of the queries' numbers, which start at 0. NaN where no row is relevant."""
    objective = LambdaRank(ALONE, Outcomes(np.asarray(y, np.float64), None, None, queries), 1, k)
    objective.raw[0] = scores
    objective.skip_derivatives()
    objective.derive()
    return np.where(objective.has_relevant, np.minimum(objective.queries.ndcg, 1), np.nan)
