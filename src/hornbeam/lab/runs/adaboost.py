"""AdaBoost: each member with the weights that it was fitted to."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.core.model import as_votes
from hornbeam.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from hornbeam.jit import Array
from hornbeam.lab.members import Member, counted, leaves_of
from hornbeam.lab.runs.base import Run

# An amount is a weighted median, which takes a sort for every point at every step.
_MOST_MEDIAN_ROUNDS, _MEDIAN_RESOLUTION = 40, 80


class AdaBoostRun(Run):
    unit = "round"
    idea = (
        "AdaBoost fits small trees in turn. After each, the points that it got wrong gain weight, "
        "so the next attends to them. Better trees get a larger say."
    )

    def _estimator(self) -> Any:
        kind = AdaBoostClassifier if self.problem.classes else AdaBoostRegressor
        n_rounds = self.learner.n_members
        tree = self._tree(self.learner.depth)
        if not self.problem.classes:
            n_rounds = min(n_rounds, _MOST_MEDIAN_ROUNDS)
        elif self.learner.depth == 1:
            # The textbook's learner has the least weighted error. Only a stump can be found so.
            tree.set_params(criterion="misclassification")
        return kind(tree, n_estimators=n_rounds, learning_rate=self.learner.rate)

    @property
    def name(self) -> str:
        return f"{super().name}, rate {self.learner.rate:g}"

    @property
    def remark(self) -> str:
        if self.n_steps == self.learner.n_members:
            return ""
        if self.n_steps == self.estimator.n_estimators:
            return f"For an amount, the lab shows at most {_MOST_MEDIAN_ROUNDS} rounds of AdaBoost."
        is_perfect = self.estimator.estimator_errors_[self.n_steps - 1] == 0
        cause = "its tree made no error" if is_perfect else "no further tree beat chance"
        return f"AdaBoost stopped at round {self.n_steps}: {cause}."

    @property
    def resolution(self) -> int:
        return super().resolution if self.problem.classes else _MEDIAN_RESOLUTION

    def _shares(self, estimator: Any, X: Array) -> Array:
        """Of the weighted vote. Its probabilities all lie too near the middle to be told apart."""
        return np.asarray(estimator.fitted_.raw(X, None, estimator.n_jobs))

    @cached_property
    def weights(self) -> Array:
        """Rounds × points: those that each round was fitted to."""
        X, y, _ = self.problem.training
        return np.array(list(self.estimator.staged_sample_weights(X, y)))[: self.n_steps]

    def member(self, step: int, chosen_class: int) -> Member:
        boxes, values = leaves_of(self.model, step - 1, self.problem)
        weights, flipped = self.weights[step - 1], self.problem.flipped
        caption = (
            f"Its weighted error ε is {self.estimator.estimator_errors_[step - 1]:.3f}, "
            f"and its say α is {self.estimator.estimator_weights_[step - 1]:.3f}."
        )
        if flipped.any():
            caption += (
                f" Flipped labels: {counted(int(flipped.sum()), 'point')} ({flipped.mean():.0%}), "
                f"with {weights[flipped].sum():.0%} of the weight."
            )
        return Member(
            title=f"Round {step}: its tree and the weights",
            caption=caption,
            key="Area: the weight in this round.",
            boxes=boxes,
            values=self._for_all_classes(as_votes(values) if self.problem.classes else values),
            sizes=np.maximum(weights * len(weights), 1e-3),
        )
