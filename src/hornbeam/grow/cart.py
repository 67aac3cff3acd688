"""One thread's means of growing deep trees, and of turning each into a model's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.backends.cpu.deep import problem as deep
from hornbeam.backends.cpu.deep.describe import describe_amounts, describe_classes
from hornbeam.backends.cpu.deep.levels import search_levels
from hornbeam.backends.cpu.deep.medians import sum_deviations
from hornbeam.backends.cpu.deep.problem import CANDIDATE, Problem, Rules, new_bench, new_focus
from hornbeam.backends.cpu.deep.settle import settle_levels
from hornbeam.backends.cpu.deep.sweep import KERNELS_OF
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, ModelNodes
from hornbeam.grow.deep import GROWING, MOST_SET_BYTES, PROGRESS, DeepGrower, grow_some, start_tree
from hornbeam.grow.leaf_samples import sample_leaves
from hornbeam.grow.prune import prune
from hornbeam.grow.queue import new_queue
from hornbeam.jit import Array, Float64s, Int32s, clear, kernel
from hornbeam.jit.team import Team

CRITERIA = {
    "gini": deep.GINI,
    "entropy": deep.ENTROPY,
    "log_loss": deep.ENTROPY,
    "misclassification": deep.MISCLASSIFICATION,
    "squared_error": deep.SQUARED,
    "friedman_mse": deep.SQUARED,
    "poisson": deep.POISSON,
    "absolute_error": deep.ABSOLUTE,
}
_ENTRIES_BETWEEN_INTERRUPTS = 2**26


@dataclass(frozen=True)
class CartSettings:
    criterion: str
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_share: float
    min_gain_share: float
    max_depth: int | None
    max_leaves: int | None
    n_drawn: int
    is_exact: bool
    cuts_at_random: bool
    ccp_alpha: float
    keeps_samples: bool
    is_bootstrapped: bool = False


def _rules(problem: Problem, settings: CartSettings) -> Rules:
    criterion, n_rows = CRITERIA[settings.criterion], problem.codes.n_rows
    has_categories = problem.bins.features["is_category"].any()
    max_depth = min(settings.max_depth or n_rows, n_rows)
    return Rules(
        criterion=criterion,
        min_split_rows=settings.min_split_rows,
        min_leaf_rows=settings.min_leaf_rows,
        min_leaf_share=settings.min_leaf_share,
        min_gain_share=settings.min_gain_share,
        max_depth=max_depth,
        max_leaves=min(settings.max_leaves or n_rows, n_rows, 2 ** min(max_depth, 40)),
        n_drawn=settings.n_drawn,
        repeats=2.0 if settings.is_bootstrapped else 1.0,
        is_exact=settings.is_exact,
        cuts_at_random=settings.cuts_at_random,
        describe=describe_classes if len(problem.labels) else describe_amounts,
        sweep=KERNELS_OF[criterion][0],
        score_unsplit=KERNELS_OF[criterion][1],
        sum_deviations=sum_deviations if criterion == deep.ABSOLUTE else None,
        search_levels=search_levels if has_categories else None,
        settle_levels=settle_levels if has_categories else None,
    )


class Cart:
    def __init__(self, team: Team, problem: Problem, settings: CartSettings) -> None:
        self._settings, rules = settings, _rules(problem, settings)
        focus, n_features, max_nodes = (
            new_focus(problem, rules),
            len(problem.signs),
            2 * rules.max_leaves - 1,
        )
        self._grower = DeepGrower(
            team=team,
            focus=focus,
            benches=tuple(new_bench(focus) for _ in range(team.size)),
            progress=np.zeros(1, PROGRESS),
            weights=np.empty(problem.codes.n_rows),
            features=np.empty(n_features, np.int64),
            swaps=np.empty(n_features, np.int64),
            candidates=np.zeros(n_features + 1, CANDIDATE),
            queue=new_queue(rules.max_leaves),
            is_best_first=settings.max_leaves is not None,
            growing=np.empty(max_nodes, GROWING),
            result=np.empty(problem.width + 1),
            nodes=np.empty(max_nodes, MODEL_NODE),
            values=np.empty(max_nodes * problem.width),
            impurities=np.empty(max_nodes),
            sets=np.empty(8 * MOST_SET_BYTES, np.uint8),
        )
        self._every_feature = np.arange(n_features)
        self._owners: Array | None = None

    def grow(self, weights: Array, key: int, features: Array | None = None) -> FittedTree:
        """On the rows whose weights are above 0, and by default on every feature."""
        grower, settings = self._grower, self._settings
        features = self._every_feature if features is None else features
        grower.weights[:], grower.features[: len(features)] = weights, features
        grower.progress["n_features"] = len(features)
        start_tree(grower, key)
        while not grow_some(grower, _ENTRIES_BETWEEN_INTERRUPTS // settings.n_drawn + 1):
            if grower.progress["n_set_bytes"][0] > len(grower.sets) // 2:
                self._grower = grower = replace(grower, sets=np.tile(grower.sets, 2))
        n_nodes, n_set_bytes = grower.progress[0].tolist()[:2]
        problem = grower.focus.problem
        nodes, impurities = grower.nodes[:n_nodes], grower.impurities[:n_nodes]
        values = grower.values[: n_nodes * problem.width].reshape(n_nodes, -1)
        if settings.ccp_alpha:
            nodes, kept, self._owners = prune(nodes, settings.ccp_alpha)
            values, impurities = values[kept], impurities[kept]
        is_impure = _tidy(nodes, values, impurities, settings.criterion == "absolute_error")
        samples = b""
        if settings.keeps_samples and is_impure:
            phase = (key % 998 + 1) / 1000
            leaves = self.leaves()
            samples = sample_leaves(
                nodes, impurities, leaves, problem.targets, grower.weights, phase
            ).tobytes()
        sets = grower.sets[:n_set_bytes].tobytes()
        return FittedTree(
            bytes(nodes.view(np.uint8).data),
            values.tobytes(),
            sets,
            0,
            impurities.tobytes(),
            samples,
        )

    def leaves(self) -> Array:
        """In the last tree, the leaf of each row that it grew on, and 0 for the others."""
        leaves = np.zeros(len(self._grower.weights), np.int32)
        _write_leaves(self._grower, leaves)
        return leaves if self._owners is None else self._owners[leaves].astype(np.int32)


@kernel
def _write_leaves(grower: DeepGrower, leaves: Int32s) -> None:
    for number in range(grower.progress.n_nodes):
        if grower.nodes[number].feature == LEAF:
            rows = grower.focus.rows[grower.growing[number].start :]
            for position in range(grower.nodes[number].n_rows):
                leaves[rows[position]] = number


@kernel
def _tidy(nodes: ModelNodes, values: Float64s, impurities: Float64s, are_medians: bool) -> int:
    """Blank what follows from the leaves, for a small file. Return whether any leaf is impure."""
    width, is_impure = len(values) // len(nodes), False
    for number in range(len(nodes)):
        node = nodes[number]
        if node.feature == LEAF:
            node.threshold, node.left, node.gain, node.missing_left, node.form = 0, 0, 0.0, 0, 0
            is_impure |= impurities[number] > 0
        else:
            impurities[number] = 0.0
            clear(values[number * width : (number + (not are_medians)) * width])
    return is_impure
