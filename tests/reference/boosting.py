"""Trees by trying every split."""

from itertools import combinations

import numpy as np


def candidate_sides(column, is_category):
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    if is_category:
        sets = (
            chosen for size in range(1, len(values) + 1) for chosen in combinations(values, size)
        )
        sides = [np.isin(column, chosen) for chosen in sets]
    else:
        sides = [column <= value for value in values]
    return sides + [side | missing for side in sides]


def shrink(total, l1):
    return np.sign(total) * max(abs(total) - l1, 0)


def best_split(X, g, h, l1=0.0, l2=0.0, min_weight=0.0, min_rows=1, categories=()):
    """The largest gain, and which rows go left for it."""

    def score(rows):
        return shrink(g[rows].sum(), l1) ** 2 / (h[rows].sum() + l2)

    best = 0.0, None
    for column in range(X.shape[1]):
        for left in candidate_sides(X[:, column], column in categories):
            if all(
                side.sum() >= min_rows and h[side].sum() >= min_weight for side in (left, ~left)
            ):
                gain = (score(left) + score(~left) - score(left | ~left)) / 2
                if gain > best[0] + 1e-12:
                    best = gain, left
    return best


def tree_values(X, g, h, max_depth, max_leaves, min_gain=0.0, **rules):
    """Each row's leaf value. The leaf that gains most is split first."""

    def leaf(rows, depth):
        split = best_split(X[rows], g[rows], h[rows], **rules) if depth < max_depth else (0, None)
        return *split, rows, depth

    leaves = [leaf(np.arange(len(X)), 0)]
    while len(leaves) < max_leaves:
        leaves.sort(key=lambda item: item[0])
        if leaves[-1][0] <= min_gain:
            break
        _, left, rows, depth = leaves.pop()
        leaves += [leaf(rows[left], depth + 1), leaf(rows[~left], depth + 1)]
    values = np.empty(len(X))
    for _, _, rows, _ in leaves:
        values[rows] = -shrink(g[rows].sum(), rules.get("l1", 0)) / (
            h[rows].sum() + rules.get("l2", 0)
        )
    return values


def derivatives(loss, y, raw):
    if loss == "squared_error":
        return raw - y[:, None], np.ones_like(raw)
    if loss == "exponential":
        sign = 2.0 * y[:, None] - 1
        return -sign * np.exp(-sign * raw), np.exp(-sign * raw)
    if raw.shape[1] == 1:
        share, truth = 1 / (1 + np.exp(-raw)), y[:, None]
    else:
        share, truth = np.exp(raw) / np.exp(raw).sum(1, keepdims=True), np.eye(raw.shape[1])[y]
    return share - truth, share * (1 - share)


def newton_boost(X, y, weights, loss, base, rounds, rate, **rules):
    raw = np.tile(base, (len(y), 1))
    for _ in range(rounds):
        g, h = (part * weights[:, None] for part in derivatives(loss, y, raw))
        for output in range(raw.shape[1]):
            raw[:, output] += rate * tree_values(X, g[:, output], h[:, output], **rules)
    return raw
