"""One thread's means of growing deep trees, and of turning each into a model's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hornbeam.core.impurities import CRITERIA
from hornbeam.core.interrupts import Stoppable, stop_flag
from hornbeam.core.model import LEAF, MODEL_NODE, SAMPLE, FittedTree, ModelNodes
from hornbeam.core.random import RESOLUTION, draw
from hornbeam.core.tree import NONE
from hornbeam.jit import Array, Float64s, Int32s, kernel, stack
from hornbeam.jit.team import Team
from hornbeam.trees.cart.categories import search_levels
from hornbeam.trees.cart.describe import describe_amounts, describe_classes
from hornbeam.trees.cart.features import FeatureSearch
from hornbeam.trees.cart.grower import (
    GROWING,
    MOST_SET_BYTES,
    PROGRESS,
    DeepGrower,
    grow_some,
    start_branch,
    start_tree,
)
from hornbeam.trees.cart.leaf_samples import sample_leaves
from hornbeam.trees.cart.medians import sum_deviations
from hornbeam.trees.cart.problem import (
    CANDIDATE,
    Focus,
    Problem,
    Rules,
    new_bench,
    new_focus,
)
from hornbeam.trees.cart.prune import prune
from hornbeam.trees.cart.settle import resolve_threshold, settle_levels
from hornbeam.trees.cart.sweep import KERNELS_OF
from hornbeam.trees.node_queue import new_queue

_SHARED_CLASSES = 4096
NO_COUNTS = np.empty(0, np.int32)


@dataclass(frozen=True)
class CartSettings:
    criterion: str
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_fraction: float
    min_gain_fraction: float
    max_depth: int | None
    max_leaves: int | None
    n_drawn: int
    is_exact: bool
    cuts_at_random: bool
    ccp_alpha: float
    keeps_samples: bool
    is_bootstrapped: bool = False
    row_weight: float = 1.0
    """That of one observation, for judging what noise could gain."""

    @property
    def wants_panel(self) -> bool:
        return (self.max_depth or 99) > 5 or self.cuts_at_random


def rules_of(problem: Problem, settings: CartSettings, n_rows: int) -> Rules:
    criterion, kernels = CRITERIA[settings.criterion], KERNELS_OF[settings.criterion]
    has_categories = problem.bins.features["is_category"].any()
    max_depth = min(settings.max_depth or n_rows, n_rows)
    return Rules(
        pure_score=criterion.pure_score,
        score_unit=criterion.unit,
        degree=criterion.degree,
        by_medians=criterion.by_medians,
        has_deviance=criterion.deviance is not None,
        min_split_rows=settings.min_split_rows,
        min_leaf_rows=settings.min_leaf_rows,
        min_leaf_fraction=settings.min_leaf_fraction,
        min_gain_fraction=settings.min_gain_fraction,
        max_depth=max_depth,
        max_leaves=min(settings.max_leaves or n_rows, n_rows, 2 ** min(max_depth, 40)),
        n_drawn=settings.n_drawn,
        repeats=2.0 if settings.is_bootstrapped else 1.0,
        row_weight=settings.row_weight,
        is_exact=settings.is_exact,
        cuts_at_random=settings.cuts_at_random,
        describe=describe_classes if len(problem.output_ends) else describe_amounts,
        sweep=kernels.sweep,
        search_across=kernels.search_across,
        score_unsplit=kernels.score_unsplit,
        add_deviances=kernels.add_deviances,
        sum_deviations=sum_deviations if criterion.by_medians else None,
        search_levels=search_levels if has_categories else None,
        settle_levels=settle_levels if has_categories else None,
    )


def _feature_search(team: Team, focus: Focus) -> FeatureSearch:
    problem, features = focus.problem, focus.problem.bins.features
    is_plain = (features["has_missing"] == 0) & (problem.signs == 0)
    is_plain[features["is_category"] > 0] = focus.rules.cuts_at_random
    has_panel = len(problem.panel.narrow) + len(problem.panel.wide) > 0
    return FeatureSearch(
        team=team,
        benches=tuple(new_bench(focus) for _ in range(team.size)),
        n_features=np.array([len(features)]),
        features=np.tile(np.arange(len(features)), 3 if focus.index.is_wide else 2),
        is_allowed=np.ones(len(features), np.uint8),
        swaps=np.empty(len(features), np.int64),
        is_plain=(is_plain & has_panel & (not focus.rules.by_medians)).view(np.uint8),
        candidates=np.zeros(len(features) + 1, CANDIDATE),
        first=np.zeros(1, np.int64),
        stop=stop_flag(),
    )


def new_grower(team: Team, focus: Focus, settings: CartSettings, max_nodes: int) -> DeepGrower:
    return DeepGrower(
        focus=focus,
        search=_feature_search(team, focus),
        progress=np.zeros(1, PROGRESS),
        queue=new_queue(max_nodes // 2 + 1),
        is_best_first=settings.max_leaves is not None,
        is_constrained=bool(focus.problem.signs.any()),
        growing=np.empty(max_nodes, GROWING),
        result=np.empty(focus.problem.width + 1),
        nodes=np.empty(max_nodes, MODEL_NODE),
        values=np.empty(max_nodes * focus.problem.width),
        impurities=np.empty(max_nodes),
        sets=np.empty(8 * MOST_SET_BYTES, np.uint8),
    )


class Grown(NamedTuple):
    """A tree as a grower leaves it."""

    nodes: Array
    values: Array
    """Nodes × width."""
    impurities: Array
    sets: Array
    samples: Array = np.empty(0, SAMPLE)

    def leaf_impurities(self) -> Array:
        return np.where(self.nodes["feature"] == LEAF, self.impurities, 0)


def grown_by(grower: DeepGrower) -> Grown:
    """It shares the grower's memory."""
    (n_nodes, n_set_bytes, _), width = grower.progress[0].tolist(), grower.focus.problem.width
    values = grower.values[: n_nodes * width].reshape(n_nodes, width)
    sets = grower.sets[:n_set_bytes]
    return Grown(grower.nodes[:n_nodes], values, grower.impurities[:n_nodes], sets)


def pruned(grown: Grown, alpha: float) -> tuple[Grown, Array]:
    """Also, for each old node, the new one that holds its rows."""
    nodes, kept, owners = prune(grown.nodes, alpha)
    return Grown(nodes, grown.values[kept], grown.impurities[kept], grown.sets), owners


def tidied(grown: Grown, focus: Focus, key: int) -> Grown:
    nodes, values, impurities, sets, samples = grown
    n_kept = tidy_tree(focus, key, nodes, values, impurities)
    return Grown(nodes, values[:n_kept], impurities, sets, samples)


def as_fitted(tidy: Grown) -> FittedTree:
    return FittedTree(
        nodes=tidy.nodes.view(np.uint8).tobytes(),
        values=tidy.values.tobytes(),
        sets=tidy.sets.tobytes(),
        impurities=tidy.impurities.tobytes() if tidy.impurities.any() else b"",
        samples=tidy.samples.tobytes(),
    )


class Cart:
    def __init__(self, team: Team, problem: Problem, settings: CartSettings, order: Array) -> None:
        """`order` has, for each of the problem's rows, its place in the counts given to `grow`."""
        focus = new_focus(problem, rules_of(problem, settings, problem.codes.n_rows))
        self.grower = new_grower(team, focus, settings, 2 * focus.rules.max_leaves - 1)
        self.settings, self.order = settings, order
        self._owners: Array | None = None
        n_rows = problem.codes.n_rows
        n_levels = min(focus.rules.max_depth, n_rows.bit_length())
        self.stoppable = Stoppable(n_rows * n_levels * settings.n_drawn * problem.width)

    def grow(
        self, weights: Array, key: int, counts: Array = NO_COUNTS, features: Array | None = None
    ) -> FittedTree:
        """Grow on the rows whose weight, times their count, is above 0."""
        search, focus = self.grower.search, self.grower.focus
        if features is not None:
            search.n_features[0] = len(features)
            search.features[: 2 * len(features)] = np.tile(features, 2)
            search.is_allowed[:] = 0
            search.is_allowed[features] = 1
        grown = self.stoppable.run(self._grow, start_tree, key, weights, counts, self.order)
        if self.settings.ccp_alpha:
            grown, self._owners = pruned(grown, self.settings.ccp_alpha)
        grown = tidied(grown, focus, key)
        return as_fitted(self._with_samples(grown, grown.impurities, key))

    def grow_branch(
        self, weights: Array, key: int, tree_key: int, tree_weight: float, is_fractional: bool
    ) -> Grown:
        """Grow part of a tree, which has yet to be bounded, pruned and tidied as a whole."""
        self.grower = replace(self.grower, is_constrained=False)
        grown = self.stoppable.run(
            self._grow, start_branch, key, weights, tree_weight, is_fractional
        )
        return self._with_samples(grown, grown.leaf_impurities(), tree_key)

    def _grow(self, start: Callable[..., None], *args: Any) -> Grown:
        start(grower := self.grower, *args)
        while not grow_some(grower):
            self.grower = grower = replace(grower, sets=np.tile(grower.sets, 2))
        return grown_by(grower)

    def _with_samples(self, grown: Grown, impurities: Array, key: int) -> Grown:
        if not (self.settings.keeps_samples and impurities.any()):
            return grown
        targets, weights = self.grower.focus.problem.targets, self.grower.focus.weights
        return grown._replace(
            samples=sample_leaves(grown.nodes, impurities, self.leaves(), targets, weights, key)
        )

    def leaves(self) -> Array:
        """In the last tree, the leaf of each row that it grew on, and 0 for the others."""
        leaves = np.zeros(len(self.order), np.int32)
        write_leaves(self.grower, leaves)
        return leaves if self._owners is None else self._owners[leaves].astype(np.int32)


@kernel
def write_leaves(grower: DeepGrower, leaves: Int32s) -> None:
    for number in range(grower.progress.n_nodes):
        if grower.nodes[number].feature == LEAF:
            rows = grower.focus.rows[grower.growing[number].start :]
            for position in range(grower.nodes[number].n_rows):
                leaves[rows[position]] = number


@kernel
def tidy_tree(
    focus: Focus, key: int, nodes: ModelNodes, values: Float64s, impurities: Float64s
) -> int:
    """Finish the nodes, and move the rows of values that leaves need to the front; count those.

    Leaves of one class share a row. Inner nodes keep theirs only if they are medians, which do not
    follow from the leaves.
    """
    problem, width, n_kept = focus.problem, focus.problem.width, 0
    keeps_all, has_classes = focus.rules.by_medians, len(problem.output_ends) > 0
    class_rows = stack(np.int32, _SHARED_CLASSES)
    for label in range(min(width, _SHARED_CLASSES)):
        class_rows[label] = NONE
    for number in range(len(nodes)):
        node, own = nodes[number], values[number * width : (number + 1) * width]
        if node.feature != LEAF:
            impurities[number] = 0.0
            resolve_threshold(problem, node, draw(key, -1 - number) / RESOLUTION)
            node.feature = problem.feature_numbers[node.feature]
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
