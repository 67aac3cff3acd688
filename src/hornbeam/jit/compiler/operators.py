"""Indexing a span, and reading a struct's field."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import lower_builtin, lower_cast, lower_getattr_generic

from hornbeam.jit.compiler.kinds import AddressType, Span, StructType, numba_type
from hornbeam.jit.primitives import I8, I64
from hornbeam.jit.spans import item_pointer, make_span
from hornbeam.jit.structs import fields_of


def type_operator(operator: Any, result_of: Callable[..., Any]) -> None:
    """Let `operator` take the argument types for which `result_of` gives a signature.

    Numba's `overload` would do too, but it runs the whole compiler once for each use.
    """

    class Template(AbstractTemplate):
        def generic(self, args: Sequence[Any], kws: Any) -> Any:
            return result_of(*(types.unliteral(arg) for arg in args))

    infer_global(operator)(Template)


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


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return numba_type(fields_of(kind.cls)[name][1])


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, kind: StructType, pointer: Any, name: str) -> Any:
    def read(position: int, as_type: Any) -> Any:
        word = builder.gep(builder.bitcast(pointer, I64.as_pointer()), [I64(position)])
        value = builder.load(builder.bitcast(word, as_type.as_pointer()))
        # Without this promise LLVM would read the field again after every store.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    position, annotation = fields_of(kind.cls)[name]
    field = numba_type(annotation)
    if isinstance(field, Span):
        return make_span(builder, read(position, I8.as_pointer()), read(position + 1, I64))
    return read(position, context.get_value_type(field))


@lower_cast(StructType, AddressType)
def _address_of_struct(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value
