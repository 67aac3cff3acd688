"""Choose the rows that early stopping watches."""

from __future__ import annotations

import numpy as np

from hornbeam.core.random import RESOLUTION, Purpose, draws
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
    if times is not None:
        late = _latest(times, fraction)
        if groups is None:
            return rows[~late], rows[late]
        held = _groups_to_watch(groups, late, fraction, seed)
        return rows[~late & ~held], rows[late & held]
    if groups is not None:
        order = draws(seed, Purpose.VALIDATION, np.arange(groups.max() + 1))
        held = _first_groups(order, np.bincount(groups), fraction * len(rows))[groups]
        return rows[~held], rows[held]
    held = _share_of_each(draws(seed, Purpose.VALIDATION, np.arange(len(rows))), classes, fraction)
    return rows[~held], rows[held]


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
        splits = [(rows[numbers != fold], rows[numbers == fold]) for fold in present]
    return [(training, watched) for training, watched in splits if len(training) and len(watched)]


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
    held = np.zeros(len(order), bool)
    members = [np.arange(len(order))]
    if classes is not None:
        by_class = np.argsort(classes.astype(np.uint16), kind="stable")
        members = np.split(by_class, np.cumsum(np.bincount(classes))[:-1])
    for own in members:
        count = min(round(fraction * len(own)), len(own) - 1)
        if count > 0:
            held[own[np.argpartition(order[own], count)[:count]]] = True
    return held
