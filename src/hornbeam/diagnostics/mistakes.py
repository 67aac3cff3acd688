"""How a model's answers differ from the truth: by class, by confidence and by size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from hornbeam.data.results import Result
from hornbeam.diagnostics.bands import band_means, band_numbers, effective_counts, share_range
from hornbeam.diagnostics.judged import Judged, require_judged
from hornbeam.diagnostics.row_errors import lead
from hornbeam.jit import Array

_MOST_BANDS, _ROWS_A_BAND = 10, 30


@dataclass(frozen=True)
class Confusion(Result):
    labels: list[str]
    actual: Array
    """Positions in `labels`. Only pairs that occur are here, the commonest first."""
    predicted: Array
    count: Array
    """By weight."""

    @property
    def totals(self) -> Array:
        return np.bincount(self.actual, self.count, len(self.labels))

    @property
    def recall(self) -> Array:
        """For each label, the share of its rows that are given it; NaN if it has none."""
        return band_means(self.actual, self.actual == self.predicted, self.count, len(self.labels))

    def _columns(self) -> dict[str, Any]:
        labels = np.array(self.labels, object)
        pairs = {"actual": labels[self.actual], "predicted": labels[self.predicted]}
        return pairs | {"count": self.count}


@dataclass(frozen=True)
class Calibration(Result):
    """With two classes, of `label`'s probability; with more, of the likeliest class's."""

    promised: Array
    """The mean probability in each band of rows."""
    observed: Array
    low: Array
    """With `high`, a 95% range for `observed`."""
    high: Array
    share: Array
    """Of the weight."""
    label: str | None

    @property
    def gap(self) -> float:
        """The expected calibration error."""
        return float(self.share @ np.abs(self.observed - self.promised))


@dataclass(frozen=True)
class Residuals(Result):
    """Actual less predicted, in bands of the prediction."""

    predicted: Array
    mean: Array
    doubt: Array
    """Two standard errors of `mean`."""
    low: Array
    """With `high`, the middle 80% of the band's residuals."""
    high: Array
    size: Array
    """The mean absolute residual."""


def class_labels(judged: Judged, diagnostic: str) -> list[str]:
    require_judged(judged, diagnostic)
    if judged.labels is None:
        raise ValueError(f"{diagnostic} takes a classifier, not {type(judged.model).__name__}.")
    return judged.labels


def require_amounts(judged: Judged, diagnostic: str) -> None:
    require_judged(judged, diagnostic)
    if judged.kind in ("classes", "ranking"):
        raise ValueError(f"{diagnostic} takes a regressor, not {type(judged.model).__name__}.")


def band_count(judged: Judged) -> int:
    return int(np.clip(len(judged) // _ROWS_A_BAND, 2, _MOST_BANDS))


def confusion(judged: Judged) -> Confusion:
    labels = class_labels(judged, "confusion")
    pairs, places = np.unique(judged.y * len(labels) + judged.answers, return_inverse=True)
    counts = np.bincount(places, judged.weights)
    order = np.argsort(-counts, kind="stable")
    return Confusion(labels, *np.divmod(pairs[order], len(labels)), counts[order])


def calibration(judged: Judged, *, focus: int = 1) -> Calibration:
    """How often what is given a probability comes about; of two classes, the one at `focus`."""
    labels, weights = class_labels(judged, "calibration"), judged.weights
    is_binary = judged.predicted.shape[1] == 2
    promised = judged.predicted[:, focus] if is_binary else judged.predicted.max(axis=1)
    happened = judged.y == (focus if is_binary else judged.answers)
    # Bands of equal size crowd where the rows are, and bands of equal width may be nearly empty.
    place = rankdata(promised) / len(promised) + (promised - promised.min()) / (
        np.ptp(promised) or 1
    )
    coarse = np.minimum(place / 2 * band_count(judged), band_count(judged) - 1).astype(np.intp)
    bands = np.unique(coarse, return_inverse=True)[1]
    observed = band_means(bands, happened, weights)
    return Calibration(
        band_means(bands, promised, weights),
        observed,
        *share_range(observed, effective_counts(bands, weights)),
        np.bincount(bands, weights) / weights.sum(),
        labels[focus] if is_binary else None,
    )


def residuals(judged: Judged) -> Residuals:
    require_amounts(judged, "residuals")
    bands, weights = band_numbers(judged.answers, band_count(judged)), judged.weights
    misses = judged.y - judged.answers
    members = (bands == band for band in range(bands.max() + 1))
    low, high = np.transpose(
        [
            np.quantile(misses[own], [0.1, 0.9], weights=weights[own], method="inverted_cdf")
            for own in members
        ]
    )
    predicted, mean, size = (
        band_means(bands, own, weights) for own in (judged.answers, misses, np.abs(misses))
    )
    variances = band_means(bands, (misses - mean[bands]) ** 2, weights)
    doubt = 2 * np.sqrt(variances / effective_counts(bands, weights))
    return Residuals(predicted, mean, doubt, low, high, size)


def surprises(judged: Judged) -> Array:
    """How hard each row's outcome is to believe; the highest may be errors in the data.

    For classes it is the margin by which another class leads. For amounts it is the error, as a
    multiple of the usual one for a prediction of that size.
    """
    if judged.labels is not None:
        n_unknown = len(judged.labels) - judged.predicted.shape[1]
        return -lead(np.pad(judged.predicted, [(0, 0), (0, n_unknown)]), judged.y)
    require_amounts(judged, "surprises")
    bands, sizes = (
        band_numbers(judged.answers, band_count(judged)),
        np.abs(judged.y - judged.answers),
    )
    # The wildest rows are reined in, or they would set the scale that they are measured by.
    caps = [np.quantile(sizes[bands == at], 0.98, method="lower") for at in range(bands.max() + 1)]
    usual = np.sqrt(band_means(bands, np.minimum(sizes, np.take(caps, bands)) ** 2, judged.weights))
    # Where errors are nearly nil, a slight one should not lead the list.
    usual = np.maximum(usual, max(0.1 * judged.mean(sizes), 1e-300))
    middles = band_means(bands, judged.answers, judged.weights)
    return np.asarray(sizes / np.interp(judged.answers, middles, usual))
