"""How good predictions are, beside the best that one constant answer could do."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.results import Result
from hornbeam.data.targets import read_numbers
from hornbeam.diagnostics.row_errors import row_losses, weighted_mean
from hornbeam.diagnostics.statistics import weighted_quantile
from hornbeam.diagnostics.targets import number_labels, weights_or_ones
from hornbeam.diagnostics.two_classes import RankedRows, count_cells, flagged, precision, rare_class
from hornbeam.diagnostics.wording import number
from hornbeam.jit import Array
from hornbeam.learners.metrics.thresholds import Cells
from hornbeam.learners.tasks import Classification

_TITLES = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC", "f1": "F1"}
_TITLES |= {"explained": "loss explained", "pinball": "pinball loss"}
_TITLES |= {"c_index": "C-index", "integrated_brier_score": "integrated Brier score"}
_TITLES |= {"r_score": "R-score", "qini": "Qini coefficient", "flagged": "fraction flagged"}
_LOSSES = ("rmse", "mae", "log_loss", "deviance", "pinball", "loss", "integrated_brier_score")
AT_THRESHOLD = ("precision", "recall", "f1")
OF_ONE_CLASS = ("average_precision", *AT_THRESHOLD)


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
        return self.name in _LOSSES


class ClassScore(NamedTuple):
    label: str
    rows: int
    recall: float
    precision: float
    """NaN if the class is never predicted."""


class Focus(NamedTuple):
    """Of two classes, the one that the scores `OF_ONE_CLASS` take as positive."""

    number: int
    label: str
    is_rare: bool
    threshold: float | None
    cells: Cells
    """At the threshold."""

    @property
    def matters(self) -> bool:
        """Whether its scores say something that accuracy does not."""
        return self.is_rare or self.threshold is not None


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
    focus: Focus | None = None

    @property
    def worth_showing(self) -> list[Score]:
        has_all = self.focus is None or self.focus.matters
        return [score for score in self.scores if has_all or score.name not in OF_ONE_CLASS]

    def __getitem__(self, name: str) -> Score:
        return {score.name: score for score in self.scores}[name]

    def _columns(self) -> dict[str, Any]:
        names, values, baselines = zip(*self.scores, strict=True)
        return {"metric": names, "model": values, "baseline": baselines}


def score_predictions(
    y: Any,
    predicted: Array,
    sample_weight: Any = None,
    *,
    classes: Array | None = None,
    threshold: float | None = None,
    positive: int | None = None,
) -> Scores:
    """`predicted` holds regression predictions or, given `classes`, a probability for each.

    Rows of weight 0, and rows whose prediction is NaN, are left out. The baseline is the best
    constant for these very rows, so a model that beats it has learned something.

    `threshold` and `positive` are for two classes, and are as in `Classification`. By default the
    positive class is the rare one, if there is one, and otherwise the second.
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
    truth, predicted, weights = truth[counted], predicted[counted], weights[counted]
    chosen = Classification(threshold=threshold).predicted_numbers(predicted)
    scores = _score_classes(truth, predicted, chosen, weights, labels)
    if len(classes) != 2 or not np.bincount(truth, minlength=2)[:2].all():
        return scores
    rare = rare_class(truth, weights)
    if positive is None:
        positive = 1 if rare is None else rare
    cells = count_cells(truth, chosen, weights, positive)
    more = score_one_class(RankedRows(truth, predicted, weights, positive), cells)
    focus = Focus(positive, labels[positive], positive == rare, threshold, cells)
    return replace(scores, scores=(*scores.scores, *more), focus=focus)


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


def score_one_class(ranked: RankedRows, cells: Cells) -> tuple[Score, ...]:
    """A constant flags all rows or none, so here the baseline flags as many rows at random."""
    rate, fraction = ranked.base_rate, float(flagged(cells) / sum(cells))
    return (
        Score("auc", ranked.counts.auc(), 0.5),
        Score("average_precision", ranked.counts.average_precision(), rate),
        Score("precision", float(precision(cells)), rate),
        Score("recall", float(cells.recall()), fraction),
        Score("f1", float(cells.f1()), 2 * rate * fraction / (rate + fraction)),
    )


def _score_classes(
    y: Array, probabilities: Array, chosen: Array, weights: Array, labels: list[str]
) -> Scores:
    n_known = probabilities.shape[1]
    totals = np.bincount(y, weights, len(labels))
    present = totals > 0
    fractions = totals[present] / totals.sum()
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
    naive = f"always {labels[totals.argmax()]!r}, with each class's frequency as its probability"
    return Scores(tuple(scores), len(y), naive, int(np.sum(y >= n_known)), tuple(by_class))
