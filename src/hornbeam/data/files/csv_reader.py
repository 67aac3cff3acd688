"""Split chunks of regular rows into columns with Arrow's CSV reader, and join the chunks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.files.arrow_arrays import pa, pa_csv, to_numpy
from hornbeam.data.files.casts import Cast, DateCast, NumberCast, cast_columns, has_offsets
from hornbeam.data.files.cells import Cells
from hornbeam.jit import Array

_SLACK, _GROWTH = 1.05, 2
_USUAL_MISSING = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "None"]


class Split(NamedTuple):
    """One chunk's columns."""

    values: Array
    """Cast columns × rows: the bits of floats, or microseconds."""
    texts: list[Any]
    """The other columns, dictionary-encoded."""
    rejected: set[int]
    """The columns that have a cell which their cast does not suit."""
    with_offsets: set[int]
    """The columns that have a time which is not written in UTC."""
    n_bytes: int


class ChunkReader:
    """Reads the chosen columns of any chunks of one file, on any thread."""

    def __init__(
        self, separator: str, missing: Collection[str], casts: dict[int, Cast], texts: list[int]
    ) -> None:
        self._separator, self._missing, self._texts = separator, missing, texts
        self._by_cast: dict[Cast, list[int]] = defaultdict(list)
        for at, cast in casts.items():
            self._by_cast[cast].append(at)
        self._cast_places = [at for places in self._by_cast.values() for at in places]
        self._types = dict.fromkeys(map(str, self._cast_places), pa.string())
        self._types |= dict.fromkeys(map(str, texts), pa.dictionary(pa.int32(), pa.large_string()))
        plain = self._by_cast.get(NumberCast(".", may_be_codes=False), ())
        self._floats = dict.fromkeys(map(str, plain), pa.float64())
        """The columns that Arrow converts as it splits, which is faster, until that fails."""

    def split(self, text: bytes, width: int, n_spare: int = 0) -> Split | None:
        """None unless every row has `width` cells, and then `n_spare` empty ones."""
        for floats in (self._floats, {}) if self._floats else ({},):
            try:
                return self._cast(self._parse(text, width, n_spare, floats), len(text))
            except pa.ArrowInvalid:
                self._floats = {}
        return None

    def _cast(self, table: Any, n_bytes: int) -> Split:
        columns = dict(zip([*self._cast_places, *self._texts], table.columns, strict=False))
        values, start = np.empty((len(self._cast_places), len(table)), np.int64), 0
        rejected, with_offsets = set[int](), set[int]()
        for cast, places in self._by_cast.items() if len(table) else ():
            found, is_plain = cast_columns([columns[at] for at in places], cast, self._missing)
            values[start : (start := start + len(places))] = found
            rejected.update(np.array(places)[~is_plain].tolist())
            if isinstance(cast, DateCast) and cast.is_zoned:
                with_offsets.update(at for at in places if has_offsets(columns[at]))
        return Split(values, [columns[at] for at in self._texts], rejected, with_offsets, n_bytes)

    def _parse(self, text: bytes, width: int, n_spare: int, floats: dict[str, Any]) -> Any:
        # Arrow's I/O thread may release its input late, and aborts the process if that needs
        # Python while Python exits. So Arrow gets a copy. The first line keeps it from taking a
        # cell's start for a byte order mark.
        copy = pa.BufferOutputStream()
        copy.writelines([b"\n", text])
        names = list(map(str, range(width + n_spare)))
        types = self._types | floats | dict.fromkeys(names[width:], pa.null())
        nulls = [""] if n_spare else _USUAL_MISSING
        return pa_csv.read_csv(
            pa.BufferReader(copy.getvalue()),
            # Hornbeam's threads divide the chunks, since they keep to the caller's limits.
            pa_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 2),
            pa_csv.ParseOptions(delimiter=self._separator, newlines_in_values=b'"' in text),
            pa_csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=nulls, check_utf8=False
            ),
        )

    def join(
        self, splits: Iterable[Split], n_bytes: int
    ) -> tuple[dict[int, Array], dict[int, Cells]]:
        """The bits of each column whose cast suits every cell, and the cells of each text column.

        Each split is copied as it comes, so that the table is not held twice. `n_bytes` is about
        the size of all their text, or 0.
        """
        values = np.empty((len(self._cast_places), 0), np.int64)
        texts, rejected, n_rows, n_taken = [], set[int](), 0, 0
        for split in splits:
            start, n_rows = n_rows, n_rows + split.values.shape[1]
            n_taken += split.n_bytes
            if n_rows > values.shape[1]:
                capacity = int(n_rows * max(_SLACK * n_bytes / n_taken, _GROWTH if start else 1))
                earlier, values = values[:, :start], np.empty((len(values), capacity), np.int64)
                values[:, :start] = earlier
                del earlier
            values[:, start:n_rows] = split.values
            texts.append(split.texts)
            rejected |= split.rejected
        bits = zip(self._cast_places, values[:, :n_rows], strict=True)
        cells = zip(self._texts, map(_joined, zip(*texts, strict=True)), strict=True)
        return {at: column for at, column in bits if at not in rejected}, dict(cells)


def _joined(parts: Iterable[Any]) -> Cells:
    if not (arrays := [array for part in parts for array in part.chunks]):
        return Cells(np.empty(0, np.int32), [])
    joined = pa.concat_arrays(arrays)  # This merges their dictionaries.
    return Cells(to_numpy(joined.indices, np.int32), joined.dictionary.to_pylist())
