"""Whether intervals and sets hold the truth as often as they promise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.data.results import Result
from hornbeam.data.subset import take_rows
from hornbeam.diagnostics.bands import effective_counts, share_range
from hornbeam.diagnostics.inputs import BAGS
from hornbeam.diagnostics.judged import Judged, require_judged
from hornbeam.jit import Array
from hornbeam.learners.validation.holdout import RowRelations

_OF_INTERVALS, _OF_SETS = (0.5, 0.8, 0.9, 0.95), (0.8, 0.9, 0.95, 0.99)
_N_FOLDS = 5


@dataclass(frozen=True)
class Coverage(Result):
    promised: Array
    observed: Array
    low: Array
    """With `high`, a 95% range for `observed`."""
    high: Array
    size: Array
    """The mean width of an interval, or number of classes in a set."""


@dataclass(frozen=True)
class Regions:
    """Some rows, with their intervals or sets at each level."""

    judged: Judged
    by_level: dict[float, Array]

    def outcomes(self, level: float) -> tuple[Array, Array]:
        """Whether each holds the truth, and its size."""
        region, y = self.by_level[level], self.judged.y
        if self.judged.labels is None:
            low, high = region.T
            return (low <= y) & (y <= high), high - low
        is_own = y[:, None] == np.arange(region.shape[1])
        return np.any(region & is_own, axis=1), region.sum(axis=1)

    def coverage(self) -> Coverage:
        judged, levels = self.judged, list(self.by_level)
        observed, size = np.transpose([list(map(judged.mean, self.outcomes(at))) for at in levels])
        return Coverage(np.array(levels), observed, *share_range(observed, _count(judged)), size)


def _usual_levels(judged: Judged) -> tuple[float, ...]:
    return _OF_INTERVALS if judged.labels is None else _OF_SETS


def regions(judged: Judged, levels: Sequence[float] | None = None) -> Regions:
    """The model's own. The default levels are those that it has enough held-out rows for."""
    model, name = judged.model, "predict_interval" if judged.labels is None else "predict_set"
    if not hasattr(model, name):
        raise ValueError(f"{type(model).__name__} has no {name}, so it has no coverage.")
    if levels is None:
        lowest, *others = _usual_levels(judged)
        calibration = model.fitted_.calibrated(model.n_jobs)
        levels = [lowest, *(filter(calibration.scores.suffice_for, others) if calibration else ())]
    predict = getattr(model, name)
    return Regions(judged, {at: predict(judged.inputs.X, at, **judged.options) for at in levels})


def cross_validated_regions(judged: Judged, relations: RowRelations) -> Regions | None:
    """For the rows whose held-out errors calibrated the model. None if they are too few to part.

    The model's own regions were set from these very errors, so they could not miss their promise.
    Here each fold's are set from the other folds' errors. `relations` number the rows from 0.
    """
    model, table, y = judged.model, judged.inputs.table, judged.y
    answers = judged.predicted.reshape(len(judged), -1)
    is_known = np.ones(len(y), bool) if judged.labels is None else y < answers.shape[1]
    tested, parts, calibrator = [], [], model.fitted_.calibrator
    for others, own in relations.folds(_N_FOLDS, _N_FOLDS, 0):
        if not len(others := others[is_known[others]]):
            continue
        clusters = relations.only(others).clusters
        found = calibrator.calibrate(table, others, y, judged.weights[others], answers, clusters)
        if judged.held_out is not None and not isinstance(model, BAGS):
            found = calibrator.for_another_fit(found)
        part, scores = take_rows(table, own), found.scores
        levels = filter(scores.suffice_for, _usual_levels(judged))
        tested.append(own)
        parts.append(
            {
                at: calibrator.regions(found, scores.limit(at), part, answers[own], model.n_jobs)
                for at in levels
            }
        )
    if not parts:
        return None
    by_level = {at: np.concatenate([own[at] for own in parts]) for at in min(parts, key=len)}
    return Regions(judged.take(np.concatenate(tested)), by_level)


def coverage(judged: Judged, levels: Sequence[float] | None = None) -> Coverage:
    """Of `predict_interval` or `predict_set`, on rows that were in neither fit nor calibration.

    The default levels leave out those that the model has too few held-out rows for.
    """
    require_judged(judged, "coverage")
    if levels is not None and not len(levels):
        raise ValueError("coverage needs at least one level, such as [0.9].")
    return regions(judged, levels).coverage()


def quantile_coverage(judged: Judged) -> Coverage:
    """The share of targets at or under each predicted quantile; `size` is the quantile's mean."""
    if judged.kind != "quantiles":
        raise ValueError(f"This {type(judged.model).__name__} was not fitted to quantiles.")
    each, shares = judged.predicted.reshape(len(judged), -1).T, judged.model.quantiles_
    under, at_most = (
        np.array([judged.mean(compare(judged.y, own)) for own in each])
        for compare in (np.less, np.less_equal)
    )
    observed = np.clip(shares, under, at_most)  # Targets that equal it may count on either side.
    size = np.array([judged.mean(own) for own in each])
    return Coverage(shares, observed, *share_range(observed, _count(judged)), size)


def _count(judged: Judged) -> Array:
    return effective_counts(np.zeros(len(judged), np.intp), judged.weights)
