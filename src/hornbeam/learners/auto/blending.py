"""Weight trials against each other by their out-of-fold predictions.

Weights come from greedy selection with replacement (Caruana and others 2004): a few times over, the
trial that most improves the mean so far is added to it. Poor trials end with no weight.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from hornbeam.jit import Array
from hornbeam.jit.team import ALONE
from hornbeam.learners.boosting.job import BoostingJob
from hornbeam.learners.metrics.monitor import Monitor, Values, pooled
from hornbeam.learners.objectives.custom import Custom
from hornbeam.learners.validation.stopping import Standing

_PICKS = 6


class Scorer:
    """Gives the loss and the metrics of some rows, for raw predictions as outputs × rows."""

    def __init__(
        self, job: BoostingJob, rows: Array, typical: Array, n_metrics: int | None
    ) -> None:
        """`typical` predictions set the loss's scale. A user's loss is counted from them."""
        self._objective, self._typical = job.objective(ALONE, rows), typical
        objective, dataset = self._objective, job.training
        objective.raw[:] = typical
        objective.choose_unit()
        objective.adapt()
        metrics, self.weight = job.config.metrics[:n_metrics], objective.total_weight
        self._monitor = Monitor(metrics, dataset.task, objective.link, dataset.outcomes.take(rows))

    def _loss(self, raw: Array) -> float:
        self._objective.raw[:] = raw
        return self._objective.in_target_units(self._objective.derive())

    def __call__(self, raw: Array) -> Values:
        if isinstance(self._objective, Custom):
            self._objective.resume_from(0.0)
            self._loss(self._typical)
        loss = self._loss(raw)
        return loss, *self._monitor(loss, lambda: raw)


class Blender:
    def __init__(self, job: BoostingJob, held_out: list[Array], raws: list[Array]) -> None:
        """For each fold: its validation rows, and their predictions as trials × outputs × rows."""
        self._config, self._raws = job.config, raws
        pairs = zip(held_out, raws, strict=True)
        self._scorers = [Scorer(job, rows, raw[0], 1) for rows, raw in pairs]
        self._sizes = np.array([scorer.weight for scorer in self._scorers], np.float64)
        self._values = cache(self._fold_values)

    def _fold_values(self, picks: tuple[int, ...]) -> Array:
        means = (raws[list(picks)].sum(axis=0) / len(picks) for raws in self._raws)
        return np.array([[score(raw)] for score, raw in zip(self._scorers, means, strict=True)])

    def weights(self, without: int | None = None) -> Array:
        """Each trial's weight, chosen on all folds but the one numbered `without`."""
        sizes, n_trials = self._sizes * (np.arange(len(self._raws)) != without), len(self._raws[0])

        def standing(tried: tuple[int, ...]) -> Standing:
            return self._config.standing(pooled(self._values(tried), sizes)[0].tolist())

        picks: tuple[int, ...] = ()
        for _ in range(_PICKS if n_trials > 1 else 1):
            picks = min((tuple(sorted((*picks, trial))) for trial in range(n_trials)), key=standing)
        return np.bincount(picks, minlength=n_trials) / len(picks)
