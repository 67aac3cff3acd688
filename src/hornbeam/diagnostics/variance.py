"""Why averaging works: B members of variance σ² and correlation ρ leave ρσ² + (1 − ρ)σ²/B.

Both are taken at a fixed input over redrawn training sets, so they are measured by refitting.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from hornbeam.data.results import Result
from hornbeam.data.table import as_table
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import BAGGED, require_estimator
from hornbeam.diagnostics.statistics import Moments
from hornbeam.estimators.external import take
from hornbeam.jit import Array

_ROWS_PER_SET, _MOST_SETS, _MOST_PROBES = 100, 10, 500


@dataclass(frozen=True)
class VarianceCurve(Result):
    """The variance of an ensemble's prediction as trees are added.

    Attributes
    ----------
    n_trees, predicted, observed : ndarray
        Each number of trees B, the variance ρσ² + (1 − ρ)σ²/B, and the variance measured.
    tree_variance, correlation : float
        σ² and ρ.
    """

    n_trees: Array
    predicted: Array
    observed: Array
    tree_variance: float
    correlation: float


@dataclass(frozen=True)
class FeatureTradeoff(Result):
    """How the variance of a forest depends on `max_features`.

    Attributes
    ----------
    max_features, tree_variance, correlation, ensemble_variance : ndarray
        Each setting, with its σ², its ρ and the variance of the whole forest.
    """

    max_features: Array
    tree_variance: Array
    correlation: Array
    ensemble_variance: Array


def _disjoint_sets(X: Any, y: Any, n_refits: int, seed: int, held: int) -> Iterator[Any]:
    """Yield probe rows, then groups of training sets. Sets in a group are disjoint."""
    rng, n_rows = np.random.default_rng(seed), as_table(X).n_rows
    order, y = rng.permutation(n_rows), np.asarray(y)
    yield take(X, order[:held])
    n_sets = int(np.clip((n_rows - held) // _ROWS_PER_SET, 2, min(_MOST_SETS, n_refits)))
    for _ in range(-(-n_refits // n_sets)):
        sets = np.array_split(rng.permutation(order[held:]), n_sets)
        yield [(take(X, rows), y[rows]) for rows in sets]


def _outputs(model: Any, X_test: Any, classes: list[Any] | None) -> Array:
    """Members × everything that one predicts."""
    outputs = np.array(list(model.member_outputs(X_test)))
    if classes is None:
        return outputs.reshape(len(outputs), -1)
    aligned = np.zeros((*outputs.shape[:2], len(classes)))
    aligned[:, :, [classes.index(label) for label in model.classes_.tolist()]] = outputs
    return aligned[:, :, int(len(classes) == 2) :].reshape(len(outputs), -1)


@documented("curve = hb.diagnostics.variance_curve(regressor, X, y, n_refits=4)")
def variance_curve(
    estimator: Any,
    X: Any | Callable[[int], Sequence[Any]],
    y: Any = None,
    *,
    X_test: Any = None,
    n_refits: int = 20,
    random_state: int = 0,
) -> VarianceCurve:
    """Measure by refitting how much averaging trees lowers the variance of a prediction.

    Parameters
    ----------
    estimator : forest or bagging
        It need not be fitted. For a classifier, the variance is that of the probabilities.
    X : table or callable
        A function from a seed to a fresh `(X, y)`, or a table. A table is split into disjoint
        parts, so the figures are for training sets of a part's size.
    X_test : table, optional
        The rows to average over; by default, rows that no fit sees.
    n_refits : int
        How many training sets to fit.
    """
    require_estimator(estimator)
    if not isinstance(estimator, BAGGED):
        raise ValueError(
            f"A variance curve takes bagging or a forest, not {type(estimator).__name__}."
        )
    if n_refits < 2 or estimator.n_estimators < 2:
        raise ValueError("variance_curve needs n_refits and n_estimators of at least 2.")
    if callable(X):
        probes = X(random_state)[0] if X_test is None else X_test
        groups = [[X(random_state + 1 + refit)[:2] for refit in range(n_refits)]]
    else:
        if y is None or as_table(X).n_rows < 10:
            raise ValueError("variance_curve needs y, and a table of at least 10 rows.")
        held = min(as_table(X).n_rows // 5, _MOST_PROBES) if X_test is None else 0
        probes, *groups = _disjoint_sets(X, y, n_refits, random_state, held)
        probes = probes if X_test is None else X_test
    labels = (label for group in groups for _, y in group for label in np.asarray(y).tolist())
    classes = list(dict.fromkeys(labels)) if is_classifier(estimator) else None
    n_trees, observed = np.arange(1, estimator.n_estimators + 1), []
    within: list[float] = []
    for group in groups:
        moments = Moments()
        for training in group:
            seed = (random_state * 1_000_003 + len(within)) % 2**31
            model = clone(estimator).set_params(random_state=seed).fit(*training)
            outputs = _outputs(model, probes, classes)
            within.append(outputs.var(axis=0, ddof=1).mean())
            moments.add(np.cumsum(outputs, axis=0) / n_trees[:, None])
        observed.append(moments.variance.mean(axis=1))
    curve, independent_part = np.mean(observed, axis=0), float(np.mean(within))
    shared_part = max(float(curve[-1]) - independent_part / n_trees[-1], 0.0)
    variance = shared_part + independent_part
    correlation = shared_part / variance if variance else 0.0
    predicted = shared_part + independent_part / n_trees
    return VarianceCurve(n_trees, predicted, curve, variance, correlation)


@documented("result = hb.diagnostics.max_features_tradeoff(classifier, X, y, n_refits=4)")
def max_features_tradeoff(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    max_features: Sequence[Any] | None = None,
    **options: Any,
) -> FeatureTradeoff:
    """Run `variance_curve` at several `max_features`. Fewer features lower ρ and raise σ².

    Parameters
    ----------
    estimator, X, **options
        As in `variance_curve`.
    max_features : sequence, optional
        The settings to try; by default up to five, from one column to all.
    """
    require_estimator(estimator)
    if max_features is None:
        n_columns = as_table(X(0)[0] if callable(X) else X).n_columns
        max_features = np.unique(np.geomspace(1, n_columns, 5).round().astype(int)).tolist()
    figures = []
    for count in max_features:
        curve = variance_curve(clone(estimator).set_params(max_features=count), X, y, **options)
        figures.append((curve.tree_variance, curve.correlation, curve.predicted[-1]))
    return FeatureTradeoff(np.array(max_features), *np.transpose(figures))
