"""Predictions for rows that the model which makes them was not fitted to."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone

from hornbeam.cli.examples import Examples
from hornbeam.data.subset import take_rows
from hornbeam.diagnostics.scores import Scores, score_predictions
from hornbeam.ensembles.holdout import hold_out
from hornbeam.jit import Array

Fold = tuple[Array, Array]
"""Training rows and held-out rows."""


def make_folds(examples: Examples, n_folds: int) -> list[Fold]:
    """Folds keep each class's share, or whole groups, or the order of time. Some may be lacking."""
    weights, groups, times = examples.weights, examples.groups, examples.times
    rows = np.arange(len(examples.y)) if weights is None else np.flatnonzero(weights)
    folds = []
    if times is not None:  # Each period but the first is predicted from those before it.
        for n_periods in range(n_folds + 1, 1, -1):
            own_groups = None if groups is None else groups[rows]
            train, held = hold_out(rows, 1 / n_periods, 0, None, own_groups, times[rows])
            if not (len(train) and len(held)):
                break
            folds.append((train, held))
            rows = rows[times[rows] < times[held].min()]
    else:
        rng = np.random.default_rng(0)
        if groups is None:
            dealt = rng.permutation(rows)
            if examples.is_classes:
                dealt = dealt[np.argsort(examples.class_codes[dealt], kind="stable")]
            numbers = np.full(len(examples.y), -1)
            numbers[dealt] = np.arange(len(dealt)) % n_folds
        else:  # From the largest group down, so that folds are of about one size.
            sizes = np.bincount(groups[rows])
            numbers = np.argsort(np.lexsort((rng.random(len(sizes)), -sizes))) % n_folds
            numbers = numbers[np.minimum(groups, len(sizes) - 1)]
        folds = [(rows[numbers[rows] != at], rows[numbers[rows] == at]) for at in range(n_folds)]
    return [(train, held) for train, held in folds if len(train) and len(held)]


def fit_fold(estimator: Any, examples: Examples, fold: Fold) -> Any:
    """A copy of the estimator; None if the training rows have one class."""
    if examples.is_classes and np.ptp(examples.class_codes[fold[0]]) == 0:
        return None
    return examples.part(fold[0]).fit(clone(estimator))


def predict_fold(fitted: Any, examples: Examples, fold: Fold) -> Array:
    """Amounts, or a probability for each class of the whole table."""
    held = take_rows(examples.X, fold[1])
    if not examples.is_classes:
        return np.asarray(fitted.predict(held))
    chances = np.zeros((held.n_rows, len(examples.classes)))
    present = np.unique(examples.class_codes[fold[0]])
    chances[:, present] = 1 if fitted is None else fitted.predict_proba(held)
    return chances


def score_rows(examples: Examples, rows: Array, predicted: Array) -> Scores:
    weights = None if examples.weights is None else examples.weights[rows]
    classes = examples.classes if examples.is_classes else None
    return score_predictions(examples.y[rows], predicted, weights, classes=classes)


def score_folds(examples: Examples, folds: list[Fold], predicted: list[Array]) -> Scores:
    rows = np.concatenate([held for _, held in folds])
    return score_rows(examples, rows, np.concatenate(predicted))


def describe_order(examples: Examples) -> str:
    ways = {"later than training rows": examples.times, "in whole groups": examples.groups}
    return "".join(f", {way}" for way, own in ways.items() if own is not None)
