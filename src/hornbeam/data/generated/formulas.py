"""Propose ratios, products, sums, rotations, date differences and comparisons with a mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from hornbeam.core.features import Features, dense_features
from hornbeam.core.keys import floats_or_nan
from hornbeam.core.learned import TERM
from hornbeam.core.schema import Schema
from hornbeam.data.derivation import Derivation, with_learned
from hornbeam.data.generated.screening import Evidence, best_candidates, quantile_cells
from hornbeam.data.kinds.formula import Formula
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.kinds.lookup import Grid, Lookup
from hornbeam.data.times import DAY, PER_SECOND
from hornbeam.jit import Array

_MOST_NUMBERS, _MOST_DATES, _MOST_FOR_MEANS = 14, 6, 4
_MOST_FORMULAS = 16
_MOST_ROTATED = 8
_TURNS = (-2.5, -1.0, -0.4, 0.4, 1.0, 2.5)
"""The tangents of the angles by which two standardised numbers are rotated."""
_LIKE_SPREADS = 30.0
"""Numbers are added as they are only if their spreads are within this factor."""
_SIZES = 1e-15, 1e15
_FEWEST_IN_CATEGORY, _TAIL = 5, 0.01


class Formulas(NamedTuple):
    """They are numbered as if they were a schema's first learned features, the means first."""

    means: list[Lookup]
    formulas: list[Formula]

    def appended_to(self, schema: Schema, features: Features) -> tuple[Schema, Features]:
        places = schema.n_features + np.arange(len(self.means))
        numbers = np.append(np.arange(schema.first_learned), places)
        formulas = [one.with_inputs(numbers[one.inputs]) for one in self.formulas]
        return with_learned(*with_learned(schema, features, self.means), formulas)


class _Number(NamedTuple):
    values: Array
    low: float
    centre: float
    high: float
    spread: float

    @classmethod
    def of(cls, values: Array) -> _Number | None:
        """None if it hardly varies, or is of a size at which formulas would leave float32."""
        known = np.sort(values[np.isfinite(values)]).astype(np.float64)
        if not len(known):
            return None
        low, high = known[(tail := int(len(known) * _TAIL))], known[-1 - tail]
        if max(-low, high) > _SIZES[1] or high - low < _SIZES[0]:
            return None
        known = known.clip(low, high)
        centre = float(known.mean().clip(low, high))
        return cls(values, float(low), centre, float(high), float(known.std()))

    @property
    def has_many_values(self) -> bool:
        return bool(np.any((self.values > self.low) & (self.values < self.high)))


def propose_formulas(evidence: Evidence) -> Formulas | None:
    schema, keys = evidence.schema, evidence.keys
    numbers: dict[int, _Number] = {}
    for at in (at for at in keys if at < schema.n_columns and schema.holds_floats[at]):
        number = _Number.of(floats_or_nan(keys[at])) if len(numbers) < _MOST_NUMBERS else None
        if number is not None and number.has_many_values:
            numbers[at] = number
    dates = [at for at in keys if type(schema.kinds.get(at)) is Instants][:_MOST_DATES]
    candidates = [*_of_numbers(numbers), *_of_dates(schema, dates)]
    means: list[Lookup] = []
    for at, mean, number in _category_means(evidence, numbers):
        numbers[place := schema.first_learned + len(means)] = number
        means.append(mean)
        candidates.append(Formula("sum", (at, place), (1.0, -1.0)))
        if number.low > 0:
            candidates.append(Formula("ratio", (at, place)))
    if not candidates:
        return None
    values = _evaluate(evidence, Formulas(means, candidates))

    def are_rivals(first: int, second: int) -> bool:
        return set(candidates[first].columns) == set(candidates[second].columns)

    best = best_candidates(
        [*quantile_cells(values)], evidence.residuals, _MOST_FORMULAS, are_rivals
    )
    chosen = [_with_terms(candidates[at], values[at], numbers) for at in best]
    return _without_unread_means(schema, Formulas(means, chosen)) if chosen else None


def _of_numbers(numbers: dict[int, _Number]) -> Iterator[Formula]:
    rotated = list(numbers)[:_MOST_ROTATED]
    for pair in combinations(numbers, 2):
        first, second = map(numbers.__getitem__, pair)
        yield Formula("product", pair)
        if second.low > 0 or first.low <= 0:
            yield Formula("ratio", pair)
        if second.low <= 0:
            yield Formula("ratio", (pair[1], pair[0]))
        scale = float(np.float32(second.spread / first.spread))
        divisors = [1.0, -1.0] if 1 / _LIKE_SPREADS < scale < _LIKE_SPREADS else []
        if pair[1] in rotated:
            divisors += [scale * turn for turn in _TURNS]
        yield from (Formula("sum", pair, (1.0, divisor)) for divisor in divisors)


def _of_dates(schema: Schema, dates: list[int]) -> Iterator[Formula]:
    kinds = {at: kind for at, kind in schema.kinds.items() if isinstance(kind, Instants)}
    days = {at: float(DAY * PER_SECOND[kinds[at].unit]) for at in dates}
    for first, second in combinations(sorted(dates), 2):
        yield Formula("days", (second, first), (days[second], -days[first]))


def _category_means(
    evidence: Evidence, numbers: dict[int, _Number]
) -> Iterator[tuple[int, Lookup, _Number]]:
    """A number's column, its mean in each category of another, and those means by row."""
    schema, keys = evidence.schema, evidence.keys
    categorical = [at for at in keys if schema.category_counts[at] > 2][:_MOST_FOR_MEANS]
    for column, at in product(categorical, list(numbers)[:_MOST_FOR_MEANS]):
        number, codes = numbers[at], Grid((column,)).cells_of(schema, [keys[column]])
        is_known = np.abs(number.values) < _SIZES[1]
        cells, places = np.unique(codes, return_inverse=True)
        counts = np.bincount(places, is_known)
        means = np.bincount(places, np.where(is_known, number.values, 0)) / np.maximum(counts, 1)
        is_listed = counts >= _FEWEST_IN_CATEGORY
        by_row = _Number.of(np.where(is_listed, means, number.centre)[places])
        if by_row is not None:
            values = np.append(means[is_listed], number.centre).astype(np.float32)
            name = f"mean {schema.names[at] if schema.names else f'x{at}'}"
            yield at, Lookup(name, (column,), cells[is_listed], values), by_row


def _evaluate(evidence: Evidence, proposed: Formulas) -> Array:
    """Formulas × rows."""
    schema = replace(evidence.schema, learned=(*proposed.means, *proposed.formulas))
    inputs, wanted = (
        np.array(list(evidence.keys)),
        np.arange(schema.first_learned, schema.n_features),
    )
    given = dense_features(len(evidence.residuals), list(evidence.keys.values()), are_keys=True)
    return np.array(Derivation(schema, inputs, wanted).values(given)[len(proposed.means) :])


def _with_terms(formula: Formula, values: Array, numbers: dict[int, _Number]) -> Formula:
    """The terms have the formula's slopes at the centres of its inputs."""
    result = _Number.of(values)
    if formula.operation == "days" or result is None:
        return formula
    first, second = inputs = [numbers[at] for at in formula.columns]
    slopes = [1 / divisor for divisor in formula.divisors]
    if formula.operation == "product":
        slopes = [second.centre, first.centre]
    elif formula.operation == "ratio":
        slopes = [1 / second.centre, -first.centre / second.centre**2] if second.centre else [0, 0]
    terms = np.zeros(2, TERM)
    for term, at, number, slope in zip(terms, formula.columns, inputs, slopes, strict=True):
        term["feature"], term["weight"], term["spread"] = at, slope / result.spread, number.spread
        term["low"], term["centre"], term["high"] = number.low, number.centre, number.high
    size = ((terms["weight"] * terms["spread"]) ** 2).sum()
    if not 0.1 < size < 100:  # It is too far from linear, as a product of centred numbers is.
        return formula
    return replace(formula, terms=terms, centre=result.centre, spread=result.spread)


def _without_unread_means(schema: Schema, proposed: Formulas) -> Formulas:
    first, read = schema.first_learned, [one.columns[1] for one in proposed.formulas]
    kept = sorted({at for at in read if at >= first})
    numbers = np.arange(first + len(proposed.means))
    numbers[kept] = first + np.arange(len(kept))
    formulas = [one.with_inputs(numbers[one.inputs]) for one in proposed.formulas]
    return Formulas([proposed.means[at - first] for at in kept], formulas)
