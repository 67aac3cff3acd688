"""Python's operators on vectors, lane by lane."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import lower_builtin

from hornbeam.jit.compiler.kinds import Vector
from hornbeam.jit.compiler.operators import type_operator
from hornbeam.jit.simd import broadcast_operands, common_kind, compare_lanes, is_float


def _define_binary(function: Any, emit_lanes: Callable[..., Any], item: Any = None) -> None:
    def result_of(*kinds: Any) -> Any:
        common = common_kind(*kinds)
        if isinstance(common, Vector):
            return Vector(item or common.item, common.lanes)(*kinds)
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = broadcast_operands(context, builder, signature.args, args)
        return emit_lanes(builder, common_kind(*signature.args), *operands)

    type_operator(function, result_of)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(emit)


def _define_arithmetic(name: str, on_integers: str, on_floats: str = "") -> None:
    def emit_lanes(builder: Any, kind: Any, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if is_float(kind) else on_integers)(left, right)

    _define_binary(getattr(operator, f"__{name}__"), emit_lanes)
    _define_binary(getattr(operator, f"__i{name}__"), emit_lanes)


def _shift_right(builder: Any, kind: Any, left: Any, right: Any) -> Any:
    return (builder.ashr if kind.item.signed else builder.lshr)(left, right)


def _define_comparison(name: str, symbol: str) -> None:
    def emit_lanes(builder: Any, kind: Any, left: Any, right: Any) -> Any:
        return compare_lanes(builder, symbol, kind, left, right)

    _define_binary(getattr(operator, name), emit_lanes, types.boolean)


_define_arithmetic("add", "add", "fadd")
_define_arithmetic("sub", "sub", "fsub")
_define_arithmetic("mul", "mul", "fmul")
_define_arithmetic("truediv", "", "fdiv")
_define_arithmetic("and", "and_")
_define_arithmetic("or", "or_")
_define_arithmetic("xor", "xor")
_define_arithmetic("lshift", "shl")
for _shift in operator.rshift, operator.irshift:
    _define_binary(_shift, _shift_right)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define_comparison(_name, _symbol)

type_operator(
    operator.getitem,
    lambda vector, lane: vector.item(vector, types.int64) if isinstance(vector, Vector) else None,
)


@lower_builtin(operator.getitem, Vector, types.int64)
def _lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_element(*args)
