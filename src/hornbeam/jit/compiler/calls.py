"""Type and lower the calls of inline functions, kernels and tasks."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import cgutils, types
from numba.core.typing import fold_arguments
from numba.extending import lower_cast

from hornbeam.jit import settings
from hornbeam.jit.compiler.kinds import ADDRESS, AddressType, KernelType, numba_type
from hornbeam.jit.compiler.lowering import Unit, emit_call, function_type, lower
from hornbeam.jit.compiler.type_inference import infer
from hornbeam.jit.primitives import I8, Emitter

_serial_numbers = itertools.count()


def inline_call(function: Callable[..., Any], args: Any, keywords: Any) -> tuple[Any, Emitter]:
    declared = inspect.signature(function)
    parameters = fold_arguments(
        declared,
        args,
        keywords,
        lambda position, parameter, kind: kind,
        lambda position, parameter, default: types.Omitted(default),
        lambda position, parameter, kinds: types.StarArgTuple(kinds),
    )
    typed = infer(function, tuple(parameters))
    units: list[Unit] = []

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not units:  # Inference also tries types that it then gives up.
            symbol = f"{function.__name__}.{next(_serial_numbers)}"
            units.append(lower(typed, symbol, is_inline=True))
        context.active_code_library.add_linking_library(units[0])
        callee = _declare(builder, units[0].symbol, signature)
        return emit_call(builder, callee, signature, values, may_fail=True)

    return typed.result(*parameters).replace(pysig=declared), emit


@cache
def signature_of(kernel: Any) -> Any:
    *parameters, result = map(numba_type, kernel.annotations)
    return result(*parameters)


def kernel_call(kernel: Any, typing: Any, args: Any, keywords: Any) -> tuple[Any, Emitter] | None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_call(builder, _declare_kernel(kernel, context, builder), signature, values)

    signature = typing.resolve_overload(kernel, [signature_of(kernel)], args, keywords)
    return None if signature is None else (signature, emit)


def task_call(args: Any) -> tuple[Any, Emitter]:
    inner = types.none(*(types.unliteral(kind) for kind in args))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = builder.bitcast(values[0], function_type(inner).as_pointer())
        return _emit_call(builder, callee, inner, cgutils.unpack_tuple(builder, values[1]))

    return types.none(ADDRESS, args), emit


@lower_cast(KernelType, AddressType)
def _address_of_kernel(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.bitcast(_declare_kernel(source.operation, context, builder), I8.as_pointer())


def _declare_kernel(kernel: Any, context: Any, builder: Any) -> Any:
    context.active_code_library.callees[kernel.name] = None
    return _declare(builder, kernel.name, signature_of(kernel))


def _declare(builder: Any, symbol: str, signature: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, function_type(signature), symbol)


def _emit_call(builder: Any, callee: Any, signature: Any, args: Any) -> Any:
    """A kernel can fail only when bounds checks are on."""
    return emit_call(builder, callee, signature, args, may_fail=settings.IS_CHECKED)
