"""Reading a table with a vector of indices, and moving chosen lanes together.

LLVM has no portable form of a permute by run-time indices, so this is the one module that names
processors. Where there is no such instruction, the lanes are read one by one.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from llvmlite import ir

from hornbeam.jit import settings
from hornbeam.jit.kernels import inline
from hornbeam.jit.primitives import I8, I32, I64, call_external, cgutils, kinds, primitive, types
from hornbeam.jit.simd import compress, count_true, pick_lanes, store
from hornbeam.jit.spans import item_pointer

_FEATURES = settings.FEATURES.split(",")
REGISTER_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx2" in _FEATURES else 0
PERMUTES_BYTES = "+avx512vbmi" in _FEATURES
_SHUFFLES_WIDE_BYTES = "+avx512bw" in _FEATURES
HAS_WIDE_REGISTERS = REGISTER_BITS == 512
LANES = 16 if HAS_WIDE_REGISTERS else 8
"""How many int32 to work on at once where two registers for each vector would be too many."""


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


def _permute_256(builder: Any, register: Any, indices: Any, n_entries: int) -> Any:
    """A permute within halves is over twice as quick as one across them."""
    shape, width = indices.type, indices.type.element.width
    if n_entries * width <= 128:
        register = pick_lanes(builder, register, register, [*range(128 // width)] * 2)
    if width == 8:
        return call_external(builder, "llvm.x86.avx2.pshuf.b", shape, [register, indices])
    if width == 64:
        low = builder.add(indices, indices)
        high = builder.shl(builder.add(low, shape([1] * 4)), shape([32] * 4))
        indices = builder.or_(low, high)
    words, singles = ir.VectorType(I32, 8), ir.VectorType(ir.FloatType(), 8)
    name = "avx.vpermilvar.ps.256" if n_entries * width <= 128 else "avx2.permps"
    args = [builder.bitcast(register, singles), builder.bitcast(indices, words)]
    return builder.bitcast(call_external(builder, f"llvm.x86.{name}", singles, args), shape)


def _permute(builder: Any, registers: list[Any], indices: Any, n_entries: int) -> Any:
    shape = indices.type
    one, two = {8: ("qi", "qi"), 32: ("si", "d"), 64: ("di", "q")}[shape.element.width]
    if len(registers) == 1 and REGISTER_BITS == 256:
        return _permute_256(builder, registers[0], indices, n_entries)
    if shape.element.width == 8 and not PERMUTES_BYTES:
        repeated = pick_lanes(builder, registers[0], registers[0], [*range(16)] * 4)
        return call_external(builder, "llvm.x86.avx512.pshuf.b.512", shape, [repeated, indices])
    if len(registers) == 1:
        name = f"llvm.x86.avx512.permvar.{one}.512"
        return call_external(builder, name, shape, [registers[0], indices])
    if len(registers) == 2 and HAS_WIDE_REGISTERS:
        name = f"llvm.x86.avx512.vpermi2var.{two}.512"
        return call_external(builder, name, shape, [registers[0], indices, registers[1]])
    half = len(registers) // 2
    bit = builder.and_(indices, shape([half * shape.count] * shape.count))
    return builder.select(
        builder.icmp_unsigned("==", bit, shape(None)),
        _permute(builder, registers[:half], indices, n_entries),
        _permute(builder, registers[half:], indices, n_entries),
    )


def can_permute(bits: int, n_entries: int) -> bool:
    if bits == 8:
        return PERMUTES_BYTES or (
            n_entries <= 16 and (REGISTER_BITS == 256 or _SHUFFLES_WIDE_BYTES)
        )
    return HAS_WIDE_REGISTERS or n_entries * bits <= 8 * REGISTER_BITS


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

    The table holds at least a register, and the indices fill whole registers.
    """
    assert table.item == indices.item, f"{table} read by {indices}"
    n_entries, bits = size.literal_value, table.item.bitwidth
    lanes = REGISTER_BITS // bits

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wrapped = builder.and_(args[2], args[2].type([n_entries - 1] * indices.lanes))
        if not can_permute(bits, n_entries):
            each = [builder.extract_element(wrapped, I32(lane)) for lane in range(indices.lanes)]
            return _read_lanes(
                context, builder, table, args[0], [builder.zext(i, I64) for i in each]
            )
        registers = _load_registers(context, builder, table, args[0], n_entries, lanes)
        parts = (
            pick_lanes(builder, wrapped, wrapped, range(at, at + lanes))
            for at in range(0, indices.lanes, lanes)
        )
        return _joined(builder, [_permute(builder, registers, part, n_entries) for part in parts])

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

    return kinds.Vector(table.item, lanes.literal_value)(table, indices, lanes), emit


@primitive
def _store_by_table(typing: Any, span: Any, index: Any, vector: Any, mask: Any) -> Any:
    assert vector.item == span.item, f"{vector} stored in {span}"
    assert vector.item.bitwidth == 32
    orders = bytearray(
        lane for bits in range(256) for lane in sorted(range(8), key=lambda n: ~bits >> n & 1)
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        table = cgutils.global_constant(builder, "orders", cgutils.make_bytearray(orders))
        table, position = builder.bitcast(table, ir.VectorType(I8, 8).as_pointer()), args[1]
        for at in range(0, vector.lanes, 8):
            eight, chosen = (
                pick_lanes(builder, whole, whole, range(at, at + 8)) for whole in args[2:]
            )
            bits = builder.zext(builder.bitcast(chosen, I8), I64)
            order = builder.load(builder.gep(table, [bits]), align=1)
            moved = _permute_256(builder, eight, builder.zext(order, ir.VectorType(I32, 8)), 8)
            first = item_pointer(context, builder, span, args[0], position, I64(8))
            builder.store(moved, builder.bitcast(first, moved.type.as_pointer()), align=1)
            position = builder.add(position, builder.ctpop(bits))

    return types.none(span, types.int64, vector, mask), emit


@inline
def store_chosen(span: Any, index: int, vector: Any, mask: Any) -> int:
    """Store the chosen 32-bit lanes in order, and count them. It may overwrite a whole vector."""
    if REGISTER_BITS == 256:  # Here LLVM would move the lanes one by one, through memory.
        _store_by_table(span, index, vector, mask)
    else:
        store(span, index, compress(vector, mask))
    return count_true(mask)


def _unpacked(parts: list[Any], bits: int, pick: Any) -> list[Any]:
    """Interleave registers into lanes of 64 bits, moving nothing out of its 128 bits."""
    if len(parts) == 1:
        return parts
    half, lanes, run = len(parts) // 2, 32 * LANES // bits, len(parts) // 2
    pairs = zip(
        *(_unpacked(side, bits, pick) for side in (parts[:half], parts[half:])), strict=True
    )
    orders = [
        [
            quarter + start + at + side + lane
            for quarter in range(0, lanes, 128 // bits)
            for at in range(0, 64 // bits, run)
            for side in (0, lanes)
            for lane in range(run)
        ]
        for start in (0, 64 // bits)
    ]
    return [pick(first, second, order) for first, second in pairs for order in orders]


@primitive
def for_joining(typing: Any, indices: Any) -> Any:
    """A register of indices in the order that `join_parts` undoes."""
    n_parts, lanes = 64 // indices.item.bitwidth, indices.lanes

    def pick(first: list[int], second: list[int], order: list[int]) -> list[int]:
        return [(first + second)[at] for at in order]

    vectors = _unpacked([list(range(lanes))] * n_parts, indices.item.bitwidth, pick)
    joined = [lane for vector in vectors for lane in vector[::n_parts]]
    wanted = [
        lane for first in range(lanes // LANES) for lane in range(first, lanes, lanes // LANES)
    ]
    order = [wanted[joined.index(lane)] for lane in range(lanes)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return pick_lanes(builder, args[0], args[0], order)

    return indices(indices), emit


@primitive
def join_parts(typing: Any, parts: Any) -> Any:
    """Float64 from their halves or bytes, lowest first, each part taking a register of the span.

    The result is a vector of `LANES` for halves, and for bytes one for each byte of an int32.
    """
    bits = parts.item.bitwidth
    lanes, vector = 32 * LANES // bits, kinds.Vector(types.float64, LANES)
    result = types.UniTuple(vector, lanes // LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = _load_registers(context, builder, parts, args[0], 64 // bits * lanes, lanes)
        vectors = _unpacked(vectors, bits, partial(pick_lanes, builder))
        pairs = (_joined(builder, vectors[at : at + 2]) for at in range(0, len(vectors), 2))
        floats = [builder.bitcast(pair, context.get_value_type(vector)) for pair in pairs]
        return context.make_tuple(builder, result, floats)

    return result(parts), emit


@primitive
def load_four_columns(typing: Any, span: Any, stride: Any) -> Any:
    """A vector for each of the first four columns in sixteen rows, `stride` items apart."""
    result = types.UniTuple(kinds.Vector(span.item, 16), 4)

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
