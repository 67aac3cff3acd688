"""Interventional SHAP values of the user's columns, estimated from orders of the columns.

Trees cannot give exact values for the columns behind a feature that reads several. So a background
row is turned into the explained row one column at a time, and each column is credited with the
change that it causes. It is then turned back in the same order, which makes the estimate exact for
interactions of two columns. A *pass* does this for every background row, and passes are added until
a row's values are steady. The orders are the same in every call.
"""

from __future__ import annotations

import numpy as np

from hornbeam.core.features import Features, dense_features, read_rows
from hornbeam.core.random import Purpose, draws
from hornbeam.data.derivation import Derivation, inputs_of
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array

_FEWEST_ORDERS_IN_PASS, _MOST_PASSES = 50, 40
_TOLERANCE = 0.03
"""Of the mean standard error of a row's values, as a fraction of their mean size."""
_VALUES_AT_ONCE = 2**22


class PermutationShap:
    """Its tables hold the `inputs_of` the features that the trees use."""

    def __init__(self, predictor: Predictor, background: Features, n_jobs: int | None) -> None:
        schema, used = predictor.model.schema, predictor.used_features
        inputs = inputs_of(schema, used)
        self.columns, self._players = np.unique(schema.feature_columns[inputs], return_inverse=True)
        self._predictor, self._n_jobs = predictor, n_jobs
        self._derivation = Derivation(schema, inputs, used)
        self._background = read_rows(background, np.arange(background.n_rows))
        self._n_orders = background.n_rows * -(-_FEWEST_ORDERS_IN_PASS // background.n_rows)
        per_order = 2 * len(self.columns) * (len(inputs) + len(used) + predictor.model.n_outputs)
        self._orders_at_once = max(_VALUES_AT_ONCE // per_order, 1)

    def values(self, features: Features) -> Array:
        """Rows × `columns` × outputs."""
        shape = features.n_rows, len(self.columns), self._predictor.model.n_outputs
        means, squares, rows = np.zeros(shape), np.zeros(shape), np.arange(features.n_rows)
        for count in range(1, _MOST_PASSES + 1):
            ranks = random_ranks(self._n_orders, len(self.columns), count)
            change = self._one_pass(features, rows, ranks) - means[rows]
            means[rows] += change / count
            squares[rows] += change**2 * (count - 1) / count
            if count > 1:
                errors = np.sqrt(squares[rows] / (count * (count - 1))).sum(axis=(1, 2))
                rows = rows[errors > _TOLERANCE * np.abs(means[rows]).sum(axis=(1, 2))]
            if not len(rows):
                break
        return means

    def _one_pass(self, features: Features, rows: Array, ranks: Array) -> Array:
        totals = np.zeros((len(rows), len(self.columns), self._predictor.model.n_outputs))
        step = max(self._orders_at_once // len(ranks), 1)
        for first in range(0, len(ranks), self._orders_at_once):
            orders = np.arange(first, min(first + self._orders_at_once, len(ranks)))
            is_taken = there_and_back(ranks[orders])[self._players, None]
            for start in range(0, len(rows), step):
                keys = read_rows(features, rows[start : start + step])
                raw = self._predict_mixtures(keys, orders, is_taken)
                totals[start : start + step] += total_changes(raw, ranks[orders])
        return totals / len(ranks)

    def _predict_mixtures(self, keys: Array, orders: Array, is_taken: Array) -> Array:
        others = self._background[:, orders % self._background.shape[1]]
        mixed = np.where(is_taken, keys[:, :, None, None], others[:, None, :, None])
        given = dense_features(mixed[0].size, list(mixed.reshape(len(mixed), -1)), are_keys=True)
        return self._predictor.raw(self._derivation.derive(given, self._n_jobs), None, self._n_jobs)


def random_ranks(n_orders: int, n_players: int, seed: int = 0) -> Array:
    """Orders × players: the step after which each player changes."""
    numbers = draws(seed, Purpose.COLUMNS, np.arange(n_orders * n_players))
    return np.argsort(numbers.reshape(n_orders, n_players), axis=1, kind="stable")


def there_and_back(ranks: Array) -> Array:
    """Players × orders × steps: whether the player is in, as all join and then leave."""
    has_joined = ranks.T[:, :, None] < np.arange(ranks.shape[1])
    return np.concatenate([has_joined, ~has_joined], axis=2)


def total_changes(raw: Array, ranks: Array) -> Array:
    """Rows × players × outputs, summed over orders. `raw` is at each row, order and step."""
    raw = raw.reshape(-1, len(ranks), 2 * ranks.shape[1], raw.shape[-1])
    there, back = np.split(np.roll(raw, -1, axis=2) - raw, 2, axis=2)
    by_player = np.take_along_axis((there - back) / 2, ranks[None, :, :, None], axis=2)
    return np.asarray(by_player.sum(axis=1))
