"""Walk the trees of `packed_trees`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from math import isnan
from typing import Any, NamedTuple


class Trees(NamedTuple):
    """From its top bits down, a node holds its left child, a field, and the slot of an operand.

    Adding the operand carries 1 into the child if the row goes right. A leaf has the slot 0.
    """

    features: Callable[[Sequence[Any]], list[float]]
    ordered: Sequence[int]
    categorical: Sequence[int]
    thresholds: Sequence[float]
    threshold_starts: Sequence[int]
    nodes: Sequence[int]
    slot_bits: int
    child_shift: int
    roots: Sequence[int]
    outputs: Sequence[int]
    width: int
    values: Sequence[float]
    sets: Sequence[int]

    def _operands(self, row: Sequence[Any]) -> list[int]:
        """A number's is its rank among the thresholds, and a category's is its code."""
        x, operands, starts = self.features(row), [0], self.threshold_starts
        for at, place in enumerate(self.ordered):
            first, stop = starts[at], starts[at + 1]
            rank = bisect_left(self.thresholds, x[place], first, stop) - first
            highest = stop - first if isnan(x[place]) else rank
            operands += rank << self.slot_bits, highest << self.slot_bits
        return operands + [int(x[place]) for place in self.categorical] * 2

    def _goes_left(self, field: int, code: int, is_list: bool) -> int:
        sets = self.sets
        if not is_list:
            return sets[field + code // 8] >> code % 8 & 1
        # A list has a count and then ascending codes, each in two bytes.
        places = range(
            field // 2 + 2, field // 2 + 2 + 2 * (sets[field // 2] + 256 * sets[field // 2 + 1]), 2
        )
        found = bisect_left(places, code, key=lambda at: sets[at] + 256 * sets[at + 1])
        is_listed = (
            found < len(places) and sets[places[found]] + 256 * sets[places[found] + 1] == code
        )
        return is_listed != field & 1

    def leaves(self, row: Sequence[Any]) -> Iterator[int]:
        """For each tree, the row of `values` that is reached."""
        operands, nodes, shift = self._operands(row), self.nodes, self.child_shift
        slot_mask = 2**self.slot_bits - 1
        below_child = 2**shift - 1
        first_set = 1 + 2 * len(self.ordered)
        for root in self.roots:
            node = nodes[root]
            while slot := node & slot_mask:
                if slot < first_set:
                    node = nodes[node + operands[slot] >> shift]
                else:
                    field = (node & below_child) >> self.slot_bits
                    is_list = slot >= first_set + len(self.categorical)
                    node = nodes[
                        (node >> shift) + 1 - self._goes_left(field, operands[slot], is_list)
                    ]
            yield (node & below_child) >> self.slot_bits

    def add_to(self, raw: list[float], row: Sequence[Any]) -> list[float]:
        width, values = self.width, self.values
        for output, leaf in zip(self.outputs, self.leaves(row), strict=True):
            if width == 1:
                raw[output] += values[leaf]
            else:
                for at in range(width):
                    raw[at] += values[leaf * width + at]
        return raw

    def median(self, weights: Sequence[float], row: Sequence[Any]) -> float:
        """The lowest leaf value that has half of the weight at or below it. The values ascend."""
        pairs = sorted(zip(self.leaves(row), weights, strict=True))
        totals = list(accumulate(weight for _, weight in pairs))
        return self.values[pairs[bisect_left(totals, totals[-1] / 2)][0]]
