"""CatBoost's category statistics (CTRs), from its JSON file. `data.kinds.ctr` defines the terms.

The file lists the CTRs among its features. Its `ctr_data` has a table of training counts for each
combination and type, which CTRs with different priors or classes share.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.kinds.ctr import Ctr, hash_factors
from hornbeam.data.kinds.imported_categories import BOOLEAN_PAIRS, category_hashes, signed_hashes
from hornbeam.formats.importers.catboost_splits import (
    Split,
    categorical_column,
    float_split,
    one_hot_split,
)
from hornbeam.formats.importers.result import unsupported
from hornbeam.formats.thresholds import float32_at_most
from hornbeam.formats.validation import require
from hornbeam.jit import Array

_OF_CLASSES = ("Borders", "Buckets")
_OF_MEANS = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")
_OF_FREQUENCIES = ("Counter", "FeatureFreq")
_EMPTY_SLOT = -1
"""The file lists one unused slot of CatBoost's hash table, with another slot's counts."""
_MAX_BORDERS, _MAX_ELEMENTS = 255, 128
_MAX_COMPARED = 256
"""So many of a table's hashes are enough to show a column's booleans."""
_FREE_BINS, _BINS_PER_COUNT = 2**24, 64


class _Element(NamedTuple):
    column: int
    operation: str
    operand: float = 0.0


_Combination = tuple[_Element, ...]


class _Counts:
    """A table of `ctr_data`. Its rows are those of `hashes`, and then zeros for any other hash."""

    def __init__(self, table: dict[str, Any]) -> None:
        items, stride = list(table["hash_map"]), table["hash_stride"]
        require(1 < stride <= len(items) and len(items) % stride == 0, "a CTR table is incomplete")
        texts = items[::stride]
        del items[::stride]
        hashes = np.fromiter(map(int, texts), np.uint64, len(texts)).view(np.int64)
        counts = np.fromiter(items, np.float64, len(items)).reshape(len(hashes), -1)
        require(np.isfinite(counts), "a CTR table holds something other than numbers")
        order = np.argsort(hashes)
        order = order[hashes[order] != _EMPTY_SLOT]
        self.hashes = hashes[order]
        require(self.hashes[1:] > self.hashes[:-1], "a CTR table lists a hash twice")
        self.counts = np.vstack([counts[order], np.zeros(stride - 1)])
        self._denominator = float(table["counter_denominator"])

    @cached_property
    def _cumulative(self) -> Array:
        return self.counts.cumsum(axis=1)

    def fractions(self, kind: str, border: int) -> tuple[Array, Any]:
        """Each row's numerator and denominator, before the prior. `border` picks a class."""
        counts, width = self.counts, self.counts.shape[1]
        if kind in _OF_CLASSES:
            require(0 <= border < width, "a CTR has no class")
            totals = self._cumulative[:, -1]
            is_one_class = kind == "Buckets"
            return counts[:, border] if is_one_class else totals - self._cumulative[
                :, border
            ], totals
        if kind not in (*_OF_MEANS, *_OF_FREQUENCIES):
            raise unsupported(f"CatBoost's CTRs of the type {kind!r}")
        require(width == 1 + (kind in _OF_MEANS), "a CTR table does not suit its type")
        return counts[:, 0], counts[:, 1] if kind in _OF_MEANS else self._denominator


class Ctrs:
    """A model's CTRs. They read the hashes of `columns`, which are the schema's only parts."""

    def __init__(self, document: dict[str, Any], n_columns: int) -> None:
        self._features = features = document["features_info"]
        self._described: list[dict[str, Any]] = features.get("ctrs") or []
        names = {ctr["identifier"] for ctr in self._described}
        self._tables = {name: _Counts(document["ctr_data"][name]) for name in names}
        self._combinations: dict[_Combination, list[int]] = defaultdict(list)
        for number, ctr in enumerate(self._described):
            require(0 < len(ctr["elements"]) <= _MAX_ELEMENTS, "a CTR has no elements, or too many")
            self._combinations[tuple(map(self._element, ctr["elements"]))].append(number)
        elements = [element for combination in self._combinations for element in combination]
        self.columns = sorted({one.column for one in elements if one.operation in ("hash", "==")})
        self._parts = {column: part for part, column in enumerate(self.columns, n_columns)}
        self._first_learned = n_columns + len(self.columns)

    def _element(self, element: dict[str, Any]) -> _Element:
        kind = element["combination_element"]
        if kind == "cat_feature_value":
            return _Element(categorical_column(element, self._features), "hash")
        if kind == "cat_feature_exact_value":
            split = one_hot_split(element, self._features)
            return _Element(split.feature, "==", float(signed_hashes(split.category)))
        require(kind == "float_feature", "a CTR has an unknown element")
        split = float_split(element, self._features)
        limit = float(float32_at_most(np.array([split.border], np.float32))[0])
        return _Element(split.feature, ">" if split.missing_left else "> or missing", limit)

    @cached_property
    def _splits(self) -> dict[int, tuple[float, Split]]:
        """Each border, by CatBoost's number for it. Those of numbers and categories come first."""
        floats, categories = (
            self._features.get(f"{kind}_features", ()) for kind in ("float", "categorical")
        )
        first = sum(len(feature.get("borders") or ()) for feature in floats)
        first += sum(len(feature.get("values") or ()) for feature in categories)
        splits = [
            (border, Split(feature, below + 0.5))
            for feature, ctr in enumerate(self._described, self._first_learned)
            for below, border in enumerate(ctr["borders"])
        ]
        return dict(enumerate(splits, first))

    def split(self, split: dict[str, Any]) -> Split:
        """A split on a CTR, restated as one on its bin."""
        border, found = self._splits.get(split["split_index"], (None, Split()))
        require(border is not None and border == split["border"], "a split has no CTR")
        return found

    def learned(self) -> tuple[Ctr, ...]:
        # Each CTR gets a bin for each hash, so a small file could swell by naming a table again.
        n_bins = sum(
            len(numbers) * sum(len(table.hashes) for table in self._tables_of(numbers))
            for numbers in self._combinations.values()
        )
        n_counts = sum(table.counts.size for table in self._tables.values())
        require(n_bins <= _FREE_BINS + _BINS_PER_COUNT * n_counts, "too many CTRs share a table")
        made = dict(pair for item in self._combinations.items() for pair in self._of_one(*item))
        return tuple(made[number] for number in range(len(made)))

    def _tables_of(self, numbers: list[int]) -> set[_Counts]:
        return {self._tables[self._described[number]["identifier"]] for number in numbers}

    def _of_one(self, combination: _Combination, numbers: list[int]) -> Iterator[tuple[int, Ctr]]:
        """The CTRs of one combination, with their numbers."""
        tables = self._tables_of(numbers)
        hashes = np.unique(np.concatenate([table.hashes for table in tables]))
        places = {table: np.searchsorted(hashes, table.hashes) for table in tables}
        bins = np.empty((len(numbers), len(hashes) + 1), np.uint8)
        for row, number in zip(bins, numbers, strict=True):
            table = self._tables[self._described[number]["identifier"]]
            found = _bins(self._described[number], table)
            row[:], row[places[table]] = found[-1], found[:-1]
        # Many hashes have the same bins as an unseen one, and need not be listed.
        is_listed = (bins[:, :-1] != bins[:, -1:]).any(axis=0)
        hashes = hashes[is_listed]
        columns, operations, operands = zip(*combination, strict=True)
        inputs = tuple(self._parts.get(column, column) for column in columns)
        for row, number in zip(bins, numbers, strict=True):
            kind, kept = self._described[number]["ctr_type"], row[np.append(is_listed, True)]
            yield number, Ctr(kind, inputs, operations, operands, hashes, kept)

    def known_hashes(self) -> dict[int, set[int]]:
        """By column, those that elements test for, and those of booleans that it had in training.

        A table does not list its categories. But if a column had both of a pair of values, two of
        the table's hashes differ by their difference times the column's factor.
        """
        known: dict[int, set[int]] = {column: set() for column in self.columns}
        pairs = list(map(category_hashes, BOOLEAN_PAIRS)) if known else []
        differences = np.diff(signed_hashes(np.array(pairs, np.int64).reshape(-1, 2)))
        for combination, numbers in self._combinations.items():
            hashes = self._tables[self._described[numbers[0]]["identifier"]].hashes
            for element, factor in zip(combination, hash_factors(len(combination)), strict=True):
                if element.operation == "==":
                    known[element.column].add(int(element.operand) % 2**32)
                elif element.operation == "hash" and len(hashes):
                    moved = hashes[:_MAX_COMPARED] + differences * factor
                    is_found = hashes.take(np.searchsorted(hashes, moved), mode="clip") == moved
                    known[element.column].update(*compress(pairs, is_found.any(axis=1)))
        return known


def _bins(ctr: dict[str, Any], table: _Counts) -> Array:
    """For each row of the table. CatBoost computes in float32, which decides near a border."""
    borders = np.fromiter(ctr["borders"], np.float32)
    require(borders[1:] > borders[:-1], "a CTR's borders are not in order")
    if len(borders) > _MAX_BORDERS:
        raise unsupported(f"a CTR with over {_MAX_BORDERS} borders")
    names = "prior_numerator", "prior_denomerator", "shift", "scale"
    above, below, shift, scale = (np.float32(float(ctr[name])) for name in names)
    sums, counts = map(np.float32, table.fractions(ctr["ctr_type"], ctr["target_border_idx"]))
    values = ((sums + above) / (counts + below) + shift) * scale
    return np.where(np.isnan(values), 0, np.searchsorted(borders, values))
