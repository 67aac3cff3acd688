"""Numbers that are written with a currency, a percent sign, a unit or a multiplier.

A *multiplier*, as in 1.5M, is part of the value. A *unit* is whatever else stands beside the
number. Units are never converted: a column has one, and a cell with another is refused.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from hornbeam.core.schema import Schema
from hornbeam.data.files.spellings import CURRENCY_SIGN, NEITHER, Readings, parse_number

PERCENT = "%"
_EXPONENTS = {"k": 3, "K": 3, "M": 6, "mn": 6, "B": 9, "bn": 9, "Bn": 9, "tn": 12}
_EXPONENTS |= {"thousand": 3, "million": 6, "Mio": 6, "Mio.": 6, "billion": 9, "trillion": 12}
_EXPONENTS_OF_MONEY = _EXPONENTS | {"m": 6, "mm": 6, "MM": 6, "b": 9, "T": 12}
_ALSO_UNITS = ("K", "M", "B")
"""After a space, and with no currency, these may be kelvins, moles a litre and bytes."""

_ISO_CODES = """
AED AFN ARS AUD AZN BDT BGN BHD BRL BYN CHF CLP CNY CZK DKK DZD EGP ETB EUR GBP GHS HKD HRK HUF IDR
ILS INR IQD IRR ISK JMD JOD JPY KES KHR KRW KWD KZT LKR MMK MXN MYR NGN NOK NPR NZD OMR PKR PLN PYG
QAR RMB RSD RUB SEK SGD THB TND TWD TZS UAH UGX USD UYU UZS VND XAF XOF ZAR ZMW
"""
_ABBREVIATIONS = """
AMD AOA BAM BOB BWP CAD COP CRC DOP GEL GTQ HNL LBP MAD MDL MKD MNT MUR MZN NAD PEN PHP RON RWF SAR
TRY TTD VES R RM Rp Rs RS kr Kr Dkr Nkr Skr Fr SFr Ft Kč zł lei TL Tk Ksh KSh Php Bs S/ Dh Dhs
"""
_CURRENCIES = frozenset(_ISO_CODES.split())
_LOOK_LIKE_CODES = frozenset(_ABBREVIATIONS.split())
"""Currencies whose letters also begin names, as in the room RM101 or the course CAD 101."""
_SAME = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS"}
_SAME |= {"US$": "USD", "A$": "AUD", "AU$": "AUD", "C$": "CAD", "CA$": "CAD", "NZ$": "NZD"}
_SAME |= {"HK$": "HKD", "S$": "SGD", "R$": "BRL", "RM": "MYR", "Rp": "IDR", "RMB": "CNY"}
_SAME |= {"zł": "PLN", "Kč": "CZK", "Kr": "kr", "Kg": "kg", "KG": "kg", "kgs": "kg", "lbs": "lb"}

_SIGN = re.compile(CURRENCY_SIGN)
_PREFIX = re.compile(r"([-+−]?)([^\W\d_]{1,3}|S/)(\.? ?)(?=[-+(]?\d)")
_SUFFIX = re.compile(r"(.*\d)( ?)(?![eE][-+−]?\d)((?:[^\W\d]|°)[^\d\s]{0,9}[23]?)(?: (\w+))?")
_CENTS_OR_THOUSANDS = re.compile(r"[.,'\u2019]\d\d|\d \d{3}")


class Quantity(NamedTuple):
    """A cell's number, and what is written beside it."""

    values: Readings
    unit: str = ""
    is_multiplied: bool = False
    is_certain: bool = False
    """Whether no name or code would be written so."""
    is_spaced: bool = False
    is_prefixed: bool = False
    """Whether it starts with letters that might be a code's."""


NO_QUANTITY = Quantity(NEITHER)


def read_quantity(cell: str, multiplies: bool = True) -> Quantity:
    """Parse a trimmed cell. If `multiplies` is false, a multiplier is taken for a unit."""
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    number, before = _without_currency(cell)
    match = None if number.endswith(PERCENT) else _SUFFIX.fullmatch(number)
    values = parse_number(number if match is None else match[1])
    if values == NEITHER:
        return NO_QUANTITY
    if number.endswith(PERCENT):
        return Quantity(values, PERCENT, is_certain=True)
    if match is None:
        return before._replace(values=values)
    meaning = _meaning(before.unit, match[2], match[3], match[4] or "", multiplies)
    if meaning is None:
        return NO_QUANTITY
    unit, exponent, is_certain = meaning
    is_measured = not before.is_prefixed and (is_fraction(values[0]) or is_fraction(values[1]))
    if exponent:
        values = _scaled(values[0], exponent), _scaled(values[1], exponent)
    is_certain = is_certain or is_measured or before.is_certain
    return Quantity(values, unit, exponent > 0, is_certain, bool(match[2]), before.is_prefixed)


@lru_cache(2**10)
def _meaning(
    currency: str, space: str, suffix: str, last_word: str, multiplies: bool
) -> tuple[str, int, bool] | None:
    """The unit, the multiplier's power of ten, and whether a sure currency follows the number."""
    if last_word and (currency or not is_currency(last_word)):
        return None
    currency, has_code = currency or _named(last_word), _is_surely_currency(last_word or suffix)
    exponent = (_EXPONENTS_OF_MONEY if currency else _EXPONENTS).get(suffix)
    if exponent and multiplies and (currency or not space or suffix not in _ALSO_UNITS):
        return currency, exponent, has_code
    return f"{currency} {_named(suffix)}".strip(), 0, has_code


def _without_currency(cell: str) -> tuple[str, Quantity]:
    """The rest of the cell, and what its sign or its first letters tell."""
    if ("$" in cell or not cell.isascii()) and (sign := _SIGN.search(cell)):
        rest = cell[: sign.start()] + cell[sign.end() :]
        return rest, Quantity(NEITHER, _named(sign[0].strip()), is_certain=True)
    match = None if cell[:1].isdigit() else _PREFIX.match(cell)
    if match is None or not is_currency(match[2]):
        return cell, NO_QUANTITY
    minus, letters, space = match.groups()
    number = cell[match.end() :]
    is_certain = _is_surely_currency(letters)
    is_certain |= _CENTS_OR_THOUSANDS.search(number) is not None
    return minus + number, Quantity(NEITHER, _named(letters), False, is_certain, bool(space), True)


def _named(unit: str) -> str:
    unit = unit.removesuffix(".")
    return unit.upper() if unit.upper() in _CURRENCIES else _SAME.get(unit, unit)


def _scaled(value: Any, exponent: int) -> Any:
    """In decimal, since 1.1 * 1000 is not 1100."""
    return None if value is None else float(Decimal(repr(value)).scaleb(exponent))


def is_fraction(value: Any) -> bool:
    return type(value) is float and value % 1 > 0


def is_currency(unit: str) -> bool:
    unit = unit.removesuffix(".")
    return unit.upper() in _CURRENCIES or unit in _LOOK_LIKE_CODES or bool(_SIGN.fullmatch(unit))


def _is_surely_currency(letters: str) -> bool:
    """Codes are written in capitals, so Rp5000 is none."""
    return letters in _CURRENCIES or (letters in _LOOK_LIKE_CODES and not letters.isupper())


class Expected(NamedTuple):
    """What a column's numbers must be like."""

    unit: str | None
    """Empty if it is known to have none, and None if nothing is known."""
    size: float = math.nan
    """For a model's column, the largest magnitude at which the model splits it."""
    multiplies: bool = True

    @classmethod
    def of(cls, schema: Schema, column: int) -> Expected:
        return cls(schema.unit_by_column.get(column), multiplies=schema.expands_multipliers)

    def accepts(self, quantity: Quantity, value: float) -> bool:
        if quantity.unit == self.unit:
            return True
        # A plain number beside percentages must be a fraction, and 12 is not 1200%.
        if self.unit == PERCENT:
            return not quantity.unit and abs(value) <= min(1, 10 * self.size or 1)
        if quantity.unit == PERCENT:
            return self.unit is None and not self.size > 1
        if not quantity.unit:
            return not (quantity.is_multiplied and self.unit) or is_currency(self.unit or "")
        if self.unit is None:
            return not (self.multiplies and self.size >= 0 and quantity.unit in _ALSO_UNITS)
        return not self.unit and is_currency(quantity.unit)


UNKNOWN = Expected(None)


def require_unit(subject: str, unit: str | None, expected: str | None, when: str) -> None:
    """For a column that has been read already. One with no unit is taken as it is."""
    if unit and expected and unit != expected:
        raise ValueError(
            f"{subject} held {describe(expected)} {when}, but was read as {describe(unit)}. "
            "Convert it in its file."
        )


def describe(unit: str | None) -> str:
    if unit == PERCENT:
        return "percentages"
    return f"numbers in {unit!r}" if unit else "numbers with no unit"
