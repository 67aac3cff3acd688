"""A kernel as a built-in function of two NumPy arrays, which costs a tenth of a call by ctypes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir

from hornbeam.jit.kernels import inline, kernel
from hornbeam.jit.primitives import I64, call_external, cgutils, primitive, types
from hornbeam.jit.spans import Array, span_at

_HEADER = object.__basicsize__
_METH_FASTCALL = 0x80
binding.add_symbol(
    "hornbeam_bool", ctypes.cast(ctypes.pythonapi.PyBool_FromLong, ctypes.c_void_p).value
)


@inline
def array_fields(array: int) -> Any:
    """The data address, shape, strides and dtype `id` of the array with this `id`.

    NumPy's headers compile these offsets into every extension, so they are fixed.
    """
    words = span_at(array + _HEADER, np.int64, 6)
    n_axes = span_at(array + _HEADER + 8, np.int32, 1)[0]
    shape, strides = span_at(words[2], np.int64, n_axes), span_at(words[3], np.int64, n_axes)
    return words[0], shape, strides, words[5]


@primitive
def _entry(typing: Any) -> Any:
    """The address of a C function. Its `self` is an array of a kernel's address and a struct's."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = I64.as_pointer()
        shape = ir.FunctionType(words, [words, words, I64])
        entry = cgutils.get_or_insert_function(builder.module, shape, "hornbeam_builtin")
        entry.linkage, inner = "internal", ir.IRBuilder(entry.append_basic_block())

        def read(pointer: Any, at: int) -> Any:
            return inner.load(inner.gep(pointer, [I64(at)]))

        pair = inner.inttoptr(read(entry.args[0], _HEADER // 8), words)
        kinds = [types.int64] * 3
        shape = context.call_conv.get_function_type(types.int64, kinds)
        operands = [read(pair, 1), read(entry.args[1], 0), read(entry.args[1], 1)]
        status, result = context.call_conv.call_function(
            inner, inner.inttoptr(read(pair, 0), shape.as_pointer()), types.int64, kinds, operands
        )
        with inner.if_then(status.is_error, likely=False):
            inner.ret(words(None))  # Python then raises SystemError.
        inner.ret(call_external(inner, "hornbeam_bool", words, [result]))
        return builder.ptrtoint(entry, I64)

    return types.int64(), emit


@kernel
def _entry_address() -> int:
    return _entry()


_NAME = ctypes.create_string_buffer(b"kernel")
_DEFINITION = (ctypes.c_int64 * 4)(ctypes.addressof(_NAME), 0, _METH_FASTCALL, 0)
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def as_builtin(target: Any, first: Any) -> Callable[[Array, Array], bool]:
    """`target` takes the struct `first`, which the caller keeps alive, and two arrays' `id`s.

    Nothing is checked, and the GIL stays held.
    """
    _DEFINITION[1] = _entry_address()
    function: Callable[[Array, Array], bool] = _new_function(
        _DEFINITION, np.array([target.address, first.address], np.int64), None
    )
    return function
