"""Decide, from the training table, what kind each column is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, cast

import numpy as np

from hornbeam.core import workers
from hornbeam.core.column_kind import ColumnKind
from hornbeam.core.schema import UTC_OFFSETS, Schema
from hornbeam.data import written
from hornbeam.data.columns import (
    Column,
    Labels,
    Times,
    as_labels,
    category_text,
    has_value,
    take_rows,
)
from hornbeam.data.errors import listing
from hornbeam.data.kinds.categories import Categories, OrderedCategories
from hornbeam.data.kinds.durations import Durations
from hornbeam.data.kinds.instants import Instants
from hornbeam.data.kinds.integers import Integers, is_large
from hornbeam.data.kinds.registry import COLUMN_KINDS
from hornbeam.data.pieces import form_of, pieces_of, refuse_mixture
from hornbeam.data.table import Table
from hornbeam.jit import Array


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
    orders: Mapping[int, Sequence[Any]] | None = None,
) -> Schema:
    """Only rows with 1 in `counted` are looked at.

    `orders` has the columns whose categories keep an order: the one given, or else their type's.
    """
    named = name_columns(table)
    if table.matrix is None:
        unknown: Any = set(range(table.n_columns)).difference(table.plain_columns)
    else:
        unknown = _columns_of_large_integers(table)
    summaries = {position: _Summary() for position in sorted({*categorical, *unknown})}
    for rows, piece in pieces_of(table, list(summaries)) if summaries else ():
        for position, summary in summaries.items():
            column, counts = piece.column(position), None if counted is None else counted[rows]
            if position in categorical:
                column = as_labels(column)
            if piece.is_sparse:
                counts = _sparse_counts(piece, position, counts)
            summary.add(column, counts, is_whole=table.read_pieces is None)
    kinds, (units, declared) = {}, _metadata(table, bool(summaries))
    for position, summary in workers.combine(summaries, _merged).items():
        refuse_mixture(summary.forms, named.describe(position))
        is_declared = position in categorical or position in declared
        kind, unit = summary.kind_and_unit(is_declared, has_statistics)
        if (
            orders
            and position in orders
            and len(order := orders[position] or declared.get(position, ()))
        ):
            texts = list(map(category_text, order))
            kind = OrderedCategories.in_order(texts, summary.totals, named.describe(position))
        if unit is not None:
            units[position] = unit
        if kind is not None:
            drops_parts = kind.parts and position in without_parts
            kinds[position] = replace(cast(Any, kind), parts=()) if drops_parts else kind
    return Schema(table.n_columns, named.names, kinds, units=tuple(sorted(units.items())))


def _metadata(table: Table, has_text: bool) -> tuple[dict[int, str], dict[int, Sequence[Any]]]:
    """By position, the units and the declared categories that any worker knows of."""
    names = list(map(str, table.names or ()))
    categorical = table.find_categorical() if has_text else {}
    units = {at: table.units[name] for at, name in enumerate(names) if name in table.units}
    declared = {at: categorical[name] for at, name in enumerate(names) if name in categorical}
    return workers.combine((units, declared), lambda a, b: (b[0] | a[0], b[1] | a[1]))


@dataclass
class _Summary:
    """What one column has held, in any number of pieces."""

    forms: set[str] = field(default_factory=set)
    """Those of the pieces that have values."""
    kinds: dict[str, list[ColumnKind]] = field(default_factory=dict)
    """By form: what each piece would be alone."""
    totals: Counter[str] = field(default_factory=Counter)
    """How many rows have each text."""

    def add(self, column: Column, counted: Array | None, is_whole: bool) -> None:
        form = form_of(column)
        if not is_whole and has_value(column).any():
            self.forms.add(form)
        kinds = self.kinds.setdefault(form, [])
        if isinstance(column, Labels):
            self.totals.update(_count_texts(column, counted))
        elif kind := _kind_of_values(column if counted is None else take_rows(column, counted > 0)):
            kinds.append(kind)

    def kind_and_unit(
        self, is_declared: bool, has_statistics: bool
    ) -> tuple[ColumnKind | None, str | None]:
        """The kind is None for plain numbers. `is_declared` says that any text is categories."""
        form, totals = next(iter(self.forms or self.kinds)), self.totals
        if totals and not is_declared:
            if written.are_dates(totals):  # Extraction refuses any word among them, with its row.
                texts = Labels(np.arange(len(totals)), list(totals))
                times, has_offsets = written.parse_dates(texts, None)
                return _kind_of_values(times), UTC_OFFSETS if has_offsets else None
            if survey := written.survey_numbers(totals):
                return None, survey.unit
            for kind in COLUMN_KINDS.values():
                if claimed := kind.from_texts(totals):
                    return claimed, None
        if form == "text":
            return Categories.from_counts(totals, has_statistics), None
        return max(self.kinds[form], key=lambda kind: kind.has_wide_range, default=None), None


def _kind_of_values(column: Column) -> ColumnKind | None:
    if not isinstance(column, Times):  # Arrays of plain numbers are never offered to a kind.
        return Integers.from_values(column)
    # These two claim every such column, so they come last.
    kinds = sorted(COLUMN_KINDS.values(), key=lambda kind: kind in (Durations, Instants))
    return next(filter(None, (kind.from_values(column) for kind in kinds)), None)


def _count_texts(column: Labels, counted: Array | None) -> dict[str, Any]:
    """Of those that some row has."""
    codes, texts = column
    counts = np.bincount(codes.astype(np.intp) + 1, counted, len(texts) + 1)[1:].tolist()
    totals = dict(compress(zip(texts, counts, strict=True), counts))
    if len(totals) < len(counts) - counts.count(0):  # Values such as 7 and "7" are one category.
        totals = dict.fromkeys(totals, 0)
        for text, count in compress(zip(texts, counts, strict=True), counts):
            totals[text] += count
    return totals


def _merged(left: dict[int, _Summary], right: dict[int, _Summary]) -> dict[int, _Summary]:
    for position, more in right.items():
        summary = left[position]
        summary.forms |= more.forms
        summary.totals.update(more.totals)
        for form, kinds in more.kinds.items():
            summary.kinds.setdefault(form, []).extend(kinds)
    return left


def _columns_of_large_integers(table: Table) -> list[int]:
    matrix = table.matrix
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return []
    if table.is_sparse:
        entries = matrix.tocoo()
        return np.unique(entries.col[is_large(entries.data)]).tolist()
    return np.flatnonzero(is_large(matrix.max(axis=0)) | is_large(matrix.min(axis=0))).tolist()


def _sparse_counts(table: Table, position: int, counted: Array | None) -> Array:
    stored = table.matrix[:, [position]].tocsc().indices
    counted = np.ones(table.n_rows) if counted is None else counted
    return np.append(counted[stored], np.delete(counted, stored).sum())
