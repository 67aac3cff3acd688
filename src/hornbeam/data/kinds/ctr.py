"""A category statistic of an imported CatBoost model, which calls it a CTR.

A CTR reads a *combination* of *elements*. An element is a category's hash, or the 0 or 1 of a test
on a number or a category. The elements are hashed together, and that hash is looked up in a table
from training. The trees only compare a CTR with a few borders, so the table holds its *bin*: the
number of those borders that are below it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from hornbeam.core import expressions as e
from hornbeam.core.keys import HIGHEST
from hornbeam.core.learned import Evaluator, LearnedFeature
from hornbeam.core.schema import Schema
from hornbeam.core.threads import thread_count
from hornbeam.data.kinds.imported_categories import HASH
from hornbeam.jit import (
    Array,
    Bytes,
    Float64s,
    Int32s,
    Int64s,
    Struct,
    inline,
    kernel,
    record,
    stack,
)
from hornbeam.jit.simd import where
from hornbeam.jit.team import run_tasks, team_of

OPERATIONS = ("hash", ">", "> or missing", "==")
"""How an element is made from a feature and an operand."""
_HASH, _ABOVE, _ABOVE_OR_MISSING, _EQUAL = range(len(OPERATIONS))
_MULTIPLIER = 0x4906BA494954CB65
_BLOCK, _ROWS_PER_TASK, _TASKS_BETWEEN_INTERRUPTS, _LOOKUPS_PER_THREAD = 512, 2**14, 2**10, 2**16
_ELEMENT = record(place=np.int64, operation=np.int64, operand=np.float64, factor=np.int64)


def hash_factors(n_elements: int) -> Array:
    """A combination's hash is the sum of its elements times these, wrapped to 64 bits.

    CatBoost starts from 0, and takes in an element x by turning h into m * (h + m * x).
    """
    return np.cumprod(np.full(n_elements + 1, _MULTIPLIER, np.int64))[:0:-1]


@dataclass(frozen=True, eq=False)
class Ctr(LearnedFeature):
    is_fitted, may_be_missing = False, False
    what: str
    """CatBoost's name for its type, such as "Borders"."""
    columns: tuple[int, ...]
    """For each element, the feature that it reads."""
    operations: tuple[str, ...]
    operands: tuple[float, ...]
    hashes: Array
    """Ascending. CTRs of the same combination share them."""
    bins: Array
    """One for each hash, and a last for every hash that is not listed."""

    @property
    def elements(self) -> tuple[tuple[int, str, float], ...]:
        return tuple(zip(self.columns, self.operations, self.operands, strict=True))

    @classmethod
    def evaluator(cls, features: Sequence[Self], inputs: Array) -> Evaluator:
        return _Lookups(features, inputs)

    @property
    def sizes(self) -> Array:
        """A feature that is tested twice gets no more credit than the others."""
        counts = Counter(self.columns)
        return 1 / np.array([counts[at] for at in self.columns])

    @property
    def credit_group(self) -> Hashable:
        return frozenset(self.columns)

    @property
    def description(self) -> str:
        return "a category statistic (CTR) of CatBoost"

    def name(self, name_of: Callable[[int], str]) -> str:
        def shown(feature: int, operation: str, operand: float) -> str:
            name = name_of(feature)
            if operation == "hash":
                return name.removeprefix(f"{HASH} of ")
            if operation == "==":
                return f"({name} == {int(operand) % 2**32})"
            return f"({name} > {operand:.7g}{operation[1:]})"

        return f"bin of {self.what} CTR of {' × '.join(shown(*one) for one in self.elements)}"

    def expression(self, features: Any) -> e.Expression:
        def element(feature: int, operation: str, operand: float) -> e.Expression:
            given: e.Expression = features[feature]
            if operation == "> or missing":
                return e.where(given <= operand, 0.0, 1.0)
            test = given.equals(operand) if operation == "==" else given > operand
            return given if operation == "hash" else e.where(test, 1.0, 0.0)

        def find_combination() -> e.Expression:
            elements = [element(*one) for one in self.elements]
            return e.find(e.wrapped_sum(elements, hash_factors(len(elements))), self.hashes)

        place = features.once((self.elements, id(self.hashes)), find_combination)
        return e.to_float(e.item(self.bins, place))

    def is_valid(self, schema: Schema, number: int) -> bool:
        def is_readable(feature: int, operation: str, operand: float) -> bool:
            is_hash = schema.column_and_part(feature)[1] == HASH
            return (
                operation in OPERATIONS
                and is_hash == (operation in ("hash", "=="))
                and bool(schema.holds_floats[feature])
                and type(operand) is float
                and (not is_hash or abs(operand) <= 2**31)
            )

        hashes, bins = self.hashes, self.bins
        return (
            type(self.what) is str
            and super().is_valid(schema, number)
            and type(self.operations) is type(self.operands) is tuple
            and len(self.columns) == len(self.operations) == len(self.operands)
            and all(is_readable(*element) for element in self.elements)
            and type(hashes) is type(bins) is np.ndarray
            and (hashes.dtype, bins.dtype) == (np.int64, np.uint8)
            and hashes.shape == (bins.size - 1,)
            and bins.ndim == 1
            and bool(np.all(hashes[1:] > hashes[:-1]))
        )


class _Table(Struct):
    """The CTRs of one combination."""

    elements: Annotated[Array, _ELEMENT]
    hashes: Int64s
    """Ascending, and then `HIGHEST`, which ends every search."""
    starts: Int32s
    """For each value of a hash's top bits, the position of the first hash that is no lower."""
    shift: int
    bins: Bytes
    """CTRs × hashes."""
    outputs: Int64s


class _Tables(Struct):
    tables: tuple[_Table, ...]


class _Job(Struct):
    model: _Tables
    values: Float64s
    """Inputs × rows."""
    bins: Bytes
    """CTRs × rows."""
    n_rows: int
    first_task: int


def _make_table(ctrs: dict[int, Ctr], inputs: Array) -> _Table:
    one, *_ = ctrs.values()
    elements = np.zeros(len(one.columns), _ELEMENT)
    elements["place"], elements["operand"] = np.searchsorted(inputs, one.columns), one.operands
    elements["operation"] = list(map(OPERATIONS.index, one.operations))
    elements["factor"] = hash_factors(len(elements))
    n_bits = len(one.hashes).bit_length() + 1
    shift = 64 - n_bits
    counts = np.bincount((one.hashes >> shift) + 2 ** (n_bits - 1), minlength=2**n_bits)
    return _Table(
        elements=elements,
        hashes=np.append(one.hashes, HIGHEST),
        starts=np.append(0, counts.cumsum()).astype(np.int32),
        shift=shift,
        bins=np.concatenate([ctr.bins for ctr in ctrs.values()]),
        outputs=np.array(list(ctrs), np.int64),
    )


class _Lookups:
    """Hashes and searches each combination once, however many CTRs it has."""

    def __init__(self, ctrs: Sequence[Ctr], inputs: Array) -> None:
        groups: dict[Hashable, dict[int, Ctr]] = defaultdict(dict)
        for output, ctr in enumerate(ctrs):
            groups[ctr.elements, id(ctr.hashes)][output] = ctr
        self._model = _Tables(tuple(_make_table(group, inputs) for group in groups.values()))
        self._n_ctrs = len(ctrs)

    def __call__(self, values: Sequence[Array] | Array, n_jobs: int | None) -> Array:
        given, n_tables = np.ascontiguousarray(values, np.float64), len(self._model.tables)
        n_rows = given.shape[1]
        bins = np.empty((self._n_ctrs, n_rows), np.uint8)
        n_tasks = n_tables * -(-n_rows // _ROWS_PER_TASK)
        with team_of(thread_count(n_jobs, n_rows * n_tables / _LOOKUPS_PER_THREAD)) as team:
            for first in range(0, n_tasks, _TASKS_BETWEEN_INTERRUPTS):
                job = _Job(self._model, given, bins, n_rows, first)
                run_tasks(team, _look_up, job, min(_TASKS_BETWEEN_INTERRUPTS, n_tasks - first))
        return bins


@inline
def _hash_rows(table: _Table, values: Float64s, n_rows: int, sums: Int64s) -> None:
    for row in range(len(sums)):
        sums[row] = 0
    for number in range(len(table.elements)):
        element = table.elements[number]
        given, operand, factor = values[element.place * n_rows :], element.operand, element.factor
        if element.operation == _HASH:
            for row in range(len(sums)):
                sums[row] += factor * int(where(given[row] == given[row], given[row], 0.0))
        elif element.operation == _ABOVE:
            for row in range(len(sums)):
                sums[row] += where(given[row] > operand, factor, 0)
        elif element.operation == _ABOVE_OR_MISSING:
            for row in range(len(sums)):
                sums[row] += where(given[row] <= operand, 0, factor)
        else:
            for row in range(len(sums)):
                sums[row] += where(given[row] == operand, factor, 0)


@inline
def _find(table: _Table, found: Int64s) -> None:
    """Replace each hash with its position in the table, or with the last if it is not listed."""
    hashes, starts, shift = table.hashes, table.starts, table.shift
    middle, last = len(starts) >> 1, len(hashes) - 1
    for row in range(len(found)):
        wanted = found[row]
        bucket = (wanted >> shift) + middle
        at = starts[bucket]
        at += hashes[at] < wanted  # Few searches take a second step, so only that one branches.
        if hashes[at] < wanted:
            stop = starts[bucket + 1]
            while at < stop:
                half = at + stop >> 1
                is_low = hashes[half] < wanted
                at, stop = where(is_low, half + 1, at), where(is_low, stop, half)
        found[row] = where(hashes[at] == wanted, at, last)


@kernel
def _look_up(job: _Job, task: int, member: int) -> None:
    """A task has many rows of one table, which then stays in the cache."""
    tables, n_rows, scratch = job.model.tables, job.n_rows, stack(np.int64, _BLOCK)
    table = tables[(job.first_task + task) % len(tables)]
    first = (job.first_task + task) // len(tables) * _ROWS_PER_TASK
    for start in range(first, min(first + _ROWS_PER_TASK, n_rows), _BLOCK):
        found = scratch[: min(_BLOCK, n_rows - start)]
        _hash_rows(table, job.values[start:], n_rows, found)
        _find(table, found)
        for number in range(len(table.outputs)):
            listed = table.bins[number * len(table.hashes) :]
            bins = job.bins[table.outputs[number] * n_rows + start :]
            for row in range(len(found)):
                bins[row] = listed[found[row]]
