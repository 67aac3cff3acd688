"""Tell a date's true cycles from its trend.

Under a trend, the day of the year predicts the target as well as the date does. A tree that splits
on it sends next January back to last January's level. So each cycle is tried as a forecast: the
target's mean one cycle earlier, against its latest mean.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hornbeam.core.features import Features
from hornbeam.core.schema import Schema
from hornbeam.data.dated_samples import DatedSample, dated_samples
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.times import listed
from hornbeam.jit import Array

_STRAY_DATES = 0.01
_LEAST_HARM, _STANDARD_ERRORS = 1.3, 2.5
_MIN_CHANGES, _CLEAR_CORRELATION = 12, 0.8
_UNEVEN_STEPS = 0.25
_NOTABLE_DRIFT = 0.05
"""The squared change over a year, as a fraction of that over the seasons."""


def _parts_of_months(instants: Array, count: int) -> Array:
    numbers, places = listed(instants.astype("M8[D]").view(np.int64))
    months = numbers.view("M8[D]").astype("M8[M]")
    days = (numbers.view("M8[D]") - months).view(np.int64)
    return np.asarray((months.view(np.int64) * count + days * count // 31)[places])


class Cycle(NamedTuple):
    parts: tuple[str, ...]
    length: int
    """In steps."""
    steps_of: Callable[[Array], Array]
    n_recent: int
    """How many of the latest cycles are judged, since an old shift cannot mislead a forecast."""
    n_doubted: int = 0
    """If the table spans fewer cycles, the parts are used only where the target follows them."""


YEAR = Cycle(("month", "day of year"), 24, lambda instants: _parts_of_months(instants, 2), 1, 20)
_CYCLES = (
    YEAR,
    Cycle(("day of month",), 10, lambda instants: _parts_of_months(instants, 10), 12, 240),
    Cycle(("weekday",), 7, lambda instants: instants.astype("M8[D]").view(np.int64), 52),
    Cycle(("time of day",), 24, lambda instants: instants.astype("M8[h]").view(np.int64), 365),
)


@dataclass(frozen=True)
class Series:
    """The target's mean in each step of time that has rows."""

    cycle: Cycle
    steps: Array
    means: Array
    """Outputs × steps."""
    span: tuple[int, int]
    """The first and last step, but for stray dates such as 1900-01-01."""

    @classmethod
    def of(cls, sample: DatedSample, cycle: Cycle) -> Series:
        each = cycle.steps_of(sample.instants)
        starts = np.append(0, np.flatnonzero(np.diff(each)) + 1)
        totals = np.add.reduceat(sample.targets * sample.weights, starts, axis=1)
        means = totals / np.add.reduceat(sample.weights, starts)
        n_stray = int(_STRAY_DATES * len(each))
        return cls(cycle, each[starts], means, (int(each[n_stray]), int(each[-1 - n_stray])))

    def earlier(self, values: Array, lag: int) -> Array:
        """Each step's values `lag` steps before, or NaN."""
        places = np.maximum(np.arange(len(self.steps)) - lag, 0)
        if self.steps[-1] - self.steps[0] >= len(self.steps):  # Some steps have no rows.
            places = np.searchsorted(self.steps, self.steps - lag)
        return np.where(self.steps[places] == self.steps - lag, values[:, places], np.nan)

    def changes(self, lag: int) -> Array:
        return np.asarray(self.means - self.earlier(self.means, lag))

    @cached_property
    def _forecast_errors(self) -> tuple[Array, Array]:
        """The squared errors of the mean one cycle before, and of a recent mean."""

        since = self.span[1] - self.cycle.n_recent * self.cycle.length
        start = int(np.searchsorted(self.steps, since - self.cycle.length))
        recent = replace(self, steps=self.steps[start:], means=self.means[:, start:])

        def errors(lag: int) -> Array:
            squares = np.square(recent.changes(lag)[:, recent.steps > since]).sum(axis=0)
            return np.asarray(squares[~np.isnan(squares)])

        lags = range(1, self.cycle.length // 3 + 1)
        return errors(self.cycle.length), np.concatenate([errors(lag) for lag in lags])

    @property
    def is_short(self) -> bool:
        return self.span[1] - self.span[0] < self.cycle.length

    def _compare(self, n_errors: float = _STANDARD_ERRORS) -> int:
        """1 if going back one cycle forecasts clearly better than the latest level, -1 if worse."""
        of_cycle, of_latest = self._forecast_errors
        if not (len(of_cycle) and len(of_latest)):
            return 0
        doubt = math.exp(n_errors * math.sqrt(2 / len(of_cycle) + 2 / len(of_latest)))
        margin, first, second = max(_LEAST_HARM, doubt), of_cycle.mean(), of_latest.mean()
        return int(second > margin * first) - int(first > margin * second)

    @property
    def misleads(self) -> bool:
        """Whether the cycle's parts could take a forecast back to an earlier level."""
        if self.is_short or (verdict := self._compare()) < 0:
            return True
        # Some shops may grow as others shrink, which no mean shows. So a long cycle needs proof.
        is_doubted = self.span[1] - self.span[0] < self.cycle.n_doubted * self.cycle.length
        return is_doubted and verdict == 0 and (self._compare(0) < 0 or not self.repeats)

    @property
    def drifts(self) -> bool:
        of_cycle, of_latest = self._forecast_errors
        if not (len(of_cycle) and len(of_latest)):
            return False
        return bool(of_cycle.mean() > _NOTABLE_DRIFT * of_latest.mean())

    @cached_property
    def repeats(self) -> bool:
        """Whether it rises and falls at the same points of each cycle, whatever its trend."""
        for lag in 1, max(self.cycle.length // 4, 2):
            changes = self.changes(lag)
            if self._repeat(changes, lag) or self._repeat(_without_jumps(changes, lag), lag):
                return True
        return False

    def _repeat(self, changes: Array, lag: int) -> bool:
        all_three = np.stack(
            [changes, self.earlier(changes, self.cycle.length), self.earlier(changes, lag)]
        )
        now, last_cycle, just_before = all_three[..., ~np.isnan(all_three).any(axis=(0, 1))]
        if (count := now.shape[1]) < _MIN_CHANGES:
            return False
        # Steps differ a little in length, which a steep trend turns into a pattern.
        if now.var(axis=1).sum() <= np.square(_UNEVEN_STEPS * now.mean(axis=1)).sum() / lag:
            return False
        needed = min(_CLEAR_CORRELATION, _STANDARD_ERRORS * math.sqrt(max(lag / 2, 1) / count))
        unexplained = (now - last_cycle).var(axis=1).sum()
        if_unrelated = now.var(axis=1).sum() + last_cycle.var(axis=1).sum()
        # A curved trend's changes are alike too, but more so those just before.
        if_curved = (now - just_before).var(axis=1).sum()
        return bool(unexplained < (1 - needed) * if_unrelated and unexplained < if_curved)


def _without_jumps(changes: Array, lag: int) -> Array:
    """A change of level shows in `lag` + 1 changes, and hides what the others have in common."""
    known = np.flatnonzero(~np.isnan(changes[0]))
    if len(known) <= 4 * (lag + 1):
        return changes
    sizes = np.abs(changes[:, known] - np.median(changes[:, known], axis=1, keepdims=True)).sum(0)
    kept = changes.copy()
    kept[:, known[np.argsort(sizes, kind="stable")[-lag - 1 :]]] = np.nan
    return kept


class Cycles(NamedTuple):
    misleading: Array
    """The calendar features that would stand in for a trend."""
    trending: int | None = None
    """A column with both a trend and a yearly cycle, whose trend must be fitted first."""


def judge_cycles(
    features: Features,
    schema: Schema,
    rows: Array,
    y: Array,
    weights: Array | None,
    can_fit_trend: bool,
) -> Cycles:
    """`y` is outputs × `rows`."""
    numbers = {part: number for number, part in enumerate(schema.derived, schema.n_columns)}
    columns = sorted({at for at, _ in numbers if isinstance(schema.kinds[at], Instants)})
    samples = dated_samples(features, schema, columns, rows, y, weights) if columns else []
    misleading: list[tuple[int, str]] = []
    trending = None
    for column, sample in zip(columns, samples, strict=True):
        for cycle in _CYCLES if len(sample.weights) else ():
            series, may_trend = Series.of(sample, cycle), can_fit_trend and trending is None
            if not series.is_short and cycle is YEAR and (series.drifts or series.misleads):
                series = Series.of(sample.adjusted(cycle.steps_of(sample.instants)), cycle)
                trending = column if may_trend and series.drifts and series.repeats else trending
            if not series.misleads:
                continue
            # A short cycle carries too little of the trend to be worth losing.
            if not (trending == column if cycle is YEAR else series.repeats):
                misleading += [(column, part) for part in cycle.parts]
    found = [numbers[part] for part in misleading if part in numbers]
    return Cycles(np.array(found, np.int64), trending)
