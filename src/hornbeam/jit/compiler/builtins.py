"""Replacements, with the same meaning, for the built-ins that Numba is slow to compile."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import cgutils, types
from numba.cpython.builtins import do_minmax

from hornbeam.jit.primitives import I64, primitive


def _extreme(comparison: Any) -> Any:
    def extreme(typing: Any, *kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return do_minmax(context, builder, signature.args, args, comparison)

        plain = [types.unliteral(kind) for kind in kinds]
        if len(kinds) < 2 or not all(isinstance(k, types.Number | types.Boolean) for k in plain):
            return None
        return typing.unify_types(*plain)(*plain), emit

    return primitive(extreme)


@primitive
def _int(typing: Any, kind: Any) -> Any:
    result = types.unliteral(kind) if isinstance(kind, types.Integer) else types.int64

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], kind, result)

    return result(kind), emit


@primitive
def _slice(typing: Any, start: Any, stop: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = I64(0) if start == types.none else args[0]
        last = I64(types.int64.maxval) if stop == types.none else args[1]
        return cgutils.make_anonymous_struct(builder, [first, last, I64(1)])

    kinds = (types.none if kind == types.none else types.int64 for kind in (start, stop))
    return types.slice2_type(*kinds), emit


REPLACEMENTS = {min: _extreme(operator.lt), max: _extreme(operator.gt), int: _int, slice: _slice}
