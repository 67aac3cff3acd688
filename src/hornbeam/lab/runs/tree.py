"""One tree, grown a level at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.diagnostics.wording import counted
from hornbeam.jit import Array
from hornbeam.lab.runs.base import Run
from hornbeam.lab.tree_view import TreeView, leaves_of


class TreeRun(Run):
    unit = "level"
    idea = (
        "A tree cuts each region in two where that best separates its points. "
        "Deep enough, it isolates every point, noise included."
    )

    def _estimator(self) -> Any:
        return self._make("DecisionTree", max_depth=self.learner.depth)

    @property
    def n_steps(self) -> int:
        return max(int(self.estimator.get_depth()), 1)

    def _estimator_after(self, step: int) -> Any:
        if step == self.n_steps:
            return self.estimator
        return self._fit(self._make("DecisionTree", max_depth=step))

    def _predictions(self, X: Array) -> Array:
        """At each level, a row gets the value of the node that it has reached."""
        paths, levels = self.estimator.decision_path(X), np.arange(1, self.n_steps + 1)[:, None]
        nodes = paths.indices[np.minimum(paths.indptr[:-1] + levels, paths.indptr[1:] - 1)]
        values, classes = self.estimator.tree_.value[:, 0], self.problem.classes
        return (self.estimator.classes_[values.argmax(axis=1)] if classes else values[:, 0])[nodes]

    def tree_view(self, step: int, chosen_class: int) -> TreeView:
        tree = self._estimator_after(step)
        boxes, values = leaves_of(tree.model_, 0, self.problem)
        leaves = tree.apply(self.problem.training.X)
        n_alone = int(np.sum(np.bincount(leaves) == 1))
        return TreeView(
            title=f"Its leaves at depth {step}",
            caption=f"It has {counted(len(boxes), 'leaf', 'leaves')}, "
            f"{n_alone} of them with a single point.",
            key="Every point counts once.",
            boxes=boxes,
            values=self._for_all_classes(values),
            sizes=np.ones(len(leaves)),
        )
