"""How good predictions are, beside the best that one constant answer could do."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.results import Result
from hornbeam.data.targets import read_numbers
from hornbeam.diagnostics.row_errors import row_losses, weighted_mean
from hornbeam.diagnostics.statistics import weighted_quantile
from hornbeam.diagnostics.targets import number_labels, weights_or_ones
from hornbeam.diagnostics.wording import number
from hornbeam.jit import Array

_TITLES = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC"}
_TITLES |= {"explained": "loss explained", "pinball": "pinball loss"}


class Score(NamedTuple):
    name: str
    value: float
    baseline: float

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, self.name.replace("_", " ").replace("ndcg", "NDCG"))

    @property
    def is_loss(self) -> bool:
        """Whether lower is better."""
        return self.name in ("rmse", "mae", "log_loss", "deviance", "pinball", "loss")


class ClassScore(NamedTuple):
    label: str
    rows: int
    recall: float
    precision: float
    """NaN if the class is never predicted."""


@dataclass(frozen=True)
class Scores(Result):
    scores: tuple[Score, ...]
    """The first is the loss to rank models by: RMSE or log loss."""
    n_rows: int
    baseline: str
    """The naive answer, as a phrase: "always the mean, 3.2"."""
    n_unknown: int = 0
    """Rows whose label the model never saw. They count as errors."""
    by_class: tuple[ClassScore, ...] = ()
    """For each class that some row has."""

    def __getitem__(self, name: str) -> Score:
        return {score.name: score for score in self.scores}[name]

    def _columns(self) -> dict[str, Any]:
        names, values, baselines = zip(*self.scores, strict=True)
        return {"metric": names, "model": values, "baseline": baselines}


def score_predictions(
    y: Any, predicted: Array, sample_weight: Any = None, *, classes: Array | None = None
) -> Scores:
    """`predicted` holds regression predictions or, given `classes`, a probability for each.

    Rows of weight 0, and rows whose prediction is NaN, are left out. The baseline is the best
    constant for these very rows, so a model that beats it has learned something.
    """
    if isinstance(classes, list) or predicted.ndim != (1 if classes is None else 2):
        raise ValueError("Scores take a model of one output.")
    n_rows = len(predicted)
    weights = weights_or_ones(sample_weight, n_rows)
    counted = (weights > 0) & ~np.isnan(predicted if classes is None else predicted[:, 0])
    if not counted.any():
        raise ValueError("There is no row to score.")
    if classes is None:
        targets = read_numbers(y, n_rows, "y", counted)
        return _score_regression(targets[counted], predicted[counted], weights[counted])
    truth, labels = number_labels(y, counted, classes)
    return _score_classes(truth[counted], predicted[counted], weights[counted], labels)


def figure(value: float) -> str:
    return number(float(value), digits=4)


def _score_regression(y: Array, predicted: Array, weights: Array) -> Scores:
    mean = weighted_mean(y, weights)
    median = weighted_quantile(y, 0.5, weights)
    error, spread = (weighted_mean((y - guess) ** 2, weights) for guess in (predicted, mean))
    sizes = (weighted_mean(np.abs(y - guess), weights) for guess in (predicted, median))
    scores = (
        Score("rmse", error**0.5, spread**0.5),
        Score("mae", *sizes),
        Score("r2", 1 - error / spread if spread else np.nan, 0.0),
    )
    naive = f"always the mean, {figure(mean)} (for MAE the median, {figure(median)})"
    return Scores(scores, len(y), naive)


def _area(is_positive: Array, probabilities: Array, weights: Array) -> float:
    """The area under the ROC curve. Importing scikit-learn's would slow every command."""
    ranks = np.unique(probabilities, return_inverse=True)[1]
    hits, misses = (np.bincount(ranks, weights * rows) for rows in (is_positive, ~is_positive))
    return float(hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum()))


def _score_classes(y: Array, probabilities: Array, weights: Array, labels: list[str]) -> Scores:
    n_known = probabilities.shape[1]
    totals = np.bincount(y, weights, len(labels))
    present = totals > 0
    fractions = totals[present] / totals.sum()
    chosen = probabilities.argmax(axis=1)
    is_right = chosen == y
    hits = np.bincount(y, weights * is_right, len(labels))[present]
    recalls = hits / totals[present]
    with np.errstate(invalid="ignore"):
        precisions = hits / np.bincount(chosen, weights, len(labels))[present]
    sizes = np.bincount(y, minlength=len(labels))[present]
    by_class = map(
        ClassScore, compress(labels, present), sizes.tolist(), recalls.tolist(), precisions.tolist()
    )
    # One more column, of zeros, stands for every label that the model never saw.
    losses = row_losses(np.pad(probabilities, [(0, 0), (0, 1)]), np.minimum(y, n_known), "log_loss")
    scores = [
        Score("log_loss", weighted_mean(losses, weights), float(fractions @ np.log(1 / fractions))),
        Score("accuracy", weighted_mean(is_right, weights), float(fractions.max())),
        Score("balanced_accuracy", float(recalls.mean()), 1 / len(fractions)),
    ]
    if n_known == 2 and present[:2].all():
        scores.append(Score("auc", _area(y == 1, probabilities[:, 1], weights), 0.5))
    naive = f"always {labels[totals.argmax()]!r}, with each class's frequency as its probability"
    return Scores(tuple(scores), len(y), naive, int(np.sum(y >= n_known)), tuple(by_class))
