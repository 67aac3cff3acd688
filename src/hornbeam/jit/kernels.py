"""The `kernel` and `inline` decorators.

Kernels call one another by symbol, so each is compiled alone, to an object file. Python calls them
by ctypes, which releases the GIL. The compiler is imported only if one is not in the cache.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import typing
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from hornbeam.deferred import deferred
from hornbeam.jit import cache
from hornbeam.jit.loader import load
from hornbeam.jit.primitives import Emitter, Operation, kinds, primitive
from hornbeam.jit.structs import word_count, word_maker
from hornbeam.jit.waiting import LOCK, run_on_compiler_thread

compiler = deferred("hornbeam.jit.compiler")
Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: dict[str, Kernel] = {}
_announced = threading.Lock()


def inline(function: Function) -> Function:
    return typing.cast(Function, Inline(function))


def kernel(function: Function) -> Function:
    return typing.cast(Function, Kernel(function, ""))


def variant(name: str) -> Callable[[Function], Function]:
    """`kernel` for a closure. `name` distinguishes it from others with the same source."""

    def decorate(function: Function) -> Function:
        return typing.cast(Function, Kernel(function, f".{name}"))

    return decorate


class Inline(Operation):
    def specialise(self, typing: Any, args: Any, keywords: Any) -> tuple[Any, Emitter] | None:
        return compiler.inline_call(self.function, args, keywords)


class Kernel(Operation):
    def __init__(self, function: Callable[..., Any], suffix: str) -> None:
        super().__init__(function)
        self.name = f"{function.__module__}.{function.__name__}{suffix}"
        self._address = 0
        self._compiled: cache.CompiledKernel | None = None
        KERNELS[self.name] = self
        cache.note_sources(function.__module__)

    def __call__(self, *args: Any) -> Any:
        run, parameters, result_type = self._entry
        words = [word for make, value in zip(parameters, args, strict=True) for word in make(value)]
        result, exception = result_type(), ctypes.c_void_p()
        if run(ctypes.byref(result), ctypes.byref(exception), *words) > 0:
            raise IndexError(
                f"{self.name} has an index, a shift or a conversion out of range. "
                "This is a bug in Hornbeam."
            )
        return result.value

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @property
    def address(self) -> int:
        if not self._address:
            entry = self._compiled or cache.load(self.name, self.function.__module__)
            if entry is None:
                _announce()
                entry = self.compile()
            for callee in entry.callees:
                KERNELS[callee].address  # noqa: B018
            with LOCK:
                self._address = self._address or load(entry.code, entry.symbol)
        return self._address

    @cached_property
    def annotations(self) -> list[Any]:
        """The parameters' annotations, followed by the result's."""
        return list(typing.get_type_hints(self.function, include_extras=True).values())

    @cached_property
    def _entry(self) -> tuple[Any, list[Any], Any]:
        *parameters, result = self.annotations
        c_types: list[Any] = [ctypes.c_void_p, ctypes.c_void_p]
        for annotation in parameters:
            c_types += [_c_type(annotation)] * word_count(annotation)
        run = ctypes.CFUNCTYPE(ctypes.c_int32, *c_types)(self.address)
        return run, list(map(word_maker, parameters)), _c_type(result)

    @cached_property
    def _numba_type_(self) -> Any:
        return kinds.KernelType(self)

    @property
    def is_cached(self) -> bool:
        return cache.load(self.name, self.function.__module__) is not None

    def compile(self) -> cache.CompiledKernel:
        """Compile it into the cache. Of the kernels that it calls, only annotations are read."""

        def work() -> None:
            if self._compiled is None:  # Several threads may want it at once.
                self._compiled = compiler.compile_kernel(self)
                cache.save(self.name, self.function.__module__, self._compiled)

        run_on_compiler_thread(work)
        return typing.cast(cache.CompiledKernel, self._compiled)

    def specialise(self, typing: Any, args: Any, keywords: Any) -> tuple[Any, Emitter] | None:
        return compiler.kernel_call(self, typing, args, keywords)


def _c_type(annotation: Any) -> Any:
    return ctypes.c_double if annotation is float else ctypes.c_int64


def _named(name: str) -> Kernel:
    return KERNELS[name]


def _announce() -> None:
    if _announced.acquire(blocking=False):
        outlook = (
            "Each is compiled when it is first needed, and cached for later runs."
            if cache.folder()
            else "Set NUMBA_CACHE_DIR to a private, writable folder to cache them."
        )
        print(f"Hornbeam is compiling kernels for this machine. {outlook}", file=sys.stderr)


@primitive
def call(typing: Any, task: Any, args: Any) -> Any:
    """Run a task that returns nothing on a tuple of arguments of exactly its types."""
    return compiler.task_call(args)
