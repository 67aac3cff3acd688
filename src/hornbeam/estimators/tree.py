"""One exact CART tree. The parameters are described in docs/api.md."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from hornbeam.core.building import with_trees
from hornbeam.core.model import Model
from hornbeam.core.random import Purpose, member_key
from hornbeam.core.threads import thread_count
from hornbeam.estimators import parameters as p
from hornbeam.estimators.outputs import Averaging, Classifying, Regressing, allow_several_outputs
from hornbeam.explain.rules import write_rules
from hornbeam.explain.structure import TreeView, decision_paths, view_tree
from hornbeam.jit import Array
from hornbeam.jit.team import team_of
from hornbeam.learners.cart import (
    TREE_CHOICES,
    Prepared,
    prepare,
    read_examples,
    training_table,
)
from hornbeam.trees.cart.builder import Cart
from hornbeam.trees.cart.prune import pruning_path

_ENTRIES_A_THREAD = 8_000


@contextmanager
def shared_cart(prepared: Prepared, n_jobs: int | None) -> Iterator[Cart]:
    """A grower whose threads share out the features of each large node."""
    n_drawn = prepared.settings.n_drawn
    worth = min(len(prepared.order) * n_drawn / _ENTRIES_A_THREAD, n_drawn)
    with team_of(thread_count(n_jobs, worth)) as team:
        yield Cart(team, prepared.problem, prepared.settings, prepared.order)


class DecisionTree(Averaging):
    _criteria: ClassVar[dict[str, Any]]
    criterion: str
    max_features: Any
    random_state: Any

    def _check_parameters(self) -> None:
        own: dict[str, Any] = {"splitter": (p.named("best", "random"),)}
        if self._is_classifier:
            own["class_weight"] = (p.NOTHING, p.named("balanced"), p.MAPPING, p.LIST)
        p.check_parameters(self, p.COMMON | TREE_CHOICES | self._criteria | own)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table of numbers, text, dates and gaps. `y` may have several columns."""
        self._check_parameters()
        class_weight = getattr(self, "class_weight", None)
        examples = read_examples(X, y, sample_weight, self._is_classifier, class_weight)
        prepared = prepare(self, examples, training_table(self, examples), self.n_jobs)
        key = member_key(p.resolve_seed(self.random_state), Purpose.TREE, 0)
        with shared_cart(prepared, self.n_jobs) as cart:
            tree = cart.grow(examples.weights_or_ones[prepared.order], key)
        self._note_targets(examples)
        self._adopt_fitted(with_trees(prepared.blank, [tree]), examples.table)
        self._record_rows(examples.table, examples.rows)
        return self

    def _adopt(self, model: Model, has_text_names: bool) -> None:
        super()._adopt(model, has_text_names)
        self._view: list[TreeView] = []

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # Unpickled, the view's arrays would be writable.
        return state | {"_view": []} if "_view" in state else state

    @property
    def tree_(self) -> TreeView:
        model = self._fitted_model()
        if not self._view:
            self._view.append(
                view_tree(model, self._class_counts, self.criterion == "absolute_error")
            )
        return self._view[0]

    @property
    def max_features_(self) -> int:
        return p.feature_count(self.max_features, self._fitted_model().schema)

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Array:
        """Each row's leaf, numbered as in `tree_`."""
        return self._leaves(X)[:, 0].astype(np.intp)

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix, rows × nodes, with 1 where a row passes."""
        leaves = self._leaves(X)
        return decision_paths(self.model_, leaves)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """`ccp_alphas` at which the tree loses a branch, and its leaves' `impurities` from each."""
        model = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).model_
        alphas, impurities = pruning_path(model.nodes, model.impurities)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def rules(self, max_depth: int | None = None) -> str:
        """The tree as nested conditions on the table's own columns."""
        values = self.tree_.value

        def outcome(node: int) -> str:
            if self._classes is None:
                return ", ".join(f"{value:.6g}" for value in values[node, :, 0])
            pairs = zip(self._classes, values[node], strict=True)
            return ", ".join(
                f"{own.tolist()[shares.argmax()]!r} {shares.max():.0%}" for own, shares in pairs
            )

        return write_rules(self.model_, outcome, max_depth)

    def __sklearn_tags__(self) -> Any:
        return allow_several_outputs(super().__sklearn_tags__())


class DecisionTreeClassifier(Classifying, DecisionTree):
    """A tree that tries every distinct value, and cuts midway between two."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str | None = None,
        class_weight: Any = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())


class DecisionTreeRegressor(Regressing, DecisionTree):
    """A tree that tries every distinct value, and cuts midway between two."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())
