"""Structs: frozen dataclasses that a kernel receives as one pointer.

A field is an int, a bool, a float, a task, a struct, a tuple of structs, an array
(`Annotated[Array, dtype]`) or one record (`Annotated[Any, dtype]`, given as an array of one).
Fields never change; the contents of arrays and records may. Each takes a word, or two for a span.
"""

from __future__ import annotations

import dataclasses
import struct
import typing
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Annotated, Any, dataclass_transform

import numpy as np
from numba import from_dtype
from numba.core import types
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from hornbeam.jit.primitives import I8, I64
from hornbeam.jit.spans import Array, Span, make_span


@dataclass_transform(frozen_default=True, eq_default=False)
class Struct:
    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)

    @property
    def _class(self) -> Any:
        return type(self)

    @cached_property
    def _words(self) -> Array:
        words: list[int] = []
        tuples: list[tuple[int, Any]] = []
        for name, make in _field_makers(self._class).items():
            value = getattr(self, name)
            if make is None:
                tuples.append((len(words), value))
            words += (0, len(value)) if make is None else make(value)
        # The addresses of a tuple's structs follow the fields.
        packed = np.array(words + [item.address for _, items in tuples for item in items], np.int64)
        after = packed.ctypes.data + 8 * len(words) if tuples else 0
        for position, items in tuples:
            packed[position] = after
            after += 8 * len(items)
        return self.__dict__.setdefault("_words", packed)  # type: ignore[no-any-return, unused-ignore]

    @cached_property
    def address(self) -> int:
        return int(self._words.ctypes.data)

    def __getstate__(self) -> dict[str, Any]:
        """Addresses mean nothing in a copy."""
        return {name: getattr(self, name) for name in _fields(self._class)}


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def word_maker(annotation: Any) -> Callable[[Any], tuple[Any, ...]]:
    """A function that gives what stands for a value in a kernel's arguments or in a struct."""
    if annotation in (int, bool, float):
        kind = float if annotation is float else int
        return lambda value: (kind(value),)
    if typing.get_origin(annotation) is not Annotated:
        return partial(_struct_words, annotation)
    if annotation.__metadata__[0] is ADDRESS:
        return lambda value: (0 if value is None else value.address,)
    n_words = 1 if annotation.__origin__ is Any else 2
    return partial(_array_words, np.dtype(annotation.__metadata__[0]), n_words)


@cache
def _field_makers(cls: Any) -> dict[str, Any]:
    """As `word_maker`, but a float is its bits, and a tuple has None."""

    def maker(annotation: Any) -> Any:
        if annotation is float:
            return lambda value: struct.unpack("q", struct.pack("d", value))
        return None if typing.get_origin(annotation) is tuple else word_maker(annotation)

    return {name: maker(annotation) for name, (_, annotation) in _fields(cls).items()}


def _struct_words(kind: type, value: Any) -> tuple[int]:
    if not isinstance(value, kind):
        raise TypeError(f"A kernel expected {kind.__name__}, not {type(value).__name__}.")
    return (value.address,)  # type: ignore[attr-defined]


def _array_words(dtype: np.dtype[Any], n_words: int, value: Array) -> tuple[int, ...]:
    if value.dtype != dtype or not value.flags.c_contiguous:
        raise TypeError(f"A kernel expected a contiguous {dtype} array.")
    return (value.ctypes.data, value.size)[:n_words]


def numba_type(annotation: Any) -> Any:
    scalars = {int: types.int64, bool: types.int64, float: types.float64, type(None): types.none}
    origin = typing.get_origin(annotation)
    if origin is tuple:
        return Span(StructType(typing.get_args(annotation)[0]))
    if origin is Annotated:
        dtype = annotation.__metadata__[0]
        if dtype is ADDRESS:
            return ADDRESS
        item = from_dtype(np.dtype(dtype))
        return item if annotation.__origin__ is Any else Span(item)
    return scalars.get(annotation) or StructType(annotation)


@cache
def _fields(cls: Any) -> dict[str, tuple[int, Any]]:
    """Each field's first word and its annotation."""
    fields, position = {}, 0
    for name, annotation in typing.get_type_hints(cls, include_extras=True).items():
        fields[name] = position, annotation
        position += 2 if isinstance(numba_type(annotation), Span) else 1
    return fields


class AddressType(types.Type):
    """Where a kernel or a struct is, its type forgotten."""


ADDRESS = AddressType("Address")


class StructType(types.Type):
    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if other == ADDRESS else None


@register_model(AddressType)
@register_model(StructType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, I8.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return numba_type(_fields(kind.cls)[name][1])


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, kind: StructType, pointer: Any, name: str) -> Any:
    def read(position: int, as_type: Any) -> Any:
        word = builder.gep(builder.bitcast(pointer, I64.as_pointer()), [I64(position)])
        value = builder.load(builder.bitcast(word, as_type.as_pointer()))
        # Without this promise LLVM would read the field again after every store.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    position, annotation = _fields(kind.cls)[name]
    field = numba_type(annotation)
    if isinstance(field, Span):
        return make_span(builder, read(position, I8.as_pointer()), read(position + 1, I64))
    return read(position, context.get_value_type(field))
