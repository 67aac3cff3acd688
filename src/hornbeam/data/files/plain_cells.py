"""Read a decimal number or an ISO date from bytes.

A reader with a `target` writes 64 bits to it, and returns where it stopped, or `UNREAD`.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from hornbeam.data.files.boundaries import SPACE, lowest_bit
from hornbeam.jit import Array, Bytes, Float64s, Int64s, inline, kernel, span_at
from hornbeam.jit.simd import reinterpret, where
from hornbeam.jit.system import address_of

UNREAD = -1
ZERO, MINUS, _PLUS, _COLON, _POINT, _E, _T, _Z = b"0-+:.eTZ"
EACH_BYTE, _TOP_BITS = 0x0101010101010101, 0x8080808080808080 - 2**64
_LOWER_CASE = 32
_MOST_EXPONENT, _FULL = 250, 9 * 10**17
_EXACT_DIGITS, _EXACT_POWERS = 2**53, 22
_SPLITTER, _PRODUCT_ERROR = 2.0**27 + 1, 2.0**-90
_SECOND = 10**6


@cache
def powers_of_ten() -> Array:
    """Each as the nearest float and then the rest."""
    parts: list[float] = []
    for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1):
        over, under = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        near_over, near_under = (over / under).as_integer_ratio()
        parts += over / under, (over * near_under - near_over * under) / (under * near_under)
    return np.array(parts)


@inline
def is_digit(byte: int) -> bool:
    return (byte >= ZERO) & (byte <= ZERO + 9)


@inline
def word_at(text: Bytes, at: int) -> int:
    """Eight bytes, the first of them lowest."""
    return span_at(address_of(text[at : at + 8]), np.int64, 1)[0]


@inline
def first_marked(marks: int) -> int:
    """The first byte of a word whose top bit is set; 8 if there is none."""
    return lowest_bit(marks) >> 3


@inline
def non_digits(word: Any) -> Any:
    """The top bit of each such byte, in a word that has had its zeros taken off."""
    return ((word + (128 - 10) * EACH_BYTE) | word) & _TOP_BITS


@inline
def eight_digits(word: Any) -> Any:
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
    return (word * 10_000 + (word >> 32)) & 0xFFFFFFFF


@inline
def _append_digits(
    text: Bytes, at: int, digits: int, n_cut: int, powers: Float64s
) -> tuple[int, int, int]:
    """Up to eight at once, since a branch on each digit would often be mispredicted."""
    while digits < _FULL // 10**7:
        word = word_at(text, at) ^ (ZERO * EACH_BYTE)
        count = first_marked(non_digits(word))
        word = eight_digits(word << (32 - 4 * count) << (32 - 4 * count))
        digits, at = digits * int(powers[2 * (count + _MOST_EXPONENT)]) + word, at + count
        if count < 8:
            return at, digits, n_cut
    while is_digit(text[at]):
        n_cut += digits >= _FULL
        digits, at = where(digits < _FULL, digits * 10 + (text[at] - ZERO), digits), at + 1
    return at, digits, n_cut


@inline
def _upper_half(value: Any) -> Any:
    scaled = value * _SPLITTER
    return scaled - (scaled - value)


@inline
def product_error(first: Any, second: Any) -> Any:
    """Exactly what their product loses by being rounded, by Dekker's method."""
    first_high, second_high = _upper_half(first), _upper_half(second)
    first_low, second_low = first - first_high, second - second_high
    error = first_high * second_high - first * second + first_high * second_low
    return error + first_low * second_high + first_low * second_low


@kernel
def _nearest_float(digits: int, exponent: int, is_cut: bool, powers: Float64s) -> float:
    """The product, in twice a float's precision. NaN if that leaves the rounding in doubt."""
    if exponent < -_MOST_EXPONENT or exponent > _MOST_EXPONENT:
        return np.nan
    at = 2 * (exponent + _MOST_EXPONENT)
    first, second = float(digits), powers[at]
    product, rest = first * second, product_error(first, second)
    rest += first * powers[at + 1] + float(digits - int(first)) * second
    doubt = product * _PRODUCT_ERROR
    low, high = product + (rest - doubt), product + (rest + doubt + is_cut * second)
    return where(low == high, low, np.nan)


@inline
def read_decimal(text: Bytes, at: int, mark: int, powers: Float64s, target: Int64s) -> int:
    is_negative = text[at] == MINUS
    start = at = at + (is_negative | (text[at] == _PLUS))
    stop, digits, n_cut = _append_digits(text, at, 0, 0, powers)
    n_whole, n_fractional = stop - at, 0
    at = stop
    if text[at] == mark:
        stop, digits, n_cut = _append_digits(text, at + 1, digits, n_cut, powers)
        n_fractional, at = stop - at - 1, stop
    if n_whole + n_fractional == 0:
        return UNREAD
    exponent = n_cut - n_fractional
    if text[at] | _LOWER_CASE == _E:
        sign = where(text[at + 1] == MINUS, -1, 1)
        first = at = at + 1 + ((sign < 0) | (text[at + 1] == _PLUS))
        written = 0
        while is_digit(text[at]) and at < first + 4:
            written, at = written * 10 + (text[at] - ZERO), at + 1
        if at == first:
            return UNREAD
        exponent += sign * written
    if digits < _EXACT_DIGITS and -_EXACT_POWERS <= exponent <= 0:
        value = digits / powers[2 * (_MOST_EXPONENT - exponent)]
    else:
        value = _nearest_float(digits, exponent, n_cut > 0, powers)
        # A float might not hold a whole number that is so large.
        is_inexact = (digits >= _EXACT_DIGITS) & (at - start == n_whole)
        at = where((value == value) & (not is_inexact), at, UNREAD)
    target[0] = reinterpret(value, np.int64) | (is_negative << 63)
    return at


@inline
def _two_digits(text: Bytes, at: int, most: int) -> int:
    """Far below zero if they are not, so that any sum with it is negative too."""
    number = (text[at] - ZERO) * 10 + (text[at + 1] - ZERO)
    return where(is_digit(text[at]) & is_digit(text[at + 1]) & (number <= most), number, -_SECOND)


@inline
def _days_before(year: int, month: int) -> int:
    """From 1970. Years are counted from March, which puts a leap day at their end."""
    months = year * 12 + month - 3
    year = months // 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * (months - 12 * year) + 2) // 5 - 719_468


@kernel
def read_instant(text: Bytes, at: int, is_zoned: bool, target: Int64s) -> int:
    """Microseconds in UTC, for one of `ISO_DATES`."""
    year = _two_digits(text, at, 99) * 100 + _two_digits(text, at + 2, 99)
    month, day = _two_digits(text, at + 5, 12), _two_digits(text, at + 8, 31)
    days = _days_before(year, month) + day - 1
    is_date = (text[at + 4] == MINUS) & (text[at + 7] == MINUS) & (min(year, month, day) > 0)
    is_date &= days < _days_before(year, month + 1)
    at += 10
    clock = fraction = offset = 0
    has_seconds = has_zone = False
    if ((text[at] == _T) | (text[at] == SPACE)) & (text[at + 3] == _COLON):
        clock = _two_digits(text, at + 1, 23) * 3600 + _two_digits(text, at + 4, 59) * 60
        at += 6
        has_seconds = text[at] == _COLON
    if has_seconds:
        clock += _two_digits(text, at + 1, 59)
        at += 3
        place = _SECOND
        at += (text[at] == _POINT) & is_digit(text[at + 1])
        while place > 1 and is_digit(text[at]) and (place < _SECOND or text[at - 1] == _POINT):
            place //= 10
            fraction, at = fraction + (text[at] - ZERO) * place, at + 1
        sign = text[at]
        has_zone = (sign == _Z) | (sign == _PLUS) | (sign == MINUS)
        at += has_zone
        if has_zone and sign != _Z:
            has_minutes = text[at + 2] == _COLON
            offset = _two_digits(text, at, 15) * 60 + _two_digits(text, at + 3, 59) * has_minutes
            is_date &= offset >= 0
            offset, at = where(sign == _PLUS, offset, -offset), at + 2 + 3 * has_minutes
    target[0] = (days * 86_400 + clock - offset * 60) * _SECOND + fraction
    return where(is_date & (clock >= 0) & (has_zone == is_zoned), at, UNREAD)
