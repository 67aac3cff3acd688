"""When to stop adding rounds, and how many to keep."""

from __future__ import annotations


class EarlyStopping:
    def __init__(
        self, first_loss: float, patience: int, tolerance: float, fewest_rounds: int = 0
    ) -> None:
        """`tolerance` is a fraction of the loss, so that the target's scale does not matter."""
        self._patience, self._tolerance = patience, tolerance
        self._scale, self.best_loss, self._to_beat = abs(first_loss), first_loss, first_loss
        self._n_rounds = self._improved_at = 0
        self.fewest_rounds, self.best_n_rounds = fewest_rounds, 0

    def add(self, loss: float) -> None:
        self._n_rounds += 1
        self._scale = max(self._scale, -loss)  # A user's loss is counted down from 0.
        is_early = self._n_rounds <= self.fewest_rounds
        if is_early or loss < self.best_loss:
            self.best_loss, self.best_n_rounds = loss, self._n_rounds
        if is_early or loss < self._to_beat - self._tolerance * self._scale:
            self._to_beat, self._improved_at = loss, self._n_rounds

    @property
    def horizon(self) -> int:
        """How many rounds there will be if none improves from now on."""
        return self._improved_at + self._patience
