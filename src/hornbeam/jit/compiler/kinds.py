"""Numba types for the values in kernels, and their representations in LLVM.

Numba treats two types as equal if they have the same `key`, which by default is their name.
"""

from __future__ import annotations

import typing
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import types
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

from hornbeam.jit.primitives import I8, Emitter, Operation
from hornbeam.jit.structs import BY_ADDRESS


class Span(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Span({item})")

    @property
    def key(self) -> Any:
        return self.item

    @property
    def value(self) -> Any:
        return types.int64 if isinstance(self.item, types.Integer) else self.item


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: Span) -> None:
        super().__init__(manager, span, [("data", types.voidptr), ("size", types.int64)])


class Vector(types.Type):
    def __init__(self, item: Any, lanes: int) -> None:
        self.item, self.lanes = item, lanes
        super().__init__(f"Vector({item}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        item = manager.lookup(vector.item).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item, vector.lanes))


class AddressType(types.Type):
    """The untyped address of a kernel or a struct."""


ADDRESS = AddressType("Address")


class StructType(types.Type):
    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    @property
    def key(self) -> Any:
        return self.cls

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if other == ADDRESS else None


@register_model(AddressType)
@register_model(StructType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, I8.as_pointer())


class OperationType(types.Callable, types.Dummy):
    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self.emitters: dict[Any, Emitter] = {}
        super().__init__(operation.function.__name__)

    @property
    def key(self) -> Operation:
        return self.operation

    def get_call_type(self, typing: Any, args: Any, keywords: Any) -> Any:
        found = self.operation.specialise(typing, args, dict(keywords))
        if found is None:
            return None
        signature, self.emitters[found[0].args] = found
        return signature

    def get_call_signatures(self) -> Any:
        return [], True

    def get_impl_key(self, signature: Any) -> Operation:
        return self.operation


class KernelType(OperationType):
    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if other == ADDRESS else None


register_model(OperationType)(models.OpaqueModel)
register_model(KernelType)(models.OpaqueModel)


def numba_type(annotation: Any) -> Any:
    scalars = {int: types.int64, bool: types.int64, float: types.float64, type(None): types.none}
    origin = typing.get_origin(annotation)
    if origin is tuple:
        return Span(StructType(typing.get_args(annotation)[0]))
    if origin is Annotated:
        dtype = annotation.__metadata__[0]
        if dtype is BY_ADDRESS:
            return ADDRESS
        item = from_dtype(np.dtype(dtype))
        return item if annotation.__origin__ is Any else Span(item)
    return scalars.get(annotation) or StructType(annotation)
