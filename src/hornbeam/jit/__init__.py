"""Compile kernels with Numba and llvmlite, which no other package imports. See docs/kernels.md.

A *kernel* is a function that is compiled once, for the types in its annotations, and cached as
machine code. An *inline* function takes any types and is compiled into its callers. Neither can
allocate. Numba is imported only when there is something to compile.
"""

from hornbeam.jit.kernels import call, inline, kernel, variant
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
    data_address,
    prefetch,
    span_at,
    stack,
)
from hornbeam.jit.structs import Context, Struct, Task, record
from hornbeam.jit.waiting import working_time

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
    "data_address",
    "inline",
    "kernel",
    "prefetch",
    "record",
    "span_at",
    "stack",
    "variant",
    "working_time",
]
