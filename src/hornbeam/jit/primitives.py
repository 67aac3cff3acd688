"""Shared pieces for operations that are written in LLVM IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation from a function of argument types that returns (signature, emitter)."""
    return intrinsic(prefer_literal=True)(define)  # type: ignore[no-any-return, unused-ignore]


def type_operator(operator: Any, result_of: Callable[..., Any]) -> None:
    """Let `operator` take the argument types for which `result_of` gives a signature.

    Numba's `overload` would do too, but it runs the whole compiler once for each use.
    """

    class Template(AbstractTemplate):
        def generic(self, args: Sequence[Any], kws: Any) -> Any:
            return result_of(*(types.unliteral(arg) for arg in args))

    infer_global(operator)(Template)


def call_external(builder: Any, name: str, result: Any, args: Sequence[Any]) -> Any:
    shape = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)
