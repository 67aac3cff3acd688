"""One thread's means of growing deep trees, and of turning each into a model's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hornbeam.backends.cpu.deep import problem as deep
from hornbeam.backends.cpu.deep.describe import describe_amounts, describe_classes
from hornbeam.backends.cpu.deep.features import FeatureSearch
from hornbeam.backends.cpu.deep.levels import search_levels
from hornbeam.backends.cpu.deep.medians import sum_deviations
from hornbeam.backends.cpu.deep.problem import (
    CANDIDATE,
    Focus,
    Problem,
    Rules,
    new_bench,
    new_focus,
)
from hornbeam.backends.cpu.deep.settle import resolve_threshold, settle_levels
from hornbeam.backends.cpu.deep.sweep import KERNELS_OF
from hornbeam.core.model import LEAF, MODEL_NODE, FittedTree, ModelNodes
from hornbeam.core.random import RESOLUTION, draw
from hornbeam.core.tree import NONE
from hornbeam.grow.deep import GROWING, MOST_SET_BYTES, PROGRESS, DeepGrower, grow_some, start_tree
from hornbeam.grow.leaf_samples import sample_leaves
from hornbeam.grow.prune import prune
from hornbeam.grow.queue import new_queue
from hornbeam.jit import Array, Float64s, Int32s, kernel, stack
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
_SHARED_CLASSES = 4096
_NO_COUNTS = np.empty(0, np.int32)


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
        search_across=KERNELS_OF[criterion][2],
        score_unsplit=KERNELS_OF[criterion][1],
        sum_deviations=sum_deviations if criterion == deep.ABSOLUTE else None,
        search_levels=search_levels if has_categories else None,
        settle_levels=settle_levels if has_categories else None,
    )


def _feature_search(team: Team, focus: Focus) -> FeatureSearch:
    problem, features = focus.problem, focus.problem.bins.features
    is_plain = (features["is_category"] == 0) & (features["has_gaps"] == 0) & (problem.signs == 0)
    has_panel = len(problem.panel.narrow) + len(problem.panel.wide) > 0
    return FeatureSearch(
        team=team,
        benches=tuple(new_bench(focus) for _ in range(team.size)),
        n_features=np.array([len(features)]),
        features=np.tile(np.arange(len(features)), 2),
        swaps=np.empty(len(features), np.int64),
        is_plain=(is_plain & has_panel & (focus.rules.criterion != deep.ABSOLUTE)).view(np.uint8),
        candidates=np.zeros(len(features) + 1, CANDIDATE),
        first=np.zeros(1, np.int64),
    )


class Cart:
    def __init__(self, team: Team, problem: Problem, settings: CartSettings, order: Array) -> None:
        """`order` has, for each of the problem's rows, its place in the counts given to `grow`."""
        focus = new_focus(problem, _rules(problem, settings))
        max_nodes = 2 * focus.rules.max_leaves - 1
        self._grower = DeepGrower(
            focus=focus,
            search=_feature_search(team, focus),
            progress=np.zeros(1, PROGRESS),
            queue=new_queue(focus.rules.max_leaves),
            is_best_first=settings.max_leaves is not None,
            is_constrained=bool(problem.signs.any()),
            growing=np.empty(max_nodes, GROWING),
            result=np.empty(problem.width + 1),
            nodes=np.empty(max_nodes, MODEL_NODE),
            values=np.empty(max_nodes * problem.width),
            impurities=np.empty(max_nodes),
            sets=np.empty(8 * MOST_SET_BYTES, np.uint8),
        )
        self._settings, self._order = settings, order
        self._owners: Array | None = None

    def grow(
        self, weights: Array, key: int, counts: Array = _NO_COUNTS, features: Array | None = None
    ) -> FittedTree:
        """Grow on the rows whose weight, times their count, is above 0."""
        grower, settings = self._grower, self._settings
        if features is not None:
            grower.search.n_features[0] = len(features)
            grower.search.features[: 2 * len(features)] = np.tile(features, 2)
        start_tree(grower, key, weights, counts, self._order)
        while not grow_some(grower, _ENTRIES_BETWEEN_INTERRUPTS // settings.n_drawn + 1):
            if grower.progress["n_set_bytes"][0] > len(grower.sets) // 2:
                self._grower = grower = replace(grower, sets=np.tile(grower.sets, 2))
        (n_nodes, n_set_bytes, _), focus = grower.progress[0].tolist(), grower.focus
        nodes, impurities = grower.nodes[:n_nodes], grower.impurities[:n_nodes]
        values = grower.values[: n_nodes * focus.problem.width].reshape(n_nodes, -1)
        if settings.ccp_alpha:
            nodes, kept, self._owners = prune(nodes, settings.ccp_alpha)
            values, impurities = values[kept], impurities[kept]
        values = values[: _tidy(focus, key, nodes, values, impurities)]
        is_impure, samples = impurities.any(), b""
        if settings.keeps_samples and is_impure:
            phase, targets = (key % 998 + 1) / 1000, focus.problem.targets
            samples = sample_leaves(
                nodes, impurities, self.leaves(), targets, focus.weights, phase
            ).tobytes()
        return FittedTree(
            nodes=nodes.view(np.uint8).tobytes(),
            values=values.tobytes(),
            sets=grower.sets[:n_set_bytes].tobytes(),
            impurities=impurities.tobytes() if is_impure else b"",
            samples=samples,
        )

    def leaves(self) -> Array:
        """In the last tree, the leaf of each row that it grew on, and 0 for the others."""
        leaves = np.zeros(len(self._order), np.int32)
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
def _tidy(focus: Focus, key: int, nodes: ModelNodes, values: Float64s, impurities: Float64s) -> int:
    """Finish the nodes, and move the rows of values that leaves need to the front; count those.

    Leaves of one class share a row. Inner nodes keep theirs only if they are medians, which do not
    follow from the leaves.
    """
    problem, width, n_kept = focus.problem, focus.problem.width, 0
    keeps_all, has_classes = focus.rules.criterion == deep.ABSOLUTE, len(problem.labels) > 0
    class_rows = stack(np.int32, _SHARED_CLASSES)
    for label in range(min(width, _SHARED_CLASSES)):
        class_rows[label] = NONE
    for number in range(len(nodes)):
        node, own = nodes[number], values[number * width : (number + 1) * width]
        if node.feature != LEAF:
            impurities[number] = 0.0
            resolve_threshold(problem, node, draw(key, -1 - number) / RESOLUTION)
            n_kept += keeps_all
            continue
        node.threshold, node.left, node.gain, node.missing_left, node.form = 0, n_kept, 0.0, 0, 0
        if has_classes and problem.n_outputs == 1 and impurities[number] == 0:
            label = 0
            for other in range(width):
                label += other * (own[other] == 1)
            if label < _SHARED_CLASSES and own[label] == 1:
                if class_rows[label] != NONE:
                    node.left = class_rows[label]
                    continue
                class_rows[label] = n_kept
        for output in range(width):
            values[n_kept * width + output] = own[output]
        n_kept += 1
    return n_kept
