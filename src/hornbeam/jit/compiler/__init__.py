"""The part of `jit` that imports Numba.

A kernel goes through `type_inference`, `lowering` and `machine_code` to an object file. Importing
this package registers the types in `kinds`, and their `operators`, with Numba.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from hornbeam.jit.cache import CompiledKernel
from hornbeam.jit.compiler import operators, vectors  # noqa: F401
from hornbeam.jit.compiler.calls import inline_call, kernel_call, signature_of, task_call
from hornbeam.jit.compiler.lowering import lower, refresh
from hornbeam.jit.compiler.machine_code import assemble
from hornbeam.jit.compiler.type_inference import infer

__all__ = ["compile_kernel", "inline_call", "kernel_call", "task_call"]


def compile_kernel(kernel: Any) -> CompiledKernel:
    with global_compiler_lock, _without_collection(), _with_numba_enabled():
        refresh()
        signature = signature_of(kernel)
        typed = infer(kernel.function, signature.args, signature.return_type)
        unit = lower(typed, kernel.name, is_inline=False)
        return CompiledKernel(unit.symbol, list(unit.callees), assemble(unit))


@contextmanager
def _with_numba_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is meant for the user's code, but also stops some of Numba's operators."""
    was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        yield
    finally:
        config.DISABLE_JIT = was_disabled


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, which the many objects of the compiler would keep triggering."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
