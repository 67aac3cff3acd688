"""A vector of truths as a word."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import types

from hornbeam.jit.primitives import I64, primitive


@primitive
def lane_bits(typing: Any, mask: Any) -> Any:
    """The first lane is the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), I64)

    return types.int64(mask), emit
