"""How well a model of two classes finds the positive one, and what each threshold would do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.errors import class_labels
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.two_classes import RankedRows, class_position, flagged, precision
from hornbeam.jit import Array
from hornbeam.learners.metrics.thresholds import Cells, RocCorners, read_costs

_LIFT_FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
_TABLE_FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_TABLE_FRACTIONS_IF_COMMON = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_COMMON = 0.25


@dataclass(frozen=True)
class PrecisionRecall(Result):
    """A precision-recall curve, from the fewest rows flagged to all.

    Attributes
    ----------
    threshold, precision, recall : ndarray
        A point for each distinct probability. Thresholds are on the probability of `classes_[1]`.
    average_precision, base_rate : float
        The mean precision over the positive rows, and their fraction of all rows. A random order
        has an average precision of about the base rate.
    label : str
        The positive class.
    """

    threshold: Array
    precision: Array
    recall: Array
    average_precision: float
    base_rate: float
    label: str


@dataclass(frozen=True)
class Lift(Result):
    """What is among the rows that the model ranks highest.

    Attributes
    ----------
    fraction : ndarray
        The fraction of the rows that is taken.
    recall, precision, lift : ndarray
        The fraction of all positive rows that is among them (the cumulative gain), the fraction
        of them that is positive, and that as a multiple of the base rate.
    label : str
        The positive class.
    """

    fraction: Array
    recall: Array
    precision: Array
    lift: Array
    label: str


@dataclass(frozen=True)
class ThresholdTable(Result):
    """What each threshold would do, from the fewest rows flagged to the most.

    Attributes
    ----------
    threshold : ndarray
        Values for `threshold_`, which is on the probability of `classes_[1]`.
    flagged, flagged_fraction : ndarray
        The weight of the rows that are predicted to be positive, and their fraction of all.
    precision, recall, f1, lift : ndarray
        Precision and lift are NaN where no row is flagged.
    false_positives, false_negatives : ndarray
        The weight of each kind of error.
    cost : ndarray or None
        The total over the rows, if costs were given.
    is_current, is_best : ndarray
        Whether it is the model's own, and whether no threshold at all has a lower cost on these
        rows or, without costs, a higher F1.
    label : str
        The positive class.
    """

    threshold: Array
    flagged: Array
    flagged_fraction: Array
    precision: Array
    recall: Array
    f1: Array
    lift: Array
    false_positives: Array
    false_negatives: Array
    cost: Array | None
    is_current: Array
    is_best: Array
    label: str


def find_positive(judged: Judged, positive_class: Any) -> int:
    if positive_class is None:
        return judged.positive
    return class_position(judged.model, positive_class, "positive_class")


def ranked_rows(judged: Judged, positive_class: Any, diagnostic: str) -> tuple[RankedRows, str]:
    """The rows in order, and the label of the positive class."""
    labels = class_labels(judged, diagnostic)[:2]
    if not judged.has_both_classes:
        raise ValueError(f"{diagnostic} takes a model of two classes, and rows of both.")
    positive = find_positive(judged, positive_class)
    return RankedRows(judged.y, judged.predicted, judged.weights, positive), labels[positive]


@documented("score = hb.diagnostics.precision_recall(judged).average_precision")
def precision_recall(judged: Judged, *, positive_class: Any = None) -> PrecisionRecall:
    """Measure precision and recall at every threshold, and the average precision."""
    ranked, label = ranked_rows(judged, positive_class, "precision_recall")
    cells, mean = ranked.cells(ranked.thresholds), ranked.counts.average_precision()
    return PrecisionRecall(
        ranked.thresholds, precision(cells), cells.recall(), mean, ranked.base_rate, label
    )


@documented("top_tenth = hb.diagnostics.lift(judged, [0.1]).lift[0]")
def lift(judged: Judged, fractions: Any = None, *, positive_class: Any = None) -> Lift:
    """Measure how much commoner the positive class is among the rows that are ranked highest.

    Where a fraction ends among rows of equal probability, each of them counts in part.

    Parameters
    ----------
    fractions : array-like, optional
        Fractions of the rows, by weight. By default 1%, 2%, 5%, and every 10%.
    """
    ranked, label = ranked_rows(judged, positive_class, "lift")
    fractions = _read_fractions(_LIFT_FRACTIONS if fractions is None else fractions, "fractions")
    if not fractions.all():
        raise ValueError("fractions must be above 0, since lift needs some rows.")
    hits = ranked.true_positives
    taken = hits + ranked.false_positives
    recall = np.interp(fractions, taken / taken[-1], hits / hits[-1])
    ratio = recall / fractions
    return Lift(fractions, recall, ratio * ranked.base_rate, ratio, label)


@documented("table = hb.diagnostics.threshold_table(judged, costs=(1, 20))")
def threshold_table(
    judged: Judged, thresholds: Any = None, *, costs: Any = None, positive_class: Any = None
) -> ThresholdTable:
    """Count the rows flagged and the errors at several thresholds, with their cost.

    Parameters
    ----------
    thresholds : array-like, optional
        By default the model's own, the best on these rows, and some that flag from few rows to
        many.
    """
    ranked, label = ranked_rows(judged, positive_class, "threshold_table")
    costs = None if costs is None else read_costs(costs)
    current, best = current_threshold(judged), _best_threshold(judged, ranked, costs)
    if thresholds is None:
        thresholds = np.array([current, best, *_spread_thresholds(ranked)])
        # Of thresholds that flag the same rows, the first is kept.
        thresholds = thresholds[np.unique(ranked.places(thresholds), return_index=True)[1]]
    thresholds = np.unique(_read_fractions(thresholds, "thresholds"))
    thresholds = thresholds[::-1] if ranked.positive else thresholds
    cells = ranked.cells(thresholds)
    return ThresholdTable(
        thresholds,
        flagged(cells),
        flagged(cells) / sum(cells),
        precision(cells),
        cells.recall(),
        cells.f1(),
        precision(cells) / ranked.base_rate,
        cells.false_positive,
        cells.false_negative,
        None if costs is None else cells.cost(costs),
        thresholds == current,
        ranked.places(thresholds) == ranked.places(best),
        label,
    )


def current_threshold(judged: Judged) -> float:
    """The threshold that gives the model's predictions for these rows."""
    if (threshold := judged.model.fitted_.task.threshold) is not None:
        return float(threshold)
    # Without a threshold a tie goes to the first class, and with one to the second.
    of_first = judged.predicted[judged.answers == 0, 1]
    return max(0.5, float(np.nextafter(of_first.max(initial=0), 1)))


def _read_fractions(given: Any, name: str) -> Array:
    values = np.atleast_1d(given)
    is_valid = values.ndim == 1 and len(values) and values.dtype.kind in "fiu"
    if not (is_valid and np.all((values >= 0) & (values <= 1))):
        raise ValueError(f"{name} must be numbers from 0 to 1. Got {given!r}.")
    return values.astype(np.float64)


def _best_threshold(judged: Judged, ranked: RankedRows, costs: Cells | None) -> float:
    """As `tune_threshold` chooses it, with no more digits than it takes to flag the same rows."""
    is_second = (judged.y == ranked.positive) == bool(ranked.positive)
    corners = RocCorners.of(is_second.astype(np.intp), judged.predicted[:, 1], judged.weights)
    assert corners is not None
    best = corners.best("f1", costs, ranked.positive)
    shorter = (_rounded(best, digits) for digits in range(2, 17))
    return next((one for one in shorter if ranked.places(one) == ranked.places(best)), best)


def _spread_thresholds(ranked: RankedRows) -> list[float]:
    fractions = _TABLE_FRACTIONS if ranked.base_rate < _COMMON else _TABLE_FRACTIONS_IF_COMMON
    taken = (ranked.true_positives + ranked.false_positives)[1:]
    places = np.searchsorted(taken / taken[-1], fractions)
    return [_rounded(threshold, 2) for threshold in ranked.thresholds[places].clip(0, 1).tolist()]


def _rounded(probability: float, digits: int) -> float:
    """To so many significant digits of its distance from 0 or 1, whichever is nearer."""
    distance = min(probability, 1 - probability)
    return round(probability, digits - 1 - int(np.floor(np.log10(distance or 1))))
