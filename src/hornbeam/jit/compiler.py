"""The `kernel` and `inline` decorators.

A kernel goes through `inference`, `lowering` and `machine_code` to an object file. Kernels call one
another by symbol, so each is compiled alone. Python calls them by ctypes, which releases the GIL.
"""

from __future__ import annotations

import ctypes
import gc
import inspect
import itertools
import sys
import threading
import time
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Any, TypeAlias, TypeVar

from numba.core import cgutils, config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typeconv import Conversion
from numba.core.typing import fold_arguments
from numba.extending import lower_cast, models, register_model

from hornbeam.jit import cache
from hornbeam.jit.inference import infer
from hornbeam.jit.lowering import Unit, emit_call, lower, refresh, shape_of
from hornbeam.jit.machine_code import assemble, load
from hornbeam.jit.primitives import I8, Emitter, Operation, OperationType, primitive
from hornbeam.jit.spans import Span
from hornbeam.jit.structs import ADDRESS, AddressType, StructType, numba_type, word_maker

Function = TypeVar("Function", bound=Callable[..., Any])
Task: TypeAlias = Annotated[Any, ADDRESS]
"""A kernel chosen at run time. In a struct, it is compiled only if it is put there."""
Context: TypeAlias = Annotated[Any, ADDRESS]
"""A struct of any type."""

KERNELS: dict[str, Kernel] = {}
_announced = threading.Event()
_serial_numbers = itertools.count()


def inline(function: Function) -> Function:
    return typing.cast(Function, Inline(function))


def kernel(function: Function) -> Function:
    return typing.cast(Function, Kernel(function, ""))


def variant(name: str) -> Callable[[Function], Function]:
    """`kernel` for a closure. `name` tells it from others made from the same source."""

    def decorate(function: Function) -> Function:
        return typing.cast(Function, Kernel(function, f".{name}"))

    return decorate


class Inline(Operation):
    def specialise(self, typing: Any, args: Any, keywords: Any) -> tuple[Any, Emitter]:
        declared = inspect.signature(self.function)
        parameters = fold_arguments(
            declared,
            args,
            keywords,
            lambda position, parameter, kind: kind,
            lambda position, parameter, default: types.Omitted(default),
            lambda position, parameter, kinds: types.StarArgTuple(kinds),
        )
        typed = infer(self.function, tuple(parameters))
        units: list[Unit] = []

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if not units:  # Inference also tries types that it then gives up.
                symbol = f"{self.function.__name__}.{next(_serial_numbers)}"
                units.append(lower(typed, symbol, is_inline=True))
            context.active_code_library.add_linking_library(units[0])
            callee = _declare(builder, units[0].symbol, signature)
            return emit_call(builder, callee, signature, values, may_fail=True)

        return typed.result(*parameters).replace(pysig=declared), emit


class Kernel(Operation):
    def __init__(self, function: Callable[..., Any], suffix: str) -> None:
        super().__init__(function)
        self.name = f"{function.__module__}.{function.__name__}{suffix}"
        self._address = 0
        KERNELS[self.name] = self

    def __call__(self, *args: Any) -> Any:
        run, parameters, result_type = self._entry
        words = [word for make, value in zip(parameters, args, strict=True) for word in make(value)]
        result, exception = result_type(), ctypes.c_void_p()
        if run(ctypes.byref(result), ctypes.byref(exception), *words) > 0:
            raise IndexError(f"{self.name} went outside an array. This is a bug in Hornbeam.")
        return result.value

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @property
    def address(self) -> int:
        if not self._address:
            with global_compiler_lock:
                self._address = self._address or self._load()
        return self._address

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True)

    @cached_property
    def signature(self) -> Any:
        *parameters, result = (numba_type(kind) for kind in self._annotations.values())
        return result(*parameters)

    @cached_property
    def _entry(self) -> tuple[Any, list[Any], Any]:
        *parameters, result = self._annotations.values()
        c_types: list[Any] = [ctypes.c_void_p, ctypes.c_void_p]
        for kind in self.signature.args:
            c_type = ctypes.c_double if kind == types.float64 else ctypes.c_int64
            c_types += [c_type] * (2 if isinstance(kind, Span) else 1)
        run = ctypes.CFUNCTYPE(ctypes.c_int32, *c_types)(self.address)
        return (
            run,
            list(map(word_maker, parameters)),
            ctypes.c_double if result is float else ctypes.c_int64,
        )

    @cached_property
    def _numba_type_(self) -> KernelType:
        return KernelType(self)

    @property
    def is_cached(self) -> bool:
        return cache.load(self.name, self.function.__module__) is not None

    def compile(self) -> cache.Entry:
        """Into the cache. Of the kernels that it calls, it needs only the signatures."""
        with global_compiler_lock, _compiling.running(), _without_collection():
            refresh()
            typed = infer(self.function, self.signature.args, self.signature.return_type)
            unit = lower(typed, self.name, is_inline=False)
            entry = cache.Entry(unit.symbol, list(unit.callees), assemble(unit))
        cache.save(self.name, self.function.__module__, entry)
        return entry

    def _load(self) -> int:
        entry = cache.load(self.name, self.function.__module__)
        if entry is None:
            _announce()
            entry = self.compile()
        for callee in entry.callees:
            assert KERNELS[callee].address
        return load(entry.code, entry.symbol)

    def declare(self, context: Any, builder: Any) -> Any:
        context.active_code_library.callees[self.name] = None
        return _declare(builder, self.name, self.signature)

    def specialise(self, typing: Any, args: Any, keywords: Any) -> tuple[Any, Emitter] | None:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _emit_call(context, builder, self.declare(context, builder), signature, values)

        signature = typing.resolve_overload(self, [self.signature], args, keywords)
        return None if signature is None else (signature, emit)


class _Stopwatch:
    """Runs while a kernel is being compiled. Only the holder of the compiler's lock starts it."""

    def __init__(self) -> None:
        self.state: tuple[float, float | None] = 0.0, None
        """The seconds counted so far, and when it was started, if it is running."""

    @contextmanager
    def running(self) -> Iterator[None]:
        counted, started = self.state[0], time.monotonic()
        self.state = counted, started
        try:
            yield
        finally:
            self.state = counted + time.monotonic() - started, None


_compiling = _Stopwatch()


def working_time() -> float:
    """Like `time.monotonic`, but it stands still while kernels are being compiled."""
    counted, started = _compiling.state
    return (time.monotonic() if started is None else started) - counted


@contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler's many objects would have the collector sweep the whole heap time and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _named(name: str) -> Kernel:
    return KERNELS[name]


def _announce() -> None:
    if not _announced.is_set():
        _announced.set()
        outlook = (
            "This happens once."
            if cache.folder()
            else "Set NUMBA_CACHE_DIR to a private, writable folder to make this happen once."
        )
        print(f"Hornbeam is compiling its kernels for this machine. {outlook}", file=sys.stderr)


def _declare(builder: Any, symbol: str, signature: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, shape_of(signature), symbol)


def _emit_call(context: Any, builder: Any, callee: Any, signature: Any, args: Any) -> Any:
    """Only a check of an index can fail in a kernel."""
    return emit_call(builder, callee, signature, args, may_fail=config.BOUNDSCHECK)


class KernelType(OperationType):
    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if other == ADDRESS else None


register_model(KernelType)(models.OpaqueModel)


@lower_cast(KernelType, AddressType)
def _address_of_kernel(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.bitcast(source.operation.declare(context, builder), I8.as_pointer())


@lower_cast(StructType, AddressType)
def _address_of_struct(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@primitive
def call(typing: Any, task: Any, args: Any) -> Any:
    """Run a task that returns nothing on a tuple of arguments of exactly its types."""
    inner = types.none(*(types.unliteral(kind) for kind in args))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = builder.bitcast(values[0], shape_of(inner).as_pointer())
        return _emit_call(context, builder, callee, inner, cgutils.unpack_tuple(builder, values[1]))

    return types.none(ADDRESS, args), emit
