"""Weight trials against each other by their out-of-fold predictions.

Weights come from greedy selection with replacement (Caruana and others 2004): a few times over, the
trial that most lowers the loss of the mean so far is added to it. Poor trials end with no weight.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from hornbeam.jit import Array
from hornbeam.learners.objectives.objective import Objective

_PICKS = 6


class Blender:
    def __init__(self, objectives: list[Objective], raws: list[Array]) -> None:
        """For each fold: the loss on its validation rows, and trials × outputs × rows."""
        self._objectives, self._raws = objectives, raws
        self._losses = cache(self._fold_losses)

    def _fold_losses(self, picks: tuple[int, ...]) -> Array:
        losses = []
        for objective, raws in zip(self._objectives, self._raws, strict=True):
            objective.raw[:] = sum(raws[pick] for pick in picks) / len(picks)
            losses.append(objective.in_target_units(objective.derive()) * objective.total_weight)
        return np.array(losses)

    def weights(self, without: int | None = None) -> Array:
        """Each trial's weight, chosen on all folds but the one numbered `without`."""
        counted, n_trials = np.arange(len(self._raws)) != without, len(self._raws[0])
        picks: tuple[int, ...] = ()
        for _ in range(_PICKS if n_trials > 1 else 1):
            picks = min(
                (tuple(sorted((*picks, trial))) for trial in range(n_trials)),
                key=lambda tried: float(self._losses(tried)[counted].sum()),
            )
        return np.bincount(picks, minlength=n_trials) / len(picks)
