"""The interface between boosting and whatever grows its trees, on the CPU or on a GPU."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.random import Purpose, counting_from, derive
from hornbeam.core.tree import Tree
from hornbeam.jit import Array, Struct, kernel, record
from hornbeam.trees.histogram.grower import leaf_value
from hornbeam.trees.histogram.model_nodes import FinishedTree, new_finished
from hornbeam.trees.histogram.workspace import TreeRules

_STATE = record(round_number=np.int64, first_output=np.int64, gradient_unit=np.float64)


class GrowerSettings(NamedTuple):
    rules: TreeRules
    bins: Bins
    width: int
    """How many values a leaf has."""
    seed: int
    learning_rate: float


class BoostingStep(Struct):
    """Says which trees a grower is to grow in one call, and receives them."""

    seed: int
    learning_rate: float
    state: Annotated[Any, _STATE]
    finished: tuple[FinishedTree, ...]
    """A buffer for each tree that one call can grow."""


class Grower(Protocol):
    """Holds the training and validation rows, and keeps their raw predictions up to date."""

    step: BoostingStep

    def derive(self, row_set: int) -> float:
        """Update the derivatives of the training (0) or validation (1) rows; return their loss."""

    def read_raw(self, row_set: int) -> Array:
        """Those rows' raw predictions, as outputs × rows. They are valid until the next round."""

    def grow(self, n_trees: int) -> None:
        """Grow trees for consecutive outputs into `step.finished`, and add them to all rows."""


def new_step(settings: GrowerSettings, tree: Tree, n_trees: int = 1) -> BoostingStep:
    finished = tuple(new_finished(tree, settings.width) for _ in range(n_trees))
    return BoostingStep(settings.seed, settings.learning_rate, np.zeros(1, _STATE), finished)


@kernel
def start_output(step: BoostingStep, tree: Tree, output: int, first_row: int) -> int:
    """Set the tree's output and the random key of its row sample. Return the root's key."""
    key = derive(derive(step.seed, Purpose.TREE), step.state.round_number)
    tree.state.output, tree.state.row_key = output, counting_from(derive(key, 0), first_row)
    return derive(key, output + 1)


@kernel
def set_newton_values(step: BoostingStep, tree: Tree) -> None:
    scale = tree.scale
    factor = scale.hessian / scale.gradient * step.state.gradient_unit * step.learning_rate
    for node in range(tree.state.n_nodes):
        tree.values[node] = leaf_value(scale, tree.nodes[node]) * factor
