"""AdaBoost: SAMME (Zhu et al. 2009) for classes, and AdaBoost.R2 (Drucker 1997) for regression.

Weights are kept as logarithms, so that no learning rate can make them overflow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import portable
from hornbeam.core.building import with_trees
from hornbeam.core.model import MODEL_NODE, Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.learners.cart import CartConfig, CartExamples, prepare, shared_cart
from hornbeam.learners.dataset import Dataset
from hornbeam.learners.forest.bags import resample
from hornbeam.learners.progress import progress_bar
from hornbeam.learners.tasks.classification import class_factors

_LOWEST_LOG_WEIGHT = -600.0
_ROUNDING = 1e-12
FitLearner = Callable[[int, Array], tuple[Any, Array]]
"""From a round's number and its row weights to a learner and its predictions for those rows."""


@dataclass(frozen=True, kw_only=True)
class AdaBoostConfig:
    """Fields mean what the estimators' parameters of the same names do, and are already checked."""

    n_estimators: int
    learning_rate: float
    seed: int
    loss: str = "linear"
    class_weight: Any = None
    """The trees' parameter. It affects how they grow, but not their weighted errors."""
    n_jobs: int | None = None
    verbose: int | None = None


class Round(NamedTuple):
    learner: Any
    error: float
    weight: float
    """The learner's weight in the ensemble."""
    row_weights: Array
    """The weights that it was fitted with. They sum to 1."""


def train_adaboost(
    config: AdaBoostConfig, tree: CartConfig, train: Dataset
) -> tuple[Model, list[Round]]:
    """Classification trees are fitted to the row weights, and regression trees to a resample."""
    examples = CartExamples.of(train)
    prepared, has_classes = prepare(tree, examples, config.n_jobs), examples.classes is not None
    settings = replace(prepared.settings, is_bootstrapped=not has_classes)
    order, places, y = prepared.order, np.argsort(prepared.order), examples.y[0]
    factors: Any = 1.0
    if examples.classes and config.class_weight is not None:
        factors = class_factors(config.class_weight, examples.classes[0], y, examples.weights)[y]

    def fit_tree(number: int, weights: Array) -> tuple[Any, Array]:
        key = member_key(config.seed, Purpose.TREE, number)
        drawn = weights * factors if has_classes else resample(key, weights)
        grown = cart.grow(drawn[order].astype(np.float64), key)
        values = np.frombuffer(grown.values).reshape(-1, examples.width)
        by_node = values.argmax(axis=1) if has_classes else values[:, 0]
        by_node = by_node.take(np.frombuffer(grown.nodes, MODEL_NODE)["left"], mode="clip")
        if drawn.all():
            return grown, by_node[cart.leaves()][places]
        predictor = Predictor(with_trees(prepared.blank, [grown]))
        leaves = predictor.leaves(prepared.select(predictor.used_features), 1)
        return grown, by_node[leaves[examples.rows, 0]]

    with shared_cart(replace(prepared, settings=settings), config.n_jobs) as cart:
        rounds = run_rounds(config, examples, fit_tree)
    trees = [done.learner._replace(weight=done.weight) for done in rounds]
    changes: Any = {"link": "samme", "votes": True} if has_classes else {"combination": "median"}
    return replace(with_trees(prepared.blank, trees), **changes), rounds


def run_rounds(
    config: AdaBoostConfig, examples: CartExamples, fit_learner: FitLearner
) -> list[Round]:
    """Fit every round. To save memory, they are returned without their row weights."""
    rounds = []
    with progress_bar(config.verbose, "rounds") as advance:
        for done in _rounds(config, examples, fit_learner, config.n_estimators):
            rounds.append(done._replace(row_weights=np.empty(0)))
            advance(config.n_estimators)
    return rounds


def replayed_weights(
    config: AdaBoostConfig, examples: CartExamples, outputs: Iterator[Array]
) -> Iterator[Array]:
    """From each learner's outputs, find each round's row weights and those after the last round."""
    n_learners, last, count = config.n_estimators, np.empty(0), 0

    def replay(number: int, weights: Array) -> tuple[Any, Array]:
        nonlocal last
        last = weights / weights.sum()
        if number == n_learners:
            return None, examples.y[0]
        used = next(outputs)[examples.rows]
        return None, used[:, 0] if examples.classes is None else used.argmax(axis=1)

    for done in _rounds(config, examples, replay, n_learners + 1):
        count += 1
        yield done.row_weights
    yield from [last] * (n_learners + 1 - count)  # A perfect learner leaves them as they were.


def _r2_losses(errors: Array, loss: str) -> Array:
    errors = errors / (errors.max() or 1)
    if loss == "exponential":
        return -portable.expm1(-errors)
    return errors**2 if loss == "square" else errors


def _rounds(
    config: AdaBoostConfig, examples: CartExamples, fit_learner: FitLearner, n_rounds: int
) -> Iterator[Round]:
    y, weights, has_classes = examples.y[0], examples.weights_or_ones, examples.classes is not None
    n_classes = examples.width if has_classes else 2  # R2 has the formulas of two classes.
    # With two classes, the textbook halves a learner's weight.
    factor = 0.5 if has_classes and n_classes == 2 else 1.0
    shifts, current, total_weight = np.zeros(len(weights)), weights, 0.0
    for number in range(n_rounds):
        normalized = current / current.sum()
        learner, predicted = fit_learner(number, current)
        losses = predicted != y if has_classes else _r2_losses(abs(predicted - y), config.loss)
        error = float((normalized * losses).sum())
        if error <= 0:
            # The textbook's weight is infinite. This one also outweighs all the others together.
            yield Round(learner, 0.0, 2 * total_weight + factor, normalized)
            return
        if error >= 1 - 1 / n_classes - _ROUNDING:
            if number == 0 and has_classes:
                raise ValueError(
                    f"The first learner's weighted error is {error:.3f}, no better than chance, so "
                    "AdaBoost cannot start. Use a deeper tree, or columns that bear on the target."
                )
            if number == 0:
                yield Round(learner, error, 1.0, normalized)
            return
        log_odds = float(portable.log(1 - error) - portable.log(error))
        step = config.learning_rate * (log_odds + float(portable.log(n_classes - 1)))
        yield Round(learner, error, step * factor, normalized)
        total_weight += step * factor
        shifts += step * losses
        shifts = np.maximum(shifts - shifts.max(), _LOWEST_LOG_WEIGHT)
        current = weights * portable.exp(shifts)
        current *= weights.sum() / current.sum()
