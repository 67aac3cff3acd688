"""How a column's cells become values with no look at each one, if they are all plain."""

from __future__ import annotations

import re
from typing import NamedTuple

ISO_DATES = {
    False: re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"),
    True: re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d(:\d\d)?)"),
}
"""By whether they have a zone."""


class NumberCast(NamedTuple):
    mark: str
    """The decimal mark; empty if it is unknown, so that only whole numbers are plain."""
    may_be_codes: bool


class DateCast(NamedTuple):
    is_zoned: bool


Cast = NumberCast | DateCast
