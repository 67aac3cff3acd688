"""Gradient boosting: each tree with the residuals that it was fitted to."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.inference.links import probabilities
from hornbeam.jit import Array
from hornbeam.lab.problems import Axis
from hornbeam.lab.runs.base import Run
from hornbeam.lab.shades import NO_CLASS
from hornbeam.lab.tree_view import TreeView, leaves_of

_AREA_OF_LARGEST = 6


class BoostingRun(Run):
    unit = "round"
    idea = (
        "Gradient boosting starts from a constant. Each tree is fitted to the residuals that "
        "remain, and added after shrinking by the learning rate."
    )

    def _estimator(self) -> Any:
        return self._make(
            "GradientBoosting",
            n_estimators=self.learner.n_estimators,
            max_depth=self.learner.depth,
            learning_rate=self.learner.rate,
            **({} if self.problem.classes else {"method": "gradient"}),
        )

    @property
    def n_steps(self) -> int:
        return int(self.estimator.n_estimators_)

    def _residuals(self, step: int, of_class: int) -> Array:
        """Before a round: the negative gradient of the loss, for one class or for regression."""
        X, y, _ = self.problem.training
        if step > 1:
            predicted = self.predict(X, step - 1)
        elif self.problem.classes:
            predicted = self._for_all_classes(probabilities(self.model.base[None], self.model.link))
        else:
            predicted = self.model.base[None]
        return np.asarray((y == of_class if self.problem.classes else y) - predicted[:, of_class])

    def tree_view(self, step: int, chosen_class: int) -> TreeView:
        model, classes = self.model, self.problem.classes
        known = self.estimator.classes_.tolist() if classes else [0]
        has_several = model.n_outputs > 1
        of_class = chosen_class if has_several and chosen_class in known else known[-1]
        tree, output = divmod(known.index(of_class) if has_several else 0, model.width)
        boxes, values = leaves_of(
            model, (step - 1) * model.n_trees // self.n_steps + tree, self.problem
        )
        residuals = self._residuals(step, of_class)
        # The scale is the first round's, so that the residuals are seen to shrink.
        largest = 1.0 if classes else float(np.abs(self._residuals(1, 0)).max()) or 1.0
        caption = (
            f"The residuals have a root mean square of {np.sqrt(np.mean(residuals**2)):.3g}. "
            f"The tree is added at rate {self.learner.rate:g}."
        )
        if has_several:
            caption += f" Each class has a tree; this is for “{classes[of_class]}”."
        return TreeView(
            title=f"Round {step}: its tree and the residuals",
            caption=caption,
            key=self._key,
            boxes=boxes,
            values=values[:, [output]] / self.learner.rate,
            sizes=np.ones(len(residuals))
            if self.problem.is_curve
            else np.maximum(_AREA_OF_LARGEST * np.abs(residuals) / largest, 1e-3),
            residuals=residuals,
            residual_axis=Axis("residual", -1.1 * largest, 1.1 * largest),
            signs=(NO_CLASS if has_several else known[0], of_class) if classes else (0, 1),
        )

    @property
    def _key(self) -> str:
        if self.problem.classes:
            return "Area: the residual, label minus probability."
        if self.problem.is_curve:
            return "Height: the residual before this round."
        return "Area: the residual. Blue circles: negative. Orange triangles: positive."
