"""What a kernel asks of the operating system: to start a thread, to yield and to sleep."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir

from hornbeam.jit.kernels import inline
from hornbeam.jit.primitives import I8, I32, I64, call_external, cgutils, primitive, types
from hornbeam.jit.spans import Int64s, stack

_LONG = ir.IntType(8 * ctypes.sizeof(ctypes.c_long))
_IS_LINUX = sys.platform == "linux"
_MASK_WORDS = 16


def _system_function(name: str, function: Any, result: Any, *parameters: Any) -> Any:
    """It takes a tuple of integers, which stand for addresses too."""
    binding.add_symbol(f"hornbeam_{name}", ctypes.cast(function, ctypes.c_void_p).value)

    def define(typing: Any, operands: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = map(builder.trunc, cgutils.unpack_tuple(builder, args[0]), parameters)
            return builder.sext(call_external(builder, f"hornbeam_{name}", result, [*words]), I64)

        return types.int64(types.Tuple([types.int64] * len(parameters))), emit

    return primitive(define)


if sys.platform == "win32":
    _library = ctypes.windll.kernel32
    _yield_in_c, _sleep_in_c, _MILLISECOND = _library.SwitchToThread, _library.Sleep, 1
else:
    _library = ctypes.CDLL(None)
    _yield_in_c, _sleep_in_c, _MILLISECOND = _library.sched_yield, _library.usleep, 1000
_yield = _system_function("yield", _yield_in_c, I32)
_sleep = _system_function("sleep", _sleep_in_c, I32, I32)
_new_thread = _system_function("start", ctypes.pythonapi.PyThread_start_new_thread, _LONG, I64, I64)
if _IS_LINUX:
    _current_core = _system_function("current_core", _library.sched_getcpu, I32)
    _get_cores = _system_function("get_cores", _library.pthread_getaffinity_np, I32, I64, I64, I64)
    _set_cores = _system_function("set_cores", _library.pthread_setaffinity_np, I32, I64, I64, I64)


@inline
def yield_core() -> None:
    _yield(())


@inline
def sleep_briefly() -> None:
    _sleep((_MILLISECOND,))


@primitive
def address_of(typing: Any, span: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(args[0], 0), I64)

    return types.int64(span), emit


@primitive
def _thread_entry(typing: Any) -> Any:
    """The address of the C function that a new thread runs. See `start_thread`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(ir.VoidType(), [I8.as_pointer()])
        entry = cgutils.get_or_insert_function(builder.module, shape, "hornbeam_thread_entry")
        entry.linkage, inner = "internal", ir.IRBuilder(entry.append_basic_block())
        launch = inner.bitcast(entry.args[0], I64.as_pointer())
        task, first, second, count = (inner.load(inner.gep(launch, [I64(at)])) for at in range(4))
        kinds = [types.int64, types.int64]
        shape = context.call_conv.get_function_type(types.none, kinds)
        task = inner.inttoptr(task, shape.as_pointer())
        context.call_conv.call_function(inner, task, types.none, kinds, [first, second])
        inner.atomic_rmw("sub", inner.inttoptr(count, I64.as_pointer()), I64(1), "acq_rel")
        inner.ret_void()
        return builder.ptrtoint(entry, I64)

    return types.int64(), emit


@inline
def _move_off_current_core(thread: int) -> None:
    """In a virtual machine, Linux may leave a new thread beside its parent for many milliseconds.

    The thread is barred from this core for a moment, and may then run wherever it could before.
    """
    cores, core = stack(np.int64, _MASK_WORDS), _current_core(())
    request = thread, 8 * _MASK_WORDS, address_of(cores)
    if 0 <= core < 64 * _MASK_WORDS and _get_cores(request) == 0:
        allowed = cores[core >> 6]
        cores[core >> 6] = allowed & ~(1 << (core & 63))
        _set_cores(request)
        cores[core >> 6] = allowed
        _set_cores(request)


@inline
def _stay(thread: int) -> None:
    """Only Linux has these calls."""


_place = _move_off_current_core if _IS_LINUX else _stay


@inline
def start_thread(launch: Int64s) -> bool:
    """Whether a thread started. It must still be running when this returns.

    It calls the kernel at `launch[0]` on the next two words, then lowers the count at `launch[3]`.
    """
    thread = _new_thread((_thread_entry(), address_of(launch)))
    if thread != -1:
        _place(thread)
    return thread != -1
