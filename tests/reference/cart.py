"""Impurities by their definitions, and the best split by trying every one."""

import numpy as np

from tests.reference.boosting import candidate_sides


def impurity(criterion, y, weights):
    """The mean over the columns of `y`."""
    return np.mean([_of_one_output(criterion, column, weights / weights.sum()) for column in y.T])


def _of_one_output(criterion, y, weights):
    shares = np.array([weights[y == label].sum() for label in np.unique(y)])
    mean = weights @ y
    if criterion == "gini":
        return 1 - np.sum(shares**2)
    if criterion == "entropy":
        return -np.sum(shares * np.log2(shares))
    if criterion == "misclassification":
        return 1 - shares.max()
    if criterion == "squared_error":
        return weights @ (y - mean) ** 2
    if criterion == "absolute_error":
        return min(weights @ abs(y - centre) for centre in y)
    return weights[y > 0] @ (y[y > 0] * np.log(y[y > 0] / mean)) if mean > 0 else np.inf


def lowest_child_impurity(criterion, X, y, weights, min_rows, categories):
    """The children's weighted mean impurity under the best split; infinite if there is none."""
    lowest = np.inf
    for column in range(X.shape[1]):
        for left in candidate_sides(X[:, column], column in categories):
            if min(left.sum(), (~left).sum()) >= min_rows:
                parts = (
                    weights[side].sum() * impurity(criterion, y[side], weights[side])
                    for side in (left, ~left)
                )
                lowest = min(lowest, sum(parts) / weights.sum())
    return lowest
