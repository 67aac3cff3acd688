"""The task that the guide for contributors adds: labels that have an order, such as sizes."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.data.targets import read_labels, renumber_labels
from hornbeam.estimators.boosting import Boosting
from hornbeam.learners.objectives import Squared
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.outcomes import Outcomes
from hornbeam.learners.tasks import Task


@dataclass(frozen=True, eq=False)
class Ordinal(Task):
    metric = "accuracy"
    labels: np.ndarray | None = None

    def read(self, y, n_rows, weights, groups=None, suffix=""):
        found, ranks = read_labels(y, n_rows, f"y{suffix}")
        labels = found if self.labels is None else self.labels  # A validation set has the same.
        ranks = renumber_labels(found, ranks, labels, f"y{suffix}")
        return Ordinal(labels), Outcomes(ranks.astype(np.float64), weights)

    def predictions(self, raw, link):
        return self.labels[np.rint(raw[:, 0]).clip(0, len(self.labels) - 1).astype(int)]

    def score(self, y, predictions, sample_weight):
        return float(np.average(predictions == np.asarray(y), weights=sample_weight))

    def saved(self):
        return {"labels": self.labels}

    @classmethod
    def restore(cls, saved, model):
        return cls(saved["labels"])


class GradientBoostingOrdinal(Boosting, BaseEstimator):
    _task = Ordinal

    def _loss(self, task):
        return Loss(Squared)
