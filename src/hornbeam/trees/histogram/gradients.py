"""Compute a loss's gradient and Hessian at every row.

A *pair* is a float32 gradient and Hessian in the high and low halves of one int64, so that they can
later be converted to fixed point in place. Floats are added in a fixed order within a block, and
the blocks' sums are added exactly, so workers that hold whole blocks get the totals that one
machine would.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from hornbeam.core import losses
from hornbeam.core.elementary import exp, log
from hornbeam.core.sums import N_DIGITS, add_exactly, rounded_sum
from hornbeam.core.workers import Across, add_across
from hornbeam.jit import (
    Array,
    Float64s,
    Int16s,
    Int64s,
    Struct,
    Task,
    clear,
    inline,
    kernel,
    record,
    variant,
)
from hornbeam.jit.simd import (
    convert,
    lane_numbers,
    lane_sum,
    load,
    magnitude,
    maximum,
    reinterpret,
    splat,
    store,
    where,
)
from hornbeam.jit.team import Team, run_tasks
from hornbeam.trees.histogram.slopes import slope_loop
from hornbeam.trees.shards import BLOCK, Shards, block_of

LANES = 16
MOMENTS = record(gradient=np.float64, hessian=np.float64, square=np.float64, loss=np.float64)
"""Weighted sums of |gradient|, Hessian, gradient² and loss."""
MOMENT_DIGITS = 4 * N_DIGITS
SHAPE = record(unit=np.float64, log_unit=np.float64, unit_hessians=np.int64)


class Derivatives(Struct):
    n_rows: int
    n_outputs: int
    shards: Shards
    stride: int
    """From one output to the next in `raw` and `pairs`."""
    n_blocks: int
    shape: Annotated[Any, SHAPE]
    parameters: Float64s
    """For each output: Huber's width, a quantile, or Tweedie's power."""
    targets: Float64s
    """One array for all outputs, or one for each output, `stride` apart."""
    labels: Int16s
    weights: Float64s
    """Empty if all are 1."""
    raw: Float64s
    pairs: Int64s
    moments: Annotated[Array, MOMENTS]
    """Outputs × blocks."""
    workers: Across
    first_row: int
    n_all_rows: int
    """`first_row`, `n_all_rows` and `totals` count the rows of all workers."""
    digits: Int64s
    totals: Annotated[Array, MOMENTS]
    stop: Int64s
    """Set by Ctrl-C: see `core.interrupts`."""


def one_output(rows: Derivatives) -> Derivatives:
    """The same rows, with new buffers for a single output."""
    return replace(
        rows,
        n_outputs=1,
        raw=np.zeros(rows.stride),
        pairs=np.empty(rows.stride, np.int64),
        moments=np.zeros(rows.n_blocks, MOMENTS),
        digits=np.empty(MOMENT_DIGITS, np.int64),
        totals=np.zeros(1, MOMENTS),
    )


@inline
def unpack_pairs(pairs: Any) -> Any:
    gradient = reinterpret(convert(pairs >> 32, np.int32), np.float32)
    hessian = reinterpret(convert(pairs, np.int32), np.float32)
    return convert(gradient, np.float64), convert(hessian, np.float64)


@inline
def pack_pairs(gradient: Any, hessian: Any) -> Any:
    high = convert(reinterpret(gradient, np.uint32), np.int64) << 32
    return high | convert(reinterpret(hessian, np.uint32), np.int64)


@inline
def _store_pairs(rows: Derivatives, position: int, gradient: Any, hessian: Any) -> None:
    if rows.shape.unit_hessians:
        hessian = splat(1, np.float32, LANES)
    store(rows.pairs, position, pack_pairs(gradient, hessian))


@inline
def weights_at(rows: Derivatives, row: int) -> Any:
    """Zero past the last row."""
    if len(rows.weights):
        return load(rows.weights, row, LANES)
    if row + LANES <= rows.n_rows:
        return splat(1, np.float64, LANES)
    return where(lane_numbers(LANES) < rows.n_rows - row, splat(1, np.float64, LANES), 0.0)


@kernel
def _measure_block(rows: Derivatives, start: int, loss: float) -> None:
    for output in range(rows.n_outputs):
        pairs = rows.pairs[output * rows.stride :]
        gradients = hessians = squares = splat(0, np.float64, LANES)
        for row in range(start, min(start + BLOCK, rows.n_rows), LANES):
            gradient, hessian = unpack_pairs(load(pairs, row, LANES))
            weights = weights_at(rows, row)
            weighted = magnitude(gradient) * weights
            gradients += weighted
            squares += weighted * magnitude(gradient)
            hessians += hessian * weights
        moments = rows.moments[output * rows.n_blocks + start // BLOCK]
        moments.gradient, moments.hessian = lane_sum(gradients), lane_sum(hessians)
        moments.square, moments.loss = lane_sum(squares), loss


@kernel
def derive_all(team: Team, derive_shard: Task, rows: Derivatives) -> float:
    """Write the pairs and the totals; return the total loss."""
    run_tasks(team, derive_shard, rows, team.size)
    clear(rows.digits)
    for output in range(rows.n_outputs):
        digits = rows.digits[output * MOMENT_DIGITS :]
        for block in range(output * rows.n_blocks, (output + 1) * rows.n_blocks):
            moments = rows.moments[block]
            terms = moments.gradient, moments.hessian, moments.square, moments.loss
            for which in range(len(terms)):
                add_exactly(digits[which * N_DIGITS :], terms[which])
    add_across(rows.workers, rows.digits)
    for output in range(rows.n_outputs):
        digits, totals = rows.digits[output * MOMENT_DIGITS :], rows.totals[output]
        totals.gradient, totals.hessian = rounded_sum(digits), rounded_sum(digits[N_DIGITS:])
        totals.square = rounded_sum(digits[2 * N_DIGITS :])
        totals.loss = rounded_sum(digits[3 * N_DIGITS :])
    return rows.totals[0].loss


class Rule(NamedTuple):
    """A loss's formula for one row, and the kernels that apply it to many."""

    name: str
    derive_shard: Any
    at_row: Any = None
    """In the form of `core.losses`, if the loss is a sum over the outputs."""
    add_slopes: Any = None


def _loop(name: str, derive_at: Callable[..., Any], module: str = __name__) -> Any:
    """The kernel is cached by the source of `module`, which must define or import the loss."""

    def derive_shard(rows: Derivatives, shard: int, thread: int) -> None:
        for turn in range(rows.shards.n_turns):
            if rows.stop[0]:
                return
            start, stop = block_of(rows.shards, shard, turn)
            total = splat(0, np.float64, LANES)
            for row in range(start, stop, LANES):
                total += convert(derive_at(rows, row), np.float64) * weights_at(rows, row)
            if start < stop:
                _measure_block(rows, start, lane_sum(total))

    derive_shard.__module__ = module
    return variant(name)(derive_shard)


@inline
def _target_at(rows: Derivatives, position: int, row: int) -> Any:
    return load(rows.targets, position if len(rows.targets) > rows.stride else row, LANES)


@inline
def _label_at(rows: Derivatives, position: int, row: int) -> Any:
    return load(rows.labels, row, LANES)


def _rule(name: str, at_row: Any, y_at: Any, module: str) -> Rule:
    @inline
    def derive_at(rows: Derivatives, row: int) -> Any:
        total, unit, log_unit = splat(0, np.float32, LANES), rows.shape.unit, rows.shape.log_unit
        for output in range(rows.n_outputs):
            position = output * rows.stride + row
            raw, y = load(rows.raw, position, LANES), y_at(rows, position, row)
            loss, gradient, hessian = at_row(raw, y, unit, log_unit, rows.parameters[output])
            _store_pairs(rows, position, gradient, hessian)
            total += loss
        return total

    return Rule(name, _loop(name, derive_at, module), at_row, slope_loop(name, at_row, module))


def on_errors(rule: Any, module: str) -> Rule:
    """For `rule(error, parameter)`."""
    return _rule(rule.__name__, losses.of_errors(rule), _target_at, module)


def on_logarithms(rule: Any, module: str) -> Rule:
    """For `rule(raw, y, parameter)`."""
    return _rule(rule.__name__, losses.of_logarithms(rule), _target_at, module)


def on_margins(rule: Any, module: str) -> Rule:
    """For `rule(margin)`."""
    return _rule(rule.__name__, losses.of_margins(rule), _label_at, module)


def on_rows(rule: Any, module: str) -> Rule:
    """For `rule(rows, row)`, which reads what it needs. It has one output and no line search."""

    @inline
    def derive_at(rows: Derivatives, row: int) -> Any:
        loss, gradient, hessian = rule(rows, row)
        _store_pairs(rows, row, gradient, hessian)
        return loss

    return Rule(rule.__name__, _loop(rule.__name__, derive_at, module))


@inline
def _softmax_at(rows: Derivatives, row: int) -> Any:
    labels, top = load(rows.labels, row, LANES), load(rows.raw, row, LANES)
    for output in range(1, rows.n_outputs):
        top = maximum(top, load(rows.raw, output * rows.stride + row, LANES))
    total = of_label = splat(0, np.float32, LANES)
    for output in range(rows.n_outputs):
        position = output * rows.stride + row
        below_top = convert(load(rows.raw, position, LANES) - top, np.float32)
        of_label = where(labels == output, below_top, of_label)
        exponential = exp(below_top)
        total += exponential
        # Stored in the place of its pair, so that exp runs once.
        store(rows.pairs, position, convert(reinterpret(exponential, np.uint32), np.int64))
    inverse = 1.0 / total
    for output in range(rows.n_outputs):
        position = output * rows.stride + row
        exponential = reinterpret(convert(load(rows.pairs, position, LANES), np.int32), np.float32)
        gradient, hessian = losses.softmax(exponential * inverse, labels == output)
        _store_pairs(rows, position, gradient, hessian)
    return log(total) - of_label


@inline
def _given_at(rows: Derivatives, row: int) -> Any:
    """For pairs that the caller has written."""
    return splat(0, np.float32, LANES)


SOFTMAX = Rule("softmax", _loop("softmax", _softmax_at))
GIVEN = Rule("given", _loop("given", _given_at))
