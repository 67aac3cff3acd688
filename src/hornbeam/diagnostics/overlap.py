"""Whether rows that are meant to be held out were seen in training."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from hornbeam.data.columns import Column, Labels, Times, plain_values
from hornbeam.diagnostics.inputs import BAGS, has_external_members
from hornbeam.diagnostics.judged import Judged
from hornbeam.diagnostics.row_errors import row_losses
from hornbeam.estimators.adaboost import AdaBoostClassifier
from hornbeam.estimators.tree import DecisionTree
from hornbeam.jit import Array
from hornbeam.learners.averaging import Members, final_means

_MULTIPLIER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(29)
_FEWEST_TO_RECOGNISE, _COMPARED_ROWS, _MOST_LUCK = 20, 1_000, 1e-6


class Overlap(NamedTuple):
    share: float
    """Of the rows, those that are also training rows, with the same outcome."""
    natural: float
    """Of the training rows, those that repeat another: what a random split would give."""
    is_beyond_chance: bool
    is_same_table: bool
    is_shared: Array


def overlap(judged: Judged, training: Judged, columns: Array) -> Overlap:
    new, old = (_mix(fingerprints(rows, columns), _bits(rows.y)) for rows in (judged, training))
    distinct, counts = np.unique(old, return_counts=True)
    is_shared = np.isin(new, distinct)
    share, natural = float(is_shared.mean()), counts[counts > 1].sum() / len(old)
    # A repeat makes two rows repeated, so the count varies twice as much as a binomial's.
    chance = 4 * np.sqrt(
        2 * max(natural * (1 - natural), 1 / len(old)) * (1 / len(new) + 1 / len(old))
    )
    is_same = np.array_equal(new, old)
    is_beyond_chance = is_same or share > natural + max(chance, 0.01)
    return Overlap(share, float(natural), is_beyond_chance, is_same, is_shared)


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
        sums = [crc32(level.encode(errors="surrogatepass")) for level in column.categories]
        return _bits(np.array([*sums, np.nan])[column.codes])
    if isinstance(column, Times):
        return column.values.astype(f"{column.values.dtype.kind}8[us]").view(np.uint64)
    return _bits(plain_values(column))


def are_training_rows(judged: Judged) -> bool:
    """Whether the model's own leaves or folds show that it was fitted on this table, in order."""
    model = judged.model
    if len(judged) < _FEWEST_TO_RECOGNISE or has_external_members(model):
        return False
    if hasattr(model, "cv_loss_"):
        return _fits_folds(judged)
    if not isinstance(model, (*BAGS, DecisionTree, AdaBoostClassifier)):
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
    """Whether the out-of-fold predictions score as they did in fit, and follow the model's own."""
    model = judged.model
    if len(model.oof_prediction_) != judged.n_given or (held := with_held_out(judged)) is None:
        return False
    if held.labels is None:
        loss = held.mean((held.predicted - held.y) ** 2) ** 0.5
    else:
        loss = held.mean(row_losses(held.predicted, held.y, "log_loss"))
    few = held.sample(_COMPARED_ROWS)
    pairs = (own.predicted.reshape(len(few), -1) for own in (few, replace(few, held_out=None)))
    folds, own = (values - values.mean(axis=0) for values in pairs)
    is_alike = np.sum(folds * own) > 4 * np.sqrt(np.sum(folds**2) * np.sum(own**2) / len(few))
    return bool(is_alike and loss <= 1.1 * model.cv_loss_)


def with_held_out(training: Judged) -> Judged | None:
    """The training rows, each predicted by members that never saw it, if the model has any."""
    model: Any = training.model
    if len(getattr(model, "oof_prediction_", ())) == training.n_given:
        predicted = np.asarray(model.oof_prediction_, np.float64)[training.rows]
    elif leaves_rows_out(training):
        predicted = final_means(out_of_bag(training))[0]
        predicted = predicted[:, 0] if training.labels is None else predicted
    else:
        return None
    known = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
    return replace(training, held_out=predicted).take(known) if len(known) else None


def leaves_rows_out(training: Judged) -> bool:
    """Whether the model is a bag whose members each left out some rows of a table this long."""
    if (bag := training.model.fitted_.draws) is None:
        return False
    draws = next(bag.counts())
    return len(draws) == training.n_given and not draws[training.rows].all()


def out_of_bag(training: Judged) -> Members:
    """Each member's outputs, and whether it left each row out. The rows may be a sample."""
    model = training.model

    def own(draws: Array) -> Array:
        if len(draws) != training.n_given:
            raise ValueError(
                "Out-of-bag estimates need the table that every member was fitted on, which has "
                f"{len(draws):,} rows, not {training.n_given:,}."
            )
        return np.asarray(draws[training.rows])

    members = model.member_outputs(training.inputs.X)
    return iter(model.fitted_.draws.out_of_bag(members, map(own, model.fitted_.draws.counts())))
