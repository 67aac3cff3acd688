"""The losses that the CPU and GPU share. Each gives a row's float32 value, gradient and Hessian.

A regression loss takes the *error*, the raw prediction less the target, in the target's unit,
so that no scale is special. A two-class loss takes the *margin*, the raw prediction signed so that
more is better, and its gradient is with respect to that. A loss under a log link takes the raw
prediction and the target, and its value leaves out the terms of the target alone.

Each kind has a function that brings it to one form, `(raw, y, unit, log_unit, parameter)`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hornbeam.core.elementary import exp, log1p_of_fraction
from hornbeam.jit import inline
from hornbeam.jit.simd import convert, magnitude, maximum, where

LONGEST_LOG_STEP = 2.0


def of_errors(rule: Any) -> Any:
    @inline
    def at_error(raw: Any, y: Any, unit: float, log_unit: float, parameter: float) -> Any:
        return rule(convert((raw - y) / unit, np.float32), parameter)

    return at_error


def of_logarithms(rule: Any) -> Any:
    @inline
    def at_logarithm(raw: Any, y: Any, unit: float, log_unit: float, parameter: float) -> Any:
        return rule(convert(raw - log_unit, np.float32), convert(y / unit, np.float32), parameter)

    return at_logarithm


def of_margins(rule: Any) -> Any:
    @inline
    def at_margin(raw: Any, y: Any, unit: float, log_unit: float, parameter: float) -> Any:
        sign = convert(y * 2 - 1, np.float32)
        loss, gradient, hessian = rule(convert(raw, np.float32) * sign)
        return loss, gradient * sign, hessian

    return at_margin


@inline
def squared(error: Any, parameter: float) -> Any:
    return 0.5 * error * error, error, error * 0.0 + 1.0


@inline
def logistic(margin: Any) -> Any:
    odds = exp(0.0 - magnitude(margin))
    likelier = 1.0 / (odds + 1.0)
    rarer = odds * likelier
    value = maximum(0.0 - margin, 0.0) + log1p_of_fraction(odds)
    return value, 0.0 - where(margin > 0.0, rarer, likelier), rarer * likelier


@inline
def exponential(margin: Any) -> Any:
    value = exp(0.0 - margin)
    return value, 0.0 - value, value


@inline
def softmax(probability: Any, is_label: Any) -> Any:
    """The gradient and the Hessian's diagonal for one class."""
    return where(is_label, probability - 1.0, probability), probability * (1.0 - probability)


@inline
def limiting_step(gradient: Any, hessian: Any) -> Any:
    """Newton's step has no bound under a log link, and one long step can ruin the fit."""
    return maximum(hessian, magnitude(gradient) * (1 / LONGEST_LOG_STEP))


@inline
def poisson(raw: Any, y: Any, power: float) -> Any:
    mean = exp(raw)
    return mean - y * raw, mean - y, limiting_step(mean - y, mean)


@inline
def gamma(raw: Any, y: Any, power: float) -> Any:
    ratio = y * exp(0.0 - raw)
    return raw + ratio, 1.0 - ratio, limiting_step(1.0 - ratio, ratio)


@inline
def tweedie(raw: Any, y: Any, power: float) -> Any:
    """For a power strictly between 1 and 2."""
    rise, fall = 2.0 - power, power - 1.0
    expected, seen = exp(raw * rise), y * exp(raw * -fall)
    hessian = limiting_step(expected - seen, expected * rise + seen * fall)
    return expected * (1.0 / rise) + seen * (1.0 / fall), expected - seen, hessian
