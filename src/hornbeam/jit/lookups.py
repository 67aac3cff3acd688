"""Reading a table with a vector of indices.

LLVM has no portable form of a permute by run-time indices, so this is the one module that names
processors. Where there is no such instruction, the lanes are read one by one.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import codegen, config, types

from hornbeam.jit.primitives import I32, I64, call_external, primitive
from hornbeam.jit.simd import Vector, pick_lanes
from hornbeam.jit.spans import item_pointer

_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
REGISTER_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx2" in _FEATURES else 0
PERMUTES_BYTES = "+avx512vbmi" in _FEATURES


def _read_lanes(context: Any, builder: Any, kind: Any, table: Any, indices: list[Any]) -> Any:
    found = ir.VectorType(context.get_data_type(kind.item), len(indices))(ir.Undefined)
    for lane, index in enumerate(indices):
        item = builder.load(item_pointer(context, builder, kind, table, index))
        found = builder.insert_element(found, item, I32(lane))
    return found


def _load_registers(
    context: Any, builder: Any, kind: Any, span: Any, count: int, lanes: int
) -> list[Any]:
    register = ir.VectorType(context.get_data_type(kind.item), lanes).as_pointer()
    firsts = (
        item_pointer(context, builder, kind, span, I64(at), I64(lanes))
        for at in range(0, count, lanes)
    )
    return [builder.load(builder.bitcast(first, register), align=1) for first in firsts]


def _permute(builder: Any, registers: list[Any], indices: Any) -> Any:
    shape = indices.type
    one, two = {8: ("qi", "qi"), 32: ("si", "d"), 64: ("di", "q")}[shape.element.width]
    if len(registers) == 1:
        name = f"avx512.permvar.{one}.512" if REGISTER_BITS == 512 else "avx2.permd"
        return call_external(builder, f"llvm.x86.{name}", shape, [registers[0], indices])
    if len(registers) == 2 and REGISTER_BITS == 512:
        name = f"llvm.x86.avx512.vpermi2var.{two}.512"
        return call_external(builder, name, shape, [registers[0], indices, registers[1]])
    half = len(registers) // 2
    bit = builder.and_(indices, shape([half * shape.count] * shape.count))
    return builder.select(
        builder.icmp_unsigned("==", bit, shape(None)),
        _permute(builder, registers[:half], indices),
        _permute(builder, registers[half:], indices),
    )


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [
            pick_lanes(builder, parts[at], parts[at + 1], lanes) for at in range(0, len(parts), 2)
        ]
    return parts[0]


@primitive
def lookup(typing: Any, table: Any, size: Any, indices: Any) -> Any:
    """`table[indices % size]`, for a constant power of two, and integers of 8, 32 or 64 bits.

    The table holds at least 512 bits, and the indices fill a multiple of 512 bits.
    """
    assert table.item == indices.item, f"{table} read by {indices}"
    n_entries, bits = size.literal_value, table.item.bitwidth
    lanes = REGISTER_BITS // bits
    is_permuted = REGISTER_BITS == 512 or (bits == 32 and n_entries <= 8 * lanes)
    is_permuted &= bits > 8 or PERMUTES_BYTES

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        own = builder.and_(args[2], args[2].type([n_entries - 1] * indices.lanes))
        if not is_permuted:
            each = [builder.extract_element(own, I32(lane)) for lane in range(indices.lanes)]
            return _read_lanes(
                context, builder, table, args[0], [builder.zext(i, I64) for i in each]
            )
        registers = _load_registers(context, builder, table, args[0], n_entries, lanes)
        parts = [
            _permute(builder, registers, pick_lanes(builder, own, own, range(at, at + lanes)))
            for at in range(0, indices.lanes, lanes)
        ]
        return _joined(builder, parts)

    return indices(table, size, indices), emit


@primitive
def gather(typing: Any, table: Any, indices: Any, lanes: Any) -> Any:
    """The entries at the first indices of a span. Plain loads beat gather instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        each = []
        for lane in range(lanes.literal_value):
            index = builder.load(item_pointer(context, builder, indices, args[1], I64(lane)))
            each.append(context.cast(builder, index, indices.item, types.int64))
        return _read_lanes(context, builder, table, args[0], each)

    return Vector(table.item, lanes.literal_value)(table, indices, lanes), emit


def _unpacked(parts: list[Any], bits: int, pick: Any) -> list[Any]:
    """Interleave vectors of 512 bits into lanes of 64, moving nothing between their quarters."""
    if len(parts) == 1:
        return parts
    half, lanes, run = len(parts) // 2, 512 // bits, len(parts) // 2
    pairs = zip(*(_unpacked(own, bits, pick) for own in (parts[:half], parts[half:])), strict=True)
    orders = [
        [
            quarter + start + at + side + lane
            for quarter in range(0, lanes, lanes // 4)
            for at in range(0, lanes // 8, run)
            for side in (0, lanes)
            for lane in range(run)
        ]
        for start in (0, lanes // 8)
    ]
    return [pick(first, second, order) for first, second in pairs for order in orders]


@primitive
def for_joining(typing: Any, indices: Any) -> Any:
    """512 bits of indices in the order that `join_parts` undoes."""
    n_parts, lanes = 64 // indices.item.bitwidth, indices.lanes

    def pick(first: list[int], second: list[int], order: list[int]) -> list[int]:
        return [(first + second)[at] for at in order]

    vectors = _unpacked([list(range(lanes))] * n_parts, indices.item.bitwidth, pick)
    joined = [lane for vector in vectors for lane in vector[::n_parts]]
    wanted = [lane for first in range(lanes // 16) for lane in range(first, lanes, lanes // 16)]
    order = [wanted[joined.index(lane)] for lane in range(lanes)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return pick_lanes(builder, args[0], args[0], order)

    return indices(indices), emit


@primitive
def join_parts(typing: Any, parts: Any) -> Any:
    """Float64 from their halves or bytes, lowest first, each part taking 512 bits of the span.

    The result is a vector of sixteen for halves, and for bytes one for each byte of a 32-bit word.
    """
    bits = parts.item.bitwidth
    lanes, sixteen = 512 // bits, Vector(types.float64, 16)
    result = types.UniTuple(sixteen, lanes // 16)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = _load_registers(context, builder, parts, args[0], 64 // bits * lanes, lanes)
        vectors = _unpacked(vectors, bits, partial(pick_lanes, builder))
        pairs = (_joined(builder, vectors[at : at + 2]) for at in range(0, len(vectors), 2))
        floats = [builder.bitcast(pair, context.get_value_type(sixteen)) for pair in pairs]
        return context.make_tuple(builder, result, floats)

    return result(parts), emit


@primitive
def load_four_columns(typing: Any, span: Any, stride: Any) -> Any:
    """A vector for each of the first four columns in sixteen rows, `stride` items apart."""
    result = types.UniTuple(Vector(span.item, 16), 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = ir.VectorType(context.get_data_type(span.item), 4).as_pointer()

        def row(number: int) -> Any:
            at = builder.mul(args[1], I64(number))
            first = item_pointer(context, builder, span, args[0], at, I64(4))
            return builder.load(builder.bitcast(first, four), align=1)

        def unpack(first: Any, second: Any, lanes: tuple[int, ...]) -> Any:
            return pick_lanes(
                builder, first, second, [at + n for at in range(0, 16, 4) for n in lanes]
            )

        rows = [_joined(builder, [row(at) for at in range(first, 16, 4)]) for first in range(4)]
        columns = []
        for lanes in (0, 16, 1, 17), (2, 18, 3, 19):
            pairs = unpack(rows[0], rows[1], lanes), unpack(rows[2], rows[3], lanes)
            columns += [unpack(*pairs, (0, 1, 16, 17)), unpack(*pairs, (2, 3, 18, 19))]
        return context.make_tuple(builder, result, columns)

    return result(span, types.int64), emit
