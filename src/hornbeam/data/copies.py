"""Tell copies of a row from separate observations that happen to be equal.

Appended files, joins and oversampling repeat whole rows, target and all. Such *copies* are one
observation. In a *coarse* table, whose columns take few values, equal rows arise by chance and each
is a separate observation. A table shows that it is coarse in two ways: its columns make ties
likely, or rows with equal columns have different targets.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import (
    Features,
    SparseFeatures,
    dense_features,
    read_rows,
)
from hornbeam.core.keys import MISSING
from hornbeam.core.schema import Schema
from hornbeam.data.kinds.categories import Categories
from hornbeam.data.rounded_copies import is_float32_enough, match_rounded
from hornbeam.data.row_hashes import hash_rows
from hornbeam.data.sampling import spaced_rows
from hornbeam.data.ties import first_keys, id_columns, tie_chances
from hornbeam.jit import Array

FEW_ROWS = 50
"""With fewer distinct rows, their numbers do not depend on the order of the table."""
_SAMPLE_ROWS, _MIN_NEAR_COPIES = 1024, 10
_BANDS, _MAX_ROWS_IN_BANDS, _MAX_DIFFERING, _MANY_NEAR_COPIES = 4, 2**20, 2, 0.15
_SMALL_CELL, _CORRECTED = 4, 0.35
"""Equal rows in groups this small, whose targets differ at most this fraction as often as unrelated
rows would, are taken for copies with corrected labels."""
_LIKELY, _WELL_FILLED = 0.5, 50
"""Limits on how many other rows a row would equal by chance. Below the first, equal rows are taken
for copies. Above the second, copies are too diluted to mislead, and are not looked for."""
_TIMES_CHANCE, _UNLIKELY = 4, 0.05
_MIN_COMMON, _COMMON_FRACTION = 5, 1 / 3
"""A row that occurs more often than the first, and than this fraction of the number of distinct
rows, is a common row rather than a copy."""
_MIN_MULTIPLES, _MOST_ROWS_PER_TEXT = 30, 32


@dataclass(frozen=True)
class DistinctRows:
    """Which observation each row is. The arrays have an entry for each of this worker's rows."""

    numbers: Array
    """From 0, over all workers. Copies share a number."""
    is_first: Array
    count: int
    has_copies: bool


class _Repeats(NamedTuple):
    """The rows, of all workers, whose columns equal another row's."""

    positions: Array
    cells: Array
    """Rows with equal columns are in one *cell*, and have the same number here."""
    sets: Array
    """Rows with equal columns and targets are in one *set*."""
    cell_of_set: Array


class _Copies(NamedTuple):
    positions: Array
    """Ascending, of the rows that copy an earlier one."""
    firsts: Array
    """The position of the original of each."""


def find_distinct_rows(
    features: Features,
    schema: Schema,
    y: Array,
    rows: Array,
    is_weighted: bool = False,
    only_exact: bool = False,
) -> DistinctRows | None:
    """None if there are many rows and no copies. `y` is outputs × `rows`."""
    n_rows = workers.count(rows)
    if features.n_features > schema.n_columns:
        features = features.select(np.arange(schema.n_columns))
    only_exact = only_exact or isinstance(features, SparseFeatures)
    head = np.empty((0, 0), np.int64) if only_exact else first_keys(features, rows)
    ids = np.empty(0, np.int64) if only_exact else id_columns(head, schema)
    others = np.delete(np.arange(schema.n_columns), ids)
    is_banded = not only_exact and len(others) > 1 and n_rows <= _MAX_ROWS_IN_BANDS
    bands = np.array_split(others, min(_BANDS, len(others)) if is_banded else 1)
    compared = others if len(others) else ids
    is_rounded = not only_exact and is_float32_enough(schema, compared, head[compared], n_rows)
    floats = schema.holds_floats if is_rounded else None
    parts = hash_rows(features, [*bands, ids] if len(ids) else bands, rows, floats)
    whole, find = parts.sum(axis=0), partial(_find_copies, features, schema, y, rows)
    copies = find(whole, ids[:0], is_weighted)
    without_ids = whole - parts[-1] if len(ids) else whole
    if len(ids) and len(others):
        near = find(without_ids, ids, False)
        # A price can pass for an id, and a few rows can agree in all else by chance.
        copies = near if len(near.positions) >= len(copies.positions) + _MIN_NEAR_COPIES else copies
    if is_banded:
        # A source file's name or a joined tag lies in one band of columns. The rest still agree.
        n_cells = [_repeated_values(without_ids - part)[1] for part in parts[: len(bands)]]
        band, needed = int(np.argmin(n_cells)), len(copies.positions) + _MANY_NEAR_COPIES * n_rows
        if n_rows - n_cells[band] > needed:
            near = find(without_ids - parts[band], np.append(ids, bands[band]), False)
            if len(near.positions) > needed and _differ_little(
                features.select(bands[band]), rows, near
            ):
                copies = near
        if rounded := match_rounded(features, schema, y, rows, others, head[others]):
            near = _find_copies(features, schema, rounded.y, rows, rounded.hashes, ids, False)
            copies = near if len(near.positions) > len(copies.positions) else copies
    if not isinstance(features, SparseFeatures):
        of_prose = _copies_of_prose(features, schema, y, rows, whole)
        copies = of_prose if len(of_prose.positions) > len(copies.positions) else copies
    positions, firsts = copies
    count = n_rows - len(positions)
    if not len(positions) and count >= FEW_ROWS:
        return None
    numbers, start = workers.positions(rows), workers.first(rows)
    held = slice(*np.searchsorted(positions, [start, start + len(rows)]))
    is_first = np.ones(len(rows), bool)
    numbers[positions[held] - start], is_first[positions[held] - start] = firsts[held], False
    numbers -= np.searchsorted(positions, numbers)
    if count < FEW_ROWS:
        order = np.lexsort((*workers.joined(y[:, is_first], 1), workers.joined(whole[is_first])))
        numbers = np.argsort(order)[numbers]
    return DistinctRows(numbers, is_first, count, count < n_rows)


def _find_copies(
    features: Features,
    schema: Schema,
    y: Array,
    rows: Array,
    hashes: Array,
    ignored: Array,
    is_weighted: bool,
) -> _Copies:
    """The copies among the rows, given hashes of all but the `ignored` columns."""
    nothing, n_rows = _Copies(*np.empty((2, 0), np.int64)), workers.count(rows)
    repeated, n_cells = _repeated_values(hashes)
    if not len(repeated):
        return nothing
    sample = spaced_rows(np.arange(len(rows)), _SAMPLE_ROWS)
    chances = tie_chances(features, schema, rows[sample], n_cells)
    n_by_chance = n_rows * float(np.delete(chances, ignored).prod())
    if n_by_chance > _WELL_FILLED:
        return nothing
    repeats = _gather_repeats(repeated, hashes, y)
    _, counts = np.unique(workers.joined(_hash_targets(y[:, sample])), return_counts=True)
    same_target = _pair_count(counts) / max(_pair_count(counts.sum(keepdims=True)), 1)
    labels = _label_copies(repeats, n_rows, n_by_chance, same_target, bool(len(ignored)))
    if is_weighted and y.dtype.kind == "i" and _is_table_of_counts(repeats, n_rows):
        labels = repeats.cells
    return _copies_by_label(repeats, labels, n_rows)


def _copies_of_prose(
    features: Features, schema: Schema, y: Array, rows: Array, hashes: Array
) -> _Copies:
    """Sentences seldom tie by chance, so equal rows that hold one are copies in any table."""
    has_prose, n_rows = np.zeros(len(rows), bool), workers.count(rows)
    for column, kind in schema.kinds.items():
        if isinstance(kind, Categories) and kind.holds_prose:
            is_known = read_rows(features.select(np.array([column])), rows)[0] != MISSING
            if workers.total(int(is_known.sum())) <= _MOST_ROWS_PER_TEXT * len(kind.categories):
                has_prose |= is_known
    nothing = _Copies(*np.empty((2, 0), np.int64))
    if not workers.anywhere(has_prose.any()):
        return nothing
    repeated, _ = _repeated_values(hashes[has_prose])
    if not len(repeated):
        return nothing
    repeats = _gather_repeats(repeated, hashes, y)
    is_mixed = np.bincount(repeats.cell_of_set) > 1
    if is_mixed.mean() > _UNLIKELY:
        return nothing
    return _copies_by_label(repeats, repeats.sets, n_rows)


def _copies_by_label(repeats: _Repeats, labels: Array, n_rows: int) -> _Copies:
    firsts = np.full(len(labels) + 1, n_rows)
    np.minimum.at(firsts, labels, repeats.positions)
    is_copy = (labels >= 0) & (firsts[labels] != repeats.positions)
    return _Copies(repeats.positions[is_copy], firsts[labels[is_copy]])


def _repeated_values(hashes: Array) -> tuple[Array, int]:
    """The hashes that repeat, in order, and the number of distinct hashes."""
    if workers.size() > 1:
        homes = (hashes >> 32) % workers.size()
        hashes = np.concatenate(
            workers.exchange([hashes[homes == at] for at in range(workers.size())])
        )
    ordered = np.sort(hashes)
    is_repeat = ordered[1:] == ordered[:-1]
    n_distinct = workers.total(len(ordered) - int(np.count_nonzero(is_repeat)))
    is_repeat[1:] &= ~is_repeat[:-1].copy()
    return np.sort(workers.joined(ordered[1:][is_repeat])), n_distinct


def _hash_targets(y: Array) -> Array:
    targets = dense_features(y.shape[1], list(y.astype(np.float64)), are_keys=False)
    hashes = hash_rows(targets, [np.arange(len(y))], np.arange(y.shape[1]), np.ones(len(y), bool))
    return np.asarray(hashes[0])


def _gather_repeats(repeated: Array, hashes: Array, y: Array) -> _Repeats:
    order, cells = np.argsort(hashes), np.empty(len(hashes), np.int64)
    cells[order] = np.searchsorted(repeated, hashes[order])  # Ordered searches stay in the cache.
    places = np.flatnonzero(repeated.take(cells, mode="clip") == hashes)
    cells, targets = workers.joined(cells[places]), workers.joined(_hash_targets(y[:, places]))
    # Most cells have one target, so only the rows with another are sorted.
    lowest = np.full(len(repeated), np.iinfo(np.int64).max)
    np.minimum.at(lowest, cells, targets)
    differs, sets = targets != lowest[cells], cells.copy()
    others = np.unique(targets[differs], return_inverse=True)[1]
    pairs, numbers = np.unique(cells[differs] << 32 | others, return_inverse=True)
    sets[differs] = len(repeated) + numbers
    cell_of_set = np.append(np.arange(len(repeated)), pairs >> 32)
    return _Repeats(workers.joined(places + workers.first(hashes)), cells, sets, cell_of_set)


def _pair_count(sizes: Array) -> float:
    return float((sizes * (sizes - 1.0)).sum() / 2)


def _differ_little(features: Features, rows: Array, copies: _Copies) -> bool:
    """Whether copies differ from their originals in the same one or two columns."""
    pairs = np.array(copies)[:, :: -(-len(copies.positions) // _SAMPLE_ROWS)]
    wanted, start = np.unique(pairs), workers.first(rows)
    held = wanted[(wanted >= start) & (wanted < start + len(rows))] - start
    keys = workers.joined(read_rows(features, rows[held]), 1)[:, np.searchsorted(wanted, pairs)]
    n_differing = np.count_nonzero((keys[:, 0] != keys[:, 1]).mean(axis=1) > _UNLIKELY)
    return bool(n_differing <= _MAX_DIFFERING)


def _label_copies(
    repeats: _Repeats, n_rows: int, n_by_chance: float, same_target: float, ignores_columns: bool
) -> Array:
    """For each repeat, a number that only its copies share, or -1.

    `n_by_chance` is how many others a row would equal if the columns were independent, and
    `same_target` the chance that two rows have one target.
    """
    _, cells, sets, cell_of_set = repeats
    cell_sizes, set_sizes = np.bincount(cells), np.bincount(sets)
    is_mixed = np.bincount(cell_of_set) > 1
    n_distinct = n_rows - len(sets) + len(set_sizes)
    n_mixed, if_unrelated = is_mixed.sum(), len(cell_sizes) * (1 - same_target)
    n_pairs_by_chance = n_by_chance * n_rows / 2
    is_fine = n_by_chance < _LIKELY and _pair_count(cell_sizes) > _TIMES_CHANCE * n_pairs_by_chance
    if n_mixed <= _UNLIKELY * if_unrelated:
        is_copied = is_fine & (set_sizes <= max(_MIN_COMMON, _COMMON_FRACTION * n_distinct))
        is_copied &= ~is_mixed[cell_of_set]
    elif (
        is_fine
        and not ignores_columns
        and cell_sizes.max() <= _SMALL_CELL
        and n_mixed <= _CORRECTED * if_unrelated
    ):
        return cells
    elif ignores_columns:
        is_copied = np.zeros(len(set_sizes), bool)
    elif len(sets) == n_rows and n_distinct >= _MIN_MULTIPLES and np.gcd.reduce(set_sizes) > 1:
        # Chance would not make every count a multiple: the whole table was repeated.
        order, labels = np.argsort(sets, kind="stable"), np.empty(len(sets), np.int64)
        labels[order] = np.arange(len(sets)) // np.gcd.reduce(set_sizes)
        return labels
    else:  # Only a target of very many values can still show a copy.
        is_copied = cell_sizes[cell_of_set] * same_target < _UNLIKELY
    return np.where(is_copied[sets], sets, -1)


def _is_table_of_counts(repeats: _Repeats, n_rows: int) -> bool:
    """Whether it has one weighted row for each class in each cell.

    A cell's rows are then parts of one observation: with one held out, the rest would mislead.
    """
    n_cells = int(repeats.cells.max()) + 1
    n_alone = n_rows - len(repeats.sets)
    return len(repeats.cell_of_set) == len(repeats.sets) and n_cells >= n_alone
