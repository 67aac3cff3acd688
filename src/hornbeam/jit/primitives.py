"""Shared pieces for operations that are written in LLVM IR.

Only the bodies of their functions may touch `cgutils`, `types` and `kinds`, which import Numba.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, update_wrapper
from typing import Any, TypeAlias

from llvmlite import ir

from hornbeam.deferred import deferred

cgutils, types = deferred("numba.core.cgutils"), deferred("numba.core.types")
kinds = deferred("hornbeam.jit.compiler.kinds")
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
Emitter: TypeAlias = Callable[[Any, Any, Any, Any], Any]
"""Writes the IR of a call, given Numba's context, a builder, the signature and the arguments."""


class Operation:
    """Something that a kernel can call: a primitive, an inline function or another kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"Only a kernel can call {self.function.__name__}.")

    def specialise(self, typing: Any, args: Any, keywords: Any) -> tuple[Any, Emitter] | None:
        return self.function(typing, *args, **keywords)

    @cached_property
    def _numba_type_(self) -> Any:
        return kinds.OperationType(self)


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation from a function of argument types that returns (signature, emitter)."""
    return Operation(define)


def call_external(builder: Any, name: str, result: Any, args: Sequence[Any]) -> Any:
    shape = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)


def fail_if(builder: Any, condition: Any) -> None:
    """If the condition holds, return from every kernel up to Python, which raises IndexError."""
    function = builder.function
    if not hasattr(function, "failure"):
        function.failure = function.append_basic_block("failure")
        ir.IRBuilder(function.failure).ret(I32(1))
    onward = function.append_basic_block()
    builder.cbranch(condition, function.failure, onward).set_weights([1, 99])
    builder.position_at_end(onward)
