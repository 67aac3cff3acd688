"""Judge a bag on the rows that its members left out: scores, and rows for calibration."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam.core import workers
from hornbeam.core.model import Model, as_votes
from hornbeam.data.copies import DistinctRows
from hornbeam.data.shuffling import joined_tables
from hornbeam.data.subset import take_rows
from hornbeam.estimators.members import Ensemble, take
from hornbeam.estimators.outputs import Classifying, Regressing
from hornbeam.estimators.uncertainty import Calibrated, HeldOut
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.learners.averaging import final_means, running_means
from hornbeam.learners.cart import Examples
from hornbeam.learners.forest.records import FitRecord, check_records, each_draw
from hornbeam.learners.validation.conformal import MOST_ROWS, best_judged, sample_rows

_CELLS_KEPT, _FEWEST_KEPT = 2**20, 2_048
"""Of a wide table, fewer rows are kept for calibration."""


class OutOfBag(Ensemble, Calibrated):
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *Ensemble._saved_attributes,
        *Calibrated._saved_attributes,
        "_fits",
        "_out_of_bag",
    )
    _why_uncalibrated = (
        "has no out-of-bag rows (it drew none, or was warm-started on another table)"
    )
    _fits: list[FitRecord]
    _out_of_bag: dict[str, Any]
    oob_score: Any

    def _check_restored(self) -> None:
        super()._check_restored()
        check_records(self._fits, self.n_features_in_, self.model_.n_trees)
        if type(self._out_of_bag) is not dict:
            raise ValueError("its out-of-bag results are wrong")

    def _each_draw(self) -> Iterator[Array]:
        check_is_fitted(self)
        yield from each_draw(self._fits)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew."""
        return [np.repeat(np.arange(len(counts)), counts) for counts in self._each_draw()]

    def out_of_bag_members(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """Given the training table: each member's outputs, and whether it left each row out."""
        return self._with_bags(self.member_outputs(X), self._each_draw())

    def _with_bags(
        self, members: Iterator[Array], draws: Iterator[Array]
    ) -> Iterator[tuple[Array, Array]]:
        votes = not self._has_external_members and self.model_.votes
        for outputs, counts in zip(members, draws, strict=True):
            if len(counts) != len(outputs):
                raise ValueError(
                    f"Out-of-bag estimates need the table that every member was fitted on, which "
                    f"has {len(counts):,} rows, not {len(outputs):,}."
                )
            yield as_votes(outputs) if votes else outputs, counts == 0

    def _score_out_of_bag(self, X: Any, left_out: Iterable[Model], examples: Examples) -> None:
        """`left_out` has the members that follow the model's. Every worker scores all the rows."""
        later = (
            more.each_tree(self._features(X, more.used_features), self.n_jobs)
            for more in map(Predictor, left_out)
        )
        members = map(workers.joined, chain(self.member_outputs(X), chain.from_iterable(later)))
        rows, y = examples.of_all_workers(examples.rows), workers.joined(examples.y, 1)
        curve, means, weights = [], np.empty(0), workers.joined(examples.weights_or_ones)
        for means in running_means(self._with_bags(members, self._each_draw())):
            own = means if len(means) == len(rows) else means[rows]
            curve.append(self._score_raw(own, y, weights * ~np.isnan(own[:, 0])))
        score = curve[-1]
        if callable(self.oob_score):
            judged = ~np.isnan(means[rows, 0])
            truth = self._answer(self._as_raw(y[:, judged]))
            score = self.oob_score(truth, self._answer(means[rows][judged]))
        self._out_of_bag = {"means": means, "curve": np.array(curve), "score": float(score)}

    def _score_raw(self, raw: Array, y: Array, weights: Array) -> float:
        raise NotImplementedError

    def _as_raw(self, y: Array) -> Array:
        raise NotImplementedError

    def _estimate(self, name: str) -> Any:
        if not getattr(self, "_out_of_bag", None):
            raise AttributeError("Out-of-bag results are kept only by a fit with oob_score=True.")
        return self._out_of_bag[name]

    @property
    def oob_score_(self) -> float:
        """Accuracy or R², over the rows that some member left out."""
        return float(self._estimate("score"))

    @property
    def oob_curve_(self) -> Array:
        """The out-of-bag accuracy or R² of the first member, of the first two, and so on."""
        return np.asarray(self._estimate("curve"))

    def _keep_for_calibration(
        self, X: Any, examples: Examples, weights: Array | None, distinct: DistinctRows | None
    ) -> None:
        table = examples.table
        width = table.matrix.nnz // table.n_rows + 1 if table.is_sparse else table.n_columns
        most = min(max(_CELLS_KEPT // width, _FEWEST_KEPT), MOST_ROWS)
        chosen, weights = sample_rows(len(examples.rows), weights, most)
        rows = examples.rows[chosen]
        kept = (
            take(X, rows) if self._has_external_members else joined_tables(take_rows(table, rows))
        )
        rows, y = examples.of_all_workers(rows), workers.joined(examples.y[0, chosen])
        copies = None if distinct is None else workers.joined(distinct.numbers[chosen])
        self._calibration = partial(
            _out_of_bag_rows, kept, rows, y, workers.joined(weights), copies
        )


class OutOfBagClassifying(Classifying, OutOfBag):
    @property
    def oob_decision_function_(self) -> Array:
        """Rows × classes, or rows × classes × outputs. NaN for a row that every member drew."""
        parts = self._by_output(self._estimate("means"))
        most = self._class_counts.max()
        padded = [np.pad(part, ((0, 0), (0, most - part.shape[1]))) for part in parts]
        return parts[0] if len(parts) == 1 else np.stack(padded, axis=2)

    def _score_raw(self, raw: Array, y: Array, weights: Array) -> float:
        is_right = np.all([part.argmax(axis=1) for part in self._by_output(raw)] == y, axis=0)
        return float((weights * is_right).sum() / weights.sum()) if weights.any() else np.nan

    def _as_raw(self, y: Array) -> Array:
        pairs = zip(y, self._class_counts, strict=True)
        return np.hstack([labels[:, None] == np.arange(count) for labels, count in pairs])


class OutOfBagRegressing(Regressing, OutOfBag):
    @property
    def oob_prediction_(self) -> Array:
        """NaN for a row that every member drew."""
        return self._answer(self._estimate("means"))

    def _score_raw(self, raw: Array, y: Array, weights: Array) -> float:
        judged = np.flatnonzero(weights)
        if len(judged) < 2:
            return np.nan
        y, weights = y[:, judged], weights[judged]
        spread = ((y - np.average(y, axis=1, weights=weights)[:, None]) ** 2 * weights).sum(axis=1)
        error = ((y - raw[judged].T) ** 2 * weights).sum(axis=1)
        return float(np.mean(1 - np.divide(error, spread, (error > 0) * 1.0, where=spread > 0)))

    def _as_raw(self, y: Array) -> Array:
        return y.T


def _out_of_bag_rows(
    X: Any, rows: Array, y: Array, weights: Array, copies: Array | None, bag: OutOfBag
) -> HeldOut:
    """X has only these `rows` of the training table."""
    draws = (counts[rows] for counts in bag._each_draw())
    means, n_judges = final_means(bag._with_bags(bag.member_outputs(X), draws))
    means[~best_judged(n_judges)] = np.nan
    return HeldOut(X, y, weights, means, copies)
