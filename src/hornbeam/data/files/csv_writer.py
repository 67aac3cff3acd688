"""Format columns as delimited text, with Arrow's casts and joins.

`pyarrow.csv.write_csv` would quote every text and write 3.0 as 3, which reads back as an integer.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from hornbeam.data.columns import Column, Numbers, Times, has_value
from hornbeam.data.files.arrow_arrays import pa, pc, text_array, to_arrow, to_numpy
from hornbeam.jit import Array

_DAY = np.timedelta64(1, "D")
_EXPONENT_FROM = 1e10
"""From this size, Arrow writes a float with an exponent."""
# A leading apostrophe stops a spreadsheet from running a cell. A signed number is no formula.
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]", re.ASCII)
_SIGNED = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?", re.ASCII)


def format_rows(columns: Iterable[Column], separator: str) -> memoryview:
    """In UTF-8. A float has the fewest digits that read back as the same float."""
    cells = [format_cells(column, separator) for column in columns]
    if not len(cells[0]):
        return memoryview(b"")
    between, line_end, nothing = text_array([separator, "\n", ""])
    rows = pc.binary_join_element_wise(*cells, between, null_handling="replace")
    if len(cells) == 1:  # Readers skip an empty line.
        rows = pc.if_else(pc.equal(rows, nothing), text_array(['""'])[0], rows)
    lines = pc.binary_join_element_wise(rows, nothing, line_end)
    return memoryview(lines.buffers()[2])[: to_numpy(pc.binary_length(lines), np.int64).sum()]


def format_cells(column: Column, separator: str) -> Any:
    is_present = has_value(column)
    if isinstance(column, Numbers):
        return _numbers(column.values, is_present)
    if isinstance(column, Times):
        return text_array(np.where(is_present, _times(column), "").tolist())
    return text_array(_escaped(column.categories, separator)).take(
        to_arrow(column.codes, is_present)
    )


def _numbers(values: Array, is_present: Array) -> Any:
    cells = to_arrow(values, is_present).cast(pa.large_string())
    if values.dtype.kind != "f":
        return cells
    # Python's spelling keeps the ".0" of a whole float, and the plain digits of a large one.
    is_respelled = is_present & ((np.rint(values) == values) | (np.abs(values) >= _EXPONENT_FROM))
    if not is_respelled.any():
        return cells
    distinct = cells.filter(mask := to_arrow(is_respelled)).dictionary_encode()
    texts = [repr(float(text)) for text in distinct.dictionary.to_pylist()]
    return pc.replace_with_mask(cells, mask, text_array(texts).take(distinct.indices))


def _escaped(texts: list[str], separator: str) -> list[str]:
    texts = [
        f"'{text}" if _FORMULA.match(text) and not _SIGNED.fullmatch(text) else text
        for text in texts
    ]
    special = f'"\r\n{separator}'
    if not any(map("".join(texts).__contains__, special)):
        return texts
    is_special = re.compile(f"[{special}]").search
    return ['"{}"'.format(text.replace('"', '""')) if is_special(text) else text for text in texts]


def _times(column: Times) -> Array:
    values = column.values
    if values.dtype == "M8[D]" or not len(values):
        return values.astype(str)
    if values.dtype.kind == "M":
        return np.strings.replace(_instants(values), "T", " ") + ("+00" if column.zone else "")
    days, rest = np.divmod(np.where(has_value(column), values, 0 * _DAY), _DAY)
    clocks = np.strings.replace(_instants(np.datetime64(0, "D") + rest), "1970-01-01T", "")
    return np.where(days != 0, days.astype(str) + " days ", "") + clocks


def _instants(values: Array) -> Array:
    """In ISO 8601, with the decimals of a second that each needs."""
    texts = values.astype(np.promote_types(values.dtype, "M8[ms]")).astype(str)
    return np.strings.rstrip(np.strings.rstrip(texts, "0"), ".")
