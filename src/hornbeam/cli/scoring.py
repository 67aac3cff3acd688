"""Fit a model to every row, and score it honestly in the cheapest way that it allows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.cli import held_out
from hornbeam.cli.examples import Examples
from hornbeam.diagnostics.measures import score_judged
from hornbeam.diagnostics.scores import Scores
from hornbeam.jit import Array
from hornbeam.learners.validation.calibration import HeldOut

_N_FOLDS = 5
_ENOUGH_ROWS = 1000
"""With so many held out, further folds are not worth their time."""


class Verdict(NamedTuple):
    scores: Scores
    method: str
    predicted: Array
    """For each row; NaN if it was never held out."""
    is_out_of_bag: bool
    stand_in: tuple[Any, held_out.Fold] | None = None
    """If the model itself has left no row out: a fold's model, and that fold."""


def fit_to_all(estimator: Any, examples: Examples) -> None:
    may_lack_folds = (
        examples.groups is not None or examples.times is not None or len(examples.y) < _ENOUGH_ROWS
    )
    if (
        hasattr(estimator, "time_budget")
        and may_lack_folds
        and len(held_out.make_folds(examples, _N_FOLDS)) < 2
    ):
        raise ValueError(
            "There are too few rows, groups or times for the auto model, which holds some out. "
            "Pass --model boosting."
        )
    examples.fit(estimator)


def fit_and_score(estimator: Any, examples: Examples) -> Verdict | None:
    """None if no row can be held out."""
    order, stand_in = held_out.describe_order(examples), None
    has_bags = getattr(estimator, "bootstrap", False) and not order
    if has_bags:
        estimator.set_params(oob_score=True)
    fit_to_all(estimator, examples)
    if hasattr(estimator, "oof_prediction_"):
        predicted, method = estimator.oof_prediction_, "out of fold"
    elif has_bags:
        name = "oob_decision_function_" if examples.is_classes else "oob_prediction_"
        predicted, method = getattr(estimator, name), "out of bag"
    else:
        folds = held_out.make_folds(examples, _N_FOLDS)
        if not folds:
            return None
        if len(folds[0][1]) >= _ENOUGH_ROWS and examples.groups is None:
            folds = folds[:1]
        predicted, stand_in = _cross_validate(estimator, examples, folds)
        method = f"{len(folds)} folds" if len(folds) > 1 else "one split"
    is_known, known = were_held_out(examples, predicted), predicted
    if not is_known.any():
        return None
    if not is_known.all():  # First, because judging takes several numbers a row.
        examples, known = examples.part(np.flatnonzero(is_known)), predicted[is_known]
    scores = score_judged(replace(examples.judged(estimator), held_out=known))
    return Verdict(scores, method + order, predicted, bool(has_bags), stand_in)


def were_held_out(examples: Examples, predicted: Array) -> Array:
    is_known = ~np.isnan(predicted.reshape(len(predicted), -1)[:, 0])
    return np.asarray(is_known if examples.weights is None else is_known & (examples.weights > 0))


def _cross_validate(
    estimator: Any, examples: Examples, folds: list[held_out.Fold]
) -> tuple[Array, tuple[Any, held_out.Fold] | None]:
    """Predictions, with NaN for a row in no fold. Their errors also calibrate the estimator."""
    parts, stand_in = [], None
    # A class whose rows all have weight 0 may be unknown to the estimator.
    is_known = np.isin(examples.classes, estimator.classes_) if examples.is_classes else None
    raw = np.full((len(examples.y), estimator.model_.n_outputs), np.nan)
    for fold in folds:
        fitted = held_out.fit_fold(estimator, examples, fold)
        part = held_out.predict_fold(fitted, examples, fold)
        parts.append(part if is_known is None else part[:, is_known])
        if fitted is None:
            continue
        stand_in = stand_in or (fitted, fold)
        has_classes = is_known is None or len(fitted.classes_) == len(estimator.classes_)
        if hasattr(fitted, "calibrate") and has_classes:
            held = examples.part(fold[1])
            raw[fold[1]] = fitted.fitted_.raw(held.X, held.offsets, fitted.n_jobs)
    if not np.isnan(raw).all():
        if is_known is None:
            truth: Array = examples.y.astype(np.float64)
        else:
            truth = (np.cumsum(is_known) - 1)[examples.class_codes]
        estimator.fitted_.calibration_source = HeldOut.of_folds(
            examples.X, truth, examples.weights, raw, examples.relations
        )
    predicted = np.full((len(examples.y), *parts[0].shape[1:]), np.nan)
    predicted[np.concatenate([held for _, held in folds])] = np.concatenate(parts)
    return predicted, stand_in
