"""Spans: what a kernel sees of an array.

A span is a pointer and a length. It has no strides, reference count or negative indices, so it
compiles quickly and costs nothing to pass or slice. Integers are read as int64. Indices are checked
only under NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import ctypes
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir

from hornbeam.jit import settings
from hornbeam.jit.primitives import (
    I8,
    I32,
    I64,
    call_external,
    cgutils,
    fail_if,
    kinds,
    primitive,
    types,
)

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


def data_address(array: Array) -> int:
    """`array.ctypes.data`, at a fifth of the cost. NumPy's headers fix where an array keeps it."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"A kernel expected an array, not {type(array).__name__}.")
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def aligned_empty(size: int, dtype: Any) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    buffer = np.empty(n_bytes + CACHE_LINE, np.uint8)
    start = -data_address(buffer) % CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype)


def make_span(builder: Any, data: Any, size: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [builder.bitcast(data, I8.as_pointer()), size])


def item_pointer(
    context: Any, builder: Any, kind: Any, span: Any, index: Any, count: Any = None
) -> Any:
    """Point at `span[index]`, the first of `count` items."""
    if settings.IS_CHECKED:
        count, size = I64(1) if count is None else count, builder.extract_value(span, 1)
        outside = builder.or_(
            builder.or_(
                builder.icmp_unsigned(">", index, size), builder.icmp_signed("<", count, I64(0))
            ),
            builder.icmp_signed(">", builder.add(index, count), size),
        )
        fail_if(builder, outside)
    return _unchecked_pointer(context, builder, kind, span, index)


def _unchecked_pointer(context: Any, builder: Any, kind: Any, span: Any, index: Any) -> Any:
    data = builder.extract_value(span, 0)
    items = builder.bitcast(data, context.get_data_type(kind.item).as_pointer())
    return builder.gep(items, [index], inbounds=True)


@primitive
def stack(typing: Any, dtype: Any, size: Any) -> Any:
    """An uninitialised span of a constant size. It must not outlive the function that makes it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = ir.ArrayType(context.get_data_type(dtype.dtype), size.literal_value)
        with builder.goto_entry_block():
            buffer = builder.alloca(items)
        buffer.align = CACHE_LINE
        return make_span(builder, buffer, I64(size.literal_value))

    return kinds.Span(dtype.dtype)(dtype, size), emit


@primitive
def span_at(typing: Any, address: Any, dtype: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return make_span(builder, builder.inttoptr(args[0], I8.as_pointer()), args[2])

    return kinds.Span(dtype.dtype)(types.int64, dtype, types.int64), emit


def _byte_count(context: Any, builder: Any, kind: Any, span: Any) -> Any:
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
