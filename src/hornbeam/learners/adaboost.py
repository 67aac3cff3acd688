"""AdaBoost: SAMME (Zhu et al. 2009) for classes, and AdaBoost.R2 (Drucker 1997) for amounts.

Weights are kept as logarithms, so that no learning rate can make them overflow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core import portable
from hornbeam.jit import Array

_LOWEST_LOG_WEIGHT = -600.0
_ROUNDING = 1e-12


class Round(NamedTuple):
    learner: Any
    error: float
    say: float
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
    def say_share(self) -> float:
        """With two classes the textbook halves the step, and moves right and wrong rows apart."""
        return 0.5 if self.n_classes == 2 else 1.0


@dataclass(frozen=True)
class R2:
    y: Array
    loss: str
    chance = 0.5
    say_share = 1.0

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


def adaboost_rounds(
    rule: Samme | R2,
    fit_learner: Callable[[int, Array], tuple[Any, Array]],
    weights: Array,
    n_rounds: int,
    learning_rate: float,
) -> Iterator[Round]:
    """`fit_learner` goes from a round and its row weights to a learner and its predictions."""
    shifts, current, total_say = np.zeros(len(weights)), weights, 0.0
    for number in range(n_rounds):
        shares = current / current.sum()
        learner, predicted = fit_learner(number, current)
        losses = rule.losses(predicted)
        error = float((shares * losses).sum())
        if error <= 0:
            # The textbook's weight is infinite. This one also outweighs all the others together.
            yield Round(learner, 0.0, 2 * total_say + rule.say_share, shares)
            return
        if error >= rule.chance - _ROUNDING:
            if number == 0 and isinstance(rule, Samme):
                raise ValueError(
                    f"The first learner's weighted error is {error:.3f}, no better than chance, so "
                    "AdaBoost cannot start. Use a deeper tree, or columns that bear on the target."
                )
            if number == 0:
                yield Round(learner, error, 1.0, shares)
            return
        step = learning_rate * rule.step(error)
        yield Round(learner, error, step * rule.say_share, shares)
        total_say += step * rule.say_share
        shifts += step * losses
        shifts = np.maximum(shifts - shifts.max(), _LOWEST_LOG_WEIGHT)
        current = weights * portable.exp(shifts)
        current *= weights.sum() / current.sum()
