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
from typing import Annotated, Any, TypeAlias, dataclass_transform

import numpy as np

from hornbeam.jit.spans import Array, data_address

BY_ADDRESS = "by address"
Task: TypeAlias = Annotated[Any, BY_ADDRESS]
"""A kernel chosen at run time. In a struct, it is compiled only if it is put there."""
Context: TypeAlias = Annotated[Any, BY_ADDRESS]
"""A struct of any type."""


@dataclass_transform(frozen_default=True, eq_default=False)
class Struct:
    """Subclasses inherit these methods, since `dataclass` takes a millisecond to generate them."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` would work one out.
        dataclasses.dataclass(init=False, eq=False, repr=False)(cls)

    def __init__(self, *values: Any, **named: Any) -> None:
        fields, names = self.__dict__, self._class.__dataclass_fields__
        fields.update(zip(names, values, strict=False), **named)
        if len(values) + len(named) != len(names) or fields.keys() != names.keys():
            raise TypeError(f"{type(self).__name__} takes each of {', '.join(names)} once.")

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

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
        after = data_address(packed) + 8 * len(words) if tuples else 0
        for position, items in tuples:
            packed[position] = after
            after += 8 * len(items)
        return self.__dict__.setdefault("_words", packed)  # type: ignore[no-any-return, unused-ignore]

    @cached_property
    def address(self) -> int:
        return data_address(self._words)

    def __getstate__(self) -> dict[str, Any]:
        """Addresses mean nothing in a copy."""
        return {name: getattr(self, name) for name in fields_of(self._class)}


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def word_count(annotation: Any) -> int:
    origin = typing.get_origin(annotation)
    return 2 if origin is tuple or (origin is Annotated and annotation.__origin__ is not Any) else 1


def word_maker(annotation: Any) -> Callable[[Any], tuple[Any, ...]]:
    """A function that converts a value to its 64-bit words in a kernel's arguments or a struct."""
    if annotation in (int, bool, float):
        kind = float if annotation is float else int
        return lambda value: (kind(value),)
    if typing.get_origin(annotation) is not Annotated:
        return partial(_struct_words, annotation)
    if annotation.__metadata__[0] is BY_ADDRESS:
        return lambda value: (0 if value is None else value.address,)
    return partial(_array_words, np.dtype(annotation.__metadata__[0]), word_count(annotation))


@cache
def _field_makers(cls: Any) -> dict[str, Any]:
    """As `word_maker`, but a float is its bits, and a tuple has None."""

    def maker(annotation: Any) -> Any:
        if annotation is float:
            return lambda value: struct.unpack("q", struct.pack("d", value))
        return None if typing.get_origin(annotation) is tuple else word_maker(annotation)

    return {name: maker(annotation) for name, (_, annotation) in fields_of(cls).items()}


def _struct_words(kind: type, value: Any) -> tuple[int]:
    if not isinstance(value, kind):
        raise TypeError(f"A kernel expected {kind.__name__}, not {type(value).__name__}.")
    return (value.address,)  # type: ignore[attr-defined]


def _array_words(dtype: np.dtype[Any], n_words: int, value: Array) -> tuple[int, ...]:
    if value.dtype != dtype or not value.flags.c_contiguous:
        raise TypeError(f"A kernel expected a contiguous {dtype} array.")
    return (data_address(value), value.size)[:n_words]


@cache
def fields_of(cls: Any) -> dict[str, tuple[int, Any]]:
    """Each field's first word and its annotation."""
    fields, position = {}, 0
    for name, annotation in typing.get_type_hints(cls, include_extras=True).items():
        fields[name] = position, annotation
        position += word_count(annotation)
    return fields
