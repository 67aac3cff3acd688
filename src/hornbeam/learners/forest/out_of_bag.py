"""Score and calibrate a bagged ensemble on the rows that its members left out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.data.copies import DistinctRows
from hornbeam.jit import Array
from hornbeam.learners.averaging import final_means, running_means
from hornbeam.learners.cart import CartExamples
from hornbeam.learners.forest.draws import Draws
from hornbeam.learners.validation.calibration import HeldOut
from hornbeam.learners.validation.conformal import MOST_ROWS, favour_rare_class, sample_rows

_CELLS_KEPT, _FEWEST_KEPT = 2**20, 2_048
"""Of a wide table, fewer rows are kept for calibration."""
_ENOUGH_ROWS, _ENOUGH_MEMBERS = 1_000, 16


class OutOfBag(NamedTuple):
    means: Array
    """Rows × outputs. NaN for a row that every member drew."""
    curve: Array
    """The score of the first member, of the first two, and so on."""
    score: float


def score_out_of_bag(
    members: Iterable[Array], draws: Draws, examples: CartExamples, task: Any, scorer: Any
) -> OutOfBag:
    """`members` are each member's outputs for this worker's rows. Every worker scores all rows."""
    rows, y = examples.of_all_workers(examples.rows), workers.joined(examples.y, 1)
    curve, means, weights = [], np.empty(0), workers.joined(examples.weights_or_ones)
    for means in running_means(draws.out_of_bag(map(workers.joined, members))):
        used = means if len(means) == len(rows) else means[rows]
        curve.append(task.held_out_score(y, used, weights * ~np.isnan(used[:, 0])))
    score = curve[-1]
    if callable(scorer):
        scored, link = ~np.isnan(means[rows, 0]), "shares" if examples.classes else "identity"
        score = scorer(task.as_given(y[:, scored]), task.predictions(means[rows][scored], link))
    return OutOfBag(means, np.array(curve), float(score))


class CalibrationRows(NamedTuple):
    """Some training rows, kept until the ensemble is first asked for intervals or sets."""

    X: Any
    rows: Array
    """Their positions in the training table."""
    y: Array
    weights: Array
    copies: Array | None

    @classmethod
    def sample(
        cls, examples: CartExamples, weights: Array | None, copies: DistinctRows | None, take: Any
    ) -> CalibrationRows:
        """`take` gives the table of some of this worker's rows."""
        table = examples.table
        width = table.matrix.nnz // table.n_rows + 1 if table.is_sparse else table.n_columns
        most = min(max(_CELLS_KEPT // width, _FEWEST_KEPT), MOST_ROWS)
        has_two_classes = examples.classes is not None and examples.width == 2
        favour = favour_rare_class(examples.y[0], weights) if has_two_classes else None
        chosen, weights = sample_rows(len(examples.rows), weights, most, favour)
        return cls(
            take(examples.rows[chosen]),
            examples.of_all_workers(examples.rows[chosen]),
            workers.joined(examples.y[0, chosen]),
            workers.joined(weights),
            None if copies is None else workers.joined(copies.numbers[chosen]),
        )

    def held_out(self, bag: Any, n_jobs: int | None) -> HeldOut:
        """The rows with the out-of-bag predictions of `bag`, a fitted model."""
        counts = (drawn[self.rows] for drawn in bag.draws.counts())
        members = bag.draws.out_of_bag(bag.member_outputs(self.X, n_jobs), counts)
        means, n_members = final_means(members)
        # A mean of a few members errs more than the whole ensemble, so prefer rows that many left
        # out. Those counts do not depend on the data, so choosing by them adds no bias.
        enough = min(np.sort(n_members)[-min(_ENOUGH_ROWS, len(n_members))], _ENOUGH_MEMBERS)
        means[n_members < enough] = np.nan
        return HeldOut(self.X, self.y, self.weights, means, self.copies)
