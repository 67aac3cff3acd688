"""Choose the rows that early stopping watches."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from hornbeam.core import peers, sums
from hornbeam.core.random import RESOLUTION, Purpose, draws
from hornbeam.core.selection import first_to_reach
from hornbeam.data.memory import stowed
from hornbeam.jit import Array


def hold_out(
    rows: Array,
    fraction: float,
    seed: int,
    classes: Array | None,
    groups: Array | None,
    times: Array | None,
) -> tuple[Array, Array]:
    """Split `rows` into training and validation rows; either may come out empty.

    Validation rows come after every training row in time, and share no group with one. To keep both
    promises, some rows may be in neither set. The other arrays have an entry for each of `rows`.
    """
    if peers.size() > 1 and (groups is not None or times is not None):
        return _as_if_alone(
            lambda every, *strata: [hold_out(every, fraction, seed, *strata)],
            *(rows, None, groups, times),
        )[0]
    if times is not None:
        late = _latest(times, fraction)
        if groups is None:
            return stowed(rows[~late]), rows[late]
        held = _groups_to_watch(groups, late, fraction, seed)
        return stowed(rows[~late & ~held]), rows[late & held]
    if groups is not None:
        order = draws(seed, Purpose.VALIDATION, np.arange(groups.max() + 1))
        held = _first_groups(order, np.bincount(groups), fraction * len(rows))[groups]
        return stowed(rows[~held]), rows[held]
    held = _share_of_each(draws(seed, Purpose.VALIDATION, peers.positions(rows)), classes, fraction)
    return stowed(rows[~held]), rows[held]


def deal_folds(
    rows: Array,
    n_folds: int,
    n_wanted: int,
    seed: int,
    classes: Array | None,
    groups: Array | None,
    times: Array | None,
) -> list[tuple[Array, Array]]:
    """The training and the watched rows of up to `n_wanted` folds, with `hold_out`'s promises.

    Each watches one in `n_folds` of the rows. In time, they are the last stretches of half that
    length, the latest first. Where rows, groups or times are too few, there are fewer folds.
    """
    if peers.size() > 1:
        return _as_if_alone(
            lambda every, *strata: deal_folds(every, n_folds, n_wanted, seed, *strata),
            *(rows, classes, groups, times),
        )
    splits: list[tuple[Array, Array]] = []
    if times is not None:
        earlier = np.arange(len(rows))
        while len(splits) < n_wanted and len(earlier) > 1:
            own_groups, share = None if groups is None else groups[earlier], 0.5 / n_folds
            splits.append(hold_out(rows[earlier], share, seed, None, own_groups, times[earlier]))
            is_late = _latest(times[earlier], share)
            earlier = earlier[~is_late] if is_late.any() else earlier[:0]
    else:
        numbers = _fold_numbers(len(rows), n_folds, seed, classes, groups)
        present = np.flatnonzero(np.bincount(numbers))[:n_wanted]
        splits = [(stowed(rows[numbers != fold]), rows[numbers == fold]) for fold in present]
    return [(training, watched) for training, watched in splits if len(training) and len(watched)]


def _as_if_alone(
    split: Callable[..., list[tuple[Array, Array]]], rows: Array, *strata: Array | None
) -> list[tuple[Array, Array]]:
    """Every peer splits all the rows' numbers, by all their strata, and keeps its own."""
    first, everyone = peers.first(rows), np.arange(peers.count(rows))
    all_strata = [None if own is None else peers.joined(own) for own in strata]
    with peers.alone():
        splits = split(everyone, *all_strata)

    def own(numbers: Array) -> Array:
        return rows[numbers[slice(*np.searchsorted(numbers, [first, first + len(rows)]))] - first]

    return [(own(training), own(watched)) for training, watched in splits]


def _fold_numbers(
    n_rows: int, n_folds: int, seed: int, classes: Array | None, groups: Array | None
) -> Array:
    if groups is not None:
        sizes = np.bincount(groups)
        order = np.argsort(draws(seed, Purpose.FOLDS, np.arange(len(sizes))))
        numbers = np.empty(len(sizes), np.int64)
        numbers[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) * n_folds // n_rows
        return numbers[groups]
    order = draws(seed, Purpose.FOLDS, np.arange(n_rows))
    if classes is not None:
        order = order >> 8 | classes.astype(np.int64) << 45
    numbers = np.empty(n_rows, np.int64)
    numbers[np.argsort(order)] = np.arange(n_rows) % n_folds
    return numbers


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


def _groups_to_watch(groups: Array, late: Array, fraction: float, seed: int) -> Array:
    n_groups = int(groups.max()) + 1
    n_early, n_late = (np.bincount(groups[part], minlength=n_groups) for part in (~late, late))
    # A group that starts late costs training nothing. Only if those are few are others given up.
    held = n_early == 0
    if n_late[held].sum() < late.sum() / 2:
        order = draws(seed, Purpose.VALIDATION, np.arange(n_groups))
        order[n_late == 0] = RESOLUTION
        held |= _first_groups(order, n_early, fraction * n_early.sum()) & (n_late > 0)
    return np.asarray(held[groups])


def _share_of_each(order: Array, classes: Array | None, fraction: float) -> Array:
    """The rows of each class that come first in `order`; every class keeps a training row."""
    classes = np.zeros(len(order), np.int16) if classes is None else classes
    sizes = sums.weight_by_group(classes, None, int(peers.highest(classes.max(initial=0))) + 1)
    counts = np.minimum(np.rint(fraction * sizes), sizes - 1)
    order <<= 10  # Selection starts from the highest byte.
    last = np.where(counts > 0, first_to_reach(order, None, classes, counts)[0], -1)
    return np.asarray(order <= last[classes])
