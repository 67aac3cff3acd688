"""Bagging and forests: each tree with the rows that it drew."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.lab.runs.base import Run
from hornbeam.lab.tree_view import TreeView, leaves_of
from hornbeam.learners.averaging import running_means


class BaggingRun(Run):
    idea = (
        "Bagging fits each tree to its own sample of the points, drawn with replacement, and "
        "averages them. The points that a tree never drew can test it."
    )

    def _estimator(self) -> Any:
        tree = self._make("DecisionTree", max_depth=self.learner.depth)
        return self._make("Bagging", estimator=tree, n_estimators=self.learner.n_estimators)

    def _fit(self, estimator: Any) -> Any:
        # Trees this small grow in less time than threads take to pass the GIL to each other.
        return super()._fit(estimator.set_params(n_jobs=1)).set_params(n_jobs=None)

    @cached_property
    def _samples(self) -> list[Array]:
        return list(self.estimator.estimators_samples_)

    @cached_property
    def out_of_bag_errors(self) -> Array:
        """Over the points that some tree so far has left out; NaN while there are none."""
        X, y, _ = self.problem.training
        means = np.array(list(running_means(self.estimator.out_of_bag_members(X))))
        first = means[:, :, 0]
        predicted = self.estimator.classes_[means.argmax(axis=2)] if self.problem.classes else first
        is_out = ~np.isnan(first)
        with np.errstate(invalid="ignore"):
            return np.asarray(self._losses(predicted, y).sum(1, where=is_out) / is_out.sum(1))

    def tree_view(self, step: int, chosen_class: int) -> TreeView:
        boxes, values = leaves_of(self.model, step - 1, self.problem)
        draws = np.bincount(self._samples[step - 1], minlength=len(self.problem.training.y))
        n_out = int(np.sum(draws == 0))
        return TreeView(
            title=f"Tree {step} and its bootstrap sample",
            caption=f"It drew {len(draws) - n_out} different points and left out {n_out} "
            f"({n_out / len(draws):.0%}). It has {counted(len(boxes), 'leaf', 'leaves')}.",
            key="Area: times drawn. Hollow: out of bag.",
            boxes=boxes,
            values=self._for_all_classes(values),
            sizes=draws,
        )


class ForestRun(BaggingRun):
    idea = (
        "A forest is bagging in which each split may use only a random few of the features. "
        "That makes the trees less alike, so averaging removes more of their variance."
    )

    @property
    def _n_features(self) -> int:
        return min(self.learner.n_features, len(self.problem.features))

    def _estimator(self) -> Any:
        size = {"n_estimators": self.learner.n_estimators, "max_depth": self.learner.depth}
        return self._make("RandomForest", max_features=self._n_features, **size)

    @property
    def name(self) -> str:
        return f"{super().name}, {counted(self._n_features, 'feature')} per split"
