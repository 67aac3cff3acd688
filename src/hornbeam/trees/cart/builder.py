"""The entry point: `Cart` grows a tree, prunes it and converts it to a model's tree."""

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
from hornbeam.trees.cart.apply_split import apply_categories, resolve_threshold
from hornbeam.trees.cart.categories import search_categories
from hornbeam.trees.cart.feature_search import FeatureSearch
from hornbeam.trees.cart.grower import (
    GROWING,
    MOST_SET_BYTES,
    PROGRESS,
    CartGrower,
    grow_some,
    start_subtree,
    start_tree,
)
from hornbeam.trees.cart.leaf_samples import sample_leaves
from hornbeam.trees.cart.medians import sum_deviations
from hornbeam.trees.cart.node_statistics import describe_classes, describe_targets
from hornbeam.trees.cart.problem import (
    CANDIDATE,
    CartProblem,
    CartRules,
    NodeContext,
    new_context,
    new_scratch,
)
from hornbeam.trees.cart.prune import prune
from hornbeam.trees.cart.relabelling import RELABELLINGS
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
    """The weight of one observation, for judging what a split could gain by chance."""
    relabelling: str | None = None
    """The name of the pseudo-outcomes to split on, in place of the targets."""
    isolates: bool = False
    """For an isolation tree. Its random cuts are uniform in the values however far an outlier
    lies, which stretched codes are not. Categories that a node lacks go to its lighter child."""

    @property
    def wants_panel(self) -> bool:
        return (self.max_depth or 99) > 5 or self.cuts_at_random


def rules_of(problem: CartProblem, settings: CartSettings, n_rows: int) -> CartRules:
    criterion, kernels = CRITERIA[settings.criterion], KERNELS_OF[settings.criterion]
    has_categories = problem.bins.features["is_category"].any()
    max_depth = min(settings.max_depth or n_rows, n_rows)
    describe = describe_classes if len(problem.output_ends) else describe_targets
    return CartRules(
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
        is_relabelled=settings.relabelling is not None,
        isolates=settings.isolates,
        describe=RELABELLINGS[settings.relabelling] if settings.relabelling else describe,
        **kernels._asdict(),
        sum_deviations=sum_deviations if criterion.by_medians else None,
        search_categories=search_categories if has_categories else None,
        apply_categories=apply_categories if has_categories else None,
    )


def _feature_search(team: Team, context: NodeContext) -> FeatureSearch:
    problem, features = context.problem, context.problem.bins.features
    is_plain = (features["has_missing"] == 0) & (problem.signs == 0)
    is_plain[features["is_category"] > 0] = context.rules.cuts_at_random
    has_panel = len(problem.panel.narrow) + len(problem.panel.wide) > 0
    return FeatureSearch(
        team=team,
        scratches=tuple(new_scratch(context) for _ in range(team.size)),
        n_features=np.array([len(features)]),
        features=np.tile(np.arange(len(features)), 3 if context.index.is_wide else 2),
        is_allowed=np.ones(len(features), np.uint8),
        swaps=np.empty(len(features), np.int64),
        is_plain=(is_plain & has_panel & (not context.rules.by_medians)).view(np.uint8),
        candidates=np.zeros(len(features) + 1, CANDIDATE),
        first=np.zeros(1, np.int64),
        stop=stop_flag(),
    )


def new_grower(
    team: Team, context: NodeContext, settings: CartSettings, max_nodes: int
) -> CartGrower:
    return CartGrower(
        context=context,
        search=_feature_search(team, context),
        progress=np.zeros(1, PROGRESS),
        queue=new_queue(max_nodes // 2 + 1),
        is_best_first=settings.max_leaves is not None,
        is_constrained=bool(context.problem.signs.any()),
        growing=np.empty(max_nodes, GROWING),
        result=np.empty(context.problem.width + 1),
        nodes=np.empty(max_nodes, MODEL_NODE),
        values=np.empty(max_nodes * context.problem.width),
        impurities=np.empty(max_nodes),
        sets=np.empty(8 * MOST_SET_BYTES, np.uint8),
    )


class CartTree(NamedTuple):
    """A tree as the grower leaves it, before `finalize_tree`."""

    nodes: Array
    values: Array
    """Nodes × width."""
    impurities: Array
    sets: Array
    samples: Array = np.empty(0, SAMPLE)

    @classmethod
    def of(cls, grower: CartGrower) -> CartTree:
        """The tree that was just grown. It shares the grower's memory."""
        n_nodes, n_set_bytes, _ = grower.progress[0].tolist()
        values = grower.values.reshape(-1, grower.context.problem.width)[:n_nodes]
        sets = grower.sets[:n_set_bytes]
        return cls(grower.nodes[:n_nodes], values, grower.impurities[:n_nodes], sets)

    def leaf_impurities(self) -> Array:
        return np.where(self.nodes["feature"] == LEAF, self.impurities, 0)

    def pruned(self, alpha: float) -> tuple[CartTree, Array]:
        """The pruned tree and, for each old node, the new one that holds its rows."""
        nodes, kept, owners = prune(self.nodes, alpha)
        return CartTree(nodes, self.values[kept], self.impurities[kept], self.sets), owners

    def finalized(self, context: NodeContext, key: int) -> CartTree:
        n_kept = finalize_tree(context, key, self.nodes, self.values, self.impurities)
        return self._replace(values=self.values[:n_kept])

    def fitted(self) -> FittedTree:
        nodes, values, impurities, sets, samples = (part.view(np.uint8).tobytes() for part in self)
        impurities = impurities if self.impurities.any() else b""
        return FittedTree(nodes, values, sets, 0, impurities, samples)


class Cart:
    def __init__(
        self, team: Team, problem: CartProblem, settings: CartSettings, order: Array
    ) -> None:
        """`order` has, for each of the problem's rows, its place in the counts given to `grow`."""
        context = new_context(problem, rules_of(problem, settings, problem.codes.n_rows))
        self.grower = new_grower(team, context, settings, 2 * context.rules.max_leaves - 1)
        self.settings, self.order = settings, order
        self._owners: Array | None = None
        n_rows = problem.codes.n_rows
        n_levels = min(context.rules.max_depth, n_rows.bit_length())
        self.stoppable = Stoppable(n_rows * n_levels * settings.n_drawn * problem.width)

    def grow(
        self, weights: Array, key: int, counts: Array = NO_COUNTS, features: Array | None = None
    ) -> FittedTree:
        """Grow on the rows whose weight, times their count, is above 0."""
        search, context = self.grower.search, self.grower.context
        if features is not None:
            search.n_features[0] = len(features)
            search.features[: 2 * len(features)] = np.tile(features, 2)
            search.is_allowed[:] = 0
            search.is_allowed[features] = 1
        grown = self.stoppable.run(self._grow, start_tree, key, weights, counts, self.order)
        if self.settings.ccp_alpha:
            grown, self._owners = grown.pruned(self.settings.ccp_alpha)
        grown = grown.finalized(context, key)
        return self._with_samples(grown, grown.impurities, key).fitted()

    def grow_subtree(
        self, weights: Array, key: int, tree_key: int, tree_weight: float, is_fractional: bool
    ) -> CartTree:
        """Grow a subtree. The caller bounds, prunes and finalizes the whole tree."""
        self.grower = replace(self.grower, is_constrained=False)
        grown = self.stoppable.run(
            self._grow, start_subtree, key, weights, tree_weight, is_fractional
        )
        return self._with_samples(grown, grown.leaf_impurities(), tree_key)

    def _grow(self, start: Callable[..., None], *args: Any) -> CartTree:
        start(grower := self.grower, *args)
        while not grow_some(grower):
            self.grower = grower = replace(grower, sets=np.tile(grower.sets, 2))
        return CartTree.of(grower)

    def _with_samples(self, grown: CartTree, impurities: Array, key: int) -> CartTree:
        if not (self.settings.keeps_samples and impurities.any()):
            return grown
        targets, weights = self.grower.context.problem.targets, self.grower.context.weights
        samples = sample_leaves(grown.nodes, impurities, self.leaves(), targets, weights, key)
        return grown._replace(samples=samples)

    def leaves(self) -> Array:
        """In the last tree, the leaf of each row that it grew on, and 0 for the others."""
        leaves = np.zeros(len(self.order), np.int32)
        write_leaves(self.grower, leaves)
        return leaves if self._owners is None else self._owners[leaves].astype(np.int32)


@kernel
def write_leaves(grower: CartGrower, leaves: Int32s) -> None:
    for number in range(grower.progress.n_nodes):
        if grower.nodes[number].feature == LEAF:
            rows = grower.context.rows[grower.growing[number].start :]
            for position in range(grower.nodes[number].n_rows):
                leaves[rows[position]] = number


@kernel
def finalize_tree(
    context: NodeContext, key: int, nodes: ModelNodes, values: Float64s, impurities: Float64s
) -> int:
    """Finish the nodes, and move the rows of values that leaves need to the front; count those.

    Leaves of one class share a row. Inner nodes keep theirs only if they are medians, which do not
    follow from the leaves.
    """
    problem, width, n_kept = context.problem, context.problem.width, 0
    keeps_all, has_classes = context.rules.by_medians, len(problem.output_ends) > 0
    class_rows = stack(np.int32, _SHARED_CLASSES)
    for label in range(min(width, _SHARED_CLASSES)):
        class_rows[label] = NONE
    for number in range(len(nodes)):
        node, node_values = nodes[number], values[number * width : (number + 1) * width]
        if node.feature != LEAF:
            impurities[number] = 0.0
            resolve_threshold(context, node, draw(key, -1 - number) / RESOLUTION)
            node.feature = problem.feature_numbers[node.feature]
            n_kept += keeps_all
            continue
        node.threshold, node.left, node.gain, node.missing_left, node.form = 0, n_kept, 0.0, 0, 0
        if has_classes and problem.n_outputs == 1 and impurities[number] == 0:
            label = 0
            for other in range(width):
                label += other * (node_values[other] == 1)
            if label < _SHARED_CLASSES and node_values[label] == 1:
                if class_rows[label] != NONE:
                    node.left = class_rows[label]
                    continue
                class_rows[label] = n_kept
        for output in range(width):
            values[n_kept * width + output] = node_values[output]
        n_kept += 1
    return n_kept
