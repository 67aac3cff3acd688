"""Find columns that identify rows, such as customer numbers, instead of describing them."""

from __future__ import annotations

import re

import numpy as np

from hornbeam.data.columns import Column, Labels, Numbers, plain_values
from hornbeam.jit import Array

_FEWEST_VALUES, _NEARLY_ALL, _WORDS_OF_PROSE = 20, 0.95, 6
_NEAR, _EXPECTED_TIES = 3, 9
_FEWEST_DIGITS, _MOST_UNEVENNESS = 6, 2.0
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+|#")
_ID_WORDS = frozenset({"id", "uuid", "guid", "key"})
_NUMBER_WORDS = re.compile(
    r"#|.*(number|num|nbr|nummer|numero|número|番号|编号|号)|no|nr|code|ref|reference|serial|index|idx"
    r"|identifier|account|acct|invoice|ticket|policy|sku|barcode|isbn|ssn|phone|pk|номер"
    r"|customer|client|member|user|card"
    r"|(cust|customer|order|acct|account|invoice|emp|case|policy|serial|ticket)(no|nr)"
)
_WORDS_IN_ID = re.compile(
    r".*(paid|caid|valid|acid|lipid|fluid|liquid|solid|humid|rapid|hybrid|covid|oid|grid)|[abm]id"
)
_MEASURE_WORDS = re.compile(
    r"amount|amt|price|cost|value|balance|salary|income|revenue|sales|spend|size|bytes|count"
    r"|total|sum|avg|average|mean|median|min|max|per"
)


def is_prose(column: Labels) -> bool:
    """Whether its values are sentences, such as reviews."""
    codes = column.codes[column.codes >= 0][:200].tolist()
    lengths = [len(column.categories[code].split()) for code in codes]
    return bool(lengths) and bool(np.mean(lengths) >= _WORDS_OF_PROSE)


def sign_of_id(name: str, column: Column, n_rows: int) -> str | None:
    """Why it looks like an id, if it does. The column may be a sample of `n_rows`."""
    if isinstance(column, Numbers):
        values = plain_values(column)
        values = values[np.isfinite(values)]
        if values.dtype.kind == "f" and np.any(values != np.rint(values)):
            return None
    elif isinstance(column, Labels) and not is_prose(column):
        values = column.codes[column.codes >= 0]
    else:
        return None
    distinct = np.unique(values)
    if len(values) < _FEWEST_VALUES or (fraction := len(distinct) / len(values)) < 0.5:
        return None
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    is_named = bool(words[-1] in _ID_WORDS or words[0] == "id" or re.match(r"ID[a-z]{2}", name))
    if fraction >= _NEARLY_ALL:
        if isinstance(column, Labels):
            return "nearly every row has a different text"
        if fraction == 1 and (sign := _sign_in_spacing(distinct, n_rows)):
            return sign
        # The weaker signs do not hold against a name such as "avg_ticket" or "price_index".
        if not any(map(_MEASURE_WORDS.fullmatch, words)):
            if sign := _sign_in_digits(distinct):
                return sign
            is_named |= _may_name_a_number(name, words)
    return "it is named like one, and most of its values differ" if is_named else None


def _may_name_a_number(name: str, words: list[str]) -> bool:
    """Such as "account_number" or "PID", but not "number_of_visits", "paid" or "NO2"."""
    if re.search(r"\d\W*$", name):
        return False
    last = words[-1]
    return bool(
        _NUMBER_WORDS.fullmatch(last) or (last.endswith("id") and not _WORDS_IN_ID.fullmatch(last))
    )


def _sign_in_spacing(distinct: Array, n_rows: int) -> str | None:
    """Why whole numbers that never repeat look like ids, if they do."""
    if float(distinct[-1]) - float(distinct[0]) < 1.25 * n_rows:
        return "it numbers the rows"
    # A measurement takes the same value twice about half as often as it takes two adjacent ones.
    n_near = np.count_nonzero(np.diff(distinct) <= _NEAR)
    if n_near / (2 * _NEAR) >= _EXPECTED_TIES:
        return "its whole numbers lie close together, yet none repeats"
    return None


def _sign_in_digits(distinct: Array) -> str | None:
    low, high = float(distinct[0]), float(distinct[-1])
    n_digits = len(str(int(high)))
    least = 10.0 ** (n_digits - 1)
    if n_digits >= _FEWEST_DIGITS and low >= least:
        places = (distinct.astype(np.float64) - least) / (9 * least)
        unevenness = np.abs(places - np.linspace(0, 1, len(places))).max()  # Kolmogorov's distance.
        if unevenness < min(_MOST_UNEVENNESS / len(places) ** 0.5, 0.2):
            return f"its values are spread evenly over all numbers of {n_digits} digits"
    return None
