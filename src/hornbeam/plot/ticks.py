"""The ticks of an axis: numbers, percentages and lengths of time."""

from __future__ import annotations

from math import ceil
from typing import Any

import numpy as np
from matplotlib.ticker import (
    Formatter,
    FuncFormatter,
    MaxNLocator,
    MultipleLocator,
    PercentFormatter,
)

from hornbeam.diagnostics.wording import number
from hornbeam.plot import text
from hornbeam.plot.layout import POINTS_PER_INCH, tick_size

MINUTE, HOUR, DAY = 60, 3_600, 86_400
_ROUND_STEPS = [1, 2, 2.5, 5, 10]
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_CLOCK_STEPS = (60, 120, 300, 600, 900, 1_800, *(hours * HOUR for hours in (1, 2, 3, 6, 12)))
_MOST_STEPS, _SPACING = 5, 0.8


class _Spaced(Formatter):
    """Leaves out labels that would run together along the bottom."""

    step, largest = 0.0, 0.0

    def set_locs(self, locs: Any) -> None:
        if len(locs) > 1:
            self.step, self.largest = abs(locs[1] - locs[0]), np.abs(locs).max()

    def format_ticks(self, values: list[float]) -> list[str]:
        labels = super().format_ticks(values)
        axis: Any = self.axis
        if getattr(axis, "axis_name", None) != "x" or not self.step:
            return labels
        length = axis.axes.bbox.width * POINTS_PER_INCH / axis.figure.dpi
        apart = length * (self.step / np.ptp(axis.get_view_interval()))
        needed = (max(map(text.width, labels)) + _SPACING) * tick_size(axis)
        every = ceil(needed / max(apart, 1))
        pairs = zip(values, labels, strict=True)
        return ["" if round(value / self.step) % every else label for value, label in pairs]


class NumberFormatter(_Spaced):
    """12k and 1.5M where ticks are round, and otherwise as many digits as tell them apart."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if abs(x) <= self.step * 1e-6:
            return "0"
        for unit, suffix in _SUFFIXES:
            if 1e4 <= self.largest < 1e15 and self.largest >= unit and self.step >= unit / 20:
                return number(x / unit, self.step / unit) + suffix
        label = number(x, self.step)
        return label.replace(",", "") if self.largest < 1e4 else label


class _PercentFormatter(_Spaced, PercentFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{number(round(100 * x, 10), digits=5)}%"


class _Clock(_Spaced):
    """Hours and minutes. The hours run past 24, so that all labels have one form."""

    def __init__(self, unit: int) -> None:
        self._unit = unit

    def __call__(self, x: float, pos: int | None = None) -> str:
        minutes = round(x * self._unit / MINUTE)
        return f"{'−' * (minutes < 0)}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def as_numbers(*axes: Any, whole: bool = False) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(_MOST_STEPS, steps=_ROUND_STEPS, integer=whole))
        axis.set_major_formatter(NumberFormatter())


def as_percentages(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(_MOST_STEPS, steps=_ROUND_STEPS))
        axis.set_major_formatter(_PercentFormatter())


def as_powers_of_ten(axis: Any) -> None:
    """For an axis whose positions are logarithms."""
    axis.set_major_locator(MaxNLocator(_MOST_STEPS, integer=True))
    axis.set_major_formatter(FuncFormatter(lambda power, _: number(10.0**power)))


def as_clock(axis: Any, span: float, unit: int = 1) -> None:
    """For an axis that counts in steps of `unit` seconds, and spans `span` of them."""
    fitting = (step for step in _CLOCK_STEPS if span * unit <= _MOST_STEPS * step)
    axis.set_major_locator(MultipleLocator(next(fitting, DAY) / unit))
    axis.set_major_formatter(_Clock(unit))


def as_duration(axis: Any, seconds: Any) -> tuple[int, str]:
    """Returns the unit that the axis counts in: its length in seconds, and its name."""
    longest, span = np.abs(seconds).max(), np.ptp(seconds)
    if HOUR <= longest <= 2 * DAY and span >= 2 * MINUTE:
        as_clock(axis, span)
        return 1, "hh:mm"
    as_numbers(axis)
    units = ((2 * DAY, DAY, "days"), (HOUR, HOUR, "hours"), (3 * MINUTE, MINUTE, "minutes"))
    return next(((unit, name) for least, unit, name in units if longest >= least), (1, "seconds"))
