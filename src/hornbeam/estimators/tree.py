"""One exact CART tree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch

from hornbeam.core.impurities import FOR_CLASSIFICATION, FOR_REGRESSION
from hornbeam.core.model import Model
from hornbeam.core.schema import Schema
from hornbeam.data.edges import MAX_BINS
from hornbeam.data.inference import name_columns
from hornbeam.estimators import parameters as p
from hornbeam.estimators.base import CONFORMAL, DECISIONS, STAGED, TreeEstimator, with_parameters
from hornbeam.estimators.fitted import FittedModel
from hornbeam.explain.rules import write_rules
from hornbeam.explain.structure import TreeView, decision_paths, view_tree
from hornbeam.jit import Array
from hornbeam.learners.cart import CartConfig, train_tree
from hornbeam.learners.columns import feature_count
from hornbeam.learners.dataset import read_dataset
from hornbeam.learners.tasks import Classification, Regression, Task
from hornbeam.learners.validation.row_records import record_rows
from hornbeam.trees.cart.prune import pruning_path

TREE_CHOICES: p.Choices = {
    "max_depth": (p.NOTHING, p.whole(1)),
    "min_samples_split": (p.whole(2), p.FRACTION),
    "min_samples_leaf": (p.whole(1), p.PROPER_FRACTION),
    "min_weight_fraction_leaf": (p.between(0, 0.5),),
    "max_features": p.MAX_FEATURES,
    "max_leaf_nodes": (p.NOTHING, p.whole(2)),
    "min_impurity_decrease": (p.NOT_NEGATIVE,),
    "ccp_alpha": (p.NOT_NEGATIVE,),
    "max_bins": (p.NOTHING, p.named("auto"), p.whole(2, MAX_BINS)),
}


def require_cart_trees(model: Model) -> None:
    """For a model that was read from a file."""
    if len(model.impurities) != len(model.nodes) or model.width != model.n_outputs:
        raise ValueError("its trees are a booster's")


def allow_several_targets(tags: Any) -> Any:
    tags.target_tags.multi_output = True
    if tags.classifier_tags is not None:
        tags.classifier_tags.multi_label = True
    return tags


@with_parameters
class DecisionTree(TreeEstimator):
    """One CART tree. By default it tries every distinct value, and cuts midway between two.

    `y` may have several columns.

    Parameters
    ----------
    splitter : {"best", "random"}
        `"random"` tries one random threshold for each feature in a node.
    max_depth : int or None
        The most splits on a path from the root to a leaf. None is no limit.
    min_samples_split : int or float
        The fewest rows, or the smallest fraction of them, in a node that is split.
    min_samples_leaf : int or float
        The fewest rows, or the smallest fraction of them, in a leaf.
    min_weight_fraction_leaf : float
        The smallest fraction of the total weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None
        How many features each split draws to choose from: a count, a fraction, or a function of
        their number. None is all.
    max_leaf_nodes : int or None
        The most leaves. If it is set, the leaf that gains most is split first.
    min_impurity_decrease : float
        The smallest decrease in impurity for a split, times the node's fraction of the weight.
    ccp_alpha : float
        The price of a leaf in cost-complexity pruning.
    max_bins : int, "auto" or None
        None tries every cut, `"auto"` [tries fewer in large
        nodes](algorithms.md#bagging-and-forests), and a number bins each column once.
    """

    criterion: str
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    max_bins: int | str | None = None

    _choices: ClassVar = p.COMMON | TREE_CHOICES | {"splitter": (p.named("best", "random"),)}
    _lacks = CONFORMAL | STAGED | DECISIONS
    _links = "shares", "identity"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table of numbers, text, dates and missing values."""
        p.check_parameters(self, self._choices)
        train = read_dataset(self._new_task(), X, y, sample_weight)
        config = self._cart_config(name_columns(train.table))
        model = train_tree(config, train, p.resolve_seed(self.random_state), self.n_jobs)
        self._adopt(FittedModel(type(self).__name__, train.task, model, train.table.has_text_names))
        self.fitted_.training_rows = record_rows((), model, train.table, train.used)
        return self

    def _new_task(self, earlier: Any = None) -> Task:
        return Regression()

    def _cart_config(self, schema: Schema) -> CartConfig:
        return self._config(CartConfig, columns=p.column_config(self, schema))

    def _check_restored(self) -> None:
        require_cart_trees(self.model_)

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the tree's decrease in impurity."""
        return self.fitted_.mean_importances()

    @property
    def tree_(self) -> TreeView:
        """The nodes, as the read-only arrays that scikit-learn has."""
        cache, task = self.fitted_.cache, self.fitted_.task
        if "tree" not in cache:
            counts = task.class_counts if isinstance(task, Classification) else [1] * task.n_targets
            cache["tree"] = view_tree(
                self.model_, np.array(counts), self.criterion == "absolute_error"
            )
        return cache["tree"]

    @property
    def max_features_(self) -> int:
        """How many features each split draws."""
        return feature_count(self.max_features, self.model_.schema)

    def get_depth(self) -> int:
        """The number of splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Array:
        """Each row's leaf, numbered as in `tree_`."""
        return self._leaves(X)[:, 0].astype(np.intp)

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix, rows × nodes, with 1 where a row passes."""
        return decision_paths(self.model_, self._leaves(X))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """`ccp_alphas` at which the tree loses a branch, and its leaves' `impurities` from each."""
        model = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).model_
        alphas, impurities = pruning_path(model.nodes, model.impurities)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def rules(self, max_depth: int | None = None) -> str:
        """The tree as nested conditions on the table's columns."""
        values, task = self.tree_.value, self.fitted_.task

        def outcome(node: int) -> str:
            if not isinstance(task, Classification):
                return ", ".join(f"{value:.6g}" for value in values[node, :, 0])
            return ", ".join(
                f"{classes.tolist()[fractions.argmax()]!r} {fractions.max():.0%}"
                for classes, fractions in zip(task.classes, values[node], strict=True)
            )

        return write_rules(self.model_, outcome, max_depth)

    def __sklearn_tags__(self) -> Any:
        return allow_several_targets(super().__sklearn_tags__())


@with_parameters
class DecisionTreeClassifier(DecisionTree, ClassifierMixin, BaseEstimator):
    """A decision tree for classes.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}
        The impurity that splits reduce. `"log_loss"` is entropy.
    class_weight : dict, list, "balanced" or None
        A factor for the weights of each class, or a list of such dicts for several targets.
        `"balanced"` makes the classes weigh the same.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(200)
    >>> model = hb.DecisionTreeClassifier(max_depth=2).fit(X, y)
    >>> model.get_n_leaves()
    4
    """

    criterion: str = "gini"
    class_weight: Any = None

    _task = Classification
    _choices: ClassVar = DecisionTree._choices | {
        "criterion": (p.named(*FOR_CLASSIFICATION),),
        "class_weight": (p.NOTHING, p.named("balanced"), p.MAPPING, p.LIST),
    }

    def _new_task(self, earlier: Any = None) -> Task:
        return replace(earlier or Classification(), class_weight=self.class_weight)


@with_parameters
class DecisionTreeRegressor(DecisionTree, RegressorMixin, BaseEstimator):
    """A decision tree for regression.

    Parameters
    ----------
    criterion : {"squared_error", "friedman_mse", "absolute_error", "poisson"}
        The impurity that splits reduce. `"friedman_mse"` is squared error.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.noisy_curve(200)
    >>> model = hb.DecisionTreeRegressor(max_depth=3).fit(X, y)
    >>> model.get_depth()
    3
    """

    criterion: str = "squared_error"

    _task = Regression
    _choices: ClassVar = DecisionTree._choices | {"criterion": (p.named(*FOR_REGRESSION),)}
