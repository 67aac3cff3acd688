"""Fit the scores of free text on a fold's training rows.

A row must not see its own target, so it takes its score from the regression that left its block
out. New rows take the mean of those regressions. Validation rows enter none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hornbeam.core import workers
from hornbeam.core.features import Features
from hornbeam.core.schema import Schema
from hornbeam.core.threads import map_in_threads
from hornbeam.data.columns import as_labels
from hornbeam.data.copies import DistinctRows
from hornbeam.data.kinds.text_score import TextScore, score_column
from hornbeam.data.matching import match_columns
from hornbeam.data.memory import large_empty
from hornbeam.data.pieces import pieces_of
from hornbeam.data.sampling import spaced_rows
from hornbeam.data.signal import Signal
from hornbeam.data.statistics import COMMON_ROWS
from hornbeam.data.table import Table
from hornbeam.data.text.choice import choose_columns, has_meaningful_spelling
from hornbeam.data.text.ridge import N_BLOCKS, Ridge, RidgeInput, Solution
from hornbeam.data.text.sample import Targets, TextColumn, one_hot_features, read_texts
from hornbeam.jit import Array

FEWEST_TEXTS = 12
_ROWS_THAT_MEASURE, _ROWS_THAT_CHOOSE, _MOST_ROWS = 200, 20_000, 500_000
_TERMS_THAT_CHOOSE, _MOST_TERMS = 2**22, 2**24
"""Limits on the terms of all sampled rows, which bound time and memory."""
_OUTPUTS_THAT_CHOOSE, _MOST_OUTPUTS = 3, 32
_MOST_SCORES, _OUTPUTS_WITH_ALL_TERMS = 256, 4
_TERMS_PER_SECOND = 400_000
"""How many a thread may take on, for one output, for each second of a time budget."""
_PENALTY_ALONE, _PENALTY_TOGETHER = 4.0, 0.7
_MOST_REPLACED_CATEGORIES = 5_000
_DROPPED_BITS = 16


@dataclass(frozen=True)
class TextSource:
    """What scores are fitted to."""

    table: Table
    schema: Schema
    features: Features
    usable: Array
    """The features that vary."""
    rows: Array
    distinct: DistinctRows | None
    signal: Signal
    blocks_of: Callable[[Array, int], Array]
    """Divides some rows into so many blocks."""
    n_threads: int
    seconds: float
    """The time budget of the whole fit."""

    @property
    def affordable_terms(self) -> float:
        return self.seconds * self.n_threads * _TERMS_PER_SECOND

    def texts(self, columns: Sequence[int], rows: Array) -> dict[int, TextColumn]:
        is_counted = np.ones(len(rows), bool)
        if self.distinct is not None:
            is_counted = self.distinct.is_first[np.searchsorted(self.rows, rows)]
        return read_texts(self.table, self.schema, columns, rows, is_counted)

    def sample(self, columns: Sequence[int], most_rows: int, most_terms: int) -> Array:
        rows = self.rows
        if workers.count(rows) > _ROWS_THAT_MEASURE:
            texts = self.texts(columns, spaced_rows(rows, _ROWS_THAT_MEASURE))
            per_row = sum(column.terms_per_row for column in texts.values())
            most_rows = min(most_rows, max(int(most_terms / (per_row + 1)), _ROWS_THAT_MEASURE))
        return spaced_rows(rows, most_rows)


def find_text_columns(source: TextSource, candidates: Sequence[int]) -> list[int]:
    """Those of the candidates whose terms tell something of the target."""
    most_terms = min(_TERMS_THAT_CHOOSE * len(candidates), _MOST_TERMS, source.affordable_terms)
    rows = source.sample(candidates, _ROWS_THAT_CHOOSE, int(most_terms))
    texts = source.texts(candidates, rows)
    varied = {at: column for at, column in texts.items() if len(column.texts) > FEWEST_TEXTS}
    if not varied:
        return []
    targets = Targets.of(source.signal, rows, _OUTPUTS_THAT_CHOOSE)
    others = one_hot_features(source.schema, source.features, source.usable, rows, targets)
    blocks = workers.joined(source.blocks_of(rows, N_BLOCKS))
    return choose_columns(varied, others, targets, blocks, source.n_threads)


class TextScores:
    """Each column has a regression on its terms alone, and a part in one on the whole table."""

    def __init__(self, source: TextSource, columns: Sequence[int], may_combine: bool) -> None:
        self._source, self._columns = source, columns
        n_outputs = min(len(source.signal.residuals), _MOST_OUTPUTS)
        n_outputs = min(n_outputs, max(_MOST_SCORES // 2 // len(columns), 1))
        most_terms = min(
            _MOST_TERMS * min(n_outputs, _OUTPUTS_WITH_ALL_TERMS), source.affordable_terms
        )
        self._rows = rows = source.sample(columns, _MOST_ROWS, int(most_terms / n_outputs))
        self._targets = Targets.of(source.signal, rows, n_outputs)
        texts = source.texts(columns, rows).values()
        self.replaced = [
            at
            for at, column in zip(columns, texts, strict=True)
            if source.schema.category_counts[at] <= _MOST_REPLACED_CATEGORIES
            and not has_meaningful_spelling(column, self._targets)
        ]
        """The columns that trees see only by their terms, which read a new text like an old one.
        A column of more categories keeps its statistics, as the vocabulary may not hold all."""
        split = map_in_threads(lambda column: column.split(), list(texts), source.n_threads)
        self._vocabularies = {at: one for at, (one, _) in zip(columns, split, strict=True)}
        self._inputs = {at: one for at, (_, one) in zip(columns, split, strict=True)}
        self._regressions = [(Ridge([self._inputs[at]]), [at], _PENALTY_ALONE) for at in columns]
        if may_combine:
            usable = np.setdiff1d(source.usable, columns)
            others = one_hot_features(source.schema, source.features, usable, rows, self._targets)
            together = Ridge([*self._inputs.values(), *others.values()])
            self._regressions += [(together, list(columns), _PENALTY_TOGETHER)]
        self._last: tuple[Array, list[tuple[TextScore, Array]]] | None = None

    def fit(self, training: Array) -> list[tuple[TextScore, Array]]:
        """Each score, and the values that all rows take while the trees are fitted."""
        # The members of a blend that train on the same rows share scores, which are large.
        if self._last is None or self._last[0] is not training:
            self._last = training, self._fit(training)
        return self._last[1]

    def _fit(self, training: Array) -> list[tuple[TextScore, Array]]:
        is_training = np.isin(self._rows, training, kind="table")
        blocks = np.full(len(self._rows), -1)
        blocks[is_training] = self._source.blocks_of(self._rows[is_training], N_BLOCKS)
        blocks, (residuals, weights) = workers.joined(blocks), self._targets

        def solve(task: tuple[Ridge, list[int], float, int]) -> Solution:
            ridge, _, penalty, output = task
            return ridge.fit(residuals[output], weights, blocks, penalty)

        tasks = [(*one, output) for one in self._regressions for output in range(len(residuals))]
        solutions = map_in_threads(solve, tasks, self._source.n_threads)
        by_column: dict[int, list[tuple[TextScore, Array]]] = {at: [] for at in self._columns}
        for (_, columns, _, _), solution in zip(tasks, solutions, strict=True):
            for at, fitted, out_of_fold in zip(columns, *solution, strict=False):
                what = f"text score {len(by_column[at])}"
                score = TextScore(what, (at,), self._vocabularies[at], _rounded(fitted))
                by_column[at].append((score, out_of_fold))
        return [pair for at in by_column for pair in self._for_all_rows(at, by_column[at], blocks)]

    def _for_all_rows(
        self, column: int, fitted: list[tuple[TextScore, Array]], blocks: Array
    ) -> list[tuple[TextScore, Array]]:
        table, schema, terms = self._source.table, self._source.schema, self._inputs[column]
        mine = slice(first := workers.first(self._rows), first + len(self._rows))
        scores, position = [score for score, _ in fitted], int(match_columns(table, schema)[column])
        values = large_empty(len(scores) * table.n_rows, np.float32).reshape(
            len(scores), table.n_rows
        )
        if len(self._rows) == table.n_rows:  # Every text has been split into terms already.
            for row_values, score in zip(values, scores, strict=True):
                row_values[:] = terms.matrix.scores(score.weights)[terms.texts[mine]]
        else:
            for span, piece in pieces_of(table, [position]):
                cells = as_labels(piece.whole_column(position))
                values[:, span] = score_column(schema, scores, cells)
        is_replaced = _needs_stand_in(terms, blocks)[mine]
        for row_values, (_, out_of_fold) in zip(values, fitted, strict=True):
            row_values[self._rows[is_replaced]] = out_of_fold[mine][is_replaced]
        return list(zip(scores, values, strict=True))


def _needs_stand_in(terms: RidgeInput, blocks: Array) -> Array:
    """Which rows take an out-of-fold score. A common text has one value, as in `statistics`."""
    is_training, n_texts = blocks >= 0, len(terms.matrix.scales)
    cells = terms.texts[is_training].astype(np.int64) * N_BLOCKS + blocks[is_training]
    counts = np.bincount(cells, minlength=n_texts * N_BLOCKS).reshape(n_texts, N_BLOCKS)
    is_rare = counts.sum(axis=1) - counts.max(axis=1) < COMMON_ROWS
    return np.asarray(is_training & (is_rare & (terms.matrix.scales > 0))[terms.texts])


def _rounded(weights: Array) -> Array:
    """To eight significant bits, which halves their size in a model file."""
    half = 1 << _DROPPED_BITS - 1
    return ((weights.view(np.int32) + half) >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32)
