"""Predictions for rows that the model which makes them was not fitted to."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone

from hornbeam.cli.examples import Examples
from hornbeam.diagnostics.scores import Scores, score_predictions
from hornbeam.jit import Array

Fold = tuple[Array, Array]
"""Training rows and held-out rows."""


def make_folds(examples: Examples, n_folds: int) -> list[Fold]:
    """Folds keep copies together, and each class's share, whole groups or the order of time."""
    return examples.relations.folds(n_folds, n_folds, 0)


def fit_fold(estimator: Any, examples: Examples, fold: Fold) -> Any:
    """A copy of the estimator; None if the training rows have one class."""
    if examples.is_classes and np.ptp(examples.class_codes[fold[0]]) == 0:
        return None
    return examples.part(fold[0]).fit(clone(estimator))


def predict_fold(fitted: Any, examples: Examples, fold: Fold) -> Array:
    """Amounts, or a probability for each class of the whole table."""
    held = examples.part(fold[1])
    if not examples.is_classes:
        return np.asarray(fitted.predict(held.X, **held.with_x))
    chances = np.zeros((len(held.y), len(examples.classes)))
    present = np.unique(examples.class_codes[fold[0]])
    chances[:, present] = 1 if fitted is None else fitted.predict_proba(held.X, **held.with_x)
    return chances


def score_rows(examples: Examples, rows: Array, predicted: Array) -> Scores:
    weights = None if examples.weights is None else examples.weights[rows]
    classes = examples.classes if examples.is_classes else None
    return score_predictions(examples.y[rows], predicted, weights, classes=classes)


def score_folds(examples: Examples, folds: list[Fold], predicted: list[Array]) -> Scores:
    rows = np.concatenate([held for _, held in folds])
    return score_rows(examples, rows, np.concatenate(predicted))


def describe_order(examples: Examples) -> str:
    times = examples.times if examples.times is not None and np.ptp(examples.times) else None
    ways = {"later than training rows": times, "in whole groups": examples.groups}
    return "".join(f", {way}" for way, own in ways.items() if own is not None)
