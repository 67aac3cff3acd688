"""The `kernel` and `inline` decorators.

Numba turns a kernel into an object file, and there its part ends. Kernels call one another by
symbol, so none is optimised twice, and Python calls them through ctypes, which releases the GIL.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import time
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Annotated, Any, TypeAlias, TypeVar

import numba
from llvmlite import binding
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model

from hornbeam.jit import cache
from hornbeam.jit.primitives import I8, primitive
from hornbeam.jit.spans import Span
from hornbeam.jit.structs import ADDRESS, AddressType, StructType, numba_type, word_maker

Function = TypeVar("Function", bound=Callable[..., Any])
Task: TypeAlias = Annotated[Any, ADDRESS]
"""A kernel chosen at run time. In a struct, it is compiled only if it is put there."""
Context: TypeAlias = Annotated[Any, ADDRESS]
"""A struct of any type."""

_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
KERNELS: dict[str, Kernel] = {}
_announced = threading.Event()


def inline(function: Function) -> Function:
    return typing.cast(Function, numba.njit(function, forceinline=True, **_OPTIONS))


def kernel(function: Function) -> Function:
    return typing.cast(Function, Kernel(function, ""))


def variant(name: str) -> Callable[[Function], Function]:
    """`kernel` for a closure. `name` tells it from others made from the same source."""

    def decorate(function: Function) -> Function:
        return typing.cast(Function, Kernel(function, f".{name}"))

    return decorate


class Kernel:
    def __init__(self, function: Callable[..., Any], suffix: str) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = f"{function.__module__}.{function.__name__}{suffix}"
        self._engine: Any = None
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
                self._address = self._address or self._link(self._load_or_compile())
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
        lower_builtin(self, types.VarArg(types.Any))(self._emit_call)
        return KernelType(self)

    def _load_or_compile(self) -> cache.Entry:
        entry = cache.load(self.name, self.function.__module__)
        if entry is None:
            _announce()
            with _compiling.running():
                entry = self._compile()
            cache.save(self.name, self.function.__module__, entry)
        return entry

    def _compile(self) -> cache.Entry:
        compiled = numba.njit(self.signature, **_OPTIONS)(self.function)
        (result,) = compiled.overloads.values()
        module = result.library._final_module
        callees = [function.name for function in module.functions if function.name in KERNELS]
        return cache.Entry(result.fndesc.mangled_name, callees, result.library._compiled_object)

    def _link(self, entry: cache.Entry) -> int:
        for callee in entry.callees:
            assert KERNELS[callee].address
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine()
        # An engine each: Numba numbers its symbols anew in every process, so two may clash.
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(entry.code))
        self._engine.finalize_object()
        address: int = self._engine.get_function_address(entry.symbol)
        binding.add_symbol(self.name, address)
        return address

    def declare(self, context: Any, builder: Any) -> Any:
        assert self.address
        shape = context.call_conv.get_function_type(self.signature.return_type, self.signature.args)
        return cgutils.get_or_insert_function(builder.module, shape, self.name)

    def _emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_call(context, builder, self.declare(context, builder), signature, args)


class _Stopwatch:
    """Runs while a kernel is being compiled. Only the holder of the compiler's lock starts it."""

    def __init__(self) -> None:
        self.state: tuple[float, float | None] = 0.0, None
        """The seconds counted so far, and when it was started, if it is running."""

    @contextmanager
    def running(self) -> Iterator[None]:
        counted, started = self.state
        if started is not None:  # A callee is compiled inside its caller.
            yield
            return
        self.state = counted, (started := time.monotonic())
        try:
            yield
        finally:
            self.state = counted + time.monotonic() - started, None


_compiling = _Stopwatch()


def working_time() -> float:
    """Like `time.monotonic`, but it stands still while kernels are being compiled."""
    counted, started = _compiling.state
    return (time.monotonic() if started is None else started) - counted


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


def _emit_call(context: Any, builder: Any, callee: Any, signature: Any, args: Any) -> Any:
    status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, args
    )
    if numba.config.BOUNDSCHECK:  # Nothing else in a kernel can fail.
        with builder.if_then(status.is_error):
            context.call_conv.return_status_propagate(builder, status)
    return result


class KernelType(types.Callable, types.Dummy):
    def __init__(self, target: Kernel) -> None:
        self.kernel = target
        super().__init__(f"Kernel({target.name})")

    def get_call_type(self, typing: Any, args: Any, kws: Any) -> Any:
        return typing.resolve_overload(self, [self.kernel.signature], args, kws)

    def get_call_signatures(self) -> Any:
        return [self.kernel.signature], False

    def get_impl_key(self, signature: Any) -> Kernel:
        return self.kernel

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if other == ADDRESS else None


register_model(KernelType)(models.OpaqueModel)


@lower_cast(KernelType, AddressType)
def _address_of_kernel(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.bitcast(source.kernel.declare(context, builder), I8.as_pointer())


@lower_cast(StructType, AddressType)
def _address_of_struct(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@primitive
def call(typing: Any, task: Any, args: Any) -> Any:
    """Run a task that returns nothing on a tuple of arguments of exactly its types."""
    inner = types.none(*(types.unliteral(kind) for kind in args))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = context.call_conv.get_function_type(inner.return_type, inner.args)
        callee = builder.bitcast(values[0], shape.as_pointer())
        return _emit_call(context, builder, callee, inner, cgutils.unpack_tuple(builder, values[1]))

    return types.none(ADDRESS, args), emit
