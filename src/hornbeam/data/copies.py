"""Tell copies of a row from separate observations that happen to be equal.

Appended files, joins and oversampling repeat whole rows, target and all. Such *copies* are one
observation. In a *coarse* table, whose columns take few values, equal rows arise by chance and each
is evidence. A table shows that it is coarse in two ways: its columns make ties likely, or rows with
equal columns have different targets.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hornbeam.core import peers
from hornbeam.core.features import (
    Features,
    SparseFeatures,
    dense_features,
    read_rows,
    rows_by_piece,
)
from hornbeam.core.keys import MISSING, floats_of_keys
from hornbeam.core.schema import Schema
from hornbeam.data.row_hashes import hash_rows
from hornbeam.data.sampling import spaced_rows
from hornbeam.jit import Array

FEW_ROWS = 50
"""With fewer distinct rows, their numbers do not depend on the order of the table."""
_SAMPLE_ROWS, _ROWS_THAT_SHOW_IDS = 1024, 256
_FEWEST_MEASURED_VALUES, _NEARLY_ALL = 50, 0.9
_LIKELY, _WELL_FILLED = 0.5, 50
"""How many others a row would equal by chance. Past the second, copies cannot mislead."""
_TIMES_CHANCE, _UNLIKELY = 4, 0.05
_FEWEST_COMMON, _COMMON_SHARE = 5, 1 / 3
"""A row that occurs this often, against the number of distinct rows, is just a common one."""
_FEWEST_MULTIPLES = 30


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
    """Rows with equal columns share a number."""
    sets: Array
    """Rows with equal columns and targets share a number."""
    cell_of_set: Array


def find_distinct_rows(
    features: Features, schema: Schema, y: Array, rows: Array, is_weighted: bool = False
) -> DistinctRows | None:
    """None if there are many rows and no copies. `y` is outputs × `rows`."""
    features = features.select(np.arange(schema.n_columns))
    n_rows, ids = peers.count(rows), _id_columns(features, schema, rows)
    others = np.delete(np.arange(schema.n_columns), ids)
    hashes, *of_ids = hash_rows(features, [others, ids] if len(ids) else [others], rows)
    whole = hashes + of_ids[0] if of_ids else hashes
    positions, firsts = _find_copies(features, schema, y, rows, whole, ids[:0], is_weighted)
    if len(ids) and len(others):
        found = _find_copies(features, schema, y, rows, hashes, ids, False)
        positions, firsts = found if len(found[0]) > len(positions) else (positions, firsts)
    count = n_rows - len(positions)
    if not len(positions) and count >= FEW_ROWS:
        return None
    numbers, start = peers.positions(rows), peers.first(rows)
    held = slice(*np.searchsorted(positions, [start, start + len(rows)]))
    is_first = np.ones(len(rows), bool)
    numbers[positions[held] - start], is_first[positions[held] - start] = firsts[held], False
    numbers -= np.searchsorted(positions, numbers)
    if count < FEW_ROWS:
        order = np.lexsort((*peers.joined(y[:, is_first], 1), peers.joined(whole[is_first])))
        numbers = np.argsort(order)[numbers]
    return DistinctRows(numbers, is_first, count, count < n_rows)


def _id_columns(features: Features, schema: Schema, rows: Array) -> Array:
    """Columns such as a row number or a time stamp, in which even copies differ."""
    if isinstance(features, SparseFeatures):
        return np.empty(0, np.int64)
    wanted = rows[: max(_ROWS_THAT_SHOW_IDS - peers.first(rows), 0)]
    parts = [np.empty((features.n_features, 0), np.int64)]
    for stretch, piece, places in rows_by_piece(features, wanted):
        parts.append(read_rows(piece, places))
        if stretch.stop == len(wanted):  # The rest of a streamed table is not read.
            break
    keys = peers.joined(np.hstack(parts), 1)
    is_whole = ~_are_fractions(keys[:, :8], schema.holds_floats[: len(keys), None]).any(axis=1)
    is_rising = (
        (keys[:, 1:] >= keys[:, :-1]).mean(axis=1) > _NEARLY_ALL if keys.shape[1] > 1 else False
    )
    ordered = np.sort(keys[is_whole | is_rising])
    n_values = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
    return np.flatnonzero(is_whole | is_rising)[n_values > _NEARLY_ALL * keys.shape[1]]


def _are_fractions(keys: Array, holds_floats: Array) -> Array:
    values = floats_of_keys(np.where((holds_floats != 0) & (keys != MISSING), keys, 0))
    return np.asarray(values != np.rint(values))


def _find_copies(
    features: Features,
    schema: Schema,
    y: Array,
    rows: Array,
    hashes: Array,
    ignored: Array,
    is_weighted: bool,
) -> tuple[Array, Array]:
    """The ascending positions of the rows that copy an earlier one, and the position of that."""
    nothing, n_rows = np.empty(0, np.int64), peers.count(rows)
    repeated, n_cells = _repeated_values(hashes)
    if not len(repeated):
        return nothing, nothing
    sample = spaced_rows(np.arange(len(rows)), _SAMPLE_ROWS)
    tie_chances = _tie_chances(features, schema, rows[sample], n_cells)
    n_by_chance = n_rows * float(np.delete(tie_chances, ignored).prod())
    if n_by_chance > _WELL_FILLED:
        return nothing, nothing
    repeats = _gather_repeats(repeated, hashes, y)
    _, counts = np.unique(peers.joined(_hash_targets(y[:, sample])), return_counts=True)
    same_target = _pair_count(counts) / max(_pair_count(counts.sum(keepdims=True)), 1)
    labels = _label_copies(repeats, n_rows, n_by_chance, same_target, bool(len(ignored)))
    if is_weighted and y.dtype.kind == "i" and _is_table_of_counts(repeats, n_rows):
        labels = repeats.cells
    firsts = np.full(len(labels) + 1, n_rows)
    np.minimum.at(firsts, labels, repeats.positions)
    is_copy = (labels >= 0) & (firsts[labels] != repeats.positions)
    return repeats.positions[is_copy], firsts[labels[is_copy]]


def _repeated_values(hashes: Array) -> tuple[Array, int]:
    """In order; and how many values differ. Each worker sorts only its share of the hashes."""
    if peers.size() > 1:
        homes = (hashes >> 32) % peers.size()
        hashes = np.concatenate(peers.exchange([hashes[homes == at] for at in range(peers.size())]))
    ordered = np.sort(hashes)
    is_repeat = ordered[1:] == ordered[:-1]
    n_distinct = peers.total(len(ordered) - int(np.count_nonzero(is_repeat)))
    is_repeat[1:] &= ~is_repeat[:-1].copy()
    return np.sort(peers.joined(ordered[1:][is_repeat])), n_distinct


def _hash_targets(y: Array) -> Array:
    targets = dense_features(y.shape[1], list(y.astype(np.float64)), are_keys=False)
    return np.asarray(hash_rows(targets, [np.arange(len(y))], np.arange(y.shape[1]))[0])


def _gather_repeats(repeated: Array, hashes: Array, y: Array) -> _Repeats:
    order, cells = np.argsort(hashes), np.empty(len(hashes), np.int64)
    cells[order] = np.searchsorted(repeated, hashes[order])  # Ordered searches stay in the cache.
    places = np.flatnonzero(repeated.take(cells, mode="clip") == hashes)
    cells, targets = peers.joined(cells[places]), peers.joined(_hash_targets(y[:, places]))
    # Most cells have one target, so only the rows with another are sorted.
    lowest = np.full(len(repeated), np.iinfo(np.int64).max)
    np.minimum.at(lowest, cells, targets)
    differs, sets = targets != lowest[cells], cells.copy()
    others = np.unique(targets[differs], return_inverse=True)[1]
    pairs, numbers = np.unique(cells[differs] << 32 | others, return_inverse=True)
    sets[differs] = len(repeated) + numbers
    cell_of_set = np.append(np.arange(len(repeated)), pairs >> 32)
    return _Repeats(peers.joined(places + peers.first(hashes)), cells, sets, cell_of_set)


def _pair_count(sizes: Array) -> float:
    return float((sizes * (sizes - 1.0)).sum() / 2)


def _tie_chances(features: Features, schema: Schema, sample: Array, n_cells: int) -> Array:
    """For each column, the chance that two separate observations have the same value.

    A sample may show no tie, but a column cannot have more values than the table has cells.
    """
    n_rows, n_columns = peers.count(sample), features.n_features
    if isinstance(features, SparseFeatures):
        stored = features.keys[sample].tocoo()
        is_set = stored.data != features.absent_keys[stored.col]
        columns, keys = stored.col[is_set], stored.data[is_set]
        order = np.lexsort((keys, columns))
        columns, keys = columns[order], keys[order]
    else:
        keys = np.sort(peers.joined(read_rows(features, sample), 1)).ravel()
        columns = np.arange(n_columns).repeat(n_rows)
    is_new = np.ones(len(keys), bool)
    is_new[1:] = (keys[1:] != keys[:-1]) | (columns[1:] != columns[:-1])
    counts = np.diff(np.flatnonzero(is_new), append=len(keys)).astype(np.float64)
    columns, keys = columns[is_new], keys[is_new]
    n_absent = n_rows - np.bincount(columns, counts, n_columns)
    # A measurement with many fractional values does not take the same one twice by chance.
    is_fraction = _are_fractions(keys, schema.holds_floats[columns])
    is_measured = np.bincount(columns, is_fraction, n_columns) >= _FEWEST_MEASURED_VALUES
    ties = counts * (counts - 1) * ~(is_fraction & is_measured[columns])
    n_ties = np.bincount(columns, ties, n_columns) + n_absent * (n_absent - 1)
    return np.maximum(n_ties / max(n_rows * (n_rows - 1), 1), ~is_measured / n_cells)


def _label_copies(
    repeats: _Repeats, n_rows: int, n_by_chance: float, same_target: float, ignores_ids: bool
) -> Array:
    """For each repeat, a number that only its copies share, or -1.

    `n_by_chance` is how many others a row would equal if the columns were independent, and
    `same_target` the chance that two rows have one target.
    """
    _, cells, sets, cell_of_set = repeats
    cell_sizes, set_sizes = np.bincount(cells), np.bincount(sets)
    is_mixed = np.bincount(cell_of_set) > 1
    n_distinct = n_rows - len(sets) + len(set_sizes)
    if is_mixed.sum() <= _UNLIKELY * len(cell_sizes) * (1 - same_target):
        n_pairs_by_chance = n_by_chance * n_rows / 2
        is_fine = (
            n_by_chance < _LIKELY and _pair_count(cell_sizes) > _TIMES_CHANCE * n_pairs_by_chance
        )
        is_copied = is_fine & (set_sizes <= max(_FEWEST_COMMON, _COMMON_SHARE * n_distinct))
        is_copied &= ~is_mixed[cell_of_set]
    elif ignores_ids:
        is_copied = np.zeros(len(set_sizes), bool)
    elif len(sets) == n_rows and n_distinct >= _FEWEST_MULTIPLES and np.gcd.reduce(set_sizes) > 1:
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
