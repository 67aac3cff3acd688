"""Measure how well one column alone predicts the target, without fitting a model.

Rows are sorted by the column, and each is compared with the next. The column's *strength* is the
fraction of the usual difference between two rows' targets that this removes: 0 for noise and 1 for
a copy of the target. For classes it estimates Goodman and Kruskal's tau.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hornbeam.diagnostics.statistics import wilson_interval
from hornbeam.jit import Array

_FEWEST_CHANCE_ERRORS = 10
"""If guessing would make fewer errors than this, a column that makes none proves nothing."""
_MANY_VALUES, _LEAST_BETWEEN_VALUES = 20, 0.3
_CLIPPED = 0.005


class Association(NamedTuple):
    strength: float = 0.0
    lower_bound: float = 0.0
    """The strength less its standard error."""


class Target:
    """A target, prepared for comparing neighbours. `values` are class numbers, or any numbers."""

    def __init__(self, values: Array, is_classes: bool) -> None:
        self.values, self.is_classes = values, is_classes
        _, self.codes, self.counts = np.unique(values, return_inverse=True, return_counts=True)
        n_rows, n_values = max(len(values), 1), len(self.counts)
        n_differing = n_rows - (self.counts**2).sum() / n_rows
        self.can_tell = bool(n_differing - (n_values - 1) * is_classes >= _FEWEST_CHANCE_ERRORS)
        # Even a perfect order steps once from each value to the next.
        self._unavoidable, self._usual_step = n_values - 1.0, n_differing / n_rows
        if not is_classes and self.can_tell:
            below = np.cumsum(self.counts) / n_rows
            ranks = below - self.counts / n_rows / 2
            self._ranks, self._unavoidable = ranks[self.codes], ranks[-1] - ranks[0]
            self._usual_step = 2 * float(np.sum(np.diff(ranks) * (below * (1 - below))[:-1]))
            sizes = np.clip(values, *np.quantile(values, [_CLIPPED, 1 - _CLIPPED]))
            self._sizes = (sizes - sizes.min()) / (np.ptp(sizes) or 1)

    def among(self, rows: Array) -> Target:
        return Target(self.values[rows], self.is_classes)

    def association(self, cells: Array, is_ordered: bool) -> Association:
        """`cells` has the number of each row's distinct value. Rows must be in random order."""
        order = np.argsort(cells, kind="stable")
        before, after = order[:-1], order[1:]
        is_tie = cells[before] == cells[after]
        if not self.can_tell or (not is_ordered and is_tie.sum() < len(cells) / 2):
            return Association()
        if not is_ordered:
            return self._of_pairs(before[is_tie], after[is_tie], 0.0)
        if np.count_nonzero(~is_tie) >= _MANY_VALUES and is_tie.any():
            # Otherwise a customer's rows, which share a target, would make any column look strong.
            steps = self._steps(before[~is_tie], after[~is_tie])
            chance = self._steps(before[~is_tie], np.roll(after[~is_tie], len(steps) // 2))
            rest = steps.sum() - self._unavoidable
            if rest > max((1 - _LEAST_BETWEEN_VALUES) * chance.sum(), 3 * self._usual_step):
                return Association()
        return self._of_pairs(before, after, self._unavoidable)

    def _steps(self, before: Array, after: Array) -> Array:
        if self.is_classes:
            return np.asarray(self.codes[before] != self.codes[after], np.float64)
        return np.asarray(np.abs(self._ranks[before] - self._ranks[after]))

    def _of_pairs(self, before: Array, after: Array, unavoidable: float) -> Association:
        steps = self._steps(before, after)
        total, chance = steps.sum(), len(steps) * self._usual_step - unavoidable
        rest = max(total - unavoidable, 0)
        error = np.sqrt(2 * (steps**2).sum() * rest / (total or 1))  # A row is in two pairs.
        found = Association(1 - rest / chance, 1 - (rest + error) / chance)
        if self.is_classes or not self._sizes.any():
            return found
        # Noise scrambles the ranks of the many small values of a skewed target.
        squares = (self._sizes[before] - self._sizes[after]) ** 2
        total, chance = squares.sum(), 2 * len(steps) * self._sizes.var()
        upper = total + np.sqrt(2 * (squares**2).sum())
        by_size = Association(*(1 - np.sqrt(squared / chance) for squared in (total, upper)))
        return max(found, by_size, key=lambda estimate: estimate.lower_bound)

    def decided_cells(self, cells: Array) -> Array:
        """For each cell, a lower bound from 0 to 1 on how well the target predicts it."""
        order = np.argsort(self.codes, kind="stable")
        before, after, sizes = cells[order[:-1]], cells[order[1:]], np.bincount(cells)
        is_step = before != after
        if self.is_classes:
            is_step &= np.diff(self.codes[order]) == 0
        steps = np.bincount(np.append(before[is_step], after[is_step]), minlength=len(sizes))
        steps = np.maximum(steps - 2 * (not self.is_classes), 0)
        n_pairs = len(cells) - (len(self.counts) if self.is_classes else 1)
        chance = 2 * n_pairs * (sizes / len(cells)) * (1 - sizes / len(cells))
        lower_bound = 1 - (steps + np.sqrt(2 * steps) + 2) / np.maximum(chance, 1)
        return np.where(chance >= _FEWEST_CHANCE_ERRORS, lower_bound, 0)


def class_marks(cells: Array, target: Target) -> tuple[Array, Array]:
    """For each class, its commonest cell, and how surely that cell tells it from the others.

    Both kinds of error count alike, so that a few wrong rows do not hide a copy of a rare class.
    """
    n_classes, sizes = len(target.counts), np.bincount(cells)
    table = np.bincount(target.codes * len(sizes) + cells, minlength=n_classes * len(sizes))
    table = table.reshape(n_classes, -1)
    best, hits = table.argmax(axis=1), table.max(axis=1)
    n_others = np.maximum(len(cells) - target.counts, 1)
    missed = wilson_interval(1 - hits / target.counts, target.counts, 0.7)[1]
    strays = wilson_interval((sizes[best] - hits) / n_others, n_others, 0.7)[1]
    is_judged = np.minimum(target.counts, n_others) >= _FEWEST_CHANCE_ERRORS
    return best, np.where(is_judged & (hits >= sizes[best] / 4), 1 - 2 * (missed + strays), 0)
