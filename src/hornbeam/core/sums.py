"""Sums over all workers that are the same however the terms are ordered or divided.

A float is added without rounding to a long fixed-point number. Each *digit* has 32 bits, and is
held in 64 so that it can take the carries of 2³¹ terms. Only the result is rounded.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hornbeam.core import workers
from hornbeam.jit import Array, Float64s, Int64s, inline, kernel
from hornbeam.jit.simd import reinterpret

N_DIGITS = 68
"""The last counts terms that are not finite."""
_DIGIT = 2**32 - 1
_ONE_GROUP = np.empty(0, np.int64)


@inline
def add_exactly(digits: Int64s, value: float) -> None:
    bits = reinterpret(value, np.int64)
    exponent, sign = (bits >> 52) & 2047, (bits >> 63) | 1
    mantissa = (bits & (2**52 - 1)) | (min(exponent, 1) << 52)
    place = max(exponent, 1) - 1
    first, shift = place >> 5, place & 31
    upper = mantissa >> (32 - shift)
    digits[first] += sign * ((mantissa << shift) & _DIGIT)
    digits[first + 1] += sign * (upper & _DIGIT)
    digits[first + 2] += sign * (upper >> 32)
    if exponent == 2047:
        digits[N_DIGITS - 1] += 1


@kernel
def rounded_sum(digits: Int64s) -> float:
    """Infinity, if any term was not finite."""
    total, carry = 0.0, 0
    for place in range(N_DIGITS - 1):
        digit = digits[place] + carry
        carry = (digit + 2**31) >> 32
        digit -= carry << 32
        if digit:
            # In two steps, because a digit's unit need not be a normal float.
            half = reinterpret((16 * place - 537 + 1023) << 52, np.float64)
            total += digit * half * half
    return np.inf if digits[N_DIGITS - 1] else total


@kernel
def _add_each(values: Float64s, groups: Int64s, digits: Int64s) -> None:
    for row in range(len(values)):
        add_exactly(digits[groups[row] * N_DIGITS if len(groups) else 0 :], values[row])


@kernel
def _round_each(digits: Int64s, totals: Float64s) -> None:
    for group in range(len(totals)):
        totals[group] = rounded_sum(digits[group * N_DIGITS :])


def by_group(terms: Sequence[Array], groups: Array, n_groups: int) -> Array:
    """For each array of terms, each group's sum."""
    groups = np.ascontiguousarray(groups, np.int64)
    digits = np.zeros((len(terms), n_groups * N_DIGITS), np.int64)
    for values, term_digits in zip(terms, digits, strict=True):
        _add_each(np.ascontiguousarray(values, np.float64), groups, term_digits)
    totals = np.empty((len(terms), n_groups))
    _round_each(workers.total(digits), totals)
    return totals


def total(values: Array) -> float:
    return float(by_group([values], _ONE_GROUP, 1)[0, 0])


def mean(values: Array, weights: Array | None = None) -> float:
    if weights is None:
        return total(values) / workers.count(values)
    return total(values * weights) / total(weights)


def weight_by_group(groups: Array, weights: Array | None, n_groups: int) -> Array:
    if weights is None:
        return workers.total(np.bincount(groups, minlength=n_groups))
    return np.asarray(by_group([weights], groups, n_groups)[0])
