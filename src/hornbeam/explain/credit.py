"""From the SHAP values of features to those of the user's columns. See docs/explaining.md.

A column and all the features made from it alone are one *player* in Shapley's game. A learned
feature that reads several columns is a *joint* player, whose value is then divided among them. A
column's *part* in a linear feature is the sum of its terms, less their mean over the background. A
joint player without terms, such as the lookups on a pair, is divided in fixed proportions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from hornbeam.core.features import Features, read_rows
from hornbeam.core.keys import floats_of_keys, floats_or_nan
from hornbeam.core.learned import LearnedFeature
from hornbeam.core.model import LEAF
from hornbeam.core.schema import Schema
from hornbeam.data.derivation import inputs_of
from hornbeam.deferred import deferred
from hornbeam.inference.predictor import Predictor
from hornbeam.inference.shap.path_dependent import add_steps
from hornbeam.jit import Array

sparse = deferred("scipy.sparse")
_PARTS_AT_ONCE = 2**18
_CELLS_PER_SIDE, _FINENESS = 320, 32
_TINY = 1e-200
"""The least variance, so that a constant background still gives fractions."""


def features_to_explain(predictor: Predictor) -> Array:
    """The features that the trees use, and then the others that those are made from."""
    schema, used = predictor.model.schema, predictor.used_features
    learned = schema.learned_among(used[used >= schema.first_learned].tolist()).values()
    read = [feature.terms["feature"] for feature in learned]
    return np.append(used, np.setdiff1d(np.concatenate([*read, inputs_of(schema, used)]), used))


def has_joint_features(predictor: Predictor) -> bool:
    schema, used = predictor.model.schema, predictor.used_features
    return any(len(schema.source_columns(at)) > 1 for at in used[used >= schema.first_learned])


class Credit:
    def __init__(
        self, predictor: Predictor, features: Features, background: Features | None
    ) -> None:
        schema, used = predictor.model.schema, predictor.used_features
        self.columns = np.unique(schema.feature_columns[inputs_of(schema, used)])
        """The first players. No other column can get any credit."""
        self.players = np.searchsorted(self.columns, schema.feature_columns[used])
        """For each used feature."""
        joint: dict[Any, tuple[int, LearnedFeature]] = {}
        for place in np.flatnonzero(used >= schema.first_learned).tolist():
            feature = schema.learned[used[place] - schema.first_learned]
            if len(schema.source_columns(used[place])) > 1:
                number, _ = joint.setdefault(feature.credit_group, (len(joint), feature))
                self.players[place] = len(self.columns) + number
        self.n_players = len(self.columns) + len(joint)
        self._features, self._parts = features, None
        if joint:
            self._parts = _Parts(predictor, [feature for _, feature in joint.values()], background)
            self._places = np.searchsorted(self.columns, self._parts.columns)
            self._responses = _responses(predictor, self.players - len(self.columns), len(joint))

    def to_columns(self, rows: slice, sums: Array) -> Iterator[tuple[slice, Array, Any]]:
        """For some rows at a time: rows × outputs × columns, and × columns again or None.

        `sums` is as `shapley_sums` gives it.
        """
        step = len(sums) if self._parts is None else self._parts.rows_at_once
        for start in range(0, len(sums), step):
            some, first = sums[start : start + step], rows.start + start
            values, pairs = some[..., 0], None
            if some.shape[-1] > 1:
                pairs = (some[..., 1:] + some[..., 1:].swapaxes(2, 3)) / 2
            if self._parts is not None:
                parts = self._parts.of(self._features, np.arange(first, first + len(some)))
                values, pairs = self._divide(self._parts, parts, values, pairs)
            if pairs is not None:
                each = np.arange(len(self.columns))
                pairs[..., each, each] += values - pairs.sum(axis=3)
            yield slice(first, first + len(some)), values, pairs

    def _divide(self, joint: _Parts, parts: Array, values: Array, pairs: Any) -> tuple[Array, Any]:
        """`parts` is rows × joint players × their columns. The diagonal of `pairs` is not set."""
        n, places = len(self.columns), self._places
        totals, squares = parts.sum(axis=2), parts * parts
        # Shapley's average runs over coalitions, in which a linear feature has this mean and, like
        # an even spread over ± `reach`, this variance. The response is read at its ends.
        middles = joint.origins + totals / 2
        reach = np.sqrt(totals**2 / 4 + squares.sum(axis=2) / 2 + 1.5 * joint.variances.sum(axis=1))
        low, middle, high = (
            self._responses[np.arange(len(joint.origins)), _cells(at)].swapaxes(1, 2)
            for at in (middles - reach, middles, middles + reach)
        )
        slopes = (high - low) / (2 * reach[:, None])
        rest, fractions = values[..., n:] - slopes * totals[:, None], squares + joint.variances
        fractions /= fractions.sum(axis=2, keepdims=True)
        credited = values[..., :n].copy()
        credited[..., places] += slopes @ parts + rest @ fractions
        if pairs is None:
            return credited, None

        # A player without terms is spread over its columns' pairs. A linear one adds its curvature.
        termless = np.flatnonzero(joint.has_no_terms) + n
        pairs[..., termless, termless] += values[..., termless] - pairs[..., termless, :].sum(
            axis=3
        )
        pairs[..., :, places] += pairs[..., :, n:] @ fractions[:, None]
        pairs[..., places, :n] += fractions.swapaxes(1, 2)[:, None] @ pairs[..., n:, :n]
        scaled = (parts / reach[..., None])[:, None]
        bends = scaled * ((high - 2 * middle + low) / 2)[..., None]
        pairs[..., places[:, None], places] += scaled.swapaxes(2, 3) @ bends
        pairs = pairs[..., :n, :n]
        return credited, (pairs + pairs.swapaxes(2, 3)) / 2


class _Parts:
    """Each column's part in each joint player. In one without terms, all parts are 0."""

    def __init__(
        self, predictor: Predictor, joint: list[LearnedFeature], background: Features | None
    ) -> None:
        schema = predictor.model.schema
        inputs = np.concatenate([feature.inputs for feature in joint])
        players = np.repeat(np.arange(len(joint)), [len(feature.inputs) for feature in joint])
        self.has_no_terms = np.array([not len(feature.terms) for feature in joint])
        self.columns, self._to_parts = _to_parts(schema, inputs, players)
        self._shape = len(joint), len(self.columns)
        sizes = np.concatenate([feature.sizes for feature in joint])
        self.variances = (self._to_parts.power(2) @ sizes).reshape(self._shape)
        self.rows_at_once = max(_PARTS_AT_ONCE // max(self.variances.size, len(inputs)), 1)

        self._to_parts = self._to_parts[:, ~self.has_no_terms[players]]
        self._terms = np.concatenate([feature.terms for feature in joint])
        places, wanted = np.zeros(schema.n_features, np.int64), features_to_explain(predictor)
        places[wanted] = np.arange(len(wanted))
        self._read, self._places = np.unique(places[self._terms["feature"]], return_inverse=True)
        self._means: Any = np.zeros(self._shape)
        if background is not None:
            self._centre_on(background)
        self.origins = self._means.sum(axis=1)

    def _centre_on(self, background: Features) -> None:
        n_rows = background.n_rows
        blocks = np.array_split(np.arange(n_rows), -(-n_rows // self.rows_at_once))
        self._means = sum(self.of(background, rows).sum(axis=0) for rows in blocks) / n_rows
        variances = sum((self.of(background, rows) ** 2).sum(axis=0) for rows in blocks) / n_rows
        variances += _TINY * (self.variances > 0)
        self.variances[~self.has_no_terms] = variances[~self.has_no_terms]

    def of(self, features: Features, rows: Array) -> Array:
        """Rows × joint players × columns."""
        keys, terms = read_rows(features.select(self._read), rows), self._terms[:, None]
        values = floats_or_nan(keys)[self._places]
        values = (values.clip(terms["low"], terms["high"]) - terms["centre"]) * terms["weight"]
        values[np.isnan(values)] = 0
        parts = np.ascontiguousarray((self._to_parts @ values).T)
        return np.asarray(parts.reshape(len(rows), *self._shape) - self._means)


def _to_parts(schema: Schema, inputs: Array, players: Array) -> tuple[Array, Any]:
    """The columns behind the inputs, and a matrix of (players × those columns) × inputs."""
    features, which = np.unique(inputs, return_inverse=True)
    sources = [schema.source_columns(feature) for feature in features.tolist()]
    columns, places = np.unique(np.concatenate(sources), return_inverse=True)
    counts = np.array([len(source) for source in sources])
    halves = sparse.csr_array(
        (np.repeat(1 / counts, counts), places, np.append(0, counts.cumsum()))
    )
    entries = halves[which].tocoo()
    shape = (players[-1] + 1) * len(columns), len(inputs)
    return columns, sparse.csr_array(
        (entries.data, (players[entries.row] * len(columns) + entries.col, entries.row)), shape
    )


def _cells(values: Array) -> Array:
    """A grid for a linear feature, whose terms have about unit size. It is finest near 0."""
    cells = np.floor(np.arcsinh(values * _FINENESS) * _FINENESS)
    return np.asarray(
        cells.clip(-_CELLS_PER_SIDE, _CELLS_PER_SIDE - 1).astype(np.int64) + _CELLS_PER_SIDE
    )


def _responses(predictor: Predictor, joint: Array, n_joint: int) -> Array:
    """Joint players × cells × outputs: how the prediction rises along each, on average.

    `joint` has each used feature's joint player, or a negative number.
    """
    model, trees = predictor.model, predictor.trees
    by_feature = np.full(model.schema.n_features + 1, -1)
    by_feature[predictor.used_features - LEAF] = joint
    players = by_feature[model.nodes["feature"] - LEAF]
    splits, slots = np.flatnonzero(players >= 0), np.full(len(model.nodes), -1)
    steps = np.zeros((n_joint, 2 * _CELLS_PER_SIDE, model.n_outputs))
    thresholds = np.nan_to_num(floats_of_keys(model.nodes["threshold"][splits])).clip(-1e40, 1e40)
    features = model.nodes["feature"][splits]
    for at in np.unique(features).tolist():
        feature = model.schema.learned[at - model.schema.first_learned]
        thresholds[features == at] = feature.as_sum_of_terms(thresholds[features == at])
    cells = _cells(thresholds.clip(-1e9, 1e9))
    slots[splits] = (players[splits] * steps.shape[1] + cells) * model.n_outputs
    add_steps(trees, slots, np.empty(np.diff(model.roots).max() * model.width), steps)
    return np.asarray((steps.cumsum(axis=1) - steps / 2) / model.divisor)
