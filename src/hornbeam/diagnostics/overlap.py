"""Recognise a model's training rows among rows that are meant to be held out."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple
from zlib import crc32

import numpy as np
from scipy.special import bdtrc

from hornbeam.data.columns import Column, Labels, Times, plain_values
from hornbeam.diagnostics.evaluation import Judged
from hornbeam.diagnostics.inputs import BAGGED, has_external_members
from hornbeam.diagnostics.row_errors import row_losses
from hornbeam.diagnostics.rows import ModelRows
from hornbeam.diagnostics.statistics import wilson_interval
from hornbeam.diagnostics.wording import percent
from hornbeam.estimators.adaboost import AdaBoostClassifier
from hornbeam.estimators.tree import DecisionTree
from hornbeam.jit import Array
from hornbeam.learners.validation.row_records import MOST_RECORDS, Records, RowRecord, row_hashes

_MULTIPLIER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(29)
_FEWEST_TO_RECOGNISE, _COMPARED_ROWS, _MOST_LUCK = 20, 1_000, 1e-6
_IN_ORDER = 0.5
"""The least correlation of held-out predictions with the final model's."""


class Overlap(NamedTuple):
    fraction: float
    """The fraction of the rows that are also training rows, with the same target."""
    natural: float
    """The fraction of the training rows that repeat another: what a random split would give."""
    is_beyond_chance: bool
    is_same_table: bool
    is_shared: Array


def overlap(judged: Judged, training: Judged, columns: Array) -> Overlap:
    new, old = (_mix(fingerprints(rows, columns), _bits(rows.y)) for rows in (judged, training))
    distinct, counts = np.unique(old, return_counts=True)
    is_shared = np.isin(new, distinct)
    fraction, natural = float(is_shared.mean()), counts[counts > 1].sum() / len(old)
    # A repeat makes two rows repeated, so the count varies twice as much as a binomial's.
    variance = 2 * max(natural * (1 - natural), 1 / len(old)) * (1 / len(new) + 1 / len(old))
    is_same = np.array_equal(new, old)
    is_beyond_chance = is_same or fraction > natural + max(4 * np.sqrt(variance), 0.01)
    return Overlap(fraction, float(natural), is_beyond_chance, is_same, is_shared)


def fingerprints(judged: Judged, columns: Array) -> Array:
    """A hash of each row's values in these columns."""
    bits = (_column_bits(judged.inputs.column(number)) for number in columns.tolist())
    return reduce(_mix, bits, np.zeros(len(judged), np.uint64))


def _mix(hashes: Array, bits: Array) -> Array:
    mixed = (hashes ^ bits) * _MULTIPLIER
    return np.asarray(mixed ^ (mixed >> _SHIFT))


def _bits(values: Array) -> Array:
    floats = values.astype(np.float64) + 0.0  # Which makes −0 the same as 0.
    return np.where(np.isnan(floats), np.nan, floats).view(np.uint64)


def _column_bits(column: Column) -> Array:
    if isinstance(column, Labels):
        sums = [crc32(name.encode(errors="surrogatepass")) for name in column.categories]
        return _bits(np.array([*sums, np.nan])[column.codes])
    if isinstance(column, Times):
        return column.values.astype(f"{column.values.dtype.kind}8[us]").view(np.uint64)
    return _bits(plain_values(column))


def are_training_rows(judged: Judged) -> bool:
    """Whether the model's leaves or folds show that it was fitted on this table, in order."""
    model = judged.model
    if len(judged) < _FEWEST_TO_RECOGNISE or has_external_members(model):
        return False
    if hasattr(model, "cv_loss_"):
        return _fits_folds(judged)
    if hasattr(model, "oof_prediction_"):
        return is_training_table(judged, model.oof_prediction_, judged.predicted)
    if not isinstance(model, (*BAGGED, DecisionTree, AdaBoostClassifier)):
        return False
    draws = next(bag.counts()) if (bag := model.fitted_.draws) else np.ones(judged.n_given)
    if len(draws) != judged.n_given:
        return False
    drawn, nodes = np.flatnonzero(draws[judged.rows]), model.model_.nodes[: model.model_.roots[1]]
    is_leaf = nodes["feature"] < 0
    # Other rows could fill a few leaves alike by luck; this is its chance, by Stirling's formula.
    sizes = np.log(2 * np.pi * np.maximum(nodes["n_rows"][is_leaf], 1))
    luck = np.exp((np.log(2 * np.pi * max(len(drawn), 1)) - sizes.sum()) / 2)
    if nodes["n_rows"][0] != len(drawn) or luck > _MOST_LUCK:
        return False
    features = model.fitted_.features(judged.inputs.take(drawn).X, model.n_jobs)
    leaves = model.fitted_.predictor.leaves(features, model.n_jobs, range(1))[:, 0]
    filled = np.bincount(leaves, minlength=len(nodes))
    return np.array_equal(filled[is_leaf], nodes["n_rows"][is_leaf])


def _fits_folds(judged: Judged) -> bool:
    """Whether the out-of-fold predictions score as they did in fit, and follow the model's."""
    model = judged.model
    if len(model.oof_prediction_) != judged.n_given or (held := judged.with_held_out()) is None:
        return False
    few = held.sample(_COMPARED_ROWS)
    is_alike = _are_correlated(few.predicted, replace(few, held_out=None).predicted)
    return is_alike and _scores_as_in_fit(held)


def _are_correlated(held_out: Array, final: Array, least: float = 0) -> bool:
    """Whether the correlation is above `least`, and beyond chance."""
    first, second = (values - values.mean(axis=0) for values in (held_out, final))
    least = max(least, 4 / np.sqrt(len(final)))
    return bool(np.sum(first * second) > least * np.sqrt(np.sum(first**2) * np.sum(second**2)))


def is_training_table(rows: ModelRows, held_out: Array, predicted: Array) -> bool:
    """Whether they are the table for which a fit kept `held_out` predictions, in its order.

    The record knows the rows but not their order, which shows in the model's `predicted` values.
    """
    records: Records = rows.model.fitted_.training_rows
    if len(held_out) != rows.n_given or len(hashes := record_hashes(records, rows)) != 1:
        return False
    was_used = ~np.isnan(held_out.reshape(rows.n_given, -1)[rows.rows, 0])
    return bool(records[0].is_of(hashes[0][was_used])) and _are_correlated(
        held_out[rows.rows[was_used]], predicted[was_used], _IN_ORDER
    )


def _scores_as_in_fit(held: Judged) -> bool:
    model, predicted = held.model, held.predicted
    if held.labels is not None:
        return bool(held.mean(row_losses(predicted, held.y, "log_loss")) <= 1.1 * model.cv_loss_)
    # Unlike the loss, the score can be measured again whatever the model was fitted to.
    score = model.fitted_.task.score(held.y, predicted, held.weights)
    return bool(1 - score <= 1.1**2 * (1 - model.cv_score_))


_BY_CHANCE, _LEAST_FRACTION, _NEARLY_ALL = 1e-5, 0.01, 0.8
_FEWEST_DISTINCT = 10
"""With fewer kinds of row, another table could hold as many of each by chance."""
_FEW_REPEATS = 0.05
"""Where more rows repeat, those that were not seen are the unusual ones, and no fair sample."""


class Seen(NamedTuple):
    fraction: float
    """The fraction of the rows that the model was fitted on."""
    is_exact: bool
    unseen: Array | None
    """A fair sample of the other rows, by their positions in the table that was given."""
    are_repeats: bool = False
    """Whether they are copies that a random split has parted, as `repeats` finds them."""

    def describe(self) -> str:
        size = percent(self.fraction) if self.is_exact else f"About {percent(self.fraction, 0)}"
        verb = "repeat the inputs of" if self.are_repeats else "are also"
        return f"{size} of these rows {verb} training rows"


def seen_rows(
    judged: Judged, training: Judged | None = None, shared: Overlap | None = None
) -> Seen | None:
    """None unless the model was fitted on more of the rows than chance explains.

    `shared` compares them with `training`, which is exact if that is the whole training table.
    """
    compared = None
    if shared and shared.is_beyond_chance:
        unseen = judged.rows[~shared.is_shared] if shared.natural < _FEW_REPEATS else None
        compared = Seen(shared.fraction, True, unseen)
    records: Records = judged.model.fitted_.training_rows
    hashes = record_hashes(records, training) if training else []
    if hashes and all(map(RowRecord.is_of, records, hashes)):
        return compared
    recorded = recorded_rows(records, judged)
    if recorded and compared and recorded.fraction < compared.fraction + 0.1:
        return compared
    return recorded or compared


def record_hashes(records: Records, given: ModelRows) -> list[Array]:
    inputs, rows = given.inputs, np.arange(len(given))
    try:
        return [row_hashes(inputs.table, inputs.schema, record.columns, rows) for record in records]
    except ValueError:  # A column that no tree uses may hold anything.
        return []


def recorded_rows(records: Records, given: ModelRows) -> Seen | None:
    """None unless more of the rows are in the records than chance explains."""
    if not (hashes := record_hashes(records, given)):
        return None
    pairs = list(zip(records, hashes, strict=True))
    firsts = np.unique(hashes[0], return_index=True)[1]
    if len(firsts) >= _FEWEST_DISTINCT and any(record.is_of(rows) for record, rows in pairs):
        return Seen(1.0, True, None)
    matches = np.any([record.matches(rows) for record, rows in pairs], axis=0)
    # A new row matches if its bit is set by chance, or if it equals a recorded row, which happens
    # as often as recorded rows equal each other.
    sizes = np.array([len(record.bits) for record in records])
    repeats = np.array([record.n_repeated for record in records]) / sizes
    is_clear = np.prod([1 - record.fill for record in records])
    usual = 1 - is_clear * np.prod(1 - repeats)
    at_most = 1 - is_clear * np.prod(1 - wilson_interval(repeats, sizes / 2)[1])
    if not bdtrc(int(matches[firsts].sum()) - 1, len(firsts), at_most) < _BY_CHANCE:
        return None
    recorded = float(np.min(sizes / [record.n_rows for record in records]))
    if_all, rate = 1 - (1 - recorded) * (1 - usual), matches.mean()
    fraction = (rate - usual) / (if_all - usual)
    error = np.sqrt(if_all * (1 - if_all) / len(firsts))
    if fraction >= _NEARLY_ALL and rate >= if_all - 3 * error:
        return Seen(1.0, False, None)
    # With the most records, the tables of some warm starts may have been forgotten.
    is_fair = recorded == 1 and len(records) < MOST_RECORDS and repeats.sum() < _FEW_REPEATS
    unseen = given.rows[~matches] if is_fair else None
    return Seen(min(float(fraction), 0.99), False, unseen) if fraction >= _LEAST_FRACTION else None
