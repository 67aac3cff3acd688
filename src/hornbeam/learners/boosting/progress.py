"""What a booster's callbacks are given."""

from __future__ import annotations

from typing import NamedTuple

from hornbeam.learners.boosting.booster import Step
from hornbeam.learners.boosting.config import BoostingConfig


class _Losses(NamedTuple):
    n_rounds: int
    train_loss: float
    validation_loss: float | None


class Progress(_Losses):
    """A callback gets one after each round, and returns True to stop the fit."""

    metrics: dict[str, float]
    """Those of `eval_metric`, on the validation rows. It is no item of the tuple."""


def progress_of(step: Step, config: BoostingConfig) -> Progress:
    loss, *values = step.validation or (None,)
    progress = Progress(step.n_rounds, step.train_loss, loss)
    names = (metric.name for metric in config.metrics)
    progress.metrics = dict(zip(names, values, strict=False))
    return progress
