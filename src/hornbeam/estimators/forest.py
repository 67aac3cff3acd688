"""Random forests and extra trees. The parameters are described in docs/api.md."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from hornbeam.estimators import parameters as p
from hornbeam.estimators.bagged import BAG_CHOICES, Bagged, BaggedClassifying, BaggedRegressing
from hornbeam.estimators.outputs import allow_several_outputs
from hornbeam.estimators.tree import DecisionTree
from hornbeam.explain.structure import decision_paths
from hornbeam.formats.checkpoint import open_checkpoint
from hornbeam.jit import Array
from hornbeam.learners.cart import TREE_CHOICES
from hornbeam.learners.forest.collector import Run


class Forest(Bagged):
    _splitter: ClassVar[str] = "best"
    _criteria: ClassVar[dict[str, Any]]

    def _check_parameters(self) -> None:
        own: dict[str, Any] = {}
        if self._is_classifier:
            by_name = p.named("balanced", "balanced_subsample")
            own = {
                "class_weight": (p.NOTHING, by_name, p.MAPPING, p.LIST),
                "voting": (p.named("soft", "hard"),),
            }
        p.check_parameters(self, BAG_CHOICES | TREE_CHOICES | self._criteria | own)

    def _default_member(self) -> DecisionTree:
        given = {name: getattr(self, name) for name in (*TREE_CHOICES, "criterion")}
        if getattr(self, "class_weight", None) not in (None, "balanced_subsample"):
            given["class_weight"] = self.class_weight
        return type(super()._default_member())(splitter=self._splitter, **given)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: Any = None) -> Self:
        """Fit to a table of numbers, text, dates and gaps. `y` may have several columns.

        `checkpoint` is a file from which the same call goes on if this one is stopped.
        """
        with open_checkpoint(checkpoint) as journal:
            return self._fit(X, y, sample_weight, {}, Run(journal))

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: rows × trees."""
        return self._leaves(X).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix with 1 where a row passes a node, and where each tree's nodes start."""
        leaves = self._leaves(X)
        return decision_paths(self.model_, leaves), self.model_.roots.copy()

    def __sklearn_tags__(self) -> Any:
        return allow_several_outputs(super().__sklearn_tags__())


class RandomForestClassifier(BaggedClassifying, Forest):
    """The mean of deep trees, each grown on drawn rows with columns drawn for each split."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str | None = "auto",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        class_weight: Any = None,
        voting: str = "soft",
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())


class RandomForestRegressor(BaggedRegressing, Forest):
    """The mean of deep trees, each grown on drawn rows with columns drawn for each split."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str | None = "auto",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesClassifier(BaggedClassifying, Forest):
    """The mean of deep trees that take the best of one random cut in each drawn column."""

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str | None = "auto",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        class_weight: Any = None,
        voting: str = "soft",
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesRegressor(BaggedRegressing, Forest):
    """The mean of deep trees that take the best of one random cut in each drawn column."""

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | str | None = "auto",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int | None = None,
    ) -> None:
        self._keep(locals())
