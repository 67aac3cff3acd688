"""scikit-learn's fitted trees, forests and boosters."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from hornbeam.core.model import Link, Model
from hornbeam.core.path_lengths import log_scores
from hornbeam.data.columns import as_labels, from_array
from hornbeam.formats.importers.assembly import (
    CodedColumn,
    SourceTree,
    assemble,
    coded_column,
    codes_of_bitset,
)
from hornbeam.formats.importers.result import Imported, unsupported
from hornbeam.formats.thresholds import float32_at_most
from hornbeam.jit import Array

_Columns = dict[int, CodedColumn]
_LINKS: dict[str, Link] = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "half-logit",
    "MultinomialLogit": "softmax",
}
_BITSET_SPLIT, _HASH_SPLIT = 1, 2
_OF_ISOLATION = (
    *("n_estimators", "max_samples", "contamination", "max_features", "bootstrap"),
    *("offset_", "max_samples_"),
)


def from_object(source: Any) -> Imported:
    read = next((read for kinds, read in _READERS if isinstance(source, kinds)), None)
    if read is None:
        raise unsupported(
            f"scikit-learn's {type(source).__name__}",
            "Pass a tree, a random forest, extra trees, AdaBoost, a gradient booster or an "
            "isolation forest.",
        )
    check_is_fitted(source)
    classes = _classes(source) if is_classifier(source) else None
    isolation = None
    if isinstance(source, ensemble.IsolationForest):
        isolation = {name: getattr(source, name) for name in _OF_ISOLATION}
    return Imported("scikit-learn", read(source, _columns(source)), classes, isolation)


def _classes(source: Any) -> list[Array]:
    return source.classes_ if isinstance(source.classes_, list) else [source.classes_]


def _columns(source: Any) -> _Columns:
    if getattr(source, "is_categorical_", None) is None:
        return {}
    if getattr(source, "_preprocessor", None) is None:
        raise unsupported("one tree of an ensemble that keeps the categories", "Pass the ensemble.")
    encoder = next(
        step for _, step, _ in source._preprocessor.transformers_ if hasattr(step, "categories_")
    )
    columns = {}
    places = np.flatnonzero(source.is_categorical_).tolist()
    for column, values in zip(places, encoder.categories_, strict=True):
        if any(value is None for value in values):
            raise unsupported(
                "a scikit-learn model that took None for a category",
                "Train with NaN for missing values.",
            )
        codes, categories = as_labels(from_array(values, f"Column {column}"))
        columns[column] = coded_column([categories[code] for code in codes if code >= 0])
    return columns


def _assemble(
    source: Any, trees: list[SourceTree], columns: _Columns, link: Link, base: Array, **rest: Any
) -> Model:
    names = getattr(source, "feature_names_in_", None)
    names = None if names is None else list(map(str, names))
    return assemble(trees, int(source.n_features_in_), names, columns, link, base, **rest)


def _tree(member: Any, columns: _Columns, scale: float = 1.0, **rest: Any) -> SourceTree:
    tree = member.tree_
    left, right, cover = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    values = tree.value[:, :, 0] * scale
    if is_classifier(member):
        values = np.hstack([tree.value[:, at, :count] for at, count in enumerate(tree.n_classes)])
    impurity = tree.impurity * cover
    return SourceTree(
        left=left,
        right=right,
        feature=tree.feature,
        threshold=float32_at_most(tree.threshold),
        missing_left=tree.missing_go_to_left,
        values=values,
        cover=cover,
        gain=impurity - impurity[left] - impurity[right],
        listed=_listed(tree.__getstate__()["nodes"], columns) if columns else {},
        **rest,
    )


def _listed(nodes: Array, columns: _Columns) -> dict[int, Array]:
    listed = {}
    for number in np.flatnonzero(nodes["split_kind"] > 0).tolist():
        kind, words = nodes["split_kind"][number], nodes["left_cat_bitset"][number]
        if kind == _BITSET_SPLIT:
            listed[number] = codes_of_bitset(words)
        elif kind == _HASH_SPLIT:
            codes = columns[nodes["feature"][number]].codes
            listed[number] = codes[_lowbias32(codes.astype(np.uint32) ^ words[0]) & 1 != 0]
        else:
            raise unsupported(f"scikit-learn's splits of kind {kind}")
    return listed


def _lowbias32(words: Array) -> Array:
    """The hash with which extra trees assign categories to the two sides."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        words = (words ^ words >> shift) * np.uint32(factor)
    return words


def _average(source: Any, columns: _Columns) -> Model:
    trees = [_tree(member, columns) for member in getattr(source, "estimators_", [source])]
    link: Link = "shares" if is_classifier(source) else "identity"
    base = np.zeros(trees[0].values.shape[1])
    return _assemble(source, trees, columns, link, base, combination="mean")


def _isolation_forest(source: Any, columns: _Columns) -> Model:
    trees = []
    for member, drawn in zip(source.estimators_, source.estimators_features_, strict=True):
        tree, grown = _tree(member, columns), member.tree_
        if len(drawn) < source.n_features_in_:  # The tree then saw only these columns.
            tree.feature = drawn[np.maximum(tree.feature, 0)]
        depths = grown.compute_node_depths() - 1
        tree.values = log_scores(depths, grown.n_node_samples, source.max_samples_)[:, None]
        tree.gain = np.zeros(len(depths))
        trees.append(tree)
    return _assemble(source, trees, columns, "log", np.zeros(1), combination="mean")


def _adaboost(source: Any, columns: _Columns) -> Model:
    members = source.estimators_
    if not isinstance(members[0], BaseDecisionTree):
        raise unsupported(f"AdaBoost of {type(members[0]).__name__}, which is not a tree")
    if getattr(members[0], "is_categorical_", None) is not None:
        raise unsupported("AdaBoost of trees with categorical_features")
    # A lone learner is kept, and predicts, even if it earned no weight.
    weights = source.estimator_weights_ if len(members) > 1 else [1.0]
    pairs = zip(members, weights, strict=False)
    trees = [_tree(member, columns, weight=weight) for member, weight in pairs if weight > 0]
    if not is_classifier(source):
        return _assemble(source, trees, columns, "identity", np.zeros(1), combination="median")
    if source.n_classes_ < 2:
        raise unsupported("AdaBoost with one class")
    base = np.zeros(source.n_classes_)
    return _assemble(source, trees, columns, "samme", base, combination="mean", votes=True)


def _link(source: Any) -> Link:
    name = type(source._loss.link).__name__
    if name not in _LINKS:
        raise unsupported(f"scikit-learn's {name}")
    return _LINKS[name]


def _gradient_boosting(source: Any, columns: _Columns) -> Model:
    start = source.init_
    is_constant = isinstance(start, str | DummyClassifier | DummyRegressor)
    if not is_constant or getattr(start, "strategy", None) == "stratified":
        raise unsupported(f"gradient boosting with init={start!r}, which is not a constant")
    trees = [
        _tree(member, columns, source.learning_rate, output=output)
        for members in source.estimators_
        for output, member in enumerate(members)
    ]
    base = source._raw_predict_init(np.zeros((1, source.n_features_in_)))[0]
    return _assemble(source, trees, columns, _link(source), base)


def _histogram_boosting(source: Any, columns: _Columns) -> Model:
    # Its trees see the categorical columns first.
    places = np.argsort([at not in columns for at in range(source.n_features_in_)], kind="stable")
    trees = [
        _histogram_tree(predictor, places, output)
        for predictors in source._predictors
        for output, predictor in enumerate(predictors)
    ]
    return _assemble(source, trees, columns, _link(source), source._baseline_prediction.ravel())


def _histogram_tree(predictor: Any, places: Array, output: int) -> SourceTree:
    nodes = predictor.nodes
    is_split = nodes["is_leaf"] == 0
    return SourceTree(
        left=np.where(is_split, nodes["left"].astype(np.int64), -1),
        right=nodes["right"].astype(np.int64),
        feature=places[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"][:, None],
        cover=nodes["count"],
        gain=nodes["gain"],
        listed={
            number: codes_of_bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][number]])
            for number in np.flatnonzero(is_split & (nodes["is_categorical"] != 0)).tolist()
        },
        output=output,
    )


def _both(family: str) -> tuple[type, ...]:
    return tuple(getattr(ensemble, family + role) for role in ("Classifier", "Regressor"))


_READERS = (
    ((BaseDecisionTree, *_both("RandomForest"), *_both("ExtraTrees")), _average),
    (_both("AdaBoost"), _adaboost),
    (_both("GradientBoosting"), _gradient_boosting),
    (_both("HistGradientBoosting"), _histogram_boosting),
    ((ensemble.IsolationForest,), _isolation_forest),
)
