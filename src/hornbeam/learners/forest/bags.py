"""Which rows and columns each member of a bagged ensemble draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.random import RESOLUTION, Purpose, draw_below, draws, member_key
from hornbeam.core.selection import first_to_reach
from hornbeam.data.table import MAX_ROWS
from hornbeam.data.targets import count_classes
from hornbeam.jit import Array, Int32s, Int64s, kernel
from hornbeam.jit.simd import where

MOST_DRAWS_AN_ITEM = 100
_FEWEST_KEPT, _NEARLY_ALL = 50, 0.85


@kernel
def _count_draws(key: int, n_draws: int, n_items: int, first: int, counts: Int32s) -> None:
    """Of the items from `first` on. The last count takes the draws of all others."""
    n_counted = len(counts) - 1
    for number in range(n_draws):
        place = draw_below(key, number, n_items) - first
        counts[where((place >= 0) & (place < n_counted), place, n_counted)] += 1


@kernel
def _count_each(
    seed: int, purpose: int, members: Int64s, n_draws: int, n_items: int, counts: Int32s
) -> None:
    for at in range(len(members)):
        own = counts[at * n_items : (at + 1) * n_items + 1]
        _count_draws(member_key(seed, purpose, members[at]), n_draws, n_items, 0, own)


def _nth_lowest(lots: Array, n: int) -> int:
    return int(np.partition(lots, n - 1)[n - 1])


def _nth_lowest_of_workers(lots: Array, n: int) -> int:
    return int(first_to_reach(lots, None, np.zeros(len(lots), np.intp), np.array([n]))[0][0])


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

    @property
    def is_sound(self) -> bool:
        """For one that was read from a file."""
        numbers = self.seed, self.purpose, self.n_items, self.n_draws
        if not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
            return False
        most = self.n_items * (MOST_DRAWS_AN_ITEM if self.with_replacement else 1)
        return 0 < self.n_draws <= most and self.n_items <= MAX_ROWS

    def counts(self, member: int) -> Array:
        """How many times the member draws each item."""
        return self._counts(member, 0, self.n_items, _nth_lowest)

    def counts_of_each(self, members: Array) -> Array:
        """Members × items."""
        if not self.with_replacement:
            return np.stack([self.counts(member) for member in members])
        counts = np.zeros(len(members) * self.n_items + 1, np.int32)
        _count_each(self.seed, self.purpose, members, self.n_draws, self.n_items, counts)
        return counts[:-1].reshape(len(members), -1)

    def own_counts(self, member: int, n_own: int) -> Array:
        """The same for this worker's items."""
        return self._counts(member, workers.first(range(n_own)), n_own, _nth_lowest_of_workers)

    def _counts(
        self, member: int, first: int, n_own: int, nth_lowest: Callable[[Array, int], int]
    ) -> Array:
        if not self.leaves_some_out:
            return np.ones(n_own, np.int32)
        key = member_key(self.seed, self.purpose, member)
        if self.with_replacement:
            counts = np.zeros(n_own + 1, np.int32)
            _count_draws(key, self.n_draws, self.n_items, first, counts)
            return counts[:-1]
        lots = draws(key, Purpose.BAG, np.arange(n_own), first)
        return (lots <= nth_lowest(lots, self.n_draws)).astype(np.int32)

    def items(self, member: int) -> Array:
        return np.repeat(np.arange(self.n_items), self.counts(member))


@dataclass(frozen=True, eq=False)
class RowBags(Bags):
    """Bags of rows, some of which are drawn together, or only now and then kept when drawn."""

    item_of_row: Array | None = None
    """Rows of one item, such as copies, are drawn as one. None if each row is an item."""
    chances: Array | None = None
    """Each row's chance of being kept. None if all are."""

    @property
    def _is_plain(self) -> bool:
        return self.item_of_row is None and self.chances is None

    @property
    def n_rows(self) -> int:
        return self.n_items if self.item_of_row is None else len(self.item_of_row)

    def counts(self, member: int) -> Array:
        """How many times the member draws each row."""
        counts, items = super().counts(member), self.item_of_row
        counts = counts if items is None else counts[items]
        if self.chances is None:
            return counts
        key = member_key(self.seed, Purpose.THINNING, member)
        drawn = np.flatnonzero(counts)
        lots = draws(key, Purpose.BAG, drawn if items is None else items[drawn])
        is_dropped = lots >= self.chances[drawn] * RESOLUTION
        if not is_dropped.all():
            counts[drawn[is_dropped]] = 0
        return counts

    def counts_of_each(self, members: Array) -> Array:
        if self._is_plain:
            return super().counts_of_each(members)
        return np.stack([self.counts(member) for member in members])

    def own_counts(self, member: int, n_own: int) -> Array:
        if self._is_plain:
            return super().own_counts(member, n_own)
        return self.counts(member)[workers.first(range(n_own)) :][:n_own]

    def items(self, member: int) -> Array:
        return np.repeat(np.arange(self.n_rows), self.counts(member))


def keeping_chances(classes: Array, weights: Array, is_first: Array | None) -> Array | None:
    """Each row's chance of being kept for a tree, if some classes weigh less than others.

    A full tree ends in pure leaves, whose votes no weight can change. It even fences in a heavy
    class more tightly, and so predicts it less. Leaving out rows of the light classes does what the
    weights are meant to do. `weights` include those of copies, and `is_first` marks one of each.
    """
    n_classes = count_classes(classes)
    counted = slice(None) if is_first is None else is_first
    sizes = sums.weight_by_group(classes[counted], None, n_classes)
    # A class weighs what its median row does, so that one heavy row does not thin all others.
    keys = first_to_reach(
        weights[counted].view(np.int64), None, classes[counted], np.ceil(sizes / 2)
    )[0]
    medians = np.where(sizes > 0, keys.view(np.float64), 0)
    ratios, even = medians / medians.max(), sizes[medians.argmax()] / np.maximum(sizes, 1)
    # Once a class is down to the heaviest one's rows, thinning it costs more accuracy, and slows.
    chances = np.maximum(ratios, np.sqrt(ratios * np.minimum(even, 1)))
    chances = np.maximum(chances, _FEWEST_KEPT / np.maximum(sizes, 1))
    chances[chances > _NEARLY_ALL] = 1
    return None if np.all(chances == 1) else np.asarray(chances[classes])


def resample(key: int, weights: Array) -> Array:
    """Counts of as many draws as there are rows, each row's chance in proportion to its weight."""
    ends = np.cumsum(weights)
    points = np.sort(draws(key, Purpose.BAG, np.arange(len(weights)))) * (ends[-1] / RESOLUTION)
    reached = np.searchsorted(points, ends)
    reached[-1] = len(points)
    return np.diff(reached, prepend=0)
