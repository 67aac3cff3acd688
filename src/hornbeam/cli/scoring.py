"""Fit a model to every row, and score it honestly in the cheapest way that it allows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hornbeam.cli import held_out
from hornbeam.cli.examples import Examples
from hornbeam.data.subset import take_rows
from hornbeam.diagnostics.scores import Scores
from hornbeam.estimators.uncertainty import Calibrated

_N_FOLDS = 5
_ENOUGH_ROWS = 1000
"""With so many held out, further folds are not worth their time."""


class Judged(NamedTuple):
    scores: Scores
    method: str


def fit_and_score(estimator: Any, examples: Examples) -> Judged | None:
    """None if no row can be held out."""
    order = held_out.describe_order(examples)
    has_bags = getattr(estimator, "bootstrap", False) and not order
    if has_bags:
        estimator.set_params(oob_score=True)
    examples.fit(estimator)
    if has_bags:
        name = "oob_decision_function_" if examples.is_classes else "oob_prediction_"
        predicted, rows = getattr(estimator, name), np.arange(len(examples.y))
        if np.isnan(predicted).all():
            return None
        return Judged(held_out.score_rows(examples, rows, predicted), "out of bag")
    folds = held_out.make_folds(examples, _N_FOLDS)
    if not folds:
        return None
    if len(folds[0][1]) >= _ENOUGH_ROWS and examples.groups is None:
        folds = folds[:1]
    predictions = []
    raw = np.full((len(examples.y), estimator.model_.n_outputs), np.nan)
    for fold in folds:
        fitted = held_out.fit_fold(estimator, examples, fold)
        predictions.append(held_out.predict_fold(fitted, examples, fold))
        if isinstance(fitted, Calibrated) and _has_all_classes(fitted, examples):
            raw[fold[1]] = fitted._raw(take_rows(examples.X, fold[1]), None)
    if not np.isnan(raw).all():  # The errors of the folds' models give the intervals.
        truth = examples.class_codes if examples.is_classes else examples.y.astype(np.float64)
        estimator._calibrate_from(examples.X, truth, examples.weights, raw)
    method = f"{len(folds)} folds" if len(folds) > 1 else "one split"
    return Judged(held_out.score_folds(examples, folds, predictions), method + order)


def _has_all_classes(fitted: Any, examples: Examples) -> bool:
    return not examples.is_classes or len(fitted.classes_) == len(examples.classes)
