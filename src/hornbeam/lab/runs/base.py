"""What every kind of learner has: its predictions and errors after each step."""

from __future__ import annotations

import re
import warnings
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hornbeam.core.model import Model
from hornbeam.estimators import estimator_class
from hornbeam.estimators.base import with_model
from hornbeam.jit import Array
from hornbeam.lab.problems import Problem
from hornbeam.lab.settings import FAMILIES, Learner
from hornbeam.lab.tree_view import TreeView


class Run:
    unit: ClassVar[str] = "tree"
    """What a step adds."""
    idea: ClassVar[str]
    """The family in a sentence."""

    def __init__(self, problem: Problem, learner: Learner) -> None:
        self.problem, self.learner = problem, learner
        if problem.classes and len(np.unique(problem.training.y)) < 2:
            raise ValueError(
                f"Every training point is of “{problem.classes[problem.training.y[0]]}”. Press "
                "“New sample”, or choose another “Class to add” and click the first figure."
            )
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            self.estimator = self._fit(self._estimator())
        self.notes = [*dict.fromkeys(f"The fit warns: {item.message}" for item in caught)]
        """Sentences for the page."""

    def _estimator(self) -> Any:
        raise NotImplementedError

    def tree_view(self, step: int, chosen_class: int) -> TreeView:
        raise NotImplementedError

    def _fit(self, estimator: Any) -> Any:
        return estimator.fit(self.problem.training.X, self.problem.training.y)

    def _make(self, name: str, **parameters: Any) -> Any:
        ending = "Classifier" if self.problem.classes else "Regressor"
        return estimator_class(name + ending)(**parameters)

    @property
    def model(self) -> Model:
        return self.estimator.model_

    @property
    def n_steps(self) -> int:
        return self.model.n_trees

    @property
    def name(self) -> str:
        depth = f"depth {self.learner.depth}" if self.learner.depth else "full depth"
        rate = f", rate {self.learner.rate:g}" if self.unit == "round" else ""
        return f"{FAMILIES[self.learner.family]}, {depth}{rate}"

    @cached_property
    def code(self) -> str:
        """The call that makes the estimator."""
        return re.sub(r"\w+\(", r"hb.\g<0>", " ".join(repr(self.estimator).split()))

    @property
    def resolution(self) -> int:
        """The cells along each side of the surface: fewer for a large model, to stay quick."""
        return int(np.interp(len(self.model.nodes), (1_000, 15_000), (180, 110)))

    def _estimator_after(self, step: int) -> Any:
        if step == self.n_steps:
            return self.estimator
        n_trees = step * self.model.n_trees // self.n_steps
        return with_model(self.estimator, self.model.first_trees(n_trees))

    def predict(self, X: Array, step: int) -> Array:
        """Rows × the probability of each of the problem's classes, or rows × 1 for regression."""
        estimator = self._estimator_after(step)
        if not self.problem.classes:
            return np.asarray(estimator.predict(X)[:, None])
        return self._for_all_classes(self._probabilities(estimator, X))

    def _probabilities(self, estimator: Any, X: Array) -> Array:
        return np.asarray(estimator.predict_proba(X))

    def _for_all_classes(self, outputs: Array) -> Array:
        """A rare class may have no training point, and then the estimator has no output for it."""
        if not self.problem.classes or outputs.shape[1] == len(self.problem.classes):
            return outputs
        padded = np.zeros((len(outputs), len(self.problem.classes)))
        padded[:, self.estimator.classes_] = outputs
        return padded

    def _predictions(self, X: Array) -> Array:
        """Steps × rows."""
        return np.array(list(self.estimator.staged_predict(X)))

    def _losses(self, predictions: Array, y: Array) -> Array:
        return np.asarray(predictions != y if self.problem.classes else (predictions - y) ** 2)

    @cached_property
    def errors(self) -> dict[str, Array]:
        """After each step: the error rate, or the mean squared error."""
        training, test = self.problem.training, self.problem.test
        predictions = self._predictions(np.vstack([training.X, test.X]))
        losses = self._losses(predictions, np.append(training.y, test.y))
        parts = np.hsplit(losses, [len(training.y)])
        return {"training": parts[0].mean(axis=1), "test": parts[1].mean(axis=1)}

    @property
    def out_of_bag_errors(self) -> Array | None:
        return None
