"""Sample the rows and columns of each member of a bagged ensemble."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.random import RESOLUTION, Purpose, draw_below, draws, member_key
from hornbeam.core.selection import first_to_reach
from hornbeam.data.table import MAX_ROWS
from hornbeam.data.targets import count_classes
from hornbeam.jit import Array, Int32s, Int64s, kernel
from hornbeam.jit.simd import where

MOST_DRAWS_PER_ITEM = 100
_FEWEST_KEPT, _NEARLY_ALL = 50, 0.85


@kernel
def _count_draws(key: int, n_draws: int, n_items: int, first: int, counts: Int32s) -> None:
    """Count the draws of the items from `first` on. The last count is that of all the others."""
    n_counted = len(counts) - 1
    for number in range(n_draws):
        place = draw_below(key, number, n_items) - first
        counts[where((place >= 0) & (place < n_counted), place, n_counted)] += 1


@kernel
def _count_each(
    seed: int, purpose: int, members: Int64s, n_draws: int, n_items: int, counts: Int32s
) -> None:
    for at in range(len(members)):
        member_counts = counts[at * n_items : (at + 1) * n_items + 1]
        _count_draws(member_key(seed, purpose, members[at]), n_draws, n_items, 0, member_counts)


def count_of(given: float, total: int) -> int:
    """From a count, or a fraction of the total."""
    return int(given) if isinstance(given, Integral) else max(int(given * total), 1)


def _nth_lowest(keys: Array, n: int) -> int:
    return int(np.partition(keys, n - 1)[n - 1])


def _nth_lowest_of_workers(keys: Array, n: int) -> int:
    return int(first_to_reach(keys, None, np.zeros(len(keys), np.intp), np.array([n]))[0][0])


@dataclass(frozen=True, eq=False)
class Bags:
    """A random sample of rows or of columns for each member, made again whenever it is needed."""

    seed: int
    purpose: int
    n_items: int
    n_draws: int
    with_replacement: bool
    item_of_row: Array | None = None
    """Rows of one item, such as copies, are drawn together. None if each row is an item."""
    keep_probabilities: Array | None = None
    """Each row's probability of being kept once it is drawn. None if all are kept."""

    def saved(self) -> tuple[int, int, int, int, bool]:
        return self.seed, self.purpose, self.n_items, self.n_draws, self.with_replacement

    @property
    def _is_plain(self) -> bool:
        return self.item_of_row is None and self.keep_probabilities is None

    @property
    def leaves_some_out(self) -> bool:
        return self.with_replacement or self.n_draws < self.n_items

    @property
    def is_sound(self) -> bool:
        """Whether values that were read from a file are valid."""
        numbers = self.seed, self.purpose, self.n_items, self.n_draws
        if not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
            return False
        most = self.n_items * (MOST_DRAWS_PER_ITEM if self.with_replacement else 1)
        return self._is_plain and 0 < self.n_draws <= most and self.n_items <= MAX_ROWS

    def counts(self, member: int) -> Array:
        """How many times the member draws each row or column."""
        counts, items = self._counts(member, 0, self.n_items, _nth_lowest), self.item_of_row
        counts = counts if items is None else counts[items]
        if self.keep_probabilities is None:
            return counts
        key, drawn = member_key(self.seed, Purpose.THINNING, member), np.flatnonzero(counts)
        keys = draws(key, Purpose.BAG, drawn if items is None else items[drawn])
        is_dropped = keys >= self.keep_probabilities[drawn] * RESOLUTION
        if not is_dropped.all():
            counts[drawn[is_dropped]] = 0
        return counts

    def counts_of_each(self, members: Array) -> Array:
        """`counts` for several members, as members × rows."""
        if not (self.with_replacement and self._is_plain):
            return np.stack([self.counts(member) for member in members])
        counts = np.zeros(len(members) * self.n_items + 1, np.int32)
        _count_each(self.seed, self.purpose, members, self.n_draws, self.n_items, counts)
        return counts[:-1].reshape(len(members), -1)

    def local_counts(self, member: int, n_local: int) -> Array:
        """`counts` for only the rows that this worker holds."""
        first = workers.first(range(n_local))
        if self._is_plain:
            return self._counts(member, first, n_local, _nth_lowest_of_workers)
        return self.counts(member)[first : first + n_local]

    def _counts(
        self, member: int, first: int, n_local: int, nth_lowest: Callable[[Array, int], int]
    ) -> Array:
        if not self.leaves_some_out:
            return np.ones(n_local, np.int32)
        key = member_key(self.seed, self.purpose, member)
        if self.with_replacement:
            counts = np.zeros(n_local + 1, np.int32)
            _count_draws(key, self.n_draws, self.n_items, first, counts)
            return counts[:-1]
        keys = draws(key, Purpose.BAG, np.arange(n_local), first)
        return (keys <= nth_lowest(keys, self.n_draws)).astype(np.int32)

    def items(self, member: int) -> Array:
        """The drawn rows or columns, each as often as it was drawn."""
        return np.repeat(np.arange(len(counts := self.counts(member))), counts)


def keep_probabilities(classes: Array, weights: Array, is_first: Array | None) -> Array | None:
    """Each row's probability of being kept for a tree, if some classes weigh less than others.

    A fully grown tree ends in pure leaves, whose votes no weight can change. It even draws tighter
    boxes around a heavy class, and so predicts it less. Undersampling the light classes does what
    the weights are meant to do. `weights` are summed over copies, and `is_first` marks one of each.
    """
    n_classes = count_classes(classes)
    counted = slice(None) if is_first is None else is_first
    sizes = sums.weight_by_group(classes[counted], None, n_classes)
    # A class weighs what its median row does, so that one heavy row does not thin all others.
    bits = weights[counted].view(np.int64)
    keys = first_to_reach(bits, None, classes[counted], np.ceil(sizes / 2))[0]
    medians = np.where(sizes > 0, keys.view(np.float64), 0)
    ratios, even = medians / medians.max(), sizes[medians.argmax()] / np.maximum(sizes, 1)
    # Below the size of the heaviest class, undersampling costs more accuracy, so it is gentler.
    kept = np.maximum(ratios, np.sqrt(ratios * np.minimum(even, 1)))
    kept = np.maximum(kept, _FEWEST_KEPT / np.maximum(sizes, 1))
    kept[kept > _NEARLY_ALL] = 1
    return None if np.all(kept == 1) else np.asarray(kept[classes])


def resample(key: int, weights: Array) -> Array:
    """The counts of a bootstrap sample that draws each row in proportion to its weight."""
    ends = np.cumsum(weights)
    points = np.sort(draws(key, Purpose.BAG, np.arange(len(weights)))) * (ends[-1] / RESOLUTION)
    reached = np.searchsorted(points, ends)
    reached[-1] = len(points)
    return np.diff(reached, prepend=0)
