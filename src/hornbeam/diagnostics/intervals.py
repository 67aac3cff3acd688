"""Coverage: whether prediction intervals and sets hold the true target as often as they should."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.data.results import Result
from hornbeam.data.subset import take_rows
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, require_judged
from hornbeam.diagnostics.inputs import BAGGED
from hornbeam.diagnostics.statistics import effective_counts, wilson_interval
from hornbeam.jit import Array
from hornbeam.learners.validation.holdout import RowRelations

_OF_INTERVALS, _OF_SETS = (0.5, 0.8, 0.9, 0.95), (0.8, 0.9, 0.95, 0.99)
_N_FOLDS = 5


@dataclass(frozen=True)
class Coverage(Result):
    """How often prediction intervals or sets hold the true target.

    Attributes
    ----------
    promised, observed, size : ndarray
        Each confidence level, its observed coverage, and the mean width or number of classes.
    low, high : ndarray
        A 95% confidence interval for `observed`.
    """

    promised: Array
    observed: Array
    low: Array
    high: Array
    size: Array


@dataclass(frozen=True)
class Regions:
    """Some rows, with their intervals or sets at each confidence level."""

    judged: Judged
    by_level: dict[float, Array]

    def outcomes(self, level: float) -> tuple[Array, Array]:
        """Whether each holds the truth, and its size."""
        region, y = self.by_level[level], self.judged.y
        if self.judged.labels is None:
            low, high = region.T
            return (low <= y) & (y <= high), high - low
        is_true = y[:, None] == np.arange(region.shape[1])
        return np.any(region & is_true, axis=1), region.sum(axis=1)

    def coverage(self) -> Coverage:
        judged, levels = self.judged, np.array(list(self.by_level))
        observed, size = np.transpose([list(map(judged.mean, self.outcomes(at))) for at in levels])
        return _with_interval(judged, levels, observed, size)


def _usual_levels(judged: Judged) -> tuple[float, ...]:
    return _OF_INTERVALS if judged.labels is None else _OF_SETS


def regions(judged: Judged, levels: Sequence[float] | None = None) -> Regions:
    """The model's intervals or sets, by default at the levels that it has enough rows for."""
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
    """For the rows whose held-out errors calibrated the model. None if they are too few to split.

    The model's regions were set from these very errors, so their coverage is right by design.
    Here each fold's are set from the other folds' errors. `relations` number the rows from 0.
    """
    model, table, y = judged.model, judged.inputs.table, judged.y
    answers = judged.predicted.reshape(len(judged), -1)
    is_known = np.ones(len(y), bool) if judged.labels is None else y < answers.shape[1]
    tested, parts, calibrator = [], list[dict[float, Array]](), model.fitted_.calibrator
    for others, held in relations.folds(_N_FOLDS, _N_FOLDS, 0):
        if not len(others := others[is_known[others]]):
            continue
        clusters = relations.only(others).clusters
        found = calibrator.calibrate(table, others, y, judged.weights[others], answers, clusters)
        if judged.held_out is not None and not isinstance(model, BAGGED):
            found = calibrator.for_another_fit(found)
        part, scores = take_rows(table, held), found.scores
        tested.append(held)
        parts.append({})
        for at in filter(scores.suffice_for, _usual_levels(judged)):
            limit = scores.limit(at)
            parts[-1][at] = calibrator.regions(found, limit, part, answers[held], model.n_jobs)
    if not parts:
        return None
    by_level = {at: np.concatenate([fold[at] for fold in parts]) for at in min(parts, key=len)}
    return Regions(judged.take(np.concatenate(tested)), by_level)


@documented("result = hb.diagnostics.coverage(judged, [0.8, 0.9])")
def coverage(judged: Judged, levels: Sequence[float] | None = None) -> Coverage:
    """Check `predict_interval` or `predict_set` on rows that were in neither fit nor calibration.

    Parameters
    ----------
    levels : sequence of float, optional
        Confidence levels. By default, the usual ones that the model has enough held-out rows for.
    """
    require_judged(judged, "coverage")
    if levels is not None and not len(levels):
        raise ValueError("coverage needs at least one level, such as [0.9].")
    return regions(judged, levels).coverage()


def quantile_coverage(judged: Judged) -> Coverage:
    """The fraction of targets at or under each predicted quantile; `size` is its mean."""
    if judged.kind != "quantiles":
        raise ValueError(f"This {type(judged.model).__name__} was not fitted to quantiles.")
    each, alphas = judged.predicted.reshape(len(judged), -1).T, judged.model.quantiles_
    under, at_most = (
        np.array([judged.mean(compare(judged.y, quantile)) for quantile in each])
        for compare in (np.less, np.less_equal)
    )
    observed = np.clip(alphas, under, at_most)  # Targets that equal it may count on either side.
    return _with_interval(judged, alphas, observed, np.array(list(map(judged.mean, each))))


def _with_interval(judged: Judged, levels: Array, observed: Array, size: Array) -> Coverage:
    count = effective_counts(np.zeros(len(judged), np.intp), judged.weights)
    return Coverage(levels, observed, *wilson_interval(observed, count), size)
