"""AdaBoost: each tree with the weights that it was fitted to."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.core.model import as_votes
from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.lab.problems import Problem
from hornbeam.lab.runs.base import Run
from hornbeam.lab.settings import Learner
from hornbeam.lab.tree_view import TreeView, leaves_of

# Regression predicts a weighted median, which takes a sort for every point at every step.
_MOST_MEDIAN_ROUNDS, _MEDIAN_RESOLUTION = 40, 80


class AdaBoostRun(Run):
    unit = "round"
    idea = (
        "AdaBoost fits small trees in turn. After each, the points that it got wrong gain weight, "
        "so the next attends to them. Better trees get a larger vote."
    )

    def __init__(self, problem: Problem, learner: Learner) -> None:
        super().__init__(problem, learner)
        if self.n_steps < self.estimator.n_estimators:
            is_perfect = self.estimator.estimator_errors_[self.n_steps - 1] == 0
            cause = "its tree made no error" if is_perfect else "no further tree beat chance"
            self.notes.append(f"AdaBoost stopped at round {self.n_steps}: {cause}.")
        elif self.n_steps < learner.n_estimators:
            self.notes.append(f"For regression, the lab shows at most {self.n_steps} rounds.")

    def _estimator(self) -> Any:
        tree = self._make("DecisionTree", max_depth=self.learner.depth)
        n_rounds, rate = self.learner.n_estimators, self.learner.rate
        if not self.problem.classes:
            n_rounds = min(n_rounds, _MOST_MEDIAN_ROUNDS)
        elif self.learner.depth == 1:
            # The textbook's learner has the least weighted error. Only a stump can be found so.
            tree.set_params(criterion="misclassification")
        return self._make("AdaBoost", estimator=tree, n_estimators=n_rounds, learning_rate=rate)

    @property
    def resolution(self) -> int:
        return super().resolution if self.problem.classes else _MEDIAN_RESOLUTION

    def _probabilities(self, estimator: Any, X: Array) -> Array:
        """Fractions of the weighted vote, since its probabilities are too alike to tell apart."""
        return np.asarray(estimator.fitted_.raw(X, None, estimator.n_jobs))

    @cached_property
    def weights(self) -> Array:
        """Rounds × points: those that each round was fitted to."""
        X, y, _ = self.problem.training
        return np.array(list(self.estimator.staged_sample_weights(X, y)))[: self.n_steps]

    def tree_view(self, step: int, chosen_class: int) -> TreeView:
        boxes, values = leaves_of(self.model, step - 1, self.problem)
        weights, flipped = self.weights[step - 1], self.problem.flipped
        caption = (
            f"Its weighted error ε is {self.estimator.estimator_errors_[step - 1]:.3f}, "
            f"and its vote α is {self.estimator.estimator_weights_[step - 1]:.3f}."
        )
        if flipped.any():
            caption += (
                f" Flipped labels: {counted(int(flipped.sum()), 'point')} ({flipped.mean():.0%}), "
                f"with {weights[flipped].sum():.0%} of the weight."
            )
        return TreeView(
            title=f"Round {step}: its tree and the weights",
            caption=caption,
            key="Area: the weight in this round.",
            boxes=boxes,
            values=self._for_all_classes(as_votes(values) if self.problem.classes else values),
            sizes=np.maximum(weights * len(weights), 1e-3),
        )
