"""The only importer of Numba and llvmlite.

A *kernel* is compiled once, for the types in its annotations, and cached as machine code. An
*inline* function takes any types and is compiled into its callers. Neither can allocate.
"""

from hornbeam.jit.compiler import Context, Task, call, inline, kernel, variant, working_time
from hornbeam.jit.spans import (
    Array,
    Bytes,
    Float32s,
    Float64s,
    Int16s,
    Int32s,
    Int64s,
    UInt16s,
    UInt32s,
    aligned_empty,
    clear,
    copy,
    prefetch,
    span_at,
    stack,
)
from hornbeam.jit.structs import Struct, record

__all__ = [
    "Array",
    "Bytes",
    "Context",
    "Float32s",
    "Float64s",
    "Int16s",
    "Int32s",
    "Int64s",
    "Struct",
    "Task",
    "UInt16s",
    "UInt32s",
    "aligned_empty",
    "call",
    "clear",
    "copy",
    "inline",
    "kernel",
    "prefetch",
    "record",
    "span_at",
    "stack",
    "variant",
    "working_time",
]
