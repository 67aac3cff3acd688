"""Poisson, gamma and Tweedie losses: half the deviance of a mean, whose logarithm is boosted."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam.core import losses, portable, sums, workers
from hornbeam.data.errors import refuse_rows
from hornbeam.jit import Array
from hornbeam.learners.objectives.families import RegressionLoss
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.outcomes import Outcomes
from hornbeam.trees.histogram.gradients import on_logarithms

_USUAL_MEANS = 1, 1e6
"""The mean of the positive targets is brought within these, where the penalties suit them."""
_UNSEEN_TOTAL, _LARGEST_LOGARITHM = 1e-3, 40
_ABOVE_ZERO = "The gamma loss takes targets above 0. For zeros, use loss='tweedie', power < 2."


def _log_of_sum(exponents: Array, factors: Array) -> float:
    """Of each factor times e to its exponent."""
    exponents = np.where(factors > 0, exponents, -np.inf)
    top = float(workers.highest(exponents.max(initial=-np.inf)))
    return top + float(portable.log(sums.total(portable.exp(exponents - top) * factors)))


def _warn_if_not_logarithms(outcomes: Outcomes, name: str) -> None:
    if name != "y" or outcomes.offset is None:
        return
    offsets = outcomes.offset if outcomes.weights is None else outcomes.offset[outcomes.weights > 0]
    if offsets.size and offsets.max() > _LARGEST_LOGARITHM:
        warnings.warn(
            f"The offset reaches {offsets.max():.4g}, which is too large for the logarithm of an "
            "exposure. If it is the exposure itself, pass its logarithm.",
            stacklevel=2,
        )


class Tweedie(RegressionLoss):
    """The variance is the mean to a `power`: 1 is Poisson's, and 2 the gamma distribution's."""

    name, rule, link = "tweedie", on_logarithms(losses.tweedie, __name__), "log"
    fixed_power = 0.0
    _lowest: float | None = None

    @classmethod
    def loss(cls, parameters: Mapping[str, Any]) -> Loss:
        power = cls.fixed_power or float(parameters["power"])
        return Loss({1.0: Poisson, 2.0: Gamma}.get(power, Tweedie), power)

    @classmethod
    def check_targets(cls, parameter: Any, outcomes: Outcomes, name: str) -> None:
        y, counted = outcomes.y, outcomes.weights is None or outcomes.weights > 0
        _warn_if_not_logarithms(outcomes, name)
        if parameter == 2:
            refuse_rows(counted & (y <= 0), name, "is 0 or less", _ABOVE_ZERO)
            return
        remedy = f"loss={cls.name!r} takes targets from 0 up."
        refuse_rows(counted & (y < 0), name, "is negative", remedy)
        if name == "y" and not workers.anywhere(np.any(counted & (y > 0))):
            raise ValueError(f"y is 0 in every row, but loss={cls.name!r} needs a positive sum.")

    @property
    def power(self) -> float:
        return float(self.parameter)

    def best_constant(self) -> Array:
        weights = np.broadcast_to(self._weights_or_one, self.y.shape)
        offset = np.zeros(len(self.y)) if self.offset is None else self.offset[:, 0]
        expected = _log_of_sum((2 - self.power) * offset, weights)
        if not workers.anywhere(self.y.any()):  # The few rows above 0 were all held out.
            return np.array([portable.log(_UNSEEN_TOTAL) - expected])
        return np.array([_log_of_sum((1 - self.power) * offset, weights * self.y) - expected])

    def choose_unit(self) -> None:
        weights = self._weights_or_one * (self.y > 0)
        mean = sums.mean(self.y, weights) if workers.anywhere(weights.any()) else 1.0
        self.unit = mean / float(np.clip(mean, *_USUAL_MEANS))
        self.rows.shape["unit"], self.rows.shape["log_unit"] = self.unit, portable.log(self.unit)

    def mean_loss(self, total: float) -> float:
        # Python 3.11's cached_property would hold a lock that workers in one process all need.
        if self._lowest is None:
            self._lowest = sums.mean(self._perfect_losses(), self.weights)
        return max(super().mean_loss(total) - self._lowest, 0.0)

    def _perfect_losses(self) -> Array:
        """What the kernel gives where the mean is the target. A deviance is counted from there."""
        y, power = self.y / self.unit, self.power
        logs = portable.log(y)
        if power == 1:
            return np.asarray(y - y * np.where(y > 0, logs, 0))
        if power == 2:
            return logs + 1
        return portable.exp(logs * (2 - power)) / ((2 - power) * (power - 1))

    def in_target_units(self, loss: float) -> float:
        return float(loss * portable.exp(portable.log(self.unit) * (2 - self.power)))


class Poisson(Tweedie):
    name, rule = "poisson", on_logarithms(losses.poisson, __name__)
    fixed_power = 1.0


class Gamma(Tweedie):
    name, rule = "gamma", on_logarithms(losses.gamma, __name__)
    fixed_power = 2.0
