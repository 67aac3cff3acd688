"""Which rows belong together and which come later, and every way of holding rows out.

Early stopping, folds, category statistics, calibration and the command line all split rows here. No
group and no set of copies is divided, and with times, held-out rows are later than training rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hornbeam.core import sums, workers
from hornbeam.core.random import RESOLUTION, Purpose, draws
from hornbeam.core.selection import first_to_reach
from hornbeam.data.copies import DistinctRows
from hornbeam.data.memory import spilled
from hornbeam.data.targets import count_classes
from hornbeam.deferred import deferred
from hornbeam.jit import Array

sparse, csgraph = deferred("scipy.sparse"), deferred("scipy.sparse.csgraph")
Split = tuple[Array, Array]
"""Training rows and validation rows."""
_BY_ROW = ("classes", "groups", "times", "observations")
_N_PERIODS = 20


@dataclass(frozen=True)
class RowRelations:
    """Each array has an entry for each of `rows`, which ascend."""

    rows: Array
    classes: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    observations: Array | None = None
    """A number that a row shares only with its copies. It is the counter for random draws."""

    @classmethod
    def of(
        cls,
        rows: Array,
        classes: Array | None = None,
        groups: Array | None = None,
        times: Array | None = None,
        distinct: DistinctRows | None = None,
    ) -> RowRelations:
        """The arrays have an entry for each row of the table, and `distinct` for each of `rows`."""
        given = classes, groups, times
        classes, groups, times = (a if a is None or len(a) == len(rows) else a[rows] for a in given)
        if distinct is not None and distinct.has_copies:
            groups = None if groups is None else _linked_groups(groups, distinct)
            times = None if times is None else _earliest_times(times, distinct)
            groups = groups if groups is not None and _differ(groups) else None
        times = times if times is not None and _differ(times) else None
        return cls(rows, classes, groups, times, None if distinct is None else distinct.numbers)

    def only(self, rows: Array) -> RowRelations:
        """The relations among some of the rows."""
        if len(rows) == len(self.rows):
            return self
        if not (arrays := self._arrays()):
            return RowRelations(rows)
        places = np.searchsorted(self.rows, rows)
        return RowRelations(rows, **{name: part[places] for name, part in arrays.items()})

    def _arrays(self) -> dict[str, Array]:
        return {name: part for name in _BY_ROW if (part := getattr(self, name)) is not None}

    def _draws(self, seed: int, purpose: Purpose) -> Array:
        counters = workers.positions(self.rows) if self.observations is None else self.observations
        return draws(seed, purpose, counters)

    @property
    def units(self) -> Array | None:
        """A number that rows share if they are of one group, or are copies. None if none are."""
        return self.observations if self.groups is None else self.groups

    @property
    def clusters(self) -> Array | None:
        """As `units`, but without groups, rows that are close in time share a number too."""
        if self.groups is None and self.times is not None:
            return _periods(self.times, _N_PERIODS)
        return self.units

    def blocks(self, n_blocks: int, seed: int) -> Array:
        """Each row's block, such that one block's targets tell little of another's noise."""
        if self.groups is not None:
            return draws(seed, Purpose.STATISTICS, self.groups) % n_blocks
        if self.times is not None:
            return _periods(self.times, n_blocks)
        return self._draws(seed, Purpose.STATISTICS) % n_blocks

    def hold_out(self, fraction: float, seed: int) -> Split:
        """Either part may come out empty. With groups and times, some rows may be in neither."""
        rows, groups, times = self.rows, self.groups, self.times
        if workers.size() > 1 and (groups is not None or times is not None):
            return self._as_if_alone(lambda whole: [whole.hold_out(fraction, seed)])[0]
        if times is not None:
            late = _latest(times, fraction)
            if groups is None:
                return spilled(rows[~late]), rows[late]
            held = _late_groups_to_hold(groups, late, fraction, seed)
            return spilled(rows[~late & ~held]), rows[late & held]
        if groups is not None:
            order = draws(seed, Purpose.VALIDATION, np.arange(groups.max() + 1))
            held = _first_groups(order, np.bincount(groups), fraction * len(rows))[groups]
        else:
            held = _fraction_of_each(self._draws(seed, Purpose.VALIDATION), self.classes, fraction)
        return spilled(rows[~held]), rows[held]

    def folds(self, n_folds: int, n_wanted: int, seed: int) -> list[Split]:
        """Up to `n_wanted` splits, each of which holds out one in `n_folds` of the rows.

        With times, they hold out the last periods of half that length, the latest first. Where
        rows, groups or times are too few, there are fewer splits.
        """
        if workers.size() > 1:
            return self._as_if_alone(lambda whole: whole.folds(n_folds, n_wanted, seed))
        if self.times is not None:
            return self._folds_in_time(0.5 / n_folds, n_wanted, seed)
        numbers, rows = self._fold_numbers(n_folds, seed), self.rows
        present = np.flatnonzero(np.bincount(numbers))
        return [
            (spilled(rows[numbers != fold]), rows[numbers == fold])
            for fold in present[: n_wanted if len(present) > 1 else 0]
        ]

    def _folds_in_time(self, fraction: float, n_wanted: int, seed: int) -> list[Split]:
        splits: list[Split] = []
        earlier = self
        while earlier.times is not None and len(splits) < n_wanted and len(earlier.rows) > 1:
            splits.append(earlier.hold_out(fraction, seed))
            if not (is_late := _latest(earlier.times, fraction)).any():
                break
            earlier = earlier.only(earlier.rows[~is_late])
        splits = [split for split in splits if all(map(len, split))]
        if len(splits) == 1 and n_wanted > 1:  # There are two times, so the later is halved.
            ((training, late),) = splits
            halves = replace(self.only(late), times=None).folds(2, 2, seed)
            splits = [(training, half) for _, half in halves] or splits
        return splits

    def _fold_numbers(self, n_folds: int, seed: int) -> Array:
        if self.groups is not None:
            sizes = np.bincount(self.groups)
            order = np.argsort(draws(seed, Purpose.FOLDS, np.arange(len(sizes))))
            numbers = np.empty(len(sizes), np.int64)
            numbers[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) * n_folds // sizes.sum()
            return numbers[self.groups]
        order, places = self._draws(seed, Purpose.FOLDS), None
        if self.classes is not None:
            order = order >> 8 | self.classes.astype(np.int64) << 45
        if self.observations is not None:
            _, firsts, places = np.unique(self.observations, return_index=True, return_inverse=True)
            order = order[firsts]
        numbers = np.empty(len(order), np.int64)
        numbers[np.argsort(order)] = np.arange(len(order)) % n_folds
        return numbers if places is None else numbers[places]

    def _as_if_alone(self, split: Callable[[RowRelations], list[Split]]) -> list[Split]:
        """Every worker splits the rows of all, and keeps its part."""
        rows, first = self.rows, workers.first(self.rows)
        joined = {name: workers.joined(part) for name, part in self._arrays().items()}
        whole = RowRelations(np.arange(workers.count(rows)), **joined)
        with workers.alone():
            splits = split(whole)

        def held_here(positions: Array) -> Array:
            span = slice(*np.searchsorted(positions, [first, first + len(rows)]))
            return rows[positions[span] - first]

        return [(held_here(training), held_here(held)) for training, held in splits]


def _differ(values: Array) -> bool:
    return workers.anywhere(np.any(values != workers.joined(values[:1])[0]))


def _linked_groups(groups: Array, distinct: DistinctRows) -> Array:
    """Groups that hold copies of one row become one.

    Where that would join most rows, a copy moves to the group of the first instead.
    """
    every_group, numbers = workers.joined(groups), workers.joined(distinct.numbers)
    first_groups, n_groups = np.empty(distinct.count, np.int64), int(every_group.max()) + 1
    firsts = distinct.is_first
    first_groups[workers.joined(distinct.numbers[firsts])] = workers.joined(groups[firsts])
    differs = first_groups[numbers] != every_group
    if not differs.any():
        return groups
    links = np.ones(differs.sum(), bool), (every_group[differs], first_groups[numbers[differs]])
    graph = sparse.coo_array(links, shape=(n_groups, n_groups))
    linked = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    is_one_group = np.bincount(linked[every_group]).max() > len(numbers) / 2
    return first_groups[distinct.numbers] if is_one_group else linked[groups]


def _earliest_times(times: Array, distinct: DistinctRows) -> Array:
    """A copy tells nothing that was not known at the time of the first."""
    every_time, numbers = workers.joined(times), workers.joined(distinct.numbers)
    order = np.argsort(every_time, kind="stable")
    earliest = order[np.unique(numbers[order], return_index=True)[1]]
    return np.asarray(every_time[earliest][distinct.numbers])


def _periods(times: Array, count: int) -> Array:
    ordered = np.sort(workers.joined(times))
    starts = ordered[np.arange(1, count) * len(ordered) // count]
    return np.searchsorted(starts, times, side="right")


def _latest(times: Array, fraction: float) -> Array:
    place = min(int(len(times) * (1 - fraction)), len(times) - 1)
    cutoff = np.partition(times, place)[place]
    return np.asarray(times > cutoff if cutoff == times.min() else times >= cutoff)


def _first_groups(order: Array, sizes: Array, wanted: float) -> Array:
    """Groups, taken in order for as long as that brings their rows nearer to `wanted`."""
    present = np.flatnonzero(sizes)
    ranked = present[np.argsort(order[present], kind="stable")]
    count = np.count_nonzero(np.cumsum(sizes[ranked]) - sizes[ranked] / 2 <= wanted)
    chosen = np.zeros(len(sizes), bool)
    chosen[ranked[: min(max(int(count), 1), len(ranked) - 1)]] = True
    return chosen


def _late_groups_to_hold(groups: Array, late: Array, fraction: float, seed: int) -> Array:
    n_groups = int(groups.max()) + 1
    n_early, n_late = (np.bincount(groups[part], minlength=n_groups) for part in (~late, late))
    # A group that starts late costs training nothing. Only if those are few are others given up.
    held = n_early == 0
    if n_late[held].sum() < late.sum() / 2:
        order = draws(seed, Purpose.VALIDATION, np.arange(n_groups))
        order[n_late == 0] = RESOLUTION
        held |= _first_groups(order, n_early, fraction * n_early.sum()) & (n_late > 0)
    return np.asarray(held[groups])


def _fraction_of_each(order: Array, classes: Array | None, fraction: float) -> Array:
    """The rows of each class that come first in `order`; every class keeps a training row."""
    classes = np.zeros(len(order), np.int16) if classes is None else classes
    sizes = sums.weight_by_group(classes, None, count_classes(classes))
    counts = np.minimum(np.rint(fraction * sizes), sizes - 1)
    order <<= 10  # Selection starts from the highest byte.
    last = np.where(counts > 0, first_to_reach(order, None, classes, counts)[0], -1)
    return np.asarray(order <= last[classes])
