"""SQL for DuckDB."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from hornbeam.formats.exporters.sql_dialect import (
    KEYS_PER_BUCKET,
    AddConstant,
    Dialect,
    Keys,
    Result,
    Step,
    listed,
    select_list,
)
from hornbeam.formats.exporters.tree_arrays import TreeArrays
from hornbeam.jit import Array


class DuckDB(Dialect):
    name = "duckdb"
    most_case_terms = 20_000
    has_a_column_per_tree = True  # The planner would read a tree again for each + above it.
    to_double = "CAST({0} AS DOUBLE)"
    _double = "TRY_CAST({0} AS DOUBLE)"
    _to_category = (
        "(CASE WHEN NOT regexp_matches(typeof({0}), '^(DOUBLE|FLOAT|DECIMAL)') "
        f"THEN CAST({{0}} AS TEXT) WHEN {_double} = trunc({_double}) "
        f"THEN CAST(TRY_CAST({{0}} AS HUGEINT) AS TEXT) ELSE CAST({_double} AS TEXT) END "
        'COLLATE "binary")'
    )
    # epoch_ns fails outside the years 1677 to 2262.
    _ticks = (
        "CASE WHEN abs(epoch_us({0})) < 9223372036854775 THEN CAST(epoch_ns({0}) AS HUGEINT) "
        "ELSE CAST(epoch_us({0}) AS HUGEINT) * 1000 END"
    )
    to_nanoseconds = f"(({_ticks} % 1000000000 + 1000000000) % 1000000000)"
    quotient = "({0}) // {1}"
    _instant = "make_timestamp(CAST({0} AS BIGINT) * 1000000)"
    calendar: ClassVar = {
        "month": f"month({_instant})",
        "day of month": f"day({_instant})",
        "day of year": f"dayofyear({_instant})",
        "weekday": f"isodow({_instant}) - 1",
    }
    # Each long IN would become a join, and list_contains takes the planner a millisecond.
    is_among = "list_position(CAST('[{1}]' AS INTEGER[]), {0}) IS NOT NULL"
    above_infinity = "CAST('NaN' AS DOUBLE)"

    def number(self, column: str, bits: str) -> str:
        return f"NULLIF(CAST({column} AS DOUBLE), CAST('NaN' AS DOUBLE))"

    def seconds(self, column: str) -> str:
        return f"(({self._ticks} - {self.to_nanoseconds}) // 1000000000)".format(column)

    def duration(self, column: str, bits: str) -> str:
        text = f"CAST({column} AS TEXT)"
        return (
            f"CASE WHEN typeof({column}) = 'INTERVAL' OR contains({text}, ':') "
            f"THEN epoch_us(CAST({text} AS INTERVAL)) / 1e6 ELSE {self.number(column, bits)} END"
        )

    def category(self, column: str, bits: str, categories: Sequence[str]) -> str:
        return self._to_category.format(column)

    def position(self, keys: Keys, value: str) -> str:
        """By a hash table, as a list of lists."""
        count, is_text = len(keys) // KEYS_PER_BUCKET | 1, isinstance(keys[0], str)
        places: list[list[int]] = [[] for _ in range(count)]
        for place, key in enumerate(keys):
            places[(_md5_start(key) if is_text else key) % count].append(place)
        buckets = [[keys[place] for place in bucket] for bucket in places]
        if is_text:
            hashed = f"CAST('0x' || substr(md5({value}), 1, 8) AS BIGINT)"
            table = ", ".join(f"[{', '.join(map(self.literal, bucket))}]" for bucket in buckets)
            table = f"([{table}])"
        else:
            hashed, table = value, f"CAST('{buckets}' AS BIGINT[][])"
        at = f"[({hashed}) % {count} + 1]"
        return f"CAST('{places}' AS INTEGER[][]){at}[list_position({table}{at}, {value})]"

    def item(self, numbers: Array, place: str) -> str:
        if numbers.dtype == np.float32:
            return self.to_double.format(f"CAST('[{listed(numbers)}]' AS FLOAT[])[{place} + 1]")
        return f"CAST('[{listed(numbers)}]' AS DOUBLE[])[{place} + 1]"

    def find_leaves(self, trees: TreeArrays, inputs: list[str], add_constant: AddConstant) -> str:
        """Reading lists takes most of the time, so each comparison reads only two.

        An input is replaced by its rank among its thresholds. A link holds, from its top bits
        down, a place in `children`, what a rank must pass, and an input. Adding the rank to the
        link carries 1 into the place if the comparison is true. A leaf links to itself.
        """
        starts = np.searchsorted(trees.condition_inputs, range(len(inputs) + 1))
        input_bits, rank_bits = len(inputs).bit_length(), int(np.diff(starts).max()).bit_length()
        shift = input_bits + rank_bits
        ranks = np.arange(len(trees.thresholds)) - starts[trees.condition_inputs]
        low_bits = (2**rank_bits - 1 - ranks) << input_bits | trees.condition_inputs + 1
        leaves = (len(trees.children) + 1 + np.arange(len(trees.values))) << shift | 1

        def repacked(links: Array) -> Array:
            packed, is_leaf = leaves[~np.minimum(links, -1)], links < 0
            places, conditions = np.divmod(links[~is_leaf], 2**trees.shift)
            packed[~is_leaf] = (places + 1) << shift | low_bits[conditions]
            return np.asarray(packed)

        children = _constant_list(np.append(repacked(trees.children), leaves), add_constant)
        step = (
            f"lambda link, step: {children}[(link + ranks[link & {2**input_bits - 1}]) >> {shift}]"
        )
        rank = _rank(
            _constant_list(trees.thresholds, add_constant),
            _constant_list(starts, add_constant),
            rank_bits,
        )
        by_depth = []
        for depth in np.unique(trees.depths).tolist():
            roots = _constant_list(repacked(trees.roots[trees.depths == depth]), add_constant)
            by_depth.append(
                f"list_transform({roots}, lambda root: CAST((list_reduce(range({depth}), {step}, "
                f"root) >> {shift}) - {len(trees.children)} AS INTEGER))"
            )
        ranked = (
            f"list_transform([{', '.join(inputs)}], lambda value, input: {rank} << {input_bits})"
        )
        found = ",\n    ".join(by_depth)
        return f"list_transform([{ranked}], lambda ranks: list_concat([],\n    {found}))[1]"

    def sum_leaves(self, leaves: str, values: Array, add_constant: AddConstant) -> str:
        table = _constant_list(values, add_constant)
        return f"list_sum(list_transform({leaves}, lambda leaf: {table}[leaf]))"

    def statement(
        self, table: str, keep: list[str], steps: list[Step], results: list[Result]
    ) -> str:
        """A chain of selects, which hand the kept columns on. Filters pass down through it."""
        prefix = "hornbeam_"
        while prefix in table.lower():  # A step would hide a table of its name.
            prefix += "_"
        source, kept = f"{table} AS source", [self.column(name) for name in keep]
        selects = []
        for name, columns, constants in steps:
            handed_on = {f"kept{number}": sql for number, sql in enumerate(kept)}
            if constants:
                source += f", (SELECT{select_list(constants)})"
            selects.append(
                f"{prefix}{name} AS NOT MATERIALIZED "
                f"(SELECT{select_list(handed_on | columns)}\nFROM {source})"
            )
            source, kept = prefix + name, list(handed_on)
        outputs = self._outputs(dict(zip(keep, kept, strict=True)), results)
        chain = ",\n".join(selects)
        return f"WITH {chain}\nSELECT{outputs}\nFROM {source}"


def _rank(thresholds: str, starts: str, n_bits: int) -> str:
    """How many thresholds of the `input` are below its `value`, by a binary search."""
    place = f"{starts}[input] + rank + half"
    is_below = f"{place} <= {starts}[input + 1] AND {thresholds}[{place}] < value"
    halves = [2**bit for bit in reversed(range(n_bits))]
    step = f"lambda rank, half: CASE WHEN {is_below} THEN rank + half ELSE rank END"
    return f"list_reduce(CAST({[0, *halves]} AS BIGINT[]), {step})"


def _constant_list(numbers: Array, add_constant: AddConstant) -> str:
    """A list in an expression is built again for every 2,048 rows, and one in a column is not."""
    kind = "DOUBLE" if numbers.dtype.kind == "f" else "BIGINT"
    return add_constant(f"CAST('[{listed(numbers)}]' AS {kind}[])")


def _md5_start(text: str) -> int:
    return int(hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:8], 16)
