"""AdaBoost's training error beside the bounds of Freund and Schapire (1997)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require
from hornbeam.diagnostics.targets import read_truth
from hornbeam.estimators.adaboost import AdaBoostClassifier
from hornbeam.jit import Array


@dataclass(frozen=True)
class AdaBoostBounds(Result):
    """AdaBoost's training error and its bounds, after each round.

    Attributes
    ----------
    round, weighted_error, learner_weight : ndarray
        The round's number, and its tree's weighted error ε and weight α.
    training_error, exponential_loss : ndarray
        The ensemble's error rate so far, and its mean of exp(−yF).
    product_bound : ndarray
        The product of the weights' normalisers, which is Π 2√(ε(1 − ε)) at learning rate 1.
    edge_bound : ndarray
        exp(−2γ²T), with γ the least edge ½ − ε so far. NaN unless the learning rate is 1.
    """

    round: Array
    weighted_error: Array
    learner_weight: Array
    training_error: Array
    exponential_loss: Array
    product_bound: Array
    edge_bound: Array


@documented(
    "X, y, _ = hb.datasets.moons()\n"
    "bounds = hb.diagnostics.adaboost_bounds(hb.AdaBoostClassifier().fit(X, y), X, y)"
)
def adaboost_bounds(model: Any, X: Any, y: Any, sample_weight: Any = None) -> AdaBoostBounds:
    """Compare a binary AdaBoost's error on its training rows with the theoretical bounds."""
    require(model, AdaBoostClassifier, "adaboost_bounds", "an AdaBoostClassifier")
    if model.n_classes_ != 2:
        raise ValueError(f"The bounds hold for two classes, and the model has {model.n_classes_}.")
    y, weights = read_truth(model, X, y, sample_weight)
    errors, alphas = (
        model.estimator_errors_[: len(model)],
        model.estimator_weights_[: len(model)],
    )
    scores, wrong, losses = np.zeros(len(y)), [], []
    with np.errstate(over="ignore"):
        for alpha, outputs in zip(alphas, model.member_outputs(X), strict=True):
            scores += alpha * (2 * outputs.argmax(axis=1) - 1)
            wrong.append(weights @ ((scores > 0) != y))
            losses.append(weights @ np.exp(-(2 * y - 1) * scores))
        product = np.cumprod((1 - errors) * np.exp(-alphas) + errors * np.exp(alphas))
    rounds = np.arange(1, len(model) + 1)
    edge = np.exp(-2 * np.minimum.accumulate(0.5 - errors) ** 2 * rounds)
    edge = edge if model.learning_rate == 1 else np.full(len(rounds), np.nan)
    return AdaBoostBounds(rounds, errors, alphas, np.array(wrong), np.array(losses), product, edge)
