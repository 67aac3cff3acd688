"""When to stop adding rounds, and how many to keep."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Standing(NamedTuple):
    """How good a model is on validation rows. Lower is better, and the loss breaks ties.

    Accuracy and F1 stay the same for many rounds in which the model is learning, as AUC does at 1.
    """

    shortfall: float
    """Of the metric that decides."""
    loss: float


class _Record:
    """The lowest value so far, to within a tolerance."""

    def __init__(self, first: float, tolerance: float) -> None:
        self._to_beat, self._tolerance = first, tolerance
        self._scale = abs(first) if math.isfinite(first) else 0.0

    def is_beaten_by(self, value: float, in_any_case: bool) -> bool:
        self._scale = max(self._scale, -value)  # A user's loss is counted down from 0.
        if is_beaten := in_any_case or value < self._to_beat - self._tolerance * self._scale:
            self._to_beat = value
        return is_beaten


@dataclass(frozen=True)
class StoppingRule:
    patience: int
    tolerance: float
    """A fraction of the first value, so that the target's scale does not matter."""
    fewest_rounds: int = 0
    waits_for_loss: bool = False
    """Whether the fit goes on while the loss falls, past a lucky early value of the metric."""
    least_fraction: float = 0.0
    """At least this fraction is kept of the rounds that have the lowest loss."""

    def best_n_rounds(self, standings: Sequence[Standing]) -> int:
        """Given the standings after 0, 1, 2... rounds."""
        losses = [standing.loss for standing in standings]
        first = max(int(losses.index(min(losses)) * self.least_fraction), self.fewest_rounds)
        return min(range(min(first, len(losses) - 1), len(losses)), key=standings.__getitem__)


class EarlyStopping:
    def __init__(self, rule: StoppingRule, first: Standing) -> None:
        self.rule, self.standings = rule, [first]
        self._shortfall, self._loss = (_Record(value, rule.tolerance) for value in first)
        self._lowest_shortfall, self._improved_at = first.shortfall, 0

    def add(self, standing: Standing) -> None:
        n_rounds = len(self.standings)
        self.standings.append(standing)
        is_early = n_rounds <= self.rule.fewest_rounds
        loss_counts = self.rule.waits_for_loss or standing.shortfall == self._lowest_shortfall
        self._lowest_shortfall = min(self._lowest_shortfall, standing.shortfall)
        has_lower_loss = self._loss.is_beaten_by(standing.loss, is_early) and loss_counts
        if self._shortfall.is_beaten_by(standing.shortfall, is_early) or has_lower_loss:
            self._improved_at = n_rounds

    @property
    def best_n_rounds(self) -> int:
        return self.rule.best_n_rounds(self.standings)

    @property
    def horizon(self) -> int:
        """How many rounds there will be if none improves from now on."""
        return self._improved_at + self.rule.patience
