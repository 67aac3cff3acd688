"""Turn the folds' boosted trees into terms, by predicting a row for each cell.

Such a row has missing values in all other variables. The differences from the row that has only
missing values then give each table exactly, since no path of a tree has three variables.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.ndimage import median_filter
from scipy.sparse import csr_array

from hornbeam.core.features import Features, SparseFeatures, read_rows
from hornbeam.core.keys import HIGHEST, MISSING, keys_of_floats
from hornbeam.core.model import LEAF, Model
from hornbeam.core.schema import Schema
from hornbeam.core.threads import map_in_threads
from hornbeam.inference.predictor import Predictor
from hornbeam.jit import Array
from hornbeam.learners.additive.pairs import HeldOutGradients, Pair, are_discoveries, variables_of
from hornbeam.learners.additive.terms import Axis, Term

MOST_CATEGORIES = 4095
"""Of a column with more, only the commonest have cells."""
_MANY_CELLS, _NEIGHBOURS = 32, 7
_ROUNDING, _SWEEPS, _INDEPENDENT_WEIGHT = 1e-11, 8, 0.05


class TermMaker:
    """`features` are those of the whole table, of which `rows` are in use with these weights."""

    def __init__(
        self, features: Features, rows: Array, weights: Array | None, n_threads: int
    ) -> None:
        self._features, self._rows, self._weights = features, rows, weights
        self._n_threads = n_threads

    def terms(
        self,
        models: Sequence[Model],
        first_paired: Sequence[int],
        pairs: Sequence[Pair],
        judge: HeldOutGradients | None,
    ) -> tuple[Array, list[Term]]:
        """The intercept and the terms. Each model has pairs from its tree `first_paired` on.

        With a `judge`, pairs that do not help are left out.
        """
        schema, paired = models[0].schema, sorted({at for pair in pairs for at in pair})
        fine, coarse = _thresholds(models, [0] * len(models)), _thresholds(models, first_paired)
        axes, in_pairs, weights, cells = {}, {}, {}, {}
        for at in sorted({*fine, *paired}) or [0]:
            keys = read_rows(self._features.select(np.array([at])), self._rows)[0]
            axis_for = partial(self._axis, schema, at, keys)
            axes[at] = axis_for(fine.get(at))
            weights[at] = self._weigh(axes[at].cells_of(keys), axes[at].n_cells)
            if at in paired:
                in_pairs[at] = axis_for(coarse.get(at))
                cells[at] = in_pairs[at].cells_of(keys).astype(np.uint16)

        grids = [(in_pairs[first], in_pairs[second]) for first, second in pairs]
        intercept, tables = self._tables(models, [*zip(axes.values()), *grids])
        curves, terms, p_values = dict(zip(axes, tables, strict=False)), [], []
        for (first, second), table in zip(grids, tables[len(axes) :], strict=True):
            table = table - table[-1:] - table[:, -1:]
            places = (
                cells[first.variable].astype(np.int64) * second.n_cells + cells[second.variable]
            )
            counts = self._weigh(places, first.n_cells * second.n_cells).reshape(table.shape[:2])
            for axis, moved in zip((first, second), _purify(table, counts), strict=True):
                curves[axis.variable] += moved[axis.cells_of(axes[axis.variable].examples)]
            intercept = intercept + _centre(table, counts)
            terms.append(_term((first, second), table, counts))
            p_values.append(judge.p_value(table, places) if judge else 0.0)
        terms = list(compress(terms, are_discoveries(p_values)))
        for at, curve in curves.items():
            intercept = intercept + _centre(curve, weights[at])
        of_curves = [_term((axes[at],), curve, weights[at]) for at, curve in curves.items()]
        return _mean_of_folds(intercept), of_curves + terms

    def _weigh(self, cells: Array, n_cells: int) -> Array:
        return np.bincount(cells, self._weights, n_cells).astype(np.float64)

    def _axis(self, schema: Schema, variable: int, keys: Array, thresholds: Array | None) -> Axis:
        if (n_categories := schema.category_counts[variable]) < 0:
            return Axis(
                variable, np.empty(0, np.int64) if thresholds is None else thresholds, False
            )
        counts = self._weigh(np.maximum(keys, -1) + 1, n_categories + 1)[1:]
        most = None if variable in schema.ordered_columns else MOST_CATEGORIES
        return Axis(variable, np.sort(np.argsort(-counts, kind="stable")[:most]), True)

    def _tables(
        self, models: Sequence[Model], grids: list[tuple[Axis, ...]]
    ) -> tuple[Array, list[Array]]:
        """Folds × outputs for the row of missing values, and each cell's difference from that."""
        shapes = [[axis.n_cells for axis in grid] for grid in grids]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        rows, variables, keys = [], [], []
        for grid, shape, end in zip(grids, shapes, ends, strict=True):
            for axis, cells in zip(grid, np.indices(shape).reshape(len(shape), -1), strict=True):
                rows.append(np.arange(end - len(cells), end))
                variables.append(np.full(len(cells), axis.variable))
                keys.append(axis.examples[cells])
        entries = np.concatenate(keys), (np.concatenate(rows), np.concatenate(variables))
        matrix = csr_array(entries, shape=(ends[-1] + 1, models[0].schema.first_learned)).tocsc()
        raw = np.stack(map_in_threads(partial(_predict, matrix), models, self._n_threads), axis=1)
        tables = np.split(raw[:-1] - raw[-1], ends[:-1])
        return raw[-1], [
            table.reshape(*shape, *raw.shape[1:])
            for table, shape in zip(tables, shapes, strict=True)
        ]


def _thresholds(models: Sequence[Model], first_trees: Sequence[int]) -> dict[int, Array]:
    """For each variable that the trees from these on split, its distinct thresholds."""
    nodes = [model.nodes[model.roots[at] :] for model, at in zip(models, first_trees, strict=True)]
    splits = [part[part["feature"] != LEAF] for part in nodes]
    variables = np.concatenate(
        [
            variables_of(model.schema)[part["feature"]]
            for model, part in zip(models, splits, strict=True)
        ]
    )
    order = np.argsort(variables, kind="stable")
    distinct, starts = np.unique(variables[order], return_index=True)
    each = np.split(np.concatenate([part["threshold"] for part in splits])[order], starts[1:])
    return {
        at: np.unique(keys[keys != HIGHEST])
        for at, keys in zip(distinct.tolist(), each, strict=False)
    }


def _predict(matrix: csr_array, model: Model) -> Array:
    """`matrix` has the keys of the variables that are not missing."""
    predictor, schema = Predictor(model), model.schema
    used = predictor.used_features
    keys, absent = matrix[:, variables_of(schema)[used]], np.full(len(used), MISSING)
    for place in np.flatnonzero(used >= schema.first_learned):
        lookup: Any = schema.learned[used[place] - schema.first_learned]
        by_code = keys_of_floats(lookup.by_code(schema).astype(np.float32).astype(np.float64))
        stored = keys.data[keys.indptr[place] : keys.indptr[place + 1]]
        stored[:], absent[place] = by_code[np.maximum(stored, -1) + 1], by_code[0]
    return predictor.raw(SparseFeatures(keys.shape[0], keys.tocsr(), absent), None, 1)


def _purify(table: Array, counts: Array) -> list[Array]:
    """Take out of a pair's table what each variable does alone, and return that for each.

    A little weight on the combinations that no row has keeps this stable where the two go together.
    """
    independent = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    weights = (counts + _INDEPENDENT_WEIGHT * independent)[..., None, None]
    moved = [np.zeros_like(table[:, 0]), np.zeros_like(table[0])]
    for sweep in range(2 * _SWEEPS):
        across = 1 - sweep % 2
        totals = weights.sum(across)
        means = (table * weights).sum(across) / np.where(totals > 0, totals, 1)
        table -= np.expand_dims(means, across)
        moved[1 - across] += means
    return moved


def _centre(table: Array, weights: Array) -> Array:
    """Subtract the mean and return it. Missing values that no training row had get no effect."""
    flat = table.reshape(weights.size, *table.shape[-2:])
    mean = (flat * (weights / weights.sum()).reshape(-1, 1, 1)).sum(0)
    table -= mean
    for along in range(weights.ndim):
        if not weights.take(-1, along).any():
            np.moveaxis(table, along, 0)[-1] = 0
    return np.asarray(mean)


def _mean_of_folds(values: Array) -> Array:
    """Measured from the first fold's, so that a constant comes back exactly."""
    return np.asarray(values[..., 0, :] + (values - values[..., :1, :]).mean(-2))


def _term(axes: tuple[Axis, ...], table: Array, weights: Array) -> Term:
    """Neighbouring ranges that have the same values become one."""
    tolerance, merged = _ROUNDING * np.abs(table).max(), []
    for along, axis in enumerate(axes):
        if not axis.is_categorical:
            steps = np.abs(np.diff(np.moveaxis(table, along, 0)[:-1], axis=0))
            differs = steps.max(axis=tuple(range(1, table.ndim)), initial=0) > tolerance
            starts = np.flatnonzero([True, *differs, True])
            table, weights = table.take(starts, along), np.add.reduceat(weights, starts, along)
            axis = axis._replace(keys=axis.keys[differs])
        merged.append(axis)
    # Each fold leaves out a different part of the rows, which makes them a jackknife.
    errors = table.std(axis=-2) * np.sqrt(table.shape[-2] - 1)
    if len(merged) == 1 and not merged[0].is_categorical and len(errors) > _MANY_CELLS:
        # So few folds give a rough estimate, and the neighbouring ranges have much the same error.
        errors[:-1] = median_filter(errors[:-1], size=(_NEIGHBOURS, 1), mode="nearest")
    return Term(tuple(merged), _mean_of_folds(table), errors, weights)
