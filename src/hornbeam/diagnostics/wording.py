"""Numbers and users' text, as they are shown in figures and sentences."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hornbeam.data.columns import category_text, is_missing

_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_UNSHOWABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")
_LONGEST = 1_000
"""Names are shown whole. Only a cell that holds a whole document is cut."""
_PLAIN_POWERS = range(-9, 16)
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def printable(text: str, most: int | None = _LONGEST) -> str:
    """At most `most` characters, with those spelled out that XML refuses or that reorder a line."""
    if most is not None and len(text) > most:
        # Names often differ only at the end.
        tail = most // 3
        text = f"{text[: most - tail - 1]}…{text[-tail:]}"
    return "".join(
        ascii(letter)[1:-1]
        if letter in _REORDERING or unicodedata.category(letter) in _UNSHOWABLE
        else letter
        for letter in text
    )


def quoted(text: str) -> str:
    return f"“{printable(text)}”"


def number(value: float, scale: float | None = None, digits: int = 3) -> str:
    """To `digits` significant digits, or more if it takes more to show a difference of `scale`."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    size = math.floor(math.log10(abs(value)))
    if scale and math.isfinite(scale):
        digits = min(max(digits, size - math.floor(math.log10(abs(scale))) + 2), 17)
    if size in _PLAIN_POWERS:
        text = f"{abs(value):,.{max(digits - size - 1, 0)}f}"
        text = text.rstrip("0").rstrip(".") if "." in text else text
    else:
        factor, power = f"{abs(value):.{digits - 1}e}".split("e")
        factor = factor.rstrip("0").rstrip(".")
        text = f"{factor} × 10{str(int(power)).translate(_RAISED)}"
    return f"−{text}" if value < 0 else text


def alike(values: Any, digits: int = 3) -> Callable[[float], str]:
    """A writer of numbers with fixed decimals, which give the largest value `digits` digits."""
    sizes = np.abs(np.asarray(values, np.float64))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if not largest or math.floor(math.log10(largest)) not in _PLAIN_POWERS:
        return partial(number, digits=digits)
    decimals = max(digits - math.floor(math.log10(largest)) - 1, 0)

    def write(value: float) -> str:
        if not math.isfinite(value) or abs(value) < 10.0**-decimals:
            return number(value, digits=1)
        return f"{value:,.{decimals}f}".replace("-", "−")

    return write


def signed(value: float, write: Callable[[float], str] = number) -> str:
    return f"+{write(value)}" if value > 0 else write(value)


def percent(fraction: float, decimals: int = 1) -> str:
    """Write a fraction as a percentage, without ever rounding it to 0% or 100%."""
    if not math.isfinite(fraction):
        return number(fraction)
    least = 10.0**-decimals
    if 0 < 100 * fraction <= least / 2:
        return f"<{least:g}%"
    if 100 - least / 2 <= 100 * fraction < 100:
        return f">{100 - least:g}%"
    return f"{100 * fraction:,.{0 if fraction in (0, 1) else decimals}f}%".replace("-", "−")


def threshold_text(threshold: float, digits: int = 15) -> str:
    """Near 1 it has more digits, since its distance from 1 is then what matters."""
    return number(float(threshold), 10.0 ** (2 - digits) * (1 - threshold) * (digits < 15), digits)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], most: int = 3) -> str:
    """ "a, b and c", or "a, b, c and 4 more"."""
    shown = list(items if len(items) <= most else [*items[:most], f"{len(items) - most:,} more"])
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def listed(names: Sequence[str], most: int = 3) -> str:
    """As `joined`, with each name in quotes."""
    return joined([*map(quoted, names[:most]), *names[most:]], most)


def duration(seconds: float) -> str:
    """As a clock shows it, which suits a time of day too: "23:00:00", "3 days 04:05:06"."""
    if 0 < abs(seconds) < 60:
        return f"{number(seconds)} s"
    minutes, rest = divmod(round(abs(seconds)), 60)
    days, minutes = divmod(minutes, 24 * 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{rest:02}"
    if days:
        text = counted(days, "day") + f" {text}" * bool(minutes or rest)
    return f"−{text}" if seconds < 0 else text


def in_sentence(value: Any, scale: float | None = None) -> str:
    """As `cell`, but text is quoted, which also keeps right-to-left text in its place."""
    return quoted(value) if isinstance(value, str) else cell(value, scale)


def cell(value: Any, scale: float | None = None, most: int = _LONGEST) -> str:
    """One value of a user's column."""
    if is_missing(value):
        return "missing"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value.astype("M8[s]"), unit="auto")).replace("T", " ")
    if isinstance(value, np.timedelta64):
        return duration(float(value / np.timedelta64(1, "s")))
    if isinstance(value, bool | np.bool_) or not isinstance(value, int | float | np.number):
        return printable(category_text(value), most)
    real = float(value)
    if isinstance(value, int | np.integer) or (real.is_integer() and abs(real) < 1e15):
        whole = int(value)  # A year has no comma.
        return f"{whole:{',' if abs(whole) > 9999 else ''}d}".replace("-", "−")
    return number(real, scale, 4)
