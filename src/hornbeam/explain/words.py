"""The words of a text that moved a row's prediction. See docs/text.md."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.core.features import dense_features, read_rows
from hornbeam.core.keys import floats_of_keys, keys_of_floats
from hornbeam.data.algebra import products
from hornbeam.data.columns import as_labels, plain_values
from hornbeam.data.derivation import Derivation, inputs_of
from hornbeam.data.extraction import extract
from hornbeam.data.kinds.text_score import TextScore, as_in_training
from hornbeam.data.pieces import pieces_of
from hornbeam.data.results import Result
from hornbeam.data.table import Table
from hornbeam.explain.permutations import random_ranks, there_and_back, total_changes
from hornbeam.explain.rules import column_names
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array

MOST_PHRASES, _N_ORDERS = 64, 8


@dataclass(frozen=True)
class WordEffects(Result):
    """The words that moved some rows most, as an estimator's `explain_words` returns them.

    Each array has an entry for each listed word. They are in order of row, and then of size.

    Attributes
    ----------
    row : ndarray of int
        The row's position in X.
    column : ndarray of str
        The name of the column that holds the text.
    words : ndarray of str
        A word, a pair of words or a whole text that the model knows, in lower case.
    value : ndarray of shape (n_listed,) or (n_listed, n_outputs)
        How much it adds to the row's raw prediction.
    """

    row: Array
    column: Array
    words: Array
    value: Array

    def _columns(self) -> dict[str, Any]:
        columns = super()._columns()
        if self.value.ndim == 2:
            columns |= {f"value_{at}": one for at, one in enumerate(columns.pop("value").T)}
        return columns


def word_effects(predictor: Predictor, table: Table, positions: Array, count: int) -> WordEffects:
    """Up to `count` phrases for each row, with a value for each output."""
    game, found = _WordGame(predictor), []
    names, read = column_names(schema := predictor.model.schema), sorted(game.scores)
    needed = positions[np.unique(schema.feature_columns[game.inputs])].tolist()
    for span, piece in pieces_of(table, needed) if read else ():
        piece.units = table.units
        keys = read_rows(extract(piece, schema, positions, game.inputs), np.arange(piece.n_rows))
        cells = {at: plain_values(as_labels(piece.whole_column(positions[at]))) for at in read}
        for row in range(piece.n_rows):
            texts = {
                column: cells[column][row] for column in read if cells[column][row] is not None
            }
            phrases, values = game.play(keys[:, row], texts)
            sizes = np.abs(values).max(axis=1)
            for at in np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]:
                found.append((span.start + row, names[phrases[at][0]], phrases[at][1], values[at]))
    rows, columns, words, effects = zip(*found, strict=True) if found else ((),) * 4
    return WordEffects(
        np.array(rows, np.int64),
        np.array(columns, object),
        np.array(words, object),
        np.reshape(effects, (len(found), predictor.model.n_outputs)),
    )


class _WordGame:
    """Shapley's game, in which a phrase that is left out adds nothing to the text's scores."""

    def __init__(self, predictor: Predictor) -> None:
        schema, self._predictor = predictor.model.schema, predictor
        self.inputs = inputs_of(schema, predictor.used_features)
        self._derivation = Derivation(schema, self.inputs, predictor.used_features)
        self.scores: dict[int, dict[int, TextScore]] = {}
        """By column, and then by place among the inputs."""
        for at, feature in schema.learned_among(self.inputs.tolist()).items():
            if isinstance(feature, TextScore):
                place = int(np.searchsorted(self.inputs, at))
                self.scores.setdefault(feature.columns[0], {})[place] = feature

    def play(self, keys: Array, texts: dict[int, str]) -> tuple[list[tuple[int, str]], Array]:
        """Each phrase with its column, and phrases × outputs of values. Minor ones are left out."""
        parts: dict[tuple[int, str], Array] = defaultdict(lambda: np.zeros(len(keys)))
        for column, text in texts.items():
            (spelled,) = as_in_training(self._predictor.model.schema, column, [text])
            for place, score in self.scores[column].items():
                for phrase, part in score.parts(spelled).items():
                    parts[column, phrase][place] += part
        phrases = sorted(parts, key=lambda phrase: -np.abs(parts[phrase]).sum())[:MOST_PHRASES]
        if not phrases:
            return [], np.empty((0, self._predictor.model.n_outputs))
        ranks = random_ranks(_N_ORDERS, len(phrases))
        is_absent = ~there_and_back(ranks).reshape(len(phrases), -1)
        lost = products(np.array([parts[phrase] for phrase in phrases]).T, is_absent.T)
        mixed = np.repeat(keys[:, None], lost.shape[1], axis=1)
        changed = np.flatnonzero(lost.any(axis=1))
        mixed[changed] = keys_of_floats(floats_of_keys(mixed[changed]) - lost[changed])
        given = dense_features(mixed.shape[1], list(mixed), are_keys=True)
        raw = self._predictor.raw(self._derivation.derive(given), None, 1)
        return phrases, total_changes(raw, ranks)[0] / _N_ORDERS
