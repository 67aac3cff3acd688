"""Decide which columns of text are worth reading by their terms.

The test is whether the terms predict, for texts that were held out, what the other columns leave
unexplained. Those of ids and of ordinary categories do not.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hornbeam.core.threads import map_in_threads
from hornbeam.data.text.ridge import N_BLOCKS, Ridge, RidgeInput
from hornbeam.data.text.sample import Targets, TextColumn, one_hot
from hornbeam.data.text.terms import NO_NGRAMS, split_texts
from hornbeam.jit import Array

_PENALTY, _STEPS = 4.0, 6
_STANDARD_ERRORS = 3.5
_GAIN_ON_SEEN_TEXTS, _GAIN_ON_NEW_TEXTS = 0.004, 0.05
"""The least fraction of the squared error that terms must explain, beside or without categories."""
_GAIN_OF_SPELLING = 0.01
_MOST_WEIGHT_OF_A_TEXT, _LEAST_WEIGHT = 4.0, 1e-3


def choose_columns(
    candidates: Mapping[int, TextColumn],
    others: Mapping[int, RidgeInput],
    targets: Targets,
    blocks: Array,
    n_threads: int,
) -> list[int]:
    """`others` are the table's features, among which a candidate may be, as categories."""
    weights, ridge = targets.weights, Ridge([*others.values(), one_hot(blocks * 0)])
    fits = [ridge.fit(one, weights, blocks, _PENALTY, _STEPS) for one in targets.residuals]
    parts = np.array([fit.out_of_fold for fit in fits]) * weights
    unexplained = targets.residuals - parts.sum(axis=1)
    explained_by = dict(zip(others, parts.swapaxes(0, 1), strict=False))

    def is_chosen(number: int) -> bool:
        column, without = candidates[number], unexplained + explained_by.get(number, 0)
        predicted = _for_held_out_texts(column, without, weights)
        on_seen = _explains(column, predicted, unexplained, weights, _GAIN_ON_SEEN_TEXTS)
        return on_seen or _explains(column, predicted, without, weights, _GAIN_ON_NEW_TEXTS)

    verdicts = map_in_threads(is_chosen, list(candidates), n_threads)
    return [number for number, verdict in zip(candidates, verdicts, strict=True) if verdict]


def _for_held_out_texts(column: TextColumn, residuals: Array, weights: Array) -> Array:
    """Outputs × texts. A common text counts for only a few rows."""
    texts, terms = np.arange(len(column.texts)), column.split()[1]
    ridge, totals = Ridge([terms._replace(texts=texts)]), column.totals(weights)
    damping = 1 / (1 + totals / _MOST_WEIGHT_OF_A_TEXT)
    fits = [
        ridge.fit(
            column.totals(one) * damping, totals * damping, texts % N_BLOCKS, _PENALTY, _STEPS
        )
        for one in residuals
    ]
    return np.array([fit.out_of_fold[0] for fit in fits], np.float64)


def _explains(
    column: TextColumn, predicted: Array, residuals: Array, weights: Array, least_gain: float
) -> bool:
    """Whether a multiple of the predictions removes that much squared error, and not by chance."""
    totals = column.totals(weights)
    predicted = predicted - (predicted * totals).sum(axis=1, keepdims=True) / (totals.sum() or 1)
    products = (predicted * [column.totals(one) for one in residuals]).sum(axis=0)
    size = (predicted**2 * totals).sum()
    error = (residuals**2 / np.maximum(weights, _LEAST_WEIGHT)).sum()
    by_chance = _STANDARD_ERRORS * np.sqrt(len(products) * products.var())
    return bool(products.sum() > max(by_chance, np.sqrt(least_gain * size * error)))


def has_meaningful_spelling(column: TextColumn, targets: Targets) -> bool:
    """Whether texts with the same terms, such as "AA" and "AA-", differ in their targets."""
    hashes = [terms.whole_texts for terms in split_texts(column.texts, NO_NGRAMS)]
    distinct, alike = np.unique(np.concatenate(hashes), return_inverse=True)
    if not (n_variants := len(alike) - len(distinct)):
        return False
    weights = np.maximum(targets.weights, _LEAST_WEIGHT, dtype=np.float64)
    totals, between, within = column.totals(weights) + _LEAST_WEIGHT, 0.0, 0.0
    for residuals in targets.residuals:
        sums = column.totals(residuals)
        explained = (sums**2 / totals).sum()
        between += explained - (np.bincount(alike, sums) ** 2 / np.bincount(alike, totals)).sum()
        within += (residuals**2 / weights).sum() - explained
    noise = within / max(len(weights) - len(totals), 1)
    by_chance = noise * (2 * n_variants + _STANDARD_ERRORS**2)
    return bool(between > max(by_chance, _GAIN_OF_SPELLING * within))
