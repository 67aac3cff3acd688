"""Fit a model to every row, and score it on held-out rows in the cheapest way that it allows."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from hornbeam.cli.choices import Cost, Decision
from hornbeam.cli.labelled import LabelledRows
from hornbeam.diagnostics.losses import score_judged
from hornbeam.diagnostics.scores import Scores
from hornbeam.jit import Array
from hornbeam.learners.metrics.thresholds import RocCorners
from hornbeam.learners.validation.calibration import HeldOut

Fold = tuple[Array, Array]
"""Training rows and held-out rows."""
TOO_FEW = "There are too few rows, groups or times to hold some out for a score."
_N_FOLDS = 5
_ENOUGH_ROWS = 1000
"""With so many held out, further folds are not worth their time."""


class HeldOutScore(NamedTuple):
    scores: Scores
    method: str
    predicted: Array
    """For each row; NaN if it was never held out."""
    is_out_of_bag: bool
    fold_model: tuple[Any, Fold] | None = None
    """If the score took cross-validation: the first fold's model, and that fold."""
    cost: Cost | None = None


def make_folds(data: LabelledRows, n_folds: int = _N_FOLDS) -> list[Fold]:
    """Copies stay together. Folds are stratified, or keep whole groups or the order of time."""
    return data.relations.folds(n_folds, n_folds, 0)


def folds_for_score(data: LabelledRows) -> list[Fold]:
    folds = make_folds(data)
    is_one_enough = folds and len(folds[0][1]) >= _ENOUGH_ROWS and data.groups is None
    return folds[:1] if is_one_enough else folds


def count_folds(n_folds: int) -> str:
    return f"{n_folds} folds" if n_folds > 1 else "one split"


def _has_times(data: LabelledRows) -> bool:
    return data.times is not None and bool(np.ptp(data.times))


def describe_folds(data: LabelledRows) -> str:
    has_groups = data.groups is not None
    return ", later than training rows" * _has_times(data) + ", in whole groups" * has_groups


def fit_fold(estimator: Any, data: LabelledRows, fold: Fold) -> tuple[Any, Array]:
    """A copy fitted to the fold, or None if that has one class; and the held-out predictions.

    For classes, these are a probability for each class of the whole table.
    """
    train, held = map(data.subset, fold)
    if not data.is_classes:
        fitted = train.fit(clone(estimator))
        return fitted, fitted.predict(held.X, **held.offset_kwargs)
    present = np.unique(data.class_codes[fold[0]])
    fitted = train.fit(clone(estimator)) if len(present) > 1 else None
    proba = np.zeros((len(held.y), len(data.classes)))
    proba[:, present] = 1 if fitted is None else fitted.predict_proba(held.X, **held.offset_kwargs)
    return fitted, proba


def fit_to_all(estimator: Any, data: LabelledRows) -> None:
    may_lack_folds = data.groups is not None or data.times is not None or len(data.y) < _ENOUGH_ROWS
    if hasattr(estimator, "time_budget") and may_lack_folds and len(make_folds(data)) < 2:
        raise ValueError(
            "There are too few rows, groups or times for the auto model, which holds some out. "
            "Pass --model boosting."
        )
    data.fit(estimator)


def fit_and_score(
    estimator: Any, data: LabelledRows, decision: Decision | None = None
) -> HeldOutScore | None:
    """None if no row can be held out. Otherwise the decision's threshold is set, and scored."""
    restrictions, fold_model = describe_folds(data), None
    is_out_of_bag = bool(getattr(estimator, "bootstrap", False) and not restrictions)
    if is_out_of_bag:
        estimator.set_params(oob_score=True)
    fit_to_all(estimator, data)
    # The folds of such a fit let it learn from the future.
    ignores_time = _has_times(data) and "time" not in inspect.signature(estimator.fit).parameters
    if ignores_time:
        estimator.fitted_.held_out_counts = None
    if hasattr(estimator, "oof_prediction_") and not ignores_time:
        predicted, method = estimator.oof_prediction_, "out of fold"
    elif is_out_of_bag:
        name = "oob_decision_function_" if data.is_classes else "oob_prediction_"
        predicted, method = getattr(estimator, name), "out of bag"
    else:
        if not (folds := folds_for_score(data)):
            return None
        predicted, fold_model = _cross_validate(estimator, data, folds)
        method = count_folds(len(folds))
    is_held, held_out = were_held_out(data, predicted), predicted
    if not is_held.any():
        return None
    if not is_held.all():  # Before scoring, which takes several numbers for each row.
        data, held_out = data.subset(np.flatnonzero(is_held)), predicted[is_held]
    if getattr(estimator, "n_classes_", None) == 2 and not estimator.fitted_.held_out_counts:
        y = (data.y == estimator.classes_[1]).astype(np.intp)
        estimator.fitted_.held_out_counts = RocCorners.of(y, held_out[:, 1], data.weights)
    if decision is not None:
        decision.apply(estimator)
    judged = replace(data.judged(estimator), held_out=held_out)
    scores = score_judged(judged)
    cost = Cost.of(judged, decision.costs) if decision and decision.costs else None
    return HeldOutScore(scores, method + restrictions, predicted, is_out_of_bag, fold_model, cost)


def were_held_out(data: LabelledRows, predicted: Array) -> Array:
    is_held = ~np.isnan(predicted.reshape(len(predicted), -1)[:, 0])
    return np.asarray(is_held if data.weights is None else is_held & (data.weights > 0))


def _cross_validate(
    estimator: Any, data: LabelledRows, folds: list[Fold]
) -> tuple[Array, tuple[Any, Fold] | None]:
    """Predictions, with NaN for a row in no fold. Their errors also calibrate the estimator."""
    parts, fold_model = [], None
    # A class whose rows all have weight 0 may be unknown to the estimator.
    is_known = np.isin(data.classes, estimator.classes_) if data.is_classes else None
    raw = np.full((len(data.y), estimator.model_.n_outputs), np.nan)
    for fold in folds:
        fitted, part = fit_fold(estimator, data, fold)
        parts.append(part if is_known is None else part[:, is_known])
        if fitted is None:
            continue
        fold_model = fold_model or (fitted, fold)
        has_classes = is_known is None or len(fitted.classes_) == len(estimator.classes_)
        if hasattr(fitted, "calibrate") and has_classes:
            held = data.subset(fold[1])
            raw[fold[1]] = fitted.fitted_.raw(held.X, held.offsets, fitted.n_jobs)
    if not np.isnan(raw).all():
        y = data.y.astype(float) if is_known is None else (is_known.cumsum() - 1)[data.class_codes]
        source = HeldOut.of_folds(data.X, y, data.weights, raw, data.relations)
        estimator.fitted_.calibration_source = source
    predicted = np.full((len(data.y), *parts[0].shape[1:]), np.nan)
    predicted[np.concatenate([held for _, held in folds])] = np.concatenate(parts)
    return predicted, fold_model
