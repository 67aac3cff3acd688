"""Which differences between two texts do not make them different values."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

TRUTHS = {"true": True, "false": False}
BOOLEAN_DIGITS = {"false": "0", "true": "1"}
_DECIMAL = re.compile(r"(-?)0*(\d+?)(?:[.,](\d*?)0*)?")
_LONGEST_DECIMAL = 40
_OTHER_SPACES = "\u00a0\u202f\u2009"
_UNUSUAL_LINE = re.compile(r"\n(?:(?<=\s\n)|[\s0-]|\d++[.,]|(?i:true|false)\n)")


def tidy(cell: str) -> str:
    """Without the differences that nobody sees: padding, kinds of space, split accents."""
    cell = cell.strip()
    if cell.isascii():
        return cell
    for space in _OTHER_SPACES:
        cell = cell.replace(space, " ")
    return unicodedata.normalize("NFC", cell)


def canonical(cell: str) -> str:
    """Tidy, and as a spreadsheet may leave it: 007 and 7.0 are 7, and TRUE is true."""
    cell = tidy(cell)
    if len(cell) <= _LONGEST_DECIMAL and (match := _DECIMAL.fullmatch(cell)):
        sign, whole, fraction = match.groups()
        return f"{sign}{whole}.{fraction}" if fraction else sign + whole
    return cell.lower() if cell.lower() in TRUTHS else cell


def are_canonical(texts: Iterable[str]) -> bool:
    """A quick look at many texts at once. False may only mean that each needs a closer look."""
    lines = "\n".join(["", *texts, ""])
    if _UNUSUAL_LINE.search(lines) or any(map(lines.__contains__, _OTHER_SPACES)):
        return False
    return unicodedata.is_normalized("NFC", lines)


def boolean_aliases(texts: Sequence[str]) -> dict[str, int]:
    """If the texts are booleans, their positions by the other way to write them: 1 for true."""
    for others in (BOOLEAN_DIGITS, {digit: word for word, digit in BOOLEAN_DIGITS.items()}):
        if len(texts) <= len(others) and set(texts) <= others.keys():
            return {others[text]: position for position, text in enumerate(texts)}
    return {}


def aliases_of(texts: Sequence[str], simplify: Callable[[str], str]) -> dict[str, int]:
    """The position of each text that `simplify` changes, by its new form, unless two share it."""
    found: dict[str, int] = {}
    for position, (text, alias) in enumerate(zip(texts, map(simplify, texts), strict=True)):
        if alias != text:
            found[alias] = -1 if alias in found else position
    return {alias: position for alias, position in found.items() if position >= 0}
