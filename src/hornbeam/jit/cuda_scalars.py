"""What `simd` does to one lane, for a device where a thread is a lane.

As in a vector, a number beside a float32 becomes one, and no product is fused with a sum. Integers
are int64. So a rule gives the same bits on either device.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from hornbeam.jit.primitives import call_external, types

Operations = dict[str, Any]
_ARITHMETIC = {
    "Add": (np.add, "add", "fadd"),
    "Sub": (np.subtract, "sub", "fsub"),
    "Mult": (np.multiply, "mul", "fmul"),
    "Div": (np.divide, "", "fdiv"),
    "LShift": (np.left_shift, "shl", ""),
}
"""By the names of Python's syntax: the operation in NumPy, and in LLVM on integers and floats."""
_PRODUCTS = {"float32": "__nv_fmul_rn", "float64": "__nv_dmul_rn"}
"""libdevice never fuses these."""


def simulated() -> Operations:
    """The operations in NumPy, for numba-cuda's simulator."""

    def alike(first: Any, second: Any) -> tuple[Any, Any]:
        kind: Any = np.int64
        if isinstance(first, np.float32) or isinstance(second, np.float32):
            kind = np.float32
        elif isinstance(first, float) or isinstance(second, float):
            kind = np.float64
        return kind(first), kind(second)

    def quietly(function: Any) -> Callable[..., Any]:
        return np.errstate(all="ignore")(lambda first, second: function(*alike(first, second)))

    def reinterpret(value: Any, dtype: Any) -> Any:
        if not isinstance(value, float | np.float32):
            value = np.int64(value).astype(f"i{np.dtype(dtype).itemsize}")
        return np.asarray(value).view(dtype)[()]

    return {name: quietly(versions[0]) for name, versions in _ARITHMETIC.items()} | {
        "where": lambda condition, *choices: alike(*choices)[not condition],
        "maximum": quietly(lambda first, second: first if first > second else second),
        "minimum": quietly(lambda first, second: first if first < second else second),
        "magnitude": np.abs,
        "nearest_whole": np.rint,
        "convert": lambda value, dtype: np.asarray(value).astype(dtype)[()],
        "reinterpret": reinterpret,
    }


def _common(*kinds: Any) -> Any:
    return next((kind for kind in (types.float32, types.float64) if kind in kinds), types.int64)


def _arithmetic(on_integers: str, on_floats: str) -> Callable[..., Any]:
    def define(typing: Any, first: Any, second: Any) -> Any:
        kind = _common(first, second, None if on_integers else types.float64)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if kind.name in _PRODUCTS and on_floats == "fmul":
                return call_external(builder, _PRODUCTS[kind.name], args[0].type, args)
            return getattr(builder, on_integers if kind == types.int64 else on_floats)(*args)

        return kind(kind, kind), emit

    return define


def _extreme(symbol: str) -> Callable[..., Any]:
    def define(typing: Any, first: Any, second: Any) -> Any:
        kind = _common(first, second)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.icmp_signed if kind == types.int64 else builder.fcmp_ordered
            return builder.select(compare(symbol, *args), *args)

        return kind(kind, kind), emit

    return define


def _from_libdevice(name: str) -> Callable[..., Any]:
    def define(typing: Any, value: Any) -> Any:
        symbol = f"__nv_{name}{'f' * (value == types.float32)}"
        return value(value), lambda _, builder, __, args: call_external(
            builder, symbol, args[0].type, args
        )

    return define


def _where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    kind = _common(if_true, if_false)
    return kind(types.boolean, kind, kind), lambda _, builder, __, args: builder.select(*args)


def _convert(typing: Any, value: Any, dtype: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], value, dtype.dtype)

    return dtype.dtype(value, dtype), emit


def _reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = args[0]
        if value.bitwidth > dtype.dtype.bitwidth:
            bits = builder.trunc(bits, ir.IntType(dtype.dtype.bitwidth))
        return builder.bitcast(bits, context.get_value_type(dtype.dtype))

    return dtype.dtype(value, dtype), emit


def compiled(intrinsic: Callable[..., Any]) -> Operations:
    """The operations in LLVM IR, given numba-cuda's `intrinsic` decorator."""
    definitions = {name: _arithmetic(*versions[1:]) for name, versions in _ARITHMETIC.items()} | {
        "where": _where,
        "maximum": _extreme(">"),
        "minimum": _extreme("<"),
        "magnitude": _from_libdevice("fabs"),
        "nearest_whole": _from_libdevice("rint"),
        "convert": _convert,
        "reinterpret": _reinterpret,
    }
    return {name: intrinsic(define) for name, define in definitions.items()}
