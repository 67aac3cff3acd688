"""Decide, from the training table, what kind each column is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from hornbeam.core import workers
from hornbeam.core.schema import (
    CALENDAR_PARTS,
    MAX_CATEGORIES,
    MAX_LOOKED_UP_CATEGORIES,
    UTC_OFFSETS,
    Categories,
    Durations,
    Instants,
    Integers,
    Kind,
    Schema,
)
from hornbeam.core.text import are_canonical, tidy
from hornbeam.data import written
from hornbeam.data.columns import Column, Labels, Numbers, Times, as_labels
from hornbeam.data.errors import listing
from hornbeam.data.pieces import form_of, has_values, pieces_of, refuse_mixture
from hornbeam.data.table import Table
from hornbeam.data.times import finest_unit
from hornbeam.jit import Array

_EXACT_IN_FLOAT = 2**52
"""Up to here float64 holds every integer, and the midpoints between them too."""
_MANY_LEVELS = 255


def name_columns(table: Table) -> Schema:
    """A schema of plain numbers: enough to resolve the columns that parameters name."""
    shape = f"(shape=({table.n_rows}, {table.n_columns})) while a minimum of 1 is required."
    if workers.total(table.n_rows) == 0:
        raise ValueError(f"X has no rows: 0 sample(s) {shape}")
    if table.n_columns == 0:
        raise ValueError(f"X has no columns: 0 feature(s) {shape}")
    if table.names is None:
        return Schema(table.n_columns)
    names = tuple(map(str, table.names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"X has more than one column named {listing(repeated)}. Rename them.")
    return Schema(table.n_columns, names)


def find_columns(schema: Schema, given: Sequence[Any], parameter: str) -> list[int]:
    """The positions of columns that are given by name or by position."""
    positions = []
    for item in given:
        is_position = isinstance(item, int | np.integer) and not isinstance(item, bool)
        if is_position and 0 <= item < schema.n_columns:
            positions.append(int(item))
        elif isinstance(item, str) and item in schema.positions:
            positions.append(schema.positions[item])
        else:
            known = f"are {listing(schema.names)}" if schema.names else "have no names"
            raise ValueError(
                f"{parameter} names column {item!r}, "
                f"but the {schema.n_columns} columns of X {known}."
            )
    return positions


def infer_schema(
    table: Table,
    counted: Array | None,
    categorical: Collection[int],
    without_parts: Collection[int],
    has_statistics: bool = False,
) -> Schema:
    """Only rows with 1 in `counted` have a say. Statistics can use more levels than sets can."""
    named = name_columns(table)
    if table.matrix is None:
        unknown: Any = set(range(table.n_columns)).difference(table.plain_columns)
    else:
        unknown = _columns_of_large_integers(table)
    seen = {position: _Seen() for position in sorted({*categorical, *unknown})}
    is_whole = table.read_pieces is None
    for rows, piece in pieces_of(table, list(seen)) if seen else ():
        for position, evidence in seen.items():
            column, own = piece.column(position), None if counted is None else counted[rows]
            if position in categorical:
                column = as_labels(column)
            if piece.is_sparse:
                own = _sparse_counts(piece, position, own)
            evidence.observe(column, own, position not in without_parts, is_whole)
    kinds, (units, declared) = {}, _metadata(table, bool(seen))
    for position, evidence in workers.combine(seen, _merged).items():
        refuse_mixture(evidence.forms, named.describe(position))
        kind, texts = None, evidence.totals
        is_open = bool(texts) and position not in categorical and position not in declared
        if is_open and written.are_dates(texts):
            kind, has_offsets = _kind_of_dates(list(texts), position not in without_parts)
            units |= {position: UTC_OFFSETS} if has_offsets else {}
        elif is_open and (survey := written.survey_numbers(texts)):
            units |= {} if survey.unit is None else {position: survey.unit}
        else:
            kind = evidence.kind(has_statistics)
        if kind is not None:
            kinds[position] = kind
    return Schema(table.n_columns, named.names, kinds, units=tuple(sorted(units.items())))


def _metadata(table: Table, has_text: bool) -> tuple[dict[int, str], set[int]]:
    """By position, the units and the declared categories that any worker knows of."""
    names = list(map(str, table.names or ()))
    categorical = set(table.find_categorical() if has_text else ())
    units = {at: table.units[name] for at, name in enumerate(names) if name in table.units}
    declared = {at for at, name in enumerate(names) if name in categorical}
    return workers.combine((units, declared), lambda a, b: (b[0] | a[0], a[1] | b[1]))


def _kind_of_dates(texts: list[str], wants_parts: bool) -> tuple[Kind | None, bool]:
    """And whether they have offsets. Extraction refuses any word among them, with its row."""
    times, has_offsets = written.parse_dates(Labels(np.arange(len(texts)), texts), None)
    return _kind_of(times, None, wants_parts), has_offsets


@dataclass
class _Seen:
    """What one column has held, in any number of pieces."""

    forms: set[str] = field(default_factory=set)
    """Those of the pieces that have values."""
    kinds: dict[str, list[Kind]] = field(default_factory=dict)
    """By form: what each piece would be alone."""
    totals: Counter[str] = field(default_factory=Counter)
    """How many rows have each level."""

    def observe(
        self, column: Column, counted: Array | None, wants_parts: bool, is_whole: bool
    ) -> None:
        form = form_of(column)
        if not is_whole and has_values(column):
            self.forms.add(form)
        kinds = self.kinds.setdefault(form, [])
        if isinstance(column, Labels):
            by_code = np.bincount(
                column.codes.astype(np.intp) + 1, counted, len(column.categories) + 1
            )
            self.totals.update(_level_totals(column.categories, by_code[1:].tolist()))
        elif (kind := _kind_of(column, counted, wants_parts)) is not None:
            kinds.append(kind)

    def kind(self, has_statistics: bool) -> Kind | None:
        form = next(iter(self.forms or self.kinds))
        if form == "text":
            return _categories(self.totals, has_statistics)
        return max(self.kinds[form], key=_reach, default=None)


def _level_totals(levels: list[str], counts: list[float]) -> dict[str, Any]:
    """Of those that some row has."""
    totals = dict(compress(zip(levels, counts, strict=True), counts))
    if len(totals) < len(counts) - counts.count(0):  # Values such as 7 and "7" are one level.
        totals = dict.fromkeys(totals, 0)
        for level, count in compress(zip(levels, counts, strict=True), counts):
            totals[level] += count
    return totals


def _reach(kind: Kind) -> bool:
    """Whether it holds values that the usual kind of its form cannot."""
    return kind == Integers(2**63) or (isinstance(kind, Instants) and kind.unit == "us")


def _merged(left: dict[int, _Seen], right: dict[int, _Seen]) -> dict[int, _Seen]:
    for position, more in right.items():
        own = left[position]
        own.forms |= more.forms
        own.totals.update(more.totals)
        for form, kinds in more.kinds.items():
            own.kinds.setdefault(form, []).extend(kinds)
    return left


def _is_large(values: Array) -> Any:
    return (values > _EXACT_IN_FLOAT) | (values < -_EXACT_IN_FLOAT)


def _columns_of_large_integers(table: Table) -> list[int]:
    matrix = table.matrix
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return []
    if table.is_sparse:
        entries = matrix.tocoo()
        return [int(column) for column in np.unique(entries.col[_is_large(entries.data)])]
    is_large = _is_large(matrix.max(axis=0)) | _is_large(matrix.min(axis=0))
    return [int(column) for column in np.flatnonzero(is_large)]


def _sparse_counts(table: Table, position: int, counted: Array | None) -> Array:
    stored = table.matrix[:, [position]].tocsc().indices
    counted = np.ones(table.n_rows) if counted is None else counted
    return np.append(counted[stored], np.delete(counted, stored).sum())


def _kind_of(column: Numbers | Times, counted: Array | None, wants_parts: bool) -> Kind | None:
    values = column.values if counted is None else column.values[counted > 0]
    if isinstance(column, Numbers):
        if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not len(values):
            return None
        if not (_is_large(values.max()) or _is_large(values.min())):
            return None
        return Integers(2**63 if values.max() >= 2**63 else 0)
    if values.dtype.kind == "m":
        return Durations()
    return Instants(finest_unit(values), column.zone, CALENDAR_PARTS if wants_parts else ())


def _categories(totals: Counter[str], has_statistics: bool) -> Categories:
    is_tidy = are_canonical(totals) or ("" not in totals and [*map(tidy, totals)] == [*totals])
    totals = totals if is_tidy else _merged_spellings(totals)
    counts = np.fromiter(totals.values(), np.float64, len(totals))
    if len(totals) > _MANY_LEVELS:
        # Among so many, a level of one row is treated as an unseen one is. It teaches a set
        # nothing, and a statistic only where new rows often repeat a level, which ids do not.
        is_single = counts <= 1
        if not has_statistics or is_single.sum() > counts.sum() / 2:
            counts[is_single] = 0
    # The commonest are kept, and of equals the first by name.
    most = MAX_LOOKED_UP_CATEGORIES if has_statistics else MAX_CATEGORIES
    commonest_left = np.partition(counts, -most - 1)[-most - 1] if len(counts) > most else 0
    levels = list(compress(totals, (counts > commonest_left).tolist()))
    if commonest_left:
        equals = sorted(compress(totals, (counts == commonest_left).tolist()))
        levels += equals[: most - len(levels)]
    return Categories(tuple(sorted(levels, key=None if is_tidy else tidy)))


def _merged_spellings(totals: Counter[str]) -> Counter[str]:
    """As in a file, padding makes no new category, and an empty text is a missing value.

    A category that is always written in one way keeps that spelling, which exports then match.
    """
    n_spellings, merged = Counter(map(tidy, totals)), Counter[str]()
    for text, count in totals.items():
        if tidied := tidy(text):
            merged[text if n_spellings[tidied] == 1 else tidied] += count
    return merged
