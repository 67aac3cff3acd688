"""Margins: by how much each row's true class leads the vote, from −1 to 1."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.core.model import as_votes
from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import BAGGED_CLASSIFIERS, require
from hornbeam.diagnostics.row_errors import row_margins, weighted_mean
from hornbeam.diagnostics.targets import read_truth
from hornbeam.estimators.adaboost import AdaBoostClassifier
from hornbeam.estimators.boosting import GradientBoostingClassifier
from hornbeam.jit import Array
from hornbeam.learners.averaging import final_means, running_means


@dataclass(frozen=True)
class Margins(Result):
    """The margin of each row as trees are added.

    Attributes
    ----------
    rounds, margins : ndarray
        The numbers of trees or rounds, and the margins after each, as rounds × rows.
    """

    rounds: Array
    margins: Array

    def _columns(self) -> dict[str, Any]:
        n_rows = self.margins.shape[1]
        rounds, rows = np.repeat(self.rounds, n_rows), np.tile(np.arange(n_rows), len(self.rounds))
        return {"round": rounds, "row": rows, "margin": self.margins.ravel()}


@dataclass(frozen=True)
class SuspectRows(Result):
    """Training rows, with those likeliest to be mislabelled first.

    Attributes
    ----------
    row, label, predicted, margin : ndarray
        The row's position, its given and its predicted class, and its margin.
    weight : ndarray or None
        For AdaBoost, the row's fraction of the total weight, averaged over the rounds.
    """

    row: Array
    label: Array
    predicted: Array
    margin: Array
    weight: Array | None


def _staged_votes(model: Any, X: Any) -> Iterator[Array]:
    if isinstance(model, GradientBoostingClassifier):
        return model.staged_predict_proba(X)
    weights = getattr(model, "estimator_weights_", np.ones(len(model)))
    return running_means(zip(map(as_votes, model.member_outputs(X)), weights, strict=False))


@documented("result = hb.diagnostics.margins(classifier, X, y, [5, 20])")
def margins(model: Any, X: Any, y: Any, rounds: Sequence[int] | None = None) -> Margins:
    """Measure by how much each row's true class leads, by default after 1, 2, 5, 10 … trees.

    It is a lead in votes for a forest, in weighted votes for AdaBoost (yF / Σα with two classes),
    and in probability for gradient boosting.
    """
    kinds = AdaBoostClassifier, *BAGGED_CLASSIFIERS, GradientBoostingClassifier
    require(model, kinds, "margins", "an ensemble of classes")
    total = model.n_estimators_ if isinstance(model, GradientBoostingClassifier) else len(model)
    if rounds is None:
        powers = range(len(str(total)) + 1)
        rounds = [min(step * 10**power, total) for power in powers for step in (1, 2, 5)]
    wanted, (y, _) = sorted(set(rounds)), read_truth(model, X, y, None)
    if not wanted or not set(wanted) <= set(range(1, total + 1)):
        raise ValueError(f"rounds must be whole numbers from 1 to {total}. Got {rounds!r}.")
    stages = zip(range(1, wanted[-1] + 1), _staged_votes(model, X), strict=False)
    found = [row_margins(votes, y) for count, votes in stages if count in wanted]
    return Margins(np.array(wanted), np.array(found))


@documented("suspects = hb.diagnostics.suspect_rows(classifier, X, y, top=5)")
def suspect_rows(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, top: int | None = None
) -> SuspectRows:
    """Rank the training rows by their out-of-bag margin, or by the weight that AdaBoost gave them.

    Rows of weight 0, and rows that every member drew, are left out.
    """
    kinds = AdaBoostClassifier, *BAGGED_CLASSIFIERS
    require(model, kinds, "suspect_rows", "a forest, bagging or AdaBoost of classes")
    (truth, given), weights = read_truth(model, X, y, sample_weight), None
    if isinstance(model, AdaBoostClassifier):
        votes = deque(_staged_votes(model, X), 1)[0]
        total = sum(model.staged_sample_weights(X, y, sample_weight), np.zeros(()))
        weights = total / (len(model) + 1)
    else:
        votes = _out_of_bag_votes(model, X)
    margin = row_margins(votes, truth)
    rows = np.flatnonzero((given > 0) & ~np.isnan(margin))
    keys = margin[rows] if weights is None else -weights[rows] / given[rows]
    rows = rows[np.argsort(keys, kind="stable")][:top]
    labels, predicted = model.classes_[truth[rows]], model.classes_[votes[rows].argmax(axis=1)]
    weights = None if weights is None else weights[rows]
    return SuspectRows(rows, labels, predicted, margin[rows], weights)


@dataclass(frozen=True)
class Strength(Result):
    """Breiman's (2001) bound on a forest's error, estimated out of bag as in his appendix.

    Attributes
    ----------
    strength, correlation : float
        The mean margin s of the vote, and the mean correlation ρ̄ of the trees' raw margins.
    bound, error : float
        ρ̄(1 − s²)/s², which is infinite unless s is positive, and the out-of-bag error rate.
    """

    strength: float
    correlation: float
    bound: float
    error: float


def _out_of_bag_votes(model: Any, X: Any) -> Array:
    """Rows × classes: fractions of the votes of the members that left a row out, or NaN."""
    members = model.out_of_bag_members(X)
    votes, counts = final_means((as_votes(outputs), is_out) for outputs, is_out in members)
    if not counts.any():
        raise ValueError("No row was left out of any bag. Fit with bootstrap=True or max_samples.")
    return votes


@documented("result = hb.diagnostics.strength_and_correlation(classifier, X, y)")
def strength_and_correlation(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Strength:
    """Estimate how accurate a forest's trees are and how alike, from its training rows."""
    require(model, BAGGED_CLASSIFIERS, "strength_and_correlation", "a forest or bagging of classes")
    (y, weights), votes = read_truth(model, X, y, sample_weight), _out_of_bag_votes(model, X)
    weights, votes = weights * ~np.isnan(votes[:, 0]), np.nan_to_num(votes)
    margin = row_margins(votes, y)
    strength = weighted_mean(margin, weights)
    rivals = np.where(y[:, None] == np.arange(votes.shape[1]), -1, votes).argmax(axis=1)
    deviations = []
    for outputs, is_out in model.out_of_bag_members(X):
        if (left_out := weights * is_out).any():
            chosen = outputs.argmax(axis=1)
            right, rival = (weighted_mean(chosen == label, left_out) for label in (y, rivals))
            deviations.append(np.sqrt(max(right + rival - (right - rival) ** 2, 0)))
    spread = float(np.mean(deviations)) ** 2
    correlation = weighted_mean((margin - strength) ** 2, weights) / spread if spread else 0.0
    bound = correlation * (1 - strength**2) / strength**2 if strength > 0 else np.inf
    return Strength(strength, correlation, bound, weighted_mean(votes.argmax(axis=1) != y, weights))
