"""Spans: what a kernel sees of an array.

A span is a pointer and a length. It has no strides, reference count or negative indices, so it
compiles quickly and costs nothing to pass or slice. Integers are read as int64. Indices are checked
only under NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.extending import lower_builtin, models, register_model

from hornbeam.jit.primitives import I8, I32, I64, call_external, fail_if, primitive, type_operator

Array: TypeAlias = np.ndarray[Any, Any]
Bytes: TypeAlias = Annotated[Array, np.uint8]
UInt16s: TypeAlias = Annotated[Array, np.uint16]
UInt32s: TypeAlias = Annotated[Array, np.uint32]
Int16s: TypeAlias = Annotated[Array, np.int16]
Int32s: TypeAlias = Annotated[Array, np.int32]
Int64s: TypeAlias = Annotated[Array, np.int64]
Float32s: TypeAlias = Annotated[Array, np.float32]
Float64s: TypeAlias = Annotated[Array, np.float64]

CACHE_LINE = 64


def aligned_empty(size: int, dtype: Any) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    room = np.empty(n_bytes + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + n_bytes].view(dtype)


class Span(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Span({item})")

    @property
    def value(self) -> Any:
        return types.int64 if isinstance(self.item, types.Integer) else self.item


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: Span) -> None:
        super().__init__(manager, span, [("data", types.voidptr), ("size", types.int64)])


def make_span(builder: Any, data: Any, size: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [builder.bitcast(data, I8.as_pointer()), size])


def item_pointer(
    context: Any, builder: Any, kind: Span, span: Any, index: Any, count: Any = None
) -> Any:
    """Point at `span[index]`, the first of `count` items."""
    if config.BOUNDSCHECK:
        count, size = I64(1) if count is None else count, builder.extract_value(span, 1)
        outside = builder.or_(
            builder.or_(
                builder.icmp_unsigned(">", index, size), builder.icmp_signed("<", count, I64(0))
            ),
            builder.icmp_signed(">", builder.add(index, count), size),
        )
        fail_if(builder, outside)
    return _unchecked_pointer(context, builder, kind, span, index)


def _unchecked_pointer(context: Any, builder: Any, kind: Span, span: Any, index: Any) -> Any:
    data = builder.extract_value(span, 0)
    items = builder.bitcast(data, context.get_data_type(kind.item).as_pointer())
    return builder.gep(items, [index], inbounds=True)


def _type_get(span: Any, index: Any) -> Any:
    if not isinstance(span, Span):
        return None
    return span(span, index) if index == types.slice2_type else span.value(span, types.int64)


def _type_set(span: Any, index: Any, value: Any) -> Any:
    return types.none(span, types.int64, span.item) if isinstance(span, Span) else None


type_operator(operator.getitem, _type_get)
type_operator(operator.setitem, _type_set)
type_operator(len, lambda span: types.int64(span) if isinstance(span, Span) else None)


@lower_builtin(len, Span)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@lower_builtin(operator.getitem, Span, types.int64)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    item = context.unpack_value(builder, kind.item, item_pointer(context, builder, kind, *args))
    return context.cast(builder, item, kind.item, kind.value)


@lower_builtin(operator.getitem, Span, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    span, (start, stop) = args[0], cgutils.unpack_tuple(builder, args[1], 2)
    is_open = builder.icmp_signed("==", stop, I64(types.int64.maxval))
    stop = builder.select(is_open, builder.extract_value(span, 1), stop)
    size = builder.sub(stop, start)
    first = item_pointer(context, builder, signature.args[0], span, start, size)
    return make_span(builder, first, size)


@lower_builtin(operator.setitem, Span, types.int64, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    context.pack_value(builder, kind.item, args[2], item_pointer(context, builder, kind, *args[:2]))
    return context.get_dummy_value()


@primitive
def stack(typing: Any, dtype: Any, size: Any) -> Any:
    """An uninitialised span of a constant size that lives until the kernel returns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = ir.ArrayType(context.get_data_type(dtype.dtype), size.literal_value)
        with builder.goto_entry_block():
            room = builder.alloca(items)
        room.align = CACHE_LINE
        return make_span(builder, room, I64(size.literal_value))

    return Span(dtype.dtype)(dtype, size), emit


@primitive
def span_at(typing: Any, address: Any, dtype: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return make_span(builder, builder.inttoptr(args[0], I8.as_pointer()), args[2])

    return Span(dtype.dtype)(types.int64, dtype, types.int64), emit


def _byte_count(context: Any, builder: Any, kind: Span, span: Any) -> Any:
    item_size = context.get_abi_sizeof(context.get_data_type(kind.item))
    return builder.mul(builder.extract_value(span, 1), I64(item_size))


@primitive
def clear(typing: Any, span: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        size = _byte_count(context, builder, span, args[0])
        cgutils.memset(builder, builder.extract_value(args[0], 0), size, 0)

    return types.none(span), emit


@primitive
def copy(typing: Any, source: Any, target: Any) -> Any:
    """Copy all of `source` to the front of `target`. They may overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count = builder.extract_value(args[0], 1)
        front = item_pointer(context, builder, source, args[1], I64(0), count)
        size = _byte_count(context, builder, source, args[0])
        cgutils.raw_memmove(builder, front, builder.extract_value(args[0], 0), size, 1)

    return types.none(source, source), emit


@primitive
def prefetch(typing: Any, span: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        item = builder.bitcast(_unchecked_pointer(context, builder, span, *args), I8.as_pointer())
        for_reading, keep_close, is_data = I32(0), I32(3), I32(1)
        call_external(
            builder, "llvm.prefetch.p0", ir.VoidType(), [item, for_reading, keep_close, is_data]
        )

    return types.none(span, types.int64), emit
