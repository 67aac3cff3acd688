"""How a model's predictions differ from the truth: by class, by confidence and by size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.evaluation import Judged, require_judged
from hornbeam.diagnostics.row_errors import row_margins
from hornbeam.diagnostics.statistics import (
    bin_means,
    bin_numbers,
    effective_counts,
    weighted_quantile,
    wilson_interval,
)
from hornbeam.jit import Array

_MOST_BINS, _ROWS_PER_BIN = 10, 30


@dataclass(frozen=True)
class Confusion(Result):
    """A confusion matrix, as the pairs of classes that occur, the commonest first.

    Attributes
    ----------
    labels : list of str
        The model's classes, then any that it never saw. `recall` has a value for each.
    actual, predicted, count : ndarray
        Each pair's positions in `labels`, and the total weight of its rows.
    """

    labels: list[str]
    actual: Array
    predicted: Array
    count: Array

    @property
    def totals(self) -> Array:
        return np.bincount(self.actual, self.count, len(self.labels))

    @property
    def recall(self) -> Array:
        """For each label, the fraction of its rows that are predicted right; NaN if it has none."""
        return bin_means(self.actual, self.actual == self.predicted, self.count, len(self.labels))

    def _columns(self) -> dict[str, Any]:
        labels = np.array(self.labels, object)
        pairs = {"actual": labels[self.actual], "predicted": labels[self.predicted]}
        return pairs | {"count": self.count}


@dataclass(frozen=True)
class Calibration(Result):
    """A calibration curve. `gap` is its expected calibration error.

    Attributes
    ----------
    promised, observed, share : ndarray
        For each bin: the mean probability, the observed frequency, and its fraction of the rows.
    low, high : ndarray
        A 95% confidence interval for `observed`.
    label : str or None
        The class whose probability is checked. With over two classes it is each row's likeliest.
    """

    promised: Array
    observed: Array
    low: Array
    high: Array
    share: Array
    label: str | None

    @property
    def gap(self) -> float:
        """The expected calibration error."""
        return float(self.share @ np.abs(self.observed - self.promised))


@dataclass(frozen=True)
class Residuals(Result):
    """Actual less predicted, in bins of the prediction.

    Attributes
    ----------
    predicted, mean, doubt : ndarray
        Each bin's mean prediction, its mean residual, and two standard errors of that.
    low, high, size : ndarray
        The 10th and 90th percentiles of its residuals, and their mean absolute value.
    """

    predicted: Array
    mean: Array
    doubt: Array
    low: Array
    high: Array
    size: Array


def class_labels(judged: Judged, diagnostic: str) -> list[str]:
    require_judged(judged, diagnostic)
    if judged.labels is None:
        raise ValueError(f"{diagnostic} takes a classifier, not {type(judged.model).__name__}.")
    return judged.labels


def require_regressor(judged: Judged, diagnostic: str) -> None:
    require_judged(judged, diagnostic)
    if judged.kind in ("classes", "ranking"):
        raise ValueError(f"{diagnostic} takes a regressor, not {type(judged.model).__name__}.")


def bin_count(judged: Judged) -> int:
    return int(np.clip(len(judged) // _ROWS_PER_BIN, 2, _MOST_BINS))


@documented("recall = hb.diagnostics.confusion(judged).recall")
def confusion(judged: Judged) -> Confusion:
    """Count how often each class is predicted as each other one."""
    labels = class_labels(judged, "confusion")
    pairs, places = np.unique(judged.y * len(labels) + judged.answers, return_inverse=True)
    counts = np.bincount(places, judged.weights)
    order = np.argsort(-counts, kind="stable")
    return Confusion(labels, *np.divmod(pairs[order], len(labels)), counts[order])


@documented("error = hb.diagnostics.calibration(judged).gap")
def calibration(judged: Judged, *, focus: int | None = None) -> Calibration:
    """Compare predicted probabilities with how often the outcomes occur.

    Parameters
    ----------
    focus : int, optional
        Of two classes, the position of the one to check. By default it is the positive one.
    """
    labels, weights = class_labels(judged, "calibration"), judged.weights
    focus = judged.positive if focus is None else focus
    is_binary = judged.predicted.shape[1] == 2
    promised = judged.predicted[:, focus] if is_binary else judged.predicted.max(axis=1)
    happened = judged.y == (focus if is_binary else judged.answers)
    # Bins of equal size crowd where the rows are, and bins of equal width may be nearly empty.
    by_size = (promised - promised.min()) / (np.ptp(promised) or 1)
    place = rankdata(promised) / len(promised) + by_size
    coarse = np.minimum(place / 2 * bin_count(judged), bin_count(judged) - 1).astype(np.intp)
    bins = np.unique(coarse, return_inverse=True)[1]
    observed = bin_means(bins, happened, weights)
    return Calibration(
        bin_means(bins, promised, weights),
        observed,
        *wilson_interval(observed, effective_counts(bins, weights)),
        np.bincount(bins, weights) / weights.sum(),
        labels[focus] if is_binary else None,
    )


@documented("result = hb.diagnostics.residuals(hb.diagnostics.judge(regressor, X_test, y_test))")
def residuals(judged: Judged) -> Residuals:
    """Summarise a regressor's errors, from its lowest predictions to its highest."""
    require_regressor(judged, "residuals")
    bins, weights = bin_numbers(judged.answers, bin_count(judged)), judged.weights
    errors = judged.y - judged.answers
    members = (bins == at for at in range(bins.max() + 1))
    ends = np.array([weighted_quantile(errors[at], [0.1, 0.9], weights[at]) for at in members])
    predicted = bin_means(bins, judged.answers, weights)
    mean, size = bin_means(bins, errors, weights), bin_means(bins, np.abs(errors), weights)
    variances = bin_means(bins, (errors - mean[bins]) ** 2, weights)
    doubt = 2 * np.sqrt(variances / effective_counts(bins, weights))
    return Residuals(predicted, mean, doubt, ends[:, 0], ends[:, 1], size)


def outlier_scores(judged: Judged) -> Array:
    """How unexpected each row's target is; the highest may be errors in the data.

    For classes it is the margin by which another class leads. For regression it is the error, as
    a multiple of the usual one for a prediction of that size.
    """
    if judged.labels is not None:
        n_unknown = len(judged.labels) - judged.predicted.shape[1]
        return -row_margins(np.pad(judged.predicted, [(0, 0), (0, n_unknown)]), judged.y)
    require_regressor(judged, "outlier_scores")
    bins, sizes = bin_numbers(judged.answers, bin_count(judged)), np.abs(judged.y - judged.answers)
    # The largest errors are capped, or they would set the scale that they are measured by.
    caps = [np.quantile(sizes[bins == at], 0.98, method="lower") for at in range(bins.max() + 1)]
    usual = np.sqrt(bin_means(bins, np.minimum(sizes, np.take(caps, bins)) ** 2, judged.weights))
    # Where errors are nearly nil, a slight one should not lead the list.
    usual = np.maximum(usual, max(0.1 * judged.mean(sizes), 1e-300))
    middles = bin_means(bins, judged.answers, judged.weights)
    return np.asarray(sizes / np.interp(judged.answers, middles, usual))
