"""The part of `jit` that imports Numba.

A kernel goes through `inference`, `lowering` and `machine_code` to an object file. Importing this
package teaches Numba the types in `kinds`, and their `operators`.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from hornbeam.jit.cache import Entry
from hornbeam.jit.compiler import operators, vectors  # noqa: F401
from hornbeam.jit.compiler.calls import inline_call, kernel_call, signature_of, task_call
from hornbeam.jit.compiler.inference import infer
from hornbeam.jit.compiler.lowering import lower, refresh
from hornbeam.jit.compiler.machine_code import assemble

__all__ = ["compile_kernel", "inline_call", "kernel_call", "task_call"]


def compile_kernel(kernel: Any) -> Entry:
    with global_compiler_lock, _without_collection(), _with_numba_enabled():
        refresh()
        signature = signature_of(kernel)
        typed = infer(kernel.function, signature.args, signature.return_type)
        unit = lower(typed, kernel.name, is_inline=False)
        return Entry(unit.symbol, list(unit.callees), assemble(unit))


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
    """The compiler's many objects would have the collector sweep the whole heap time and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
