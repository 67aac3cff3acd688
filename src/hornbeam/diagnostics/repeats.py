"""Find test rows that repeat training rows in a table that is full of copies.

A random split of such a table puts copies on both sides, which flatters the model. A table of a few
coarse columns has equal rows too, but there they are separate observations and the score is fair.
The targets tell the two apart: copies agree far more often than rows that are merely alike.
"""

from __future__ import annotations

import numpy as np

from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.overlap import Seen, fingerprints, record_hashes
from hornbeam.jit import Array

_FEWEST_ROWS, _MOST_ERROR_RATIO, _MOST_DISAGREEMENT_RATIO = 30, 0.75, 0.55


def repeated_rows(judged: Judged, training: Judged | None, columns: Array) -> Seen | None:
    """None unless copies of training rows clearly lower the model's error on these rows.

    Rows are matched by their inputs alone. Matching targets too would pick out the easy rows.
    """
    records, false_matches = judged.model.fitted_.training_rows, 0.0
    is_recorded = len(records) == 1 and len(records[0].bits) == records[0].n_rows
    if training is not None:
        is_repeat = np.isin(fingerprints(judged, columns), fingerprints(training, columns))
    elif is_recorded and (hashes := record_hashes(records, judged)):
        is_repeat, false_matches = records[0].matches(hashes[0]), records[0].fill
    else:
        return None
    if judged.kind == "ranking" or is_repeat.all() or not is_repeat.any():
        return None
    errors, new_errors = (_relative_errors(judged, rows) for rows in (slice(None), ~is_repeat))
    if not _is_clearly_lower(errors, new_errors, _MOST_ERROR_RATIO):
        return None
    if not _are_copies(max(judged, training or judged, key=len), judged, columns):
        return None
    fraction = float(is_repeat.mean() - false_matches) / (1 - false_matches)
    return Seen(fraction, training is not None, judged.rows[~is_repeat], are_repeats=True)


def _relative_errors(judged: Judged, rows: Array | slice) -> Array:
    """As multiples of a constant answer's mean error, since copied rows may be harder ones."""
    y = judged.y[rows]
    constant = np.abs(y - np.median(y)) if judged.labels is None else y != np.bincount(y).argmax()
    return np.asarray(judged.errors[rows] / (constant.mean() or np.inf))


def _are_copies(table: Judged, tested: Judged, columns: Array) -> bool:
    """Whether equal rows of `table` differ in target far less than rows predicted alike."""
    prints = fingerprints(table, columns)
    order = np.lexsort((np.random.default_rng(0).permutation(len(table)), prints))
    _, firsts, counts = np.unique(prints[order], return_index=True, return_counts=True)
    pairs = firsts[counts > 1]
    equal_differ = table.y[order[pairs]] != table.y[order[pairs + 1]]
    tested = tested.take(np.sort(np.unique(fingerprints(tested, columns), return_index=True)[1]))
    predictions = tested.answers + (0 if tested.labels is None else tested.predicted.max(axis=1))
    alike_differ = np.diff(tested.y[np.argsort(predictions, kind="stable")]) != 0
    return _is_clearly_lower(equal_differ, alike_differ, _MOST_DISAGREEMENT_RATIO)


def _is_clearly_lower(values: Array, others: Array, most_ratio: float) -> bool:
    """Whether the mean is under `most_ratio` of the other mean, and lower beyond chance."""
    if min(len(values), len(others)) < _FEWEST_ROWS:
        return False
    error = np.sqrt(values.var() / len(values) + others.var() / len(others))
    return bool(values.mean() < min(most_ratio * others.mean(), others.mean() - 3 * error))
