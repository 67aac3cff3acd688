"""Bagging and forests: each member with the rows that it drew."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.estimators.bagging import BaggingClassifier, BaggingRegressor
from hornbeam.estimators.forest import RandomForestClassifier, RandomForestRegressor
from hornbeam.jit import Array
from hornbeam.lab.members import Member, counted, leaves_of
from hornbeam.lab.runs.base import Run
from hornbeam.learners.averaging import running_means


class BaggingRun(Run):
    idea = (
        "Bagging fits each tree to its own sample of the points, drawn with replacement, and "
        "averages them. The points that a tree never drew can test it."
    )

    def _estimator(self) -> Any:
        kind = BaggingClassifier if self.problem.classes else BaggingRegressor
        return kind(self._tree(self.learner.depth), self.learner.n_members)

    def _fit(self, estimator: Any) -> Any:
        # Trees this small grow in less time than threads take to hand the interpreter over.
        return super()._fit(estimator.set_params(n_jobs=1)).set_params(n_jobs=None)

    @cached_property
    def _samples(self) -> list[Array]:
        return list(self.estimator.estimators_samples_)

    @cached_property
    def out_of_bag_errors(self) -> Array:
        """Over the points that some member so far has left out; NaN while there are none."""
        X, y, _ = self.problem.training
        means = np.array(list(running_means(self.estimator.out_of_bag_members(X))))
        amounts = means[:, :, 0]
        answers = self.estimator.classes_[means.argmax(axis=2)] if self.problem.classes else amounts
        is_judged = ~np.isnan(amounts)
        with np.errstate(invalid="ignore"):
            return np.asarray(self._losses(answers, y).sum(1, where=is_judged) / is_judged.sum(1))

    def member(self, step: int, chosen_class: int) -> Member:
        boxes, values = leaves_of(self.model, step - 1, self.problem)
        draws = np.bincount(self._samples[step - 1], minlength=len(self.problem.training.y))
        n_out = int(np.sum(draws == 0))
        return Member(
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
        kind = RandomForestClassifier if self.problem.classes else RandomForestRegressor
        learner = self.learner
        return kind(learner.n_members, max_depth=learner.depth, max_features=self._n_features)

    @property
    def name(self) -> str:
        return f"{super().name}, {counted(self._n_features, 'feature')} a split"
