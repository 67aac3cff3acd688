"""One tree, grown a level at a time."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.jit import Array
from hornbeam.lab.members import Member, counted, leaves_of
from hornbeam.lab.runs.base import Run


class TreeRun(Run):
    unit = "level"
    idea = (
        "A tree cuts each region in two where that best separates its points. "
        "Deep enough, it fences off every point, noise included."
    )

    def _estimator(self) -> Any:
        return self._tree(self.learner.depth)

    @property
    def n_steps(self) -> int:
        return max(int(self.estimator.get_depth()), 1)

    def _estimator_after(self, step: int) -> Any:
        return self.estimator if step == self.n_steps else self._fit(self._tree(step))

    @cached_property
    def _ancestors(self) -> Array:
        """Steps × nodes: the node itself, or its ancestor at the step's level."""
        tree = self.estimator.tree_
        paths = np.zeros((self.n_steps + 1, tree.node_count), np.intp)
        depths = np.zeros(tree.node_count, np.intp)
        for node in np.flatnonzero(tree.children_left > 0):
            for child in tree.children_left[node], tree.children_right[node]:
                depths[child] = depths[node] + 1
                paths[:, child] = paths[:, node]
                paths[depths[child] :, child] = child
        return paths[1:]

    def _predictions(self, X: Array) -> Array:
        values = self.estimator.tree_.value[:, 0]
        answers = (
            self.estimator.classes_[values.argmax(axis=1)] if self.problem.classes else values[:, 0]
        )
        return np.asarray(answers[self._ancestors[:, self.estimator.apply(X)]])

    def member(self, step: int, chosen_class: int) -> Member:
        tree = self._estimator_after(step)
        boxes, values = leaves_of(tree.model_, 0, self.problem)
        leaves = tree.apply(self.problem.training.X)
        n_alone = int(np.sum(np.bincount(leaves) == 1))
        return Member(
            title=f"Its leaves at depth {step}",
            caption=f"It has {counted(len(boxes), 'leaf', 'leaves')}, "
            f"{n_alone} of them with a single point.",
            key="Every point counts once.",
            boxes=boxes,
            values=self._for_all_classes(values),
            sizes=np.ones(len(leaves)),
        )
