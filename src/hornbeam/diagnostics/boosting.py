"""AdaBoost's training error beside the bounds of Freund and Schapire (1997)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.inputs import require
from hornbeam.diagnostics.truth import read_truth
from hornbeam.estimators.adaboost import AdaBoostClassifier
from hornbeam.jit import Array


@dataclass(frozen=True)
class AdaBoostBounds(Result):
    round: Array
    weighted_error: Array
    """ε."""
    learner_weight: Array
    """α."""
    training_error: Array
    exponential_loss: Array
    """The mean of exp(−yF)."""
    product_bound: Array
    """Π 2√(ε(1 − ε)) at learning rate 1; at any rate, the product of the weights' normalisers."""
    edge_bound: Array
    """exp(−2γ²T), with γ the least edge ½ − ε so far. NaN unless the learning rate is 1."""


def adaboost_bounds(model: Any, X: Any, y: Any, sample_weight: Any = None) -> AdaBoostBounds:
    """`X` and `y` are those that the model was fitted on."""
    require(model, AdaBoostClassifier, "adaboost_bounds", "an AdaBoostClassifier")
    if model.n_classes_ != 2:
        raise ValueError(f"The bounds hold for two classes, and the model has {model.n_classes_}.")
    y, weights = read_truth(model, X, y, sample_weight)
    errors, says = model.estimator_errors_[: len(model)], model.estimator_weights_[: len(model)]
    scores, wrong, losses = np.zeros(len(y)), [], []
    with np.errstate(over="ignore"):
        for say, outputs in zip(says, model.member_outputs(X), strict=True):
            scores += say * (2 * outputs.argmax(axis=1) - 1)
            wrong.append(weights @ ((scores > 0) != y))
            losses.append(weights @ np.exp(-(2 * y - 1) * scores))
        product = np.cumprod((1 - errors) * np.exp(-says) + errors * np.exp(says))
    rounds = np.arange(1, len(model) + 1)
    edge_bound = np.exp(-2 * np.minimum.accumulate(0.5 - errors) ** 2 * rounds)
    edge_bound = edge_bound if model.learning_rate == 1 else np.full(len(rounds), np.nan)
    return AdaBoostBounds(
        rounds, errors, says, np.array(wrong), np.array(losses), product, edge_bound
    )
