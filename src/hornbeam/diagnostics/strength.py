"""Breiman's (2001) bound on a forest's error, estimated out of bag as in his appendix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.core.model import as_votes
from hornbeam.data.results import Result
from hornbeam.diagnostics.inputs import CLASSIFIER_BAGS, require
from hornbeam.diagnostics.row_errors import lead
from hornbeam.diagnostics.truth import read_truth
from hornbeam.jit import Array
from hornbeam.learners.averaging import final_means


@dataclass(frozen=True)
class Strength(Result):
    strength: float
    """The mean margin of the vote."""
    correlation: float
    """The mean correlation of the trees' raw margins; not the ρ of `variance_curve`."""
    bound: float
    """correlation × (1 − strength²) / strength². Infinite unless the strength is positive."""
    error: float
    """Of the out-of-bag vote."""


def out_of_bag_votes(model: Any, X: Any) -> Array:
    """Rows × classes: shares of the votes of the members that left a row out, or NaN."""
    votes, counts = final_means(
        (as_votes(outputs), is_out) for outputs, is_out in model.out_of_bag_members(X)
    )
    if not counts.any():
        raise ValueError("No row was left out of any bag. Fit with bootstrap=True or max_samples.")
    return votes


def strength_and_correlation(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Strength:
    """`X` and `y` are those that the model was fitted on."""
    require(model, CLASSIFIER_BAGS, "strength_and_correlation", "a forest or bagging of classes")
    (y, weights), votes = read_truth(model, X, y, sample_weight), out_of_bag_votes(model, X)
    weights, votes = weights * ~np.isnan(votes[:, 0]), np.nan_to_num(votes)
    margins = lead(votes, y)
    strength = float(np.average(margins, weights=weights))
    rivals = np.where(y[:, None] == np.arange(votes.shape[1]), -1, votes).argmax(axis=1)
    deviations = []
    for outputs, is_out in model.out_of_bag_members(X):
        if (own := weights * is_out).any():
            chosen = outputs.argmax(axis=1)
            right = np.average(chosen == y, weights=own)
            rival = np.average(chosen == rivals, weights=own)
            deviations.append(np.sqrt(max(right + rival - (right - rival) ** 2, 0)))
    spread = float(np.mean(deviations)) ** 2
    correlation = (
        float(np.average((margins - strength) ** 2, weights=weights)) / spread if spread else 0.0
    )
    bound = correlation * (1 - strength**2) / strength**2 if strength > 0 else np.inf
    return Strength(
        strength, correlation, bound, float(np.average(votes.argmax(axis=1) != y, weights=weights))
    )
