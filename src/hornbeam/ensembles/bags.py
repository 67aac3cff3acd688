"""Which rows and columns each member of a bagged ensemble draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hornbeam.core.random import RESOLUTION, Purpose, draw_below, draws, member_key
from hornbeam.jit import Array, Int32s, kernel


@kernel
def _count_draws(key: int, n_draws: int, counts: Int32s) -> None:
    for number in range(n_draws):
        counts[draw_below(key, number, len(counts))] += 1


@dataclass(frozen=True)
class Bags:
    seed: int
    purpose: int
    n_items: int
    n_draws: int
    with_replacement: bool

    @property
    def leaves_some_out(self) -> bool:
        return self.with_replacement or self.n_draws < self.n_items

    def counts(self, member: int) -> Array:
        """How many times the member draws each item."""
        if not self.leaves_some_out:
            return np.ones(self.n_items, np.int32)
        key, counts = member_key(self.seed, self.purpose, member), np.zeros(self.n_items, np.int32)
        if self.with_replacement:
            _count_draws(key, self.n_draws, counts)
        else:
            order = draws(key, Purpose.BAG, np.arange(self.n_items))
            counts[np.argpartition(order, self.n_draws)[: self.n_draws]] = 1
        return counts

    def items(self, member: int) -> Array:
        return np.repeat(np.arange(self.n_items), self.counts(member))


def resample(key: int, weights: Array) -> Array:
    """Counts of as many draws as there are rows, each row's chance in proportion to its weight."""
    ends = np.cumsum(weights)
    points = np.sort(draws(key, Purpose.BAG, np.arange(len(weights)))) * (ends[-1] / RESOLUTION)
    reached = np.searchsorted(points, ends)
    reached[-1] = len(points)
    return np.diff(reached, prepend=0)
