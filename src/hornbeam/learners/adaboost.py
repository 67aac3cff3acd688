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
    """That of the trees. It shapes each of them, but does not count in their errors."""
    n_jobs: int | None = None
    verbose: int | None = None


class Round(NamedTuple):
    learner: Any
    error: float
    weight: float
    """The learner's weight in the ensemble."""
    row_weights: Array
    """Those that it was fitted to. They sum to 1."""


@dataclass(frozen=True)
class Samme:
    y: Array
    n_classes: int

    def losses(self, predicted: Array) -> Array:
        return np.asarray(predicted != self.y)

    @property
    def chance(self) -> float:
        return 1 - 1 / self.n_classes

    def step(self, error: float) -> float:
        return _log_odds_against(error) + float(portable.log(self.n_classes - 1))

    @property
    def step_fraction(self) -> float:
        """With two classes the textbook halves the step, and moves right and wrong rows apart."""
        return 0.5 if self.n_classes == 2 else 1.0


@dataclass(frozen=True)
class R2:
    y: Array
    loss: str
    chance = 0.5
    step_fraction = 1.0

    def losses(self, predicted: Array) -> Array:
        errors = np.abs(predicted - self.y)
        errors /= errors.max() or 1
        if self.loss == "exponential":
            return -portable.expm1(-errors)
        return np.asarray(errors**2 if self.loss == "square" else errors)

    def step(self, error: float) -> float:
        return _log_odds_against(error)


def _log_odds_against(error: float) -> float:
    return float(portable.log(1 - error) - portable.log(error))


def rule_for(examples: CartExamples, loss: str) -> Samme | R2:
    return (
        R2(examples.y[0], loss)
        if examples.classes is None
        else Samme(examples.y[0], examples.width)
    )


def train_adaboost(
    config: AdaBoostConfig, tree: CartConfig, train: Dataset
) -> tuple[Model, list[Round]]:
    """Classification trees are fitted to the row weights, and regression trees to a resample."""
    examples = CartExamples.of(train)
    prepared, has_classes = prepare(tree, examples, config.n_jobs), examples.classes is not None
    prepared = replace(
        prepared, settings=replace(prepared.settings, is_bootstrapped=not has_classes)
    )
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

    with shared_cart(prepared, config.n_jobs) as cart:
        rounds = run_rounds(config, examples, fit_tree)
    model = with_trees(
        prepared.blank, [done.learner._replace(weight=done.weight) for done in rounds]
    )
    changes: Any = {"link": "samme", "votes": True} if has_classes else {"combination": "median"}
    return replace(model, **changes), rounds


def run_rounds(
    config: AdaBoostConfig, examples: CartExamples, fit_learner: FitLearner
) -> list[Round]:
    """They are returned without their row weights."""
    rule, weights, rounds = rule_for(examples, config.loss), examples.weights_or_ones, []
    with progress_bar(config.verbose, "rounds") as advance:
        for done in adaboost_rounds(
            rule, fit_learner, weights, config.n_estimators, config.learning_rate
        ):
            rounds.append(done._replace(row_weights=np.empty(0)))
            advance(config.n_estimators)
    return rounds


def replayed_weights(
    config: AdaBoostConfig, examples: CartExamples, outputs: Iterator[Array]
) -> Iterator[Array]:
    """Given each learner's outputs: each round's row weights, and those left after the last."""
    n_learners, last, count = config.n_estimators, np.empty(0), 0

    def replay(number: int, weights: Array) -> tuple[Any, Array]:
        nonlocal last
        last = weights / weights.sum()
        if number == n_learners:
            return None, examples.y[0]
        used = next(outputs)[examples.rows]
        return None, used[:, 0] if examples.classes is None else used.argmax(axis=1)

    rule, weights = rule_for(examples, config.loss), examples.weights_or_ones
    for done in adaboost_rounds(rule, replay, weights, n_learners + 1, config.learning_rate):
        count += 1
        yield done.row_weights
    yield from [last] * (n_learners + 1 - count)  # A perfect learner leaves them as they were.


def adaboost_rounds(
    rule: Samme | R2,
    fit_learner: FitLearner,
    weights: Array,
    n_rounds: int,
    learning_rate: float,
) -> Iterator[Round]:
    shifts, current, total_weight = np.zeros(len(weights)), weights, 0.0
    for number in range(n_rounds):
        normalized = current / current.sum()
        learner, predicted = fit_learner(number, current)
        losses = rule.losses(predicted)
        error = float((normalized * losses).sum())
        if error <= 0:
            # The textbook's weight is infinite. This one also outweighs all the others together.
            yield Round(learner, 0.0, 2 * total_weight + rule.step_fraction, normalized)
            return
        if error >= rule.chance - _ROUNDING:
            if number == 0 and isinstance(rule, Samme):
                raise ValueError(
                    f"The first learner's weighted error is {error:.3f}, no better than chance, so "
                    "AdaBoost cannot start. Use a deeper tree, or columns that bear on the target."
                )
            if number == 0:
                yield Round(learner, error, 1.0, normalized)
            return
        step = learning_rate * rule.step(error)
        yield Round(learner, error, step * rule.step_fraction, normalized)
        total_weight += step * rule.step_fraction
        shifts += step * losses
        shifts = np.maximum(shifts - shifts.max(), _LOWEST_LOG_WEIGHT)
        current = weights * portable.exp(shifts)
        current *= weights.sum() / current.sum()
