"""When to stop adding rounds, and how many to keep."""

from __future__ import annotations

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
        self._to_beat, self._scale, self._tolerance = first, abs(first), tolerance

    def is_beaten_by(self, value: float, in_any_case: bool) -> bool:
        self._scale = max(self._scale, -value)  # A user's loss is counted down from 0.
        if is_beaten := in_any_case or value < self._to_beat - self._tolerance * self._scale:
            self._to_beat = value
        return is_beaten


class EarlyStopping:
    def __init__(
        self, first: Standing, patience: int, tolerance: float, fewest_rounds: int = 0
    ) -> None:
        """`tolerance` is a fraction of the first value, so the target's scale does not matter."""
        self._patience, self.best = patience, first
        self._shortfall, self._loss = (_Record(value, tolerance) for value in first)
        self._n_rounds = self._improved_at = 0
        self.fewest_rounds, self.best_n_rounds = fewest_rounds, 0

    def add(self, standing: Standing) -> None:
        self._n_rounds += 1
        is_early = self._n_rounds <= self.fewest_rounds
        is_tie = standing.shortfall == self.best.shortfall
        if is_early or standing < self.best:
            self.best, self.best_n_rounds = standing, self._n_rounds
        has_lower_loss = self._loss.is_beaten_by(standing.loss, is_early)
        if self._shortfall.is_beaten_by(standing.shortfall, is_early) or (
            is_tie and has_lower_loss
        ):
            self._improved_at = self._n_rounds

    @property
    def horizon(self) -> int:
        """How many rounds there will be if none improves from now on."""
        return self._improved_at + self._patience
