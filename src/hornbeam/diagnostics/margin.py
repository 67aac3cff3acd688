"""Margins: by how much each row's own class leads, from −1 to 1."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.core.model import as_votes
from hornbeam.data.results import Result
from hornbeam.diagnostics.inputs import CLASSIFIER_BAGS, require
from hornbeam.diagnostics.row_errors import lead
from hornbeam.diagnostics.strength import out_of_bag_votes
from hornbeam.diagnostics.truth import read_truth
from hornbeam.estimators.adaboost import AdaBoostClassifier
from hornbeam.estimators.boosting import GradientBoostingClassifier
from hornbeam.jit import Array
from hornbeam.learners.averaging import running_means


@dataclass(frozen=True)
class Margins(Result):
    rounds: Array
    margins: Array
    """Rounds × rows."""

    def _columns(self) -> dict[str, Any]:
        n_rows = self.margins.shape[1]
        rounds, rows = np.repeat(self.rounds, n_rows), np.tile(np.arange(n_rows), len(self.rounds))
        return {"round": rounds, "row": rows, "margin": self.margins.ravel()}


@dataclass(frozen=True)
class SuspectRows(Result):
    """The likeliest to be mislabelled come first."""

    row: Array
    label: Array
    predicted: Array
    margin: Array
    weight: Array | None
    """For AdaBoost, the row's share of the weight, averaged over the rounds."""


def _staged_shares(model: Any, X: Any) -> Iterator[Array]:
    if isinstance(model, GradientBoostingClassifier):
        return model.staged_predict_proba(X)
    says = getattr(model, "estimator_weights_", np.ones(len(model)))
    return running_means(zip(map(as_votes, model.member_outputs(X)), says, strict=False))


def margins(model: Any, X: Any, y: Any, rounds: Sequence[int] | None = None) -> Margins:
    """Each row's margin after so many `rounds` or trees; by default after 1, 2, 5, 10 … and all.

    It is a lead in votes for a forest, in weighted votes for AdaBoost (yF / Σα with two classes),
    and in probability for gradient boosting.
    """
    kinds = AdaBoostClassifier, *CLASSIFIER_BAGS, GradientBoostingClassifier
    require(model, kinds, "margins", "an ensemble of classes")
    total = model.n_estimators_ if isinstance(model, GradientBoostingClassifier) else len(model)
    if rounds is None:
        rounds = [
            min(step * 10**power, total)
            for power in range(len(str(total)) + 1)
            for step in (1, 2, 5)
        ]
    wanted, (y, _) = sorted(set(rounds)), read_truth(model, X, y, None)
    if not wanted or not set(wanted) <= set(range(1, total + 1)):
        raise ValueError(f"rounds must be whole numbers from 1 to {total}. Got {rounds!r}.")
    stages = zip(range(1, wanted[-1] + 1), _staged_shares(model, X), strict=False)
    return Margins(
        np.array(wanted), np.array([lead(own, y) for count, own in stages if count in wanted])
    )


def suspect_rows(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, top: int | None = None
) -> SuspectRows:
    """Rank the training rows by their out-of-bag margin, or by the weight that AdaBoost gave them.

    Rows of weight 0, and rows that every member drew, are left out.
    """
    require(
        model,
        (AdaBoostClassifier, *CLASSIFIER_BAGS),
        "suspect_rows",
        "a forest, bagging or AdaBoost of classes",
    )
    (truth, given), weights = read_truth(model, X, y, sample_weight), None
    if isinstance(model, AdaBoostClassifier):
        shares = deque(_staged_shares(model, X), 1)[0]
        weights = sum(model.staged_sample_weights(X, y, sample_weight), np.zeros(())) / (
            len(model) + 1
        )
    else:
        shares = out_of_bag_votes(model, X)
    own = lead(shares, truth)
    rows = np.flatnonzero((given > 0) & ~np.isnan(own))
    rows = rows[
        np.argsort(own[rows] if weights is None else -weights[rows] / given[rows], kind="stable")
    ][:top]
    labels, predicted = model.classes_[truth[rows]], model.classes_[shares[rows].argmax(axis=1)]
    return SuspectRows(
        rows, labels, predicted, own[rows], None if weights is None else weights[rows]
    )
