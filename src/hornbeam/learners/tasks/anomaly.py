"""Anomaly detection: there is no target, and a row's response is its anomaly score."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hornbeam.core.model import Link, Model
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Anomaly(Task):
    response_method = "anomaly_score"
    threshold: float = 0.5
    """A row whose score is above it is an anomaly."""

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        return self, Outcomes(np.zeros(n_rows), weights)

    def predictions(self, raw: Array, link: Link) -> Array:
        return np.where(self.response(raw, link)[:, 0] > self.threshold, -1, 1)

    def saved(self) -> dict[str, Any]:
        return {"threshold": self.threshold}

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        if (model.link, model.combination, model.n_outputs) != ("log", "mean", 1):
            raise ValueError("its trees are not an isolation forest's")
        if not math.isfinite(saved["threshold"]):
            raise ValueError("its threshold is not finite")
        return cls(float(saved["threshold"]))
