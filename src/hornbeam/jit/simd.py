"""Vectors, in LLVM IR that names no processor.

Operators work lane by lane, and a scalar beside a vector is converted and repeated. The functions
take scalars too, so one rule serves both. Nothing is reassociated or fused, so every processor
gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from hornbeam.jit.primitives import I32, I64, call_external, kinds, primitive, types
from hornbeam.jit.spans import item_pointer


def _item(kind: Any) -> Any:
    return kind.item if isinstance(kind, kinds.Vector) else types.unliteral(kind)


def _shaped_like(kind: Any, item: Any) -> Any:
    return kinds.Vector(item, kind.lanes) if isinstance(kind, kinds.Vector) else item


def is_float(kind: Any) -> bool:
    return isinstance(_item(kind), types.Float)


def common_kind(*given: Any) -> Any:
    """The type of the first vector, or of the first scalar if there is none."""
    return next(
        (kind for kind in given if isinstance(kind, kinds.Vector)), types.unliteral(given[0])
    )


def _broadcast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if isinstance(source, kinds.Vector):
        assert source == target, f"{source} beside {target}"
        return value
    assert is_float(target) or not is_float(source), f"{source} beside {target}"
    value = context.cast(builder, value, source, _item(target))
    if not isinstance(target, kinds.Vector):
        return value
    one = builder.insert_element(context.get_value_type(target)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(I32, target.lanes)(None))


def broadcast_operands(context: Any, builder: Any, given: Any, values: Any) -> list[Any]:
    pairs = zip(values, given, strict=True)
    return [_broadcast(context, builder, value, kind, common_kind(*given)) for value, kind in pairs]


def _suffix(kind: Any) -> str:
    item = f"{'f' if is_float(kind) else 'i'}{_item(kind).bitwidth}"
    return f"v{kind.lanes}{item}" if isinstance(kind, kinds.Vector) else item


def compare_lanes(builder: Any, symbol: str, kind: Any, left: Any, right: Any) -> Any:
    if is_float(kind):
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if _item(kind).signed else builder.icmp_unsigned
    return compare(symbol, left, right)


def _vector_pointer(context: Any, builder: Any, span: Any, vector: Any, args: Any) -> Any:
    first = item_pointer(context, builder, span, args[0], args[1], I64(vector.lanes))
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


@primitive
def load(typing: Any, span: Any, index: Any, lanes: Any) -> Any:
    vector = kinds.Vector(span.item, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_pointer(context, builder, span, vector, args), align=1)

    return vector(span, types.int64, lanes), emit


@primitive
def store(typing: Any, span: Any, index: Any, vector: Any) -> Any:
    assert vector.item == span.item, f"{vector} stored in {span}"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_pointer(context, builder, span, vector, args), align=1)

    return types.none(span, types.int64, vector), emit


@primitive
def splat(typing: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    vector = kinds.Vector(dtype.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[0], value, vector)

    return vector(value, dtype, lanes), emit


@primitive
def lane_numbers(typing: Any, lanes: Any) -> Any:
    count = lanes.literal_value
    numbers = ir.VectorType(I64, count)(list(range(count)))
    return kinds.Vector(types.int64, count)(lanes), lambda *_: numbers


@primitive
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    """The same numbers in another type. Floats must be in the range of an integer type."""
    source, target = _item(value), dtype.dtype
    result = _shaped_like(value, target)
    wider = getattr(source, "bitwidth", 1) < target.bitwidth
    signed = getattr(source, "signed", False)
    if is_float(source) and is_float(target):
        step = "fpext" if wider else "fptrunc"
    elif is_float(source):
        step = "fptosi" if target.signed else "fptoui"
    elif is_float(target):
        step = "sitofp" if signed else "uitofp"
    else:
        step = ("sext" if signed else "zext") if wider else "trunc"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, step)(args[0], context.get_value_type(result))

    return result(value, dtype), emit


@primitive
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """The same bits in another type of the same width."""
    result = _shaped_like(value, dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value, dtype), emit


@primitive
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose without a branch. With vector conditions, one of the choices must be a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0], *broadcast_operands(context, builder, (if_true, if_false), args[1:])
        )

    return common_kind(if_true, if_false)(types.unliteral(condition), if_true, if_false), emit


def _extreme(symbol: str) -> Callable[..., Any]:
    def define(typing: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pair = broadcast_operands(context, builder, (first, second), args)
            return builder.select(
                compare_lanes(builder, symbol, signature.return_type, *pair), *pair
            )

        return common_kind(first, second)(first, second), emit

    return primitive(define)


def _unary(name: str) -> Callable[..., Any]:
    def define(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return call_external(builder, f"llvm.{name}.{_suffix(value)}", args[0].type, args)

        return value(value), emit

    return primitive(define)


maximum, minimum = _extreme(">"), _extreme("<")
magnitude, nearest_whole = _unary("fabs"), _unary("rint")


def _as_word(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


@primitive
def lane_bits(typing: Any, mask: Any) -> Any:
    """A vector of booleans as an integer. The first lane is the lowest bit."""
    return types.int64(mask), lambda context, builder, _, args: _as_word(builder, args[0])


@primitive
def count_true(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(_as_word(builder, args[0]))

    return types.int64(mask), emit


def pick_lanes(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    numbers = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(numbers))(numbers))


def _add(builder: Any, kind: Any, first: Any, second: Any) -> Any:
    return (builder.fadd if is_float(kind) else builder.add)(first, second)


def _reduction(symbol: str) -> Callable[..., Any]:
    def define(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rest, lanes = args[0], vector.lanes
            while lanes > 1:
                lanes //= 2
                pair = [pick_lanes(builder, rest, rest, range(at, at + lanes)) for at in (0, lanes)]
                if symbol == "+":
                    rest = _add(builder, vector, *pair)
                else:
                    rest = builder.select(compare_lanes(builder, symbol, vector, *pair), *pair)
            return builder.extract_element(rest, I32(0))

        return vector.item(vector), emit

    return primitive(define)


lane_sum, lane_max, lane_min = _reduction("+"), _reduction(">"), _reduction("<")


@primitive
def running_sum(typing: Any, vector: Any) -> Any:
    """Each lane plus all before it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, lanes, step = args[0], vector.lanes, 1
        while step < lanes:
            moved = pick_lanes(
                builder, sums.type(None), sums, range(lanes - step, 2 * lanes - step)
            )
            sums, step = _add(builder, vector, sums, moved), step * 2
        return sums

    return vector(vector), emit


@primitive
def count_ones(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@primitive
def bit_length(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@primitive
def compress(typing: Any, vector: Any, mask: Any) -> Any:
    """Move the chosen lanes to the front, in order. The others hold anything."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, shape = f"llvm.experimental.vector.compress.{_suffix(vector)}", args[0].type
        return call_external(builder, name, shape, [*args, shape(ir.Undefined)])

    return vector(vector, mask), emit


@primitive
def with_lane(typing: Any, vector: Any, lane: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return vector(vector, types.int64, vector.item), emit
